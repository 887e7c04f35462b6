"""Real weights, pictures and text, against ONNX Runtime.

These download some 1.5 GB, need torch, timm, transformers, onnxscript and scikit-image, and take
an hour or more on a CPU, so they run only with TESSERA_REAL_MODELS=1.
"""

import functools
import os

import numpy as np
import pytest

from hub_models import perplexity
from round_trip import import_model, read_outputs, run_onnx, save_inputs

if not os.environ.get("TESSERA_REAL_MODELS"):
    pytest.skip("set TESSERA_REAL_MODELS=1", allow_module_level=True)

import real_models

pytestmark = pytest.mark.slow
GPT2, SMOLLM2 = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
HOURS = 4 * 3600
# At the default, committing GPT-2 takes some 20 GB.
SEGMENTS = ("--segment-cells", 2**23)


def imported(tessera, export, count, **sizes):
    """Leaves net.h5, and gives `count` samples that calibration has not seen."""
    calibration, measured = export(tessera.directory / "net.onnx", count, **sizes)
    import_model(
        tessera.directory,
        tessera.directory / "net.onnx",
        calibration,
        "--inference-only",
        "--output-bits",
        "all",
    )
    save_inputs(tessera.directory / "x.h5", measured)
    return measured


def both_outputs(tessera, measured):
    tessera("infer", "net.h5", "--input", "x.h5", "-o", "y.h5", backend="auto", timeout=HOURS)
    expected = run_onnx(tessera.directory / "net.onnx", measured)["output"][:, 0]
    return read_outputs(tessera.directory / "y.h5")["output"], expected.astype(np.float64)


def least_cosine(a, b):
    return np.min((a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1))


@pytest.mark.parametrize("name", ["resnet18", "vit"])
def test_accuracy_on_pictures(tessera, name):
    found, expected = both_outputs(tessera, imported(tessera, getattr(real_models, name), 200))
    cosine, same = least_cosine(found, expected), np.mean(found.argmax(1) == expected.argmax(1))
    print(f"{name}: least cosine {cosine:.7f}, same top class {same:.1%}")
    assert cosine >= 0.999
    assert same >= 0.99


def test_accuracy_of_embeddings(tessera):
    cosine = least_cosine(*both_outputs(tessera, imported(tessera, real_models.minilm, 200)))
    print(f"minilm: least cosine {cosine:.7f}")
    assert cosine >= 0.999


@pytest.mark.parametrize(("name", "tolerance"), [(GPT2, 0.005), (SMOLLM2, 0.01)])
def test_perplexity(tessera, name, tolerance):
    export = functools.partial(real_models.language_model, name)
    measured = imported(tessera, export, 16, tokens=128)
    found, expected = (
        perplexity(measured["input_ids"], y) for y in both_outputs(tessera, measured)
    )
    print(f"{name}: perplexity {found:.3f} against {expected:.3f}")
    assert found == pytest.approx(expected, rel=tolerance)


def prove_and_verify(tessera, *options, ranks=1):
    # Without hiding a proof draws no randomness, so that rank counts can be compared.
    if not (tessera.directory / "net.pub.h5").exists():
        tessera("commit", "net.h5", "--no-hiding", *SEGMENTS, timeout=HOURS)
    proof = f"proof-{ranks}.h5"
    words = ["--input", "x.h5", *SEGMENTS, *options]
    tessera("prove", "net.h5", *words, "-o", proof, ranks=ranks, timeout=HOURS)
    tessera("verify", proof, "--model", "net.pub.h5", "--input", "x.h5")
    return tessera.directory / proof


@pytest.mark.parametrize(("name", "ranks"), [("minilm", 4), ("resnet18", 4), ("vit", 1)])
def test_proof(tessera, contents, name, ranks):
    measured = imported(tessera, getattr(real_models, name), 1)
    proof = prove_and_verify(tessera)
    expected = run_onnx(tessera.directory / "net.onnx", measured)["output"][:, 0]
    assert least_cosine(read_outputs(proof)["output"], expected) >= 0.999
    if ranks > 1:
        assert contents(prove_and_verify(tessera, ranks=ranks)) == contents(proof)


def test_proof_of_a_greedy_continuation(tessera):
    export = functools.partial(real_models.language_model, GPT2)
    tokens = imported(tessera, export, 1, tokens=16)["input_ids"].copy()
    save_inputs(tessera.directory / "x.h5", {"input_ids": tokens[:, :12]})
    proved = read_outputs(prove_and_verify(tessera, "--generate", 4))
    tokens[:, 12:] = proved["tokens"]
    logits = run_onnx(tessera.directory / "net.onnx", {"input_ids": tokens})["output"][:, 0]
    assert list(proved) == ["tokens"]
    np.testing.assert_array_equal(logits.argmax(-1)[:, 11:15], proved["tokens"])
