"""The engine's gradients, from tests/reference/dump_gradients.c."""

import json
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import unquote

import h5py
import numpy as np
from conftest import PROGRAM

from integer_model import parse


def write_lines(path, lines):
    rows = [{"prompt_tokens": prompt, "answer_tokens": answer} for prompt, answer in lines]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def engine_gradients(model, *data, lg_loss_scale=0):
    """The loss, and each trainable weight's gradient. `data` is lines; or inputs, labels, loss."""
    with h5py.File(model) as file:
        lines = parse(bytes(file["graph"][()]).decode())
    shapes = {unquote(line.name): line.attrs["shape"] for line in lines if line.op == "weight"}
    with tempfile.TemporaryDirectory() as folder:
        words = [PROGRAM.parent / "tests" / "dump_gradients", model, folder, lg_loss_scale, *data]
        result = subprocess.run(list(map(str, words)), capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        found = {unquote(path.name): np.fromfile(path) for path in Path(folder).iterdir()}
    return float(result.stdout), {name: x.reshape(shapes[name]) for name, x in found.items()}


def as_pytorch_has_them(model, gradients):
    """Under the names of a language model's parameters, or of PEFT's."""
    with h5py.File(model) as file:
        source = json.loads(bytes(file["source/description"][()]))
    named = {}
    for name, entry in source["tensors"].items():
        whole = np.concatenate([gradients[piece] for piece in entry["pieces"]])
        named[name] = whole.T if entry["transposed"] else whole
    for module, entry in source["modules"].items():
        (piece,) = entry["pieces"]
        named[f"base_model.model.{module}.lora_A.default.weight"] = gradients[piece["a"]]
        b = np.vstack([gradients[name] for name in piece["b"]])
        named[f"base_model.model.{module}.lora_B.default.weight"] = b
    return named


def cosine(a, b):
    a, b = np.ravel(a).astype(float), np.ravel(b).astype(float)
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)
