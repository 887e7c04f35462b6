"""Builds the circuit of a claim (lowering.md, The circuit)."""

from dataclasses import replace
from math import prod

from .circuit import Circuit, Commitment
from .claim import Claim, Kind, Root
from .errors import expect
from .field import ceil_div, lg
from .formats import Format
from .graph import Graph
from .layouts import LAST, SAMPLES, Layout
from .node import Node
from .operators import Forward
from .private_prompts import commit_prompts
from .tables import SharedTables
from .values import Value, join


def column_pieces(weight: Node, format: Format) -> list[int]:
    """The widths of the pieces in which a weight lies, or none if it is not split."""
    if not format.splits_matrices or len(weight.shape) != 2:
        return []
    rows, width = weight.shape
    pieces, rest = [], width
    while rest:
        padded = 1 << lg(rest)
        pieces.append(padded // 2 if 7 * (padded - rest) > width else rest)
        rest -= pieces[-1]
    return pieces if len(pieces) > 1 and rows > 1 and rows * width >= 4096 else []


def token_ports(line: Node, outputs: list[Node], claim: Claim) -> tuple[list[Node], list[Node]]:
    """Those of a claim on a graph with tokens (tokens.md, The claim)."""
    expect(claim.kind == Kind.INFERENCE, "a graph with tokens cannot be trained")
    expect(claim.batch == 1 and claim.prompt and not claim.labelled, "the claim is not of prompts")
    expect(claim.prompt + max(claim.generated - 1, 0) <= line["max"], "there are too many tokens")
    attributes: dict[str, tuple[int, ...]] = {
        "integer": (1,),
        "bits": (lg(line["vocabulary"]) + 1,),
    }
    prompt = replace(line, shape=(claim.prompt,), attributes=attributes)
    if not claim.generated:
        expect(all(len(y.shape) < 6 for y in outputs), "an output has too many axes")
        return [prompt], [replace(y, shape=(claim.prompt, *y.shape)) for y in outputs]
    y, *others = outputs
    choices = prod(y.shape if y["integer"] else y.shape[:-1])
    expect(not others and choices == 1, "the output is neither a token nor logits")
    return [prompt], [replace(prompt, name="tokens", shape=(claim.generated,))]


def ports_of(graph: Graph, claim: Claim) -> tuple[list[Node], list[Node]]:
    """The claim's inputs and outputs, which are the graph's unless the samples are prompts."""
    inputs, outputs = graph.all("input"), graph.all("output")
    if claim.kind in (Kind.RANGE, Kind.RENEWAL) or claim.served or claim.lines:
        return [], []
    if graph.tokens:
        return token_ports(graph.tokens, outputs, claim)
    if not claim.generated and not claim.prompt:
        return inputs, outputs
    expect(len(inputs) == len(outputs) == 1, "a language model has one input and one output")
    [tokens], [result] = inputs, outputs
    length = prod(tokens.shape)
    places = result.shape if result["integer"] else result.shape[:-1]
    expect(tokens["integer"] and tokens.shape[-1:] == (length,), "the input is not tokens")
    expect(prod(places) == length and places[-1:] == (length,), "the output is not one per token")
    expect(1 <= claim.prompt <= length, "the prompt does not fit the model")
    expect(1 <= claim.generated <= length - claim.prompt + 1, "the tokens do not fit the model")
    generated = replace(tokens, name="tokens", shape=(claim.generated,))
    return [replace(tokens, shape=(claim.prompt,))], [generated]


class Lowering:
    """Makes what all claims start with: steps 1 to 3."""

    def __init__(self, graph: Graph, claim: Claim) -> None:
        self.graph, self.claim = graph, claim
        graph.admit(claim.format.version, "format")
        circuit = Circuit(claim.format, claim.hiding, claim.segment_cells, claim.fork_size)
        self.circuit = circuit
        self.forward = Forward(circuit)
        self.values = self.forward.values
        self.inputs, self.outputs = ports_of(graph, claim)
        self.strand_rows = self.visits = 0
        model = self.name(claim.model, ranges_proved=claim.kind != Kind.RANGE)
        self.new_model, data = self.name(claim.new_model), self.name(claim.data)
        base = self.name(claim.base, ranges_proved=True)
        self.state, self.new_state = self.name(claim.state), self.name(claim.new_state)
        self.weights = graph.base if claim.of_base else graph.own_weights
        for weight in graph.all("weight") if base else self.weights:
            circuit.allow_cut()
            circuit.edge(fresh=True)
            self.values[weight] = self.store(
                weight, model if weight["trainable"] else base or model
            )
        self.data = self.commit_data(data) if data else []
        if claim.kind in (Kind.INFERENCE, Kind.TRAINING):
            for constant in graph.all("constant"):
                circuit.allow_cut()
                self.values[constant] = self.constant(constant)

    def name(self, root: Root | None, ranges_proved: bool = False) -> Commitment | None:
        if root is None:
            return None
        return self.circuit.name_commitment(root.format, root.digest, root.openings, ranges_proved)

    def store(self, weight: Node, into: Commitment | None) -> Value:
        def commit(layout: Layout) -> Value:
            value = Value.commit(self.circuit, layout, weight["bits"], True, into)
            return value.at_scale(weight.scale)

        assert into
        layout = Layout.dense(weight.shape)
        if pieces := column_pieces(weight, into.format):
            return join([commit(layout.resize(LAST, width)) for width in pieces], LAST)
        taps = Layout.of(zip(weight.axes[2:], weight.shape[2:], strict=True))
        if len(weight.shape) > 2:
            outer = reversed(list(zip(weight.axes, weight.shape[:2], strict=False)))
            layout = Layout.of([(LAST, prod(taps.shape)), *outer])
        return commit(layout).split({LAST: taps}) if taps.axes else commit(layout)

    def copy(self, weight: Node, value: Value, into: Commitment | None) -> None:
        value = value.single()
        (self.store(weight, into) - value).wide.zero()

    def commit_data(self, into: Commitment) -> list[Value]:
        """The inputs, and then the targets."""
        if self.claim.served:
            return commit_prompts(self.circuit, self.claim.served, into)
        if self.claim.lines:
            [line], count = self.graph.all("tokens"), sum(self.claim.lines)
            expect(min(self.claim.lines) >= 1 and count <= 2**26, "the lines' lengths are wrong")
            self.circuit.allow_cut()
            layout = Layout.of([(SAMPLES, count)])
            return [Value.commit(self.circuit, layout, lg(line["vocabulary"]) + 1, True, into)]
        columns = [(port.shape, port["bits"], port.scale) for port in self.inputs]
        if self.claim.labelled:
            y, *others = self.graph.all("output")
            expect(not others, "only a model with one output has targets")
            columns.append((y.shape, y["gradient_bits"], y["gradient_scale"]))
        values = []
        for shape, bits, scale in columns:
            self.circuit.allow_cut()
            layout = Layout.dense(shape, self.claim.samples)
            values.append(Value.commit(self.circuit, layout, bits, True, into).at_scale(scale))
        return values

    def constant(self, node: Node) -> Value:
        layout, low, high = Layout.dense(node.shape), min(node.elements), max(node.elements)
        if low == high:
            return Value.constant(self.circuit, layout, low, node.scale)
        return Value.public(self.circuit, layout, low, high, node.elements).at_scale(node.scale)

    def visit(self, count: int) -> None:
        self.visits += count
        expect(self.visits <= 2**23, "the claim visits too many nodes")

    def start_bundle(self, rows: int) -> None:
        """A batch, or a sample of tokens, starts a strand if the last is full (forks.md)."""
        elements = max(sum(prod(node.shape) for node in self.graph.nodes if node.operands), 1)
        enough = ceil_div(2 * self.claim.fork_cells, elements)
        if self.claim.format.has_forks and self.strand_rows >= enough:
            self.strand_rows = 0
            self.circuit.start_strand()
            self.forward.shared = SharedTables(self.circuit)
        self.strand_rows += rows
        self.circuit.edge(fresh=True)

    def rows(self, data: Value, first: int, count: int) -> Value:
        if first + count <= self.claim.samples:
            return data.slice(SAMPLES, first, count)
        index = [(first + i) % self.claim.samples for i in range(count)]
        return data.remap(data.plain_map().over(SAMPLES, count, 1, 0, index))


def lower_renewal(lowering: Lowering) -> None:
    for weight in lowering.weights:
        lowering.circuit.allow_cut()
        lowering.circuit.edge(fresh=True)
        lowering.copy(weight, lowering.values[weight], lowering.new_model)
