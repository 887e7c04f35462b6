"""One ONNX node as a translator sees it, and the table of translators."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tessera.arrays import Array
from tessera.importer.floats import build
from tessera.importer.floats.graph import Node, Shape
from tessera.importer.onnx.secrecy import is_well_known
from tessera.importer.onnx.source import label


class UntranslatableError(Exception):
    """A supported operator in a form that is not. The message completes "node X ..."."""


@dataclass
class Call:
    proto: onnx.NodeProto
    opset: int
    operand: Callable[[str], Any]  # a tensor's node, or a sequence's list of them
    traced: dict[str, Any]  # every tensor's value on one sample
    varying: set[str]

    @property
    def op(self) -> str:
        return str(self.proto.op_type)

    @property
    def shape(self) -> Shape:
        """Of the first output."""
        return tuple(self.traced[self.proto.output[0]].shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """Of the first output."""
        dtype: np.dtype[Any] = self.traced[self.proto.output[0]].dtype
        return dtype

    @property
    def name(self) -> str:
        return label(self.proto)

    def has(self, position: int) -> bool:
        return position < len(self.proto.input) and bool(self.proto.input[position])

    def __getitem__(self, position: int) -> Node:
        node: Node = self.operand(self.proto.input[position])
        return node

    def operands(self) -> list[Node]:
        return [self.operand(name) for name in self.proto.input if name]

    def kind(self, position: int) -> str:
        """NumPy's letter for an operand's type."""
        return str(self.traced[self.proto.input[position]].dtype.kind)

    def attribute(self, name: str, default: object = None) -> Any:
        for attribute in self.proto.attribute:
            if attribute.name == name:
                value = helper.get_attribute_value(attribute)
                if isinstance(value, onnx.TensorProto):
                    return numpy_helper.to_array(value)
                return value.decode() if isinstance(value, bytes) else value
        return default

    def first_attribute(self, *names: str, default: object = None) -> Any:
        given = (self.attribute(name) for name in names)
        return next((value for value in given if value is not None), default)

    def rows_of_softmax(self, x: Node | None = None, opset: int = 0) -> tuple[Node, int]:
        """The operand and the axis. Before opset 13, a row was all the axes from `axis` on."""
        x, flattens = x or self[0], (opset or self.opset) < 13
        axis = self.axis(1 if flattens else -1)
        return build.reshape(
            x, (*x.shape[:axis], math.prod(x.shape[axis:]))
        ) if flattens else x, axis

    def axis(self, default: int) -> int:
        return int(self.attribute("axis", default)) % len(self[0].shape)

    def fixed(self, position: int, what: str) -> Array:
        """An operand that must be the same for every sample."""
        if self.proto.input[position] in self.varying:
            raise UntranslatableError(f"takes its {what} from the data; make that constant")
        value: Array = self.traced[self.proto.input[position]]
        return value

    def setting(self, position: int, name: str, default: object = None) -> Any:
        """What old opsets give as an attribute, and new ones as an operand."""
        if self.has(position):
            return self.fixed(position, name).tolist()
        return self.attribute(name, default)

    def number(self, position: int, name: str, default: float) -> Node:
        """Likewise, of a real number that may have been learned."""
        if self.has(position):
            return self[position]
        value = np.array(self.attribute(name, default), np.float32)
        return build.constant(value, learned=not is_well_known(value), name=name)


Translator: TypeAlias = Callable[[Call], Node | list[Node]]
_Function = TypeVar("_Function", bound=Translator)


class Translators(dict[str, Translator]):
    def register(self, *ops: str) -> Callable[[_Function], _Function]:
        def add(translator: _Function) -> _Function:
            self.update(dict.fromkeys(ops, translator))
            return translator

        return add
