"""Makes a classifier's outputs tensors of numbers, which a proof can hold."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_LABELLING = {"ZipMap", "ArrayFeatureExtractor", "Binarizer"}
_TAIL = {*_LABELLING, "Identity", "Cast", "Reshape", "ArgMax", "Concat", "Sub", "Constant"}
_LISTS = {"TreeEnsembleClassifier": "classlabels_int64s"}
_LISTS |= dict.fromkeys(["LinearClassifier", "SVMClassifier"], "classlabels_ints")
_MOST_NAMED = 16


def perceptron_logits(nodes: Sequence[onnx.NodeProto], inputs: set[str]) -> str | None:
    """Of a lone scikit-learn perceptron, whose last activation is followed only by labelling."""
    ends = [i for i, node in enumerate(nodes) if node.op_type not in _TAIL]
    if not ends or nodes[ends[-1]].op_type not in ("Softmax", "Sigmoid"):
        return None
    head, activation, tail = nodes[: ends[-1]], nodes[ends[-1]], nodes[ends[-1] + 1 :]
    earlier = inputs | {name for node in head if node.op_type != "Constant" for name in node.output}
    used = {name for node in nodes for name in node.input}
    is_alone = all(earlier.isdisjoint(node.input) for node in tail) and all(
        used.intersection(node.output) for node in head
    )
    is_labelled = any(node.op_type in _LABELLING for node in tail)
    is_perceptron = any(node.op_type in ("MatMul", "Gemm") for node in head)
    return str(activation.input[0]) if is_alone and is_labelled and is_perceptron else None


def spell_with_numbers(graph: onnx.GraphProto) -> list[str]:
    """Maps become rows, and labels that are text become their places. Gives notices."""
    names: list[bytes] = []
    tables = {node.input[0] for node in graph.node if node.op_type == "ArrayFeatureExtractor"}
    for tensor in graph.initializer:
        if tensor.data_type == TensorProto.STRING and tensor.name in tables:
            names = list(tensor.string_data)
            places = np.arange(len(names)).reshape(tensor.dims)
            tensor.CopyFrom(numpy_helper.from_array(places, tensor.name))
    for node in graph.node:
        if node.op_type == "ZipMap":
            node.CopyFrom(helper.make_node("Identity", node.input, node.output, node.name))
        for attribute in node.attribute:
            if attribute.name == "classlabels_strings" and attribute.strings:
                names = list(attribute.strings)
                attribute.CopyFrom(helper.make_attribute(_LISTS[node.op_type], range(len(names))))
    if not names:
        return []
    for node in graph.node:
        if node.op_type == "Cast" and node.attribute[0].i == TensorProto.STRING:
            node.attribute[0].i = TensorProto.INT64
    listed = ", ".join(
        f"{i} for {name.decode(errors='replace')!r}" for i, name in enumerate(names[:_MOST_NAMED])
    )
    return [f"the labels are text, so the output is their place in the model's list: {listed}"]
