"""ONNX operators whose results are whole numbers, by the standard's exact rules."""

import numpy as np

from tessera.importer.floats import build
from tessera.importer.floats.build import add, binary, div, elementwise, mul, sub
from tessera.importer.floats.graph import Node
from tessera.importer.onnx.call import Call, Translators, UntranslatableError

TRANSLATORS = Translators()


def _floor(x: Node) -> Node:
    return x if x.integer else elementwise("Floor", x)


def truncate(x: Node) -> Node:
    if x.integer:
        return x
    below = _floor(x)
    return add(below, mul(binary("Less", x, 0), binary("Less", below, x)))


def _polarity(x: Node) -> Node:
    """-1 where x is negative, and otherwise 1."""
    if x.op == "Constant" and x.value.min() >= 0:
        return build.constant(1)
    return sub(1, mul(binary("Less", x, 0), 2))


def truncated_quotient(a: Node, b: Node) -> Node:
    signs = _polarity(a), _polarity(b)
    return mul(elementwise("FloorDiv", mul(a, signs[0]), mul(b, signs[1])), mul(*signs))


@TRANSLATORS.register("Div")
def _div(call: Call) -> Node:
    return (truncated_quotient if call.kind(0) in "iu" else div)(call[0], call[1])


@TRANSLATORS.register("Mod")
def _mod(call: Call) -> Node:
    a, b = call[0], call[1]
    if call.attribute("fmod"):
        return sub(a, mul(truncated_quotient(a, b), b))
    polarity = _polarity(b)
    return sub(a, mul(elementwise("FloorDiv", mul(a, polarity), mul(b, polarity)), b))


@TRANSLATORS.register("BitShift")
def _shift(call: Call) -> Node:
    counts = call.fixed(1, "count of bits")
    if counts.min() < 0 or counts.max() >= min(8 * call.dtype.itemsize, 48):
        raise UntranslatableError("shifts by a negative count of bits, or by too many")
    factor = build.derived(np.exp2(counts.astype(float)), call[1])
    if call.attribute("direction") == "LEFT":
        return build.rounded(mul(call[0], factor), call.dtype)
    return elementwise("FloorDiv", call[0], factor)


@TRANSLATORS.register("Cast", "CastLike")
def _cast(call: Call) -> Node:
    x, before, after = call[0], call.traced[call.proto.input[0]].dtype, call.dtype
    if after.kind not in "biuf":
        raise UntranslatableError(f"casts to {after}, which is not supported")
    if after.kind == "b" and before.kind != "b":
        return sub(1, binary("Equal", x, 0))
    x = truncate(x) if after.kind in "iu" else x
    return x if np.can_cast(before, after) or after == np.int64 else build.rounded(x, after)


@TRANSLATORS.register("OneHot")
def _one_hot(call: Call) -> Node:
    depth, index = int(call.fixed(1, "depth").item()), truncate(call[0])
    # An index outside the depth is no error here, and gives a row of off values.
    hot = build.one_hot(add(index, mul(binary("Less", index, 0), depth)), depth)
    rank = len(hot.shape)
    order = list(range(rank - 1))
    order.insert(call.attribute("axis", -1) % rank, rank - 1)
    hot = build.transpose(hot, order)
    if call.fixed(2, "values").tolist() == [0, 1]:
        return hot
    off, on = (build.reshape(build.take(call[2], 0, [i]), ()) for i in (0, 1))
    return build.where(hot, on, off)


@TRANSLATORS.register("ArgMax", "ArgMin")
def _arg_max(call: Call) -> Node:
    x, axis = call[0] if call.op == "ArgMax" else mul(call[0], -1), call.axis(0)
    if not call.attribute("select_last_index", 0):
        return build.reshape(build.arg_max(x, axis), call.shape)
    last = x.shape[axis] - 1
    from_the_end = build.arg_max(build.take(x, axis, range(last, -1, -1)), axis)
    return build.reshape(sub(last, from_the_end), call.shape)


@TRANSLATORS.register("Hardmax")
def _hardmax(call: Call) -> Node:
    x, axis = call.rows_of_softmax()
    places = np.arange(x.shape[axis]).reshape(-1, *(1,) * (len(x.shape) - 1 - axis))
    hot = binary("Equal", build.arg_max(x, axis), build.constant(places))
    return build.reshape(hot, call.shape)


@TRANSLATORS.register("TopK")
def _top_k(call: Call) -> list[Node]:
    call.setting(1, "k")
    x, axis = call[0], call.axis(-1)
    scores = x if call.attribute("largest", 1) else mul(x, -1)
    attrs = {"axis": axis, "count": call.shape[axis]}
    places = Node("Ranking", (scores,), call.shape, attrs, integer=True)
    return [build.pick(x, places, axis), places]


TRANSLATORS.update(
    Floor=lambda call: _floor(call[0]),
    Ceil=lambda call: mul(_floor(mul(call[0], -1)), -1),
    Round=lambda call: call[0] if call[0].integer else elementwise("Round", call[0]),
    Sign=lambda call: build.sign(call[0]),
)
