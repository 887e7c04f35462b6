"""Imports a model for TFHE, and writes the cluster's file and the client's."""

import argparse
import hashlib
import sys
import time
from dataclasses import asdict

import h5py
import numpy as np

from tessera.arrays import Array, dataset_name
from tessera.errors import InputError
from tessera.importer.onnx.model import FloatModel, load_model
from tessera.result_file import result_file, write_run_group
from tessera.tfhe.encode import INPUT_PEAK, PARAMS, TorusNetwork, encode_network
from tessera.tfhe.perceptron import read_layers
from tessera.tfhe.simulate import simulate

_MOST_SAMPLES = 4096
# Of the outputs' own spread over the calibration samples.
_MOST_RELATIVE_ERROR = 0.25
# `encrypt` refuses an input this many times the bound on the calibration samples.
_INPUT_LIMIT = 2


def import_for_tfhe(options: argparse.Namespace) -> dict[str, object]:
    client_path = options.output.with_name(options.output.name.removesuffix(".h5") + ".client.h5")
    with (
        result_file(options.output, "tessera-tfhe-model", 1, secret=True) as model,
        result_file(client_path, "tessera-tfhe-client", 1, secret=False) as client,
    ):
        started = time.perf_counter()
        # No graph is published, so any single number may be part of an activation's table.
        source = load_model(options.model, options.calibrate, options.cut_at, public=["*"])
        for notice in source.notices:
            print(f"tessera: {notice}", file=sys.stderr)
        try:
            network, prediction = _fit(source)
        except InputError as error:
            raise InputError(f"{options.model}: cannot run on ciphertexts: {error}") from error
        model_id = _write_layers(model, network)
        (output,) = source.graph.outputs.values()
        _write_encoding(
            model, "output", output.shape, 1 / network.output.gain, network.output.centre
        )
        seconds = {"encode": time.perf_counter() - started}
        for file in (model, client):
            file.attrs["params"] = PARAMS
            _write_input(file, source, network, model_id)
            write_run_group(file, "import", seconds, for_others=file is client)
    files = {"model": str(options.output), "client": str(client_path)}
    return files | {"model_id": model_id, "params": PARAMS} | prediction


def _fit(source: FloatModel) -> tuple[TorusNetwork, dict[str, object]]:
    layers = read_layers(source.graph)
    ((name, given),) = source.samples.items()
    chosen = given[:: -(-len(given) // _MOST_SAMPLES)]
    samples = chosen.reshape(len(chosen), -1).astype(np.float64)
    network = encode_network(layers, samples)

    predicted, reports = simulate(network, samples)
    (reference,) = (x.reshape(predicted.shape) for x in source.reference({name: chosen}).values())
    error = float(
        np.linalg.norm(predicted - reference) / np.linalg.norm(reference - reference.mean(0))
    )
    if not error <= _MOST_RELATIVE_ERROR:
        worst = max(reports, key=lambda report: report.noise)
        raise InputError(
            f"noise would put its outputs off by {error:.0%} of their spread, and the limit is "
            f"{_MOST_RELATIVE_ERROR:.0%}. It is greatest in layer '{worst.name}', at "
            f"{worst.noise:.1%} of a neuron's range; use fewer or narrower layers, or train with "
            "weight decay"
        )
    prediction: dict[str, object] = {
        "bootstraps_a_sample": sum(report.neurons for report in reports[:-1]),
        "calibration_samples": len(samples),
        "layers": [asdict(report) for report in reports],
        "relative_error": error,
    }
    if predicted.shape[1] > 1:
        prediction["same_top_class"] = float(np.mean(predicted.argmax(1) == reference.argmax(1)))
    return network, prediction


def _words(turns: Array) -> Array:
    halves: Array = np.rint((turns - np.rint(turns)) * 2.0**63).astype(np.int64)
    return halves.view(np.uint64) << np.uint64(1)


def _write_layers(file: h5py.File, network: TorusNetwork) -> str:
    """Returns the model's id."""
    digest = hashlib.blake2s(np.float64(network.input_scale).tobytes(), digest_size=16)
    file.create_group("layers").attrs["count"] = len(network.layers)
    for number, layer in enumerate(network.layers):
        arrays = {"weights": layer.weights, "bias": _words(layer.bias)}
        if layer.tables is not None:
            arrays["tables"] = _words(layer.tables)
        for name, array in arrays.items():
            file[f"layers/{number}/{name}"] = array
            digest.update(array.tobytes())
    return digest.hexdigest()


def _write_encoding(
    file: h5py.File, group: str, shape: tuple[int, ...], scale: Array, offset: Array
) -> None:
    file[f"{group}/shape"] = np.array(shape, np.uint64)
    file[f"{group}/scale"], file[f"{group}/offset"] = scale, offset


def _write_input(file: h5py.File, source: FloatModel, network: TorusNetwork, model_id: str) -> None:
    ((name, node),) = source.graph.inputs.items()
    scale = np.full(node.size, network.input_scale)
    _write_encoding(file, "input", node.shape, scale, np.zeros(node.size))
    limit = _INPUT_LIMIT * INPUT_PEAK * network.input_scale
    file["input"].attrs.update(name=dataset_name(name), model_id=model_id, limit=limit)
