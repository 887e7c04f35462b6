#include "verifier/circuit/shape.h"

#include <string.h>

bool shape_equal(const Shape *a, const Shape *b) {
    return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) == 0;
}

unsigned shape_shift(const Shape *shape, int axis) {
    unsigned shift = 0;
    for (int inner = axis + 1; inner < shape->rank; inner++)
        shift += lg_ceil((uint64_t)shape->dims[inner]);
    return shift;
}

size_t shape_size(const Shape *shape) {
    return (size_t)shape->dims[0] << shape_shift(shape, 0);
}

size_t shape_elements(const Shape *shape) {
    size_t elements = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        elements *= (size_t)shape->dims[axis];
    return elements;
}

size_t shape_elements_before(const Shape *shape, size_t position) {
    size_t before = 0, inner = shape_elements(shape);
    for (int axis = 0; axis < shape->rank; axis++) {
        const unsigned shift = shape_shift(shape, axis);
        if (position >> shift >= (size_t)shape->dims[axis])
            return before + inner;
        inner /= (size_t)shape->dims[axis];
        before += (position >> shift) * inner;
        position &= pow2(shift) - 1;
    }
    return before;
}

AxisRun shape_run(const Shape *shape, int first, int count) {
    if (count == 0)
        return (AxisRun){first, 0, 1, 0};
    const unsigned shift = shape_shift(shape, first + count - 1);
    return (AxisRun){first, count,
                     (size_t)shape->dims[first] << (shape_shift(shape, first) - shift),
                     pow2(shift)};
}

void shape_append(Shape *to, const Shape *from, AxisRun run) {
    for (int axis = 0; axis < run.count; axis++)
        to->dims[to->rank++] = from->dims[run.first + axis];
}

OperandRuns operand_runs(const Shape *operand, Contraction how, bool is_b) {
    const int free_axes = operand->rank - how.batch_axes - how.summed_axes;
    const bool summed_first = is_b ? !how.b_transposed : how.a_transposed;
    return (OperandRuns){
        shape_run(operand, 0, how.batch_axes),
        shape_run(operand, how.batch_axes + (summed_first ? how.summed_axes : 0), free_axes),
        shape_run(operand, how.batch_axes + (summed_first ? 0 : free_axes), how.summed_axes),
    };
}

int view_sole_driver(const View *view, int source_axis) {
    int driver = -1;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        if (view->axes[axis].source_axis != source_axis)
            continue;
        if (driver >= 0 || view->axes[axis].stride != 1)
            return -1;
        driver = axis;
    }
    return driver;
}

int view_twin_axis(const View *view, const Shape *source, int source_axis) {
    const int driver = view_sole_driver(view, source_axis);
    const bool unmoved = !view->source[source_axis].index && view->source[source_axis].offset == 0;
    return driver >= 0 && unmoved && view->shape.dims[driver] == source->dims[source_axis] ? driver
                                                                                           : -1;
}

Rows view_source_rows(const View *view, const Shape *source) {
    int64_t low = view->source[0].offset, high = low;
    for (int axis = 0; axis < view->shape.rank; axis++)
        if (view->axes[axis].source_axis == 0)
            *(view->axes[axis].stride < 0 ? &low : &high) +=
                view->axes[axis].stride * (view->shape.dims[axis] - 1);
    const int64_t last = source->dims[0] - 1;
    if (view->source[0].index || high < 0 || low > last)
        return (Rows){0, last + 1};
    low = low > 0 ? low : 0;
    return (Rows){low, (high < last ? high : last) + 1 - low};
}
