"""The circuit of an inference on a graph without tokens (lowering.md, Inference)."""

from math import prod

from .circuit import Shape
from .claim import Ports
from .layouts import LAST, Layout
from .lowering import Lowering
from .node import Node
from .operators import argmax
from .slice_plan import Plan, plan_slices
from .slices import Slices, generated_places
from .values import Value


def lower_inference(lowering: Lowering, ports: Ports) -> None:
    samples, batch = lowering.claim.samples, lowering.claim.batch
    sliced = lowering.claim.format.version >= 2 and batch == 1
    plan = plan_slices(lowering.graph, lowering.claim.segment_cells) if sliced else {}
    for first in range(0, samples, batch):
        Batch(lowering, ports, first, min(batch, samples - first)).lower(plan)


class Batch:
    def __init__(self, lowering: Lowering, ports: Ports, first: int, count: int) -> None:
        self.lowering, self.ports, self.first, self.count = lowering, ports, first, count
        self.circuit, self.claim = lowering.circuit, lowering.claim

    def lower(self, plan: Plan) -> None:
        graph, values = self.lowering.graph, self.lowering.values
        self.lowering.start_bundle(self.count)
        for i, node in enumerate(graph.all("input")):
            self.circuit.allow_cut()
            value = self.input(i)
            values[node] = self.with_tokens(value, node) if self.claim.generated else value
        Slices(self.lowering, plan, self.publish).forward()
        for node, port in zip(graph.all("output"), self.lowering.outputs, strict=True):
            if node in values:
                self.circuit.allow_cut()
                y = values[node]
                y = self.next_tokens(y, node, node in plan) if self.claim.generated else y
                self.publish(port, y, port.shape, 0)

    def publish(self, port: Node, value: Value, shape: Shape, first: int) -> None:
        """The value has the port's elements from `first` on."""
        layout = Layout.dense(shape, self.count)
        elements = self.elements(port, self.ports.outputs)[first : first + prod(layout.shape)]
        self.circuit.output(value.arrange(layout).wide.tensor(), elements)

    def elements(self, port: Node, arrays: dict[str, list[int]]) -> list[int]:
        size = prod(port.shape)
        return arrays[port.name][self.first * size : (self.first + self.count) * size]

    def public(self, port: Node, arrays: dict[str, list[int]]) -> Value:
        layout, half = Layout.dense(port.shape, self.count), 1 << port["bits"] - 1
        value = Value.public(self.circuit, layout, -half, half - 1, self.elements(port, arrays))
        return value.at_scale(port.scale)

    def input(self, i: int) -> Value:
        if self.lowering.data:
            return self.lowering.rows(self.lowering.data[i], self.first, self.count)
        return self.public(self.lowering.inputs[i], self.ports.inputs)

    def with_tokens(self, prompt: Value, node: Node) -> Value:
        tokens = self.public(self.lowering.outputs[0], self.ports.outputs)
        tokens = tokens.slice(LAST, -self.claim.prompt, node.shape[-1])
        return prompt.slice(LAST, 0, node.shape[-1]) + tokens

    def next_tokens(self, result: Value, node: Node, is_window: bool) -> Value:
        if not is_window:
            result = result.slice(*generated_places(self.claim, node))
        return result if node["integer"] else argmax(result, LAST).swap(LAST - 1, LAST)
