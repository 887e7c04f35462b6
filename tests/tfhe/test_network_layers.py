"""Which float models become encrypted networks, and how their layers are stored and run."""

import shutil

import h5py
import numpy as np
import pytest

from small_models import unchecked
from tessera.importer.onnx.model import load_model
from tessera.tfhe.fit import fit
from tessera.tfhe.forms import weighted_sums
from tessera.tfhe.layers import read_layers
from tessera.tfhe.params import SETS
from tfhe_networks import (
    CNN_SHAPES,
    RESIDUAL_CNN,
    TWO_LAYERS,
    import_words,
    run_clear,
    simulate,
    write_model,
)

IMAGE = (2, 5, 6)
KERNELS = {"k": (4, 2, 3, 3), "c": (4,), "next": (4, 4, 3, 3), "half": (4, 1, 2, 3)}
KERNELS |= {"slope": (4, 1, 1), "rows": (6, 3), "line": (3, 2, 4)}
SAME = "Conv<pads = [1, 1, 1, 1]>"
CONV = f"z = {SAME}(x, k, c)  a = Relu(z)"


def check_layers(directory, samples, bootstraps):
    source = load_model(directory / "net.onnx", str(directory / "x.npy"), public=["*"])
    clear = run_clear(directory / "net.onnx", samples)
    for split in (False, True):
        layers = read_layers(source.graph, split_relus=split)
        sources = [samples.reshape(len(samples), -1).T]
        for layer in layers:
            sums = (weighted_sums(layer.terms, sources) + layer.bias[:, None]).T
            if layer.activation:
                values = layer.activation(sums.reshape(-1, layer.channels))
                sources.append(values.reshape(sums.shape).T)
        np.testing.assert_allclose(sums, clear, atol=1e-5)
        assert sum(len(layer.bias) for layer in layers[:-1]) == bootstraps
    _, findings = fit(source, SETS[0], 1.5, None)
    assert findings["relative_error"] < (0.15 if bootstraps else 1e-5)


@pytest.mark.parametrize(
    ("body", "bootstraps"),
    [
        ("y = MatMul(x, w0)", 0),
        ("a = Relu(x)  y = Gemm(a, w0, b0)", 6),
        ("z = MatMul(x, w0)  c = Add(z, b0)  a = LeakyRelu(c)  y = Gemm(a, w1, b1)", 3),
        ("z = Gemm(x, w0, b0)  g = Sigmoid(z)  a = Mul(z, g)  y = Gemm(a, w1, b1)", 3),
        ("z = Gemm(x, w0)  q = Gemm(z, square)  r = Add(z, q)  a = Relu(r)  y = Tanh(a)", 3),
        ("z = Gemm(x, w0)  a = Relu(z)  q = Gemm(a, square)  y = Add(z, q)", 3),
        ("z = Gemm(x, w0)  q = Gemm(z, square)  y = Min(z, q)", 3),
        ("z = Gemm(x, w0)  m = ReduceMean<axes = [1]>(z)  c = Sub(z, m)  y = Relu(c)", 3),
        ("y = ReduceMax<axes = [1]>(x)", 5),
        (TWO_LAYERS, 5),
    ],
)
def test_perceptrons_are_read_exactly(tmp_path, body, bootstraps):
    check_layers(tmp_path, write_model(tmp_path, body), bootstraps)


