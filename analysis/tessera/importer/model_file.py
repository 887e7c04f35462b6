"""Writes the model file of docs/spec/formats.md."""

import json
import re
from collections.abc import Mapping

import h5py
import numpy as np

from tessera.arrays import dataset_name
from tessera.importer.quantise.integer import Attribute, IntegerModel, Tensor

FORMAT = "tessera-model"
FORMAT_VERSION = 1
_MOST_NAME_BYTES = 240  # leaves room for a suffix


def write_model(file: h5py.File, model: IntegerModel) -> dict[Tensor, str]:
    names = write_graph(file, model)
    for tensor, name in names.items():
        if tensor.op == "weight":
            file[f"weights/{name}"] = np.ascontiguousarray(tensor.values)
    return names


def write_graph(file: h5py.File, model: IntegerModel) -> dict[Tensor, str]:
    """All but the weights. Returns each tensor's name, which is its origin if that is unique."""
    names = _unique_names(model)
    if any(port.op == "float32" for port in model.inputs.values()):
        file.attrs["format_version"] = 2
    lines = []
    for tensor, name in names.items():
        operands = [names[operand] for operand in tensor.inputs]
        gradient = {"gradient": tensor.gradient} if tensor.gradient else {}
        lines.append(_line([tensor.op, name, *operands], {**tensor.attrs, **gradient}))
        if tensor.op == "constant":
            narrowest = np.min_scalar_type(-(1 << tensor.bits - 1))
            file[f"constants/{name}"] = np.ascontiguousarray(tensor.values, narrowest)
    for name, output in model.outputs.items():
        words = ["output", _escape(dataset_name(name)), names[output.tensor]]
        lines.append(_line(words, output.attrs))
    file["graph"] = np.frombuffer("".join(lines).encode("ascii"), np.uint8)
    return names


def write_source(file: h5py.File, description: Mapping[str, object]) -> None:
    """What `export` needs to know of the model that was imported. No proof covers it."""
    file["source/description"] = np.frombuffer(json.dumps(description).encode(), np.uint8)


def _line(words: list[str], attrs: Mapping[str, Attribute]) -> str:
    pairs = [f"{key}={','.join(map(str, np.ravel(value)))}" for key, value in attrs.items()]
    return " ".join(words + pairs) + "\n"


def _escape(name: str) -> str:
    spelled = re.sub(rb"[^\w.:-]|^\.", lambda match: b"%%%02X" % match[0][0], name.encode())
    return spelled.decode("ascii")


def _unique_names(model: IntegerModel) -> dict[Tensor, str]:
    """Inputs come first, and so keep their names exactly."""
    names: dict[Tensor, str] = {}
    counts: dict[str, int] = {}
    for tensor in model.tensors():
        is_port = tensor.op in ("input", "float32")
        origin = dataset_name(tensor.origin) if is_port else tensor.origin or tensor.op
        while len(_escape(origin)) > _MOST_NAME_BYTES:
            origin = origin[1:]
        name = base = _escape(origin)
        while name in counts:
            counts[base] += 1
            name = f"{base}:{counts[base]}"
        names[tensor], counts[name] = name, 1
    return names
