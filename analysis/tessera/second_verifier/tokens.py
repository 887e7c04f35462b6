"""The circuit of an inference on a graph with tokens (tokens.md, The circuit)."""

from collections.abc import Iterable, Iterator, Sequence
from math import prod

from .attention import Attention, Stretch
from .claim import Claim, Ports
from .field import lg
from .graph import Graph
from .layouts import LAST, SAMPLES, Layout
from .lowering import Lowering
from .node import Node
from .operators import argmax, mark_layer
from .values import Value, join

PLACES = SAMPLES


def spans(first: int, end: int, most: int, whole: int) -> Iterator[range]:
    """The sheets of a sample, or the pieces of a sheet."""
    while first < end:
        size = rest = end - first
        if rest >= most:
            size = most
        elif (1 << lg(rest)) - rest > max(16, whole // 16):
            size = (1 << lg(rest)) // 2
        yield range(first, first + size)
        first += size


class Schedule:
    """Which nodes are lowered for which places. `body` and `head` leave out the sources."""

    def __init__(self, graph: Graph, claim: Claim) -> None:
        self.segment_cells = claim.segment_cells
        self.length = claim.prompt + max(claim.generated - 1, 0)
        self.start = claim.prompt - 1 if claim.generated else 0
        body = set(graph.all("attention"))
        for node in reversed(graph.nodes):
            if node in body:
                body.update(node.operands)
        self.body = [node for node in graph.nodes if node.operands and node in body]
        self.head = [node for node in graph.nodes if node.operands and node not in body]
        self.sheet_size = self.at_once(self.body, 4 if self.segment_cells >= 2**28 else 16)
        self.piece_size = self.at_once(self.head, 16)

    def at_once(self, part: list[Node], share: int) -> int:
        """So many tokens that the widest node takes at most one of `share` parts of a segment."""
        widest, n = max((prod(node.shape) for node in part), default=1), 2048
        while n > 16 and share * n * widest > self.segment_cells:
            n //= 2
        return n

    def sheets(self) -> Iterator[range]:
        return spans(0, self.length, self.sheet_size, self.length)

    def pieces(self, sheet: range) -> Iterator[range]:
        first = max(sheet.start, self.start)
        return spans(first, sheet.stop, self.piece_size, self.length - self.start)


def take_ranges(x: Value, ranges: list[range]) -> Value:
    if len(ranges) == 1:
        return x.slice(PLACES, ranges[0].start, len(ranges[0]))
    index = [i for each in ranges for i in each]
    return x.remap(x.plain_map().over(PLACES, len(index), 1, 0, index))


def seen_by_head(
    body: dict[Node, Value], needed: Iterable[Node], columns: list[range]
) -> dict[Node, Value]:
    found = {node: body[node] for node in needed if node in body}
    return {
        node: take_ranges(x, columns) if x.layout[PLACES] > 1 else x for node, x in found.items()
    }


class Sequences:
    """Lowers nodes for some sequences of tokens, whose keys its attentions keep."""

    def __init__(self, lowering: Lowering) -> None:
        self.lowering, self.shared = lowering, lowering.forward.shared
        self.circuit, self.graph, self.claim = lowering.circuit, lowering.graph, lowering.claim
        self.attentions = {x: Attention(x, self.shared) for x in self.graph.all("attention")}
        [self.line] = self.graph.all("tokens")
        self.vocabulary = self.line["vocabulary"]

    def apply(self, nodes: list[Node], values: dict[Node, Value], stretches: list[Stretch]) -> None:
        for node in nodes:
            self.circuit.allow_cut()
            mark_layer(self.graph.crossings.get(node), values)
            operands = [values[operand] for operand in node.operands]
            if node.operator == "attention":
                values[node] = self.attentions[node].lower(stretches, *operands[:3])
            elif node.operator == "place":
                table = operands[0].swap(node.operands[0].axes[0], PLACES)
                places = [range(each.place, each.place + each.size) for each in stretches]
                values[node] = take_ranges(table, places)
            else:
                values[node] = self.lowering.forward.rule(node)(*operands)


class Bundle(Sequences):
    """What one sample and a group of requests have in common."""

    def __init__(self, lowering: Lowering, schedule: Schedule, rows: int) -> None:
        lowering.start_bundle(rows)
        super().__init__(lowering)
        self.schedule = schedule

    def public_tokens(self, tokens: Sequence[int]) -> Value:
        layout = Layout.of([(PLACES, len(tokens))])
        return Value.public(self.circuit, layout, 0, self.vocabulary - 1, tokens)

    def run(self, nodes: list[Node], values: dict[Node, Value], stretches: list[Stretch]) -> None:
        self.lowering.visit(len(self.graph.nodes))
        self.circuit.edge(fresh=False)
        self.apply(nodes, values, stretches)


def lower_tokens(lowering: Lowering, ports: Ports) -> None:
    schedule = Schedule(lowering.graph, lowering.claim)
    for number in range(lowering.claim.samples):
        Sample(lowering, ports, schedule, number).lower()


class Sample(Bundle):
    def __init__(self, lowering: Lowering, ports: Ports, schedule: Schedule, number: int) -> None:
        super().__init__(lowering, schedule, schedule.length)
        self.ports, self.number = ports, number

    def lower(self) -> None:
        self.circuit.allow_cut()
        tokens = self.prompt()
        if self.claim.generated:
            generated = self.port_tokens(self.lowering.outputs[0], self.ports.outputs)
            tokens = join([tokens, generated], PLACES)
        for sheet in self.schedule.sheets():
            values = self.lowering.values | {self.line: take_ranges(tokens, [sheet])}
            self.run(self.schedule.body, values, [Stretch(0, sheet.start, len(sheet))])
            for piece in self.schedule.pieces(sheet):
                self.lower_piece(values, sheet, piece)

    def elements(self, port: Node, arrays: dict[str, list[int]], places: range) -> list[int]:
        """Those of this sample, at some entries of the port's first axis."""
        size, before = prod(port.shape[1:]), self.number * port.shape[0]
        return arrays[port.name][(before + places.start) * size : (before + places.stop) * size]

    def port_tokens(self, port: Node, arrays: dict[str, list[int]]) -> Value:
        return self.public_tokens(self.elements(port, arrays, range(port.shape[0])))

    def prompt(self) -> Value:
        if not self.lowering.data:
            return self.port_tokens(self.lowering.inputs[0], self.ports.inputs)
        tokens = self.lowering.rows(self.lowering.data[0], self.number, 1).swap(LAST, PLACES)
        tokens.require_under(self.vocabulary)
        return tokens

    def lower_piece(self, body: dict[Node, Value], sheet: range, piece: range) -> None:
        first, n, start = piece.start - sheet.start, len(piece), self.schedule.start
        needed = (x for node in self.schedule.head for x in node.operands)
        values = seen_by_head(body, needed, [range(first, first + n)])
        self.run(self.schedule.head, values, [Stretch(0, piece.start, n, first)])
        entries = range(piece.start - start, piece.stop - start)
        for node, port in zip(self.graph.all("output"), self.lowering.outputs, strict=True):
            self.circuit.allow_cut()
            y, layout = values[node], Layout.dense(node.shape, n)
            if self.claim.generated and not node["integer"]:
                y, layout = argmax(y, LAST), layout.resize(LAST, 1)
            elements = self.elements(port, self.ports.outputs, entries)
            self.circuit.output(y.arrange(layout).wide.tensor(), elements)
