"""Each operator's place in the circuit (lowering-operators.md)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .circuit import Circuit
from .convolution import Convolution
from .layouts import LAST, Layout
from .movement import MOVEMENTS
from .node import Node
from .tables import SharedTables
from .values import Value
from .wides import discarded


class Division(NamedTuple):
    """The quotient is the floor of `numerator` over `denominator`, which rounds to the nearest."""

    numerator: Value
    denominator: Value
    width: int

    @staticmethod
    def of(a: Value, b: Value, n: int) -> Division:
        """For `a` times 2 to the power of `n`, over `b`."""
        a = (a.at_scale(0) << max(n, 0)).fit(61)
        b = (b.at_scale(0) << max(-n, 0)).fit(61)
        width = b.width
        a, b = a.pair(b)
        denominator = b << 1
        return Division((a << 1) + b, denominator, width)

    def require(self, quotient: Value) -> None:
        remainder = (self.numerator - quotient * self.denominator).bits(self.width, signed=False)
        (self.denominator - remainder).offset(-1).require_range(self.width)


def divide(a: Value, b: Value, scale: int, bits: int) -> Value:
    division = Division.of(a, b, scale - a.scale + b.scale)
    quotient = Value.commit(a.circuit, division.numerator.layout, bits, signed=True)
    division.require(quotient)
    return quotient.at_scale(scale)


def require_a_mark(total: Value, room: int) -> None:
    """The low bits of a sum of marked entries count the keys that are 0, and there must be one."""
    count, _ = total.cut([room, max(total.width - room - 1, 1)], signed=False)
    count.offset(-1).require_range(room)


def square_root(x: Value, scale: int) -> Value:
    x = x.upscale(2 * scale).fit(61).at_scale(0)
    width = (x.width + 1) // 2
    root = Value.commit(x.circuit, x.layout, width, signed=False)
    excess = (x - root * root).bits(width + 1, signed=False)
    ((root << 1) - excess).require_range(width + 1)
    return root.at_scale(scale)


def fall(marks: Value, axis: int) -> Value:
    """1 at the first maximum, and 0 elsewhere."""
    lowered = marks.offset(-1)
    return lowered.slice(axis, -1, marks.layout[axis]) - lowered


def max_and_marks(x: Value, axis: int) -> tuple[Value, Value]:
    """The maximum, and a 1 for each element before the first that reaches it."""
    scale, size = x.scale, x.layout[axis]
    x = x.fit(61).single().at_scale(0)
    top = Value.commit(x.circuit, x.layout.resize(axis, 1), x.width, signed=True)
    marks = Value.commit(x.circuit, x.layout, 1, signed=False)
    marks.slice(axis, size - 1, 1).wide.zero()
    gap = (top - x - marks).bits(x.width, signed=False)
    (fall(marks, axis) * (gap + marks)).wide.zero()
    return top.at_scale(scale), marks


def argmax(x: Value, axis: int) -> Value:
    return max_and_marks(x, axis)[1].sum({axis})


def lookup_key(node: Node, key: Value) -> Value:
    """The row's number, with its axes where the result has them."""
    key = key.fit(61).offset(-node["first"])
    if len(node.operands[0].shape) == 1:
        return key
    return key.rename({axis: axis - 1 for axis in node.operands[1].axes})


def look_up(table_node: Node, table: Value, key: Value) -> Value:
    columns = Layout.dense(table_node.shape[1:])
    rows = table.arrange(table.layout.pick([table_node.axes[0], *columns.order])).wide.tensor()
    found = key.circuit.lookup(rows, key.wide.tensor())
    layout = Layout(columns.axes + key.layout.axes)
    if columns.axes and not key.layout.axes:
        return Value.of(key.circuit, found, layout.pick([LAST, 1]), table.scale).arrange(layout)
    return Value.of(key.circuit, found, layout, table.scale)


def mark_layer(crossing: Node | None, values: dict[Node, Value]) -> None:
    """`LAYER` of forks.md, for a node that has this one of the graph's `crossings`."""
    if crossing and crossing in values and values[crossing].wide.depth == 0:
        values[crossing].circuit.edge(fresh=False)


