"""The model in float32, one stage at a time. It calibrates, and errors are measured against it."""

import math

import numpy as np

from tessera.arrays import Array
from tessera.errors import InputError
from tessera.importer.hub.architecture import Architecture
from tessera.importer.hub.causal import attend
from tessera.importer.hub.sizes import WEIGHT_BITS, Size
from tessera.importer.hub.texts import Texts, count_tokens, places_of
from tessera.importer.hub.threads import by_rows, peak_of, times_transposed
from tessera.importer.hub.tuning import Tuning
from tessera.importer.hub.weights import Weights
from tessera.importer.quantise.fixed_point import bits_above_point

_TYPICAL_ROWS = 256


class Reference:
    """Each stage advances all the texts, and returns the sizes of its weights and its tensors."""

    def __init__(self, model: Architecture, texts: Texts, tuning: Tuning) -> None:
        self._tuning, self._layer = tuning, -1
        self._model, self._sequences = model, texts.sequences
        self._places = places_of(texts.sequences)
        self._ordinary = count_tokens(texts.calibration)
        self._calibrated = self._ordinary + count_tokens(texts.probes)
        self._rotations = [table.astype(np.float32)[:, None] for table in model.rotations()]
        self._weights: Weights = {}
        self._sizes: dict[str, Size] = {}
        self._x: Array = np.empty(0)

    @property
    def held_out(self) -> Array:
        """What the last stage gave for the held-out tokens."""
        return self._x[self._calibrated :]

    def embed(self, weights: Weights) -> dict[str, Size]:
        self._begin(weights)
        self._x = weights["words"][np.concatenate(self._sequences)]
        if self._model.is_gpt2:
            self._x += weights["places"][self._places]
        self._note("embedded", self._x)
        return self._end()

    def layer(self, weights: Weights) -> dict[str, Size]:
        self._begin(weights)
        self._layer += 1
        self._x += self._attention(self._entering("attention"))
        self._note("attended", self._x)
        self._x += self._feed_forward(self._entering("mlp"))
        self._note("fed", self._x)
        return self._end()

    def finish(self, weights: Weights) -> dict[str, Size]:
        """All but the product with the head's matrix, which only held-out tokens need."""
        self._begin(weights)
        x = self._normalised(self._x) * weights["final.gain"] + weights.get("final.offset", 0)
        self._x = self._note("final", x)
        return self._end()

    def _begin(self, weights: Weights) -> None:
        self._weights, self._sizes = weights, {}
        for name, values in weights.items():
            # The peak must still fit once it is rounded up.
            peak = _exponent(name, peak_of(values) * (1 + 2.0 ** (1 - WEIGHT_BITS)))
            self._sizes[name] = Size(peak, peak)

    def _end(self) -> dict[str, Size]:
        self._weights = {}
        return self._sizes

    def _note(self, name: str, x: Array) -> Array:
        peak = _exponent(name, peak_of(x[: self._calibrated]))
        rows = x[: self._ordinary : max(self._ordinary // _TYPICAL_ROWS, 1)]
        typical = float(np.median(np.abs(rows).reshape(len(rows), -1).mean(1)))
        self._sizes[name] = Size(peak, bits_above_point(typical) if typical else peak)
        return x

    def _normalised(self, x: Array) -> Array:
        def rows(block: slice) -> Array:
            y = x[block] - x[block].mean(-1, keepdims=True) if self._model.is_gpt2 else x[block]
            result: Array = y / np.sqrt((y * y).mean(-1, keepdims=True) + self._model.epsilon)
            return result

        return by_rows(x.shape, np.float32, rows)

    def _entering(self, norm: str) -> Array:
        x = self._normalised(self._x)
        if (gain := self._weights.get(f"{norm}.gain")) is None:
            return x
        return self._note(f"{norm}.scaled", x * gain + self._weights.get(f"{norm}.offset", 0))

    def _project(self, name: str, x: Array) -> Array:
        y = times_transposed(x, self._weights[f"{name}.weight"])
        if name in self._model.biased:
            y += self._weights[f"{name}.bias"]
        if adapter := self._tuning.adapter_of(self._layer, name):
            low = adapter.scaling * times_transposed(x, self._weights[f"{adapter.name}.lora_A"])
            y += times_transposed(low, self._weights[f"{name}.lora_B"])
        return y

    def _heads(self, name: str, x: Array) -> Array:
        x = self._note(name, self._project(name, x)).reshape(len(x), -1, self._model.head_width)
        if name == "v" or self._model.is_gpt2:
            return x
        if self._model.normalises_heads:
            x = self._note(
                f"{name}.normalised", self._normalised(x) * self._weights[f"{name}.gain"]
            )

        def rotate(block: slice) -> Array:
            cosines, sines = (table[self._places[block]] for table in self._rotations)
            result: Array = x[block] * cosines + np.roll(x[block], x.shape[-1] // 2, -1) * sines
            return result

        return self._note(f"{name}.rotated", by_rows(x.shape, np.float32, rotate))

    def _attention(self, x: Array) -> Array:
        q, k, v = (self._heads(name, x) for name in "qkv")
        q /= math.sqrt(self._model.head_width)
        mixed, spreads = attend(q, k, v, self._sequences)
        self._note("spread", spreads)
        return self._project("o", mixed)

    def _feed_forward(self, x: Array) -> Array:
        model = self._model
        up = self._project("up", x)
        if self._tuning and not model.is_gpt2:
            self._note("up", up)
        key = self._note("key", up if model.is_gpt2 else self._project("gate", x))

        def rows(block: slice) -> Array:
            return model.activation(key[block]) * (1 if model.is_gpt2 else up[block])

        return self._project("down", self._note("hidden", by_rows(up.shape, np.float32, rows)))


def _exponent(name: str, peak: float) -> int:
    if not math.isfinite(peak):
        raise InputError(f"the model overflows in float32, at '{name}'")
    return bits_above_point(peak)
