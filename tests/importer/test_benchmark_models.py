"""The graphs that the proving benchmarks run."""

import math

import numpy as np
import pytest

from tessera.bench.command import MODELS
from tessera.bench.decoders import GPT2, LLAMA_8B, language_model
from tessera.importer.hub.stages import Stages


@pytest.mark.parametrize(
    ("name", "weights"),
    [
        ("trainable-mlp", 8 * 1024 * 1025),
        ("mlp", 18_259_957),
        ("resnet18", 11_684_712),
        # The published counts, less the gains and offsets that are folded into matrices.
        ("gpt2", 124_439_808 - 12 * 4 * 768),
        ("llama-1b", 1_235_814_400 - 16 * 2 * 2048),
        ("llama-8b", 8_030_261_248 - 32 * 2 * 4096),
    ],
)
def test_each_has_its_models_weights_and_fits_one_word(name, weights):
    tensors = MODELS[name](1024).model.tensors()
    assert sum(math.prod(x.shape) for x in tensors if x.op == "weight") == weights
    assert max(x.bits for x in tensors) <= 62


@pytest.mark.parametrize(
    "config",
    [
        GPT2 | {"n_embd": 128, "n_head": 2},
        LLAMA_8B | {"hidden_size": 128, "intermediate_size": 448, "head_dim": 8},
    ],
    ids=["gpt2", "llama"],
)
def test_random_weights_overflow_no_layer(config):
    """The deviations of the tensors do not depend on the model's width."""
    sketch, random = language_model(config | {"vocab_size": 500}, 64), np.random.default_rng(0)
    reaches = {weight: sketch.reach(weight) for weight in sketch.deviations}
    weights = {w: random.integers(-reach, reach + 1, w.shape) for w, reach in reaches.items()}
    stages = Stages(sketch.model.inputs["tokens"], [random.integers(500, size=64)])
    classes = stages.advance(sketch.model.outputs["logits"].tensor, weights)
    assert len(np.unique(classes)) > 8
