// What follows the pooling in a squeeze-and-excite block, in NHWC: two small layers turn an image's means into a
// gate for each channel, which multiplies the image. ACTIVATION is the first layer's. The second ends in a logistic
// function, or without LOGISTIC_GATE in a hard sigmoid. Weights are in blocks of LANES filters.
//
// A work-group scales some pixels of some channels, and computes their gates for itself, which takes less time than
// two more launches. TEAM work-items share each vector of sums. On a CPU, GROUP and TEAM are 1.

#include "common/activation.h"
#include "common/slices.h"

typedef struct {
    int channels, hidden, pixels;  // pixels of one image
    int own_vectors, own_pixels;   // of one work-group
    float hidden_a, hidden_b, gate_a, gate_b;
} Excitation;

typedef struct {
    Source weights;
    global const float *bias;
    int inputs;
} Dense;

INLINE floatv weights_at(const Dense layer, const int vector, const int input)
{
    return unpack(load_packed(layer.weights, (vector * layer.inputs + input) * LANES), 0);
}

// A work-item's share of one vector of sums.
INLINE floatv sum_products(const Dense layer, const int vector, local const float *cells)
{
    floatv sums[4] = {0.0f, 0.0f, 0.0f, 0.0f};
    int input = get_local_id(0) % TEAM;
#pragma unroll 1
    for (; input + 3 * TEAM < layer.inputs; input += 4 * TEAM)
#pragma unroll
        for (int i = 0; i < 4; ++i)
            sums[i] += cells[input + i * TEAM] * weights_at(layer, vector, input + i * TEAM);
#pragma unroll
    for (int i = 0; i < 3; ++i)
        if (input + i * TEAM < layer.inputs)
            sums[i] += cells[input + i * TEAM] * weights_at(layer, vector, input + i * TEAM);
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// Rounded as a layer of its own would store it.
INLINE floatv finish(const floatv sum, const Excitation block, const bool is_gate)
{
    const floatv hard = clamp_or_nan(block.gate_a * sum + block.gate_b, 0.0f, 1.0f);
    const floatv gate = LOGISTIC_GATE ? times_logistic(1.0f, sum) : hard;
    return unpack(pack(is_gate ? gate : activate(sum, block.hidden_a, block.hidden_b)), 0);
}

INLINE void apply_layer(local floatv *results, const int first_vector, const int vectors, const Dense layer,
                        local const float *cells, local float *shares, const Excitation block, const bool makes_gates)
{
#if ON_CPU
    for (int i = 0; i < vectors; ++i) {
        const floatv bias = LOAD(floatv, layer.bias + (first_vector + i) * LANES);
        results[i] = finish(sum_products(layer, first_vector + i, cells) + bias, block, makes_gates);
    }
#else
    // A work-item then adds up the shares of one filter. The gap after them puts filters in different banks.
    const int own = get_local_id(0), team = own / TEAM;
#pragma unroll 1
    for (int first = 0; first < vectors; first += GROUP / TEAM) {
        const int filter = first * LANES + own;
        const bool adds_up = own < GROUP / TEAM * LANES && filter < vectors * LANES;
        float total = adds_up ? layer.bias[first_vector * LANES + filter] : 0.0f, lanes[LANES];
        VSTORE(sum_products(layer, first_vector + min(first + team, vectors - 1), cells), lanes);
#pragma unroll
        for (int lane = 0; lane < LANES; ++lane)
            shares[(team * LANES + lane) * (TEAM + 1) + own % TEAM] = lanes[lane];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (adds_up) {
#pragma unroll
            for (int member = 0; member < TEAM; ++member)
                total += shares[own * (TEAM + 1) + member];
            ((local float *)results)[filter] = finish(total, block, makes_gates).x;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
#endif
}

TUNED_KERNEL __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
excite(const uint items, global const uchar *restrict src, global uchar *restrict dst,
       global const uchar *restrict means, global const uchar *restrict hidden_weights,
       global const float *restrict hidden_bias, global const uchar *restrict gate_weights,
       global const float *restrict gate_bias, const Excitation block, const Rows src_rows, const Rows dst_rows)
{
    local floatv outer[MOST_CHANNELS / LANES], hidden[MOST_HIDDEN / LANES];  // the means, and then the gates
    local float shares[GROUP / TEAM * LANES * (TEAM + 1)];
    const uint group = group_number(GROUP), own = get_local_id(0);
    if (group * GROUP >= items)
        return;
    const uint all_vectors = (uint)block.channels / LANES;
    const uint across = (all_vectors + block.own_vectors - 1) / block.own_vectors;
    const uint down = ((uint)block.pixels + block.own_pixels - 1) / block.own_pixels;
    const int image = group / across / down, first_vector = group % across * block.own_vectors;
    const int vectors = min(block.own_vectors, (int)all_vectors - first_vector);
    const int skipped = group / across % down * block.own_pixels;
    const int first_pixel = image * block.pixels + skipped, pixels = min(block.own_pixels, block.pixels - skipped);

    for (uint vector = own; vector < all_vectors; vector += GROUP)
        outer[vector] = unpack(load_packed(means, (size_t)image * block.channels + vector * LANES), 0);
    if (!ON_CPU)
        barrier(CLK_LOCAL_MEM_FENCE);
    const Dense first = {hidden_weights, hidden_bias, block.channels}, second = {gate_weights, gate_bias, block.hidden};
    apply_layer(hidden, 0, (block.hidden + LANES - 1) / LANES, first, (local float *)outer, shares, block, false);
    apply_layer(outer, first_vector, vectors, second, (local float *)hidden, shares, block, true);

    src += (size_t)(src_rows.start + first_pixel * src_rows.pitch + first_vector * LANES) * SRC_BYTES;
    dst += (size_t)(dst_rows.start + first_pixel * dst_rows.pitch + first_vector * LANES) * DST_BYTES;
#if ON_CPU
    for (int pixel = 0; pixel < pixels; ++pixel)
        for (int vector = 0; vector < vectors; ++vector)
            store_lanes(dst, pixel * dst_rows.pitch + vector * LANES,
                        unpack(load_packed(src, pixel * src_rows.pitch + vector * LANES), 0) * outer[vector]);
#else
    // Each work-item keeps one vector of gates, and has several loads under way.
    const int vector = own % vectors, rows_at_once = GROUP / vectors;
    const floatv gates = outer[vector];
    for (int pixel = own / vectors; pixel < pixels && own < rows_at_once * vectors; pixel += 4 * rows_at_once) {
        src_packed cells[4];
#pragma unroll
        for (int i = 0; i < 4; ++i)
            cells[i] = load_packed(src, min(pixel + i * rows_at_once, pixels - 1) * src_rows.pitch + vector * LANES);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            const int row = pixel + i * rows_at_once;
            if (row < pixels)
                store_lanes(dst, row * dst_rows.pitch + vector * LANES, unpack(cells[i], 0) * gates);
        }
    }
#endif
}
