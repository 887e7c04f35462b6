// Operators that select elements, or surround them.
#include "verifier/lowering/operator.h"

#include <stdlib.h>

enum { INDEX_MAX_COUNT = 1 << 20 };

void remap_undo_stride(Lowering *lowering, Remap *remap, int axis, int64_t stride, int64_t size) {
    if (stride == 1)
        return;
    const int64_t count = (size - 1) * stride + 1;
    if (count > INDEX_MAX_COUNT) {
        circuit_refuse(lowering->circuit, "training cannot pass a stride over so long an axis");
        return;
    }
    int32_t *index = ARENA_ALLOC(lowering->arena, int32_t, (size_t)count);
    for (int64_t i = 0; i < count; i++)
        index[i] = i % stride ? -1 : (int32_t)(i / stride);
    remap->sources[axis].index = index;
    remap->sources[axis].index_count = (size_t)count;
}

static Status infer_slice(Node *node) {
    const Node *x = node->operands[0];
    const Attributes *attributes = &node->attributes;
    TRY(infer_shape(node));
    node->scale = x->scale;
    REQUIRE(node->rank == x->rank && attributes->starts.count == x->rank &&
                attributes->steps.count == x->rank,
            "it needs a start, a step and a size per axis");
    for (int axis = 0; axis < x->rank; axis++) {
        const int64_t start = attributes->starts.at[axis], step = attributes->steps.at[axis];
        const int64_t end = start + (node->dims[axis] - 1) * step;
        REQUIRE(step != 0 && start < x->dims[axis] && end >= 0 && end < x->dims[axis],
                "it leaves axis %d, or stands still on it", axis);
    }
    return STATUS_OK;
}

static Value forward_slice(Lowering *lowering, const Node *node) {
    const Value x = operand_value(lowering, node, 0);
    Remap remap = remap_between(&x.layout, &x.layout);
    for (int axis = 0; axis < node->rank; axis++)
        remap_slice(&remap, axis_of(node, axis), node->attributes.starts.at[axis],
                    node->attributes.steps.at[axis], node->dims[axis]);
    return value_remap(lowering->circuit, x, &remap);
}

static Value backward_slice(Lowering *lowering, const Node *node, int operand, Value gradient) {
    const Value x = operand_value(lowering, node, operand);
    Remap remap = remap_between(&gradient.layout, &x.layout);
    for (int i = 0; i < node->rank; i++) {
        const int axis = axis_of(node, i);
        const int64_t step = node->attributes.steps.at[i], sign = step < 0 ? -1 : 1;
        remap_slice(&remap, axis, -sign * node->attributes.starts.at[i], sign, x.layout.dims[axis]);
        remap_undo_stride(lowering, &remap, axis, llabs(step), node->dims[i]);
    }
    return value_remap(lowering->circuit, gradient, &remap);
}

static Status infer_pad(Node *node) {
    const Integers pads = node->attributes.pads;
    infer_like(node, node->operands[0]);
    REQUIRE(pads.count == 2 * node->rank, "it needs two pads per axis");
    for (int axis = 0; axis < node->rank; axis++)
        node->dims[axis] += pads.at[axis] + pads.at[node->rank + axis];
    return STATUS_OK;
}

// Moves `x` by the leading pads, into the shape of `to`.
static Value move_by_pads(Circuit *circuit, const Node *node, Value x, const Node *to) {
    Remap remap = remap_between(&x.layout, &x.layout);
    for (int axis = 0; axis < node->rank; axis++) {
        const int64_t pad = node->attributes.pads.at[axis];
        remap_slice(&remap, axis_of(node, axis), to == node ? -pad : pad, 1, to->dims[axis]);
    }
    return value_remap(circuit, x, &remap);
}

static Value forward_pad(Lowering *lowering, const Node *node) {
    Circuit *circuit = lowering->circuit;
    const int64_t fill = node->attributes.value;
    const Value x = value_offset(circuit, operand_value(lowering, node, 0), -fill);
    return value_offset(circuit, move_by_pads(circuit, node, x, node), fill);
}

static Value backward_pad(Lowering *lowering, const Node *node, int operand, Value gradient) {
    return move_by_pads(lowering->circuit, node, gradient, node->operands[operand]);
}

static Status infer_take(Node *node) {
    const Node *indices = node->operands[1];
    TRY(check_axis(node));
    infer_like(node, node->operands[0]);
    int64_t *size = &node->dims[node->attributes.axis];
    REQUIRE(indices->op == &constant_operator && indices->rank == 1 &&
                indices->dims[0] <= INDEX_MAX_COUNT && indices->least >= 0 &&
                indices->greatest < *size,
            "its indices must be a constant of at most %d positions on its axis", INDEX_MAX_COUNT);
    *size = indices->dims[0];
    return STATUS_OK;
}

static Value forward_take(Lowering *lowering, const Node *node) {
    const Value x = operand_value(lowering, node, 0);
    const int axis = axis_of(node, node->attributes.axis);
    const size_t count = node_elements(node->operands[1]);
    Arena *own = arena_child(lowering->arena);
    int32_t *index = ARENA_ALLOC(own, int32_t, count);
    for (size_t i = 0; i < count; i++)
        index[i] = (int32_t)node->operands[1]->values[i];
    Remap remap = remap_between(&x.layout, &x.layout);
    remap_slice(&remap, axis, 0, 1, (int64_t)count);
    remap.sources[axis].index = index;
    remap.sources[axis].index_count = count;
    const Value taken = value_remap(lowering->circuit, x, &remap);
    arena_free(own);
    return taken;
}

static Status infer_concat(Node *node) {
    const Node *a = node->operands[0], *b = node->operands[1];
    TRY(check_axis(node));
    REQUIRE(a->rank == b->rank, "its operands differ in rank");
    infer_like(node, a);
    node->scale = a->scale > b->scale ? a->scale : b->scale;
    for (int axis = 0; axis < a->rank; axis++)
        REQUIRE(axis == node->attributes.axis || a->dims[axis] == b->dims[axis],
                "its operands differ on axis %d", axis);
    node->dims[node->attributes.axis] += b->dims[node->attributes.axis];
    return STATUS_OK;
}

static Value forward_concat(Lowering *lowering, const Node *node) {
    Circuit *circuit = lowering->circuit;
    const int axis = axis_of(node, node->attributes.axis);
    const int64_t size = node->dims[node->attributes.axis];
    const Value a = value_upscale(circuit, operand_value(lowering, node, 0), node->scale);
    const Value b = value_upscale(circuit, operand_value(lowering, node, 1), node->scale);
    const Value head = value_slice(circuit, a, axis, 0, size);
    const Value both =
        value_add(circuit, head, value_slice(circuit, b, axis, -a.layout.dims[axis], size));
    return value_with(both, wide_one_of(circuit, both.wide, &a.wide, &b.wide));
}

const Operator slice_operator = {
    .name = "slice",
    .operands = 1,
    .signature = "starts steps shape",
    .infer = infer_slice,
    .forward = forward_slice,
    .backward = backward_slice,
};

const Operator pad_operator = {
    .name = "pad",
    .operands = 1,
    .signature = "pads value=0",
    .infer = infer_pad,
    .forward = forward_pad,
    .backward = backward_pad,
};

const Operator take_operator = {
    .name = "take",
    .operands = 2,
    .signature = "axis",
    .infer = infer_take,
    .forward = forward_take,
};

const Operator concat_operator = {
    .name = "concat",
    .operands = 2,
    .signature = "axis",
    .infer = infer_concat,
    .forward = forward_concat,
};
