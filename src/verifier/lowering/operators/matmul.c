#include "verifier/lowering/operator.h"

enum { INNER = SPARE_AXIS };

static Status infer(Node *node) {
    const Node *a = node->operands[0], *b = node->operands[1];
    REQUIRE(a->rank >= 2 && b->rank >= 2 && node_dim_from_end(a, 0) == node_dim_from_end(b, 1),
            "it takes [..., m, k] and [..., k, n]");
    TRY(infer_broadcast(node, 2));
    node->dims[node->rank - 2] = node_dim_from_end(a, 1);
    node->dims[node->rank - 1] = node_dim_from_end(b, 0);
    node->scale = a->scale + b->scale;
    return STATUS_OK;
}

static Value forward(Lowering *lowering, const Node *node) {
    const Value a = value_swap(operand_value(lowering, node, 0), LAST_AXIS, INNER);
    const Value b = value_swap(operand_value(lowering, node, 1), LAST_AXIS - 1, INNER);
    // A weight goes first, which leaves its channels outermost and unpadded.
    if (node->operands[1]->op == &weight_operator)
        return value_contract(lowering->circuit, b, a, AXIS_BIT(INNER));
    return value_contract(lowering->circuit, a, b, AXIS_BIT(INNER));
}

const Operator matmul_operator = {
    .name = "matmul",
    .operands = 2,
    .infer = infer,
    .forward = forward,
};
