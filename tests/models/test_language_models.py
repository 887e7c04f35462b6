"""Real language models from the hub, through the engine, against transformers in float32.

These download some 5 GB, need torch and transformers, and take long on a CPU, so they run only
with TESSERA_REAL_MODELS=1.
"""

import os
import time

import h5py
import numpy as np
import pytest

from hub_models import perplexity
from real_text import paragraphs

if not os.environ.get("TESSERA_REAL_MODELS"):
    pytest.skip("set TESSERA_REAL_MODELS=1", allow_module_level=True)

import torch
import transformers

pytestmark = pytest.mark.slow
GPT2 = "openai-community/gpt2"
SMALL, LARGE = (f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("360M", "1.7B"))
CONTEXT, CALIBRATION_PARAGRAPHS, HOURS = 512, 40, 4 * 3600


def measured(tessera, command, *arguments, output):
    """Runs a command, prints its time, and gives its peak of host memory in GB."""
    started = time.perf_counter()
    tessera(command, *arguments, timeout=HOURS)
    seconds = time.perf_counter() - started
    with h5py.File(tessera.directory / output) as file:
        peak = file["run/peak_host_bytes"][()].max() / 1e9
    print(f"{command}: {seconds:.1f} s, {peak:.2f} GB")
    return peak


def imported(tessera, name):
    """Leaves net.h5, and gives the peak of memory and tokens that calibration has not seen."""
    text = paragraphs()
    (tessera.directory / "text.txt").write_text("\n".join(text[:CALIBRATION_PARAGRAPHS]), "utf-8")
    words = [name, "--calibrate", "text.txt", "-o", "net.h5"]
    peak = measured(tessera, "import", *words, output="net.h5")
    unseen = "\n".join(text[len(text) // 2 :])
    return peak, np.array(transformers.AutoTokenizer.from_pretrained(name)(unseen)["input_ids"])


@torch.no_grad()
def float_logits(name, tokens):
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    return np.concatenate([model(torch.from_numpy(row[None])).logits.numpy() for row in tokens])


@pytest.mark.parametrize(
    ("name", "sequences", "tolerance"), [(GPT2, 4, 0.005), (SMALL, 4, 0.005), (LARGE, 1, 0.01)]
)
def test_perplexity(tessera, tmp_path, name, sequences, tolerance):
    peak, unseen = imported(tessera, name)
    tokens = unseen[: sequences * CONTEXT].reshape(sequences, CONTEXT)
    np.save(tmp_path / "x.npy", tokens)
    measured(tessera, "infer", "net.h5", "--input", "x.npy", "-o", "y.h5", output="y.h5")
    expected = float_logits(name, tokens)
    with h5py.File(tmp_path / "y.h5") as file:
        found = file["outputs/logits"][()]
    ours, theirs = perplexity(tokens, found), perplexity(tokens, expected)
    same = np.mean(found.argmax(-1) == expected.argmax(-1))
    print(f"{name}: perplexity {ours:.3f} against {theirs:.3f}, same top token {same:.1%}")
    assert ours == pytest.approx(theirs, rel=tolerance)
    assert peak < 8


def test_proof_of_a_greedy_continuation(tessera, tmp_path):
    prompt = imported(tessera, SMALL)[1][None, :12]
    np.save(tmp_path / "x.npy", prompt)
    assert measured(tessera, "commit", "net.h5", output="net.key.h5") < 24
    words = ["net.h5", "--input", "x.npy", "--generate", 4, "--profile", "-o", "proof.h5"]
    assert measured(tessera, "prove", *words, output="proof.h5") < 24
    tessera("verify", "proof.h5", "--model", "net.pub.h5", "--input", "x.npy")
    with h5py.File(tmp_path / "proof.h5") as file:
        answer = file["outputs/tokens"][()]
    logits = float_logits(SMALL, np.hstack([prompt, answer[:, :-1]]))
    np.testing.assert_array_equal(logits.argmax(-1)[:, -4:], answer)
