"""Makes ONNX models, and takes them through import, prove and verify."""

import contextlib
import io
import json
import re

import h5py
import numpy as np
import onnx
import onnxruntime

from tessera.importer import command


def parse_model(text, opset=18, **initializers):
    """From ONNX's text syntax. Real initializers become float32."""
    # The oldest parser does not read a node's name, as in `[name] y = Relu(x)`, or an empty one.
    named = re.compile(r"(?<!\S)\[(\w+)\] (?=(\w+)[\w, ]* = )")
    names, text = {output: name for name, output in named.findall(text)}, named.sub("", text)
    text = text.replace('""', "left_out")
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> {text}')
    for node in model.graph.node:
        node.name = names.get(node.output[0], "")
        node.input[:] = ["" if name == "left_out" else name for name in node.input]
    for name, value in initializers.items():
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def save_inputs(path, inputs):
    with h5py.File(path, "w") as file:
        for name, values in inputs.items():
            file[name] = values
    return path


def read_outputs(path):
    with h5py.File(path) as file:
        return {name: dataset[()] for name, dataset in file["outputs"].items()}


def import_model(directory, model, calibration, *options):
    """Writes net.h5 and gives the summary. In this process, since starting Python takes longer."""
    if isinstance(model, onnx.ModelProto):
        onnx.save(model, directory / "net.onnx")
        model = directory / "net.onnx"
    if isinstance(calibration, dict):
        calibration = save_inputs(directory / "calibration.h5", calibration)
    words = [model, "--calibrate", calibration, "-o", directory / "net.h5", "--json", *options]
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        command.main([str(word) for word in words])
    return json.loads(printed.getvalue())


def run_onnx(model, inputs):
    """ONNX Runtime's outputs, a sample at a time, with a first axis of samples."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = onnxruntime.InferenceSession(source, options)
    runs = []
    for row in range(len(next(iter(inputs.values())))):
        feeds = {}
        for port in session.get_inputs():
            dtype = {"float": "float32", "double": "float64"}.get(port.type[7:-1], port.type[7:-1])
            sample = np.asarray(inputs[port.name][row], dtype)
            feeds[port.name] = sample if sample.ndim == len(port.shape) else sample[None]
        runs.append(session.run(None, feeds))
    columns = zip(session.get_outputs(), zip(*runs, strict=True), strict=True)
    return {port.name: np.stack(values) for port, values in columns}


def infer(tessera, inputs):
    save_inputs(tessera.directory / "x.h5", inputs)
    tessera("infer", "net.h5", "--input", "x.h5", "-o", "y.h5")
    return read_outputs(tessera.directory / "y.h5")


def prove(tessera, inputs):
    """The outputs of a proof that verifies."""
    save_inputs(tessera.directory / "x.h5", inputs)
    tessera("commit", "net.h5", "--no-hiding", "--force")
    tessera("prove", "net.h5", "--input", "x.h5", "-o", "proof.h5")
    tessera("verify", "proof.h5", "--model", "net.pub.h5", "--input", "x.h5")
    return read_outputs(tessera.directory / "proof.h5")


def assert_close(found, expected, tolerance=3e-3):
    """Within `tolerance` of each output's greatest magnitude; integers are equal."""
    assert set(found) == set(expected)
    for name, values in expected.items():
        slack = tolerance * abs(values).max() if values.dtype.kind == "f" else 0
        assert np.squeeze(found[name]).shape == np.squeeze(values).shape
        np.testing.assert_allclose(found[name].ravel(), values.ravel(), rtol=0, atol=slack)


def assert_columns_close(found, expected, tolerance=0.01):
    """Each column's root-mean-square error is within `tolerance` of that column's spread."""
    for name, values in expected.items():
        wanted = values.reshape(found[name].shape).astype(float)
        errors = np.sqrt(np.mean((found[name] - wanted) ** 2, axis=0))
        assert np.all(errors <= tolerance * wanted.std(axis=0) + 1e-4 * (np.ptp(wanted, 0) == 0))