class Forward:
    """Holds the nodes' values, and what their rules leave for later: masks and marked tables."""

    def __init__(self, circuit: Circuit) -> None:
        self.circuit = circuit
        self.values: dict[Node, Value] = {}
        self.masks: dict[Node, Value] = {}
        self.shared = SharedTables(circuit)

    def run(self, nodes: Sequence[Node], crossings: dict[Node, Node]) -> None:
        for node in nodes:
            if node.operands:
                self.lower(node, crossings.get(node))

    def lower(self, node: Node, crossing: Node | None) -> None:
        self.circuit.allow_cut()
        mark_layer(crossing, self.values)
        self.values[node] = self.rule(node)(*(self.values[operand] for operand in node.operands))
        assert self.values[node].scale == node.scale

    def rule(self, node: Node) -> Callable[..., Value]:
        def axis() -> int:
            return node.axes[node["axis"]]

        if node.operator in MOVEMENTS:
            return lambda *operands: MOVEMENTS[node.operator](node, *operands)
        rules: dict[str, Callable[..., Value]] = {
            "output": lambda x: x.fit(54),
            "add": lambda a, b: a + b,
            "sub": lambda a, b: a - b,
            "mul": lambda a, b: a * b,
            "sum": lambda x: x.sum([node.axes[i] for i in node.attributes["axes"]]),
            "rescale": lambda x: x.round(node.scale, node["bits"]),
            "less": lambda a, b: (a - b).is_negative(),
            "relu": lambda x: self.relu(node, x),
            "maximum": lambda a, b: self.choose(node, a, b),
            "minimum": lambda a, b: self.choose(node, a, b),
            "div": lambda a, b: divide(a, b, node.scale, node["bits"]),
            "sqrt": lambda x: square_root(x, node.scale),
            "linear": linear,
            "matmul": lambda a, b: matmul(a, b, node.operands[1].operator == "weight"),
            "conv": lambda *operands: Convolution(node).forward(*operands),
            "max": lambda x: self.greatest(node, x, axis()),
            "argmax": lambda x: argmax(x, axis()),
            "lookup": lambda table, key, *_: look_up(
                node.operands[0], table, lookup_key(node, key)
            ),
            "exponentials": lambda x, _, mask=None: self.exponentials(
                x, node.operands[1], mask, axis(), node["shift"], node["bits"]
            ),
        }
        return rules[node.operator]

    def greatest(self, node: Node, x: Value, axis: int) -> Value:
        top, self.masks[node] = max_and_marks(x, axis)
        return top

    def relu(self, node: Node, x: Value) -> Value:
        n = x.scale - node.scale
        runs = discarded(max(n - 1, 0)), min(n, 1), node["bits"] - 1, 1
        _, half, high, top = x.cut(runs, signed=True)
        self.masks[node] = top.offset(1).at_scale(0)
        return high.holding(high.wide + half.wide).at_scale(node.scale) * self.masks[node]

    def choose(self, node: Node, a: Value, b: Value) -> Value:
        a, b = a.upscale(node.scale), b.upscale(node.scale)
        greater = node.operator == "maximum"
        top, below = (a - b if greater else -(a - b)).sign()
        self.masks[node] = top.offset(1)
        change = below * top
        return (a - change if greater else a + change).one_of(a, b)

    def exponentials(
        self, x: Value, table: Node, mask: Value | None, axis: int, shift: int, bits: int
    ) -> Value:
        room, last = x.layout[axis].bit_length(), len(table.elements) - 1
        x = x.fit(61).at_scale(0)
        if mask:
            low, high = mask.wide.span
            x, mask = x.pair((mask if low >= 0 and high <= 1 else mask.bits(1, False)).at_scale(0))
        x = x.single()
        top = Value.commit(self.circuit, x.layout.resize(axis, 1), max(x.width - shift, 1), True)
        gap = (top << shift).offset(2**shift - 1) - x
        if mask:
            gap = (gap.offset(-last, shift) * mask).offset(last, shift)
        key = gap.cut([discarded(shift), bits], signed=False)[1].at_scale(0)
        if bits > last.bit_length():
            over = Value.commit(self.circuit, key.layout, bits, signed=False)
            key -= over
            (over * key.offset(-last)).wide.zero()
        found = self.circuit.lookup(self.shared.marked_table(table, room), key.wide.tensor())
        result = Value.of(self.circuit, found, key.layout, table.scale + room)
        require_a_mark(result.sum({axis}), room)
        return result


def linear(x: Value, w: Value, b: Value | None = None) -> Value:
    y = w.rename({10: 1, 9: 10}).contract(x.rename({10: 1}), {1})
    return y + b if b else y


def matmul(a: Value, b: Value, b_is_weight: bool) -> Value:
    a, b = a.rename({10: 1}), b.rename({9: 1})
    return b.contract(a, {1}) if b_is_weight else a.contract(b, {1})
