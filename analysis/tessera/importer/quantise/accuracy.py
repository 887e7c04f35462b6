"""How far an output is from the original model's, column by column."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tessera.arrays import Array
from tessera.importer.floats.fuse import is_softmax
from tessera.importer.floats.graph import MOVES, Node, ordered

# Fewer values say little about how far a column moves, and fewer than 3 about how large it is.
_LEAST_FOR_SPREAD = 8
_LEAST_FOR_SIZE = 3
# Probabilities are read against the greatest, however small some are.
_LEAST_CHANCE = 1e-6
_LEAST_OF_MANY_CHANCES = 1e-3
_MANY_COLUMNS = 16
# Weight decay leaves some features of a wide embedding at almost nothing.
_EMBEDDING_COLUMNS = 128
_DEAD = 1e-4
_NOTHING = 1e-30
_MIXING = {*MOVES, "Add", "Sub", "Mul", "Div", "ReduceSum"}


@dataclass(frozen=True)
class Error:
    """Of one output. For integers, each measure is the share that differ."""

    relative: float  # in the worst column: the root mean square, over that column's spread
    overall: float  # the same over the whole tensor
    columns: list[float]  # for each place on the last axis
    greatest: float
    same_top_class: float | None


def _column_axes(values: Array) -> Iterator[tuple[int, ...]]:
    """What to pool for a column of the last long axis, and for a channel of the first."""
    long_axes = [axis for axis, size in enumerate(values.shape) if axis and size > 1]
    for kept in dict.fromkeys([*long_axes[-1:], *long_axes[:1]] or [-1]):
        yield tuple(axis for axis in range(values.ndim) if axis != kept)


def _root_mean_square(values: Array, axes: tuple[int, ...] | None = None) -> Array:
    return np.atleast_1d(np.sqrt(np.mean(values**2, axes)))


class Yardstick:
    """The sizes against which the errors of one output count."""

    def __init__(self, node: Node, reference: Array) -> None:
        values = reference.astype(np.float64)
        # The original's own rounding hides any finer movement.
        self._noise = (
            100 * float(np.finfo(reference.dtype).eps) if reference.dtype.kind == "f" else 0
        )
        # An offset that all values share would hide the error.
        spread = max(values.std(), self._noise * abs(values.mean())) * (
            values.size > _LEAST_FOR_SPREAD
        )
        self.overall = float(spread or _root_mean_square(values)[0] or 1)
        are_chances = _gives_chances(node) and values.min() >= 0 and values.max() <= 1.001
        least = _LEAST_CHANCE if node.size < _MANY_COLUMNS else _LEAST_OF_MANY_CHANCES
        least *= values.max() * are_chances
        self.columns = [
            np.maximum(self._sizes(values, axes), least) for axes in _column_axes(values)
        ]

    @property
    def finest(self) -> float:
        return float(min(sizes.min() for sizes in self.columns))

    def _sizes(self, values: Array, axes: tuple[int, ...]) -> Array:
        count = math.prod(values.shape[axis] for axis in axes)
        sizes = _root_mean_square(values, axes)
        if count < _LEAST_FOR_SIZE:
            return np.full(sizes.shape, self.overall)
        if count >= _LEAST_FOR_SPREAD:
            spreads = np.atleast_1d(values.std(axes))
            sizes = np.where(
                np.ptp(values, axes) > 0, np.maximum(spreads, self._noise * sizes), sizes
            )
        usual = np.median(sizes[sizes > 0]) if sizes.any() else self.overall
        # Among a layer's many features, one that seldom fires has no scale of its own.
        is_idle = (np.mean(values == 0, axes) > 0.5) & (sizes.size >= _MANY_COLUMNS)
        is_dead = sizes <= (usual * _DEAD if sizes.size >= _EMBEDDING_COLUMNS else _NOTHING)
        return np.where(is_idle | is_dead, np.maximum(sizes, usual), sizes)

    def error(self, found: Array, reference: Array) -> Error:
        expected = reference.astype(np.float64)
        gaps = np.asarray(found - expected, np.float64)
        pooled = zip(_column_axes(gaps), self.columns, strict=True)
        shares = [_root_mean_square(gaps, axes) / sizes for axes, sizes in pooled]
        has_classes = expected.ndim > 1 and expected.shape[-1] > 1
        return Error(
            relative=float(max(share.max() for share in shares)),
            overall=float(_root_mean_square(gaps)[0] / self.overall),
            columns=shares[0].tolist(),
            greatest=float(abs(gaps).max()),
            same_top_class=float(np.mean(found.argmax(-1) == expected.argmax(-1)))
            if has_classes
            else None,
        )


def error_of_integers(found: Array, reference: Array) -> Error:
    gaps = abs(found.astype(np.longdouble) - reference)
    shares = [np.atleast_1d(np.mean(gaps != 0, axes)) for axes in _column_axes(gaps)]
    worst = float(max(share.max() for share in shares))
    return Error(worst, float(np.mean(gaps != 0)), shares[0].tolist(), float(gaps.max()), None)


def _gives_chances(output: Node) -> bool:
    def is_chance(node: Node) -> bool:
        return is_softmax(node) or (node.op == "Function" and node.attrs["body"].op == "Sigmoid")

    return any(
        map(is_chance, ordered([output], skip=lambda n: not (is_chance(n) or n.op in _MIXING)))
    )
