"""Recurrent layers, control flow, resizing, scatters, old opsets and what one sample is."""

import numpy as np
import onnx
import pytest

from integer_model import Model
from round_trip import assert_close, import_model, parse_model, prove, run_onnx
from tessera.errors import InputError

RANDOM = np.random.default_rng(13)
SHAPES = {
    **{f"w{gates}": (2, 3 * gates, 6) for gates in (1, 3, 4)},
    **{f"r{gates}": (2, 3 * gates, 3) for gates in (1, 3, 4)},
    **{f"b{gates}": (2, 6 * gates) for gates in (1, 3, 4)},
    "peepholes": (2, 9),
    "square": (6, 6),
    "channels": (4,),
    "kernel1": (4, 3, 3),
    "kernel3": (2, 2, 2, 1, 2),
    "each": (4, 6),
    "state": (2, 4, 3),
}
CONSTANTS = {name: RANDOM.uniform(-0.8, 0.8, shape) for name, shape in SHAPES.items()} | {
    "image": [0, 4, 2, 3],
    "volume": [0, 2, 2, 2, 3],
    "twice": [1.0, 1.0, 2.0, 2.0],
    "sizes": [5, 2],
    "three": 3,
    "zero": 0.0,
    "go": True,
    "positive": np.abs(RANDOM.normal(size=(4, 6))) + 0.1,
    "i1": [1],
    "i2": [2],
}
TYPES = {"x": "float[N,4,6]", "place": "int64[N,4,6]", "length": "int32[N]"}
TIME = "t = Transpose<perm=[1,0,2]>(x) "
BOTH = 'hidden_size=3, direction="bidirectional"'
STEP = "{ p = MatMul(h, square) next = Tanh(p) again = Identity(c) shown = Neg(next) }"
STATE = "float[N,4,6]"
BODY = f"g (int64 i, bool c, {STATE} h) => (bool again, {STATE} next, {STATE} shown) {STEP}"
CASES = {
    "rnn": TIME + f'y = RNN<{BOTH}, activations=["Relu", "Softsign"]>(t, w1, r1, b1)',
    "gru": TIME + f"y, z = GRU<{BOTH}>(t, w3, r3, b3)",
    "gru as in PyTorch": TIME + f"y = GRU<{BOTH}, linear_before_reset=1>(t, w3, r3, b3)",
    "lstm": TIME + f'y, h, z = LSTM<{BOTH}, clip=1.5>(t, w4, r4, b4, "", "", "", peepholes)',
    "lstm with lengths": TIME + f"y, z = LSTM<{BOTH}>(t, w4, r4, b4, length)",
    "loop": f"y, z = Loop<body = {BODY}>(three, go, x)",
    "scan": "m = ReduceMax<keepdims=0>(x, i1) y, z = Scan<num_scan_inputs=1, scan_input_axes=[1], "
    "scan_input_directions=[1], scan_output_axes=[1], body = g (float[N,6] s, float[N,6] e) => "
    "(float[N,6] n, float[N,6] o) { a = Add(s, e) n = Tanh(a) o = Mul(n, e) }>(m, x)",
    "transposed convolution": "y = ConvTranspose<group=2, strides=[3], pads=[3,1], dilations=[2], "
    "output_padding=[1]>(x, kernel1)",
    "3-D convolution": "v = Reshape(x, volume) "
    "y = Conv<pads=[1,0,1,1,0,0], strides=[2,1,1]>(v, kernel3)",
    "resize": 'r = Reshape(x, image) y = Resize<mode="linear">(r, "", twice) '
    'z = Resize<mode="cubic", axes=[2,3]>(r, "", "", sizes)',
    "depth to space": 'r = Reshape(x, image) y = DepthToSpace<blocksize=2, mode="CRD">(r)',
    "lrn and lp pool": "r = Reshape(x, image) y = LRN<size=3, alpha=0.5>(r) "
    "z = LpPool<kernel_shape=[2,2], p=3>(r)",
    "top k": "y, z = TopK<largest=0, axis=1>(x, i2)",
    "top k of ties": "y, z = TopK(place, i2)",
    "hardmax and log-sum-exp": "y = Hardmax<axis=1>(x) z = ReduceLogSumExp(x, i2)",
    "one hot": "v = Constant<value_floats=[-0.25, 1.7]>() y = OneHot<axis=1>(place, three, v)",
    "scatter": "n = Neg(x) y = ScatterElements<axis=2>(x, place, n) "
    'z = ScatterElements<axis=1, reduction="add">(x, place, n)',
    "scatter the greatest": 'n = Neg(x) y = ScatterElements<axis=2, reduction="max">(x, place, n)',
}
OLD = {
    "batch norm of each element": (
        7,
        "y = BatchNormalization<spatial=0>(x, each, each, each, positive)",
    ),
    "broadcasting by attribute": (6, "a = Add<broadcast=1, axis=1>(x, each) y = Relu(a)"),
    "upsample": (7, "u = Unsqueeze<axes=[1]>(x) y = Upsample<scales=[1.0,1.0,2.0,3.0]>(u)"),
    "global lp pool": (9, "y = GlobalLpPool(x)"),
}


