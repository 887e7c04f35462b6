"""The circuit of steps of SGD (lowering.md, Training; operators.md, Training)."""

from collections import Counter
from functools import cache
from math import frexp, prod

from .claim import LOSSES
from .errors import expect
from .layouts import ALL_AXES, Layout
from .losses import distribution
from .lowering import Lowering, column_pieces
from .node import Node
from .operators import divide
from .shares import plain_share
from .values import Value
from .wides import Run, discarded

LAYERS = {"linear", "conv"}
NARROWING = LAYERS | {"relu", "mul", "maximum", "minimum"}


@cache
def decay_table() -> Node:
    entries, u = [], 2**62
    for _ in range(2**14):
        entries.append((u + 2**45) >> 46)
        u = u * 4607184617107619806 >> 62
    return Node("constant", "", [], {}, (len(entries),), 16, elements=entries)


def trainable(node: Node) -> bool:
    return node.operator == "weight" and bool(node["trainable"])


def trained_nodes(nodes: list[Node], output: Node) -> set[Node]:
    changing: set[Node] = set()
    needed = {output}
    for node in nodes:
        if trainable(node) or not changing.isdisjoint(node.operands):
            changing.add(node)
    for node in reversed(nodes):
        if node in needed:
            needed.update(node.operands)
    return changing & needed


class Training:
    def __init__(self, lowering: Lowering) -> None:
        self.lowering, self.claim, self.nodes = lowering, lowering.claim, lowering.graph.nodes
        self.circuit, self.values = lowering.circuit, lowering.values
        expect(not lowering.graph.tokens and not self.claim.base, "this graph needs an optimiser")
        expect(
            len(lowering.inputs) == len(lowering.outputs) == 1, "only one input and output train"
        )
        [self.input], [self.output] = lowering.inputs, lowering.outputs
        self.trained = trained_nodes(self.nodes, self.output)
        self.gradients: dict[Node, Value] = {}
        self.check_weights()

        rate = self.claim.learning_rate / self.claim.batch
        if LOSSES[self.claim.loss] == "mse":
            rate = self.claim.learning_rate * 2 / (self.claim.batch * prod(self.output.shape))
        fraction, exponent = frexp(rate)
        self.rate = Value.constant(self.circuit, Layout(), round(fraction * 2**16), 16 - exponent)

    def check_weights(self) -> None:
        expect(self.trained, "the output depends on no trainable weight")
        uses = [(x, node, j) for node in self.trained for j, x in enumerate(node.operands)]
        counts = Counter(x for x, _, _ in uses)
        for x, node, j in uses:
            if trainable(x):
                once = counts[x] == 1 and node.operator in LAYERS and j > 0
                x.expect(once, "another use than as the w or b of one layer")
            elif x in self.trained:
                node.expect(node.operator not in LAYERS or j == 0, "a computed w or b that trains")

    def lower(self) -> None:
        lowering, batch = self.lowering, self.claim.batch
        inputs, targets = lowering.data
        for step in range(self.claim.steps):
            first, self.gradients = step * batch % self.claim.samples, {}
            self.circuit.edge(fresh=True)
            self.values[self.input] = lowering.rows(inputs, first, batch)
            lowering.forward.run(self.nodes, crossings={})
            self.circuit.allow_cut()
            [y] = self.output.operands
            self.share(y, self.loss(self.values[y], lowering.rows(targets, first, batch)))
            for node in reversed(self.nodes):
                if node in self.trained and node.operator not in ("weight", "output"):
                    self.circuit.allow_cut()
                    self.back(node)
            for weight in lowering.graph.all("weight"):
                self.circuit.allow_cut()
                self.update(weight, last=step == self.claim.steps - 1)

    def share(self, node: Node, gradient: Value) -> None:
        gradient = gradient.sum(ALL_AXES - set(self.values[node].layout.order))
        self.gradients[node] = (
            self.gradients[node] + gradient if node in self.gradients else gradient
        )

    def loss(self, y: Value, targets: Value) -> Value:
        if LOSSES[self.claim.loss] == "mse":
            return y - targets
        classes = Layout.dense(self.output.shape)
        expect(len(classes.axes) == 1 and classes.shape[0] < 2**14, "the output is not of classes")
        [axis], scale = classes.order, self.output["gradient_scale"]
        if self.circuit.format.constrains_targets:
            targets, _ = distribution(targets, axis)
        if y.scale < 10:
            y = y.upscale(10)
        e = self.lowering.forward.exponentials(y, decay_table(), None, axis, y.scale - 10, 26)
        return divide(e, e.sum({axis}), scale, scale + 2) - targets

    def back(self, node: Node) -> None:
        g = self.gradients[node]
        if node.operator in NARROWING:
            g = g.narrow(self.output["gradient_scale"], self.output["gradient_bits"])
        learning = [j for j, operand in enumerate(node.operands) if trainable(operand)]
        if learning:
            x, w = node.operands[:2]
            step = (g * self.rate).round(w.scale + self.output["update_shift"] - x.scale, None)
            for j in learning:
                self.share(node.operands[j], plain_share(self.lowering.forward, node, j, step))
        for j, operand in enumerate(node.operands):
            if operand in self.trained and j not in learning:
                self.share(operand, plain_share(self.lowering.forward, node, j, g))

    def update(self, weight: Node, last: bool) -> None:
        new_model = self.lowering.new_model
        assert new_model
        whole = len(weight.shape) <= 2 and not column_pieces(weight, new_model.format)
        direct = weight in self.trained and whole
        if weight in self.trained:
            gradient = self.gradients[weight]
            n = max(gradient.scale - weight.scale, 0)
            x = self.values[weight] - gradient
            if n > 0:
                x = x.offset(1, n - 1).offset(-1)
            into = new_model if last and direct else None
            self.values[weight] = x.cut([discarded(n), Run(weight["bits"], into)], signed=True)[1]
        if last and not direct:
            self.lowering.copy(weight, self.values[weight], new_model)
