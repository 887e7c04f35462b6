"""Small columns beside large ones, bounds that calibration cannot see, and the reported error."""

import numpy as np
import onnx
import pytest

from round_trip import (
    assert_columns_close,
    import_model,
    infer,
    parse_model,
    prove,
    run_onnx,
    save_inputs,
)
from tessera.errors import InputError
from tessera.importer.floats.session import runs_opset
from tessera.importer.quantise import engine
from tessera.importer.quantise.integer import Builder, Format, IntegerModel, Output

RANDOM = np.random.default_rng(12)
SIZES = np.array([2e5, 30, 1, 0.004])
W = RANDOM.normal(size=(4, 4))
PLAIN = RANDOM.normal(size=(96, 4))
RAW = SIZES * (3 + PLAIN)


def model_of(body, opset=18, **constants):
    return parse_model(f"net (float[N,4] x) => (float y) {{ {body} }}", opset, **constants)


CASES = {
    "a scaler": (
        RAW,
        "c = Sub(x, m) s = Div(c, d) y = MatMul(s, w)",
        {"m": 3 * SIZES, "d": SIZES, "w": W},
    ),
    "a scaler in the weights": (RAW, "p = MatMul(x, w) y = Tanh(p)", {"w": W / SIZES[:, None] / 9}),
    "targets in the weights": (
        PLAIN,
        "r = Relu(x) y = Gemm(r, w, b)",
        {"w": W * SIZES, "b": SIZES},
    ),
    "hidden channels": (
        PLAIN,
        "p = MatMul(x, w) r = Relu(p) y = MatMul(r, v)",
        {"w": W * SIZES, "v": W / SIZES[:, None]},
    ),
    "columns that pass through": (RAW, "r = Relu(x) y = Concat<axis=1>(r, x)", {}),
    "a ratio of columns": (
        RAW + 2 * SIZES,
        "r = Gather<axis=1>(x, i) y = Div(x, r)",
        {"i": [1, 1, 1, 3]},
    ),
    "a large offset": (
        PLAIN + 5e4,
        "c = Sub(x, m) y = MatMul(c, w)",
        {"m": np.full(4, 5.0001e4), "w": W},
    ),
    "decayed weights": (
        PLAIN,
        "p = Gemm(x, t, b) r = Relu(p) y = Add(r, x)",
        {"t": W * 1e-38, "b": SIZES / 1e5},
    ),
    "a decayed branch": (PLAIN, "p = Mul(x, t) q = Mul(p, p) y = Add(q, x)", {"t": SIZES * 1e-22}),
    "a logarithm of money": (np.exp(4 + 3 * PLAIN.clip(-2, 2)), "y = Log(x)", {}),
    "a cube root": (np.exp(3 * PLAIN.clip(-2, 2)), "y = Pow(x, t)", {"t": 1 / 3}),
    "exponentials of a price and a rate": (
        PLAIN / 2,
        "s = Add(x, b) y = Exp(s)",
        {"b": np.log(SIZES)},
    ),
    "a rare class": (PLAIN, "s = Add(x, b) y = Softmax(s)", {"b": [0.1, 0, 0, -10.5]}),
    "a logit with outliers": (PLAIN**9, "y = Sigmoid(x)", {}),
    "a constant base": (PLAIN, "y = Pow(b, x)", {"b": 1.37}),
    "a guarded logarithm": (9 * PLAIN, "s = Softmax(x) g = Add(s, e) y = Log(g)", {"e": 1e-8}),
    "a clipped logarithm": (9 * PLAIN, "s = Softmax(x) g = Clip(s, e) y = Log(g)", {"e": 1e-7}),
    "a logit of raw data": (PLAIN + 2e4, "c = Add(x, m) y = Softmax(c)", {"m": np.full(4, -2e4)}),
    "an outlier channel": (
        PLAIN + 3000 * np.eye(4)[1],
        "n = RMSNormalization(x, g) y = MatMul(n, w)",
        {"g": [900.0, 0.1, 900, 900], "w": W, "opset": 23},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_every_column_is_right(tessera, name):
    x, body, constants = CASES[name]
    model, fresh = model_of(body, **constants), {"x": x[64:]}
    if constants.get("opset") and not runs_opset(constants["opset"]):
        pytest.skip("this ONNX Runtime is older than the operator")
    import_model(tessera.directory, model, {"x": x[:64]})
    assert_columns_close(prove(tessera, fresh), run_onnx(model, fresh))


@pytest.mark.parametrize(
    "body",
    [
        "y = LayerNormalization(x, g)",
        "y = LayerNormalization<epsilon=1e-12>(x, g)",
        "y = LpNormalization(x)",
        "s = ReduceSumSquare(x, i) c = Max(s, e) n = Sqrt(c) r = Reciprocal(n) y = Mul(x, r)",
        "y = LpNormalization<p=1>(x)",
        "n = ReduceL2(x, i) c = Clip(n, e) y = Div(x, c)",
    ],
)
def test_a_norm_takes_a_row_of_zeros_that_calibration_did_not_have(tessera, body):
    model = model_of(body, g=W[0], i=[1], e=1e-12)
    import_model(tessera.directory, model, {"x": PLAIN})
    rows = {"x": np.vstack([np.zeros(4), np.full(4, 2.0), PLAIN[0] / 50])}
    np.testing.assert_allclose(
        prove(tessera, rows)["y"], run_onnx(model, rows)["y"][:, 0], atol=0.02
    )


def test_a_price_shows_no_more_digits_because_a_rate_stands_beside_it(tessera):
    import_model(
        tessera.directory,
        model_of("y = MatMul(x, w)", w=W * SIZES),
        {"x": PLAIN},
        "--inference-only",
    )
    found = prove(tessera, {"x": PLAIN})
    assert_columns_close(found, {"y": PLAIN @ (W * SIZES)})
    assert not np.any(found["y"][:, 0] % 64)


def test_the_error_is_reported_for_each_column_of_the_validation_samples(tessera):
    model, unseen = model_of("y = MatMul(x, w)", w=W * [99, 9, 1, 1]), {"x": PLAIN[16:]}
    options = "--validate", save_inputs(tessera.directory / "v.h5", unseen), "--output-bits", 8
    summary = import_model(tessera.directory, model, {"x": PLAIN[:16]}, *options)
    gaps = infer(tessera, unseen)["y"] - run_onnx(model, unseen)["y"][:, 0]
    errors = np.sqrt(np.mean(gaps**2, 0)) / run_onnx(model, {"x": PLAIN})["y"][:, 0].std(0)
    (output,) = summary["outputs"]
    assert output["column_errors"] == pytest.approx(errors, rel=0.01)
    assert output["relative_error"] == pytest.approx(errors.max(), rel=0.01)
    assert output["relative_error"] > 20 * output["overall_error"]
    assert summary["errors_measured_on"] == "validation samples"
    assert summary["samples_compared_with_onnx_runtime"] == 80


def test_held_out_samples_measure_the_error_and_then_calibrate_too(tessera, capsys):
    x = PLAIN[:32].copy()
    x[2] *= 1e4  # the first that is held out
    summary = import_model(tessera.directory, model_of("y = MatMul(x, w)", w=W), {"x": x})
    assert summary["errors_measured_on"] == "held-out calibration samples"
    assert (summary["samples_compared_with_onnx_runtime"], summary["samples_past_the_ranges"]) == (
        7,
        1,
    )
    assert "1 of the held-out samples go past the ranges" in capsys.readouterr().err
    np.testing.assert_allclose(infer(tessera, {"x": x})["y"], x @ W, atol=0.01, rtol=0.01)


def test_too_few_samples_to_hold_out_are_pointed_out(tmp_path, capsys):
    summary = import_model(tmp_path, model_of("y = Relu(x)"), {"x": PLAIN[:3]})
    assert summary["errors_measured_on"] == "calibration samples"
    assert "--validate" in capsys.readouterr().err


FAR = 10.0 ** np.array([15, 5, -5, -15])
PICTURE = "i = Reshape(x, shape) c = Conv(i, k) r = Relu(c) p = MaxPool<kernel_shape=[2]>(r) "
FAR_CASES = {
    "inputs before a scaler": (
        FAR * (3 + PLAIN),
        CASES["a scaler"][1],
        {"m": 3 * FAR, "d": FAR, "w": W},
    ),
    "inputs and weights": (
        FAR * PLAIN,
        "p = MatMul(x, w) y = Tanh(p)",
        {"w": W / FAR[:, None] / 3},
    ),
    "hidden columns": (PLAIN, CASES["hidden channels"][1], {"w": W * FAR, "v": W / FAR[:, None]}),
    "channels": (
        PLAIN,
        PICTURE + "y = Conv(p, v)",
        {"shape": [-1, 1, 4], "k": (W[:, :2] * FAR[:, None])[:, None], "v": (W / FAR)[..., None]},
    ),
    "outputs": (PLAIN, "y = Gemm(x, w, b)", {"w": W * FAR**0.36, "b": FAR**0.36}),
}


@pytest.mark.parametrize("name", FAR_CASES)
def test_columns_far_apart_get_scales_of_their_own(tessera, name):
    x, body, constants = FAR_CASES[name]
    model, fresh = model_of(body, **constants), {"x": x[64:]}
    import_model(tessera.directory, model, {"x": x[:64]})
    assert_columns_close(prove(tessera, fresh), run_onnx(model, fresh))


def test_columns_too_far_apart_for_any_output_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"loses too much.*a column of output 'y'"):
        import_model(tmp_path, model_of("y = Neg(x)"), {"x": PLAIN * [1e12, 1, 1, 1e-6]})


def test_a_graph_that_the_engine_refuses_is_not_written(tmp_path, monkeypatch):
    builder = Builder()
    x = y = builder.checked("input", (), (2,), Format(0, 16), shape=(2,))
    x.origin = "x"
    assert engine.objection(IntegerModel({"x": x}, {"y": Output(y, {})}), training=False) is None
    for _ in range(1100):
        y = builder.slice(y, 0, range(1, -1, -1))
    assert engine.objection(IntegerModel({"x": x}, {"y": Output(y, {})}), training=False)

    monkeypatch.setattr(engine, "objection", lambda *_, **__: "it is too long")
    with pytest.raises(InputError, match="the engine cannot prove it: it is too long"):
        import_model(tmp_path, model_of("y = Relu(x)"), {"x": PLAIN})
    assert not (tmp_path / "net.h5").exists()


def test_a_malformed_model_gives_a_message_and_no_traceback(tessera):
    model = model_of("y = MatMul(x, w)", w=W)
    model.graph.input[0].type.tensor_type.elem_type = 99
    onnx.save(model, tessera.directory / "net.onnx")
    np.save(tessera.directory / "s.npy", PLAIN)
    message = tessera("import", "net.onnx", "--calibrate", "s.npy", "-o", "net.h5", status=2).stderr
    assert "is malformed" in message
    assert "Traceback" not in message
