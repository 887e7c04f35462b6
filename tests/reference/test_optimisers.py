"""`train --optimizer` against the documented integer rules, and against floating point."""

from dataclasses import asdict, replace

import numpy as np
import pytest

from integer_model import Model
from integer_optimiser import (
    FloatOptimiser,
    IntegerOptimiser,
    Settings,
    sample_order,
    tune_linear,
)

RANDOM = np.random.default_rng(5)
LINEAR = """
    input x shape=3 scale=4 bits=8
    weight w shape=2,3 scale=12 bits=16 trainable=1
    weight c shape=2 scale=16 bits=20 trainable=1
    linear y x w c
    output y y gradient_scale=16 gradient_bits=24
"""
PERCEPTRON = """
    input x shape=8 scale=12 bits=16
    weight first shape=16,8 scale=13 bits=16 trainable=2
    weight middle shape=16,16 scale=14 bits=16
    weight last shape=4,16 scale=13 bits=16 trainable=2
    linear z1 x first
    relu a1 z1 scale=11 bits=16
    linear z2 a1 middle
    relu a2 z2 scale=10 bits=16
    linear y a2 last
    output y y gradient_scale=20 gradient_bits=28
"""


def random_model(text):
    lines = Model(text, {}).of_kind("weight")
    normal = {
        w.name: RANDOM.normal(0, 0.3 * 2 ** w.attrs["scale"], w.attrs["shape"]) for w in lines
    }
    return Model(text, {name: values.astype(np.int64) for name, values in normal.items()})


def prepare(tessera, model, samples, labels):
    model.write(tessera.directory / "net.h5")
    np.save(tessera.directory / "x.npy", samples)
    np.save(tessera.directory / "t.npy", labels)
    tessera("commit", "net.h5", "--no-hiding")


def train(tessera, before, after, settings, **more):
    """Proves and verifies. Gives the losses and the new weights."""
    defaults = asdict(Settings("", 0))
    chosen = {key: value for key, value in asdict(settings).items() if value != defaults[key]}
    options = [f"--{key.replace('_', '-')}={value}" for key, value in (chosen | more).items()]
    options += ["--input", "x.npy", "--labels", "t.npy", "--new-model", f"{after}.h5"]
    losses = tessera("train", f"{before}.h5", *options, "-o", "steps.h5", "--json").json["losses"]
    tessera("verify", "steps.h5", "--model", f"{before}.pub.h5", "--new-model", f"{after}.pub.h5")
    return losses, Model.read(tessera.directory / f"{after}.h5").stored


@pytest.mark.parametrize(
    "settings",
    [
        Settings("sgd", 0.03, weight_decay=0.1),
        Settings("momentum", 0.02, weight_decay=0.1, clip=1.5, momentum=0.8),
        Settings("adamw", 0.01, weight_decay=0.1, clip=0.7),
        Settings("adamw", 3e-5, beta2=0.95, epsilon=1e-3, loss_scale=0.25),
    ],
    ids=lambda settings: settings.optimizer,
)
def test_two_proofs_follow_the_rules_as_one_run(tessera, settings):
    """The second goes on from the first's state and place, and doubles the loss scale."""
    model = random_model(LINEAR)
    samples, targets = RANDOM.integers(-24, 24, (5, 3)) / 16, RANDOM.integers(-9, 9, (5, 2)) / 8
    prepare(tessera, model, samples, targets)
    optimiser = IntegerOptimiser(model.of_kind("weight"), model.stored)
    for before, after, start in [("net", "one", 0), ("one", "two", 4)]:
        batches = np.reshape(sample_order(5, start, 4, seed=7), (2, 2))
        expected = tune_linear(model, samples, targets, batches, optimiser, settings)
        losses, found = train(
            tessera, before, after, settings, batch=2, steps=2, shuffle=7, start=start
        )
        np.testing.assert_allclose(losses, expected, rtol=1e-4)
        for name in "wc":
            np.testing.assert_array_equal(found[name], optimiser.stored(name))
        settings = replace(settings, loss_scale=2 * settings.loss_scale)


