// The end of pooling over a window of at most 64 cells, whose size is a constant: SIZE_H, SIZE_W.

#include "pooling/pooling.h"
#include "stencil/edges.h"

#define CELLS (SIZE_H * SIZE_W)
#define NEVER_PADDED (SURE_TOP <= 0 && SURE_BOTTOM >= PATCH_H && SURE_LEFT <= 0 && SURE_RIGHT >= PATCH_W)

// The window starts at (top, left).
INLINE sumv finish_window(const sumv sum, const Window window, const int top, const intv left,
                          const Pooling pooling, global const int *table)
{
#if NEVER_PADDED && AVERAGE_RULE == ACL_IN_FLOAT && (CELLS & (CELLS - 1)) == 0  // the division is exact
    return output_code(steps_of_mean(as_floatv(sum) * (1.0f / CELLS), pooling.dst_scale), pooling);
#endif
    if (NEVER_PADDED)
        return finish_small_window(sum, CELLS, pooling, table);
    const int counted = !pooling.excludes_padding;
    const int rows = min(top + SIZE_H, window.in_h + counted * window.bottom) - max(top, -counted * window.top);
    const intv columns = min(left + SIZE_W, window.in_w + counted * window.right) - max(left, -counted * window.left);
    return finish_small_window(sum, rows * columns, pooling, table);
}
