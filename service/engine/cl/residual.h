// The end of a matrix product. With RESIDUAL, a float tensor like the output is added before the activation,
// to a sum rounded as the convolution alone would store it. So fusing the two changes no result.

#include "output_stage.h"

INLINE void store_result(const Target dst, const Source residual, const size_t index, const sumv sum,
                         const Channels channels, global const int *table, const Stage stage)
{
#if RESIDUAL
    const floatv total = unpack(pack(sum + channels.bias), 0) + unpack(load_packed(residual, index), 0);
    store_lanes(dst, index, activate(total, stage.a, stage.b));
#else
    store_lanes(dst, index, finish_sum(sum, channels, table, stage));
#endif
}
