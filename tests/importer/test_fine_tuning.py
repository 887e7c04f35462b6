"""`import` with --lora, --adapter and --train, and `export`."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import onnx
import pytest
import safetensors.numpy

import hub_models
from gradients import write_lines
from round_trip import (
    assert_close,
    import_model,
    infer,
    parse_model,
    run_onnx,
    save_inputs,
)
from tessera.errors import InputError
from tessera.export import command as export

EXPORTED = Path(__file__).parent / "exported"
ADAPTER = "adapter_model.safetensors"


def import_tiny(directory, name, *options):
    return import_model(directory, *hub_models.prepare(directory, name), *options)


def exported(directory, name, model="net.h5"):
    export.main([str(directory / model), "-o", str(directory / name)])
    return directory / name


# ---- Language models ----


@pytest.mark.parametrize("name", ["llama", "gpt2"])
def test_an_adapter_gives_pefts_logits_and_comes_out_as_it_went_in(tessera, tmp_path, name):
    given = hub_models.FOLDERS / f"{name}-adapter"
    import_tiny(tmp_path, name, "--adapter", given)
    found = infer(tessera, {"tokens": hub_models.expected(name)[0][:1]})
    assert_close(found, {"logits": np.load(given / "expected.npz")["logits"]}, tolerance=0.01)

    folder = exported(tmp_path, "out")
    before, after = (safetensors.numpy.load_file(path / ADAPTER) for path in (given, folder))
    assert before.keys() == after.keys()
    for key, values in before.items():
        np.testing.assert_allclose(after[key], values, rtol=0, atol=2**-14)
    # Its ranks and scalings mean the same too.
    (tmp_path / "again").mkdir()
    import_tiny(tmp_path / "again", name, "--adapter", folder)
    graphs = [h5py.File(path / "net.h5")["graph"][()] for path in (tmp_path, tmp_path / "again")]
    np.testing.assert_array_equal(*graphs)


def test_a_new_adapter_changes_nothing_until_it_trains(tessera, tmp_path):
    """GPT-2 has one module for q, k and v, so the adapters on two of them leave as one."""
    summary = import_tiny(tmp_path, "gpt2", "--lora", "2", "--lora-alpha", "4")
    assert summary["trained_weights"] == 2 * 2 * 2 * (24 + 24)
    assert [entry["name"] for entry in summary["trains"]] == [
        f"layers.*.{name}.lora_{side}" for name in "qv" for side in "AB"
    ]
    tokens, logits = hub_models.expected("gpt2")
    assert_close(infer(tessera, {"tokens": tokens}), {"logits": logits}, tolerance=0.01)

    with h5py.File(tmp_path / "net.h5", "r+") as file:
        file["weights/layers.1.v.lora_B"][...] = 1000
    folder = exported(tmp_path, "out")
    config = json.loads((folder / "adapter_config.json").read_text())
    assert (config["r"], config["lora_alpha"]) == (4, 8)
    tensors = safetensors.numpy.load_file(folder / ADAPTER)
    b = tensors["base_model.model.transformer.h.1.attn.c_attn.lora_B.weight"]
    assert b.shape == (72, 4) and b[48:, 2:].all() and np.count_nonzero(b) == 24 * 2


def test_chosen_weights_leave_under_their_own_names(tmp_path):
    summary = import_tiny(tmp_path, "gpt2", "--train", "h.1.attn.c_attn.*,*.ln_f.bias")
    assert summary["trained_weights"] == 25 * 72 + 24
    original = safetensors.numpy.load_file(hub_models.FOLDERS / "gpt2" / "model.safetensors")
    found = safetensors.numpy.load_file(exported(tmp_path, "out") / "trained.safetensors")
    assert len(found) == 3
    for name, values in found.items():
        np.testing.assert_allclose(values, original[name], rtol=0, atol=2**-13)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--train", "*.gate.*"], r"no weight matches '\*.gate.\*'; there are .*mlp.down_proj"),
        (["--lora", "2", "--lora-targets", "query"], "no module is called 'query'; there are q_"),
        (["--lora", "0"], "--lora takes a rank of 1 to 1024"),
        (["--lora-targets", "q_proj"], "go with --lora"),
        (["--lora", "2", "--class-only"], "--class-only rule out"),
        (["--adapter", hub_models.FOLDERS / "gpt2-adapter"], "is no LoRA matrix of a projection"),
    ],
)
def test_a_wrong_choice_is_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        import_tiny(tmp_path, "llama", *options)
    assert not (tmp_path / "net.h5").exists()


@pytest.mark.parametrize(
    "change", [{"use_dora": True}, {"bias": "all"}, {"init_lora_weights": "pissa"}, {"r": 3}]
)
def test_an_adapter_that_means_something_else_is_refused(tmp_path, change):
    folder = shutil.copytree(hub_models.FOLDERS / "llama-adapter", tmp_path / "adapter")
    config = folder / "adapter_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(InputError, match=r"is not supported|has the shape"):
        import_tiny(tmp_path, "llama", "--adapter", folder)


def test_a_line_that_cannot_train_is_named(tessera, tmp_path):
    import_tiny(tmp_path, "gpt2", "--lora", "1")
    for line, message in [
        (([1] * 40, [2] * 10), "line 2: it has 50 tokens, and training takes at most 49"),
        (([1], [61]), "line 2: token 61, at place 0 of the answer, is outside the vocabulary"),
    ]:
        write_lines(tmp_path / "x.jsonl", [([1], [2]), line])
        words = ["commit", "--data", "x.jsonl", "--model", "net.h5", "-o", "data.pub.h5"]
        assert message in tessera(*words, status=2).stderr


# ---- ONNX ----


def texts(count, seed):
    random = np.random.default_rng(seed)
    mask = np.arange(6) < random.integers(1, 7, (count, 1))
    return {"input_ids": random.integers(0, 23, (count, 6)), "attention_mask": mask.astype(int)}


def test_the_base_of_an_onnx_model_with_adapters_is_frozen(tmp_path):
    random = np.random.default_rng(0)
    network = parse_model(
        """net (float[n, 4] x) => (float[n, 3] y) {
            plain = MatMul(x, base)
            low = MatMul(x, q_lora_A)
            change = MatMul(low, q_lora_B)
            y = Add(plain, change)
        }""",
        base=random.normal(size=(4, 3)),
        q_lora_A=random.normal(size=(4, 2)),
        q_lora_B=np.zeros((2, 3)),
    )
    summary = import_model(tmp_path, network, {"x": random.normal(size=(32, 4))})
    assert {entry["name"] for entry in summary["trains"]} == {"q_lora_A", "q_lora_B"}
    assert summary["frozen_weights"] == 12


@pytest.mark.parametrize("name", ["gpt2.torchscript", "unet.dynamo", "lstm.dynamo"])
def test_an_exported_model_computes_what_the_imported_one_did(tmp_path, name):
    shape = {"unet": (1, 8, 8), "lstm": (4, 3)}.get(name.split(".")[0])
    samples = {"x": np.random.default_rng(0).normal(size=(8, *shape))} if shape else texts(8, 0)
    import_model(tmp_path, EXPORTED / f"{name}.onnx", samples)
    path = exported(tmp_path, "out.onnx")
    onnx.checker.check_model(path, full_check=True)
    assert_close(run_onnx(path, samples), run_onnx(EXPORTED / f"{name}.onnx", samples), 0.01)


@pytest.mark.slow
def test_the_head_of_a_bert_trains_from_token_ids(tessera, tmp_path):
    bert, random = onnx.load(EXPORTED / "bert.dynamo.onnx"), np.random.default_rng(0)
    head = parse_model(
        """head (float[n, 6, 16] y) => (float[n, 2] logits) {
            pooled = ReduceMean<keepdims = 0>(y, places)
            logits = Gemm<transB = 1>(pooled, classifier_weight, classifier_bias)
        }""",
        places=np.array([1]),
        classifier_weight=random.normal(size=(2, 16)) / 4,
        classifier_bias=np.zeros(2),
    ).graph
    bert.graph.node.extend(head.node)
    bert.graph.initializer.extend(head.initializer)
    bert.graph.output[0].CopyFrom(head.output[0])
    samples = texts(8, 0)
    assert import_model(tmp_path, bert, samples, "--train", "classifier*")["trained_weights"] == 34
    save_inputs(tmp_path / "x.h5", samples)
    np.save(tmp_path / "labels.npy", samples["input_ids"][:, 0] % 2)
    tessera("commit", "net.h5", "--no-hiding")
    data = ["--input", "x.h5", "--labels", "labels.npy", "--loss", "cross-entropy"]
    steps = ["--batch", 8, "--steps", 2, "--lr", 0.05, "--optimizer", "adamw", "--no-hiding"]
    words = ["net.h5", *data, *steps, "--new-model", "next.h5", "-o", "steps.h5", "--json"]
    first, second = tessera("train", *words).json["losses"]
    assert second < first
    tessera("verify", "steps.h5", "--model", "net.pub.h5", "--new-model", "next.pub.h5")

    tessera("export", "next.h5", "-o", "next.onnx")
    before = infer(tessera, samples)
    (tmp_path / "next.h5").replace(tmp_path / "net.h5")
    after = infer(tessera, samples)
    assert_close(run_onnx(tmp_path / "next.onnx", samples), after, tolerance=0.01)
    assert abs(after["logits"] - before["logits"]).max() > 0.1
