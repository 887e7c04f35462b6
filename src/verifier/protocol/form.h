// A linear form gives each element of a tensor a weight. The weights factor by axis, so a form
// costs the sum of the axes' sizes, and not their product.
#pragma once

#include "verifier/circuit/parts.h"
#include "verifier/circuit/shape.h"
#include "verifier/protocol/vector.h"

// Element (i, j, ...) has the weight scale x axes[0][i] x axes[1][j] x ...; padding has none.
typedef struct {
    Ext scale;
    int rank;
    Vector *axes[TENSOR_MAX_RANK];
} Form;

// A point of a multilinear extension. Coordinate b belongs to bit b of a position.
typedef struct {
    Ext coordinates[MAX_VARIABLES];
    Arena *arena; // for the vectors made from it, which are shared between forms
    struct KnownWindow *known;
} Point;

// out[i] = eq(coordinates, first + i), for first + count <= 2^bits.
void eq_window(Ext *out, const Ext *coordinates, unsigned bits, size_t first, size_t count);
// The same for the point's coordinates from `low_bit` on.
Vector *point_window(Point *point, unsigned low_bit, unsigned bits, size_t first, size_t count);
// eq(point, offset + position) for a tensor at `offset` in a table of 2^variables.
Form point_form(Point *point, unsigned variables, const Shape *shape, size_t offset);

Shape form_shape(const Form *form);
Ext form_total(const Form *form);
// The sum of the products of two forms' weights. They have the same shape.
Ext form_dot(const Form *a, const Form *b);
// The weighted sum of a dense array.
Ext form_apply(const Form *form, const int64_t *values);
// The form on a view's source that gives the same sum as this one on the view. It covers `rows` of
// its first axis, outside which the view must read nothing.
Form form_through_view(Arena *arena, const Form *form, const View *view, const Shape *source,
                       Rows rows);
