"""Lowers what needs a table: functions of one element, and a softmax's exponentials."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tessera.arrays import Array
from tessera.importer.floats.graph import Node
from tessera.importer.floats.runtime import tabulate
from tessera.importer.quantise.fixed_point import bits_above_point, fitting, quantise
from tessera.importer.quantise.integer import Format, Tensor, UnrepresentableError
from tessera.importer.quantise.lower_decisions import floating_step
from tessera.importer.quantise.precision import CELL_BITS, HEADROOM
from tessera.importer.quantise.state import EXACT_BITS, Lowering

_ENTRY_BITS = 32
_KEY_DIGITS = 10
# A function may give this much more than in calibration: exp grows faster than its argument.
_RESULT_HEADROOM = 256
# Interpolating takes three times the cells, so a key may be this many bits coarser than wanted.
_COARSER_KEY_BITS = 2
# From this many elements on, a full table is cheaper than a cell each for clipping to a short one.
_MANY_EXPONENTIALS = 4096


class _Rows(NamedTuple):
    """Where a function's argument falls among the rows of its table."""

    key: Tensor
    keys: Array  # those that the table may have
    arguments: Array  # what each of them stands for
    between: Tensor | None  # the key before rounding, if the table is interpolated


def _even_rows(s: Lowering, operand: Node) -> _Rows:
    x, seen = s.exact(operand), s.ranges[operand]
    form = fitting(s.precision.headroom * (seen.peak or 1), CELL_BITS)
    wanted = min(s.precision.scale_for(seen.typical) - _COARSER_KEY_BITS, x.scale)
    interpolates = form.scale < wanted
    if interpolates:
        x = s.narrow(operand)
    key = s.rescale(x, form) if x.pending or x.scale > form.scale else x
    most = 1 << max(CELL_BITS - 1 - max(form.scale - key.scale, 0), 0)
    keys = np.arange(max(key.low, -max(most, 256)), min(key.high + 1, max(most, 256)))
    return _Rows(key, keys, np.ldexp(keys, -key.scale), x if interpolates else None)


def _floating_rows(s: Lowering, operand: Node) -> _Rows:
    """Spaced as floating-point numbers are: the key is an exponent followed by a fraction."""
    x = s.narrow(operand)
    if x.bits <= CELL_BITS:
        return _even_rows(s, operand)
    step, doublings = floating_step(s, x, _KEY_DIGITS)
    fraction = s.checked("div", [x, step], x.shape, Format(_KEY_DIGITS, 2 * _KEY_DIGITS + 2))
    octave = 1 << _KEY_DIGITS - 1
    signed = s.aligned(
        "sub", s.constant(octave), s.mul(s.less(x, s.constant(0)), s.constant(2 * octave))
    )
    exact = s.aligned("add", fraction, s.mul(doublings, signed))
    exact = s.rescale(exact, Format(_KEY_DIGITS, 2 * CELL_BITS))
    last = (x.bits - _KEY_DIGITS + 1) * octave
    keys = np.arange(-last, last + 1)
    exponents = np.maximum(abs(keys) // octave - 1, 0)
    arguments = np.ldexp(keys - np.sign(keys) * exponents * octave, exponents - x.scale)
    return _Rows(s.rescale(exact, Format(0, CELL_BITS)), keys, arguments, exact)


def _function(s: Lowering, node: Node) -> Tensor:
    (operand,) = node.inputs
    key, keys, arguments, between = (_floating_rows if node in s.steep else _even_rows)(s, operand)
    values = tabulate(node.attrs["body"], arguments)

    entry_bits = max(s.precision.most_bits, _ENTRY_BITS)
    roomy = fitting(s.precision.headroom * (s.ranges[node].peak or 1), entry_bits - 1)
    scale = min(s.format(node).scale, roomy.scale)
    # A power of two, so that a table's length tells no more about calibration than a scale does.
    reach = bits_above_point(_RESULT_HEADROOM * (s.ranges[node].peak or 1))
    limit = 2.0 ** min(reach, entry_bits - 2 - scale)
    needed = np.interp([s.ranges[operand].low, s.ranges[operand].high], arguments, keys)
    usable = _run_around(abs(values) <= limit, keys, needed)
    if usable is None:
        raise UnrepresentableError(
            node.name, "is too steep, or undefined, within its input's range"
        )
    first, values = int(keys[usable][0]), values[usable]
    slopes = np.ldexp(np.gradient(values), key.scale) if len(values) > 1 else np.zeros(1)
    result = _look_up(s, quantise(values, Format(scale, 64)), scale, key, first, slopes)
    if between is None or len(values) < 2:
        return result
    slope_form = fitting(abs(slopes).max(), min(s.precision.most_bits, _ENTRY_BITS))
    slope = s.lookup(s.constant(quantise(slopes, slope_form), slope_form.scale), key, first)
    return s.aligned("add", result, s.mul(slope, s.aligned("sub", between, key)))


def _look_up(
    s: Lowering, entries: Array, scale: int, key: Tensor, first: int, slopes: Array
) -> Tensor:
    """In two tables, if one entry cannot hold the digits."""
    if abs(entries).max() < 1 << _ENTRY_BITS - 1:
        return s.lookup(s.constant(entries, scale), key, first, slopes)
    high, low = np.divmod(entries, 1 << CELL_BITS)
    parts = s.constant(high, scale - CELL_BITS), s.constant(low, scale)
    return s.aligned("add", s.lookup(parts[0], key, first, slopes), s.lookup(parts[1], key, first))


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
    if not keep and s.precision.most_bits >= _ENTRY_BITS:
        return _interpolated_exponentials(s, x if not x.pending else s.narrow(operand), axis, gain)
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


def _interpolated_exponentials(s: Lowering, x: Tensor, axis: int, gain: float) -> Tensor:
    """exp(-g d) is exp(-g k) (1 - g (d - k)) to 24 bits, where k is d rounded to a table's row."""
    row_scale = 11 + bits_above_point(gain * (1 - 1e-6))
    shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    gap = s.aligned("sub", s.make("max", [x], shape, x.scale, (x.low, x.high), axis=axis), x)
    gap = s.aligned("minimum", gap, s.constant((1 << CELL_BITS) - 1, row_scale))
    key = s.rescale(gap, Format(row_scale, CELL_BITS + 1))
    exponents = np.ldexp(-gain * np.arange(1 << CELL_BITS), -row_scale)
    form = Format(_ENTRY_BITS - 2, _ENTRY_BITS)
    table = s.constant(quantise(np.exp(exponents), form), form.scale)
    rough = s.lookup(table, key, slopes=-gain * np.exp(exponents))
    rest = s.rescale(s.aligned("sub", gap, key), Format(row_scale + 14, CELL_BITS))
    small = fitting(gain, CELL_BITS).scale
    change = s.mul(rest, s.constant(round(math.ldexp(gain, small)), small))
    return s.rescale(s.mul(rough, s.aligned("sub", s.constant(1), change)), form)


RULES: dict[str, Callable[[Lowering, Node], Tensor]] = {
    "Function": _function,
    "Exponentials": _exponentials,
}
