// TFHE on the CPU. A thread takes a tile of samples through the keys together, so that a key is
// read from memory once a tile.
#include "kernels/tfhe.h"

#include <omp.h>
#include <string.h>

#include "kernels/arith/simd.h"
#include "kernels/backends.h"
#include "kernels/cpu/chacha.h"
#include "kernels/cpu/each.h"
#include "kernels/cpu/fft.h"
#include "kernels/tfhe_steps.h"

enum { TILE = 8 };

static void expand(Device *device, uint64_t *rows, const SeededRows *seeded) {
    (void)device;
#pragma omp parallel for
    for (size_t r = 0; r < seeded->count; r++) {
        uint64_t *row = rows + r * (seeded->mask_words + seeded->body_words);
        chacha_fill(row, seeded->mask_words, &seeded->seed, seeded->first + r);
        memcpy(row + seeded->mask_words, seeded->bodies + r * seeded->body_words,
               seeded->body_words * sizeof *row);
    }
}

static void load_constants(Device *device, const TfheKey *key) {
    (void)device;
    fft_fill_twiddles(key->twiddles, key->shape.lg_degree - 1);
    for (size_t e = 0; e < pow2(key->shape.lg_degree + 1); e++)
        key->roots[e] = complex_root(e, key->shape.lg_degree);
}

static void load_keyswitch(Device *device, const TfheKey *key, const uint64_t *rows, size_t first,
                           size_t count) {
    (void)device;
    const size_t words = tfhe_small_words(&key->shape);
    memcpy(key->keyswitch + first * words, rows, count * words * sizeof *rows);
}

static void load_bootstrap(Device *device, const TfheKey *key, const uint64_t *rows, size_t first,
                           size_t count) {
    (void)device;
    const size_t points = pow2(key->shape.lg_degree - 1), columns = key->shape.glwe_dimension + 1;
    const double scale = 1 / (double)points;
#pragma omp parallel for
    for (size_t i = 0; i < count * columns; i++) {
        const uint64_t *polynomial = rows + i * 2 * points;
        Complex *spectrum = key->bootstrap + (first * columns + i) * points;
        for (size_t c = 0; c < points; c++)
            spectrum[c] = complex_of(torus_to_real(polynomial[c]) * scale,
                                     torus_to_real(polynomial[c + points]) * scale);
        fft_forward(spectrum, key->twiddles, key->shape.lg_degree - 1);
    }
}

static size_t tile_size(size_t count) {
    return min_size(TILE, max_size(1, div_ceil(count, (size_t)omp_get_max_threads())));
}

VECTORISED static void keyswitch_tile(const TfheKey *key, uint64_t *small, const uint64_t *big,
                                      size_t count) {
    const Gadget gadget = key->shape.keyswitch;
    const size_t words = tfhe_small_words(&key->shape), big_words = tfhe_big_words(&key->shape);
    memset(small, 0, count * words * sizeof *small);
    for (size_t s = 0; s < count; s++)
        small[(s + 1) * words - 1] = big[(s + 1) * big_words - 1];
    for (size_t i = 0; i + 1 < big_words; i++)
        for (size_t s = 0; s < count; s++) {
            int64_t rest = gadget_round(gadget, big[s * big_words + i]);
            for (unsigned level = 0; level < gadget.levels; level++) {
                const uint64_t digit = (uint64_t)gadget_next(gadget, &rest);
                const uint64_t *row = key->keyswitch + (i * gadget.levels + level) * words;
                for (size_t w = 0; w < words; w++)
                    small[s * words + w] -= digit * row[w];
            }
        }
}

static void keyswitch(Device *device, const TfheKey *key, uint64_t *small, const uint64_t *big,
                      size_t count, void *scratch) {
    (void)device, (void)scratch;
    const size_t tile = tile_size(count);
#pragma omp parallel for
    for (size_t s = 0; s < count; s += tile)
        keyswitch_tile(key, small + s * tfhe_small_words(&key->shape),
                       big + s * tfhe_big_words(&key->shape), min_size(tile, count - s));
}

