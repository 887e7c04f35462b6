#include "verifier/lowering/one_hot.h"

#include "verifier/lowering/prompts.h"

typedef struct {
    int64_t high, low;
} Sizes;

static Sizes sizes_of(int64_t vocabulary) {
    const size_t low = pow2(lg_ceil((uint64_t)vocabulary) / 2);
    return (Sizes){(int64_t)div_ceil((size_t)vocabulary, low), (int64_t)low};
}

static Sizes model_sizes(const Lowering *lowering) {
    return sizes_of(lowering->graph->tokens->attributes.vocabulary);
}

Value vocabulary_split(Circuit *circuit, Value x) {
    const Sizes sizes = sizes_of(x.layout.dims[LAST_AXIS]);
    Layout split = x.layout;
    split.dims[HIGH_AXIS] = sizes.high;
    split.dims[LOW_AXIS] = sizes.low;
    AxisMap from = axis_map_identity();
    from.of[HIGH_AXIS] = LAST_AXIS;
    return value_split(circuit, x, from, split.dims);
}

Value value_positions(Lowering *lowering, int axis, int64_t count) {
    int64_t *positions = ARENA_ALLOC(lowering->arena, int64_t, (size_t)count);
    for (int64_t i = 0; i < count; i++)
        positions[i] = i;
    Layout line = layout_scalar();
    layout_resize(&line, axis, count);
    return value_public(lowering->circuit, line, (Bounds){0, count - 1}, positions);
}

// [places, size], as a product with a batch of places takes it.
static Layout by_places(size_t places, int axis, int64_t size) {
    Layout layout = layout_scalar();
    layout_resize(&layout, SAMPLE_AXIS, (int64_t)places);
    layout_resize(&layout, axis, size);
    return layout;
}

typedef enum { MARK_AT, MARK_BELOW, MARK_ALL } Mark;

// [places, marks, size], where the marks lie on a spare axis.
static Value public_marks(Lowering *lowering, const int64_t *tokens, size_t count, int axis,
                          const Mark *marks, int mark_count) {
    const Sizes sizes = model_sizes(lowering);
    const int64_t size = axis == HIGH_AXIS ? sizes.high : sizes.low;
    Layout layout = by_places(count, SPARE_AXIS, mark_count);
    layout_resize(&layout, axis, size);
    int64_t *values = ARENA_ALLOC(lowering->arena, int64_t, (size_t)layout_elements(&layout));
    int64_t *next = values;
    for (size_t i = 0; i < count; i++) {
        const int64_t own = axis == HIGH_AXIS ? tokens[i] / sizes.low : tokens[i] % sizes.low;
        for (const Mark *mark = marks; mark < marks + mark_count; mark++)
            for (int64_t j = 0; j < size; j++)
                *next++ = *mark == MARK_AT ? j == own : *mark == MARK_ALL || j < own;
    }
    return value_public(lowering->circuit, layout, (Bounds){0, 1}, values);
}

TokenParts one_hot_public(Lowering *lowering, const int64_t *tokens, size_t count, bool below) {
    const Mark mark = below ? MARK_BELOW : MARK_AT;
    TokenParts parts;
    parts.high = public_marks(lowering, tokens, count, HIGH_AXIS, &mark, 1);
    parts.low = public_marks(lowering, tokens, count, LOW_AXIS, &mark, 1);
    return parts;
}

// A token is lower if its high part is, or if that is the same and its low part is lower.
Value one_hot_step(Lowering *lowering, const int64_t *tokens, size_t count) {
    const Value high =
        public_marks(lowering, tokens, count, HIGH_AXIS, (Mark[]){MARK_BELOW, MARK_AT}, 2);
    const Value low =
        public_marks(lowering, tokens, count, LOW_AXIS, (Mark[]){MARK_ALL, MARK_BELOW}, 2);
    return value_contract(lowering->circuit, high, low, AXIS_BIT(SPARE_AXIS));
}

Value one_hot_bits(Lowering *lowering, Value hint, Layout layout, int axis, Value *place) {
    Circuit *circuit = lowering->circuit;
    const Value positions = value_positions(lowering, axis, layout.dims[axis]);
    const Tensor all = hint_tensor(value_arrange(circuit, positions, &layout));
    const Tensor own = hint_tensor(value_arrange(circuit, hint, &layout));
    const Term differs[] = {{circuit_hint(circuit, HINT_LESS, all, own), -1},
                            {circuit_hint(circuit, HINT_LESS, own, all), -1}};
    const Value bits = value_commit_hint(circuit, &layout, circuit_linear(circuit, differs, 2, 1),
                                         0, (BitRun){1, ADVICE}, UNSIGNED);
    // The bits add up to 1.
    wide_require_zero(circuit,
                      value_offset(circuit, value_sum(circuit, bits, AXIS_BIT(axis)), -1).wide);
    *place = value_contract(circuit, bits, positions, AXIS_BIT(axis));
    return bits;
}

static Value commit_part(Lowering *lowering, Value part, int axis, int64_t size, Value *place) {
    const Layout layout = by_places((size_t)part.layout.dims[SAMPLE_AXIS], axis, size);
    return one_hot_bits(lowering, part, layout, axis, place);
}

TokenParts one_hot_commit(Lowering *lowering, Value hint, Value *token) {
    Circuit *circuit = lowering->circuit;
    const Sizes sizes = model_sizes(lowering);
    const Tensor unit = circuit_constant(circuit, layout_shape(&hint.layout), sizes.low);
    const Tensor high = circuit_hint(circuit, HINT_QUOTIENT, hint_tensor(hint), unit);
    const Tensor low =
        circuit_linear(circuit, (Term[]){{hint_tensor(hint), 1}, {high, -sizes.low}}, 2, 0);
    TokenParts hot, place;
    hot.high =
        commit_part(lowering, value_with(hint, wide_of(high)), HIGH_AXIS, sizes.high, &place.high);
    hot.low =
        commit_part(lowering, value_with(hint, wide_of(low)), LOW_AXIS, sizes.low, &place.low);
    place.high.wide = wide_shift(circuit, place.high.wide, (int)lg_ceil((uint64_t)sizes.low));
    *token = value_digits(circuit, value_add(circuit, place.high, place.low),
                          (int)lowering->graph->tokens->attributes.bits - 1, UNSIGNED);
    // Past the vocabulary a split value is 0, which would pass for a distance of 0.
    tokens_require_in_vocabulary(lowering, *token);
    return hot;
}

Value one_hot_pick(Circuit *circuit, Value split, const TokenParts *hot) {
    const Value column = value_contract(circuit, split, hot->low, AXIS_BIT(LOW_AXIS));
    return value_contract(circuit, column, hot->high, AXIS_BIT(HIGH_AXIS));
}
