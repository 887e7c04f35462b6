"""Takes gradients back through a graph, in tuning (gradients.md, A step; The rules)."""

from collections.abc import Callable, Iterator, Sequence

from .attention import Attention
from .attention_gradient import AttentionGradient, table_step
from .field import lg
from .gathering import one_hot, scatter
from .layouts import ALL_AXES, LAST, SAMPLES
from .lowering import Lowering
from .node import Node
from .operators import divide, fall, look_up, lookup_key
from .reach import Norm, reached_nodes
from .shares import plain_share
from .training import LAYERS, NARROWING
from .values import Value


def over(x: Value, n: int) -> Value:
    e = lg(n) + 15
    return x.times((2**e + n // 2) // n, e)


class Backward:
    """`k` is the `lg_loss_scale`. `attentions` and `places` are those of the current sheet."""

    def __init__(self, lowering: Lowering, k: int) -> None:
        self.graph, self.forward, self.k = lowering.graph, lowering.forward, k
        self.circuit, self.values = lowering.circuit, lowering.values
        self.reached = reached_nodes(self.graph)
        [self.output] = self.graph.all("output")
        self.narrows = not any(node.gradient for node in self.graph.nodes)
        self.gradients: dict[Node, Value] = {}
        self.of_weights: dict[Node, Value] = {}
        self.attentions: dict[Node, Attention] = {}
        self.places: Sequence[int] = ()

    def rounded(self, node: Node, g: Value) -> Value:
        scale = self.output["gradient_scale"] + self.k
        if node.gradient:
            return g.round(node.gradient[0] + self.k, node.gradient[1])
        if node.operator == "weight":
            return g.round(scale + 8, None)
        if self.narrows and node.operator in NARROWING:
            return g.round(scale, self.output["gradient_bits"])
        return g

    def summed_like(self, node: Node, g: Value) -> Value:
        return g.sum(ALL_AXES - set(self.values[node].layout.order))

    def give(self, node: Node, g: Value) -> None:
        g, sums = self.summed_like(node, g), self.gradients
        if node.operator == "weight":
            self.circuit.allow_cut()
            g, sums = self.rounded(node, g), self.of_weights
        sums[node] = sums[node] + g if node in sums else g

    def go_back(self) -> None:
        for node in reversed(self.graph.nodes):
            if node in self.gradients:
                self.circuit.allow_cut()
                g = self.rounded(node, self.gradients.pop(node))
                if g.wide.depth == 0 and not self.gradients:
                    self.circuit.edge(fresh=False)
                for receiver, share in self.shares(node, g):
                    self.give(receiver, share)

    def shares(self, node: Node, g: Value) -> Iterator[tuple[Node, Value]]:
        """Each is given before the next is made."""
        wanted = [operand in self.reached for operand in node.operands]
        if norm := Norm.of(node):
            yield norm.input, self.through_norm(node, norm, g)
        elif node.operator == "attention":
            yield from AttentionGradient(self.attentions[node], wanted, self.k).shares(g)
        elif node.operator == "div":
            a, b = node.operands
            r = self.reciprocal(node, self.values[b])
            if wanted[0]:
                yield a, self.summed_for(a, g, r)
            if wanted[1]:
                yield b, -(self.summed_for(b, g, self.values[node]) * r)
        else:
            for j, operand in enumerate(node.operands):
                if wanted[j] and not (j and node.operator == "exponentials"):
                    yield operand, self.share(node, j, g)

    def summed_for(self, node: Node, a: Value, b: Value) -> Value:
        return a.contract(b, {axis for axis in ALL_AXES if self.values[node].layout[axis] == 1})

    def reciprocal(self, node: Node, x: Value) -> Value:
        return divide(Value.constant(self.circuit, x.layout, 1), x, *node.gradient[2:])

    def share(self, node: Node, j: int, g: Value) -> Value:
        operands, x = node.operands, node.operands[0]

        def axis() -> int:
            return node.axes[node["axis"]]

        def matmul() -> Value:
            summed = LAST - j
            other = self.values[operands[1 - j]].swap(summed, 1).swap(9, 10)
            return self.summed_for(operands[j], other, g.swap(summed, 1))

        def sqrt() -> Value:
            r = self.reciprocal(node, self.values[node])
            return g * r.at_scale(r.scale + 1)

        def exponentials() -> Value:
            m, e = table_step(operands[1])
            return (g * self.values[node]).times(m, e - (x.scale - node["shift"]))

        rules: dict[str, Callable[[], Value]] = {
            "mul": lambda: self.summed_for(operands[j], g, self.values[operands[1 - j]]),
            "matmul": matmul,
            "expand": lambda: g,
            "take": lambda: scatter(g, axis(), operands[1].elements, x.size(axis())),
            "concat": lambda: g.slice(axis(), j * x.size(axis()), operands[j].size(axis())),
            "place": lambda: scatter(g, SAMPLES, self.places, x.shape[0]).swap(SAMPLES, x.axes[0]),
            "sqrt": sqrt,
            "max": lambda: g * fall(self.forward.masks[node], axis()),
            "exponentials": exponentials,
            "lookup": lambda: self.through_lookup(node, j, g),
        }
        if node.operator in rules:
            return rules[node.operator]()
        per_sample = j and node.operator in LAYERS and self.values[operands[j]].layout[SAMPLES] > 1
        node.expect(not per_sample, "a w or b that differs between samples, and trains")
        return plain_share(self.forward, node, j, g)

    def through_lookup(self, node: Node, j: int, g: Value) -> Value:
        table, key = node.operands[0], lookup_key(node, self.values[node.operands[1]])
        if j:
            slopes = node.operands[2]
            return g * look_up(slopes, self.values[slopes], key)
        kept = {1, LAST} if len(table.shape) == 2 else {1}
        return one_hot(key, 1, table.shape[0]).contract(g, ALL_AXES - kept).swap(1, table.axes[0])

    def through_norm(self, node: Node, norm: Norm, g: Value) -> Value:
        (_, bits, *inner), n = node.gradient, self.values[node]
        w = self.values[norm.inverse].round(*inner)
        square = norm.gain.elements[0] ** 2
        m, a = 2 ** (lg(square) + 15) // square, lg(square) - 2 * norm.gain.scale
        mean = self.summed_for(norm.squares, g, n).round(g.scale - a, bits + 2)
        mean = mean.times(m, a + 15).round(g.scale, bits + 2)
        mean = (mean * w).round(g.scale + w.scale - n.scale, None)
        share = g * w - n * mean
        if not norm.centred:
            return share
        total = self.summed_like(norm.squares, g)
        return share - over(total, norm.centred).round(g.scale, bits + 2) * w
