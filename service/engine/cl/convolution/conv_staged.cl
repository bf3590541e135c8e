// NHWC convolution as a matrix product whose operands a GPU's work-group shares through local memory.
// Each group's channels and filters are multiples of 4, and there is one group unless GROUPED. Weights come from
// pack_filters.cl, in blocks of COLUMNS.
//
// The work-items stand DOWN by ACROSS, and each sums PIXELS pixels by VECTORS vectors of filters, dealt out in
// turn. While they multiply one stage of STAGE terms, they are loading the next. Where pixels are few, the
// work-group has TEAMS such teams, which make the same tile, take the stages in turn, and add their sums at the end.

#define DEPTH 4

#include "convolution/cells.h"
#include "convolution/patches.h"
#include "convolution/residual.h"
#include "common/slices.h"

#define TEAM (DOWN * ACROSS)
#define GROUP (TEAMS * TEAM)
#define ROWS (DOWN * PIXELS)
#define COLUMNS (ACROSS * VECTORS * LANES)
#define STAGE 16
#define QUADS (STAGE / DEPTH)
#define PITCH (QUADS + 1)  // the extra vector puts neighbouring rows in different banks
#define OWN_CELLS (ROWS * QUADS / TEAM)
#define STAGE_WEIGHTS (STAGE * ACROSS * VECTORS)
#define OWN_WEIGHTS (STAGE_WEIGHTS / TEAM)
#define TEAM_ROOM (ROWS * PITCH + STAGE_WEIGHTS)
#define SUMS_ROOM ((TEAMS - 1) * TEAM * PIXELS * VECTORS)

// What one work-item loads of a stage.
typedef struct {
    sumv cells[OWN_CELLS], weights[OWN_WEIGHTS];
} Share;

// The term of a filter at which a work-item's cells start.
typedef struct {
    int u, v, input;
} Term;

INLINE Term advance(const Window window, const int inputs, Term term, const int count)
{
    for (term.input += count; term.input >= inputs; term.input -= inputs)
        if (++term.v == window.size_w)
            term.v = 0, ++term.u;
    return term;
}

// `weights` points at this work-item's first vector of the stage, and `left` vectors remain from there.
INLINE Share load_share(const Source src, const Window window, const int pitch, const Patch *patches,
                        const Term term, global const sumv *weights, const int left, const int zero_point)
{
    Share share;
#pragma unroll
    for (int i = 0; i < OWN_CELLS; ++i) {
        const int pixel = tap_pixel(window, patches[i], term.u * window.dilation_h, term.v * window.dilation_w);
        share.cells[i] = 0;
        if (pixel >= 0 && term.u < window.size_h) {
            const Cells cells = load_cells(src + (size_t)pixel * pitch * SRC_BYTES, term.input, zero_point);
            share.cells[i] = VLOAD(cells.at);
        }
    }
#pragma unroll
    for (int i = 0; i < OWN_WEIGHTS; ++i)
        share.weights[i] = i * TEAM < left ? weights[i * TEAM] : (sumv)0;
    return share;
}

// Both operands point at this work-item's first vector.
INLINE void multiply_stage(sumv (*sums)[VECTORS], local const sumv *cells, local const sumv *weights)
{
#pragma unroll
    for (int q = 0; q < QUADS; ++q) {
        sumv columns[DEPTH][VECTORS];
#pragma unroll
        for (int i = 0; i < DEPTH * VECTORS; ++i)
            columns[i / VECTORS][i % VECTORS] = weights[(q * DEPTH * VECTORS + i) * ACROSS];
#pragma unroll
        for (int p = 0; p < PIXELS; ++p) {
            sum_t at[DEPTH];
            VSTORE(cells[p * DOWN * PITCH + q], at);
#pragma unroll
            for (int i = 0; i < DEPTH * VECTORS; ++i)
                sums[p][i % VECTORS] = at[i / VECTORS] * columns[i / VECTORS][i % VECTORS] + sums[p][i % VECTORS];
        }
    }
}

