// The numerators of a softmax, with any mask; softmax.h has the method.
#include "verifier/lowering/softmax.h"

enum { LG_MAX_TABLE_ROWS = 16 };

// min(distance, last) = distance - over, where `over` is 0 unless that makes it `last`. The lookup
// will show that it is no greater.
static Value clamp(Circuit *circuit, Value distance, int64_t last, int bits) {
    const Tensor beyond = wide_tensor(circuit, value_offset(circuit, distance, -last).wide);
    const Tensor zero = circuit_constant(circuit, layout_shape(&distance.layout), 0);
    const Tensor over_hint =
        circuit_product(circuit, circuit_hint(circuit, HINT_LESS, zero, beyond), beyond);
    const Value over = value_commit_hint(circuit, &distance.layout, over_hint, 0,
                                         (BitRun){bits, ADVICE}, UNSIGNED);
    const Value key = value_subtract(circuit, distance, over);
    // over (key - last) = 0.
    wide_require_zero(circuit,
                      value_multiply(circuit, over, value_offset(circuit, key, -last)).wide);
    return key;
}

Value value_exponentials(Lowering *lowering, Value x, const Value *mask, Exponentials rule) {
    Circuit *circuit = lowering->circuit;
    x = value_fit(circuit, x, HINTED_MAX_BITS, SIGNED);
    x.scale = 0;
    Value bits;
    if (mask) {
        const Rule outer = circuit_label_rule(circuit, RULE_MASK);
        bits = value_fit(circuit, *mask, 1, UNSIGNED);
        circuit_label_rule(circuit, outer);
        bits.scale = 0;
        value_pair(circuit, &x, &bits);
        mask = &bits;
    }
    x.wide = wide_single(circuit, x.wide);
    const int64_t last = ((int64_t)1 << rule.lg_rows) - 1;
    const Value ceiling =
        softmax_commit_ceiling_hint(circuit, softmax_top_hint(circuit, x, mask, rule.axis),
                                    wide_width(circuit, &x.wide), rule.shift);
    Value key =
        softmax_distance(circuit, ceiling, x, mask, last, rule.shift, (BitRun){rule.bits, ADVICE});
    if (rule.bits > rule.lg_rows)
        key = clamp(circuit, key, last, rule.bits);

    const int count_bits = softmax_count_bits(x.layout.dims[rule.axis]);
    const Tensor table = softmax_table(lowering, (SoftmaxTable){.values = rule.table,
                                                                .rows = (size_t)last + 1,
                                                                .keys = (size_t)last + 1,
                                                                .count_bits = count_bits});
    const Value numerators = {
        wide_of(circuit_lookup(circuit, table, wide_tensor(circuit, key.wide))), key.layout,
        rule.table_scale + count_bits};
    softmax_require_attained(circuit, value_sum(circuit, numerators, AXIS_BIT(rule.axis)),
                             count_bits);
    return numerators;
}

static Status infer(Node *node) {
    const Node *table = node->operands[1], *mask = node->operands[2];
    TRY(check_axis(node));
    infer_like(node, node->operands[0]);
    REQUIRE(table->op == &constant_operator && table->rank == 1, "its table must be a constant");
    const uint64_t rows = (uint64_t)table->dims[0];
    REQUIRE(rows > 1 && is_pow2(rows) && lg_ceil(rows) <= LG_MAX_TABLE_ROWS &&
                lg_ceil(rows) <= node->attributes.bits,
            "its table needs 2^k rows, with k from 1 to 16 and at most `bits`");
    const int count_bits = softmax_count_bits(node->dims[node->attributes.axis]);
    TRY(softmax_check_table(table, count_bits));
    REQUIRE(!mask || broadcasts_to(mask, node), "its mask does not broadcast to its operand");
    node->scale = table->scale + count_bits;
    return STATUS_OK;
}

static Value forward(Lowering *lowering, const Node *node) {
    const Node *table = node->operands[1], *mask = node->operands[2];
    const Exponentials rule = {
        .table = table->values,
        .lg_rows = (int)lg_ceil((uint64_t)table->dims[0]),
        .table_scale = table->scale,
        .axis = axis_of(node, node->attributes.axis),
        .shift = (int)node->attributes.shift,
        .bits = (int)node->attributes.bits,
    };
    return value_exponentials(lowering, operand_value(lowering, node, 0),
                              mask ? &lowering->values[mask->index] : NULL, rule);
}

const Operator exponentials_operator = {
    .name = "exponentials",
    .operands = 2,
    .optional_operands = 1,
    .signature = "axis shift bits",
    .infer = infer,
    .forward = forward,
};
