// Copies rows of an 8-bit convolution's im2col matrix into a work-item's own memory, as the cells of dot_words.h.
//
// Cells are moved STEP at a time, in rising order. What a move writes past its end is replaced by the next, or lies
// in the STEP spare cells that end each row.

#include "common/dot_words.h"
#include "convolution/patches.h"

#if CELLS_IN_WORD == 4
typedef uchar cell_t;
#else
typedef ushort cell_t;
#endif
typedef uint8 __attribute__((aligned(1))) Step;
#define STEP (8 * CELLS_IN_WORD)

typedef struct {
    Source first, end;  // the group's first channel, and the end of the tensor
    int pitch, channels, zero_point;
} Input;

INLINE void fill_cells(cell_t *to, const int count, const int code)
{
    const uint word = EACH_CELL(code + LIFT);
#pragma unroll 1
    for (int i = 0; i < count; i += STEP)
        *(Step *)(to + i) = word;
}

INLINE void move_step(cell_t *to, const Source from)
{
#if CELLS_IN_WORD == 4
    *(Step *)to = *(global const Step *)from ^ EACH_CELL(LIFT);
#else
    *(Step *)to = as_uint8(convert_ushort16(vload16(0, from) ^ (uchar)LIFT));
#endif
}

// It reads up to STEP - 1 codes too many.
INLINE void move_steps(cell_t *to, const Source from, const int count)
{
    move_step(to, from);
#pragma unroll 1
    for (int i = STEP; i < count; i += STEP)
        move_step(to + i, from + i);
}

INLINE void move_cells(cell_t *to, const Source from, const int count, const Source end)
{
    if (end - from >= count + STEP) {
        move_steps(to, from, count);
        return;
    }
    int i = 0;
#pragma unroll 1
    for (; i + STEP <= count; i += STEP)
        move_step(to + i, from + i);
#pragma unroll 1
    for (; i < count; ++i)
        to[i] = from[i] ^ LIFT;
}

// One row of taps, of the output at `x`. `line` is the input's row.
INLINE void gather_taps(cell_t *to, const Input input, const Window window, const Source line, const int x)
{
    int column = x * window.stride_w - window.left;
#pragma unroll 1
    for (int tap = 0; tap < window.size_w; ++tap, to += input.channels, column += window.dilation_w)
        if ((uint)column < (uint)window.in_w)
            move_cells(to, line + (size_t)column * input.pitch, input.channels, input.end);
        else
            fill_cells(to, input.channels, input.zero_point);
}

// The outputs from `at` to column `end` of the same row. For those in `joined`, a row of taps is one run of memory.
INLINE void gather_row(cell_t *rows, const int pitch, const Input input, const Window window, const int2 joined,
                       const Position at, const int end)
{
    const int run = window.size_w * input.channels;
    const size_t line_pitch = (size_t)window.in_w * input.pitch, step = (size_t)window.stride_w * input.pitch;
#pragma unroll 1
    for (int u = 0; u < window.size_h; ++u) {
        const int y = at.y * window.stride_h - window.top + u * window.dilation_h;
        cell_t *to = rows + u * run;
        if ((uint)y >= (uint)window.in_h) {
#pragma unroll 1
            for (int x = at.x; x < end; ++x, to += pitch)
                fill_cells(to, run, input.zero_point);
            continue;
        }
        const Source line = input.first + ((size_t)at.image * window.in_h + y) * line_pitch;
        const int last = input.end - line >= (long)line_pitch + STEP ? min(joined.y, end) : 0;
#pragma unroll 1
        for (int x = at.x; x < end;) {
            if (x < joined.x || x >= last) {
                gather_taps(to, input, window, line, x);
                ++x, to += pitch;
                continue;
            }
            Source from = line + (size_t)(x * window.stride_w - window.left) * input.pitch;
#pragma unroll 1
            for (; x < last; ++x, to += pitch, from += step)
                move_steps(to, from, run);
        }
    }
}

// `count` rows, `pitch` cells apart, from that of the output `pixel`.
INLINE void gather(cell_t *rows, const int pitch, const Input input, const Window window, const int2 joined,
                   const int pixel, int count)
{
    if (POINTWISE) {
#pragma unroll 1
        for (int p = 0; p < count; ++p)
            move_cells(rows + p * pitch, input.first + (size_t)(pixel + p) * input.pitch, input.channels, input.end);
        return;
    }
    for (Position at = find_pixel(window, pixel); count > 0; at = next_pixel(window, at)) {
        const int length = min(count, window.out_w - at.x);
        gather_row(rows, pitch, input, window, joined, at, at.x + length);
        rows += length * pitch, count -= length, at.x += length - 1;
    }
}
