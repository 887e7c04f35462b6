"""Writes the tiny random models in this folder, each with the logits that transformers gives it.

Needs torch and transformers, which the tests do not.
"""

from pathlib import Path

import numpy as np
import torch
import transformers

WORDS, TOKENS = 61, 40
SHAPE = {
    "vocab_size": WORDS,
    "hidden_size": 24,
    "intermediate_size": 40,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 8192,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
# With heads of 8, one pair of channels keeps its speed, two slow down, and one lies between.
LLAMA_3 = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
LINEAR = {"rope_type": "linear", "rope_theta": 100.0, "factor": 2.0}
GPT2 = {"n_embd": 24, "n_layer": 2, "n_head": 3, "n_positions": 48}
MODELS = {
    "llama": (
        transformers.LlamaConfig(**SHAPE, head_dim=8, rope_parameters=LLAMA_3),
        torch.bfloat16,
    ),
    "llama-biased": (
        transformers.LlamaConfig(
            **SHAPE,
            attention_bias=True,
            mlp_bias=True,
            tie_word_embeddings=True,
            rope_parameters=LINEAR,
        ),
        torch.float16,
    ),
    "mistral": (transformers.MistralConfig(**SHAPE, sliding_window=4096), torch.float16),
    "qwen2": (transformers.Qwen2Config(**SHAPE, tie_word_embeddings=True), torch.bfloat16),
    "qwen3": (transformers.Qwen3Config(**SHAPE, head_dim=8), torch.bfloat16),
    "gpt2": (
        transformers.GPT2Config(vocab_size=WORDS, **GPT2, bos_token_id=1, eos_token_id=1),
        torch.float32,
    ),
}


def write(folder, config, dtype):
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    for name, values in model.named_parameters():
        is_gain = values.ndim == 1 and name.endswith("weight")
        values.copy_((is_gain + torch.randn_like(values) / 4).to(dtype))
    tokens = torch.randint(WORDS, (2, TOKENS))
    logits = model(tokens).logits
    model.to(dtype).save_pretrained(
        folder, max_shard_size="16KB" if "llama" in folder.name else "1GB"
    )
    (folder / "generation_config.json").unlink()
    np.savez(folder / "expected.npz", tokens=tokens.numpy(), logits=logits.numpy())


if __name__ == "__main__":
    with torch.no_grad():
        for name, (config, dtype) in MODELS.items():
            write(Path(__file__).parent / name, config, dtype)
