// A first layer on any GPU: see stem.h. The filters are a multiple of 4, from pack_filters.cl in blocks of COLUMNS.
//
// ACROSS neighbouring work-items share a column of PIXELS outputs, and each sums VECTORS vectors of a block's filters.

#define DEPTH 1
#define COLUMNS (ACROSS * VECTORS * LANES)
#define GROUP (ACROSS * TILE_W * TILE_H / PIXELS)

#include "convolution/cells.h"
#include "convolution/patches.h"
#include "convolution/residual.h"

typedef sumv Pixel;

// Its channels lie `step` apart.
INLINE Pixel load_pixel(const Source src, const uint index, const uint step, const bool is_real, const int zero_point)
{
    sum_t cells[LANES] = {0};
#pragma unroll
    for (int input = 0; input < INPUTS; ++input)
        cells[input] = is_real ? load_cells(src, index + input * step, zero_point).at[0] : 0;
    return VLOAD(cells);
}

#include "convolution/stem.h"

// Both operands point at this work-item's first vector.
INLINE void multiply_tap(sumv (*sums)[VECTORS], local const Pixel *pixels, global const sumv *weights)
{
    sumv columns[INPUTS][VECTORS];
#pragma unroll
    for (int i = 0; i < INPUTS * VECTORS; ++i)
        columns[i / VECTORS][i % VECTORS] = weights[i * ACROSS];
#pragma unroll
    for (int p = 0; p < PIXELS; ++p) {
        sum_t cells[LANES];
        VSTORE(pixels[p * STRIDE_H * STAGED_W], cells);
#pragma unroll
        for (int i = 0; i < INPUTS * VECTORS; ++i)
            sums[p][i % VECTORS] = cells[i / VECTORS] * columns[i / VECTORS][i % VECTORS] + sums[p][i % VECTORS];
    }
}

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
conv_stem(const uint items, global const uchar *restrict src, global uchar *restrict dst, const Window window,
          global const sumv *restrict weights, global const sum_t *restrict bias, global const int *restrict table,
          const Stage stage, global const uchar *restrict added, const int added_channels, const Rows src_rows,
          const Rows dst_rows)
{
    const Residual residual = {added, added_channels};
    local Pixel staged[STAGED];
    const uint group = group_number(GROUP), own = get_local_id(0);
    if (group * GROUP >= items)
        return;
    const Position tile = tile_at(window, group);
    stage_pixels(staged, src, window, tile, stage.src_zero_point);
    const int column = own / ACROSS % TILE_W, first_row = own / ACROSS / TILE_W * PIXELS;
    local const Pixel *first = staged + first_row * STRIDE_H * STAGED_W + column * STRIDE_W;
    weights += own % ACROSS;

#pragma unroll 1
    for (int block = 0; block < window.channels; block += COLUMNS) {
        sumv sums[PIXELS][VECTORS];
#pragma unroll
        for (int i = 0; i < PIXELS * VECTORS; ++i)
            sums[i / VECTORS][i % VECTORS] = 0;
#pragma unroll 1
        for (int u = 0; u < SIZE_H; ++u)
#pragma unroll
            for (int v = 0; v < SIZE_W; ++v, weights += INPUTS * VECTORS * ACROSS)
                multiply_tap(sums, first + u * STAGED_W + v, weights);
#pragma unroll
        for (int v = 0; v < VECTORS; ++v) {
            const int filter = block + (v * ACROSS + own % ACROSS) * LANES;
            const Channels channels = load_channels(bias, table, stage, filter, true);
#pragma unroll
            for (int p = 0; p < PIXELS; ++p) {
                const int pixel = pixel_in_tile(window, tile, first_row + p, column);
                if (filter < window.channels && pixel >= 0)
                    store_result(dst, dst_rows, residual, pixel, filter, sums[p][v], channels, table, stage);
            }
        }
    }
}
