// docs/spec/requests.md says why these relations leave the prover no choice.
#include "verifier/lowering/choice.h"

#include "verifier/lowering/one_hot.h"
#include "verifier/lowering/softmax.h"

enum { LOGIT_MAX_BITS = 58, LAST_ROW = (1 << LG_WEIGHT_ROWS) - 1 };

// Of a value that is not negative.
static int unsigned_width(const Circuit *circuit, Value x) {
    return (int)max_size((size_t)wide_width(circuit, &x.wide), 2) - 1;
}

// Commits a product, so that its later uses do not repeat it.
static Value settle(Circuit *circuit, Value x) {
    return value_digits(circuit, x, unsigned_width(circuit, x), UNSIGNED);
}

// As a range, so that an honest prover refuses what breaks it.
static void require_not_negative(Circuit *circuit, Value x) {
    value_require_range(circuit, x, unsigned_width(circuit, x), UNSIGNED);
}

static Value shifted(Circuit *circuit, Value x, int bits) {
    return value_with(x, wide_shift(circuit, x.wide, bits));
}

static Value times(Circuit *circuit, Value x, int64_t factor) {
    return value_multiply(circuit, x, value_constant(circuit, &x.layout, factor));
}

// ---- Greedy ----

// The slack at the logits' scale, rounded down. No two logits are 2^width apart.
static int64_t slack_of(uint64_t within, int scale, int width) {
    const uint128 slack = ((uint128)within << scale) / MILLION, most = ((uint128)1 << width) - 1;
    return (int64_t)(slack < most ? slack : most);
}

static void lower_greedy(Lowering *lowering, const Choices *choices, Value x, int scale) {
    Circuit *circuit = lowering->circuit;
    const int width = wide_width(circuit, &x.wide);
    const Value top = softmax_commit_ceiling_hint(
        circuit, softmax_top_hint(circuit, x, NULL, LAST_AXIS), width, 0);
    Value gap = vocabulary_split(circuit, value_subtract(circuit, top, x));
    if (!choices->within && !choices->shortfalls)
        gap = value_subtract(circuit, gap, one_hot_step(lowering, choices->tokens, choices->count));
    circuit_label_rule(circuit, RULE_FIRST_CHOICE);
    // top - x[j] - (j < t) >= 0. With slack, a tie with a lower token is allowed.
    gap = value_digits(circuit, gap, width, UNSIGNED);
    const TokenParts hot = one_hot_public(lowering, choices->tokens, choices->count, false);
    const Value shortfall = one_hot_pick(circuit, gap, &hot);
    if (choices->shortfalls) {
        const Value narrow = value_digits(circuit, shortfall, width, UNSIGNED);
        circuit_output(circuit, wide_tensor(circuit, narrow.wide), choices->shortfalls);
        return;
    }
    // top - x[t] <= slack.
    require_not_negative(circuit, value_offset(circuit, value_negate(shortfall),
                                               slack_of(choices->within, scale, width)));
}

// ---- Sampling ----

// A table takes half a MiB, and a few bytes of a proof file can ask for one. So it counts toward
// the limit on visits, which leaves room for under 2,048.
enum { TABLE_VISITS = 1 << 12 };

typedef struct KnownWeights {
    uint32_t temperature;
    int shift;
    Tensor table;
    struct KnownWeights *next;
} KnownWeights;

static const KnownWeights *weights_at(Lowering *lowering, ChoiceTables *tables,
                                      uint32_t temperature, int scale) {
    for (const KnownWeights *known = tables->weights; known; known = known->next)
        if (known->temperature == temperature)
            return known;
    lowering->visits += TABLE_VISITS;
    const TokenWeights weights = token_weights(lowering->arena, temperature, scale);
    const Tensor table = circuit_public(lowering->circuit, (Shape){1, {LAST_ROW + 1}},
                                        (Bounds){0, 1 << LG_TOP_WEIGHT}, weights.table);
    const KnownWeights known = {temperature, weights.shift, table, tables->weights};
    return tables->weights = arena_copy(lowering->arena, &known, sizeof known);
}

typedef struct {
    Lowering *lowering;
    ChoiceTables *tables;
    const KnownWeights *table;
    // For each token: its distance under the ceiling, with the row held at the last, and its
    // weight.
    Value distance, weights;
} Sampling;

static Value look_up_weights(const Sampling *sampling, Value rows) {
    Circuit *circuit = sampling->lowering->circuit;
    const Tensor found =
        circuit_lookup(circuit, sampling->table->table, wide_tensor(circuit, rows.wide));
    return (Value){wide_of(found), rows.layout, 0};
}

// Gives the row of each distance, and puts the distance's committed digits in its place.
static Value cut_rows(const Sampling *sampling, Value *distance) {
    Circuit *circuit = sampling->lowering->circuit;
    const int shift = sampling->table->shift;
    Value pieces[2];
    value_cut(circuit, *distance,
              (BitRun[]){{shift, ADVICE}, {LG_WEIGHT_ROWS, ADVICE, LG_WEIGHT_ROWS}}, 2, UNSIGNED,
              pieces);
    pieces[1].scale = 0;
    *distance = value_add(circuit, pieces[0], shifted(circuit, pieces[1], shift));
    return pieces[1];
}

