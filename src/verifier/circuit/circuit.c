// A circuit's life, and the tensors that come from outside it.
#include <stdlib.h>

#include "verifier/circuit/parts.h"
#include "verifier/circuit/shape.h"

enum { MAX_PATHS = 1 << 14, MAX_NESTING = 1 << 10, MAX_OPENINGS = 1 << 21 };

static void free_lists(void *object) {
    Circuit *circuit = object;
    for (size_t i = 0; i < circuit->segments.count; i++) {
        free(circuit->segments.items[i].zeros.items);
        free(circuit->segments.items[i].unchecked.items);
        free(circuit->segments.items[i].tables.items);
        free(circuit->segments.items[i].lookups.items);
    }
    for (size_t i = 0; i < circuit->stacks.count; i++)
        free(circuit->stacks.items[i].tensors.items);
    free(circuit->tensors.items);
    free(circuit->labels.items);
    free(circuit->segments.items);
    free(circuit->forks.items);
    free(circuit->stacks.items);
}

Circuit *circuit_new(Arena *arena, const Format *format, uint64_t segment_cells) {
    Circuit *circuit = ARENA_ALLOC(arena, Circuit, 1);
    *circuit = (Circuit){.format = format,
                         .arena = arena_child(arena),
                         .scratch = arena_child(arena),
                         .segment_cells = segment_cells,
                         .fork_cells =
                             min_size(segment_cells, UINT64_MAX / 64) * format->segments_per_fork,
                         .fork_is_fresh = true};
    arena_defer(arena, free_lists, circuit);
    LIST_PUSH(circuit->tensors, (TensorInfo){.shape = {1, {1}}, .is_hint = true}); // NO_TENSOR
    LIST_PUSH(circuit->labels, (Label){.name = "the circuit"});
    LIST_PUSH(circuit->segments, (Segment){0});
    LIST_PUSH(circuit->forks, (Fork){0});
    return circuit;
}

const Format *circuit_format(const Circuit *circuit) {
    return circuit->format;
}

void circuit_label(Circuit *circuit, Label label) {
    label.name = arena_printf(circuit->arena, "%s", label.name);
    LIST_PUSH(circuit->labels, label);
}

void circuit_label_axis(Circuit *circuit, int sample_axis) {
    Label label = circuit->labels.items[circuit->labels.count - 1];
    if (label.sample_axis == sample_axis)
        return;
    label.sample_axis = sample_axis;
    LIST_PUSH(circuit->labels, label);
}

Rule circuit_label_rule(Circuit *circuit, Rule rule) {
    Label label = circuit->labels.items[circuit->labels.count - 1];
    const Rule before = label.rule;
    label.rule = rule;
    LIST_PUSH(circuit->labels, label);
    return before;
}

Shape circuit_shape(const Circuit *circuit, Tensor tensor) {
    return tensor_info(circuit, tensor)->shape;
}

Bounds circuit_bounds(const Circuit *circuit, Tensor tensor) {
    return tensor_info(circuit, tensor)->bounds;
}

uint64_t circuit_cells(const Circuit *circuit) {
    return circuit->cells;
}

Tensor circuit_refuse(Circuit *circuit, const char *reason) {
    if (!circuit->refusal)
        circuit->refusal =
            arena_printf(circuit->arena, "%s: %s",
                         circuit->labels.items[circuit->labels.count - 1].name, reason);
    return NO_TENSOR;
}

bool circuit_refused(const Circuit *circuit) {
    return circuit->refusal != NULL;
}

bool circuit_admits(Circuit *circuit, Tensor tensor) {
    if (tensor_info(circuit, tensor)->is_hint)
        circuit_refuse(circuit, "a hint cannot enter a relation");
    return !circuit->refusal;
}

