"""`tessera answer`: requests in, the same lines with their answers out."""

import json
import re
import stat

import numpy as np
import pytest

from integer_model import Model
from small_models import write_perceptron
from token_models import token_model

MODEL = token_model(most=90)
RANDOM = np.random.default_rng(2)
WORDS = ("answer", "net.h5", "--requests", "asked.jsonl")


def write(tessera, requests, model=MODEL):
    model.write(tessera.directory / "net.h5")
    lines = "".join(json.dumps(request) + "\n" for request in requests)
    (tessera.directory / "asked.jsonl").write_text(lines)


def answer(tessera, requests, *words, **options):
    write(tessera, requests)
    tessera(*WORDS, "-o", "served.jsonl", *words, **options)
    return list(map(json.loads, (tessera.directory / "served.jsonl").read_text().splitlines()))


def asked(length, **settings):
    return {"prompt_tokens": RANDOM.integers(19, size=length).tolist(), **settings}


def best_tokens(line):
    tokens = line["prompt_tokens"] + line["answer_tokens"][:-1]
    logits = MODEL.forward_tokens(tokens)["logits"].ints
    return np.argmax(logits[len(line["prompt_tokens"]) - 1 :], 1).tolist()


def test_answers_are_greedy_and_end_at_a_stop_or_a_limit(tessera, backend):
    requests = [asked(1, max_tokens=1), asked(70, max_tokens=5), asked(87), asked(90)]
    requests += [asked(length, stop_tokens=[*range(6)], max_tokens=12) for length in range(1, 9)]
    served = answer(tessera, requests, backend=backend)
    assert [len(line["answer_tokens"]) for line in served[:4]] == [1, 5, 4, 1]
    for request, line in zip(requests, served, strict=True):
        assert line.items() >= request.items()
        assert line["answer_tokens"] == best_tokens(line)
    stopped = [line["answer_tokens"] for line in served[4:]]
    assert len(set(map(len, stopped))) > 1
    for *before, last in stopped:
        assert min(before, default=6) >= 6 and (last < 6 or len(before) == 11)


def test_an_answer_depends_on_neither_its_company_nor_the_ranks(tessera, backend):
    """There are more requests than seats, so later ones use the cache that others have left."""
    requests = [asked(1 + i % 23, id=f"r{i}", max_tokens=1 + i % 7) for i in range(150)]
    for request in requests[::3]:
        request |= {"temperature": 1.5, "top_k": 9, "seed": request["id"]}
    served = answer(tessera, requests, backend=backend)
    assert answer(tessera, requests[::-1], ranks=3, backend=backend) == served[::-1]
    assert answer(tessera, requests[-3:-2], ranks=2) == served[-3:-2]
    assert all(line["answer_tokens"] == best_tokens(line) for line in served[-20::3])
    assert any(line["answer_tokens"] != best_tokens(line) for line in served[:15:3])


def test_only_missing_answers_are_found(tessera):
    requests = [asked(3, answer_tokens=[1, 2], max_tokens=2), asked(4, max_tokens=5)]
    write(tessera, requests)
    summary = tessera(*WORDS, "-o", "served.jsonl", "--json").json
    counts = [summary[key] for key in ("requests", "answered", "prompt_tokens", "answer_tokens")]
    assert counts == [2, 1, 4, 5]
    served = answer(tessera, requests)
    assert served[0]["answer_tokens"] == [1, 2]
    assert answer(tessera, served) == served


def test_each_private_request_gets_a_fresh_salt_unless_it_has_one(tessera):
    private = asked(3, private=True, max_tokens=1)
    requests = [private, private, private | {"salt": "ab" * 32}, asked(3, max_tokens=1)]
    first, second = answer(tessera, requests), answer(tessera, requests, ranks=2)
    salts = {line["salt"] for line in first[:2] + second[:2]}
    assert len(salts) == 4 and all(re.fullmatch("[0-9a-f]{64}", salt) for salt in salts)
    assert first[2]["salt"] == "ab" * 32 and "salt" not in first[3]
    assert stat.S_IMODE((tessera.directory / "served.jsonl").stat().st_mode) == 0o600


@pytest.mark.parametrize("ranks", [1, 2])
def test_an_overflow_names_the_request_and_keeps_the_old_result(tessera, backend, ranks):
    model = Model(MODEL.text.replace("bits=12", "bits=24"), MODEL.stored)
    model.stored["embedding"] = model.stored["embedding"].copy()
    model.stored["embedding"][18] = 2**22
    prompts = {"fine": [1, 2], "loud": [1, 2, 18, 3]}
    requests = [{"id": id, "prompt_tokens": prompts[id], "max_tokens": 1} for id in prompts]
    write(tessera, requests, model)
    (tessera.directory / "served.jsonl").write_text("earlier")
    refusal = tessera(*WORDS, "-o", "served.jsonl", status=2, ranks=ranks, backend=backend)
    assert 'node "qr0", request "loud", token 2: a value is past its width' in refusal.stderr
    assert (tessera.directory / "served.jsonl").read_text() == "earlier"


def test_the_result_replaces_no_input_and_no_key(tessera):
    write(tessera, [asked(2, max_tokens=1)])
    tessera("commit", "net.h5", "--budget", 4)
    for name in ("asked.jsonl", "net.h5", "net.key.h5"):
        before = (tessera.directory / name).read_bytes()
        assert name in tessera(*WORDS, "-o", name, status=2).stderr
        assert (tessera.directory / name).read_bytes() == before
    assert "nowhere" in tessera(*WORDS, "-o", "nowhere/served.jsonl", status=2).stderr


def test_a_model_without_tokens_is_refused(tessera):
    write(tessera, [asked(2)])
    write_perceptron(tessera.directory)
    assert "language model" in tessera(*WORDS, "-o", "served.jsonl", status=2).stderr


@pytest.mark.slow
def test_the_benchmark_checks_its_answer(tessera, backend):
    result = tessera("bench", "answer-gpt2", "--size", 2, "--runs", 1, "--json", backend=backend)
    assert result.json["checked"] and result.json["answer_tokens_per_s"] > 0
