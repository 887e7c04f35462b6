"""Lowers what gives whole numbers: comparisons, rounding, integer division and ranking."""

from collections.abc import Callable

import numpy as np

from tessera.arrays import Array
from tessera.importer.floats.batched import real
from tessera.importer.floats.graph import Node
from tessera.importer.quantise.fixed_point import fitting, holding
from tessera.importer.quantise.integer import (
    MOST_DECLARED_BITS,
    MOST_STORED_BITS,
    Format,
    Tensor,
    aligned_bits,
)
from tessera.importer.quantise.precision import HEADROOM
from tessera.importer.quantise.state import EXACT_BITS, Lowering

# Taking ties to the even number costs three roundings. A large computed tensor has few ties.
_MOST_EVEN_ELEMENTS = 2**12
_ROUNDED_BITS = 58


def thresholds(values: Array, x: Tensor, direction: Callable[[Array], Array]) -> tuple[Array, int]:
    """Integers to compare `x` with, and their scale. `direction` is floor for t < x, or ceil.

    A real x has been rounded to the nearest, so a threshold is too, and still equals its equal.
    Zero is the exception, since data is often exactly that.
    """
    ends = np.ldexp([float(x.low) - 1, float(x.high) + 1], -x.scale)
    values = np.clip(real(values), *ends)
    scale = x.scale
    if scale > 0:
        scale = min(scale, fitting(float(abs(values).max()) or 2.0**-scale, MOST_STORED_BITS).scale)
    scaled = np.ldexp(values, scale)
    nearest = np.rint(scaled)
    return np.where((nearest == 0) | (x.scale == 0), direction(scaled), nearest), scale


def _threshold(s: Lowering, node: Node, x: Tensor, direction: Callable[[Array], Array]) -> Tensor:
    integers, scale = thresholds(node.value, x, direction)
    return s.stored_integers(node, integers, holding(np.ldexp(abs(integers).max(), -scale), scale))


def _comparison(s: Lowering, node: Node) -> Tensor:
    a, b = node.inputs
    if "Constant" not in (a.op, b.op):
        x, y = s.decided(a, node), s.decided(b, node)
        if aligned_bits(x, y) > 2 * MOST_STORED_BITS:
            x, y = s.narrow(a), s.narrow(b)
        return s.less(x, y) if node.op == "Less" else s.equal(x, y)
    x, constant = (s.decided(a, node), b) if b.op == "Constant" else (s.decided(b, node), a)
    sides = []
    if node.op == "Equal" or constant is b:
        sides.append(s.less(x, _threshold(s, constant, x, np.ceil)))
    if node.op == "Equal" or constant is a:
        sides.append(s.less(_threshold(s, constant, x, np.floor), x))
    return sides[0] if node.op == "Less" else s.neither(*sides)


def _nearest(s: Lowering, x: Tensor, bits: int = MOST_DECLARED_BITS) -> Tensor:
    """The nearest whole number, with ties upwards."""
    return s.rescale(x, Format(0, bits))


def _whole_bits(s: Lowering, node: Node) -> int:
    """An input that fits is never refused for its whole part."""
    return MOST_DECLARED_BITS if node.inputs[0].op == "Input" else s.format(node).bits


def _floor(s: Lowering, node: Node) -> Tensor:
    x = s.decided(node.inputs[0], node)
    if x.scale <= 0:
        return s.at_scale_zero(x)
    return _nearest(s, s.aligned("sub", x, s.constant(1, 1)), _whole_bits(s, node))


def _to_even(s: Lowering, x: Tensor, nearest: Callable[[Tensor], Tensor]) -> Tensor:
    """`nearest` takes ties upwards. On -x it takes them downwards, and differs only there."""
    up = nearest(x)
    is_tie = s.aligned("add", up, nearest(s.mul(x, s.constant(-1))))
    is_odd = s.aligned("sub", s.mul(_nearest(s, s.mul(up, s.constant(1, 1))), s.constant(2)), up)
    return s.rescale(s.aligned("sub", up, s.mul(is_tie, is_odd)), Format(0, up.bits))


def _round(s: Lowering, node: Node) -> Tensor:
    x = s.decided(node.inputs[0], node)
    if x.scale <= 0:
        return s.at_scale_zero(x)
    bits = _whole_bits(s, node)
    if node.size > _MOST_EVEN_ELEMENTS and node.inputs[0] not in s.sharp:
        return _nearest(s, x, bits)
    return _to_even(s, x, lambda value: _nearest(s, value, bits))


