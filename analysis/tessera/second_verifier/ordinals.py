"""The integers that stand for a `float32` input (operators.md, Sources and outputs)."""

import numpy as np
from numpy.typing import ArrayLike

from .errors import require


def nearest_float32(numbers: ArrayLike) -> np.ndarray:
    with np.errstate(over="ignore"):
        nearest = np.ravel(numbers).astype(np.float32)
    require(np.isfinite(nearest).all(), "a value is no finite float32")
    return nearest


def ordinals(numbers: ArrayLike) -> list[int]:
    encodings = nearest_float32(numbers).view(np.int32).tolist()
    return [-(bits & 2**31 - 1) if bits < 0 else bits for bits in encodings]
