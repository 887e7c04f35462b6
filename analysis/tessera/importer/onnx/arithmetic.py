"""ONNX operators that work element by element, and reductions."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from tessera.importer.floats import build
from tessera.importer.floats.build import add, binary, div, elementwise, mul, sub
from tessera.importer.floats.graph import Node
from tessera.importer.onnx.call import Call, Translators

TRANSLATORS = Translators()

# Integers compute these only through a table.
TABULATED = {
    *("Exp", "Log", "Pow", "Erf", "Ceil", "Floor", "Round", "Sign", "Shrink"),
    *("Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh"),
    *("Tanh", "Sigmoid", "HardSigmoid", "HardSwish", "Softplus", "Softsign", "Gelu", "Mish"),
    *("Elu", "Celu", "Selu", "LeakyRelu", "ThresholdedRelu"),
}


@TRANSLATORS.register(*TABULATED - {"Pow"}, "Relu", "Sqrt")
def _unary(call: Call) -> Node:
    attrs = {attribute.name: call.attribute(attribute.name) for attribute in call.proto.attribute}
    return elementwise(call.op, call[0], **attrs)


@TRANSLATORS.register("Add", "Sub", "Mul", "Max", "Min", "Less", "Equal")
def _binary(call: Call) -> Node:
    return reduce(lambda a, b: binary(call.op, a, b), call.operands())


def _truncate(x: Node) -> Node:
    return mul(elementwise("Sign", x), elementwise("Floor", _absolute(x)))


def _absolute(x: Node) -> Node:
    return binary("Max", x, mul(x, -1))


@TRANSLATORS.register("Div")
def _div(call: Call) -> Node:
    if call.kind(0) in "iu":
        return _truncate(elementwise("Div", call[0], call[1]))
    return div(call[0], call[1])


@TRANSLATORS.register("Pow")
def _pow(call: Call) -> Node:
    x, exponent = call[0], call[1]
    if exponent.literal is None:
        return elementwise("Exp", mul(elementwise("Log", x), exponent))
    power = abs(exponent.literal)
    if power == 1 / 2:
        result = elementwise("Sqrt", x)
    elif power in (1, 2, 3):
        result = reduce(mul, [x] * int(power))
    else:
        result = elementwise("Pow", x, power)
    return build.reshape(div(1, result) if exponent.literal < 0 else result, call.shape)


@TRANSLATORS.register("Cast", "CastLike")
def _cast(call: Call) -> Node:
    x, kind = call[0], call.traced[call.proto.output[0]].dtype.kind
    if kind == "b" and call.kind(0) != "b":
        return sub(1, binary("Equal", x, 0))
    return _truncate(x) if kind in "iu" and not x.integer else x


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


@TRANSLATORS.register("Scaler")
def _scaler(call: Call) -> Node:
    offset = build.constant(call.attribute("offset", 0.0), learned=True)
    return mul(sub(call[0], offset), build.constant(call.attribute("scale", 1.0), learned=True))


@TRANSLATORS.register("Trilu")
def _trilu(call: Call) -> Node:
    triangle = np.triu if call.attribute("upper", 1) else np.tril
    kept = build.constant(triangle(np.ones(call.shape[-2:]), call.setting(1, "k", 0)))
    return build.where(kept, call[0], build.constant(0))


TRANSLATORS.update(
    Abs=lambda call: _absolute(call[0]),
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
)


def _minimum(x: Node, axes: list[int]) -> Node:
    return mul(build.reduce_max(mul(x, -1), axes), -1)


def _sum_of_squares(x: Node, axes: list[int]) -> Node:
    return build.reduce_sum(mul(x, x), axes)


_REDUCTIONS: dict[str, Callable[[Node, list[int]], Node]] = {
    "ReduceSum": build.reduce_sum,
    "ReduceMean": build.reduce_mean,
    "ReduceMax": build.reduce_max,
    "ReduceMin": _minimum,
    "ReduceSumSquare": _sum_of_squares,
    "ReduceL1": lambda x, axes: build.reduce_sum(_absolute(x), axes),
    "ReduceL2": lambda x, axes: elementwise("Sqrt", _sum_of_squares(x, axes)),
}


@TRANSLATORS.register(*_REDUCTIONS)
def _reduce(call: Call) -> Node:
    rank = len(call[0].shape)
    everything = [] if call.attribute("noop_with_empty_axes") else range(rank)
    axes = [axis % rank for axis in call.setting(1, "axes") or everything]
    return build.reshape(_REDUCTIONS[call.op](call[0], axes), call.shape)


@TRANSLATORS.register("ArgMax", "ArgMin")
def _argmax(call: Call) -> Node:
    x, axis = call[0] if call.op == "ArgMax" else mul(call[0], -1), call.axis(0)
    last = x.shape[axis] - 1
    from_the_end = call.attribute("select_last_index", 0)
    if from_the_end:
        x = build.take(x, axis, range(last, -1, -1))
    found = Node("ArgMax", (x,), build.resized(x.shape, [axis], 1), {"axis": axis}, integer=True)
    return build.reshape(sub(last, found) if from_the_end else found, call.shape)


@TRANSLATORS.register("CumSum")
def _cumulative_sum(call: Call) -> Node:
    axis = call.fixed(1, "axis").item()
    x = build.swap_axes(call[0], axis, -1)
    counted = np.triu(np.ones((x.shape[-1],) * 2), call.attribute("exclusive", 0))
    triangle = build.constant(counted.T if call.attribute("reverse") else counted)
    sums = build.matmul(build.reshape(x, (*x.shape[:-1], 1, x.shape[-1])), triangle)
    return build.swap_axes(build.reshape(sums, x.shape), axis, -1)
