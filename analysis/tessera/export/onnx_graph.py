"""An integer graph as an ONNX model on real numbers, with a first axis for the samples.

The importer fuses and folds, so the result computes what the imported file did, in other nodes.
Only whole numbers and the keys of tables are rounded.
"""

from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

from tessera import __version__
from tessera.export.model import Line, Model

_OPSET, _IR_VERSION = 18, 8
_BINARY = {"add": "Add", "sub": "Sub", "maximum": "Max", "minimum": "Min"}
_BINARY |= {"mul": "Mul", "matmul": "MatMul", "div": "Div", "less": "Less"}


class _Value(NamedTuple):
    name: str
    rank: int  # as in the graph
    scale: int
    varies: bool  # it has the samples' axis too


def onnx_model(model: Model) -> onnx.ModelProto:
    # Single precision would round whole numbers past 2^24, but ONNX Runtime convolves in no other.
    has_convolutions = any(line.op == "conv" for line in model.lines)
    writer = _Writer(model, np.float32 if has_convolutions else np.float64)
    for line in model.lines:
        writer.add(line)
    graph = helper.make_graph(writer.nodes, "tessera", writer.inputs, writer.outputs, writer.stored)
    result = helper.make_model(
        graph,
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="tessera",
        producer_version=__version__,
    )
    return result


