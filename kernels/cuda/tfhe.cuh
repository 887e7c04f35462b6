// What the CUDA back end's TFHE files share.
//
// There are four blind rotations. The stepwise one takes any shape, and the others keep the
// accumulator on the chip: the classic one for one level and no groups, and the throughput and
// latency kernels for N = 2048, k = 1, one level and groups of 4.
#pragma once

#include "kernels/cuda/fft.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/tfhe.h"

// A batch after its modulus switch. Kernels take it as a __grid_constant__ parameter.
struct Rotation {
    TfheKey key;
    Twiddles twiddles;
    TfheTables tables;
    const uint16_t *rotations; // [count][tfhe_rotation_count]
    uint64_t *big;
    unsigned count;
};

Twiddles twiddles_of(const TfheKey *key);
size_t device_attribute(Device *device, cudaDeviceAttr attribute);

template <typename Kernel> void allow_shared_bytes(Device *device, Kernel kernel, size_t bytes) {
    CUDA_CHECK(device, cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                            (int)bytes));
}

void tfhe_load_keyswitch(Device *, const TfheKey *, const uint64_t *rows, size_t first,
                         size_t count);
size_t tfhe_keyswitch_scratch(const TfheShape *shape, size_t count);
void tfhe_keyswitch(Device *, const TfheKey *, uint64_t *small, const uint64_t *big, size_t count,
                    void *scratch);

void tfhe_load_bootstrap(Device *, const TfheKey *, const uint64_t *rows, size_t first,
                         size_t count);

// A rotation that needs scratch takes one wave at most, and the others take any batch.
size_t stepwise_wave(Device *device, const TfheShape *shape);
size_t stepwise_scratch(const TfheShape *shape, size_t count);
void stepwise_rotate(Device *device, const Rotation &job, void *scratch);

// Zero for a shape that it does not take. Its key's spectra lie as a transform's threads hold them.
constexpr unsigned CLASSIC_LG_R = 4;
size_t classic_wave(Device *device, const TfheShape *shape);
void classic_rotate(Device *device, const Rotation &job);

// Zero if the device has too little shared memory.
size_t throughput_wave(Device *device);
void throughput_rotate(Device *device, const Rotation &job);

size_t latency_wave(Device *device);
size_t latency_scratch(const TfheShape *shape, size_t count);
void latency_rotate(Device *device, const Rotation &job, void *scratch);

// The grid's threads share out bringing a step's key from memory to the L2 cache.
static DEVICE_INLINE void prefetch_together(const Complex *key, unsigned points) {
    constexpr unsigned LINE = 128 / sizeof(Complex);
    const unsigned threads = blockDim.x * blockDim.y;
    const unsigned first = blockIdx.x * threads + threadIdx.y * blockDim.x + threadIdx.x;
#pragma unroll 1
    for (unsigned line = first % (points / LINE); line < points / LINE; line += gridDim.x * threads)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(key + line * LINE));
}

// Of the accumulator before the first step.
static DEVICE_INLINE uint64_t first_coefficient(const Rotation &job, size_t sample,
                                                unsigned polynomial, unsigned c) {
    const TfheShape *shape = &job.key.shape;
    if (polynomial < shape->glwe_dimension)
        return 0;
    return tfhe_table_coefficient(shape->lg_degree, tfhe_table_of(&job.tables, sample),
                                  job.tables.lg_boxes,
                                  job.rotations[sample * tfhe_rotation_count(shape)], c);
}

// Eight neighbouring positions of a spectrum differ by eighth roots of unity, whatever the
// monomial. The table of roots keeps each such set in one cache line: the exponent's top three
// bits, which count eighths of a turn, become the slot's lowest.
SCALAR unsigned root_slot(unsigned exponent, unsigned lg_degree) {
    return (exponent & ((1U << (lg_degree - 2)) - 1)) << 3 | (exponent >> (lg_degree - 2) & 7);
}