// One thread's memory.
typedef struct {
    Complex *digits;        // a spectrum for each row of a GGSW
    Complex *monomials;     // a spectrum for each GGSW of a step
    Complex *bundle;        // one spectrum
    Complex *product;       // one spectrum
    uint64_t *accumulators; // [TILE][k + 1][N]
    uint32_t *exponents;    // of each position
} Workspace;

static size_t workspace_spectra(const TfheShape *shape) {
    return tfhe_ggsw_rows(shape) + tfhe_ggsws_a_step(shape) + 3 +
           (size_t)TILE * (shape->glwe_dimension + 1);
}

static Workspace workspace_of_thread(const TfheShape *shape, Complex *scratch) {
    const unsigned lg_points = shape->lg_degree - 1;
    const size_t points = pow2(lg_points);
    Workspace work;
    work.digits = scratch + (size_t)omp_get_thread_num() * workspace_spectra(shape) * points;
    work.monomials = work.digits + tfhe_ggsw_rows(shape) * points;
    work.bundle = work.monomials + tfhe_ggsws_a_step(shape) * points;
    work.product = work.bundle + points;
    work.exponents = (uint32_t *)(work.product + points);
    work.accumulators = (uint64_t *)(work.product + 2 * points);
    for (unsigned p = 0; p < points; p++)
        work.exponents[p] = spectrum_exponent(p, lg_points);
    return work;
}

static void transform_digits(const TfheKey *key, const Workspace *work, const uint64_t *accumulator,
                             unsigned rotation) {
    const TfheShape shape = key->shape;
    const size_t points = pow2(shape.lg_degree - 1), columns = shape.glwe_dimension + 1;
    for (size_t column = 0; column < columns; column++)
        for (unsigned c = 0; c < points; c++) {
            const uint64_t *polynomial = accumulator + column * 2 * points;
            int64_t low = tfhe_step_operand(&shape, polynomial, rotation, c);
            int64_t high = tfhe_step_operand(&shape, polynomial, rotation, c + (unsigned)points);
            for (size_t level = 0; level < shape.bootstrap.levels; level++)
                work->digits[(level * columns + column) * points + c] =
                    complex_of((double)gadget_next(shape.bootstrap, &low),
                               (double)gadget_next(shape.bootstrap, &high));
        }
    for (size_t row = 0; row < tfhe_ggsw_rows(&shape); row++)
        fft_forward(work->digits + row * points, key->twiddles, shape.lg_degree - 1);
}

// Leaves one polynomial of the external product in `work->product`, as folded coefficients.
static void external_product(const TfheKey *key, const Workspace *work, size_t step,
                             size_t column) {
    const TfheShape *shape = &key->shape;
    const size_t points = pow2(shape->lg_degree - 1), columns = shape->glwe_dimension + 1;
    const size_t ggsws = tfhe_ggsws_a_step(shape), rows = tfhe_ggsw_rows(shape);
    memset(work->product, 0, points * sizeof(Complex));
    for (size_t row = 0; row < rows; row++) {
        const Complex *entry =
            key->bootstrap + ((step * ggsws * rows + row) * columns + column) * points;
        if (ggsws > 1)
            memcpy(work->bundle, entry, points * sizeof(Complex));
        for (size_t j = 1; j < ggsws; j++)
            fft_add_products(work->bundle, work->monomials + j * points,
                             entry + j * rows * columns * points, points);
        fft_add_products(work->product, work->digits + row * points,
                         ggsws > 1 ? work->bundle : entry, points);
    }
    fft_inverse(work->product, key->twiddles, shape->lg_degree - 1);
}

