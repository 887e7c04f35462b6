"""Compares an integer model with ONNX Runtime's run of the original."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from tessera.arrays import Array, count_samples
from tessera.importer.floats.decisions import inexact_decisions
from tessera.importer.floats.runtime import evaluate
from tessera.importer.onnx.model import FloatModel
from tessera.importer.quantise import engine
from tessera.importer.quantise.accuracy import Error, Yardstick, error_of_integers
from tessera.importer.quantise.integer import IntegerModel, UnrepresentableError

# About what the order of a long sum changes in single precision. A decision that flips when its
# operand moves this much is a tie, which two correct runs of the original may break differently.
_TIE = 2.0**-17
# An 8-bit model rounds at every layer, and one broken tie then spreads. An error of up to this many
# times what that does to the original is the original's own.
_OWN_NOISE = 2
# Votes can tie often. Where more than this share is unstable, the numbers are merely too fine.
_MOST_TIES = 0.25


@dataclass(frozen=True)
class Outcome:
    rows: Array  # the samples that the model takes
    refused: int  # how many others go past its ranges
    found: Mapping[str, Array]
    reference: Mapping[str, Array]
    errors: Mapping[str, Error]
    excess: float = 0  # the greatest error that ties do not explain; infinite for an integer
    worst: str = ""  # the output that has it

    @property
    def count(self) -> int:
        return len(self.rows)


class Comparison:
    def __init__(self, source: FloatModel, parts: Sequence[Mapping[str, Array]]) -> None:
        self._graph, self._parts = source.graph, parts
        self._references = [source.reference(part) for part in parts]
        # No tie excuses the whole part of a computed number.
        self._decisions = {
            node for node in inexact_decisions(source.graph) if node.op not in ("Floor", "FloorDiv")
        }
        self._nudged = cache(self._run_with_ties_broken)
        self.yardsticks = {}
        for name, node in source.graph.outputs.items():
            values = np.concatenate([reference[name] for reference in self._references])
            if not np.isfinite(values).all():
                raise UnrepresentableError(node.name, "gives NaN or infinity in ONNX Runtime")
            self.yardsticks[name] = Yardstick(node, values)

    def outcome(self, model: IntegerModel, part: int, *, all_must_fit: bool) -> Outcome:
        samples = self._parts[part]
        everything = np.arange(count_samples(samples))
        with engine.loaded(model) as ready:
            runs = (
                [(everything, ready.outputs(samples))]
                if all_must_fit
                else _fitting(ready, samples, everything)
            )
        if not runs:
            return Outcome(everything[:0], len(everything), {}, {}, {})
        rows = np.concatenate([rows for rows, _ in runs])
        found = {name: np.concatenate([run[name] for _, run in runs]) for name in model.outputs}
        reference = {name: values[rows] for name, values in self._references[part].items()}
        errors = {name: self._error(name, found[name], reference[name]) for name in found}
        excess = {name: self._excess(name, part, rows, found[name], errors[name]) for name in found}
        worst = max(excess, key=excess.__getitem__)
        refused = len(everything) - len(rows)
        return Outcome(rows, refused, found, reference, errors, excess[worst], worst)

    def _error(self, name: str, found: Array, reference: Array) -> Error:
        if self._graph.outputs[name].integer:
            return error_of_integers(found, reference)
        return self.yardsticks[name].error(found, reference)

    def _excess(self, name: str, part: int, rows: Array, found: Array, error: Error) -> float:
        is_whole = self._graph.outputs[name].integer
        plain = math.inf if is_whole and error.relative else error.relative
        if not self._decisions or plain < _TIE**0.5:
            return plain
        up, down = (run[name][rows] for run in self._nudged(part))
        own = self._error(name, up, down)
        if not is_whole:
            return max(error.relative - _OWN_NOISE * own.relative, 0)
        if sum(node.op == "Round" for node in self._decisions) > 1:
            return 0 if error.overall <= _OWN_NOISE * own.overall else math.inf
        is_wrong = (found != self._references[part][name][rows]) & (up == down)
        return math.inf if is_wrong.any() or own.overall > _MOST_TIES else 0

    def _run_with_ties_broken(self, part: int) -> list[dict[str, Array]]:
        graph = self._graph
        ends = list(graph.outputs.values())
        runs = (
            evaluate(graph, ends, self._parts[part], self._decisions, by) for by in (_TIE, -_TIE)
        )
        return [dict(zip(graph.outputs, run, strict=True)) for run in runs]


def _fitting(
    model: engine.Loaded, samples: Mapping[str, Array], rows: Array
) -> list[tuple[Array, dict[str, Array]]]:
    """The outputs for those of `rows` that the engine does not refuse."""
    try:
        return [(rows, model.outputs({name: x[rows] for name, x in samples.items()}))]
    except UnrepresentableError:
        halves = np.array_split(rows, 2) if len(rows) > 1 else []
        return [run for half in halves for run in _fitting(model, samples, half)]
