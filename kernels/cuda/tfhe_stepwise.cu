// The blind rotation for any shape: two launches a step, with spectra in global memory.
#include "kernels/cuda/tfhe.cuh"

using Transform = Fft<3>;
constexpr unsigned R = Transform::R, TILE = 4;

constexpr unsigned threads_for(unsigned lg_degree) {
    return (1U << (lg_degree - 1)) / R;
}

// A sample's polynomials, each 8N bytes in either form.
struct Buffers {
    uint64_t *accumulators; // [sample][k + 1], for the classic step alone
    Complex *products;      // [sample][k + 1]
    Complex *digits;        // [sample][level][k + 1]
};

static DEVICE_INLINE Transform block_transform(const Twiddles &twiddles, unsigned lg_degree) {
    extern __shared__ Complex points[];
    return {twiddles, points, lg_degree - 1, threadIdx.x};
}

// The number of the i-th of a thread's 2R coefficients.
static DEVICE_INLINE unsigned coefficient(const Transform &fft, unsigned i) {
    return fft.point(0, i / 2) + (i % 2 << fft.lg_points);
}

// Spectra pass through shared memory, so that global accesses are contiguous.
static DEVICE_INLINE void forward_to_shared(const Transform &fft, Complex (&x)[R]) {
    fft.forward(x);
    fft.store(x, fft.passes() - 1);
    __syncthreads();
}

static DEVICE_INLINE void inverse_from(const Transform &fft, Complex (&x)[R],
                                       const Complex *spectrum) {
    UNROLL
    for (unsigned e = 0; e < R; e++)
        x[e] = spectrum[fft.point(0, e)];
    fft.store(x, 0);
    __syncthreads();
    fft.load(x, fft.passes() - 1);
    fft.inverse(x);
}

// Position p goes to row p mod 2^lg_rows, and column p / 2^lg_rows.
static __global__ void __launch_bounds__(threads_for(14))
    transform_key(unsigned lg_degree, const __grid_constant__ Twiddles twiddles, Complex *spectra,
                  const uint64_t *polynomials, unsigned lg_rows) {
    const Transform fft = block_transform(twiddles, lg_degree);
    const size_t points = pow2(fft.lg_points);
    const uint64_t *polynomial = polynomials + blockIdx.x * 2 * points;
    const double scale = 1 / (double)points;
    Complex x[R];
    UNROLL
    for (unsigned e = 0; e < R; e++)
        x[e] = {torus_to_real(polynomial[coefficient(fft, 2 * e)]) * scale,
                torus_to_real(polynomial[coefficient(fft, 2 * e + 1)]) * scale};
    forward_to_shared(fft, x);
    for (unsigned p = threadIdx.x; p < points; p += blockDim.x)
        spectra[blockIdx.x * points + p % pow2(lg_rows) * (points >> lg_rows) + (p >> lg_rows)] =
            fft.shared[Transform::swizzle(p)];
}

// The classic step adds its product to the accumulator; the multi-bit step replaces it.
static DEVICE_INLINE void absorb(const Transform &fft, uint64_t (&values)[2 * R],
                                 const Complex *product, const uint64_t *accumulator) {
    Complex x[R];
    inverse_from(fft, x, product);
    UNROLL
    for (unsigned i = 0; i < 2 * R; i++)
        values[i] = torus_from_real(i % 2 ? x[i / 2].im : x[i / 2].re) +
                    (accumulator ? accumulator[coefficient(fft, i)] : 0);
}

// Saves the accumulator, and leaves X^rotation times it, less itself.
static DEVICE_INLINE void classic_operand(const Transform &fft, uint64_t (&values)[2 * R],
                                          uint64_t *accumulator, unsigned rotation) {
    uint64_t *shared = (uint64_t *)fft.shared;
    __syncthreads();
    UNROLL
    for (unsigned i = 0; i < 2 * R; i++)
        shared[coefficient(fft, i)] = accumulator[coefficient(fft, i)] = values[i];
    __syncthreads();
    UNROLL
    for (unsigned i = 0; i < 2 * R; i++)
        values[i] =
            tfhe_rotated(fft.lg_points + 1, shared, rotation, coefficient(fft, i)) - values[i];
}

// Level t's spectrum goes to `spectra + t * stride`.
static DEVICE_INLINE void transform_digits(const Transform &fft, const uint64_t (&values)[2 * R],
                                           Gadget gadget, Complex *spectra, size_t stride) {
    int rests[2 * R];
    Complex x[R];
    const auto take_digit = [&](unsigned i, int64_t rest) {
        (i % 2 ? x[i / 2].im : x[i / 2].re) = (int)gadget_next(gadget, &rest);
        rests[i] = (int)rest;
    };
    UNROLL
    for (unsigned i = 0; i < 2 * R; i++)
        take_digit(i, gadget_round(gadget, values[i]));
    for (unsigned level = 1;; level++, spectra += stride) {
        __syncthreads();
        forward_to_shared(fft, x);
        UNROLL
        for (unsigned e = 0; e < R; e++)
            spectra[fft.point(0, e)] = fft.slot(0, e);
        if (level == gadget.levels)
            return;
        UNROLL
        for (unsigned i = 0; i < 2 * R; i++)
            take_digit(i, rests[i]);
    }
}

