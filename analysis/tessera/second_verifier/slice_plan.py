"""Which nodes are lowered in slices, along what axis, and how long those are (slices.md)."""

from math import prod
from typing import NamedTuple

from .errors import expect
from .field import ceil_div
from .graph import Graph
from .layouts import LAST
from .movement import transposition
from .node import Node

COMMITTING = {"rescale", "relu", "div", "sqrt", "less", "max", "lookup", "exponentials"}
ALIKE = {"add", "sub", "mul", "sum", "rescale", "relu", "div", "sqrt", "less", "maximum", "minimum"}
ALIKE |= {"expand", "pad", "output"}

# For each operand, the axis that one of the node drives, if any.
Driven = list[int | None]


class Slicing(NamedTuple):
    axis: int
    driven: Driven
    length: int
    size: int

    def under(self, coordinates: range) -> range:
        return range(coordinates.start // self.length, ceil_div(coordinates.stop, self.length))

    def coordinates(self, i: int) -> range:
        return range(i * self.length, min((i + 1) * self.length, self.size))


Plan = dict[Node, Slicing]


def named_axes(node: Node, a: int) -> Driven | None:
    """The table of slices.md. It gives None for an axis that cannot be free."""
    operator, x, place = node.operator, node.operands[0], a - node.axes.start
    if operator in ALIKE:
        return [a, a]
    if "axis" in node.attributes:
        second = a if operator == "concat" else None
        return None if place == node["axis"] else [a, second, a]
    if operator == "slice":
        return [a] if node.attributes["steps"][place] > 0 else None
    if operator == "linear":
        return [a, None, None] if a < LAST else [None, 9, LAST]
    if operator == "matmul":
        return [None if a == LAST else a, None if a == 9 else a]
    if operator == "conv":
        return None if a == node.operands[1].axes[1] else [a, None, None]
    if operator == "lookup":
        key_axis = a + len(x.shape) - 1
        return [None, key_axis, None] if key_axis <= LAST else None
    if operator == "transpose":
        return [next(old for old, new in transposition(node).items() if new == a)]
    for i, b in enumerate(x.axes) if operator == "reshape" else ():
        if (x.shape[i], prod(x.shape[i:])) == (node.shape[place], prod(node.shape[place:])):
            return [b]
    return None


def free_axes(node: Node) -> dict[int, Driven]:
    free = {}
    for a in node.axes:
        if node.size(a) > 1 and (named := named_axes(node, a)):
            pairs = zip(node.operands, named, strict=False)
            free[a] = [b if b and x.size(b) > 1 else None for x, b in pairs]
    return free


def lowest_long_axis(node: Node) -> int:
    return next(a for a in node.axes if node.size(a) > 1)


class Planner:
    """`loads`, `free` and `preferred` have the sliced nodes, in order."""

    def __init__(self, graph: Graph, segment_cells: int) -> None:
        limit, self.target = max(segment_cells, 4096), max(segment_cells // 16, 4096)
        self.loads: dict[Node, int] = {}
        self.free: dict[Node, dict[int, Driven]] = {}
        weights = dict.fromkeys(graph.nodes, 0)
        for node in filter(lambda node: node.operands, graph.nodes):
            weights[node] = prod(node.shape)
            load = max(weights[x] for x in (node, *node.operands))
            if load > limit and (free := free_axes(node)):
                self.loads[node], self.free[node] = load, free
                weights[node] = weights[node] if node.operator in COMMITTING else load
        self.heavy = {node for node in self.loads if weights[node] > limit}
        self.preferred = {node: self.first_preferred(node) for node in self.loads}
        for node in reversed(self.loads):
            for j, x in enumerate(node.operands):
                if x in self.heavy:
                    driven = {self.free[node][a][j] for a in self.preferred[node]}
                    agreed = [a for a in self.preferred[x] if a in driven]
                    self.preferred[x] = agreed or self.preferred[x]

    def step(self, node: Node, axis: int) -> int:
        return ceil_div(self.loads[node], node.size(axis))

    def first_preferred(self, node: Node) -> list[int]:
        fine = [a for a in self.free[node] if self.step(node, a) <= self.target]
        if node.operator == "output" and lowest_long_axis(node) in fine:
            return [lowest_long_axis(node)]
        return fine or list(self.free[node])

    def slicing(self, node: Node, earlier: Plan) -> Slicing:
        inherited = (
            a
            for j, x in enumerate(node.operands)
            for a, driven in self.free[node].items()
            if x in self.heavy and driven[j] == earlier[x].axis
        )
        axis = next(inherited, max(self.preferred[node], key=node.size))
        length, size = 1, node.size(axis)
        while 2 * length * self.step(node, axis) <= self.target or 1024 * length < size:
            length *= 2
        return Slicing(axis, self.free[node][axis], length, size)


def plan_slices(graph: Graph, segment_cells: int) -> Plan:
    planner, plan = Planner(graph, segment_cells), Plan()
    for node in planner.loads:
        plan[node] = planner.slicing(node, plan)
    count = sum(ceil_div(each.size, each.length) for each in plan.values())
    expect(count <= 2**18, "a sample has too many slices")
    return plan
