"""The graphs that the proving benchmarks run."""

import math

import h5py
import numpy as np
import pytest

from gradients import engine_gradients
from tessera.bench.command import MODELS
from tessera.bench.decoders import GPT2, LLAMA_1B, LLAMA_8B, adapted_model, language_model
from tessera.importer import model_file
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
        # An adapted attention keeps its norm's. Each adapter has 8 rows or columns on both sides.
        ("lora-gpt2", 124_439_808 - 12 * 2 * 768 + 12 * 8 * 4 * 768),
        ("lora-llama-8b", 8_030_261_248 - 32 * 4096 + 32 * 8 * (3 * 4096 + 1024)),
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


NARROW_LLAMA = {"hidden_size": 256, "intermediate_size": 256, "head_dim": 8}


@pytest.mark.parametrize(
    "config",
    [GPT2 | {"n_embd": 256, "n_head": 4}, LLAMA_1B | NARROW_LLAMA, LLAMA_8B | NARROW_LLAMA],
    ids=["gpt2", "llama-1b", "llama-8b"],
)
def test_random_weights_overflow_no_gradient(tmp_path, config):
    """Even at 4 times the benchmarks' loss scale, which leaves room for their longer lines."""
    sketch, random = adapted_model(config | {"vocab_size": 500}, 32), np.random.default_rng(0)
    for weight in sketch.deviations:
        reach = sketch.reach(weight)
        weight.values = random.integers(-reach, reach + 1, weight.shape, np.int16)
    with h5py.File(tmp_path / "net.h5", "w") as file:
        file.attrs["format"], file.attrs["format_version"] = model_file.FORMAT, 2
        model_file.write_model(file, sketch.model)
    np.save(tmp_path / "x.npy", random.integers(500, size=(1, 33)))
    _, gradients = engine_gradients(tmp_path / "net.h5", tmp_path / "x.npy", lg_loss_scale=1)
    assert np.mean([gradient.any() for gradient in gradients.values()]) > 0.9
