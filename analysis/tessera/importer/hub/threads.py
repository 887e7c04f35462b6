"""NumPy runs all but matrix products on one core. This spreads blocks of rows over the others."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

from tessera.arrays import Array

T = TypeVar("T")

# A block's temporaries stay in the cache, and its work far outweighs taking the interpreter's lock.
_BLOCK_ELEMENTS = 1 << 19
_POOL = ThreadPoolExecutor(len(os.sched_getaffinity(0)))


def for_blocks(shape: tuple[int, ...], work: Callable[[slice], T]) -> list[T]:
    """Calls `work` on slices that cover the first axis."""
    step = max(_BLOCK_ELEMENTS // math.prod(shape[1:]), 1)
    blocks = [slice(start, min(start + step, shape[0])) for start in range(0, shape[0], step)]
    return [work(blocks[0])] if len(blocks) == 1 else list(_POOL.map(work, blocks))


def by_rows(shape: tuple[int, ...], dtype: DTypeLike, rows: Callable[[slice], Array]) -> Array:
    """The array whose every block of rows is what `rows` gives for it."""
    result = np.empty(shape, dtype)
    for_blocks(shape, lambda block: np.copyto(result[block], rows(block), casting="unsafe"))
    return result


def peak_of(values: Array) -> float:
    """The greatest magnitude, or NaN if there is one."""
    peaks = for_blocks(values.shape, lambda block: np.abs(values[block]).max())
    return float(np.max(peaks))
