// NHWC convolution as a matrix product, pixels x filters, with each tile summed in registers.
//
// A tile is PIXELS rows by VECTORS vectors of filters. One work-item makes `span` tiles side by side: one on
// GPUs, with filters fastest across work-items, and on CPUs as many as keep their weights in cache.
// Weights come from pack_filters.cl. DEPTH input channels are loaded at a time. RESIDUAL needs ALIGNED.

#include "patches.h"
#include "residual.h"

#define WIDTH (VECTORS * LANES)

typedef struct {
    int pixels, groups;
    int inputs, filters;  // in each group
    int block, span;
} Product;

typedef struct {
    sum_t at[DEPTH];
} Cells;

INLINE Cells load_cells(const Source row, const int index, const int zero_point)
{
    Cells cells;
#if DEPTH == 1 && QUANTISED
    cells.at[0] = load_int(SRC_TYPE, row, index) - zero_point;
#elif DEPTH == 1
    cells.at[0] = load_float(SRC_TYPE, row, index);
#elif SRC_TYPE == FLOAT32
    vstore4(*(global const float4 *)(row + 4 * index), 0, cells.at);
#elif SRC_TYPE == FLOAT16
    const uint2 halves = *(global const uint2 *)(row + 2 * index);
    vstore4(vload_half4(0, (const half *)&halves), 0, cells.at);
#else
    const uint codes = *(global const uint *)(row + index);
    const int4 wide = SRC_TYPE == INT8 ? convert_int4(as_char4(codes)) : convert_int4(as_uchar4(codes));
    vstore4(wide - zero_point, 0, cells.at);
#endif
    return cells;
}

TUNED_KERNEL void conv_tiled(const uint items, global const uchar *restrict src, global uchar *restrict dst,
                             const Window window, global const sum_t *restrict weights,
                             global const sum_t *restrict bias, global const int *restrict table,
                             const Stage stage, global const uchar *restrict residual,
                             global const uchar *restrict padding, const Product product)
{
    const uint item = get_global_id(0);
    if (item >= items)
        return;
    const uint row_tiles = (product.pixels + PIXELS - 1) / PIXELS, spans = items / row_tiles;
    const uint span = WALKS_ROWS ? item / row_tiles : item % spans, spans_per_group = spans / product.groups;
    const int first_pixel = (WALKS_ROWS ? item % row_tiles : item / spans) * PIXELS;
    const int group = span / spans_per_group, first_filter = span % spans_per_group * product.span * WIDTH;
    const int end_filter = WALKS_ROWS ? min(first_filter + product.span * WIDTH, product.filters) : first_filter + 1;
    const int block = WALKS_ROWS ? WIDTH : product.block, padded = (product.filters + block - 1) / block * block;
    const int depth = window.size_h * window.size_w * product.inputs, pitch = product.groups * product.inputs;

    Patch patches[PIXELS];
#pragma unroll
    for (int p = 0; p < PIXELS; ++p)
        patches[p] = find_patch(window, min(first_pixel + p, product.pixels - 1));

    for (int filter = first_filter; filter < end_filter; filter += WIDTH) {
        const int column = group * padded + filter, within = WALKS_ROWS ? 0 : filter;
        global const sum_t *next_weights = weights + (column - within) * depth + within;
        sumv sums[PIXELS][VECTORS];
#pragma unroll
        for (int p = 0; p < PIXELS; ++p)
#pragma unroll
            for (int v = 0; v < VECTORS; ++v)
                sums[p][v] = 0;

        for (int u = 0; u < (POINTWISE ? 1 : window.size_h); ++u)
            for (int t = 0; t < (POINTWISE ? 1 : window.size_w); ++t) {
                Source rows[PIXELS];
#pragma unroll
                for (int p = 0; p < PIXELS; ++p) {
                    const int pixel = tap_pixel(window, patches[p], u * window.dilation_h, t * window.dilation_w);
                    const size_t start = (size_t)pixel * pitch + group * product.inputs;
                    rows[p] = POINTWISE || pixel >= 0 ? src + start * SRC_BYTES : padding;
                }
                for (int input = 0; input < product.inputs; input += DEPTH) {
                    sumv columns[DEPTH][VECTORS];
#pragma unroll
                    for (int d = 0; d < DEPTH; ++d, next_weights += block)
#pragma unroll
                        for (int v = 0; v < VECTORS; ++v)
                            columns[d][v] = ((global const sumv *)next_weights)[v];
#pragma unroll
                    for (int p = 0; p < PIXELS; ++p) {
                        const Cells cells = load_cells(rows[p], input, stage.src_zero_point);
#pragma unroll
                        for (int d = 0; d < DEPTH; ++d)
#pragma unroll
                            for (int v = 0; v < VECTORS; ++v)
                                sums[p][v] = cells.at[d] * columns[d][v] + sums[p][v];
                    }
                }
            }

#pragma unroll
        for (int v = 0; v < VECTORS; ++v) {
            const int lanes = product.filters - filter - v * LANES;
            const Channels channels = load_channels(bias, table, stage, column + v * LANES, true);
#pragma unroll
            for (int p = 0; p < PIXELS; ++p) {
                if (lanes <= 0 || first_pixel + p >= product.pixels)
                    continue;
                const size_t index =
                    (size_t)(first_pixel + p) * window.channels + group * product.filters + filter + v * LANES;
                if (ALIGNED || lanes >= LANES)
                    store_result(dst, residual, index, sums[p][v], channels, table, stage);
                else
                    store_first_lanes(dst, index, finish_sum(sums[p][v], channels, table, stage), lanes);
            }
        }
    }
}
