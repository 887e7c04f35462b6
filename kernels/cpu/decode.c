// The decoder's kernels on the CPU.
#include <stdlib.h>

#include "kernels/arith/simd.h"
#include "kernels/backends.h"
#include "kernels/decode_steps.h"

__attribute__((flatten)) static void run_step(const Pass *pass, const Step *shared, size_t number) {
    const Step step = *shared; // a private copy, which no store can alias
    const StepRow row = step_row(pass, &step, number);
    for (uint32_t i = 0; i < step.count; i++)
        if (step_has_terms(&step))
            step_finish(&row, i, step_part(&row, i, 0, 1));
        else
            step_element(&row, i);
}

static void cpu_run(Device *device, const Pass *pass, const Step *steps, size_t count) {
    (void)device;
#pragma omp parallel for if (pass->rows > 1)
    for (size_t row = 0; row < pass->rows; row++)
        for (size_t i = 0; i < count; i++)
            run_step(pass, &steps[i], row);
}

// ---- Products ----

// x is cut into limbs of LIMB_BITS, the top one signed, so that products are of int16_t. A run of
// LIMB_RUN of them, each under 2^23 in size, fits int32_t.
enum { LIMB_BITS = 8, MAX_LIMBS = 4, LIMB_RUN = 256, MULTIPLE = 16 };
// The sums of MATRIX_ROWS rows with every limb stay in registers, and a band of rows in the cache.
enum { MATRIX_ROWS = 4, BAND_ROWS = 32 };

// Adds the rows' products with x, whose limbs lie `stride` apart. `limb_count` is a constant.
static inline void add_row_products(const int16_t *const rows[MATRIX_ROWS], const int16_t *limbs,
                                    size_t stride, size_t limb_count, size_t width,
                                    uint64_t sums[MATRIX_ROWS]) {
    for (size_t first = 0; first < width; first += LIMB_RUN) {
        const size_t count = min_size(LIMB_RUN, width - first) / MULTIPLE * MULTIPLE;
        int32_t parts[MAX_LIMBS * MATRIX_ROWS] = {0};
        for (size_t k = first; k < first + count; k++) {
            UNROLL
            for (size_t i = 0; i < limb_count * MATRIX_ROWS; i++)
                parts[i] += rows[i % MATRIX_ROWS][k] * limbs[i / MATRIX_ROWS * stride + k];
        }
        UNROLL
        for (size_t i = 0; i < limb_count * MATRIX_ROWS; i++)
            sums[i % MATRIX_ROWS] += (uint64_t)(int64_t)parts[i] << i / MATRIX_ROWS * LIMB_BITS;
    }
}

// The rows from `top` on, with one token's limbs.
static inline void multiply_rows(const PiecedMatrix *matrix, size_t top, const int16_t *limbs,
                                 size_t limb_count, uint64_t *out) {
    uint64_t sums[MATRIX_ROWS] = {0};
    for (size_t p = 0, first = 0; first < matrix->columns; first = matrix->pieces[p++].end) {
        const int16_t *rows[MATRIX_ROWS];
        for (size_t r = 0; r < MATRIX_ROWS; r++)
            rows[r] = (const int16_t *)matrix->pieces[p].data +
                      min_size(top + r, matrix->rows - 1) * matrix->pieces[p].stride;
        UNROLL
        for (size_t constant = 1; constant <= MAX_LIMBS; constant++)
            if (limb_count == constant)
                add_row_products(rows, limbs + first, matrix->columns, constant,
                                 matrix->pieces[p].end - first, sums);
    }
    for (size_t r = 0; r < min_size(MATRIX_ROWS, matrix->rows - top); r++)
        out[top + r] = sums[r];
}

// The band from row `first` on, for every token. `limbs` is [token, limb, column].
VECTORISED static void multiply_band(const Pass *pass, const PiecedMatrix *matrix, Slot out,
                                     size_t first, const int16_t *limbs, size_t limb_count) {
    for (size_t token = 0; token < pass->rows; token++)
        for (size_t top = first; top < min_size(first + BAND_ROWS, matrix->rows);
             top += MATRIX_ROWS)
            multiply_rows(matrix, top, limbs + token * limb_count * matrix->columns, limb_count,
                          (uint64_t *)slot_address(pass, out, token));
}