@pytest.mark.parametrize(
    ("body", "bootstraps"),
    [
        (
            "z = Conv<strides = [2, 1], dilations = [1, 2], pads = [0, 1, 2, 0]>(x, k)"
            "  e = Relu(z)",
            36,
        ),
        ("z = Conv<group = 2>(x, half, c)  e = PRelu(z, slope)", 64),
        (f"{CONV}  e = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(a)", 4 * 24),
        (f"z = {SAME}(x, k)  e = MaxPool<kernel_shape = [1, 3], pads = [0, 1, 0, 1]>(z)", 240),
        (f"{CONV}  p = AveragePool<kernel_shape = [2, 2]>(a)  e = {SAME}(p, next)", 120),
        (f"{CONV}  e = GlobalAveragePool(a)", 120),
        (f"{CONV}  e = GlobalMaxPool(a)", 120 + 4 * 29),
        (f"{CONV}  q = {SAME}(a, next)  s = Add(a, q)  e = Relu(s)", 240),
        (f"{CONV}  j = Concat<axis = 1>(a, x)  e = Tanh(j)", 300),
        (f"{CONV}  t = Transpose<perm = [0, 2, 1, 3]>(a)  e = MatMul(t, rows)", 120),
        (
            "s = Constant<value = int64[3] {-1, 2, 30}>()  r = Reshape(x, s)"
            "  z = Conv<strides = [3]>(r, line)  e = Relu(z)",
            27,
        ),
    ],
)
def test_convolutional_networks_are_read_exactly(tmp_path, body, bootstraps):
    samples = write_model(tmp_path, f"{body}  y = Flatten(e)", KERNELS, IMAGE)
    check_layers(tmp_path, samples, bootstraps)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("z = Gemm(x, w0, b0)  y = Softmax(z)", "--cut-at"),
        ("z = Gemm(x, w0)  q = Gemm(z, square)  y = Mul(z, q)", "product of two layers"),
        # A table has too few positions for so fast a wave.
        (
            "z = Gemm(x, w0)  k = Constant<value = float {300}>()  f = Mul(z, k)  y = Sin(f)",
            "would put its outputs off",
        ),
    ],
)
def test_models_that_do_not_fit_are_refused(tessera, body, message):
    write_model(tessera.directory, body)
    assert message in tessera(*import_words(), status=2).stderr
    assert not list(tessera.directory.glob("*.h5"))


@pytest.fixture(scope="module")
def cnn(module_tessera):
    """A residual CNN on images of 12 by 12."""
    shapes = CNN_SHAPES | {"w": (72, 3)}
    write_model(module_tessera.directory, RESIDUAL_CNN, shapes, (1, 12, 12))
    module_tessera(*import_words(), "--headroom", 1.5, "--params", "4bit-group3")
    return module_tessera


def test_convolutions_are_stored_once_for_all_places(cnn):
    with h5py.File(cnn.directory / "net.h5") as file:
        assert file.attrs["format_version"] == 2
        residual = file["layers/3"]
        assert (len(residual["bias"]), len(residual["tables"])) == (72, 2)
        # Each channel has a stencil for the inside, and one for each edge and corner.
        assert len(residual["terms/0/starts"]) - 1 == 2 * 9


def test_engine_follows_the_float_cnn_on_any_ranks(cnn, backend):
    samples = np.load(cnn.directory / "x.npy")
    values = simulate(cnn, samples, backend=backend)
    clear = run_clear(cnn.directory / "net.onnx", samples)
    assert 1e-3 < (values - clear).std() / clear.std(0).mean() < 0.1
    assert np.array_equal(simulate(cnn, samples, ranks=3), values)


@pytest.mark.parametrize(
    ("dataset", "value"), [("origin", 71), ("stencil", 18), ("offsets", 1 << 31), ("starts", 999)]
)
def test_stencil_that_reaches_outside_its_source_is_refused(cnn, dataset, value):
    with h5py.File(shutil.copy(cnn.directory / "net.h5", cnn.directory / "bad.h5"), "r+") as file:
        file[f"layers/3/terms/0/{dataset}"][-1] = value
    words = ["infer", "bad.h5", "--input", "x.npy", "--simulate", "-o", "y.h5"]
    assert "checksum" in cnn(*words, status=2).stderr
    unchecked(cnn.directory / "bad.h5").close()
    assert "/layers/3/terms/0 is damaged" in cnn(*words, status=2).stderr
