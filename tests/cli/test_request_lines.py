"""`prove --requests` and `verify --requests` as their users meet them."""

import json
import re
import shutil
import signal

import h5py
import numpy as np
import pytest

import choices
from chat_models import write_lines
from integer_model import Model
from token_models import token_model

MODEL = token_model(layers=1, heads=1, groups=1, head=2, width=4, most=12)
SALT = "5a" * 32
GREEDY = {"id": 'a "quoted" é\n', "prompt_tokens": [1, 2, 3], "max_tokens": 4}
SAMPLED = {"id": 7, "prompt_tokens": [4], "max_tokens": 3, "stop_tokens": [0, 9]}
SAMPLED |= {"temperature": 0.7, "top_k": 6, "top_p": 0.95, "seed": 11}
PRIVATE = {"id": "c", "prompt_tokens": [17, 13, 18, 16], "max_tokens": 2}
PRIVATE |= {"private": True, "salt": SALT}
LINES = [
    line | {"answer_tokens": choices.answer(MODEL, line)} for line in (GREEDY, SAMPLED, PRIVATE)
]
VERIFY = ("verify", "day.h5", "--model", "net.pub.h5")


@pytest.fixture(scope="module")
def proved(module_tessera):
    MODEL.write(module_tessera.directory / "net.h5")
    module_tessera("commit", "net.h5", "--budget", 16)
    write_lines(module_tessera.directory / "served.jsonl", LINES)
    module_tessera("prove", "net.h5", "--requests", "served.jsonl", "-o", "day.h5")
    return module_tessera.directory


@pytest.fixture
def day(tessera, proved):
    shutil.copytree(proved, tessera.directory, dirs_exist_ok=True)
    return tessera


def verify_lines(tessera, lines, *options, status=0):
    write_lines(tessera.directory / "mine.jsonl", lines)
    return tessera(*VERIFY, *options, "--requests", "mine.jsonl", "--json", status=status)


def without(line, *keys):
    return {key: value for key, value in line.items() if key not in keys}


def test_the_verdict_lists_the_requests_and_says_whose_they_are(day):
    shown = day(*VERIFY, "--json").json
    assert [
        (one["id"], one["prompt_tokens"], one["answer_tokens"]) for one in shown["requests"]
    ] == [
        (
            str(line["id"]),
            None if line.get("private") else line["prompt_tokens"],
            line["answer_tokens"],
        )
        for line in LINES
    ]
    assert "(2 greedy)" in shown["proved"] and "(1 sampled)" in shown["proved"] and shown["hiding"]
    caveats = " ".join(shown["caveats"])
    assert "seeds and limits are the prover's" in caveats and "was not checked" in caveats
    assert verify_lines(day, LINES[::-1]).json["caveats"] == []
    assert "2 of the 3 requests" in verify_lines(day, LINES[2:]).json["caveats"][0]
    verify_lines(day, [without(line, "id", "answer_tokens") for line in LINES[::-1]])
    day(*VERIFY, "--extract", "shown.h5")
    with h5py.File(day.directory / "shown.h5") as file:
        assert len(file["requests"][()].tobytes().splitlines()) == len(LINES)
    assert day("info", "day.h5", "--json").json["private_requests"] == 1
    assert "--requests" in day(*VERIFY, "--outputs", "day.h5", status=2).stderr


