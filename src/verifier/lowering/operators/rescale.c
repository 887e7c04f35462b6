#include "verifier/lowering/operator.h"

static Status infer(Node *node) {
    infer_like(node, node->operands[0]);
    node->scale = (int)node->attributes.scale;
    return STATUS_OK;
}

static Value forward(Lowering *lowering, const Node *node) {
    return value_round(lowering->circuit, operand_value(lowering, node, 0), node->scale,
                       (int)node->attributes.bits);
}

static Value backward(Lowering *lowering, const Node *node, int operand, Value gradient) {
    (void)lowering, (void)node, (void)operand;
    return gradient;
}

const Operator rescale_operator = {
    .name = "rescale",
    .operands = 1,
    .signature = "scale bits",
    .infer = infer,
    .forward = forward,
    .backward = backward,
};
