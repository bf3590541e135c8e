// The first half of a fused separable convolution: a work-group of GROUP work-items makes TILES depthwise
// tiles, numbered through the batch, and leaves them in local memory, one row for each pixel.
//
// The including file defines ROWS (at least the pixels), PITCH (a row's length, in vectors), the type Kept, and
// Kept keep(value), which rounds a vector to the tensors' type as an unfused layer would.

#include "depthwise.h"

#define TILE_PIXELS (TILE_H * TILE_W)

INLINE Sums sum_tile_at(const Source src, const Window window, const Layer layer, const int image, const int y,
                        const int x, const int channel)
{
    const int top = y * STRIDE_H - window.top, left = x * STRIDE_W - window.left;
    const ptrdiff_t corner = (((ptrdiff_t)image * window.in_h + top) * window.in_w + left) * CHANNELS + channel;
    if (WALKS_ROWS && top >= 0 && left >= 0 && top + PATCH_H <= window.in_h && left + PATCH_W <= window.in_w)
        return sum_tile(src, window, layer, corner, top, left, channel, false);
    return sum_tile(src, window, layer, corner, top, left, channel, true);
}

// `targets` gets each row's pixel in the output, or -1. Ends with a barrier.
INLINE void fill_rows(const Source src, const Window window, const Layer layer, const int images,
                      local Kept *rows, local int *targets)
{
    const uint columns = (window.out_w + TILE_W - 1) / TILE_W, tile_rows = (window.out_h + TILE_H - 1) / TILE_H;
    // A GPU's work-items take one vector each, and a CPU's loops over those of a tile.
    const int shares = WALKS_ROWS ? 1 : CHANNELS / LANES;
#pragma unroll 1
    for (int job = get_local_id(0); job < TILES * shares; job += GROUP) {
        const uint slot = job / shares, tile = get_group_id(0) * TILES + slot, band = tile / columns;
        const int image = band / tile_rows, y = band % tile_rows * TILE_H, x = tile % columns * TILE_W;
        const int share = job % shares;
#pragma unroll 1
        for (int p = share; p < TILE_PIXELS; p += shares) {
            const int i = y + p / TILE_W, j = x + p % TILE_W;
            const bool real = image < images && i < window.out_h && j < window.out_w;
            targets[slot * TILE_PIXELS + p] = real ? (image * window.out_h + i) * window.out_w + j : -1;
        }
#pragma unroll 1
        for (int vector = share; vector < (WALKS_ROWS ? CHANNELS / LANES : share + 1); ++vector) {
            const Sums sums = sum_tile_at(src, window, layer, min(image, images - 1), y, x, vector * LANES);
#pragma unroll
            for (int p = 0; p < TILE_PIXELS; ++p)
                rows[(slot * TILE_PIXELS + p) * PITCH + vector] =
                    keep(finish(layer, window, sums.at[p / TILE_W][p % TILE_W], 0, 0, vector * LANES));
        }
    }
    for (int row = TILES * TILE_PIXELS + get_local_id(0); row < ROWS; row += GROUP)
        targets[row] = -1;
    barrier(CLK_LOCAL_MEM_FENCE);
}
