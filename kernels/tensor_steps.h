// One element of each operation in kernels/tensor.h.
#pragma once

#include "kernels/tensor.h"

// The source's position for one of the view's, or -1 if there is none. Source axis `skipped` is
// left to the caller, unless it is -1.
SCALAR int64_t view_source(const ViewJob *job, size_t position, int skipped) {
    int64_t from = 0;
    for (int s = 0; s < job->source_axes; s++) {
        if (s == skipped)
            continue;
        int64_t at = job->axes[s].offset;
        for (int a = 0; a < job->shard.axes; a++)
            if (job->drives[a] == s)
                at += job->steps[a] * (int64_t)shard_coordinate(&job->shard, position, a);
        if (job->axes[s].index)
            at = at >= 0 && at < job->axes[s].index_count ? job->axes[s].index[at] : -1;
        if (at < 0 || at >= job->axes[s].size)
            return -1;
        from += at * job->axes[s].stride;
    }
    return from;
}

SCALAR int64_t view_load(const ViewJob *job, int64_t from) {
    return values_load(job->source, ((size_t)from - job->source_skipped) >> job->source_lg_ranks);
}

// Elements i, i + step, ... of the share, `count` of them, which differ only on the last axis. What
// the other axes give is then found once.
SCALAR void view_run(const ViewJob *job, size_t i, size_t step, size_t count) {
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): it is a small number, and -1 for none
    const int last = job->shard.axes - 1, s = job->drives[last];
    const size_t position = shard_position(&job->shard, i);
    const int64_t row = shard_contains(&job->shard, position) ? view_source(job, position, s) : -1;
    size_t column = shard_coordinate(&job->shard, position, last);
    const size_t column_step = step << job->shard.lg_ranks;
    int64_t at = s < 0 ? 0 : job->axes[s].offset;
    for (int a = 0; a <= last && s >= 0; a++)
        if (job->drives[a] == s)
            at += job->steps[a] * (int64_t)shard_coordinate(&job->shard, position, a);
    const int64_t at_step = s < 0 ? 0 : job->steps[last] * (int64_t)column_step;
    const int64_t size = s < 0 ? 1 : job->axes[s].size, stride = s < 0 ? 0 : job->axes[s].stride;
    const int32_t *index = s < 0 ? NULL : job->axes[s].index;
    for (size_t k = 0; k < count; k++, i += step, column += column_step, at += at_step) {
        const int64_t from = !index                                     ? at
                             : at >= 0 && at < job->axes[s].index_count ? index[at]
                                                                        : -1;
        const bool exists = row >= 0 && column < job->shard.dims[last] && from >= 0 && from < size;
        values_store(job->out, i, exists ? view_load(job, row + from * stride) : 0);
    }
}

// How many elements of the share in a row differ only on the last axis: a power of two, or all.
SCALAR size_t view_row_length(const ViewJob *job) {
    const Shard *shard = &job->shard;
    return shard->axes == 1 ? job->count
                            : max_size(1, pow2(shard->shifts[shard->axes - 2]) >> shard->lg_ranks);
}

SCALAR void compact_at(const CompactJob *job, size_t i) {
    size_t position = 0, rest = i;
    for (int axis = job->shard.axes - 1; axis >= 0; axis--) {
        position |= rest % job->shard.dims[axis] << job->shard.shifts[axis];
        rest /= job->shard.dims[axis];
    }
    values_store(job->out, i, values_load(job->source, position));
}

SCALAR void expand_at(const ExpandJob *job, size_t i) {
    const Shard *shard = &job->shard;
    const size_t run = i / job->run_length;
    const size_t position = job->first + run + ((i - run * job->run_length) << shard->lg_ranks);
    size_t element = 0;
    for (int axis = 0; axis < shard->axes; axis++)
        element = element * shard->dims[axis] + shard_coordinate(shard, position, axis);
    values_store(job->out, i,
                 shard_contains(shard, position) ? values_load(job->dense, element - job->skipped)
                                                 : 0);
}

SCALAR int64_t floor_root(int64_t square) {
    uint64_t root = 0;
    for (uint64_t bit = 1ULL << 31; bit && square > 0; bit >>= 1)
        if ((root | bit) * (root | bit) <= (uint64_t)square)
            root |= bit;
    return (int64_t)root;
}

SCALAR int64_t pair_value(PairOperation operation, int64_t a, int64_t b) {
    switch (operation) {
    case PAIR_PRODUCT:
        return (int64_t)((uint64_t)a * (uint64_t)b);
    case PAIR_QUOTIENT:
        return b > 0 ? a / b - (a % b < 0) : 0;
    case PAIR_ROOT:
        return floor_root(a);
    case PAIR_GREATER:
        return a > b ? a : b;
    default:
        return a < b;
    }
}

SCALAR void pairwise_at(const PairwiseJob *job, size_t i) {
    values_store(job->out, i,
                 pair_value(job->operation, values_load(job->a, i), values_load(job->b, i)));
}

typedef struct {
    int64_t value, where;
} Greatest;

SCALAR Greatest greater(Greatest a, Greatest b) {
    return b.value > a.value || (b.value == a.value && b.where < a.where) ? b : a;
}