class _Writer:
    def __init__(self, model: Model, real: type[np.floating[Any]]) -> None:
        self._model, self._real, self._numbers = model, real, count()
        self._real_type = helper.np_dtype_to_tensor_dtype(np.dtype(real))
        self._keys = {line.operands[1] for line in model.lines if line.op == "lookup"}
        self._values: dict[str, _Value] = {}
        self.nodes: list[onnx.NodeProto] = []
        self.stored: list[onnx.TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []

    def add(self, line: Line) -> None:
        operands = [self._values[name] for name in line.operands]
        if line.op == "output":
            self._output(line, *operands)
            return
        value = getattr(self, "_binary" if line.op in _BINARY else f"_{line.op}")(line, *operands)
        if "scale" in line.attrs:
            value = value._replace(scale=line.number("scale"))
        if line.op in ("rescale", "relu", "div") and (value.scale <= 0 or line.name in self._keys):
            whole = self._whole(value.name, value.scale)
            value = value._replace(name=self._node("Mul", whole, self._of(2.0**-value.scale)))
        self._values[line.name] = value

    def _node(self, op: str, *inputs: str, **attrs: Any) -> str:
        name = f":{op}_{next(self._numbers)}"  # no port's name starts with a colon
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attrs))
        return name

    def _of(self, values: ArrayLike, kind: type | None = None, name: str = "") -> str:
        name = name or f":number_{next(self._numbers)}"
        self.stored.append(numpy_helper.from_array(np.asarray(values, kind or self._real), name))
        return name

    def _ints(self, values: ArrayLike) -> str:
        return self._of(values, np.int64)

    def _whole(self, name: str, scale: int) -> str:
        scaled = self._node("Mul", name, self._of(2.0**scale))
        return self._node("Floor", self._node("Add", scaled, self._of(0.5)))

    def _ranked(self, x: _Value, rank: int) -> str:
        if not x.varies or x.rank == rank:
            return x.name
        return self._node("Unsqueeze", x.name, self._ints(np.arange(1, 1 + rank - x.rank)))

    def _varying(self, x: _Value) -> _Value:
        if x.varies:
            return x
        samples = self._node("Shape", self.inputs[0].name, end=1)
        shape = self._node("Concat", samples, self._ints([1] * x.rank), axis=0)
        return x._replace(name=self._node("Expand", x.name, shape), varies=True)

    def _axes(self, x: _Value, axes: Sequence[int]) -> str:
        return self._ints([axis + x.varies for axis in axes])

    def _changed(self, x: _Value, op: str, *inputs: str, **attrs: Any) -> _Value:
        return x._replace(name=self._node(op, x.name, *inputs, **attrs))

    # ---- Ports and stored tensors ----

    def _input(self, line: Line) -> _Value:
        kind = TensorProto.INT64 if line.number("integer") else TensorProto.FLOAT
        name, shape = unquote(line.name), line.attrs["shape"]
        self.inputs.append(helper.make_tensor_value_info(name, kind, ["samples", *shape]))
        return _Value(self._node("Cast", name, to=self._real_type), len(shape), 0, True)

    def _output(self, line: Line, x: _Value) -> None:
        kind = TensorProto.INT64 if line.number("integer") else TensorProto.FLOAT
        name, shape = unquote(line.name), ["samples", *[None] * x.rank]
        self.nodes.append(helper.make_node("Cast", [self._varying(x).name], [name], to=kind))
        self.outputs.append(helper.make_tensor_value_info(name, kind, shape))

    def _weight(self, line: Line) -> _Value:
        values = self._model.values(line.name)
        taken = {unquote(x.name) for x in self._model.lines if x.op == "output"}
        name = "" if unquote(line.name) in taken else unquote(line.name)
        stored = self._of(values, np.float32 if line.op == "weight" else None, name)
        return _Value(self._node("Cast", stored, to=self._real_type), values.ndim, 0, False)

    _constant = _weight

    # ---- Arithmetic ----

    def _binary(self, line: Line, a: _Value, b: _Value) -> _Value:
        rank = max(a.rank, b.rank)
        name = self._node(_BINARY[line.op], self._ranked(a, rank), self._ranked(b, rank))
        scale = a.scale + b.scale if line.op in ("mul", "matmul") else max(a.scale, b.scale)
        if line.op == "less":
            name, scale = self._node("Cast", name, to=self._real_type), 0
        return _Value(name, rank, scale, a.varies or b.varies)

    def _linear(self, _: Line, x: _Value, w: _Value, *bias: _Value) -> _Value:
        y = self._changed(x, "MatMul", self._node("Transpose", w.name))
        y = self._changed(y, "Add", bias[0].name) if bias else y
        return y._replace(scale=x.scale + w.scale)

    def _conv(self, line: Line, x: _Value, w: _Value, *bias: _Value) -> _Value:
        """ONNX takes one axis before the channels."""
        inner = w.rank - 1
        shape = self._node(
            "Concat", self._ints([-1]), self._node("Shape", x.name, start=-inner), axis=0
        )
        attrs = {key: line.attrs[key] for key in ("strides", "pads", "dilations")}
        operands = self._node("Reshape", x.name, shape), w.name, *(b.name for b in bias)
        y = self._node("Conv", *operands, group=line.number("groups", 1), **attrs)
        sizes = self._node("Shape", x.name, end=-inner), self._node("Shape", y, start=1)
        y = self._node("Reshape", y, self._node("Concat", *sizes, axis=0))
        return x._replace(name=y, scale=x.scale + w.scale)

    def _sum(self, line: Line, x: _Value) -> _Value:
        axes = line.attrs["axes"]
        return self._changed(x, "ReduceSum", self._axes(x, axes)) if axes else x

    def _rescale(self, _: Line, x: _Value) -> _Value:
        return x

    def _relu(self, _: Line, x: _Value) -> _Value:
        return self._changed(x, "Relu")

    def _sqrt(self, _: Line, x: _Value) -> _Value:
        return self._changed(x, "Sqrt")

    def _max(self, line: Line, x: _Value) -> _Value:
        return self._changed(x, "ReduceMax", self._axes(x, line.attrs["axis"]))

    def _argmax(self, line: Line, x: _Value) -> _Value:
        place = self._changed(x, "ArgMax", axis=line.number("axis") + x.varies)
        return self._changed(place, "Cast", to=self._real_type)._replace(scale=0)

    def _lookup(self, line: Line, table: _Value, key: _Value, *_: _Value) -> _Value:
        row = self._node("Sub", self._whole(key.name, key.scale), self._of(line.number("first")))
        found = self._node("Gather", table.name, self._node("Cast", row, to=TensorProto.INT64))
        return _Value(found, key.rank + table.rank - 1, table.scale, key.varies)

    def _exponentials(self, line: Line, x: _Value, table: _Value, *mask: _Value) -> _Value:
        entries = self._model.values(line.operands[1])
        gain = 2.0 ** (x.scale - line.number("shift")) / (entries.sum() / entries[0] - 0.5)
        if mask:
            seen = self._node("Cast", self._ranked(mask[0], x.rank), to=TensorProto.BOOL)
            scores = self._node("Where", seen, x.name, self._of(-np.inf))
            x = x._replace(name=scores, varies=x.varies or mask[0].varies)
        gaps = self._changed(x, "Sub", self._max(line, x).name)
        powers = self._changed(self._changed(gaps, "Mul", self._of(gain)), "Exp")
        return self._changed(powers, "Mul", self._of(entries[0]))._replace(scale=table.scale)

    # ---- Moving elements ----

    def _reshape(self, line: Line, x: _Value) -> _Value:
        shape = line.attrs["shape"]
        return self._changed(x, "Reshape", self._ints([-1] * x.varies + shape))._replace(
            rank=len(shape)
        )

    def _transpose(self, line: Line, x: _Value) -> _Value:
        axes = [0] * x.varies + [axis + x.varies for axis in line.attrs["axes"]]
        return self._changed(x, "Transpose", perm=axes) if axes else x

    def _expand(self, line: Line, x: _Value) -> _Value:
        shape = line.attrs["shape"]
        name = self._node("Expand", self._ranked(x, len(shape)), self._ints(shape))
        return x._replace(name=name, rank=len(shape))

    def _slice(self, line: Line, x: _Value) -> _Value:
        starts, steps, shape = (np.array(line.attrs[key]) for key in ("starts", "steps", "shape"))
        ends = starts + steps * shape
        ends = np.where(
            ends < 0, np.iinfo(np.int64).min, ends
        )  # a negative one counts from the end
        axes = self._axes(x, range(x.rank))
        return self._changed(
            x, "Slice", self._ints(starts), self._ints(ends), axes, self._ints(steps)
        )

    def _pad(self, line: Line, x: _Value) -> _Value:
        fill = self._of(line.number("value") * 2.0**-x.scale)
        pads, axes = self._ints(line.attrs["pads"]), self._axes(x, range(x.rank))
        return self._changed(x, "Pad", pads, fill, axes)

    def _take(self, line: Line, x: _Value, _: _Value) -> _Value:
        indices = self._ints(self._model.values(line.operands[1]))
        return self._changed(x, "Gather", indices, axis=line.number("axis") + x.varies)

    def _concat(self, line: Line, a: _Value, b: _Value) -> _Value:
        if a.varies or b.varies:
            a, b = self._varying(a), self._varying(b)
        joined = self._changed(a, "Concat", b.name, axis=line.number("axis") + a.varies)
        return joined._replace(scale=max(a.scale, b.scale))