def floating_step(s: Lowering, x: Tensor, digits: int) -> tuple[Tensor, Tensor]:
    """The distance between numbers of that many digits at x, and how often it has doubled."""
    size = s.reshape(s.aligned("maximum", x, s.mul(x, s.constant(-1))), (*x.shape, 1))
    # It doubles at each power of two that |x| reaches, from 2^digits on.
    doublings, axes = 1 << np.arange(x.bits - digits), [len(x.shape)]
    unreached = s.less(size, s.constant(doublings << digits, x.scale))
    saved = s.reshape(s.sum(s.mul(unreached, s.constant(doublings, x.scale)), axes), x.shape)
    step = s.aligned("sub", s.constant(1 << len(doublings), x.scale), saved)
    count = s.aligned("sub", s.constant(len(doublings)), s.reshape(s.sum(unreached, axes), x.shape))
    return s.rescale(step, Format(x.scale, len(doublings) + 2)), count


def _rounded(s: Lowering, node: Node) -> Tensor:
    """x to a multiple of the step that floating point has at its size."""
    x, digits = s.exact(node.inputs[0]), node.attrs["digits"]
    if x.bits > _ROUNDED_BITS:
        x = s.rescale(x, fitting(HEADROOM * (s.ranges[node].peak or 1), _ROUNDED_BITS))
    if x.bits <= digits + 1:
        return x
    step, _ = floating_step(s, x, digits)
    form = Format(0, digits + 2)
    return s.mul(_to_even(s, x, lambda a: s.checked("div", [a, step], x.shape, form)), step)


def _floor_quotient(s: Lowering, node: Node) -> Tensor:
    """With both in units of their last bit, floor(a / b) is nearest to (2a - b + 1) / 2b."""
    a, b = (s.decided(operand, node) for operand in node.inputs)
    unit, two = s.constant(1, max(a.scale, b.scale)), s.constant(2)
    dividend = s.aligned("add", s.aligned("sub", s.mul(a, two), b), unit)
    bits = a.bits + 1 if a.scale == b.scale == 0 else s.format(node).bits
    form = Format(0, min(bits, MOST_DECLARED_BITS))
    return s.checked("div", [dividend, s.mul(b, two)], node.shape, form)


def _wrap(s: Lowering, node: Node) -> Tensor:
    x, bits, low = s.exact(node.inputs[0]), node.attrs["bits"], node.attrs["low"]
    if low <= x.low and x.high < low + (1 << bits):
        return x
    turns = s.mul(x, s.constant(1, bits))
    turns = _nearest(s, turns if low else s.aligned("sub", turns, s.constant(1, 1)))
    wrapped = s.aligned("sub", x, s.mul(turns, s.constant(1, -bits)))
    return s.rescale(wrapped, Format(0, bits + (not low)) if bits <= 32 else s.format(node))


def _index(s: Lowering, node: Node) -> Tensor:
    x, count = s.settled(node.inputs[0]), node.attrs["count"]
    if x.low < 0:
        x = s.aligned("add", x, s.mul(s.less(x, s.constant(0)), s.constant(count)))
    # A table has no row for any other key, so the sample is refused.
    return s.lookup(s.constant(np.arange(count)), x) if node.attrs["checked"] else x


def _greatest(s: Lowering, node: Node) -> Tensor:
    x, axis = s.decided(node.inputs[0], node), node.attrs["axis"]
    if x.bits >= EXACT_BITS:
        x = s.narrow(node.inputs[0])
    if node.op == "ArgMax":
        return s.argmax(x, axis)
    return s.make("max", [x], node.shape, x.scale, (x.low, x.high), axis=axis)


def _ranking(s: Lowering, node: Node) -> Tensor:
    """Takes the greatest, lowers it below all others, and repeats."""
    x, axis = s.narrow(node.inputs[0]), node.attrs["axis"]
    places = np.arange(x.shape[axis]).reshape(-1, *(1,) * (len(x.shape) - 1 - axis))
    drop, form = s.constant(1, x.scale - x.bits), Format(x.scale, x.bits + 2)
    found = []
    for _ in range(node.attrs["count"]):
        found.append(s.rescale(s.argmax(x, axis), holding(len(places), 0)))
        x = s.aligned("sub", x, s.mul(s.equal(found[-1], s.constant(places)), drop))
        x = s.rescale(x, form) if len(found) % 8 == 0 else x
    return s.join(found, axis)


RULES: dict[str, Callable[[Lowering, Node], Tensor]] = {
    "Less": _comparison,
    "Equal": _comparison,
    "Floor": _floor,
    "Round": _round,
    "Rounded": _rounded,
    "FloorDiv": _floor_quotient,
    "Wrap": _wrap,
    "Index": _index,
    "ReduceMax": _greatest,
    "ArgMax": _greatest,
    "Ranking": _ranking,
}