def model_of(body, opset=18, types=TYPES, **more):
    words = set(body.translate(str.maketrans("(),", "   ")).split())
    inputs = ", ".join(f"{kind} {name}" for name, kind in types.items() if name in words)
    constants = {name: value for name, value in (CONSTANTS | more).items() if name in words}
    model = parse_model(f"case ({inputs}) => () {{ {body} }}", opset, **constants)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in "yz" if name in words)
    return model


def samples(count, seed):
    random = np.random.default_rng(seed)
    return {
        "x": random.normal(size=(count, 4, 6)).astype(np.float32),
        "place": random.integers(-4, 4, (count, 4, 6)),
        "length": random.integers(1, 5, count),
    }


@pytest.mark.parametrize("name", CASES)
def test_operator(tessera, name):
    model, fresh = model_of(CASES[name]), samples(3, seed=1)
    import_model(tessera.directory, model, samples(16, seed=0))
    assert_close(prove(tessera, fresh), run_onnx(model, fresh))


@pytest.mark.parametrize("name", OLD)
def test_old_opset(tessera, name):
    (opset, body), fresh = OLD[name], samples(3, seed=1)
    import_model(tessera.directory, model_of(body, opset), samples(16, seed=0))
    runnable = model_of(body.replace("<broadcast=1, axis=1>", ""), max(opset, 7))
    assert_close(prove(tessera, fresh), run_onnx(runnable, fresh))


def test_a_loop_commits_its_weights_once(tmp_path):
    summary = import_model(tmp_path, model_of(CASES["loop"]), samples(16, seed=0))
    assert summary["weights"] == 36
    assert len(Model.read(tmp_path / "net.h5").of_kind("linear")) == 3


def test_a_branch_on_the_data_is_a_choice_between_both(tessera):
    body = """s = ReduceSum<keepdims=0>(x) c = Less(s, zero)
        y = If<then_branch = a () => (float[1,4,6] p) { p = Relu(x) },
               else_branch = b () => (float[1,4,6] q) { q = MatMul(x, square) }>(c)"""
    model, fresh = model_of(body, types={"x": "float[1,4,6]"}), samples(6, seed=1)
    import_model(tessera.directory, model, samples(16, seed=0))
    assert_close(prove(tessera, fresh), run_onnx(model, fresh))


def test_a_loop_whose_count_comes_from_the_data_is_refused(tmp_path):
    body = f"m = ReduceMax<keepdims=0>(place) [it] y, z = Loop<body = {BODY}>(m, go, x)"
    model = model_of(body, types={"x": "float[1,4,6]", "place": "int64[1,4,6]"})
    with pytest.raises(InputError, match=r"'it' \(Loop\) repeats a number of times that depends"):
        import_model(tmp_path, model, samples(4, seed=0))


@pytest.mark.parametrize(
    ("body", "shapes"),
    [
        ("r = Reshape(x, to) y = Relu(r)", {"to": [4, 24]}),
        (
            "r = Reshape(x, to) p = MatMul(r, square) y = Reshape(p, back)",
            {"to": [16, 6], "back": [4, -1]},
        ),
        (
            TIME + "r = Reshape(t, to) p = Reshape(r, back) y = Transpose<perm=[1,0,2]>(p)",
            {"to": [16, 6], "back": [4, 4, 6]},
        ),
        ("e = Expand(each, to) y = Concat<axis=1>(e, x)", {"to": [4, 4, 6]}),
        (
            TIME + f'o = RNN<{BOTH}>(t, w1, r1, b1, "", state) y = Transpose<perm=[2,0,1,3]>(o)',
            {"state": np.ones((2, 4, 3))},
        ),
    ],
)
def test_a_batch_size_that_was_fixed_at_export(tessera, body, shapes):
    model = model_of(body, types={"x": "float[4,4,6]"}, **shapes)
    assert import_model(tessera.directory, model, samples(10, seed=0))["inputs"][0]["shape"] == [
        4,
        6,
    ]
    x = samples(4, seed=1)["x"]
    assert_close(prove(tessera, {"x": x}), run_onnx(model, {"x": x[None]}))


@pytest.mark.parametrize(
    ("first", "given"), [("4", (8, 4, 6)), ("4", (32, 6)), ("T", (8, 4, 6)), ("T", (4, 6))]
)
def test_a_first_axis_that_is_no_batch_belongs_to_the_sample(tessera, capsys, first, given):
    body = "t = Transpose(x) s = MatMul(x, t) p = Softmax(s) y = MatMul(p, x)"
    model, x = model_of(body, types={"x": f"float[{first},6]"}), samples(8, seed=0)["x"]
    calibration = x.ravel()[: np.prod(given)].reshape(given)
    assert import_model(tessera.directory, model, {"x": calibration})["inputs"][0]["shape"] == [
        4,
        6,
    ]
    assert ("4 rows together are one sample" in capsys.readouterr().err) == (len(given) == 2)
    assert_close(prove(tessera, {"x": x[:2]}), run_onnx(model, {"x": x[:2]}), tolerance=1e-2)
