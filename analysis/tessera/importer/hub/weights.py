"""Brings each family's tensors into one form, one stage of the model at a time.

Matrices are [out, in]. The gain and the offset of a layer's norms are folded into the matrices that
follow them, which saves a product per element and leaves normalised values with a fixed range.
"""

import re
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from tessera.arrays import Array
from tessera.errors import InputError
from tessera.importer.hub.architecture import Architecture
from tessera.importer.hub.folder import Folder, stored_tensors
from tessera.importer.hub.threads import by_rows, for_blocks

Weights: TypeAlias = dict[str, Array]
_Shapes: TypeAlias = dict[str, tuple[int, ...]]

_HEAD = "lm_head.weight"
_MODULES = {name: f"self_attn.{name}_proj" for name in "qkvo"} | {
    name: f"mlp.{name}_proj" for name in ("gate", "up", "down")
}
# Older files also store masks and frequencies, which follow from config.json.
_BUFFERS = re.compile(r".*(\.attn\.(masked_)?bias|rotary_emb\.inv_freq)")


class Checkpoint:
    def __init__(self, folder: Folder, model: Architecture) -> None:
        """Checks every tensor's name, type and shape, and reads none."""
        self._model = model
        self._stored = {
            re.sub(r"^(model|transformer)\.", "", name): tensor
            for name, tensor in stored_tensors(folder).items()
            if not _BUFFERS.fullmatch(name)
        }
        self._words = "wte.weight" if model.is_gpt2 else "embed_tokens.weight"
        self._final = "ln_f" if model.is_gpt2 else "norm"
        expected = self._outer_shapes()
        self._check(folder, expected)
        for index in range(model.layers):
            layer = {self._prefix(index) + name: s for name, s in self._layer_shapes().items()}
            self._check(folder, layer)
            expected |= layer
        if extra := sorted(self._stored.keys() - expected.keys()):
            raise InputError(
                f"{folder.name}: has the tensor '{self._stored[extra[0]].name}', which a "
                f"{model.family} model with this config.json does not use"
            )

    def embedding(self) -> Weights:
        weights = {"words": self._stored[self._words].read()}
        if self._model.is_gpt2:
            weights["places"] = self._stored["wpe.weight"].read()[: self._model.max_tokens]
        head = self._stored.get(_HEAD)
        if self._model.tied and head and not np.array_equal(head.read(), weights["words"]):
            raise InputError(
                f"{head.path}: '{_HEAD}' differs from the embedding, but config.json ties them; "
                "set tie_word_embeddings to false"
            )
        return weights

    def layer(self, index: int) -> Weights:
        raw = {n: self._stored[self._prefix(index) + n].read() for n in self._layer_shapes()}
        return _gpt2_layer(raw) if self._model.is_gpt2 else _rotary_layer(raw)

    def head(self) -> Weights:
        matrix = {"words": self._words} if self._model.tied else {"head": _HEAD}
        names = matrix | {"final.gain": f"{self._final}.weight"}
        if self._model.is_gpt2:
            names["final.offset"] = f"{self._final}.bias"
        return {name: self._stored[stored].read() for name, stored in names.items()}

    def _check(self, folder: Folder, shapes: _Shapes) -> None:
        for name, shape in shapes.items():
            if name not in self._stored:
                raise InputError(f"{folder.name}: lacks the tensor '{name}'")
            self._stored[name].check(shape)

    def _prefix(self, index: int) -> str:
        return f"{'h' if self._model.is_gpt2 else 'layers'}.{index}."

    def _outer_shapes(self) -> _Shapes:
        model = self._model
        shapes: _Shapes = {self._words: (model.vocabulary, model.width)}
        if _HEAD in self._stored or not model.tied:
            shapes[_HEAD] = shapes[self._words]
        shapes[f"{self._final}.weight"] = (model.width,)
        if model.is_gpt2:
            places = self._stored.get("wpe.weight")
            rows = max(model.max_tokens, *(places.shape[:1] if places else ()), 0)
            shapes |= {"ln_f.bias": (model.width,), "wpe.weight": (rows, model.width)}
        return shapes

    def _layer_shapes(self) -> _Shapes:
        model, width = self._model, self._model.width
        if model.is_gpt2:
            modules: _Shapes = {
                "ln_1": (width,),
                "ln_2": (width,),
                "attn.c_attn": (width, 3 * width),
                "attn.c_proj": (width, width),
                "mlp.c_fc": (width, model.hidden),
                "mlp.c_proj": (model.hidden, width),
            }
            biases: _Shapes = {f"{name}.bias": shape[-1:] for name, shape in modules.items()}
        else:
            modules = {"input_layernorm": (width,), "post_attention_layernorm": (width,)}
            modules |= {_MODULES[name]: shape for name, shape in model.projections.items()}
            if model.normalises_heads:
                modules |= {f"self_attn.{name}_norm": (model.head_width,) for name in "qk"}
            biases = {f"{_MODULES[n]}.bias": model.projections[n][:1] for n in model.biased}
        return {f"{name}.weight": shape for name, shape in modules.items()} | biases


def _rotary_layer(raw: Mapping[str, Array]) -> Weights:
    stored = {
        f"{n}.{part}": f"{m}.{part}" for n, m in _MODULES.items() for part in ("weight", "bias")
    }
    stored |= {f"{name}.gain": f"self_attn.{name}_norm.weight" for name in "qk"}
    weights = {name: raw[source] for name, source in stored.items() if source in raw}
    for name in ("q", "k", "v"):
        _fold_gain(weights[f"{name}.weight"], raw["input_layernorm.weight"])
    for name in ("gate", "up"):
        _fold_gain(weights[f"{name}.weight"], raw["post_attention_layernorm.weight"])
    return weights


def _gpt2_layer(raw: Mapping[str, Array]) -> Weights:
    weights: Weights = {}
    for names, module, norm in [
        (("q", "k", "v"), "attn.c_attn", "ln_1"),
        (("o",), "attn.c_proj", None),
        (("up",), "mlp.c_fc", "ln_2"),
        (("down",), "mlp.c_proj", None),
    ]:
        stored = raw[f"{module}.weight"].T
        matrix, bias = by_rows(stored.shape, np.float32, stored.__getitem__), raw[f"{module}.bias"]
        if norm:
            bias = bias + matrix @ raw[f"{norm}.bias"]
            _fold_gain(matrix, raw[f"{norm}.weight"])
        for part, whole in (("weight", matrix), ("bias", bias)):
            pieces = np.split(whole, len(names))
            weights |= {f"{name}.{part}": piece for name, piece in zip(names, pieces, strict=True)}
    return weights


def _fold_gain(matrix: Array, gain: Array) -> None:
    for_blocks(matrix.shape, lambda block: np.multiply(matrix[block], gain, out=matrix[block]))
