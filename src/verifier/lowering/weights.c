// How a model's commitment holds its weights. Every public model depends on this layout.
//
// Only a tensor's first axis goes unpadded. So a kernel [out, in, taps...] lies as [all taps, in,
// out], where 3 x 3 taps would otherwise take the room of 16. A matrix lies as it is, or in some
// formats as pieces: a width of 576 as 512 and 64, where it would otherwise take 1,024.
#include "verifier/lowering/lower.h"

enum { MIN_SPLIT_ELEMENTS = 1 << 12 };

// The width of the matrix's piece that starts at column `first`. All that is left is taken once its
// padding is at most a seventh of the matrix's width; so there are at most four pieces.
static int64_t piece_width(const Format *format, const Node *weight, int64_t first) {
    const int64_t width = node_dim_from_end(weight, 0), rest = width - first;
    const int64_t padded = (int64_t)pow2(lg_ceil((uint64_t)rest));
    const bool splits = format->splits_matrices && weight->rank == 2 && weight->dims[0] > 1 &&
                        node_elements(weight) >= MIN_SPLIT_ELEMENTS && 7 * (padded - rest) > width;
    return splits ? padded / 2 : rest;
}

bool weight_is_stored_plainly(const Format *format, const Node *weight) {
    return weight->rank <= 2 && piece_width(format, weight, 0) == node_dim_from_end(weight, 0);
}

static Value commit_pieces(Circuit *circuit, const Node *weight, Value hint, BitRun run) {
    const Format *format = circuit_commitment_format(circuit, run.into);
    const Layout dense = layout_dense(weight, 1);
    Value pieces[JOIN_MAX_PIECES];
    int count = 0;
    for (int64_t first = 0; first < weight->dims[1];
         first += pieces[count++].layout.dims[LAST_AXIS]) {
        Remap remap = remap_between(&hint.layout, &dense);
        remap_slice(&remap, LAST_AXIS, first, 1, piece_width(format, weight, first));
        const Tensor source = hint_tensor(value_remap(circuit, hint, &remap));
        pieces[count] = value_commit_hint(circuit, &remap.layout, source, 0, run, SIGNED);
        pieces[count].scale = weight->scale;
    }
    return value_join(circuit, pieces, count, LAST_AXIS);
}

Value weight_commit(Circuit *circuit, const Node *weight, Value hint, CommitmentId into) {
    const BitRun run = {(int)weight->attributes.bits, into};
    if (weight->rank == 2 &&
        !weight_is_stored_plainly(circuit_commitment_format(circuit, into), weight))
        return commit_pieces(circuit, weight, hint, run);
    const Layout dense = layout_dense(weight, 1);
    Layout used = dense, stored = dense;
    AxisMap from = axis_map_identity();
    if (weight->rank > 2) {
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
