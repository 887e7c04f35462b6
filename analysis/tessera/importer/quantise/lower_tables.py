"""Lowers what needs a table: functions of one element, and a softmax's exponentials."""

import math
from collections.abc import Callable

import numpy as np

from tessera.arrays import Array
from tessera.importer.floats.graph import Node
from tessera.importer.floats.runtime import tabulate
from tessera.importer.quantise.fixed_point import bits_above_point, fitting, quantise
from tessera.importer.quantise.integer import Format, Tensor, UnrepresentableError
from tessera.importer.quantise.precision import CELL_BITS, HEADROOM
from tessera.importer.quantise.state import EXACT_BITS, Lowering

_ENTRY_BITS = 32
# A function may give this much more than in calibration: exp grows faster than its argument.
_RESULT_HEADROOM = 256
# Interpolating takes three times the cells, so a key may be this many bits coarser than wanted.
_COARSER_KEY_BITS = 2
# From this many elements on, a full table is cheaper than a cell each for clipping to a short one.
_MANY_EXPONENTIALS = 4096


def _function(s: Lowering, node: Node) -> Tensor:
    (operand,) = node.inputs
    x, seen = s.exact(operand), s.ranges[operand]
    form = fitting(HEADROOM * (seen.peak or 1), CELL_BITS)
    wanted = min(s.precision.scale_for(seen.typical) - _COARSER_KEY_BITS, x.scale)
    interpolates = form.scale < wanted and not node.integer
    if interpolates:
        x = s.narrow(operand)
    key = s.rescale(x, form) if x.pending or x.scale > form.scale else x
    most = 1 << CELL_BITS - 1 - max(form.scale - key.scale, 0)
    keys = np.arange(max(key.low, -max(most, 256)), min(key.high + 1, max(most, 256)))
    values = tabulate(node.attrs["body"], np.ldexp(keys, -key.scale))

    scale = 0 if node.integer else s.format(node).scale
    # A power of two, so that a table's length tells no more about calibration than a scale does.
    reach = bits_above_point(_RESULT_HEADROOM * (s.ranges[node].peak or 1))
    limit = 2.0 ** min(reach, _ENTRY_BITS - 2 - scale)
    usable = _run_around(abs(values) <= limit, keys, np.ldexp([seen.low, seen.high], key.scale))
    if usable is None:
        raise UnrepresentableError(
            node.name, "is too steep, or undefined, within its input's range"
        )
    first, values = int(keys[usable][0]), values[usable]
    result = s.lookup(s.constant(quantise(values, Format(scale, 64)), scale), key, first)
    if not interpolates or len(values) < 2:
        return result
    slopes = np.ldexp(np.gradient(values), key.scale)
    slope_form = fitting(abs(slopes).max(), s.precision.most_bits)
    slope = s.lookup(s.constant(quantise(slopes, slope_form), slope_form.scale), key, first)
    return s.aligned("add", result, s.mul(slope, s.aligned("sub", x, key)))


def _run_around(good: Array, keys: Array, needed: Array) -> slice | None:
    """The longest run of good rows that holds the keys from `needed[0]` to `needed[1]`."""
    start, last = np.clip(np.rint(needed) - keys[0], 0, len(keys) - 1)
    bad = np.flatnonzero(~good)
    if np.any((bad >= start) & (bad <= last)):
        return None
    return slice(bad[bad < start].max(initial=-1) + 1, bad[bad > last].min(initial=len(keys)))


def _exponentials(s: Lowering, node: Node) -> Tensor:
    operand, *keep = node.inputs
    axis, gain = node.attrs["axis"], node.attrs["gain"]
    x = s.exact(operand)
    if x.bits > EXACT_BITS:
        x = s.narrow(operand)
    # One row of the table is a step of `step` in the exponent, at most 2^-8 and at least 2^-12.
    row_scale = min(s.precision.resolution + 1, 11) + bits_above_point(gain * (1 - 1e-6))
    if x.scale < row_scale:
        x = s.mul(x, s.constant(1 << row_scale - x.scale, row_scale - x.scale))
    step = math.ldexp(gain, -row_scale)

    count_bits = operand.shape[axis].bit_length()
    scale = min(30 - count_bits, s.precision.resolution + 9, 22)
    seen = s.ranges[operand] if operand.op != "Constant" else s.constant_range(operand)
    spread = math.ldexp(HEADROOM * (seen.high - seen.low), row_scale)
    bits = max(bits_above_point(spread), CELL_BITS)
    rows = 1 << bits_above_point((scale + 1) * math.log(2) / step + 1)
    if bits == CELL_BITS and node.size >= _MANY_EXPONENTIALS:
        rows = 1 << CELL_BITS
    table = s.constant(quantise(np.exp(-step * np.arange(rows)), Format(scale, 64)), scale)

    operands = [x, table, *(s.settled(mask) for mask in keep if mask.literal != 1)]
    attrs = {"axis": axis, "shift": x.scale - row_scale, "bits": bits}
    bounds = 0, (table.high << count_bits) + 1
    return s.make("exponentials", operands, node.shape, scale + count_bits, bounds, **attrs)


RULES: dict[str, Callable[[Lowering, Node], Tensor]] = {
    "Function": _function,
    "Exponentials": _exponentials,
}
