"""`import --for tfhe`, and `infer` on ciphertexts."""

import runpy
import shutil

import h5py
import numpy as np
import onnx
import onnxruntime
import pytest

from tessera.importer.onnx.model import load_model
from tessera.tfhe import encode
from tessera.tfhe.perceptron import read_layers
from tessera.tfhe.simulate import simulate

SHAPES = {"w0": (6, 3), "b0": (3,), "w1": (3, 2), "b1": (2,), "square": (3, 3)}
TWO_LAYERS = "z = Gemm(x, w0, b0)  a = Relu(z)  s = Gemm(a, w1, b1)  y = Tanh(s)"


def write_model(directory, body, shapes=SHAPES, name="net"):
    """Writes NAME.onnx and x.npy, and returns the samples."""
    random = np.random.default_rng(0)
    header = '<ir_version: 8, opset_import: ["": 17]> net (float[N, 6] x) => (float[N, M] y)'
    model = onnx.parser.parse_model(f"{header} {{ {body} }}")
    for key, shape in shapes.items():
        values = (random.normal(size=shape) / np.sqrt(shape[0])).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, key))
    onnx.save(model, directory / f"{name}.onnx")
    samples = random.uniform(-1, 1, (200, 6)).astype(np.float32)
    np.save(directory / "x.npy", samples)
    return samples


def run_clear(path, samples):
    session = onnxruntime.InferenceSession(path)
    return session.run(None, {session.get_inputs()[0].name: samples})[0]


def import_words(name="net", samples="x.npy"):
    return ["import", f"{name}.onnx", "--calibrate", samples, "--for", "tfhe", "-o", f"{name}.h5"]


def read(path, dataset):
    with h5py.File(path) as file:
        return file[dataset][...]


@pytest.fixture(scope="module")
def ready(module_tessera):
    """A model, keys, and three encrypted samples."""
    tessera = module_tessera
    np.save(tessera.directory / "few.npy", write_model(tessera.directory, TWO_LAYERS)[:3])
    tessera(*import_words())
    tessera("keygen", "tfhe", "--secret", "sk.h5", "--public", "ek.h5")
    tessera("encrypt", "few.npy", "--key", "sk.h5", "--model", "net.client.h5", "-o", "ct.h5")
    return tessera


def test_importer_and_engine_share_the_noise_model(tessera):
    listed = tessera("keygen", "--list", "--json").json
    (default,) = (s for s in listed["sets"] if s["params"] == listed["default"] == encode.PARAMS)
    assert default["polynomial_size"] == encode.POLYNOMIAL_SIZE
    assert default["switching_noise"] == pytest.approx(encode.SWITCHING_NOISE, rel=1e-3)
    assert default["output_noise"] == pytest.approx(encode.OUTPUT_NOISE, rel=1e-3)


@pytest.mark.parametrize(
    ("body", "activations"),
    [
        ("y = MatMul(x, w0)", 0),
        ("a = Relu(x)  y = Gemm(a, w0, b0)", 1),
        ("z = MatMul(x, w0)  c = Add(z, b0)  a = LeakyRelu(c)  y = Gemm(a, w1, b1)", 1),
        ("z = Gemm(x, w0, b0)  g = Sigmoid(z)  a = Mul(z, g)  y = Gemm(a, w1, b1)", 1),
        ("z = Gemm(x, w0)  q = Gemm(z, square)  r = Add(z, q)  a = Relu(r)  y = Tanh(a)", 1),
        (TWO_LAYERS, 2),
    ],
)
def test_simulation_follows_the_float_model(tmp_path, body, activations):
    samples = write_model(tmp_path, body)
    layers = read_layers(load_model(tmp_path / "net.onnx", str(tmp_path / "x.npy")).graph)
    assert len(layers) == activations + 1
    network = encode.encode_network(layers, samples[:150].astype(float))
    predicted, reports = simulate(network, samples[150:].astype(float))
    clear = run_clear(tmp_path / "net.onnx", samples[150:])
    assert (predicted - clear).std() < (0.05 if activations else 1e-5) * clear.std()
    assert all(0 < report.overflow_margin < 0.5 for report in reports)


