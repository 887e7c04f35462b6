#include "verifier/lowering/operator.h"

#include <string.h>

void infer_like(Node *node, const Node *model) {
    node->rank = model->rank;
    node->scale = model->scale;
    memcpy(node->dims, model->dims, sizeof node->dims);
}

Status infer_shape(Node *node) {
    const Integers shape = node->attributes.shape;
    REQUIRE(shape.count <= NODE_MAX_RANK, "it has over %d axes", NODE_MAX_RANK);
    node->rank = shape.count;
    for (int axis = 0; axis < shape.count; axis++)
        node->dims[axis] = shape.at[axis];
    return STATUS_OK;
}

Status infer_broadcast(Node *node, int skipped) {
    const Node *a = node->operands[0], *b = node->operands[1];
    node->rank = a->rank > b->rank ? a->rank : b->rank;
    node->scale = a->scale > b->scale ? a->scale : b->scale;
    for (int axis = skipped; axis < node->rank; axis++) {
        const int64_t of_a = node_dim_from_end(a, axis), of_b = node_dim_from_end(b, axis);
        REQUIRE(of_a == of_b || of_a == 1 || of_b == 1, "its operands' shapes do not broadcast");
        node->dims[node->rank - 1 - axis] = of_a == 1 ? of_b : of_a;
    }
    return STATUS_OK;
}

Status infer_aligned(Node *node) {
    return infer_broadcast(node, 0);
}

Status check_bias(const Node *node) {
    const Node *bias = node->operands[2];
    if (!bias)
        return STATUS_OK;
    REQUIRE(bias->rank == 1 && bias->dims[0] == node->operands[1]->dims[0],
            "its bias needs one element for each output");
    REQUIRE(bias->scale <= node->scale, "its bias has a finer scale than its product");
    return STATUS_OK;
}

Status check_axis(const Node *node) {
    REQUIRE(node->attributes.axis < node->operands[0]->rank, "its operand has no such axis");
    return STATUS_OK;
}

Status check_axes(const Node *node) {
    const Integers axes = node->attributes.axes;
    AxisSet seen = 0;
    for (int i = 0; i < axes.count; i++) {
        REQUIRE(axes.at[i] < node->operands[0]->rank && !(seen & AXIS_BIT(axes.at[i])),
                "an axis is repeated, or its operand lacks it");
        seen |= AXIS_BIT(axes.at[i]);
    }
    return STATUS_OK;
}

bool broadcasts_to(const Node *from, const Node *to) {
    for (int axis = 0; axis < from->rank; axis++) {
        const int64_t size = node_dim_from_end(from, axis);
        if (size != 1 && size != node_dim_from_end(to, axis))
            return false;
    }
    return from->rank <= to->rank;
}
