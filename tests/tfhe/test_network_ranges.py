"""Wrap-around: excluding it, measuring it, and the box of inputs that both rest on."""

from dataclasses import replace

import h5py
import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

from tessera.errors import InputError
from tessera.importer.onnx.model import load_model
from tessera.tfhe import simulate as simulator
from tessera.tfhe.bounds import cannot_wrap
from tessera.tfhe.fit import fit
from tessera.tfhe.params import SETS
from tfhe_networks import (
    CNN_SHAPES,
    RESIDUAL_CNN,
    TWO_LAYERS,
    import_words,
    read,
    run_clear,
    save_model,
    simulate,
    write_model,
)

SCALED_PERCEPTRON = """c = Sub(x, mean)  s = Div(c, deviation)  z0 = Gemm(s, w0, b0)  a0 = Relu(z0)
    z1 = Gemm(a0, w1, b1)  a1 = Relu(z1)  y = Gemm(a1, w2, b2)"""


@pytest.fixture(scope="module")
def tumours(module_tessera):
    """A perceptron on the breast-cancer data's raw columns, which run from 0.001 to 4,000."""
    directory = module_tessera.directory
    rows, labels = load_breast_cancer(return_X_y=True)
    train, test, labels, _ = train_test_split(
        np.float32(rows), labels, test_size=0.3, random_state=0
    )
    weights = {"mean": train.mean(0), "deviation": train.std(0)}
    network = MLPClassifier((32, 16), max_iter=500, random_state=0)
    network.fit((train - weights["mean"]) / weights["deviation"], labels)
    for letter, arrays in (("w", network.coefs_), ("b", network.intercepts_)):
        weights |= {f"{letter}{layer}": array for layer, array in enumerate(arrays)}
        weights[f"{letter}2"] = arrays[2] * [-0.5, 0.5]
    save_model(directory / "net.onnx", SCALED_PERCEPTRON, weights, (30,))
    np.save(directory / "x.npy", train)
    np.save(directory / "test.npy", test)
    return module_tessera


def corners(low, high, count=2000):
    """Random ones, and some with most columns at the same end."""
    random = np.random.default_rng(0)
    return np.where(random.random((count, len(low))) < random.random((count, 1)), low, high)


def test_default_excludes_wrap_around_for_tumours_and_keeps_their_classes(tumours):
    result = tumours(*import_words(), "--validate", "test.npy")
    expected = {"headroom": "worst", "wrap_around": "excluded", "held_out_refused": 0}
    assert expected.items() <= result.json.items()
    assert "warning" not in result.stderr
    model, rows = tumours.directory / "net.onnx", np.load(tumours.directory / "test.npy")
    clear, seeds = run_clear(model, rows), 100
    errors = simulate(tumours, np.tile(rows, (seeds, 1))).reshape(seeds, *clear.shape) - clear
    assert np.mean(((clear + errors).argmax(2) == clear.argmax(1)).all(1)) >= 0.98
    # The nearest tie is several times the error of the typical rows.
    assert 3 * np.median(np.diff(errors).std(0)) < np.ptp(clear, axis=1).min()
    assert result.json["refined_tie_margin"] < result.json["tie_margin"] / 10
    assert result.json["refined_rate"] > 0.9

    box = [read(tumours.directory / "net.client.h5", f"input/{end}") for end in ("low", "high")]
    span = read(tumours.directory / "net.h5", "output/scale")
    errors = simulate(tumours, corners(*box)) - run_clear(model, corners(*box))
    assert abs(errors / span).max() < 0.03


@pytest.mark.gpu
def test_encrypted_tumours_all_get_the_float_models_class(tumours):
    tumours(*import_words(), "--validate", "test.npy")
    for command in (
        "keygen tfhe --secret all.sk.h5 --public all.ek.h5",
        "encrypt test.npy --key all.sk.h5 --model net.client.h5 -o all.h5",
        "infer net.h5 --input all.h5 --key all.ek.h5 -o all.out.h5",
        "decrypt all.out.h5 --key all.sk.h5 -o all.y.h5",
    ):
        print(tumours(*command.split(), "--seed", 1, backend="cuda").stdout)
    clear = run_clear(tumours.directory / "net.onnx", np.load(tumours.directory / "test.npy"))
    found = read(tumours.directory / "all.y.h5", "values")
    assert found.argmax(1).tolist() == clear.argmax(1).tolist()


