"""Runs the integer graph in float64, to see every tensor's error before a file is written.

BLAS makes that fast. Whole numbers are exact in it up to 2^53, and go on in long double from there.
It measures; only the engine's results are the model's.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tessera.arrays import Array, count_samples
from tessera.importer.floats import batched
from tessera.importer.floats.batched import ranked, real
from tessera.importer.quantise.integer import IntegerModel, Tensor, UnrepresentableError

_OPERAND_BITS = 61
_FLOAT64_BITS = 54


def simulate(model: IntegerModel, samples: Mapping[str, Array]) -> Iterator[tuple[Tensor, Array]]:
    """Each tensor's integers, after a first axis of samples, or of 1 for what is constant."""
    tensors = model.tensors()
    last_use = {operand: tensor for tensor in tensors for operand in tensor.inputs}
    given = {tensor: samples[name] for name, tensor in model.inputs.items()}
    live: dict[Tensor, Array] = {}
    for tensor in tensors:
        if tensor.op == "input":
            value = _fit(tensor, np.rint(given[tensor].astype(np.float64) * 2.0**tensor.scale))
        elif tensor.op in ("weight", "constant"):
            value = tensor.values[None]
        else:
            value = evaluate(tensor, [live[x] for x in tensor.inputs])
        live[tensor] = value
        for operand in tensor.inputs:
            if last_use[operand] is tensor:
                live.pop(operand, None)
        yield tensor, value


def evaluate(tensor: Tensor, operands: Sequence[Array]) -> Array:
    result = _RULES[tensor.op](tensor, *operands, **tensor.attrs)
    may_round = tensor.op in ("add", "sub", "mul") and tensor.bits > _FLOAT64_BITS
    if may_round and tensor.scale == 0 and batched.passes_float64(result):
        return _RULES[tensor.op](tensor, *(x.astype(np.longdouble) for x in operands))
    return result


def outputs_of(model: IntegerModel, samples: Mapping[str, Array]) -> dict[str, Array]:
    wanted = {output.tensor for output in model.outputs.values()}
    found = {tensor: value for tensor, value in simulate(model, samples) if tensor in wanted}
    for tensor, value in found.items():
        _fit(tensor, value, _FLOAT64_BITS)
    count = count_samples(samples)
    return {
        name: np.broadcast_to(_shift(found[o.tensor], -o.tensor.scale), (count, *o.tensor.shape))
        for name, o in model.outputs.items()
    }


def _require(tensor: Tensor, holds: object, otherwise: str) -> None:
    if not holds:
        raise UnrepresentableError(tensor.origin, otherwise)


def _fit(tensor: Tensor, value: Array, bits: int | None = None) -> Array:
    limit = 2.0 ** ((bits or tensor.bits) - 1)
    _require(tensor, value.min() >= -limit and value.max() < limit, "overflows in fixed point")
    return value


def _shift(value: Array, left: int) -> Array:
    return real(value) if left == 0 else real(value) * 2.0**left


def _round(value: Array, right: int) -> Array:
    result = real(value) * 2.0**-right
    result += 0.5
    return np.floor(result, out=result)


def _aligned(tensor: Tensor, *values: Array) -> list[Array]:
    scale = max(operand.scale for operand in tensor.inputs)
    return [
        ranked(_shift(value, scale - operand.scale), len(tensor.shape))
        for operand, value in zip(tensor.inputs, values, strict=True)
    ]


def _broadcast(tensor: Tensor, *values: Array) -> list[Array]:
    return [ranked(_shift(value, 0), len(tensor.shape)) for value in values]


def _with_bias(tensor: Tensor, product: Array, bias: tuple[Array, ...], trailing: int) -> Array:
    for operand, value in zip(tensor.inputs[2:], bias, strict=True):
        product += _shift(value[0], tensor.scale - operand.scale).reshape(-1, *(1,) * trailing)
    return product


def _linear(tensor: Tensor, x: Array, w: Array, *bias: Array) -> Array:
    product = _shift(x, 0).reshape(-1, x.shape[-1]) @ _shift(w[0], 0).T
    return _with_bias(tensor, product, bias, 0).reshape(len(x), *tensor.shape)


def _conv(tensor: Tensor, x: Array, w: Array, *bias: Array, **attrs: Any) -> Array:
    product, rank = batched.convolve(real(x), real(w), **attrs), w.ndim - 3
    return _with_bias(tensor, product.reshape(-1, *tensor.shape), bias, rank)


def _rescale(tensor: Tensor, x: Array, scale: int, bits: int) -> Array:
    return _fit(tensor, _round(x, tensor.inputs[0].scale - scale), bits)


