"""Integer models written straight to a file, and edits to the files made from them."""

import shutil

import h5py
import numpy as np


def write_model(path, graph, weights=None, constants=None):
    with h5py.File(path, "w") as file:
        file.attrs["format"], file.attrs["format_version"] = "tessera-model", 1
        file["graph"] = np.frombuffer(graph.encode(), np.uint8)
        for group, tensors in (("weights", weights), ("constants", constants)):
            for name, values in (tensors or {}).items():
                file[f"{group}/{name}"] = np.asarray(values, np.int64)


def write_perceptron(directory, inputs=12, hidden=7, classes=3, samples=10):
    """Writes net.h5, x.npy and y.npy. Its digits are narrow, which keeps its proofs quick."""
    random = np.random.default_rng(1)
    graph = f"""
        input x shape={inputs} scale=6 bits=9
        weight secret_w1 shape={hidden},{inputs} scale=10 bits=12 trainable=1
        weight secret_b1 shape={hidden} scale=10 bits=12 trainable=1
        weight secret_w2 shape={classes},{hidden} scale=10 bits=12 trainable=1
        linear z x secret_w1 secret_b1
        relu hidden%2Frelu z scale=6 bits=9
        linear y hidden%2Frelu secret_w2
        output logits y gradient_scale=8 gradient_bits=12 update_shift=8
    """
    shapes = {"w1": (hidden, inputs), "b1": (hidden,), "w2": (classes, hidden)}
    weights = {
        f"secret_{name}": random.uniform(-1024, 1024, shape) / shape[-1] ** 0.5
        for name, shape in shapes.items()
    }
    write_model(directory / "net.h5", graph, weights)
    np.save(directory / "x.npy", random.uniform(-1, 1, (samples, inputs)))
    np.save(directory / "y.npy", random.integers(0, classes, samples))


def edited(source, target, edit):
    """Copies a file, and calls `edit` on the open copy."""
    shutil.copy(source, target)
    with unchecked(target) as file:
        edit(file)
    return target


def unchecked(path):
    """Opens a key, ciphertexts or a checkpoint for editing, as a file that has no checksums."""
    file = h5py.File(path, "r+")
    file.pop("run/checksums", None)
    return file


def replace(file, name, values):
    del file[name]
    file[name] = values
