"""Small proofs of format 2, which this build makes, for tests that spoil their files."""

import json
from functools import partial

import h5py
import numpy as np
from cases import CASES, STORED
from graphs import ADAPTED, CLASSIFIER, PERCEPTRON

from token_models import token_model


def write_classifier(directory, rng):
    CLASSIFIER.write(directory / "net.h5", rng)
    CLASSIFIER.write_samples(directory / "x.h5", 2, rng)


def write_perceptron(directory, rng, graph=PERCEPTRON):
    graph.write(directory / "net.h5", rng)
    graph.write_samples(directory / "x.h5", 2, rng)
    np.save(directory / "y.npy", rng.random((2, 2)))


def write_token_model(directory, rng):
    token_model(layers=1, heads=2, groups=1, width=4, most=8).write(directory / "net.h5")
    np.save(directory / "x.npy", rng.integers(0, 19, (2, 3)))


def write_model_with_lexicon(directory, rng):
    write_token_model(directory, rng)
    with h5py.File(directory / "net.h5", "r+") as file:
        file["text/stop_tokens"] = [3, 18]
        file["text/tokenizer"] = np.frombuffer(b"{ }", np.uint8)
        file["text/chat_template"] = np.frombuffer(b"{}", np.uint8)


ASKED = [
    {"id": "greedy", "prompt_tokens": [4, 1], "max_tokens": 2},
    {"id": "secret", "prompt_tokens": [5, 0], "max_tokens": 2, "private": True, "salt": "5a" * 32},
    {"id": 'a "text" \\ \t \x7f é', "prompt_tokens": [9], "max_tokens": 2, "stop_tokens": [18, 7]}
    | {"temperature": 0.7, "top_k": 5, "top_p": 0.9, "seed": "42"},
]


def write_lines(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


def write_requests(directory, rng):
    write_token_model(directory, rng)
    write_lines(directory / "asked.jsonl", ASKED)


TUNE = "--input x.h5 --labels y.npy --batch 1 --steps 1 --lr 0.01 --optimizer adamw --no-hiding"

# The sources, the commands, and what `verify` takes.
FRESH = {
    "open": (
        write_classifier,
        """commit net.h5 --no-hiding -o open.pub.h5
        prove net.h5 --input x.h5 --segment-cells 8 --fork-cells 8 -o no-hiding.h5""",
        "no-hiding.h5 --model open.pub.h5",
    ),
    "generation": (
        write_token_model,
        """commit net.h5 --budget 1
        prove net.h5 --input x.npy --generate 2 --fork-cells 600 -o proof.h5""",
        "proof.h5 --model net.pub.h5",
    ),
    "prompts": (
        write_token_model,
        """commit net.h5 --no-hiding
        commit --model net.h5 --data x.npy --budget 1 -o data.pub.h5
        prove net.h5 --input x.npy --data data.pub.h5 -o proof.h5""",
        "proof.h5 --model net.pub.h5 --data data.pub.h5",
    ),
    "lexicon": (
        write_model_with_lexicon,
        """commit net.h5 --no-hiding
        prove net.h5 --input x.npy -o proof.h5""",
        "proof.h5 --model net.pub.h5",
    ),
    "requests": (
        write_requests,
        """commit net.h5 --no-hiding
        prove net.h5 --requests asked.jsonl -o proof.h5""",
        "proof.h5 --model net.pub.h5",
    ),
    "tuning": (
        partial(write_perceptron, graph=ADAPTED),
        f"""commit net.h5 --no-hiding
        train net.h5 {TUNE} --new-model one.h5 -o first.h5
        train one.h5 {TUNE} --new-model two.h5 -o second.h5 --clip 1 --weight-decay 0.1 \
            --shuffle 5 --start 1 --loss-scale 2""",
        "second.h5 --model one.pub.h5 --new-model two.pub.h5",
    ),
    "mixed": (
        write_perceptron,
        """commit net.h5 --budget 1 --format 1
        commit net.h5 --renew --budget 1
        commit --model net.h5 --data x.h5 --labels y.npy --budget 1 --format 1 -o data.pub.h5
        train net.h5 --input x.h5 --labels y.npy --data data.pub.h5 --batch 2 --steps 1 \
            --lr 0.01 --loss mse --new-model trained.h5 -o training.h5""",
        "training.h5 --model net.pub.h5 --new-model trained.pub.h5 --data data.pub.h5",
    ),
}
WORDS = {case: words.split() for case, words in CASES.items()}
WORDS |= {case: words.split() for case, (_, _, words) in FRESH.items()}
FOLDERS = dict.fromkeys(CASES, STORED)


def folder_of(tessera, case):
    """Where the untouched files of a frozen or a fresh case lie. A fresh one is made once."""
    if case not in FOLDERS:
        write_sources, commands, _ = FRESH[case]
        maker = type(tessera)(tessera.directory / f"made-{case}")
        maker.directory.mkdir()
        write_sources(maker.directory, np.random.default_rng(0))
        for seed, command in enumerate(commands.splitlines(), 1):
            maker(*command.split(), "--seed", seed)
        FOLDERS[case] = maker.directory
    return FOLDERS[case]
