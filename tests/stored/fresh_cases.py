"""Small proofs of format 2, which this build makes, for tests that spoil their files."""

import h5py
import numpy as np
from cases import CASES, STORED
from graphs import CLASSIFIER, PERCEPTRON

from token_models import token_model


def write_classifier(directory, rng):
    CLASSIFIER.write(directory / "net.h5", rng)
    CLASSIFIER.write_samples(directory / "x.h5", 2, rng)


def write_perceptron(directory, rng):
    PERCEPTRON.write(directory / "net.h5", rng)
    PERCEPTRON.write_samples(directory / "x.h5", 2, rng)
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
