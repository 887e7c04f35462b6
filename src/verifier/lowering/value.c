// The arithmetic of value.h.
#include "verifier/lowering/value.h"

#include <string.h>

Value value_constant(Circuit *circuit, const Layout *layout, int64_t value) {
    return (Value){wide_constant(circuit, layout_shape(layout), value), *layout, 0};
}

Value value_public(Circuit *circuit, Layout layout, Bounds bounds, const int64_t *values) {
    return (Value){wide_of(circuit_public(circuit, layout_shape(&layout), bounds, values)), layout,
                   0};
}

Value value_upscale(Circuit *circuit, Value x, int scale) {
    return (Value){wide_shift(circuit, x.wide, scale - x.scale), x.layout, scale};
}

// Appends to `layout` those of the axes that it lacks, in the order that `model` has them.
static void append_axes(Layout *layout, const Layout *model, AxisSet axes) {
    for (int place = 0; place < model->count; place++)
        if (axes & AXIS_BIT(model->order[place]))
            layout_resize(layout, model->order[place], model->dims[model->order[place]]);
}

static Layout joint_layout(const Layout *a, const Layout *b) {
    const bool b_leads = layout_elements(b) > layout_elements(a);
    Layout joint = b_leads ? *b : *a;
    append_axes(&joint, b_leads ? a : b, ~(AxisSet)0);
    return joint;
}

void value_pair(Circuit *circuit, Value *a, Value *b) {
    const Layout joint = joint_layout(&a->layout, &b->layout);
    *a = value_arrange(circuit, *a, &joint);
    *b = value_arrange(circuit, *b, &joint);
}

Value value_add(Circuit *circuit, Value a, Value b) {
    const int scale = a.scale > b.scale ? a.scale : b.scale;
    value_pair(circuit, &a, &b);
    a = value_upscale(circuit, a, scale);
    return value_with(a, wide_add(circuit, a.wide, value_upscale(circuit, b, scale).wide));
}

Value value_negate(Value x) {
    return value_with(x, wide_negate(x.wide));
}

Value value_subtract(Circuit *circuit, Value a, Value b) {
    return value_add(circuit, a, value_negate(b));
}

Value value_offset(Circuit *circuit, Value x, int64_t value) {
    return value_with(x, wide_add_constant(circuit, x.wide, value, 0));
}

Value value_multiply(Circuit *circuit, Value a, Value b) {
    value_pair(circuit, &a, &b);
    return (Value){wide_multiply(circuit, a.wide, b.wide, NULL, 1), a.layout, a.scale + b.scale};
}

static AxisSet long_axes(const Layout *layout) {
    AxisSet axes = 0;
    for (int place = 0; place < layout->count; place++)
        axes |= AXIS_BIT(layout->order[place]);
    return axes;
}

// Lays an operand out as [batch, its own axes, summed], or with the last two exchanged if that
// saves a view. Returns whether the summed axes are last.
static bool arrange_operand(Circuit *circuit, Value *x, const Layout *joint, AxisSet batch,
                            AxisSet summed) {
    const AxisSet own = long_axes(&x->layout) & ~batch & ~summed;
    Layout summed_first = layout_scalar();
    append_axes(&summed_first, joint, batch);
    Layout summed_last = summed_first;
    append_axes(&summed_first, joint, summed);
    append_axes(&summed_first, &x->layout, own);
    append_axes(&summed_last, &x->layout, own);
    append_axes(&summed_last, joint, summed);
    const bool last =
        memcmp(summed_last.order, x->layout.order, (size_t)summed_last.count * sizeof(int)) == 0;
    *x = value_arrange(circuit, *x, last ? &summed_last : &summed_first);
    return last;
}

