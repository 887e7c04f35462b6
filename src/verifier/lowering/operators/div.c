#include "verifier/lowering/operator.h"

static Value whole(Circuit *circuit, Value x, int shift) {
    x.scale = 0;
    x.wide = wide_shift(circuit, x.wide, shift > 0 ? shift : 0);
    return value_fit(circuit, x, HINTED_MAX_BITS, SIGNED);
}

Division division_begin(Circuit *circuit, Value a, Value b, int scale) {
    const int shift = scale - a.scale + b.scale;
    a = whole(circuit, a, shift);
    b = whole(circuit, b, -shift);
    const int remainder_bits = wide_width(circuit, &b.wide);
    value_pair(circuit, &a, &b);
    const Value divisor = value_with(b, wide_shift(circuit, b.wide, 1));
    const Value dividend = value_add(circuit, value_with(a, wide_shift(circuit, a.wide, 1)), b);

    const Tensor hint = circuit_hint(circuit, HINT_QUOTIENT, wide_tensor(circuit, dividend.wide),
                                     wide_tensor(circuit, divisor.wide));
    return (Division){dividend, divisor, {wide_of(hint), a.layout, 0}, remainder_bits};
}

// The quotient q of n = 2a + b and d = 2b is pinned by 0 <= n - q d <= d - 1, which also makes the
// divisor positive.
void division_require(Circuit *circuit, const Division *division, Value quotient) {
    const Rule outer = circuit_label_rule(circuit, RULE_DIVISOR);
    Value remainder = value_subtract(circuit, division->dividend,
                                     value_multiply(circuit, quotient, division->divisor));
    // n - q d >= 0.
    remainder = value_digits(circuit, remainder, division->remainder_bits, UNSIGNED);
    const Value slack =
        value_offset(circuit, value_subtract(circuit, division->divisor, remainder), -1);
    // d - 1 - (n - q d) >= 0.
    value_require_range(circuit, slack, division->remainder_bits, UNSIGNED);
    circuit_label_rule(circuit, outer);
}

Value value_divide(Circuit *circuit, Value a, Value b, int scale, int bits) {
    const Division division = division_begin(circuit, a, b, scale);
    Value quotient = value_commit_hint(circuit, &division.hint.layout, hint_tensor(division.hint),
                                       0, (BitRun){bits, ADVICE}, SIGNED);
    division_require(circuit, &division, quotient);
    quotient.scale = scale;
    return quotient;
}

static Status infer(Node *node) {
    TRY(infer_broadcast(node, 0));
    node->scale = (int)node->attributes.scale;
    return STATUS_OK;
}

static Value forward(Lowering *lowering, const Node *node) {
    return value_divide(lowering->circuit, operand_value(lowering, node, 0),
                        operand_value(lowering, node, 1), node->scale, (int)node->attributes.bits);
}

const Operator div_operator = {
    .name = "div",
    .operands = 2,
    .signature = "scale bits",
    .infer = infer,
    .forward = forward,
};
