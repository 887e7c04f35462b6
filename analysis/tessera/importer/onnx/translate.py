"""Turns the ONNX nodes that depend on the inputs into the float graph."""

from typing import Any

import numpy as np
import onnx

from tessera.arrays import Array
from tessera.errors import InputError
from tessera.importer.floats import build
from tessera.importer.floats.graph import Graph, Node, Shape, name_new_nodes
from tessera.importer.onnx import (
    arithmetic,
    classical,
    indexing,
    layers,
    movement,
    quantised,
    recurrent,
    spatial,
    trees,
    whole,
)
from tessera.importer.onnx.call import Call, UntranslatableError
from tessera.importer.onnx.secrecy import Secrecy
from tessera.importer.onnx.source import Source, label, operator, varying_tensors

_FAMILIES = (
    arithmetic,
    classical,
    indexing,
    layers,
    movement,
    quantised,
    recurrent,
    spatial,
    trees,
    whole,
)
TRANSLATORS = {op: rule for family in _FAMILIES for op, rule in family.TRANSLATORS.items()}

# What these compute is then rounded to the result's type, or wraps round in it.
_ROUNDING = {"Add", "Sub", "Mul", "Div", "Reciprocal", "Sum", "Pow"}
_WRAPPING = {*_ROUNDING, "Neg", "Abs", "CumSum", "MatMul", "Einsum", "ReduceSum", "ReduceProd"}
# With inputs of 48 bits, only a product can pass 64.
_WRAPPING_INT64 = {"Mul", "Pow", "MatMul", "Einsum", "ReduceProd"}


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


def _typed(call: Call, node: Node, traced: Array) -> Node:
    dtype = traced.dtype
    if dtype.kind in "iu" and not node.integer:
        raise UntranslatableError("rounds to integers in a way that cannot be made exact")
    if node.shape != traced.shape:
        raise UntranslatableError(f"gives the shape {list(traced.shape)}, against the standard")
    ops = _ROUNDING if dtype.kind == "f" else _WRAPPING_INT64 if dtype == np.int64 else _WRAPPING
    return build.rounded(node, dtype) if call.op in ops else node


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
        node.attrs["single"] = traced.dtype == np.float32
        self._nodes[name] = name_new_nodes(build.reshape(node, traced.shape), name)
        return node

    def add_node(self, proto: onnx.NodeProto) -> None:
        if self._varying.isdisjoint(proto.output):
            return
        call = Call(proto, self._source.opset, self._operand, self._traced, self._varying)
        try:
            result = TRANSLATORS[operator(proto)](call)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise UntranslatableError(f"has a form that is not supported ({error})") from error
        self._secrecy.note_settings(proto, self._traced)
        nodes = result if isinstance(result, list) else [result]
        if isinstance(self._traced.get(proto.output[0]), list):
            self._nodes[proto.output[0]] = [name_new_nodes(node, label(proto)) for node in nodes]
            return
        for name, node in zip(proto.output, nodes, strict=False):
            if name:
                self._nodes[name] = name_new_nodes(
                    _typed(call, node, self._traced[name]), label(proto)
                )

    def add_placeholders(self, proto: onnx.NodeProto) -> None:
        """Lets translation go on, so that all faults are named at once."""
        for name in filter(None, proto.output):
            traced = self._traced[name]
            parts = traced if isinstance(traced, list) else [traced]
            nodes = [Node("Input", (), np.shape(x), integer=True, name=name) for x in parts]
            self._nodes[name] = nodes if isinstance(traced, list) else nodes[0]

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
            value = self._traced[name]
            self._nodes[name] = (
                [self._constant(name, part) for part in value]
                if isinstance(value, list)
                else self._constant(name, value)
            )
        return self._nodes[name]

    def _constant(self, name: str, value: Array) -> Node:
        if value.dtype.kind in "OU":
            raise UntranslatableError(f"uses '{name}', which is text")
        if np.isnan(value.astype(np.float32, copy=False)).any():
            raise UntranslatableError(f"uses '{name}', which holds NaN")
        return build.constant(value, learned=self._secrecy.hides(name, value), name=name)
