"""Writes PyTorch's gradients of the tiny models' loss, and a PEFT adapter for two of them.

Needs torch, transformers and peft, which the tests do not.
"""

import json
import sys
from pathlib import Path

import numpy as np
import peft
import torch
import transformers

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent.parent / "support"))
from hub_models import training_lines  # noqa: E402
from torch_training import gradients_of  # noqa: E402

ADAPTERS = {
    "llama": {"target_modules": "all-linear", "lora_alpha": 3, "rank_pattern": {"up_proj": 1}},
    "gpt2": {"target_modules": ["c_attn", "c_fc"], "use_rslora": True, "fan_in_fan_out": True},
}


def load(name):
    return transformers.AutoModelForCausalLM.from_pretrained(
        HERE / name, dtype=torch.float32
    ).eval()


def save(path, loss, gradients, **more):
    """In half precision, each scaled by its norm."""
    norms = {name: np.linalg.norm(x) for name, x in gradients.items()}
    directions = {name: (x / norms[name]).astype(np.float16) for name, x in gradients.items()}
    scalars = json.dumps({"loss": loss, "norms": {name: float(x) for name, x in norms.items()}})
    np.savez_compressed(path, scalars=scalars, **directions, **more)


if __name__ == "__main__":
    for name in ("llama-biased", "qwen3", "gpt2"):
        save(HERE / name / "gradients.npz", *gradients_of(load(name), training_lines()))
    for name, settings in ADAPTERS.items():
        torch.manual_seed(0)
        config = peft.LoraConfig(r=2, **{"lora_alpha": 2, **settings})
        model = peft.get_peft_model(load(name), config)
        with torch.no_grad():
            for key, values in model.named_parameters():
                if "lora_B" in key:
                    values.normal_(0, 0.2)
        model.peft_config["default"].base_model_name_or_path = name
        folder = HERE / f"{name}-adapter"
        model.save_pretrained(folder)
        (folder / "README.md").unlink()
        with torch.no_grad():
            logits = model(torch.tensor(np.load(HERE / name / "expected.npz")["tokens"][:1])).logits
        save(folder / "expected.npz", *gradients_of(model, training_lines()), logits=logits.numpy())
