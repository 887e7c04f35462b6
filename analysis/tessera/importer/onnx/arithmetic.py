"""ONNX operators that work element by element, and reductions."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from tessera.importer.floats import build
from tessera.importer.floats.build import absolute, add, binary, div, elementwise, mul, sub
from tessera.importer.floats.graph import TABULATED, Node
from tessera.importer.onnx.call import Call, Translators, UntranslatableError
from tessera.importer.onnx.whole import truncated_quotient

TRANSLATORS = Translators()


@TRANSLATORS.register(*TABULATED - {"Pow"}, "Relu", "Sqrt")
def _unary(call: Call) -> Node:
    attrs = {attribute.name: call.attribute(attribute.name) for attribute in call.proto.attribute}
    return elementwise(call.op, call[0], **attrs)


@TRANSLATORS.register("Add", "Sub", "Mul", "Max", "Min", "Less", "Equal")
def _binary(call: Call) -> Node:
    return reduce(lambda a, b: binary(call.op, a, b), call.operands())


def power(x: Node, exponent: float) -> Node:
    if exponent < 0:
        return div(1, power(x, -exponent))
    if exponent == 1 / 2:
        return elementwise("Sqrt", x)
    if exponent in (1, 2, 3) or (x.integer and exponent in range(1, 64)):
        return reduce(mul, [x] * int(exponent))
    return elementwise("Pow", x, exponent) if exponent else build.constant(np.ones(x.shape))


@TRANSLATORS.register("Pow")
def _pow(call: Call) -> Node:
    x, exponent = call[0], call[1]
    if exponent.literal is not None:
        return build.expand(power(x, exponent.literal), call.shape)
    if x.op == "Constant" and x.value.min() <= 0:
        raise UntranslatableError("raises a constant that is not positive to a power from the data")
    if x.op == "Constant" and x.size == 1 and call.kind(0) != "f":
        powers = [int(x.value.item()) ** n for n in range(32)]
        table = build.derived(np.array([[p] for p in powers if p < 2**31]), x)
        # A negative exponent would count from the table's end, so it asks for a row past it.
        rows = add(exponent, mul(binary("Less", exponent, 0), 2**16))
        return build.reshape(build.rows(table, rows), call.shape)
    return elementwise("Exp", mul(exponent, elementwise("Log", x)))


@TRANSLATORS.register("ThresholdedRelu")
def _thresholded_relu(call: Call) -> Node:
    return mul(call[0], binary("Less", call.attribute("alpha", 1.0), call[0]))


@TRANSLATORS.register("Shrink")
def _shrink(call: Call) -> Node:
    x, edge, bias = call[0], call.attribute("lambd", 0.5), call.attribute("bias", 0.0)
    below, above = binary("Less", x, -edge), binary("Less", edge, x)
    return add(mul(add(x, bias), below), mul(sub(x, bias), above))


@TRANSLATORS.register("Clip")
def _clip(call: Call) -> Node:
    x = call[0]
    for position, name, op in ((1, "min", "Max"), (2, "max", "Min")):
        limit = call.number(position, name, np.inf)
        if limit.op != "Constant" or abs(limit.value).max() < np.finfo(np.float32).max:
            rectifies = op == "Max" and limit.literal == 0
            x = elementwise("Relu", x) if rectifies else binary(op, x, limit)
    return x


@TRANSLATORS.register("PRelu")
def _prelu(call: Call) -> Node:
    positive = elementwise("Relu", call[0])
    return add(positive, mul(sub(call[0], positive), build.weight(call[1])))


@TRANSLATORS.register("Trilu")
def _trilu(call: Call) -> Node:
    triangle = np.triu if call.attribute("upper", 1) else np.tril
    kept = build.constant(triangle(np.ones(call.shape[-2:]), call.setting(1, "k", 0)))
    return build.where(kept, call[0], build.constant(0))


TRANSLATORS.update(
    Abs=lambda call: absolute(call[0]),
    Neg=lambda call: mul(call[0], -1),
    Reciprocal=lambda call: div(1, call[0]),
    Sum=lambda call: reduce(add, call.operands()),
    Mean=lambda call: div(reduce(add, call.operands()), len(call.operands())),
    Greater=lambda call: binary("Less", call[1], call[0]),
    GreaterOrEqual=lambda call: sub(1, binary("Less", call[0], call[1])),
    LessOrEqual=lambda call: sub(1, binary("Less", call[1], call[0])),
    Not=lambda call: sub(1, call[0]),
    And=lambda call: mul(call[0], call[1]),
    Or=lambda call: sub(1, mul(sub(1, call[0]), sub(1, call[1]))),
    Xor=lambda call: sub(add(call[0], call[1]), mul(mul(call[0], call[1]), 2)),
    Where=lambda call: build.where(call[0], call[1], call[2]),
    IsNaN=lambda call: build.constant(np.zeros(call.shape, bool)),
    IsInf=lambda call: build.constant(np.zeros(call.shape, bool)),
)


def _minimum(x: Node, axes: list[int]) -> Node:
    return mul(build.reduce_max(mul(x, -1), axes), -1)


def _sum_of_squares(x: Node, axes: list[int]) -> Node:
    return build.reduce_sum(mul(x, x), axes)


def _log_sum_exp(x: Node, axes: list[int]) -> Node:
    for axis in (axis for axis in axes if x.shape[axis] > 1):
        total = build.reduce_sum(build.exponentials(x, axis), [axis])
        x = add(build.reduce_max(x, [axis]), elementwise("Log", total))
    return x


def _product(x: Node, axes: list[int]) -> Node:
    for axis in axes:
        x = reduce(mul, [build.take(x, axis, [i]) for i in range(x.shape[axis])])
    return x


_REDUCTIONS: dict[str, Callable[[Node, list[int]], Node]] = {
    "ReduceSum": build.reduce_sum,
    "ReduceMean": build.reduce_mean,
    "ReduceMax": build.reduce_max,
    "ReduceMin": _minimum,
    "ReduceSumSquare": _sum_of_squares,
    "ReduceProd": _product,
    "ReduceLogSum": lambda x, axes: elementwise("Log", build.reduce_sum(x, axes)),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceL1": lambda x, axes: build.reduce_sum(absolute(x), axes),
    "ReduceL2": lambda x, axes: elementwise("Sqrt", _sum_of_squares(x, axes)),
}


@TRANSLATORS.register(*_REDUCTIONS)
def _reduce(call: Call) -> Node:
    rank = len(call[0].shape)
    everything = [] if call.attribute("noop_with_empty_axes") else range(rank)
    axes = [axis % rank for axis in call.setting(1, "axes") or everything]
    if call.op == "ReduceMean" and call.kind(0) != "f":
        total = build.reduce_sum(call[0], axes)
        count = build.constant(call[0].size // total.size)
        return build.reshape(truncated_quotient(total, count), call.shape)
    return build.reshape(_REDUCTIONS[call.op](call[0], axes), call.shape)


@TRANSLATORS.register("CumSum")
def _cumulative_sum(call: Call) -> Node:
    axis = call.fixed(1, "axis").item()
    x = build.swap_axes(call[0], axis, -1)
    counted = np.triu(np.ones((x.shape[-1],) * 2), call.attribute("exclusive", 0))
    triangle = build.constant(counted.T if call.attribute("reverse") else counted)
    sums = build.matmul(build.reshape(x, (*x.shape[:-1], 1, x.shape[-1])), triangle)
    return build.swap_axes(build.reshape(sums, x.shape), axis, -1)
