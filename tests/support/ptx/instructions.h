// What the PTX ISA says that each instruction does. A name is an opcode with _ for each dot, and takes its operands in
// order. One that is missing here fails the build by name.

#define IN_WARPS __attribute__((intel_reqd_sub_group_size(32)))
#define MOST_COPIES 256

typedef struct {
    global const uint4 *from;
    uint to, size, batch;
} Copy;

typedef struct {
    local uchar *shared;  // any address in local memory, which supplies the bits that PTX's addresses lack
    uint carry, issued, landed, batch;
    Copy copies[MOST_COPIES];
} Thread;

// One thread's arithmetic

#define and_b32(d, a, b) d = a & b
#define setp_ne_b32(p, a, b) p = a != b
#define selp_b32(d, a, b, p) d = p ? a : b
#define mul_rn_f32(d, a, b) volatile float rounded = a * b; d = rounded
#define mad_wide_s32(d, a, b, c) d = (long)(int)a * (int)b + c
#define mad_lo_cc_s32(d, a, b, c) d = a * b + c; thread->carry = d < c
#define madc_hi_s32(d, a, b, c) d = (uint)mul_hi((int)a, (int)b) + c + thread->carry
#define max_NaN_f32(d, a, b) d = OR_NAN(fmax, a, b)
#define min_NaN_f32(d, a, b) d = OR_NAN(fmin, a, b)
#define max_f16x2(d, a, b) d = ptx_halves(fmax(ptx_floats(a), ptx_floats(b)))
#define max_NaN_f16x2(d, a, b) d = ptx_halves(OR_NAN(fmax, ptx_floats(a), ptx_floats(b)))
#define min_NaN_f16x2(d, a, b) d = ptx_halves(OR_NAN(fmin, ptx_floats(a), ptx_floats(b)))
#define cvt_rn_f16x2_f32(d, a, b) d = ptx_halves((float2)(b, a))
#define cvt_pack_sat_s8_s32_b32(d, a, b, c) d = c << 16 | as_ushort(convert_char2_sat((int2)(b, a)))
#define cvt_pack_sat_u8_s32_b32(d, a, b, c) d = c << 16 | as_ushort(convert_uchar2_sat((int2)(b, a)))
#define dp4a_s32_s32(d, a, b, c) d = c + ptx_dot_s8(b, a)
#define dp4a_u32_s32(d, a, b, c) d = c + ptx_dot_u8(b, a)
#define prmt_b32(d, a, b, c) d = ptx_permute(upsample((uint)b, (uint)a), c)
#define OR_NAN(choose, a, b) (isunordered(a, b) ? a + b : choose(a, b))

float2 ptx_floats(uint halves)
{
    return vload_half2(0, (half *)&halves);
}

uint ptx_halves(float2 floats)
{
    uint halves;
    vstore_half2_rte(floats, 0, (half *)&halves);
    return halves;
}

float ptx_dot_f16(uint a, uint b)
{
    return dot(ptx_floats(a), ptx_floats(b));
}

// Of signed bytes with signed or with unsigned ones.
int ptx_dot_s8(uint a, uint b)
{
    const int4 terms = convert_int4(as_char4(a)) * convert_int4(as_char4(b));
    return terms.x + terms.y + terms.z + terms.w;
}

int ptx_dot_u8(uint a, uint b)
{
    const int4 terms = convert_int4(as_char4(a)) * convert_int4(as_uchar4(b));
    return terms.x + terms.y + terms.z + terms.w;
}

uint ptx_permute(ulong bytes, uint selectors)
{
    uint result = 0;
    for (int i = 0; i < 4; ++i, selectors >>= 4) {
        const char picked = bytes >> 8 * (selectors & 7);
        result |= (uint)(uchar)(selectors & 8 ? picked >> 7 : picked) << 8 * i;
    }
    return result;
}

// Memory. A copy spoils its target at once and lands only when it is waited for, which is the worst that may happen.

#define prefetch_global_L1(address)
#define prefetch_global_L2(address)
#define ld_shared_v4_b32(d0, d1, d2, d3, address) UNPACK(d0, d1, d2, d3, ptx_load(thread, address))
#define cp_async_cg_shared_global(to, from, sixteen, size) ptx_issue(thread, to, (global const uint4 *)from, size)
#define cp_async_commit_group() ++thread->batch
#define cp_async_wait_group(left) ptx_land(thread, left)
#define UNPACK(d0, d1, d2, d3, four) const uint4 all = four; d0 = all.x, d1 = all.y, d2 = all.z, d3 = all.w

