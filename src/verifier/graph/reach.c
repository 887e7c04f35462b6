#include "verifier/graph/reach.h"

#include <string.h>

#include "kernels/arith/scalar.h"

enum { OVERHEAD_ENTRIES = 64 }; // so that many tiny results count too

typedef int64_t Dims[REACH_AXES];

size_t reach_entries(const Reach *reach) {
    size_t count = 1;
    for (int axis = 0; axis < REACH_AXES; axis++)
        count *= (size_t)reach->dims[axis];
    return count;
}

static size_t entries_after(const Reach *reach, int axis) {
    size_t count = 1;
    while (++axis < REACH_AXES)
        count *= (size_t)reach->dims[axis];
    return count;
}

Reach reach_uniform(int32_t value) {
    static const int32_t values[] = {ALWAYS_ZERO, NO_TOKEN};
    Reach reach = {.at = &values[value - ALWAYS_ZERO]};
    for (int axis = 0; axis < REACH_AXES; axis++)
        reach.dims[axis] = 1;
    return reach;
}

// Entries for the caller to fill, or NULL once the space is exhausted.
static int32_t *allocate(ReachSpace *space, const Dims dims, Reach *reach) {
    double entries = 1;
    for (int axis = 0; axis < REACH_AXES; axis++)
        entries *= (double)dims[axis];
    space->exhausted |= entries + OVERHEAD_ENTRIES > (double)space->entries_left;
    *reach = reach_uniform(NO_TOKEN);
    if (space->exhausted)
        return NULL;
    space->entries_left -= (uint64_t)entries + OVERHEAD_ENTRIES;
    int32_t *at = ARENA_ALLOC(space->arena, int32_t, (size_t)entries);
    memcpy(reach->dims, dims, sizeof reach->dims);
    reach->at = at;
    return at;
}

// Drops, in place, every axis along which nothing changes.
static Reach compact(Reach reach, int32_t *at) {
    for (int axis = 0; axis < REACH_AXES; axis++) {
        const size_t inner = entries_after(&reach, axis), block = inner * (size_t)reach.dims[axis];
        const size_t blocks = reach_entries(&reach) / block;
        bool constant = block > inner;
        for (size_t b = 0; constant && b < blocks; b++)
            constant =
                !memcmp(at + b * block, at + b * block + inner, (block - inner) * sizeof *at);
        if (!constant)
            continue;
        for (size_t b = 1; b < blocks; b++)
            memmove(at + b * inner, at + b * block, inner * sizeof *at);
        reach.dims[axis] = 1;
    }
    return reach;
}

static void node_dims(const Node *node, Dims dims) {
    for (int axis = 0; axis < REACH_AXES; axis++)
        dims[axis] = node_dim_from_end(node, REACH_LAST_AXIS - axis);
}

Reach reach_of_tokens(ReachSpace *space, const Node *input) {
    Dims dims;
    node_dims(input, dims);
    Reach reach;
    int32_t *at = allocate(space, dims, &reach);
    for (size_t i = 0; at && i < node_elements(input); i++)
        at[i] = (int32_t)i;
    return reach;
}

Reach reach_of_constant(ReachSpace *space, const Node *constant) {
    Dims dims;
    node_dims(constant, dims);
    Reach reach;
    int32_t *at = allocate(space, dims, &reach);
    for (size_t i = 0, count = node_elements(constant); at && i < count; i++)
        at[i] = constant->values[i] ? NO_TOKEN : ALWAYS_ZERO;
    return at ? compact(reach, at) : reach;
}

// ---- Walks over two operands, each with a stride per axis of the result ----

typedef struct {
    const int32_t *at;
    size_t strides[REACH_AXES]; // 0 where it broadcasts
} Operand;

static Operand operand_of(const Reach *reach) {
    Operand operand = {.at = reach->at};
    for (int axis = 0; axis < REACH_AXES; axis++)
        operand.strides[axis] = reach->dims[axis] > 1 ? entries_after(reach, axis) : 0;
    return operand;
}

static int32_t later(int32_t a, int32_t b) {
    return a > b ? a : b;
}

typedef struct {
    const int64_t *dims;
    const size_t *a_strides, *b_strides;
    bool is_product;
    int last_axis; // that is longer than 1
} Walk;

static int32_t *walk(const Walk *how, int axis, const int32_t *a, const int32_t *b, int32_t *out) {
    const size_t count = (size_t)how->dims[axis];
    const size_t a_stride = how->a_strides[axis], b_stride = how->b_strides[axis];
    if (axis < how->last_axis) {
        for (size_t i = 0; i < count; i++)
            out = walk(how, axis + 1, a + i * a_stride, b + i * b_stride, out);
        return out;
    }
    const bool is_product = how->is_product;
    for (size_t i = 0; i < count; i++) {
        const int32_t x = a[i * a_stride], y = b[i * b_stride];
        out[i] = is_product && (x == ALWAYS_ZERO || y == ALWAYS_ZERO) ? ALWAYS_ZERO : later(x, y);
    }
    return out + count;
}

static int32_t *combine(ReachSpace *space, const Dims dims, Operand a, Operand b, bool is_product,
                        Reach *result) {
    Walk how = {dims, a.strides, b.strides, is_product, REACH_LAST_AXIS};
    while (how.last_axis > 0 && dims[how.last_axis] == 1)
        how.last_axis--;
    int32_t *at = allocate(space, dims, result);
    if (at)
        walk(&how, 0, a.at, b.at, at);
    return at;
}

