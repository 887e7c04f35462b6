"""Reads --train, --lora and --adapter, and records what `export` needs to undo the naming."""

import argparse
import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tessera.arrays import Array
from tessera.errors import InputError
from tessera.importer.gradients.choice import matching
from tessera.importer.hub.architecture import Architecture
from tessera.importer.hub.folder import Folder, Stored, read_json, tensors_of
from tessera.importer.hub.tuning import Adapter, Tuning
from tessera.importer.hub.weights import Checkpoint, layer_modules, layer_prefix

_MOST_RANK = 1024
_DEFAULT_TARGETS = "q_proj,v_proj"
_PEFT_TENSOR = re.compile(r"(?:.*\.)?(?:layers|h)\.(\d+)\.(.+)\.lora_([AB])(?:\.default)?\.weight")
# Options of PEFT that change what an adapter computes, which must be absent, false or empty.
_UNSUPPORTED = (
    "use_dora",
    "lora_bias",
    "modules_to_save",
    "layer_replication",
    "trainable_token_indices",
    "target_parameters",
    "alora_invocation_tokens",
    "use_qalora",
    "use_bdlora",
    "arrow_config",
)
# These ways to start an adapter also change the base's weights.
_CHANGING_THE_BASE = ("pissa", "olora", "corda", "loftq", "lora_ga")


def choose_tuning(
    options: argparse.Namespace, model: Architecture, checkpoint: Checkpoint
) -> Tuning:
    adapters = {}
    if options.adapter:
        adapters = _stored_adapters(Folder(Path(options.adapter)), model)
    elif options.lora is not None:
        adapters = new_adapters(model, options.lora, options.lora_targets, options.lora_alpha)
    trained: frozenset[str] = frozenset()
    if options.train is not None:
        names = {ours: checkpoint.spellings(ours) for ours in checkpoint.parts}
        trained = frozenset(matching(options.train, names))
    if "places" in trained and checkpoint.parts["places"].stored.shape[0] > model.max_tokens:
        raise InputError("the embedding of places trains only as a whole; leave out --max-tokens")
    return Tuning(adapters, trained)


def new_adapters(
    model: Architecture, rank: int, targets: str | None = None, alpha: float | None = None
) -> dict[int, list[Adapter]]:
    alpha = rank if alpha is None else alpha
    if not 1 <= rank <= _MOST_RANK or not 2**-10 <= alpha / rank <= 2**10:
        raise InputError(
            f"--lora takes a rank of 1 to {_MOST_RANK}, and --lora-alpha 1/1024 to 1024 times that"
        )
    groups = _targeted(model, (targets or _DEFAULT_TARGETS).split(","))
    return {
        layer: [
            Adapter(group, rank, alpha / rank, partial(_fresh, model, layer, group, rank))
            for group in groups
        ]
        for layer in range(model.layers)
    }


def _targeted(model: Architecture, targets: Sequence[str]) -> list[tuple[str, ...]]:
    """As in PEFT, a target is the end of a module's name. GPT-2's fused one also goes by parts."""
    known = dict(layer_modules(model))
    if model.is_gpt2 and not {"c_attn", "attn.c_attn", "all-linear"} & {*map(str.strip, targets)}:
        known = {f"{name}_proj": (name,) for name in "qkv"} | known
    chosen = set()
    for target in map(str.strip, targets):
        found = {g for m, g in known.items() if f".{m}".endswith(f".{target}")}
        if not found and target != "all-linear":
            names = ", ".join(dict.fromkeys(module.rpartition(".")[2] for module in known))
            raise InputError(f"--lora-targets: no module is called '{target}'; there are {names}")
        chosen |= found or set(known.values())
    return [group for group in known.values() if group in chosen]


def _shapes(model: Architecture, group: Sequence[str], rank: int) -> list[tuple[int, int]]:
    rows = sum(model.projections[name][0] for name in group)
    return [(rank, model.projections[group[0]][1]), (rows, rank)]


def _fresh(model: Architecture, layer: int, group: Sequence[str], rank: int) -> tuple[Array, Array]:
    """As PEFT starts one, so that it changes nothing yet. Every import draws the same numbers."""
    a, b = _shapes(model, group, rank)
    random = np.random.default_rng([layer, list(model.projections).index(group[0])])
    reach = 1 / math.sqrt(a[1])
    return random.uniform(-reach, reach, a).astype(np.float32), np.zeros(b, np.float32)


