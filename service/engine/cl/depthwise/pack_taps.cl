// Rearranges 8-bit depthwise weights, less their zero point, for dot products:
// [row][moved by 0 or 1][word][channel][tap].
// Taps beyond the window are zero. One work-item writes one weight, and the first few a bias too.
// Constants: SRC_TYPE; CELLS_IN_WORD, for four bytes or two shorts.
//
// Raw codes are multiplied, so the input's zero point is taken out through the bias.

#include "common/elements.h"

typedef struct {
    int channels, size_h, size_w, words;
    int channel_step, row_step, column_step;  // between neighbours in the source
    int zero_point, src_zero_point, has_bias;
} Packing;

INLINE int weight_at(const Source weights, const Packing packing, const int channel, const int row, const int column)
{
    const int index = channel * packing.channel_step + row * packing.row_step + column * packing.column_step;
    return column >= 0 && column < packing.size_w ? load_int(SRC_TYPE, weights, index) - packing.zero_point : 0;
}

kernel void pack_taps(const uint items, const Source weights, const Source bias, const Target packed,
                      const Target packed_bias, const Packing packing)
{
    const uint item = get_global_id(0);
    if (item >= items)
        return;
    const int channel = item / CELLS_IN_WORD % packing.channels, word = item / CELLS_IN_WORD / packing.channels;
    const int row = word / packing.words / 2, moved = word / packing.words % 2;
    const int column = word % packing.words * CELLS_IN_WORD + (int)(item % CELLS_IN_WORD) - moved;
    const int weight = weight_at(weights, packing, channel, row, column);
    if (CELLS_IN_WORD == 4)
        packed[item] = weight;
    else
        ((global short *)packed)[item] = weight;

    if (item >= packing.channels)
        return;
    uint total = 0;
    for (int tap = 0; tap < packing.size_h * packing.size_w; ++tap)
        total += weight_at(weights, packing, item, tap / packing.size_w, tap % packing.size_w);
    const int given = packing.has_bias ? load_int(INT32, bias, item) : 0;
    store_int(INT32, packed_bias, item, given - total * packing.src_zero_point);
}