def _relu(tensor: Tensor, x: Array, scale: int, bits: int) -> Array:
    dropped = tensor.inputs[0].scale - scale
    return _round(np.maximum(_fit(tensor, x, bits + dropped), 0), dropped)


def _div(tensor: Tensor, a: Array, b: Array, scale: int, bits: int) -> Array:
    left = scale - tensor.inputs[0].scale + tensor.inputs[1].scale
    a, b = _broadcast(tensor, _shift(a, max(left, 0)), _shift(b, max(-left, 0)))
    _require(tensor, b.min() > 0, "divides by a number that rounds to zero")
    quotient = _fit(tensor, a, _OPERAND_BITS) / _fit(tensor, b, _OPERAND_BITS)
    return _fit(tensor, _round(quotient, 0), bits)


def _sqrt(tensor: Tensor, x: Array, scale: int) -> Array:
    _require(tensor, x.min() >= 0, "takes the root of a number that rounds below zero")
    square = _fit(tensor, _shift(x, 2 * scale - tensor.inputs[0].scale), _OPERAND_BITS)
    root: Array = np.floor(np.sqrt(square))
    return root


def _lookup(tensor: Tensor, table: Array, key: Array, first: int) -> Array:
    rows = key.astype(np.int64) - first
    _require(tensor, rows.min() >= 0 and rows.max() < table.shape[1], "looks outside its table")
    return _shift(table[0][rows], 0)


def _exponentials(
    tensor: Tensor, x: Array, table: Array, *mask: Array, axis: int, shift: int, bits: int
) -> Array:
    q = np.floor(_shift(x, -shift))
    if mask:
        q = np.where(_broadcast(tensor, *mask)[0], q, -np.inf)
    greatest = q.max(axis + 1, keepdims=True)
    _require(tensor, np.isfinite(greatest).all(), "masks a whole row; pad sequences at their end")
    gaps = greatest - q
    _require(tensor, gaps.max(where=gaps < np.inf, initial=0) < 2**bits, "overflows its table")
    entries = _shift(table[0], tensor.scale - tensor.inputs[1].scale).copy()
    entries[0] += 1
    result: Array = entries[np.minimum(gaps, len(entries) - 1).astype(np.int64)]
    return result


def _slice(_: Tensor, x: Array, starts: list[int], steps: list[int], shape: list[int]) -> Array:
    for axis, (start, step, size) in enumerate(zip(starts, steps, shape, strict=True), 1):
        x = np.moveaxis(np.moveaxis(x, axis, 0)[start::step][:size], 0, axis)
    return x


def _pad(_: Tensor, x: Array, pads: list[int], value: int) -> Array:
    widths = np.reshape(pads, (2, -1)).T
    return np.pad(_shift(x, 0), [(0, 0), *widths], constant_values=value)


_RULES: dict[str, Callable[..., Array]] = {
    "linear": _linear,
    "conv": _conv,
    "matmul": lambda t, a, b: np.matmul(*_broadcast(t, a, b)),
    "add": lambda t, a, b: np.add(*_aligned(t, a, b)),
    "sub": lambda t, a, b: np.subtract(*_aligned(t, a, b)),
    "mul": lambda t, a, b: np.multiply(*_broadcast(t, a, b)),
    "sum": lambda _, x, axes: _shift(x, 0).sum(tuple(axis + 1 for axis in axes), keepdims=True),
    "rescale": _rescale,
    "relu": _relu,
    "div": _div,
    "sqrt": _sqrt,
    "less": lambda t, a, b: _shift(np.less(*_aligned(t, a, b)), 0),
    "maximum": lambda t, a, b: np.maximum(*_aligned(t, a, b)),
    "minimum": lambda t, a, b: np.minimum(*_aligned(t, a, b)),
    "max": lambda _, x, axis: x.max(axis + 1, keepdims=True),
    "argmax": lambda _, x, axis: _shift(x.argmax(axis + 1, keepdims=True), 0),
    "lookup": _lookup,
    "exponentials": _exponentials,
    "reshape": lambda _, x, shape: x.reshape(len(x), *shape),
    "transpose": lambda _, x, axes: x.transpose(0, *(axis + 1 for axis in axes)),
    "expand": lambda _, x, shape: np.broadcast_to(ranked(x, len(shape)), (len(x), *shape)),
    "slice": _slice,
    "pad": _pad,
    "take": lambda _, x, index, axis: x.take(index[0], axis + 1),
    "concat": lambda t, a, b, axis: batched.concatenate(_aligned(t, a, b), axis),
}