// ceiling - x = low + 2^shift (row + over), with all three unsigned.
static void weigh(Sampling *sampling, Value x) {
    Circuit *circuit = sampling->lowering->circuit;
    const int width = wide_width(circuit, &x.wide), shift = sampling->table->shift;
    const Value ceiling = softmax_commit_ceiling_hint(
        circuit, softmax_top_hint(circuit, x, NULL, LAST_AXIS), width, shift);
    const Value gap = value_subtract(circuit, ceiling, x);
    const Tensor beyond = circuit_linear(circuit, &(Term){wide_tensor(circuit, gap.wide), 1}, 1,
                                         -((int64_t)LAST_ROW << shift));
    const Tensor over_hint = circuit_hint(circuit, HINT_GREATER, beyond,
                                          circuit_constant(circuit, layout_shape(&gap.layout), 0));
    const Value over =
        value_commit_hint(circuit, &gap.layout, over_hint, shift,
                          (BitRun){width > shift ? width - shift : 1, ADVICE}, UNSIGNED);
    sampling->distance = value_subtract(circuit, gap, shifted(circuit, over, shift));
    const Value rows = cut_rows(sampling, &sampling->distance);
    sampling->weights = look_up_weights(sampling, rows);
    // over (row - last) = 0.
    wide_require_zero(circuit,
                      value_multiply(circuit, over, value_offset(circuit, rows, -LAST_ROW)).wide);

    Value best;
    const TokenParts hot =
        one_hot_commit(sampling->lowering, value_hint_maximum(circuit, x, LAST_AXIS, true), &best);
    // Some token's row is 0, so the ceiling is that of the maximum.
    wide_require_zero(circuit, one_hot_pick(circuit, vocabulary_split(circuit, rows), &hot).wide);
}

typedef struct {
    Value kept;         // a bit for each token
    Value least_weight; // of the last token that is kept
} Prefix;

static Tensor by_rows(Circuit *circuit, Value x) {
    Layout rows = layout_scalar();
    layout_resize(&rows, SAMPLE_AXIS, x.layout.dims[SAMPLE_AXIS]);
    layout_resize(&rows, LAST_AXIS, x.layout.dims[LAST_AXIS]);
    return hint_tensor(value_arrange(circuit, value_with(x, wide_single(circuit, x.wide)), &rows));
}

// The tokens up to some token, in the order of the key distance 2^(lg V) + j, which is that of
// falling logits and then of rising numbers. An honest prover takes the shortest such prefix whose
// `amounts` reach the hint `goal`.
static Prefix commit_prefix(const Sampling *sampling, Value amounts, Value goal) {
    Lowering *lowering = sampling->lowering;
    Circuit *circuit = lowering->circuit;
    const Value distance = sampling->distance;
    const int64_t vocabulary = distance.layout.dims[LAST_AXIS];
    const int lg_vocabulary = (int)lg_ceil((uint64_t)vocabulary);
    circuit_allow_cut(circuit); // a piece has up to 14 cells per logit, which can fill a segment
    const Tensor keys = by_rows(circuit, distance);
    goal.wide =
        wide_of(circuit_hint_cutoff(circuit, keys, by_rows(circuit, amounts), hint_tensor(goal)));
    Value token;
    const TokenParts hot = one_hot_commit(lowering, goal, &token);
    Value least = one_hot_pick(circuit, vocabulary_split(circuit, distance), &hot);
    const Value least_weight = look_up_weights(sampling, cut_rows(sampling, &least));

    Value *positions = &sampling->tables->positions;
    if (!positions->wide.count)
        *positions = value_positions(lowering, LAST_AXIS, vocabulary);
    const Value threshold = value_add(circuit, shifted(circuit, least, lg_vocabulary), token);
    const Value key = value_add(circuit, shifted(circuit, distance, lg_vocabulary), *positions);
    // A token is kept if and only if threshold - key >= 0.
    const Value sign = value_sign(circuit, value_subtract(circuit, threshold, key), NULL);
    return (Prefix){value_offset(circuit, sign, 1), least_weight};
}

static Value keep_top_k(const Sampling *sampling, int64_t k) {
    Circuit *circuit = sampling->lowering->circuit;
    Layout places = sampling->distance.layout;
    layout_resize(&places, LAST_AXIS, 1);
    const Value ones = value_constant(circuit, &sampling->distance.layout, 1);
    const Value kept = commit_prefix(sampling, ones, value_constant(circuit, &places, k)).kept;
    // Exactly k are kept.
    wide_require_zero(
        circuit, value_offset(circuit, value_sum(circuit, kept, AXIS_BIT(LAST_AXIS)), -k).wide);
    return kept;
}

// The sum along the axis of `x`, or of its elements that are kept. `kept` may be NULL.
static Value sum_kept(Circuit *circuit, Value x, const Value *kept, int axis) {
    return settle(circuit, kept ? value_contract(circuit, x, *kept, AXIS_BIT(axis))
                                : value_sum(circuit, x, AXIS_BIT(axis)));
}

