// The arithmetic of wide.h.
#include "verifier/lowering/wide_parts.h"

static Wide checked(Circuit *circuit, Wide x) {
    if (wide_width(circuit, &x) > WIDE_MAX_BITS)
        return wide_refuse(circuit);
    if (x.count > circuit_format(circuit)->sum_max_parts)
        x = wide_compact(circuit, &x, PART_LIMIT);
    return x.count > circuit_format(circuit)->sum_max_parts ? wide_recommit(circuit, x) : x;
}

Wide wide_negate(Wide x) {
    for (int i = 0; i < x.count; i++)
        x.parts[i].negated = !x.parts[i].negated;
    return x;
}

Wide wide_shift(Circuit *circuit, Wide x, int left) {
    if (x.parts[x.count - 1].shift + left > WIDE_MAX_BITS)
        return wide_refuse(circuit);
    for (int i = 0; i < x.count; i++)
        x.parts[i].shift = (int16_t)(x.parts[i].shift + left);
    return checked(circuit, x);
}

Wide wide_add(Circuit *circuit, Wide a, Wide b) {
    wide_insert_all(circuit, &a, &b, 0, false);
    a.depth = a.depth > b.depth ? a.depth : b.depth;
    return checked(circuit, a);
}

Wide wide_add_constant(Circuit *circuit, Wide x, int64_t value, int shift) {
    if (value == 0)
        return x;
    const Wide constant = wide_constant(circuit, wide_shape(circuit, &x), value);
    return wide_add(circuit, x, wide_shift(circuit, constant, shift));
}

Wide wide_view(Circuit *circuit, Wide x, const View *view) {
    x = wide_compact(circuit, &x, PART_LIMIT);
    for (int i = 0; i < x.count; i++)
        x.parts[i].tensor = circuit_view(circuit, x.parts[i].tensor, view);
    return x;
}

Wide wide_merge_axes(Circuit *circuit, Wide x, Shape shape) {
    if (wide_width(circuit, &x) <= 32) {
        x = wide_of(wide_tensor(circuit, x));
    } else {
        x = wide_split_parts(circuit, &x, x.count, INT32_MAX);
        x = wide_compact(circuit, &x, INT32_MAX);
    }
    for (int i = 0; i < x.count; i++)
        x.parts[i].tensor = circuit_pin(circuit, x.parts[i].tensor, shape);
    x.depth = 0;
    return x;
}

// Makes the product of any part of `a` and any part of `b` at most `budget`, in few parts.
static void fit_operands(Circuit *circuit, Wide *a, Wide *b, int128 budget) {
    for (int turn = 0; turn < 2; turn++) {
        const int128 of_a = wide_largest_part(circuit, a), of_b = wide_largest_part(circuit, b);
        if (of_a * of_b > budget) {
            Wide *larger = of_a > of_b ? a : b;
            *larger = wide_split_parts(circuit, larger, larger->count, digit_limit(circuit));
        }
    }
    *a = wide_compact(circuit, a, budget / wide_largest_part(circuit, b));
    *b = wide_compact(circuit, b, budget / wide_largest_part(circuit, a));
}

static Wide scale_by(Circuit *circuit, Wide x, int64_t factor) {
    const int128 limit = PART_LIMIT / (factor < 0 ? -factor : factor);
    x = wide_split_parts(circuit, &x, x.count, limit);
    x = wide_compact(circuit, &x, limit);
    for (int i = 0; i < x.count; i++)
        x.parts[i].tensor = circuit_linear(circuit, &(Term){x.parts[i].tensor, factor}, 1, 0);
    return checked(circuit, x);
}

Wide wide_multiply(Circuit *circuit, Wide a, Wide b, const Contraction *how, int64_t summed) {
    int64_t factor;
    if (!how && wide_is_constant(circuit, &b, &factor) && factor != 0 && factor >= INT32_MIN &&
        factor <= INT32_MAX)
        return scale_by(circuit, a, factor);
    if (a.depth >= circuit_format(circuit)->product_max_depth)
        a = wide_recommit(circuit, a);
    if (b.depth >= circuit_format(circuit)->product_max_depth)
        b = wide_recommit(circuit, b);
    fit_operands(circuit, &a, &b, PART_LIMIT / summed);
    if (wide_largest_part(circuit, &a) * wide_largest_part(circuit, &b) > PART_LIMIT / summed)
        return wide_refuse(circuit);
    Wide product = {.depth = (a.depth > b.depth ? a.depth : b.depth) + 1};
    for (int i = 0; i < a.count; i++)
        for (int j = 0; j < b.count; j++) {
            const Part x = a.parts[i], y = b.parts[j];
            const Tensor tensor = how ? circuit_contract(circuit, x.tensor, y.tensor, *how)
                                      : circuit_product(circuit, x.tensor, y.tensor);
            wide_insert(circuit, &product,
                        (Part){tensor, (int16_t)(x.shift + y.shift), x.negated != y.negated});
        }
    return checked(circuit, product);
}
