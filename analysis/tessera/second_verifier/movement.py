"""The operators that only move elements (lowering-operators.md, Moving elements)."""

from collections.abc import Callable
from math import prod

from .circuit import Shape
from .errors import expect
from .layouts import Layout, Map
from .node import Node
from .values import Value


def unstride(stride: int, count: int) -> list[int] | None:
    if stride == 1:
        return None
    length = (count - 1) * stride + 1
    expect(length <= 2**20, "a stride's index is too long")
    return [-1 if j % stride else j // stride for j in range(length)]


def reshape(x: Value, old_shape: Shape, new_shape: Shape) -> Value:
    old, new = list(Layout.dense(old_shape).axes), list(Layout.dense(new_shape).axes)
    merged: dict[int, int] = {}
    runs = {}
    while old:
        old_run, new_run = [old.pop()], [new.pop()]
        while difference := prod(n for _, n in old_run) - prod(n for _, n in new_run):
            run, source = (new_run, new) if difference > 0 else (old_run, old)
            run.append(source.pop())
        name = new_run[0][0]
        merged |= {axis: name for axis, _ in old_run}
        runs[name] = Layout.of(reversed(new_run))
    return x.merge(merged).split(runs)


def transposition(node: Node) -> dict[int, int]:
    return {node.axes[old]: node.axes[i] for i, old in enumerate(node.attributes["axes"])}


def slice_(node: Node, x: Value) -> Value:
    mapping, starts, steps = x.plain_map(), node.attributes["starts"], node.attributes["steps"]
    for i, axis in enumerate(node.axes):
        mapping.over(axis, node.shape[i], steps[i], starts[i])
    return x.remap(mapping)


def slice_backward(node: Node, g: Value, x: Value) -> Value:
    mapping = Map.plain(g.layout, x.layout)
    for i, axis in enumerate(node.axes):
        start, step = node.attributes["starts"][i], node.attributes["steps"][i]
        sign, index = 1 if step > 0 else -1, unstride(abs(step), node.shape[i])
        mapping.over(axis, x.layout[axis], sign, -sign * start, index)
    return g.remap(mapping)


def moved_by_pads(node: Node, x: Value, shape: Shape, sign: int) -> Value:
    mapping = x.plain_map()
    for i, axis in enumerate(node.axes):
        mapping.over(axis, shape[i], 1, sign * node.attributes["pads"][i])
    return x.remap(mapping)


def pad(node: Node, x: Value) -> Value:
    return moved_by_pads(node, x.offset(-node["value"]), node.shape, -1).offset(node["value"])


def take(node: Node, x: Value, _: Value) -> Value:
    indices = node.operands[1].elements
    return x.remap(x.plain_map().over(node.axes[node["axis"]], len(indices), 1, 0, indices))


def concat(node: Node, a: Value, b: Value) -> Value:
    axis, size = node.axes[node["axis"]], node.shape[node["axis"]]
    a, b = a.upscale(node.scale), b.upscale(node.scale)
    return (a.slice(axis, 0, size) + b.slice(axis, -a.layout[axis], size)).one_of(a, b)


MOVEMENTS: dict[str, Callable[..., Value]] = {
    "reshape": lambda node, x: reshape(x, node.operands[0].shape, node.shape),
    "transpose": lambda node, x: x.rename(transposition(node)),
    "expand": lambda node, x: x.arrange(x.layout.resize_by(Layout.dense(node.shape))),
    "slice": slice_,
    "pad": pad,
    "take": take,
    "concat": concat,
}
