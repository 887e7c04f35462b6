"""Both verifiers accept proofs of tuning, through every backward rule and with every optimiser."""

import h5py
import numpy as np
import pytest
from both import REJECTED, both_accept, both_refuse
from fresh_cases import write_lines
from graphs import ADAPTED, EVERY_GRADIENT, FURTHER_GRADIENTS, Graph
from proving import PROVE, TRAIN, VERIFY, VERIFY_TRAINING, commit, slow

from integer_model import Model
from tessera.second_verifier.backward import Backward
from tessera.second_verifier.optimiser import dyadic, share
from tessera.second_verifier.signatures import SIGNATURES
from token_models import token_model


def test_the_documented_examples():
    assert dyadic(0.001) == (16777, 24)
    assert share(0.9, 2) == (34493, 16)
    assert share(0.999, 1) == (1, 0)


@pytest.fixture
def passed(monkeypatch):
    """The operators through which the second verifier has taken a gradient."""
    operators, shares = set(), Backward.shares

    def recording(backward, node, g):
        operators.add(node.operator)
        return shares(backward, node, g)

    monkeypatch.setattr(Backward, "shares", recording)
    return operators


@pytest.mark.slow
def test_a_gradient_passes_every_operator(tessera, passed):
    for graph, options in [
        (EVERY_GRADIENT, "--batch 2 --steps 1 --loss mse --weight-decay 0.1"),
        (FURTHER_GRADIENTS, "--batch 2 --steps 1 --loss cross-entropy"),
    ]:
        commit(tessera, graph, 3, "--no-hiding --force")
        np.save(tessera.directory / "y.npy", [2, 0, 1])
        tessera(*TRAIN.split(), "--optimizer", "sgd", "--force", *options.split())
        both_accept(tessera, VERIFY_TRAINING)
    sources = {name for name, signature in SIGNATURES.items() if signature.operands == (0,)}
    assert set(SIGNATURES) - sources - passed == {"output", "less", "argmax", "place", "attention"}


@pytest.mark.parametrize(
    "options",
    [
        "--optimizer adamw --steps 2 --batch 2 --shuffle 18446744073709551615 --start 2",
        slow("--optimizer momentum --steps 2 --batch 1 --weight-decay 0.3 --clip 0.01"),
        slow("--optimizer sgd --steps 2 --batch 4 --weight-decay 1e-8 --loss-scale 0.25"),
        slow("--optimizer adamw --steps 2 --batch 1 --momentum 0 --beta2 0 --epsilon 0.5"),
        slow("--optimizer momentum --steps 2 --batch 1 --segment-cells 60 --fork-cells 60"),
    ],
)
def test_optimisers(tessera, options):
    commit(tessera, ADAPTED, 3, target=(2,))
    tessera(*TRAIN.split(), "--no-hiding", *options.split())
    claim = both_accept(tessera, VERIFY_TRAINING).claim
    assert claim.base and claim.new_state and not claim.state


@pytest.mark.slow
def test_a_state_of_split_matrices_and_kernels(tessera):
    text = """
        input x shape=2,3 scale=5 bits=6
        weight kernel shape=72,2,3 scale=8 bits=8 trainable=1
        weight w shape=57,72 scale=12 bits=10 trainable=1
        conv c x kernel strides=1 pads=0,0 dilations=1
        reshape flat c shape=72
        rescale a flat scale=5 bits=10
        linear z a w
        output y z
    """
    commit(tessera, Graph(text), 1, target=(57,))
    options = ["--optimizer", "momentum", "--batch", 1, "--steps", 1]
    tessera(*TRAIN.split(), *options)
    tessera(*TRAIN.replace("new.h5", "next.h5").replace("net.h5", "new.h5").split(), *options)
    verdict = both_accept(
        tessera, ["proof.h5", "--model", "new.pub.h5", "--new-model", "next.pub.h5"]
    )
    assert verdict.claim.state and not verdict.claim.base


