// The arithmetic of pooling, shared by its kernels. Constants: KIND, and for 8-bit averages AVERAGE_RULE.
// Mirrors layers/pooling.py.

#include "common/lanes.h"

#define MAXIMUM 0
#define AVERAGE 1
#define ROOT_MEAN_SQUARE 2
#define ROOT_SUM_SQUARE 3
#define MINIMUM 4

#define HALVES_AWAY 0  // LiteRT, and ACL wherever its floats come to the same
#define ONNX_PLANE 1
#define ONNX_WINDOW 2  // summed in float, so only the general kernel has it
#define ACL_IN_FLOAT 3  // real values, summed row by row. An integer sum then holds the bits of a float.

typedef struct {
    int excludes_padding;
    int src_zero_point;  // taken from each code before it is summed
    int offset;          // given back to each cell before the division: LiteRT averages raw codes
    int dst_zero_point;  // added after it
    int maps_codes;      // whether an extreme is requantised, by table
    float ratio, src_scale, dst_scale;
} Pooling;

#define LOWEST_CODE (DST_TYPE == INT8 ? -128 : 0)

#define IS_EXTREME (KIND == MAXIMUM || KIND == MINIMUM)
#define BEATS(a, b) (KIND == MINIMUM ? (a) < (b) : (a) > (b))
// What beats nothing, and so stands for padding.
#define WEAKEST_FLOAT (KIND == MINIMUM ? INFINITY : -INFINITY)
#define WEAKEST_CODE (KIND == MINIMUM ? LOWEST_CODE + 255 : LOWEST_CODE)

#define SMALL_WINDOW 256  // cells

INLINE floatv fold_cell(const floatv sum, const floatv cell)
{
    if (!IS_EXTREME)
        return KIND == AVERAGE ? sum + cell : cell * cell + sum;
    // No cell beats a NaN, so once the sum is one it stays. Setting every bit makes it one.
    const floatv best = BEATS(cell, sum) ? cell : sum;
    return QUANTISED ? best : as_floatv(as_intv(best) | (cell != cell ? (intv)-1 : (intv)0));
}

// floor(a / b), for a quotient of at most 256. The float estimate is corrected, so its accuracy plays no part.
INLINE intv divide_down(const uintv a, const intv b)
{
    const intv estimate = to_intv(to_floatv(a) * (1.0f / to_floatv(b)));
    const intv rest = as_intv(a - as_uintv(estimate) * as_uintv(b));
    return rest < 0 ? estimate - 1 : rest >= b ? estimate + 1 : estimate;
}

INLINE intv average_codes(const intv sum, const intv count, const Pooling pooling)
{
    if (AVERAGE_RULE == ONNX_PLANE)
        return to_intv(rint(clamp(to_floatv(sum) * pooling.ratio, -512.0f, 512.0f)));
    const intv total = sum + count * pooling.offset;
    uintv twice = abs(total) * 2u;
    if (pooling.ratio != 1.0f) {
        const floatv scaled = to_floatv(abs(total)) * pooling.ratio * 2.0f;
        twice = to_uintv(min(scaled, to_floatv(count) * 510.0f));  // 255 steps from any zero point saturate
    }
    const intv magnitude = divide_down(twice + as_uintv(count), 2 * count);
    return total < 0 ? -magnitude : magnitude;
}

// The product must not fuse with the sum. The scale is positive, so copysign changes nothing but that.
INLINE floatv real_value(const floatv cell, const floatv scale)
{
#if PTX
    floatv real = cell;
#pragma unroll
    for (int lane = 0; lane < LANES; ++lane)
        __asm__("mul.rn.f32 %0, %0, %1;" : "+f"(((float *)&real)[lane]) : "f"(((const float *)&scale)[lane]));
    return real;
#else
    return copysign(scale * cell, cell);
#endif
}

