// A half NHWC depthwise convolution and the pointwise one after it, with the intermediate in local memory.
//
// A strip is eight 2x2 tiles of pixels, and a work-group of GROUP work-items makes STRIPS of them. First its
// warps share out the depthwise tiles, a step of 32 channels each, and leave them rounded to half as the
// operands of mma.h. Then they share out the products, COLUMNS blocks of filters each.
// Both activations are clamps.

#include "mma.h"
#include "residual.h"
#include "tiles.h"

#define STEPS ((CHANNELS + 31) / 32)

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
separable_mma(const uint items, global const uchar *restrict src, global uchar *restrict dst,
              const Window window, global const float *restrict depthwise_weights,
              global const float *restrict depthwise_bias, global const int *restrict table,
              const Stage depthwise_stage, global const uint4 *restrict weights,
              global const float *restrict bias, const Stage stage, global const uchar *restrict residual,
              const int images, const int filters)
{
    local uint4 operands[STRIPS * STEPS][4][WARP];
    if (get_global_id(0) >= items)  // whole work-groups
        return;
    const int warp = get_local_id(0) / WARP, lane = get_local_id(0) % WARP, quarter = lane % 4;
    const int first_tile = get_group_id(0) * STRIPS * 8 + lane / 4;
    const Layer layer = {depthwise_weights, depthwise_bias, table, depthwise_stage};

#pragma unroll 1
    for (int job = warp; job < STRIPS * STEPS; job += GROUP / WARP) {
        const Tile tile = find_tile(window, first_tile + job / STEPS * 8);
        const int wanted = job % STEPS * 32 + quarter * LANES, channel = min(wanted, CHANNELS - LANES);
        const Sums sums = sum_tile_at(src, window, layer, tile, images, channel);
#pragma unroll
        for (int p = 0; p < 4; ++p) {
            const uint4 halves = pack(finish(layer, window, sums.at[p / 2][p % 2], 0, 0, channel));
            operands[job][p][lane] = wanted == channel ? halves : (uint4)0;
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    const int spans = (filters + COLUMNS * BLOCK_FILTERS - 1) / (COLUMNS * BLOCK_FILTERS);
#pragma unroll 1
    for (int job = warp; job < STRIPS * spans; job += GROUP / WARP) {
        const int strip = job % STRIPS, first_block = job / STRIPS * COLUMNS;
        Block blocks[2][COLUMNS];
#pragma unroll
        for (int i = 0; i < 2 * COLUMNS; ++i)
            blocks[i / COLUMNS][i % COLUMNS] = empty_block();
#pragma unroll 2
        for (int step = 0; step < STEPS; ++step)
#pragma unroll
            for (int c = 0; c < COLUMNS; ++c) {
                const Fragments fragments = load_fragments(weights + lane, first_block + c, STEPS, step);
#pragma unroll
                for (int r = 0; r < 2; ++r)
                    multiply(&blocks[r][c], operands[strip * STEPS + step][2 * r][lane],
                             operands[strip * STEPS + step][2 * r + 1][lane], fragments);
            }

        const Tile tile = find_tile(window, first_tile + strip * 8);
#pragma unroll
        for (int c = 0; c < COLUMNS; ++c) {
            const int filter = (first_block + c) * BLOCK_FILTERS + quarter * LANES;
            const Channels channels = load_channels(bias, table, stage, filter, true);
#pragma unroll
            for (int p = 0; p < 4; ++p) {
                const int pixel = output_pixel(window, tile, images, p);
                const floatv sum = block_row(blocks[p / 2][c], p % 2);
                if (pixel >= 0 && filter < filters)
                    store_result(dst, residual, pixel * filters + filter, sum, channels, table, stage);
            }
        }
    }
}
