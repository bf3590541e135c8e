// A half NHWC depthwise convolution and the pointwise one after it, with the intermediate in local memory.
//
// After tiles.h, the warps share out the products of mma.h, each 32 pixels by COLUMNS blocks of filters.
// Both activations are clamps. RESIDUAL is as in residual.h.

#include "activation.h"
#include "mma.h"

#define CHUNKS (CHANNELS / 8)
#define STEPS ((CHUNKS + 3) / 4)
#define ROWS ((TILES * TILE_H * TILE_W + 31) / 32 * 32)
#define ROW_CHUNKS (4 * (STEPS | 1))  // an odd number of steps puts neighbouring rows in different banks
#define PITCH (ROW_CHUNKS * 8 / LANES)

typedef dst_packed Kept;

INLINE Kept keep(const floatv value)
{
    return pack(value);
}

#include "tiles.h"

// The stencil's vectors may be narrower than the eight sums that a lane holds.
INLINE uint4 finish_chunk(const float8 sums, const float8 bias, const uint4 residual, const Stage stage)
{
    float values[8];
    uint4 halves;
    vstore_half8_rte(sums + bias, 0, (half *)&halves);
    const float8 total = vload_half8(0, (const half *)&halves) + vload_half8(0, (const half *)&residual);
    vstore8(RESIDUAL ? total : sums + bias, 0, values);
#pragma unroll
    for (int i = 0; i < 8; i += LANES)
        VSTORE(activate(VLOAD(values + i), stage.a, stage.b), values + i);
    vstore_half8_rte(vload8(0, values), 0, (half *)&halves);
    return halves;
}

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
separable_mma(const uint items, global const uchar *restrict src, global uint4 *restrict dst,
              const Window window, global const float *restrict depthwise_weights,
              global const float *restrict depthwise_bias, global const int *restrict table,
              const Stage depthwise_stage, global const uint4 *restrict weights,
              global const float8 *restrict bias, const Stage stage, global const uint4 *restrict residual,
              const int images, const int filters)
{
    local uint4 rows[ROWS * ROW_CHUNKS];
    local int targets[ROWS];
    if (get_group_id(0) * GROUP >= items)
        return;
    const Layer layer = {depthwise_weights, depthwise_bias, table, depthwise_stage};
    fill_rows(src, window, layer, images, (local Kept *)rows, targets);

    const int lane = get_local_id(0) % WARP, quarter = lane % 4, chunks = filters / 8;
    const int spans = (chunks + 4 * COLUMNS - 1) / (4 * COLUMNS);
#pragma unroll 1
    for (int job = get_local_id(0) / WARP; job < ROWS / 32 * spans; job += GROUP / WARP) {
        const int first_row = job % (ROWS / 32) * 32 + lane / 4, first_block = job / (ROWS / 32) * COLUMNS;
        Block blocks[2][COLUMNS];
#pragma unroll
        for (int i = 0; i < 2 * COLUMNS; ++i)
            blocks[i / COLUMNS][i % COLUMNS] = empty_block();
#pragma unroll 4
        for (int step = 0; step < STEPS; ++step) {
            const int chunk = 4 * step + quarter;
            uint4 cells[4];
#pragma unroll
            for (int p = 0; p < 4; ++p)
                cells[p] = chunk < CHUNKS ? rows[(first_row + 8 * p) * ROW_CHUNKS + chunk] : (uint4)0;
#pragma unroll
            for (int c = 0; c < COLUMNS; ++c) {
                const Fragments fragments = load_fragments(weights + lane, first_block + c, STEPS, step);
                multiply(&blocks[0][c], cells[0], cells[1], fragments);
                multiply(&blocks[1][c], cells[2], cells[3], fragments);
            }
        }

#pragma unroll
        for (int c = 0; c < COLUMNS; ++c) {
            const int chunk = 4 * (first_block + c) + quarter;
            const float8 biases = bias[chunk];
#pragma unroll
            for (int p = 0; p < 4; ++p) {
                const int target = targets[first_row + 8 * p], index = target * chunks + chunk;
                if (target >= 0 && chunk < chunks)
                    dst[index] = finish_chunk(block_row(blocks[p / 2][c], p % 2), biases,
                                              RESIDUAL ? residual[index] : (uint4)0, stage);
            }
        }
    }
}