@pytest.mark.parametrize("ranks", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_encrypted_outputs_follow_the_float_model(ready, backend, ranks):
    words = ["infer", "net.h5", "--input", "ct.h5", "--key", "ek.h5", "-o", "out.h5", "--json"]
    assert ready(*words, backend=backend, ranks=ranks).json["bootstraps_a_sample"] == 5
    ready("decrypt", "out.h5", "--key", "sk.h5", "-o", "y.h5")
    values = read(ready.directory / "y.h5", "values")
    clear = run_clear(ready.directory / "net.onnx", np.load(ready.directory / "few.npy"))
    np.testing.assert_allclose(values, clear, atol=0.06)
    ready("decrypt", "out.h5", "--key", "sk.h5", "--top", 2, "-o", "top.h5")
    assert np.array_equal(read(ready.directory / "top.h5", "indices"), np.argsort(-values))
    assert np.array_equal(read(ready.directory / "top.h5", "values"), -np.sort(-values))


def test_client_file_holds_no_weights_or_paths(ready, contents):
    client = ready.directory / "net.client.h5"
    assert set(contents(client)) == {"input/shape", "input/scale", "input/offset"}
    with h5py.File(client) as file:
        assert not {"command_line", "hosts"} & set(file["run"].attrs)


def test_client_file_tells_nothing_of_the_calibration_or_the_job(tessera):
    samples = write_model(tessera.directory, TWO_LAYERS)
    for peak in (1.37, 1.81):
        np.save(tessera.directory / "patients.npy", peak * samples)
        tessera(*import_words(samples="patients.npy"), env={"SLURM_JOB_ID": "987654321"})
        client = tessera.directory / "net.client.h5"
        with h5py.File(client) as file:
            assert set(file["input/scale"]) == {2 / encode.INPUT_PEAK}
            assert file["input"].attrs["limit"] == 4
            assert set(file["run"].attrs) == {"version", "command", "ranks"}
    for word in (b"987654321", b"patients.npy", b"hosts"):
        assert word in (tessera.directory / "net.h5").read_bytes()
        assert word not in client.read_bytes()


def test_inference_under_a_seeded_key_is_marked(tessera):
    np.save(tessera.directory / "one.npy", write_model(tessera.directory, "y = MatMul(x, w0)")[:1])
    tessera(*import_words())
    tessera("keygen", "tfhe", "--secret", "sk.h5", "--public", "ek.h5", "--seed", 1)
    tessera("encrypt", "one.npy", "--key", "sk.h5", "--model", "net.client.h5", "-o", "ct.h5")
    result = tessera("infer", "net.h5", "--input", "ct.h5", "--key", "ek.h5", "-o", "out.h5")
    assert "not secret" in result.stderr
    assert "seeded" in tessera("info", "out.h5", "--json").json


def test_inputs_that_the_model_cannot_take_are_refused(ready):
    def encrypt(values, *model):
        np.save(ready.directory / "bad.npy", values)
        words = ["encrypt", "bad.npy", "--key", "sk.h5", *model, "-o", "bad.h5"]
        return ready(*words, status=2 if model else 0).stderr

    model = ["--model", "net.client.h5"]
    (message,) = {encrypt(np.diag([1, value, 1, 1, 1, 1]), *model) for value in (2.5, 16)}
    assert "sample 1, value 1 is too large" in message
    assert "takes samples of [6]" in encrypt(np.zeros((2, 5)), *model)
    encrypt(np.zeros((2, 6)))
    infer = ["infer", "net.h5", "-o", "none.h5", "--input"]
    assert "not encrypted for" in ready(*infer, "bad.h5", "--key", "ek.h5", status=2).stderr
    assert "--key" in ready(*infer, "ct.h5", status=2).stderr
    with h5py.File(
        shutil.copy(ready.directory / "net.h5", ready.directory / "cut.h5"), "r+"
    ) as file:
        file["layers/1/weights"] = file.pop("layers/1/weights")[:, 1:]
    infer[1] = "cut.h5"
    assert "/layers/1/weights" in ready(*infer, "ct.h5", "--key", "ek.h5", status=2).stderr


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("z = Gemm(x, w0, b0)  y = Softmax(z)", "--cut-at"),
        ("z = Gemm(x, w0)  a = Relu(z)  q = Gemm(a, square)  y = Add(z, q)", "skip connection"),
        # A table has too few positions for so fast a wave.
        (
            "z = Gemm(x, w0)  k = Constant<value = float {300}>()  f = Mul(z, k)  y = Sin(f)",
            "noise would put its outputs off",
        ),
    ],
)
def test_models_that_do_not_fit_are_refused(tessera, body, message):
    write_model(tessera.directory, body)
    assert message in tessera(*import_words(), status=2).stderr
    assert not list(tessera.directory.glob("*.h5"))


