// One element of each operation in kernels/proof.h.
#pragma once

#include "kernels/proof.h"

// The scale times the vectors of the first `axes` axes.
SCALAR Ext leading_weight(const AxisForm *weights, size_t position, int axes) {
    Ext weight = weights->scale;
    for (int axis = 0; axis < axes; axis++) {
        const size_t at = shard_coordinate(&weights->shard, position, axis);
        if (at >= weights->shard.dims[axis])
            return ext_of(0);
        if (weights->axes[axis])
            weight = ext_mul(weights->axes[axis][at], weight);
    }
    return weight;
}

SCALAR void weigh_at(const WeighJob *job, size_t i) {
    const Shard *shard = &job->weights.shard;
    const Ext weight = leading_weight(&job->weights, shard_position(shard, i), shard->axes);
    job->out[i] = job->multiplies ? ext_mul(job->out[i], weight) : weight;
}

SCALAR void add_scaled_at(const AddScaledJob *job, size_t i) {
    ExtSum sum = ext_sum_of(job->out[i]);
    if (job->source.type == VALUES_EXT)
        ext_sum_add_product(&sum, values_load_ext(job->source, i), job->factor);
    else
        ext_sum_add_scaled(&sum, job->factor, values_load_field(job->source, i));
    job->out[i] = ext_sum_reduce(sum);
}

SCALAR void spread_at(const SpreadJob *job, size_t i) {
    const size_t lanes = job->table.type == VALUES_EXT ? EXT_DEGREE : 1;
    uint64_t *to = job->matrix + (i >> job->lg_columns) * lanes * job->stride +
                   (i & (pow2(job->lg_columns) - 1));
    const Ext value = i < job->length ? values_load_ext(job->table, i) : ext_of(0);
    UNROLL
    for (size_t lane = 0; lane < EXT_DEGREE; lane++)
        if (lane < lanes)
            to[lane * job->stride] = value.c[lane];
}

// The first four canonical words of a block; it has fewer with probability under 2^-154.
SCALAR void random_store(const RandomJob *job, size_t group, size_t column, RandomBlock block) {
    size_t row = group * RANDOM_GROUP_ROWS;
    const size_t end = min_size(job->rows, row + RANDOM_GROUP_ROWS);
    UNROLL
    for (int word = 0; word < 8; word++)
        if (row < end && block.words[word] < GL_P)
            job->matrix[row++ * job->stride + column] = block.words[word];
}

SCALAR void random_at(const RandomJob *job, size_t i) {
    const size_t group = i / job->columns, column = i - group * job->columns;
    random_store(job, group, column,
                 chacha_block(&job->seed, job->first_stream + group,
                              (column << job->lg_ranks) + job->first));
}

SCALAR void leaves_at(const LeavesJob *job, size_t i) {
    const size_t position = shard_position(&job->shard, i);
    Leaf leaf = {0, 0, 0};
    if (shard_contains(&job->shard, position)) {
        const int64_t key = job->keys.data ? values_load(job->keys, i) : (int64_t)position;
        leaf.numerator = job->keys.data ? 1 : -job->counts[i];
        leaf.key = job->own_bases ? 0 : (int32_t)key;
        leaf.base = job->base + (job->own_bases ? (uint32_t)i : 0);
        Ext *base = &job->out.bases[leaf.base];
        if (job->own_bases)
            *base = ext_sub(ext_sub(job->offset, ext_of_signed(key)), *base);
    }
    if (i == 0 && !job->own_bases)
        job->out.bases[job->base] = job->offset;
    job->out.leaves[i] = leaf;
}

SCALAR Ext leaf_denominator(Fractions fractions, size_t i) {
    Ext denominator = fractions.bases[fractions.leaves[i].base];
    denominator.c[0] = gl_sub(denominator.c[0], gl_from_signed(fractions.leaves[i].key));
    return denominator;
}

SCALAR void write_leaves_at(const WriteLeavesJob *job, size_t i) {
    job->layer[i] = ext_of_signed(job->from.leaves[i].numerator);
    job->layer[job->count + i] = leaf_denominator(job->from, i);
}

SCALAR void add_fractions_at(const AddFractionsJob *job, size_t i) {
    const size_t width = pow2(job->lg_width), at = i + (i & ~(width - 1));
    ExtSum numerator = ext_sum_of(ext_of(0));
    Ext q0, q1;
    if (job->children) {
        const Ext *p = job->children + at, *q = p + 2 * job->count;
        ext_sum_add_product(&numerator, p[0], q1 = q[width]);
        ext_sum_add_product(&numerator, p[width], q0 = q[0]);
    } else {
        const Leaf *p = job->leaves.leaves + at;
        q0 = leaf_denominator(job->leaves, at);
        q1 = leaf_denominator(job->leaves, at + width);
        ext_sum_add_scaled(&numerator, q1, gl_from_signed(p[0].numerator));
        ext_sum_add_scaled(&numerator, q0, gl_from_signed(p[width].numerator));
    }
    job->parents[i] = ext_sum_reduce(numerator);
    job->parents[job->count + i] = ext_mul(q0, q1);
}

