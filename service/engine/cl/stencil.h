// The tuned way of sliding a small window over each channel, shared by depthwise convolution and pooling.
//
// A tile of TILE_H x TILE_W outputs is summed in registers, so each cell is loaded once for all the outputs
// that use it. A vector's lanes are channels in NHWC and neighbouring outputs of a row in NCHW (PLANAR).
// On GPUs one work-item makes one tile, with lanes fastest across work-items. On CPUs (WALKS_ROWS) one
// work-item makes a whole row of tiles, in memory order.
//
// Constants: SIZE_*, STRIDE_*, DILATION_* (a dilated axis has a tile of 1), TILE_*, and CHANNELS (0 leaves
// the count to run time). The image's size is an argument.
//
// The including file defines the type Layer, and:
//   EMPTY_SUM                                what a sum starts from
//   uint padding_bits(layer)                 the element that stands for padding
//   int src_zero_point(layer)
//   floatv tap_weights(layer, channels, tap, channel)
//   floatv fold(sum, cell, weights)          adds one tap
//   sumv finish(layer, window, sum, y, x, channel)

#include "lanes.h"
#include "window.h"

#define PATCH_H ((TILE_H - 1) * STRIDE_H + SIZE_H)
#define PATCH_W ((TILE_W - 1) * STRIDE_W + SIZE_W)
#define ROW_VECTORS (PLANAR && LANES > 1)

typedef struct {
    floatv at[TILE_H][TILE_W];
} Sums;

INLINE int channel_count(const Window window)
{
    return CHANNELS ? CHANNELS : window.channels;
}

// The distance between neighbours in a row.
INLINE int pixel_pitch(const Window window)
{
    return PLANAR ? 1 : channel_count(window);
}

INLINE Sums empty_sums(void)
{
    Sums sums;
#pragma unroll
    for (int i = 0; i < TILE_H; ++i)
#pragma unroll
        for (int j = 0; j < TILE_W; ++j)
            sums.at[i][j] = EMPTY_SUM;
    return sums;
}

// `inside` is whether the row is in the image. A row vector is read even where its lanes are not.
INLINE floatv load_cell(const Source src, const Window window, const Layer layer, const ptrdiff_t index,
                        const bool inside, const int x, const bool at_border)
{
    const src_packed padding = repeat_packed(padding_bits(layer));
    const int zero_point = src_zero_point(layer);
#if ROW_VECTORS
    if (at_border && !inside)
        return unpack(padding, zero_point);
    floatv cell = unpack(load_packed(src, index), zero_point);
    if (STRIDE_W == 2)
        cell = (floatv)(cell.even, unpack(load_packed(src, index + LANES), zero_point).even);
    const uintv columns = as_uintv(x + lane_numbers() * STRIDE_W);
    return !at_border ? cell : columns < (uint)window.in_w ? cell : unpack(padding, zero_point);
#else
    // Choosing before unpacking lets a GPU issue all of a tile's loads at once.
    const bool real = !at_border || (inside && (uint)x < (uint)window.in_w);
    return unpack(real ? load_packed(src, index) : padding, zero_point);
#endif
}

// `corner` indexes the patch's first cell, at (top, left). Each sum takes its taps row by row.
INLINE Sums sum_tile(const Source src, const Window window, const Layer layer, const ptrdiff_t corner,
                     const int top, const int left, const int channel, const bool at_border)
{
    const int pitch = pixel_pitch(window);
    Sums sums = empty_sums();
#if WALKS_ROWS && TILE_H == 1 && SIZE_H > 3
#pragma unroll 1
#else
#pragma unroll
#endif
    for (int row = 0; row < PATCH_H; ++row) {
        const bool inside = (uint)(top + row * DILATION_H) < (uint)window.in_h;
        const ptrdiff_t start = corner + row * DILATION_H * window.in_w * pitch;
#pragma unroll
        for (int column = 0; column < PATCH_W; ++column) {
            const int dx = column * DILATION_W;
            const floatv cell = load_cell(src, window, layer, start + dx * pitch, inside, left + dx, at_border);
#pragma unroll
            for (int i = 0; i < TILE_H; ++i)
#pragma unroll
                for (int j = 0; j < TILE_W; ++j) {
                    const int u = row - i * STRIDE_H, v = column - j * STRIDE_W;
                    if (u >= 0 && u < SIZE_H && v >= 0 && v < SIZE_W) {
                        const floatv weights = tap_weights(layer, channel_count(window), u * SIZE_W + v, channel);
                        sums.at[i][j] = fold(sums.at[i][j], cell, weights);
                    }
                }
        }
    }
    return sums;
}

