"""Spreads NumPy's work over the cores, in tasks that never wait for one another.

The threads of BLAS do wait, by spinning, and so stall whenever the engine takes a core from one of
them. Hold BLAS to one thread, and multiply with `times_transposed`.
"""

import itertools
import math
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

from tessera.arrays import Array

S = TypeVar("S")
T = TypeVar("T")

# A block's temporaries stay in the cache, and its work far outweighs taking the interpreter's lock.
_BLOCK_ELEMENTS = 1 << 19
_TILE_ROWS, _TILE_COLUMNS = 512, 1024  # of a product; BLAS spends a few percent on packing them
_POOL = ThreadPoolExecutor(len(os.sched_getaffinity(0)))


def for_each(items: Iterable[S], work: Callable[[S], T]) -> list[T]:
    return list(_POOL.map(work, items))


def runs(count: int, length: int) -> list[slice]:
    return [slice(start, min(start + length, count)) for start in range(0, count, length)]


def for_blocks(shape: tuple[int, ...], work: Callable[[slice], T]) -> list[T]:
    """Calls `work` on slices that cover the first axis."""
    blocks = runs(shape[0], max(_BLOCK_ELEMENTS // math.prod(shape[1:]), 1))
    return [work(blocks[0])] if len(blocks) == 1 else for_each(blocks, work)


def by_rows(shape: tuple[int, ...], dtype: DTypeLike, rows: Callable[[slice], Array]) -> Array:
    """The array whose every block of rows is what `rows` gives for it."""
    result = np.empty(shape, dtype)
    for_blocks(shape, lambda block: np.copyto(result[block], rows(block), casting="unsafe"))
    return result


def times_transposed(x: Array, matrix: Array) -> Array:
    result = np.empty((len(x), len(matrix)), np.result_type(x, matrix))
    tiles = itertools.product(runs(len(x), _TILE_ROWS), runs(len(matrix), _TILE_COLUMNS))
    for_each(tiles, lambda tile: np.matmul(x[tile[0]], matrix[tile[1]].T, out=result[tile]))
    return result


def peak_of(values: Array) -> float:
    """The greatest magnitude, or NaN if there is one."""
    peaks = for_blocks(values.shape, lambda block: np.abs(values[block]).max())
    return float(np.max(peaks))
