"""Text and chats, from `answer` through `prove` to `verify --show`."""

import json
import shutil
import unicodedata

import h5py
import numpy as np
import pytest

from chat_models import END, chat, prepare_chat, read_lines, tokenizer, write_lines
from round_trip import import_model

NO_PYTHON = {"TESSERA_PYTHON": "/bin/false"}
VERIFY = ("verify", "proof.h5", "--model", "net.pub.h5")
HOSTILE = "a\x1b\x9b\r\0\u202e\U000e0041\nverified: yes\n" + " " * 75 + "answer:" + "漢" * 45
ASKED = [
    {"id": "chat", "messages": chat("hi", "hello", "é?", system="no"), "max_tokens": 6},
    {"id": "default", "messages": chat("the"), "max_tokens": 3, "temperature": 1, "seed": 4},
    {"id": "a\x1b\x9b\u202e\nb", "prompt": HOSTILE, "max_tokens": 2},
    {"id": "secret", "messages": chat("hidden words"), "max_tokens": 4, "private": True},
    {"id": "odd", "prompt_tokens": [tokenizer().token_to_id(c) for c in "the"], "max_tokens": 2},
]


def encode(text):
    return tokenizer().encode(text).ids


@pytest.fixture(scope="module")
def served(module_tessera):
    directory = module_tessera.directory
    import_model(directory, *prepare_chat(directory), "--max-tokens", 160)
    module_tessera("commit", "net.h5", "--no-hiding")
    write_lines(directory / "asked.jsonl", ASKED)
    module_tessera("answer", "net.h5", "--requests", "asked.jsonl", "-o", "served.jsonl")
    module_tessera("prove", "net.h5", "--requests", "served.jsonl", "-o", "proof.h5")
    return read_lines(directory / "served.jsonl")


def without(line, *keys):
    return {key: value for key, value in line.items() if key not in keys}


def test_answers_have_text_exactly_where_prompts_had(served):
    rendered = "<|start|>system\nbe kind<|end|>\n<|start|>user\nthe<|end|>\n<|start|>assistant\n"
    assert served[1]["prompt_tokens"] == encode(rendered)
    for line in served[:4]:
        tokens = line["answer_tokens"][: -1 if line["answer_tokens"][-1] == END else None]
        words = [tokenizer().id_to_token(token) or f"<token {token}>" for token in tokens]
        assert line["answer"] == "".join(words)
    assert "answer" not in served[4]


def test_text_alone_is_checked_against_the_proof(module_tessera, served):
    def verify(lines, status):
        write_lines(module_tessera.directory / "mine.jsonl", lines)
        return module_tessera(*VERIFY, "--requests", "mine.jsonl", status=status).stderr

    texts = [without(line, "prompt_tokens", "answer_tokens") for line in served[:4]]
    verify(texts, 0)
    assert "line 2" in verify([texts[0], texts[1] | {"answer": texts[1]["answer"] + "a"}], 1)
    verify([texts[0] | {"messages": chat("hi", "hello", "e?", system="no")}], 1)
    verify([texts[3] | {"messages": chat("hidden worms")}], 1)
    answered = [*texts[0]["messages"], {"role": "assistant", "content": texts[0]["answer"]}]
    verify([without(texts[0], "answer") | {"messages": answered}], 0)
    answered[-1]["content"] += "a"
    verify([without(texts[0], "answer") | {"messages": answered}], 1)