// For the few row vectors that would be read from before or after the tensor.
INLINE floatv sum_lane_by_lane(const Source src, const Window window, const Layer layer, const ptrdiff_t plane,
                               const int top, const int left, const int channel)
{
    floatv sum = EMPTY_SUM;
#if ROW_VECTORS
#pragma unroll 1
    for (int tap = 0; tap < SIZE_H * SIZE_W; ++tap) {
        const int y = top + tap / SIZE_W * DILATION_H;
        src_bits cells[LANES];
        for (int lane = 0; lane < LANES; ++lane) {
            const int x = left + lane * STRIDE_W + tap % SIZE_W * DILATION_W;
            const bool real = (uint)y < (uint)window.in_h && (uint)x < (uint)window.in_w;
            cells[lane] = real ? ((global const src_bits *)src)[plane + y * window.in_w + x] : padding_bits(layer);
        }
        const floatv weights = tap_weights(layer, channel_count(window), tap, channel);
        sum = fold(sum, unpack(VLOAD(cells), src_zero_point(layer)), weights);
    }
#endif
    return sum;
}

// `image` counts planes in NCHW, and `images` is how many there are.
INLINE void make_tile(const Source src, const Target dst, const Window window, const Layer layer,
                      const int images, const int image, const int y, const int x, const int channel)
{
    const int pitch = pixel_pitch(window), lane = PLANAR ? 0 : channel;
    const int top = y * STRIDE_H - window.top, left = x * STRIDE_W - window.left;
    const int bottom = top + (PATCH_H - 1) * DILATION_H;
    const int right = left + (SIZE_W - 1) * DILATION_W + (PLANAR ? LANES * STRIDE_W - 1 : PATCH_W - SIZE_W);
    const ptrdiff_t area = window.in_h * window.in_w * pitch;
    const ptrdiff_t first = image * area + lane, corner = first + (top * window.in_w + left) * pitch;

    Sums sums;
    if (WALKS_ROWS && top >= 0 && left >= 0 && bottom < window.in_h && right < window.in_w) {
        sums = sum_tile(src, window, layer, corner, top, left, channel, false);
    } else if (ROW_VECTORS && (first + max(top, 0) * window.in_w + left < 0 ||
                               first + min(bottom, window.in_h - 1) * window.in_w + right >= images * area)) {
#pragma unroll 1
        for (int i = 0; i < min(TILE_H, window.out_h - y); ++i) {
            const floatv sum = sum_lane_by_lane(src, window, layer, first, top + i * STRIDE_H, left, channel);
            const size_t index = ((size_t)image * window.out_h + y + i) * window.out_w + x;
            store_lanes(dst, index, finish(layer, window, sum, y + i, x, channel));
        }
        return;
    } else {
        sums = sum_tile(src, window, layer, corner, top, left, channel, true);
    }

    const size_t origin = (size_t)(((image * window.out_h + y) * window.out_w + x) * pitch + lane);
#pragma unroll
    for (int i = 0; i < TILE_H; ++i)
#pragma unroll
        for (int j = 0; j < TILE_W; ++j)
            if ((i == 0 || y + i < window.out_h) && (j == 0 || x + j < window.out_w)) {
                const sumv value = finish(layer, window, sums.at[i][j], y + i, x + j, channel);
                store_lanes(dst, origin + i * window.out_w * pitch + j * pitch, value);
            }
}

INLINE void slide_window(const uint items, const Source src, const Target dst, const Window window,
                         const Layer layer)
{
    uint item = get_global_id(0);
    if (item >= items)
        return;
    const uint channels = channel_count(window), tile_rows = (window.out_h + TILE_H - 1) / TILE_H;

    if (WALKS_ROWS) {
        // A last vector that would overhang is moved back instead, and makes some outputs a second time.
        const int image = item / tile_rows, y = item % tile_rows * TILE_H, images = items / tile_rows;
        for (int x = 0; x < window.out_w; x += ROW_VECTORS ? LANES : TILE_W) {
            if (PLANAR) {
                const int moved = min(x, window.out_w - LANES);
                make_tile(src, dst, window, layer, images, image, y, moved, image % channels);
            } else {
                for (uint channel = 0; channel < channels; channel += LANES)
                    make_tile(src, dst, window, layer, images, image, y, x, min(channel, channels - LANES));
            }
        }
    } else {
        const uint vectors = PLANAR ? 1 : channels / LANES, tile_columns = (window.out_w + TILE_W - 1) / TILE_W;
        const int lane = item % vectors * LANES;
        item /= vectors;
        const int x = item % tile_columns * TILE_W;
        item /= tile_columns;
        const uint image = item / tile_rows, y = item % tile_rows * TILE_H;
        make_tile(src, dst, window, layer, 0, image, y, x, PLANAR ? image % channels : lane);
    }
}
