"""Makes nodes of the float graph: works out shapes, and drops or folds what needs no node."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tessera.arrays import Array
from tessera.importer.floats.graph import Node, Shape

_EXACT_FLOAT32 = 2**24
_ARITHMETIC: dict[str, Callable[[Array, Array], Array]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Max": np.maximum,
    "Min": np.minimum,
    "Less": np.less,
    "Equal": np.equal,
}
_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}
_ALWAYS_WHOLE = {"Less", "Equal", "Floor", "Ceil", "Round", "Sign"}
_KEEPS_WHOLE = {"Add", "Sub", "Mul", "Max", "Min", "Relu", "Where"}


def constant(value: ArrayLike, *, learned: bool = False, name: str = "") -> Node:
    given = np.asarray(value)
    with np.errstate(over="ignore"):
        real = given.astype(np.float32, copy=False)
    # Whether learned reals happen to be whole is a secret too.
    integer = given.dtype.kind in "biu" or (
        not learned and bool(np.all((real == np.rint(real)) & (abs(real) <= _EXACT_FLOAT32)))
    )
    return Node("Constant", (), real.shape, {}, integer, name, real, learned)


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
    return Node(op, inputs, shape, attrs, integer)


def binary(op: str, left: Node | float, right: Node | float) -> Node:
    """In a sum, product, maximum or minimum, a constant ends up on the right."""
    a, b = _node(left), _node(right)
    shape = np.broadcast_shapes(a.shape, b.shape)
    if a.op == b.op == "Constant":
        with np.errstate(all="ignore"):
            return derived(_ARITHMETIC[op](a.value, b.value), a, b)
    if a.op == "Constant" and op in ("Add", "Mul", "Max", "Min", "Equal"):
        a, b = b, a
    if b.op == "Constant":
        if not b.learned and np.all(b.value == b.value.flat[0]):
            b = constant(b.value.flat[0])
        if op in _NEUTRAL and b.literal == _NEUTRAL[op]:
            return expand(a, shape)
        if op == "Div":
            return expand(mul(a, binary("Div", 1, b)), shape)
        if op == "Sub":
            return expand(add(a, mul(b, -1)), shape)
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
    return _moved("ReduceSum", x, resized(x.shape, long_axes, 1), axes=long_axes)


def reduce_mean(x: Node, axes: Iterable[int]) -> Node:
    total = reduce_sum(x, axes)
    return mul(total, total.size / x.size)


def reduce_max(x: Node, axes: Iterable[int]) -> Node:
    for axis in axes:
        if x.shape[axis] > 1:
            x = _moved("ReduceMax", x, resized(x.shape, [axis], 1), axis=axis)
    return x


def exponentials(x: Node, axis: int) -> Node:
    return Node("Exponentials", (x,), x.shape, {"axis": axis, "gain": 1.0})


def weight(node: Node) -> Node:
    """A constant in a place that holds parameters, which is secret whatever its value."""
    if node.op != "Constant" or node.learned:
        return node
    return constant(node.value, learned=True, name=node.name)


def linear(x: Node, matrix: Node, *bias: Node) -> Node:
    inputs = (x, matrix, *bias)
    integer = all(node.integer for node in inputs)
    return Node("Linear", inputs, (*x.shape[:-1], matrix.shape[0]), {}, integer)


def matmul(a: Node, b: Node) -> Node:
    """Of operands with at least two axes."""
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shape = (*batch, a.shape[-2], b.shape[-1])
    return Node("MatMul", (a, b), shape, {}, a.integer and b.integer)


def rows(table: Node, index: Node) -> Node:
    """table[index], of a table with two axes."""
    count, width = table.shape
    shape = (*index.shape, width)
    if index.op == "Constant":
        return reshape(take(table, 0, index.value.ravel() % count), shape)
    if table.op == "Constant":
        return Node("Embed", (weight(table), index), shape, {}, table.integer)
    column = reshape(index, (index.size, 1))
    forwards = binary("Equal", column, constant(np.arange(count)))
    backwards = binary("Equal", column, constant(np.arange(-count, 0)))
    return reshape(matmul(add(forwards, backwards), table), shape)
