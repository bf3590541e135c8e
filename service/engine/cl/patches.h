// The rows of a convolution's im2col matrix, found in an NHWC input rather than copied out of it.
// Constant: POINTWISE, for a 1x1 window with no stride or padding, where the input is that matrix.

#define PLANAR 0
#include "window.h"

typedef struct {
    int first;  // the pixel of the window's first tap, counted through the whole batch
    int top, left;
} Patch;

INLINE Patch find_patch(const Window window, const uint pixel)
{
    Patch patch = {pixel, 0, 0};
    if (!POINTWISE) {
        const uint row = pixel / window.out_w, image = row / window.out_h;
        patch.top = (int)(row % window.out_h) * window.stride_h - window.top;
        patch.left = (int)(pixel % window.out_w) * window.stride_w - window.left;
        patch.first = (image * window.in_h + patch.top) * window.in_w + patch.left;  // may wrap over padding
    }
    return patch;
}

// The input pixel under a tap that lies (dy, dx) from the first, or -1 over padding.
INLINE int tap_pixel(const Window window, const Patch patch, const int dy, const int dx)
{
    if (POINTWISE)
        return patch.first;
    const bool real = (uint)(patch.top + dy) < (uint)window.in_h && (uint)(patch.left + dx) < (uint)window.in_w;
    return real ? (int)((uint)patch.first + (uint)dy * window.in_w + dx) : -1;
}