def _stored_adapters(folder: Folder, model: Architecture) -> dict[int, list[Adapter]]:
    config = read_json(folder.require("adapter_config.json"))
    _check_config(folder, config)
    path = folder.require("adapter_model.safetensors", "; save the adapter as safetensors")
    modules = layer_modules(model)
    found: dict[tuple[int, str], dict[str, Stored]] = defaultdict(dict)
    for name, tensor in tensors_of(path).items():
        match = _PEFT_TENSOR.fullmatch(name)
        if not match or int(match[1]) >= model.layers or match[2] not in modules:
            raise InputError(
                f"{path}: '{name}' is no LoRA matrix of a projection in this model's layers"
            )
        found[int(match[1]), match[2]][match[3]] = tensor
    if not found:
        raise InputError(f"{path}: holds no tensors")
    adapters = defaultdict(list)
    for (layer, module), pair in sorted(found.items()):
        full = peft_module(model, layer, module)
        if len(pair) < 2:
            raise InputError(f"{path}: '{full}' has only one of lora_A and lora_B")
        rank, alpha = (_setting(folder, config, key, full) for key in ("r", "lora_alpha"))
        for key, shape in zip("AB", _shapes(model, modules[module], int(rank)), strict=True):
            pair[key].check(shape)
        scaling = alpha / (math.sqrt(rank) if config.get("use_rslora") else rank)
        read = partial(lambda pair: (pair["A"].read(), pair["B"].read()), pair)
        adapters[layer].append(Adapter(modules[module], int(rank), scaling, read))
    return dict(adapters)


def _check_config(folder: Folder, config: Mapping[str, Any]) -> None:
    refused = [key for key in _UNSUPPORTED if config.get(key)]
    refused += ["peft_type"] * (config.get("peft_type") != "LORA")
    refused += ["bias"] * (config.get("bias", "none") != "none")
    start = str(config.get("init_lora_weights")).lower()
    refused += ["init_lora_weights"] * start.startswith(_CHANGING_THE_BASE)
    if refused:
        raise InputError(
            f"{folder.name}: {refused[0]} = {config.get(refused[0])!r} is not supported; plain "
            "LoRA and rsLoRA are"
        )


def _setting(folder: Folder, config: Mapping[str, Any], key: str, module: str) -> float:
    """The first of the exceptions that ends the module's name, as in PEFT, or else the default."""
    exceptions = config.get("rank_pattern" if key == "r" else "alpha_pattern") or {}
    own = (v for pattern, v in exceptions.items() if re.fullmatch(rf"(.*\.)?({pattern})", module))
    value = next(own, config.get(key, 8))
    if not isinstance(value, int | float) or not 0 < value < math.inf:
        raise InputError(f"{folder.name}: {key} must be a positive number, and is {value!r}")
    return value


def peft_module(model: Architecture, layer: int, module: str) -> str:
    return f"{'transformer' if model.is_gpt2 else 'model'}.{layer_prefix(model, layer)}{module}"


def describe_source(
    base: str, model: Architecture, checkpoint: Checkpoint, tuning: Tuning
) -> dict[str, object]:
    """For `export`: where each trained weight belongs among transformers' and PEFT's tensors."""
    modules: dict[str, dict[str, Any]] = {}
    for layer, adapters in tuning.adapters.items():
        for module, group in layer_modules(model).items():
            own = [adapter for adapter in adapters if adapter.projections[0] in group]
            pieces = [
                {
                    "a": f"layers.{layer}.{adapter.name}.lora_A",
                    "b": [f"layers.{layer}.{name}.lora_B" for name in adapter.projections],
                    "first_row": group.index(adapter.projections[0]) * model.width,
                }
                for adapter in own
            ]
            if own:
                rows = sum(model.projections[name][0] for name in group)
                entry = {"rows": rows, "scaling": own[0].scaling, "pieces": pieces}
                modules[peft_module(model, layer, module)] = entry
    tensors: dict[str, dict[str, Any]] = {}
    for name, part in checkpoint.parts.items():
        if name in tuning.trained:
            entry = {"transposed": part.transposed, "pieces": []}
            tensors.setdefault(checkpoint.spellings(name)[0], entry)["pieces"].append(name)
    return {"base": base, "transposed": model.is_gpt2, "modules": modules, "tensors": tensors}
