"""The public tensors that a strand makes when it first needs them (forks.md, Strands)."""

from .circuit import Circuit, Coordinate, Tensor, view
from .errors import expect
from .field import lg
from .layouts import Layout
from .node import Node
from .values import Value

QUERIES, KEYS = 0, 1


class SharedTables:
    def __init__(self, circuit: Circuit) -> None:
        self.circuit = circuit
        self.masks: dict[int, Value] = {}
        self.marked: dict[tuple[Node, int], Tensor] = {}
        self.extended: dict[tuple[Node, int], Tensor] = {}
        self.temperatures: dict[int, Tensor] = {}
        self.vocabulary: Value | None = None

    def causal_mask(self, n: int) -> Value:
        side = 1 << lg(n)
        if side not in self.masks:
            elements = [int(key <= query) for key in range(side) for query in range(side)]
            layout = Layout.of([(KEYS, side), (QUERIES, side)])
            self.masks[side] = Value.public(self.circuit, layout, 0, 1, elements)
        return self.masks[side].slice(KEYS, 0, n).slice(QUERIES, 0, n)

    def marked_table(self, table: Node, room: int) -> Tensor:
        if (table, room) not in self.marked:
            self.marked[table, room] = self.mark(table, room)
        return self.marked[table, room]

    def extended_table(self, table: Node, room: int, bits: int) -> Tensor:
        if (table, bits) not in self.extended:
            marked = self.mark(table, room)
            self.extended[table, bits] = view(marked, (1 << bits,), [Coordinate({0: 1})])
        return self.extended[table, bits]

    def mark(self, table: Node, room: int) -> Tensor:
        expect(len(self.marked) + len(self.extended) < 1024, "there are too many marked tables")
        rows = [(entry << room) + (i == 0) for i, entry in enumerate(table.elements)]
        return self.circuit.public((len(rows),), 0, max(rows), rows)
