"""ONNX Runtime, which gives the reference outputs and the values of standard functions."""

import os
from collections.abc import Mapping
from functools import cache, lru_cache

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper

from tessera.arrays import Array

_OPSET = 21
IR_VERSION = 10
_FATAL_ONLY = 4


def open_session(model: onnx.ModelProto, folder: str = "/") -> onnxruntime.InferenceSession:
    """`folder`, an absolute path, holds the model's external data."""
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
    # ONNX Runtime 1.20 does not know that entry, and looks in the working directory.
    before = os.getcwd()
    os.chdir(folder)
    try:
        return onnxruntime.InferenceSession(
            model.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )
    finally:
        os.chdir(before)


@cache
def runs_opset(version: int) -> bool:
    """ONNX Runtime tells which opsets it takes only by refusing a model."""
    header = f'<ir_version: {IR_VERSION}, opset_import: ["": {version}]>'
    try:
        open_session(onnx.parser.parse_model(header + "g (float x) => (float y) {y = Identity(x)}"))
    except Exception:  # its errors have no base class of their own
        return False
    return True


def run_function(op: str, attrs: Mapping[str, object], *operands: Array) -> Array:
    """One standard operator on each element, in single precision."""
    session = _function_session(op, tuple(attrs.items()), len(operands))
    with np.errstate(over="ignore"):
        feeds = {f"x{i}": np.array(x, np.float32) for i, x in enumerate(operands)}
    result: Array = session.run(None, feeds)[0].astype(np.float64)
    return result


@lru_cache(64)
def _function_session(
    op: str, attrs: tuple[tuple[str, object], ...], arity: int
) -> onnxruntime.InferenceSession:
    names = [f"x{i}" for i in range(arity)]
    node = helper.make_node(op, names, ["y"])
    node.attribute.extend(helper.make_attribute(*pair) for pair in attrs)
    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]
    graph = helper.make_graph([node], op, inputs, [helper.make_empty_tensor_value_info("y")])
    opsets = [helper.make_opsetid("", _OPSET)]
    return open_session(helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION))
