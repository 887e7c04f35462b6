"""A language model's adapters as PEFT saves them, and its other trained weights."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy

from tessera.arrays import Array
from tessera.export.model import Model

CONFIG, ADAPTER, TRAINED = "adapter_config.json", "adapter_model.safetensors", "trained.safetensors"


def peft_files(model: Model, source: Mapping[str, Any]) -> dict[str, bytes]:
    files = {}
    if modules := source["modules"]:
        tensors, settings = {}, {}
        for module, entry in modules.items():
            a, b = _matrices(model, entry)
            tensors[f"base_model.model.{module}.lora_A.weight"] = a
            tensors[f"base_model.model.{module}.lora_B.weight"] = b
            settings[module] = len(a), entry["scaling"] * len(a)
        files[ADAPTER] = _saved(tensors)
        files[CONFIG] = (json.dumps(_config(source, settings), indent=2) + "\n").encode()
    if source["tensors"]:
        files[TRAINED] = _saved({n: _whole(model, e) for n, e in source["tensors"].items()})
    return files


def _matrices(model: Model, entry: Mapping[str, Any]) -> tuple[Array, Array]:
    """Adapters on parts of a fused module make one, whose rank is the sum of theirs."""
    columns = []
    for piece in entry["pieces"]:
        b = np.vstack([model.values(name) for name in piece["b"]])
        after = entry["rows"] - piece["first_row"] - len(b)
        columns.append(np.pad(b, [(piece["first_row"], after), (0, 0)]))
    return np.vstack([model.values(piece["a"]) for piece in entry["pieces"]]), np.hstack(columns)


def _whole(model: Model, entry: Mapping[str, Any]) -> Array:
    whole = np.concatenate([model.values(name) for name in entry["pieces"]])
    return whole.T if entry["transposed"] else whole


def _config(
    source: Mapping[str, Any], settings: Mapping[str, tuple[int, float]]
) -> dict[str, object]:
    (rank, alpha), _ = Counter(settings.values()).most_common(1)[0]
    return {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": source["base"],
        "target_modules": list(settings),
        "r": rank,
        "lora_alpha": int(alpha) if alpha == int(alpha) else alpha,
        "rank_pattern": {re.escape(m): r for m, (r, _) in settings.items() if r != rank},
        "alpha_pattern": {re.escape(m): a for m, (_, a) in settings.items() if a != alpha},
        "lora_dropout": 0.0,
        "bias": "none",
        "fan_in_fan_out": source["transposed"],
        "inference_mode": True,
    }


def _saved(tensors: Mapping[str, Array]) -> bytes:
    """float32 holds the weights' 16 bits exactly."""
    plain = {name: np.ascontiguousarray(values, np.float32) for name, values in tensors.items()}
    return safetensors.numpy.save(plain, metadata={"format": "pt"})
