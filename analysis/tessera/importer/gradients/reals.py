"""An integer graph's operators on the real numbers that its tensors stand for.

Only whole numbers are rounded, so this is near the engine's result and no more. Arrays have a first
axis of samples or tokens, which has size 1 for what depends on neither.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tessera.arrays import Array
from tessera.importer.floats import batched
from tessera.importer.quantise.integer import Tensor


def evaluate(tensor: Tensor, operands: Sequence[Array]) -> Array:
    if tensor.op in _ELEMENTWISE:
        result = _ELEMENTWISE[tensor.op](*(batched.ranked(x, len(tensor.shape)) for x in operands))
    else:
        result = _RULES[tensor.op](tensor, *operands, **tensor.attrs)
    if tensor.op in ("rescale", "relu", "div") and tensor.scale <= 0:
        result = np.ldexp(np.floor(np.ldexp(result, tensor.scale) + 0.5), -tensor.scale)
    return np.asarray(result, np.result_type(*operands))


def exponent_gain(tensor: Tensor) -> float:
    """What an `attention` or `exponentials` multiplies its scores by."""
    is_attention = tensor.op == "attention"
    table = tensor.inputs[3 if is_attention else 1].values
    scale = sum(x.scale for x in tensor.inputs[: 1 + is_attention])
    step = 1 / (table.sum() / table[0] - 0.5)
    return math.ldexp(step, scale - int(np.asarray(tensor.attrs["shift"])))


def exponentials(scores: Array, axis: int, seen: Array | bool = True) -> Array:
    """Of each score less the greatest that is seen, and 0 for the others."""
    gaps = scores - scores.max(axis, keepdims=True, where=seen, initial=-np.inf)
    # The floor keeps out subnormal numbers, which slow a matrix product down many times.
    result: Array = np.exp(np.clip(gaps, -50, 0)) * seen
    return result


def rows_of(lookup: Tensor, key: Array) -> Array:
    rows = np.rint(np.ldexp(key, lookup.inputs[1].scale)) - np.asarray(lookup.attrs["first"])
    return np.asarray(rows.clip(0, lookup.inputs[0].shape[0] - 1), np.int64)


def _conv(tensor: Tensor, x: Array, w: Array, *bias: Array, **attrs: Any) -> Array:
    product = batched.convolve(x, w, **attrs).reshape(-1, *tensor.shape)
    return np.asarray(product + sum(b.reshape(-1, *[1] * (w.ndim - 3)) for b in bias))


def _exponentials(tensor: Tensor, x: Array, _: Array, *mask: Array, axis: int, **__: int) -> Array:
    seen = batched.ranked(mask[0], len(tensor.shape)) > 0 if mask else np.True_
    return exponentials(x * exponent_gain(tensor), axis + 1, np.asarray(seen))


def _slice(_: Tensor, x: Array, starts: list[int], steps: list[int], shape: list[int]) -> Array:
    places = zip(starts, steps, shape, strict=True)
    return x[np.ix_(np.arange(len(x)), *(at + step * np.arange(size) for at, step, size in places))]


def _pad(tensor: Tensor, x: Array, pads: list[int], value: int) -> Array:
    widths = [(0, 0), *np.reshape(pads, (2, -1)).T]
    return np.pad(x, widths, constant_values=math.ldexp(value, -tensor.scale))


_ELEMENTWISE: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "matmul": np.matmul,
    "less": np.less,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "rescale": np.asarray,
    "relu": lambda x: np.maximum(x, 0),
    "sqrt": lambda x: np.sqrt(np.maximum(x, 0)),
}
_RULES: dict[str, Callable[..., Array]] = {
    "linear": lambda _, x, w, *bias: x @ w[0].T + sum(b[0] for b in bias),
    "conv": _conv,
    "sum": lambda _, x, axes: x.sum(tuple(axis + 1 for axis in axes), keepdims=True),
    "max": lambda _, x, axis: x.max(axis + 1, keepdims=True),
    "argmax": lambda _, x, axis: x.argmax(axis + 1, keepdims=True),
    "lookup": lambda t, table, key, first: table[0][rows_of(t, key)],
    "exponentials": _exponentials,
    "reshape": lambda _, x, shape: x.reshape(len(x), *shape),
    "transpose": lambda _, x, axes: x.transpose(0, *(axis + 1 for axis in axes)),
    "expand": lambda _, x, shape: np.broadcast_to(batched.ranked(x, len(shape)), (len(x), *shape)),
    "slice": _slice,
    "pad": _pad,
    "take": lambda t, x, _, axis: x.take(t.inputs[1].values, axis + 1),
    "concat": lambda _, a, b, axis: batched.concatenate([a, b], axis),
}