// Leaves the total with the first team.
INLINE void add_teams(sumv (*sums)[VECTORS], local sumv *shared, const uint team, const uint own)
{
    const int count = PIXELS * VECTORS;
    if (team > 0)
#pragma unroll
        for (int i = 0; i < count; ++i)
            shared[((team - 1) * count + i) * TEAM + own] = sums[i / VECTORS][i % VECTORS];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (team == 0)
#pragma unroll
        for (int i = 0; i < (TEAMS - 1) * count; ++i)
            sums[i % count / VECTORS][i % VECTORS] += shared[i * TEAM + own];
}

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
conv_staged(const uint items, global const uchar *restrict src, global uchar *restrict dst, const Window window,
            global const sumv *restrict weights, global const sum_t *restrict bias,
            global const int *restrict table, const Stage stage, global const uchar *restrict added,
            const int added_channels, const Rows src_rows, const Rows dst_rows, const int pixels, const int inputs,
            const int filters_in_group)
{
    const Residual residual = {added, added_channels};
    local sumv shared[TEAMS * TEAM_ROOM > SUMS_ROOM ? TEAMS * TEAM_ROOM : SUMS_ROOM];
    const uint team = TEAMS > 1 ? get_local_id(0) / TEAM : 0, own = get_local_id(0) - team * TEAM;
    local sumv *staged_cells = shared + team * TEAM_ROOM, *staged_weights = staged_cells + ROWS * PITCH;
    const uint group = group_number(GROUP);
    if (group * GROUP >= items)
        return;
    // The largest tiles are at the limit of registers for three work-groups, so one group must cost nothing more.
    const int filters = GROUPED ? filters_in_group : window.channels;
    const uint spans_in_group = (filters + COLUMNS - 1) / COLUMNS;
    const uint spans = spans_in_group * (GROUPED ? window.channels / filters : 1), span = group % spans;
    const int groups_before = GROUPED ? span / spans_in_group : 0;
    const int first_pixel = group / spans * ROWS, row = own / ACROSS, column = own % ACROSS;
    const int vectors = window.size_h * window.size_w * inputs * ACROSS * VECTORS;
    const int lead = team * STAGE_WEIGHTS + own;
    weights += span * vectors + lead;
    src += (size_t)(src_rows.start + groups_before * inputs) * SRC_BYTES;

    Patch patches[OWN_CELLS];
#pragma unroll
    for (int i = 0; i < OWN_CELLS; ++i) {
        const int pixel = min(first_pixel + (int)(own + i * TEAM) / QUADS, pixels - 1);
        patches[i] = patch_at(window, pixel, find_pixel(window, pixel));
    }
    sumv sums[PIXELS][VECTORS];
#pragma unroll
    for (int i = 0; i < PIXELS * VECTORS; ++i)
        sums[i / VECTORS][i % VECTORS] = 0;

    Term term = {0, 0, 0};
    term = advance(window, inputs, term, team * STAGE + own % QUADS * DEPTH);
    Share share = load_share(src, window, src_rows.pitch, patches, term, weights, vectors - lead, stage.src_zero_point);
#pragma unroll 1
    for (int left = vectors; left > 0;) {
#pragma unroll
        for (int i = 0; i < OWN_CELLS; ++i)
            (staged_cells + own / QUADS * PITCH + own % QUADS)[i * TEAM / QUADS * PITCH] = share.cells[i];
#pragma unroll
        for (int i = 0; i < OWN_WEIGHTS; ++i)
            (staged_weights + own)[i * TEAM] = share.weights[i];
        barrier(CLK_LOCAL_MEM_FENCE);
        term = advance(window, inputs, term, TEAMS * STAGE);
        weights += TEAMS * STAGE_WEIGHTS, left -= TEAMS * STAGE_WEIGHTS;
        share = load_share(src, window, src_rows.pitch, patches, term, weights, left - lead, stage.src_zero_point);
        multiply_stage(sums, staged_cells + row * PITCH, staged_weights + column);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (TEAMS > 1)
        add_teams(sums, shared, team, own);
    if (team > 0)
        return;

#pragma unroll
    for (int v = 0; v < VECTORS; ++v) {
        const int padded = span * COLUMNS + (v * ACROSS + column) * LANES;
        const int within = padded - groups_before * spans_in_group * COLUMNS, filter = groups_before * filters + within;
        const Channels channels = load_channels(bias, table, stage, padded, true);
#pragma unroll
        for (int p = 0; p < PIXELS; ++p) {
            const int pixel = first_pixel + p * DOWN + row;
            if (within < filters && pixel < pixels)
                store_result(dst, dst_rows, residual, pixel, filter, sums[p][v], channels, table, stage);
        }
    }
}
