// One element of each operation on layers in kernels/fractions.h.
#pragma once

#include "kernels/fractions.h"

typedef struct {
    Ext p, q;
} Fraction;

SCALAR Fraction fraction_add(Fraction a, Fraction b) {
    ExtSum numerator = ext_sum_of(ext_of(0));
    ext_sum_add_product(&numerator, a.p, b.q);
    ext_sum_add_product(&numerator, b.p, a.q);
    const Fraction sum = {ext_sum_reduce(numerator), ext_mul(a.q, b.q)};
    return sum;
}

SCALAR Fraction fraction_line(Fraction at_zero, Fraction at_one, Ext r) {
    const Fraction at_r = {ext_line(at_zero.p, at_one.p, r), ext_line(at_zero.q, at_one.q, r)};
    return at_r;
}

// The denominator lies `apart` elements after the numerator.
SCALAR Fraction fraction_load(const Ext *numerator, size_t apart) {
    const Fraction fraction = {numerator[0], numerator[apart]};
    return fraction;
}

SCALAR void fraction_store(Ext *numerator, size_t apart, Fraction fraction) {
    numerator[0] = fraction.p;
    numerator[apart] = fraction.q;
}

SCALAR void add_fractions_at(const AddFractionsJob *job, size_t i) {
    const size_t width = pow2(job->lg_width);
    const Ext *left = job->children + i + (i & ~(width - 1));
    fraction_store(job->parents + i, job->count,
                   fraction_add(fraction_load(left, 2 * job->count),
                                fraction_load(left + width, 2 * job->count)));
}

SCALAR void eq_tables_at(const EqTablesJob *job, size_t i) {
    Ext product = job->scale;
    for (unsigned bit = 0; i >> bit > 1; bit++) {
        const Ext z = job->coordinates[bit];
        product = ext_mul(product, i >> bit & 1 ? z : ext_sub(ext_of(1), z));
    }
    job->out[i] = product;
}

// What a pass does, as constants, so that each kind compiles on its own.
typedef struct {
    bool fold, mixes;
} FractionKind;

// Of one of the two elements, or ends, that make pair i of a round.
SCALAR Ext *layer_place(const FractionPassJob *job, size_t tree, size_t half, size_t end,
                        size_t i) {
    return job->layer + (2 * tree + half) * job->stride + end * job->pass.count + i;
}

SCALAR size_t layer_numerators(const FractionPassJob *job) {
    return 2 * job->trees * job->stride;
}

// Mixes and stores one end's two halves, as they stand after the fold.
SCALAR void finish_end(const FractionPassJob *job, FractionKind kind, size_t tree, size_t end,
                       size_t i, Fraction halves[2]) {
    if (!kind.fold)
        return;
    if (kind.mixes)
        halves[1].p = ext_mul_add(halves[1].q, job->lambda, halves[1].p);
    UNROLL
    for (size_t half = 0; half < 2; half++)
        fraction_store(layer_place(job, tree, half, end, i), layer_numerators(job), halves[half]);
}

// sum += weight (p0 q1 + m q0).
SCALAR void add_crossed(Ext *sum, Ext weight, const Fraction halves[2]) {
    ExtSum crossed = ext_sum_of(ext_of(0));
    ext_sum_add_product(&crossed, halves[0].p, halves[1].q);
    ext_sum_add_product(&crossed, halves[1].p, halves[0].q);
    *sum = ext_mul_add(ext_sum_reduce(crossed), weight, *sum);
}

// Adds `weight` x a pair, whose ends are finished, to the sums at 0 and at infinity.
SCALAR void add_pair(const FractionPassJob *job, FractionKind kind, Fraction ends[2][2], Ext weight,
                     Ext sums[2]) {
    Fraction rises[2];
    UNROLL
    for (size_t half = 0; half < 2; half++) {
        rises[half].p = ext_sub(ends[1][half].p, ends[0][half].p);
        rises[half].q = ext_sub(ends[1][half].q, ends[0][half].q);
    }
    if (kind.mixes && !kind.fold)
        rises[1].p = ext_mul_add(rises[1].q, job->lambda, rises[1].p);
    else
        add_crossed(&sums[0], weight, ends[0]);
    add_crossed(&sums[1], weight, rises);
}

SCALAR void fraction_step(const FractionPassJob *job, FractionKind kind, size_t tree, size_t i,
                          Ext weight, Ext sums[2]) {
    Fraction ends[2][2];
    UNROLL
    for (size_t end = 0; end < 2; end++) {
        if (end == 1 && !job->pass.evaluate)
            return;
        UNROLL
        for (size_t half = 0; half < 2; half++) {
            const Ext *at = layer_place(job, tree, half, end, i);
            ends[end][half] = fraction_load(at, layer_numerators(job));
            if (kind.fold)
                ends[end][half] = fraction_line(
                    ends[end][half],
                    fraction_load(at + pass_half(&job->pass), layer_numerators(job)), job->pass.r);
        }
        finish_end(job, kind, tree, end, i, ends[end]);
    }
    add_pair(job, kind, ends, weight, sums);
}
