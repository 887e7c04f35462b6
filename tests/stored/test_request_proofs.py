"""Both verifiers accept proofs of requests, and reject any other request or answer."""

import json
import random
from functools import partial

import corruptions
import h5py
import numpy as np
import pytest
from both import REJECTED, UNUSABLE, both_accept, both_refuse, copy_case, refuse_each
from fresh_cases import ASKED, write_lines
from proving import VERIFY, slow

from integer_model import Model
from token_models import token_model

WITH_LINES = ["--requests", "asked.jsonl"]
MANNERS = [
    {},
    {"temperature": 1.3, "seed": 7},
    {"temperature": 1.3, "top_k": 5, "seed": "a text"},
    {"temperature": 1.3, "top_p": 0.75, "seed": -3},
]


def small_model(**shape):
    return token_model(**{"layers": 1, "heads": 2, "groups": 1, "width": 4} | shape)


def lines_of(lengths, answer, manners=({},), vocabulary=19):
    rng = np.random.default_rng(0)
    return [
        {"prompt_tokens": rng.integers(0, vocabulary, length).tolist(), "max_tokens": answer}
        | manners[n % len(manners)]
        for n, length in enumerate(lengths)
    ]


def prove(tessera, model, lines, options="", within=()):
    model.write(tessera.directory / "net.h5")
    write_lines(tessera.directory / "asked.jsonl", lines)
    tessera("commit", "net.h5", "--no-hiding", "--force")
    tessera("prove", "net.h5", *WITH_LINES, "-o", "proof.h5", *options.split(), *within)
    return both_accept(tessera, [*VERIFY, *WITH_LINES, *within])


def test_requests_that_cross_sheets_groups_and_strands(tessera):
    lines = lines_of([3, 18, 1, 14, 38, 2], 3)
    verdict = prove(tessera, small_model(), lines, "--segment-cells 2000 --fork-cells 2000")
    tables = [each for each in verdict.proof.circuit.publics if each.shape == (90,)]
    assert len(tables) > 2


@pytest.mark.slow
def test_every_manner_of_choosing_in_several_segments(tessera):
    lines = lines_of([2, 1, 3, 1, 2, 4], 3, MANNERS)
    for n in (0, 3):
        lines[n] |= {"private": True, "salt": "07" * 32}
    assert prove(tessera, small_model(), lines, "--segment-cells 4000").proof.segments > 1


@pytest.mark.slow
def test_more_requests_in_a_sheet_than_one_join_takes(tessera):
    prove(tessera, small_model(), lines_of([1, 2] * 10, 1))


@pytest.mark.slow
def test_a_request_that_starts_off_the_edge_of_a_tile(tessera):
    """Its keys in the first sheet of 512 are cut into blocks of 256 and 186."""
    model = small_model(heads=1, head=2, width=2, most=600)
    prove(tessera, model, lines_of([70, 460], 1), "--segment-cells 16384")


@pytest.mark.parametrize(
    ("logits", "scale", "bits", "manner"),
    [
        ([1, 1], 0, 2, {}),
        slow([1, 0], 0, 2, {"temperature": 100, "top_k": 1, "seed": 1}),
        slow([-(2**47), 2**47 - 1, 2**46], 48, 48, {"temperature": 1e-6, "top_p": 0.5, "seed": 1}),
    ],
)
def test_logits_that_are_a_weight(tessera, logits, scale, bits, manner):
    text = f"""
        tokens t vocabulary={len(logits)} max=9
        weight w shape={len(logits)} scale={scale} bits={bits}
        output logits w
    """
    prove(tessera, Model(text, {"w": np.array(logits)}), lines_of([2], 3, [manner], 2))


def test_nodes_after_the_logits_are_left_out(tessera):
    model = small_model()
    ending = """attention late q0 k0 v0 exp shift=8 bits=13
        add unused late late
        argmax best logits axis=0
        reshape token best shape=
        output token token integer=1"""
    text = model.text.replace("output logits logits", ending)
    prove(tessera, Model(text, model.stored), lines_of([2, 3], 2))


