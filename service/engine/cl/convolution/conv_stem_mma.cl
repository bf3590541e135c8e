// A first layer on tensor cores: see stem.h and mma.h. The filters are a multiple of 8.
//
// A warp makes BLOCKS blocks, two to a row of the tile. A chunk of 16 bytes is the pixels under CHUNK_TAPS taps.

#define SUMS LANES
#define GROUP (TILE_H * 2 / BLOCKS * WARP)

#include "convolution/mma.h"
#include "convolution/patches.h"
#include "convolution/residual.h"

#define TAPS (SIZE_H * SIZE_W)
#define CHUNK_TAPS (4 / SRC_BYTES)
#define STEPS ((TAPS + 4 * CHUNK_TAPS - 1) / (4 * CHUNK_TAPS))

#if QUANTISED
typedef uint Pixel;
#else
typedef uint2 Pixel;
#endif

// Its channels lie `step` apart.
INLINE Pixel load_pixel(const Source src, const uint index, const uint step, const bool is_real, const int zero_point)
{
    uint cells[4] = {0};
#pragma unroll
    for (int input = 0; input < INPUTS; ++input)
        cells[input] = is_real ? ((global const src_bits *)src)[index + input * step] : (src_bits)zero_point;
#if QUANTISED
    return cells[0] | cells[1] << 8 | cells[2] << 16 | cells[3] << 24;
#else
    return (uint2)(cells[0] | cells[1] << 16, cells[2] | cells[3] << 16);
#endif
}

#include "convolution/stem.h"

// `first` is the pixel under the window's first tap. Past its last, a pixel's infinity must not meet a zero weight.
INLINE uint4 load_chunk(local const Pixel *first, const uint step, const uint quarter)
{
    Pixel pixels[CHUNK_TAPS];
#pragma unroll
    for (int i = 0; i < CHUNK_TAPS; ++i) {
        const uint tap = (4 * step + quarter) * CHUNK_TAPS + i;
        pixels[i] = step < STEPS - 1 || tap < TAPS ? first[tap / SIZE_W * STAGED_W + tap % SIZE_W] : (Pixel)0;
    }
#if QUANTISED
    return vload4(0, pixels);
#else
    return (uint4)(pixels[0], pixels[1]);
#endif
}

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
conv_stem_mma(const uint items, global const uchar *restrict src, global uchar *restrict dst, const Window window,
              global const uint4 *restrict weights, global const sum_t *restrict bias,
              global const int *restrict table, const Stage stage, global const uchar *restrict added,
              const int added_channels, const Rows src_rows, const Rows dst_rows)
{
    const Residual residual = {added, added_channels};
    local Pixel staged[STAGED];
    const uint group = group_number(GROUP), lane = get_local_id(0) % WARP, quarter = lane % 4;
    if (group * GROUP >= items)
        return;
    const Position tile = tile_at(window, group);
    stage_pixels(staged, src, window, tile, stage.src_zero_point);
    const int first_row = (uint)get_local_id(0) / WARP * BLOCKS / 2;
    local const Pixel *first = staged + first_row * STRIDE_H * STAGED_W + lane / 4 * STRIDE_W;

#pragma unroll 1
    for (int span = 0; span * BLOCK_FILTERS < window.channels; ++span) {
        Block blocks[BLOCKS];
#pragma unroll
        for (int p = 0; p < BLOCKS; ++p)
            blocks[p] = empty_block();
#pragma unroll 2
        for (int step = 0; step < STEPS; ++step) {
            uint4 cells[BLOCKS];
#pragma unroll
            for (int p = 0; p < BLOCKS; ++p)
                cells[p] = load_chunk(first + p / 2 * STRIDE_H * STAGED_W + p % 2 * BLOCK_PIXELS * STRIDE_W, step,
                                      quarter);
            multiply(blocks, cells, load_fragments(weights + lane, span, STEPS, step));
        }
        const int filter = span * BLOCK_FILTERS + lane / 4 * SUMS;
        const Channels channels = load_channels(bias, table, stage, filter, true);
#pragma unroll
        for (int p = 0; p < 2 * BLOCKS; ++p) {
            const int column = p / 2 % 2 * BLOCK_PIXELS + 2 * quarter + p % 2;
            const int pixel = pixel_in_tile(window, tile, first_row + p / 4, column);
            if (filter < window.channels && pixel >= 0)
                store_result(dst, dst_rows, residual, pixel, filter, block_sums(blocks[p / 2], 0, p % 2), channels,
                             table, stage);
        }
    }
}
