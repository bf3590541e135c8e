// 8-bit NHWC depthwise convolution on a CPU's dot-product instructions: see word_rows.h.
// One work-item makes `share` rows of one image.

#include "depthwise/word_rows.h"

TUNED_KERNEL void depthwise_words(const uint items, global const uchar *restrict src, global uchar *restrict dst,
                                  const Window window, global const uint *restrict weights,
                                  global const int *restrict bias, global const int *restrict table,
                                  const Stage stage, global const uchar *restrict padding, const int share)
{
    const uint item = get_global_id(0);
    if (item >= items)
        return;
    const Taps taps = {weights, bias, table, stage, padding};
    filter_rows(src, dst, window, taps, rows_of_item(window, item, share));
}