SCALAR void multiply_vectors_at(const MultiplyVectorsJob *job, size_t i) {
    const VectorProduct *product = job->products;
    for (size_t count = job->product_count; count > 1; count -= count / 2)
        if (product[count / 2].first <= i)
            product += count / 2;
    const size_t at = product->skip + i - product->first;
    job->out[i] =
        (at & product->mask) < product->right_count
            ? ext_mul(product->right[at & product->mask], product->left[at >> product->shift])
            : ext_of(0);
}

SCALAR void place_at(const PlaceJob *job, size_t i) {
    for (size_t lane = 0; lane < EXT_DEGREE; lane++)
        job->matrix[lane * job->stride + job->places[i]] = job->values[i].c[lane];
}

SCALAR void take_blocks_at(const TakeBlocksJob *job, size_t i) {
    const size_t row = i / job->columns, column = i - row * job->columns;
    const size_t from = job->blocks[column >> job->lg_block] << job->lg_block |
                        (column & (pow2(job->lg_block) - 1));
    job->out[row * job->out_stride + column] = job->matrix[row * job->stride + from];
}

SCALAR void add_reversed_at(const AddReversedJob *job, size_t i) {
    const uint64_t *column = job->matrix + bit_reverse(job->first + i, job->lg_stride);
    const Ext value = {{column[0], column[pow2(job->lg_stride)], column[2 * pow2(job->lg_stride)]}};
    job->out[i] = ext_mul_add(job->out[i], job->factor, value);
}

// Output `index`'s sum over the free coordinates first, first + step, ...
SCALAR Ext bind_part(const BindJob *job, size_t index, size_t first, size_t step) {
    const size_t start =
        index / job->kept * job->batch_stride + index % job->kept * job->kept_stride;
    ExtSum sum = ext_sum_of(ext_of(0));
    UNROLL_BY_4
    for (size_t f = first; f < job->free; f += step)
        ext_sum_add_scaled(&sum, job->weights[f],
                           values_load_field(job->source, start + f * job->free_stride));
    return ext_sum_reduce(sum);
}

SCALAR void bind_store(const BindJob *job, size_t index, Ext sum) {
    job->out[index / job->kept * job->out_stride + index % job->kept] = sum;
}

// Of the tile that holds element `index` of the share.
SCALAR ClaimSpan span_at(const TableForm *weights, size_t index) {
    const ClaimSpan *span = weights->spans;
    for (size_t count = weights->span_count; count > 1; count -= count / 2)
        if (span[count / 2].first_tile <= index / CLAIM_TILE)
            span += count / 2;
    return *span;
}

// The weights of elements index, index + step, ..., which all lie in the span.
enum { CLAIM_RUN = 2 };
SCALAR void weights_of_run(const TableForm *weights, ClaimSpan span, size_t index, size_t step,
                           Ext out[CLAIM_RUN]) {
    ExtSum sums[CLAIM_RUN];
    UNROLL
    for (size_t k = 0; k < CLAIM_RUN; k++)
        sums[k] = ext_sum_of(ext_of(0));
    for (size_t t = span.first_term; t < span.end_term; t++) {
        const ClaimTerm term = weights->terms[t];
        UNROLL
        for (size_t k = 0; k < CLAIM_RUN; k++) {
            // Before the origin this wraps round, to a row past the last.
            const size_t at =
                ((index + k * step) << weights->lg_ranks | weights->rank) - term.origin;
            const size_t row = at >> term.shift, column = at & (pow2(term.shift) - 1);
            if (row < term.row_count && column < term.column_count)
                ext_sum_add_product(&sums[k], term.columns[column], term.rows[row]);
        }
    }
    UNROLL
    for (size_t k = 0; k < CLAIM_RUN; k++)
        out[k] = ext_sum_reduce(sums[k]);
}

// Elements i, i + step, ... of the result, which lie in one tile.
SCALAR void fold_parts_run(const FoldPartsJob *job, size_t i, size_t step) {
    Ext folded[CLAIM_RUN], weights[CLAIM_RUN];
    UNROLL
    for (size_t k = 0; k < CLAIM_RUN; k++)
        folded[k] = ext_of(0);
    for (size_t part = 0; part < job->weights.parts; part++) {
        const size_t index = part * job->weights.part_length + i;
        weights_of_run(&job->weights, span_at(&job->weights, index), index, step, weights);
        UNROLL
        for (size_t k = 0; k < CLAIM_RUN; k++)
            folded[k] = ext_mul_add(weights[k], job->factors[part], folded[k]);
    }
    UNROLL
    for (size_t k = 0; k < CLAIM_RUN; k++)
        if (i + k * step < job->weights.part_length)
            job->out[i + k * step] = folded[k];
}

