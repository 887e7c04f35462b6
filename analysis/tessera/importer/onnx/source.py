"""Loads an ONNX file, and cuts it down to the nodes that its outputs need."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper, version_converter

from tessera.arrays import Array
from tessera.errors import InputError
from tessera.importer.floats.session import IR_VERSION, runs_opset
from tessera.importer.onnx.classifiers import perceptron_logits, spell_with_numbers
from tessera.touched import note_input

_OLDEST_OPSET = 7  # that ONNX Runtime runs
_COMMON_OPSETS = range(11, 22)
_ML_DOMAIN = "ai.onnx.ml"
_MOST_PORTS = 16
_RANDOM = {"RandomNormal", "RandomUniform", "RandomNormalLike", "RandomUniformLike", "Bernoulli"}
SHAPE_READERS = {"Shape", "Size", "SequenceLength"}


@dataclass
class Source:
    path: Path
    model: onnx.ModelProto  # external data stays on disk
    notices: list[str] = field(default_factory=list)
    is_cut: bool = False  # a perceptron's labelling was dropped

    @property
    def folder(self) -> str:
        return str(self.path.absolute().parent)

    @property
    def opset(self) -> int:
        versions = {entry.domain: entry.version for entry in self.model.opset_import}
        return int(versions.get("", versions.get("ai.onnx", _OLDEST_OPSET)))

    @property
    def inputs(self) -> list[onnx.ValueInfoProto]:
        return list(self.model.graph.input)

    @property
    def outputs(self) -> list[str]:
        return [output.name for output in self.model.graph.output]


def label(node: onnx.NodeProto) -> str:
    return str(node.name or next(filter(None, node.output), node.op_type))


def operator(node: onnx.NodeProto) -> str:
    standard = node.domain in ("", "ai.onnx", _ML_DOMAIN)
    return str(node.op_type if standard else f"{node.domain}.{node.op_type}")


def reads(node: onnx.NodeProto) -> Iterator[str]:
    """Its inputs, and what its subgraphs read."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from reads(inner)


def load(path: Path, cut_at: str | None) -> Source:
    try:
        model = onnx.load(note_input(path), format="protobuf", load_external_data=False)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except DecodeError as error:
        raise InputError(f"{path}: truncated, or not an ONNX model; export it again") from error
    if not model.graph.output or not model.opset_import:
        raise InputError(f"{path}: empty, or not an ONNX model; export it again")
    # Protobuf gives bytes for a string that is not UTF-8.
    words = (
        w for n in model.graph.node for w in (n.name, n.op_type, n.domain, *n.input, *n.output)
    )
    if not all(isinstance(word, str) for word in words):
        raise InputError(f"{path}: damaged, or not an ONNX model; export it again")
    model.ir_version = IR_VERSION
    # Some converters list a domain twice.
    versions = {
        entry.domain: entry.version for entry in sorted(model.opset_import, key=lambda e: e.version)
    }
    del model.opset_import[:]
    model.opset_import.extend(helper.make_opsetid(*entry) for entry in versions.items())
    source = Source(path, onnx.inliner.inline_local_functions(model) if model.functions else model)
    _check_opset(source)
    outputs = _choose_outputs(source, cut_at)
    keep_outputs(source.model, outputs)
    source.notices += spell_with_numbers(source.model.graph)
    if any(map(_imputes_nan, source.model.graph.node)):
        source.notices.append(
            "the model fills in NaN, which no input of a proof can hold; mark missing values by a "
            "number, such as -999, and fit the imputer to that"
        )
    _check_external_data(source)
    if not source.inputs:
        raise InputError(f"{path}: the outputs depend on no input")
    if max(len(source.inputs), len(source.outputs)) > _MOST_PORTS:
        raise InputError(
            f"{path}: has {len(source.inputs)} inputs and {len(source.outputs)} outputs, and the "
            f"most is {_MOST_PORTS} of each; export it without a key-value cache, or use --cut-at"
        )
    return source


def _imputes_nan(node: onnx.NodeProto) -> bool:
    return node.op_type == "Imputer" and any(math.isnan(a.f) for a in node.attribute)


def convert_opset(source: Source) -> bool:
    """Converts a model of a very old or very new opset, and says whether it did."""
    target = min(max(source.opset, _COMMON_OPSETS[0]), _COMMON_OPSETS[-1])
    if target == source.opset:
        return False
    model = onnx.ModelProto()
    model.CopyFrom(source.model)
    # The converter checks old broadcasts, which it can do only on known sizes.
    for value in model.graph.input:
        for dim in value.type.tensor_type.shape.dim:
            dim.dim_value = dim.dim_value or 1
    declared = source.inputs
    try:
        typed = onnx.shape_inference.infer_shapes(model)
        source.model = version_converter.convert_version(typed, target)
    except (RuntimeError, version_converter.ConvertError, onnx.shape_inference.InferenceError):
        return False
    del source.model.graph.input[:]
    source.model.graph.input.extend(declared)
    # The converter leaves these to the newer defaults, which sample other places.
    older = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    for node in source.model.graph.node:
        if node.op_type == "Resize" and target == _COMMON_OPSETS[0]:
            kept = [a for a in node.attribute if a.name not in older]
            node.ClearField("attribute")
            node.attribute.extend(
                [*kept, *(helper.make_attribute(*pair) for pair in older.items())]
            )
    keep_outputs(source.model, source.outputs)
    return True