VECTORISED static void rotate_step(const TfheKey *key, const Workspace *work, uint64_t *accumulator,
                                   const uint64_t *small, size_t step) {
    const TfheShape *shape = &key->shape;
    const size_t points = pow2(shape->lg_degree - 1), slot = step << shape->group;
    transform_digits(key, work, accumulator, tfhe_rotation(shape, small, slot + 1));
    for (size_t j = 1; j < tfhe_ggsws_a_step(shape); j++) {
        const size_t rotation = tfhe_rotation(shape, small, slot + j);
        for (size_t p = 0; p < points; p++)
            work->monomials[j * points + p] =
                key->roots[rotation * work->exponents[p] & (4 * points - 1)];
    }
    const uint64_t kept = shape->group == 1 ? UINT64_MAX : 0;
    for (size_t column = 0; column <= shape->glwe_dimension; column++) {
        external_product(key, work, step, column);
        uint64_t *low = accumulator + column * 2 * points, *high = low + points;
        for (size_t c = 0; c < points; c++) {
            low[c] = (low[c] & kept) + torus_from_real(work->product[c].re);
            high[c] = (high[c] & kept) + torus_from_real(work->product[c].im);
        }
    }
}

static void rotate_tile(const TfheKey *key, const Workspace *work, uint64_t *big,
                        const uint64_t *small, const TfheTables *tables, size_t first, size_t end) {
    const TfheShape *shape = &key->shape;
    const unsigned degree = 1U << shape->lg_degree;
    const size_t masks = tfhe_big_words(shape) - 1, glwe_words = masks + degree;
    memset(work->accumulators, 0, (end - first) * glwe_words * sizeof *big);
    for (size_t s = first; s < end; s++) {
        const unsigned rotation = tfhe_rotation(shape, small + s * tfhe_small_words(shape), 0);
        const uint64_t *table = tfhe_table_of(tables, s);
        for (unsigned c = 0; c < degree; c++)
            work->accumulators[(s - first) * glwe_words + masks + c] =
                tfhe_table_coefficient(shape->lg_degree, table, tables->lg_boxes, rotation, c);
    }
    for (size_t step = 0; step < tfhe_steps(shape); step++)
        for (size_t s = first; s < end; s++)
            rotate_step(key, work, work->accumulators + (s - first) * glwe_words,
                        small + s * tfhe_small_words(shape), step);
    for (size_t s = first; s < end; s++)
        for (unsigned w = 0; w <= masks; w++)
            tfhe_extract(shape, big + s * (masks + 1), w >> shape->lg_degree, w & (degree - 1),
                         work->accumulators[(s - first) * glwe_words + w]);
}

static void rotate(Device *device, const TfheKey *key, uint64_t *big, const uint64_t *small,
                   const TfheTables *tables, size_t count, void *scratch) {
    (void)device;
    const size_t tile = tile_size(count);
#pragma omp parallel
    {
        const Workspace work = workspace_of_thread(&key->shape, scratch);
#pragma omp for
        for (size_t s = 0; s < count; s += tile)
            rotate_tile(key, &work, big, small, tables, s, min_size(s + tile, count));
    }
}

static size_t wave(Device *device, const TfheShape *shape) {
    (void)device, (void)shape;
    return (size_t)omp_get_max_threads() * TILE;
}

static size_t scratch_bytes(Device *device, const TfheShape *shape, size_t count) {
    (void)device, (void)count;
    return (size_t)omp_get_max_threads() * workspace_spectra(shape) * sizeof(Complex)
           << (shape->lg_degree - 1);
}

static void linear(Device *device, const TfheLinear *layer, uint64_t *out, const uint64_t *in,
                   size_t count) {
    (void)device;
    const size_t words = layer->words;
#pragma omp parallel for
    for (size_t neuron = 0; neuron < count * layer->outputs; neuron++) {
        const size_t sample = neuron / layer->outputs, o = neuron % layer->outputs;
        uint64_t *sum = memset(out + neuron * words, 0, words * sizeof *out);
        sum[words - 1] = layer->bias[o];
        for (size_t i = 0; i < layer->inputs; i++) {
            const uint64_t weight = (uint64_t)layer->weights[o * layer->inputs + i];
            const uint64_t *term = in + (sample * layer->inputs + i) * words;
            for (size_t w = 0; w < words; w++)
                sum[w] += weight * term[w];
        }
    }
}

CPU_EACH_KERNEL(tfhe_convolve, TfheConvolution)

const TfheKernels cpu_tfhe_kernels = {expand, load_constants,   load_keyswitch, load_bootstrap,
                                      wave,   scratch_bytes,    keyswitch,      rotate,
                                      linear, cpu_tfhe_convolve};
