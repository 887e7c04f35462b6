"""Models as PyTorch and scikit-learn write them, against ONNX Runtime."""

import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from skl2onnx import to_onnx
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from integer_model import Model
from round_trip import assert_close, import_model, infer, prove, run_onnx, save_inputs

EXPORTED = Path(__file__).parent / "exported"
SHAPES = {"perceptron": (3, 4), "lenet": (1, 8, 8), "residual": (2, 7, 6)}
SHAPES |= {"lstm": (4, 3), "unet": (1, 8, 8)}


def samples_for(name, count, seed):
    random = np.random.default_rng(seed)
    if shape := SHAPES.get(name.split("-")[0]):
        return {"x": random.normal(size=(count, *shape))}
    mask = np.arange(6) < random.integers(1, 7, (count, 1))
    return {"input_ids": random.integers(0, 23, (count, 6)), "attention_mask": mask.astype(int)}


@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
@pytest.mark.parametrize(
    "name", ["perceptron", "perceptron-batch-1", "lenet", "residual", "bert", "gpt2", "llama"]
)
def test_pytorch(tessera, name, exporter):
    path = EXPORTED / f"{name}.{exporter}.onnx"
    summary = import_model(tessera.directory, path, samples_for(name, 16, seed=0))
    assert summary["precision"] == "standard"
    assert summary["trainable"] == name.startswith(("perceptron", "lenet"))
    fresh = samples_for(name, 3, seed=1)
    proved = prove(tessera, fresh)
    assert_close(proved, run_onnx(path, fresh), tolerance=1e-2)
    np.testing.assert_array_equal(
        proved["y"], Model.read(tessera.directory / "net.h5").infer(fresh)["y"]
    )


@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
@pytest.mark.parametrize("name", ["lstm", "unet"])
def test_against_pytorch_itself(tessera, name, exporter):
    saved = np.load(EXPORTED / f"{name}.npz")
    import_model(tessera.directory, EXPORTED / f"{name}.{exporter}.onnx", samples_for(name, 16, 0))
    assert_close(prove(tessera, {"x": saved["fresh"]}), {"y": saved["expected"]})


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, samples):
        self._batches = iter([{"x": samples["x"].astype(np.float32)}])

    def get_next(self):
        return next(self._batches, None)


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("lenet", "QDQ"),
        ("unet", "QOperator"),
        ("perceptron", "QOperator"),
        ("lenet", "dynamic"),
        ("lstm", "dynamic"),
    ],
)
def test_onnx_runtimes_quantiser(tessera, name, form):
    source, path = EXPORTED / f"{name}.torchscript.onnx", tessera.directory / "int8.onnx"
    samples, fresh = samples_for(name, 16, 0), samples_for(name, 3, 1)
    types = {"weight_type": quantization.QuantType.QUInt8}
    if form == "dynamic":
        # An LSTM's weights are always signed. Without VNNI, the runtime saturates its sums of such
        # products at 16 bits, unless the weights have 7.
        quantization.quantize_dynamic(source, path, reduce_range=name == "lstm", **types)
    else:
        types["activation_type"] = types["weight_type"]
        layout = quantization.QuantFormat[form]
        quantization.quantize_static(source, path, Calibration(samples), layout, **types)
    import_model(tessera.directory, path, samples)
    expected, original = run_onnx(path, fresh), run_onnx(source, fresh)
    gaps = prove(tessera, fresh)["y"].ravel() - expected["y"].ravel()
    # Average pooling of 8-bit values makes exact ties, so a few results are one step apart.
    noise = original["y"] - expected["y"]
    assert gaps.std() < noise.std()
    assert np.median(abs(gaps)) < np.median(abs(noise)) / 5


@pytest.mark.parametrize("name", ["bert", "gpt2", "llama"])
def test_both_exporters_give_the_same_layers(tessera, name):
    counts = []
    for exporter in ("torchscript", "dynamo"):
        import_model(
            tessera.directory, EXPORTED / f"{name}.{exporter}.onnx", samples_for(name, 4, 0)
        )
        model = Model.read(tessera.directory / "net.h5")
        counts.append([len(model.of_kind(op)) for op in ("sqrt", "exponentials", "lookup")])
    # Three norms, one attention, and one activation beside the embedding.
    assert counts == [[3, 1, 2]] * 2


@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
def test_a_head_that_is_tied_to_the_embedding_is_committed_once(tmp_path, exporter):
    import_model(tmp_path, EXPORTED / f"gpt2.{exporter}.onnx", samples_for("gpt2", 4, 0))
    shapes = [w.attrs["shape"] for w in Model.read(tmp_path / "net.h5").of_kind("weight")]
    assert shapes.count([23, 16]) == 1


