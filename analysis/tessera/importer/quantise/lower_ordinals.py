"""Turns the ordinals of a float32 input into fixed point, for what computes with its values."""

from collections.abc import Sequence

import numpy as np

from tessera.importer.quantise.integer import Format, Tensor
from tessera.importer.quantise.state import Lowering

_FRACTION_BITS = 23
_EXPONENTS = np.arange(256)
_LG_LEAST_SINGLE = -149
# A shift of 25 bits to the right leaves less than a half, and one to the left fits no input.
_MOST_SHIFT = 25


def fixed_point(s: Lowering, ordinals: Tensor, form: Format, by: Sequence[int] = (0,)) -> Tensor:
    """Column i is also doubled by[i] times. A value between two steps goes to the odd one. It so
    stays on its own side of every even step, and a whole part is right for the least float32."""
    size = s.aligned("maximum", ordinals, s.mul(ordinals, s.constant(-1)))
    exponent = _floor(s, s.mul(size, s.constant(1, _FRACTION_BITS)), 9)
    # The number is mantissa * 2^(doublings - 149). Subnormal ones share the first exponent.
    doublings = np.maximum(_EXPONENTS - 1, 0)
    base = s.lookup(s.constant(doublings, -_FRACTION_BITS), exponent)
    sign = s.aligned("sub", s.constant(1), s.mul(s.less(ordinals, s.constant(0)), s.constant(2)))
    mantissa = s.rescale(s.aligned("sub", ordinals, s.mul(sign, base)), Format(0, 25))
    if any(by):
        exponent = s.aligned(
            "add", s.lookup(s.constant(doublings), exponent), s.constant(np.array(by))
        )
        doublings = np.arange(len(_EXPONENTS) + max(by))
    shifts = np.clip(doublings + _LG_LEAST_SINGLE + form.scale, -_MOST_SHIFT, _MOST_SHIFT)
    down = s.constant(1 << _MOST_SHIFT + np.minimum(shifts, 0), _MOST_SHIFT + 1)
    half = s.mul(mantissa, s.lookup(down, exponent))
    odd = s.aligned("sub", _floor(s, half, 25), _floor(s, s.mul(half, s.constant(-1)), 25))
    up = s.constant(1 << np.maximum(shifts, 0), form.scale)
    value = s.mul(odd, s.lookup(up, exponent))
    return s.checked("rescale", [value], value.shape, form)


def _floor(s: Lowering, x: Tensor, bits: int) -> Tensor:
    return s.rescale(s.aligned("sub", x, s.constant(1, 1)), Format(0, bits))
