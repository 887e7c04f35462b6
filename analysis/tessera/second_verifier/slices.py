"""The forward pass of a batch, in which large nodes go slice by slice (slices.md)."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce
from itertools import accumulate
from math import prod
from operator import add
from typing import NamedTuple

from .circuit import Shape
from .claim import Claim
from .layouts import LAST
from .lowering import Lowering
from .node import Node
from .signatures import with_size
from .slice_plan import COMMITTING, Plan, lowest_long_axis
from .values import Value, join


class Window(NamedTuple):
    axis: int
    first: int
    size: int


def generated_places(claim: Claim, output: Node) -> Window:
    return Window(LAST if output["integer"] else LAST - 1, claim.prompt - 1, claim.generated)


def resized(node: Node, axis: int, size: int) -> Node:
    return replace(node, shape=with_size(node.shape, axis - node.axes.start, size))


def extent(node: Node, axis: int, coordinates: range) -> tuple[int, int, tuple[str, int] | None]:
    """The start and the span of what a slice reads, and the entry of an attribute that moves it."""
    first, count, i = coordinates.start, len(coordinates), axis - node.axes.start
    attributes = node.attributes
    if node.operator == "pad":
        return first - attributes["pads"][i], count, ("pads", i)
    if node.operator == "slice":
        step = attributes["steps"][i]
        return attributes["starts"][i] + first * step, (count - 1) * step + 1, ("starts", i)
    if node.operator == "conv" and axis in node.operands[1].axes[2:]:
        i = axis - node.operands[1].axes[2]
        stride, reach = attributes["strides"][i], node.operands[1].size(axis) - 1
        span = (count - 1) * stride + reach * attributes["dilations"][i] + 1
        return first * stride - attributes["pads"][i], span, ("pads", i)
    return first, count, None


class Slices:
    """`publish` takes an output, a value of some shape, and the first element that it holds."""

    def __init__(
        self, lowering: Lowering, plan: Plan, publish: Callable[[Node, Value, Shape, int], None]
    ) -> None:
        self.lowering, self.plan, self.publish = lowering, plan, publish
        self.circuit, self.values, self.claim = lowering.circuit, lowering.values, lowering.claim
        self.made: dict[tuple[Node, int], Value] = {}
        for node in plan:
            self.values.pop(node, None)

    def forward(self) -> None:
        graph = self.lowering.graph
        for node in graph.nodes:
            if node.operands and node not in self.plan:
                for x in node.operands:
                    self.demand(x)
                    self.window(x, None)
                self.lowering.forward.lower(node, graph.crossings.get(node))
        for node in reversed(self.plan):
            self.demand(node)
        for y in graph.all("output"):
            if y in self.plan and not self.is_published(y):
                places = generated_places(self.claim, y) if self.claim.generated else None
                self.values[y] = self.window(y, places)

    def is_published(self, output: Node) -> bool:
        return not self.claim.generated and self.plan[output].axis == lowest_long_axis(output)

    def under(self, x: Node, window: Window | None) -> range:
        if x not in self.plan:
            return range(0)
        slicing = self.plan[x]
        if window and window.axis == slicing.axis:
            return slicing.under(range(window.first, window.first + window.size))
        return slicing.under(range(slicing.size))

    def windows(self, node: Node, i: int) -> Iterator[tuple[Node, Window | None]]:
        """What a slice reads of each operand."""
        slicing = self.plan[node]
        start, span, _ = extent(node, slicing.axis, slicing.coordinates(i))
        for x, axis in zip(node.operands, slicing.driven, strict=True):
            if axis is None:
                yield x, None
            else:
                first = min(max(start, 0), x.size(axis) - 1)
                yield (
                    x,
                    Window(axis, first, min(max(start + span, first + 1), x.size(axis)) - first),
                )

    def demand(self, node: Node) -> None:
        """A chain of nodes can be longer than Python's stack, so this keeps its own."""
        waiting = [(node, i, False) for i in reversed(self.under(node, None))]
        while waiting:
            node, i, ready = waiting.pop()
            if ready:
                self.lower(node, i)
            elif (node, i) not in self.made:
                read = [(x, j, False) for x, w in self.windows(node, i) for j in self.under(x, w)]
                waiting += [(node, i, True), *reversed(read)]

    def window(self, x: Node, window: Window | None) -> Value:
        if window is None and x in self.values:
            return self.values[x]
        if window and x not in self.plan:
            return self.values[x].slice(*window)
        slicing, parts = self.plan[x], []
        for i in self.under(x, window):
            part, own = self.made[x, i], slicing.coordinates(i)
            if window and window.axis == slicing.axis:
                first, end = max(window.first, own.start), min(window.first + window.size, own.stop)
                part = part.slice(window.axis, first - own.start, end - first)
            elif window:
                part = part.slice(*window)
            parts.append(part)
        value = self.gather(parts, slicing.axis)
        if window is None:
            self.values[x] = value
        return value

    def gather(self, parts: list[Value], axis: int) -> Value:
        self.lowering.visit(len(parts))
        if len(parts) == 1 or all(part.width <= 62 for part in parts):
            return join(parts, axis)
        *starts, size = 0, *accumulate(part.layout[axis] for part in parts)
        return reduce(add, (x.slice(axis, -at, size) for x, at in zip(parts, starts, strict=True)))

    def smaller(self, node: Node, i: int, window: Window | None) -> Node:
        """`window` is that of the first operand."""
        axis, coordinates = self.plan[node].axis, self.plan[node].coordinates(i)
        smaller, (start, _, entry) = (
            resized(node, axis, len(coordinates)),
            extent(node, axis, coordinates),
        )
        if entry:
            (key, place), lead = entry, (window.first if window else 0) - start
            smaller.attributes = node.attributes | {
                key: with_size(node.attributes[key], place, lead)
            }
        if node.operator == "reshape" and window:
            smaller.operands = [resized(node.operands[0], window.axis, window.size)]
        return smaller

    def lower(self, node: Node, i: int) -> None:
        self.lowering.visit(1)
        self.circuit.allow_cut()
        windows = list(self.windows(node, i))
        operands = [self.window(x, window) for x, window in windows]
        smaller = self.smaller(node, i, windows[0][1])
        value = self.lowering.forward.rule(smaller)(*operands)
        if node.operator == "output" and self.is_published(node):
            slicing = self.plan[node]
            first = slicing.coordinates(i).start * prod(node.shape) // slicing.size
            self.publish(node, value, smaller.shape, first)
        elif node.operator == "output" and not self.claim.generated:
            value = value.bits(value.width, signed=True)
        self.made[node, i] = value
        if node.operator in COMMITTING or node.operator == "output":
            self.circuit.edge(fresh=False)
