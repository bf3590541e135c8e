// NHWC convolution on tensor cores: see mma.h. The filters are a multiple of 8. One warp makes BLOCKS blocks with
// the same filters. Filters are fastest across warps, so that a work-group reads the same pixels.
//
// Usually a pixel's channels fill whole chunks of 16 bytes, and with WHOLE_STEPS whole steps too. Where they do not,
// GATHERED is their number and SIZE_W the window's width. With GROUPED, a warp reads only its band of bands.h.

#define SUMS LANES

#include "convolution/own_group.h"
#include "convolution/residual.h"

#define CHUNK (16 / SRC_BYTES)

// `weights` points at this lane's share, and `quarter` is which chunk of a step it loads. A pixel has
// `chunks` chunks, and starts `pitch` chunks after the one before.
INLINE void sum_chunks(Block *blocks, const Patch *patches, const Source src, const Window window, const int chunks,
                       const int pitch, global const uint4 *weights, const int span, const int quarter,
                       const uint padding)
{
    const int tap_steps = (chunks + 3) / 4, steps = window.size_h * window.size_w * tap_steps;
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
                    cells[p] = real ? ((global const uint4 *)src)[sources[p] * pitch + chunk] : (uint4)padding;
                }
                multiply(blocks, cells, load_fragments(weights, span, steps, step));
            }
        }
}

#if GATHERED
// The taps follow one another with no gap, and each chunk is put together from single elements.
INLINE void sum_gathered(Block *blocks, const Patch *patches, const Source src, const Window window,
                         global const uint4 *weights, const int span, const int quarter, const uint padding)
{
    const uint terms = window.size_h * SIZE_W * GATHERED, steps = (terms + 4 * CHUNK - 1) / (4 * CHUNK);
    for (uint step = 0; step < steps; ++step) {
        uint words[BLOCKS][4] = {{0}};
#pragma unroll
        for (int i = 0; i < CHUNK; ++i) {
            const uint term = (4 * step + quarter) * CHUNK + i, tap = term / GATHERED;
            const int dy = tap / SIZE_W * window.dilation_h, dx = tap % SIZE_W * window.dilation_w;
#pragma unroll
            for (int p = 0; p < BLOCKS; ++p) {
                const int pixel = tap_pixel(window, patches[p], dy, dx);
                const bool real = term < terms && pixel >= 0;
                const uint index = pixel * GATHERED + term % GATHERED;
                const src_bits cell = real ? ((global const src_bits *)src)[index] : padding;
                words[p][i * SRC_BYTES / 4] += (uint)cell << i * SRC_BYTES % 4 * 8;
            }
        }
        uint4 cells[BLOCKS];
#pragma unroll
        for (int p = 0; p < BLOCKS; ++p)
            cells[p] = vload4(0, words[p]);
        multiply(blocks, cells, load_fragments(weights, span, steps, step));
    }
}
#endif

kernel void conv_mma(const uint items, global const uchar *restrict src, global uchar *restrict dst,
                     const Window window, global const uint4 *restrict weights,
                     global const sum_t *restrict bias, global const int *restrict table, const Stage stage,
                     global const uchar *restrict added, const int added_channels,
                     const Rows src_rows, const Rows dst_rows, const int pixels, const Bands bands)
{
    const Residual residual = {added, added_channels};
    const Operands operands = {src + (size_t)src_rows.start * SRC_BYTES, src_rows.pitch, (Source)weights, bands};
    const uint item = get_global_id(0);
    if (item >= items)
        return;
    const int lane = item % WARP, quarter = lane % 4;
    const uint warp = item / WARP, spans = (window.channels + BLOCK_FILTERS - 1) / BLOCK_FILTERS;
    const int span = warp % spans, first_pixel = warp / spans * BLOCKS * BLOCK_PIXELS;
    const uint padding = QUANTISED ? (stage.src_zero_point & 0xFF) * 0x01010101u : 0u;

    Patch patches[BLOCKS];
    Block blocks[BLOCKS];
#pragma unroll
    for (int p = 0; p < BLOCKS; ++p) {
        const int pixel = min(first_pixel + p * BLOCK_PIXELS + lane / 4, pixels - 1);
        patches[p] = patch_at(window, pixel, find_pixel(window, pixel));
        blocks[p] = empty_block();
    }
#if GATHERED
    sum_gathered(blocks, patches, src, window, weights + lane, span, quarter, padding);
#else
    const int start = GROUPED ? band_start(bands, span * BLOCK_FILTERS) : 0;
    sum_chunks(blocks, patches, operands.src + start * SRC_BYTES, window, (uint)bands.width / CHUNK,
               (uint)src_rows.pitch / CHUNK, weights + lane, span, quarter, padding);
#endif

    const int filter = span * BLOCK_FILTERS + lane / 4 * SUMS;
    const Channels channels = load_channels(bias, table, stage, filter, true);
#pragma unroll
    for (int p = 0; p < 2 * BLOCKS; ++p) {
        const int pixel = first_pixel + p / 2 * BLOCK_PIXELS + 2 * quarter + p % 2;
        if (filter < window.channels && pixel < pixels) {
            sumv sums = block_sums(blocks[p / 2], 0, p % 2);
            sums = without_other_groups(sums, operands, window, pixel, filter);
            store_result(dst, dst_rows, residual, pixel, filter, sums, channels, table, stage);
        }
    }
}
