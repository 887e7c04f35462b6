"""LoRA on trained SmolLM2-135M, through the engine, against PyTorch and PEFT in float32.

These download the model, and need torch, transformers and peft, so they run only with
TESSERA_REAL_MODELS=1.
"""

import os

import h5py
import numpy as np
import pytest

from gradients import as_pytorch_has_them, cosine, engine_gradients, write_lines
from real_text import paragraphs

if not os.environ.get("TESSERA_REAL_MODELS"):
    pytest.skip("set TESSERA_REAL_MODELS=1", allow_module_level=True)

import peft
import torch
import transformers

from torch_training import gradients_of

pytestmark = pytest.mark.slow
NAME, HOUR = "HuggingFaceTB/SmolLM2-135M-Instruct", 3600


def base():
    return transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32).eval()


@pytest.fixture(scope="module")
def adapted(module_tessera):
    """An adapter on every projection, with B as some training leaves it, so that A has a gradient.
    Gives the model that PEFT loads from Tessera's export of it."""
    directory = module_tessera.directory
    torch.manual_seed(0)
    model = peft.get_peft_model(base(), peft.LoraConfig(target_modules="all-linear", lora_alpha=16))
    with torch.no_grad():
        for name, values in model.named_parameters():
            if "lora_B" in name:
                values.normal_(0, 0.01)
    model.save_pretrained(directory / "given")
    (directory / "text.txt").write_text("\n".join(paragraphs()[:9]), "utf-8")
    words = ["--calibrate", "text.txt", "--adapter", "given", "-o", "net.h5"]
    module_tessera("import", NAME, *words, timeout=HOUR)
    module_tessera("export", "net.h5", "-o", "exported")
    return peft.PeftModel.from_pretrained(base(), directory / "exported", is_trainable=True).eval()


@pytest.fixture(scope="module")
def lines():
    """Two chats that calibration has not seen."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    unseen = paragraphs()[len(paragraphs()) // 2 :]
    chats = [("What is the capital of France?", "It is Paris."), ("Tell me of Python.", unseen[0])]
    found = []
    for question, answer in chats:
        messages = [{"role": "user", "content": question}]
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        ids = [tokenizer(text)["input_ids"] for text in (prompt, answer)]
        found.append((ids[0], [*ids[1][:30], tokenizer.eos_token_id]))
    return found


def test_each_gradient_points_where_pytorchs_does(module_tessera, adapted, lines):
    directory = module_tessera.directory
    expected_loss, expected = gradients_of(adapted, lines)
    loss, found = engine_gradients(directory / "net.h5", write_lines(directory / "x.jsonl", lines))
    found = as_pytorch_has_them(directory / "net.h5", found)
    assert found.keys() == expected.keys()
    cosines = sorted((cosine(found[name], expected[name]), name) for name in expected)
    print(f"loss {loss:.4f} against {expected_loss:.4f}; of {len(cosines)} cosines, the median is")
    print(f"{cosines[len(cosines) // 2][0]:.5f} and the least are {cosines[:4]}")
    assert loss == pytest.approx(expected_loss, rel=0.005)
    assert cosines[0][0] >= 0.995
    for name, gradient in expected.items():
        assert np.linalg.norm(found[name]) == pytest.approx(np.linalg.norm(gradient), rel=0.05), (
            name
        )


def test_the_exported_adapter_gives_tesseras_logits(module_tessera, adapted, lines):
    tokens = np.concatenate(lines[1])[None]
    np.save(module_tessera.directory / "x.npy", tokens)
    module_tessera("infer", "net.h5", "--input", "x.npy", "-o", "y.h5", timeout=HOUR)
    with h5py.File(module_tessera.directory / "y.h5") as file:
        found = file["outputs/logits"][()]
    with torch.no_grad():
        expected = adapted(torch.from_numpy(tokens)).logits.numpy()
        with adapted.disable_adapter():
            without = adapted(torch.from_numpy(tokens)).logits.numpy()
    error, effect = (np.sqrt(np.mean((x - expected) ** 2)) for x in (found, without))
    print(f"logits are off by {error:.4f}, of a deviation of {expected.std():.2f}")
    print(f"without the adapter they would be off by {effect:.4f}")
    assert error < 0.01 * expected.std()
    assert error < effect / 3