def run_digits_job(tessera, images, backend):
    """Returns the encrypted classes, the float model's, and the labels."""
    for folder in ("demo", "encrypted-digits"):
        shutil.copytree(tessera.root / "jobs" / folder, tessera.directory / folder)
    digits = tessera.directory / "demo" / "digits.h5"
    with h5py.File(digits, "r+") as file:
        file["test/pixels"] = file.pop("test/pixels")[:images]
    print(tessera("run", "encrypted-digits/digits.yaml", "--json", backend=backend).stdout)
    clear = run_clear(
        tessera.directory / "encrypted-digits" / "net.onnx", read(digits, "test/pixels")
    )
    classes = read(tessera.directory / "encrypted-digits/results/classes.h5", "indices")
    return classes[:, 0], clear.argmax(1), read(digits, "test/labels")


@pytest.mark.slow
def test_digits_job_on_a_few_images(tessera):
    encrypted, clear, _ = run_digits_job(tessera, 3, "cpu")
    assert np.array_equal(encrypted, clear)


@pytest.mark.gpu
def test_digits_job_agrees_with_the_float_model(tessera):
    encrypted, clear, labels = run_digits_job(tessera, None, "cuda")
    agreement, accuracy = np.mean(encrypted == clear), np.mean(clear == labels)
    print(f"{agreement=:.4f} {accuracy=:.4f}, encrypted {np.mean(encrypted == labels):.4f}")
    assert accuracy >= 0.95
    assert agreement >= 0.97


def test_digits_model_is_accurate_and_predicted_to_stay_so(tessera):
    model, digits = (
        tessera.root / "jobs" / x for x in ("encrypted-digits/net.onnx", "demo/digits.h5")
    )
    source = load_model(model, f"{digits}:/train/pixels")
    network = encode.encode_network(read_layers(source.graph), read(digits, "train/pixels"))
    pixels = read(digits, "test/pixels")
    predicted, reports = simulate(network, pixels)
    clear = run_clear(model, pixels).argmax(1)
    assert np.mean(clear == read(digits, "test/labels")) >= 0.95
    assert np.mean(predicted.argmax(1) == clear) >= 0.97
    assert all(report.overflow_margin > 0 for report in reports)


@pytest.mark.slow
def test_digits_model_can_be_trained_again(tessera):
    for folder in ("demo", "encrypted-digits"):
        shutil.copytree(tessera.root / "jobs" / folder, tessera.directory / folder)
    model, digits = (
        tessera.directory / "encrypted-digits/net.onnx",
        tessera.directory / "demo/digits.h5",
    )
    model.unlink()
    runpy.run_path(str(model.with_name("train_model.py")), run_name="__main__")
    classes = run_clear(model, read(digits, "test/pixels")).argmax(1)
    assert np.mean(classes == read(digits, "test/labels")) >= 0.95
