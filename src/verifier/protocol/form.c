#include "verifier/protocol/form.h"

#include "base/guard.h"

enum {
    // The newest only, or a statement with many shapes would make each search long.
    WINDOWS_SEARCHED = 256,
    MAX_PLAIN_WINDOW = 128, // a longer one is the outer product of two
};

struct KnownWindow {
    struct KnownWindow *next;
    unsigned low_bit, bits;
    Vector *vector;
};

// From the top bit down, out holds the products for the prefixes that the window touches. They are
// doubled in place from the right, where no parent has been overwritten yet.
void eq_window(Ext *out, const Ext *coordinates, unsigned bits, size_t first, size_t count) {
    ASSERT(count > 0);
    const size_t last = first + count - 1;
    out[0] = ext_of(1);
    for (unsigned bit = bits; bit-- > 0;) {
        const size_t low = first >> bit, high = last >> bit;
        for (size_t parent = high / 2 + 1; parent-- > low / 2;) {
            const Ext whole = out[parent - low / 2], one = ext_mul(whole, coordinates[bit]);
            if (2 * parent + 1 <= high)
                out[2 * parent + 1 - low] = one;
            if (2 * parent >= low)
                out[2 * parent - low] = ext_sub(whole, one);
        }
    }
}

static Vector *make_window(Point *point, unsigned low_bit, unsigned bits, size_t first,
                           size_t count) {
    unsigned lg_low = count > MAX_PLAIN_WINDOW ? lg_ceil(count) / 2 : 0;
    if (first) // its low factor is shared with other windows, and its high one is not
        lg_low = (unsigned)max_size(lg_low, lg_ceil(min_size(count, MAX_PLAIN_WINDOW)));
    const size_t first_high = first >> lg_low, last_high = (first + count - 1) >> lg_low;
    Vector *high = vector_new(point->arena, last_high + 1 - first_high);
    eq_window(high->values, point->coordinates + low_bit + lg_low, bits - lg_low, first_high,
              high->count);
    if (lg_low == 0)
        return high;
    return vector_outer(point->arena, high, point_window(point, low_bit, lg_low, 0, pow2(lg_low)),
                        first % pow2(lg_low), count);
}

Vector *point_window(Point *point, unsigned low_bit, unsigned bits, size_t first, size_t count) {
    struct KnownWindow *known = first == 0 ? point->known : NULL;
    for (int tried = 0; known && tried < WINDOWS_SEARCHED; tried++, known = known->next)
        if (known->low_bit == low_bit && known->bits == bits && known->vector->count == count)
            return known->vector;
    Vector *vector = make_window(point, low_bit, bits, first, count);
    if (first == 0)
        point->known =
            arena_copy(point->arena, &(struct KnownWindow){point->known, low_bit, bits, vector},
                       sizeof *point->known);
    return vector;
}

Form point_form(Point *point, unsigned variables, const Shape *shape, size_t offset) {
    Form form = {.scale = ext_of(1), .rank = shape->rank};
    for (int axis = 0; axis < shape->rank; axis++) {
        const unsigned shift = shape_shift(shape, axis);
        form.axes[axis] = point_window(point, shift, variables - shift, axis ? 0 : offset >> shift,
                                       (size_t)shape->dims[axis]);
        variables = shift;
    }
    return form;
}

Shape form_shape(const Form *form) {
    Shape shape = {.rank = form->rank};
    for (int axis = 0; axis < form->rank; axis++)
        shape.dims[axis] = (int64_t)form->axes[axis]->count;
    return shape;
}

Ext form_total(const Form *form) {
    Ext total = form->scale;
    for (int axis = 0; axis < form->rank; axis++)
        total = ext_mul(total, vector_total(form->axes[axis]));
    return total;
}

Ext form_dot(const Form *a, const Form *b) {
    ASSERT(a->rank == b->rank);
    Ext total = ext_mul(a->scale, b->scale);
    for (int axis = 0; axis < a->rank; axis++)
        total = ext_mul(total, vector_dot(a->axes[axis], b->axes[axis]));
    return total;
}