// The distance between the two elements that a folding pass joins.
SCALAR size_t pass_half(const Pass *pass) {
    return pass->evaluate ? 2 * pass->count : pass->count;
}

// Element i of a table as it stands after the pass's fold.
SCALAR Ext product_element(const ProductPassJob *job, Ext *table, size_t i) {
    const Ext value = i < job->length ? table[i] : ext_of(0);
    if (!job->pass.fold)
        return value;
    const size_t upper = i + pass_half(&job->pass);
    return table[i] = ext_line(value, upper < job->length ? table[upper] : ext_of(0), job->pass.r);
}

SCALAR void product_step(const ProductPassJob *job, size_t i, ExtSum sums[2]) {
    const Ext a0 = product_element(job, job->a, i), b0 = product_element(job, job->b, i);
    if (!job->pass.evaluate)
        return;
    const Ext a1 = product_element(job, job->a, i + job->pass.count);
    const Ext b1 = product_element(job, job->b, i + job->pass.count);
    ext_sum_add_product(&sums[0], a0, b0);
    ext_sum_add_product(&sums[1], ext_sub(a1, a0), ext_sub(b1, b0));
}

// What a pass does, as constants, so that each kind compiles on its own.
typedef struct {
    bool from_leaves, fold, mixes;
} FractionKind;

SCALAR FractionKind fraction_kind(const FractionPassJob *job) {
    const FractionKind kind = {job->leaves.leaves != NULL, job->pass.fold, job->mixes};
    return kind;
}

// Element i of one half of a tree's numerators or denominators, after the pass's fold.
SCALAR Ext fraction_element(const FractionPassJob *job, FractionKind kind, bool is_denominator,
                            size_t half, size_t i) {
    const size_t distance = pass_half(&job->pass);
    if (!kind.from_leaves) {
        const Ext *at = job->layer + (half + is_denominator * 2 * job->trees) * job->stride + i;
        return kind.fold ? ext_line(*at, at[distance], job->pass.r) : *at;
    }
    const size_t at = (half * distance << kind.fold) + i;
    if (is_denominator) {
        const Ext low = leaf_denominator(job->leaves, at);
        return kind.fold ? ext_line(low, leaf_denominator(job->leaves, at + distance), job->pass.r)
                         : low;
    }
    const int64_t low = job->leaves.leaves[at].numerator;
    if (!kind.fold)
        return ext_of_signed(low);
    ExtSum sum = ext_sum_of(ext_of_signed(low));
    ext_sum_add_scaled(&sum, job->pass.r,
                       gl_from_signed(job->leaves.leaves[at + distance].numerator - low));
    return ext_sum_reduce(sum);
}

// Adds `weight` x pair i of a tree to the two sums.
SCALAR void fraction_step(const FractionPassJob *job, FractionKind kind, size_t tree, size_t i,
                          Ext weight, Ext sums[2]) {
    ExtSum values[2] = {ext_sum_of(ext_of(0)), ext_sum_of(ext_of(0))};
    Ext q1[2] = {{{0}}, {{0}}};
    UNROLL
    for (size_t side = 0; side < 2; side++) { // p0 q1, then m q0
        const size_t left_half = 2 * tree + side, right_half = 2 * tree + 1 - side;
        Ext left[2] = {{{0}}, {{0}}}, right[2] = {{{0}}, {{0}}};
        UNROLL
        for (size_t end = 0; end < 2; end++) {
            if (end == 1 && !job->pass.evaluate)
                continue;
            const size_t at = i + end * job->pass.count;
            left[end] = fraction_element(job, kind, false, left_half, at);
            right[end] = fraction_element(job, kind, true, right_half, at);
            if (side == 0)
                q1[end] = right[end];
            else if (kind.mixes)
                left[end] = ext_mul_add(q1[end], job->lambda, left[end]);
            if (kind.fold) {
                job->layer[left_half * job->stride + at] = left[end];
                job->layer[(right_half + 2 * job->trees) * job->stride + at] = right[end];
            }
        }
        ext_sum_add_product(&values[0], left[0], right[0]);
        ext_sum_add_product(&values[1], ext_sub(left[1], left[0]), ext_sub(right[1], right[0]));
    }
    sums[0] = ext_mul_add(ext_sum_reduce(values[0]), weight, sums[0]);
    sums[1] = ext_mul_add(ext_sum_reduce(values[1]), weight, sums[1]);
}
