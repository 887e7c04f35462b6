"""Runs the ONNX model as its author wrote it: for shapes, constants and reference outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper

from tessera.arrays import Array, count_samples, read_inputs
from tessera.errors import InputError
from tessera.importer.floats.graph import Shape
from tessera.importer.floats.runtime import open_session
from tessera.importer.onnx.source import Source, keep_outputs, label, varying_tensors


@dataclass(frozen=True)
class Port:
    """One of the model's inputs."""

    dtype: np.dtype[Any]
    shape: Shape  # as the model takes one sample
    fixed_batch: int | None  # the size of its sample axis, unless that is symbolic


class Runner:
    """A session of the source model that gives the tensors `outputs`."""

    def __init__(self, source: Source, ports: Mapping[str, Port], outputs: Sequence[str]) -> None:
        self._source, self._ports, self._outputs = source, ports, list(outputs)
        model = onnx.ModelProto()
        model.CopyFrom(source.model)
        keep_outputs(model, outputs)
        self._inputs = [value.name for value in model.graph.input]
        for value in model.graph.input:
            value.type.tensor_type.ClearField("shape")
        del model.graph.value_info[:]
        try:
            self._session = open_session(model, source.folder)
        except Exception as error:  # ONNX Runtime's errors have no base class of their own
            raise InputError(f"{source.path}: ONNX Runtime cannot load it: {error}") from error

    def run(self, samples: Mapping[str, Array], rows: Sequence[int]) -> dict[str, Any]:
        """On one batch, made of `rows`."""
        feeds = {}
        for name in self._inputs:
            port = self._ports[name]
            shape = port.shape if len(rows) == 1 else (len(rows), *port.shape[1:])
            feeds[name] = samples[name][list(rows)].astype(port.dtype).reshape(shape)
        try:
            return dict(zip(self._outputs, self._session.run(self._outputs, feeds), strict=True))
        except Exception as error:
            raise InputError(
                f"{self._source.path}: ONNX Runtime cannot run calibration sample {rows[0]} on "
                f"its own; the batch axis must be symbolic or fixed at 1: {error}"
            ) from error


def _sample_shapes(source: Source) -> dict[str, list[int]]:
    """Of the inputs whose first axis is the batch, and whose others are fixed."""
    declared = {v.name: [d.dim_value for d in v.type.tensor_type.shape.dim] for v in source.inputs}
    return {
        name: dims[1:]
        for name, dims in declared.items()
        if len(dims) > 1 and dims[0] <= 0 and min(dims[1:]) > 0
    }


def read_samples(source: Source, data: str) -> tuple[dict[str, Port], dict[str, Array]]:
    samples = read_inputs(data, [value.name for value in source.inputs], _sample_shapes(source))
    ports = {value.name: _port(value, samples[value.name], data) for value in source.inputs}
    return ports, samples


def _port(value: onnx.ValueInfoProto, samples: Array, data: str) -> Port:
    where = f"{data}: input '{value.name}'"
    kind = value.type.tensor_type
    dtype = np.dtype(helper.tensor_dtype_to_np_dtype(kind.elem_type) if kind.elem_type else object)
    if dtype.kind not in "biuf":
        raise InputError(f"{where}: the model wants something other than a tensor of numbers")
    with np.errstate(all="ignore"):
        cast = samples.astype(dtype)
    held = np.isfinite(cast) if dtype.kind == "f" else cast == samples
    if not held.all():
        sample = np.argwhere(~held)[0][0]
        raise InputError(f"{where} is {dtype}, which cannot hold a value of sample {sample}")
    declared = [dim.dim_value if dim.dim_value > 0 else None for dim in kind.shape.dim]
    one = samples.shape[1:]
    if not kind.HasField("shape"):
        return Port(dtype, (1, *one), None)
    if declared and _matches(declared[1:], one):
        return Port(dtype, (1, *one), declared[0])
    if _matches(declared, one) and declared[:1] != [None]:
        return Port(dtype, one, 1)  # the model has no sample axis
    wanted = ", ".join(["samples", *(str(size or "any") for size in declared[1:])])
    raise InputError(f"{where} has the shape {list(samples.shape)}; the model takes [{wanted}]")


def _matches(declared: Sequence[int | None], shape: Shape) -> bool:
    return len(declared) == len(shape) and all(
        wanted in (None, size) for wanted, size in zip(declared, shape, strict=True)
    )


def all_tensors(source: Source) -> list[str]:
    return [name for node in source.model.graph.node for name in node.output if name]


def take_fixed_branches(
    source: Source, ports: Mapping[str, Port], samples: Mapping[str, Array]
) -> None:
    """Replaces each If on shapes, as PyTorch writes for `squeeze`, by the branch that it takes."""
    graph = source.model.graph
    while True:
        varying = varying_tensors(source)
        fixed = [n.op_type == "If" and n.input[0] not in varying for n in graph.node]
        if not any(fixed):
            return
        index = fixed.index(True)
        node = graph.node.pop(index)
        condition = Runner(source, ports, node.input).run(samples, [0])[node.input[0]]
        branch = helper.get_node_attr_value(node, "then_branch" if condition else "else_branch")
        results = zip(branch.output, node.output, strict=True)
        links = [helper.make_node("Identity", [inner.name], [outer]) for inner, outer in results]
        for offset, inner in enumerate([*branch.node, *links]):
            graph.node.insert(index + offset, inner)
        graph.initializer.extend(branch.initializer)


def check_samples_are_independent(
    source: Source, ports: Mapping[str, Port], samples: Mapping[str, Array], runner: Runner
) -> None:
    """Tessera proves what the model does to each sample alone, so a batch must not matter."""
    sizes = {port.fixed_batch for port in ports.values()}
    if 1 in sizes:
        return
    count = count_samples(samples)
    rows = [row % count for row in range(max(size or 2 for size in sizes))]
    if not _mixed_tensors(runner, samples, rows):
        return
    varying = varying_tensors(source)
    tensors = [name for name in all_tensors(source) if name in varying]
    first = _mixed_tensors(Runner(source, ports, tensors), samples, rows)[0]
    node = next(node for node in source.model.graph.node if first in node.output)
    raise InputError(
        f"{source.path}: node '{label(node)}' ({node.op_type}) mixes the samples of a batch, "
        "which are proved one by one; export the model in evaluation mode, with a batch of 1"
    )


def _mixed_tensors(runner: Runner, samples: Mapping[str, Array], rows: Sequence[int]) -> list[str]:
    try:
        together = runner.run(samples, rows)
    except InputError:
        return []  # it runs on one sample only, whatever its input declares
    alone = [runner.run(samples, [row]) for row in rows]
    mixed = []
    for name, batch in together.items():
        if isinstance(batch, np.ndarray):
            # Sorted, since a tensor may have its samples on any axis.
            found = np.sort(batch.astype(np.float64), axis=None)
            expected = np.sort(np.stack([run[name] for run in alone]).astype(np.float64), axis=None)
            slack = 0.01 * abs(expected[np.isfinite(expected)]).max(initial=0)
            if found.size != expected.size or not np.allclose(found, expected, 0, slack, True):
                mixed.append(name)
    return mixed