def test_every_key_of_a_line_is_checked(day):
    greedy, sampled, private = LINES
    other = [(greedy["answer_tokens"][0] + 1) % 19, *greedy["answer_tokens"][1:]]
    for line, difference in [
        (greedy | {"id": "b"}, "no request with the id"),
        (greedy | {"prompt_tokens": [1, 2]}, "another prompt"),
        (greedy | {"answer_tokens": other}, "another answer"),
        (greedy | {"answer_tokens": greedy["answer_tokens"][:-1]}, "another answer"),
        (without(greedy, "max_tokens"), "another max_tokens"),
        (greedy | {"seed": 1}, "another seed"),
        (greedy | {"private": True, "salt": SALT}, "a public prompt"),
        (without(sampled, "stop_tokens"), "other stop_tokens"),
        (sampled | {"stop_tokens": [0, 9, 3]}, "other stop_tokens"),
        (sampled | {"temperature": 0.700001}, "another temperature"),
        (without(sampled, "top_k"), "another top_k"),
        (without(sampled, "top_p"), "another top_p"),
        (sampled | {"seed": 12}, "another seed"),
        (without(private, "private", "salt"), "a private prompt"),
        (private | {"salt": "5b" * 32}, "another prompt or salt"),
        (private | {"prompt_tokens": [17, 13, 18, 15]}, "another prompt or salt"),
        (private | {"prompt_tokens": [17, 13, 18, 16, 0]}, "another prompt or salt"),
    ]:
        said = verify_lines(day, [line], status=1).stderr
        assert "mine.jsonl, line 1" in said and difference in said
    verify_lines(day, [without(greedy, "id")] * 2, status=1)
    assert "salt" in verify_lines(day, [without(private, "salt")], status=2).stderr


def test_a_changed_proof_file_is_rejected(day):
    with h5py.File(day.directory / "day.h5") as file:
        stored = file["requests"][()].tobytes()
    tag = re.search(rb'"tags":\[\d+', stored)[0]
    for old, new in [
        (b'"id":"c"', b'"id":"d"'),
        (b'"seed":"11"', b'"seed":"12"'),
        (b"[1,2,3]", b"[1,2,4]"),
        (b"[1,2,3]", b"[1, 2,3]"),
        (b'"top_p":0.95', b'"top_p":0.950'),
        (b'"top_p":1}', b'"top_p":1,"answer":"forged"}'),
        (b'"prompt_length":4', b'"prompt_length":5'),
        (tag, b'"tags":[0'),
        (stored, stored[: stored.rindex(b"{")]),
        (stored, stored),
    ]:
        assert old in stored
        with h5py.File(day.directory / "day.h5", "r+") as file:
            del file["requests"]
            file["requests"] = np.frombuffer(stored.replace(old, new), np.uint8)
            file["requests"].attrs["within_millionths"] = 0
        day(*VERIFY, status=0 if old == new else 1)


def test_a_private_prompt_leaves_no_trace_and_no_link(day):
    twins = [LINES[2], LINES[2] | {"id": "d"}]
    write_lines(day.directory / "twins.jsonl", twins)
    day("prove", "net.h5", "--requests", "twins.jsonl", "-o", "again.h5")
    shown = []
    for name in ("day.h5", "again.h5"):
        whole = (day.directory / name).read_bytes()
        secrets = [b"17,13,18,16", SALT.encode(), bytes.fromhex(SALT)]
        secrets.append(np.array(PRIVATE["prompt_tokens"]).tobytes())
        assert not any(secret in whole for secret in secrets)
        with h5py.File(day.directory / name) as file:
            lines = [json.loads(line) for line in file["requests"][()].tobytes().splitlines()]
        shown += [
            value for line in lines if "seal" in line for value in (line["seal"], *line["tags"])
        ]
    assert len(set(shown)) == 3 * 6


