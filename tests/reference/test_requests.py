"""Proofs of requests against the big-integer model, in sheets that cut them every way."""

import numpy as np
import pytest

import choices
from chat_models import read_lines, write_lines
from hub_models import expected, prepare
from integer_model import Model
from round_trip import import_model
from token_models import token_model

SETTINGS = [
    {},
    {"temperature": 1.3, "seed": 7},
    {"temperature": 0.8, "top_k": 5, "seed": "a text"},
    {"temperature": 2, "top_p": 0.75, "seed": -3},
    {"temperature": 1.5, "top_k": 9, "top_p": 0.9, "seed": 2**70},
]


def mixed_lines(lengths, answer_tokens, vocabulary=19):
    random = np.random.default_rng(len(lengths))
    return [
        {"id": f"r{n}", "prompt_tokens": random.integers(0, vocabulary, length).tolist()}
        | {"max_tokens": answer_tokens, "stop_tokens": [3] * (n % 2)}
        | SETTINGS[n % len(SETTINGS)]
        | ({"private": True, "salt": f"{n:02x}" * 32} if n % 3 == 2 else {})
        for n, length in enumerate(lengths)
    ]


def prove_lines(tessera, lines, *options, **how):
    """The answers of a proof that verifies against the lines."""
    write_lines(tessera.directory / "asked.jsonl", lines)
    tessera("prove", "net.h5", "--requests", "asked.jsonl", "-o", "p.h5", *options, **how)
    shown = tessera(
        "verify", "p.h5", "--model", "net.pub.h5", "--requests", "asked.jsonl", "--json"
    )
    assert [request["prompt_tokens"] for request in shown.json["requests"]] == [
        line["prompt_tokens"] for line in lines
    ]
    return [request["answer_tokens"] for request in shown.json["requests"]]


def commit(tessera, model, *options):
    model.write(tessera.directory / "net.h5")
    tessera("commit", "net.h5", *(options or ("--budget", 1)))
    return model


@pytest.mark.parametrize(
    ("lengths", "answer_tokens", "cells"),
    [
        ([1], 1, 2**27),
        ([5, 1, 17, 2, 9, 40, 38], 6, 2**27),
        ([3, 37, 1, 1, 20, 6], 5, 2**14),
        ([1, 2] * 10, 2, 2**27),
    ],
)
def test_answers_are_exact(tessera, backend, lengths, answer_tokens, cells):
    """The second reaches the model's limit, the third has sheets of 64, the last over 16 tiles."""
    model = commit(tessera, token_model(layers=1))
    lines = mixed_lines(lengths, answer_tokens)
    found = prove_lines(tessera, lines, "--segment-cells", cells, backend=backend)
    assert found == [choices.answer(model, line) for line in lines]


@pytest.mark.slow
def test_requests_go_on_through_tiles_and_sheets(tessera):
    """In sheets of 512, the second request starts off a tile's edge, and reaches a third sheet."""
    model = commit(tessera, token_model(layers=1, heads=1, groups=1, head=2, width=4, most=1000))
    lines = [
        {"prompt_tokens": line["prompt_tokens"], "max_tokens": 3}
        for line in mixed_lines([70, 705], 3)
    ]
    found = prove_lines(tessera, lines, "--segment-cells", 2**15)
    assert found == [choices.answer(model, line) for line in lines]


@pytest.mark.slow
def test_the_proof_is_the_same_on_any_ranks(tessera, contents):
    commit(tessera, token_model(layers=1), "--budget", 4, "--seed", 1)
    lines = mixed_lines([30, 29, 4, 12, 9], 3)
    proofs = []
    for ranks, fork_cells in [(1, 2**17), (3, 2**17), (1, 2**30), (2, 2**30)]:
        sizes = ("--segment-cells", 2**13, "--fork-cells", fork_cells, "--seed", 2, "--force")
        prove_lines(tessera, lines, *sizes, ranks=ranks)
        proofs.append(contents(tessera.directory / "p.h5"))
    assert proofs[0] == proofs[1] and proofs[2] == proofs[3]


def fixed_logits(logits, scale, bits):
    graph = f"""
        tokens t vocabulary={len(logits)} max=4000
        weight w shape={len(logits)} scale={scale} bits={bits}
        output logits w
    """
    return Model(graph, {"w": np.array(logits)})


