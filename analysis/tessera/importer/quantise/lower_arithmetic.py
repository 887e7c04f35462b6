"""Lowers sums, products, quotients, reductions and the moving of elements."""

import math
from collections.abc import Callable
from itertools import accumulate
from operator import mul

import numpy as np

from tessera.importer.floats.fuse import has_a_floor, is_softmax
from tessera.importer.floats.graph import Node, Shape
from tessera.importer.quantise.fixed_point import bits_above_point, fitting, holding
from tessera.importer.quantise.integer import MOST_STORED_BITS, Format, Tensor, aligned_bits
from tessera.importer.quantise.precision import CELL_BITS, HEADROOM
from tessera.importer.quantise.state import EXACT_BITS, Lowering, no_finer

_WIDEST_DIVISOR = 48


def _pair(s: Lowering, a: Node, b: Node, fetch: Callable[[Node], Tensor]) -> tuple[Tensor, Tensor]:
    """Two operands that are about to be aligned."""
    if b.op == "Constant":
        return fetch(a), s.beside(b, fetch(a))
    if a.op == "Constant":
        return s.beside(a, fetch(b)), fetch(b)
    return fetch(a), fetch(b)


def _alignable(s: Lowering, node: Node, a: Node, b: Node) -> tuple[Tensor, Tensor]:
    """Narrow operands, without the bits of one that lie far below anything that the other has."""
    x, y = _pair(s, a, b, s.narrow)
    if aligned_bits(x, y) <= 2 * MOST_STORED_BITS or node.integer:
        return x, y
    scale = s.format(node).scale + CELL_BITS
    x, y = (s.rescale(t, Format(scale, t.bits)) if t.scale > scale else t for t in (x, y))
    return x, y


def _sum(s: Lowering, node: Node) -> Tensor:
    x, y = _pair(s, node.inputs[0], node.inputs[1], s.exact)
    if aligned_bits(x, y) > EXACT_BITS + 1:
        x, y = _alignable(s, node, *node.inputs)
    return s.aligned(node.op.lower(), x, y)


def _product(s: Lowering, node: Node) -> Tensor:
    a, b = node.inputs
    if b.op == "Constant" and s.exact(a).bits + s.exact(b).bits <= EXACT_BITS + 1:
        return s.mul(s.exact(a), s.exact(b))
    return s.mul(s.narrow(a), s.narrow(b))


def _quotient(s: Lowering, node: Node) -> Tensor:
    dividend, divisor = node.inputs
    b = _divisor(s, divisor)
    form = s.format(node)
    if is_softmax(node):
        form = s.precision.covering(1.0, s.ranges[node].typical)
    # The dividend, shifted so that the quotient has its scale, has to fit a word.
    seen = s.constant_range(dividend) if dividend.op == "Constant" else s.ranges[dividend]
    excess = (
        bits_above_point(2 * s.precision.headroom * seen.peak)
        + form.scale
        + b.scale
        - (EXACT_BITS - 1)
    )
    if excess > 0:
        form = Format(form.scale - excess, max(form.bits - excess, CELL_BITS))
    a = s.exact(dividend)
    shift = form.scale - a.scale + b.scale
    if a.bits + max(shift, 0) >= EXACT_BITS or b.bits - shift >= _WIDEST_DIVISOR:
        a = s.narrow(dividend)
    if a.scale > form.scale + b.scale + CELL_BITS:
        a = s.rescale(a, Format(form.scale + b.scale, EXACT_BITS - 1))
    if divisor.op == "Constant" or (s.ranges[divisor].low <= 0 and b.low < 0):
        negative = s.less(b, s.constant(0))
        sign = s.aligned("sub", s.constant(1), s.mul(negative, s.constant(2)))
        a, b = s.mul(a, sign), s.mul(b, sign)
    return s.checked("div", [a, b], node.shape, form)


def _divisor(s: Lowering, node: Node) -> Tensor:
    b = s.exact(node)
    is_wide = b.bits >= (
        2 * CELL_BITS if s.precision.most_bits >= 2 * CELL_BITS else _WIDEST_DIVISOR
    )
    if node.op == "Constant" or not (b.pending or is_wide):
        return b
    if node.integer:
        return s.narrow(node)
    # A quotient is as precise as its smallest divisor. Counts and norms vary more than most values.
    seen = s.ranges[node]
    smallest = abs(seen.probes[seen.probes != 0]).min(
        initial=seen.low if seen.low > 0 else seen.peak
    )
    room = HEADROOM**2 * seen.peak
    form = s.precision.activation(room, smallest / HEADROOM)
    # A quotient has no more digits than the divisor leaves in a word.
    form = min(
        form,
        max(
            fitting(HEADROOM * room, 2 * CELL_BITS),
            holding(HEADROOM * room, CELL_BITS - bits_above_point(smallest)),
        ),
    )
    rounded = s.rescale(b, form)
    if b.low > 0 or has_a_floor(node):  # an epsilon must not round away
        return s.aligned("maximum", rounded, s.constant(1, rounded.scale))
    return rounded


