// NHWC convolution on tensor cores (see mma.h), for a window of SIZE_H by SIZE_W that keeps the image's size.
//
// Each tap is then a fixed number of pixels from its output, counted through the whole batch. So a work-group copies
// its pixels and a HALO around them to local memory once, and reads every tap from there. Weights go straight to
// registers, RING - 1 steps before they are used.
//
// A slab is one step's channels of all those pixels. A stage holds one for each of TEAMS teams, which make the same
// tile and add their sums at the end. A team is WARPS_DOWN by WARPS_ACROSS warps, each with BLOCKS blocks.
// With GROUPED it is one warp across, and the slabs are those of its filters' band.

#define SUMS LANES

#include "common/slices.h"
#include "convolution/async_copy.h"
#include "convolution/own_group.h"
#include "convolution/residual.h"

#define TAPS (SIZE_H * SIZE_W)  // a multiple of RING
#define TEAM (WARPS_DOWN * WARPS_ACROSS * WARP)
#define GROUP (TEAMS * TEAM)
#define WARP_PIXELS (BLOCKS * BLOCK_PIXELS)
#define TILE_PIXELS (WARPS_DOWN * WARP_PIXELS)
// These count chunks of 16 bytes. An odd number of pixels puts neighbouring slabs in different banks.
#define SLAB (4 * ((TILE_PIXELS + HALO) | 1))
#define PIXEL_CHUNKS (4 * TEAMS)
#define STAGE (TEAMS * SLAB)
#define PADDING (STAGES * STAGE)  // where a pixel of padding lies
#define EXCHANGED (TEAMS > 1 ? GROUP * SUMS / 2 : 0)

// Pixels before the first or past the last repeat it, and count as padding.
INLINE void copy_stage(local uint4 *stage, global const uint4 *src, const int pitch, const int first_pixel,
                       const int rows, const int pixels)
{
    const uint chunk = get_local_id(0) % PIXEL_CHUNKS, first_row = get_local_id(0) / PIXEL_CHUNKS;
    const uint to = (uint)(size_t)(stage + chunk / 4 * SLAB + chunk % 4 + 4 * first_row);
#pragma unroll
    for (int row = 0; row < TILE_PIXELS + HALO; row += GROUP / PIXEL_CHUNKS) {
        const int pixel = clamp(first_pixel + (int)first_row + row, 0, pixels - 1);
        if ((int)first_row + row < rows)
            copy_chunk(to + 64 * row, src + (pixel * pitch + (int)chunk), true);
    }
}

// One bit for each tap that lies within the image.
INLINE uint real_taps(const Window window, const int pixel)
{
    const Position position = find_pixel(window, pixel);
    uint columns = 0, taps = 0;
#pragma unroll
    for (int v = 0; v < SIZE_W; ++v)
        columns |= ((uint)(position.x - window.left + v * window.dilation_w) < (uint)window.in_w) << v;
#pragma unroll
    for (int u = 0; u < SIZE_H; ++u)
        taps |= (uint)(position.y - window.top + u * window.dilation_h) < (uint)window.in_h ? columns << u * SIZE_W : 0;
    return taps;
}

// From one of two addresses in local memory. In C, the compiler would keep the choice for every tap in a register.
INLINE uint4 load_cell(const uint cell, const uint padding, const uint taps, const int tap)
{
    uint from = cell, words[4];
    __asm__ volatile("{ .reg .pred real; .reg .b32 bit; and.b32 bit, %2, %3; setp.ne.b32 real, bit, 0;"
                     "selp.b32 %0, %0, %1, real; }"
                     : "+r"(from)
                     : "r"(padding), "r"(taps), "r"(1u << tap));
    __asm__ volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                     : "r"(from)
                     : "memory");
    return vload4(0, words);
}