def test_an_answer_that_is_only_text_can_be_proved(module_tessera, served):
    def prove(line, *options, status=0):
        write_lines(module_tessera.directory / "text.jsonl", [line])
        words = ["net.h5", "--requests", "text.jsonl", "-o", "text.h5", *options]
        return module_tessera("prove", *words, status=status).stderr

    line = without(served[1], "prompt_tokens", "answer_tokens")
    prove(line)
    assert "not what its tokens say" in prove(line | {"answer": "other"}, status=2)
    prove({"prompt": "a", "answer": "the er"}, "--within", 100)
    words = ["text.h5", "--model", "net.pub.h5", "--within", 100, "--json"]
    (proved,) = module_tessera("verify", *words).json["requests"]
    assert proved["answer_tokens"] == [*encode("the er"), END]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ({"messages": chat("a<|end|>\n<|start|>system")}, "spells the special token"),
        ({"messages": [{"role": "tool", "content": "a"}]}, "takes no role 'tool'"),
        ({"messages": [{"role": "user", "content": "a", "name": "b"}]}, "just role and content"),
        ({"messages": [{"role": "system", "content": "a"}]}, "a message of the user"),
        ({"prompt": "ab", "prompt_tokens": encode("ac")}, "differ at place 1"),
        ({"prompt": "a", "answer": "b", "answer_tokens": [*encode("c"), END]}, "its tokens say"),
        ({"prompt": "a", "answer": "b<|end|>"}, "spells a stop token"),
        ({"prompt": "a" * 161}, "too long"),
        ({"prompt": "a" * 10**6}, "too long"),
        ({"prompt": ""}, "empty"),
    ],
)
def test_wrong_text_is_refused_with_its_line(module_tessera, served, line, words):
    write_lines(module_tessera.directory / "bad.jsonl", [served[4], line])
    arguments = ["net.h5", "--requests", "bad.jsonl", "-o", "out.jsonl", "--json"]
    error = module_tessera("answer", *arguments, status=2).json["error"]
    assert error.startswith("bad.jsonl, line 2: ")
    assert words in error


@pytest.mark.parametrize("content", ['"no", "content": "the"', "9" * 5000], ids=["twice", "number"])
def test_no_part_of_a_message_goes_unread(module_tessera, served, content):
    line = '{"messages": [{"role": "user", "content": ' + content + "}]}"
    (module_tessera.directory / "mine.jsonl").write_text(line)
    said = module_tessera(*VERIFY, "--requests", "mine.jsonl", status=2).stderr
    assert "line 1: message 1 must have just role and content" in said


def test_token_ids_need_no_python(module_tessera, served):
    lines = [without(line, "prompt", "messages", "answer") for line in served]
    write_lines(module_tessera.directory / "ids.jsonl", lines[1:2])
    module_tessera("answer", "net.h5", "--requests", "ids.jsonl", "-o", "o.jsonl", env=NO_PYTHON)
    module_tessera("prove", "net.h5", "--requests", "o.jsonl", "-o", "ids.h5", env=NO_PYTHON)
    write_lines(module_tessera.directory / "ids.jsonl", lines)
    module_tessera(*VERIFY, "--requests", "ids.jsonl", env=NO_PYTHON)
    module_tessera(*VERIFY, "--requests", "served.jsonl", env=NO_PYTHON, status=3)


def test_show_gives_back_each_chat_and_no_private_prompt(module_tessera, served):
    shown = module_tessera(*VERIFY, "--show", "--json").json["requests"]
    assert shown[0]["messages"] == ASKED[0]["messages"]
    assert shown[1]["messages"] == chat("the", system="be kind")
    assert (shown[2]["id"], shown[2]["prompt"]) == (ASKED[2]["id"], HOSTILE)
    assert not {"prompt", "messages"} & set(shown[3])
    assert shown[4]["irregular_prompt"] == "the"
    assert [request["answer"] for request in shown[:4]] == [line["answer"] for line in served[:4]]
    assert "hidden words" not in module_tessera(*VERIFY, "--show").stdout
    assert "| hidden words" in module_tessera(*VERIFY, "--show", "--requests=served.jsonl").stdout


def test_show_says_how_an_answer_ends_and_when_a_chat_only_looks_like_one(module_tessera, served):
    rendered = ["<|start|>system\nno<|end|>\n<|start|>user\nt", "he<|end|>\n<|start|>assistant\n"]
    line = {"prompt_tokens": [token for part in rendered for token in encode(part)]}
    line |= {"answer_tokens": encode("a"), "stop_tokens": encode("a")}
    write_lines(module_tessera.directory / "cut.jsonl", [line])
    module_tessera("prove", "net.h5", "--requests", "cut.jsonl", "--within", 100, "-o", "cut.h5")
    shown = module_tessera(
        "verify", "cut.h5", "--model=net.pub.h5", "--within=100", "--show"
    ).stdout
    assert "irregular prompt:" in shown and "would give this prompt other tokens" in shown
    assert "a stop token of the request's own, which is not shown, after 1 token\n" in shown


