// NVIDIA's tensor cores, through inline PTX: half inputs summed in float, or 8-bit inputs in int.
//
// A warp multiplies a block of 16 pixels by 32 filters, one step of 64 bytes of channels at a time. Lane
// 4g + t holds the t-th 16 bytes of pixels g and g + 8, and ends with their sums for filters 8t to 8t + 7.
// The instruction expects other orders of channels and of filters, but any order gives the same sums if the
// weights share it, and pack_fragments.cl sees to that. So operands go from memory to registers whole.

#include "lanes.h"

#define WARP 32
#define BLOCK_FILTERS 32

#if QUANTISED
typedef int8 sum8;
#else
typedef float8 sum8;
#endif

typedef struct {
    uint4 at[4];
} Fragments;

typedef struct {
    sum_t at[4][4];  // [fragment][two sums for the upper pixel, then two for the lower]
} Block;

#if SRC_TYPE == FLOAT16
#define MMA "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
#define IN_OUT "+f"
#elif SRC_TYPE == INT8
#define MMA "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32"
#define IN_OUT "+r"
#else
#define MMA "mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32"
#define IN_OUT "+r"
#endif

INLINE void mma(sum_t *sums, const uint2 upper, const uint2 lower, const uint2 weights)
{
    __asm__ volatile(MMA " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                     : IN_OUT(sums[0]), IN_OUT(sums[1]), IN_OUT(sums[2]), IN_OUT(sums[3])
                     : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(weights.x), "r"(weights.y));
}

INLINE Block empty_block(void)
{
    const Block block = {{{0}}};
    return block;
}

// `weights` already points at this lane's share.
INLINE Fragments load_fragments(global const uint4 *weights, const int block, const int steps, const int step)
{
    Fragments fragments;
#pragma unroll
    for (int i = 0; i < 4; ++i)
        fragments.at[i] = weights[((block * steps + step) * 4 + i) * WARP];
    return fragments;
}

INLINE void multiply(Block *block, const uint4 upper, const uint4 lower, const Fragments fragments)
{
#pragma unroll
    for (int i = 0; i < 4; ++i)
        mma(block->at[i], upper.lo, lower.lo, fragments.at[i].lo);
#pragma unroll
    for (int i = 0; i < 4; ++i)
        mma(block->at[i], upper.hi, lower.hi, fragments.at[i].hi);
}

// This lane's eight sums for its upper (0) or lower (1) pixel.
INLINE sum8 block_row(const Block block, const int row)
{
    const int i = 2 * row;
    return (sum8)(block.at[0][i], block.at[0][i + 1], block.at[1][i], block.at[1][i + 1], block.at[2][i],
                  block.at[2][i + 1], block.at[3][i], block.at[3][i + 1]);
}