// ceil(total p / 10^6), in steps that fit 64 bits.
static Value share_hint(Circuit *circuit, Value total, int64_t p) {
    const Tensor sum = wide_tensor(circuit, total.wide);
    const Tensor million = circuit_constant(circuit, layout_shape(&total.layout), MILLION);
    const Tensor whole = circuit_hint(circuit, HINT_QUOTIENT, sum, million);
    const Tensor rest = circuit_linear(circuit, (Term[]){{sum, 1}, {whole, -MILLION}}, 2, 0);
    const Tensor part = circuit_hint(
        circuit, HINT_QUOTIENT, circuit_linear(circuit, &(Term){rest, p}, 1, MILLION - 1), million);
    return value_with(total,
                      wide_of(circuit_linear(circuit, (Term[]){{whole, p}, {part, 1}}, 2, 0)));
}

// M - e_least < p Z <= M. The first also keeps the prefix within top-k's, whose weight is Z.
static void require_top_p(Circuit *circuit, Value mass, Value least_weight, Value total,
                          int64_t p) {
    const Value share = times(circuit, total, p);
    const Value excess = value_subtract(circuit, times(circuit, mass, MILLION), share);
    require_not_negative(circuit, excess);
    const Value room = value_subtract(circuit, times(circuit, least_weight, MILLION), excess);
    require_not_negative(circuit, value_offset(circuit, room, -1));
}

// C 2^32 <= u Z < (C + e) 2^32, where C is the weight of the kept tokens under the chosen one, and
// e its own if it is kept. Gives Z.
static Value require_draw(const Sampling *sampling, const Choices *choices, const Value *kept) {
    Lowering *lowering = sampling->lowering;
    Circuit *circuit = lowering->circuit;
    const TokenParts hot = one_hot_public(lowering, choices->tokens, choices->count, false);
    const TokenParts below = one_hot_public(lowering, choices->tokens, choices->count, true);
    const Value weights = vocabulary_split(circuit, sampling->weights);
    const Value bits = kept ? vocabulary_split(circuit, *kept) : weights;
    const Value sums = sum_kept(circuit, weights, kept ? &bits : NULL, LOW_AXIS);
    const Value total = sum_kept(circuit, sums, NULL, HIGH_AXIS);
    Value row = sum_kept(circuit, weights, &hot.high, HIGH_AXIS);
    if (kept)
        row = value_multiply(circuit, row, sum_kept(circuit, bits, &hot.high, HIGH_AXIS));
    const Value earlier_rows = sum_kept(circuit, sums, &below.high, HIGH_AXIS);
    const Value before =
        value_add(circuit, earlier_rows, sum_kept(circuit, row, &below.low, LOW_AXIS));
    const Value own = sum_kept(circuit, row, &hot.low, LOW_AXIS);

    const Value draws =
        value_public(circuit, total.layout, (Bounds){0, UINT32_MAX}, choices->draws);
    const Value point = value_multiply(circuit, total, draws);
    const Value past = value_subtract(circuit, point, shifted(circuit, before, 32));
    const Rule outer = circuit_label_rule(circuit, RULE_DRAWN);
    require_not_negative(circuit, past);
    require_not_negative(
        circuit,
        value_offset(circuit, value_subtract(circuit, shifted(circuit, own, 32), past), -1));
    circuit_label_rule(circuit, outer);
    return total;
}

static void lower_sampled(Sampling *sampling, const Choices *choices, Value x) {
    Circuit *circuit = sampling->lowering->circuit;
    const int64_t k = choices->sampler->top_k, p = choices->sampler->top_p;
    weigh(sampling, x);
    Value top_k;
    const Value *kept = NULL;
    if (k && k < x.layout.dims[LAST_AXIS]) {
        top_k = keep_top_k(sampling, k);
        kept = &top_k;
    }
    if (!p) {
        require_draw(sampling, choices, kept);
        return;
    }
    const Value total = sum_kept(circuit, sampling->weights, kept, LAST_AXIS);
    const Prefix nucleus =
        commit_prefix(sampling, sampling->weights, share_hint(circuit, total, p));
    const Value mass = require_draw(sampling, choices, &nucleus.kept);
    require_top_p(circuit, mass, nucleus.least_weight, total, p);
}

void lower_choices(Lowering *lowering, ChoiceTables *tables, const Choices *choices, Value logits) {
    Circuit *circuit = lowering->circuit;
    const int scale = logits.scale;
    Layout layout = layout_scalar();
    layout_resize(&layout, LAST_AXIS, logits.layout.dims[LAST_AXIS]);
    layout_resize(&layout, SAMPLE_AXIS, (int64_t)choices->count);
    Value x = value_fit(circuit, logits, LOGIT_MAX_BITS, SIGNED);
    x.scale = 0;
    x.wide = wide_single(circuit, x.wide);
    x = value_arrange(circuit, x, &layout);
    const uint32_t temperature = choices->sampler->temperature;
    if (!temperature) {
        lower_greedy(lowering, choices, x, scale);
        return;
    }
    Sampling sampling = {lowering, tables, weights_at(lowering, tables, temperature, scale)};
    lower_sampled(&sampling, choices, x);
}