def _root(s: Lowering, node: Node) -> Tensor:
    x = s.exact(node.inputs[0])
    if x.bits >= EXACT_BITS:
        x = s.narrow(node.inputs[0])
    most = (EXACT_BITS - 1 - x.bits + x.scale) // 2
    return s.sqrt(x, max(min(s.format(node).scale, most), -(-x.scale // 2)))


def _relu(s: Lowering, node: Node) -> Tensor:
    """Its width has to hold the negative side of its operand as well."""
    (operand,) = node.inputs
    x, seen = s.exact(operand), s.ranges[operand]
    if node.integer:
        form = s.format(operand)
    else:
        # Its sign has a cell of its own, which leaves one more bit for the rest.
        scale, bits = s.precision.activation(seen.peak, 2 * s.ranges[node].typical)
        form = Format(scale + 1, bits + 1)
    if x.scale - form.scale > x.bits:
        return s.zeros(x)
    if node in s.sharp and not node.integer:
        return s.aligned("maximum", x, s.constant(0))
    return s.checked("relu", [x], node.shape, no_finer(form, x))


def _extreme(s: Lowering, node: Node) -> Tensor:
    a, limit = node.inputs
    if limit.op == "Constant" and limit.size == 1:
        # Exporters write "no limit" as the greatest number of the type.
        x, side = s.narrow(a), 1 if node.op == "Min" else -1
        if side * limit.value.item() > math.ldexp(x.magnitude, CELL_BITS - x.scale):
            return s.reshape(x, node.shape)
    return s.aligned(
        "maximum" if node.op == "Max" else "minimum", *_alignable(s, node, *node.inputs)
    )


def _where(s: Lowering, node: Node) -> Tensor:
    condition, chosen, otherwise = node.inputs
    a, b = _alignable(s, node, chosen, otherwise)
    return s.aligned("add", b, s.mul(s.narrow(condition), s.aligned("sub", a, b)))


def _reduce_sum(s: Lowering, node: Node) -> Tensor:
    (operand,) = node.inputs
    total = s.sum(s.exact(operand), node.attrs["axes"])
    return total if total.bits <= EXACT_BITS else s.sum(s.narrow(operand), node.attrs["axes"])


def _boundaries(shape: Shape) -> set[int]:
    return set(accumulate(shape, mul, initial=1))


def _reshape(s: Lowering, node: Node) -> Tensor:
    (operand,) = node.inputs
    before, after = _boundaries(operand.shape), _boundaries(node.shape)
    if before == after:
        return s.reshape(s.exact(operand), node.shape)
    if before <= after:
        return s.reshape(s.settled(operand), node.shape)
    x = s.narrow(operand)  # merging axes commits the result, in one cell if it fits 32 bits
    return s.reshape(x if x.bits <= 32 else s.rescale(x, s.format(operand)), node.shape)


def _take(s: Lowering, node: Node) -> Tensor:
    (operand,) = node.inputs
    axis, index = node.attrs["axis"], node.attrs["index"]
    x = s.exact(operand) if node.size < operand.size else s.narrow(operand)
    step = index[1] - index[0] if index[1:] else 1
    if step and index == tuple(positions := range(index[0], index[-1] + step, step)):
        return s.slice(x, axis, positions)
    return s.view("take", x, node.shape, s.constant(np.array(index)), axis=axis)


def _concat(s: Lowering, node: Node) -> Tensor:
    varying = {part: s.narrow(part) for part in node.inputs if part.op != "Constant"}
    finest = max(varying.values(), key=lambda x: x.scale, default=s.constant(0))
    parts = [varying.get(part) or s.beside(part, finest) for part in node.inputs]
    if not node.integer:
        scale = s.format(node).scale + 2 * CELL_BITS
        parts = [s.rescale(x, Format(scale, x.bits)) if x.scale > scale else x for x in parts]
    return s.join(parts, node.attrs["axis"])


RULES: dict[str, Callable[[Lowering, Node], Tensor]] = {
    "Add": _sum,
    "Sub": _sum,
    "Mul": _product,
    "Div": _quotient,
    "Sqrt": _root,
    "Relu": _relu,
    "Max": _extreme,
    "Min": _extreme,
    "Where": _where,
    "ReduceSum": _reduce_sum,
    "Reshape": _reshape,
    "Take": _take,
    "Concat": _concat,
    "Pad": lambda s, node: s.pad(s.narrow(node.inputs[0]), node.attrs["pads"]),
    "Expand": lambda s, node: s.view(
        "expand", s.narrow(node.inputs[0]), node.shape, shape=node.shape
    ),
    "Transpose": lambda s, node: s.view(
        "transpose", s.settled(node.inputs[0]), node.shape, axes=node.attrs["perm"]
    ),
}