@pytest.mark.parametrize(
    ("logits", "scale", "bits"),
    [
        ([0, 0], 0, 2),
        ([5, -8, 5, 5, 4, 7, 7], 1, 4),
        ([-(2**47), 2**47 - 1, 2**47 - 2**21, 2**47 - 2, 0], 20, 48),
        ([-(2**47), 2**47 - 1, 2**46, 0, -5], 48, 48),
    ],
)
def test_ties_and_extreme_logits_and_temperatures(tessera, logits, scale, bits):
    model = commit(tessera, fixed_logits(logits, scale, bits), "--no-hiding")
    settings = [
        {},
        {"temperature": 0.000001},
        {"temperature": 100, "top_k": 2, "top_p": 0.999999},
        {"temperature": 1, "top_k": 1},
        {"temperature": 1, "top_k": len(logits) - 1, "top_p": 0.000001},
        {"temperature": 1, "top_k": 1000, "top_p": 0.5},
    ]
    lines = [{"prompt_tokens": [0], "max_tokens": 8, "seed": 1} | own for own in settings]
    assert prove_lines(tessera, lines) == [choices.answer(model, line) for line in lines]


def test_a_model_that_gives_only_its_best_token_can_be_sampled(tessera):
    model = token_model(layers=1)
    ending = "argmax best logits axis=0\nreshape one best shape=\noutput next one integer=1"
    commit(tessera, Model(model.text.replace("output logits logits", ending), model.stored))
    lines = mixed_lines([4, 2], 3)
    assert prove_lines(tessera, lines) == [choices.answer(model, line) for line in lines]


def float_distribution(logits, temperature, top_k=None, top_p=1):
    order = np.argsort(-logits)[:top_k]
    weights = np.exp((logits[order] - logits.max()).astype(float) / temperature)
    weights[np.cumsum(weights) - weights >= top_p * weights.sum()] = 0
    shares = np.zeros(len(logits))
    shares[order] = weights / weights.sum()
    return shares


def chi_square_score(counts, shares):
    """In standard deviations, by Wilson and Hilferty's cube root. Rare tokens share one bin."""
    wanted = shares * counts.sum()
    common, rare = wanted >= 5, (wanted > 0) & (wanted < 5)
    bins = [*zip(counts[common], wanted[common], strict=True)]
    bins += [(counts[rare].sum(), wanted[rare].sum())] * int(rare.any())
    freedom = len(bins) - 1
    mean_square = sum((count - mean) ** 2 / mean for count, mean in bins) / freedom
    return (mean_square ** (1 / 3) - 1 + 2 / (9 * freedom)) / (2 / (9 * freedom)) ** 0.5


def test_sampled_tokens_follow_the_float_model(tessera, tmp_path):
    """Against transformers' logits. The same counts must fail at 1.5 times the temperature."""
    import_model(tmp_path, *prepare(tmp_path, "llama"))
    tokens, logits = expected("llama")
    settings = [{"temperature": 1}, {"temperature": 0.6, "top_k": 12}]
    settings.append({"temperature": 1.4, "top_k": 40, "top_p": 0.8})
    asked = {"prompt_tokens": tokens[0, :2].tolist(), "max_tokens": 1}
    lines = [asked | own | {"seed": seed} for own in settings for seed in range(2000)]
    write_lines(tmp_path / "asked.jsonl", lines)
    tessera("answer", "net.h5", "--requests", "asked.jsonl", "-o", "served.jsonl")
    served = read_lines(tmp_path / "served.jsonl")
    drawn = np.reshape([line["answer_tokens"] for line in served], (len(settings), -1))
    for own, found in zip(settings, drawn, strict=True):
        counts = np.bincount(found, minlength=logits.shape[-1])
        shares = float_distribution(logits[0, 1], **own)
        assert not counts[shares == 0].any()
        assert chi_square_score(counts, shares) < 3
        hotter = own | {"temperature": 1.5 * own["temperature"]}
        assert chi_square_score(counts, float_distribution(logits[0, 1], **hotter)) > 3
    tessera("commit", "net.h5", "--budget", 1)
    assert prove_lines(tessera, served[::2000]) == [
        line["answer_tokens"] for line in served[::2000]
    ]
