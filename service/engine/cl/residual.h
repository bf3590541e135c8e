// The end of a matrix product. With RESIDUAL, a float tensor like the output is added before the activation.

#include "output_stage.h"

INLINE void store_result(const Target dst, const Source residual, const size_t index, sumv sum,
                         const Channels channels, global const int *table, const Stage stage)
{
#if RESIDUAL
    sum += unpack(load_packed(residual, index), 0);
#endif
    store_lanes(dst, index, finish_sum(sum, channels, table, stage));
}
