"""Runs the float graph in ONNX Runtime."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from tessera.arrays import Array
from tessera.importer.floats.graph import ARGUMENT, Graph, Node, ordered

_OPSET = 21
IR_VERSION = 10
_FATAL_ONLY = 4
_MOST_INLINE_ELEMENTS = 4096


def open_session(model: onnx.ModelProto, folder: str = ".") -> onnxruntime.InferenceSession:
    """`folder` holds the model's external data."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    # Left alone, it starts a thread for every core of the node, whatever the job was given.
    threads = os.environ.get("OMP_NUM_THREADS", "")
    options.intra_op_num_threads = (
        int(threads) if threads.isdigit() else len(os.sched_getaffinity(0))
    )
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )


@cache
def runs_opset(version: int) -> bool:
    """ONNX Runtime tells which opsets it takes only by refusing a model."""
    header = f'<ir_version: {IR_VERSION}, opset_import: ["": {version}]>'
    try:
        open_session(onnx.parser.parse_model(header + "g (float x) => (float y) {y = Identity(x)}"))
    except Exception:  # its errors have no base class of their own
        return False
    return True


class Program:
    """An ONNX model under construction. Large constants are fed, since a model holds only 2 GiB."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._initializers: list[onnx.TensorProto] = []
        self._feeds: dict[str, Array] = {}
        self.tensors = {node: f"input{i}" for i, node in enumerate(nodes) if node.op == "Input"}
        self._inputs = dict(self.tensors)
        self._add_all(nodes, self.tensors)

    def emit(self, op: str, *operands: str | Array, **attrs: Any) -> str:
        inputs = [item if isinstance(item, str) else self._hold(item) for item in operands]
        output = f"node{len(self._nodes)}"
        self._nodes.append(helper.make_node(op, inputs, [output], **attrs))
        return output

    def run(
        self, outputs: Sequence[str], samples: Iterator[Mapping[Node, Array]]
    ) -> Iterator[list[Array]]:
        results = [self.emit("Identity", output) for output in outputs]
        fed = [*self._inputs.values(), *self._feeds]
        graph = helper.make_graph(
            self._nodes,
            "float graph",
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in fed],
            [helper.make_empty_tensor_value_info(name) for name in results],
            self._initializers,
        )
        opsets = [helper.make_opsetid("", _OPSET)]
        session = open_session(
            helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
        )
        for sample in samples:
            feeds = {name: np.array(sample[n], np.float32) for n, name in self._inputs.items()}
            yield session.run(results, self._feeds | feeds)

    def _hold(self, value: Array) -> str:
        name = f"constant{len(self._initializers) + len(self._feeds)}"
        if value.dtype == np.float32 and value.size > _MOST_INLINE_ELEMENTS:
            self._feeds[name] = np.ascontiguousarray(value)
        else:
            self._initializers.append(numpy_helper.from_array(value, name))
        return name

    def _add_all(self, nodes: Sequence[Node], tensors: dict[Node, str]) -> str:
        for node in nodes:
            if node not in tensors:
                tensors[node] = self._add(node, [tensors[operand] for operand in node.inputs])
        return tensors[nodes[-1]]

    def _add(self, node: Node, inputs: list[str]) -> str:
        emit, attrs = self.emit, node.attrs
        match node.op:
            case "Constant":
                return self._hold(node.value)
            case "Reshape" | "Expand":
                return emit(node.op, *inputs, _integers(node.shape))
            case "Take":
                return emit("Gather", *inputs, _integers(attrs["index"]), axis=attrs["axis"])
            case "Pad":
                return emit("Pad", *inputs, _integers(attrs["pads"]))
            case "Linear":
                rows = emit("Reshape", inputs[0], _integers([-1, node.inputs[0].shape[-1]]))
                product = emit("Gemm", rows, *inputs[1:], transB=1)
                return emit("Reshape", product, _integers(node.shape))
            case "Embed":
                # Clipped, so that `calibrate` and not ONNX Runtime reports a row that is missing.
                index = emit("Clip", inputs[1], _real(0), _real(node.inputs[0].shape[0] - 1))
                return emit("Gather", inputs[0], emit("Cast", index, to=TensorProto.INT64))
            case "MaxPool":
                return self._max_pool(inputs[0], **attrs)
            case "ReduceSum":
                return emit("ReduceSum", *inputs, _integers(attrs["axes"]))
            case "ReduceMax":
                return emit("ReduceMax", *inputs, _integers([attrs["axis"]]))
            case "ArgMax" | "Less" | "Equal":
                return emit("Cast", emit(node.op, *inputs, **attrs), to=TensorProto.FLOAT)
            case "Where":
                return self._where(*inputs)
            case "Function":
                return self._add_all(ordered([attrs["body"]]), {ARGUMENT: inputs[0]})
            case "Center":
                return emit("Sub", *inputs, emit("ReduceMean", *inputs, _integers(attrs["axes"])))
            case "InverseNorm":
                squares = emit("ReduceSumSquare", *inputs, _integers(attrs["axes"]))
                norm = emit("Sqrt", emit("Add", squares, _real(attrs["epsilon"])))
                return emit("Div", _real(attrs["gain"]), norm)
            case "Exponentials":
                return self._exponentials(inputs, **attrs)
        return emit(node.op, *inputs, **attrs)

    def _where(self, condition: str, a: str, b: str | Array) -> str:
        return self.emit("Where", self.emit("Cast", condition, to=TensorProto.BOOL), a, b)

    def _max_pool(
        self, x: str, kernel: Sequence[int], pads: Sequence[int], **steps: Sequence[int]
    ) -> str:
        # ONNX Runtime's own pooling refuses padding as wide as the kernel.
        axes = _integers(range(2, 2 + len(kernel)))
        padded = self.emit("Pad", x, _integers(pads), _real(-np.inf), axes)
        return self.emit("MaxPool", padded, kernel_shape=kernel, **steps)

    def _exponentials(self, inputs: list[str], axis: int, gain: float) -> str:
        x = self.emit("Mul", inputs[0], _real(gain))
        if len(inputs) > 1:
            x = self._where(inputs[1], x, _real(np.finfo(np.float32).min))
        return self.emit("Exp", self.emit("Sub", x, self.emit("ReduceMax", x, _integers([axis]))))


def _integers(values: Sequence[int]) -> Array:
    return np.array(values, np.int64)


def _real(value: float | np.floating[Any]) -> Array:
    return np.array(value, np.float32)


def each_sample(graph: Graph, samples: Mapping[str, Array]) -> Iterator[dict[Node, Array]]:
    for row in zip(*(samples[name] for name in graph.inputs), strict=True):
        yield dict(zip(graph.inputs.values(), row, strict=True))


def evaluate(graph: Graph, nodes: Sequence[Node], samples: Mapping[str, Array]) -> list[Array]:
    """The values of `nodes`, each with a first axis of samples."""
    program = Program(graph.nodes())
    results = program.run([program.tensors[node] for node in nodes], each_sample(graph, samples))
    return [np.stack(values) for values in zip(*results, strict=True)]


def tabulate(body: Node, arguments: Array) -> Array:
    """A Function's values."""
    program = Program(ordered([body]))
    (values,) = next(program.run([program.tensors[body]], iter([{ARGUMENT: arguments}])))
    return values.astype(np.float64)
