"""The engine's gradients, against PyTorch's stored ones and against finite differences."""

import json
from pathlib import Path

import h5py
import numpy as np
import onnx
import onnxruntime
import pytest

import hub_models
from gradients import as_pytorch_has_them, cosine, engine_gradients, write_lines
from integer_model import Model, parse
from round_trip import import_model, parse_model, save_inputs
from tessera.export import command as export

EXPORTED = Path(__file__).parent.parent / "importer" / "exported"

# ---- Language models ----


def import_tiny(directory, name, *options):
    import_model(directory, *hub_models.prepare(directory, name), *options)
    return directory / "net.h5"


def assert_as_stored(model, path, lines):
    loss, found = engine_gradients(model, lines)
    found, stored = as_pytorch_has_them(model, found), np.load(path)
    scalars = json.loads(str(stored["scalars"]))
    assert loss == pytest.approx(scalars["loss"], rel=1e-3)
    assert found.keys() == scalars["norms"].keys()
    for name, norm in scalars["norms"].items():
        assert cosine(found[name], stored[name]) > 0.9995, name
        assert np.linalg.norm(found[name]) == pytest.approx(norm, rel=0.01), name


@pytest.fixture
def lines(tmp_path):
    return write_lines(tmp_path / "lines.jsonl", hub_models.training_lines())


@pytest.mark.parametrize("name", ["llama-biased", "qwen3", "gpt2"])
def test_every_weight_of_a_language_model(tmp_path, lines, name):
    model = import_tiny(tmp_path, name, "--train", "*")
    assert_as_stored(model, hub_models.FOLDERS / name / "gradients.npz", lines)


@pytest.mark.parametrize("name", ["llama", "gpt2"])
def test_an_adapter_under_a_frozen_head(tmp_path, lines, name):
    adapter = hub_models.FOLDERS / f"{name}-adapter"
    assert_as_stored(
        import_tiny(tmp_path, name, "--adapter", adapter), adapter / "expected.npz", lines
    )


def test_lines_add_up_over_tiles_pieces_and_sheets(tmp_path):
    """The first line has three tiles and two pieces, and the last starts a second sheet."""
    model = import_tiny(tmp_path, "qwen2", "--train", "*.0.self_attn.*_proj.weight")
    random = np.random.default_rng(3)
    lengths = [(40, 530), (300, 20), (9, 200)]
    lines = [[random.integers(61, size=count).tolist() for count in line] for line in lengths]
    loss, together = engine_gradients(model, write_lines(tmp_path / "all.jsonl", lines))

    # A later prompt leaves out just the terms of the tokens before it, and no other cut matters.
    (prompt, answer), *others = lines
    parts = [(prompt, answer[:100]), (prompt + answer[:100], answer[100:]), *others]
    shares = [len(answer) / 750 for _, answer in parts]
    alone = [engine_gradients(model, write_lines(tmp_path / "one.jsonl", [x])) for x in parts]
    assert loss == pytest.approx(np.dot(shares, [loss for loss, _ in alone]), rel=1e-6)
    for name, gradient in together.items():
        expected = sum(share * found[name] for share, (_, found) in zip(shares, alone, strict=True))
        np.testing.assert_allclose(gradient, expected, rtol=0, atol=2e-3 * abs(expected).max())


def test_the_loss_scale_moves_the_room_and_not_the_gradient(tmp_path, lines):
    model = import_tiny(tmp_path, "llama", "--lora", "2")
    plain, scaled = (engine_gradients(model, lines, lg_loss_scale=lg)[1] for lg in (0, -3))
    for name, gradient in plain.items():
        np.testing.assert_allclose(scaled[name], gradient, rtol=0, atol=0.01 * abs(gradient).max())
    with pytest.raises(AssertionError, match=r'step 1, the gradient at node "final'):
        engine_gradients(model, lines, lg_loss_scale=12)


# ---- Graphs without tokens ----


