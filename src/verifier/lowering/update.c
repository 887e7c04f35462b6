#include "verifier/lowering/update.h"

#include <math.h>

enum {
    // Gradients are rounded to this scale, plus the logarithm of the loss scale.
    GRADIENT_SCALE = 24,
    GRADIENT_BITS = 36,
    UNCLIPPED_BITS = 44,
    SQUARED_GRADIENT_BITS = 30, // AdamW's, so that the mean square fits a root's 61 bits
    LOW_BITS = 16,
    // A rounded average stops decaying at 1 / (2 (1 - beta)) units. These bits put that far below a
    // gradient's unit, or a weight whose gradient has ended would drift on.
    MEAN_EXTRA_BITS = 12,
    MEAN_BITS = GRADIENT_BITS + MEAN_EXTRA_BITS,
    SQUARE_BITS = 2 * SQUARED_GRADIENT_BITS,
    // AdamW's quotient, which with the usual betas stays below 8.
    DIRECTION_SCALE = 14,
    DIRECTION_BITS = 22,
    LIMIT_BITS = 14, // of the norm to clip to; a norm may be 2^15 times as large
    NORM_SQUARED_BITS = 60,
    FACTOR_SCALE = 28,
};
#define CLIP_EPSILON 1e-6 // PyTorch's

Node state_node(Arena *arena, const Node *weight, StateTensor tensor, int lg_loss_scale) {
    const int unit = GRADIENT_SCALE + lg_loss_scale;
    const struct {
        const char *name;
        int scale, bits;
    } kinds[] = {[STATE_LOW] = {"low", weight->scale + LOW_BITS, LOW_BITS},
                 [STATE_MEAN] = {"mean", unit + MEAN_EXTRA_BITS, MEAN_BITS},
                 [STATE_SQUARE] = {"square", 2 * unit, SQUARE_BITS}};
    Node node = *weight;
    node.spelling = arena_printf(arena, "%s/%s", kinds[tensor].name, weight->spelling);
    node.scale = kinds[tensor].scale;
    node.attributes.bits = kinds[tensor].bits;
    return node;
}

static Value constant(Circuit *circuit, int64_t value, int scale) {
    const Layout scalar = layout_scalar();
    Value result = value_constant(circuit, &scalar, value);
    result.scale = scale;
    return result;
}

static Value times(Circuit *circuit, Value x, Dyadic factor) {
    const Wide mantissa = wide_constant(circuit, wide_shape(circuit, &x.wide), factor.mantissa);
    x.wide = wide_multiply(circuit, x.wide, mantissa, NULL, 1);
    x.scale += factor.scale;
    return x;
}

static Value plus_times(Circuit *circuit, Value sum, Value x, Dyadic factor) {
    return factor.mantissa ? value_add(circuit, sum, times(circuit, x, factor)) : sum;
}

static void begin_rule(Lowering *lowering, const char *what, const Node *node, Rule rule) {
    lower_begin(lowering, what, node, NULL);
    circuit_label_rule(lowering->circuit, rule);
}

// ---- Gradients ----

static void round_gradients(Lowering *lowering, Parameter *parameters, size_t count,
                            const Value *factor, int scale, int bits) {
    Circuit *circuit = lowering->circuit;
    for (Parameter *at = parameters; at < parameters + count && !circuit_refused(circuit); at++) {
        begin_rule(lowering, "the gradient of weight", at->node, RULE_WEIGHT_GRADIENT);
        const Value exact = factor ? value_multiply(circuit, at->gradient, *factor) : at->gradient;
        at->gradient = value_round(circuit, exact, scale, bits);
    }
}

// min(1, limit / (norm + 10^-6)), where the norm is that of all gradients together.
static Value clip_factor(Lowering *lowering, const Parameter *parameters, size_t count,
                         double clip) {
    Circuit *circuit = lowering->circuit;
    int exponent;
    const double fraction = frexp(clip, &exponent);
    const int scale = LIMIT_BITS + 1 - exponent;
    const Value limit = constant(circuit, llround(ldexp(fraction, LIMIT_BITS + 1)), scale);
    Value total = {0};
    for (size_t i = 0; i < count; i++) {
        begin_rule(lowering, "the gradients' norm, at weight", parameters[i].node, RULE_NORM);
        const Value gradient = parameters[i].gradient;
        const Value square = value_round(circuit, value_contract(circuit, gradient, gradient, ~0U),
                                         2 * scale, NORM_SQUARED_BITS);
        total = i ? value_add(circuit, total, square) : square;
    }
    const Value norm =
        value_offset(circuit, value_root(circuit, total), llround(ldexp(CLIP_EPSILON, scale)));
    // max(norm, limit) = norm + max(0, limit - norm).
    Value shortfall;
    const Value sign = value_sign(circuit, value_subtract(circuit, norm, limit), &shortfall);
    const Value divisor = value_subtract(circuit, norm, value_multiply(circuit, sign, shortfall));
    return value_divide(circuit, limit, value_digits(circuit, divisor, 32, UNSIGNED), FACTOR_SCALE,
                        FACTOR_SCALE + 2);
}

static void prepare_gradients(Lowering *lowering, const Claim *claim, Parameter *parameters,
                              size_t count) {
    const int scale = GRADIENT_SCALE + claim->tuning.lg_loss_scale;
    const int bits =
        claim->tuning.optimiser.kind == OPTIMISER_ADAMW ? SQUARED_GRADIENT_BITS : GRADIENT_BITS;
    const double clip = claim->tuning.clip;
    round_gradients(lowering, parameters, count, NULL, scale, clip ? UNCLIPPED_BITS : bits);
    if (!clip || circuit_refused(lowering->circuit))
        return;
    const Value factor = clip_factor(lowering, parameters, count, clip);
    round_gradients(lowering, parameters, count, &factor, scale, bits);
}

