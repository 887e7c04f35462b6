// The decoder's steps, element by element, for both back ends.
//
// Arithmetic wraps modulo 2^128. That is exact, since no graph with values of over 120 bits can be
// lowered. A misfit is recorded and the row goes on with any value, so nothing here trusts a width
// to keep an address in bounds.
#pragma once

#include "kernels/decode.h"
#include "kernels/tensor_steps.h"

// A step lies in shared memory on the GPU, and nvcc 13.0 wrongly infers that a pointer read from it
// points there too. The empty statement hides where the pointer came from.
#ifdef __CUDA_ARCH__
#define IN_DEVICE_MEMORY(pointer)                                                                  \
    asm("" : "+l"(pointer));                                                                       \
    __builtin_assume(__isGlobal(pointer))
#else
#define IN_DEVICE_MEMORY(pointer) (void)0
#endif

enum { HINTED_BITS = 61, LG_MAX_TERMS = 32 };

// One row of a step.
typedef struct {
    const Step *step;
    char *out;
    const char *operands[3];
    TokenRow *token;
    size_t positions;
} StepRow;

SCALAR char *slot_address(const Pass *pass, Slot slot, size_t row) {
    char *base = slot.space == SPACE_FIXED ? slot.memory : pass->bases[slot.space];
    const size_t offset = slot.offset * (slot.space == SPACE_CACHE ? pass->positions : 1);
    return base ? base + row * pass->row_bytes[slot.space] + offset : NULL;
}

SCALAR StepRow step_row(const Pass *pass, const Step *step, size_t row) {
    const StepRow result = {step,
                            slot_address(pass, step->out, row),
                            {slot_address(pass, step->operands[0].slot, row),
                             slot_address(pass, step->operands[1].slot, row),
                             slot_address(pass, step->operands[2].slot, row)},
                            (TokenRow *)pass->bases[SPACE_ROWS] + row,
                            pass->positions};
    return result;
}

SCALAR int128 integer_load(const void *data, unsigned bytes, size_t i) {
    IN_DEVICE_MEMORY(data);
    return bytes == 4   ? ((const int32_t *)data)[i]
           : bytes == 8 ? ((const int64_t *)data)[i]
           : bytes == 2 ? ((const int16_t *)data)[i]
                        : ((const int128 *)data)[i];
}

SCALAR void integer_store(void *data, unsigned bytes, size_t i, int128 value) {
    IN_DEVICE_MEMORY(data);
    if (bytes == 4)
        ((int32_t *)data)[i] = (int32_t)value;
    else if (bytes == 8)
        ((int64_t *)data)[i] = (int64_t)value;
    else if (bytes == 2)
        ((int16_t *)data)[i] = (int16_t)value;
    else
        ((int128 *)data)[i] = value;
}

SCALAR int128 wrapped_sum(int128 a, int128 b) {
    return (int128)((uint128)a + (uint128)b);
}

SCALAR int128 wrapped_product(int128 a, int128 b) {
    return (int128)((uint128)a * (uint128)b);
}

SCALAR int64_t index_at(IndexMap map, uint32_t i) {
    return map.table ? (int64_t)integer_load(map.table, sizeof *map.table, i)
                     : (int64_t)((uint64_t)i * map.stride);
}

// Term j of element i, or `outside` if there is none.
SCALAR int128 term_or(const StepRow *row, int operand, uint32_t i, uint32_t j, int128 outside) {
    const Operand *from = &row->step->operands[operand];
    const int64_t at = index_at(from->elements, i);
    if (!from->slot.bytes || at < 0)
        return outside;
    const int128 value = integer_load(row->operands[operand], from->slot.bytes,
                                      (size_t)(j ? at + index_at(from->terms, j) : at));
    return from->shift ? (int128)((uint128)value << from->shift) : value;
}

SCALAR int64_t matrix_at(const PiecedMatrix *matrix, size_t row, uint32_t column) {
    int p = 0;
    while (column >= matrix->pieces[p].end)
        p++;
    return (int64_t)integer_load(matrix->pieces[p].data, matrix->bytes,
                                 row * matrix->pieces[p].stride + column -
                                     (p ? matrix->pieces[p - 1].end : 0));
}

// ---- Rules that say "must" ----

