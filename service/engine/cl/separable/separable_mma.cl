// A half NHWC depthwise convolution and the pointwise one after it, with the intermediate in local memory.
//
// After depthwise_stage.h, the warps share out the products of mma.h, each BLOCKS blocks with the same filters. Both
// activations are clamps.

#include "convolution/mma.h"
#include "convolution/residual.h"

#define CHUNKS (CHANNELS / 8)
#define STEPS ((CHUNKS + 3) / 4)
#define BAND (BLOCKS * BLOCK_PIXELS)
#define ROWS ((TILES * TILE_H * TILE_W + BAND - 1) / BAND * BAND)
#define ROW_CHUNKS (4 * (STEPS | 1))  // an odd number of steps puts neighbouring rows in different banks
#define PITCH (ROW_CHUNKS * 8 / LANES)

typedef dst_packed Kept;

INLINE Kept keep(const dst_packed value)
{
    return value;
}

#include "separable/depthwise_stage.h"

// A lane's sums for one pixel are several of the stencil's vectors, and are stored in one piece.
typedef PASTE(WORDS_OF_2x, SUMS) Piece;

INLINE Piece finish_piece(const Block block, const int pixel, const Piece residual, const Channels *channels,
                          const Stage stage)
{
    Piece piece;
#pragma unroll
    for (int i = 0; i < SUMS / LANES; ++i)
        ((dst_packed *)&piece)[i] = finish_product(block_sums(block, i * LANES, pixel),
                                                   ((const dst_packed *)&residual)[i], channels[i], 0, stage);
    return piece;
}

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
separable_mma(const uint items, global const uchar *restrict src, global Piece *restrict dst,
              const Window window, const TileGrid grid, global const float *restrict depthwise_weights,
              global const float *restrict depthwise_bias, global const int *restrict table,
              const Stage depthwise_stage, global const uint4 *restrict weights,
              global const float *restrict bias, const Stage stage, global const Piece *restrict residual,
              const int added_channels, const int images, const int filters)
{
    local uint4 rows[ROWS * ROW_CHUNKS];
    local int targets[ROWS];
    if (group_number(GROUP) * GROUP >= items)
        return;
    const Layer layer = {depthwise_weights, depthwise_bias, table, depthwise_stage};
    fill_rows(src, window, grid, layer, images, TILES, (local Kept *)rows, targets);

    const uint own = get_local_id(0), lane = own % WARP, quarter = lane % 4;
    const uint pieces = (uint)filters / SUMS, spans = (pieces + 7) / 8, added_pieces = (uint)added_channels / SUMS;
#pragma unroll 1
    for (uint job = own / WARP; job < ROWS / BAND * spans; job += GROUP / WARP) {
        const uint first_row = job % (ROWS / BAND) * BAND, span = job / (ROWS / BAND);
        local const uint4 *first_cell = rows + (first_row + lane / 4) * ROW_CHUNKS + quarter;
        Block blocks[BLOCKS];
#pragma unroll
        for (int p = 0; p < BLOCKS; ++p)
            blocks[p] = empty_block();
#pragma unroll 4
        for (int step = 0; step < STEPS; ++step) {
            const bool real = CHUNKS % 4 == 0 || 4 * step + quarter < CHUNKS;
            uint4 cells[BLOCKS];
#pragma unroll
            for (int p = 0; p < BLOCKS; ++p)
                cells[p] = real ? (first_cell + 4 * step)[p * BLOCK_PIXELS * ROW_CHUNKS] : (uint4)0;
            multiply(blocks, cells, load_fragments(weights + lane, span, STEPS, step));
        }

        const uint piece = 8 * span + lane / 4;
        Channels channels[SUMS / LANES];
#pragma unroll
        for (int i = 0; i < SUMS / LANES; ++i)
            channels[i] = load_channels(bias + piece * SUMS, table + piece * SUMS, stage, i * LANES, true);
#pragma unroll
        for (int p = 0; p < 2 * BLOCKS; ++p) {
            const int target = (targets + first_row + 2 * quarter)[p / 2 * BLOCK_PIXELS + p % 2];
            if (target >= 0 && piece < pieces) {
                const bool is_added = RESIDUAL && piece < added_pieces;
                const Piece added = is_added ? residual[target * added_pieces + piece] : (Piece)0;
                dst[target * pieces + piece] = finish_piece(blocks[p / 2], p % 2, added, channels, stage);
            }
        }
    }
}
