"""The tiny models of tests/importer/hub, and what transformers computes from them."""

import json
import shutil
from pathlib import Path

import numpy as np

FOLDERS = Path(__file__).resolve().parent.parent / "importer" / "hub"
NAMES = ["llama", "llama-biased", "mistral", "qwen2", "qwen3", "gpt2"]
WORDS = 61


def expected(name):
    with np.load(FOLDERS / name / "expected.npz") as file:
        return file["tokens"], file["logits"]


def prepare(directory, name, **changes):
    """Copies a model with changes to its config, and writes calibration.npy beside it."""
    folder = shutil.copytree(FOLDERS / name, directory / name)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | changes))
    np.save(directory / "calibration.npy", np.random.default_rng(1).integers(WORDS, size=(8, 40)))
    return folder, directory / "calibration.npy"


def perplexity(tokens, logits):
    """Of tokens [samples, length], from logits [samples, length, words]."""
    losses = []
    for ids, rows in zip(tokens, logits, strict=True):
        rows = rows[:-1].astype(np.float64)
        rows -= rows.max(1, keepdims=True)
        losses.append(np.log(np.exp(rows).sum(1)) - rows[np.arange(len(rows)), ids[1:]])
    return float(np.exp(np.mean(losses)))


def training_lines():
    """Prompts and answers of several lengths, among them the shortest that there is."""
    random = np.random.default_rng(2)
    lengths = [(5, 9), (1, 1), (20, 13), (1, 6)]
    return [[random.integers(WORDS, size=count).tolist() for count in line] for line in lengths]
