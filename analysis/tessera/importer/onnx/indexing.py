"""ONNX operators that gather and scatter, at indices that may come from the data."""

import math
from collections.abc import Sequence

import numpy as np

from tessera.arrays import Array
from tessera.importer.floats import build
from tessera.importer.floats.build import add, binary, mul, reshape, sub
from tessera.importer.floats.graph import Node
from tessera.importer.onnx.call import Call, Translators, UntranslatableError

TRANSLATORS = Translators()


def _gather(call: Call, axis: int) -> Node:
    data = call[0]
    if call.proto.input[1] not in call.varying:
        index = call.fixed(1, "indices").ravel() % data.shape[axis]
        return reshape(build.take(data, axis, index), call.shape)
    others = [other for other in range(len(data.shape)) if other != axis]
    rows = build.transpose(data, [axis, *others])
    picked = build.rows(reshape(rows, (rows.shape[0], rows.size // rows.shape[0])), call[1])
    picked = reshape(picked, call[1].shape + rows.shape[1:])
    rank = len(call[1].shape)
    order = [*range(rank, rank + axis), *range(rank), *range(rank + axis, len(picked.shape))]
    return reshape(build.transpose(picked, order), call.shape)


TRANSLATORS.update(
    Gather=lambda call: _gather(call, call.axis(0)),
    ArrayFeatureExtractor=lambda call: _gather(call, len(call[0].shape) - 1),
)


def _flat_index(data: Node, coordinates: Sequence[Node]) -> Node:
    """On as many of the first axes as there are coordinates."""
    flat = build.constant(0)
    for size, coordinate in zip(data.shape, coordinates, strict=False):
        flat = add(mul(flat, size), build.place(coordinate, size))
    return flat


def _at(data: Node, coordinates: Sequence[Node]) -> Node:
    count = math.prod(data.shape[: len(coordinates)])
    return build.rows(reshape(data, (count, data.size // count)), _flat_index(data, coordinates))


def _element_coordinates(index: Node, axis: int) -> list[Node]:
    coordinates = [build.constant(grid) for grid in np.indices(index.shape)]
    coordinates[axis] = index
    return coordinates


def _last_axis(index: Node) -> list[Node]:
    return [build.take(index, len(index.shape) - 1, [i]) for i in range(index.shape[-1])]


@TRANSLATORS.register("GatherElements")
def _gather_elements(call: Call) -> Node:
    data, index, axis = call[0], call[1], call.axis(0)
    if "Constant" in (data.op, index.op):
        return reshape(_at(data, _element_coordinates(index, axis)), call.shape)
    for other, size in enumerate(index.shape):
        data = data if other == axis else build.take(data, other, range(size))
    return build.pick(data, build.place(index, data.shape[axis]), axis)


@TRANSLATORS.register("GatherND")
def _gather_nd(call: Call) -> Node:
    batch = np.indices((*call[1].shape[:-1], 1))[: call.attribute("batch_dims", 0)]
    return reshape(_at(call[0], [*map(build.constant, batch), *_last_axis(call[1])]), call.shape)


@TRANSLATORS.register("ScatterND")
def _scatter_nd(call: Call) -> Node:
    data, index = call[0], call[1]
    count = math.prod(data.shape[: index.shape[-1]])
    return _scatter_flat(call, _flat_index(data, _last_axis(index)), count)


@TRANSLATORS.register("ScatterElements", "Scatter")
def _scatter_elements(call: Call) -> Node:
    data, index, axis = call[0], call[1], call.axis(0)
    size = data.shape[axis]
    if index.op == "Constant" or build.resized(index.shape, [axis], size) != data.shape:
        return _scatter_flat(call, _flat_index(data, _element_coordinates(index, axis)), data.size)
    data, index, updates = (build.swap_axes(x, axis, -1) for x in call.operands())
    columns = (reshape(x, (*x.shape, 1)) for x in (data, updates))
    result = _scatter(call, build.place(index, size), *columns)
    return build.swap_axes(reshape(result, data.shape), axis, -1)


def _scatter_flat(call: Call, index: Node, count: int) -> Node:
    width = call[0].size // count
    data, updates = reshape(call[0], (count, width)), reshape(call[2], (index.size, width))
    if index.op == "Constant" and call.attribute("reduction", "none") == "none":
        return reshape(_assigned(data, index.value.ravel(), updates), call.shape)
    return reshape(_scatter(call, reshape(index, (index.size,)), data, updates), call.shape)


def _assigned(data: Node, index: Array, updates: Node) -> Node:
    """How PyTorch writes assignment to a slice."""
    count = data.shape[0]
    sources = np.arange(count)
    sources[index.astype(np.int64)] = count + np.arange(len(index))
    if sources.min() >= count:
        return build.take(updates, 0, sources - count)
    return build.take(build.concat([data, updates], 0), 0, sources)


def _scatter(call: Call, index: Node, data: Node, updates: Node) -> Node:
    """Of [..., updates] places into [..., places, width], with [..., updates, width]."""
    reduction, axis = call.attribute("reduction", "none"), len(index.shape) - 1
    if reduction not in ("none", "add", "mul", "max", "min"):
        raise UntranslatableError(f"has the reduction '{reduction}', which is not supported")
    count = index.shape[-1]
    hot = build.one_hot(index, data.shape[-2])
    if reduction == "none":
        # Of several updates to one place, the last stands.
        column = reshape(index, (*index.shape, 1))
        same = binary("Equal", column, build.swap_axes(column, -1, -2))
        later = build.reduce_sum(mul(same, build.constant(np.tri(count, k=-1).T)), [axis + 1])
        hot = mul(hot, binary("Less", later, 1))
        data = mul(data, sub(1, build.swap_axes(build.reduce_sum(hot, [axis]), -1, -2)))
    hot = build.swap_axes(hot, -1, -2)
    if reduction in ("none", "add"):
        return add(data, build.matmul(hot, updates))
    for i in range(count):
        combined = binary(reduction.title(), data, build.take(updates, axis, [i]))
        data = build.where(build.take(hot, axis + 1, [i]), combined, data)
    return data