SCALAR bool must(const StepRow *row, bool holds, MisfitKind kind) {
    if (holds)
        return true;
    const uint64_t code = misfit_code(row->step->node, kind);
#ifdef __CUDA_ARCH__
    atomicMax((unsigned long long *)&row->token->misfit, code);
#else
    uint64_t seen = __atomic_load_n(&row->token->misfit, __ATOMIC_RELAXED);
    while (seen < code && !__atomic_compare_exchange_n(&row->token->misfit, &seen, code, false,
                                                       __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
#endif
    return false;
}

// `value`, or 0 if it does not fit.
SCALAR int128 fitted(const StepRow *row, int128 value, int bits) {
    const int128 top = value >> (bits - 1);
    return must(row, top == 0 || top == -1, MISFIT_WIDTH) ? value : 0;
}

SCALAR int64_t hinted(const StepRow *row, int128 value) {
    return (int64_t)fitted(row, value, HINTED_BITS);
}

SCALAR int128 rounded(int128 value, int shift) {
    return shift ? wrapped_sum(value >> (shift - 1), 1) >> 1 : value;
}

// Both fit HINTED_BITS, and b is positive.
SCALAR int64_t nearest_quotient(int64_t a, int64_t b) {
    return pair_value(PAIR_QUOTIENT, 2 * a + b, 2 * b);
}

// ---- Softmax ----

SCALAR int32_t softmax_numerator(const Step *step, int64_t row) {
    return (int32_t)(matrix_at(&step->table, (size_t)row, 0) << step->constant) + (row == 0);
}

// How far `score` is under the greatest, in steps of the table.
SCALAR int64_t softmax_gap(const StepRow *row, int64_t greatest, int64_t score) {
    const int64_t gap = (greatest >> row->step->shift) - (score >> row->step->shift);
    return must(row, gap >> row->step->bits == 0, MISFIT_WIDTH) ? gap : 0;
}

SCALAR int32_t attention_weight(const StepRow *row, int64_t greatest, int64_t score) {
    const int64_t gap = softmax_gap(row, greatest, score);
    return gap < row->step->table.rows ? softmax_numerator(row->step, gap) : 0;
}

SCALAR int64_t attention_mean(const StepRow *row, int128 weighted, int64_t total) {
    return nearest_quotient(hinted(row, weighted), total);
}

SCALAR int64_t attention_score(const StepRow *row, uint32_t head, size_t position) {
    const Step *step = row->step;
    const size_t channels = step->attention.channels;
    const size_t group = head / (step->attention.heads / step->attention.groups);
    int128 sum = 0;
    for (size_t c = 0; c < channels; c++) {
        const int128 query =
            integer_load(row->operands[0], step->operands[0].slot.bytes, head * channels + c);
        const int128 key = integer_load(row->operands[1], step->operands[1].slot.bytes,
                                        (group * channels + c) * row->positions + position);
        sum = wrapped_sum(sum, wrapped_product(query, key));
    }
    return hinted(row, sum);
}

// Each element finds its head's scores anew, so this serves only what `attend` cannot take.
SCALAR int64_t attention_element(const StepRow *row, uint32_t i) {
    const Step *step = row->step;
    const uint32_t channels = step->attention.value_channels, head = i / channels;
    const size_t groups = step->attention.groups, group = head / (step->attention.heads / groups);
    const size_t first = (size_t)row->token->first_position, last = first + row->token->place;
    int64_t greatest = INT64_MIN, total = 0;
    for (size_t at = first; at <= last; at++)
        greatest = pair_value(PAIR_GREATER, greatest, attention_score(row, head, at));
    int128 weighted = 0;
    for (size_t at = first; at <= last; at++) {
        const int32_t weight = attention_weight(row, greatest, attention_score(row, head, at));
        const int128 value = integer_load(row->operands[2], step->operands[2].slot.bytes,
                                          (at * groups + group) * channels + i % channels);
        weighted = wrapped_sum(weighted, wrapped_product(value, weight));
        total += weight;
    }
    return attention_mean(row, weighted, total);
}

// ---- Steps without terms ----

SCALAR int128 lookup_element(const StepRow *row, uint32_t i) {
    const PiecedMatrix *table = &row->step->table;
    const uint32_t key = table->columns > 1 ? i / table->columns : i;
    const int128 at = wrapped_sum(term_or(row, 0, key, 0, 0), -row->step->constant);
    return must(row, (uint128)at < table->rows, MISFIT_INDEX)
               ? matrix_at(table, (size_t)at, i - key * table->columns)
               : 0;
}

SCALAR int128 element_of(const StepRow *row, uint32_t i) {
    const Step *step = row->step;
    if (step->kind == STEP_LOOKUP)
        return lookup_element(row, i);
    if (step->kind == STEP_ATTEND)
        return attention_element(row, i);
    const int128 a = term_or(row, 0, i, 0, step->constant);
    const int128 b = term_or(row, 1, i, 0, step->kind == STEP_EXPONENTIAL);
    switch (step->kind) {
    case STEP_ADD:
        return wrapped_sum(a, b);
    case STEP_SUBTRACT:
        return (int128)((uint128)a - (uint128)b);
    case STEP_MULTIPLY:
        return wrapped_product(a, b);
    case STEP_LESS:
        return a < b;
    case STEP_GREATER:
        return a > b ? a : b;
    case STEP_LESSER:
        return a < b ? a : b;
    case STEP_ROUND:
        return fitted(row,
                      step->shift >= 0 ? rounded(a, step->shift)
                                       : (int128)((uint128)fitted(row, a, 64) << -step->shift),
                      step->bits);
    case STEP_RELU:
        return fitted(row, a, step->bits) > 0 ? rounded(a, step->shift) : 0;
    case STEP_DIVIDE: {
        const int64_t dividend = hinted(row, a), divisor = hinted(row, b);
        return must(row, b > 0, MISFIT_DIVISOR) && divisor
                   ? fitted(row, nearest_quotient(dividend, divisor), step->bits)
                   : 0;
    }
    case STEP_ROOT:
        return must(row, a >= 0, MISFIT_ROOT) ? floor_root(hinted(row, a)) : 0;
    case STEP_EXPONENTIAL: {
        const int64_t last = step->table.rows - 1;
        const int64_t greatest = (int64_t)term_or(row, 2, i, 0, 0);
        const int64_t gap = b == 1 ? softmax_gap(row, greatest, hinted(row, a)) : last;
        return softmax_numerator(step, gap < last ? gap : last);
    }
    default:
        return a;
    }
}

SCALAR void step_element(const StepRow *row, uint32_t i) {
    const Step *step = row->step;
    size_t at = i;
    if (step->out.space == SPACE_CACHE) {
        const size_t position = (size_t)row->token->first_position + row->token->place;
        at = step->kind == STEP_KEEP_KEYS ? i * row->positions + position
                                          : position * step->count + i;
    }
    integer_store(row->out, step->out.bytes, at, element_of(row, i));
}

// ---- Steps with terms: parts are found, joined in any order, and finished ----

SCALAR bool step_has_terms(const Step *step) {
    return step->kind >= STEP_SUM;
}

// The part of a maximum is its value, with the complement of its place below that.
#define NO_MAXIMUM (-((int128)1 << 100))

SCALAR int128 parts_join(const Step *step, int128 left, int128 right) {
    return step->kind == STEP_SUM ? wrapped_sum(left, right) : left > right ? left : right;
}

// Of the terms first, first + stride, ... of element i.
SCALAR int128 step_part(const StepRow *row, uint32_t i, uint32_t first, uint32_t stride) {
    const Step *step = row->step;
    int128 part = step->kind == STEP_SUM ? 0 : NO_MAXIMUM;
    for (uint32_t j = first; j < step->terms; j += stride) {
        const int128 a = term_or(row, 0, i, j, 0), b = term_or(row, 1, i, j, 1);
        if (step->kind == STEP_SUM) {
            part = wrapped_sum(part, wrapped_product(a, b));
            continue;
        }
        const int128 ranked = (int128)((uint128)hinted(row, a) << LG_MAX_TERMS | (uint32_t)~j);
        if (must(row, b == 0 || b == 1, MISFIT_MASK) && b)
            part = parts_join(step, part, ranked);
    }
    return part;
}

SCALAR void step_finish(const StepRow *row, uint32_t i, int128 part) {
    const Step *step = row->step;
    if (step->kind != STEP_SUM)
        part = !must(row, part != NO_MAXIMUM, MISFIT_UNMASKED) ? 0
               : step->kind == STEP_ARGMAX                     ? (uint32_t)~part
                                                               : part >> LG_MAX_TERMS;
    integer_store(row->out, step->out.bytes, i, part);
}
