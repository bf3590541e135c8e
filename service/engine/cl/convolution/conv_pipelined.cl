// NHWC float16 convolution on NVIDIA's tensor cores, with both operands staged in local memory by asynchronous
// copies that run STAGES - 1 steps ahead. Channels and filters are multiples of 8, and the weights are OHWI.
//
// A work-group makes TILE_PIXELS pixels by TILE_FILTERS filters, and each warp WARP_PIXELS by WARP_FILTERS of them.
// A step takes STEP_CHUNKS chunks of 8 terms. Where pixels are few, TEAMS teams of warps make the same tile, take
// the steps in turn, and add their sums at the end.

#include "common/slices.h"
#include "convolution/async_copy.h"
#include "convolution/patches.h"
#include "convolution/residual.h"

#define WARP 32
#define WARPS_ACROSS (TILE_FILTERS / WARP_FILTERS)
#define TEAM (TILE_PIXELS / WARP_PIXELS * WARPS_ACROSS * WARP)
#define GROUP (TEAMS * TEAM)
#define ROWS_AT_ONCE (TEAM / STEP_CHUNKS)  // that a team copies, with a chunk for each work-item
#define OWN_PIXELS (TILE_PIXELS / ROWS_AT_ONCE)
#define OWN_FILTERS (TILE_FILTERS / ROWS_AT_ONCE)
#define STAGE_CHUNKS ((TILE_PIXELS + TILE_FILTERS) * STEP_CHUNKS)
#define BLOCKS_DOWN (WARP_PIXELS / 16)
#define BLOCKS_ACROSS (WARP_FILTERS / 8)
#define RUNS (WARP_FILTERS / (4 * LANES))  // of LANES consecutive filters, in each work-item's sums

typedef struct {
    float at[BLOCKS_DOWN][BLOCKS_ACROSS][4];
} Sums;

// Where a work-item is in the terms: at this chunk of the pixel under this tap.
typedef struct {
    int tap, chunk;
} Term;

// The byte at which a stage holds a chunk. Each row is shuffled, so that eight rows' chunks lie in different banks.
INLINE uint place_of(const uint row, const uint chunk)
{
    return (row * STEP_CHUNKS + (chunk ^ row / (8 / STEP_CHUNKS) % STEP_CHUNKS)) * 16;
}

// A block gives each work-item two neighbouring columns. In this order of the rows, those of neighbouring blocks
// are LANES consecutive filters, which it can store at once.
INLINE int filter_in_row(const uint row)
{
    const uint within = row % (4 * LANES);
    return row - within + within % 8 / 2 * LANES + within / 8 * 2 + within % 2;
}

INLINE uint4 load_matrices(const uint from)
{
    uint words[4];
    __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                     : "r"(from)
                     : "memory");
    return vload4(0, words);
}

INLINE void multiply_block(float *sums, const uint4 cells, const uint2 weights)
{
    __asm__ volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
                     "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                     : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                     : "r"(cells.x), "r"(cells.y), "r"(cells.z), "r"(cells.w), "r"(weights.x), "r"(weights.y));
}

// `first_row` and `first_column` are the warp's, within the tile.
INLINE void multiply_step(Sums *sums, const uint staged, const uint first_row, const uint first_column, const uint lane)
{
    const uint cell_row = first_row + lane % 16, weight_row = TILE_PIXELS + first_column + lane / 16 * 8 + lane % 8;
#pragma unroll
    for (int chunk = 0; chunk < STEP_CHUNKS; chunk += 2) {
        uint4 cells[BLOCKS_DOWN], weights[BLOCKS_ACROSS / 2];
#pragma unroll
        for (int i = 0; i < BLOCKS_DOWN; ++i)
            cells[i] = load_matrices(staged + place_of(cell_row, chunk + lane / 16) + i * 16 * STEP_CHUNKS * 16);
#pragma unroll
        for (int j = 0; j < BLOCKS_ACROSS / 2; ++j)
            weights[j] = load_matrices(staged + place_of(weight_row, chunk + lane / 8 % 2) + j * 16 * STEP_CHUNKS * 16);
#pragma unroll
        for (int i = 0; i < BLOCKS_DOWN; ++i)
#pragma unroll
            for (int j = 0; j < BLOCKS_ACROSS; ++j)
                multiply_block(sums->at[i][j], cells[i], j % 2 ? weights[j / 2].hi : weights[j / 2].lo);
    }
}