// One entry of the step's bundle, the sum of X^(rotation j) GGSW j, at one position, for TILE
// samples from `first`. The classic bootstrap's bundle is its one GGSW.
template <unsigned TILE>
static DEVICE_INLINE void bundle_entry(Complex (&sum)[TILE], const Rotation &job, unsigned first,
                                       unsigned step, unsigned entry, unsigned position) {
    const TfheShape *shape = &job.key.shape;
    const unsigned lg_points = shape->lg_degree - 1, ggsws = tfhe_ggsws_a_step(shape);
    const size_t ggsw_points = tfhe_ggsw_rows(shape) * (shape->glwe_dimension + 1) << lg_points;
    const Complex *key =
        job.key.bootstrap + step * ggsws * ggsw_points + (entry << lg_points) + position;
    const unsigned exponent = spectrum_exponent(position, lg_points);
    UNROLL
    for (unsigned s = 0; s < TILE; s++)
        sum[s] = load_read_only(key);
#pragma unroll 5
    for (unsigned j = 1; j < ggsws; j++) {
        const Complex term = load_read_only(key + j * ggsw_points);
        UNROLL
        for (unsigned s = 0; s < TILE; s++) {
            const size_t sample = min(first + s, job.count - 1);
            const unsigned rotation =
                __ldg(job.rotations + sample * tfhe_rotation_count(shape) + step * ggsws + j);
            const Complex *root = job.key.roots + root_slot(rotation * exponent, shape->lg_degree);
            sum[s] = complex_mul_add(sum[s], term, load_read_only(root));
        }
    }
}

// The shape of the two fused kernels. Between steps their accumulator is doubles, in turns.
namespace fused {

constexpr unsigned LG_POINTS = 10, POINTS = 1U << LG_POINTS, GGSWS = 16, ENTRIES = 4;

static inline bool takes(const TfheShape *shape) {
    return shape->lg_degree == LG_POINTS + 1 && shape->glwe_dimension == 1 &&
           shape->bootstrap.levels == 1 && tfhe_ggsws_a_step(shape) == GGSWS;
}

template <unsigned R>
static DEVICE_INLINE void start(Complex (&x)[R], const Rotation &job, unsigned sample,
                                unsigned polynomial, unsigned thread) {
    const uint64_t *table = tfhe_table_of(&job.tables, sample);
    const unsigned rotation = job.rotations[sample * tfhe_rotation_count(&job.key.shape)];
    const auto coefficient = [&](unsigned c) {
        return torus_to_real(
            tfhe_table_coefficient(LG_POINTS + 1, table, job.tables.lg_boxes, rotation, c));
    };
    UNROLL
    for (unsigned e = 0; e < R; e++) {
        const unsigned c = thread + e * (POINTS / R);
        x[e] = polynomial ? Complex{coefficient(c), coefficient(c + POINTS)} : Complex{0, 0};
    }
}

// x - round(x) is x on the torus, in [-1/2, 1/2], and with one level the digit is that fraction of
// the base, rounded. Ties go to even, which also has mean zero.
template <unsigned R> static DEVICE_INLINE void to_digits(Complex (&x)[R], const Rotation &job) {
    const double base = 1U << job.key.shape.bootstrap.base_log;
    UNROLL
    for (unsigned e = 0; e < R; e++)
        x[e] = {round_to_even((x[e].re - round_to_even(x[e].re)) * base),
                round_to_even((x[e].im - round_to_even(x[e].im)) * base)};
}

template <unsigned R>
static DEVICE_INLINE void finish(const Complex (&x)[R], const Rotation &job, unsigned sample,
                                 unsigned polynomial, unsigned thread) {
    const TfheShape shape = {.glwe_dimension = 1, .lg_degree = LG_POINTS + 1};
    uint64_t *big = job.big + sample * tfhe_big_words(&shape);
    UNROLL
    for (unsigned e = 0; e < R; e++) {
        const unsigned c = thread + e * (POINTS / R);
        tfhe_extract(&shape, big, polynomial, c, torus_from_real(x[e].re));
        tfhe_extract(&shape, big, polynomial, c + POINTS, torus_from_real(x[e].im));
    }
}

} // namespace fused