Value value_contract(Circuit *circuit, Value a, Value b, AxisSet summed) {
    const Layout joint = joint_layout(&a.layout, &b.layout);
    summed &= long_axes(&joint);
    if (!summed)
        return value_multiply(circuit, a, b);
    const AxisSet batch = long_axes(&a.layout) & long_axes(&b.layout) & ~summed;
    Contraction how = {.batch_axes = __builtin_popcount(batch),
                       .summed_axes = __builtin_popcount(summed)};
    how.a_transposed = !arrange_operand(circuit, &a, &joint, batch, summed);
    how.b_transposed = arrange_operand(circuit, &b, &joint, batch, summed);

    Layout result = layout_scalar(), terms = layout_scalar();
    append_axes(&result, &a.layout, ~summed);
    append_axes(&result, &b.layout, ~summed);
    append_axes(&terms, &joint, summed);
    const Wide product = wide_multiply(circuit, a.wide, b.wide, &how, layout_elements(&terms));
    return (Value){product, result, a.scale + b.scale};
}

Value value_sum(Circuit *circuit, Value x, AxisSet axes) {
    Layout terms = layout_scalar();
    append_axes(&terms, &x.layout, axes);
    if (terms.count == 0)
        return x;
    return value_contract(circuit, x, value_constant(circuit, &terms, 1), axes);
}

Value value_sum_like(Circuit *circuit, Value x, const Layout *like) {
    return value_sum(circuit, x, ~long_axes(like));
}

void value_cut(Circuit *circuit, Value x, const BitRun *runs, int count, Signedness top,
               Value *pieces) {
    Wide wides[CUT_MAX_RUNS];
    label_samples(circuit, &x.layout);
    wide_cut(circuit, x.wide, runs, count, top, wides);
    for (int i = 0; i < count; i++) {
        pieces[i] = value_with(x, wides[i]);
        x.scale -= runs[i].bits;
    }
}

Value value_commit_hint(Circuit *circuit, const Layout *layout, Tensor hint, int shift, BitRun run,
                        Signedness signedness) {
    label_samples(circuit, layout);
    return (Value){wide_commit_hint(circuit, hint, shift, run, signedness), *layout, 0};
}

Value value_digits(Circuit *circuit, Value x, int bits, Signedness signedness) {
    Value digits;
    value_cut(circuit, x, &(BitRun){bits, ADVICE}, 1, signedness, &digits);
    return digits;
}

void value_require_range(Circuit *circuit, Value x, int bits, Signedness signedness) {
    Value unused;
    value_cut(circuit, x, &(BitRun){bits, DISCARDED}, 1, signedness, &unused);
}

Value value_fit(Circuit *circuit, Value x, int bits, Signedness signedness) {
    const int width = wide_width(circuit, &x.wide);
    const bool fits = signedness == SIGNED
                          ? width <= bits
                          : width <= bits + 1 && wide_is_nonnegative(circuit, &x.wide);
    return fits ? x : value_digits(circuit, x, bits, signedness);
}

Value value_round(Circuit *circuit, Value x, int scale, int bits) {
    const int shift = x.scale - scale;
    if (shift <= 0 && bits == ANY_WIDTH)
        return value_upscale(circuit, x, scale);
    if (shift < 0 && bits + shift > 0) // the low bits are zero, and need no digits
        return value_upscale(circuit, value_digits(circuit, x, bits + shift, SIGNED), scale);
    if (shift <= 0)
        return value_digits(circuit, value_upscale(circuit, x, scale), bits, SIGNED);

    x.wide = wide_add_constant(circuit, x.wide, 1, shift - 1);
    const int enough = wide_width(circuit, &x.wide) - shift;
    if (bits == ANY_WIDTH || bits > enough)
        bits = enough > 1 ? enough : 1;
    Value pieces[2];
    value_cut(circuit, x, (BitRun[]){{shift, DISCARDED}, {bits, ADVICE}}, 2, SIGNED, pieces);
    return pieces[1];
}

Value value_sign(Circuit *circuit, Value x, Value *below) {
    const int low_bits = wide_width(circuit, &x.wide) - 1;
    Value pieces[2];
    value_cut(circuit, x, (BitRun[]){{low_bits, below ? ADVICE : DISCARDED}, {1, ADVICE}}, 2,
              SIGNED, pieces);
    if (below)
        *below =
            value_with(x, wide_add_constant(circuit, wide_negate(pieces[0].wide), 1, low_bits));
    return (Value){pieces[1].wide, x.layout, 0};
}

void value_require_equal(Circuit *circuit, Value a, Value b) {
    wide_require_zero(circuit, value_subtract(circuit, a, b).wide);
}
