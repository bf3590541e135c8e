// From a convolution's sum to its output: the bias, then an activation or a requantisation.
// Constants: ROUNDING; MAPS_CODES for an 8-bit activation that is no clamp, and follows as a table; RECTIFIES for
// one that gives every negative value the code of zero.
// Everything that follows from a scale is data. Mirrors layers/output_stage.py.

#include "common/activation.h"
#include "common/post_op.h"

#define ROUND_TWICE 0      // fixed point: ACL, and LiteRT's convolutions
#define ROUND_IN_DOUBLE 1  // LiteRT's dense layer
#define ROUND_IN_FLOAT 2   // ONNX

typedef struct {
    float a, b;  // the activation's parameters
    int src_zero_point, dst_zero_point;
    int low, high;         // the range of output codes
    int has_large_ratios;  // whether any channel's ratio is 1/4 or more, and so is shifted right by less than 2
    int row;               // the length of each per-channel row of the table
} Stage;

// The table: 256 codes for the activation, then a row of multipliers, then a row of right shifts.
// For a float layer the rows are the factors and offsets of its POST_OP.
#define MULTIPLIERS 256

typedef struct {
    sumv bias;
    intv multiplier, shift;
} Channels;

// The lanes are consecutive channels, or else all the same one.
INLINE Channels load_channels(global const sum_t *bias, global const int *table, const Stage stage,
                              const int first, const bool consecutive)
{
    Channels channels;
    channels.bias = consecutive ? LOAD(sumv, bias + first) : (sumv)bias[first];
    channels.multiplier = channels.shift = 0;
    if (DST_BYTES == 1 || POST_OP_HAS_ROWS) {
        global const int *multipliers = table + MULTIPLIERS + first, *shifts = multipliers + stage.row;
        channels.multiplier = consecutive ? LOAD(intv, multipliers) : (intv)*multipliers;
        channels.shift = consecutive ? LOAD(intv, shifts) : (intv)*shifts;
    }
    return channels;
}

// A CPU multiplies every other lane into 64 bits where it lies, so lanes are taken in pairs and never widened.
#define IN_PAIRS (ON_CPU && LANES >= 4)
#if IN_PAIRS
#if LANES == 4
#define pairv long2
#define ODD_TWICE s1133
#elif LANES == 8
#define pairv long4
#define ODD_TWICE s11335577
#else
#define pairv long8
#define ODD_TWICE s1133557799bbddff
#endif
#define as_pairv(lanes) REINTERPRET(pairv, lanes)

// For the even lanes, the product and the lower half of what rescale_small adds to it.
INLINE intv rounded_products(const intv sum, const intv multiplier)
{
    const pairv product = (as_pairv(sum) << 32 >> 32) * (as_pairv(multiplier) << 32 >> 32);
    return as_intv(product + (1L << 30) - (as_pairv(sum) & (RECTIFIES ? 0 : 1L << 31)));
}

// The upper half of that, for every lane. The odd ones are moved down, not shifted: LLVM takes a shift out of the
// loop, forgets that 32 bits are left, and multiplies all 64.
INLINE intv rounded_high(const intv sum, const intv multiplier)
{
    intv high = rounded_products(sum.ODD_TWICE, multiplier.ODD_TWICE);
    high.even = rounded_products(sum, multiplier).odd;
    return high;
}
#endif

// sum * multiplier / 2^31, with halves rounded up.
INLINE intv multiply_fixed(const intv sum, const intv multiplier)
{
#if PTX  // the compiler would multiply all 64 bits of each
    int sums[LANES], multipliers[LANES];
    VSTORE(sum, sums);
    VSTORE(multiplier, multipliers);
#pragma unroll
    for (int lane = 0; lane < LANES; ++lane) {
        long product;
        __asm__("mad.wide.s32 %0, %1, %2, 1073741824;" : "=l"(product) : "r"(sums[lane]), "r"(multipliers[lane]));
        sums[lane] = product >> 31;
    }
    return VLOAD(sums);
#else
    return to_intv((to_longv(sum) * to_longv(multiplier) + (1L << 30)) >> 31);
#endif
}