def differences(model, inputs, loss_of, name, places, step):
    """Of the loss, along some elements of a weight, from the exported model in ONNX Runtime."""
    export.main([str(model), "-o", str(model.with_suffix(".out.onnx")), "--json"])
    graph = onnx.load(model.with_suffix(".out.onnx"))
    (stored,) = (x for x in graph.graph.initializer if x.name == name)
    values = onnx.numpy_helper.to_array(stored)
    graph.graph.input.append(
        onnx.helper.make_tensor_value_info(name, stored.data_type, values.shape)
    )
    graph.graph.initializer.remove(stored)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    kinds = {port.name: "i8" if "int" in port.type else "f4" for port in session.get_inputs()}
    feeds = {port: np.asarray(x, kinds[port]) for port, x in inputs.items()}

    def loss_at(place, change):
        moved = values.copy()
        moved.flat[place] += change
        return loss_of(session.run(None, feeds | {name: moved})[0].astype(float))

    return np.array([loss_at(at, step) - loss_at(at, -step) for at in places]) / (2 * step)


def assert_as_differences(model, inputs, targets, loss, step=2.0**-7, least=0.999):
    def loss_of(outputs):
        outputs = outputs.reshape(targets.shape)
        if loss == "mse":
            return np.mean((outputs - targets) ** 2)
        return np.mean((targets * (np.log(np.exp(outputs).sum(1, keepdims=True)) - outputs)).sum(1))

    np.save(labels := model.with_name("labels.npy"), targets)
    given = save_inputs(model.with_name("inputs.h5"), inputs)
    _, gradients = engine_gradients(model, given, labels, loss)
    greatest = max(abs(gradient).max() for gradient in gradients.values())
    for name, gradient in gradients.items():
        places = np.argsort(-abs(gradient), None)[:: max(gradient.size // 16, 1)]
        found, expected = (
            gradient.flat[places],
            differences(model, inputs, loss_of, name, places, step),
        )
        if abs(expected).max() < greatest / 1000:  # as the bias of an attention's keys
            assert abs(found).max() < greatest / 500, name
            continue
        assert cosine(found, expected) > least, name
        assert np.linalg.norm(found) == pytest.approx(np.linalg.norm(expected), rel=0.03), name
    return gradients


ROUNDED = "gradient=24,40"
# Each makes y, of the shape 2,3, from z, which is a product with a trainable weight.
RULES = {
    "take": "constant i shape=3 scale=0; take y z i axis=1",
    "concat and expand": "slice a z starts=0,1 steps=1,1 shape=2,1; expand b a shape=2,2;"
    "slice c z starts=0,0 steps=1,1 shape=2,1; concat y c b axis=1",
    "matmul": f"transpose t z axes=1,0; matmul s t z {ROUNDED}; matmul y z s {ROUNDED}",
    "matmul that broadcasts": f"reshape a z shape=2,1,3; weight v shape=3,3 scale=12 bits=16 "
    f"trainable=2 {ROUNDED}; matmul b a v {ROUNDED}; reshape y b shape=2,3",
    "div and sqrt": "mul s z z; sum t s axes=1; constant one shape= scale=0; add u t one;"
    f"sqrt r u scale=14 {ROUNDED},20,24; div y z r scale=14 bits=20 {ROUNDED},20,24",
    "max": f"max m z axis=1 {ROUNDED}; mul y z m {ROUNDED}",
    "softmax": f"constant decay shape=4096 scale=16; exponentials e z decay axis=1 shift=6 bits=16 "
    f"{ROUNDED}; sum s e axes=1; div y e s scale=16 bits=20 {ROUNDED},20,24",
    "function": "constant sine shape=8192 scale=16; constant cosine shape=8192 scale=16;"
    f"rescale k z scale=10 bits=14; lookup y sine k cosine first=-4096 {ROUNDED}",
    "embeddings": f"weight rows shape=4,3 scale=12 bits=16 trainable=2 {ROUNDED}; lookup a rows n;"
    f"weight each shape=4 scale=12 bits=16 trainable=2 {ROUNDED}; lookup b each n;"
    "reshape c b shape=2,1; mul d a c; add y d z",
    "comparison": "transpose t z axes=0,1; constant one shape= scale=0; less m t one; mul y z m",
}
ANGLES = np.arange(-4096, 4096) / 1024
CONSTANTS = {
    "i": [2, 0, 2],
    "one": 1,
    "decay": np.rint(np.exp(-np.arange(4096) / 200) * 2**16),
    "sine": np.rint(np.sin(ANGLES) * 2**16),
    "cosine": np.rint(np.cos(ANGLES) * 2**16),
}


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_alone(tmp_path, rule):
    text = (
        "input x shape=2,3 scale=8 bits=12; input n shape=2 scale=0 bits=4 integer=1;"
        f"weight w shape=3,3 scale=12 bits=16 trainable=2 {ROUNDED}; linear p x w {ROUNDED};"
        f"rescale z p scale=14 bits=20 {ROUNDED}; {RULES[rule]}; output out y"
    ).replace(";", "\n")
    random = np.random.default_rng(0)
    weights = [line for line in parse(text) if line.op == "weight"]
    stored = {x.name: random.integers(-2500, 2500, x.attrs["shape"]) for x in weights}
    Model(text, stored | CONSTANTS).write(tmp_path / "net.h5")
    inputs = {
        "x": random.integers(-256, 256, (5, 2, 3)) / 256,
        "n": random.integers(4, size=(5, 2)),
    }
    step = 2.0**-5 if rule == "function" else 2.0**-10
    assert_as_differences(tmp_path / "net.h5", inputs, random.normal(size=(5, 2, 3)), "mse", step)


def texts(count, seed):
    random = np.random.default_rng(seed)
    mask = np.arange(6) < random.integers(1, 7, (count, 1))
    return {"input_ids": random.integers(0, 23, (count, 6)), "attention_mask": mask.astype(int)}


@pytest.mark.parametrize("name", ["bert.dynamo", "llama.torchscript"])
def test_every_weight_of_a_transformer_from_onnx(tmp_path, name):
    summary = import_model(tmp_path, EXPORTED / f"{name}.onnx", texts(16, 0), "--train", "*")
    targets = np.random.default_rng(1).normal(size=(3, *summary["outputs"][0]["shape"]))
    found = assert_as_differences(tmp_path / "net.h5", texts(3, 1), targets, "mse", 2.0**-5, 0.995)
    assert sum(gradient.size for gradient in found.values()) == summary["trained_weights"] > 1500


def test_convolutions_before_a_distribution(tmp_path):
    random = np.random.default_rng(0)
    pictures = {"x": random.normal(size=(16, 1, 8, 8))}
    summary = import_model(tmp_path, EXPORTED / "lenet.dynamo.onnx", pictures, "--train", "*")
    targets = random.dirichlet(np.ones(summary["outputs"][0]["shape"][-1]), 16)
    assert_as_differences(tmp_path / "net.h5", pictures, targets, "cross-entropy", 2.0**-9, 0.995)


def test_a_gradient_stops_at_the_earliest_trainable_weight(tmp_path):
    """So a head trains behind a node that no gradient could pass, and nothing there gets room."""
    random = np.random.default_rng(0)
    network = parse_model(
        """net (float[n, 4] x) => (float[n, 3] y) {
            a = Gemm<transB = 1>(x, body)
            b = Tanh(a)
            y = Gemm<transB = 1>(b, head, offset)
        }""",
        body=random.normal(size=(5, 4)),
        head=random.normal(size=(3, 5)),
        offset=random.normal(size=3),
    )
    samples = {"x": random.normal(size=(32, 4))}
    summary = import_model(tmp_path, network, samples, "--train", "head,off*")
    assert summary["trains"] == [{"name": "head", "weights": 15}, {"name": "offset", "weights": 3}]
    targets = np.eye(3)[random.integers(3, size=32)]
    found = assert_as_differences(tmp_path / "net.h5", samples, targets, "cross-entropy")
    assert found.keys() == {"head", "offset"}
    with h5py.File(tmp_path / "net.h5") as file:
        lines = parse(bytes(file["graph"][()]).decode())
    before = lines[: next(i for i, line in enumerate(lines) if line.name == "head")]
    assert [line.op for line in before if len(line.operands) > 2 or line.gradient] == []
    assert "lookup" in [line.op for line in before]
