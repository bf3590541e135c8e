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

// The half weight of `filter` for a channel of its band. A step has 32 channels, a lane 8 of them, and a word 2.
INLINE float packed_weight(const Operands operands, const int taps, const int filter, const int tap, const int channel)
{
    const int step = (filter / BLOCK_FILTERS * taps + tap) * ((operands.bands.width + 31) / 32) + channel / 32;
    const int fragment = (filter % SUMS & -2) + channel / 4 % 2, word = (channel & 2) + filter % 2;
    const int lane = filter % BLOCK_FILTERS / SUMS * 4 + channel / 8 % 4;
    const int index = (((step * SUMS + fragment) * WARP + lane) * 4 + word) * 2 + channel % 2;
    return load_float(FLOAT16, operands.weights, index);
}

INLINE float sum_own_group(const Operands operands, const Window window, const int pixel, const int filter)
{
    const Bands bands = operands.bands;
    const Patch patch = patch_at(window, pixel, find_pixel(window, pixel));
    const int taps = window.size_h * window.size_w, first = filter / bands.filters * bands.inputs;
    const int start = band_start(bands, filter - filter % BLOCK_FILTERS);
    float sum = 0.0f;
#pragma unroll 1
    for (int tap = 0; tap < taps && sum == sum; ++tap) {
        const int dy = tap / window.size_w * window.dilation_h, dx = tap % window.size_w * window.dilation_w;
        const int under = tap_pixel(window, patch, dy, dx);
#pragma unroll 1
        for (int channel = first; channel < first + bands.inputs; ++channel) {
            const float cell = under < 0 ? 0.0f : load_float(FLOAT16, operands.src, under * operands.pitch + channel);
            sum += cell * packed_weight(operands, taps, filter, tap, channel - start);
        }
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