bool circuit_admits_shape(Circuit *circuit, const Shape *shape) {
    bool usable = shape->rank >= 1 && shape->rank <= TENSOR_MAX_RANK;
    for (int axis = 0; usable && axis < shape->rank; axis++)
        usable = shape->dims[axis] >= 1 && shape->dims[axis] <= (int64_t)pow2(LG_MAX_AXIS);
    if (!usable || shape_shift(shape, -1) > LG_MAX_POSITIONS)
        circuit_refuse(circuit, "a tensor is empty, or has over 8 axes, over 2^26 elements on an "
                                "axis or over 2^34 in all");
    return !circuit->refusal;
}

Tensor circuit_add(Circuit *circuit, TensorInfo info) {
    if (!circuit_admits_shape(circuit, &info.shape))
        return NO_TENSOR;
    if (circuit->tensors.count == pow2(LG_MAX_TENSORS))
        return circuit_refuse(circuit, "the statement has over 2^24 tensors; prove it in parts");
    if (info.paths > MAX_PATHS || info.nesting > MAX_NESTING)
        return circuit_refuse(circuit, "too many sums and views rest on one another");
    if (info.is_hint)
        info.bounds = (Bounds){INT64_MIN, INT64_MAX};
    else if (info.bounds.low < -CIRCUIT_LIMIT || info.bounds.high > CIRCUIT_LIMIT)
        return circuit_refuse(circuit, "a sum could wrap modulo p; use narrower tensors");
    info.label = (int)circuit->labels.count - 1;
    info.segment = (int)circuit->segments.count - 1;
    return (Tensor)LIST_PUSH(circuit->tensors, info);
}

CommitmentId circuit_commitment(Circuit *circuit, CommitmentSpec spec) {
    if (circuit->named_stacks == CIRCUIT_MAX_COMMITMENTS || spec.openings > MAX_OPENINGS) {
        circuit_refuse(circuit, "too many commitments, or over 2^21 openings of one");
        return 0;
    }
    spec.format = spec.format ? spec.format : circuit->format;
    LIST_PUSH(circuit->stacks, (Stack){.spec = spec});
    return circuit->named_stacks++;
}

const Format *circuit_commitment_format(const Circuit *circuit, CommitmentId id) {
    ASSERT(id >= 0 && id < circuit->named_stacks);
    return circuit->stacks.items[id].spec.format;
}

Tensor circuit_public(Circuit *circuit, Shape shape, Bounds bounds, const int64_t *values) {
    return circuit_add(circuit, (TensorInfo){.kind = TENSOR_PUBLIC,
                                             .shape = shape,
                                             .bounds = bounds,
                                             .as.values = (int64_t *)values});
}

void circuit_output(Circuit *circuit, Tensor tensor, int64_t *values) {
    const Tensor claimed =
        circuit_add(circuit, (TensorInfo){.kind = TENSOR_PUBLIC,
                                          .shape = circuit_shape(circuit, tensor),
                                          .bounds = circuit_bounds(circuit, tensor),
                                          .input_count = 1,
                                          .inputs = {tensor},
                                          .as.values = values});
    circuit_require_equal(circuit, tensor, claimed);
}

void circuit_note(Circuit *circuit, Tensor tensor, int64_t *values) {
    circuit_add(circuit, (TensorInfo){.kind = TENSOR_NOTE,
                                      .shape = circuit_shape(circuit, tensor),
                                      .is_hint = true,
                                      .input_count = 1,
                                      .inputs = {tensor},
                                      .as.values = values});
}

Tensor circuit_private(Circuit *circuit, Shape shape, TensorLoader load, const void *context) {
    return circuit_add(circuit, (TensorInfo){.kind = TENSOR_PRIVATE,
                                             .shape = shape,
                                             .is_hint = true,
                                             .as.loader = {.load = load, .context = context}});
}

Tensor circuit_private_narrow(Circuit *circuit, Shape shape, NarrowLoader load,
                              const void *context) {
    const Tensor tensor = circuit_private(circuit, shape, NULL, context);
    if (tensor)
        circuit->tensors.items[tensor].as.loader.load_narrow = load;
    return tensor;
}