static void cpu_multiply(Device *device, const Pass *pass, const ProductJob *job) {
    if (!decode_product_is_narrow(job, MULTIPLE)) {
        decode_multiply_plainly(device, pass, job);
        return;
    }
    const size_t columns = job->matrices[0].columns, count = div_ceil(job->x_bits, LIMB_BITS);
    int16_t *limbs = HOST_ALLOC(int16_t, pass->rows * count * columns);
#pragma omp parallel for if (pass->rows > 1)
    for (size_t line = 0; line < pass->rows * count; line++) {
        const int32_t *x = (const int32_t *)slot_address(pass, job->x, line / count);
        for (size_t k = 0; k < columns; k++) {
            const int32_t rest = x[k] >> line % count * LIMB_BITS;
            limbs[line * columns + k] = (line + 1) % count ? (uint8_t)rest : (int8_t)rest;
        }
    }
#pragma omp parallel
    for (size_t m = 0; m < job->count; m++)
#pragma omp for nowait schedule(dynamic)
        for (size_t first = 0; first < job->matrices[m].rows; first += BAND_ROWS)
            multiply_band(pass, &job->matrices[m], job->outs[m], first, limbs, count);
    free(limbs);
}

// ---- Attention ----

enum { KEY_RUN = 128 }; // see ATTEND_MAX_VALUE_BITS

static inline void add_multiple(uint64_t *sums, const int32_t *values, int32_t factor,
                                size_t count) {
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        sums[i] += (uint64_t)((int64_t)values[i] * factor);
}

VECTORISED static void attend_head(const StepRow *row, size_t head) {
    const size_t channels = row->step->attention.channels, groups = row->step->attention.groups;
    const size_t width = row->step->attention.value_channels;
    const size_t group = head / (row->step->attention.heads / groups);
    const size_t first = (size_t)row->token->first_position, length = (size_t)row->token->place + 1;
    const int32_t *query = (const int32_t *)row->operands[0] + head * channels;
    const int32_t *keys = (const int32_t *)row->operands[1] + group * channels * row->positions;
    const int32_t *values = (const int32_t *)row->operands[2] + (first * groups + group) * width;

    int64_t *scores = HOST_ALLOC(int64_t, length), greatest = INT64_MIN, total = 0;
    for (size_t c = 0; c < channels; c++)
        add_multiple((uint64_t *)scores, keys + c * row->positions + first, query[c], length);
    for (size_t j = 0; j < length; j++) {
        scores[j] = hinted(row, scores[j]);
        greatest = pair_value(PAIR_GREATER, greatest, scores[j]);
    }
    int128 weighted[ATTEND_MAX_CHANNELS];
    uint64_t parts[ATTEND_MAX_CHANNELS];
    for (size_t c = 0; c < width; c++)
        weighted[c] = parts[c] = 0;
    for (size_t j = 0; j < length; j++) {
        const int32_t weight = attention_weight(row, greatest, scores[j]);
        total += weight;
        add_multiple(parts, values + j * groups * width, weight, weight ? width : 0);
        for (size_t c = 0; c < width && ((j + 1) % KEY_RUN == 0 || j + 1 == length); c++) {
            weighted[c] += (int64_t)parts[c];
            parts[c] = 0;
        }
    }
    for (size_t c = 0; c < width; c++)
        ((int32_t *)row->out)[head * width + c] = (int32_t)attention_mean(row, weighted[c], total);
    free(scores);
}

static void cpu_attend(Device *device, const Pass *pass, const Step *step) {
    (void)device;
#pragma omp parallel for collapse(2)
    for (size_t head = 0; head < step->attention.heads; head++)
        for (size_t number = 0; number < pass->rows; number++) {
            const StepRow row = step_row(pass, step, number);
            attend_head(&row, head);
        }
}

const struct DecodeKernels cpu_decode_kernels = {cpu_run, cpu_multiply, cpu_attend};
