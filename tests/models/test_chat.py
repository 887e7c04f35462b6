"""jobs/chat as it is, and the answers of another engine, with SmolLM2's real weights.

These download 270 MB, need torch, and take some minutes on a CPU, so they run only with
TESSERA_REAL_MODELS=1.
"""

import math
import os
import shutil

import h5py
import pytest

from chat_models import chat, read_lines, write_lines

if not os.environ.get("TESSERA_REAL_MODELS"):
    pytest.skip("set TESSERA_REAL_MODELS=1", allow_module_level=True)

import torch
import transformers

pytestmark = pytest.mark.slow
NAME, HOURS = "HuggingFaceTB/SmolLM2-135M-Instruct", 4 * 3600
QUESTIONS = ["Tell me a story about a fox.", "Explain how a rainbow forms."]
TOKENS = 200


@pytest.fixture(scope="module")
def steps(module_tessera):
    folder = module_tessera.directory / "chat"
    shutil.copytree(module_tessera.root / "jobs/chat", folder, ignore=lambda *_: ["results"])
    done = module_tessera("run", "chat/job.yaml", "--json", timeout=HOURS).json["steps"]
    return {step["command"]: step["summary"] for step in done}


def test_the_job_gives_a_verified_transcript(module_tessera, steps):
    served = read_lines(module_tessera.directory / "chat/results/served.jsonl")
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    assert len({len(line["prompt_tokens"]) for line in served}) >= 6
    for line, shown in zip(served, steps["verify"]["requests"], strict=True):
        options = {"add_generation_prompt": True, "return_dict": False}
        assert line["prompt_tokens"] == tokenizer.apply_chat_template(line["messages"], **options)
        assert shown["answer"] == tokenizer.decode(line["answer_tokens"], skip_special_tokens=True)
        assert shown["messages"][-1] == line["messages"][-1]
    assert (steps["verify"]["sampled_requests"], steps["verify"]["private_requests"]) == (3, 1)
    words = ["chat/results/proof.h5", "--model", "chat/results/chat.pub.h5", "--show"]
    public = module_tessera("verify", *words).stdout
    print(steps["prove"], public)
    assert "Paris" in public
    assert served[-1]["messages"][-1]["content"] not in public


@torch.no_grad()
def served_in_bfloat16():
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    model = transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.bfloat16)
    each = TOKENS // len(QUESTIONS)
    for question in QUESTIONS:
        messages = chat(question, system="Answer in detail.")
        options = {"add_generation_prompt": True, "return_tensors": "pt", "return_dict": True}
        given = tokenizer.apply_chat_template(messages, **options)
        tokens = model.generate(**given, max_new_tokens=each, do_sample=False)[0]
        answer = tokens[given["input_ids"].shape[1] :].tolist()
        text = tokenizer.decode(answer, skip_special_tokens=True)
        yield {"messages": messages, "max_tokens": each, "answer": text, "answer_tokens": answer}


def test_answers_from_transformers_in_bfloat16_prove_with_slack(module_tessera, steps):
    tessera, lines = module_tessera, list(served_in_bfloat16())
    write_lines(tessera.directory / "other.jsonl", lines)
    words = ["chat/results/chat.h5", "--requests", "other.jsonl"]
    tessera("infer", *words, "-o", "logits.h5", timeout=HOURS)
    gaps = []
    with h5py.File(tessera.directory / "logits.h5") as file:
        for line, end in zip(lines, file["ends"], strict=True):
            rows = file["outputs/logits"][end - len(line["answer_tokens"]) : end]
            gaps += [row.max() - row[t] for row, t in zip(rows, line["answer_tokens"], strict=True)]
    print(
        f"{len(gaps)} tokens; those that are not the best fall short by", sorted(filter(None, gaps))
    )
    assert len(gaps) == TOKENS
    assert 0 < max(gaps) < 0.5
    within = math.ceil(100 * max(gaps)) / 100
    words += ["--within", within, "--segment-cells", 2**24, "-o", "other.h5", "--json"]
    print(tessera("prove", *words, timeout=HOURS).json)
    verify = ["verify", "other.h5", "--model", "chat/results/chat.pub.h5", "--requests=other.jsonl"]
    assert "--within" in tessera(*verify, status=1).stderr
    tessera(*verify, "--within", within)
