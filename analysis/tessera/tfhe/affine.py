"""What the float graph's linear nodes do to forms."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from tessera.arrays import Array
from tessera.importer.floats.graph import Node, Shape
from tessera.tfhe.forms import Form, constant_form, gather_matrix

_LINEAR = {"Reshape", "Expand", "Transpose", "Concat", "Take", "Pad", "ReduceSum", "Center"}
_LINEAR |= {"Add", "Sub"}
_BILINEAR = {"Mul", "MatMul", "Linear", "Conv"}


def is_affine(node: Node, varies: Sequence[bool]) -> bool:
    """`varies` tells, of each operand, whether it depends on the input."""
    return (
        node.op in _LINEAR
        or (node.op in _BILINEAR and sum(varies) == 1)
        or (node.op == "Div" and not varies[1])
    )


def places(shape: Shape) -> Array:
    return np.arange(math.prod(shape)).reshape(shape)


def broadcast(form: Form, shape: Shape, wanted: Shape) -> Form:
    if math.prod(shape) == math.prod(wanted):
        return form
    return form.taken(np.broadcast_to(places(shape), wanted))


def windows(node: Node, kernel: Sequence[int]) -> Array:
    """Where a Conv or MaxPool reads: [batch, channel, place, tap], with -1 in the padding."""
    rank, pads = len(kernel), node.attrs["pads"]
    widths = [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)]
    padded = np.pad(places(node.inputs[0].shape), widths, constant_values=-1)
    starts = np.indices(node.shape[2:]).reshape(rank, -1, 1)
    taps = np.indices(kernel).reshape(rank, 1, -1)
    strides, dilations = (np.reshape(node.attrs[x], (rank, 1, 1)) for x in ("strides", "dilations"))
    return padded[(..., *(starts * strides + taps * dilations))]


def affine_form(node: Node, operands: Sequence[Form]) -> Form:
    x, attrs, index = operands[0], node.attrs, places(node.inputs[0].shape)
    match node.op:
        case "Reshape" | "Expand":
            return broadcast(x, index.shape, node.shape)
        case "Transpose":
            return x.taken(index.transpose(attrs["perm"]))
        case "Take":
            return x.taken(index.take(attrs["index"], attrs["axis"]))
        case "Pad":
            return _padded(x, index, attrs["pads"])
        case "Concat":
            return _joined(node, operands)
        case "ReduceSum":
            return _summed(x, index, attrs["axes"])
        case "Center":
            total = _summed(x, index, attrs["axes"])
            kept = index.sum(attrs["axes"], keepdims=True)
            mean = total.scaled(np.full(kept.size, kept.size / index.size))
            return replace(x - broadcast(mean, kept.shape, node.shape), channels=x.channels)
        case "Linear" | "Conv":
            return _weighted(node, operands)
        case "MatMul":
            return _product(node, operands)
    a, b = (broadcast(f, n.shape, node.shape) for f, n in zip(operands, node.inputs, strict=True))
    if node.op in ("Add", "Sub"):
        return a + b if node.op == "Add" else a - b
    if node.op == "Div":
        return a.scaled(1 / b.bias)
    return a.scaled(b.bias) if a.terms else b.scaled(a.bias)


def _padded(x: Form, index: Array, pads: Sequence[int]) -> Form:
    widths = list(zip(pads[: index.ndim], pads[index.ndim :], strict=True))
    form = x.taken(np.pad(index, widths, constant_values=-1))
    return replace(form, channels=x.channels[np.pad(index, widths, "edge").ravel()])


def _joined(node: Node, parts: Sequence[Form]) -> Form:
    axis = node.attrs["axis"]
    index = np.concatenate([places(part.shape) for part in node.inputs], axis)
    owner = np.concatenate([np.full(part.shape, i) for i, part in enumerate(node.inputs)], axis)
    spread = [part.taken(np.where(owner == i, index, -1)) for i, part in enumerate(parts)]
    labels = np.stack([part.channels for part in spread])[owner.ravel(), np.arange(node.size)]
    return replace(reduce(Form.__add__, spread), channels=labels * len(parts) + owner.ravel())


def _summed(x: Form, index: Array, axes: Sequence[int]) -> Form:
    count = math.prod(index.shape[axis] for axis in axes)
    rows = np.moveaxis(index, axes, range(-len(axes), 0)).reshape(-1, count)
    return x.mapped(gather_matrix(rows, np.ones(1), index.size), x.channels[rows[:, 0]])


def _weighted(node: Node, operands: Sequence[Form]) -> Form:
    x, weights, *bias = operands
    shape, kernel = node.inputs[0].shape, node.inputs[1].shape
    if node.op == "Linear":
        index = places(shape).reshape(-1, 1, shape[-1])
        values = weights.bias.reshape(kernel)
        feature = np.arange(node.size) % kernel[0]
        channels = np.arange(node.size)
    else:
        groups, count = node.attrs["group"], math.prod(node.shape[2:])
        # Both become [batch, group, output channel, place, input channel and tap].
        index = windows(node, kernel[2:]).reshape(shape[0], groups, kernel[1], count, -1)
        index = index.swapaxes(2, 3).reshape(shape[0], groups, 1, count, -1)
        values = weights.bias.reshape(groups, kernel[0] // groups, 1, -1)
        channels = feature = np.arange(node.size) // count % kernel[0]
    form = x.mapped(gather_matrix(index, values, math.prod(shape)), channels)
    return form + constant_form(bias[0].bias[feature]) if bias else form


def _product(node: Node, operands: Sequence[Form]) -> Form:
    left, right = (places(operand.shape) for operand in node.inputs)
    factors = [left[..., None, :], right.swapaxes(-1, -2)[..., None, :, :]]
    varying = 0 if operands[0].terms else 1
    weights = operands[1 - varying].bias[factors[1 - varying]]
    matrix = gather_matrix(factors[varying], weights, node.inputs[varying].size)
    return operands[varying].mapped(matrix, np.arange(node.size))
