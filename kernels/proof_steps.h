// One element of each operation in kernels/proof.h.
#pragma once

#include "kernels/proof.h"

SCALAR void weigh_at(const WeighJob *job, size_t i) {
    const ClaimTerm *term = &job->weights;
    const size_t at = (i << job->lg_ranks | job->rank) >> job->lg_below;
    const size_t row = at >> term->shift, column = at & (pow2(term->shift) - 1);
    if (i >= job->length ||
        (term->columns && (row >= term->row_count || column >= term->column_count))) {
        job->out[i] = ext_of(0);
        return;
    }
    Ext weight = term->columns ? term->columns[column] : job->scale;
    if (term->rows)
        weight = ext_mul(weight, term->rows[row]);
    job->out[i] = !job->source.data ? weight
                  : job->source.type == VALUES_EXT
                      ? ext_mul(values_load_ext(job->source, i), weight)
                      : ext_scale(weight, values_load_field(job->source, i));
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

// A block of s words is the polynomial modulo x^s - z^s, whose values lie at z times the roots of
// order s. So word j of a block is word j of that remainder, by Horner's rule in z^s, times z^j.
enum { REMAINDER_GROUP = 8 }; // of terms that share a reduction

// What the words of one block of a row have in common.
typedef struct {
    uint64_t z, powers[REMAINDER_GROUP + 1]; // the powers of z^s
    const uint64_t *words;
    uint64_t *out;
} BlockRemainder;

// For the block that holds word i.
SCALAR BlockRemainder block_remainder_of(const BlockRemaindersJob *job, size_t i) {
    const TakeBlocksJob *take = &job->take;
    const size_t row = i / take->columns, slot = (i - row * take->columns) >> take->lg_block;
    const size_t block = take->blocks[slot], size = pow2(take->lg_block);
    BlockRemainder remainder = {gl_pow(job->root, bit_reverse(block, job->depth)),
                                {1},
                                take->matrix + row * take->stride +
                                    (block >> job->levels << job->levels) * size,
                                take->out + row * take->out_stride + slot * size};
    const uint64_t step = gl_pow(remainder.z, size);
    UNROLL
    for (size_t k = 0; k < REMAINDER_GROUP; k++)
        remainder.powers[k + 1] = gl_mul(remainder.powers[k], step);
    return remainder;
}

// Without its factor z^j.
SCALAR uint64_t block_remainder_word(const BlockRemaindersJob *job, const BlockRemainder *remainder,
                                     size_t j) {
    const uint64_t *words = remainder->words + j;
    uint64_t sum = 0;
    for (size_t group = div_ceil(pow2(job->levels), REMAINDER_GROUP); group-- > 0;) {
        GlSum next = {0};
        gl_sum_add_product(&next, sum, remainder->powers[REMAINDER_GROUP]);
        UNROLL
        for (size_t k = 0, part = group * REMAINDER_GROUP; k < REMAINDER_GROUP; k++, part++)
            gl_sum_add_product(&next,
                               part < pow2(job->levels) ? words[part << job->take.lg_block] : 0,
                               remainder->powers[k]);
        sum = gl_sum_reduce(next);
    }
    return sum;
}

SCALAR void block_remainders_at(const BlockRemaindersJob *job, size_t i) {
    const BlockRemainder remainder = block_remainder_of(job, i);
    const size_t j = i & (pow2(job->take.lg_block) - 1);
    remainder.out[j] = gl_mul(block_remainder_word(job, &remainder, j), gl_pow(remainder.z, j));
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

// Element i of a table as it stands after the pass's fold.
SCALAR Ext product_element(const ProductPassJob *job, bool fold, Ext *table, size_t i) {
    const Ext value = i < job->length ? table[i] : ext_of(0);
    if (!fold)
        return value;
    const size_t upper = i + pass_half(&job->pass);
    return table[i] = ext_line(value, upper < job->length ? table[upper] : ext_of(0), job->pass.r);
}

// `at_one` is the job's, as a constant.
SCALAR void product_step(const ProductPassJob *job, bool at_one, size_t i, ExtSum sums[3]) {
    const bool fold = !at_one && job->pass.fold;
    const Ext a0 = product_element(job, fold, job->a, i),
              b0 = product_element(job, fold, job->b, i);
    if (!job->pass.evaluate)
        return;
    const Ext a1 = product_element(job, fold, job->a, i + job->pass.count);
    const Ext b1 = product_element(job, fold, job->b, i + job->pass.count);
    ext_sum_add_product(&sums[0], a0, b0);
    ext_sum_add_product(&sums[1], ext_sub(a1, a0), ext_sub(b1, b0));
    if (at_one)
        ext_sum_add_product(&sums[2], a1, b1);
}
