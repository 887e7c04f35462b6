"""Runs an integer graph forward, and a loss's gradient back in floating point, to see its sizes.

Arrays have a first axis of samples or tokens, which has size 1 for what depends on neither.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tessera.arrays import Array
from tessera.importer.floats.batched import ranked, windows
from tessera.importer.gradients.paths import (
    is_trainable,
    moving_operands,
    norm_ending_at,
    reached,
)
from tessera.importer.gradients.reals import evaluate, exponent_gain, exponentials, rows_of
from tessera.importer.quantise.integer import IntegerModel, Tensor

_STORED = ("weight", "constant")
_MOVING = ("reshape", "transpose", "slice", "pad", "take")
_MATRIX_ELEMENTS = 1 << 24  # converted at a time
# An adapter's B, or any matrix of zeros, is taken to grow by this deviation.
_GROWN = 2.0**-4
_NOISE = 2.0**-6


@dataclass(frozen=True)
class Magnitude:
    peak: float
    typical: float


@dataclass
class Measured:
    """By tensor: its gradient, and the tensor inside its rule that has a format of its own."""

    gradients: dict[Tensor, Magnitude] = field(default_factory=dict)
    inner: dict[Tensor, Magnitude] = field(default_factory=dict)


def _squares(x: Array) -> Array:
    """The mean square of each sample."""
    rows = x.reshape(len(x), -1)
    return np.asarray(np.einsum("ij,ij->i", rows, rows) / rows.shape[1], np.float64)


def _magnitude(x: Array, weights: Array | None = None) -> Magnitude:
    """A token with massive activations has a tiny gradient, which they multiply. So the typical
    magnitude is the root of the mean square, or of its mean under `weights` if that is less."""
    squares = _squares(x)
    typical = squares.mean()
    if weights is not None and weights.any():
        typical = min(typical, np.average(squares, weights=weights))
    return Magnitude(float(max(x.max(), -x.min())), math.sqrt(typical))


class Trial:
    """`stored` gives a weight's integers, and `places` each token's place in its sequence.
    `progress` is called for each tensor, on the way forward and on the way back."""

    def __init__(
        self,
        model: IntegerModel,
        stored: Callable[[Tensor], Any],
        real: type[np.floating[Any]],
        places: Array | None = None,
        progress: Callable[[], None] = lambda: None,
    ) -> None:
        self._real_type, self._progress = real, progress
        (self._output,) = (output.tensor for output in model.outputs.values())
        self._tensors, self._stored = model.tensors(), stored
        self._places = np.zeros(1, np.int64) if places is None else places
        self._reached = reached(self._tensors, self._output)
        self._kept: dict[Tensor, Array] = {}
        self._counts: dict[Tensor, int] = {}
        self._weights: dict[Tensor, Array] = {}
        self._measured = Measured()

    def forward(self, inputs: Mapping[Tensor, Array]) -> Array:
        needed = {x for tensor in self._reached for x in self._needs(tensor)} | {self._output}
        last_use = {operand: tensor for tensor in self._tensors for operand in tensor.inputs}
        live: dict[Tensor, Array] = {}
        for tensor in self._tensors:
            self._progress()
            self._counts[tensor] = 1
            if tensor.op in _STORED:
                continue
            value = inputs[tensor] if tensor in inputs else self._evaluate(tensor, live)
            live[tensor], self._counts[tensor] = value, len(value)
            if tensor in self._reached:
                self._weights[tensor] = _squares(value)
            if tensor in needed:
                self._kept[tensor] = value
            for operand in tensor.inputs:
                if last_use[operand] is tensor:
                    live.pop(operand, None)
        return self._real(self._output)

    def backward(self, gradient: Array) -> Measured:
        waiting = {self._output: gradient.astype(self._real_type)}
        for tensor in reversed(self._tensors):
            self._progress()
            if tensor not in waiting:
                continue
            gradient = waiting.pop(tensor)
            self._measured.gradients[tensor] = _magnitude(gradient, self._weights.get(tensor))
            for operand, share in self._shares(tensor, gradient):
                summed = _summed_to(share, (self._counts[operand], *operand.shape))
                summed = waiting[operand] + summed if operand in waiting else summed
                is_sum = operand in waiting or summed.size < share.size
                waiting[operand] = _with_rounding_noise(summed, share) if is_sum else summed
        return self._measured

    def _needs(self, tensor: Tensor) -> Sequence[Tensor]:
        """The values that its rule reads."""
        if norm := norm_ending_at(tensor):
            return tensor, norm.inverse
        if tensor.op in ("linear", "conv", "matmul", "mul"):
            a, b = tensor.inputs[:2]
            return [x for x, other in ((a, b), (b, a)) if other in self._reached]
        is_plain = tensor.op in (*_MOVING, "add", "sub", "sum", "rescale", "expand", "concat")
        return () if is_plain else (tensor, *tensor.inputs)

    def _reals(self, tensor: Tensor, integers: Array) -> Array:
        return np.asarray(np.ldexp(integers.astype(self._real_type), -tensor.scale))

    def _real(self, tensor: Tensor) -> Array:
        if tensor.op not in _STORED:
            return self._kept[tensor]
        values = self._stored(tensor) if tensor.op == "weight" else tensor.values
        return self._reals(tensor, np.reshape(values[...], (1, *tensor.shape)))

    def _blocks(self, matrix: Tensor) -> Iterator[tuple[slice, Array]]:
        """A weight's rows, as its integers."""
        step, stored = max(_MATRIX_ELEMENTS // matrix.shape[1], 1), self._stored(matrix)
        for start in range(0, matrix.shape[0], step):
            yield slice(start, start + step), stored[start : start + step].astype(self._real_type)

    # ---- Forward ----

    def _evaluate(self, tensor: Tensor, live: Mapping[Tensor, Array]) -> Array:
        def value(x: Tensor) -> Array:
            return self._real(x) if x.op in _STORED else live[x]

        first, *others = tensor.inputs
        if tensor.op == "linear" and others[0].op == "weight":
            x = np.ldexp(value(first), -others[0].scale)
            product = np.concatenate([x @ rows.T for _, rows in self._blocks(others[0])], -1)
            return np.asarray(product + sum(value(bias)[0] for bias in others[1:]))
        if tensor.op == "lookup" and first.op == "weight":
            return self._reals(first, self._stored(first)[...][rows_of(tensor, value(others[0]))])
        operands = [value(x) for x in tensor.inputs]
        if tensor.op == "place":
            return np.asarray(operands[0][0][self._places])
        if tensor.op != "attention":
            return evaluate(tensor, operands)
        q, k, v = (_by_heads(x, tensor) for x in operands[:3])
        mean = self._probabilities(tensor, q, k) @ v
        return np.asarray(mean.swapaxes(0, 1).reshape(len(self._places), -1))

    def _probabilities(self, tensor: Tensor, q: Array, k: Array) -> Array:
        """[heads, queries, keys]."""
        columns = np.arange(len(self._places))
        seen = (columns <= columns[:, None]) & (columns >= (columns - self._places)[:, None])
        weights = exponentials(q @ k.swapaxes(1, 2) * exponent_gain(tensor), -1, seen)
        weights /= weights.sum(-1, keepdims=True)
        return weights

    # ---- Backward ----

    def _shares(self, tensor: Tensor, g: Array) -> Iterator[tuple[Tensor, Array]]:
        if norm := norm_ending_at(tensor):
            n, inverse = self._real(tensor), self._real(norm.inverse)
            mean = _summed_to(g * n, (len(g), *norm.sum.shape)) / self._real(norm.gain).item() ** 2
            self._measured.inner[tensor] = Magnitude(float(inverse.max()), float(inverse.min()))
            if norm.is_centred:
                g = g - _summed_to(g, mean.shape) * (mean.size / g.size)
            yield norm.input, inverse * (g - n * mean)
        elif tensor.op == "attention":
            shares = zip(tensor.inputs, self._attention(tensor, g), strict=False)
            yield from ((x, share) for x, share in shares if x in self._reached)
        else:
            for place, x in enumerate(moving_operands(tensor)):
                if x in self._reached:
                    yield x, self._share(tensor, place, g)

    def _share(self, tensor: Tensor, place: int, g: Array) -> Array:
        if tensor.op in _MOVING:
            return _unmoved(tensor, g)
        if tensor.op in ("add", "sub", "rescale", "expand", "sum"):
            g = -g if tensor.op == "sub" and place else g
            shape = (len(g), *tensor.inputs[0].shape) if tensor.op == "sum" else g.shape
            return np.broadcast_to(g, shape)
        rule: Callable[[Tensor, int, Array], Array] = getattr(self, f"_back_{tensor.op}")
        return rule(tensor, place, g)

    def _operand(self, tensor: Tensor, place: int) -> Array:
        return ranked(self._real(tensor.inputs[place]), len(tensor.shape))

    def _back_linear(self, tensor: Tensor, place: int, g: Array) -> Array:
        x, matrix = tensor.inputs[:2]
        if place == 2:
            return g
        if place == 1:
            rows = np.broadcast_to(self._real(x), (len(g), *x.shape)).reshape(-1, x.shape[-1])
            return np.asarray(g.reshape(len(rows), -1).T @ rows)[None]
        if matrix.op != "weight":
            return np.asarray(g @ self._real(matrix)[0])
        total = sum(g[..., block] @ rows for block, rows in self._blocks(matrix))
        share: Array = np.ldexp(total, -matrix.scale)
        if is_trainable(matrix) and ("lora_B" in matrix.origin or not share.any()):
            share += g @ np.random.default_rng(0).normal(0, _GROWN, matrix.shape).astype(g.dtype)
        return share

    def _back_conv(self, tensor: Tensor, place: int, g: Array) -> Array:
        """Through the positions of the elements that each weight meets."""
        x, kernel = tensor.inputs[:2]
        attrs: dict[str, Any] = dict(tensor.attrs)
        groups, rank = attrs.pop("groups", 1), len(kernel.shape) - 2
        if place == 2:
            return np.moveaxis(g, -rank - 1, -1)
        count, terms = math.prod(x.shape), math.prod(kernel.shape[1:])
        taps = windows(np.arange(1, count + 1).reshape(x.shape), kernel.shape[2:], **attrs)
        taps = np.moveaxis(taps, range(-rank, 0), range(2, 2 + rank))
        taps = taps.reshape(x.shape[0], groups, terms, -1)
        g = g.reshape(len(g), x.shape[0], groups, -1, taps.shape[-1])
        if place == 1:
            padded = np.pad(self._real(x).reshape(-1, count), [(0, 0), (1, 0)])
            return np.reshape((g @ padded[:, taps].swapaxes(-1, -2)).sum(1), (-1, *kernel.shape))
        spread = self._real(kernel).reshape(groups, -1, terms).swapaxes(1, 2) @ g
        return _gathered(taps, spread, x.shape)

    def _back_matmul(self, tensor: Tensor, place: int, g: Array) -> Array:
        other = self._operand(tensor, 1 - place).swapaxes(-1, -2)
        return np.asarray(other @ g if place else g @ other)

    def _back_mul(self, tensor: Tensor, place: int, g: Array) -> Array:
        return np.asarray(g * self._operand(tensor, 1 - place))

    def _reciprocal(self, tensor: Tensor, x: Array) -> Array:
        inverse: Array = 1 / x if x.min() > 0 else np.full_like(x, np.inf)
        self._measured.inner[tensor] = Magnitude(float(inverse.max()), float(inverse.min()))
        return np.nan_to_num(inverse, posinf=0)

    def _back_div(self, tensor: Tensor, place: int, g: Array) -> Array:
        share: Array = g * self._reciprocal(tensor, self._operand(tensor, 1))
        return -share * self._real(tensor) if place else share

    def _back_sqrt(self, tensor: Tensor, _: int, g: Array) -> Array:
        return np.asarray(g * self._reciprocal(tensor, self._real(tensor)) / 2)

    def _back_relu(self, tensor: Tensor, _: int, g: Array) -> Array:
        return np.asarray(g * (self._operand(tensor, 0) >= 0))

    def _back_maximum(self, tensor: Tensor, place: int, g: Array) -> Array:
        return np.asarray(g * ((self._real(tensor) == self._operand(tensor, 0)) != bool(place)))

    _back_minimum = _back_maximum

    def _back_max(self, tensor: Tensor, _: int, g: Array) -> Array:
        return np.asarray(g * (self._real(tensor) == self._operand(tensor, 0)))

    def _back_concat(self, tensor: Tensor, place: int, g: Array) -> Array:
        axis = int(np.asarray(tensor.attrs["axis"]))
        return np.split(g, [tensor.inputs[0].shape[axis]], axis + 1)[place]

    def _back_exponentials(self, tensor: Tensor, _: int, g: Array) -> Array:
        return np.asarray(g * self._real(tensor) * exponent_gain(tensor))

    def _back_lookup(self, tensor: Tensor, place: int, g: Array) -> Array:
        table, key = tensor.inputs
        rows = rows_of(tensor, self._real(key))
        if place:
            return np.asarray(g * tensor.slopes[rows], g.dtype)
        return _rows_added(table, np.broadcast_to(rows, (len(g), *key.shape)), g)

    def _back_place(self, tensor: Tensor, _: int, g: Array) -> Array:
        return _rows_added(tensor.inputs[0], self._places, g)

    def _attention(self, tensor: Tensor, g: Array) -> list[Array]:
        q, k, v = (_by_heads(self._real(x), tensor) for x in tensor.inputs[:3])
        weights = self._probabilities(tensor, q, k)
        g = g.reshape(len(g), len(q), -1).swapaxes(0, 1)
        along = g @ v.swapaxes(1, 2)
        along -= (along * weights).sum(-1, keepdims=True)
        # The engine rounds this for all the scores of a tile, masked or not.
        self._measured.inner[tensor] = _magnitude(along * weights.max(-1, keepdims=True))
        along *= weights * exponent_gain(tensor)
        shares = [along @ k, along.swapaxes(1, 2) @ q, weights.swapaxes(1, 2) @ g]
        return [
            share.reshape(x.shape[0], -1, *share.shape[1:]).sum(1).swapaxes(0, 1)
            for x, share in zip(tensor.inputs, shares, strict=False)
        ]


def _by_heads(x: Array, attention: Tensor) -> Array:
    """[heads of the queries, tokens, channels]."""
    members = attention.inputs[0].shape[0] // x.shape[1]
    return x.swapaxes(0, 1).repeat(members, 0)


def _summed_to(share: Array, shape: tuple[int, ...]) -> Array:
    share = share.sum(tuple(range(1, 1 + share.ndim - len(shape))))
    short = tuple(axis for axis, size in enumerate(shape) if size == 1)
    return np.asarray(share.sum(short, keepdims=True))


def _with_rounding_noise(total: Array, term: Array) -> Array:
    """Terms that cancel here, as for the bias of an attention's keys, leave some in the engine."""
    floor = _NOISE * float(abs(term).max())
    if abs(total).max() >= floor:
        return total
    return np.asarray(total + np.random.default_rng(0).normal(0, floor, total.shape), total.dtype)


def _gathered(positions: Array, g: Array, shape: tuple[int, ...]) -> Array:
    """Adds each element to its position, counted from 1. Position 0 is outside."""
    count = math.prod(shape) + 1
    sums = [np.bincount(positions.ravel(), row.ravel(), count)[1:] for row in g]
    return np.array(sums, g.dtype).reshape(len(g), *shape)


def _unmoved(tensor: Tensor, g: Array) -> Array:
    x = tensor.inputs[0]
    if tensor.op == "reshape":
        return g.reshape(len(g), *x.shape)
    positions = np.arange(1, math.prod(x.shape) + 1).reshape(1, *x.shape)
    if tensor.op == "pad":
        widths = np.reshape(tensor.attrs["pads"], (2, -1)).T
        return _gathered(np.pad(positions[0], widths), g, x.shape)
    return _gathered(evaluate(tensor, [positions] * len(tensor.inputs)), g, x.shape)


def _rows_added(table: Tensor, rows: Array, g: Array) -> Array:
    total = np.zeros(table.shape, g.dtype)
    np.add.at(total, rows, g)
    return total[None]
