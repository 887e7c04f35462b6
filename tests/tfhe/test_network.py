"""Networks on real ciphertexts, and the shipped jobs."""

import runpy
import shutil

import h5py
import numpy as np
import pytest

from small_models import unchecked
from tessera.tfhe.params import SETS
from tfhe_networks import (
    CNN_SHAPES,
    RESIDUAL_CNN,
    TWO_LAYERS,
    import_words,
    read,
    run_clear,
    simulate,
    write_model,
)


@pytest.fixture(scope="module")
def ready(module_tessera):
    """A model, keys, and three encrypted samples. Seeds fix the noise, which has no bound."""
    tessera = module_tessera
    np.save(tessera.directory / "few.npy", write_model(tessera.directory, TWO_LAYERS)[:3])
    tessera(*import_words(), "--refine", 0)
    tessera("keygen", "tfhe", "--secret", "sk.h5", "--public", "ek.h5", "--seed", 1)
    keys = ("--key", "sk.h5", "--model", "net.client.h5")
    tessera("encrypt", "few.npy", *keys, "-o", "ct.h5", "--seed", 2)
    return tessera


def test_importer_and_engine_share_the_noise_model(tessera):
    listed = tessera("keygen", "--list", "--json").json
    assert listed["default"] == SETS[0].name
    engine = {known["params"]: known for known in listed["sets"]}
    for params in SETS:
        for key in params._fields[1:]:
            assert 1 <= getattr(params, key) / engine[params.name][key] < 1.001


def test_encrypted_outputs_follow_the_float_model(ready, backend):
    words = ["infer", "net.h5", "--input", "ct.h5", "--key", "ek.h5", "-o", "out.h5", "--json"]
    assert ready(*words, backend=backend).json["bootstraps_a_sample"] == 5
    result = ready("decrypt", "out.h5", "--key", "sk.h5", "-o", "y.h5", "--json")
    assert result.json["wrap_around"] == "excluded"
    assert all("--seed" in line for line in result.stderr.splitlines() if "warning" in line)
    values = read(ready.directory / "y.h5", "values")
    clear = run_clear(ready.directory / "net.onnx", np.load(ready.directory / "few.npy"))
    np.testing.assert_allclose(values, clear, atol=0.06)
    ready("decrypt", "out.h5", "--key", "sk.h5", "--top", 2, "-o", "top.h5")
    assert np.array_equal(read(ready.directory / "top.h5", "indices"), np.argsort(-values))
    assert np.array_equal(read(ready.directory / "top.h5", "values"), -np.sort(-values))
    ready("decrypt", "out.h5", "--key", "sk.h5", "--indices-only", "-o", "top.h5")
    with h5py.File(ready.directory / "top.h5") as file:
        assert "values" not in file
        assert np.array_equal(file["indices"][:, 0], values.argmax(axis=1))


def run_encrypted(ready, directory, model, samples, **options):
    """Returns the outputs, and the result of `decrypt`."""
    names = ("few.npy", "ct.h5", "out.h5", "y.h5")
    clear, inputs, outputs, values = (directory / name for name in names)
    np.save(clear, samples)
    keys = ("--key", "sk.h5", "--model", f"{model}.client.h5")
    ready("encrypt", clear, *keys, "-o", inputs, "--seed", 3)
    ready("infer", f"{model}.h5", "--input", inputs, "--key", "ek.h5", "-o", outputs, **options)
    result = ready("decrypt", outputs, "--key", "sk.h5", "-o", values, "--json")
    return read(values, "values"), result