static Ext apply_from(const Form *form, int axis, const int64_t **values) {
    Vector *vector = form->axes[axis];
    if (axis == form->rank - 1) {
        *values += vector->count;
        return vector_apply(vector, *values - vector->count);
    }
    const Ext *factors = vector_values(vector);
    ExtSum sum = {0};
    for (size_t i = 0; i < vector->count; i++)
        ext_sum_add_product(&sum, factors[i], apply_from(form, axis + 1, values));
    return ext_sum_reduce(sum);
}

Ext form_apply(const Form *form, const int64_t *values) {
    return ext_mul(form->scale, apply_from(form, 0, &values));
}

typedef struct {
    const Form *form;
    const View *view;
    int source_axis;
    Vector *out;
    int64_t first; // the coordinate that `out` starts at
} Scatter;

// Walks the view's axes from `axis` on that drive the source axis. `weight` is NULL for one.
static void scatter(const Scatter *job, int axis, int64_t at, const Ext *weight) {
    const View *view = job->view;
    while (axis < view->shape.rank && view->axes[axis].source_axis != job->source_axis)
        axis++;
    if (axis < view->shape.rank) {
        const Ext *values = vector_values(job->form->axes[axis]);
        for (size_t i = 0; i < job->form->axes[axis]->count; i++) {
            const Ext product = weight ? ext_mul(values[i], *weight) : values[i];
            scatter(job, axis + 1, at + (int64_t)i * view->axes[axis].stride, &product);
        }
        return;
    }
    const int32_t *index = view->source[job->source_axis].index;
    if (index)
        at = at >= 0 && (size_t)at < view->source[job->source_axis].index_count ? index[at] : -1;
    if (at < job->first || (size_t)(at - job->first) >= job->out->count)
        return;
    Ext *out = &job->out->values[at - job->first];
    *out = ext_add(*out, weight ? *weight : ext_of(1));
}

// The weights of the axes that drive a source axis, as one vector, if each steps over all of the
// next, as the axes of a padded tensor do, and the last by 1. Otherwise NULL, as also if the
// product of several would have over `most` elements, which is all that their cost allows for.
static Vector *merge_drivers(Arena *arena, const Form *form, const View *view, int source_axis,
                             size_t most) {
    Vector *merged = NULL;
    for (int axis = view->shape.rank - 1; axis >= 0; axis--) {
        if (view->axes[axis].source_axis != source_axis)
            continue;
        Vector *outer = form->axes[axis];
        const size_t inner = merged ? merged->count : 1;
        if (view->axes[axis].stride != (int64_t)inner || !is_pow2(inner) ||
            (merged && outer->count * inner > most))
            return NULL;
        merged = merged ? vector_outer(arena, outer, merged, 0, outer->count * inner) : outer;
    }
    return merged;
}

Form form_through_view(Arena *arena, const Form *form, const View *view, const Shape *source,
                       Rows rows) {
    Form through = {.scale = form->scale, .rank = source->rank};
    for (int axis = 0; axis < view->shape.rank; axis++)
        if (view->axes[axis].source_axis == BROADCAST)
            through.scale = ext_mul(through.scale, vector_total(form->axes[axis]));
    for (int s = 0; s < source->rank; s++) {
        const int64_t first = s ? 0 : rows.first, offset = view->source[s].offset;
        const size_t count = (size_t)(s ? source->dims[s] : rows.count);
        Vector *merged = view->source[s].index ? NULL : merge_drivers(arena, form, view, s, count);
        if (merged) {
            through.axes[s] = vector_window(arena, merged, first - offset, count);
        } else {
            through.axes[s] = vector_new(arena, count);
            scatter(&(Scatter){form, view, s, through.axes[s], first}, 0, offset, NULL);
        }
    }
    return through;
}