// Both roundings of ROUND_TWICE in one product, for a shift of 2 or more. The first adds 2^30. The second adds
// half a step, 2^(shift + 30), less 2^31 where the sum is negative.
INLINE intv rescale_small(const intv sum, const Channels channels)
{
#if IN_PAIRS
    return (rounded_high(sum, channels.multiplier) + ((intv)1 << (channels.shift - 2))) >> (channels.shift - 1);
#else
    const intv negative = RECTIFIES ? (intv)0 : sum >> 31;  // it is cut to zero, however it was rounded
    const intv upper = ((intv)1 << (channels.shift - 2)) + negative;
    const uintv lower = as_uintv(negative) << 31 | 1u << 30;
#if PTX  // the pair becomes one instruction
    int sums[LANES], multipliers[LANES], uppers[LANES];
    uint lowers[LANES];
    VSTORE(sum, sums);
    VSTORE(channels.multiplier, multipliers);
    VSTORE(upper, uppers);
    VSTORE(lower, lowers);
#pragma unroll
    for (int lane = 0; lane < LANES; ++lane)
        __asm__("{ .reg .b32 low; mad.lo.cc.s32 low, %0, %1, %2; madc.hi.s32 %0, %0, %1, %3; }"
                : "+r"(sums[lane])
                : "r"(multipliers[lane]), "r"(lowers[lane]), "r"(uppers[lane]));
    return VLOAD(sums) >> (channels.shift - 1);
#else
    const longv product = to_longv(sum) * to_longv(channels.multiplier) + upsample(upper, lower);
    return to_intv(product >> 32) >> (channels.shift - 1);
#endif
#endif
}

// value / 2^shift, for a shift of 1 or more. Taking one from a negative value sends its halves away from zero.
INLINE intv shift_rounded(const intv value, const intv shift)
{
    return (((value + (value >> 31)) >> (shift - 1)) + 1) >> 1;
}

// round(sum * ratio) as doubles would give it, with halves away from zero. Of the ratio's 53 bits, the multiplier has
// the upper 31, and the shift has the lower 22 above its own low byte.
INLINE intv rescale_in_double(const intv sum, const Channels channels)
{
    const longv size = to_longv(abs(sum)), shift = to_longv((channels.shift << 24) >> 24);
    const longv upper = size * to_longv(channels.multiplier), lower = size * to_longv(channels.shift >> 8);
    // A double keeps 53 bits of the product, so one that lacks no more than half of the last of them is a tie.
    const longv half_unit = ((longv)1 << (63 - clz((upper + (lower >> 22)) | 1))) >> 31;
    const longv product = upper + ((lower + half_unit) >> 22);
    // Any result beyond 512 saturates the output.
    const intv steps = to_intv(min(((product >> (shift + 30)) + 1) >> 1, (longv)512));
    return sum < 0 ? -steps : steps;
}

INLINE intv rescale(intv sum, const Channels channels, const Stage stage)
{
    if (ROUNDING == ROUND_IN_FLOAT) {
        const floatv scaled = to_floatv(sum) * as_floatv(channels.multiplier);
        // Adding 1.5 * 2^23 rounds halves to even. The clamp also keeps it from fusing with the product.
        return as_intv(clamp(scaled, -512.0f, 512.0f) + 0x1.8p23f) - 0x4B400000;
    }
    if (ROUNDING == ROUND_IN_DOUBLE)
        return rescale_in_double(sum, channels);
    const intv shift = channels.shift;
    // Any sum beyond 512 saturates the output at a ratio of 1 or more, so bounding it loses nothing.
    sum = shift < 0 ? clamp(sum, -512, 512) << -shift : sum;
    const intv high = multiply_fixed(sum, channels.multiplier);
    return shift > 0 ? shift_rounded(high, shift) : high;
}

// Bounds that are whole numbers may come before the rounding. A CPU has an instruction for each comparison as it is
// written here, and none for clamp's treatment of NaN.
INLINE intv round_within(floatv value, const float low, const float high)
{
    value = value > low ? value : (floatv)low;
    value = value < high ? value : (floatv)high;
    return as_intv(value + 0x1.8p23f) - 0x4B400000;
}

#if !QUANTISED
// `total` has had its bias.
INLINE dst_packed finish_float(const floatv total, const Channels channels, const Stage stage)
{
    const dst_packed activated = pack_activated(total, stage.a, stage.b);
    return apply_post_op(activated, as_floatv(channels.multiplier), as_floatv(channels.shift));
}
#endif

INLINE dst_packed finish_sum(const sumv sum, const Channels channels, global const int *table, const Stage stage)
{
#if !QUANTISED
    return finish_float(sum + channels.bias, channels, stage);
#else
    const intv total = as_intv(as_uintv(sum) + as_uintv(channels.bias));  // wraps, as int32 hardware does
    if (DST_TYPE == INT32)
        return pack(total);
    const int zero_point = stage.dst_zero_point;
    intv codes;
    if (ON_CPU && ROUNDING == ROUND_IN_FLOAT)
        codes = round_within(to_floatv(total) * as_floatv(channels.multiplier), stage.low - zero_point,
                             stage.high - zero_point) + zero_point;
    else if (ROUNDING == ROUND_TWICE && !stage.has_large_ratios)  // NVIDIA adds and bounds in one instruction
        codes = min(max(rescale_small(total, channels) + zero_point, stage.low), stage.high);
    else  // adding first could overflow
        codes = clamp(rescale(total, channels, stage), stage.low - zero_point, stage.high - zero_point) + zero_point;
    return pack(MAPS_CODES ? map_codes(table, codes) : codes);
#endif
}
