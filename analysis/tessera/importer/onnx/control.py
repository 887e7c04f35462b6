"""Writes out If, Loop and Scan, since a proof's graph is the same for every sample."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tessera.arrays import Array
from tessera.errors import InputError
from tessera.importer.onnx.source import Source, keep_outputs, label, varying_tensors
from tessera.importer.onnx.trace import Port, Runner

CONTROL = {"If", "Loop", "Scan"}
_MOST_NODES = 1 << 16


def write_out(source: Source, ports: Mapping[str, Port], samples: Mapping[str, Array]) -> None:
    graph = source.model.graph
    for number in count():
        varying = varying_tensors(source)
        pending = [n.op_type in CONTROL and not varying.isdisjoint(n.output) for n in graph.node]
        if not any(pending):
            return
        index = pending.index(True)
        writer = _Writer(source, ports, samples, graph.node[index], number)
        writer.write(varying)
        del graph.node[index]
        for offset, inner in enumerate(writer.nodes):
            graph.node.insert(index + offset, inner)
        if not varying_tensors(source).isdisjoint(writer.conditions):
            raise writer.refusal("repeats a number of times that depends on the data")
        keep_outputs(source.model, source.outputs)


class _Writer:
    """The nodes that stand for one node of control flow."""

    def __init__(
        self,
        source: Source,
        ports: Mapping[str, Port],
        samples: Mapping[str, Array],
        node: onnx.NodeProto,
        number: int,
    ) -> None:
        self._source, self._ports, self._samples = source, ports, samples
        self._node = onnx.NodeProto()
        self._node.CopyFrom(node)
        self._attributes = {a.name: helper.get_attribute_value(a) for a in self._node.attribute}
        self._names = (f"{label(node)}:{number}:{i}" for i in count())
        self._shared: dict[tuple[int, str], str] = {}  # a body's constants, which all turns use
        self.nodes: list[onnx.NodeProto] = []
        self.conditions: list[str] = []  # what the count of turns rests on

    def refusal(self, reason: str) -> InputError:
        return InputError(
            f"{self._source.path}: node '{label(self._node)}' ({self._node.op_type}) {reason}; "
            "give it a small fixed count, or end the model before it with --cut-at"
        )

    def write(self, varying: set[str]) -> None:
        if self._node.op_type == "If":
            results = self._branch(varying)
        else:
            results = self._loop() if self._node.op_type == "Loop" else self._scan()
        for inner, outer in zip(results, self._node.output, strict=False):
            if outer:
                self.nodes.append(helper.make_node("Identity", [inner], [outer]))

    def _value(self, name: str, source: Source | None = None) -> Any:
        return Runner(source or self._source, self._ports, [name]).run(self._samples, [0])[name]

    def _emit(self, op: str, *inputs: str, **attrs: Any) -> str:
        output = next(self._names)
        self.nodes.append(helper.make_node(op, inputs, [output], output, **attrs))
        return output

    def _constant(self, value: object) -> str:
        return self._emit("Constant", value=numpy_helper.from_array(np.asarray(value)))

    def _stack(self, parts: Iterable[str], axis: int) -> str:
        if self._source.opset < 13:
            raised = [self._emit("Unsqueeze", part, axes=[axis]) for part in parts]
        else:
            raised = [self._emit("Unsqueeze", part, self._constant([axis])) for part in parts]
        return self._emit("Concat", *raised, axis=axis)

    def _inline(self, body: onnx.GraphProto, arguments: Sequence[str]) -> list[str]:
        if len(self.nodes) > _MOST_NODES:
            raise self.refusal(f"takes more than {_MOST_NODES} nodes when it is written out")
        names = dict(zip((value.name for value in body.input), arguments, strict=False))
        for tensor in body.initializer:
            if (id(body), tensor.name) not in self._shared:
                self._source.model.graph.initializer.append(tensor)
                name = self._shared[id(body), tensor.name] = f"{tensor.name}:{next(self._names)}"
                self._source.model.graph.initializer[-1].name = name
        names |= {name: new for (owner, name), new in self._shared.items() if owner == id(body)}
        for node in body.node:
            if (id(body), node.output[0]) in self._shared:
                continue
            names |= {name: next(self._names) for name in node.output if name}
            self.nodes.append(onnx.NodeProto())
            self.nodes[-1].CopyFrom(node)
            _rename(self.nodes[-1], names)
            self.nodes[-1].name = f"{label(node)} in {next(self._names)}"
            if node.op_type == "Constant":
                self._shared[id(body), node.output[0]] = names[node.output[0]]
        return [names.get(value.name, value.name) for value in body.output]

    def _branch(self, varying: set[str]) -> list[str]:
        condition = self._node.input[0]
        branches = self._attributes["then_branch"], self._attributes["else_branch"]
        if condition not in varying:
            return self._inline(branches[not self._value(condition)], [])
        scalar = self._emit("Reshape", condition, self._constant(np.zeros(0, np.int64)))
        pairs = zip(*(self._inline(branch, []) for branch in branches), strict=True)
        return [self._emit("Where", scalar, *pair) for pair in pairs]

    def _turns(self) -> int:
        """Of a Loop, as ONNX Runtime counts them on the first sample."""
        model = onnx.ModelProto()
        model.CopyFrom(self._source.model)
        loop = next(node for node in model.graph.node if node.output == self._node.output)
        body, inner, outer = loop.attribute[0].g, next(self._names), next(self._names)
        body.node.append(helper.make_node("Identity", [body.input[0].name], [inner]))
        body.output.append(helper.make_tensor_value_info(inner, onnx.TensorProto.INT64, None))
        loop.output.append(outer)
        return len(self._value(outer, replace(self._source, model=model)))

    def _loop(self) -> list[str]:
        body, (limit, going, *state) = self._attributes["body"], self._node.input
        self.conditions += [limit, going]
        is_conditional, going = bool(going), going or self._constant(True)
        turns: list[list[str]] = []
        for turn in range(self._turns()):
            going, *results = self._inline(body, [self._constant(np.int64(turn)), going, *state])
            self.conditions += [going] * is_conditional
            state, turns = results[: len(state)], [*turns, results[len(state) :]]
        return [*state, *(self._stack(parts, 0) for parts in zip(*turns, strict=True))]

    def _scan(self) -> list[str]:
        if self._source.opset < 9:
            raise InputError(
                f"{self._source.path}: node '{label(self._node)}' (Scan) needs opset 9"
            )
        scanned = self._node.input[-self._attributes["num_scan_inputs"] :]
        state = list(self._node.input[: -len(scanned)])

        def setting(name: str, position: int) -> int:
            return int(self._attributes[name][position]) if name in self._attributes else 0

        length = self._value(scanned[0]).shape[setting("scan_input_axes", 0)]
        turns = []
        for turn in range(length):
            slices = []
            for i, name in enumerate(scanned):
                place = length - 1 - turn if setting("scan_input_directions", i) else turn
                axis = setting("scan_input_axes", i)
                slices.append(self._emit("Gather", name, self._constant(place), axis=axis))
            results = self._inline(self._attributes["body"], [*state, *slices])
            state = results[: len(state)]
            turns.append(results[len(state) :])
        return state + [
            self._stack(
                parts[:: 1 - 2 * setting("scan_output_directions", i)],
                setting("scan_output_axes", i),
            )
            for i, parts in enumerate(zip(*turns, strict=True))
        ]


def _rename(node: onnx.NodeProto, names: Mapping[str, str]) -> None:
    for listed in (node.input, node.output):
        listed[:] = [names.get(name, name) for name in listed]
    for attribute in node.attribute:
        own = {value.name for value in (*attribute.g.input, *attribute.g.initializer)}
        own.update(name for inner in attribute.g.node for name in inner.output)
        for inner in attribute.g.node:
            _rename(inner, {old: new for old, new in names.items() if old not in own})