@pytest.mark.slow
def test_what_hides(tessera):
    """A public base can have secret adapters, and each is renewed in its own way."""
    commit(tessera, ADAPTED, 2, target=(2,))
    tessera(*TRAIN.split(), "--optimizer", "sgd", "--batch", 1, "--steps", 1, "--budget", 2)
    hides = both_accept(tessera, VERIFY_TRAINING).hides
    assert {name for name in hides if not hides[name]} == {"model", "base"}

    commit(tessera, ADAPTED, 2, "--budget 1 --force")
    tessera("commit", "net.h5", "--renew", "--budget", 1)
    tessera(*PROVE.split())
    verdict = both_accept(tessera, VERIFY)
    assert verdict.hides == {"model": True, "base": True} and len(verdict.editions) == 4


def test_a_matrix_that_differs_between_samples_trains_only_one_at_a_time(tessera):
    """The rule of `linear` would add up its gradients over the batch."""
    text = """
        input x shape=1,3 scale=6 bits=8
        weight w shape=2,3 scale=12 bits=16 trainable=1
        mul p x w
        rescale h p scale=8 bits=16
        linear z x h
        output y z
    """
    commit(tessera, Graph(text), 2, target=(1, 2))
    tessera(*TRAIN.split(), "--optimizer", "momentum", "--no-hiding", "--steps", 1, "--batch", 1)
    both_accept(tessera, VERIFY_TRAINING)
    with h5py.File(tessera.directory / "proof.h5", "r+") as file:
        file.attrs["batch"] = 2
    assert "differs between samples" in both_refuse(tessera, VERIFY_TRAINING, REJECTED)
    train = (*TRAIN.split(), "--optimizer", "momentum", "--steps", 1, "--batch", 2, "--force")
    assert "differ from one sample to the next" in tessera(*train, status=2).stderr


def tunable_tokens(trained, **shape):
    model, lines = token_model(**{"layers": 1, "width": 4} | shape), []
    for line in model.text.splitlines():
        words = line.split()
        if words[:1] == ["weight"] and words[1].startswith(trained):
            line += " trainable=2"
        if words[:1] == ["attention"]:
            line += " gradient=14,26,12,24"
        if words[:1] == ["rescale"]:
            line = line.replace("bits=16", "bits=19 gradient=14,26")
        lines.append(line)
    return Model("\n".join(lines), model.stored)


@pytest.mark.parametrize(
    ("trained", "shape", "lengths", "options"),
    [
        (("wq", "wv"), {}, [(2, 2), (1, 1)], "--batch 3"),
        slow(("w", "embedding", "places", "head"), {"groups": 1}, [(2, 3), (3, 1)], "--batch 2"),
        slow(("wk",), {"heads": 1, "groups": 1, "layers": 2}, [(1, 1)], "--batch 1"),
        slow(("wv",), {}, [(3, 9)], "--batch 1 --segment-cells 900 --fork-cells 1500"),
        slow(
            ("wq", "wk", "wv"),
            {"heads": 1, "groups": 1, "head": 2, "width": 2, "most": 600},
            [(2, 513), (510, 2)],
            "--batch 2",
        ),
    ],
)
def test_lines_of_tokens(tessera, passed, trained, shape, lengths, options):
    """The last has two sheets, tiles with several blocks, and answers in two pieces."""
    tunable_tokens(trained, **shape).write(tessera.directory / "net.h5")
    rng = np.random.default_rng(0)
    lines = [
        {
            f"{key}_tokens": rng.integers(0, 19, n).tolist()
            for key, n in (("prompt", p), ("answer", a))
        }
        for p, a in lengths
    ]
    write_lines(tessera.directory / "x.jsonl", lines)
    tessera("commit", "net.h5", "--no-hiding")
    tessera("commit", "--model", "net.h5", "--data", "x.jsonl", "--budget", 1, "-o", "data.pub.h5")
    command = TRAIN.replace("x.h5 --labels y.npy", "x.jsonl --data data.pub.h5")
    tessera(*command.split(), "--steps", 1, "--optimizer", "sgd", "--no-hiding", *options.split())
    verdict = both_accept(tessera, [*VERIFY_TRAINING, "--data", "data.pub.h5"])
    assert verdict.claim.lines == sum(lengths, ())
    assert "attention" in passed and ("place" in passed) == ("places" in trained)
