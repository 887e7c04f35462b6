// The blind rotation for large batches. A block keeps SAMPLES accumulators in shared memory from
// start to end, so each key word that it takes from the L2 cache serves all of them.
//
// A step has two phases. A warp takes one polynomial through the inverse transform, the rounding
// and the forward transform, 32 points a thread. Then a thread takes one position of all samples:
// it sums the group's 16 keys times their monomials, and multiplies by the digits.
#include "kernels/cuda/tfhe.cuh"

using namespace fused;
using Transform = Fft<5>;

template <unsigned SAMPLES> struct Shared {
    Complex spectra[SAMPLES][2][POINTS];
    Complex roots[2 * POINTS]; // in root_slot's order, less those that are the negatives of others
    // Times 2^20, so that a 32-bit product is reduced modulo 2N, with the root's sign on top.
    uint32_t rotations[GGSWS][8];
};

struct KeyEntries {
    Complex entries[ENTRIES];
};

// A step's key is [GGSW j][entry][position]. It streams past the L1 cache, which is small here and
// is left to the twiddles.
static DEVICE_INLINE KeyEntries load_key(const Complex *at_position, unsigned j) {
    KeyEntries key;
    UNROLL
    for (unsigned q = 0; q < ENTRIES; q++)
        asm volatile("ld.global.nc.L1::no_allocate.v2.f64 {%0, %1}, [%2];"
                     : "=d"(key.entries[q].re), "=d"(key.entries[q].im)
                     : "l"(at_position + (j * ENTRIES + q) * POINTS));
    return key;
}

// Negates x if the word's top bit is set. That is a double's sign bit, so it takes one integer
// operation, and leaves the FP64 units to the products.
static DEVICE_INLINE double flip_sign(double x, uint32_t by_top_bit) {
    return __hiloint2double(__double2hiint(x) ^ (int)(by_top_bit & 1U << 31), __double2loint(x));
}

// exp(i pi e / N), for e modulo 2N = 2^12 in the top 12 bits of `exponent`:
//   bit 31       half a turn, which negates the root;
//   bits 29, 30  eighths of a turn: the place within a set of four roots (bits 4, 5 of the offset);
//   bits 20-28   the set, of 64 bytes (bits 6 to 14 of the offset).
// Neighbouring threads differ by eighths of a turn only, so they read one set and no bank twice.
static DEVICE_INLINE Complex monomial(const Complex *roots, uint32_t exponent) {
    const unsigned offset = (exponent >> 14 & 0x7fc0) | (exponent >> 25 & 0x30);
    const Complex root = *(const Complex *)((const char *)roots + offset);
    return {flip_sign(root.re, exponent), flip_sign(root.im, exponent)};
}

// (mask, body) times the bundle, a 2 x 2 matrix whose entries lie row by row.
template <unsigned SAMPLES>
static DEVICE_INLINE void multiply_digits(Shared<SAMPLES> &shared,
                                          const KeyEntries (&bundles)[SAMPLES], unsigned position) {
    UNROLL
    for (unsigned s = 0; s < SAMPLES; s++) {
        Complex &mask = shared.spectra[s][0][Transform::swizzle(position)];
        Complex &body = shared.spectra[s][1][Transform::swizzle(position)];
        const Complex a = mask, b = body, *bundle = bundles[s].entries;
        mask = complex_mul_add(complex_mul(a, bundle[0]), b, bundle[2]);
        body = complex_mul_add(complex_mul(a, bundle[1]), b, bundle[3]);
    }
}

