// 8-bit NHWC depthwise then pointwise convolution on a CPU: word_rows.h, and then word_product.h.
// One work-item makes `share` rows of one image. It writes their depthwise codes to `between`, and reads them back
// from its own core's cache. The two layers have the same constants.

#include "convolution/word_product.h"
#include "depthwise/word_rows.h"

TUNED_KERNEL void separable_words(const uint items, global const uchar *restrict src, global uchar *between,
                                  global uchar *restrict dst, const Window window,
                                  global const uint *restrict tap_weights, global const int *restrict tap_bias,
                                  global const int *restrict tap_table, const Stage tap_stage,
                                  global const uchar *restrict padding, const int share,
                                  global const uint *restrict weights, global const int *restrict bias,
                                  global const int *restrict table, const Stage stage, const Rows dst_rows,
                                  const Product product)
{
    const uint item = get_global_id(0);
    if (item >= items)
        return;
    const RowRange rows = rows_of_item(window, item, share);
    const Taps taps = {tap_weights, tap_bias, tap_table, tap_stage, padding};
    filter_rows(src, between, window, taps, rows);

    const int2 pixels = (rows.image * window.out_h + (int2)(rows.first, rows.end)) * window.out_w;
    // The input ends with these rows, since another work-item may be writing the next.
    const Input input = {between, between + (size_t)pixels.y * product.inputs, product.inputs, product.inputs,
                         stage.src_zero_point};
    const Filters filters = {weights, bias, table, stage};
    multiply(input, dst, dst_rows, window, product, filters, pixels, 0, 0);
}