// From the products of the step before to the digits of this one. The grid is (sample, polynomial).
template <unsigned LG_DEGREE>
static __global__ void __launch_bounds__(threads_for(LG_DEGREE), LG_DEGREE == 12  ? 2
                                                                 : LG_DEGREE < 12 ? 4
                                                                                  : 1)
    advance(const __grid_constant__ Rotation job, Buffers buffers, unsigned step) {
    constexpr size_t POINTS = 1U << (LG_DEGREE - 1);
    const TfheShape &shape = job.key.shape;
    const Transform fft = block_transform(job.twiddles, LG_DEGREE);
    const size_t sample = blockIdx.x, polynomial = sample * gridDim.y + blockIdx.y;
    uint64_t *accumulator =
        shape.group == 1 ? buffers.accumulators + polynomial * 2 * POINTS : nullptr;
    uint64_t values[2 * R];
    if (step == 0) {
        UNROLL
        for (unsigned i = 0; i < 2 * R; i++)
            values[i] = first_coefficient(job, sample, blockIdx.y, coefficient(fft, i));
    } else {
        absorb(fft, values, buffers.products + polynomial * POINTS, accumulator);
    }
    if (step * shape.group == shape.lwe_dimension) {
        UNROLL
        for (unsigned i = 0; i < 2 * R; i++)
            tfhe_extract(&shape, job.big + sample * tfhe_big_words(&shape), blockIdx.y,
                         coefficient(fft, i), values[i]);
        return;
    }
    if (accumulator)
        classic_operand(fft, values, accumulator,
                        job.rotations[2 * (sample * shape.lwe_dimension + step) + 1]);
    Complex *digits = buffers.digits + (sample * tfhe_ggsw_rows(&shape) + blockIdx.y) * POINTS;
    transform_digits(fft, values, shape.bootstrap, digits, gridDim.y * POINTS);
}

// The grid is (tile of samples, polynomial, positions), so that neighbouring blocks share a key.
static __global__ void multiply(const __grid_constant__ Rotation job, Buffers buffers,
                                unsigned step) {
    const unsigned lg_points = job.key.shape.lg_degree - 1, rows = tfhe_ggsw_rows(&job.key.shape);
    const unsigned first = blockIdx.x * TILE, position = blockIdx.z * blockDim.x + threadIdx.x;
    Complex products[TILE] = {};
    for (unsigned row = 0; row < rows; row++) {
        Complex bundle[TILE];
        bundle_entry(bundle, job, first, step, row * gridDim.y + blockIdx.y, position);
        UNROLL
        for (unsigned s = 0; s < TILE; s++) {
            const size_t sample = min(first + s, job.count - 1);
            const Complex *digits = buffers.digits + ((sample * rows + row) << lg_points);
            products[s] = complex_mul_add(products[s], bundle[s], digits[position]);
        }
    }
    UNROLL
    for (size_t s = 0; s < TILE; s++)
        if (first + s < job.count)
            buffers.products[(((first + s) * gridDim.y + blockIdx.y) << lg_points) + position] =
                products[s];
}

template <typename Kernel>
static size_t reserve_spectrum(Device *device, Kernel kernel, size_t points) {
    const size_t bytes = points * sizeof(Complex);
    if (bytes > device_attribute(device, cudaDevAttrMaxSharedMemoryPerBlockOptin))
        device_fail(device,
                    "%s has too little shared memory for polynomials of size %zu; choose "
                    "smaller parameters or the CPU back end",
                    device->name, 2 * points);
    allow_shared_bytes(device, kernel, bytes);
    return bytes;
}

void tfhe_load_bootstrap(Device *device, const TfheKey *key, const uint64_t *rows, size_t first,
                         size_t count) {
    const size_t points = pow2(key->shape.lg_degree - 1), columns = key->shape.glwe_dimension + 1;
    const size_t bytes = reserve_spectrum(device, transform_key, points);
    LAUNCH(device, transform_key, count * columns, points / R, bytes, key->shape.lg_degree,
           twiddles_of(key), key->bootstrap + first * columns * points, rows,
           classic_wave(device, &key->shape) ? CLASSIC_LG_R : 0);
}

size_t stepwise_scratch(const TfheShape *shape, size_t count) {
    return count * (2 + shape->bootstrap.levels) * (shape->glwe_dimension + 1) * sizeof(uint64_t)
           << shape->lg_degree;
}

// Long launches matter more than keeping the spectra in the cache, up to 16 samples a
// multiprocessor.
size_t stepwise_wave(Device *device, const TfheShape *shape) {
    const size_t fitting =
        device->capacity / 256 / stepwise_scratch(shape, device->multiprocessors);
    return min_size(16, max_size(1, fitting)) * device->multiprocessors;
}

void stepwise_rotate(Device *device, const Rotation &job, void *scratch) {
    const TfheShape *shape = &job.key.shape;
    const unsigned points = 1U << (shape->lg_degree - 1), columns = shape->glwe_dimension + 1;
    const size_t all_points = (size_t)job.count * columns * points;
    const Buffers buffers = {.accumulators = (uint64_t *)scratch,
                             .products = (Complex *)scratch + all_points,
                             .digits = (Complex *)scratch + 2 * all_points};
    void (*const kernels[])(Rotation, Buffers, unsigned) = {
        advance<8>, advance<9>, advance<10>, advance<11>, advance<12>, advance<13>, advance<14>};
    const auto sized_advance = kernels[shape->lg_degree - 8];
    const size_t bytes = reserve_spectrum(device, sized_advance, points);
    for (unsigned step = 0; step <= tfhe_steps(shape); step++) {
        LAUNCH(device, sized_advance, dim3(job.count, columns), points / R, bytes, job, buffers,
               step);
        if (step < tfhe_steps(shape))
            LAUNCH(device, multiply, dim3(div_ceil(job.count, TILE), columns, points / 128), 128, 0,
                   job, buffers, step);
    }
}
