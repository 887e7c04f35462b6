"""Every operator against ONNX Runtime, through import, prove and verify, on fresh samples."""

import numpy as np
import onnx
import onnxruntime
import pytest

from integer_model import Model
from round_trip import assert_close, import_model, infer, parse_model, prove, run_onnx

RANDOM = np.random.default_rng(4)
CONSTANTS = {
    "matrix": RANDOM.normal(size=(6, 5)),
    "stack": RANDOM.normal(size=(4, 6, 3)),
    "vector": RANDOM.normal(size=6),
    "channels": RANDOM.uniform(0.5, 2, 4),
    "kernel1": RANDOM.normal(size=(4, 2, 3)),
    "kernel2": RANDOM.normal(size=(4, 2, 2, 3)),
    "table": RANDOM.normal(size=(9, 6)),
    "causal": np.triu(np.full((6, 6), -np.inf), 1),
    "learned": 0.7391,
    "zero": 0.0,
    "half": 0.5,
    "one": 1.0,
    "two": 2.0,
    "three": 3.0,
    "root2": 2**0.5,
    "cubic": 0.044715,
    "slope": (2 / np.pi) ** 0.5,
    "epsilon": 1e-5,
    "huge": -1e4,
    **{f"i{n}".replace("-", "m"): [n] for n in (-9, -2, -1, 0, 1, 2, 3, 6)},
    "image": [0, 4, 2, 3],
    "square": [0, 1, 6, 4],
    "pads": [0, 1, 2, 0, -1, 1],
    "thrice": [1, 3, 1, 1],
    "order": [[5, 0], [-1, 2]],
}

