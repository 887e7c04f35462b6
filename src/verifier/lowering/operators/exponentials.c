// The numerators of a softmax: a table of each element's distance under its row's maximum.
//
// The distances' digits show that the committed maximum is an upper bound. That it is attained
// costs no cell an element: the table's entries are shifted left and its first is made odd, so the
// low bits of a row's sum count the distances that are zero, and that count must be positive.
#include "verifier/lowering/operator.h"

// Layers that share a table share its tensor, and so the verifier's work on it.
typedef struct ExponentialTable {
    const int64_t *source;
    int count_bits;
    Tensor tensor;
    struct ExponentialTable *next;
} ExponentialTable;

enum { TABLE_MAX_BITS = 31, LG_MAX_TABLE_ROWS = 16, MAX_TABLES = 1024 };

static int count_bits_for(int64_t size) {
    return (int)lg_ceil((uint64_t)size + 1);
}

static Tensor marked_table(Lowering *lowering, const Exponentials *rule, int count_bits) {
    int known = 0;
    for (const ExponentialTable *table = lowering->tables; table; table = table->next, known++)
        if (table->source == rule->table && table->count_bits == count_bits)
            return table->tensor;
    if (known == MAX_TABLES) {
        circuit_refuse(lowering->circuit, "the model has over 1,024 softmax tables");
        return NO_TENSOR;
    }
    const size_t rows = pow2((unsigned)rule->lg_rows);
    int64_t *values = ARENA_ALLOC(lowering->arena, int64_t, rows);
    Bounds bounds = {0, 0};
    for (size_t i = 0; i < rows; i++) {
        values[i] = (rule->table[i] << count_bits) + (i == 0);
        bounds.high = values[i] > bounds.high ? values[i] : bounds.high;
    }
    const Shape shape = {1, {(int64_t)rows}};
    const ExponentialTable table = {rule->table, count_bits,
                                    circuit_public(lowering->circuit, shape, bounds, values),
                                    lowering->tables};
    lowering->tables = arena_copy(lowering->arena, &table, sizeof table);
    return table.tensor;
}

// x where the mask is 1, and value * 2^shift elsewhere.
static Value where(Circuit *circuit, const Value *mask, Value x, int64_t value, int shift) {
    if (!mask)
        return x;
    x.wide = wide_add_constant(circuit, x.wide, -value, shift);
    x = value_multiply(circuit, x, *mask);
    return value_with(x, wide_add_constant(circuit, x.wide, value, shift));
}

// The row's maximum with its low `shift` bits set, so that a distance is a difference's high part.
static Value commit_ceiling_hint(Circuit *circuit, Value x, const Value *mask,
                                 const Exponentials *rule) {
    const int width = wide_width(circuit, &x.wide);
    if (mask) {
        // Only for the hint, whose bounds nobody checks: mask * (x - least) + least.
        const int64_t least = -((int64_t)1 << (width - 1));
        const Tensor raised =
            circuit_linear(circuit, &(Term){x.wide.parts[0].tensor, 1}, 1, -least);
        const Tensor masked = circuit_product(circuit, raised, wide_tensor(circuit, mask->wide));
        x.wide = wide_of(circuit_linear(circuit, &(Term){masked, 1}, 1, least));
    }
    const BitRun run = {width > rule->shift ? width - rule->shift : 1, ADVICE};
    const Value top_hint = value_hint_maximum(circuit, x, rule->axis, false);
    Value top = value_commit_hint(circuit, &top_hint.layout, hint_tensor(top_hint), rule->shift,
                                  run, SIGNED);
    top.wide = wide_shift(circuit, top.wide, rule->shift);
    return value_offset(circuit, top, ((int64_t)1 << rule->shift) - 1);
}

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

static void require_attained(Circuit *circuit, Value numerators, int axis, int count_bits) {
    const Value sum = value_sum(circuit, numerators, AXIS_BIT(axis));
    const int high_bits = wide_width(circuit, &sum.wide) - count_bits;
    const BitRun runs[] = {{count_bits, ADVICE}, {high_bits > 1 ? high_bits - 1 : 1, ADVICE}};
    Value pieces[2];
    value_cut(circuit, sum, runs, 2, UNSIGNED, pieces);
    // (sum mod 2^count_bits) - 1 >= 0: at least one distance of the row is zero.
    value_require_range(circuit, value_offset(circuit, pieces[0], -1), count_bits, UNSIGNED);
}

Value value_exponentials(Lowering *lowering, Value x, const Value *mask, Exponentials rule) {
    Circuit *circuit = lowering->circuit;
    x = value_fit(circuit, x, HINTED_MAX_BITS, SIGNED);
    x.scale = 0;
    Value bits;
    if (mask) {
        bits = value_fit(circuit, *mask, 1, UNSIGNED);
        bits.scale = 0;
        value_pair(circuit, &x, &bits);
        mask = &bits;
    }
    x.wide = wide_single(circuit, x.wide);
    const int64_t last = ((int64_t)1 << rule.lg_rows) - 1;
    const Value gap = value_subtract(circuit, commit_ceiling_hint(circuit, x, mask, &rule), x);
    Value pieces[2];
    // ceiling - x = low + 2^shift distance, with both unsigned, so the ceiling is an upper bound.
    value_cut(circuit, where(circuit, mask, gap, last, rule.shift),
              (BitRun[]){{rule.shift, ADVICE}, {rule.bits, ADVICE}}, 2, UNSIGNED, pieces);
    Value key = {pieces[1].wide, pieces[1].layout, 0};
    if (rule.bits > rule.lg_rows)
        key = clamp(circuit, key, last, rule.bits);

    const int count_bits = count_bits_for(x.layout.dims[rule.axis]);
    const Tensor table = marked_table(lowering, &rule, count_bits);
    const Value numerators = {
        wide_of(circuit_lookup(circuit, table, wide_tensor(circuit, key.wide))), key.layout,
        rule.table_scale + count_bits};
    require_attained(circuit, numerators, rule.axis, count_bits);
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
    const int count_bits = count_bits_for(node->dims[node->attributes.axis]);
    REQUIRE(table->least >= 0 && table->greatest >> (TABLE_MAX_BITS - count_bits) == 0,
            "its table must lie in [0, 2^%d)", TABLE_MAX_BITS - count_bits);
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
