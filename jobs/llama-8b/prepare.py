"""Writes results/llama, a folder of random safetensors in the shape of Llama 3 8B, for job.yaml.

usage: python prepare.py    It writes 16 GB, and random tokens to calibrate on and to prove.
"""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from ml_dtypes import bfloat16
from numpy.typing import NDArray
from safetensors.numpy import save_file

Shapes = dict[str, tuple[int, ...]]

CONFIG: dict[str, Any] = {
    "model_type": "llama",
    "num_hidden_layers": 32,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "max_position_embeddings": 8192,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500000.0,
    "tie_word_embeddings": False,
}
DEVIATION = 0.02  # with which transformers starts a matrix
SHARDS_AT_ONCE = 8


def shards(config: dict[str, Any]) -> list[Shapes]:
    width, inner = config["hidden_size"], config["intermediate_size"]
    keys = width // config["num_attention_heads"] * config["num_key_value_heads"]
    layer: Shapes = {
        "input_layernorm": (width,),
        "self_attn.q_proj": (width, width),
        "self_attn.k_proj": (keys, width),
        "self_attn.v_proj": (keys, width),
        "self_attn.o_proj": (width, width),
        "post_attention_layernorm": (width,),
        "mlp.gate_proj": (inner, width),
        "mlp.up_proj": (inner, width),
        "mlp.down_proj": (width, inner),
    }
    words = (config["vocab_size"], width)
    head: Shapes = {} if config["tie_word_embeddings"] else {"lm_head.weight": words}
    return [
        {"model.embed_tokens.weight": words},
        {"model.norm.weight": (width,), **head},
        *(
            {f"model.layers.{index}.{name}.weight": shape for name, shape in layer.items()}
            for index in range(config["num_hidden_layers"])
        ),
    ]


def write_shard(folder: Path, number: int, shapes: Shapes) -> dict[str, str]:
    random, file = np.random.default_rng(number), f"model-{number:05}.safetensors"

    def draw(shape: tuple[int, ...]) -> NDArray[Any]:
        values = random.standard_normal(shape, np.float32)
        values *= DEVIATION
        values += len(shape) == 1  # a norm's gains lie near 1
        return values.astype(bfloat16)

    save_file({name: draw(shape) for name, shape in shapes.items()}, folder / file)
    return dict.fromkeys(shapes, file)


def prepare(results: Path, config: dict[str, Any], tokens: int) -> None:
    folder = results / "llama"
    folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(SHARDS_AT_ONCE) as pool:
        written = pool.map(lambda shard: write_shard(folder, *shard), enumerate(shards(config)))
        places = {name: file for shard in written for name, file in shard.items()}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    (folder / "config.json").write_text(json.dumps(config))
    texts = np.random.default_rng(0).integers(config["vocab_size"], size=(4, tokens))
    np.save(results / "calibration.npy", texts[1:])
    np.save(results / "prompt.npy", texts[:1])


if __name__ == "__main__":
    prepare(Path(__file__).with_name("results"), CONFIG, tokens=2048)