// ---- Directions: what the learning rate multiplies ----

// As in PyTorch, the decay goes through the momentum.
static Value momentum_direction(Circuit *circuit, const Tuning *tuning, Parameter *parameter,
                                Value weight) {
    Value sum = plus_times(circuit, parameter->gradient, weight, dyadic_of(tuning->weight_decay));
    Value *mean = &parameter->state[STATE_MEAN];
    sum = plus_times(circuit, sum, *mean, dyadic_of(tuning->optimiser.momentum));
    *mean = value_round(circuit, sum, parameter->gradient.scale + MEAN_EXTRA_BITS, MEAN_BITS);
    return *mean;
}

// old + share (new - old), where `shared` is share times new.
static Value moving_average(Circuit *circuit, Value old, Value shared, Dyadic share) {
    if (share.mantissa == 1 && share.scale == 0)
        return shared;
    return value_subtract(circuit, value_add(circuit, shared, old), times(circuit, old, share));
}

static Value round_up_unsigned(Circuit *circuit, Value x, int scale, int bits) {
    const int shift = x.scale - scale;
    if (shift == 0)
        return value_digits(circuit, x, bits, UNSIGNED);
    x = value_offset(circuit, value_with(x, wide_add_constant(circuit, x.wide, 1, shift)), -1);
    Value pieces[2];
    value_cut(circuit, x, (BitRun[]){{shift, DISCARDED}, {bits, ADVICE}}, 2, UNSIGNED, pieces);
    return pieces[1];
}

// The state holds PyTorch's averages with their bias corrected. Each is then a convex combination
// of the gradients or their squares, and fits if they do. The mean square is rounded up, so that
// rounding never lengthens a step.
static Value adamw_direction(Circuit *circuit, const Tuning *tuning, Parameter *parameter,
                             size_t step) {
    const Value gradient = parameter->gradient;
    Value *mean = &parameter->state[STATE_MEAN], *square = &parameter->state[STATE_SQUARE];
    Dyadic share = average_share(tuning->optimiser.momentum, step);
    const Value exact_mean = moving_average(circuit, *mean, times(circuit, gradient, share), share);
    *mean = value_round(circuit, exact_mean, gradient.scale + MEAN_EXTRA_BITS, MEAN_BITS);

    share = average_share(tuning->optimiser.beta2, step);
    const Value shared = value_multiply(circuit, times(circuit, gradient, share), gradient);
    *square = round_up_unsigned(circuit, moving_average(circuit, *square, shared, share),
                                2 * gradient.scale, SQUARE_BITS - 1);

    const int64_t epsilon = llround(ldexp(tuning->epsilon, gradient.scale));
    const Value divisor =
        value_offset(circuit, value_root(circuit, *square), epsilon > 1 ? epsilon : 1);
    return value_divide(circuit, *mean, divisor, DIRECTION_SCALE, DIRECTION_BITS);
}

// ---- Weights ----

// With W = round(exact) at the scale of the low bits, the weight is round(W / 2^16), and the low
// bits are what that leaves. One cut gives both.
static void split_weight(Circuit *circuit, Parameter *parameter, Value exact, Value *weight) {
    const int shift = exact.scale - (parameter->node->scale + LOW_BITS);
    if (shift > 0)
        exact.wide = wide_add_constant(circuit, exact.wide, 1, shift - 1);
    exact.wide = wide_add_constant(circuit, exact.wide, 1, shift + LOW_BITS - 1);
    const BitRun runs[] = {
        {shift, DISCARDED}, {LOW_BITS, ADVICE}, {(int)parameter->node->attributes.bits, ADVICE}};
    Value pieces[3];
    value_cut(circuit, exact, runs, 3, SIGNED, pieces);
    parameter->state[STATE_LOW] = value_offset(circuit, pieces[1], -(1 << (LOW_BITS - 1)));
    *weight = pieces[2];
}

static void update_parameter(Lowering *lowering, const Claim *claim, Parameter *parameter) {
    Circuit *circuit = lowering->circuit;
    const Tuning *tuning = &claim->tuning;
    const OptimiserKind kind = tuning->optimiser.kind;
    Value *weight = &lowering->values[parameter->node->index];
    begin_rule(lowering, "the optimizer's state of weight", parameter->node, RULE_WEIGHT_GRADIENT);
    circuit_allow_fork(circuit, EDGE_NARROW);
    Value direction = parameter->gradient;
    if (kind == OPTIMISER_MOMENTUM)
        direction = momentum_direction(circuit, tuning, parameter, *weight);
    if (kind == OPTIMISER_ADAMW)
        direction =
            adamw_direction(circuit, tuning, parameter, tuning->steps_before + lowering->step);

    begin_rule(lowering, "updated weight", parameter->node, RULE_UPDATED_WEIGHT);
    Value change = times(circuit, direction, dyadic_of(claim->learning_rate));
    if (kind != OPTIMISER_MOMENTUM)
        change = plus_times(circuit, change, *weight,
                            dyadic_of(claim->learning_rate * tuning->weight_decay));
    const Value whole = value_add(circuit, *weight, parameter->state[STATE_LOW]);
    split_weight(circuit, parameter, value_subtract(circuit, whole, change), weight);
}

void lower_update(Lowering *lowering, const Claim *claim, Parameter *parameters, size_t count) {
    prepare_gradients(lowering, claim, parameters, count);
    for (size_t i = 0; i < count && !circuit_refused(lowering->circuit); i++)
        update_parameter(lowering, claim, &parameters[i]);
}
