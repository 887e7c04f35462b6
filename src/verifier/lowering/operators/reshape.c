// Operators that rename axes.
#include "verifier/lowering/operator.h"

static Status infer_reshape(Node *node) {
    TRY(infer_shape(node));
    node->scale = node->operands[0]->scale;
    const Layout layout = layout_dense(node, 1);
    REQUIRE((size_t)layout_elements(&layout) == node_elements(node->operands[0]),
            "it changes the count of elements");
    return STATUS_OK;
}

// Numbers the shortest runs of axes that hold the same elements in both shapes, and goes through
// those: only a run of several axes needs a copy.
static Value reshape(Circuit *circuit, Value x, const Node *to) {
    const Layout target = layout_dense(to, (size_t)x.layout.dims[SAMPLE_AXIS]);
    AxisMap into = axis_map_identity(), from = axis_map_identity();
    int old_axis = LAST_AXIS, new_axis = LAST_AXIS;
    const int first = AXES - NODE_MAX_RANK;
    for (int run = LAST_AXIS; old_axis >= first; run--) {
        int64_t merged = x.layout.dims[old_axis], split = 1;
        into.of[old_axis--] = run;
        while (merged != split) {
            if (merged < split) {
                merged *= x.layout.dims[old_axis];
                into.of[old_axis--] = run;
            } else {
                split *= target.dims[new_axis];
                from.of[new_axis--] = run;
            }
        }
    }
    return value_split(circuit, value_merge(circuit, x, into), from, target.dims);
}

static Value forward_reshape(Lowering *lowering, const Node *node) {
    return reshape(lowering->circuit, operand_value(lowering, node, 0), node);
}

static Value backward_reshape(Lowering *lowering, const Node *node, int operand, Value gradient) {
    return reshape(lowering->circuit, gradient, node->operands[operand]);
}

static Status infer_transpose(Node *node) {
    const Node *x = node->operands[0];
    TRY(check_axes(node));
    REQUIRE(node->attributes.axes.count == x->rank, "it must name every axis");
    infer_like(node, x);
    for (int axis = 0; axis < x->rank; axis++)
        node->dims[axis] = x->dims[node->attributes.axes.at[axis]];
    return STATUS_OK;
}

static Value transpose(Circuit *circuit, const Node *node, Value x, bool back) {
    AxisMap into = axis_map_identity();
    for (int axis = 0; axis < node->rank; axis++) {
        const int result = axis_of(node, axis),
                  source = axis_of(node, node->attributes.axes.at[axis]);
        into.of[back ? result : source] = back ? source : result;
    }
    return value_merge(circuit, x, into);
}

static Value forward_transpose(Lowering *lowering, const Node *node) {
    return transpose(lowering->circuit, node, operand_value(lowering, node, 0), false);
}

static Value backward_transpose(Lowering *lowering, const Node *node, int operand, Value gradient) {
    (void)operand;
    return transpose(lowering->circuit, node, gradient, true);
}

static Status infer_expand(Node *node) {
    TRY(infer_shape(node));
    node->scale = node->operands[0]->scale;
    REQUIRE(broadcasts_to(node->operands[0], node), "its operand does not broadcast to its shape");
    return STATUS_OK;
}

static Value forward_expand(Lowering *lowering, const Node *node) {
    const Value x = operand_value(lowering, node, 0);
    Layout layout = x.layout;
    for (int axis = 0; axis < node->rank; axis++)
        layout_resize(&layout, axis_of(node, axis), node->dims[axis]);
    return value_arrange(lowering->circuit, x, &layout);
}

const Operator reshape_operator = {
    .name = "reshape",
    .operands = 1,
    .signature = "shape",
    .infer = infer_reshape,
    .forward = forward_reshape,
    .backward = backward_reshape,
};

const Operator transpose_operator = {
    .name = "transpose",
    .operands = 1,
    .signature = "axes",
    .infer = infer_transpose,
    .forward = forward_transpose,
    .backward = backward_transpose,
};

const Operator expand_operator = {
    .name = "expand",
    .operands = 1,
    .signature = "shape",
    .infer = infer_expand,
    .forward = forward_expand,
};
