"""Fixed-point formats that hold a given magnitude, and rounding to them."""

import math

import numpy as np

from tessera.arrays import Array
from tessera.importer.quantise.integer import Format


def bits_above_point(magnitude: float) -> int:
    """The least n with magnitude < 2^n."""
    return math.frexp(magnitude)[1]


def fitting(magnitude: float, bits: int) -> Format:
    """The finest format of `bits` bits that holds `magnitude`, also once it is rounded up."""
    return Format(bits - 1 - bits_above_point(magnitude * (1 + 2.0 ** (1 - bits))), bits)


def holding(magnitude: float, scale: int) -> Format:
    """The narrowest format at `scale` that holds `magnitude`."""
    return Format(scale, max(round(math.ldexp(float(magnitude), scale)).bit_length(), 1) + 1)


def quantise(values: Array, form: Format) -> Array:
    # Scaling by a power of two is exact, so float32 weights need no wider copy.
    integers: Array = np.rint(np.ldexp(values, form.scale))
    return integers.astype(np.min_scalar_type(-(1 << form.bits - 1)))
