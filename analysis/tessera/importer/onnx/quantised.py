"""Models that are already quantised to 8 bits: ONNX's operators, and its runtime's own."""

from collections.abc import Callable

import numpy as np

from tessera.importer.floats import build
from tessera.importer.floats.build import add, binary, div, elementwise, mul, reshape, sub
from tessera.importer.floats.graph import Node
from tessera.importer.onnx import layers, recurrent, spatial
from tessera.importer.onnx.call import Call, Translators, UntranslatableError

TRANSLATORS = Translators()
_RUNTIME = "com.microsoft."
# These take their scales from the data, so that a batch changes each of its samples a little.
DYNAMIC = {"DynamicQuantizeLinear", _RUNTIME + "DynamicQuantizeLSTM"}
_TINY = 1e-30


def _parameter(call: Call, position: int, like: Node, axis: int) -> Node:
    """A scale or a zero point: one, or one for each place or each block along an axis."""
    if not call.has(position):
        return build.constant(0)
    value = build.weight(call[position], whole=call.kind(position) != "f")
    if value.size == 1:
        return reshape(value, ())
    axis %= len(like.shape)
    if block := call.attribute("block_size"):
        return build.take(value, axis, np.arange(like.shape[axis]) // block)
    if len(value.shape) > 1:
        return value
    return reshape(value, (value.size,) + (1,) * (len(like.shape) - 1 - axis))


def _centred(call: Call, position: int, zero: int, axis: int = -1) -> Node:
    if call.kind(position) not in "iu":
        raise UntranslatableError("has a type other than 8, 16 or 32-bit integers")
    x = build.weight(call[position], whole=True)
    return sub(x, _parameter(call, zero, x, axis))


def _real(call: Call, position: int, axis: int = -1) -> Node:
    """An operand that is followed by its scale and its zero point."""
    x = _centred(call, position, position + 2, axis)
    return mul(x, _parameter(call, position + 1, x, axis))


def _saturated(x: Node, zero: Node, dtype: np.dtype[np.integer]) -> Node:
    limits = np.iinfo(dtype)
    return binary("Min", binary("Max", add(elementwise("Round", x), zero), limits.min), limits.max)


def _quantised(call: Call, x: Node, position: int, axis: int = -1) -> Node:
    """To the result's type, with the scale at `position` and the zero point after it."""
    if call.dtype.kind not in "iu":
        raise UntranslatableError("has a type other than 8, 16 or 32-bit integers")
    scale, zero = (_parameter(call, i, x, axis) for i in (position, position + 1))
    return _saturated(div(x, scale), zero, call.dtype)


def _dynamic(x: Node) -> list[Node]:
    """The 8-bit values, their scale and their zero point."""
    everything = range(len(x.shape))[::-1]
    below, above = (
        reshape(elementwise("Relu", build.reduce_max(side, everything)), ())
        for side in (mul(x, -1), x)
    )
    scale = div(add(below, above), 255)
    divisor = binary("Max", scale, _TINY)
    zero = elementwise("Round", div(below, divisor))
    return [_saturated(div(x, divisor), zero, np.dtype(np.uint8)), scale, zero]


def _through_bytes(x: Node) -> Node:
    if x.op == "Constant" and not x.value.any():
        return x
    values, scale, zero = _dynamic(x)
    return mul(sub(values, zero), scale)


@TRANSLATORS.register("QLinearConv")
def _conv(call: Call) -> Node:
    total = spatial.convolution(call, _centred(call, 0, 2), _centred(call, 3, 5, 0))
    total = add(total, spatial.along_channels(call[8], total)) if call.has(8) else total
    scale = mul(_parameter(call, 1, total, 1), _parameter(call, 4, total, 1))
    return _quantised(call, mul(total, scale), 6)


@TRANSLATORS.register("QLinearMatMul")
def _matmul(call: Call) -> Node:
    total = layers.matmul(call, _centred(call, 0, 2, -2), _centred(call, 3, 5))
    scale = mul(_parameter(call, 1, total, -2), _parameter(call, 4, total, -1))
    return _quantised(call, mul(total, scale), 6)


@TRANSLATORS.register(_RUNTIME + "QGemm")
def _gemm(call: Call) -> Node:
    flips = call.attribute("transA", 0), call.attribute("transB", 0)
    a = build.swap_axes(_centred(call, 0, 2), 0, flips[0])
    total = layers.product(a, build.swap_axes(_centred(call, 3, 5, 1 - flips[1]), 0, flips[1]))
    total = add(total, build.weight(call[6], whole=True)) if call.has(6) else total
    scale = mul(_parameter(call, 1, total, -1), _parameter(call, 4, total, -1))
    result = mul(total, mul(scale, call.attribute("alpha", 1)))
    return _quantised(call, result, 7) if call.has(7) else result


@TRANSLATORS.register(_RUNTIME + "QLinearAdd", _RUNTIME + "QLinearMul")
def _binary(call: Call) -> Node:
    return _quantised(call, binary(call.op[-3:], _real(call, 0), _real(call, 3)), 6)


@TRANSLATORS.register(_RUNTIME + "QLinearConcat")
def _concat(call: Call) -> Node:
    parts = [_real(call, i) for i in range(2, len(call.proto.input), 3)]
    return _quantised(call, build.concat(parts, call.attribute("axis") % len(call.shape)), 0)


def _softmax(call: Call, x: Node) -> Node:
    rows, axis = call.rows_of_softmax(x, call.attribute("opset"))
    return reshape(build.softmax(rows, axis), x.shape)


_UNARY: dict[str, Callable[[Call, Node], Node]] = {
    "QLinearSigmoid": lambda _, x: elementwise("Sigmoid", x),
    "QLinearLeakyRelu": lambda c, x: elementwise("LeakyRelu", x, alpha=c.attribute("alpha", 0.01)),
    "QLinearSoftmax": _softmax,
    "QLinearAveragePool": spatial.average_pool,
    "QLinearGlobalAveragePool": lambda _, x: build.reduce_mean(x, range(2, len(x.shape))),
}


@TRANSLATORS.register(*(_RUNTIME + name for name in _UNARY))
def _unary(call: Call) -> Node:
    if call.attribute("channels_last"):
        raise UntranslatableError("has its channels last; import the model before it is optimised")
    return _quantised(call, _UNARY[call.op](call, _real(call, 0)), 3)


@TRANSLATORS.register(_RUNTIME + "DynamicQuantizeLSTM")
def _lstm(call: Call) -> list[Node]:
    matrices = []
    for position, scales in ((1, 8), (2, 10)):
        count = call[position].shape[0]
        scale, zero = (
            reshape(call[i], (count, 1, call[i].size // count)) for i in (scales, scales + 1)
        )
        matrices.append(mul(sub(call[position], zero), scale))
    return recurrent.unrolled(call, "LSTM", matrices, _through_bytes)


@TRANSLATORS.register("QuantizeLinear", _RUNTIME + "QuantizeLinear")
def _quantise(call: Call) -> Node:
    return _quantised(call, call[0], 1, call.attribute("axis", 1))


@TRANSLATORS.register("DequantizeLinear", _RUNTIME + "DequantizeLinear")
def _dequantise(call: Call) -> Node:
    return _real(call, 0, call.attribute("axis", 1))


TRANSLATORS.update(
    DynamicQuantizeLinear=lambda call: _dynamic(call[0]),
    MatMulInteger=lambda call: layers.matmul(call, _centred(call, 0, 2, -2), _centred(call, 1, 3)),
    ConvInteger=lambda call: spatial.convolution(
        call, _centred(call, 0, 2), _centred(call, 1, 3, 0)
    ),
)