// Over the coordinates first, first + step, ... of the axis; zeros on padding.
SCALAR Greatest maximum_part(const MaximumJob *job, size_t i, size_t first, size_t step) {
    const size_t position = shard_position(&job->shard, i);
    const bool inside = shard_contains(&job->shard, position);
    size_t line = 0;
    for (int axis = 0; axis < job->shard.axes; axis++)
        line |= shard_coordinate(&job->shard, position, axis) << job->source_shifts[axis];
    Greatest best = {inside ? INT64_MIN : 0, inside ? INT64_MAX : 0};
    for (size_t k = first; inside && k < job->length; k += step) {
        const size_t from = line | k << job->source_shifts[job->axis];
        const Greatest next = {values_load(job->source, from >> job->source_lg_ranks), (int64_t)k};
        best = greater(best, next);
    }
    return best;
}

SCALAR void maximum_store(const MaximumJob *job, size_t i, Greatest best) {
    values_store(job->out, i, job->position ? best.where : best.value);
}

SCALAR void misfit_note(Misfit misfit, size_t position) {
    if (!misfit.record)
        return;
    const uint64_t entry = ~(misfit.tag | position);
#ifdef __CUDA_ARCH__
    atomicMax((unsigned long long *)misfit.record, entry);
#else
    uint64_t seen = 0;
    while (seen < entry && !__atomic_compare_exchange_n(misfit.record, &seen, entry, true,
                                                        __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
#endif
}

// What the terms of a sum are added to.
SCALAR uint64_t linear_start(const LinearJob *job, size_t i) {
    return job->constant && shard_contains(&job->shard, shard_position(&job->shard, i))
               ? (uint64_t)job->constant
               : 0;
}

SCALAR void digit_store(const Digit *digit, const Shard *shard, size_t i, uint64_t number) {
    const int64_t value = (int64_t)number >> digit->shift & digit->mask;
    if (value < digit->low || value > digit->high)
        misfit_note(digit->misfit, shard_position(shard, i));
    values_store(digit->out, i, value);
}

SCALAR void linear_at(const LinearJob *job, size_t i) {
    uint64_t sum = linear_start(job, i);
    for (int t = 0; t < job->term_count; t++)
        sum += (uint64_t)job->coefficients[t] * (uint64_t)values_load(job->terms[t], i);
    if (job->out.data)
        values_store(job->out, i, (int64_t)sum);
    for (int d = 0; d < job->digit_count; d++)
        digit_store(&job->digits[d], &job->shard, i, sum);
}

SCALAR void table_at(const TableJob *job, size_t i) {
    const size_t position = shard_position(&job->shard, i);
    int64_t value = 0;
    if (shard_contains(&job->shard, position)) {
        const size_t x = position & (pow2(job->lg_keys) - 1), column = position >> job->lg_keys;
        const int64_t key = values_load(job->keys, x >> job->keys_lg_ranks);
        if (key >= 0 && key < job->rows)
            value = values_load(job->table, (size_t)key << job->lg_columns | column);
        else
            misfit_note(job->misfit, position);
    }
    values_store(job->out, i, value);
}

SCALAR void restride_element(const RestrideJob *job, size_t i, size_t j, size_t k) {
    const size_t to = i * job->to_strides[0] + j * job->to_strides[1] + k * job->to_strides[2];
    const size_t from =
        i * job->from_strides[0] + j * job->from_strides[1] + k * job->from_strides[2];
    const size_t words = job->element_bytes / sizeof(uint64_t);
    if (job->element_bytes == sizeof(uint16_t))
        ((uint16_t *)job->to)[to] = ((const uint16_t *)job->from)[from];
    else if (words == 0)
        ((uint32_t *)job->to)[to] = ((const uint32_t *)job->from)[from];
    for (size_t word = 0; word < words; word++)
        ((uint64_t *)job->to)[to * words + word] =
            ((const uint64_t *)job->from)[from * words + word];
}

SCALAR void sum_blocks_at(const SumBlocksJob *job, size_t i) {
    if (job->out.type == VALUES_EXT) {
        Ext sum = ext_of(0);
        for (size_t b = 0; b < job->block_count; b++)
            sum = ext_add(sum, values_load_ext(job->blocks, b * job->count + i));
        ((Ext *)job->out.data)[i] = sum;
    } else {
        uint64_t sum = 0;
        for (size_t b = 0; b < job->block_count; b++)
            sum += (uint64_t)values_load(job->blocks, b * job->count + i);
        values_store(job->out, i, (int64_t)sum);
    }
}

// The row that element i, which is `key`, counts for, less `first`, if that is under `count`; else
// -1.
SCALAR int64_t counted_row(const LookupKeys *lookup, size_t i, int64_t key, int64_t first,
                           int64_t count) {
    const uint64_t row = (uint64_t)key + (uint64_t)(lookup->offset - first);
    const bool counts =
        row < (uint64_t)count &&
        (!lookup->padded || shard_contains(&lookup->shard, shard_position(&lookup->shard, i)));
    return counts ? (int64_t)row : -1;
}

SCALAR Values matrix_from(const Matrix *matrix, size_t batch, size_t row, size_t column) {
    return values_from(matrix->values, batch * matrix->batch_stride + row * matrix->row_stride +
                                           column * matrix->column_stride);
}

// Whether both operands fit 32 bits, and so have values within their bounds.
SCALAR bool matmul_is_narrow(const MatmulJob *job) {
    return job->a.values.type != VALUES_INT64 && job->b.values.type != VALUES_INT64;
}
