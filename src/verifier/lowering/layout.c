// Layouts, and the functions of value.h that move elements.
#include "verifier/lowering/value.h"

#include <stdlib.h>
#include <string.h>

Layout layout_scalar(void) {
    Layout layout = {0};
    for (int axis = 0; axis < AXES; axis++)
        layout.dims[axis] = 1;
    return layout;
}

// Where the tensor has this axis, or -1.
static int place_of(const Layout *layout, int axis) {
    for (int place = 0; place < layout->count; place++)
        if (layout->order[place] == axis)
            return place;
    return -1;
}

void layout_resize(Layout *layout, int axis, int64_t size) {
    const int place = place_of(layout, axis);
    layout->dims[axis] = size;
    if (place < 0 && size > 1) {
        layout->order[layout->count++] = axis;
    } else if (place >= 0 && size == 1) {
        layout->count--;
        memmove(&layout->order[place], &layout->order[place + 1],
                (size_t)(layout->count - place) * sizeof(int));
    }
}

Layout layout_dense(const Node *node, size_t samples) {
    Layout layout = layout_scalar();
    layout_resize(&layout, SAMPLE_AXIS, (int64_t)samples);
    for (int axis = 0; axis < node->rank; axis++)
        layout_resize(&layout, axis_of(node, axis), node->dims[axis]);
    return layout;
}

Shape layout_shape(const Layout *layout) {
    Shape shape = {.rank = layout->count ? layout->count : 1, .dims = {1}};
    for (int place = 0; place < layout->count && place < TENSOR_MAX_RANK; place++)
        shape.dims[place] = layout->dims[layout->order[place]];
    return shape;
}

int64_t layout_elements(const Layout *layout) {
    int64_t count = 1;
    for (int axis = 0; axis < AXES; axis++)
        if (__builtin_mul_overflow(count, layout->dims[axis], &count))
            return INT64_MAX;
    return count;
}

void label_samples(Circuit *circuit, const Layout *layout) {
    const int place = place_of(layout, SAMPLE_AXIS);
    circuit_label_axis(circuit, place < 0 ? ONE_SAMPLE : place);
}

static bool same_layout(const Layout *a, const Layout *b) {
    return memcmp(a->dims, b->dims, sizeof a->dims) == 0 && a->count == b->count &&
           memcmp(a->order, b->order, (size_t)a->count * sizeof(int)) == 0;
}

Remap remap_between(const Layout *from, const Layout *to) {
    Remap remap = {.layout = *to};
    for (int axis = 0; axis < AXES; axis++) {
        remap.axes[axis].source = from->dims[axis] > 1 ? axis : BROADCAST;
        remap.axes[axis].stride = 1;
    }
    return remap;
}

void remap_slice(Remap *remap, int axis, int64_t offset, int64_t stride, int64_t size) {
    layout_resize(&remap->layout, axis, size);
    remap->axes[axis].source = axis;
    remap->axes[axis].stride = stride;
    remap->sources[axis].offset = offset;
}

// The tensor of `x` has every axis that the remap reads.
static Value apply_remap(Circuit *circuit, Value x, const Remap *remap) {
    const Layout *from = &x.layout, *to = &remap->layout;
    if (from->count > TENSOR_MAX_RANK || to->count > TENSOR_MAX_RANK) {
        circuit_refuse(circuit, "it needs over 8 axes");
        return (Value){wide_of(NO_TENSOR), *to, x.scale};
    }
    View view = {.shape = layout_shape(to), .axes = {{.source_axis = BROADCAST}}};
    for (int place = 0; place < to->count; place++) {
        const int axis = to->order[place], source = place_of(from, remap->axes[axis].source);
        view.axes[place].source_axis = source < 0 ? BROADCAST : source;
        view.axes[place].stride = source < 0 ? 0 : remap->axes[axis].stride;
    }
    for (int place = 0; place < from->count; place++) {
        const int axis = from->order[place];
        view.source[place].offset = remap->sources[axis].offset;
        view.source[place].index = remap->sources[axis].index;
        view.source[place].index_count = remap->sources[axis].index_count;
    }
    return (Value){wide_view(circuit, x.wide, &view), *to, x.scale};
}

static bool reads_axis(const Remap *remap, int source) {
    for (int axis = 0; axis < AXES; axis++)
        if (remap->axes[axis].source == source && remap->layout.dims[axis] > 1)
            return true;
    return remap->sources[source].offset != 0 || remap->sources[source].index;
}

Value value_remap(Circuit *circuit, Value x, const Remap *remap) {
    // An axis of size 1 must be in the tensor before it can be padded.
    Layout full = x.layout;
    for (int axis = 0; axis < AXES; axis++)
        if (x.layout.dims[axis] == 1 && reads_axis(remap, axis))
            full.order[full.count++] = axis;
    return apply_remap(circuit, value_arrange(circuit, x, &full), remap);
}

Value value_arrange(Circuit *circuit, Value x, const Layout *layout) {
    if (same_layout(&x.layout, layout))
        return x;
    int64_t constant;
    if (wide_is_constant(circuit, &x.wide, &constant))
        return (Value){wide_constant(circuit, layout_shape(layout), constant), *layout, x.scale};
    const Remap remap = remap_between(&x.layout, layout);
    return apply_remap(circuit, x, &remap);
}

Value value_slice(Circuit *circuit, Value x, int axis, int64_t offset, int64_t size) {
    if (offset == 0 && size == x.layout.dims[axis])
        return x;
    Remap remap = remap_between(&x.layout, &x.layout);
    remap_slice(&remap, axis, offset, 1, size);
    return value_remap(circuit, x, &remap);
}

