// A dense layer. Its three products are contractions of tensors as they already lie.
#include "verifier/lowering/operator.h"

enum { INNER = SPARE_AXIS, ROW = LAST_AXIS - 1 };

static Status infer(Node *node) {
    const Node *x = node->operands[0], *weight = node->operands[1];
    REQUIRE(x->rank >= 1 && weight->rank == 2 && weight->dims[1] == x->dims[x->rank - 1],
            "it takes [..., in] and [out, in]");
    infer_like(node, x);
    node->dims[node->rank - 1] = weight->dims[0];
    node->scale += weight->scale;
    return check_bias(node);
}

static Value forward(Lowering *lowering, const Node *node) {
    const Value x = value_swap(operand_value(lowering, node, 0), LAST_AXIS, INNER);
    Value weight = value_swap(operand_value(lowering, node, 1), LAST_AXIS, INNER);
    weight = value_swap(weight, ROW, LAST_AXIS);
    const Value product = value_contract(lowering->circuit, weight, x, AXIS_BIT(INNER));
    if (!node->operands[2])
        return product;
    return value_add(lowering->circuit, product, operand_value(lowering, node, 2));
}

static Value backward(Lowering *lowering, const Node *node, int operand, Value gradient) {
    if (operand == 2)
        return gradient;
    gradient = value_swap(gradient, LAST_AXIS, INNER);
    if (operand == 0) {
        const Value weight = value_swap(operand_value(lowering, node, 1), ROW, INNER);
        return value_contract(lowering->circuit, weight, gradient, AXIS_BIT(INNER));
    }
    const Value product =
        value_contract(lowering->circuit, gradient, operand_value(lowering, node, 0),
                       ~(AXIS_BIT(INNER) | AXIS_BIT(LAST_AXIS)));
    return value_swap(product, INNER, ROW);
}

const Operator linear_operator = {
    .name = "linear",
    .operands = 2,
    .optional_operands = 1,
    .infer = infer,
    .forward = forward,
    .backward = backward,
    .narrows_gradient = true,
    .is_layer = true,
};
