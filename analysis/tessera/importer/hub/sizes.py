"""Chooses scales and widths. Proving time follows the range-checked digits of 22 bits."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from tessera.importer.quantise.integer import Format

DIGIT_BITS = 22
WEIGHT_BITS = 16
# Every tensor has room for 4 times the power of two above its calibrated peak.
HEADROOM_BITS = 2
# Bits below a tensor's typical magnitude: those that it gets if they are free, and the fewest.
_WANTED_BITS, _LEAST_BITS = 10, 7
_SHORT_BITS = 16


class Size(NamedTuple):
    """The exponents of the powers of two just above a tensor's greatest and typical magnitudes.

    The graph is public, and it depends on the weights and on the calibration through these alone.
    """

    peak: int
    typical: int


Sizes: TypeAlias = Mapping[str, Size]


def weight_format(size: Size) -> Format:
    return Format(WEIGHT_BITS - 1 - size.peak, WEIGHT_BITS)


def filling(size: Size, bits: int) -> Format:
    """The finest format of that width which leaves the headroom."""
    return Format(bits - 1 - HEADROOM_BITS - size.peak, bits)


def activation_format(size: Size, *widths: int) -> Format:
    """Of at most the first of `widths` that resolves typical values, or else the last."""
    above = 1 + HEADROOM_BITS + size.peak - size.typical
    most = next((bits for bits in widths if bits >= above + _LEAST_BITS), widths[-1])
    bits = min(above + _WANTED_BITS, most)
    return Format(filling(size, bits).scale, max(bits, min(_SHORT_BITS, most)))
