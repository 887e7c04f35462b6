// A language model's input, and what a token may know of its place.
#include "verifier/lowering/operator.h"

static Status infer_tokens(Node *node) {
    node->attributes.integer = 1;
    node->attributes.bits = lg_ceil((uint64_t)node->attributes.vocabulary) + 1;
    return STATUS_OK;
}

static Status infer_place(Node *node) {
    const Node *table = node->operands[0];
    REQUIRE(node->tokens, "it needs an earlier `tokens` line");
    REQUIRE((table->op == &constant_operator || table->op == &weight_operator) &&
                table->rank >= 1 && table->dims[0] == node->tokens->attributes.max,
            "its table must be a constant or a weight with a row for each place");
    node->rank = table->rank - 1;
    node->scale = table->scale;
    for (int axis = 0; axis < node->rank; axis++)
        node->dims[axis] = table->dims[axis + 1];
    return STATUS_OK;
}

static Value forward_place(Lowering *lowering, const Node *node) {
    const Value rows =
        value_swap(operand_value(lowering, node, 0), axis_of(node->operands[0], 0), SAMPLE_AXIS);
    Arena *own = arena_child(lowering->arena);
    Range *places = ARENA_ALLOC(own, Range, lowering->run_count);
    for (size_t i = 0; i < lowering->run_count; i++)
        places[i] = (Range){lowering->runs[i].place, lowering->runs[i].count};
    const Value taken =
        value_take_ranges(lowering->circuit, rows, SAMPLE_AXIS, places, lowering->run_count);
    arena_free(own);
    return taken;
}

const Operator tokens_operator = {
    .name = "tokens",
    .signature = "vocabulary max",
    .infer = infer_tokens,
    .first_format = 2,
};
const Operator place_operator = {
    .name = "place",
    .operands = 1,
    .infer = infer_place,
    .forward = forward_place,
    .first_format = 2,
};
