// The maximum along an axis, and where it first stands.
#include "verifier/lowering/operator.h"

static Status load_positions(const void *context, size_t first, size_t count, int64_t *values) {
    (void)context;
    for (size_t i = 0; i < count; i++)
        values[i] = (int64_t)(first + i);
    return STATUS_OK;
}

// A bit for each element, which an honest prover sets before the first maximum.
static Value commit_before_hint(Lowering *lowering, Value x, int axis) {
    Circuit *circuit = lowering->circuit;
    Layout line = layout_scalar();
    layout_resize(&line, axis, x.layout.dims[axis]);
    const Value positions = {
        wide_of(circuit_private(circuit, layout_shape(&line), load_positions, NULL)), line, 0};
    const Value first_hint = value_hint_maximum(circuit, x, axis, true);
    const Tensor hint =
        circuit_hint(circuit, HINT_LESS, hint_tensor(value_arrange(circuit, positions, &x.layout)),
                     hint_tensor(value_arrange(circuit, first_hint, &x.layout)));
    return value_commit_hint(circuit, &x.layout, hint, 0, (BitRun){1, ADVICE}, UNSIGNED);
}

// With bits t[j], t[-1] = 1 and the last one 0, every gap[j] = top - x[j] - t[j] is not negative,
// and (t[j-1] - t[j]) * (gap[j] + t[j]) = 0. So t never rises, and where it falls top is attained;
// before that place every element is smaller.
static Value find_maximum(Lowering *lowering, Value x, int axis, Value *before) {
    Circuit *circuit = lowering->circuit;
    const int scale = x.scale;
    const int64_t size = x.layout.dims[axis];
    x = value_fit(circuit, x, HINTED_MAX_BITS, SIGNED);
    x.scale = 0;
    x.wide = wide_single(circuit, x.wide);
    const int bits = wide_width(circuit, &x.wide);
    const Value top_hint = value_hint_maximum(circuit, x, axis, false);
    Value top = value_commit_hint(circuit, &top_hint.layout, hint_tensor(top_hint), 0,
                                  (BitRun){bits, ADVICE}, SIGNED);
    *before = commit_before_hint(lowering, x, axis);
    // t[size - 1] = 0.
    wide_require_zero(circuit, value_slice(circuit, *before, axis, size - 1, 1).wide);

    Value gap = value_subtract(circuit, value_subtract(circuit, top, x), *before);
    // top - x[j] - t[j] >= 0.
    gap = value_digits(circuit, gap, bits, UNSIGNED);
    // Shifting t - 1, and not t, brings in the 1 before the first element.
    const Value less_one = value_offset(circuit, *before, -1);
    const Value fall =
        value_subtract(circuit, value_slice(circuit, less_one, axis, -1, size), less_one);
    // (t[j-1] - t[j]) (gap[j] + t[j]) = 0.
    wide_require_zero(circuit,
                      value_multiply(circuit, fall, value_add(circuit, gap, *before)).wide);
    top.scale = scale;
    return top;
}

Value value_argmax(Lowering *lowering, Value x, int axis) {
    Value before;
    find_maximum(lowering, x, axis, &before);
    return value_sum(lowering->circuit, before, AXIS_BIT(axis));
}

static Status infer(Node *node) {
    TRY(check_axis(node));
    infer_like(node, node->operands[0]);
    node->dims[node->attributes.axis] = 1;
    if (node->op == &argmax_operator)
        node->scale = 0;
    return STATUS_OK;
}

static Value forward_max(Lowering *lowering, const Node *node) {
    return find_maximum(lowering, operand_value(lowering, node, 0),
                        axis_of(node, node->attributes.axis), &lowering->masks[node->index]);
}

static Value forward_argmax(Lowering *lowering, const Node *node) {
    return value_argmax(lowering, operand_value(lowering, node, 0),
                        axis_of(node, node->attributes.axis));
}

const Operator max_operator = {
    .name = "max",
    .operands = 1,
    .signature = "axis",
    .infer = infer,
    .forward = forward_max,
};

const Operator argmax_operator = {
    .name = "argmax",
    .operands = 1,
    .signature = "axis",
    .infer = infer,
    .forward = forward_argmax,
};
