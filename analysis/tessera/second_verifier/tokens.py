"""The circuit of an inference on a graph with tokens (tokens.md, The circuit)."""

from collections.abc import Iterator
from math import prod

from .attention import Attention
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

    def at_once(self, part: list[Node], share: int = 16) -> int:
        """So many tokens that the widest node takes at most one of `share` parts of a segment."""
        widest, n = max((prod(node.shape) for node in part), default=1), 2048
        while n > 16 and share * n * widest > self.segment_cells:
            n //= 2
        return n

    def sheets(self) -> Iterator[range]:
        share = 4 if self.segment_cells >= 2**28 else 16
        return spans(0, self.length, self.at_once(self.body, share), self.length)

    def pieces(self, sheet: range) -> Iterator[range]:
        first, most = max(sheet.start, self.start), self.at_once(self.head)
        return spans(first, sheet.stop, most, self.length - self.start)

    def passes(self) -> int:
        """The sheets and pieces of one sample."""
        return sum(1 + len(list(self.pieces(sheet))) for sheet in self.sheets())


def lower_tokens(lowering: Lowering, ports: Ports) -> None:
    schedule = Schedule(lowering.graph, lowering.claim)
    for number in range(lowering.claim.samples):
        lowering.start_bundle(schedule.length)
        Sample(lowering, ports, schedule, number).lower()


class Sample:
    def __init__(self, lowering: Lowering, ports: Ports, schedule: Schedule, number: int) -> None:
        self.lowering, self.ports, self.schedule, self.number = lowering, ports, schedule, number
        self.circuit, self.graph, self.claim = lowering.circuit, lowering.graph, lowering.claim
        tables = lowering.forward.shared
        self.attentions = {node: Attention(node, tables) for node in self.graph.all("attention")}
        [self.line] = self.graph.all("tokens")

    def lower(self) -> None:
        self.circuit.allow_cut()
        tokens = self.prompt()
        if self.claim.generated:
            generated = self.public_tokens(self.lowering.outputs[0], self.ports.outputs)
            tokens = join([tokens, generated], PLACES)
        for sheet in self.schedule.sheets():
            values = self.lowering.values | {
                self.line: tokens.slice(PLACES, sheet.start, len(sheet))
            }
            self.run(self.schedule.body, values, sheet)
            for piece in self.schedule.pieces(sheet):
                self.lower_piece(values, sheet, piece)

    def elements(self, port: Node, arrays: dict[str, list[int]], places: range) -> list[int]:
        """Those of this sample, at some entries of the port's first axis."""
        size, before = prod(port.shape[1:]), self.number * port.shape[0]
        return arrays[port.name][(before + places.start) * size : (before + places.stop) * size]

    def public_tokens(self, port: Node, arrays: dict[str, list[int]]) -> Value:
        elements = self.elements(port, arrays, range(port.shape[0]))
        tensor = self.circuit.public(port.shape, 0, self.line["vocabulary"] - 1, elements)
        return Value.of(self.circuit, tensor, Layout.of([(PLACES, port.shape[0])]))

    def prompt(self) -> Value:
        if not self.lowering.data:
            return self.public_tokens(self.lowering.inputs[0], self.ports.inputs)
        vocabulary = self.line["vocabulary"]
        tokens = self.lowering.rows(self.lowering.data[0], self.number, 1).swap(LAST, PLACES)
        for x in (tokens, (-tokens).offset(vocabulary - 1)):
            x.require_range(lg(vocabulary))
        return tokens

    def run(self, nodes: list[Node], values: dict[Node, Value], places: range) -> None:
        self.circuit.edge(fresh=False)
        for node in nodes:
            self.circuit.allow_cut()
            mark_layer(self.graph.crossings.get(node), values)
            operands = [values[operand] for operand in node.operands]
            if node.operator == "attention":
                values[node] = self.attentions[node].lower(len(places), *operands[:3])
            elif node.operator == "place":
                table = operands[0].swap(node.operands[0].axes[0], PLACES)
                values[node] = table.slice(PLACES, places.start, len(places))
            else:
                values[node] = self.lowering.forward.rule(node)(*operands)

    def lower_piece(self, body: dict[Node, Value], sheet: range, piece: range) -> None:
        first, n, start = piece.start - sheet.start, len(piece), self.schedule.start
        needed = {x: body[x] for node in self.schedule.head for x in node.operands if x in body}
        values = {
            node: x.slice(PLACES, first, n) if x.layout[PLACES] > 1 else x
            for node, x in needed.items()
        }
        self.run(self.schedule.head, values, piece)
        entries = range(piece.start - start, piece.stop - start)
        for node, port in zip(self.graph.all("output"), self.lowering.outputs, strict=True):
            self.circuit.allow_cut()
            y, layout = values[node], Layout.dense(node.shape, n)
            if self.claim.generated and not node["integer"]:
                y, layout = argmax(y, LAST), layout.resize(LAST, 1)
            elements = self.elements(port, self.ports.outputs, entries)
            self.circuit.output(y.arrange(layout).wide.tensor(), elements)
