#include "verifier/lowering/lower.h"

// exp(-i / 2^KEY_SCALE), by a recurrence on integers, so that every machine finds the same table.
enum { KEY_SCALE = 10, LG_ROWS = 14, TABLE_SCALE = 16, DISTANCE_BITS = 26, UNIT_SCALE = 62 };
enum { MAX_CLASSES = (1 << (30 - TABLE_SCALE)) - 1 }; // the table and a count share 31 bits
#define EXP_OF_ONE_STEP 4607184617107619806U          // 2^62 exp(-1 / 1024)

static const int64_t *exponential_table(Arena *arena) {
    int64_t *table = ARENA_ALLOC(arena, int64_t, pow2(LG_ROWS));
    uint64_t exact = pow2(UNIT_SCALE);
    for (size_t i = 0; i < pow2(LG_ROWS); i++) {
        const unsigned shift = UNIT_SCALE - TABLE_SCALE;
        table[i] = (int64_t)((exact + pow2(shift - 1)) >> shift);
        exact = (uint64_t)(((uint128)exact * EXP_OF_ONE_STEP) >> UNIT_SCALE);
    }
    return table;
}

// The axis that holds all elements, or -1.
static int class_axis(const Node *output) {
    for (int axis = 0; axis < output->rank; axis++)
        if (output->dims[axis] > 1)
            return (size_t)output->dims[axis] == node_elements(output) ? axis : -1;
    return -1;
}

Status loss_check(Loss loss, const Node *output) {
    REQUIRE(loss == LOSS_MSE || (class_axis(output) >= 0 && node_elements(output) <= MAX_CLASSES),
            "cross-entropy needs an output that is one list of 2 to %d logits", MAX_CLASSES);
    return STATUS_OK;
}

static Value softmax(Lowering *lowering, const Node *output, const int64_t *table) {
    Circuit *circuit = lowering->circuit;
    Value logits = operand_value(lowering, output, 0);
    if (logits.scale < KEY_SCALE)
        logits = value_upscale(circuit, logits, KEY_SCALE);
    const Exponentials rule = {
        .table = table,
        .lg_rows = LG_ROWS,
        .table_scale = TABLE_SCALE,
        .axis = axis_of(output, class_axis(output)),
        .shift = logits.scale - KEY_SCALE,
        .bits = DISTANCE_BITS,
    };
    if (rule.shift > NODE_MAX_BITS) {
        circuit_refuse(circuit, "the logits' scale is too fine for cross-entropy");
        return logits;
    }
    const Value numerators = value_exponentials(lowering, logits, NULL, rule);
    const Value sum = value_sum(circuit, numerators, AXIS_BIT(rule.axis));
    const int scale = (int)output->attributes.gradient_scale;
    return value_divide(circuit, numerators, sum, scale, scale + 2);
}

Value loss_gradient(Lowering *lowering, Loss loss, const Node *output, Value targets,
                    const int64_t **table) {
    if (loss == LOSS_MSE)
        return value_subtract(lowering->circuit, operand_value(lowering, output, 0), targets);
    if (!*table)
        *table = exponential_table(lowering->arena);
    return value_subtract(lowering->circuit, softmax(lowering, output, *table), targets);
}

double loss_rate(const Claim *claim) {
    if (claim->loss == LOSS_CROSS_ENTROPY)
        return claim->learning_rate / (double)claim->batch;
    return claim->learning_rate * 2 /
           (double)(claim->batch * nodes_elements(claim->graph->outputs));
}
