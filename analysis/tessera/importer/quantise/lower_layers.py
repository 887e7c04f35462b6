"""Lowers the layers: products with weights, pooling and norms."""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from tessera.importer.floats.graph import Node
from tessera.importer.quantise.fixed_point import bits_above_point, fitting, holding
from tessera.importer.quantise.integer import Format, Tensor, UnrepresentableError
from tessera.importer.quantise.precision import CELL_BITS
from tessera.importer.quantise.state import EXACT_BITS, Lowering

# A matrix gives up this many of its 16 bits if rounding its product then takes one cell less.
_YIELDED_BITS = 2


def _layer(s: Lowering, node: Node) -> Tensor:
    x = s.for_layer(node.inputs[0])
    weights, *bias = node.inputs[1:]
    w = _weights(s, node, x) if weights.op == "Constant" else s.for_layer(weights)
    operands = [x, w, *(_bias(s, vector, x.scale + w.scale) for vector in bias)]
    attrs = {{"group": "groups"}.get(key, key): value for key, value in node.attrs.items()}
    return s.contraction(node.op.lower(), operands, node.shape, math.prod(w.shape[1:]), **attrs)


def _weights(s: Lowering, node: Node, x: Tensor) -> Tensor:
    weights = node.inputs[1]
    values = s.constant_range(weights)
    for table, rows in s.embeddings.items() if not s.precision.training else ():
        may_tie = table in s.trained or weights not in s.trained
        if may_tie and np.array_equal(table.value, weights.value):
            return rows  # a language model's head, which exporters write out a second time
    if s.precision.training or weights in s.trained:
        return s.stored(weights, s.precision.trainable(values), trainable=True)
    form = s.precision.matrix(values)
    # Weights that have decayed to almost nothing need no scale that far below the result's.
    form = Format(min(form.scale, s.format(node).scale + EXACT_BITS - x.scale), form.bits)
    # A relu keeps one bit more, and one of those that it drops has a cell of its own.
    dropped = x.scale + form.scale - s.format(node).scale - 2 * (node in s.rectified)
    excess = dropped - CELL_BITS
    if 0 < excess <= _YIELDED_BITS and form.scale - excess > s.precision.scale_for(values.typical):
        form = Format(form.scale - excess, form.bits)
    # Every turn of a loop takes the matrix as the first did, so that it is committed once.
    return s.stored(weights, s.matrices.setdefault((weights.name, values.low, values.high), form))


def _bias(s: Lowering, node: Node, product_scale: int) -> Tensor:
    values = s.constant_range(node)
    if s.precision.training or node in s.trained:
        return s.stored(node, s.precision.trainable(values, product_scale), trainable=True)
    scale = min(product_scale, s.offset_format(node).scale)
    return s.stored(node, Format(scale, max(holding(values.peak, scale).bits, 2 * CELL_BITS)))


def _matmul(s: Lowering, node: Node) -> Tensor:
    a, b = map(s.for_layer, node.inputs)
    return s.contraction("matmul", [a, b], node.shape, a.shape[-1])


def _embed(s: Lowering, node: Node) -> Tensor:
    table, index = node.inputs
    values = s.constant_range(table)
    widest = fitting(values.peak, 2 * CELL_BITS)
    if table.integer and widest.scale < 0:
        raise UnrepresentableError(node.name, "looks up whole numbers of more than 32 bits")
    form = widest if node.attrs.get("precise") else min(s.precision.matrix(values), widest)
    s.embeddings[table] = s.stored(table, form)
    return s.lookup(s.embeddings[table], s.settled(index))


def _max_pool(s: Lowering, node: Node) -> Tensor:
    x = s.narrow(node.inputs[0])
    kernel, pads = node.attrs["kernel"], node.attrs["pads"]
    strides, dilations = node.attrs["strides"], node.attrs["dilations"]
    x = s.pad(x, (0, 0, *pads[: len(kernel)], 0, 0, *pads[len(kernel) :]), x.low)
    for i in reversed(range(len(kernel))):
        reach = node.shape[2 + i] * strides[i]
        starts = range(0, kernel[i] * dilations[i], dilations[i])
        taps = [s.slice(x, 2 + i, range(start, start + reach, strides[i])) for start in starts]
        x = reduce(lambda a, b: s.aligned("maximum", a, b), taps)
    return x


def _center(s: Lowering, node: Node) -> Tensor:
    (operand,) = node.inputs
    x = s.narrow(operand)
    total = s.sum(x, node.attrs["axes"])
    count = s.constant(math.prod(x.shape) // math.prod(total.shape))
    finer = max(s.format(node).scale, 0) if operand.integer else 0
    mean = s.checked("div", [total, count], total.shape, Format(x.scale + finer, x.bits + finer))
    return s.aligned("sub", x, mean)


def _inverse_norm(s: Lowering, node: Node) -> Tensor:
    x, seen = s.narrow(node.inputs[0]), s.ranges[node]
    gain, epsilon = node.attrs["gain"], node.attrs["epsilon"]
    squares = s.sum(s.mul(x, x), node.attrs["axes"])
    floor = max(epsilon, 2.0**-squares.scale)
    squares = s.aligned("add", squares, _number(s, floor, most_scale=squares.scale))
    if squares.bits >= EXACT_BITS:
        dropped = squares.bits - EXACT_BITS + 4
        squares = s.rescale(squares, Format(squares.scale - dropped, EXACT_BITS - 3))
        squares = s.aligned("add", squares, s.constant(1, squares.scale))
    norm = s.sqrt(squares, (squares.scale + EXACT_BITS - squares.bits) // 2)
    # One number scales a whole row, so its error does not average out, and it gets more bits.
    scale = min(s.precision.resolution + 8, 24) - bits_above_point(seen.low)
    greatest = 2 * gain / math.sqrt(max(floor, 2.0**-squares.scale))  # on a row of zeros
    return s.checked("div", [_number(s, gain), norm], node.shape, holding(greatest, scale))


def _number(s: Lowering, value: float, most_scale: int = 256) -> Tensor:
    scale = min(fitting(value, 24).scale, most_scale)
    return s.constant(round(math.ldexp(value, scale)), scale)


RULES: dict[str, Callable[[Lowering, Node], Tensor]] = {
    "Linear": _layer,
    "Conv": _layer,
    "MatMul": _matmul,
    "Embed": _embed,
    "MaxPool": _max_pool,
    "Center": _center,
    "InverseNorm": _inverse_norm,
}
