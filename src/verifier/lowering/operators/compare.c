// Comparisons, which read the sign digit of a difference.
#include "verifier/lowering/operator.h"

static Status infer_less(Node *node) {
    TRY(infer_broadcast(node, 0));
    node->scale = 0;
    return STATUS_OK;
}

static Value forward_less(Lowering *lowering, const Node *node) {
    const Value difference = value_subtract(lowering->circuit, operand_value(lowering, node, 0),
                                            operand_value(lowering, node, 1));
    return value_negate(value_sign(lowering->circuit, difference, NULL));
}

// The product is of digits alone, so that a chain of these stays one product deep.
static Value forward_choice(Lowering *lowering, const Node *node) {
    Circuit *circuit = lowering->circuit;
    const Value a = value_upscale(circuit, operand_value(lowering, node, 0), node->scale);
    const Value b = value_upscale(circuit, operand_value(lowering, node, 1), node->scale);
    const bool maximum = node->op == &maximum_operator;
    const Value lead = value_subtract(circuit, a, b);
    Value below;
    const Value sign = value_sign(circuit, maximum ? lead : value_negate(lead), &below);
    lowering->masks[node->index] = value_offset(circuit, sign, 1);
    const Value shortfall = value_multiply(circuit, below, sign);
    const Value chosen = value_add(circuit, a, maximum ? value_negate(shortfall) : shortfall);
    return value_with(chosen, wide_one_of(circuit, chosen.wide, &a.wide, &b.wide));
}

static Value backward_choice(Lowering *lowering, const Node *node, int operand, Value gradient) {
    Value mask = lowering->masks[node->index];
    if (operand == 1)
        mask = value_offset(lowering->circuit, value_negate(mask), 1);
    return value_multiply(lowering->circuit, gradient, mask);
}

const Operator less_operator = {
    .name = "less",
    .operands = 2,
    .infer = infer_less,
    .forward = forward_less,
};

const Operator maximum_operator = {
    .name = "maximum",
    .operands = 2,
    .infer = infer_aligned,
    .forward = forward_choice,
    .backward = backward_choice,
    .narrows_gradient = true,
};

const Operator minimum_operator = {
    .name = "minimum",
    .operands = 2,
    .infer = infer_aligned,
    .forward = forward_choice,
    .backward = backward_choice,
    .narrows_gradient = true,
};
