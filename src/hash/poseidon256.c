// From a permutation's definition to the tables of kernels/poseidon256.h.
//
// Write the matrix as [d c; b A], with d a scalar, and let n = width - 1. If A^n b is the sum of
// a_i A^i b, then in the basis T_(n-1) = b, T_(i-1) = A T_i - a_i b, a partial round maps the lanes
// u that skip the S-box to (u_1, ..., u_(n-1), z + a.u), where z is the S-box's output.
#include "hash/poseidon256.h"

#include <stdlib.h>
#include <string.h>

#include "hash/scalar_field.h"

enum { MOST = POSEIDON256_MAX_WIDTH };

// Vectors are whole states, so lanes 1 and up are the ones that A acts on.
typedef struct {
    Field256 field;
    size_t width;
    U256 matrix[MOST * MOST];
    U256 into[MOST * MOST];   // the matrix, followed by the change of basis
    U256 out_of[MOST * MOST]; // the change back, followed by the matrix
    U256 feedback[MOST];      // 1, and then a
    U256 basis[MOST][MOST];   // vector 0 is lane 0 alone; vector 1 + i is T_i
} Derivation;

static void times_matrix(const Derivation *d, U256 *to, const U256 *from) {
    U256 product[MOST] = {0};
    for (size_t i = 0; i < d->width; i++)
        for (size_t j = 0; j < d->width; j++)
            product[i] =
                field256_add(&d->field, product[i],
                             field256_mul(&d->field, d->matrix[i * d->width + j], from[j]));
    memcpy(to, product, d->width * sizeof *to);
}

static bool find_feedback(Derivation *d) {
    const size_t width = d->width, n = width - 1;
    U256 krylov[MOST * MOST], power[MOST] = {field256_one(&d->field)};
    for (size_t column = 0; column < width; column++) {
        times_matrix(d, power, power);
        power[0] = (U256){{0}};
        for (size_t row = 0; row < n; row++)
            krylov[row * width + column] = power[1 + row];
    }
    if (!field256_solve(&d->field, krylov, n, width))
        return false;
    for (size_t i = 0; i < n; i++)
        d->feedback[1 + i] = krylov[i * width + n];
    d->feedback[0] = field256_one(&d->field);
    return true;
}

static void find_basis(Derivation *d) {
    U256 vector[MOST] = {0};
    vector[0] = d->basis[0][0] = field256_one(&d->field);
    for (size_t i = d->width - 1; i > 0; i--) {
        times_matrix(d, vector, vector);
        memcpy(d->basis[i] + 1, vector + 1, (d->width - 1) * sizeof *vector);
        vector[0] = field256_negate(&d->field, d->feedback[i]);
    }
}

static void change_basis(Derivation *d) {
    const size_t width = d->width;
    U256 system[MOST * 2 * MOST], column[MOST];
    for (size_t j = 0; j < width; j++) {
        times_matrix(d, column, d->basis[j]);
        for (size_t i = 0; i < width; i++) {
            d->out_of[i * width + j] = column[i];
            system[2 * i * width + j] = d->basis[j][i];
            system[(2 * i + 1) * width + j] = d->matrix[i * width + j];
        }
    }
    field256_solve(&d->field, system, width, 2 * width); // a basis, since the feedback was found
    for (size_t i = 0; i < width; i++)
        memcpy(d->into + i * width, system + (2 * i + 1) * width, width * sizeof *system);
}

// A constant on a lane that skips the S-box can wait: it passes through the matrix to the next
// round. Each partial round is left with one constant, on lane 0.
static void defer_constants(const Derivation *d, const Poseidon256Spec *spec, U256 *constants) {
    const size_t width = d->width;
    U256 *round = constants + spec->full_rounds / 2 * width;
    for (size_t i = 0; i < spec->partial_rounds; i++, round += width) {
        U256 deferred[MOST] = {0};
        memcpy(deferred + 1, round + 1, (width - 1) * sizeof *round);
        memset(round + 1, 0, (width - 1) * sizeof *round);
        times_matrix(d, deferred, deferred);
        for (size_t lane = 0; lane < width; lane++)
            round[width + lane] = field256_add(&d->field, round[width + lane], deferred[lane]);
    }
}

static void enter_all(const Field256 *field, U256 *to, const uint64_t *plain, size_t count) {
    for (size_t i = 0; i < count; i++)
        to[i] = field256_enter(field, u256_load(plain + i * U256_WORDS));
}

static Status analyse(const Poseidon256Spec *spec, Derivation *d) {
    const size_t width = spec->width;
    enter_all(&d->field, d->matrix, spec->matrix, width * width);
    U256 copy[MOST * MOST];
    memcpy(copy, d->matrix, sizeof copy);
    if (!field256_solve(&d->field, copy, width, width))
        return FAIL(STATUS_BAD_INPUT, "the matrix is singular; Poseidon needs an MDS matrix");
    for (size_t i = 0; i < width * width; i++)
        if (u256_is_zero(d->matrix[i]))
            return FAIL(STATUS_BAD_INPUT,
                        "the matrix has a zero in row %zu; Poseidon needs an MDS matrix",
                        i / width);
    if (!find_feedback(d))
        return FAIL(STATUS_BAD_INPUT, "the matrix leaves a subspace that the partial rounds' S-box "
                                      "never reaches, which is insecure; choose another");
    find_basis(d);
    change_basis(d);
    return STATUS_OK;
}

// The kernel's rows so far. A lane's true value is its scale times what the kernel holds.
typedef struct {
    LIST(U256) elements;
    U256 scales[MOST];
} Rows;