# x and u are [N, 4, 6]; token is [N, 6] in 0 to 8; mask is [N, 6], with ones and then zeros.
CASES = {
    "conv 1-D": "y = Conv<group=2, strides=[2], pads=[2,1], dilations=[2]>(x, kernel1, channels)",
    "conv 2-D": 'r = Reshape(x, image) y = Conv<group=2, auto_pad="SAME_LOWER">(r, kernel2)',
    "batch norm": "y = BatchNormalization(x, channels, channels, channels, channels)",
    "batch norm after conv": "c = Conv<group=2>(x, kernel1, channels) "
    "b = BatchNormalization(c, channels, channels, channels, channels) y = Relu(b)",
    "max pool": "r = Reshape(x, square) "
    "y = MaxPool<kernel_shape=[3,2], strides=[2,2], pads=[1,1,1,0], ceil_mode=1>(r)",
    "average pool": "r = Reshape(x, square) "
    "y = AveragePool<kernel_shape=[3,2], strides=[2,1], pads=[1,1,1,0]>(r)",
    "global pools": "y = GlobalAveragePool(x) z = GlobalMaxPool(u)",
    "matmul": "t = Transpose<perm=[0,2,1]>(u) y = MatMul(x, t) z = MatMul(x, matrix)",
    "stacked weights": "r = Unsqueeze(x, i2) y = MatMul(r, stack) z = MatMul(x, vector)",
    "einsum": 'y = Einsum<equation="nik,njk->nji">(x, u) z = Einsum<equation="...j,jk">(x, matrix)',
    "broadcasting": "m = ReduceMax(u, i1) a = Add(x, m) b = Sub(vector, a) y = Mul(b, m)",
    "division": "a = Abs(u) b = Add(a, half) y = Div(x, b) n = Neg(b) z = Div(vector, n)",
    "division by either sign": "c = Greater(u, zero) d = Where(c, two, learned) "
    "e = Sub(d, one) y = Div(x, e)",
    "sums and means": "y = ReduceSum<keepdims=0>(x, i1) z = ReduceMean(u, im1)",
    "maxima and minima": "y = ReduceMin(x, i2) z = Max(x, u, vector)",
    "softmax": "s = Mul(x, three) y = Softmax<axis=1>(s) z = LogSoftmax(u)",
    "softmax with a constant mask": "t = Transpose<perm=[0,2,1]>(u) s = MatMul(t, x) "
    "m = Add(s, causal) y = Softmax(m)",
    "softmax with an added mask": "f = Cast<to=1>(mask) g = Unsqueeze(f, i1) h = Sub(one, g) "
    "m = Mul(h, huge) s = Add(x, m) y = Softmax(s)",
    "softmax with a selected mask": "f = Cast<to=9>(mask) g = Unsqueeze(f, i1) "
    "s = Where(g, x, huge) y = Softmax(s)",
    "softmax spelled out": "e = Exp(x) s = ReduceSum(e, im1) y = Div(e, s)",
    "layer norm": "y = LayerNormalization(x, vector, vector)",
    "rms norm spelled out": "p = Pow(x, two) m = ReduceMean(p, im1) e = Add(m, epsilon) "
    "s = Sqrt(e) r = Reciprocal(s) n = Mul(x, r) y = Mul(vector, n)",
    "l2 normalisation": "n = ReduceL2(x, im1) c = Clip(n, epsilon) y = Div(x, c)",
    "rotary embedding": "a = Slice(x, i0, i3, i2) b = Slice(x, i3, i6, i2) n = Neg(b) "
    "r = Concat<axis=2>(n, a) c = Cos(vector) s = Sin(vector) p = Mul(x, c) q = Mul(r, s) "
    "y = Add(p, q)",
    "embedding": "y = Gather(table, token) c = CumSum(mask, i1) z = Gather(table, c)",
    "indices from the data": "i = Sub(token, i3) j = Unsqueeze(i, i1) "
    "y = GatherElements<axis=2>(x, j) k = Unsqueeze(mask, i2) z = GatherND<batch_dims=1>(u, k)",
    "argmax": "y = ArgMax<axis=1>(token) z = ArgMin<axis=1, select_last_index=1>(mask)",
    "comparisons": "a = Less(token, i3) b = Equal(mask, i1) y = And(a, b) "
    "c = GreaterOrEqual(token, i6) z = Or(c, b)",
    "where": "c = Less(x, u) y = Where(c, x, u)",
    "clip": "y = Clip(x, zero, one) n = Neg(learned) z = Clip(u, n, learned)",
    "prelu": "y = PRelu(x, vector) z = PRelu(u, learned)",
    "pad": 'y = Pad(x, pads, learned) z = Pad<mode="reflect">(u, pads)',
    "concat, slice, split": "c = Concat<axis=1>(x, u, x) y = Slice(c, im2, im9, i1, im2) "
    "a, z = Split<axis=2, num_outputs=2>(u)",
    "transpose, expand, gather": "t = Unsqueeze(x, i1) e = Expand(t, thrice) "
    "y = Transpose<perm=[0,3,1,2]>(e) z = Gather<axis=2>(u, order)",
    "shape subgraph": "s = Shape(x) n = Gather(s, i0) to = Concat<axis=0>(n, im1, i3) "
    "y = Reshape(x, to)",
    "gelu by erf": "a = Div(x, root2) e = Erf(a) p = Add(e, one) h = Mul(x, half) y = Mul(h, p)",
    "gelu by tanh": "c = Pow(x, three) d = Mul(c, cubic) e = Add(x, d) f = Mul(e, slope) "
    "t = Tanh(f) p = Add(one, t) m = Mul(x, p) y = Mul(m, half)",
    "silu": "s = Sigmoid(x) y = Mul(x, s)",
    "chain": "a = Elu(x) b = Tanh(a) c = Softplus(b) y = Log(c)",
    "learned swish": "b = Mul(x, learned) s = Sigmoid(b) y = Mul(x, s)",
}
TYPES = {"x": "float[N,4,6]", "u": "float[N,4,6]", "token": "int64[N,6]", "mask": "int64[N,6]"}


def model_of(body, opset=18, types=TYPES):
    words = set(body.translate(str.maketrans("(),", "   ")).split())
    inputs = ", ".join(f"{kind} {name}" for name, kind in types.items() if name in words)
    constants = {name: value for name, value in CONSTANTS.items() if name in words}
    model = parse_model(f"case ({inputs}) => () {{ {body} }}", opset, **constants)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in "yz" if name in words)
    return model


def samples(count, seed):
    random = np.random.default_rng(seed)
    return {
        "x": random.normal(size=(count, 4, 6)),
        "u": random.normal(size=(count, 4, 6)),
        "token": random.integers(0, 9, (count, 6)),
        "mask": (np.arange(6) < random.integers(1, 7, (count, 1))).astype(int),
    }


@pytest.mark.parametrize("name", CASES)
def test_operator(tessera, name):
    model, fresh = model_of(CASES[name]), samples(3, seed=1)
    assert import_model(tessera.directory, model, samples(24, seed=0))["precision"] == "standard"
    assert_close(prove(tessera, fresh), run_onnx(model, fresh))


@pytest.mark.parametrize("name", ["gelu by erf", "gelu by tanh", "silu", "chain"])
def test_a_chain_of_unary_operators_is_one_table(tmp_path, name):
    import_model(tmp_path, model_of(CASES[name]), samples(4, seed=0), "--output-bits", "all")
    ops = [line.op for line in Model.read(tmp_path / "net.h5").lines]
    assert [op for op in ops if op != "reshape"] == ["input", "constant", "lookup", "output"]


