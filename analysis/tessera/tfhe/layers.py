"""Reads the float graph as layers: weighted sums of earlier results, and a function of each sum."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from tessera.arrays import Array
from tessera.errors import InputError
from tessera.importer.floats import build
from tessera.importer.floats.graph import Graph, Node, ordered, rewrite
from tessera.importer.floats.runtime import evaluate
from tessera.tfhe.affine import affine_form, broadcast, is_affine, places, windows
from tessera.tfhe.forms import Form, Matrix, constant_form, source_form

# The engine's limits.
MOST_WIDTH = 1 << 16
_MOST_NEURONS = 1 << 18
MOST_LAYERS = 256

_ELEMENTWISE = {"Add", "Sub", "Mul", "Div", "Sqrt", "Relu", "Max", "Min", "Less", "Equal"}
_ELEMENTWISE |= {"Where", "Function", "Floor", "Round", "FloorDiv", "Rounded", "Wrap"}


@dataclass(frozen=True)
class Activation:
    argument: Node
    result: Node  # its constants have one value a channel

    def __call__(self, sums: Array) -> Array:
        """The last axis is that of the channels."""
        graph = Graph({"x": self.argument}, {"y": self.result})
        (values,) = evaluate(graph, [self.result], {"x": sums[None]})
        return values.reshape(sums.shape).astype(np.float64)


@dataclass(frozen=True)
class Layer:
    name: str
    terms: dict[int, Matrix]  # [neurons, a source's width], by source
    bias: Array
    channels: int  # neuron i belongs to channel i mod this
    activation: Activation | None  # None in the last layer alone
    is_bend: bool = False  # the activation is |z| / 2


def read_layers(graph: Graph, *, split_relus: bool = False) -> list[Layer]:
    """With `split_relus`, relu(z) after a dense layer becomes z / 2 + |z| / 2, and only the second
    half is bootstrapped. The first can then cancel in the next layer's sums, where intervals would
    add up. That suits worst-case ranges, at the price of more weights.
    """
    if len(graph.inputs) != 1 or len(graph.outputs) != 1:
        raise InputError(
            f"it has {len(graph.inputs)} inputs and {len(graph.outputs)} outputs, and an encrypted "
            "network has one of each; choose the output with --cut-at"
        )
    graph = rewrite(graph, _pool_before_relu)
    (start,), (end,) = graph.inputs.values(), graph.outputs.values()
    if max(start.size, end.size) > MOST_WIDTH:
        raise InputError(f"its input or its output is too large: each holds {MOST_WIDTH} at most")
    reader = _Reader(start, end, split_relus)
    if end not in reader.roots:
        raise InputError("its output does not depend on its input")
    form = reader.read(end)
    return [*reader.layers, Layer(end.name or "input", form.terms, form.bias, end.size, None)]


def _pool_before_relu(node: Node, uses: Counter[Node]) -> Node | None:
    """The two commute. This way round, a window of four takes four bootstraps and not seven."""
    if node.op != "MaxPool" or node.inputs[0].op != "Relu" or uses[node.inputs[0]] > 1:
        return None
    (relu,) = node.inputs
    return replace(relu, inputs=(replace(node, inputs=relu.inputs),), shape=node.shape)


class _Reader:
    def __init__(self, start: Node, end: Node, split_relus: bool) -> None:
        self._split_relus = split_relus
        self.layers: list[Layer] = []
        # For each node that depends on the input, the earliest of which it is an elementwise
        # function. That may be the node itself.
        self.roots = {start: start}
        self._curved: set[Node] = set()  # the nodes that are not affine in their root
        self._forms = {start: source_form(0, np.arange(start.size), np.arange(start.size))}
        for node in ordered([end]):
            if roots := {self.roots[x] for x in node.inputs if x in self.roots}:
                root = roots.pop()
                follows = not roots and node.op in _ELEMENTWISE and node.size == root.size
                self.roots[node] = root if follows else node
                if follows and (
                    self._curved.intersection(node.inputs) or not self._is_affine(node)
                ):
                    self._curved.add(node)

    def read(self, end: Node) -> Form:
        needed = {end}
        for node in reversed(ordered([end])):
            if node in needed and node in self.roots:
                needed.update([self.roots[node]] if self._is_table(node) else node.inputs)
        for node in ordered([end]):
            if node in needed and node not in self._forms:
                try:
                    self._forms[node] = self._form(node)
                except InputError as error:
                    raise InputError(f"node '{node.name}': {error}") from error
        return self._forms[end]

    def _is_affine(self, node: Node) -> bool:
        return is_affine(node, [operand in self.roots for operand in node.inputs])

    def _is_table(self, node: Node) -> bool:
        """A scale or shift after an activation is left to the next layer's weights."""
        varying = sum(operand in self.roots for operand in node.inputs)
        return node in self._curved and not (varying == 1 and self._is_affine(node))

    def _form(self, node: Node) -> Form:
        if node not in self.roots:
            return constant_form(_constant(node))
        if self._is_table(node):
            return self._table(self.roots[node], node)
        operands = [self._forms[operand] for operand in node.inputs]
        if self._is_affine(node):
            return affine_form(node, operands)
        if node.op in ("Max", "Min"):
            a, b = (broadcast(self._forms[x], x.shape, node.shape) for x in node.inputs)
            excess = self._relu(a - b, node.name)
            return b + excess if node.op == "Max" else a - excess
        if node.op == "MaxPool":
            index = windows(node, node.attrs["kernel"]).reshape(node.size, -1)
            index = np.where(index < 0, index.max(1, keepdims=True), index)
            return self._greatest(operands[0], index.T, node.name)
        if node.op == "ReduceMax":
            index = np.moveaxis(places(node.inputs[0].shape), node.attrs["axis"], 0)
            return self._greatest(operands[0], index.reshape(-1, node.size), node.name)
        raise InputError(
            "it is not a linear layer, a pooling or a function of each value (a softmax, a "
            "normalisation or a product of two layers mixes neurons); end the model before it with "
            "--cut-at"
        )

    def _table(self, root: Node, node: Node) -> Form:
        x = self._forms[root]
        is_dense = len(np.unique(x.channels)) == node.size
        if not (self._split_relus and is_dense and node.op == "Relu" and node.inputs[0] is root):
            return self._activate(x, root, node)
        bend = replace(build.sub(node, build.mul(root, 0.5)), name=node.name)
        bent = self._activate(x, root, bend)
        self.layers[-1] = replace(self.layers[-1], is_bend=True)
        return bent + x.scaled(np.full(node.size, 0.5))

    def _greatest(self, x: Form, index: Array, name: str) -> Form:
        """A tournament among the rows of `index`, by max(a, b) = b + relu(a - b)."""
        while len(index) > 1:
            half, width = len(index) // 2, index.shape[1]
            a, b = x.taken(index[:half]), x.taken(index[half:])
            excess = self._relu(a - b.taken(np.arange(half * width)), name)
            # With an odd number, the last row goes through unopposed.
            paired = np.arange(len(b.bias))
            x = b + excess.taken(np.where(paired < half * width, paired, -1))
            x, index = replace(x, channels=b.channels), paired.reshape(-1, width)
        return x.taken(index)

    def _relu(self, x: Form, name: str) -> Form:
        argument = Node("Input", (), x.bias.shape, name=name)
        return self._activate(x, argument, Node("Relu", (argument,), argument.shape, name=name))

    def _activate(self, x: Form, root: Node, end: Node) -> Form:
        """Adds the layer that applies the nodes from `root` to `end`."""
        if root.size > _MOST_NEURONS or len(self.layers) + 2 > MOST_LAYERS:
            raise InputError(
                f"it makes the network too large: the limits are {MOST_LAYERS} layers, and "
                f"{_MOST_NEURONS} neurons in each"
            )
        varying, nodes = {root}, []
        for node in ordered([end], skip=lambda node: node is root):
            if varying.intersection(node.inputs):
                varying.add(node)
                nodes.append(node)
        fixed = {
            operand: np.broadcast_to(_constant(operand), node.shape).ravel()
            for node in nodes
            for operand in node.inputs
            if operand not in varying
        }
        order = _by_channel([x.channels, *fixed.values()])
        moved = {root: Node("Input", (), order[0].shape)}
        moved |= {node: build.constant(values[order[0]]) for node, values in fixed.items()}
        for node in nodes:
            moved[node] = replace(node, inputs=tuple(moved[operand] for operand in node.inputs))
        sums, activation = x.taken(order), Activation(moved[root], moved[end])
        name = root.name or "input"
        self.layers.append(Layer(name, sums.terms, sums.bias, order.shape[1], activation))
        where = np.argsort(order.ravel())
        return source_form(len(self.layers), where, where % order.shape[1])


def _by_channel(marks: list[Array]) -> Array:
    """The elements as [place, channel], where a channel's elements agree in all of the marks."""
    _, labels, counts = np.unique(np.stack(marks), axis=1, return_inverse=True, return_counts=True)
    return np.argsort(labels.ravel(), kind="stable").reshape(-1, np.gcd.reduce(counts)).T


def _constant(node: Node) -> Array:
    if node.op == "Constant":
        return node.value
    (values,) = evaluate(
        Graph({"x": Node("Input", (), ())}, {"y": node}), [node], {"x": np.zeros(1)}
    )
    return values.reshape(node.shape)
