"""The demo's model, and imported models that learn as they do in floating point."""

from pathlib import Path

import h5py
import numpy as np
import onnx
import pytest

from integer_model import Model
from round_trip import import_model, infer, run_onnx

DEMO = Path(__file__).resolve().parents[2] / "jobs" / "demo"
LENET = Path(__file__).parent / "exported" / "lenet.dynamo.onnx"


def digits(part):
    with h5py.File(DEMO / "digits.h5") as file:
        return file[f"{part}/pixels"][()], file[f"{part}/labels"][()]


def test_the_demo_model_agrees_with_onnx_runtime(tessera):
    import_model(tessera.directory, DEMO / "digits.onnx", {"pixels": digits("train")[0]})
    pixels, labels = digits("test")
    found = infer(tessera, {"pixels": pixels})["scores"].argmax(1)
    expected = run_onnx(DEMO / "digits.onnx", {"pixels": pixels})["scores"][:, 0].argmax(1)
    assert np.mean(found == expected) >= 0.99
    assert np.mean(found == labels) >= 0.9


def loss_of(scores, labels, loss):
    if loss == "mse":
        return np.mean((scores - np.eye(10)[labels]) ** 2)
    return np.mean(np.log(np.exp(scores).sum(1)) - scores[np.arange(len(labels)), labels])


def proved_scores(tessera, name, x, labels, **settings):
    """The scores of `x` after proved training on it."""
    np.save(tessera.directory / "x.npy", x)
    np.save(tessera.directory / "t.npy", labels)
    options = [f"--{key}={value}" for key, value in settings.items()]
    options += ["--input", "x.npy", "--labels", "t.npy", "--new-model", "next.h5"]
    tessera("commit", "net.h5", "--no-hiding")
    tessera("train", "net.h5", *options, "-o", "steps.h5")
    tessera("verify", "steps.h5", "--model", "net.pub.h5", "--new-model", "next.pub.h5")
    (tessera.directory / "next.h5").replace(tessera.directory / "net.h5")
    (scores,) = infer(tessera, {name: x}).values()
    return scores


def activations(layers, x):
    result = [x]
    for number, (w, b) in enumerate(layers, 1):
        z = result[-1] @ w + b
        result.append(np.maximum(z, 0) if number < len(layers) else z)
    return result


def float_sgd(layers, x, labels, batch, steps, lr, loss):
    """With PyTorch's meaning of the losses and the rate."""
    for step in range(steps):
        rows = (step * batch + np.arange(batch)) % len(x)
        *inputs, y = activations(layers, x[rows])
        target = np.eye(10)[labels[rows]]
        if loss == "mse":
            g = 2 * (y - target) / y.size
        else:
            g = (np.exp(y) / np.exp(y).sum(1, keepdims=True) - target) / batch
        for (w, b), a in zip(layers[::-1], inputs[::-1], strict=True):
            step_w, step_b, g = a.T @ g, g.sum(0), (g @ w.T) * (a > 0)
            w -= lr * step_w
            b -= lr * step_b


@pytest.mark.parametrize(("loss", "lr"), [("mse", 0.5), ("cross-entropy", 0.3)])
def test_proved_training_from_random_weights_follows_float_sgd(tessera, loss, lr):
    model, random = onnx.load(DEMO / "digits.onnx"), np.random.default_rng(6)
    values = {t.name: random.normal(0, 0.15, t.dims) for t in model.graph.initializer}
    for tensor in model.graph.initializer:
        tensor.raw_data = values[tensor.name].astype("<f4").tobytes()
    layers = [(values[f"w{i}"], values[f"b{i}"]) for i in range(3)]
    x, labels = (array[:48] for array in digits("train"))
    before = loss_of(activations(layers, x)[-1], labels, loss)
    settings = {"batch": 16, "steps": 6, "lr": lr, "loss": loss}
    float_sgd(layers, x, labels, **settings)
    expected = loss_of(activations(layers, x)[-1], labels, loss)
    assert expected < 0.9 * before

    import_model(tessera.directory, model, {"pixels": x})
    found = loss_of(proved_scores(tessera, "pixels", x, labels, **settings), labels, loss)
    assert before - found == pytest.approx(before - expected, rel=0.01)


def test_a_step_through_convolution_and_pooling_follows_the_gradient(tessera):
    """The gradient comes from ONNX Runtime, by finite differences."""
    model, lr = onnx.load(LENET), 0.5
    pixels, labels = (array[:4] for array in digits("train"))
    x = 4 * pixels.reshape(-1, 1, 8, 8)
    import_model(tessera.directory, model, {"x": x})
    before = Model.read(tessera.directory / "net.h5")
    proved_scores(tessera, "x", x, labels, batch=4, steps=1, lr=lr, loss="cross-entropy")
    after = Model.read(tessera.directory / "net.h5")

    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    weights = before.of_kind("weight")
    assert len(weights) == 6
    for line in weights:
        moved = (before.stored[line.name] - after.stored[line.name]).astype(float)
        gradient = moved / 2 ** line.attrs["scale"] / lr
        original, losses = onnx.numpy_helper.to_array(tensors[line.name]), []
        direction = gradient / np.linalg.norm(gradient)
        for step in (1e-3, -1e-3, 0):
            tensors[line.name].raw_data = (original + step * direction).astype("<f4").tobytes()
            scores = run_onnx(model, {"x": x})["y"][:, 0].astype(float)
            losses.append(loss_of(scores, labels, "cross-entropy"))
        slope = (losses[0] - losses[1]) / 2e-3
        assert slope == pytest.approx(np.linalg.norm(gradient), rel=0.03)
