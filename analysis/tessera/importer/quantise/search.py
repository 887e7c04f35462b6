"""Finds the cheapest precision at which the integer model agrees with ONNX Runtime."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from tessera.arrays import Array, count_samples
from tessera.importer.floats.calibrate import PROBED_SAMPLES, Range, calibrate, probe_positions
from tessera.importer.floats.graph import Graph, Node
from tessera.importer.onnx.model import FloatModel
from tessera.importer.quantise.integer import IntegerModel, Tensor, UnrepresentableError
from tessera.importer.quantise.lower import lower
from tessera.importer.quantise.precision import PRECISIONS, Precision
from tessera.importer.quantise.simulate import outputs_of, simulate

# Rounding errors add up like a random walk; an error far above that means a lost signal.
_ERROR_A_ROUNDING = 0.002
_MOST_WANTED_ERROR = 0.03
_MOST_ERROR = 0.05
# The comparison takes as many samples as fit these, and at least one.
_MOST_PRODUCTS = 2**35
_MOST_ELEMENTS = 2**24


@dataclass(frozen=True)
class Error:
    """Of one output, against ONNX Runtime."""

    relative: float  # root mean square, over the reference's spread; of integers, the share wrong
    greatest: float
    same_top_class: float | None


@dataclass(frozen=True)
class Result:
    model: IntegerModel
    precision: Precision
    errors: dict[str, Error]
    samples_compared: int
    tensors: Mapping[Node, Tensor]
    found: Mapping[str, Array]  # the outputs on the samples that were compared
    reference: Mapping[str, Array]

    @property
    def error(self) -> float:
        return max(error.relative for error in self.errors.values())


def quantise_model(source: FloatModel, ranges: Mapping[Node, Range], *, training: bool) -> Result:
    """Its outputs are exact. Raises UnrepresentableError if no precision is faithful."""
    samples = _spread_samples(source)
    reference = source.reference(samples)
    results: list[Result] = []
    for level in PRECISIONS:
        precision = replace(level, training=True) if training else level
        try:
            model, tensors = lower(source.graph, ranges, precision)
            found = outputs_of(model, samples)
        except UnrepresentableError:
            if level is PRECISIONS[-1] and not results:
                raise
            continue
        errors = {
            name: error_of(found[name], reference[name], whole=node.integer)
            for name, node in source.graph.outputs.items()
        }
        result = Result(model, precision, errors, count_samples(samples), tensors, found, reference)
        # More bits are not worth their cost unless they help.
        if not results or result.error < results[-1].error / 2:
            results = [result]
        if result.error <= _wanted_error(model):
            return result
    if results[0].error > _MOST_ERROR:
        raise _blame(source.graph, results[0], samples)
    return results[0]


def _wanted_error(model: IntegerModel) -> float:
    rounded = ("input", "weight", "rescale", "relu", "div", "lookup")
    count = sum(tensor.op in rounded for tensor in model.tensors())
    return min(_ERROR_A_ROUNDING * math.sqrt(count), _MOST_WANTED_ERROR)


def _spread_samples(source: FloatModel) -> dict[str, Array]:
    nodes = [node for node in source.graph.nodes() if node.op != "Constant"]
    layers = [node for node in nodes if node.op in ("Linear", "Conv")]
    products = sum(node.size * math.prod(node.inputs[1].shape[1:]) for node in layers)
    affordable = min(
        _MOST_PRODUCTS // (products or 1), _MOST_ELEMENTS // max(n.size for n in nodes)
    )
    count = min(max(affordable, 1), PROBED_SAMPLES, source.sample_count)
    rows = np.arange(count) * source.sample_count // count
    return {name: array[rows] for name, array in source.samples.items()}


def _relative_error(found: Array, expected: Array) -> float:
    # An offset that all values share would hide the error.
    spread = max(expected.std(), 1e-3 * abs(expected.mean())) if expected.size > 8 else 0
    size = spread or math.sqrt(np.mean(expected**2)) or 1
    return float(math.sqrt(np.mean((found - expected) ** 2)) / size)


def error_of(found: Array, reference: Array, *, whole: bool) -> Error:
    expected = reference.astype(np.float64)
    greatest = float(abs(found - expected).max())
    if whole:
        return Error(float(np.mean(found != expected)), greatest, None)
    has_classes = expected.ndim > 1 and expected.shape[-1] > 1
    same = float(np.mean(found.argmax(-1) == expected.argmax(-1))) if has_classes else None
    return Error(_relative_error(found, expected), greatest, same)


def _blame(graph: Graph, result: Result, samples: Mapping[str, Array]) -> UnrepresentableError:
    """Names the first node that has most of the outputs' error."""
    ranges = calibrate(graph, samples)
    nodes = {tensor: node for node, tensor in result.tensors.items()}
    culprit = next(iter(graph.outputs.values()))
    for tensor, value in simulate(result.model, samples):
        if node := nodes.get(tensor):
            probes = (
                value.reshape(len(value), -1)[:, probe_positions(node.size)] / 2.0**tensor.scale
            )
            expected = ranges[node].probes.astype(np.float64).reshape(-1, probes.shape[1])
            if _relative_error(probes, expected) > min(result.error, 1) / 4:
                culprit = node
                break
    return UnrepresentableError(
        culprit.name, f"loses too much in fixed point: an output is off by {result.error:.0%}"
    )
