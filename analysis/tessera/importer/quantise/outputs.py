"""Limits what a model's outputs show, since every proof publishes them.

An unrounded output is an exact integer equation in the last layer's inputs, with some 35 bits.
Lattice reduction solves ten of those for all 64 pixels of a small image. A rounded output leaves
an interval, and tells no more than the bits that it has.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tessera.arrays import Array
from tessera.errors import InputError
from tessera.importer.floats.calibrate import Range
from tessera.importer.floats.graph import Graph, Node
from tessera.importer.quantise.accuracy import Yardstick, error_of_integers
from tessera.importer.quantise.fixed_point import bits_above_point, holding
from tessera.importer.quantise.integer import Builder, Format, IntegerModel, Output, Tensor
from tessera.importer.quantise.precision import CELL_BITS, STANDARD
from tessera.importer.quantise.search import Result
from tessera.importer.quantise.state import EXACT_BITS, no_finer

# Rounding then adds about as much error as 16-bit activations do, and with headroom fits one cell.
DEFAULT_BITS = 12
MOST_BITS = 40
_LEAST_SPARED_BITS = 4  # for which columns get steps of their own
_FLOAT64_BITS = 54
# An output grows as its model learns, and may start near zero: it gets room for this many times
# its calibrated peak, or for this many times 1.
_TRAINING_HEADROOM = 1024


@dataclass(frozen=True)
class Shown:
    """What a proof shows of one output."""

    kind: str  # "class", "integers", "rounded values" or "exact values"
    bits: int  # that an element takes over its calibrated range
    step: float | None = None


class _Limited(NamedTuple):
    output: Output
    found: Array
    reference: Array
    shown: Shown


def limit_outputs(
    exact: Result,
    graph: Graph,
    bits: float | None,
    *,
    class_only: bool,
) -> tuple[Result, dict[str, Shown]]:
    """`bits` is None for the default, and infinite for all. Errors are measured afresh."""
    outputs, errors, shown = {}, {}, {}
    trains = exact.precision.training or bool(graph.trained)
    for name, node in graph.outputs.items():
        builder = Builder()
        builder.origin = node.name
        output = exact.model.outputs[name]
        if node.op == "Constant":
            outputs[name], errors[name] = output, exact.errors[name]
            shown[name] = Shown("exact values", 0)
            continue
        seen = exact.ranges[node]
        kind = "integers" if node.integer else "exact values"
        as_it_is = Shown(kind, _bits_across(seen, output.tensor.scale))
        limited = _Limited(
            output, exact.outcome.found[name], exact.outcome.reference[name], as_it_is
        )
        if class_only and not node.integer:
            limited = _classes(builder, limited, name, seen)
        elif not node.integer:
            scale = (
                _default_scale(graph, node, seen, exact.yardsticks[name].finest)
                if bits is None
                else _scale(seen, bits)
            )
            if scale < output.tensor.scale:
                room = exact.precision.headroom * (seen.peak or 1)
                if trains:
                    room = _TRAINING_HEADROOM * max(seen.peak, 1)
                form, spared = holding(room, int(scale)), np.zeros(1, int)
                # A gradient would not survive the columns' factors.
                if bits is None and not trains:
                    spared = _spared_bits(node, seen, exact.yardsticks[name], form.scale)
                limited = _rounded(builder, limited, seen, form, spared)
        outputs[name], shown[name] = limited.output, limited.shown
        is_whole = "integer" in limited.output.attrs
        measure = error_of_integers if is_whole else exact.yardsticks[name].error
        errors[name] = measure(limited.found, limited.reference)
    return replace(exact, model=IntegerModel(exact.model.inputs, outputs), errors=errors), shown


def describe_leak(model: IntegerModel, shown: Mapping[str, Shown]) -> str:
    bits = sum(math.prod(model.outputs[name].tensor.shape) * s.bits for name, s in shown.items())
    kinds = {s.kind for s in shown.values() if s.bits}
    text = f"about {bits} bits per sample, of its input and the weights, even if those are private"
    if "exact values" in kinds:
        text += (
            ". Exact values are equations that can be solved for a private input or the last "
            "hidden layer; use --class-only or --output-bits, or for text `prove --generate`"
        )
    elif "rounded values" in kinds:
        text += (
            ". Whoever knows the weights can narrow a private input down by that much; "
            "--class-only or fewer --output-bits show less"
        )
    return text


def _span(seen: Range) -> float:
    """An offset that all values share must not use up the bits."""
    return (seen.high - seen.low if seen.doubt == 1 else 0) or seen.peak / seen.doubt or 1


def _bits_across(seen: Range, scale: int) -> int:
    return max(bits_above_point(_span(seen)) + scale, 1)


def _scale(seen: Range, bits: float) -> float:
    return bits - bits_above_point(_span(seen))


def _default_scale(graph: Graph, node: Node, seen: Range, finest: float) -> float:
    if _is_logits_of_tokens(graph, node):
        return math.inf
    # Neither an outlier, nor a price beside a rate, may round the small values away.
    smallest = min(finest, seen.typical * seen.doubt or _span(seen))
    units = 0 if seen.whole and seen.peak <= 2**24 else -math.inf
    return max(_scale(seen, DEFAULT_BITS), STANDARD.scale_for(smallest), units)


def _is_logits_of_tokens(graph: Graph, node: Node) -> bool:
    """`prove --generate` shows no logits, and ties from rounding would change its tokens. Where
    they are shown they outnumber the last hidden layer, and give it away however they are rounded.
    """
    vocabularies = {other.inputs[0].shape[0] for other in graph.nodes() if other.op == "Embed"}
    tokens, *others = graph.inputs.values()
    takes_tokens = tokens.integer and bool(tokens.shape) and not others
    return takes_tokens and any(node.shape == (*tokens.shape, size) for size in vocabularies)


def _spared_bits(node: Node, seen: Range, yardstick: Yardstick, scale: int) -> Array:
    """How much coarser than the finest each column may be, so that a large one shows no more."""
    sizes = yardstick.columns[0]
    if node.shape[-1:] != sizes.shape or seen.whole:
        return np.zeros(1, int)
    own = [max(STANDARD.scale_for(size), _scale(seen, DEFAULT_BITS)) for size in sizes]
    spared = np.clip(scale - np.array(own, int), 0, MOST_BITS)
    return spared if spared.max() >= _LEAST_SPARED_BITS else np.zeros(1, int)


def _rounded(
    builder: Builder, exact: _Limited, seen: Range, form: Format, spared: Array
) -> _Limited:
    x, most = exact.output.tensor, int(spared.max())
    whole_cells = min(-(-form.bits // CELL_BITS) * CELL_BITS, _FLOAT64_BITS)
    if most:
        x = builder.mul(x, builder.constant(1 << most - spared, most))
    tensor = builder.checked("rescale", [x], x.shape, no_finer(Format(form.scale, whole_cells), x))
    if most:
        tensor = builder.mul(tensor, builder.constant(1 << spared))
    steps = np.exp2(spared - form.scale) if most else 2.0**-form.scale
    found = np.floor(exact.found / steps + 0.5) * steps
    bits = _bits_across(seen, form.scale) - int(spared.mean())
    shown = Shown("rounded values", bits, 2.0**-form.scale)
    return _Limited(Output(tensor, exact.output.attrs), found, exact.reference, shown)


def _classes(builder: Builder, exact: _Limited, name: str, seen: Range) -> _Limited:
    x = _comparable(builder, exact.output.tensor)
    count = x.shape[-1] if x.shape else 1
    if count > 1:
        tensor = builder.argmax(x, len(x.shape) - 1)
        found, reference = exact.found.argmax(-1), exact.reference.argmax(-1)
    elif seen.low < 0:
        tensor = builder.less(builder.constant(0), x)
        found, reference = (1 * (values > 0) for values in (exact.found, exact.reference))
    else:
        raise InputError(
            f"--class-only: output '{name}' is one score that is never negative in calibration, so "
            "its sign is no class; make the logit the output with --cut-at, and calibrate on both "
            "classes"
        )
    output = Output(builder.reshape(tensor, x.shape[:-1]), {"integer": 1})
    return _Limited(output, found, reference, Shown("class", max(count - 1, 1).bit_length()))


def _comparable(builder: Builder, x: Tensor) -> Tensor:
    """An exact output must fit a float64 anyway, so this loses nothing."""
    if x.bits < EXACT_BITS:
        return x
    return builder.checked("rescale", [x], x.shape, Format(x.scale, _FLOAT64_BITS))
