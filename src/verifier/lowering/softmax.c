#include "verifier/lowering/softmax.h"

typedef struct KnownTable {
    SoftmaxTable table;
    Tensor tensor;
    struct KnownTable *next;
} KnownTable;

enum { TABLE_MAX_BITS = 31, MAX_TABLES = 1024 };

int softmax_count_bits(int64_t size) {
    return (int)lg_ceil((uint64_t)size + 1);
}

Status softmax_check_table(const Node *table, int count_bits) {
    REQUIRE(count_bits <= TABLE_MAX_BITS && table->least >= 0 &&
                table->greatest >> (TABLE_MAX_BITS - count_bits) == 0,
            "its table must lie in [0, 2^%d)", TABLE_MAX_BITS - count_bits);
    return STATUS_OK;
}

static Tensor mark_table(Lowering *lowering, SoftmaxTable table) {
    int64_t *values = ARENA_ALLOC(lowering->arena, int64_t, table.rows);
    Bounds bounds = {0, 0};
    for (size_t i = 0; i < table.rows; i++) {
        values[i] = (table.values[i] << table.count_bits) + (i == 0);
        bounds.high = values[i] > bounds.high ? values[i] : bounds.high;
    }
    const Tensor marked =
        circuit_public(lowering->circuit, (Shape){1, {(int64_t)table.rows}}, bounds, values);
    const View extended = {.shape = {1, {(int64_t)table.keys}}, .axes = {{.stride = 1}}};
    return table.keys > table.rows ? circuit_view(lowering->circuit, marked, &extended) : marked;
}

Tensor softmax_table(Lowering *lowering, SoftmaxTable table) {
    int count = 0;
    for (const KnownTable *known = lowering->tables; known; known = known->next, count++)
        if (known->table.values == table.values && known->table.keys == table.keys &&
            known->table.count_bits == table.count_bits)
            return known->tensor;
    if (count == MAX_TABLES)
        return circuit_refuse(lowering->circuit, "the model has over 1,024 softmax tables");
    const KnownTable known = {table, mark_table(lowering, table), lowering->tables};
    lowering->tables = arena_copy(lowering->arena, &known, sizeof known);
    return known.tensor;
}

Value softmax_top_hint(Circuit *circuit, Value x, const Value *mask, int axis) {
    if (mask) {
        // Only for the hint, whose bounds nobody checks: mask * (x - least) + least.
        const int64_t least = -((int64_t)1 << (wide_width(circuit, &x.wide) - 1));
        const Tensor raised =
            circuit_linear(circuit, &(Term){x.wide.parts[0].tensor, 1}, 1, -least);
        const Tensor masked = circuit_product(circuit, raised, wide_tensor(circuit, mask->wide));
        x.wide = wide_of(circuit_linear(circuit, &(Term){masked, 1}, 1, least));
    }
    return value_hint_maximum(circuit, x, axis, false);
}

Value softmax_commit_ceiling_hint(Circuit *circuit, Value top_hint, int width, int shift) {
    const BitRun run = {width > shift ? width - shift : 1, ADVICE};
    Value top =
        value_commit_hint(circuit, &top_hint.layout, hint_tensor(top_hint), shift, run, SIGNED);
    top.wide = wide_shift(circuit, top.wide, shift);
    return value_offset(circuit, top, ((int64_t)1 << shift) - 1);
}

// x where the mask is 1, and value * 2^shift elsewhere.
static Value where(Circuit *circuit, const Value *mask, Value x, int64_t value, int shift) {
    if (!mask)
        return x;
    x.wide = wide_add_constant(circuit, x.wide, -value, shift);
    x = value_multiply(circuit, x, *mask);
    return value_with(x, wide_add_constant(circuit, x.wide, value, shift));
}

Value softmax_distance(Circuit *circuit, Value ceiling, Value x, const Value *mask, int64_t masked,
                       int shift, BitRun run) {
    const Value gap = value_subtract(circuit, ceiling, x);
    Value pieces[2];
    // ceiling - x = low + 2^shift distance, with both unsigned, so the ceiling is an upper bound.
    value_cut(circuit, where(circuit, mask, gap, masked, shift),
              (BitRun[]){{shift, DISCARDED}, run}, 2, UNSIGNED, pieces);
    return (Value){pieces[1].wide, pieces[1].layout, 0};
}

void softmax_require_attained(Circuit *circuit, Value sum, int count_bits) {
    const int high_bits = wide_width(circuit, &sum.wide) - count_bits;
    const BitRun runs[] = {{count_bits, ADVICE}, {high_bits > 1 ? high_bits - 1 : 1, ADVICE}};
    Value pieces[2];
    value_cut(circuit, sum, runs, 2, UNSIGNED, pieces);
    const Rule outer = circuit_label_rule(circuit, RULE_UNMASKED);
    // (sum mod 2^count_bits) - 1 >= 0: at least one distance of the row is zero.
    value_require_range(circuit, value_offset(circuit, pieces[0], -1), count_bits, UNSIGNED);
    circuit_label_rule(circuit, outer);
}
