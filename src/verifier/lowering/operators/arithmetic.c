// Exact sums and products.
#include "verifier/lowering/operator.h"

static Value forward_add(Lowering *lowering, const Node *node) {
    return value_add(lowering->circuit, operand_value(lowering, node, 0),
                     operand_value(lowering, node, 1));
}

static Value forward_sub(Lowering *lowering, const Node *node) {
    return value_subtract(lowering->circuit, operand_value(lowering, node, 0),
                          operand_value(lowering, node, 1));
}

static Value backward_add(Lowering *lowering, const Node *node, int operand, Value gradient) {
    (void)lowering;
    const bool subtracted = node->op == &sub_operator && operand == 1;
    return subtracted ? value_negate(gradient) : gradient;
}

static Status infer_mul(Node *node) {
    TRY(infer_broadcast(node, 0));
    node->scale = node->operands[0]->scale + node->operands[1]->scale;
    return STATUS_OK;
}

static Value forward_mul(Lowering *lowering, const Node *node) {
    return value_multiply(lowering->circuit, operand_value(lowering, node, 0),
                          operand_value(lowering, node, 1));
}

static Value backward_mul(Lowering *lowering, const Node *node, int operand, Value gradient) {
    return value_multiply(lowering->circuit, gradient, operand_value(lowering, node, 1 - operand));
}

static Status infer_sum(Node *node) {
    TRY(check_axes(node));
    infer_like(node, node->operands[0]);
    for (int i = 0; i < node->attributes.axes.count; i++)
        node->dims[node->attributes.axes.at[i]] = 1;
    return STATUS_OK;
}

static Value forward_sum(Lowering *lowering, const Node *node) {
    AxisSet axes = 0;
    for (int i = 0; i < node->attributes.axes.count; i++)
        axes |= AXIS_BIT(axis_of(node, node->attributes.axes.at[i]));
    return value_sum(lowering->circuit, operand_value(lowering, node, 0), axes);
}

static Value backward_sum(Lowering *lowering, const Node *node, int operand, Value gradient) {
    const Value x = operand_value(lowering, node, operand);
    return value_arrange(lowering->circuit, gradient, &x.layout);
}

const Operator add_operator = {
    .name = "add",
    .operands = 2,
    .infer = infer_aligned,
    .forward = forward_add,
    .backward = backward_add,
};

const Operator sub_operator = {
    .name = "sub",
    .operands = 2,
    .infer = infer_aligned,
    .forward = forward_sub,
    .backward = backward_add,
};

const Operator mul_operator = {
    .name = "mul",
    .operands = 2,
    .infer = infer_mul,
    .forward = forward_mul,
    .backward = backward_mul,
    .narrows_gradient = true,
};

const Operator sum_operator = {
    .name = "sum",
    .operands = 1,
    .signature = "axes",
    .infer = infer_sum,
    .forward = forward_sum,
    .backward = backward_sum,
};