def _check_opset(source: Source) -> None:
    standard = any(node.domain in ("", "ai.onnx") for node in source.model.graph.node)
    if source.opset < _OLDEST_OPSET and standard and not convert_opset(source):
        raise InputError(
            f"{source.path}: opset {source.opset} is too old, and onnx's converter cannot raise "
            "it; export with 9 or later"
        )
    # ONNX Runtime trails the onnx package, whose helpers stamp models with their newest opset.
    newest = min(source.opset, onnx.defs.onnx_opset_version())
    runnable = next(filter(runs_opset, range(newest, _OLDEST_OPSET, -1)), _OLDEST_OPSET)
    if runnable < source.opset:
        try:
            source.model = version_converter.convert_version(source.model, runnable)
        except (RuntimeError, version_converter.ConvertError) as error:
            raise InputError(
                f"{source.path}: opset {source.opset} is too new; export with {runnable} or earlier"
            ) from error


def _tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    """Also those in attributes, and in the bodies of loops and branches."""
    yield from graph.initializer
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("t"):
                yield attribute.t
            if attribute.HasField("g"):
                yield from _tensors(attribute.g)


def _check_external_data(source: Source) -> None:
    for tensor in _tensors(source.model.graph):
        entries = {entry.key: entry.value for entry in tensor.external_data}
        if entries:
            file = note_input(source.path.parent / entries.get("location", ""))
            end = int(entries.get("offset", 0)) + int(entries.get("length", 0))
            if not file.is_file() or file.stat().st_size < end:
                raise InputError(
                    f"{source.path}: weight '{tensor.name}' lies in {file}, which is missing or "
                    "truncated; keep that file beside the model"
                )


def _choose_outputs(source: Source, cut_at: str | None) -> list[str]:
    nodes = source.model.graph.node
    makers = {name: node for node in nodes for name in node.output}
    if cut_at is not None:
        if cut_at not in makers:
            some = ", ".join(f"'{name}'" for name in list(makers)[-8:])
            raise InputError(f"{source.path}: no node makes '{cut_at}'; the last ones make {some}")
        return [cut_at]
    logits = perceptron_logits(nodes, {value.name for value in source.inputs})
    if logits is None:
        last = makers.get(source.outputs[0])
        if last and last.op_type in ("Softmax", "LogSoftmax"):
            source.notices.append(
                f"the model ends in a {last.op_type}; to train it, or to prove its logits, "
                f"import it with --cut-at '{last.input[0]}'"
            )
        return source.outputs
    source.is_cut = True
    source.notices.append(
        f"cut the classifier's tail: the output is its logits, '{logits}', and not "
        + " or ".join(f"'{name}'" for name in source.outputs)
    )
    return [logits]


def keep_outputs(model: onnx.ModelProto, outputs: Sequence[str]) -> None:
    """Also forgets inferred shapes, which may hold for another batch size only."""
    graph = model.graph
    needed = set(outputs)
    for index in reversed(range(len(graph.node))):
        if needed.isdisjoint(graph.node[index].output):
            del graph.node[index]
        else:
            needed.update(reads(graph.node[index]))
    # Old exporters list weights among the inputs.
    weights = {tensor.name for tensor in graph.initializer}
    for index in reversed(range(len(graph.input))):
        if graph.input[index].name in weights or graph.input[index].name not in needed:
            del graph.input[index]
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in needed:
            del graph.initializer[index]
    for value in graph.value_info:
        value.ClearField("type")
    del graph.output[:]
    graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))


def initializers(source: Source) -> dict[str, Array]:
    tensors = source.model.graph.initializer
    return {tensor.name: numpy_helper.to_array(tensor, source.folder) for tensor in tensors}


def varying_tensors(source: Source) -> set[str]:
    """Those that depend on the inputs' values. All others are folded, whatever their operators."""
    varying = {value.name for value in source.inputs}
    for node in source.model.graph.node:
        op = operator(node)
        if op in _RANDOM or (op not in SHAPE_READERS and not varying.isdisjoint(reads(node))):
            varying.update(filter(None, node.output))
    return varying


def unsupported_nodes(source: Source, supported: Collection[str]) -> list[onnx.NodeProto]:
    varying = varying_tensors(source)
    return [
        node
        for node in source.model.graph.node
        if operator(node) not in supported
        and not (varying.isdisjoint(node.output) and onnx.defs.has(node.op_type, node.domain))
    ]


def expand_functions(source: Source, nodes: Iterable[onnx.NodeProto]) -> None:
    """Spells out those of `nodes` that the ONNX standard defines by other operators."""
    schemas: list[Any] = [
        onnx.defs.get_schema(node.op_type)
        for node in nodes
        if not node.domain and onnx.defs.has(node.op_type)
    ]
    names = {("", s.name) for s in schemas if s.has_function or s.has_context_dependent_function}
    if not names:
        return
    graph = source.model.graph
    for tensor in graph.initializer:
        graph.value_info.append(
            helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        )
    # Where types cannot be inferred, or onnx is too old to do this, the nodes are refused by name.
    with suppress(RuntimeError, TypeError):
        typed = onnx.shape_inference.infer_shapes(source.model)
        source.model = onnx.inliner.inline_selected_functions(
            typed, sorted(names), inline_schema_functions=True
        )
    keep_outputs(source.model, source.outputs)


def refuse_unsupported(source: Source, nodes: Sequence[onnx.NodeProto]) -> None:
    by_operator: dict[str, list[str]] = {}
    for node in nodes:
        by_operator.setdefault(operator(node), []).append(label(node))
    listed = ", ".join(
        f"{op} (node '{names[0]}'" + (f" and {len(names) - 1} more)" if names[1:] else ")")
        for op, names in by_operator.items()
    )
    if listed:
        raise InputError(
            f"{source.path}: unsupported operators: {listed}; replace them, or end the model "
            "before them with --cut-at"
        )
