// Vectors of weights. Most are products of shorter ones, and stay so until their values are asked
// for: the verifier takes inner products of the factors, and the prover multiplies on the device.
#pragma once

#include "base/memory.h"
#include "kernels/arith/extension.h"

typedef struct Vector {
    size_t count;
    Ext *values; // NULL in a product, until `vector_values`
    // Element i of a product is left[(skip + i) >> shift] x right[(skip + i) & mask], or zero past
    // the end of `right`.
    struct Vector *left, *right;
    size_t skip, mask;
    unsigned shift;
    int depth; // of products resting on products

    Arena *arena;
    struct Vector *kept; // its copy, once it has one
    bool has_total;
    Ext total;
    Ext *on_device; // the prover's copy, while it has one
} Vector;

// Zeros, for the caller to fill.
Vector *vector_new(Arena *arena, size_t count);
// Element by element.
Vector *vector_product(Arena *arena, Vector *a, Vector *b);
// `count` elements, from `skip` on, of the outer product, with `right` padded to a power of two.
Vector *vector_outer(Arena *arena, Vector *left, Vector *right, size_t skip, size_t count);
// `count` elements from `first` on, which are zero outside the vector.
Vector *vector_window(Arena *arena, Vector *vector, int64_t first, size_t count);
// A copy in a longer-lived arena. Copies share what their originals share. With `in_factors`, a
// long product of any kind stays one, for a prover, which never multiplies it out on the host.
Vector *vector_keep(Arena *arena, Vector *vector, bool in_factors);

const Ext *vector_values(Vector *vector);
Ext vector_total(Vector *vector);
// The sum of i times element i.
Ext vector_moment(Vector *vector);
// Of vectors of one length.
Ext vector_dot(Vector *a, Vector *b);
// The weighted sum of `count` integers.
Ext vector_apply(Vector *vector, const int64_t *values);
