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

// The same for N = 2048 and k = 1, the shape of the 4-bit set. Shared memory is what limits the
// general kernel, and this one goes through it less often.
//
// A transform of 1,024 points is two passes of four stages, and two stages more. Those pair only
// the four points of a quad. So one thread takes a quad of both polynomials through the last two
// stages, the product with the key and the first two stages back, all in registers.
namespace pair {

constexpr unsigned LG_POINTS = 10, POINTS = 1U << LG_POINTS, THREADS = POINTS / R, QUAD = 4;

// The accumulator lies folded, as the transform takes it: coefficients c and c + N/2 side by side.
// Folded, X^(N/2) is i, so bits 10 and 11 of an index count quarter turns: (x, y) becomes (y, -x)
// for the first, and both change sign for the second. This gives the digits of X^rotation times
// the accumulator, less itself, where `at` is c - rotation.
static DEVICE_INLINE Complex operand(const uint2 *accumulator, uint2 own, unsigned at,
                                     unsigned dropped) {
    const uint2 moved = accumulator[at % POINTS];
    const uint32_t re = at & POINTS ? moved.y : moved.x, im = at & POINTS ? -moved.x : moved.y;
    const uint32_t sign = 1 - (at >> LG_POINTS & 2);
    return {top_digit(re * sign - own.x, dropped), top_digit(im * sign - own.y, dropped)};
}

// Among the threads of one polynomial. Barrier 0 is the whole block's.
static DEVICE_INLINE void sync_polynomial() {
    asm volatile("bar.sync %0, %1;" ::"r"(1 + threadIdx.y), "n"(THREADS) : "memory");
}

// Takes the spectra from the second pass's layout, and leaves them in it. A thread's quad is number
// `part` of the four in its 16 positions, so its keys lie as the general kernel has them. They are
// asked for before the barrier, which hides their latency.
template <bool FIRST>
static DEVICE_INLINE void multiply_quad(const Rotation &job, Complex *spectra, const Complex *key,
                                        unsigned thread, unsigned part) {
    const unsigned quad = R / QUAD * thread + part, reversed = __brev(quad) >> 24;
    Complex entries[QUAD][4], x[2][QUAD];
    UNROLL
    for (unsigned i = 0; i < 4 * QUAD; i++)
        entries[i / 4][i % 4] =
            load_read_only(key + i % 4 * POINTS + (QUAD * part + i / 4) * THREADS + thread);
    const Complex outer = load_read_only(job.twiddles.table + POINTS / 4 + reversed);
    const Complex even = load_read_only(job.twiddles.table + POINTS / 2 + reversed);
    const Complex odd = {-even.im, even.re};
    if (FIRST)
        __syncthreads();
    const unsigned place = Transform::swizzle(QUAD * quad);
    UNROLL
    for (unsigned p = 0; p < 2; p++) {
        UNROLL
        for (unsigned j = 0; j < QUAD; j++)
            x[p][j] = spectra[p * POINTS + (place ^ j)];
        butterfly_forward(&x[p][0], &x[p][2], outer);
        butterfly_forward(&x[p][1], &x[p][3], outer);
        butterfly_forward(&x[p][0], &x[p][1], even);
        butterfly_forward(&x[p][2], &x[p][3], odd);
    }
    UNROLL
    for (unsigned j = 0; j < QUAD; j++) {
        const Complex mask = x[0][j], body = x[1][j];
        x[0][j] = complex_mul_add(complex_mul(mask, entries[j][0]), body, entries[j][2]);
        x[1][j] = complex_mul_add(complex_mul(mask, entries[j][1]), body, entries[j][3]);
    }
    UNROLL
    for (unsigned p = 0; p < 2; p++) {
        butterfly_inverse(&x[p][0], &x[p][1], even);
        butterfly_inverse(&x[p][2], &x[p][3], odd);
        butterfly_inverse(&x[p][0], &x[p][2], outer);
        butterfly_inverse(&x[p][1], &x[p][3], outer);
        UNROLL
        for (unsigned j = 0; j < QUAD; j++)
            spectra[p * POINTS + (place ^ j)] = x[p][j];
    }
}

// Both passes of a transform, in either direction.
template <bool FORWARD>
static DEVICE_INLINE void run_passes(const Transform &fft, Complex (&x)[R]) {
    constexpr unsigned FROM = FORWARD ? 0 : 1, TO = 1 - FROM;
    fft.run_pass<FORWARD>(x, FROM);
    fft.store(x, FROM);
    sync_polynomial();
    fft.load(x, TO);
    fft.run_pass<FORWARD>(x, TO);
}

static __global__ void __launch_bounds__(2 * THREADS, 4)
    rotate(const __grid_constant__ Rotation job) {
    extern __shared__ Complex spectra[];
    const TfheShape &shape = job.key.shape;
    const unsigned polynomial = threadIdx.y, dropped = 32 - shape.bootstrap.base_log;
    Complex *spectrum = spectra + polynomial * POINTS;
    uint2 *accumulator = (uint2 *)(spectra + 2 * POINTS) + polynomial * POINTS;
    const uint16_t *rotations = job.rotations + blockIdx.x * tfhe_rotation_count(&shape);
    for (unsigned c = threadIdx.x; c < POINTS; c += THREADS)
        accumulator[c] = {
            (uint32_t)(first_coefficient(job, blockIdx.x, polynomial, c) >> 32),
            (uint32_t)(first_coefficient(job, blockIdx.x, polynomial, c + POINTS) >> 32)};
    uint2 own[R]; // this thread's part of it, from the end of one step to the start of the next
    UNROLL
    for (unsigned e = 0; e < R; e++)
        own[e] = accumulator[threadIdx.x + e * THREADS];

    unsigned coming = rotations[1];
    for (unsigned step = 0; step < shape.lwe_dimension; step++) {
        const unsigned rotation = coming, thread = unhoisted(threadIdx.x);
        const Complex *key = job.key.bootstrap + (size_t)step * 4 * POINTS;
        coming = rotations[2 * min(step + 1, shape.lwe_dimension - 1) + 1];
        prefetch_together(key, 4 * POINTS);
        const Transform forward = {job.twiddles, spectrum, LG_POINTS, thread};
        Complex x[R];
        sync_polynomial();
        UNROLL
        for (unsigned e = 0; e < R; e++)
            x[e] = operand(accumulator, own[e], thread + e * THREADS - rotation, dropped);
        run_passes<true>(forward, x);
        forward.store(x, 1);
        multiply_quad<true>(job, spectra, key, thread, unhoisted(polynomial));
        multiply_quad<false>(job, spectra, key, thread, unhoisted(polynomial) + 2);
        __syncthreads();
        const Transform inverse = {job.twiddles, spectrum, LG_POINTS, unhoisted(threadIdx.x)};
        inverse.load(x, 1);
        run_passes<false>(inverse, x);
        UNROLL
        for (unsigned e = 0; e < R; e++) {
            own[e] = accumulator[thread + e * THREADS];
            own[e].x += __double2ll_rn(x[e].re * 0x1p32);
            own[e].y += __double2ll_rn(x[e].im * 0x1p32);
            accumulator[thread + e * THREADS] = own[e];
        }
    }
    uint64_t *big = job.big + blockIdx.x * tfhe_big_words(&shape);
    for (unsigned c = threadIdx.x; c < POINTS; c += THREADS) {
        tfhe_extract(&shape, big, polynomial, c, (uint64_t)accumulator[c].x << 32);
        tfhe_extract(&shape, big, polynomial, c + POINTS, (uint64_t)accumulator[c].y << 32);
    }
}

} // namespace pair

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
    const bool is_pair = shape->lg_degree == pair::LG_POINTS + 1 && shape->glwe_dimension == 1;
    const auto kernel = is_pair ? pair::rotate : kernels[shape->lg_degree - 8];
    allow_shared_bytes(device, kernel, shared_bytes(shape));
    LAUNCH(device, kernel, job.count, block_of(shape), shared_bytes(shape), job);
}
