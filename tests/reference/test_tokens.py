"""Graphs with a token axis against the big-integer model, at lengths that cut them every way."""

import os

import h5py
import numpy as np
import pytest

from integer_model import Model, Refused
from round_trip import infer, prove, read_outputs
from small_models import write_perceptron
from token_models import token_model

RANDOM = np.random.default_rng(5)


def save(tessera, model, tokens):
    model.write(tessera.directory / "net.h5")
    np.save(tessera.directory / "t.npy", tokens)


@pytest.mark.parametrize(
    ("length", "shape"),
    [
        (1, {}),
        (2, {"heads": 1, "groups": 1, "head": 1}),
        (7, {"heads": 3, "groups": 3}),
        (16, {"heads": 6, "groups": 1, "head": 4}),
        (37, {"heads": 6, "groups": 3}),
    ],
)
def test_outputs_are_exact_at_every_place(tessera, length, shape):
    model, inputs = token_model(**shape), {"t": RANDOM.integers(0, 19, (2, length))}
    model.write(tessera.directory / "net.h5")
    expected = model.infer(inputs)["logits"]
    np.testing.assert_array_equal(infer(tessera, inputs)["logits"], expected)
    np.testing.assert_array_equal(prove(tessera, inputs)["logits"], expected)


@pytest.mark.slow
@pytest.mark.parametrize(("ranks", "cells"), [(1, 2**27), (1, 2**16), (2, 2**19)])
def test_long_prompts_in_tiles_and_sheets(tessera, backend, ranks, cells):
    """Short segments make short sheets; long ones have several tiles in a sheet."""
    length = 70 if cells == 2**16 else 800
    model = token_model(layers=1, heads=2, groups=1, head=2, width=4, most=8192)
    tokens = RANDOM.integers(0, 19, (1, length))
    save(tessera, model, tokens)
    options = {"ranks": ranks, "backend": backend}
    tessera("commit", "net.h5", **options)
    tessera(
        "prove", "net.h5", "--input", "t.npy", "--segment-cells", cells, "-o", "p.h5", **options
    )
    tessera("verify", "p.h5", "--model", "net.pub.h5", "--input", "t.npy")
    found = read_outputs(tessera.directory / "p.h5")["logits"]
    np.testing.assert_array_equal(found, model.infer({"t": tokens})["logits"])


def test_a_prefix_gives_the_same_integers_at_every_length(tessera):
    token_model(most=600).write(tessera.directory / "net.h5")
    tokens = RANDOM.integers(0, 19, (1, 600))
    whole = infer(tessera, {"t": tokens})["logits"]
    for length in (1, 2, 15, 16, 17, 100, 255, 256, 257, 513):
        part = infer(tessera, {"t": tokens[:, :length]})["logits"]
        np.testing.assert_array_equal(part, whole[:, :length])


def greedy(model, prompt, count):
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(np.argmax(model.forward_tokens(tokens)["logits"].ints[-1])))
    return tokens[len(prompt) :]


@pytest.mark.parametrize(
    ("prompt", "count"),
    [(5, 4), *(pytest.param(*sizes, marks=pytest.mark.slow) for sizes in [(1, 1), (38, 3)])],
)
@pytest.mark.parametrize("secrecy", ["public", "private", "committed"])
def test_one_commitment_generates_from_any_prompt(tessera, prompt, count, secrecy):
    model, tokens = token_model(), RANDOM.integers(0, 19, (2, prompt))
    save(tessera, model, tokens)
    tessera("commit", "net.h5", "--budget", 4)
    if secrecy == "committed":
        tessera("commit", "net.h5", "--data", "t.npy", "--budget", 4, "-o", "t.pub.h5")
    proving, checking = {
        "public": ([], ["--input", "t.npy"]),
        "private": (["--private-input"], []),
        "committed": (["--data", "t.pub.h5"], ["--data", "t.pub.h5"]),
    }[secrecy]
    tessera("prove", "net.h5", "--input", "t.npy", "--generate", count, "-o", "p.h5", *proving)
    tessera("verify", "p.h5", "--model", "net.pub.h5", *checking)
    assert tessera("info", "p.h5", "--json").json["prompt"] == prompt
    found = read_outputs(tessera.directory / "p.h5")["tokens"]
    assert found.tolist() == [greedy(model, row, count) for row in tokens]
    with h5py.File(tessera.directory / "p.h5", "r+") as file:
        file["outputs/tokens"][1, -1] = (found[1, -1] + 1) % 19
    tessera("verify", "p.h5", "--model", "net.pub.h5", *checking, status=1)


def test_generating_gives_the_model_no_token_but_its_own(tessera):
    model = token_model()
    model.stored["embedding"][0] = 2047
    model.stored["head"][0] = 0
    with pytest.raises(Refused):
        model.forward_tokens([3, 5, 0, 0])
    save(tessera, model, [[3, 5]])
    tessera("infer", "net.h5", "--input", "t.npy", "--generate", 4, "-o", "y.h5")
    assert read_outputs(tessera.directory / "y.h5")["tokens"].tolist() == [greedy(model, [3, 5], 4)]


@pytest.mark.parametrize(
    ("tokens", "message"),
    [
        ([[0, 19]], "tokens 0 to 18, not 19"),
        ([[-1, 3]], "tokens 0 to 18, not -1"),
        ([[0.5]], "whole numbers"),
        ([[0] * 41], "1 to 40 tokens"),
    ],
)
def test_bad_prompts_are_refused(tessera, tokens, message):
    save(tessera, token_model(), tokens)
    result = tessera("infer", "net.h5", "--input", "t.npy", "-o", "y.h5", status=2)
    assert message in result.stderr


def test_scores_too_far_apart_are_refused(tessera):
    model, tokens = token_model(key_bits=7), RANDOM.integers(0, 19, (1, 30))
    with pytest.raises(Refused):
        model.infer({"t": tokens})
    save(tessera, model, tokens)
    result = tessera("infer", "net.h5", "--input", "t.npy", "-o", "y.h5", status=2)
    assert '"a0"' in result.stderr or '"a1"' in result.stderr


def test_format_1_cannot_hold_tokens(tessera):
    save(tessera, token_model(), [[1]])
    assert "needs format 2" in tessera("commit", "net.h5", "--format", 1, status=2).stderr


def test_a_proof_cannot_ask_for_endless_sheets(tessera):
    model = token_model(layers=0, most=2**17)
    moves = "".join(f"\nreshape x{i} x shape=10" for i in range(2000))
    Model(model.text + moves, model.stored).write(tessera.directory / "net.h5")
    words = ("plan", "net.h5", "--tokens", 2**17, "--segment-cells", 1)
    before = os.times().children_user
    assert "too many parts" in tessera(*words, status=2).stderr
    assert os.times().children_user - before < 20


def test_only_a_proof_about_prompts_names_their_length(tessera):
    write_perceptron(tessera.directory)
    tessera("commit", "net.h5", "--budget", 1)
    tessera("prove", "net.h5", "--input", "x.npy", "--private-input", "-o", "p.h5")
    with h5py.File(tessera.directory / "p.h5", "r+") as file:
        file.attrs["prompt"] = 77
    assert "prompt" in tessera("verify", "p.h5", "--model", "net.pub.h5", status=1).stderr


def test_cost_follows_the_real_length(tessera):
    token_model(most=8192).write(tessera.directory / "net.h5")
    short, long = (tessera("plan", "net.h5", "--tokens", n, "--json").json for n in (32, 1024))
    assert 32 * short["cells"] < long["cells"]
