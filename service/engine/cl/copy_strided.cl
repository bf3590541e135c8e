// Copies a box of elements between two strided views. One work-item moves one element, of ELEMENT_BYTES.

#include "elements.h"

#define MAX_AXES 8

typedef struct {
    int size, src_step, dst_step;
} Axis;

typedef struct {
    int axes, src_start, dst_start;
    Axis axis[MAX_AXES];  // innermost first
} Box;

kernel void copy_strided(const uint items, const Source src, const Target dst, const Box box)
{
    uint rest = get_global_id(0);
    if (rest >= items)
        return;
    int from = box.src_start, to = box.dst_start;
#pragma unroll
    for (int i = 0; i < MAX_AXES; ++i)
        if (i < box.axes) {
            const int position = rest % box.axis[i].size;
            rest /= box.axis[i].size;
            from += position * box.axis[i].src_step;
            to += position * box.axis[i].dst_step;
        }
    if (ELEMENT_BYTES == 1)
        dst[to] = src[from];
    else if (ELEMENT_BYTES == 2)
        ((global ushort *)dst)[to] = ((global const ushort *)src)[from];
    else if (ELEMENT_BYTES == 4)
        ((global uint *)dst)[to] = ((global const uint *)src)[from];
    else
        ((global uint2 *)dst)[to] = ((global const uint2 *)src)[from];
}
