"""Finds the cheapest precision at which the integer model agrees with ONNX Runtime."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from tessera import progress
from tessera.arrays import Array, count_samples
from tessera.importer.floats.calibrate import Calibration, Range, probe_positions
from tessera.importer.floats.decisions import inexact_decisions
from tessera.importer.floats.graph import Graph, Node
from tessera.importer.floats.runtime import evaluate, run
from tessera.importer.onnx.model import FloatModel
from tessera.importer.quantise import engine
from tessera.importer.quantise.accuracy import Error, Yardstick
from tessera.importer.quantise.comparison import Comparison, Outcome
from tessera.importer.quantise.demands import with_bounds
from tessera.importer.quantise.integer import IntegerModel, Tensor, UnrepresentableError
from tessera.importer.quantise.lower import lower
from tessera.importer.quantise.precision import PRECISIONS, Precision
from tessera.importer.quantise.probes import probed

# Rounding errors add up like a random walk; an error far above that means a lost signal.
_ERROR_A_ROUNDING = 0.002
_MOST_WANTED_ERROR = 0.03
# More bits cost a small model little, so more is asked of it.
_SMALL_MODEL = 2**22
_TINY_MODEL = 2**17
_WANTED_OF_A_SMALL_MODEL = 0.01
_MOST_ERROR = 0.05
# A comparison takes as many samples as fit these, and at least one.
_MOST_PRODUCTS = 2**34
_MOST_ELEMENTS = 2**23
_MOST_SAMPLES = 1024
_LEAST_TO_HOLD_OUT = 8
_HELD_OUT_SHARE = 4


@dataclass(frozen=True)
class Result:
    model: IntegerModel
    tensors: Mapping[Node, Tensor]
    precision: Precision
    ranges: Mapping[Node, Range]
    yardsticks: Mapping[str, Yardstick]
    outcome: Outcome  # on samples that did not set the ranges, if there are any
    measured_on: str
    errors: Mapping[str, Error]


@dataclass(frozen=True)
class _Attempt:
    precision: Precision
    model: IntegerModel
    tensors: Mapping[Node, Tensor]
    outcomes: list[Outcome]  # on calibration samples, and then on others

    @property
    def error(self) -> float:
        return max(outcome.excess for outcome in self.outcomes)


def quantise_model(
    source: FloatModel, validation: Mapping[str, Array] | None, *, training: bool
) -> Result:
    """Its outputs are exact. Raises UnrepresentableError if no precision is faithful."""
    graph, count = source.graph, source.sample_count
    affordable = _affordable_samples(graph)
    holds_out = validation is None and count >= _LEAST_TO_HOLD_OUT
    held = _spread(count, min(count // _HELD_OUT_SHARE, affordable) * holds_out)
    kept = np.setdiff1d(np.arange(count), held)
    calibration = Calibration(graph, count)
    calibration.add(source.samples, kept)
    trial_ranges = ranges = calibration.ranges()
    parts = [_rows(source.samples, kept[_spread(len(kept), affordable)])]
    if holds_out:
        calibration.add(source.samples, held)
        ranges = calibration.ranges()
        parts.append(_rows(source.samples, held))
    elif validation:
        parts.append(_rows(validation, _spread(count_samples(validation), 4 * affordable)))
    progress.report("running the original")
    comparison = Comparison(source, parts)

    def attempt(precision: Precision) -> _Attempt:
        model, tensors = lower(graph, ranges, precision)
        outcomes = [comparison.outcome(model, 0, all_must_fit=True)]
        if parts[1:]:
            trial = lower(graph, trial_ranges, precision)[0] if holds_out else model
            outcomes.append(comparison.outcome(trial, 1, all_must_fit=False))
        return _Attempt(precision, model, tensors, outcomes)

    best, failure = None, None
    for number, precision in enumerate(_precisions(graph, training=training), 1):
        progress.report(f"trying precision {number} of at most {len(PRECISIONS)}")
        try:
            tried = attempt(precision)
            # More bits are not worth their cost unless they help.
            if (
                best
                and tried.error >= best.error / 2
                and not tried.error <= _MOST_ERROR < best.error
            ):
                continue
            if reason := engine.objection(tried.model, training=precision.training):
                raise UnrepresentableError("", f"the engine cannot prove it: {reason}")
        except UnrepresentableError as error:
            failure = error
            continue
        best = tried
        if best.error <= _wanted_error(graph, best.model):
            break
    if best is None:
        raise failure or AssertionError
    if best.error > _MOST_ERROR:
        raise _blame(graph, best, parts)
    is_unseen = len(best.outcomes) > 1 and best.outcomes[1].count > 0
    outcome = best.outcomes[is_unseen]
    kind = ("held-out calibration" if holds_out else "validation") if is_unseen else "calibration"
    outcome = replace(outcome, refused=best.outcomes[-1].refused)
    yardsticks = comparison.yardsticks
    return Result(
        best.model,
        best.tensors,
        best.precision,
        with_bounds(graph, ranges),
        yardsticks,
        outcome,
        f"{kind} samples",
        outcome.errors,
    )


def _weights(graph: Graph) -> int:
    return sum(node.size for node in graph.nodes() if node.op == "Constant")


def _precisions(graph: Graph, *, training: bool) -> Iterator[Precision]:
    """A model that decides on what it computes starts higher, so that it is seldom near a tie."""
    size = _weights(graph) + sum(node.size for node in graph.nodes()) // 16
    first = (size < _SMALL_MODEL) + (size < _TINY_MODEL) if inexact_decisions(graph) else 0
    for level in (*PRECISIONS[first:], *reversed(PRECISIONS[:first])):
        yield replace(level, training=True) if training and not level.by_column else level


def _wanted_error(graph: Graph, model: IntegerModel) -> float:
    rounded = ("input", "weight", "rescale", "relu", "div", "lookup")
    count = sum(tensor.op in rounded for tensor in model.tensors())
    if _weights(graph) < _SMALL_MODEL:
        return _WANTED_OF_A_SMALL_MODEL
    return min(
        max(_ERROR_A_ROUNDING * math.sqrt(count), _WANTED_OF_A_SMALL_MODEL), _MOST_WANTED_ERROR
    )


def _affordable_samples(graph: Graph) -> int:
    nodes = [node for node in graph.nodes() if node.op != "Constant"]
    layers = [node for node in nodes if node.op in ("Linear", "Conv")]
    products = sum(node.size * math.prod(node.inputs[1].shape[1:]) for node in layers)
    largest = max(node.size * (32 if node.op in ("Trees", "Rounded") else 1) for node in nodes)
    total = sum(node.size for node in nodes) // 16
    most = min(_MOST_PRODUCTS // (products or 1), _MOST_ELEMENTS // max(largest, total))
    return min(max(most, 1), _MOST_SAMPLES)


def _spread(count: int, most: int) -> Array:
    """Rows from all over an array, which may be sorted."""
    chosen = min(count, most)
    return (2 * np.arange(chosen) + 1) * count // max(2 * chosen, 1)


def _rows(samples: Mapping[str, Array], rows: Array) -> dict[str, Array]:
    return {name: array[rows] for name, array in samples.items()}


def _blame(graph: Graph, best: _Attempt, parts: list[dict[str, Array]]) -> UnrepresentableError:
    """Names the first node that has most of the outputs' error."""
    part = int(np.argmax([outcome.excess for outcome in best.outcomes]))
    outcome, samples = best.outcomes[part], _rows(parts[part], best.outcomes[part].rows)

    def probes(value: Array) -> Array:
        flat = value.reshape(len(value), -1)
        return flat[:, probe_positions(flat.shape[1])].astype(np.float64)

    expected = {node: probes(value) for node, value in run(graph, samples) if node in best.tensors}
    culprit, name = graph.outputs[outcome.worst], outcome.worst
    (unrounded,), error = evaluate(graph, [culprit], samples), outcome.errors[name]
    if abs(unrounded - outcome.found[name]).max() < error.greatest / 100:
        return UnrepresentableError(
            culprit.name,
            f"differs by up to {error.greatest:.3g} from ONNX Runtime even in double precision, so "
            "it rests on floating point's rounding, or on a form that the standard leaves open",
        )
    nodes = {tensor: node for node, tensor in best.tensors.items()}
    peaks = {tensor: abs(expected[node]).max() for tensor, node in nodes.items()}
    for tensor, value in probed(best.model, peaks, samples):
        node = nodes[tensor]
        gaps = value - expected[node]
        allowed = min(best.error, 1) / 4 * (expected[node].std() or 1)
        if gaps.any() if node.integer and best.error == math.inf else gaps.std() > allowed:
            culprit = node
            break
    if graph.outputs[outcome.worst].integer:
        wrong = f"{error.overall:.2%} of the whole numbers in output '{outcome.worst}' would differ"
        return UnrepresentableError(culprit.name, f"cannot be made exact: {wrong}")
    wrong = f"a column of output '{outcome.worst}' is off by {error.relative:.0%} of its spread"
    return UnrepresentableError(culprit.name, f"loses too much in fixed point: {wrong}")
