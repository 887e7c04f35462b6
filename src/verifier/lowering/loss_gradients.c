// The losses' gradients at the model's output, with the targets held to what each loss means.
#include <math.h>

#include "verifier/lowering/gradient_rules.h"
#include "verifier/lowering/softmax.h"

enum { INNER = SPARE_AXIS, ROW = LAST_AXIS - 1 };
// The table is 2^TABLE_SCALE exp(-i / 2^KEY_SCALE), by a recurrence on integers, so that every
// machine finds the same. Its keys reach logits 512 under the greatest.
enum { KEY_SCALE = 8, KEY_BITS = 17, TABLE_ROWS = 4608, TABLE_SCALE = 24, UNIT_SCALE = 62 };
#define EXP_OF_ONE_STEP 4593706758521714574U // 2^62 exp(-1 / 256)
enum { PROBABILITY_SCALE = 24, ROW_GUARD_BITS = 4 };

static const int64_t *exponential_table(Arena *arena) {
    int64_t *table = ARENA_ALLOC(arena, int64_t, TABLE_ROWS);
    uint64_t exact = pow2(UNIT_SCALE);
    for (size_t i = 0; i < TABLE_ROWS; i++) {
        const unsigned shift = UNIT_SCALE - TABLE_SCALE;
        table[i] = (int64_t)((exact + pow2(shift - 1)) >> shift);
        exact = (uint64_t)(((uint128)exact * EXP_OF_ONE_STEP) >> UNIT_SCALE);
    }
    return table;
}

double loss_term_value(const LossTerm *term, const int64_t *values, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        const double x = (double)values[i] * term->unit;
        sum += term->f == LOSS_LOGARITHM ? log(x) : term->f == LOSS_SQUARE ? x * x : x;
    }
    return sum * term->factor;
}

static void note_term(Pass *pass, LossTerm term, Value x) {
    term.tensor = wide_tensor(pass->lowering->circuit, x.wide);
    term.unit = ldexp(1, -x.scale);
    term.factor = pass->mean;
    bytes_append(pass->loss_terms, &term, sizeof term);
}

static const Node *logits_of(const Graph *graph) {
    return graph->outputs.at[0]->operands[0];
}

Status loss_gradient_check(const Claim *claim) {
    const Node *logits = logits_of(claim->graph), *tokens = claim->graph->tokens;
    REQUIRE(claim->loss == LOSS_CROSS_ENTROPY || !tokens,
            "a model with tokens trains on cross-entropy");
    REQUIRE(!tokens || (logits->rank == 1 && logits->dims[0] == tokens->attributes.vocabulary),
            "training needs an output with a logit for each token; import the model without "
            "--class-only");
    REQUIRE(claim->loss == LOSS_MSE || loss_class_axis(logits) >= 0,
            "cross-entropy needs an output that is one list of 2 or more logits");
    return STATUS_OK;
}

void squared_error_gradient(Pass *pass, Value targets) {
    Lowering *lowering = pass->lowering;
    const Node *output = lowering->graph->outputs.at[0];
    Value error = value_subtract(lowering->circuit, lowering->values[output->index], targets);
    error = value_fit(lowering->circuit, error, HINTED_MAX_BITS, SIGNED);
    note_term(pass, (LossTerm){.f = LOSS_SQUARE}, error);
    error.scale--;
    pass_give(pass, output->operands[0], error);
}

// ---- Cross-entropy ----

// The numerators of a softmax, but for the proof that `ceiling` is no higher than it must be.
typedef struct {
    Value logits, ceiling; // at scale 0
    int shift;
    Value keys, numerators, sum;
} Softmax;

static Softmax softmax_begin(Pass *pass, Value logits, int axis) {
    Lowering *lowering = pass->lowering;
    Circuit *circuit = lowering->circuit;
    if (logits.scale < KEY_SCALE)
        logits = value_upscale(circuit, logits, KEY_SCALE);
    Softmax softmax = {.shift = logits.scale - KEY_SCALE};
    if (softmax.shift > NODE_MAX_BITS) {
        circuit_refuse(circuit, "the logits' scale is too fine for cross-entropy");
        softmax.shift = 0;
    }
    logits = value_fit(circuit, logits, HINTED_MAX_BITS, SIGNED);
    softmax.logits = logits = (Value){wide_single(circuit, logits.wide), logits.layout, 0};
    softmax.ceiling =
        softmax_commit_ceiling_hint(circuit, softmax_top_hint(circuit, logits, NULL, axis),
                                    wide_width(circuit, &logits.wide), softmax.shift);
    softmax.keys = softmax_distance(circuit, softmax.ceiling, logits, NULL, 0, softmax.shift,
                                    (BitRun){KEY_BITS, ADVICE, KEY_BITS});
    if (!pass->exponentials)
        pass->exponentials = exponential_table(lowering->arena);
    const Tensor table = softmax_table(
        lowering,
        (SoftmaxTable){.values = pass->exponentials, .rows = TABLE_ROWS, .keys = pow2(KEY_BITS)});
    softmax.numerators =
        (Value){wide_of(circuit_lookup(circuit, table, wide_tensor(circuit, softmax.keys.wide))),
                softmax.keys.layout, TABLE_SCALE};
    softmax.sum = value_sum(circuit, softmax.numerators, AXIS_BIT(axis));
    note_term(pass, (LossTerm){.f = LOSS_LOGARITHM}, softmax.sum);
    return softmax;
}

