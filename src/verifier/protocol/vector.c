#include "verifier/protocol/vector.h"

#include <string.h>

Vector *vector_new(Arena *arena, size_t count) {
    Vector *vector = arena_alloc(arena, 1, sizeof *vector + count * sizeof *vector->values);
    *vector = (Vector){.count = count, .values = (Ext *)(vector + 1), .arena = arena};
    return vector;
}

Vector *vector_product(Arena *arena, Vector *a, Vector *b) {
    const Vector product = {.count = a->count,
                            .left = a,
                            .right = b,
                            .mask = SIZE_MAX,
                            .depth = 1 + (a->depth > b->depth ? a->depth : b->depth),
                            .arena = arena};
    return arena_copy(arena, &product, sizeof product);
}

Vector *vector_outer(Arena *arena, Vector *left, Vector *right, size_t skip, size_t count) {
    Vector *outer = vector_product(arena, left, right);
    outer->count = count;
    outer->skip = skip;
    outer->shift = lg_ceil(right->count);
    outer->mask = pow2(outer->shift) - 1;
    return outer;
}

static bool is_outer(const Vector *vector) {
    return vector->left && vector->mask != SIZE_MAX;
}

static bool is_elementwise(const Vector *vector) {
    return vector->mask == SIZE_MAX && vector->shift == 0;
}

// In general it is 1 times the vector. Before the vector's start the index wraps round, which gives
// zeros as it does past the end.
Vector *vector_window(Arena *arena, Vector *vector, int64_t first, size_t count) {
    if (first == 0 && count == vector->count)
        return vector;
    if (is_outer(vector) && first >= 0 && (size_t)first + count <= vector->count)
        return vector_outer(arena, vector->left, vector->right, vector->skip + (size_t)first,
                            count);
    Vector *one = vector_new(arena, 1);
    one->values[0] = ext_of(1);
    Vector *window = vector_product(arena, one, vector);
    window->count = count;
    window->skip = (size_t)first;
    window->shift = 63;
    return window;
}

// Other products are multiplied out, or a verifier's copy would come to hold the values of every
// vector under it.
Vector *vector_keep(Arena *arena, Vector *vector, bool in_factors) {
    enum { LONG = 128 };
    if (vector->kept)
        return vector->kept;
    Vector *copy;
    if (is_outer(vector) || (in_factors && vector->left && vector->count > LONG)) {
        copy = vector_product(arena, vector_keep(arena, vector->left, in_factors),
                              vector_keep(arena, vector->right, in_factors));
        copy->count = vector->count;
        copy->skip = vector->skip;
        copy->mask = vector->mask;
        copy->shift = vector->shift;
    } else {
        copy = vector_new(arena, vector->count);
        memcpy(copy->values, vector_values(vector), vector->count * sizeof *copy->values);
    }
    return vector->kept = copy;
}

const Ext *vector_values(Vector *vector) {
    if (vector->values)
        return vector->values;
    const Ext *left = vector_values(vector->left), *right = vector_values(vector->right);
    vector->values = ARENA_ALLOC(vector->arena, Ext, vector->count);
    for (size_t i = 0, at = vector->skip; i < vector->count; i++, at++)
        if ((at & vector->mask) < vector->right->count)
            vector->values[i] = ext_mul(right[at & vector->mask], left[at >> vector->shift]);
    return vector->values;
}

// Consecutive elements of a vector: `factor` times these values.
typedef struct {
    Ext factor;
    const Ext *values;
    size_t count;
} Stretch;

static Stretch stretch_from(Vector *vector, size_t first) {
    const size_t rest = vector->count - first, at = vector->skip + first;
    if (!is_outer(vector) || !is_pow2(vector->right->count))
        return (Stretch){ext_of(1), vector_values(vector) + first, rest};
    return (Stretch){vector_values(vector->left)[at >> vector->shift],
                     vector_values(vector->right) + (at & vector->mask),
                     min_size(rest, vector->right->count - (at & vector->mask))};
}

static Ext add_stretches(Vector *vector) {
    Ext total = ext_of(0);
    for (size_t first = 0; first < vector->count;) {
        const Stretch stretch = stretch_from(vector, first);
        const bool is_right = vector->right && stretch.values == vector->right->values &&
                              stretch.count == vector->right->count;
        Ext sum = is_right ? vector_total(vector->right) : ext_of(0);
        for (size_t i = 0; !is_right && i < stretch.count; i++)
            sum = ext_add(sum, stretch.values[i]);
        total = ext_mul_add(sum, stretch.factor, total);
        first += stretch.count;
    }
    return total;
}

Ext vector_total(Vector *vector) {
    if (!vector->has_total)
        vector->total = is_elementwise(vector) ? vector_dot(vector->left, vector->right)
                                               : add_stretches(vector);
    vector->has_total = true;
    return vector->total;
}

// A stretch from `first` on adds its factor times (first x its sum + its own moment). In an outer
// product nearly all stretches have the same values, whose two sums are then taken once.
Ext vector_moment(Vector *vector) {
    Stretch summed = {0};
    Ext total = ext_of(0), sum = ext_of(0), moment = ext_of(0);
    for (size_t first = 0; first < vector->count; first += summed.count) {
        const Stretch stretch = stretch_from(vector, first);
        if (first == 0 || stretch.values != summed.values || stretch.count != summed.count) {
            sum = moment = ext_of(0);
            for (size_t i = stretch.count; i-- > 0;) {
                moment = ext_add(moment, sum);
                sum = ext_add(sum, stretch.values[i]);
            }
        }
        summed = stretch;
        total = ext_mul_add(ext_add(ext_scale(sum, first), moment), stretch.factor, total);
    }
    return total;
}

typedef struct {
    const Ext *a, *b;
    size_t count;
    Ext value;
} KnownDot;

static Ext recall_dot(KnownDot *known, const Ext *a, const Ext *b, size_t count) {
    if (known->a != a || known->b != b || known->count != count) {
        ExtSum sum = {0};
        for (size_t i = 0; i < count; i++)
            ext_sum_add_product(&sum, a[i], b[i]);
        *known = (KnownDot){a, b, count, ext_sum_reduce(sum)};
    }
    return known->value;
}

// The stretches of two outer products overlap in the same two ways, over and over.
Ext vector_dot(Vector *a, Vector *b) {
    KnownDot known[2] = {0};
    ExtSum sum = {0};
    for (size_t first = 0, turn = 0; first < a->count; turn ^= 1) {
        const Stretch x = stretch_from(a, first), y = stretch_from(b, first);
        const size_t count = min_size(x.count, y.count);
        ext_sum_add_product(&sum, ext_mul(x.factor, y.factor),
                            recall_dot(&known[turn], x.values, y.values, count));
        first += count;
    }
    return ext_sum_reduce(sum);
}

Ext vector_apply(Vector *vector, const int64_t *values) {
    ExtSum total = {0};
    for (size_t first = 0; first < vector->count;) {
        const Stretch stretch = stretch_from(vector, first);
        ExtSum sum = {0};
        for (size_t i = 0; i < stretch.count; i++)
            ext_sum_add_scaled(&sum, stretch.values[i], gl_from_signed(values[first + i]));
        ext_sum_add_product(&total, ext_sum_reduce(sum), stretch.factor);
        first += stretch.count;
    }
    return ext_sum_reduce(total);
}