def test_a_sample_that_would_wrap_in_the_fine_copies_keeps_its_coarse_outputs(tumours):
    source = load_model(tumours.directory / "net.onnx", str(tumours.directory / "x.npy"))
    rows = np.load(tumours.directory / "test.npy")
    network, findings = fit(source, SETS[0], "worst", rows, copies=2)
    far = corners(network.box.low, network.box.high, 10 * len(rows))
    samples = far + np.random.default_rng(1).random((len(far), 1)) * (np.tile(rows, (10, 1)) - far)
    run = simulator.simulate(network, samples)
    errors = abs(np.diff(run.outputs - run_clear(tumours.directory / "net.onnx", samples)))
    assert 0.1 < run.refined.mean() < 0.9
    assert errors[run.refined].max() < 2 * findings["refined_tie_margin"]

    deaf = replace(network.refinement, guards=[0 * guard for guard in network.refinement.guards])
    unguarded = simulator.simulate(replace(network, refinement=deaf), samples)
    assert np.abs(unguarded.outputs - run.outputs).max() > 10 * findings["refined_tie_margin"]

    # Sums with equal or opposite weights would have the same mask, and so the same error.
    for one, other in zip(*(copy.layers[:-1] for copy in network.refinement.copies), strict=True):
        assert abs(abs(one.terms[0]) - abs(other.terms[0])).sum(1).all()


def test_calibrated_ranges_wrap_for_tumours_and_say_so(tumours):
    result = tumours(*import_words(), "--validate", "test.npy", "--headroom", 1)
    assert result.json["wrap_around"] == "possible"
    assert "wrap-around is possible" in result.stderr
    assert min(layer["overflow_margin"] for layer in result.json["layers"]) < 0
    rows = np.load(tumours.directory / "test.npy")
    errors = simulate(tumours, rows) - run_clear(tumours.directory / "net.onnx", rows)
    assert 0 < np.mean(abs(errors).max(1) > 3) <= result.json["wrap_rate"] < 0.1


def most_extreme_corners(network):
    """Climbs, a column at a time, towards the corners that leave each layer the least margin."""
    box = network.box
    found = corners(box.low, box.high, 100)
    for layer in range(len(network.layers)):
        best = found[simulator.simulate(network, found).margins[layer].argmin()]
        for _ in box.low:
            moves = np.where(np.eye(len(best) + 1, len(best)), box.low + box.high - best, best)
            best = moves[simulator.simulate(network, moves).margins[layer].argmin()]
        found = np.vstack([found, best])
    return found


@pytest.mark.parametrize(
    "model",
    [
        (TWO_LAYERS,),
        ("z = Gemm(x, w0, b0)  t = Add(z, z)  a = Cos(t)  y = Gemm(a, w1, b1)",),
        (RESIDUAL_CNN, CNN_SHAPES, (1, 4, 4)),
    ],
)
def test_no_corner_of_the_box_wraps_in_the_worst_case(tmp_path, model):
    write_model(tmp_path, *model)
    source = load_model(tmp_path / "net.onnx", str(tmp_path / "x.npy"))
    network, findings = fit(source, SETS[2], "worst", None)
    assert findings["wrap_around"] == "excluded"
    margins = simulator.simulate(network, most_extreme_corners(network)).margins
    assert 0 < margins.min() < 0.2

    # The bound sees greater weights, more noise, and a shift of any one layer.
    first, *others = network.layers
    doubled = replace(first, terms={0: 2 * first.terms[0]})
    assert not cannot_wrap(replace(network, layers=[doubled, *others]))
    assert not cannot_wrap(replace(network, params=SETS[2]._replace(switching_noise=0.01)))
    for i, layer in enumerate(network.layers):
        layers = [*network.layers]
        layers[i] = replace(layer, bias=layer.bias + 0.3 * layer.room)
        assert not cannot_wrap(replace(network, layers=layers))


def test_default_falls_back_where_the_worst_case_costs_agreement(tessera):
    layers = "".join(f"z{i} = MatMul(a{i}, w{i})  a{i + 1} = Tanh(z{i})  " for i in range(2))
    shapes = dict.fromkeys(["w0", "w1", "w2"], (256, 256))
    samples = write_model(
        tessera.directory, f"a0 = Identity(x) {layers} y = MatMul(a2, w2)", shapes, (256,)
    )
    np.save(tessera.directory / "x.npy", np.tile(samples[:, :4], 64))
    result = tessera(*import_words())
    assert "--headroom worst is not the default here" in result.stderr
    assert result.json["wrap_around"] == "possible"
    assert result.json["held_out_samples"] == 50


