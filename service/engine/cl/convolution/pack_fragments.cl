// Rearranges half or int8 weights for mma.h: [block][run][step][fragment][lane][word][4 bytes].
// Channels outside a filter's group, and filters past the end, are zero.
// One work-item writes one weight, and the first few a bias too. own_group.h reads this layout as well.
//
// Tensor cores multiply raw codes, so for int8 the input's zero point is taken out through the bias.

#include "convolution/bands.h"

#define WORD (4 / BYTES(SRC_TYPE))
#define CHUNK (4 * WORD)

typedef struct {
    int sums;  // SUMS in mma.h
    int filters, size_w, taps;
    int run;  // weights of a filter that start on a step of their own: one tap's, or all
    int filter_step, row_step, column_step, input_step;  // between neighbours in the source
    int src_zero_point, has_bias, biases;
} Packing;

INLINE int weight_index(const Packing packing, const int filter, const int tap, const int input)
{
    return filter * packing.filter_step + tap / packing.size_w * packing.row_step +
           tap % packing.size_w * packing.column_step + input * packing.input_step;
}

kernel void pack_fragments(const uint items, const Source weights, const Source bias, const Target packed,
                           const Target packed_bias, const Packing packing, const Bands bands)
{
    const uint item = get_global_id(0);
    if (item >= items)
        return;
    const int steps = (packing.run + 4 * CHUNK - 1) / (4 * CHUNK), runs = packing.taps * bands.width / packing.run;
    const int word = item / WORD % 4, lane = item / CHUNK % 32, fragment = item / CHUNK / 32 % packing.sums;
    const int step = item / CHUNK / 32 / packing.sums;
    const int filter = (step / steps / runs * 8 + lane / 4) * packing.sums + fragment / 2 * 2 + word % 2;
    const int within = (step % steps * 4 + lane % 4) * CHUNK + (fragment % 2 * 2 + word / 2) * WORD + item % WORD;
    const int term = step / steps % runs * packing.run + within;
    const int start = band_start(bands, step / steps / runs * 8 * packing.sums);
    const int input = start + term % bands.width - filter / bands.filters * bands.inputs;
    const bool real = filter < packing.filters && within < packing.run && (uint)input < (uint)bands.inputs;
    const int index = real ? weight_index(packing, filter, term / bands.width, input) : 0;
    if (SRC_TYPE == FLOAT16)
        ((global ushort *)packed)[item] = real ? ((global const ushort *)weights)[index] : 0;
    else
        packed[item] = real ? weights[index] : 0;

    if (item >= packing.biases)
        return;
    const bool given = packing.has_bias && item < packing.filters;
    if (SRC_TYPE == FLOAT16) {
        store_float(FLOAT32, packed_bias, item, given ? load_float(FLOAT16, bias, item) : 0.0f);
        return;
    }
    uint total = 0;
    for (int i = 0; item < packing.filters && i < packing.taps * bands.inputs; ++i)
        total += load_int(INT8, weights, weight_index(packing, item, i / bands.inputs, i % bands.inputs));
    store_int(INT32, packed_bias, item, (given ? load_int(INT32, bias, item) : 0) - total * packing.src_zero_point);
}
