"""An integer graph's operators in floating point, for the sizes of their gradients.

This is part of calibration. It checks no width and is not exact: results come from the engine.
Values are in units of their tensor's last bit, after a first axis of samples.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tessera.arrays import Array
from tessera.importer.floats import batched
from tessera.importer.floats.batched import ranked
from tessera.importer.quantise.integer import Tensor


def evaluate(tensor: Tensor, operands: Sequence[Array]) -> Array:
    if tensor.op in _OF_UNITS:
        return _OF_UNITS[tensor.op](tensor, *operands, **tensor.attrs)
    sources = zip(tensor.inputs, operands, strict=True)
    reals = [np.ldexp(x, -source.scale, dtype=np.float64) for source, x in sources]
    if tensor.op in _ELEMENTWISE:
        result = _ELEMENTWISE[tensor.op](*(ranked(x, len(tensor.shape)) for x in reals))
    else:
        result = _OF_REALS[tensor.op](tensor, *reals, **tensor.attrs)
    return np.asarray(np.rint(np.ldexp(result, tensor.scale, dtype=np.float64)))


def _conv(tensor: Tensor, x: Array, w: Array, *bias: Array, **attrs: Any) -> Array:
    product = batched.convolve(x, w, **attrs).reshape(-1, *tensor.shape)
    return np.asarray(product + sum(b.reshape(-1, *(1,) * (w.ndim - 3)) for b in bias))


def _exponentials(
    tensor: Tensor, x: Array, table: Array, *mask: Array, axis: int, shift: int, **_: int
) -> Array:
    steps = np.floor(x * 2.0**-shift)
    if mask:
        steps = np.where(ranked(mask[0], len(tensor.shape)), steps, -np.inf)
    rows = np.minimum(steps.max(axis + 1, keepdims=True) - steps, table.shape[1] - 1)
    return np.asarray(
        table[0][rows.astype(np.int64)] * 2.0 ** (tensor.scale - tensor.inputs[1].scale)
    )


def _slice(_: Tensor, x: Array, starts: list[int], steps: list[int], shape: list[int]) -> Array:
    for axis, (start, step, size) in enumerate(zip(starts, steps, shape, strict=True), 1):
        x = np.moveaxis(np.moveaxis(x, axis, 0)[start::step][:size], 0, axis)
    return x


_ELEMENTWISE: dict[str, Callable[..., Array]] = {
    "matmul": np.matmul,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "less": np.less,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "sqrt": np.sqrt,
    "rescale": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
}
_OF_REALS: dict[str, Callable[..., Array]] = {
    "linear": lambda _, x, w, *bias: x @ w[0].T + sum(b[0] for b in bias),
    "conv": _conv,
    "sum": lambda _, x, axes: x.sum(tuple(axis + 1 for axis in axes), keepdims=True),
    "max": lambda _, x, axis: x.max(axis + 1, keepdims=True),
    "argmax": lambda _, x, axis: x.argmax(axis + 1, keepdims=True),
    "concat": lambda t, a, b, axis: batched.concatenate(
        [ranked(x, len(t.shape)) for x in (a, b)], axis
    ),
}
_OF_UNITS: dict[str, Callable[..., Array]] = {
    "lookup": lambda _, table, key, first: (
        table[0].take(key.astype(int) - first, 0, mode="clip") * 1.0
    ),
    "exponentials": _exponentials,
    "reshape": lambda _, x, shape: x.reshape(len(x), *shape),
    "transpose": lambda _, x, axes: x.transpose(0, *(axis + 1 for axis in axes)),
    "expand": lambda _, x, shape: np.broadcast_to(ranked(x, len(shape)), (len(x), *shape)),
    "slice": _slice,
    "pad": lambda _, x, pads, value: np.pad(
        x.astype(float), [(0, 0), *np.reshape(pads, (2, -1)).T], constant_values=value
    ),
    "take": lambda _, x, index, axis: x.take(index[0], axis + 1),
}