// Keys are loaded AHEAD terms before their use. Blocks start at different positions, so that they
// do not all ask the same slice of the cache at once.
template <unsigned SAMPLES, unsigned THREADS, unsigned AHEAD>
static DEVICE_INLINE void external_products(Shared<SAMPLES> &shared, const Complex *key) {
    const auto position_of = [](unsigned task) { return (task + 32 * blockIdx.x) % POINTS; };
    KeyEntries coming[AHEAD];
    UNROLL
    for (unsigned j = 0; j < AHEAD; j++)
        coming[j] = load_key(key + position_of(threadIdx.x), j);
    __syncthreads();
#pragma unroll 1
    for (unsigned task = threadIdx.x; task < POINTS; task += THREADS) {
        const unsigned position = position_of(task);
        const unsigned exponent = spectrum_exponent(position, LG_POINTS);
        KeyEntries bundles[SAMPLES];
        UNROLL
        for (unsigned j = 0; j < GGSWS; j++) {
            const KeyEntries term = coming[j % AHEAD];
            UNROLL
            for (unsigned s = 0; s < SAMPLES; s++) {
                if (j == 0) {
                    bundles[s] = term;
                    continue;
                }
                const Complex root = monomial(shared.roots, shared.rotations[j][s] * exponent);
                UNROLL
                for (unsigned q = 0; q < ENTRIES; q++)
                    bundles[s].entries[q] =
                        complex_mul_add(bundles[s].entries[q], root, term.entries[q]);
            }
            if (j + AHEAD < GGSWS)
                coming[j % AHEAD] = load_key(key + position, j + AHEAD);
            else if (task + THREADS < POINTS)
                coming[j % AHEAD] = load_key(key + position_of(task + THREADS), j % AHEAD);
        }
        multiply_digits(shared, bundles, position);
    }
    __syncthreads();
}

// A last block that is not full repeats its last sample, and writes the same result twice.
template <unsigned SAMPLES>
static DEVICE_INLINE unsigned sample_of(const Rotation &job, unsigned s) {
    return min(blockIdx.x * SAMPLES + s, job.count - 1);
}

template <unsigned SAMPLES, unsigned THREADS, unsigned AHEAD>
static __global__ void __launch_bounds__(THREADS, 1)
    rotate_many(const __grid_constant__ Rotation job) {
    extern __shared__ Complex memory[];
    Shared<SAMPLES> &shared = *(Shared<SAMPLES> *)memory;
    // Of each set of eight roots the last four are the negatives of the first, and are left out.
    for (unsigned i = threadIdx.x; i < 2 * POINTS; i += THREADS)
        shared.roots[i] = job.key.roots[i / 4 * 8 + i % 4];
    const unsigned steps = job.key.shape.lwe_dimension / 4;
    for (unsigned step = 0;; step++) {
        const Complex *key = job.key.bootstrap + (size_t)step * GGSWS * ENTRIES * POINTS;
        if (step < steps) {
            prefetch_together(key, GGSWS * ENTRIES * POINTS);
            const unsigned s = threadIdx.x / GGSWS, j = threadIdx.x % GGSWS;
            if (s < SAMPLES)
                shared.rotations[j][s] =
                    job.rotations[((size_t)sample_of<SAMPLES>(job, s) * steps + step) * GGSWS + j]
                    << 20;
        }
#pragma unroll 1
        for (unsigned i = threadIdx.x / 32; i < 2 * SAMPLES; i += THREADS / 32) {
            const unsigned lane = unhoisted(threadIdx.x % 32);
            const Transform fft = {job.twiddles, shared.spectra[i / 2][i % 2], LG_POINTS, lane};
            Complex x[Transform::R];
            if (step == 0) {
                start(x, job, sample_of<SAMPLES>(job, i / 2), i % 2, lane);
            } else {
                fft.load(x, 1);
                fft.inverse(x);
            }
            if (step == steps) {
                finish(x, job, sample_of<SAMPLES>(job, i / 2), i % 2, lane);
                continue;
            }
            to_digits(x, job);
            fft.forward(x);
            fft.store(x, 1);
        }
        if (step == steps)
            return;
        external_products<SAMPLES, THREADS, AHEAD>(shared, key);
    }
}

template <unsigned SAMPLES, unsigned THREADS, unsigned AHEAD>
static void launch(Device *device, const Rotation &job) {
    const auto kernel = rotate_many<SAMPLES, THREADS, AHEAD>;
    allow_shared_bytes(device, kernel, sizeof(Shared<SAMPLES>));
    LAUNCH(device, kernel, div_ceil(job.count, SAMPLES), THREADS, sizeof(Shared<SAMPLES>), job);
}

size_t throughput_wave(Device *device) {
    const size_t room = device_attribute(device, cudaDevAttrMaxSharedMemoryPerBlockOptin);
    const size_t samples = room >= sizeof(Shared<6>) ? 6 : room >= sizeof(Shared<4>) ? 4 : 0;
    return samples * device->multiprocessors;
}

void throughput_rotate(Device *device, const Rotation &job) {
    if (min_size(job.count, throughput_wave(device)) > 4 * (size_t)device->multiprocessors)
        launch<6, 384, 2>(device, job);
    else
        launch<4, 256, 4>(device, job);
}
