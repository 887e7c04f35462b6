"""Runs the ONNX model as its author wrote it: for shapes, constants and reference outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper

from tessera.arrays import Array, read_inputs
from tessera.errors import InputError
from tessera.importer.floats.graph import Shape
from tessera.importer.floats.session import open_session
from tessera.importer.onnx.source import Source, keep_outputs


@dataclass(frozen=True)
class Port:
    """One of the model's inputs."""

    dtype: np.dtype[Any]
    shape: Shape  # as the model takes one sample
    fixed_batch: int | None  # the size of its sample axis, unless that is symbolic
    grouped: bool = False  # several rows of the user's array make one sample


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
                f"{self._source.path}: ONNX Runtime cannot run sample {rows[0]}: {error}"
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


def grouped(ports: Mapping[str, Port], samples: dict[str, Array], data: str) -> dict[str, Array]:
    """The rows of `samples`, joined where several make one sample."""
    for name, port in ports.items():
        array = samples[name]
        if port.grouped and array.ndim == len(port.shape):
            if len(array) % port.shape[0]:
                raise InputError(
                    f"{data}: input '{name}' has {len(array)} rows, and the model takes "
                    f"{port.shape[0]} together"
                )
            samples[name] = array.reshape(-1, port.shape[0], *array.shape[1:])
    return samples


def _port(value: onnx.ValueInfoProto, samples: Array, data: str) -> Port:
    where = f"{data}: input '{value.name}'"
    kind = value.type.tensor_type
    dtype = np.dtype(helper.tensor_dtype_to_np_dtype(kind.elem_type) if kind.elem_type else object)
    if dtype.kind not in "biuf":
        raise InputError(
            f"{where}: the model wants text, or something else that is no tensor of numbers; "
            "export it without the steps that turn that into numbers"
        )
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
    if declared[1:] == [1] and not one:
        return Port(dtype, (1, 1), declared[0])  # a column, saved as a vector
    if _matches(declared, one):
        return Port(dtype, one, 1)  # the model has no sample axis
    wanted = ", ".join(["samples", *(str(size or "any") for size in declared[1:])])
    raise InputError(f"{where} has the shape {list(samples.shape)}; the model takes [{wanted}]")


def _matches(declared: Sequence[int | None], shape: Shape) -> bool:
    return len(declared) == len(shape) and all(
        wanted in (None, size) for wanted, size in zip(declared, shape, strict=True)
    )


def all_tensors(source: Source) -> list[str]:
    return [name for node in source.model.graph.node for name in node.output if name]
