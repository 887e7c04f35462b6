"""The circuit of steps with an optimiser (tuning.md, The circuit; gradients.md, A step)."""

from collections.abc import Iterator
from itertools import accumulate, islice
from math import prod

from .attention import Stretch
from .backward import Backward, over
from .claim import LOSSES
from .errors import expect
from .gathering import gather, one_hot, rows
from .layouts import LAST, SAMPLES, Layout
from .losses import Softmax, distribution, frozen_head
from .lowering import Lowering
from .node import Node
from .optimiser import Tuning
from .tokens import Sequences
from .update import Optimiser
from .values import Value, join

SHEET, PIECE = 1024, 512


def lower_tuning(lowering: Lowering, tuning: Tuning) -> None:
    graph, claim = lowering.graph, lowering.claim
    backward = Backward(lowering, tuning.lg_loss_scale)
    data = (Lines if graph.tokens else Samples)(lowering, backward)
    moving = [weight for weight in graph.all("weight") if weight in backward.reached]
    optimiser = Optimiser(lowering, tuning, moving)
    order = tuning.order(claim.samples, claim.steps * claim.batch)
    for n in range(1, claim.steps + 1):
        lowering.circuit.edge(fresh=True)
        terms = data.step(list(islice(order, claim.batch)))
        optimiser.step(n, {w: over(backward.of_weights.pop(w), terms) for w in moving})
    optimiser.publish()


class Samples:
    def __init__(self, lowering: Lowering, backward: Backward) -> None:
        self.lowering, self.backward, self.output = lowering, backward, backward.output
        [self.y] = self.output.operands

    def step(self, index: list[int]) -> int:
        """Gives the number of terms in the loss."""
        lowering, graph = self.lowering, self.lowering.graph
        *inputs, all_targets = lowering.data
        for node, data in zip(graph.all("input"), inputs, strict=True):
            lowering.values[node] = rows(data, index)
        lowering.forward.run(graph.nodes, graph.crossings)
        lowering.circuit.allow_cut()
        targets, terms = rows(all_targets, index), len(index)
        if LOSSES[lowering.claim.loss] == "mse":
            difference = (lowering.values[self.output] - targets).fit(61)
            g, terms = difference.at_scale(difference.scale - 1), terms * prod(self.y.shape)
        else:
            g = self.cross_entropy(targets)
        self.backward.give(self.y, g)
        self.backward.go_back()
        return terms

    def cross_entropy(self, targets: Value) -> Value:
        classes = Layout.dense(self.y.shape)
        expect(len(classes.axes) == 1, "the output is not of classes")
        [axis] = classes.order
        targets, total = distribution(targets, axis)
        softmax = Softmax(self.lowering.forward.shared, self.lowering.values[self.y], axis)
        return softmax.against(targets, total)


class Lines:
    def __init__(self, lowering: Lowering, backward: Backward) -> None:
        self.lowering, self.backward, self.graph = lowering, backward, lowering.graph
        [self.data], [y], [line] = lowering.data, backward.output.operands, self.graph.all("tokens")
        self.prompts, self.answers = lowering.claim.lines[::2], lowering.claim.lines[1::2]
        self.lengths = [p + a - 1 for p, a in zip(self.prompts, self.answers, strict=True)]
        self.starts = [0, *accumulate(length + 1 for length in self.lengths)]
        expect(max(self.lengths) <= min(4096, line["max"]), "a line is too long")
        expect(LOSSES[lowering.claim.loss] == "cross-entropy", "tokens need the cross-entropy")
        expect(y.shape == (line["vocabulary"],), "the output is not the logits")
        self.matrix = self.frozen_matrix(y)
        self.last = y.operands[0] if self.matrix else y
        self.sheet_count = 0

    def frozen_matrix(self, y: Node) -> Node | None:
        if y.operator != "linear" or len(y.operands) != 2:
            return None
        w = y.operands[1]
        frozen = w.operator == "weight" and w not in self.backward.reached
        return w if frozen and w["bits"] <= 16 and w.shape[1] > 1 else None

    def sheets(self, index: list[int]) -> Iterator[list[Stretch]]:
        sheet: list[Stretch] = []
        columns = 0
        for i in index:
            if sheet and columns + self.lengths[i] > SHEET:
                yield sheet
                sheet, columns = [], 0
            sheet.append(Stretch(i, 0, self.lengths[i], columns))
            columns += self.lengths[i]
        yield sheet

    def step(self, index: list[int]) -> int:
        """Gives the number of terms in the loss."""
        for sheet in self.sheets(index):
            self.sheet_count += 1
            expect(self.sheet_count * len(self.graph.nodes) <= 2**21, "there are too many sheets")
            self.lower_sheet(sheet)
        return sum(self.answers[i] for i in index)

    def lower_sheet(self, sheet: list[Stretch]) -> None:
        circuit, values, backward = self.lowering.circuit, self.lowering.values, self.backward
        columns = [(line, place) for line, _, size, _ in sheet for place in range(size)]
        in_data = [self.starts[line] + place for line, place in columns]
        sequences = Sequences(self.lowering)
        circuit.edge(fresh=False)
        circuit.allow_cut()
        values[sequences.line] = rows(self.data, in_data)
        values[sequences.line].require_under(sequences.vocabulary)
        nodes = [node for node in self.graph.nodes[: self.last.place + 1] if node.operands]
        sequences.apply(nodes, values, sheet)

        last = values[self.last].arrange(values[self.last].layout.resize(SAMPLES, len(columns)))
        answering = [
            i for i, (line, place) in enumerate(columns) if place >= self.prompts[line] - 1
        ]
        pieces = []
        for first in range(0, len(answering), PIECE):
            circuit.allow_cut()
            circuit.edge(fresh=False)
            piece = answering[first : first + PIECE]
            x = gather(last, SAMPLES, piece)
            classes = rows(self.data, [in_data[i] + 1 for i in piece])
            pieces.append(self.loss(sequences, x, classes))
        numbers = {column: n for n, column in enumerate(answering)}
        back = [numbers.get(column, -1) for column in range(len(columns))]
        backward.attentions, backward.places = sequences.attentions, [place for _, place in columns]
        backward.give(self.last, gather(join(pieces, SAMPLES), SAMPLES, back))
        backward.go_back()

    def loss(self, sequences: Sequences, x: Value, classes: Value) -> Value:
        if self.matrix:
            w = self.lowering.values[self.matrix]
            return frozen_head(sequences.shared, self.matrix, w, x, classes)
        targets = one_hot(classes, LAST, sequences.vocabulary)
        return Softmax(sequences.shared, x, LAST).against(targets)