// Leaves the total with the first team.
INLINE void add_teams(Sums *sums, local float4 *shared, const uint team, const uint member)
{
    const int blocks = BLOCKS_DOWN * BLOCKS_ACROSS;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (team > 0)
#pragma unroll
        for (int block = 0; block < blocks; ++block)
            shared[((team - 1) * blocks + block) * TEAM + member] =
                vload4(0, sums->at[block / BLOCKS_ACROSS][block % BLOCKS_ACROSS]);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (team == 0)
#pragma unroll
        for (int i = 0; i < (TEAMS - 1) * blocks; ++i) {
            float *own = sums->at[i % blocks / BLOCKS_ACROSS][i % BLOCKS_ACROSS];
            vstore4(vload4(0, own) + shared[i * TEAM + member], 0, own);
        }
}

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
conv_pipelined(const uint items, global const uint4 *restrict src, global uchar *restrict dst, const Window window,
               global const uint4 *restrict weights, global const float *restrict bias,
               global const int *restrict table, const Stage stage, global const uchar *restrict added,
               const int added_channels, const Rows src_rows, const Rows dst_rows, const int pixels, const int chunks)
{
    const Residual residual = {added, added_channels};
    local uint4 shared[TEAMS * STAGES * STAGE_CHUNKS] __attribute__((aligned(128)));
    const uint group = group_number(GROUP);
    if (group * GROUP >= items)
        return;
    const uint team = get_local_id(0) / TEAM, member = get_local_id(0) % TEAM, lane = member % WARP;
    const uint first_row = member / WARP / WARPS_ACROSS * WARP_PIXELS;
    const uint first_column = member / WARP % WARPS_ACROSS * WARP_FILTERS;
    const uint spans = (window.channels + TILE_FILTERS - 1) / TILE_FILTERS;
    const int first_pixel = group / spans * TILE_PIXELS, first_filter = group % spans * TILE_FILTERS;
    const int taps = POINTWISE ? 1 : window.size_h * window.size_w, depth = taps * chunks;
    const int steps = (depth + TEAMS * STEP_CHUNKS - 1) / (TEAMS * STEP_CHUNKS), pitch = (uint)src_rows.pitch / 8;
    const uint stages = (uint)(size_t)shared + team * STAGES * STAGE_CHUNKS * 16;
    const uint own_row = member / STEP_CHUNKS, own_chunk = member % STEP_CHUNKS;
    src += (uint)src_rows.start / 8;

    // Rows past the last pixel or filter repeat it, and are never stored.
    Patch patches[OWN_PIXELS];
    int filter_starts[OWN_FILTERS];
#pragma unroll
    for (int i = 0; i < OWN_PIXELS; ++i) {
        const int pixel = min(first_pixel + (int)own_row + i * ROWS_AT_ONCE, pixels - 1);
        patches[i] = patch_at(window, pixel, find_pixel(window, pixel));
    }
#pragma unroll
    for (int i = 0; i < OWN_FILTERS; ++i)
        filter_starts[i] = min(first_filter + filter_in_row(own_row + i * ROWS_AT_ONCE), window.channels - 1) * depth;

    int position = team * STEP_CHUNKS + own_chunk;
    Term term = {position / chunks, position % chunks};
    const Term stride = {TEAMS * STEP_CHUNKS / chunks, TEAMS * STEP_CHUNKS % chunks};
    const float per_width = 1.0f / window.size_w;  // exact enough for the 4,096 taps that the host allows
    const int filter = first_filter + first_column + lane % 4 * LANES;
    if (filter < window.channels)
        __asm__ volatile("prefetch.global.L1 [%0];" ::"l"(bias + filter));

    Sums sums = {{{{0}}}};
    uint filling = 0, reading = 0;
#pragma unroll 1
    for (int step = 1 - STAGES; step < steps; ++step) {
        if (step >= 0)
            await_oldest_batch();
        if (step + STAGES - 1 < steps) {
            const uint to = stages + filling * STAGE_CHUNKS * 16;
            const bool has_term = position < depth;
            const int u = (term.tap + 0.5f) * per_width, v = term.tap - u * window.size_w;
#pragma unroll
            for (int i = 0; i < OWN_PIXELS; ++i) {
                const int pixel = tap_pixel(window, patches[i], u * window.dilation_h, v * window.dilation_w);
                const bool is_real = has_term && (POINTWISE || pixel >= 0);
                const int index = is_real ? pixel * pitch + (POINTWISE ? position : term.chunk) : 0;
                copy_chunk(to + place_of(own_row + i * ROWS_AT_ONCE, own_chunk), src + index, is_real);
            }
#pragma unroll
            for (int i = 0; i < OWN_FILTERS; ++i)
                copy_chunk(to + place_of(TILE_PIXELS + own_row + i * ROWS_AT_ONCE, own_chunk),
                           weights + filter_starts[i] + min(position, depth - 1), has_term);
            position += TEAMS * STEP_CHUNKS, term.tap += stride.tap, term.chunk += stride.chunk;
            if (term.chunk >= chunks)
                term.chunk -= chunks, ++term.tap;
            filling = filling == STAGES - 1 ? 0 : filling + 1;
        }
        end_batch_of_copies();
        if (step >= 0) {
            multiply_step(&sums, stages + reading * STAGE_CHUNKS * 16, first_row, first_column, lane);
            reading = reading == STAGES - 1 ? 0 : reading + 1;
        }
    }
    if (TEAMS > 1)
        add_teams(&sums, (local float4 *)shared, team, member);
    if (team > 0)
        return;

#pragma unroll
    for (int run = 0; run < RUNS; ++run) {
        const int first = filter + run * 4 * LANES;
        if (first >= window.channels)
            break;
        const Channels channels = load_channels(bias, table, stage, first, true);
#pragma unroll
        for (int i = 0; i < 2 * BLOCKS_DOWN; ++i) {
            float lanes[LANES];
#pragma unroll
            for (int k = 0; k < LANES; ++k)
                lanes[k] = sums.at[i / 2][(run * LANES + k) / 2][i % 2 * 2 + k % 2];
            const int pixel = first_pixel + first_row + i * 8 + lane / 4;
            if (pixel < pixels)
                store_result(dst, dst_rows, residual, pixel, first, VLOAD(lanes), channels, table, stage);
        }
    }
}
