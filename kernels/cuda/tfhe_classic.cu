// The classic blind rotation with one level: a block keeps one sample in shared memory throughout.
//
// The accumulator has 32 bits. A step already rounds its operand to 24 bits at most, so this adds
// under 2^-15 to the variance of that rounding.
#include "kernels/cuda/tfhe.cuh"

using Transform = Fft<CLASSIC_LG_R>;
constexpr unsigned R = Transform::R, MOST_THREADS = 256;

// The signed top bits of x, rounded: adding just under a half, and the lowest bit that is kept,
// sends ties to even. A bias would be the same in all coefficients, and the key would add it up.
static DEVICE_INLINE double top_digit(uint32_t x, unsigned dropped) {
    return (int)(x + (1U << (dropped - 1)) - 1 + (x >> dropped & 1)) >> dropped;
}

// From this polynomial's digits to its product. `key` is this thread's place in its column's first
// row; a key's spectrum lies as [e][thread].
static DEVICE_INLINE void multiply_rows(const Transform &fft, Complex (&x)[R], const Complex *key) {
    const unsigned rows = blockDim.y, points = 1U << fft.lg_points, last = fft.passes() - 1;
    fft.store(x, last);
    UNROLL
    for (unsigned e = 0; e < R; e++)
        x[e] = {0, 0};
    __syncthreads();
    Transform digits = fft;
    digits.shared -= threadIdx.y * points;
#pragma unroll 1
    for (unsigned row = 0; row < rows; row++, digits.shared += points, key += rows * points) {
        UNROLL
        for (unsigned e = 0; e < R; e++)
            x[e] =
                complex_mul_add(x[e], digits.slot(last, e), load_read_only(key + e * (points / R)));
    }
    __syncthreads();
}

// A block is (threads of a transform, polynomials).
template <unsigned LG_DEGREE>
static __global__ void __launch_bounds__(MOST_THREADS, 2)
    rotate_classic(const __grid_constant__ Rotation job) {
    constexpr unsigned DEGREE = 1U << LG_DEGREE, POINTS = DEGREE / 2, THREADS = POINTS / R;
    extern __shared__ Complex spectra[];
    const TfheShape &shape = job.key.shape;
    const unsigned rows = blockDim.y, polynomial = threadIdx.y;
    const unsigned dropped = 32 - shape.bootstrap.base_log;
    uint32_t *accumulator = (uint32_t *)(spectra + rows * POINTS) + polynomial * DEGREE;
    const uint16_t *rotations = job.rotations + blockIdx.x * tfhe_rotation_count(&shape);
    for (unsigned c = threadIdx.x; c < DEGREE; c += THREADS)
        accumulator[c] = first_coefficient(job, blockIdx.x, polynomial, c) >> 32;

    const unsigned step_points = rows * rows * POINTS;
    unsigned coming = rotations[1];
    for (unsigned step = 0; step < shape.lwe_dimension; step++) {
        const unsigned rotation = coming, thread = unhoisted(threadIdx.x);
        const Complex *key = job.key.bootstrap + (size_t)step * step_points;
        coming = rotations[2 * min(step + 1, shape.lwe_dimension - 1) + 1];
        prefetch_together(key, step_points);
        const Transform fft = {job.twiddles, spectra + polynomial * POINTS, LG_DEGREE - 1, thread};
        const auto digit = [&](unsigned c) {
            const uint32_t moved = accumulator[(c - rotation) % DEGREE];
            return top_digit(((c - rotation) & DEGREE ? -moved : moved) - accumulator[c], dropped);
        };
        Complex x[R];
        __syncthreads();
        UNROLL
        for (unsigned e = 0; e < R; e++)
            x[e] = {digit(thread + e * THREADS), digit(thread + e * THREADS + POINTS)};
        fft.forward(x);
        multiply_rows(fft, x, key + polynomial * POINTS + thread);
        fft.inverse(x);
        UNROLL
        for (unsigned e = 0; e < R; e++) {
            accumulator[thread + e * THREADS] += __double2ll_rn(x[e].re * 0x1p32);
            accumulator[thread + e * THREADS + POINTS] += __double2ll_rn(x[e].im * 0x1p32);
        }
    }
    for (unsigned c = threadIdx.x; c < DEGREE; c += THREADS)
        tfhe_extract(&shape, job.big + blockIdx.x * tfhe_big_words(&shape), polynomial, c,
                     (uint64_t)accumulator[c] << 32);
}

static dim3 block_of(const TfheShape *shape) {
    return dim3((1U << (shape->lg_degree - 1)) / R, shape->glwe_dimension + 1);
}

static size_t shared_bytes(const TfheShape *shape) {
    return (shape->glwe_dimension + 1) * (sizeof(Complex) / 2 + sizeof(uint32_t))
           << shape->lg_degree;
}

size_t classic_wave(Device *device, const TfheShape *shape) {
    const size_t threads = round_up(block_of(shape).x * block_of(shape).y, 32);
    const size_t room = device_attribute(device, cudaDevAttrMaxSharedMemoryPerBlockOptin);
    if (shape->group != 1 || shape->bootstrap.levels != 1 || shape->bootstrap.base_log > 24 ||
        threads > MOST_THREADS)
        return 0;
    return min_size(2 * MOST_THREADS / threads, room / shared_bytes(shape)) *
           device->multiprocessors;
}

void classic_rotate(Device *device, const Rotation &job) {
    const TfheShape *shape = &job.key.shape;
    void (*const kernels[])(Rotation) = {rotate_classic<8>, rotate_classic<9>, rotate_classic<10>,
                                         rotate_classic<11>, rotate_classic<12>};
    const auto kernel = kernels[shape->lg_degree - 8];
    allow_shared_bytes(device, kernel, shared_bytes(shape));
    LAUNCH(device, kernel, job.count, block_of(shape), shared_bytes(shape), job);
}