local uint4 *ptx_chunk(Thread *thread, uint address)
{
    return (local uint4 *)(thread->shared + (int)((address & ~15u) - (uint)(size_t)thread->shared));
}

// A GPU faults on an address that is not aligned. Here a load or a copy gives a spoilt chunk.
uint4 ptx_load(Thread *thread, uint address)
{
    return address % 16 ? (uint4)UINT_MAX : *ptx_chunk(thread, address);
}

void ptx_issue(Thread *thread, uint to, global const uint4 *from, uint size)
{
    *ptx_chunk(thread, to) = UINT_MAX;
    thread->copies[thread->issued++ % MOST_COPIES] = (Copy){from, to, size, thread->batch};
}

void ptx_land(Thread *thread, uint batches_left)
{
    for (; thread->landed < thread->issued; ++thread->landed) {
        const Copy copy = thread->copies[thread->landed % MOST_COPIES];
        if (copy.batch + batches_left >= thread->batch)
            break;
        if ((copy.to | (size_t)copy.from) % 16 == 0)
            *ptx_chunk(thread, copy.to) = copy.size ? *copy.from : (uint4)0;
    }
}

// A warp's matrices. Each is made of blocks of 8 rows by 16 bytes, and lane 4r + w holds word w of each one's row r.

#define ldmatrix_sync_aligned_m8n8_x4_shared_b16(d0, d1, d2, d3, row)                                                  \
    UNPACK(d0, d1, d2, d3, ptx_load_matrices(thread, row))
#define mma_sync_aligned_m16n8k16_row_col_f32_f16_f16_f32(...) MMA_OF(float4, f16, __VA_ARGS__)
#define mma_sync_aligned_m16n8k32_row_col_s32_s8_s8_s32(...) MMA_OF(uint4, s8, __VA_ARGS__)
#define mma_sync_aligned_m16n8k32_row_col_s32_s8_u8_s32(...) MMA_OF(uint4, u8, __VA_ARGS__)
#define MMA_OF(Four, type, d0, d1, d2, d3, a0, a1, a2, a3, b0, b1, c0, c1, c2, c3)                                     \
    const Four all = ptx_mma_##type((uint4)(a0, a1, a2, a3), (uint2)(b0, b1), (Four)(c0, c1, c2, c3));                 \
    d0 = all.x, d1 = all.y, d2 = all.z, d3 = all.w

// Lanes 8m to 8m + 7 give the addresses of the rows of matrix m.
uint4 ptx_load_matrices(Thread *thread, uint address)
{
    const uint lane = get_sub_group_local_id();
    uint words[4];
    for (uint m = 0; m < 4; ++m) {
        const uint4 row = ptx_load(thread, intel_sub_group_shuffle(address, 8 * m + lane / 4));
        words[m] = ((const uint *)&row)[lane % 4];
    }
    return vload4(0, words);
}

// A's blocks are top left, bottom left, top right and bottom right. B's rows are its columns. Lane 4r + w holds the
// sums of rows r and r + 8 with columns 2w and 2w + 1.
#define DEFINE_MMA(Four, type)                                                                                         \
    __attribute__((noinline)) Four ptx_mma_##type(uint4 a, uint2 b, Four sums)                                         \
    {                                                                                                                  \
        const uint lane = get_sub_group_local_id();                                                                    \
        for (uint word = 0; word < 4; ++word) {                                                                        \
            const uint4 rows = intel_sub_group_shuffle(a, lane / 4 * 4 + word);                                        \
            const uint2 even = intel_sub_group_shuffle(b, lane % 4 * 8 + word);                                        \
            const uint2 odd = intel_sub_group_shuffle(b, lane % 4 * 8 + 4 + word);                                     \
            sums.x += ptx_dot_##type(rows.x, even.x) + ptx_dot_##type(rows.z, even.y);                                 \
            sums.y += ptx_dot_##type(rows.x, odd.x) + ptx_dot_##type(rows.z, odd.y);                                   \
            sums.z += ptx_dot_##type(rows.y, even.x) + ptx_dot_##type(rows.w, even.y);                                 \
            sums.w += ptx_dot_##type(rows.y, odd.x) + ptx_dot_##type(rows.w, odd.y);                                   \
        }                                                                                                              \
        return sums;                                                                                                   \
    }
DEFINE_MMA(float4, f16)
DEFINE_MMA(uint4, s8)
DEFINE_MMA(uint4, u8)