// Copies `x`, as its strides show it, into the shape `dims`.
static int32_t *spread(ReachSpace *space, const Dims dims, Operand x, Reach *result) {
    const Reach zero = reach_uniform(ALWAYS_ZERO);
    return combine(space, dims, x, operand_of(&zero), false, result);
}

static Reach broadcast(ReachSpace *space, Reach a, Reach b, bool is_product) {
    Dims dims;
    for (int axis = 0; axis < REACH_AXES; axis++)
        dims[axis] = a.dims[axis] > b.dims[axis] ? a.dims[axis] : b.dims[axis];
    Reach result;
    int32_t *at = combine(space, dims, operand_of(&a), operand_of(&b), is_product, &result);
    return at ? compact(result, at) : result;
}

static bool has_zeros(const Reach *reach) {
    for (size_t i = reach_entries(reach); i-- > 0;)
        if (reach->at[i] == ALWAYS_ZERO)
            return true;
    return false;
}

Reach reach_nonzero(ReachSpace *space, Reach x) {
    return broadcast(space, x, reach_uniform(NO_TOKEN), false);
}

// A bias with a few zeros would otherwise be spread over every token, to no purpose.
Reach reach_either(ReachSpace *space, Reach a, Reach b) {
    const bool a_has_zeros = has_zeros(&a), b_has_zeros = has_zeros(&b);
    return broadcast(space, a_has_zeros && !b_has_zeros ? reach_nonzero(space, a) : a,
                     b_has_zeros && !a_has_zeros ? reach_nonzero(space, b) : b, false);
}

Reach reach_product(ReachSpace *space, Reach a, Reach b) {
    return broadcast(space, a, b, true);
}

Reach reach_along(ReachSpace *space, Reach x, int axis) {
    Reach first = x, result;
    const size_t inner = entries_after(&x, axis), size = (size_t)x.dims[axis];
    first.dims[axis] = 1;
    int32_t *at = spread(space, first.dims, operand_of(&x), &result);
    for (size_t row = 0, rows = reach_entries(&x) / inner; at && row < rows; row++) {
        int32_t *out = at + row / size * inner;
        for (size_t i = 0; i < inner; i++)
            out[i] = later(out[i], x.at[row * inner + i]);
    }
    return at ? compact(result, at) : result;
}

// An operand that does not change along the axis is a common factor of the sum.
Reach reach_contract(ReachSpace *space, Reach a, Reach b, int axis) {
    if (a.dims[axis] == 1 || b.dims[axis] == 1)
        return reach_product(space, reach_along(space, a, axis), reach_along(space, b, axis));
    return reach_along(space, reach_product(space, a, b), axis);
}

// ---- Moving elements ----

Reach reach_select(ReachSpace *space, Reach x, Selection selection) {
    const int64_t last = selection.start + (selection.size - 1) * selection.step;
    const bool inside = selection.index || (selection.start >= 0 && last < selection.source_size);
    const size_t stored = (size_t)x.dims[selection.axis], inner = entries_after(&x, selection.axis);
    if (stored == 1 && inside)
        return x;
    Reach shape = x, result;
    shape.dims[selection.axis] = selection.size;
    int32_t *const at = allocate(space, shape.dims, &result), *out = at;
    for (size_t block = 0; at && block < reach_entries(&x); block += stored * inner)
        for (int64_t i = 0; i < selection.size; i++) {
            const int64_t from =
                selection.index ? selection.index[i] : selection.start + i * selection.step;
            const bool exists = from >= 0 && from < selection.source_size;
            for (size_t j = 0; j < inner; j++)
                *out++ = exists ? x.at[block + (stored > 1 ? (size_t)from : 0) * inner + j]
                                : selection.fill;
        }
    return at ? compact(result, at) : result;
}

Reach reach_permute(ReachSpace *space, Reach x, const int from[REACH_AXES]) {
    const Operand source = operand_of(&x);
    Operand moved = source;
    Dims dims;
    for (int axis = 0; axis < REACH_AXES; axis++) {
        dims[axis] = x.dims[from[axis]];
        moved.strides[axis] = source.strides[from[axis]];
    }
    Reach result;
    spread(space, dims, moved, &result);
    return result;
}

// Goes through the shortest runs of axes that hold the same elements in both shapes. A run along
// which something changes is written out in full, and is then the same array in either shape.
Reach reach_reshape(ReachSpace *space, Reach x, const Node *from, const Node *to) {
    Dims old_dims, new_dims;
    node_dims(from, old_dims);
    node_dims(to, new_dims);
    for (int old_end = REACH_AXES, new_end = REACH_AXES; old_end > 0;) {
        int old_first = old_end - 1, new_first = new_end;
        for (int64_t merged = old_dims[old_first], split = 1; merged != split;)
            if (merged < split)
                merged *= old_dims[--old_first];
            else
                split *= new_dims[--new_first];
        bool changes = false;
        for (int axis = old_first; axis < old_end; axis++)
            changes |= x.dims[axis] > 1;
        for (; old_end > old_first; old_end--)
            old_dims[old_end - 1] = changes ? old_dims[old_end - 1] : 1;
        for (; new_end > new_first; new_end--)
            new_dims[new_end - 1] = changes ? new_dims[new_end - 1] : 1;
    }
    Reach result;
    int32_t *at = spread(space, old_dims, operand_of(&x), &result);
    if (!at)
        return result;
    memcpy(result.dims, new_dims, sizeof result.dims);
    return compact(result, at);
}
