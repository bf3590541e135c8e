// 8-bit NHWC depthwise convolution on a CPU, with two or four rows of a column in each word of dot_words.h.
//
// A vector of channels slides along TILE_H rows of the output, with its weights and the window's columns in registers.
// TILE_H is 1, or 2 at a stride of 1. Weights and bias come from pack_taps.cl, with rows and columns exchanged.
// Constants: SIZE_H, SIZE_W, STRIDE_W.

#include "common/dot_words.h"
#include "common/output_stage.h"
#define PLANAR 0
#include "common/window.h"

#define ROWS (SIZE_H + TILE_H - 1)
#define WORDS ((ROWS + CELLS_IN_WORD - 1) / CELLS_IN_WORD)
#define PACKED_WORDS (SIZE_H / CELLS_IN_WORD + 1)

typedef struct {
    global const uint *weights;
    global const int *bias, *table;
    Stage stage;
    Source padding;  // a row of the input's zero point
} Taps;

typedef struct {
    uintv words[WORDS];
} Column;

typedef struct {
    Source at[ROWS];
} Lines;

INLINE uintv interleave(const Lines lines, const int first, const size_t offset)
{
    uintv word = 0;
#pragma unroll
    for (int i = 0; i < CELLS_IN_WORD; ++i)
        if (first + i < ROWS)
            word |= to_uintv(VLOAD(lines.at[first + i] + offset)) << CELL_BITS * i;
    return word;
}

INLINE Column load_column(const Lines lines, const Window window, const int zero_point, const int x, const int channel)
{
    Column column;
#pragma unroll
    for (int w = 0; w < WORDS; ++w)
        column.words[w] = EACH_CELL(zero_point + LIFT);
    if ((uint)x < (uint)window.in_w) {
#pragma unroll
        for (int w = 0; w < WORDS; ++w)
            column.words[w] =
                interleave(lines, CELLS_IN_WORD * w, (size_t)x * window.channels + channel) ^ EACH_CELL(LIFT);
    }
    return column;
}

// A second row beyond the output is stored where the first is, and replaced by it.
INLINE void slide(const Lines lines, Target dst, const size_t next_row, const Window window, const Taps taps,
                  const int channel)
{
    uintv weights[TILE_H][SIZE_W][WORDS];
    Column columns[SIZE_W];
#pragma unroll
    for (int t = 0; t < SIZE_W; ++t) {
#pragma unroll
        for (int i = 0; i < TILE_H * WORDS; ++i) {
            const int row = i / WORDS, w = i % WORDS, word = (2 * t + row) * PACKED_WORDS + w;
            weights[row][t][w] = VLOAD(taps.weights + (size_t)word * window.channels + channel);
        }
        if (t >= STRIDE_W)
            columns[t] = load_column(lines, window, taps.stage.src_zero_point, t - STRIDE_W - window.left, channel);
    }
    Channels channels = load_channels(taps.bias, taps.table, taps.stage, channel, true);
    const intv bias = channels.bias;
    channels.bias = 0;

#pragma unroll 1
    for (int x = 0; x < window.out_w; ++x, dst += window.channels * DST_BYTES) {
#pragma unroll
        for (int t = 0; t < SIZE_W; ++t)
            if (t + STRIDE_W < SIZE_W)
                columns[t] = columns[t + STRIDE_W];
            else
                columns[t] =
                    load_column(lines, window, taps.stage.src_zero_point, x * STRIDE_W + t - window.left, channel);
#pragma unroll
        for (int row = TILE_H - 1; row >= 0; --row) {
            intv sum = bias;
#pragma unroll
            for (int i = 0; i < SIZE_W * WORDS; ++i)
                if (i % WORDS * CELLS_IN_WORD < row + SIZE_H)
                    sum = dot_words(columns[i / WORDS].words[i % WORDS], weights[row][i / WORDS][i % WORDS], sum);
            store_packed(dst, row * next_row + channel, finish_sum(sum, channels, taps.table, taps.stage));
        }
    }
}

typedef struct {
    int image, first, end;
} RowRange;

// Each work-item takes `share` rows of one image's output, or what is left of them.
INLINE RowRange rows_of_item(const Window window, const uint item, const int share)
{
    const uint shares = (window.out_h + share - 1) / share;
    const int first = item % shares * share;
    const RowRange rows = {item / shares, first, first + min(share, window.out_h - first)};
    return rows;
}

INLINE void filter_rows(const Source src, const Target dst, const Window window, const Taps taps, const RowRange rows)
{
    const int image = rows.image, end = rows.end;
    const size_t src_row = (size_t)window.in_w * window.channels, dst_row = (size_t)window.out_w * window.channels;
    for (int y = rows.first; y < end; y += TILE_H) {
        Lines lines;
#pragma unroll
        for (int i = 0; i < ROWS; ++i) {
            const int line = y * window.stride_h - window.top + i;
            const bool real = (uint)line < (uint)window.in_h;
            lines.at[i] = real ? src + ((size_t)image * window.in_h + line) * src_row : taps.padding;
        }
        const Target first = dst + ((size_t)image * window.out_h + y) * dst_row * DST_BYTES;
        // A last vector that would overhang is moved back instead, and makes some outputs a second time.
        for (int channel = 0; channel < window.channels; channel += LANES)
            slide(lines, first, y + 1 < end ? dst_row : 0, window, taps, min(channel, window.channels - LANES));
    }
}