// total - a * b, exactly if the two nearly cancel. Mesa cannot link fma, so elsewhere than on NVIDIA each factor is
// split into halves of 12 bits, whose products need no rounding.
INLINE floatv less_product(const floatv total, const floatv a, const floatv b)
{
#if PTX
    return fma(-a, b, total);
#else
    const floatv a_high = as_floatv(as_intv(a) & ~0xFFF), a_low = a - a_high;
    const floatv b_high = as_floatv(as_intv(b) & ~0xFFF), b_low = b - b_high;
    return total - a_high * b_high - a_high * b_low - a_low * b_high - a_low * b_low;
#endif
}

// round(mean / scale) with halves away from zero, as it would be if the float quotient were correctly rounded.
INLINE intv steps_of_mean(const floatv mean, const float scale)
{
#if PTX
    // With a correctly rounded reciprocal, one fused correction gives that quotient. Setting its last bit moves a
    // half away from zero, and takes nothing else across one.
    const floatv inverse = 1.0f / scale, estimate = mean * inverse;
    const floatv quotient = fma(less_product(mean, estimate, (floatv)scale), inverse, estimate);
    const floatv bounded = fabs(estimate) < 512.0f ? quotient : copysign((floatv)512.0f, mean);
    return as_intv(as_floatv(as_intv(bounded) | 1) + 0x1.8p23f) - 0x4B400000;
#else
    // The device's quotient only finds the nearest half. The exact remainder says on which side of it we are.
    const intv below = to_intv(fmin(fabs(mean) * (1.0f / scale), 512.0f));
    const floatv middle = to_floatv(below) + 0.5f;
    const floatv rounds_up_from = 0.5f * (middle - as_floatv(as_intv(middle) - 1));
    const floatv short_by = -less_product(fabs(mean), middle, (floatv)scale);
    const intv magnitude = short_by <= rounds_up_from * scale ? below + 1 : below;
    return mean < 0.0f ? -magnitude : magnitude;
#endif
}

// sum / count, correctly rounded. One step of correction is enough for counts up to 2^17.
INLINE floatv mean_of(const floatv sum, const floatv count)
{
    const floatv inverse = 1.0f / count, estimate = sum * inverse;
    return isinf(sum) ? sum : less_product(sum, estimate, count) * inverse + estimate;
}

INLINE intv output_code(const intv steps, const Pooling pooling)
{
    return clamp(steps + pooling.dst_zero_point, LOWEST_CODE, LOWEST_CODE + 255);
}

INLINE sumv finish_pooling(const sumv sum, const intv count, const Pooling pooling, global const int *table)
{
#if QUANTISED
    if (IS_EXTREME)
        return pooling.maps_codes ? map_codes(table, sum) : sum;
    const intv steps = AVERAGE_RULE == ACL_IN_FLOAT
                           ? steps_of_mean(mean_of(as_floatv(sum), to_floatv(count)), pooling.dst_scale)
                           : average_codes(sum, count, pooling);
    return output_code(steps, pooling);
#else
    const floatv reduced = KIND == AVERAGE || KIND == ROOT_MEAN_SQUARE ? sum / to_floatv(count) : sum;
    return IS_EXTREME || KIND == AVERAGE ? reduced : sqrt(reduced);
#endif
}

// The same, for a window of at most SMALL_WINDOW cells.
INLINE sumv finish_small_window(const sumv sum, const intv count, const Pooling pooling, global const int *table)
{
#if QUANTISED
    // Such an average is a half, or at least 1/512 from one. So a factor just over 1 sends halves away from
    // zero and moves nothing else.
    if (KIND == AVERAGE && AVERAGE_RULE == HALVES_AWAY && pooling.ratio == 1.0f) {
        const floatv total = as_floatv(sum + (count * pooling.offset + 0x4B400000)) - 0x1.8p23f;
        return output_code(float_to_sum(total * ((1.0f + 0x1p-18f) / to_floatv(count))), pooling);
    }
#endif
    return finish_pooling(sum, count, pooling, table);
}
