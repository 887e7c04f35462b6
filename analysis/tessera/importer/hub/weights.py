"""Brings each family's tensors into one form, one stage of the model at a time.

Matrices are [out, in]. The gain and the offset of a layer's norms are folded into the matrices that
follow them, which saves a product per element and leaves normalised values with a fixed range.
They stay apart where fine-tuning changes them or those matrices.
"""

import re
from typing import NamedTuple, TypeAlias

import numpy as np

from tessera.arrays import Array
from tessera.errors import InputError
from tessera.importer.hub.architecture import Architecture
from tessera.importer.hub.folder import Folder, Stored, stored_tensors
from tessera.importer.hub.threads import by_rows, for_blocks
from tessera.importer.hub.tuning import NORMED, Tuning

Weights: TypeAlias = dict[str, Array]
_Shapes: TypeAlias = dict[str, tuple[int, ...]]

_HEAD = "lm_head.weight"
_MODULES = {name: f"self_attn.{name}_proj" for name in "qkvo"} | {
    name: f"mlp.{name}_proj" for name in ("gate", "up", "down")
}
# Older files also store masks and frequencies, which follow from config.json.
_BUFFERS = re.compile(r".*(\.attn\.(masked_)?bias|rotary_emb\.inv_freq)")


class Part(NamedTuple):
    """Where a weight of ours is stored: as one of some equal runs of its rows."""

    stored: Stored
    transposed: bool = False
    piece: int = 0
    pieces: int = 1


def layer_prefix(model: Architecture, index: int) -> str:
    return f"{'h' if model.is_gpt2 else 'layers'}.{index}."


def layer_modules(model: Architecture) -> dict[str, tuple[str, ...]]:
    """The projections that each of a layer's modules computes."""
    if not model.is_gpt2:
        return {module: (name,) for name, module in _MODULES.items()}
    return {
        "attn.c_attn": ("q", "k", "v"),
        "attn.c_proj": ("o",),
        "mlp.c_fc": ("up",),
        "mlp.c_proj": ("down",),
    }


class Checkpoint:
    def __init__(self, folder: Folder, model: Architecture) -> None:
        """Checks every tensor's name, type and shape, and reads none."""
        self._model, self.tuning = model, Tuning()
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
            layer = {layer_prefix(model, index) + n: s for n, s in self._layer_shapes().items()}
            self._check(folder, layer)
            expected |= layer
        if extra := sorted(self._stored.keys() - expected.keys()):
            raise InputError(
                f"{folder.name}: has the tensor '{self._stored[extra[0]].name}', which a "
                f"{model.family} model with this config.json does not use"
            )
        self.parts = self._outer_parts()  # by the names that the graph gives the weights
        for index in range(model.layers):
            self.parts |= {f"layers.{index}.{n}": p for n, p in self._layer_parts(index).items()}

    def spellings(self, name: str) -> list[str]:
        """What transformers calls a weight of ours, and then its other names."""
        plain = re.sub(r"^(model|transformer)\.", "", self.parts[name].stored.name)
        full = f"{'transformer' if self._model.is_gpt2 else 'model'}.{plain}"
        tied = [_HEAD] if name == "words" and self._model.tied else []
        return [_HEAD] if plain == _HEAD else [full, plain, *tied]

    def shown_name(self, name: str) -> str:
        """An adapter's matrices have no name in the checkpoint."""
        return self.spellings(name)[0] if name in self.parts else name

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
        weights: Weights = {}
        pieces: list[Array] = []
        for name, part in self._layer_parts(index).items():
            if part.piece == 0:
                whole = part.stored.read()
                if part.transposed:
                    whole = by_rows(whole.T.shape, np.float32, whole.T.__getitem__)
                pieces = np.split(whole, part.pieces)
            weights[name] = pieces[part.piece]
        for norm in NORMED:
            if not self.tuning.keeps_gain(index, norm):
                _fold_norm(weights, norm)
        for adapter in self.tuning.adapters.get(index, ()):
            assert adapter.read
            weights[f"{adapter.name}.lora_A"], stacked = adapter.read()
            pieces = np.split(stacked, len(adapter.projections))
            weights |= {f"{n}.lora_B": b for n, b in zip(adapter.projections, pieces, strict=True)}
        return weights

    def head(self) -> Weights:
        names = "words" if self._model.tied else "head", "final.gain", "final.offset"
        return {name: self.parts[name].stored.read() for name in names if name in self.parts}

    def _outer_parts(self) -> dict[str, Part]:
        names = {"words": self._words, "places": "wpe.weight"}
        names |= {"final.gain": f"{self._final}.weight", "final.offset": f"{self._final}.bias"}
        names |= {} if self._model.tied else {"head": _HEAD}
        return {ours: Part(self._stored[n]) for ours, n in names.items() if n in self._stored}

    def _layer_parts(self, index: int) -> dict[str, Part]:
        """The pieces of one tensor follow one another."""
        is_gpt2, prefix = self._model.is_gpt2, layer_prefix(self._model, index)
        norms = ("ln_1", "ln_2") if is_gpt2 else ("input_layernorm", "post_attention_layernorm")
        gains = dict(zip(NORMED, norms, strict=True)) | {n: f"self_attn.{n}_norm" for n in "qk"}
        parts = {}
        for name, module in gains.items():
            for ours, theirs in (("gain", "weight"), ("offset", "bias")):
                if stored := self._stored.get(f"{prefix}{module}.{theirs}"):
                    parts[f"{name}.{ours}"] = Part(stored)
        for module, names in layer_modules(self._model).items():
            for kind in ("weight", "bias"):
                if stored := self._stored.get(f"{prefix}{module}.{kind}"):
                    transposed = is_gpt2 and kind == "weight"
                    for place, name in enumerate(names):
                        parts[f"{name}.{kind}"] = Part(stored, transposed, place, len(names))
        return parts

    def _check(self, folder: Folder, shapes: _Shapes) -> None:
        for name, shape in shapes.items():
            if name not in self._stored:
                raise InputError(f"{folder.name}: lacks the tensor '{name}'")
            self._stored[name].check(shape)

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


def _fold_norm(weights: Weights, norm: str) -> None:
    gain, offset = weights.pop(f"{norm}.gain"), weights.pop(f"{norm}.offset", None)
    for name in NORMED[norm]:
        if (matrix := weights.get(f"{name}.weight")) is None:
            continue
        if offset is not None:
            weights[f"{name}.bias"] = weights[f"{name}.bias"] + matrix @ offset
        _fold_gain(matrix, gain)


def _fold_gain(matrix: Array, gain: Array) -> None:
    for_blocks(matrix.shape, lambda block: np.multiply(matrix[block], gain, out=matrix[block]))
