// TFHE's table for the CUDA back end: the small kernels, and the choice of a blind rotation.
#include <stdlib.h>

#include "base/memory.h"
#include "kernels/backends.h"
#include "kernels/cuda/each.cuh"
#include "kernels/cuda/tfhe.cuh"
#include "kernels/tfhe_steps.h"

size_t device_attribute(Device *device, cudaDeviceAttr attribute) {
    int value = 0;
    CUDA_CHECK(device, cudaDeviceGetAttribute(&value, attribute, device->ordinal));
    return (size_t)value;
}

// A block a row.
static __global__ void expand_rows(uint64_t *rows, SeededRows seeded) {
    const size_t r = blockIdx.x;
    uint64_t *row = rows + r * (seeded.mask_words + seeded.body_words);
    for (size_t block = threadIdx.x; 8 * block < seeded.mask_words; block += blockDim.x)
        tfhe_expand_block(row, seeded.mask_words, &seeded.seed, seeded.first + r, block);
    for (size_t w = threadIdx.x; w < seeded.body_words; w += blockDim.x)
        row[seeded.mask_words + w] = seeded.bodies[r * seeded.body_words + w];
}

static void expand(Device *device, uint64_t *rows, const SeededRows *seeded) {
    LAUNCH(device, expand_rows, seeded->count, 128, 0, rows, *seeded);
}

static void fill_twiddles(Complex *twiddles, size_t count) {
    for (unsigned stage = 0; pow2(stage) < count; stage++)
        for (size_t r = 0; r < pow2(stage); r++)
            twiddles[pow2(stage) + r] = fft_twiddle(stage, r);
}

Twiddles twiddles_of(const TfheKey *key) {
    static const Twiddles constants = [] {
        Twiddles made = {};
        fill_twiddles(made.first, COUNT_OF(made.first));
        return made;
    }();
    Twiddles twiddles = constants;
    twiddles.table = key->twiddles;
    return twiddles;
}

static void load_constants(Device *device, const TfheKey *key) {
    const unsigned lg_degree = key->shape.lg_degree, roots = 2U << lg_degree;
    Complex *host = HOST_ALLOC(Complex, roots);
    fill_twiddles(host, roots / 4);
    device_copy(device, key->twiddles, host, roots / 4 * sizeof *host);
    for (unsigned e = 0; e < roots; e++)
        host[root_slot(e, lg_degree)] = complex_root(e, lg_degree);
    device_copy(device, key->roots, host, roots * sizeof *host);
    free(host);
}

static bool is_fused(Device *device, const TfheShape *shape) {
    return fused::takes(shape) && throughput_wave(device) > 0;
}

static size_t wave(Device *device, const TfheShape *shape) {
    if (const size_t samples = classic_wave(device, shape))
        return samples;
    return is_fused(device, shape) ? throughput_wave(device) : stepwise_wave(device, shape);
}

static size_t rotations_bytes(const TfheShape *shape, size_t count) {
    return round_up(count * tfhe_rotation_count(shape) * sizeof(uint16_t), 256);
}

// The samples of the rotation that needs scratch.
static size_t scratch_wave(Device *device, const TfheShape *shape) {
    if (classic_wave(device, shape))
        return 0;
    return is_fused(device, shape) ? latency_wave(device) : stepwise_wave(device, shape);
}

static size_t scratch_bytes(Device *device, const TfheShape *shape, size_t count) {
    const auto rotation_scratch = is_fused(device, shape) ? latency_scratch : stepwise_scratch;
    return max_size(tfhe_keyswitch_scratch(shape, count),
                    rotations_bytes(shape, count) +
                        rotation_scratch(shape, min_size(count, scratch_wave(device, shape))));
}

static __global__ void switch_moduli(TfheShape shape, uint16_t *rotations, const uint64_t *small) {
    const size_t sample = blockIdx.x, slots = tfhe_rotation_count(&shape);
    const size_t slot = blockIdx.y * blockDim.x + threadIdx.x;
    if (slot < slots)
        rotations[sample * slots + slot] =
            tfhe_rotation(&shape, small + sample * tfhe_small_words(&shape), slot);
}

