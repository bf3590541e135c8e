// A network's first layer: a window of SIZE_H by SIZE_W over 1 to 4 INPUTS channels, at STRIDE_H and STRIDE_W.
//
// A work-group of GROUP makes TILE_H by TILE_W pixels of one image, with all their filters. It first copies the input
// under them to local memory, with padding in place and every pixel widened to four channels. With FROM_PLANES the
// input lies in NCHW. The kernel defines `Pixel`, and `load_pixel` to make one.

#include "common/slices.h"

#define TILE_W 16
#define STAGED_H ((TILE_H - 1) * STRIDE_H + SIZE_H)
#define STAGED_W ((TILE_W - 1) * STRIDE_W + SIZE_W)
#define STAGED (STAGED_H * STAGED_W)

// The first output of a work-group.
INLINE Position tile_at(const Window window, const uint group)
{
    const uint across = (window.out_w + TILE_W - 1) / TILE_W, down = (window.out_h + TILE_H - 1) / TILE_H;
    const Position tile = {group / across / down, group / across % down * TILE_H, group % across * TILE_W, 0};
    return tile;
}

INLINE void stage_pixels(local Pixel *staged, const Source src, const Window window, const Position tile,
                         const int zero_point)
{
    const uint area = window.in_h * window.in_w;
    const int top = tile.y * STRIDE_H - window.top, left = tile.x * STRIDE_W - window.left;
#pragma unroll 4
    for (uint first = 0; first < STAGED; first += GROUP) {
        const uint place = min(first + (uint)get_local_id(0), STAGED - 1u);
        const uint y = top + place / STAGED_W, x = left + place % STAGED_W;
        const uint index = tile.image * area * INPUTS + (y * window.in_w + x) * (FROM_PLANES ? 1 : INPUTS);
        const bool is_real = y < window.in_h && x < window.in_w;
        const Pixel pixel = load_pixel(src, index, FROM_PLANES ? area : 1, is_real, zero_point);
        if (first + get_local_id(0) < STAGED)
            staged[place] = pixel;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

// The number of an output within the batch, or -1 where the tile overhangs the image.
INLINE int pixel_in_tile(const Window window, const Position tile, const int row, const int column)
{
    const int y = tile.y + row, x = tile.x + column;
    return y < window.out_h && x < window.out_w ? (tile.image * window.out_h + y) * window.out_w + x : -1;
}
