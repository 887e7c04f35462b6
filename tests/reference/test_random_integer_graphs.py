"""Seeded random graphs of every operator, at any width and with axes of size 1 anywhere.

TESSERA_GRAPHS sets how many are tried.
"""

import contextlib
import os

import numpy as np
import pytest

from grown_graphs import grown
from integer_model import Model, Refused
from integer_training import train
from round_trip import infer, prove

GRAPHS = int(os.environ.get("TESSERA_GRAPHS", "12"))


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_inference(tessera, seed):
    grower, model = grown(seed, 12, trains=False)
    model.write(tessera.directory / "net.h5")
    inputs = {"t0": grower.samples}
    found = (infer if seed % 4 else prove)(tessera, inputs)
    for name, values in model.infer(inputs).items():
        np.testing.assert_array_equal(found[name], values, f"{name} of\n{model.text}")


def trainable_case(seed):
    """The first graph from this seed on that the big-integer model trains, to some effect."""
    for attempt in range(1000 * seed, 1000 * seed + 1000):
        grower, model = grown(attempt, 7, trains=True)
        output = grower.runs[0].get(model.lines[-1].operands[0])
        targets = np.ones((len(grower.samples), *output.ints.shape)) / 4 if output else None
        with contextlib.suppress(Refused):
            trained = output and train(model, grower.samples, targets, batch=2, steps=2, lr=0.3)
            if trained and any(np.any(trained.stored[w] != model.stored[w]) for w in model.stored):
                return model, grower.samples, targets, trained
    raise AssertionError("no graph trains")


@pytest.mark.parametrize("seed", range(GRAPHS // 4))
def test_training(tessera, seed):
    model, samples, targets, expected = trainable_case(seed)
    model.write(tessera.directory / "net.h5")
    np.save(tessera.directory / "x.npy", samples)
    np.save(tessera.directory / "t.npy", targets)
    tessera("commit", "net.h5", "--no-hiding")
    settings = ("--batch", 2, "--steps", 2, "--lr", 0.3, "--new-model", "next.h5", "-o", "steps.h5")
    tessera("train", "net.h5", "--input", "x.npy", "--labels", "t.npy", *settings)
    tessera("verify", "steps.h5", "--model", "net.pub.h5", "--new-model", "next.pub.h5")
    found = Model.read(tessera.directory / "next.h5")
    for weight in model.of_kind("weight"):
        name = weight.name
        np.testing.assert_array_equal(
            found.stored[name].ravel(), expected.stored[name].ravel(), model.text
        )
