"""Gives a graph the `gradient` attributes and the tables of slopes that training needs."""

import math
from collections.abc import Callable

import numpy as np

from tessera.importer.gradients.measure import Magnitude, Measured
from tessera.importer.gradients.paths import moving_operands, norm_ending_at, reached
from tessera.importer.quantise.fixed_point import bits_above_point, fitting, quantise
from tessera.importer.quantise.integer import (
    Builder,
    Format,
    IntegerModel,
    Tensor,
    UnrepresentableError,
)

# The `trainable` of a weight that was chosen, which makes all the others a frozen base.
CHOSEN = 2
FORMAT_VERSION = 2

# Gradients differ far more from one text to the next than activations do.
_HEADROOM_BITS = 5
# Two digits, whose products with 16-bit weights still fit one equation.
_BITS = 30
# Bits under a large tensor's typical magnitude: those that it gets, unless fewer fit one digit. A
# narrow gradient also leaves the next rounding fewer digits to drop.
_WANTED_BITS, _LEAST_BITS = 10, 6
# A digit is no wider than its tensor has bits of positions, and a small tensor costs little anyway.
_DIGIT_BITS, _LEAST_DIGIT_BITS, _SCORE_BITS = 22, 19, 20
_USUAL_TOKENS, _SCORES_PER_HEAD = 512, 256 * 256
# Only an MLP's inner tensors and the scores may have fewer. The errors of the others add up along
# the stream: with 19 bits, some of SmolLM2's gradients have a cosine of 0.96 with the true ones.
_STREAM_BITS = 26
# One number for each row of a tensor varies as the rows' norms do. A weight's grows with the batch.
_WIDE_BITS, _ROW_HEADROOM_BITS, _WEIGHT_HEADROOM_BITS = 44, 8, 14
_RECIPROCAL_BITS, _DIVIDEND_SCALE = 36, 59
_SLOPE_BITS, _FINE_SLOPE_BITS = 13, 24

# These leave a gradient as wide as it comes.
_KEEPING = ("add", "sub", "expand", "concat", "slice", "pad", "take", "transpose", "reshape")


def set_gradient_formats(model: IntegerModel, measured: Measured) -> None:
    """A gradient that is a product or a sum is rounded before it is multiplied or used again."""
    tensors = model.tensors()
    (output,) = (output.tensor for output in model.outputs.values())
    has_tokens = any(x.op == "tokens" for x in model.inputs.values())
    stream = math.prod(output.inputs[0].shape) if has_tokens else 0
    path, slopes = reached(tensors, output), _slope_tables(has_tokens)
    wide, given = {output}, set[Tensor]()
    for tensor in reversed(tensors):
        if tensor not in measured.gradients:
            continue
        norm = norm_ending_at(tensor)
        onward = [x for x in moving_operands(tensor) if x in path]
        keeps = tensor.op in _KEEPING and len(onward) == 1 and not _splits_axes(tensor)
        inner = _inner_format(tensor, measured.inner[tensor]) if tensor in measured.inner else ()
        if inner or tensor.op == "weight" or (tensor in wide and not keeps):
            form = _format(tensor, measured.gradients[tensor], stream)
            tensor.gradient = (*form, *inner)
            wide.discard(tensor)
        multiplies = norm or tensor.op not in (*_KEEPING, "rescale", "sum")
        for operand in onward:
            is_summed = math.prod(operand.shape) < math.prod(tensor.shape)
            if multiplies or is_summed or tensor in wide or operand in given:
                wide.add(operand)
            given.add(operand)
        if tensor.op == "lookup" and tensor.inputs[1] in path:
            tensor.inputs = (*tensor.inputs, slopes(tensor))


def _splits_axes(tensor: Tensor) -> bool:
    """Its gradient merges them again, which commits a copy of each digit."""
    return tensor.op == "reshape" and len(tensor.shape) > len(tensor.inputs[0].shape)


def _filling(seen: Magnitude, bits: int, headroom: int = _HEADROOM_BITS) -> Format:
    return Format(bits - 1 - headroom - max(bits_above_point(seen.peak), -64), bits)


def _narrowed(seen: Magnitude, positions: int, digit: int = _DIGIT_BITS) -> Format:
    digit = min((positions - 1).bit_length(), digit)
    if digit < _LEAST_DIGIT_BITS:
        return _filling(seen, _BITS)
    spread = bits_above_point(seen.peak) - bits_above_point(seen.typical)
    above = 1 + _HEADROOM_BITS + spread
    return _filling(
        seen, min(above + _WANTED_BITS, digit if above + _LEAST_BITS <= digit else _BITS)
    )


def _format(tensor: Tensor, seen: Magnitude, stream: int) -> Format:
    """`stream` is the width of a language model's residual stream, and 0 in any other model."""
    if tensor.op == "weight":
        return _filling(seen, _WIDE_BITS, _WEIGHT_HEADROOM_BITS)
    if tensor.shape[-1:] in ((), (1,)) and not stream:
        return _filling(seen, _WIDE_BITS, _ROW_HEADROOM_BITS)
    size = math.prod(tensor.shape)
    form = _narrowed(seen, size * _USUAL_TOKENS if stream else 1)
    return form if size > 2 * stream else _filling(seen, max(form.bits, _STREAM_BITS))


def _inner_format(tensor: Tensor, seen: Magnitude) -> Format:
    if tensor.op == "attention":
        scores = tensor.inputs[0].shape[0] * _SCORES_PER_HEAD
        is_large = 2 * scores > 1 << _SCORE_BITS
        return _narrowed(seen, scores, _SCORE_BITS) if is_large else _filling(seen, _BITS)
    if not math.isfinite(seen.peak):
        raise UnrepresentableError(tensor.origin, "takes the root of 0, which has no gradient")
    if tensor.op == "rescale":  # the inverse of a norm, whose least value keeps 10 bits
        spread = bits_above_point(seen.peak) - bits_above_point(seen.typical)
        return _filling(seen, min(1 + _HEADROOM_BITS + spread + 11, _BITS))
    divisor = tensor if tensor.op == "sqrt" else tensor.inputs[1]
    form = _filling(seen, _RECIPROCAL_BITS, _ROW_HEADROOM_BITS)
    excess = max(form.scale + divisor.scale - _DIVIDEND_SCALE, 0)
    return Format(form.scale - excess, max(form.bits - excess, 2))


def _slope_tables(has_tokens: bool) -> Callable[[Tensor], Tensor]:
    builder, known = Builder(), dict[Tensor, Tensor]()
    builder.origin = "slopes"

    def table_of(lookup: Tensor) -> Tensor:
        if lookup.inputs[0] not in known or not has_tokens:
            bits = _SLOPE_BITS if has_tokens else _FINE_SLOPE_BITS
            form = fitting(float(np.abs(lookup.slopes).max()), bits)
            known[lookup.inputs[0]] = builder.constant(quantise(lookup.slopes, form), form.scale)
        return known[lookup.inputs[0]]

    return table_of
