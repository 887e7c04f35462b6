// Weights on a tensor's elements that factor by axis, so that they cost the sum of the axes' sizes.
#pragma once

#include "proof/circuit_parts.h"
#include "proof/shape.h"
#include "proof/vector.h"

// Element (i, j, ...) has the weight scale x axes[0][i] x axes[1][j] x ...; padding has none.
typedef struct {
    Ext scale;
    int rank;
    Vector *axes[TENSOR_MAX_RANK];
} Weights;

// A point of a multilinear extension. Coordinate b belongs to bit b of a position.
typedef struct {
    Ext coordinates[MAX_VARIABLES];
    Arena *arena; // for the vectors made from it, which are shared between weights
    struct KnownWindow *known;
} Point;

// out[i] = eq(coordinates, first + i), for first + count <= 2^bits.
void eq_window(Ext *out, const Ext *coordinates, unsigned bits, size_t first, size_t count);
// The same for the point's coordinates from `low_bit` on.
Vector *point_window(Point *point, unsigned low_bit, unsigned bits, size_t first, size_t count);
// eq(point, offset + position) for a tensor at `offset` in a table of 2^variables.
Weights point_weights(Point *point, unsigned variables, const Shape *shape, size_t offset);

Shape weights_shape(const Weights *weights);
Ext weights_total(const Weights *weights);
// The sum of their products with other weights of the same shape.
Ext weights_dot(const Weights *a, const Weights *b);
// The weighted sum of a dense array.
Ext weights_apply(const Weights *weights, const int64_t *values);
// The weights on a view's source that give the same sum as these on the view. They cover `rows` of
// its first axis, outside which the view must read nothing.
Weights weights_through_view(Arena *arena, const Weights *weights, const View *view,
                             const Shape *source, Rows rows);