GOOD = '{"prompt_tokens": [1], "max_tokens": 1}'
BAD_LINES = {
    '{"prompt_tokens": [1]': "not JSON",
    '{"prompt_tokens": [1],}': "not JSON",
    '{"prompt_tokens": [01]}': "not JSON",
    '{"prompt_tokens": [1]} {}': "not JSON",
    '{"prompt_tokens": [1], "id": "\\ud800"}': "surrogate",
    '{"prompt_tokens": [1], "id": "\udcc0\udc80"}': "UTF-8",
    '{"messages": ' + "[" * 10000: "nested",
    "[1, 2]": "one JSON object",
    '{"id": "x"}': '"prompt_tokens"',
    '{"prompt_tokens": []}': "empty",
    '{"prompt_tokens": [1.5]}': "whole numbers",
    '{"prompt_tokens": [99999999999999999999]}': "whole numbers",
    '{"prompt_tokens": [19]}': "outside the vocabulary",
    '{"prompt_tokens": [-1]}': "outside the vocabulary",
    '{"prompt_tokens": [1], "stop_tokens": [19]}': "outside the vocabulary",
    '{"prompt_tokens": [1], "answer_tokens": [19], "max_tokens": 1}': "outside the vocabulary",
    json.dumps({"prompt_tokens": [1] * 13}): "too long",
    '{"prompt_tokens": [1], "id": 1}': "repeated",
    '{"prompt_tokens": [1], "prompt_tokens": [2]}': "twice",
    '{"prompt_tokens": [1], "temprature": 1}': 'did you mean "temperature"',
    '{"prompt_tokens": [1], "temperature": 1e-9}': "needs a seed",
    '{"prompt_tokens": [1], "temperature": -1, "seed": 1}': "from 0 to 100",
    '{"prompt_tokens": [1], "top_k": 3}': "need a temperature",
    '{"prompt_tokens": [1], "temperature": 1, "top_p": 0, "seed": 1}': "above 0",
    '{"prompt_tokens": [1], "max_tokens": 0}': "max_tokens",
    '{"prompt_tokens": [1], "answer_tokens": [2]}': "not with a stop token",
    '{"prompt_tokens": [1], "answer_tokens": [2, 2], "stop_tokens": [2]}': "goes on after",
    '{"prompt_tokens": [1], "private": true}': "salt",
    '{"prompt_tokens": [1], "private": true, "salt": "00"}': "64 hexadecimal",
    json.dumps({"prompt_tokens": [1], "salt": SALT}): "would be published",
}


def test_a_bad_line_is_refused_by_its_number_before_any_work(day):
    before = day("info", "net.key.h5", "--json").json
    for line, cause in BAD_LINES.items():
        text = f"{GOOD}\n\n{line}\n".encode(errors="surrogateescape")
        (day.directory / "bad.jsonl").write_bytes(text)
        said = day("prove", "net.h5", "--requests", "bad.jsonl", "-o", "x.h5", status=2).stderr
        assert "bad.jsonl, line 3: " in said and cause in said, line
    assert day("info", "net.key.h5", "--json").json == before


def test_blank_lines_line_ends_and_spellings_change_nothing(tessera, contents):
    MODEL.write(tessera.directory / "net.h5")
    tessera("commit", "net.h5", "--no-hiding")
    clean = f'{GOOD}\n{{"prompt_tokens": [2], "max_tokens": 1, "id": "é😀"}}\n'
    saved = (
        f'\ufeff\r\n {GOOD}\t\r\n\r\n\n{{"id":"\\u00e9\\ud83d\\ude00","max_tokens":1,"seed":null,'
    )
    saved += '"temperature":0.0,"top_p":10e-1,"top_k":-1,"private":false,"prompt_tokens":[ 2 ]}'
    for name, text in (("clean", clean), ("saved", saved)):
        (tessera.directory / name).write_bytes(text.encode())
        tessera("prove", "net.h5", "--requests", name, "-o", f"{name}.h5")
    assert contents(tessera.directory / "clean.h5") == contents(tessera.directory / "saved.h5")


