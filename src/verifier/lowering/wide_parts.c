// The bounds of a wide value, and keeping its parts few and in the order of their shifts.
#include "verifier/lowering/wide_parts.h"

#define SATURATED ((int128)1 << (WIDE_MAX_BITS + 1))

static int128 shift_saturating(int128 value, int shift) {
    if (value == 0)
        return 0;
    const int128 size = value < 0 ? -value : value;
    if (shift > WIDE_MAX_BITS || size > SATURATED >> shift)
        return value < 0 ? -SATURATED : SATURATED;
    return value * ((int128)1 << shift);
}

// Of the parts' sum, divided by 2^base. A saturated part must not cancel another.
static Span parts_span(const Circuit *circuit, const Part *parts, int count, int base) {
    Span span = {0, 0};
    for (int i = 0; i < count; i++) {
        const Bounds bounds = circuit_bounds(circuit, parts[i].tensor);
        const int shift = parts[i].shift - base;
        const int128 low = shift_saturating(parts[i].negated ? -bounds.high : bounds.low, shift);
        const int128 high = shift_saturating(parts[i].negated ? -bounds.low : bounds.high, shift);
        if (low == -SATURATED || high == SATURATED)
            return (Span){-SATURATED, SATURATED};
        span.low += low;
        span.high += high;
    }
    return span;
}

int128 parts_magnitude(const Circuit *circuit, const Part *parts, int count, int base) {
    const Span span = parts_span(circuit, parts, count, base);
    return span.high > -span.low ? span.high : -span.low;
}

int128 part_magnitude(const Circuit *circuit, Part part) {
    return parts_magnitude(circuit, &part, 1, part.shift);
}

int128 wide_largest_part(const Circuit *circuit, const Wide *x) {
    int128 largest = 1;
    for (int i = 0; i < x->count; i++) {
        const int128 size = part_magnitude(circuit, x->parts[i]);
        largest = size > largest ? size : largest;
    }
    return largest;
}

int span_width(Span span) {
    int bits = 1;
    while (bits < 127 &&
           (span.low < -((int128)1 << (bits - 1)) || span.high >= (int128)1 << (bits - 1)))
        bits++;
    return bits;
}

int wide_width(const Circuit *circuit, const Wide *x) {
    return span_width(parts_span(circuit, x->parts, x->count, 0));
}

bool wide_is_nonnegative(const Circuit *circuit, const Wide *x) {
    return parts_span(circuit, x->parts, x->count, 0).low >= 0;
}

bool wide_is_constant(const Circuit *circuit, const Wide *x, int64_t *value) {
    const Span span = parts_span(circuit, x->parts, x->count, 0);
    *value = (int64_t)span.low;
    return span.low == span.high && span.low >= -PART_LIMIT && span.low <= PART_LIMIT;
}

Shape wide_shape(const Circuit *circuit, const Wide *x) {
    return circuit_shape(circuit, x->parts[0].tensor);
}

Wide wide_of(Tensor tensor) {
    return (Wide){.parts = {{.tensor = tensor}}, .count = 1};
}

Wide wide_constant(Circuit *circuit, Shape shape, int64_t value) {
    return wide_of(circuit_constant(circuit, shape, value));
}

Wide wide_refuse(Circuit *circuit) {
    circuit_refuse(circuit, "its exact value may pass 120 bits; rescale earlier");
    return wide_of(NO_TENSOR);
}

void wide_insert(Circuit *circuit, Wide *x, Part part) {
    if (x->count == WIDE_MAX_PARTS) {
        *x = wide_refuse(circuit);
        return;
    }
    int at = x->count++;
    for (; at > 0 && x->parts[at - 1].shift > part.shift; at--)
        x->parts[at] = x->parts[at - 1];
    x->parts[at] = part;
}

void wide_insert_all(Circuit *circuit, Wide *x, const Wide *more, int shift, bool negated) {
    for (int i = 0; i < more->count; i++) {
        const Part part = more->parts[i];
        wide_insert(circuit, x,
                    (Part){part.tensor, (int16_t)(part.shift + shift), part.negated != negated});
    }
}

Tensor parts_merge(Circuit *circuit, Shape shape, const Part *parts, int count, int base) {
    if (count == 1 && parts[0].shift == base && !parts[0].negated)
        return parts[0].tensor;
    Term terms[WIDE_MAX_PARTS];
    size_t term_count = 0;
    int128 constant = 0;
    for (int i = 0; i < count; i++) {
        const Span span = parts_span(circuit, &parts[i], 1, base);
        if (span.low == span.high) {
            constant += span.low;
        } else if (parts[i].shift - base > EQUATION_MAX_BITS) {
            return wide_refuse(circuit).parts[0].tensor;
        } else {
            const int64_t power = (int64_t)1 << (parts[i].shift - base);
            terms[term_count++] = (Term){parts[i].tensor, parts[i].negated ? -power : power};
        }
    }
    if (constant > CIRCUIT_LIMIT || constant < -CIRCUIT_LIMIT)
        return wide_refuse(circuit).parts[0].tensor;
    return term_count ? circuit_linear(circuit, terms, term_count, (int64_t)constant)
                      : circuit_constant(circuit, shape, (int64_t)constant);
}

Wide wide_compact(Circuit *circuit, const Wide *x, int128 limit) {
    Wide result = {.depth = x->depth};
    for (int first = 0, count; first < x->count; first += count) {
        const Part *parts = &x->parts[first];
        count = x->count - first;
        while (count > 1 && parts_magnitude(circuit, parts, count, parts->shift) > limit)
            count--;
        Part part = *parts;
        if (count > 1) {
            part.tensor = parts_merge(circuit, wide_shape(circuit, x), parts, count, parts->shift);
            part.negated = false;
        }
        result.parts[result.count++] = part;
    }
    return result;
}

Tensor wide_tensor(Circuit *circuit, Wide x) {
    if (parts_magnitude(circuit, x.parts, x.count, 0) > PART_LIMIT)
        return wide_refuse(circuit).parts[0].tensor;
    return parts_merge(circuit, wide_shape(circuit, &x), x.parts, x.count, 0);
}

Wide wide_single(Circuit *circuit, Wide x) {
    Wide single = wide_of(wide_tensor(circuit, x));
    single.depth = x.depth;
    return single;
}

Wide wide_one_of(Circuit *circuit, Wide x, const Wide *a, const Wide *b) {
    if (parts_magnitude(circuit, x.parts, x.count, 0) > PART_LIMIT)
        return x;
    const Span own = parts_span(circuit, x.parts, x.count, 0);
    const Span of_a = parts_span(circuit, a->parts, a->count, 0);
    const Span of_b = parts_span(circuit, b->parts, b->count, 0);
    const int128 low = of_a.low < of_b.low ? of_a.low : of_b.low;
    const int128 high = of_a.high > of_b.high ? of_a.high : of_b.high;
    x = wide_single(circuit, x);
    x.parts[0].tensor =
        circuit_implied_bounds(circuit, x.parts[0].tensor,
                               (Bounds){(int64_t)(low > own.low ? low : own.low),
                                        (int64_t)(high < own.high ? high : own.high)});
    return x;
}