// Adds a row, divided by lane 0's weight unless that is zero, and returns its result's scale.
static U256 add_row(const Derivation *d, Rows *rows, const U256 *weights, U256 constant) {
    const Field256 *field = &d->field;
    const U256 scale = u256_is_zero(weights[0]) ? field256_one(field)
                                                : field256_mul(field, weights[0], rows->scales[0]);
    const U256 inverse = field256_inverse(field, scale);
    for (size_t i = 0; i < d->width; i++) {
        const U256 unscaled = i == 0 ? constant : field256_mul(field, weights[i], rows->scales[i]);
        LIST_PUSH(rows->elements, field256_mul(field, unscaled, inverse));
    }
    return scale;
}

static void add_dense_round(const Derivation *d, Rows *rows, const U256 *matrix,
                            const U256 *constants) {
    U256 scales[MOST];
    for (size_t i = 0; i < d->width; i++)
        scales[i] = add_row(d, rows, matrix + i * d->width, constants[i]);
    memcpy(rows->scales, scales, d->width * sizeof *scales);
}

static void add_sparse_round(const Derivation *d, Rows *rows, U256 constant) {
    const U256 first = add_row(d, rows, d->out_of, constant);
    const U256 newest = add_row(d, rows, d->feedback, (U256){{0}});
    memmove(rows->scales, rows->scales + 1, (d->width - 1) * sizeof first);
    rows->scales[0] = first;
    rows->scales[d->width - 1] = newest;
}

// Each round's rows add the next round's constants. Returns the scale of the output.
static U256 add_rounds(const Derivation *d, const Poseidon256Spec *spec, const U256 *constants,
                       Rows *rows) {
    const size_t width = d->width, outer = spec->full_rounds / 2;
    const size_t last_partial = outer + spec->partial_rounds - 1;
    for (size_t i = 0; i < width; i++) {
        LIST_PUSH(rows->elements, field256_leave(&d->field, constants[i]));
        rows->scales[i] = d->field.r_squared;
    }
    for (size_t round = 0;; round++) {
        const bool partial = round >= outer && round <= last_partial;
        for (size_t i = 0; i < (partial ? 1 : width); i++)
            rows->scales[i] = poseidon256_sbox(&d->field, rows->scales[i]);
        if (round == last_partial + outer)
            return add_row(d, rows, d->matrix + spec->output_lane * width, (U256){{0}});
        constants += width;
        if (partial && round < last_partial)
            add_sparse_round(d, rows, constants[0]);
        else
            add_dense_round(d, rows,
                            round == outer - 1 ? d->into
                            : partial          ? d->out_of
                                               : d->matrix,
                            constants);
    }
}

static Status check(const Poseidon256Spec *spec) {
    const size_t full = spec->full_rounds, partial = spec->partial_rounds, width = spec->width;
    if (full < 2 || full % 2 != 0 || full > POSEIDON256_MAX_ROUNDS)
        return FAIL(STATUS_BAD_INPUT,
                    "there are %zu full rounds; expected an even number from 2 to %d", full,
                    POSEIDON256_MAX_ROUNDS - 1);
    if (partial < 1 || partial > POSEIDON256_MAX_ROUNDS)
        return FAIL(STATUS_BAD_INPUT, "there are %zu partial rounds; expected 1 to %d", partial,
                    POSEIDON256_MAX_ROUNDS);
    TRY(scalar_field_check(spec->field, spec->tag.words, 1, "the domain tag", 0));
    TRY(scalar_field_check(spec->field, spec->constants, (full + partial) * width,
                           "the round constants", 0));
    return scalar_field_check(spec->field, spec->matrix, width * width, "the matrix", 0);
}

Status poseidon256_open(Device *device, const Poseidon256Spec *spec, Poseidon256Tables *tables) {
    TRY(check(spec));
    Derivation d = {.field = scalar_field(spec->field), .width = spec->width};
    TRY(analyse(spec, &d));
    const size_t count = (spec->full_rounds + spec->partial_rounds) * spec->width;
    U256 *constants = HOST_ALLOC(U256, count);
    enter_all(&d.field, constants, spec->constants, count);
    defer_constants(&d, spec, constants);
    Rows rows = {0};
    const U256 output_scale = add_rounds(&d, spec, constants, &rows);
    *tables = (Poseidon256Tables){
        .field = d.field,
        .width = (int)spec->width,
        .outer_rounds = (int)spec->full_rounds / 2,
        .partial_rounds = (int)spec->partial_rounds,
        .subtractions = (int)lg_ceil(3 + spec->width / 2),
        .tag = spec->tag,
        .output_scale = field256_leave(&d.field, output_scale),
        .rows = device_alloc_copy(device, rows.elements.items, rows.elements.count * sizeof(U256))};
    free(rows.elements.items);
    free(constants);
    return STATUS_OK;
}

void poseidon256_close(Device *device, const Poseidon256Tables *tables) {
    device_free(device, tables->rows);
}

void poseidon256_climb(Device *device, const Poseidon256Tables *tables, uint64_t *elements,
                       size_t count, size_t roots) {
    const size_t arity = (size_t)tables->width - 1;
    uint64_t *parents = device_alloc(device, count / arity, sizeof(U256));
    for (; count > roots; count /= arity) {
        KERNEL(
            device, poseidon256, hash, tables,
            (Poseidon256Batch){
                .inputs = elements, .count = count / arity, .stride = arity, .digests = parents});
        device_copy(device, elements, parents, count / arity * sizeof(U256));
    }
    device_free(device, parents);
}
