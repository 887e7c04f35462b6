"""What `import` reads from a language model's folder and from texts, and what it refuses."""

import json
import subprocess
import sys

import h5py
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer, models, pre_tokenizers

from hub_models import NAMES, WORDS, expected, perplexity, prepare
from round_trip import import_model
from tessera.errors import InputError

IDS = np.random.default_rng(2).integers(WORDS, size=(6, 30))


def refusal(directory, *arguments):
    with pytest.raises(InputError) as caught:
        import_model(directory, *arguments)
    assert not list(directory.glob("net.h5*"))
    return str(caught.value)


def change_tensors(folder, change):
    save_file(change(load_file(folder / "model.safetensors")), folder / "model.safetensors")


def add_tokenizer(folder):
    tokenizer = Tokenizer(models.WordLevel({f"é{i}": i for i in range(WORDS)}, "é0"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.enable_truncation(5)
    tokenizer.save(str(folder / "tokenizer.json"))


def spell(ids):
    return " ".join(f"é{i}" for i in ids)


@pytest.mark.parametrize("name", NAMES)
def test_the_reported_perplexities_are_those_of_transformers(tmp_path, name):
    tokens, logits = expected(name)
    np.save(tmp_path / "held.npy", tokens)
    summary = import_model(tmp_path, *prepare(tmp_path, name), "--validate", tmp_path / "held.npy")
    assert summary["float32_perplexity"] == pytest.approx(perplexity(tokens, logits), rel=1e-5)
    assert summary["perplexity"] == pytest.approx(perplexity(tokens, logits), rel=2e-3)
    assert 0 < summary["divergence"] < 1e-4
    assert (summary["calibration_tokens"], summary["held_out_tokens"]) == (320, 80)
    assert summary["max_tokens"] == (48 if name == "gpt2" else 2048)
    with h5py.File(tmp_path / "net.h5") as file:
        weights = file["weights"]
        assert all(w.dtype == np.int16 and not w.chunks for w in weights.values())
        assert sum(w.size for w in weights.values()) == summary["weights"]
        assert ("head" in weights) == (name in ("llama", "mistral", "qwen3"))


def test_older_spellings_give_the_same_model(tmp_path, contents):
    folder, calibration = prepare(tmp_path, "llama")
    import_model(tmp_path, folder, calibration)
    newer = contents(tmp_path / "net.h5")
    config = json.loads((folder / "config.json").read_text())
    rope = config.pop("rope_parameters")
    config |= {"rope_theta": rope.pop("rope_theta"), "rope_scaling": rope}
    (folder / "config.json").write_text(json.dumps(config), "utf-8-sig")
    import_model(tmp_path, folder, calibration)
    assert contents(tmp_path / "net.h5") == newer

    folder, calibration = prepare(tmp_path, "gpt2")
    import_model(tmp_path, folder, calibration)
    newer = contents(tmp_path / "net.h5")
    extra = {"h.0.attn.bias": np.tri(48, dtype=bool)}
    extra["lm_head.weight"] = load_file(folder / "model.safetensors")["transformer.wte.weight"]
    change_tensors(folder, lambda t: {n.removeprefix("transformer."): t[n] for n in t} | extra)
    import_model(tmp_path, folder, calibration)
    assert contents(tmp_path / "net.h5") == newer


def test_text_requests_and_token_ids_calibrate_alike(tmp_path):
    folder, _ = prepare(tmp_path, "qwen2")
    add_tokenizer(folder)
    np.save(tmp_path / "ids.npy", IDS)
    (tmp_path / "plain.txt").write_text("\r\n".join(map(spell, IDS)), "utf-8-sig")
    (tmp_path / "wide.txt").write_text(spell(IDS.ravel()), "utf-16")
    lines = [
        {"text": spell(IDS[0])},
        {"id": "a", "prompt": spell(IDS[1][:9]), "answer": spell(IDS[1][9:])},
        {"messages": [{"role": "user", "content": spell(ids)} for ids in np.split(IDS[2], 3)]},
        {"prompt_tokens": IDS[3][:4].tolist(), "answer_tokens": IDS[3][4:].tolist()},
        {"prompt": spell(IDS[4:].ravel())},
    ]
    (tmp_path / "chats.jsonl").write_text("\r\n\n".join(map(json.dumps, lines)))
    first, *others = (
        import_model(tmp_path, folder, tmp_path / name, "--max-tokens", 30)
        for name in ("ids.npy", "plain.txt", "wide.txt", "chats.jsonl")
    )
    assert (first["calibration_tokens"], first["held_out_tokens"]) == (158, 22)
    assert others == [first] * 3


def test_a_long_text_is_cut_short_with_a_notice(tmp_path, capsys):
    folder, _ = prepare(tmp_path, "qwen2")
    add_tokenizer(folder)
    (tmp_path / "long.txt").write_text(spell(IDS.ravel().tolist() * 200), "utf-8")
    summary = import_model(tmp_path, folder, tmp_path / "long.txt", "--max-tokens", 64)
    assert summary["calibration_tokens"] + summary["held_out_tokens"] == 20480
    assert "using only its first 20480 tokens" in capsys.readouterr().err


def test_a_mistyped_path_is_not_asked_of_the_hub(tessera, tmp_path):
    prepare(tmp_path, "gpt2")
    words, offline = ["--calibrate", "calibration.npy", "-o", "net.h5"], {"HF_HUB_OFFLINE": "1"}
    for path in ("gpt2/absent", "models/net.onnx", "absent"):
        assert "hub" not in tessera("import", path, *words, status=2, env=offline).stderr
    refused = tessera("import", "owner/name", *words, status=2, env=offline)
    assert "the hub gave no config.json" in refused.stderr


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        ("llama", {"model_type": "gemma2", "architectures": ["Gemma2ForCausalLM"]}, "Gemma2For"),
        ("llama", {"architectures": ["LlamaForSequenceClassification"]}, "SequenceClassification"),
        ("llama", {"auto_map": {"AutoModel": "own.Model"}}, "auto_map"),
        ("llama", {"quantization_config": {"bits": 4}}, "quantization_config"),
        ("llama", {"hidden_act": "relu"}, "hidden_act = 'relu'"),
        ("llama", {"rope_parameters": {"rope_type": "yarn"}}, "rope_type = 'yarn'"),
        ("llama", {"rope_parameters": {"partial_rotary_factor": 0.5}}, "partial_rotary_factor"),
        ("llama", {"hidden_size": "24"}, "hidden_size must be"),
        ("llama", {"intermediate_size": 48}, "config.json implies [48, 24]"),
        ("llama", {"num_hidden_layers": 10**9}, "lacks the tensor 'layers.2."),
        ("llama", {"num_hidden_layers": 1}, "has the tensor 'model.layers.1."),
        ("llama", {"tie_word_embeddings": True}, "differs from the embedding"),
        ("qwen2", {"tie_word_embeddings": False}, "lacks the tensor 'lm_head.weight'"),
        ("mistral", {"sliding_window": 2047}, "sliding_window = 2047"),
        (
            "qwen3",
            {"use_sliding_window": True, "sliding_window": 9, "layer_types": ["sliding_attention"]},
            "sliding_window = 9",
        ),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse_layer_idx"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(tmp_path, name, changes, words):
    assert words in refusal(tmp_path, *prepare(tmp_path, name, **changes))


def test_limits_on_tokens(tmp_path):
    gpt2, mistral = prepare(tmp_path, "gpt2"), prepare(tmp_path, "mistral")
    assert "takes 1 to 48" in refusal(tmp_path, *gpt2, "--max-tokens", 49)
    assert "takes 1 to 48" in refusal(tmp_path, *gpt2, "--max-tokens", 0)
    assert "sliding_window = 4096" in refusal(tmp_path, *mistral, "--max-tokens", 4097)
    assert "for ONNX models" in refusal(tmp_path, *gpt2, "--output-bits", 8)
    assert import_model(tmp_path, *mistral, "--max-tokens", 4096)["max_tokens"] == 4096


def test_damaged_weights_are_refused(tmp_path):
    folder, calibration = prepare(tmp_path, "gpt2")
    name, path = "transformer.h.1.ln_2.bias", folder / "model.safetensors"
    change_tensors(folder, lambda tensors: tensors | {name: np.full(24, np.nan, np.float32)})
    assert f"'{name}' has NaN" in refusal(tmp_path, folder, calibration)
    change_tensors(folder, lambda tensors: tensors | {name: np.zeros(24, np.int8)})
    assert "the type I8" in refusal(tmp_path, folder, calibration)
    path.write_bytes(path.read_bytes()[:-1])
    assert "truncated or damaged" in refusal(tmp_path, folder, calibration)
    path.rename(folder / "pytorch_model.bin")
    assert "save the model as safetensors" in refusal(tmp_path, folder, calibration)
    (folder / "model.safetensors.index.json").write_text('{"weight_map": {"a": "../b"}}')
    assert "a file in this folder" in refusal(tmp_path, folder, calibration)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.txt", b"", "has only 0 tokens"),
        ("a.txt", b"caf\xe9", "is not UTF-8"),
        ("a.jsonl", b'{"text": "a"}\n{"text"', "line 2: expected a JSON object"),
        ("a.jsonl", b'{"body": "a"}', "it has body"),
        ("a.jsonl", b'{"text": 3}', "line 1: expected"),
        ("a.jsonl", b'{"prompt_tokens": [1, 61]}', "61.0 is not a token"),
        ("a.jsonl", b'{"prompt_tokens": [1.5]}', "1.5 is not a token"),
    ],
)
def test_unusable_texts_are_refused(tmp_path, name, content, words):
    folder, _ = prepare(tmp_path, "qwen2")
    add_tokenizer(folder)
    (tmp_path / name).write_bytes(content)
    assert words in refusal(tmp_path, folder, tmp_path / name)


def test_the_public_part_shows_no_weight_beyond_a_power_of_two(tmp_path, contents):
    folder, calibration = prepare(tmp_path, "gpt2")
    files = []
    for _ in range(2):
        import_model(tmp_path, folder, calibration)
        files.append(contents(tmp_path / "net.h5"))
        change_tensors(folder, lambda t: {n: t[n] * np.float32(1.0002) for n in t})
    for name, values in files[0].items():
        assert (values == files[1][name]) != name.startswith("weights/"), name


def test_neither_onnx_nor_torch_is_needed(tmp_path, tessera):
    folder, calibration = prepare(tmp_path, "llama")
    absent = ["onnx", "onnxruntime", "ml_dtypes", "torch", "transformers", "matplotlib"]
    program = f"""
import runpy, sys
sys.path.insert(0, {str(tessera.root / "analysis")!r})
sys.modules.update(dict.fromkeys({absent}))
runpy.run_module("tessera", run_name="__main__")"""
    words = ["import", folder, "--calibrate", calibration, "-o", tmp_path / "net.h5"]
    done = subprocess.run([sys.executable, "-c", program, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "net.h5").stat().st_mode & 0o777 == 0o600
