"""Measures every tensor of the float graph on the calibration samples."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tessera import progress
from tessera.arrays import Array, count_samples
from tessera.errors import InputError
from tessera.importer.floats.graph import Graph, Node
from tessera.importer.floats.runtime import chunks, run

_PROBES = 128
PROBED_SAMPLES = 256
_TYPICAL_QUANTILE = 0.75
# The greatest of a handful of values says little about the next.
_FEW_VALUES = 32
_DOUBT = 8
_MOST_WHOLE_ELEMENTS = 4096
_SINGLE = np.finfo(np.float32)


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    typical: float  # a magnitude that outliers and zeros do not move
    probes: Array  # its values at `probe_positions`, sample after sample
    doubt: float = 1  # how much greater or smaller than seen its values may well be
    finest: float = 0  # how far its narrowest column or channel moves; 0 if none does
    whole: bool = False  # every value that was seen is a whole number
    room: float = 0  # a magnitude to count as seen, since the model can reach it

    @property
    def peak(self) -> float:
        return max(max(-self.low, self.high) * self.doubt, self.room)


def range_of(
    values: Array, low: float, high: float, doubt: float = 1, finest: float = 0, whole: bool = False
) -> Range:
    """`values` are a fair sample of a tensor that spans [low, high]."""
    sizes = abs(values[values != 0])
    typical = np.quantile(sizes, _TYPICAL_QUANTILE) if sizes.size else max(-low, high)
    return Range(float(low), float(high), float(typical) / doubt, values, doubt, finest, whole)


def probe_positions(size: int) -> Array:
    """A few places in a flattened tensor, in step with none of its axes."""
    golden_ratio = (1 + 5**0.5) / 2
    return (np.arange(_PROBES) * golden_ratio % 1 * size).astype(np.int64)


class _Seen:
    """One tensor's extremes, for each place on its first and on its last long axis."""

    def __init__(self, node: Node) -> None:
        long_axes = [axis for axis, size in enumerate(node.shape, 1) if size > 1]
        everything = range(len(node.shape) + 1)
        kept = {*long_axes[:1], *long_axes[-1:]} or {-1}
        self._pooled = [tuple(other for other in everything if other != axis) for axis in kept]
        self._size = node.size
        self.lows, self.highs = np.array(np.inf), np.array(-np.inf)
        self.whole = node.op == "Input" or node.size <= _MOST_WHOLE_ELEMENTS
        self._probes: list[Array] = []

    def add(self, value: Array, stride: int) -> None:
        self.lows = np.minimum(self.lows, np.hstack([value.min(axes) for axes in self._pooled]))
        self.highs = np.maximum(self.highs, np.hstack([value.max(axes) for axes in self._pooled]))
        self.whole = self.whole and bool(np.all(value == np.rint(value)))
        if stride:
            rows = value[::stride].reshape(-1, self._size)
            self._probes.append(rows[:, probe_positions(self._size)].astype(np.float32).ravel())

    def range(self, count: int) -> Range:
        # What is too small for single precision is zero in the model too.
        low, high = (x * (abs(x) >= _SINGLE.tiny) for x in (self.lows.min(), self.highs.max()))
        moves = self.highs - self.lows
        finest = float(moves[moves >= _SINGLE.tiny].min(initial=high - low))
        doubt = _DOUBT if self._size * count < _FEW_VALUES else 1
        return range_of(np.hstack(self._probes), low, high, doubt, finest, self.whole)


class Calibration:
    """Takes samples in several goes, so that ranges can be tried on those that come later."""

    def __init__(self, graph: Graph, total: int) -> None:
        self._graph, self._total, self._count = graph, total, 0
        self._seen = {node: _Seen(node) for node in graph.nodes() if node.op != "Constant"}

    def add(self, samples: Mapping[str, Array], rows: Array) -> None:
        stride, first = -(-self._total // PROBED_SAMPLES), 0
        for chunk in chunks(self._graph, {name: x[rows] for name, x in samples.items()}):
            count = count_samples(chunk)
            probed = -first % stride < count
            for node, value in run(self._graph, chunk):
                if seen := self._seen.get(node):
                    seen.add(value, stride * probed)
                    if not max(-seen.lows.min(), seen.highs.max()) <= _SINGLE.max:
                        raise _unusable(node, value, rows[first:])
            first += count
            self._count += count
            progress.report("calibrating", self._count, self._total)

    def ranges(self) -> dict[Node, Range]:
        return {node: seen.range(self._count) for node, seen in self._seen.items()}


def _unusable(node: Node, value: Array, rows: Array) -> InputError:
    sample = rows[np.argmin((abs(value) <= _SINGLE.max).reshape(len(value), -1).all(axis=1))]
    if node.op == "Index":
        return InputError(
            f"node '{node.name}' has the places 0 to {node.attrs['count'] - 1}, but calibration "
            f"sample {sample} asks for another"
        )
    return InputError(
        f"node '{node.name}' gives NaN or infinity on calibration sample {sample}, which fixed "
        "point cannot hold"
    )
