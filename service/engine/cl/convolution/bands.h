// Groups on tensor cores. A block of filters is a dense convolution of a band of channels, which covers those of its
// filters' groups. Each filter has zeros for the rest of the band. Mirrors kernels/convolution/fragments.py.

#include "common/elements.h"

typedef struct {
    int inputs, filters;  // in each group
    int width;            // channels
    int last_start;       // so that the last band ends with the channels
} Bands;

// The first channel for the block that starts at `filter`, rounded down to 16 bytes.
INLINE int band_start(const Bands bands, const uint filter)
{
    const int chunk = 16 / BYTES(SRC_TYPE);
    return min((int)(filter / bands.filters) * bands.inputs & -chunk, bands.last_start);
}