def test_slack_needs_the_readers_leave(tessera):
    lines = [{"prompt_tokens": [1, 2], "answer_tokens": [3, 4], "max_tokens": 2}]
    verdict = prove(tessera, small_model(), lines, within=["--within", "20.5"])
    assert verdict.claim.served.within == 20_500_000
    both_accept(tessera, [*VERIFY, "--within", "21"])
    for words in ([], ["--within", "20.499999"]):
        assert "slack" in both_refuse(tessera, [*VERIFY, *words], REJECTED)
    set_within = partial(corruptions.set_attribute, holder="requests", name="within_millionths")
    edits = {value: partial(set_within, value=value) for value in (0, 20_499_999, -1, None)}
    refuse_each(tessera, [*VERIFY, "--within", "21"], "proof.h5", edits, REJECTED)


def rewriting(change):
    def edit(file):
        attributes, text = dict(file["requests"].attrs), file["requests"][...].tobytes()
        changed = np.frombuffer(change(text), np.uint8)
        assert changed.tobytes() != text
        corruptions.replace(file, "requests", lambda _: changed)
        file["requests"].attrs.update(attributes)

    return edit


def setting(number, key, change):
    def change_line(text):
        lines = text.split(b"\n")
        old = json.loads(lines[number])[key]
        spelled = (json.dumps({key: x}, separators=",:")[1:-1].encode() for x in (old, change(old)))
        lines[number] = lines[number].replace(*spelled)
        return b"\n".join(lines)

    return rewriting(change_line)


def another_token(tokens):
    return [(tokens[0] + 1) % 7, *tokens[1:]]


@pytest.mark.slow
def test_every_part_of_a_request_is_bound(tessera):
    """Most of these leave a request that is well formed, and some one that has the same answer."""
    changes = [
        (0, "id", str.upper),
        (0, "prompt_tokens", another_token),
        (0, "answer_tokens", another_token),
        (0, "top_k", lambda _: 3),
        (1, "seal", lambda seal: seal[::-1]),
        (1, "tags", lambda tags: [tags[0] ^ 1, *tags[1:]]),
        (1, "prompt_length", lambda _: 1),
        (2, "stop_tokens", lambda stops: stops[::-1]),
        (2, "temperature", lambda _: 0.700001),
        (2, "top_p", lambda _: 0.900001),
        (2, "seed", lambda _: "43"),
    ]
    edits = {f"{n} {key}": setting(n, key, change) for n, key, change in changes}
    edits["reordered"] = rewriting(lambda text: b"".join(text.splitlines(True)[::-1]))
    edits["nonce"] = lambda file: corruptions.replace(file, "nonce", np.invert)
    refuse_each(tessera, copy_case("requests", tessera), "proof.h5", edits, REJECTED)