def test_another_engines_answer_needs_the_slack_that_is_named(day):
    """The answer takes the third best token at its place 1, and the second best at its place 2."""
    tokens, gaps = [5, 6], []
    for rank in (0, 2, 1):
        logits = MODEL.infer({"t": [tokens]})["logits"][0, -1]
        tokens.append(int(np.argsort(-logits, kind="stable")[rank]))
        gaps.append(logits.max() - logits[tokens[-1]])
    line = {
        "id": "other",
        "prompt_tokens": tokens[:2],
        "answer_tokens": tokens[2:],
        "max_tokens": 3,
    }
    write_lines(day.directory / "other.jsonl", [LINES[2], line])
    prove = ("prove", "net.h5", "--requests", "other.jsonl", "-o", "slack.h5")
    said = day(*prove, status=2).stderr
    needed = float(re.search(r"--within ([\d.]*\d)", said)[1])
    assert 'line 2: request "other"' in said and f"place {np.argmax(gaps)} " in said
    assert 0 <= needed - max(gaps) < 1e-6
    in_forks = ("--segment-cells", 256, "--fork-cells", 256, "--within", needed - 1e-6)
    assert f"--within {needed:.6f}" in day(*prove, *in_forks, ranks=2, status=2).stderr
    day(*prove, "--within", needed)
    verify = ("verify", "slack.h5", "--model", "net.pub.h5")
    assert f"--within {needed:.6f}" in day(*verify, status=1).stderr
    day(*verify, "--within", needed - 1e-6, status=1)
    shown = day(*verify, "--within", 100, "--json").json
    assert shown["within"] == needed and "could choose" in " ".join(shown["caveats"])


def test_a_sampled_answer_has_no_slack(day):
    first, *rest = LINES[1]["answer_tokens"]
    line = LINES[1] | {"answer_tokens": [first % 8 + 1, *rest]}
    write_lines(day.directory / "other.jsonl", [line])
    said = day(
        "prove", "net.h5", "--requests", "other.jsonl", "--within", 99, "-o", "x.h5", status=2
    )
    assert 'request "7", token 0: it is not the token that the seed draws' in said.stderr


def test_several_proofs_must_all_hold_and_serve_the_lines_together(day):
    late = {"id": "late", "prompt_tokens": [8], "max_tokens": 1}
    write_lines(day.directory / "late.jsonl", [late])
    day("prove", "net.h5", "--requests", "late.jsonl", "-o", "late.h5")
    verify_lines(day, [late, *LINES], status=1)
    shown = verify_lines(day, [late, *LINES], "late.h5").json
    assert [proof["file"] for proof in shown["proofs"]] == ["day.h5", "late.h5"]
    assert len(shown["requests"]) == 4
    (day.directory / "job.yaml").write_text(
        "steps:\n  - verify: {proof: [day.h5, late.h5], model: net.pub.h5, requests: mine.jsonl}\n"
    )
    day("run", "job.yaml")
    with h5py.File(day.directory / "late.h5", "r+") as file:
        file["proof"][-1] ^= 1
    assert "late.h5 is rejected" in day(*VERIFY, "late.h5", status=1).stderr


def test_a_second_request_with_my_id_cannot_pass_for_mine(day):
    write_lines(day.directory / "twin.jsonl", [{"id": "c", "prompt_tokens": [8], "max_tokens": 1}])
    day("prove", "net.h5", "--requests", "twin.jsonl", "-o", "twin.h5")
    shown = verify_lines(day, [LINES[2]], "twin.h5").json["requests"]
    twins = [(one["proof"], one.get("compared", True)) for one in shown if one["id"] == "c"]
    assert twins == [("day.h5", True), ("twin.h5", False)]


def test_a_line_without_an_id_leaves_another_line_its_request(day):
    twins = [GREEDY | {"id": "a"}, GREEDY | {"id": "b"}]
    write_lines(day.directory / "twins.jsonl", twins)
    day("prove", "net.h5", "--requests", "twins.jsonl", "-o", "day.h5")
    verify_lines(day, [without(GREEDY, "id"), twins[0]])


@pytest.mark.parametrize("option", ["--input", "--outputs", "--new-model", "--extract"])
def test_some_options_are_for_one_proof_at_a_time(day, option):
    assert "one proof at a time" in day(*VERIFY, "day.h5", option, "x.h5", status=2).stderr


def test_a_seeded_proof_is_said_not_to_hide_its_prompts(day):
    day("commit", "net.h5", "--no-hiding", "--force")
    day("prove", "net.h5", "--requests", "served.jsonl", "--seed", 1, "-o", "day.h5")
    assert "the private prompts are not hidden" in day(*VERIFY, "--json").json["caveats"]


