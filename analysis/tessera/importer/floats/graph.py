"""The float graph: what a model does to one sample, with every shape known.

Every node makes one real tensor; truth is 1 or 0. Broadcasting is NumPy's.

    Input, Constant
    Reshape, Expand, Transpose(perm), Concat(axis), Take(axis, index), Pad(pads)    Pad adds zeros
    Linear x w [b]                     x @ w.T + b, with constant w and b
    Conv x w [b] (strides, pads, dilations, group), MatMul, Embed table index
    MaxPool(kernel, strides, pads, dilations)
    ReduceSum(axes), ReduceMax(axis), ArgMax(axis)                                  axes stay
    Add, Sub, Mul, Div, Sqrt, Relu, Max, Min, Less, Equal, Where
    Floor, Round                       Round takes a tie to the even number
    FloorDiv a b                       floor(a / b), with b > 0
    Rounded x (digits)                 to that many binary digits, as floating point rounds
    Ordinal x                          the count of float32s from zero to x, with its sign
    Stretched x (by)                   a float32 input, each column doubled that many times
    Wrap x (bits, low)                 a whole number, wrapped into [low, low + 2^bits)
    Index x (count, checked)           a place among `count`, with negative ones from the end
    Ranking x (axis, count)            the places of the greatest `count`, greatest first
    Trees x (forest)                   the leaf that each tree gives for a row of features
    Function x (body)                  any other function of each element; `body` is over ARGUMENT
    Center x (axes)                    x less its mean
    InverseNorm x (axes, gain, epsilon)    gain / sqrt(sum of x^2 + epsilon)
    Exponentials x [keep] (axis, gain)     exp(gain (x - its maximum)) where keep is 1, else 0
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np

from tessera.arrays import Array

Shape: TypeAlias = tuple[int, ...]

MOVES = {"Reshape", "Expand", "Transpose", "Concat", "Take", "Pad"}
# ONNX's functions that integers compute only through a table. `fuse` makes Functions of them.
TABULATED = {
    *("Exp", "Log", "Pow", "Erf"),
    *("Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh"),
    *("Tanh", "Sigmoid", "HardSigmoid", "HardSwish", "Softplus", "Softsign", "Gelu", "Mish"),
    *("Elu", "Celu", "Selu", "LeakyRelu"),
}


@dataclass(eq=False, repr=False)
class Node:
    op: str
    inputs: tuple["Node", ...]
    shape: Shape
    attrs: dict[str, Any] = field(default_factory=dict)
    integer: bool = False  # whole numbers, which must stay exact
    name: str = ""  # of the ONNX node or initializer that it came from
    value: Array = field(default_factory=lambda: np.empty(0))  # of a Constant
    learned: bool = False  # a Constant that must stay secret
    bound: float = math.inf  # on its magnitude, where the translator knows one

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def literal(self) -> float | None:
        """The value of a public constant of one element."""
        if self.op == "Constant" and not self.learned and self.size == 1:
            return float(self.value.item())
        return None


ARGUMENT = Node("Input", (), (), name="argument")


@dataclass
class Graph:
    inputs: dict[str, Node]
    outputs: dict[str, Node]
    trained: frozenset[Node] = frozenset()  # the Constants that --train chose

    def nodes(self) -> list[Node]:
        return ordered([*self.inputs.values(), *self.outputs.values()])

    def uses(self) -> Counter[Node]:
        counts = Counter(self.outputs.values())
        for node in self.nodes():
            counts.update(node.inputs)
        return counts


class _Linked(Protocol):
    @property
    def inputs(self) -> tuple[Any, ...]: ...


_Item = TypeVar("_Item", bound=_Linked)


def ordered(ends: Iterable[_Item], skip: Callable[[_Item], bool] = lambda _: False) -> list[_Item]:
    """The nodes that `ends` rest on, each after its inputs."""
    order: list[_Item] = []
    seen: set[_Item] = set()
    stack = [(node, False) for node in reversed(list(ends))]
    while stack:
        node, ready = stack.pop()
        if ready:
            order.append(node)
        elif node not in seen and not skip(node):
            seen.add(node)
            stack.append((node, True))
            stack.extend((operand, False) for operand in reversed(node.inputs))
    return order


def name_new_nodes(end: Node, name: str) -> Node:
    for node in ordered([end], skip=lambda node: bool(node.name)):
        node.name = name
    return end


# Given a node whose inputs are already rewritten, and how often each node is used, a rule returns
# an equal node or None.
Rule: TypeAlias = Callable[[Node, Counter[Node]], Node | None]


def rewrite(graph: Graph, rule: Rule) -> Graph:
    """Applies `rule` from the inputs on, and merges nodes that compute the same thing."""
    old_uses = graph.uses()
    uses: Counter[Node] = Counter()
    moved: dict[Node, Node] = {}
    distinct: dict[object, Node] = {}
    for old in graph.nodes():
        inputs = tuple(moved[operand] for operand in old.inputs)
        node = old if inputs == old.inputs else replace(old, inputs=inputs)
        node = name_new_nodes(rule(node, uses) or node, old.name)
        moved[old] = distinct.setdefault(_identity(node), node)
        uses[moved[old]] += old_uses[old]
    return Graph(graph.inputs, {name: moved[node] for name, node in graph.outputs.items()})


def _identity(node: Node) -> object:
    if node.op == "Input" or node.learned:
        return node
    value = node.value.dtype, node.value.tobytes()
    return node.op, node.inputs, node.shape, tuple(node.attrs.items()), value