def test_trainable_weights_have_24_fractional_bits_unless_inference_only(tessera):
    path, samples = EXPORTED / "perceptron.dynamo.onnx", samples_for("perceptron", 16, 0)
    import_model(tessera.directory, path, samples)
    weights = Model.read(tessera.directory / "net.h5").of_kind("weight")
    assert len(weights) == 5
    assert all(w.attrs["scale"] >= 24 and w.attrs["trainable"] for w in weights)

    assert not import_model(tessera.directory, path, samples, "--inference-only")["trainable"]
    weights = Model.read(tessera.directory / "net.h5").of_kind("weight")
    assert [w.attrs["bits"] for w in weights if len(w.attrs["shape"]) == 2] == [16] * 3
    assert not any("trainable" in w.attrs for w in weights)
    assert_close(infer(tessera, samples), run_onnx(path, samples))


def test_the_reported_error_is_the_engines(tessera):
    path, samples = EXPORTED / "gpt2.dynamo.onnx", samples_for("gpt2", 8, 0)
    unseen = save_inputs(tessera.directory / "unseen.h5", samples)
    summary = import_model(tessera.directory, path, samples_for("gpt2", 8, 1), "--validate", unseen)
    (reported,) = summary["outputs"]
    expected = run_onnx(path, samples)["y"][:, 0]
    error = infer(tessera, samples)["y"] - expected
    assert reported["greatest_error"] == pytest.approx(abs(error).max(), rel=0.02)
    assert reported["overall_error"] == pytest.approx(error.std() / expected.std(), rel=0.05)


@pytest.mark.parametrize("name", ["perceptron", "residual"])
def test_inputs_three_times_larger_than_calibrated_still_fit(tessera, name):
    path, samples = EXPORTED / f"{name}.dynamo.onnx", samples_for(name, 16, 0)
    import_model(tessera.directory, path, samples, "--inference-only")
    larger = {"x": 3 * samples["x"]}
    assert_close(infer(tessera, larger), run_onnx(path, larger), tolerance=1e-2)


def test_external_data(tessera, contents):
    path, samples = EXPORTED / "lenet.dynamo.onnx", samples_for("lenet", 4, 0)
    import_model(tessera.directory, path, samples)
    expected = contents(tessera.directory / "net.h5")
    moved = tessera.directory / "elsewhere" / "lenet.onnx"
    moved.parent.mkdir()
    onnx.save(onnx.load(path), moved, save_as_external_data=True, size_threshold=64)
    import_model(tessera.directory, moved, samples)
    assert contents(tessera.directory / "net.h5") == expected


def fitted(estimator, x, y):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return estimator.fit(x, y)


# Their features differ in size by five orders of magnitude. One has text labels, one two classes.
@pytest.mark.parametrize(
    ("load", "activation", "dtype"),
    [(load_wine, "relu", np.float32), (load_breast_cancer, "tanh", np.float64)],
)
def test_scikit_learn_classifier_pipeline(tessera, capsys, load, activation, dtype):
    x, y = load(return_X_y=True)
    network = MLPClassifier((11, 6), activation, max_iter=40, random_state=0)
    labels = np.array(["a", "b", "c"], object)[y] if load is load_wine else y
    pipeline = fitted(make_pipeline(StandardScaler(), network), x, labels)
    summary = import_model(tessera.directory, to_onnx(pipeline, x[:1].astype(dtype)), {"X": x[::2]})
    (output,) = summary["outputs"]
    assert f"its logits, '{output['name']}'" in capsys.readouterr().err
    assert summary["trainable"] == (activation == "relu")
    assert summary["same_label"] == 1

    (logits,) = prove(tessera, {"X": x[1::2]}).values()
    if logits.shape[1] == 1:
        logits = np.hstack([np.zeros_like(logits), logits])
    probabilities = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    np.testing.assert_allclose(probabilities, pipeline.predict_proba(x[1::2]), atol=5e-3)


@pytest.mark.parametrize("targets", [1, 3])
def test_scikit_learn_regressor(tessera, targets):
    x, y = load_diabetes(return_X_y=True)
    y = np.squeeze(y[:, None] * np.arange(1, targets + 1))
    network = fitted(MLPRegressor(hidden_layer_sizes=9, max_iter=20, random_state=0), x, y)
    import_model(tessera.directory, to_onnx(network, x[:1].astype(np.float32)), {"X": x})
    found = infer(tessera, {"X": x})
    assert found["variable"].shape == (len(x), targets)
    assert_close(found, {"variable": network.predict(x)})