// Commits a place of the greatest logit. Its caller must show that it is one.
static Value commit_top_place_hint(Circuit *circuit, const Softmax *softmax, int axis) {
    const Value hint = value_hint_maximum(circuit, softmax->logits, axis, true);
    const BitRun run = {(int)lg_ceil((uint64_t)softmax->logits.layout.dims[axis]), ADVICE};
    return value_commit_hint(circuit, &hint.layout, hint_tensor(hint), 0, run, UNSIGNED);
}

// softmax(logits) sum(targets) - targets. `total` is that sum, or NULL if it is 1.
static Value cross_entropy(Pass *pass, Value logits, int axis, Value targets, const Value *total) {
    Circuit *circuit = pass->lowering->circuit;
    const Softmax softmax = softmax_begin(pass, logits, axis);
    const Value top = value_one_hot(pass->lowering, commit_top_place_hint(circuit, &softmax, axis),
                                    axis, logits.layout.dims[axis]);
    // Some key is 0, so the ceiling is the greatest logit's.
    wide_require_zero(circuit, value_contract(circuit, softmax.keys, top, AXIS_BIT(axis)).wide);

    Value distance = value_contract(circuit, softmax.keys, targets, AXIS_BIT(axis));
    distance.scale += KEY_SCALE;
    note_term(pass, (LossTerm){.f = LOSS_PLAIN},
              value_fit(circuit, distance, HINTED_MAX_BITS, SIGNED));
    Value probabilities = value_divide(circuit, softmax.numerators, softmax.sum, PROBABILITY_SCALE,
                                       PROBABILITY_SCALE + 2);
    if (total)
        probabilities = value_multiply(circuit, probabilities, *total);
    return value_subtract(circuit, probabilities, targets);
}

void distribution_gradient(Pass *pass, Value targets) {
    Lowering *lowering = pass->lowering;
    const Node *logits = logits_of(lowering->graph);
    const int axis = loss_class_axis(logits);
    const Value total = loss_require_distribution(lowering->circuit, &targets, axis);
    pass_give(pass, logits,
              cross_entropy(pass, lowering->values[logits->index], axis, targets, &total));
}

const Node *class_gradient_node(const Graph *graph, const bool *reached) {
    const Node *logits = logits_of(graph);
    if (logits->op != &linear_operator || logits->operands[2])
        return logits;
    const Node *head = logits->operands[1];
    const bool is_frozen = head->op == &weight_operator && !reached[head->index];
    return is_frozen && head->attributes.bits <= 16 && head->dims[1] > 1 ? logits->operands[0]
                                                                         : logits;
}

// With the head's rows W, the gradient at x is sum(numerators W) / sum(numerators) - W[class]. So
// no logit is divided, and the head's own rows stand in for the one-hot vectors.
static Value through_frozen_head(Pass *pass, const Node *head, Value x, Value classes) {
    Lowering *lowering = pass->lowering;
    Circuit *circuit = lowering->circuit;
    const Value rows = lowering->values[head->index];
    const Value by_class = value_swap(value_swap(rows, LAST_AXIS, INNER), ROW, LAST_AXIS);
    const Softmax softmax = softmax_begin(
        pass, value_contract(circuit, by_class, value_swap(x, LAST_AXIS, INNER), AXIS_BIT(INNER)),
        LAST_AXIS);

    // One lookup gives the rows of the greatest logits, and then those of the classes.
    const int64_t count = classes.layout.dims[SAMPLE_AXIS];
    const Value keys[] = {commit_top_place_hint(circuit, &softmax, LAST_AXIS), classes};
    const Value found = value_lookup(lowering, head, value_join(circuit, keys, 2, SAMPLE_AXIS));
    Value gaps[2], chosen[2];
    for (int i = 0; i < 2; i++) {
        chosen[i] = value_slice(circuit, found, SAMPLE_AXIS, i * count, count);
        Value logit = value_contract(circuit, chosen[i], x, AXIS_BIT(LAST_AXIS));
        logit = value_upscale(circuit, logit, softmax.shift + KEY_SCALE);
        logit.scale = 0;
        gaps[i] = value_subtract(circuit, softmax.ceiling, logit);
    }
    // That logit's key is 0, so the ceiling is the greatest logit's.
    if (softmax.shift)
        value_require_range(circuit, gaps[0], softmax.shift, UNSIGNED);
    else
        wide_require_zero(circuit, gaps[0].wide);
    const Tensor step =
        circuit_constant(circuit, layout_shape(&gaps[1].layout), (int64_t)1 << softmax.shift);
    const Tensor key =
        circuit_hint(circuit, HINT_QUOTIENT, wide_tensor(circuit, gaps[1].wide), step);
    const LossTerm term = {key, LOSS_PLAIN, ldexp(1, -KEY_SCALE), pass->mean};
    bytes_append(pass->loss_terms, &term, sizeof term);

    const Value weighted =
        value_contract(circuit, value_swap(rows, ROW, INNER),
                       value_swap(softmax.numerators, LAST_AXIS, INNER), AXIS_BIT(INNER));
    const Value mean = value_divide(circuit, weighted, softmax.sum, head->scale + ROW_GUARD_BITS,
                                    (int)head->attributes.bits + ROW_GUARD_BITS);
    return value_subtract(circuit, mean, chosen[1]);
}

Value class_gradient(Pass *pass, Value x, Value classes) {
    const Node *logits = logits_of(pass->lowering->graph);
    if (class_gradient_node(pass->lowering->graph, pass->reached) != logits)
        return through_frozen_head(pass, logits->operands[1], x, classes);
    return cross_entropy(pass, x, LAST_AXIS,
                         value_one_hot(pass->lowering, classes, LAST_AXIS, logits->dims[0]), NULL);
}
