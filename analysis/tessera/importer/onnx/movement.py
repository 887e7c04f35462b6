"""ONNX operators that only move elements."""

from itertools import accumulate, pairwise

import numpy as np

from tessera.importer.floats import build
from tessera.importer.floats.graph import Node
from tessera.importer.onnx.call import Call, Translators, UntranslatableError

TRANSLATORS = Translators()


@TRANSLATORS.register("Reshape", "Flatten", "Squeeze", "Unsqueeze")
def _reshape(call: Call) -> Node:
    if call.has(1):
        call.fixed(1, "shape")
    return build.reshape(call[0], call.shape)


@TRANSLATORS.register("Dropout")
def _dropout(call: Call) -> list[Node]:
    if call.setting(2, "training_mode") and call.setting(1, "ratio", 0.5):
        raise UntranslatableError("drops values at random; export the model in evaluation mode")
    return [call[0], build.constant(np.ones(call.shape))]


@TRANSLATORS.register("Expand")
def _expand(call: Call) -> Node:
    call.fixed(1, "shape")
    return build.expand(call[0], call.shape)


@TRANSLATORS.register("Transpose")
def _transpose(call: Call) -> Node:
    return build.transpose(call[0], call.attribute("perm", reversed(range(len(call.shape)))))


@TRANSLATORS.register("Concat")
def _concat(call: Call) -> Node:
    return build.concat(call.operands(), call.axis(0))


@TRANSLATORS.register("Tile")
def _tile(call: Call) -> Node:
    x = call[0]
    for axis, repeats in enumerate(call.fixed(1, "repeats")):
        x = build.take(x, axis, np.tile(np.arange(x.shape[axis]), repeats))
    return x


@TRANSLATORS.register("Slice")
def _slice(call: Call) -> Node:
    x = call[0]
    starts = call.setting(1, "starts")
    call.setting(2, "ends")  # the traced shape gives the counts, once these are known to be fixed
    axes = call.setting(3, "axes", range(len(starts)))
    steps = call.setting(4, "steps", [1] * len(starts))
    for axis, start, step in zip(axes, starts, steps, strict=True):
        size = x.shape[axis]
        first = min(max(start + size if start < 0 else start, 0), size - 1)
        positions = range(first, first + step * call.shape[axis], step)
        x = build.take(x, axis % len(x.shape), positions)
    return x


@TRANSLATORS.register("Split")
def _split(call: Call) -> list[Node]:
    call.setting(1, "split")
    axis = call.axis(0)
    return _pieces(call[0], axis, [call.traced[name].shape[axis] for name in call.proto.output])


def _pieces(x: Node, axis: int, sizes: list[int]) -> list[Node]:
    return [build.take(x, axis, range(*ends)) for ends in pairwise(accumulate(sizes, initial=0))]


@TRANSLATORS.register("SplitToSequence")
def _split_to_sequence(call: Call) -> list[Node]:
    call.setting(1, "split")
    x, axis = call[0], call.axis(0)
    traced = call.traced[call.proto.output[0]]
    pieces = _pieces(x, axis, [piece.size * x.shape[axis] // x.size for piece in traced])
    return [build.reshape(piece, like.shape) for piece, like in zip(pieces, traced, strict=True)]


@TRANSLATORS.register("SequenceAt")
def _sequence_at(call: Call) -> Node:
    piece: Node = call.operand(call.proto.input[0])[call.fixed(1, "position").item()]
    return piece


@TRANSLATORS.register("Pad")
def _pad(call: Call) -> Node:
    x, mode = call[0], call.attribute("mode", "constant")
    rank = len(x.shape)
    pads = np.zeros((2, rank), np.int64)
    pads[:, list(call.setting(3, "axes", range(rank)))] = np.reshape(
        call.setting(1, "pads"), (2, -1)
    )
    for axis, (before, after) in enumerate(pads.T):
        kept = np.arange(max(-before, 0), x.shape[axis] + min(after, 0))
        if mode != "constant":
            kept = np.pad(kept, (max(before, 0), max(after, 0)), mode)
        x = build.take(x, axis, kept)
    if mode != "constant":
        return x
    added = np.maximum(pads, 0)
    padded = build.pad(x, added.ravel().tolist())
    value = build.reshape(call.number(2, "value", 0), ())
    if value.literal == 0:
        return padded
    return build.where(build.constant(np.pad(np.ones(x.shape), added.T)), padded, value)


@TRANSLATORS.register("SequenceInsert")
def _sequence_insert(call: Call) -> list[Node]:
    parts = list(call.operand(call.proto.input[0]))
    parts.insert(call.setting(2, "position", len(parts)), call[1])
    return parts


@TRANSLATORS.register("ConcatFromSequence")
def _concat_from_sequence(call: Call) -> Node:
    parts, axis = call.operand(call.proto.input[0]), call.attribute("axis") % len(call.shape)
    if call.attribute("new_axis"):
        parts = [build.reshape(part, build.resized(call.shape, [axis], 1)) for part in parts]
    return build.concat(parts, axis)


TRANSLATORS.update(Identity=lambda call: call[0], SequenceConstruct=lambda call: call.operands())