@pytest.mark.parametrize("name", ["learned swish", "prelu", "clip", "pad", "layer norm"])
def test_learned_values_stay_out_of_public_constants(tmp_path, monkeypatch, name):
    """With other learned values, the weights change and nothing else does."""
    models = []
    for factor in (1, 1.01):
        for constant in ("learned", "vector"):
            monkeypatch.setitem(CONSTANTS, constant, factor * CONSTANTS[constant])
        import_model(tmp_path, model_of(CASES[name]), samples(24, seed=0))
        models.append(Model.read(tmp_path / "net.h5"))
    assert models[0].text == models[1].text
    for line in models[0].of_kind("weight", "constant"):
        same = np.array_equal(*(model.stored[line.name] for model in models))
        assert same == (line.op == "constant")


def test_an_integer_matrix_is_committed(tmp_path):
    model = model_of("y = MatMul(token, whole)")
    whole = np.arange(30, dtype=np.int64).reshape(6, 5)
    model.graph.initializer.append(onnx.numpy_helper.from_array(whole, "whole"))
    import_model(tmp_path, model, samples(24, seed=0))
    kinds = [line.op for line in Model.read(tmp_path / "net.h5").of_kind("weight", "constant")]
    assert kinds == ["weight"]


def test_attributes_of_old_opsets(tessera):
    body = """
        a = Slice<starts=[1], ends=[-1], axes=[2]>(x)
        b = Pad<pads=[0,1,0,0,0,1], value=0.25>(a)
        c = Clip<min=-0.5, max=1.5>(b)
        d = ReduceSum<axes=[1]>(c)
        e = Add(c, d)
        y = Softmax<axis=1>(e)
        f, g = Split<axis=1, split=[3,1]>(u)
        z = Squeeze<axes=[1]>(g)
    """
    model, inputs = model_of(body, opset=9), samples(5, seed=0)
    import_model(tessera.directory, model, inputs)
    assert_close(infer(tessera, inputs), run_onnx(model, inputs))


def test_the_newest_opset(tessera):
    inputs = samples(3, seed=0)
    import_model(tessera.directory, model_of(CASES["silu"], onnx.defs.onnx_opset_version()), inputs)
    assert_close(infer(tessera, inputs), run_onnx(model_of(CASES["silu"]), inputs))


def test_float16_and_symbolic_axes(tessera):
    model = parse_model(
        "half (float16[batch, time, 6] x) => (float16[batch, time, 5] y) "
        "{ p = MatMul(x, w) y = Tanh(p) }",
        w=CONSTANTS["matrix"].astype(np.float16),
    )
    inputs = {"x": samples(5, seed=0)["x"].astype(np.float16)}
    summary = import_model(tessera.directory, model, inputs)
    assert summary["outputs"][0]["shape"] == [4, 5]
    assert_close(infer(tessera, inputs), run_onnx(model, inputs))


@pytest.mark.parametrize("size", [1e-6, 1e6])
def test_scales_follow_the_data(tessera, size):
    model = model_of("p = MatMul(x, matrix) r = Relu(p) y = Mul(r, r)")
    inputs = {"x": size * samples(5, seed=0)["x"]}
    import_model(tessera.directory, model, inputs)
    assert_close(infer(tessera, inputs), run_onnx(model, inputs))


@pytest.mark.skipif(
    onnxruntime.__version__.startswith("1.20."),
    reason="its own LayerNormalization loses this signal, so the import is refused",
)
def test_a_small_signal_on_a_large_offset_gets_more_bits(tessera):
    model = model_of("n = LayerNormalization(x, vector) y = Tanh(n)")
    inputs = {"x": 1000 + samples(5, seed=0)["x"]}
    assert import_model(tessera.directory, model, inputs)["inputs"][0]["step"] <= 2.0**-10
    assert_close(prove(tessera, inputs), run_onnx(model, inputs), tolerance=1e-2)


def test_a_function_with_outliers_is_interpolated(tessera):
    model, inputs = model_of(CASES["silu"]), samples(5, seed=0)
    inputs["x"][0, 0, 0] = -3000
    import_model(tessera.directory, model, inputs)
    assert len(Model.read(tessera.directory / "net.h5").of_kind("lookup")) == 2
    assert_close(prove(tessera, inputs), run_onnx(model, inputs), tolerance=1e-2)