@pytest.mark.parametrize(("ranks", "count"), [(1, 2), pytest.param(2, 3, marks=pytest.mark.slow)])
def test_encrypted_cnn_follows_the_float_model(ready, tessera, backend, ranks, count):
    directory = tessera.directory
    samples = write_model(directory, RESIDUAL_CNN, CNN_SHAPES, (1, 4, 4))
    imported = tessera(*import_words(), "--headroom", 1.5).json
    assert imported["bootstraps_a_sample"] == 40
    values, result = run_encrypted(
        ready, directory, directory / "net", samples[:count], backend=backend, ranks=ranks
    )
    clear = run_clear(directory / "net.onnx", samples)
    # In simulation, rounding moves these outputs by up to 0.03, and their noise is 0.025.
    np.testing.assert_allclose(values, clear[:count], atol=0.03 + 5 * 0.025)
    assert "does not exclude wrap-around" in result.stderr
    for key in ("wrap_around", "wrap_rate", "held_out_samples"):
        assert result.json[key] == imported[key]


def test_fine_digits_cut_the_error_on_ciphertexts_and_near_ties_are_marked(ready, tessera, backend):
    directory = tessera.directory
    samples = write_model(directory, "z = Gemm(x, w0, b0)  a = Relu(z)  y = Gemm(a, w1, b1)")
    # Wide ranges come from a few far samples, and noise from wide ranges.
    np.save(directory / "x.npy", np.vstack([samples / 8, np.eye(6, dtype="f4")[:1], samples / 9]))
    imported = tessera(*import_words(), "--refine", 2).json
    assert imported["bootstraps_a_sample"] == 4 * 3
    assert imported["refined_tie_margin"] < imported["tie_margin"] / 2
    low, high = (read(directory / "net.client.h5", f"input/{end}") for end in ("low", "high"))
    corners = np.where(np.arange(64)[:, None] >> np.arange(6) & 1, low, high)
    farthest = abs(run_clear(directory / "net.onnx", corners)).max(1).argmax()
    chosen = np.vstack([samples[:3] / 8, corners[farthest]])
    values, result = run_encrypted(ready, directory, directory / "net", chosen, backend=backend)
    errors = abs(np.diff(values - run_clear(directory / "net.onnx", chosen)))[:, 0]
    assert result.json["refined"] == 3
    assert errors[:3].max() < 2 * imported["refined_tie_margin"]
    assert errors[3] < 4 * imported["tie_margin"]
    assert tessera("info", "out.h5", "--json").json["format_version"] == 2

    leads = np.ptp(values, axis=1)
    with unchecked(directory / "out.h5") as file:
        file["encoding"].attrs.update(refined_tie_margin=np.median(leads[:3]), tie_margin=1e9)
    words = ["decrypt", directory / "out.h5", "--key", "sk.h5", "-o", directory / "top.h5"]
    result = ready(*words, "--indices-only", "--json")
    assert list(read(directory / "top.h5", "near_ties")) == [*(leads[:3] < np.median(leads[:3])), 1]
    assert result.json["near_ties"] == 2
    assert "noise may have decided the class of 2 of the 4 samples" in result.stderr


def test_simulation_wraps_round_as_ciphertexts_do(ready, tessera):
    directory = tessera.directory
    samples = write_model(directory, "z = Gemm(x, w0, b0)  a = Tanh(z)  y = Gemm(a, w1, b1)")
    tessera(*import_words(), "--headroom", 1)
    unusual = 2 * np.sign(samples[:8])
    values, _ = run_encrypted(ready, directory, directory / "net", unusual)
    assert abs(values - run_clear(directory / "net.onnx", unusual)).max() > 0.5
    np.testing.assert_allclose(values, simulate(tessera, unusual), atol=0.1)


def test_first_releases_model_runs_and_is_not_called_safe(ready, tessera):
    model = tessera.root / "tests/frozen/format-1/other-formats/tfhe-net"
    samples = np.array([[0.25, -0.5], [0.5, 0.25]])
    values, result = run_encrypted(ready, tessera.directory, model, samples)
    span = read(f"{model}.h5", "output/scale")
    assert abs((values - simulate(tessera, samples, f"{model}.h5")) / span).max() < 0.03
    assert result.json["wrap_around"] == "possible"
    assert "wrap_rate" not in result.json


