// The zeros of bands.h turn another group's infinity or NaN into NaN. So a sum that is NaN is taken again, term by
// term, from its own group's channels. Constant: GROUPED.

#include "convolution/bands.h"
#include "convolution/mma.h"
#include "convolution/patches.h"

typedef struct {
    Source src;  // the first pixel's first channel
    int pitch;
    Source weights;  // all of them, as pack_fragments.cl lays them out
    Bands bands;
} Operands;

INLINE float sum_own_group(const Operands operands, const Window window, const int pixel, const int filter)
{
    const Bands bands = operands.bands;
    const Patch patch = patch_at(window, pixel, find_pixel(window, pixel));
    const int taps = window.size_h * window.size_w, tap_steps = (bands.width + 31) / 32, block = filter / BLOCK_FILTERS;
    const int first = filter / bands.filters * bands.inputs, start = band_start(bands, block * BLOCK_FILTERS);
    float sum = 0.0f;
#pragma unroll 1
    for (int term = 0; term < taps * bands.inputs && sum == sum; ++term) {
        const int tap = term / bands.inputs, channel = first + term % bands.inputs, within = channel - start;
        const int under = tap_pixel(window, patch, tap / window.size_w * window.dilation_h,
                                    tap % window.size_w * window.dilation_w);
        const int step = (block * taps + tap) * tap_steps + within / 32;
        const int fragment = (filter % SUMS & -2) + within / 4 % 2;
        const int lane = filter % BLOCK_FILTERS / SUMS * 4 + within / 8 % 4, word = (within & 2) + filter % 2;
        const int index = (((step * SUMS + fragment) * WARP + lane) * 4 + word) * 2 + within % 2;
        const float cell = under < 0 ? 0.0f : load_float(FLOAT16, operands.src, under * operands.pitch + channel);
        sum += cell * load_float(FLOAT16, operands.weights, index);
    }
    return sum;
}

// The sums of one pixel, from `filter` on.
INLINE sumv without_other_groups(sumv sums, const Operands operands, const Window window, const int pixel,
                                 const int filter)
{
#if GROUPED && !QUANTISED
    if (has_nan(sums))
#pragma unroll 1
        for (int lane = 0; lane < LANES; ++lane) {
            const floatv again = sum_own_group(operands, window, pixel, filter + lane);
            sums = lane_numbers() == lane && sums != sums ? again : sums;
        }
#endif
    return sums;
}
