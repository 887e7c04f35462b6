#include "verifier/lowering/lower.h"

// exp(-i / 2^KEY_SCALE), by a recurrence on integers, so that every machine finds the same table.
enum { KEY_SCALE = 10, LG_ROWS = 14, TABLE_SCALE = 16, DISTANCE_BITS = 26, UNIT_SCALE = 62 };
enum { MAX_CLASSES = (1 << (30 - TABLE_SCALE)) - 1 }; // the table and a count share 31 bits
#define EXP_OF_ONE_STEP 4607184617107619806U          // 2^62 exp(-1 / 1024)
enum { LG_SUM_SLACK = -9 };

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

int loss_class_axis(const Node *node) {
    for (int axis = 0; axis < node->rank; axis++)
        if (node->dims[axis] > 1)
            return (size_t)node->dims[axis] == node_elements(node) ? axis_of(node, axis) : -1;
    return -1;
}

// The slack covers labels that were saved as float16, and half a unit for each class.
Value loss_require_distribution(Circuit *circuit, Value *targets, int axis) {
    const int scale = targets->scale;
    const int64_t one = (int64_t)1 << scale;
    const uint64_t slack = (scale > -LG_SUM_SLACK ? pow2((unsigned)(scale + LG_SUM_SLACK)) : 1) +
                           (uint64_t)targets->layout.dims[axis] / 2;
    const Rule outer = circuit_label_rule(circuit, RULE_TARGETS);
    // 0 <= target < 2.
    *targets = value_digits(circuit, *targets, scale + 1, UNSIGNED);
    Value excess = value_offset(circuit, value_sum(circuit, *targets, AXIS_BIT(axis)), -one);
    // -R <= sum - 1 < R, where R is the least power of two over the slack.
    excess = value_digits(circuit, excess, (int)lg_ceil(slack + 1) + 1, SIGNED);
    circuit_label_rule(circuit, outer);
    return value_offset(circuit, excess, one);
}

Status loss_check(Loss loss, const Node *output) {
    REQUIRE(loss == LOSS_MSE ||
                (loss_class_axis(output) >= 0 && node_elements(output) <= MAX_CLASSES),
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
        .axis = loss_class_axis(output),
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
    if (circuit_format(lowering->circuit)->constrains_targets)
        loss_require_distribution(lowering->circuit, &targets, loss_class_axis(output));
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
