"""Imported language models, run and proved by the engine."""

import h5py
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer, models

from chat_models import write_lines
from hub_models import NAMES, WORDS, expected, perplexity, prepare
from round_trip import import_model, infer, read_outputs


def logits_of(tessera, tokens):
    return infer(tessera, {"tokens": tokens})["logits"]


@pytest.mark.parametrize("name", NAMES)
def test_each_architecture_agrees_with_transformers(tessera, tmp_path, name):
    tokens, logits = expected(name)
    np.save(tmp_path / "held.npy", tokens)
    summary = import_model(tmp_path, *prepare(tmp_path, name), "--validate", tmp_path / "held.npy")
    found = logits_of(tessera, tokens)
    assert found.shape == logits.shape
    errors = (found - logits) / logits.std()
    assert np.sqrt(np.mean(errors**2)) < 0.004 and abs(errors).max() < 0.04
    assert summary["perplexity"] == pytest.approx(perplexity(tokens, found), rel=2e-4)


@pytest.mark.parametrize("name", ["qwen3", "gpt2"])
def test_a_prefix_gives_the_same_integers_at_every_length(tessera, tmp_path, name):
    import_model(tmp_path, *prepare(tmp_path, name))
    longest = 48 if name == "gpt2" else 600
    tokens = np.random.default_rng(3).integers(WORDS, size=(2, longest))
    whole = logits_of(tessera, tokens)
    for length in (n for n in (1, 2, 3, 16, 17, 47, 255, 256, 257, 513) if n < longest):
        np.testing.assert_array_equal(logits_of(tessera, tokens[:, :length]), whole[:, :length])
    np.testing.assert_array_equal(logits_of(tessera, tokens[1:]), whole[1:])


def test_the_command_imports_for_8192_tokens_and_classes(tessera, tmp_path):
    folder, calibration = prepare(tmp_path, "llama")
    words = ["--calibrate", calibration, "--max-tokens", 8192, "--class-only", "-o", "net.h5"]
    assert tessera("import", folder, *words, "--json").json["max_tokens"] == 8192
    tokens, logits = expected("llama")
    chosen = np.take_along_axis(logits, logits_of(tessera, tokens)[..., None], -1)[..., 0]
    assert (logits.max(-1) - chosen).max() < 0.04
    np.save(tmp_path / "long.npy", np.zeros((1, 8193), int))
    refused = tessera("infer", "net.h5", "--input", "long.npy", "-o", "z.h5", status=2)
    assert "8192" in refused.stderr


def test_a_first_token_with_huge_activations_leaves_the_others_accurate(tessera, tmp_path):
    """The stream is then too wide to square, and gives its length through a coarser copy."""
    folder, calibration = prepare(tmp_path, "gpt2")
    tensors = load_file(folder / "model.safetensors")
    tensors["transformer.wpe.weight"][0, 5] = 64
    tensors["transformer.h.0.ln_2.weight"][5] = 1
    tensors["transformer.h.0.mlp.c_fc.weight"][:, 0] = 8 * (np.arange(24) == 5)
    tensors["transformer.h.0.mlp.c_fc.bias"][0] = -30
    tensors["transformer.h.0.mlp.c_proj.weight"] *= 0
    tensors["transformer.h.0.mlp.c_proj.weight"][0, 7] = 2**16
    save_file(tensors, folder / "model.safetensors")
    tokens, _ = expected("gpt2")
    np.save(tmp_path / "held.npy", tokens)
    summary = import_model(tmp_path, folder, calibration, "--validate", tmp_path / "held.npy")
    with h5py.File(tmp_path / "net.h5") as file:
        lines = file["graph"][()].tobytes().decode().splitlines()
    assert any(line.startswith("rescale layers.0.fed ") and "bits=30" in line for line in lines)
    found = perplexity(tokens, logits_of(tessera, tokens))
    assert found == pytest.approx(summary["float32_perplexity"], rel=2e-3)


def test_special_tokens_that_the_calibration_lacks_do_not_overflow(tessera, tmp_path):
    folder, calibration = prepare(tmp_path, "gpt2")
    np.save(calibration, np.load(calibration).clip(3, 59))
    tokenizer = Tokenizer(models.WordLevel({str(i): i for i in range(WORDS)}, "0"))
    tokenizer.add_special_tokens(["60"])
    tokenizer.save(str(folder / "tokenizer.json"))
    tensors = load_file(folder / "model.safetensors")
    tensors["transformer.wte.weight"][60] *= 100
    save_file(tensors, folder / "model.safetensors")
    import_model(tmp_path, folder, calibration)
    assert logits_of(tessera, np.array([[5, 9, 60, 0, 60]])).shape == (1, 5, WORDS)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "lengths"), [("llama", (1, 7, 258)), ("gpt2", (46,))])
def test_generating_is_proved_at_any_length_of_prompt(tessera, tmp_path, name, lengths):
    import_model(tmp_path, *prepare(tmp_path, name))
    tessera("commit", "net.h5", "--budget", 4)
    for length in lengths:
        prompt = np.random.default_rng(length).integers(WORDS, size=(1, length))
        np.save(tmp_path / "prompt.npy", prompt)
        tessera("prove", "net.h5", "--input", "prompt.npy", "--generate", 3, "-o", f"{length}.h5")
        tessera("verify", f"{length}.h5", "--model", "net.pub.h5", "--input", "prompt.npy")
        answer = read_outputs(tmp_path / f"{length}.h5")["tokens"]
        logits = logits_of(tessera, np.hstack([prompt, answer[:, :-1]]))
        np.testing.assert_array_equal(logits.argmax(-1)[:, length - 1 :], answer)


def test_requests_of_any_lengths_get_the_logits_that_import_measured(tessera, tmp_path, backend):
    tokens = np.random.default_rng(4).integers(3, WORDS, size=(3, 70))
    np.save(tmp_path / "held.npy", tokens)
    words = ["--validate", tmp_path / "held.npy", "--max-tokens", 70]
    summary = import_model(tmp_path, *prepare(tmp_path, "qwen3"), *words)
    whole = logits_of(tessera, tokens)
    assert summary["perplexity"] == pytest.approx(perplexity(tokens, whole), rel=1e-12)

    lengths = [70, 1, 33, 69, 2, 70, 64, 5, 70]  # more than the cache holds at once
    lines = [{"prompt_tokens": tokens[i % 3, :n].tolist()} for i, n in enumerate(lengths)]
    answered = {"prompt_tokens": tokens[2, :9].tolist(), "answer_tokens": tokens[2, 9:].tolist()}
    lines[-1] = answered | {"answer_tokens": [*answered["answer_tokens"], 2]}
    write_lines(tmp_path / "asked.jsonl", lines)
    for ranks in (1, 2):
        words = ["net.h5", "--requests", "asked.jsonl", "-o", "y.h5"]
        tessera("infer", *words, ranks=ranks, backend=backend)
        with h5py.File(tmp_path / "y.h5") as file:
            found = np.split(file["outputs/logits"][()], file["ends"][:-1])
        for i, (length, logits) in enumerate(zip(lengths, found, strict=True)):
            np.testing.assert_array_equal(logits, whole[i % 3, :length])
