// From a convolution's sum to its output: the bias, then an activation or a requantisation.
// Constant: ROUNDING. Everything that follows from a scale is data. Mirrors operators/output_stage.py.

#include "activation.h"

#define ROUND_TWICE 0     // fixed point: ACL, and LiteRT's convolutions
#define ROUND_ONCE 1      // fixed point: LiteRT's dense layer
#define ROUND_IN_FLOAT 2  // ONNX

typedef struct {
    float a, b;  // the activation's parameters
    int src_zero_point, dst_zero_point;
    int low, high;    // the range of output codes, less the zero point
    int shifts_left;  // whether any channel's ratio is 1 or more
    int maps_codes;   // whether an activation follows, as a table
    int row;          // the length of each per-channel row of the table
} Stage;

// The table: 256 codes for the activation, then a row of multipliers, then a row of right shifts.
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
    if (DST_BYTES == 1) {
        global const int *multipliers = table + MULTIPLIERS + first, *shifts = multipliers + stage.row;
        channels.multiplier = consecutive ? LOAD(intv, multipliers) : (intv)*multipliers;
        channels.shift = consecutive ? LOAD(intv, shifts) : (intv)*shifts;
    }
    return channels;
}

INLINE intv rescale(intv sum, const Channels channels, const Stage stage)
{
    if (ROUNDING == ROUND_IN_FLOAT) {
        const floatv scaled = to_floatv(sum) * as_floatv(channels.multiplier);
        // Adding 1.5 * 2^23 rounds halves to even. The clamp also keeps it from fusing with the product.
        return as_intv(clamp(scaled, -512.0f, 512.0f) + 0x1.8p23f) - 0x4B400000;
    }
    intv shift = channels.shift;
    if (stage.shifts_left) {
        // Any sum beyond 512 saturates the output at such a ratio, so bounding it first loses nothing.
        sum = shift < 0 ? clamp(sum, -512, 512) << -shift : sum;
        shift = max(shift, 0);
    }
    const longv product = to_longv(sum) * to_longv(channels.multiplier);
    if (ROUNDING == ROUND_ONCE)
        return to_intv(((product >> to_longv(shift + 30)) + 1) >> 1);
    const intv high = to_intv((product + (1L << 30)) >> 31);
    const uintv half_step = ((uintv)1 << as_uintv(shift)) >> 1;
    const intv magnitude = as_intv((abs(high) + half_step) >> as_uintv(shift));
    return high < 0 ? -magnitude : magnitude;
}

INLINE sumv finish_sum(const sumv sum, const Channels channels, global const int *table, const Stage stage)
{
#if !QUANTISED
    return activate(sum + channels.bias, stage.a, stage.b);
#else
    const intv total = as_intv(as_uintv(sum) + as_uintv(channels.bias));  // wraps, as int32 hardware does
    if (DST_TYPE == INT32)
        return total;
    const intv codes = clamp(rescale(total, channels, stage), stage.low, stage.high) + stage.dst_zero_point;
    return stage.maps_codes ? map_codes(table, codes) : codes;
#endif
}
