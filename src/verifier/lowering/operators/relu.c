// zkReLU. Z is cut into a remainder, a rounding bit, a high part and a sign, and the result is the
// virtual product (1 - sign) * (high + rounding bit). Cutting Z itself, and not Z plus a half,
// gives the mask its exact sign and the rule its whole range.
#include "verifier/lowering/operator.h"

enum { REMAINDER, ROUNDING_BIT, HIGH, SIGN };

// Returns high + rounding bit. Without `sign`, the high part is signed.
static Value cut_and_round(Circuit *circuit, Value x, int shift, int bits, Value *sign) {
    const BitRun runs[] = {
        [REMAINDER] = {shift ? shift - 1 : 0, DISCARDED},
        [ROUNDING_BIT] = {shift > 0, ADVICE},
        [HIGH] = {sign ? bits - 1 : bits, ADVICE},
        [SIGN] = {1, ADVICE},
    };
    Value pieces[CUT_MAX_RUNS];
    value_cut(circuit, x, runs, sign ? SIGN + 1 : SIGN, SIGNED, pieces);
    if (sign)
        *sign = (Value){pieces[SIGN].wide, x.layout, 0};
    return value_with(pieces[HIGH],
                      wide_add(circuit, pieces[HIGH].wide, pieces[ROUNDING_BIT].wide));
}

Value value_narrow(Circuit *circuit, Value x, int scale, int bits) {
    if (x.scale <= scale)
        return value_upscale(circuit, x, scale);
    return cut_and_round(circuit, x, x.scale - scale, bits, NULL);
}

static Status infer(Node *node) {
    infer_like(node, node->operands[0]);
    REQUIRE(node->attributes.scale <= node->scale, "it cannot make the scale finer");
    node->scale = (int)node->attributes.scale;
    return STATUS_OK;
}

static Value forward(Lowering *lowering, const Node *node) {
    Circuit *circuit = lowering->circuit;
    const Value x = operand_value(lowering, node, 0);
    Value sign; // 0 or -1
    const Value rounded =
        cut_and_round(circuit, x, x.scale - node->scale, (int)node->attributes.bits, &sign);
    lowering->masks[node->index] = value_offset(circuit, sign, 1);
    return value_multiply(circuit, rounded, lowering->masks[node->index]);
}

static Value backward(Lowering *lowering, const Node *node, int operand, Value gradient) {
    (void)operand;
    return value_multiply(lowering->circuit, gradient, lowering->masks[node->index]);
}

const Operator relu_operator = {
    .name = "relu",
    .operands = 1,
    .signature = "scale bits",
    .infer = infer,
    .forward = forward,
    .backward = backward,
    .narrows_gradient = true,
};
