"""Turns the ONNX nodes that depend on the inputs into the float graph."""

from typing import Any

import numpy as np
import onnx

from tessera.errors import InputError
from tessera.importer.floats import build
from tessera.importer.floats.graph import Graph, Node, Shape, name_new_nodes
from tessera.importer.onnx import arithmetic, layers, movement
from tessera.importer.onnx.call import Call, UntranslatableError
from tessera.importer.onnx.secrecy import Secrecy
from tessera.importer.onnx.source import Source, label, operator, varying_tensors

TRANSLATORS = arithmetic.TRANSLATORS | layers.TRANSLATORS | movement.TRANSLATORS


def translate(
    source: Source, traced: dict[str, Any], sample_shapes: dict[str, Shape], secrecy: Secrecy
) -> Graph:
    """`traced` holds the inputs, the initializers and every node's results, on one sample."""
    translation = _Translation(source, traced, secrecy)
    inputs = {name: translation.add_input(name, shape) for name, shape in sample_shapes.items()}
    for node in source.model.graph.node:
        try:
            translation.add_node(node)
        except UntranslatableError as error:
            translation.faults.append(f"node '{label(node)}' ({node.op_type}) {error}")
            translation.add_placeholders(node)
    if translation.faults:
        raise InputError(f"{source.path}: " + "\n  ".join(translation.faults[:20]))
    return Graph(inputs, {name: translation.output(name) for name in source.outputs})


class _Translation:
    def __init__(self, source: Source, traced: dict[str, Any], secrecy: Secrecy) -> None:
        self._source = source
        self._traced = traced
        self._varying = varying_tensors(source)
        self._secrecy = secrecy
        self._nodes: dict[str, Any] = {}
        self.faults: list[str] = []

    def add_input(self, name: str, shape: Shape) -> Node:
        traced = self._traced[name]
        node = Node("Input", (), shape, integer=traced.dtype.kind in "biu", name=name)
        self._nodes[name] = name_new_nodes(build.reshape(node, traced.shape), name)
        return node

    def add_node(self, proto: onnx.NodeProto) -> None:
        if self._varying.isdisjoint(proto.output):
            return
        call = Call(proto, self._source.opset, self._operand, self._traced, self._varying)
        result = TRANSLATORS[operator(proto)](call)
        self._secrecy.note_settings(proto, self._traced)
        nodes = result if isinstance(result, list) else [result]
        for node in nodes:
            name_new_nodes(node, label(proto))
        traced = self._traced[proto.output[0]]
        if isinstance(traced, list):
            self._nodes[proto.output[0]] = nodes
            return
        if traced.dtype.kind in "iu" and not nodes[0].integer:
            raise UntranslatableError("rounds to integers in a way that is not supported")
        if nodes[0].shape != traced.shape:
            raise UntranslatableError(f"gives the shape {list(traced.shape)}, against the standard")
        self._nodes.update(zip(proto.output, nodes, strict=False))

    def add_placeholders(self, proto: onnx.NodeProto) -> None:
        """Lets translation go on, so that all faults are named at once."""
        for name in filter(None, proto.output):
            shape = np.shape(self._traced[name])
            self._nodes[name] = Node("Input", (), shape, integer=True, name=name)

    def output(self, name: str) -> Node:
        traced = self._traced[name]
        if not isinstance(traced, np.ndarray) or not traced.size:
            raise InputError(f"{self._source.path}: output '{name}' is empty, or not a tensor")
        try:
            node = self._operand(name)
        except UntranslatableError as error:
            raise InputError(f"{self._source.path}: the model {error}") from error
        return name_new_nodes(build.reshape(node, self._sample_shape(traced.shape)), name)

    def _sample_shape(self, shape: Shape) -> Shape:
        """Of an output, given its shape for a batch of one."""
        if shape[:1] == (1,):
            return shape[1:]
        # scikit-learn's regressors give all targets of all samples in one column.
        is_column = self._source.model.producer_name == "skl2onnx" and shape[1:] == (1,)
        return shape[:1] if is_column else shape

    def _operand(self, name: str) -> Any:
        if name not in self._nodes:
            if name in self._varying:
                raise UntranslatableError(f"uses '{name}', a further result that is not supported")
            self._nodes[name] = self._constant(name)
        return self._nodes[name]

    def _constant(self, name: str) -> Node:
        value = self._traced[name]
        if value.dtype.kind in "OU":
            raise UntranslatableError(f"uses '{name}', which is text")
        if np.isnan(value.astype(np.float32, copy=False)).any():
            raise UntranslatableError(f"uses '{name}', which holds NaN")
        return build.constant(value, learned=self._secrecy.hides(name, value), name=name)