// Leaves the total with the team that `keeps` it. Every block is added in the same order.
INLINE void add_teams(Block *block, local uint4 *shared, const bool keeps)
{
    sum_t *own = block->at[0];
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
    for (int i = 0; i < SUMS / 2; ++i)
        shared[i * GROUP + get_local_id(0)] = as_uint4(vload4(i, own));
    barrier(CLK_LOCAL_MEM_FENCE);
    if (!keeps)
        return;
#pragma unroll
    for (int i = 0; i < SUMS / 2 * TEAMS; ++i) {
        const int part = i / TEAMS, team = i % TEAMS;
        const uint4 bits = shared[part * GROUP + team * TEAM + get_local_id(0) % TEAM];
#if QUANTISED
        vstore4(team ? vload4(part, own) + as_int4(bits) : as_int4(bits), part, own);
#else
        vstore4(team ? vload4(part, own) + as_float4(bits) : as_float4(bits), part, own);
#endif
    }
}

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
conv_halo(const uint items, global const uint4 *restrict src, global uchar *restrict dst, const Window window,
          global const uint4 *restrict weights, global const sum_t *restrict bias, global const int *restrict table,
          const Stage stage, global const uchar *restrict added, const int added_channels, const Rows src_rows,
          const Rows dst_rows, const int pixels, const Bands bands)
{
    const Residual residual = {added, added_channels};
    const Operands operands = {(Source)src + (size_t)src_rows.start * SRC_BYTES, src_rows.pitch, (Source)weights,
                               bands};
    local uint4 shared[PADDING + 4 > EXCHANGED ? PADDING + 4 : EXCHANGED] __attribute__((aligned(128)));
    const uint group = group_number(GROUP), own = get_local_id(0);
    if (group * GROUP >= items)
        return;
    const uint team = own / TEAM, warp = own % TEAM / WARP, lane = own % WARP, quarter = lane % 4;
    const uint spans = (window.channels + BLOCK_FILTERS - 1) / BLOCK_FILTERS;
    const uint tiles_across = (spans + WARPS_ACROSS - 1) / WARPS_ACROSS;
    const int span = group % tiles_across * WARPS_ACROSS + warp % WARPS_ACROSS;
    const int first_pixel = group / tiles_across * TILE_PIXELS, first_row = warp / WARPS_ACROSS * WARP_PIXELS;
    const int down = window.dilation_h * window.in_w, across = window.dilation_w;  // from one tap to the next
    const int first_staged = first_pixel - window.top * window.in_w - window.left;
    const int rows = TILE_PIXELS + (SIZE_H - 1) * down + (SIZE_W - 1) * across;
    const int slabs = (uint)bands.width / (64 / SRC_BYTES), stages = (uint)slabs / TEAMS;
    const int pitch = (uint)src_rows.pitch / (16 / SRC_BYTES);
    src += (uint)(src_rows.start + (GROUPED ? band_start(bands, span * BLOCK_FILTERS) : 0)) / (16 / SRC_BYTES);
    weights += (min(span, (int)spans - 1) * TAPS * slabs + team) * SUMS * WARP + lane;

#pragma unroll
    for (int i = 0; i < STAGES - 1; ++i) {
        if (i < stages)
            copy_stage(shared + i * STAGE, src + i * PIXEL_CHUNKS, pitch, first_staged, rows, pixels);
        end_batch_of_copies();
    }
    Fragments ring[RING];
#pragma unroll
    for (int tap = 0; tap < RING - 1; ++tap)
        ring[tap] = load_fragments(weights, tap, slabs, 0);
    if (own < 4)
        shared[PADDING + own] = QUANTISED ? (stage.src_zero_point & 0xFF) * 0x01010101u : 0u;
    const int filter = span * BLOCK_FILTERS + lane / 4 * SUMS;
    if (filter < window.channels)
        __asm__ volatile("prefetch.global.L1 [%0];" ::"l"(bias + filter));
    Block blocks[BLOCKS];
    uint taps[BLOCKS];
#pragma unroll
    for (int p = 0; p < BLOCKS; ++p) {
        blocks[p] = empty_block();
        taps[p] = real_taps(window, first_pixel + first_row + p * BLOCK_PIXELS + lane / 4);
    }

#pragma unroll 1
    for (int turn = 0; turn < stages; ++turn) {
        const uint coming = turn + STAGES - 1;
        await_oldest_batch();
        if (coming < stages)
            copy_stage(shared + coming % STAGES * STAGE, src + coming * PIXEL_CHUNKS, pitch, first_staged, rows,
                       pixels);
        end_batch_of_copies();
        const uint first = (size_t)(shared + (uint)turn % STAGES * STAGE + team * SLAB + 4 * first_row + lane);
#pragma unroll
        for (int tap = 0; tap < TAPS; ++tap) {
            const int ahead = tap + RING - 1, its_turn = min(turn + ahead / TAPS, stages - 1);
            ring[ahead % RING] = load_fragments(weights, ahead % TAPS, slabs, its_turn * TEAMS);
            const uint cell = first + (tap / SIZE_W * down + tap % SIZE_W * across) * 64;
            uint4 cells[BLOCKS];
#pragma unroll
            for (int p = 0; p < BLOCKS; ++p)
                cells[p] = load_cell(cell + 64 * BLOCK_PIXELS * p, (size_t)(shared + PADDING + quarter), taps[p], tap);
            multiply(blocks, cells, ring[tap % RING]);
        }
    }

    if (TEAMS > 1)
#pragma unroll
        for (int p = 0; p < BLOCKS; ++p)
            add_teams(blocks + p, shared, p % TEAMS == team);
    if (filter >= window.channels)
        return;
    const Channels channels = load_channels(bias, table, stage, filter, true);
#pragma unroll
    for (int p = 0; p < 2 * BLOCKS; ++p) {
        const int pixel = first_pixel + first_row + p / 2 * BLOCK_PIXELS + 2 * quarter + p % 2;
        if (p / 2 % TEAMS == team && pixel < pixels) {
            sumv sums = block_sums(blocks[p / 2], 0, p % 2);
            sums = without_other_groups(sums, operands, window, pixel, filter);
            store_result(dst, dst_rows, residual, pixel, filter, sums, channels, table, stage);
        }
    }
}
