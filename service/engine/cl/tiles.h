// 2x2 tiles of a depthwise convolution's output pixels, numbered through the batch, for the fused kernels.

#include "depthwise.h"

typedef struct {
    int image, y, x;
} Tile;

INLINE Tile find_tile(const Window window, const uint index)
{
    const uint columns = (window.out_w + 1) / 2, rows = (window.out_h + 1) / 2, row = index / columns;
    const Tile tile = {row / rows, row % rows * 2, index % columns * 2};
    return tile;
}

// A tile past the end of the batch is read from the last image, and has no pixels in the output.
INLINE Sums sum_tile_at(const Source src, const Window window, const Layer layer, const Tile tile,
                        const int images, const int channel)
{
    const int top = tile.y * STRIDE_H - window.top, left = tile.x * STRIDE_W - window.left;
    const ptrdiff_t image = min(tile.image, images - 1);
    const ptrdiff_t corner = ((image * window.in_h + top) * window.in_w + left) * CHANNELS + channel;
    if (WALKS_ROWS && top >= 0 && left >= 0 && top + PATCH_H <= window.in_h && left + PATCH_W <= window.in_w)
        return sum_tile(src, window, layer, corner, top, left, channel, false);
    return sum_tile(src, window, layer, corner, top, left, channel, true);
}

// Where a tile's p-th pixel is in the output, or -1.
INLINE int output_pixel(const Window window, const Tile tile, const int images, const int p)
{
    const int y = tile.y + p / 2, x = tile.x + p % 2;
    const bool real = tile.image < images && y < window.out_h && x < window.out_w;
    return real ? (tile.image * window.out_h + y) * window.out_w + x : -1;
}