def test_client_file_with_a_changed_box_is_refused(ready):
    client = shutil.copy(ready.directory / "net.client.h5", ready.directory / "wide.h5")
    with h5py.File(client, "r+") as file:
        file["input/high"][0] = 100
    words = ["encrypt", "few.npy", "--key", "sk.h5", "--model", client, "-o", "none.h5"]
    assert "checksum" in ready(*words, status=2).stderr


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
    low, high = (read(ready.directory / "net.client.h5", f"input/{x}") for x in ("low", "high"))
    assert "is too small" in encrypt(np.nextafter([low], -9), *model)
    assert "is too large" in encrypt(np.nextafter([high], 9), *model)
    words = ["infer", "net.h5", "--input", "bad.npy", "--simulate", "-o", "none.h5"]
    assert "is too large" in ready(*words, status=2).stderr
    assert "--key is for" in ready(*words, "--key", "ek.h5", status=2).stderr
    assert "takes samples of [6]" in encrypt(np.zeros((2, 5)), *model)
    encrypt(np.zeros((2, 6)))
    infer = ["infer", "net.h5", "-o", "none.h5", "--input"]
    assert "not encrypted for" in ready(*infer, "bad.h5", "--key", "ek.h5", status=2).stderr
    assert "--key" in ready(*infer, "ct.h5", status=2).stderr
    with h5py.File(
        shutil.copy(ready.directory / "net.h5", ready.directory / "cut.h5"), "r+"
    ) as file:
        del file["run/checksums"]
        file["layers/0/weights"] = file.pop("layers/0/weights")[:, 1:]
    infer[1] = "cut.h5"
    assert "/layers/0/weights" in ready(*infer, "ct.h5", "--key", "ek.h5", status=2).stderr


def run_digits_job(tessera, images, backend, job="digits", model="net", result="classes"):
    """Returns the encrypted classes, the float model's, and the labels."""
    for folder in ("demo", "encrypted-digits"):
        shutil.copytree(tessera.root / "jobs" / folder, tessera.directory / folder)
    digits = tessera.directory / "demo" / "digits.h5"
    with h5py.File(digits, "r+") as file:
        file["test/pixels"] = file.pop("test/pixels")[:images]
    print(tessera("run", f"encrypted-digits/{job}.yaml", "--json", backend=backend).stdout)
    clear = run_clear(
        tessera.directory / f"encrypted-digits/{model}.onnx", read(digits, "test/pixels")
    )
    classes = read(tessera.directory / f"encrypted-digits/results/{result}.h5", "indices")
    return classes[:, 0], clear.argmax(1), read(digits, "test/labels")


@pytest.mark.slow
def test_digits_job_on_a_few_images(tessera):
    encrypted, clear, _ = run_digits_job(tessera, 3, "cpu")
    assert np.array_equal(encrypted, clear)


@pytest.mark.gpu
@pytest.mark.parametrize("names", [(), ("cnn", "cnn", "cnn-classes")])
def test_digits_jobs_agree_with_the_float_model(tessera, names):
    encrypted, clear, labels = run_digits_job(tessera, None, "cuda", *names)
    agreement, accuracy = np.mean(encrypted == clear), np.mean(clear == labels)
    print(f"{agreement=:.4f} {accuracy=:.4f}, encrypted {np.mean(encrypted == labels):.4f}")
    assert accuracy >= 0.95
    assert agreement >= 0.98


@pytest.mark.parametrize(("name", "wrap_around"), [("net", "excluded"), ("cnn", "possible")])
def test_digits_models_are_accurate_and_predicted_to_stay_so(tessera, name, wrap_around):
    model, digits = (
        tessera.root / "jobs" / x for x in (f"encrypted-digits/{name}.onnx", "demo/digits.h5")
    )
    imported = tessera(*import_words(f"{digits}:/train/pixels", model)).json
    assert (imported["wrap_around"], imported["wrap_rate"]) == (wrap_around, 0)
    pixels = read(digits, "test/pixels")
    clear = run_clear(model, pixels).argmax(1)
    assert np.mean(clear == read(digits, "test/labels")) >= 0.95
    assert np.mean(simulate(tessera, pixels).reshape(-1, 10).argmax(1) == clear) >= 0.98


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
