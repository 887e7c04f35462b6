"""What an imported model gives away: through its outputs, its public constants and its file."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest

from integer_model import Model
from round_trip import assert_close, import_model, infer, parse_model, prove, read_outputs, run_onnx
from tessera.errors import InputError
from tessera.result_file import result_file

RANDOM = np.random.default_rng(8)
X = {"x": RANDOM.normal(size=(32, 6))}
W = RANDOM.normal(size=(6, 4))
GPT2 = Path(__file__).parent / "exported" / "gpt2.dynamo.onnx"


def model_of(body="y = MatMul(x, w)", opset=18, **constants):
    text = f"net (float[N,6] x) => (float y) {{ {body} }}"
    return parse_model(text, opset, **({"w": W} | constants))


def run_import(tessera, model, *options, **settings):
    onnx.save(model, tessera.directory / "net.onnx")
    np.save(tessera.directory / "s.npy", X["x"])
    words = ["import", "net.onnx", "--calibrate", "s.npy", "-o", "net.h5", "--json"]
    return tessera(*words, *options, **settings)


def levels(values):
    """How many steps of their finest binary digit the values span."""
    integers = np.ldexp(values, 48).astype(np.int64)
    common = int(np.bitwise_or.reduce(integers, axis=None))
    return np.ptp(integers) // (common & -common)


def test_real_outputs_are_rounded_by_default(tessera):
    summary = run_import(tessera, model_of(), "--validate", "s.npy").json
    found = prove(tessera, X)["y"]
    assert 2**11 <= levels(found) <= 2**12
    (output,) = summary["outputs"]
    assert (output["shows"], output["bits"]) == ("rounded values", 12)
    assert "48 bits per sample" in summary["outputs_reveal"]
    assert output["greatest_error"] == pytest.approx(abs(found - X["x"] @ W).max(), rel=0.01)


def test_neighbouring_inputs_cannot_be_told_apart_unless_all_bits_are_kept(tessera):
    nudged = {"x": X["x"][:1] + np.eye(6) * 2.0**-10}
    small = model_of(w=np.vstack([W[:1], W[1:] / 100]))
    import_model(tessera.directory, small, X)
    assert len(np.unique(infer(tessera, nudged)["y"], axis=0)) < 4
    summary = import_model(tessera.directory, small, X, "--output-bits", "all")
    assert len(np.unique(infer(tessera, nudged)["y"], axis=0)) == 6
    assert "can be solved" in summary["outputs_reveal"]


@pytest.mark.parametrize("bits", [3, 20])
def test_the_owner_chooses_the_bits(tessera, bits):
    summary = import_model(tessera.directory, model_of(), X, "--output-bits", bits)
    assert summary["precision"] == "standard"
    assert 2 ** (bits - 1) <= levels(infer(tessera, X)["y"]) <= 2**bits


@pytest.mark.parametrize(("gains", "offset"), [([1e4, 1, 1, 0.1], 0), (1, 5000)])
def test_rounding_keeps_small_signals_beside_large_values(tessera, gains, offset):
    w, b = W * gains, np.full(4, offset + 0.25)
    import_model(tessera.directory, model_of("y = Gemm(x, w, b)", w=w, b=b), X)
    expected = X["x"] @ w + b
    assert np.all(abs(infer(tessera, X)["y"] - expected).max(0) < 0.02 * expected.std(0))


@pytest.mark.parametrize("classes", [1, 4])
def test_the_class_alone(tessera, classes):
    summary = run_import(tessera, model_of(w=W[:, :classes]), "--class-only").json
    scores = X["x"] @ W[:, :classes]
    found = prove(tessera, X)["y"]
    assert found.dtype == np.int64
    assert np.array_equal(found, scores.argmax(1) if classes > 1 else scores[:, 0] > 0)
    assert summary["outputs"][0]["shows"] == "class"
    assert not summary["trainable"]


def test_a_lone_probability_is_not_taken_for_a_logit(tmp_path):
    with pytest.raises(InputError, match="--cut-at"):
        import_model(
            tmp_path, model_of("z = MatMul(x, w) y = Sigmoid(z)", w=W[:, :1]), X, "--class-only"
        )


@pytest.mark.parametrize(
    "words",
    [
        "--output-bits 0",
        "--output-bits 41",
        "--output-bits many",
        "--output-bits 8 --class-only",
        "--class-only --for tfhe",
        "--public absent",
        "--public w",
    ],
)
def test_options_that_make_no_sense(tmp_path, words):
    with pytest.raises(InputError, match=words.split()[0]):
        import_model(tmp_path, model_of(), X, *words.split())


@pytest.mark.parametrize("options", [[], ["--output-bits", 16], ["--class-only"]])
def test_a_language_model_generates_however_its_output_is_limited(tessera, options):
    tokens = np.random.default_rng(0).integers(0, 23, (8, 6))
    model = onnx.load(GPT2)
    mask = model.graph.input.pop().name
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((1, 6), np.int64), mask))
    import_model(tessera.directory, model, {"input_ids": tokens}, *options)
    np.save(tessera.directory / "p.npy", tokens[:1, :3])
    tessera("commit", "net.h5", "--no-hiding")
    tessera("prove", "net.h5", "--input", "p.npy", "--generate", 3, "-o", "proof.h5")
    tessera("verify", "proof.h5", "--model", "net.pub.h5")
    generated = read_outputs(tessera.directory / "proof.h5")["tokens"]
    logits = run_onnx(model, {"input_ids": np.hstack([tokens[:1, :3], generated])})["y"]
    assert np.array_equal(generated[0], logits[0, 0, 2:5].argmax(-1))


SWISH = "b = Mul(x, val) s = Sigmoid(b) y = Mul(x, s)"
HIDING_PLACES = {
    "a node": lambda v: model_of(f"val = Constant<value = float {{{v}}}>() {SWISH}"),
    "a node's number": lambda v: model_of(f"val = Constant<value_float = {v}>() {SWISH}"),
    "a parameter named as a literal": lambda v: model_of(SWISH, val=v),
    "a filled shape": lambda v: model_of(
        f"val = ConstantOfShape<value = float[1] {{{v}}}>(six) {SWISH}", six=[6]
    ),
    "one element of a node": lambda v: model_of(
        f"all = Constant<value = float[2] {{0.3217, {v}}}>() val = Gather(all, one) {SWISH}", one=1
    ),
    "a function of a node": lambda v: model_of(
        f"raw = Constant<value_float = {v}>() val = Softplus(raw) {SWISH}"
    ),
    "an old Clip": lambda v: model_of(f"y = Clip<max = {v}>(x)", 9),
    "an old Pad": lambda v: model_of(f"y = Pad<pads = [0,1,0,1], value = {v}>(x)", 9),
    "a table of integers": lambda v: model_of(
        "val = Cast<to = 1>(whole) y = Add(x, val)", whole=[3, 9, 4, round(100 * v), 1, 7]
    ),
}


@pytest.mark.parametrize("place", HIDING_PLACES)
def test_a_number_that_may_be_learned_is_committed_wherever_it_stands(tessera, place):
    stored = []
    for value in (0.7391, 0.7613):
        model = HIDING_PLACES[place](value)
        model.producer_name = "pytorch"
        summary = run_import(tessera, model).json
        imported = Model.read(tessera.directory / "net.h5")
        stored.append(
            [
                [imported.stored[line.name].tolist() for line in imported.of_kind(kind)]
                for kind in ("constant", "weight")
            ]
        )
    assert stored[0][0] == stored[1][0]
    assert stored[0][1] != stored[1][1]
    assert summary["public_numbers"] == []
    assert_close(infer(tessera, X), run_onnx(model, X))


def test_the_owner_may_publish_a_number(tmp_path, capsys):
    model = model_of(SWISH, val=0.7391)
    assert import_model(tmp_path, model, X)["weights"] == 1
    assert "stay secret: 'val'; --public" in capsys.readouterr().err
    summary = import_model(tmp_path, model, X, "--public", "v*")
    assert summary["weights"] == 0
    assert summary["public_numbers"] == [{"name": "val", "value": "0.7391"}]


def test_every_unusual_public_number_is_listed(tessera):
    body = """
        [leaky] a = LeakyRelu<alpha = 0.1234>(x)
        usual = LeakyRelu<alpha = 0.01>(a)
        limit = Cast<to = 1>(whole)
        b = Min(usual, limit)
        c = Where(pruned, b, x)
        y = Gather<axis = 1>(c, chosen)
    """
    pruned = np.array([1, 0, 0, 1, 0, 1], bool)
    model = model_of(body, whole=777, chosen=[4, 0, 3], pruned=pruned)
    assert {n["name"]: n["value"] for n in run_import(tessera, model).json["public_numbers"]} == {
        "leaky.alpha": "0.1234",
        "limit": "777.0",
        "pruned": "True, False, False, True, False, True",
        "chosen": "4, 0, 3",
    }


@pytest.fixture
def open_umask():
    before = os.umask(0)
    yield
    os.umask(before)


@pytest.mark.usefixtures("open_umask")
@pytest.mark.parametrize("use", ["proofs", "tfhe"])
def test_only_the_owner_can_read_a_model(tessera, use):
    path = tessera.directory / "net.h5"
    path.write_text("earlier, and readable by all")
    run_import(tessera, model_of(), "--for", use)
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.usefixtures("open_umask")
def test_a_secret_file_is_closed_to_others_while_it_is_written(tmp_path):
    with result_file(tmp_path / "net.h5", "tessera-model", 1, secret=True):
        assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}