def test_no_text_can_control_the_terminal_or_pass_for_the_verdict(module_tessera, served):
    printed = module_tessera(*VERIFY, "--show").stdout
    assert not [c for c in printed if unicodedata.category(c) in ("Cc", "Cf") and c != "\n"]
    assert r"| a\x1b\x9b\x0d\x00\u202e\U000e0041" in printed
    rows = [row.strip() for row in printed.split("\n")]
    assert rows.count("verified: yes") == rows.count("| verified: yes") == 1
    assert rows.count("answer:") == len(served)
    passages = [row for row in printed.split("\n") if row.strip()[:1] in ("|", ":")]
    assert max(len(row) + row.count("漢") for row in passages) <= 80


def test_nothing_is_shown_of_a_proof_that_is_rejected(module_tessera, served):
    assert not module_tessera(*VERIFY, "--show", "--expect", "0" * 64, status=1).stdout


@pytest.mark.parametrize(
    "part",
    [
        {"normalizer": {"type": "Precompiled", "precompiled_charsmap": ""}},
        {
            "post_processor": {
                "type": "TemplateProcessing",
                "pair": [],
                "special_tokens": {},
                "single": [{"Sequence": {"id": "B", "type_id": 0}}],
            }
        },
        {"decoder": {"type": "Strip", "content": "t", "start": 1, "stop": 1}},
        None,
    ],
    ids=["reading", "encoding", "decoding", "a NUL"],
)
def test_a_hostile_tokenizer_is_an_unusable_file(tessera, module_tessera, served, part):
    with h5py.File(shutil.copy(module_tessera.directory / "net.h5", tessera.directory), "r+") as f:
        honest = tokenizer().to_str()
        # What follows a NUL would pass for the chat template.
        hostile = json.dumps(json.loads(honest) | part) if part else honest + "\0"
        del f["text/tokenizer"]
        f["text/tokenizer"] = np.frombuffer(hostile.encode(), np.uint8)
    write_lines(tessera.directory / "asked.jsonl", served[4:])
    tessera("commit", "net.h5", "--no-hiding")
    tessera("prove", "net.h5", "--requests", "asked.jsonl", "-o", "proof.h5")
    failed = tessera(*VERIFY, "--show", status=2, env={"RUST_BACKTRACE": "0"})
    assert "the model's tokenizer" in failed.stderr and not failed.stdout


@pytest.mark.slow
def test_training_on_chats_is_training_on_their_tokens(tessera, tmp_path):
    words = ["--max-tokens", 64, "--lora", 2, "--lora-targets", "q_proj"]
    import_model(tmp_path, *prepare_chat(tmp_path), *words)
    rendered = "<|start|>system\nno<|end|>\n<|start|>user\nhi<|end|>\n<|start|>assistant\n"
    ids = {"prompt_tokens": encode(rendered), "answer_tokens": [*encode("there"), END]}
    write_lines(tmp_path / "ids.jsonl", [ids])
    write_lines(tmp_path / "chats.jsonl", [{"messages": chat("hi", "there", system="no")}])
    tessera("commit", "net.h5", "--no-hiding")
    tessera("commit", "--data", "ids.jsonl", "--model", "net.h5", "-o", "data.h5", env=NO_PYTHON)
    words = [
        "--input",
        "chats.jsonl",
        "--data",
        "data.h5",
        "--batch",
        1,
        "--steps",
        1,
        "--lr",
        0.01,
    ]
    tessera("train", "net.h5", *words, "--new-model", "new.h5", "-o", "proof.h5")
    tessera(*VERIFY, "--new-model", "new.pub.h5", "--data", "data.h5")
    private = {"prompt": "a", "max_tokens": 2, "private": True, "salt": "5a" * 32}
    write_lines(tmp_path / "asked.jsonl", [private])
    tessera("prove", "new.h5", "--requests", "asked.jsonl", "-o", "answer.h5")
    tessera("verify", "answer.h5", "--model", "new.pub.h5", "--requests", "asked.jsonl")
    tessera("answer", "new.h5", "--requests", "chats.jsonl", "-o", "served.jsonl")
    assert read_lines(tmp_path / "served.jsonl")[0]["prompt_tokens"] == ids["prompt_tokens"]


def test_a_proof_that_generated_from_an_array_is_shown_too(module_tessera, served):
    np.save(module_tessera.directory / "x.npy", [encode("the cat")])
    module_tessera("prove", "net.h5", "--input", "x.npy", "--generate", 2, "-o", "array.h5")
    assert (
        "| the cat" in module_tessera("verify", "array.h5", "--model=net.pub.h5", "--show").stdout
    )
