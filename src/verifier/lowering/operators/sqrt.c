#include "verifier/lowering/operator.h"

static Status infer(Node *node) {
    infer_like(node, node->operands[0]);
    REQUIRE(2 * node->attributes.scale >= node->scale, "its scale is under half its operand's");
    node->scale = (int)node->attributes.scale;
    return STATUS_OK;
}

// The root r of x is pinned by 0 <= x - r^2 <= 2r.
Value value_root(Circuit *circuit, Value x) {
    const int scale = x.scale / 2;
    x = value_fit(circuit, x, HINTED_MAX_BITS, SIGNED);
    x.scale = 0;
    const int bits = (wide_width(circuit, &x.wide) + 1) / 2;
    const Tensor hint = circuit_hint(circuit, HINT_ROOT, wide_tensor(circuit, x.wide), NO_TENSOR);
    const Rule outer = circuit_label_rule(circuit, RULE_ROOT);
    Value root = value_commit_hint(circuit, &x.layout, hint, 0, (BitRun){bits, ADVICE}, UNSIGNED);

    Value excess = value_subtract(circuit, x, value_multiply(circuit, root, root));
    // x - r^2 >= 0.
    excess = value_digits(circuit, excess, bits + 1, UNSIGNED);
    const Value twice = value_with(root, wide_shift(circuit, root.wide, 1));
    // 2r - (x - r^2) >= 0.
    value_require_range(circuit, value_subtract(circuit, twice, excess), bits + 1, UNSIGNED);
    root.scale = scale;
    circuit_label_rule(circuit, outer);
    return root;
}

static Value forward(Lowering *lowering, const Node *node) {
    Circuit *circuit = lowering->circuit;
    return value_root(circuit,
                      value_upscale(circuit, operand_value(lowering, node, 0), 2 * node->scale));
}

const Operator sqrt_operator = {
    .name = "sqrt",
    .operands = 1,
    .signature = "scale",
    .infer = infer,
    .forward = forward,
};