def test_default_is_not_a_headroom_that_gets_the_model_refused(tmp_path):
    """The held-out samples lie close together, so the same noise is more of their spread."""
    samples = write_model(tmp_path, "z = Gemm(x, w0, b0)  a = Tanh(z)  y = Gemm(a, w1, b1)")
    np.save(tmp_path / "x.npy", samples * np.where(np.arange(200) == 0, 3, 1)[:, None])
    source = load_model(tmp_path / "net.onnx", str(tmp_path / "x.npy"))
    assert fit(source, SETS[0], None, samples)[1]["headroom"] == "worst"
    with pytest.raises(InputError, match="give less --headroom"):
        fit(source, SETS[0], "worst", samples / 8)
    assert fit(source, SETS[0], None, samples / 8)[1]["headroom"] != "worst"


def test_validation_samples_outside_the_box_are_counted(tessera):
    samples = write_model(tessera.directory, TWO_LAYERS)
    samples[:7, 2] = 50
    np.save(tessera.directory / "far.npy", samples)
    found = tessera(*import_words(), "--validate", "far.npy").json
    assert (found["held_out_refused"], found["held_out_samples"]) == (7, 193)


def test_columns_in_different_units_each_keep_their_precision(tessera):
    units = 10.0 ** np.arange(-6, 6, 2)
    random = np.random.default_rng(0)
    weights = {"w": random.normal(size=(6, 2)) / units[:, None]}
    save_model(tessera.directory / "net.onnx", "y = MatMul(x, w)", weights, (6,))
    samples = np.float32(random.normal(size=(100, 6)) * units)
    np.save(tessera.directory / "x.npy", samples)
    tessera(*import_words())
    clear = run_clear(tessera.directory / "net.onnx", samples)
    np.testing.assert_allclose(simulate(tessera, samples), clear, atol=1e-3)


def test_client_file_tells_nothing_of_the_calibration_or_the_job(tessera, contents):
    samples, told = write_model(tessera.directory, TWO_LAYERS), []
    client = tessera.directory / "net.client.h5"
    for peak in (1.37, 1.61):
        np.save(tessera.directory / "patients.npy", peak * samples + 1)
        tessera(
            *import_words("patients.npy"), "--headroom", "worst", env={"SLURM_JOB_ID": "987654321"}
        )
        told.append(contents(client))
    assert set(told[0]) == {f"input/{x}" for x in ("shape", "scale", "offset", "low", "high")}
    np.testing.assert_equal(*told)
    with h5py.File(client) as file:
        assert set(file["run"].attrs) == {"version", "command", "ranks"}
    for word in (b"987654321", b"patients.npy", b"hosts"):
        assert word in (tessera.directory / "net.h5").read_bytes()
        assert word not in client.read_bytes()


def test_only_a_box_needs_a_newer_reader(tessera):
    write_model(tessera.directory, "z = Gemm(x, w0, b0)  a = Tanh(z)  y = Gemm(a, w1, b1)")
    for headroom, versions in (("2", [1, 1]), ("worst", [1, 2])):
        tessera(*import_words(), "--headroom", headroom)
        files = (tessera("info", name, "--json").json for name in ("net.h5", "net.client.h5"))
        assert [file["format_version"] for file in files] == versions


@pytest.mark.parametrize(
    ("calibration", "words", "message"),
    [
        (np.s_[:3], [], "too few calibration samples: 3"),
        (np.arange(200) % 3, [], "too few calibration samples: 3"),
        (np.s_[:], ["--headroom", "0.5"], "--headroom takes"),
        (np.s_[:], ["--refine", "17"], "--refine takes 0 to 16"),
        (np.s_[:], ["--refine", "2", "--headroom", "2"], "goes with --headroom worst"),
        (np.s_[:], ["--headroom", "nan"], "--headroom takes"),
        (np.s_[:], ["--validate", "narrow.npy"], "samples of the same shape"),
        (np.s_[:], ["--validate", "far.npy"], "would take 0 of the 200"),
    ],
)
def test_bad_requests_are_refused(tessera, calibration, words, message):
    samples = write_model(tessera.directory, TWO_LAYERS)
    for name, array in (
        ("x", samples[calibration]),
        ("narrow", samples[:, 1:]),
        ("far", samples + 9),
    ):
        np.save(tessera.directory / f"{name}.npy", array)
    assert message in tessera(*import_words(), *words, status=2).stderr
    assert not list(tessera.directory.glob("*.h5"))
