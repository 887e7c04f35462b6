"""Commits to small models and proves them, with this build."""

import numpy as np
import pytest

PROVE = "prove net.h5 --input x.h5 -o proof.h5"
TRAIN = "train net.h5 --input x.h5 --labels y.npy --new-model new.h5 -o proof.h5 --lr 0.001"
VERIFY = ["proof.h5", "--model", "net.pub.h5"]
VERIFY_TRAINING = [*VERIFY, "--new-model", "new.pub.h5"]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def commit(tessera, graph, samples, options="--no-hiding", target=(), seed=0):
    rng = np.random.default_rng(seed)
    graph.write(tessera.directory / "net.h5", rng)
    graph.write_samples(tessera.directory / "x.h5", samples, rng)
    np.save(tessera.directory / "y.npy", rng.random((samples, *target)))
    tessera("commit", "net.h5", *options.split())


def prove_tokens(tessera, model, prompts, options, commit_options="--no-hiding"):
    model.write(tessera.directory / "net.h5")
    np.save(tessera.directory / "x.npy", np.random.default_rng(0).integers(0, 19, prompts))
    tessera("commit", "net.h5", *commit_options.split())
    if "--data" in options:
        tessera(
            "commit", "--model", "net.h5", "--data", "x.npy", "--budget", 1, "-o", "data.pub.h5"
        )
    tessera(*PROVE.replace("x.h5", "x.npy").split(), *options.split())
