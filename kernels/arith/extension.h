// The cubic extension F[x]/(x^3 - 2) of Goldilocks, from which all challenges are drawn.
#pragma once

#include "kernels/arith/goldilocks.h"

enum { EXT_DEGREE = 3 };

typedef struct {
    uint64_t c[EXT_DEGREE]; // of 1, x and x^2
} Ext;

SCALAR Ext ext_of(uint64_t base) {
    const Ext a = {{base, 0, 0}};
    return a;
}

SCALAR Ext ext_of_signed(int64_t value) {
    return ext_of(gl_from_signed(value));
}

SCALAR bool ext_is_zero(Ext a) {
    return (a.c[0] | a.c[1] | a.c[2]) == 0;
}

SCALAR Ext ext_add(Ext a, Ext b) {
    const Ext sum = {{gl_add(a.c[0], b.c[0]), gl_add(a.c[1], b.c[1]), gl_add(a.c[2], b.c[2])}};
    return sum;
}

SCALAR Ext ext_sub(Ext a, Ext b) {
    const Ext gap = {{gl_sub(a.c[0], b.c[0]), gl_sub(a.c[1], b.c[1]), gl_sub(a.c[2], b.c[2])}};
    return gap;
}

SCALAR Ext ext_neg(Ext a) {
    return ext_sub(ext_of(0), a);
}

SCALAR Ext ext_scale(Ext a, uint64_t base) {
    const Ext scaled = {{gl_mul(a.c[0], base), gl_mul(a.c[1], base), gl_mul(a.c[2], base)}};
    return scaled;
}

SCALAR Ext ext_times_x(Ext a) {
    const Ext shifted = {{gl_add(a.c[2], a.c[2]), a.c[0], a.c[1]}};
    return shifted;
}

// The weights on an element's three words that multiply it by `factor`.
SCALAR void ext_lane_weights(Ext factor, Ext weights[EXT_DEGREE]) {
    for (int lane = 0; lane < EXT_DEGREE; lane++, factor = ext_times_x(factor))
        weights[lane] = factor;
}

// A sum of fewer than 2^29 products, not yet reduced.
typedef struct {
    GlSum c[EXT_DEGREE];
} ExtSum;

SCALAR ExtSum ext_sum_of(Ext start) {
    const ExtSum sum = {{{start.c[0], 0, 0}, {start.c[1], 0, 0}, {start.c[2], 0, 0}}};
    return sum;
}

SCALAR void ext_sum_add_scaled(ExtSum *sum, Ext a, uint64_t base) {
    UNROLL
    for (int i = 0; i < EXT_DEGREE; i++)
        gl_sum_add_product(&sum->c[i], a.c[i], base);
}

// For a sum that has had no other kind of product.
SCALAR void ext_sum_add_narrow(ExtSum *sum, Ext a, uint32_t base) {
    UNROLL
    for (int i = 0; i < EXT_DEGREE; i++)
        gl_sum_add_narrow(&sum->c[i], a.c[i], base);
}

// Work on `b` alone is hoisted out of loops, so pass the operand that stays the same there.
SCALAR void ext_sum_add_product(ExtSum *sum, Ext a, Ext b) {
    const Ext bx = ext_times_x(b);
    ext_sum_add_scaled(sum, b, a.c[0]);
    ext_sum_add_scaled(sum, bx, a.c[1]);
    ext_sum_add_scaled(sum, ext_times_x(bx), a.c[2]);
}

SCALAR Ext ext_sum_reduce(ExtSum sum) {
    const Ext a = {{gl_sum_reduce(sum.c[0]), gl_sum_reduce(sum.c[1]), gl_sum_reduce(sum.c[2])}};
    return a;
}

// a b + addend.
SCALAR Ext ext_mul_add(Ext a, Ext b, Ext addend) {
    ExtSum sum = ext_sum_of(addend);
    ext_sum_add_product(&sum, a, b);
    return ext_sum_reduce(sum);
}

SCALAR Ext ext_mul(Ext a, Ext b) {
    return ext_mul_add(a, b, ext_of(0));
}

// The line through `at_zero` and `at_one`, at r.
SCALAR Ext ext_line(Ext at_zero, Ext at_one, Ext r) {
    return ext_mul_add(ext_sub(at_one, at_zero), r, at_zero);
}

// Zero for zero. The adjugate times `a` is the norm, which lies in the base field.
SCALAR Ext ext_inverse(Ext a) {
    const uint64_t twice_c2 = gl_add(a.c[2], a.c[2]);
    const Ext adjugate = {{gl_sub(gl_mul(a.c[0], a.c[0]), gl_mul(a.c[1], twice_c2)),
                           gl_sub(gl_mul(a.c[2], twice_c2), gl_mul(a.c[0], a.c[1])),
                           gl_sub(gl_mul(a.c[1], a.c[1]), gl_mul(a.c[0], a.c[2]))}};
    return ext_scale(adjugate, gl_inverse(ext_mul(a, adjugate).c[0]));
}

// A sum of fewer than 2^32 elements, kept as plain integer sums of their 32-bit halves, so that
// threads and ranks may add to it in any order. Start from zeros.
typedef struct {
    uint64_t halves[2 * EXT_DEGREE];
} Tally;

SCALAR void tally_add(Tally *tally, Ext a) {
    UNROLL
    for (size_t i = 0; i < EXT_DEGREE; i++) {
        tally->halves[2 * i] += a.c[i] & UINT32_MAX;
        tally->halves[2 * i + 1] += a.c[i] >> 32;
    }
}

SCALAR Ext tally_total(const Tally *tally) {
    Ext total;
    for (size_t i = 0; i < EXT_DEGREE; i++)
        total.c[i] = gl_add(gl_canonical(tally->halves[2 * i]),
                            gl_mul(tally->halves[2 * i + 1], 1ULL << 32));
    return total;
}
