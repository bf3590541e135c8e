// NHWC convolution on tensor cores: see mma.h. A pixel's channels fill whole chunks of 16 bytes, and the
// filters are a multiple of 8. One warp makes BLOCKS blocks with the same filters. Filters are fastest across
// warps, so that a work-group reads the same pixels.

#define SUMS LANES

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
    const uint warp = item / WARP, spans = (window.channels + BLOCK_FILTERS - 1) / BLOCK_FILTERS;
    const int span = warp % spans, first_pixel = warp / spans * BLOCKS * BLOCK_PIXELS;
    const int tap_steps = (chunks + 3) / 4, steps = window.size_h * window.size_w * tap_steps;
    const uint4 padding = QUANTISED ? (stage.src_zero_point & 0xFF) * 0x01010101u : 0u;

    Patch patches[BLOCKS];
    Block blocks[BLOCKS];
#pragma unroll
    for (int p = 0; p < BLOCKS; ++p) {
        patches[p] = find_patch(window, min(first_pixel + p * BLOCK_PIXELS + lane / 4, pixels - 1));
        blocks[p] = empty_block();
    }

    int step = 0;
    for (int u = 0; u < (POINTWISE ? 1 : window.size_h); ++u)
        for (int v = 0; v < (POINTWISE ? 1 : window.size_w); ++v) {
            int sources[BLOCKS];
#pragma unroll
            for (int p = 0; p < BLOCKS; ++p)
                sources[p] = tap_pixel(window, patches[p], u * window.dilation_h, v * window.dilation_w);
#pragma unroll 2
            for (int i = 0; i < tap_steps; ++i, ++step) {
                const int chunk = 4 * i + quarter;
                uint4 cells[BLOCKS];
#pragma unroll
                for (int p = 0; p < BLOCKS; ++p) {
                    const bool real = (WHOLE_STEPS || chunk < chunks) && (POINTWISE || sources[p] >= 0);
                    cells[p] = real ? src[sources[p] * chunks + chunk] : padding;
                }
                multiply(blocks, cells, load_fragments(weights + lane, span, steps, step));
            }
        }

    const int filter = span * BLOCK_FILTERS + lane / 4 * SUMS;
    const Channels channels = load_channels(bias, table, stage, filter, true);
#pragma unroll
    for (int p = 0; p < 2 * BLOCKS; ++p) {
        const int pixel = first_pixel + p / 2 * BLOCK_PIXELS + 2 * quarter + p % 2;
        if (filter < window.channels && pixel < pixels)
            store_result(dst, residual, pixel * window.channels + filter, block_sums(blocks[p / 2], 0, p % 2),
                         channels, table, stage);
    }
}
