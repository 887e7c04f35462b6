"""Reads the float graph as a chain of affine maps and activations."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tessera.arrays import Array
from tessera.errors import InputError
from tessera.importer.floats.graph import Graph, Node, ordered
from tessera.importer.floats.runtime import evaluate

MOST_WIDTH = 1 << 16
MOST_WEIGHTS = 1 << 27
# Far larger than a bias, so that single precision loses nothing of a weight beside it.
_PROBE = 2.0**24

_AFFINE = {"Reshape", "Expand", "Transpose", "Concat", "Take", "Pad", "ReduceSum", "Center"}
_AFFINE |= {"Add", "Sub"}
_BILINEAR = {"Mul", "MatMul", "Linear", "Conv"}
_ELEMENTWISE = {"Add", "Sub", "Mul", "Div", "Sqrt", "Relu", "Max", "Min", "Less", "Equal"}
_ELEMENTWISE |= {"Where", "Function"}


@dataclass(frozen=True)
class Stretch:
    """The part of the graph after `start` up to `end`, as a function of flattened samples."""

    start: Node
    end: Node

    def nodes(self) -> list[Node]:
        return ordered([self.end], skip=lambda node: node is self.start)

    def __call__(self, values: Array) -> Array:
        moved = {self.start: Node("Input", (), self.start.shape)}
        for node in self.nodes():
            moved[node] = replace(node, inputs=tuple(moved[operand] for operand in node.inputs))
        graph = Graph({"x": moved[self.start]}, {"y": moved[self.end]})
        samples = {"x": values.reshape(len(values), *self.start.shape)}
        (results,) = evaluate(graph, [moved[self.end]], samples)
        return results.reshape(len(values), -1).astype(np.float64)


@dataclass(frozen=True)
class Layer:
    name: str
    weights: Array  # [outputs, inputs]
    bias: Array
    activation: Stretch | None  # None in the last layer alone


def read_layers(graph: Graph) -> list[Layer]:
    if len(graph.inputs) != 1 or len(graph.outputs) != 1:
        raise InputError(
            f"it has {len(graph.inputs)} inputs and {len(graph.outputs)} outputs, and an encrypted "
            "network has one of each; choose the output with --cut-at"
        )
    (start,), (end,) = graph.inputs.values(), graph.outputs.values()
    varying = {start}
    for node in ordered([end]):
        if varying.intersection(node.inputs):
            varying.add(node)
    if end not in varying:
        raise InputError("its output does not depend on its input")

    activations: list[Stretch] = []
    for stretch in _stretches(start, end, varying):
        if not _is_affine(stretch, varying):
            follows = bool(activations) and activations[-1].end is stretch.start
            activations.append(
                Stretch(activations.pop().start, stretch.end) if follows else stretch
            )
    starts = [start, *(activation.end for activation in activations)]
    ends = [*(activation.start for activation in activations), end]
    return list(map(_layer, map(Stretch, starts, ends), [*activations, None]))


def _stretches(start: Node, end: Node, varying: set[Node]) -> Iterator[Stretch]:
    """Cuts the graph at every node that all of the data passes through."""
    nodes = [node for node in ordered([end]) if node in varying]
    last_use = {operand: i for i, node in enumerate(nodes) for operand in node.inputs}
    needed_until = 0
    for i, node in enumerate(nodes):
        if i and needed_until <= i:
            yield Stretch(start, node)
            start = node
        needed_until = max(needed_until, last_use.get(node, i))


def _is_affine(stretch: Stretch, varying: set[Node]) -> bool:
    """Refuses a stretch that is neither affine nor a function of each element."""
    nodes = [node for node in stretch.nodes() if node in varying]
    curved = [node for node in nodes if not _is_affine_node(node, varying)]
    if curved and any(n.op not in _ELEMENTWISE or n.size != stretch.start.size for n in nodes):
        raise InputError(
            f"node '{curved[0].name}' is not part of a plain chain of linear layers and "
            "elementwise activations (a softmax, maximum, normalisation or skip connection mixes "
            "neurons); end the model before it with --cut-at"
        )
    return not curved


def _is_affine_node(node: Node, varying: set[Node]) -> bool:
    varies = [operand in varying for operand in node.inputs]
    return (
        node.op in _AFFINE
        or (node.op in _BILINEAR and not (varies[0] and varies[1]))
        or (node.op == "Div" and not varies[1])
    )


def _layer(affine: Stretch, activation: Stretch | None) -> Layer:
    name = affine.end.name or "input"
    inputs, outputs = affine.start.size, affine.end.size
    if max(inputs, outputs) > MOST_WIDTH or inputs * max(inputs, outputs) > MOST_WEIGHTS:
        raise InputError(
            f"layer '{name}' has {inputs} inputs and {outputs} outputs, which is too large: a "
            f"layer is a dense matrix of at most {MOST_WEIGHTS} weights"
        )
    images = affine(_PROBE * np.eye(inputs + 1, inputs, dtype=np.float32))
    return Layer(name, (images[:-1] - images[-1]).T / _PROBE, images[-1], activation)
