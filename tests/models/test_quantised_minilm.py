"""An 8-bit MiniLM amplifies any small error, since one byte that rounds the other way tips others.

So Tessera is held to two things. Each integer product is exact on the runtime's own bytes, and the
whole model is as near to the runtime as the runtime is to itself with 16-bit gains and biases. This
downloads 23 MB and takes some minutes, so it runs only with TESSERA_REAL_MODELS=1.
"""

import os

import huggingface_hub
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx.version_converter import convert_version
from tokenizers import Tokenizer

from round_trip import import_model, infer

if not os.environ.get("TESSERA_REAL_MODELS"):
    pytest.skip("set TESSERA_REAL_MODELS=1", allow_module_level=True)

pytestmark = pytest.mark.slow
NAME, TOKENS, LAYERS = "Xenova/all-MiniLM-L6-v2", 24, 6
CALIBRATION, MEASURED = 7, 8
LEVELS = onnxruntime.GraphOptimizationLevel


@pytest.fixture(scope="module")
def model():
    return onnx.load(huggingface_hub.hf_hub_download(NAME, "onnx/model_quantized.onnx"))


def texts_of(tessera, count, tokens):
    """Runs of tokens from the manual's page on importing."""
    tokenizer = Tokenizer.from_file(huggingface_hub.hf_hub_download(NAME, "tokenizer.json"))
    tokenizer.no_truncation()
    start, *ids, end = tokenizer.encode((tessera.root / "docs/import.md").read_text()).ids
    runs = np.reshape(ids[-count * (tokens - 2) :], (count, -1))
    ids = np.hstack([np.full((count, 1), start), runs, np.full((count, 1), end)])
    return {"input_ids": ids, "attention_mask": 1 + 0 * ids, "token_type_ids": 0 * ids}


@pytest.fixture
def texts(tessera):
    return texts_of(tessera, CALIBRATION + MEASURED, TOKENS)


def runtime(model, level=LEVELS.ORT_ENABLE_ALL):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.intra_op_num_threads = level, 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def run(session, inputs, names):
    """A sample at a time, since a dynamic scale depends on the whole batch."""
    count = len(next(iter(inputs.values())))
    runs = [session.run(names, {k: x[i : i + 1] for k, x in inputs.items()}) for i in range(count)]
    return dict(zip(names, map(np.concatenate, zip(*runs, strict=True)), strict=True))


def moved_by(model, steps):
    """Each float32 gain and bias moves up or down by that many of float32's steps."""
    changed, random = onnx.ModelProto(), np.random.default_rng(0)
    changed.CopyFrom(model)
    for tensor in changed.graph.initializer:
        values = onnx.numpy_helper.to_array(tensor)
        if values.dtype == np.float32 and values.size > 1:
            moved = values + np.spacing(values) * np.float32(
                random.choice([-steps, steps], values.shape)
            )
            tensor.CopyFrom(onnx.numpy_helper.from_array(moved, tensor.name))
    return changed


def mean_cosine(a, b):
    """Of the sentence embeddings, which are the means over the tokens."""
    a, b = (x.reshape(len(x), -1, x.shape[-1]).mean(1, dtype=np.float64) for x in (a, b))
    return np.mean((a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1))


def cosine_with_the_runtime(model, session, inputs):
    name = model.graph.output[0].name
    return mean_cosine(*(run(x, inputs, [name])[name] for x in (session, runtime(model))))


def test_correct_runs_in_float32_disagree_on_long_texts(tessera, model):
    others = {
        "the runtime without optimisations": runtime(model, LEVELS.ORT_DISABLE_ALL),
        "the runtime with last bits changed": runtime(moved_by(model, 1)),
        "onnx's reference evaluator": ReferenceEvaluator(convert_version(model, 19)),
    }
    for who, session in others.items():
        cosine = cosine_with_the_runtime(model, session, texts_of(tessera, 4, 128))
        print(f"{who}: {cosine:.5f}")
        assert 0.99 < cosine < 0.99999


def test_the_embeddings_are_as_near_as_the_runtimes_own_at_16_bits(tessera, model, texts):
    name = model.graph.output[0].name
    measured = {key: x[CALIBRATION:] for key, x in texts.items()}
    shaken = cosine_with_the_runtime(model, runtime(moved_by(model, 2**8)), measured)
    print(f"the runtime at 16 bits: {shaken:.5f}")
    import_model(tessera.directory, model, {key: x[:CALIBRATION] for key, x in texts.items()})
    own = mean_cosine(infer(tessera, measured)[name], run(runtime(model), measured, [name])[name])
    print(f"tessera: {own:.5f}")
    assert 1 - own < min(2 * (1 - shaken), 0.01)


def quantised_products(model, layer):
    """One encoder layer's quantisers and integer products, with nothing between them."""
    nodes = model.graph.node
    products = [n for n in nodes if n.op_type == "MatMulInteger" and f"/layer.{layer}/" in n.name]
    wanted = {node.input[0] for node in products}
    quantisers = [node for node in nodes if node.output[0] in wanted]
    used = {name for node in products for name in node.input}
    stored = [tensor for tensor in model.graph.initializer if tensor.name in used]
    return quantisers, products, stored


@pytest.mark.parametrize("layer", range(LAYERS))
def test_a_layer_differs_on_the_runtimes_own_inputs_only_at_near_ties(tessera, model, texts, layer):
    quantisers, products, stored = quantised_products(model, layer)
    inputs = [node.input[0] for node in quantisers]
    outputs = [node.output[0] for node in (*quantisers, *products)]
    tapped = onnx.ModelProto()
    tapped.CopyFrom(model)
    tapped.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inputs + outputs)
    seen = run(runtime(tapped, LEVELS.ORT_DISABLE_ALL), texts, inputs + outputs)

    ports = [
        helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, (1, *seen[name].shape[1:]))
        for i, name in enumerate(inputs)
    ]
    nodes = [helper.make_node("Identity", [f"x{i}"], [name]) for i, name in enumerate(inputs)]
    nodes += [*quantisers, *products]
    nodes += [helper.make_node("Identity", [name], [f"y{i}"]) for i, name in enumerate(outputs)]
    shown = [onnx.ValueInfoProto(name=f"y{i}") for i in range(len(outputs))]
    graph = helper.make_graph(nodes, "layer", ports, shown, stored)
    alone = helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
    given = {f"x{i}": seen[name] for i, name in enumerate(inputs)}
    import_model(tessera.directory, alone, {key: x[:CALIBRATION] for key, x in given.items()})
    results = infer(tessera, given)
    found = {name: results[f"y{i}"].reshape(seen[name].shape) for i, name in enumerate(outputs)}

    differing = 0
    for node in quantisers:
        x, byte = seen[node.input[0]].astype(np.float64), node.output[0]
        differs = found[byte] != seen[byte]
        # The scale is rounded otherwise than in float32, which can tip a near tie.
        quotients = x * 255 / np.ptp(x, axis=(1, 2), keepdims=True)
        assert np.all(abs(abs(quotients % 1) - 0.5)[differs] < 2.0**-8)
        assert abs(found[byte] - seen[byte]).max() <= 1
        differing += differs.sum()
    for node in products:
        same = (found[node.input[0]] == seen[node.input[0]]).all(-1)
        assert same.mean() > 0.5  # so that the rows which are compared are most
        np.testing.assert_array_equal(found[node.output[0]][same], seen[node.output[0]][same])
    print(f"layer {layer}: {differing} of {sum(x.size for x in given.values())} bytes differ")