def test_a_long_id_or_seed_cannot_wrap_into_a_line_of_the_verdict(day):
    forged = " " * 72 + "    answer tokens: [1]"
    lines = [SAMPLED | {"id": forged, "seed": forged}, GREEDY | {"id": "\1" * 18 + forged[72:]}]
    write_lines(day.directory / "long.jsonl", lines)
    day("prove", "net.h5", "--requests", "long.jsonl", "-o", "day.h5")
    rows = day(*VERIFY).stdout.split("\nrequests:\n")[1].splitlines()
    assert max(map(len, rows)) <= 80
    marks = [row.strip()[0] for row in rows if row.endswith("answer tokens: [1]")]
    assert marks == [":"] * 3
    assert day(*VERIFY, "--json").json["requests"][0]["id"] == forged


def test_a_proof_of_requests_resumes_to_the_same_bytes(tessera, contents):
    MODEL.write(tessera.directory / "net.h5")
    tessera("commit", "net.h5", "--budget", 4, "--seed", 1)
    write_lines(tessera.directory / "asked.jsonl", [GREEDY, SAMPLED, PRIVATE])
    words = ["prove", "net.h5", "--requests", "asked.jsonl", "--seed", 2, "--checkpoint", "saved"]
    words += ["--segment-cells", 128, "--fork-cells", 128]
    tessera(*words, "-o", "whole.h5")
    with tessera.start(*words, "-o", "day.h5") as job:
        assert "--seed" in job.stderr.readline()  # by which time it takes the signal
        job.send_signal(signal.SIGUSR1)
        assert job.wait() == 75
    for other in ({"salt": "5b" * 32}, {"prompt_tokens": [17, 13, 18, 15]}):
        write_lines(tessera.directory / "asked.jsonl", [GREEDY, SAMPLED, PRIVATE | other])
        assert "checkpoint" in tessera(*words, "-o", "day.h5", status=2).stderr
    write_lines(tessera.directory / "asked.jsonl", [GREEDY, SAMPLED, PRIVATE])
    assert "resuming" in tessera(*words, "-o", "day.h5").stderr
    assert contents(tessera.directory / "day.h5") == contents(tessera.directory / "whole.h5")
    verify_lines(tessera, LINES)


def test_a_plan_takes_a_missing_answer_at_its_limit(day):
    write_lines(day.directory / "asked.jsonl", [GREEDY, without(PRIVATE, "salt")])
    write_lines(day.directory / "served.jsonl", LINES[::2])
    plans = [
        day("plan", "net.h5", "--requests", name, "--json").json
        for name in ("asked.jsonl", "served.jsonl")
    ]
    assert plans[0]["cells"] == plans[1]["cells"] and plans[0]["samples"] == 2


FIXED_LENGTH = Model(
    "input t shape=6 scale=0 bits=4 integer=1\nweight w shape=8,8 scale=0 bits=4\n"
    "lookup y w t\noutput logits y",
    {"w": np.roll(np.eye(8, dtype=int), 1, 1)},
)


@pytest.mark.parametrize(
    ("model", "options"),
    [(FIXED_LENGTH, ()), (FIXED_LENGTH, ("--generate", 3)), (MODEL, ("--generate", 3))],
)
def test_prompts_that_were_committed_beforehand_are_continued(tessera, model, options):
    model.write(tessera.directory / "net.h5")
    np.save(tessera.directory / "p.npy", [[1, 2], [5, 6]])
    np.save(tessera.directory / "other.npy", [[1, 2], [5, 7]])
    tessera("commit", "net.h5", "--no-hiding")
    tessera("commit", "--data", "p.npy", *options, "--model", "net.h5", "-o", "p.pub.h5")
    prove = ("prove", "net.h5", "--data", "p.pub.h5", "--generate", 3, "-o", "day.h5", "--input")
    tessera(*prove, "other.npy", status=2)
    tessera(*prove, "p.npy")
    tessera("infer", "net.h5", "--input", "p.npy", "--generate", 3, "-o", "y.h5")
    tessera(*VERIFY, "--data", "p.pub.h5", "--outputs", "y.h5")
