// A row of a table: a unary function if the table is a constant, an embedding if it is a weight.
#include "verifier/lowering/operator.h"

static Status infer(Node *node) {
    const Node *table = node->operands[0], *key = node->operands[1], *slopes = node->operands[2];
    const bool is_narrow = table->op == &constant_operator
                               ? table->least >= INT32_MIN && table->greatest <= INT32_MAX
                               : table->op == &weight_operator && table->attributes.bits <= 32;
    REQUIRE(is_narrow && (table->rank == 1 || table->rank == 2),
            "its table must be a constant or a weight of 1 or 2 axes that fits 32 bits");
    REQUIRE(key->rank + table->rank - 1 <= NODE_MAX_RANK, "it has over %d axes", NODE_MAX_RANK);
    REQUIRE(!slopes || (slopes->op == &constant_operator && slopes->rank == 1 && table->rank == 1 &&
                        slopes->dims[0] == table->dims[0] && slopes->least >= INT32_MIN &&
                        slopes->greatest <= INT32_MAX),
            "its slopes must be a constant that fits 32 bits, and has its table's one axis");
    infer_like(node, key);
    node->scale = table->scale;
    if (table->rank == 2)
        node->dims[node->rank++] = table->dims[1];
    return STATUS_OK;
}

Value lookup_key(Lowering *lowering, const Node *node) {
    const Value key =
        value_fit(lowering->circuit, operand_value(lowering, node, 1), HINTED_MAX_BITS, SIGNED);
    return value_offset(lowering->circuit, key, -node->attributes.first);
}

Value value_lookup(Lowering *lowering, const Node *source, Value key) {
    Circuit *circuit = lowering->circuit;
    Value table = lowering->values[source->index];
    Layout rows = table.layout, result = layout_scalar();
    rows.count = 0;
    rows.order[rows.count++] = axis_of(source, 0); // even if there is only one
    if (source->rank == 2) {
        for (int axis = AXES - NODE_MAX_RANK; axis < LAST_AXIS; axis++)
            key = value_swap(key, axis, axis + 1);
        layout_resize(&rows, LAST_AXIS, source->dims[1]);
        layout_resize(&result, LAST_AXIS, source->dims[1]);
    }
    // The circuit puts the width first, before the key's shape, which is [1] for a single key.
    const bool has_width = result.count > 0;
    for (int place = 0; place < key.layout.count; place++)
        layout_resize(&result, key.layout.order[place], key.layout.dims[key.layout.order[place]]);
    Layout found = result;
    if (has_width && key.layout.count == 0)
        found.order[found.count++] = SAMPLE_AXIS;

    table = value_arrange(circuit, table, &rows);
    label_samples(circuit, &result);
    const Tensor tensor =
        circuit_lookup(circuit, wide_tensor(circuit, table.wide), wide_tensor(circuit, key.wide));
    return value_arrange(circuit, (Value){wide_of(tensor), found, source->scale}, &result);
}

static Value forward(Lowering *lowering, const Node *node) {
    return value_lookup(lowering, node->operands[0], lookup_key(lowering, node));
}

const Operator lookup_operator = {
    .name = "lookup",
    .operands = 2,
    .optional_operands = 1, // the table's slopes, for the backward pass
    .signature = "first=0",
    .infer = infer,
    .forward = forward,
};
