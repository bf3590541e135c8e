// NHWC convolution on tensor cores: see mma.h. A pixel's channels fill whole chunks of 16 bytes, and the
// filters are a multiple of 8. One warp makes ROWS x COLUMNS blocks, with filters fastest across warps, so
// that a work-group reads the same pixels.

#include "mma.h"
#include "patches.h"
#include "residual.h"

kernel void conv_mma(const uint items, global const uint4 *restrict src, global uchar *restrict dst,
                     const Window window, global const uint4 *restrict weights,
                     global const sum_t *restrict bias, global const int *restrict table, const Stage stage,
                     global const uchar *restrict residual, const int pixels, const int chunks)
{
    const uint item = get_global_id(0);
    if (item >= items)
        return;
    const int lane = item % WARP, quarter = lane % 4;
    const uint warp = item / WARP, spans = (window.channels + COLUMNS * BLOCK_FILTERS - 1) / (COLUMNS * BLOCK_FILTERS);
    const int first_block = warp % spans * COLUMNS, first_pixel = warp / spans * ROWS * 16 + lane / 4;
    const int tap_steps = (chunks + 3) / 4, steps = window.size_h * window.size_w * tap_steps;
    const uint4 padding = QUANTISED ? (stage.src_zero_point & 0xFF) * 0x01010101u : 0u;

    Patch patches[2 * ROWS];
    Block blocks[ROWS][COLUMNS];
#pragma unroll
    for (int p = 0; p < 2 * ROWS; ++p)
        patches[p] = find_patch(window, min(first_pixel + 8 * p, pixels - 1));
#pragma unroll
    for (int i = 0; i < ROWS * COLUMNS; ++i)
        blocks[i / COLUMNS][i % COLUMNS] = empty_block();

    int step = 0;
    for (int u = 0; u < (POINTWISE ? 1 : window.size_h); ++u)
        for (int v = 0; v < (POINTWISE ? 1 : window.size_w); ++v) {
            int sources[2 * ROWS];
#pragma unroll
            for (int p = 0; p < 2 * ROWS; ++p)
                sources[p] = tap_pixel(window, patches[p], u * window.dilation_h, v * window.dilation_w);
#pragma unroll 2
            for (int i = 0; i < tap_steps; ++i, ++step) {
                const int chunk = 4 * i + quarter;
                uint4 cells[2 * ROWS];
#pragma unroll
                for (int p = 0; p < 2 * ROWS; ++p) {
                    const bool real = chunk < chunks && (POINTWISE || sources[p] >= 0);
                    cells[p] = real ? src[sources[p] * chunks + chunk] : padding;
                }
#pragma unroll
                for (int c = 0; c < COLUMNS; ++c) {
                    const Fragments fragments = load_fragments(weights + lane, first_block + c, steps, step);
#pragma unroll
                    for (int r = 0; r < ROWS; ++r)
                        multiply(&blocks[r][c], cells[2 * r], cells[2 * r + 1], fragments);
                }
            }
        }

#pragma unroll
    for (int c = 0; c < COLUMNS; ++c) {
        const int filter = (first_block + c) * BLOCK_FILTERS + quarter * LANES;
        const Channels channels = load_channels(bias, table, stage, filter, true);
#pragma unroll
        for (int p = 0; p < 2 * ROWS; ++p)
            if (filter < window.channels && first_pixel + 8 * p < pixels) {
                const int index = (first_pixel + 8 * p) * window.channels + filter;
                store_result(dst, residual, index, block_row(blocks[p / 2][c], p % 2), channels, table, stage);
            }
    }
}
