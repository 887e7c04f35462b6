"""Makes nodes of the float graph: works out shapes, and drops or folds what needs no node."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tessera.arrays import Array
from tessera.importer.floats.batched import real
from tessera.importer.floats.graph import Node, Shape
from tessera.importer.floats.runtime import ELEMENTWISE, fold

_EXACT_FLOAT32 = 2**24
_MOST_DIGITS = 44
_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}
_ALWAYS_WHOLE = {"Less", "Equal", "Floor", "Round", "FloorDiv", "Ordinal"}
_KEEPS_WHOLE = {"Add", "Sub", "Mul", "Max", "Min", "Relu", "Where", "Rounded", "Wrap", "Index"}


def constant(value: ArrayLike, *, learned: bool = False, name: str = "") -> Node:
    """Its value is kept exactly, in single precision where that holds it."""
    given = np.asarray(value)
    with np.errstate(over="ignore"):
        held = given.astype(np.float32, copy=False)
    if given.itemsize >= 4 and given.dtype != np.float32 and np.any(held != real(given)):
        held = real(given)
    # Whether learned reals happen to be whole is a secret too.
    integer = given.dtype.kind in "biu" or (
        not learned and bool(np.all((held == np.rint(held)) & (abs(held) <= _EXACT_FLOAT32)))
    )
    return Node("Constant", (), held.shape, {}, integer, name, held, learned)


def derived(value: Array, *sources: Node) -> Node:
    """A constant that is computed from others."""
    named = next((source for source in sources if source.learned), sources[0])
    node = constant(value, learned=named.learned, name=named.name)
    node.integer |= all(s.integer for s in sources) and bool(np.all(value == np.rint(value)))
    return node


def _node(operand: Node | float) -> Node:
    return operand if isinstance(operand, Node) else constant(operand)


def elementwise(op: str, *operands: Node | float, **attrs: object) -> Node:
    inputs = tuple(map(_node, operands))
    shape = np.broadcast_shapes(*(node.shape for node in inputs))
    integer = op in _ALWAYS_WHOLE or (op in _KEEPS_WHOLE and all(n.integer for n in inputs))
    return _folded(Node(op, inputs, shape, attrs, integer))


def _folded(node: Node) -> Node:
    if any(operand.op != "Constant" for operand in node.inputs):
        return node
    folded = derived(fold(node), *node.inputs)
    folded.integer |= node.integer
    return folded


def binary(op: str, left: Node | float, right: Node | float) -> Node:
    """In a sum, product, maximum or minimum, a constant ends up on the right."""
    a, b = _node(left), _node(right)
    shape = np.broadcast_shapes(a.shape, b.shape)
    if a.op == b.op == "Constant":
        # Weights stay in single precision. A reciprocal must not, or x / 3600 would not be exact.
        is_exact = op == "Div" or (a.integer and b.integer)
        values = [real(node.value) if is_exact else node.value for node in (a, b)]
        with np.errstate(all="ignore"):
            return derived(ELEMENTWISE[op](*values), a, b)
    if a.op == "Constant" and op in ("Add", "Mul", "Max", "Min", "Equal"):
        a, b = b, a
    if b.op == "Constant":
        if not b.learned and np.all(b.value == b.value.flat[0]):
            b = derived(b.value.flat[0], b)
        if op in _NEUTRAL and b.literal == _NEUTRAL[op]:
            return expand(a, shape)
        if op == "Div":
            return expand(mul(a, binary("Div", 1, b)), shape)
        if op == "Sub":
            return expand(add(a, derived(-b.value, b)), shape)
    return expand(elementwise(op, a, b), shape)


def add(a: Node | float, b: Node | float) -> Node:
    return binary("Add", a, b)


def sub(a: Node | float, b: Node | float) -> Node:
    return binary("Sub", a, b)


def mul(a: Node | float, b: Node | float) -> Node:
    return binary("Mul", a, b)


def div(a: Node | float, b: Node | float) -> Node:
    return binary("Div", a, b)


def where(condition: Node, a: Node, b: Node) -> Node:
    shape = np.broadcast_shapes(condition.shape, a.shape, b.shape)
    if condition.op == "Constant" and not condition.learned and np.ptp(condition.value) == 0:
        return expand(a if condition.value.any() else b, shape)
    if condition.op == a.op == b.op == "Constant":
        return derived(np.where(condition.value, a.value, b.value), condition, a, b)
    if (a.literal, b.literal) == (1, 0):
        return expand(condition, shape)
    return elementwise("Where", condition, a, b)


def _moved(op: str, x: Node, shape: Shape, **attrs: object) -> Node:
    return Node(op, (x,), shape, attrs, x.integer)


def reshape(x: Node, shape: Sequence[int]) -> Node:
    while x.op == "Reshape":
        x = x.inputs[0]
    if x.shape == tuple(shape):
        return x
    if x.op == "Constant":
        return derived(x.value.reshape(shape), x)
    return _moved("Reshape", x, tuple(shape))


def expand(x: Node, shape: Shape) -> Node:
    if x.size == np.prod(shape):
        return reshape(x, shape)
    if x.op == "Constant":
        return derived(np.broadcast_to(x.value, shape), x)
    return _moved("Expand", x, shape)


def transpose(x: Node, perm: Iterable[int]) -> Node:
    order = tuple(perm)
    if x.op == "Transpose":
        x, order = x.inputs[0], tuple(x.attrs["perm"][axis] for axis in order)
    shape = tuple(x.shape[axis] for axis in order)
    long_axes = [axis for axis in order if x.shape[axis] > 1]
    if long_axes == sorted(long_axes):
        return reshape(x, shape)
    if x.op == "Constant":
        return derived(x.value.transpose(order), x)
    return _moved("Transpose", x, shape, perm=order)


def swap_axes(x: Node, first: int, second: int) -> Node:
    order = list(range(len(x.shape)))
    order[first], order[second] = order[second], order[first]
    return transpose(x, order)


def resized(shape: Shape, axes: Iterable[int], size: int) -> Shape:
    chosen = set(axes)
    return tuple(size if axis in chosen else old for axis, old in enumerate(shape))


def take(x: Node, axis: int, positions: Iterable[Any]) -> Node:
    index = tuple(int(position) for position in positions)
    if index == tuple(range(x.shape[axis])):
        return x
    if x.op == "Constant":
        return derived(x.value.take(index, axis), x)
    return _moved("Take", x, resized(x.shape, [axis], len(index)), axis=axis, index=index)


def pad(x: Node, pads: Sequence[int]) -> Node:
    """`pads` has all beginnings, then all ends."""
    rank = len(x.shape)
    shape = tuple(pads[i] + size + pads[rank + i] for i, size in enumerate(x.shape))
    if x.op == "Constant":
        return derived(np.pad(x.value, np.reshape(pads, (2, -1)).T), x)
    return _moved("Pad", x, shape, pads=tuple(pads)) if any(pads) else x


def concat(parts: Sequence[Node], axis: int) -> Node:
    inputs = tuple(part for part in parts if part.size)
    if len(inputs) == 1:
        return inputs[0]
    shape = resized(inputs[0].shape, [axis], sum(part.shape[axis] for part in inputs))
    return Node("Concat", inputs, shape, {"axis": axis}, all(part.integer for part in inputs))


def reduce_sum(x: Node, axes: Iterable[int]) -> Node:
    long_axes = tuple(sorted(axis for axis in axes if x.shape[axis] > 1))
    if not long_axes:
        return x
    if x.op == "Constant":
        return derived(real(x.value).sum(long_axes, keepdims=True), x)
    return _moved("ReduceSum", x, resized(x.shape, long_axes, 1), axes=long_axes)


def reduce_mean(x: Node, axes: Iterable[int]) -> Node:
    total = reduce_sum(x, axes)
    return mul(total, total.size / x.size)


def reduce_max(x: Node, axes: Iterable[int]) -> Node:
    for axis in axes:
        if x.shape[axis] > 1:
            x = _moved("ReduceMax", x, resized(x.shape, [axis], 1), axis=axis)
    return x


def arg_max(x: Node, axis: int) -> Node:
    return Node("ArgMax", (x,), resized(x.shape, [axis], 1), {"axis": axis}, integer=True)


def softmax(x: Node, axis: int) -> Node:
    numerators = exponentials(x, axis)
    return div(numerators, reduce_sum(numerators, [axis]))


def log_softmax(x: Node, axis: int) -> Node:
    total = reduce_sum(exponentials(x, axis), [axis])
    return sub(sub(x, reduce_max(x, [axis])), elementwise("Log", total))


def absolute(x: Node) -> Node:
    return binary("Max", x, mul(x, -1))


def sign(x: Node) -> Node:
    return sub(binary("Less", 0, x), binary("Less", x, 0))


def rounded(x: Node, dtype: np.dtype[Any]) -> Node:
    """As ONNX stores the result of an operation in that type."""
    if dtype.kind in "iu":
        return elementwise("Wrap", x, bits=8 * dtype.itemsize, low=int(np.iinfo(dtype).min))
    if dtype.kind != "f" or x.op == "Constant":
        return x
    # A stored number has at most 48 bits, so a double is rounded where their errors end.
    return elementwise("Rounded", x, digits=min(np.finfo(dtype).nmant + 1, _MOST_DIGITS))


def exponentials(x: Node, axis: int) -> Node:
    return Node("Exponentials", (x,), x.shape, {"axis": axis, "gain": 1.0})


def weight(node: Node, *, whole: bool = False) -> Node:
    """A constant in a place that holds parameters, which is secret whatever its value."""
    if node.op != "Constant" or node.learned:
        return node
    return replace(node, learned=True, integer=whole and node.integer)


def linear(x: Node, matrix: Node, *bias: Node) -> Node:
    inputs = (x, matrix, *bias)
    integer = all(node.integer for node in inputs)
    return _folded(Node("Linear", inputs, (*x.shape[:-1], matrix.shape[0]), {}, integer))


def matmul(a: Node, b: Node) -> Node:
    """Of operands with at least two axes."""
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shape = (*batch, a.shape[-2], b.shape[-1])
    return _folded(Node("MatMul", (a, b), shape, {}, a.integer and b.integer))


def place(index: Node, count: int, *, checked: bool = True) -> Node:
    """An index as ONNX counts it. Unless it is `checked`, its user must refuse what is outside."""
    return elementwise("Index", index, count=count, checked=checked)


def one_hot(index: Node, count: int) -> Node:
    """On a new last axis."""
    return binary("Equal", reshape(index, (*index.shape, 1)), constant(np.arange(count)))


def rows(table: Node, index: Node) -> Node:
    """table[index], of a table with two axes."""
    count, width = table.shape
    shape = (*index.shape, width)
    if index.op == "Constant":
        return reshape(take(table, 0, index.value.ravel() % count), shape)
    if table.op == "Constant":
        inputs = weight(table, whole=True), place(index, count, checked=False)
        return Node("Embed", inputs, shape, {}, table.integer)
    return reshape(
        matmul(one_hot(place(reshape(index, (index.size,)), count), count), table), shape
    )


def pick(x: Node, index: Node, axis: int) -> Node:
    """NumPy's take_along_axis, for indices that are known to lie on the axis."""
    x, index = swap_axes(x, axis, -1), swap_axes(index, axis, -1)
    picked = matmul(one_hot(index, x.shape[-1]), reshape(x, (*x.shape, 1)))
    return swap_axes(reshape(picked, picked.shape[:-1]), axis, -1)
