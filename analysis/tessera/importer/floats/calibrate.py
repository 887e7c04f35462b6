"""Measures every tensor of the float graph on the calibration samples."""

import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tessera.arrays import Array, count_samples
from tessera.errors import InputError
from tessera.importer.floats.graph import Graph, Node
from tessera.importer.floats.runtime import Program, each_sample

_PROBES = 128
PROBED_SAMPLES = 256
_TYPICAL_QUANTILE = 0.75
# The greatest of a handful of values says little about the next.
_FEW_VALUES = 32
_DOUBT = 8
_PROGRESS_SECONDS = 10


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    typical: float  # a magnitude that outliers and zeros do not move
    probes: Array  # its values at `probe_positions`, sample after sample
    doubt: float = 1  # how much greater or smaller than seen its values may well be

    @property
    def peak(self) -> float:
        return max(-self.low, self.high) * self.doubt


def range_of(values: Array, low: float, high: float, doubt: float = 1) -> Range:
    """`values` are a fair sample of a tensor that spans [low, high]."""
    sizes = abs(values[values != 0])
    typical = np.quantile(sizes, _TYPICAL_QUANTILE) if sizes.size else max(-low, high)
    return Range(float(low), float(high), float(typical) / doubt, values, doubt)


def probe_positions(size: int) -> Array:
    """A few places in a flattened tensor, in step with none of its axes."""
    golden_ratio = (1 + 5**0.5) / 2
    return (np.arange(_PROBES) * golden_ratio % 1 * size).astype(np.int64)


def calibrate(graph: Graph, samples: Mapping[str, Array]) -> dict[Node, Range]:
    nodes = [node for node in graph.nodes() if node.op != "Constant"]
    program = Program(graph.nodes())
    rows = program.emit("Concat", *(_summary(program, node) for node in nodes), axis=0)
    low, high = np.full(len(nodes), np.inf), np.full(len(nodes), -np.inf)
    count = count_samples(samples)
    stride, reported = -(-count // PROBED_SAMPLES), time.monotonic()
    embeddings = {node: nodes.index(node.inputs[1]) for node in nodes if node.op == "Embed"}
    probes = []
    for number, (flat,) in enumerate(program.run([rows], each_sample(graph, samples))):
        table = flat.reshape(len(nodes), -1)
        _check(nodes, table, embeddings, number)
        low, high = np.minimum(low, table[:, 0]), np.maximum(high, table[:, 1])
        if number % stride == 0:
            probes.append(table[:, 3:])
        if time.monotonic() > reported + _PROGRESS_SECONDS:
            print(f"calibrating: {number + 1} of {count} samples", file=sys.stderr)
            reported = time.monotonic()
    doubts = [_DOUBT if node.size * count < _FEW_VALUES else 1 for node in nodes]
    return dict(zip(nodes, map(range_of, np.hstack(probes), low, high, doubts), strict=True))


def _check(nodes: list[Node], table: Array, embeddings: dict[Node, int], sample: int) -> None:
    """`embeddings` gives the row of `table` that sums up each one's index."""
    finite = np.isfinite(table).all(axis=1)
    if not finite.all():
        raise InputError(
            f"node '{nodes[np.argmin(finite)].name}' gives NaN or infinity on calibration "
            f"sample {sample}, which fixed point cannot hold"
        )
    for node, row in embeddings.items():
        count, (low, high) = node.inputs[0].shape[0], table[row, :2]
        if low < 0 or high >= count:
            raise InputError(
                f"node '{node.name}' has the rows 0 to {count - 1}, but calibration sample "
                f"{sample} asks for row {low if low < 0 else high:.0f}"
            )


def _summary(program: Program, node: Node) -> str:
    """The least, the greatest, the mean (which alone is sure to show a NaN), and the probes."""
    flat = program.emit("Reshape", program.tensors[node], np.array([-1]))
    ends = [program.emit(op, flat) for op in ("ReduceMin", "ReduceMax", "ReduceMean")]
    probes = program.emit("Gather", flat, probe_positions(node.size))
    return program.emit("Concat", *ends, probes, axis=0)
