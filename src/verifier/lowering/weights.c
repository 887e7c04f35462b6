// How a model's commitment holds its weights. Every public model depends on this layout.
//
// A matrix lies as it is. A kernel [out, in, taps...] lies as [all taps, in, out]: only a tensor's
// first axis goes unpadded, and 3 x 3 taps would otherwise take the room of 16.
#include "verifier/lowering/lower.h"

bool weight_is_stored_plainly(const Node *weight) {
    return weight->rank <= 2;
}

Value weight_commit(Circuit *circuit, const Node *weight, Value hint, CommitmentId into) {
    const BitRun run = {(int)weight->attributes.bits, into};
    const Layout dense = layout_dense(weight, 1);
    Layout used = dense, stored = dense;
    AxisMap from = axis_map_identity();
    if (!weight_is_stored_plainly(weight)) {
        used = stored = layout_scalar();
        for (int axis = axis_of(weight, 2); axis < AXES; axis++) {
            from.of[axis] = LAST_AXIS;
            layout_resize(&used, axis, dense.dims[axis]);
        }
        layout_resize(&stored, LAST_AXIS, layout_elements(&used));
        for (int axis = axis_of(weight, 1); axis >= axis_of(weight, 0); axis--) {
            layout_resize(&used, axis, dense.dims[axis]);
            layout_resize(&stored, axis, dense.dims[axis]);
        }
    }
    Tensor source = hint_tensor(value_arrange(circuit, hint, &used));
    if (stored.count < used.count)
        source = circuit_hint_reshape(circuit, source, layout_shape(&stored));
    Value digits = value_commit_hint(circuit, &stored, source, 0, run, SIGNED);
    digits.scale = weight->scale;
    return value_split(circuit, digits, from, dense.dims);
}

Value weight_copy(Circuit *circuit, const Node *weight, Value value, CommitmentId into) {
    value.wide = wide_single(circuit, value.wide);
    const Value copy = weight_commit(circuit, weight, value, into);
    // The new commitment's digits add up to the value. Until here they are only a hint.
    value_require_equal(circuit, copy, value);
    return copy;
}