Value value_take_ranges(Circuit *circuit, Value x, int axis, const Range *ranges, size_t count) {
    if (count == 1)
        return value_slice(circuit, x, axis, (int64_t)ranges->first, (int64_t)ranges->count);
    LIST(int32_t) index = {0};
    for (size_t i = 0; i < count; i++)
        for (size_t at = ranges[i].first; at < range_end(ranges[i]); at++)
            LIST_PUSH(index, (int32_t)at);
    Remap remap = remap_between(&x.layout, &x.layout);
    remap_slice(&remap, axis, 0, 1, (int64_t)index.count);
    remap.sources[axis].index = index.items;
    remap.sources[axis].index_count = index.count;
    x = value_remap(circuit, x, &remap);
    free(index.items);
    return x;
}

// Each piece of a join is a view of the whole size, so stages also keep that work small.
static Value join_in_stages(Circuit *circuit, const Value *pieces, int count, int axis) {
    const int each = (count + JOIN_MAX_PIECES - 1) / JOIN_MAX_PIECES;
    Value parts[JOIN_MAX_PIECES];
    int part_count = 0;
    for (int first = 0; first < count; first += each)
        parts[part_count++] =
            value_join(circuit, pieces + first, each < count - first ? each : count - first, axis);
    return value_join(circuit, parts, part_count, axis);
}

static bool same_parts(const Wide *a, const Wide *b) {
    bool same = a->count == b->count;
    for (int i = 0; same && i < a->count; i++)
        same = a->parts[i].shift == b->parts[i].shift && a->parts[i].negated == b->parts[i].negated;
    return same;
}

// Digit by digit where the pieces are cut alike, so that a product need not cut them again.
Value value_join(Circuit *circuit, const Value *pieces, int count, int axis) {
    ASSERT(count >= 1);
    if (count > JOIN_MAX_PIECES)
        return join_in_stages(circuit, pieces, count, axis);
    if (count == 1)
        return pieces[0];
    bool alike = true;
    int64_t size = 0;
    for (int i = 0; i < count; size += pieces[i++].layout.dims[axis])
        alike &= same_parts(&pieces[0].wide, &pieces[i].wide);
    Value whole = pieces[0];
    layout_resize(&whole.layout, axis, size);
    whole.wide = alike ? whole.wide : wide_of(NO_TENSOR);
    for (int part = 0; part < whole.wide.count; part++) {
        Tensor views[JOIN_MAX_PIECES];
        for (int64_t i = 0, first = 0; i < count; first += pieces[i++].layout.dims[axis]) {
            const Wide *wide = &pieces[i].wide;
            const Tensor tensor = alike ? wide->parts[part].tensor : wide_tensor(circuit, *wide);
            Remap remap = remap_between(&pieces[i].layout, &whole.layout);
            remap_slice(&remap, axis, -first, 1, size);
            const Value view = value_remap(circuit, value_with(pieces[i], wide_of(tensor)), &remap);
            views[i] = wide_tensor(circuit, view.wide);
        }
        whole.wide.parts[part].tensor = circuit_join(circuit, views, (size_t)count);
    }
    return whole;
}

Value value_hint_maximum(Circuit *circuit, Value x, int axis, bool position) {
    const int place = place_of(&x.layout, axis);
    if (place < 0)
        return position ? value_constant(circuit, &x.layout, 0) : x;
    const Tensor found = circuit_hint_maximum(circuit, x.wide.parts[0].tensor, place, position);
    layout_resize(&x.layout, axis, 1);
    return value_with(x, wide_of(circuit_hint_reshape(circuit, found, layout_shape(&x.layout))));
}

AxisMap axis_map_identity(void) {
    AxisMap map;
    for (int axis = 0; axis < AXES; axis++)
        map.of[axis] = axis;
    return map;
}

// `coarse`, with each axis replaced by those that `map` sends to it.
static Layout refine(const Layout *coarse, const AxisMap *map, const int64_t dims[AXES]) {
    Layout fine = layout_scalar();
    for (int place = 0; place < coarse->count; place++)
        for (int axis = 0; axis < AXES; axis++)
            if (map->of[axis] == coarse->order[place])
                layout_resize(&fine, axis, dims[axis]);
    return fine;
}

Value value_merge(Circuit *circuit, Value x, AxisMap into) {
    Layout merged = layout_scalar();
    for (int place = 0; place < x.layout.count; place++) {
        const int axis = x.layout.order[place];
        layout_resize(&merged, into.of[axis], merged.dims[into.of[axis]] * x.layout.dims[axis]);
    }
    if (merged.count < x.layout.count) {
        const Layout adjacent = refine(&merged, &into, x.layout.dims);
        x = value_arrange(circuit, x, &adjacent);
        x.wide = wide_merge_axes(circuit, x.wide, layout_shape(&merged));
    }
    x.layout = merged;
    return x;
}

Value value_split(Circuit *circuit, Value x, AxisMap from, const int64_t dims[AXES]) {
    Remap remap = {.layout = refine(&x.layout, &from, dims)};
    if (remap.layout.count == x.layout.count)
        return (Value){x.wide, remap.layout, x.scale};
    Layout inner = layout_scalar();
    for (int axis = LAST_AXIS; axis >= 0; axis--) {
        remap.axes[axis].source = from.of[axis];
        remap.axes[axis].stride = inner.dims[from.of[axis]];
        inner.dims[from.of[axis]] *= remap.layout.dims[axis];
    }
    return apply_remap(circuit, x, &remap);
}

Value value_swap(Value x, int axis, int other) {
    const int64_t size = x.layout.dims[axis];
    x.layout.dims[axis] = x.layout.dims[other];
    x.layout.dims[other] = size;
    for (int place = 0; place < x.layout.count; place++) {
        int *at = &x.layout.order[place];
        if (*at == axis || *at == other)
            *at = axis + other - *at;
    }
    return x;
}
