"""What goes into the cluster's file and the client's. docs/tfhe-networks.md has the layout."""

import hashlib
from collections.abc import Mapping

import h5py
import numpy as np

from tessera.arrays import Array, dataset_name
from tessera.importer.floats.graph import Graph
from tessera.tfhe.forms import Matrix
from tessera.tfhe.network import TABLE_MIDDLE, TorusLayer, TorusNetwork
from tessera.tfhe.refine import side_by_side

# A matrix is stored whole if it is this small, or at least a quarter full.
_SMALL_MATRIX = 1 << 16
_OUTPUT_ATTRIBUTES = ("wrap_around", "wrap_rate", "held_out_samples", "tie_margin")


def write_files(
    model: h5py.File,
    client: h5py.File,
    graph: Graph,
    network: TorusNetwork,
    findings: Mapping[str, object],
) -> str:
    """Returns the model's id. It covers the box, on which the exclusion of wrap-around rests."""
    ((name, start),), (end,) = graph.inputs.items(), graph.outputs.values()
    box, span = network.box, network.layers[-1].span
    digest = hashlib.blake2s(np.stack([box.low, box.high]).tobytes(), digest_size=16)
    layers = side_by_side(network)
    model.create_group("layers").attrs["count"] = len(layers)
    for number, layer in enumerate(layers):
        group = model.create_group(f"layers/{number}")
        for path, array in _layer_arrays(group, number, layer).items():
            group[path] = array
            digest.update(array.tobytes())
    _write_encoding(model, "output", end.shape, span.width, span.centre)
    model["output"].attrs.update({key: findings[key] for key in _OUTPUT_ATTRIBUTES})
    if network.refinement:
        model["output/period"] = network.refinement.period
        copies = model["output"].attrs["copies"] = len(network.refinement.copies)
        model["output"].attrs["alarms"] = len(layers[-1].bias) - (1 + copies) * end.size
        model["output"].attrs["refined_tie_margin"] = findings["refined_tie_margin"]
    for file in (model, client):
        file.attrs["params"] = network.params.name
        _write_encoding(file, "input", start.shape, box.scale, box.offset)
        file["input"].attrs.update(name=dataset_name(name), model_id=digest.hexdigest())
        if box.limit:
            file["input"].attrs["limit"] = box.limit
        else:
            file["input/low"], file["input/high"] = box.low, box.high
    # A reader of version 1 would not enforce a box, and has no use for a model's.
    if not box.limit:
        client.attrs["format_version"] = 2
    return digest.hexdigest()


def _layer_arrays(group: h5py.Group, number: int, layer: TorusLayer) -> dict[str, Array]:
    """Also sets the attributes that go with them."""
    arrays = {"bias": _words(layer.bias + (0 if layer.tables is None else TABLE_MIDDLE))}
    if layer.tables is not None:
        arrays["tables"] = _words(layer.tables)
    if list(layer.terms) == [number] and len(layer.span.low) == len(layer.bias):
        matrix = layer.terms[number]
        if matrix.shape[0] * matrix.shape[1] <= max(_SMALL_MATRIX, 4 * matrix.nnz):
            return arrays | {"weights": matrix.toarray().astype(np.int64)}
    group.file.attrs["format_version"] = 2
    group.attrs["terms"] = len(layer.terms)
    for i, (source, matrix) in enumerate(layer.terms.items()):
        group.create_group(f"terms/{i}").attrs["source"] = source
        arrays |= {f"terms/{i}/{name}": array for name, array in _stencils(matrix).items()}
    return arrays


def _stencils(matrix: Matrix) -> dict[str, Array]:
    """The distinct rows, each taken from its first column on. A weight of zero needs no tap."""
    numbers: dict[bytes, int] = {}
    stencil, origin = np.zeros((2, matrix.shape[0]), np.uint32)
    offsets: list[Array] = []
    weights: list[Array] = []
    for row, (start, end) in enumerate(zip(matrix.indptr[:-1], matrix.indptr[1:], strict=True)):
        columns, values = matrix.indices[start:end], matrix.data[start:end].astype(np.int64)
        if start == end:
            columns, values = np.zeros((2, 1), np.int64)
        origin[row] = columns[0]
        # The first tap stays in any case, since no dataset may be empty.
        kept = (values != 0) | (columns == origin[row])
        taps = (columns[kept] - origin[row]).astype(np.uint32), values[kept]
        stencil[row] = numbers.setdefault(taps[0].tobytes() + taps[1].tobytes(), len(numbers))
        if len(numbers) > len(offsets):
            offsets.append(taps[0])
            weights.append(taps[1])
    return {
        "stencil": stencil,
        "origin": origin,
        "starts": np.cumsum([0, *map(len, offsets)]).astype(np.uint32),
        "offsets": np.concatenate(offsets),
        "weights": np.concatenate(weights),
    }


def _words(turns: Array) -> Array:
    halves: Array = np.rint((turns - np.rint(turns)) * 2.0**63).astype(np.int64)
    return halves.view(np.uint64) << np.uint64(1)


def _write_encoding(
    file: h5py.File, group: str, shape: tuple[int, ...], scale: Array, offset: Array
) -> None:
    file[f"{group}/shape"] = np.array(shape, np.uint64)
    file[f"{group}/scale"], file[f"{group}/offset"] = scale, offset