// The samples of `job` from `first`, `most` of them at most.
static Rotation rotation_slice(Rotation job, size_t first, size_t most) {
    job.tables.first_sample += first;
    job.rotations += first * tfhe_rotation_count(&job.key.shape);
    job.big += first * tfhe_big_words(&job.key.shape);
    job.count = (unsigned)min_size(most, job.count - first);
    return job;
}

// A wave of the throughput kernel takes about as long as this many of the latency kernel.
constexpr size_t LATENCY_WAVES = 3;

// Whole waves go to the throughput kernel, and the rest to whichever kernel finishes it sooner.
static size_t rotate_bulk(Device *device, const Rotation &job) {
    const size_t rest = job.count % throughput_wave(device), whole = job.count - rest;
    if (whole)
        throughput_rotate(device, rotation_slice(job, 0, whole));
    if (rest <= LATENCY_WAVES * latency_wave(device))
        return whole;
    throughput_rotate(device, rotation_slice(job, whole, rest));
    return job.count;
}

static void rotate(Device *device, const TfheKey *key, uint64_t *big, const uint64_t *small,
                   const TfheTables *tables, size_t count, void *scratch) {
    const TfheShape *shape = &key->shape;
    uint16_t *rotations = (uint16_t *)scratch;
    LAUNCH(device, switch_moduli, dim3(count, div_ceil(tfhe_rotation_count(shape), BLOCK_THREADS)),
           BLOCK_THREADS, 0, *shape, rotations, small);
    const Rotation job = {.key = *key,
                          .twiddles = twiddles_of(key),
                          .tables = *tables,
                          .rotations = rotations,
                          .big = big,
                          .count = (unsigned)count};
    if (classic_wave(device, shape))
        return classic_rotate(device, job);
    const bool on_chip = is_fused(device, shape);
    const size_t most = scratch_wave(device, shape);
    for (size_t first = on_chip ? rotate_bulk(device, job) : 0; first < count; first += most)
        (on_chip ? latency_rotate
                 : stepwise_rotate)(device, rotation_slice(job, first, most),
                                    (char *)scratch + rotations_bytes(shape, count));
}

constexpr unsigned LINEAR_TILE = 8;

// The grid is (sample, tile of outputs, words).
static __global__ void sum_weighted(TfheLinear layer, uint64_t *out, const uint64_t *in) {
    const size_t sample = blockIdx.x, first = blockIdx.y * LINEAR_TILE;
    const size_t w = blockIdx.z * blockDim.x + threadIdx.x;
    if (w >= layer.words)
        return;
    uint64_t sums[LINEAR_TILE] = {};
    for (size_t i = 0; i < layer.inputs; i++) {
        const uint64_t term = in[(sample * layer.inputs + i) * layer.words + w];
        UNROLL
        for (unsigned o = 0; o < LINEAR_TILE; o++)
            sums[o] +=
                term * layer.weights[min_size(first + o, layer.outputs - 1) * layer.inputs + i];
    }
    UNROLL
    for (unsigned o = 0; o < LINEAR_TILE; o++)
        if (first + o < layer.outputs)
            out[(sample * layer.outputs + first + o) * layer.words + w] =
                sums[o] + (w + 1 == layer.words ? layer.bias[first + o] : 0);
}

static void linear(Device *device, const TfheLinear *layer, uint64_t *out, const uint64_t *in,
                   size_t count) {
    const dim3 grid(count, div_ceil(layer->outputs, LINEAR_TILE),
                    div_ceil(layer->words, BLOCK_THREADS));
    LAUNCH(device, sum_weighted, grid, BLOCK_THREADS, 0, *layer, out, in);
}

CUDA_EACH_KERNEL(tfhe_convolve, TfheConvolution)

const TfheKernels cuda_tfhe_kernels = {
    expand, load_constants,    tfhe_load_keyswitch, tfhe_load_bootstrap,
    wave,   scratch_bytes,     tfhe_keyswitch,      rotate,
    linear, cuda_tfhe_convolve};
