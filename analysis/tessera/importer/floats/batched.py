"""NumPy on tensors that have a first axis of samples, which has size 1 for what is constant."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tessera.arrays import Array

EXACT_FLOAT64 = 2.0**53


def ranked(value: Array, rank: int) -> Array:
    """With `rank` axes after the sample axis, for broadcasting."""
    return value.reshape(len(value), *(1,) * (rank + 1 - value.ndim), *value.shape[1:])


def real(value: Array) -> Array:
    """In float64, or in long double, which holds every int64, where float64 would round."""
    if value.dtype.kind in "iu" and value.itemsize == 8 and passes_float64(value):
        return value.astype(np.longdouble)
    return value if value.dtype == np.longdouble else value.astype(np.float64, copy=False)


def passes_float64(value: Array) -> bool:
    return bool(value.size and max(float(value.max()), -float(value.min())) >= EXACT_FLOAT64)


def concatenate(parts: Sequence[Array], axis: int) -> Array:
    count = max(map(len, parts))
    return np.concatenate([np.broadcast_to(x, (count, *x.shape[1:])) for x in parts], axis + 1)


def windows(
    x: Array,
    kernel: Sequence[int],
    strides: Sequence[int],
    pads: Sequence[int],
    dilations: Sequence[int],
    fill: float = 0,
) -> Array:
    """[..., *space] as [..., *places, *kernel]."""
    rank = len(kernel)
    lead = x.ndim - rank
    widths = [(0, 0)] * lead + list(zip(pads[:rank], pads[rank:], strict=True))
    reach = [(size - 1) * gap + 1 for size, gap in zip(kernel, dilations, strict=True)]
    padded = np.pad(x, widths, constant_values=fill)
    every = sliding_window_view(padded, reach, range(lead, x.ndim))  # type: ignore[call-overload]
    chosen: Array = every[(..., *(slice(None, None, step) for step in (*strides, *dilations)))]
    return chosen


def convolve(x: Array, w: Array, groups: int, **window: Sequence[int]) -> Array:
    """Of [samples, batch, channels, *space], as [samples, batch, groups, channels, places]."""
    kernel = w.shape[3:]
    rank, terms = len(kernel), math.prod(w.shape[2:])
    taps = windows(x, kernel, window["strides"], window["pads"], window["dilations"])
    taps = np.moveaxis(taps, range(-rank, 0), range(3, 3 + rank))
    columns = taps.reshape(*x.shape[:2], groups, terms, -1)
    product: Array = w.reshape(len(w), 1, groups, -1, terms) @ columns
    return product