def test_a_request_that_breaks_a_rule_is_rejected_before_the_proof_is_read(tessera):
    changes = [
        (0, "id", lambda _: "secret"),
        (0, "id", lambda _: "x" * 1025),
        (0, "id", lambda _: "\0"),
        (0, "prompt_tokens", lambda _: []),
        (0, "prompt_tokens", lambda _: [19, 1]),
        (0, "prompt_tokens", lambda _: [1] * 8),
        (0, "answer_tokens", lambda tokens: tokens[:1]),
        (0, "answer_tokens", lambda tokens: [tokens[0], -1]),
        (0, "max_tokens", lambda _: 1),
        (0, "max_tokens", lambda _: 3),
        (0, "stop_tokens", lambda _: list(range(19))),
        (0, "temperature", lambda _: 1),
        (1, "tags", lambda tags: [tags[0] + 2**37, *tags[1:]]),
        (1, "tags", lambda tags: tags[1:]),
        (1, "seal", str.upper),
        (2, "temperature", lambda _: 100.000001),
        (2, "top_p", lambda _: 0),
        (2, "top_k", lambda _: 2**31),
        (2, "seed", int),
    ]
    edits = {f"{i} {key}": setting(n, key, change) for i, (n, key, change) in enumerate(changes)}
    for old, new in [
        (b"0.7", b"0.70"),
        (b'"top_p":1}', b'"top_p":1,"seed":""}'),
        (b'"top_k":0', b'"top_k":-0'),
        (b'"top_k":0', b'"top_k":0,"top_k":0'),
        (b"\\u0009", b"\\t"),
        ("é".encode(), b"\\u00e9"),
        ("é".encode(), b"\xe9"),
        ("é".encode(), b"\xed\xa0\x80"),
        (b"\n", b"\r\n"),
        (b"\n", b"\n\n"),
    ]:
        edits[new] = rewriting(lambda text, old=old, new=new: text.replace(old, new, 1))
    edits["unended"] = rewriting(lambda text: text[:-1])
    words = copy_case("requests", tessera)
    reasons = refuse_each(tessera, words, "proof.h5", edits, REJECTED)
    assert all(reason.startswith("the proof's file") for reason in reasons)


@pytest.mark.slow
def test_everything_around_the_requests(tessera):
    words = copy_case("requests", tessera)
    with h5py.File(tessera.directory / "proof.h5") as file:
        edits = corruptions.of_datasets(file, random.Random(0)) | corruptions.of_attributes(file)
    new = ("requests", "nonce", "data", "/@samples", "/@batch")
    edits = {label: edit for label, edit in edits.items() if label.startswith(new)}
    edits["a prompt"] = lambda file: file.attrs.create("prompt", 2)
    edits["an output"] = lambda file: file.create_dataset("outputs/tokens", data=[[1], [1], [1]])
    refuse_each(tessera, [*words, "--within", "1"], "proof.h5", edits)


def test_a_readers_lines(tessera):
    words = [*copy_case("requests", tessera), *WITH_LINES]
    greedy, secret, sampled = ASKED
    loose = {key: value for key, value in sampled.items() if key != "id"}
    loose |= {"temperature": 0.7000004, "seed": 42, "stop_tokens": [7, 18, 7]}
    write_lines(tessera.directory / "asked.jsonl", [loose, secret | {"top_k": -1}])
    both_accept(tessera, words)
    for status, lines in [
        (REJECTED, [loose, loose]),
        (REJECTED, [loose | {"temperature": 0.7000005}]),
        (REJECTED, [loose | {"seed": "042"}]),
        (REJECTED, [greedy | {"id": "other"}]),
        (REJECTED, [greedy | {"max_tokens": None}]),
        (REJECTED, [greedy | {"stop_tokens": [0]}]),
        (REJECTED, [greedy | {"answer_tokens": [0, 0]}]),
        (REJECTED, [greedy | {"private": True, "salt": secret["salt"]}]),
        (REJECTED, [secret | {"salt": "5b" * 32}]),
        (REJECTED, [secret | {"prompt_tokens": [5, 1]}]),
        (REJECTED, [secret | {"prompt_tokens": [5]}]),
        (REJECTED, [{"id": "secret", "prompt_tokens": [5, 0], "max_tokens": 2}]),
        (UNUSABLE, [greedy | {"presence_penalty": 1}]),
        (UNUSABLE, [greedy | {"top_k": 3}]),
        (UNUSABLE, [greedy | {"salt": secret["salt"]}]),
        (UNUSABLE, [sampled | {"seed": None}]),
        (UNUSABLE, [secret | {"prompt_tokens": [5 + 2**37, 0]}]),
        (UNUSABLE, [greedy, greedy]),
        (UNUSABLE, []),
    ]:
        write_lines(tessera.directory / "asked.jsonl", lines)
        assert both_refuse(tessera, words, status), lines