def test_a_weight_that_is_the_output_moves_by_the_learning_rate(tessera):
    text = """
        input x shape=3 scale=4 bits=8
        weight w shape=2 scale=16 bits=24 trainable=1
        output y w gradient_scale=16 gradient_bits=24
    """
    start, targets = np.array([0.5, -0.25]), np.array([[1, 0.5], [-2, 0.25]])
    prepare(tessera, Model(text, {"w": (start * 2**16).astype(np.int64)}), np.ones((2, 3)), targets)
    _, found = train(tessera, "net", "next", Settings("sgd", 0.125), batch=2, steps=1)
    gradient = 2 * (start - targets).sum(0) / targets.size
    np.testing.assert_array_equal(found["w"], (start - 0.125 * gradient) * 2**16)


def loss_and_gradients(weights, x, labels):
    a1 = np.maximum(x @ weights["first"].T, 0)
    a2 = np.maximum(a1 @ weights["middle"].T, 0)
    logits = a2 @ weights["last"].T
    chances = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    error = (chances - np.eye(4)[labels]) / len(x)
    back = (error @ weights["last"] * (a2 > 0)) @ weights["middle"] * (a1 > 0)
    loss = -np.log(chances[np.arange(len(x)), labels]).mean()
    return loss, {"first": back.T @ x, "last": error.T @ a2}


@pytest.mark.parametrize(
    ("settings", "steps"),
    [
        (Settings("momentum", 0.05, weight_decay=0.01, clip=1), 6),
        pytest.param(Settings("adamw", 0.005, weight_decay=0.01), 100, marks=pytest.mark.slow),
    ],
    ids=["momentum", "adamw"],
)
def test_the_loss_ends_within_two_percent_of_floating_point(tessera, settings, steps):
    model = random_model(PERCEPTRON)
    samples = RANDOM.normal(size=(64, 8))
    labels = (samples @ RANDOM.normal(size=(8, 4))).argmax(1)
    prepare(tessera, model, samples, labels)
    units = {w.name: 2.0 ** -w.attrs["scale"] for w in model.of_kind("weight")}
    start = {name: model.stored[name].astype(float) * unit for name, unit in units.items()}
    optimiser, expected = FloatOptimiser({name: start[name] for name in ("first", "last")}), []
    for rows in np.reshape(sample_order(64, 0, 16 * steps, seed=1), (steps, 16)):
        loss, gradients = loss_and_gradients(start | optimiser.weights, samples[rows], labels[rows])
        optimiser.step(gradients, settings)
        expected.append(loss)

    losses, found = train(
        tessera, "net", "tuned", settings, batch=16, steps=steps, shuffle=1, loss="cross-entropy"
    )
    tuned = {name: found[name].astype(float) * unit for name, unit in units.items()}
    first, ours, theirs = (
        loss_and_gradients(weights, samples, labels)[0]
        for weights in (start, tuned, start | optimiser.weights)
    )
    print(f"the loss fell from {first:.5f} to {ours:.5f}, and in floating point to {theirs:.5f}")
    assert theirs < 0.9 * first
    assert ours == pytest.approx(theirs, rel=0.02)
    np.testing.assert_allclose(losses, expected, rtol=0.02)


@pytest.mark.parametrize("loss", ["mse", "cross-entropy"])
def test_plain_sgd_shows_its_loss(tessera, loss):
    model, samples, labels = (
        random_model(LINEAR),
        RANDOM.integers(-24, 24, (4, 3)) / 16,
        [0, 1, 1, 0],
    )
    prepare(tessera, model, samples, labels)
    (found,), _ = train(tessera, "net", "next", Settings("sgd", 0.1), batch=4, steps=1, loss=loss)
    y = (samples @ model.stored["w"].T / 2**12 + model.stored["c"] / 2**16).astype(float)
    targets = np.eye(2)[labels]
    surprise = np.log(np.exp(y).sum(1)) - (y * targets).sum(1)
    assert found == pytest.approx(np.mean((y - targets) ** 2 if loss == "mse" else surprise), 1e-4)
