"""What config.json says of a decoder, with all that is not supported refused by name."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from tessera.arrays import Array
from tessera.errors import InputError

Config: TypeAlias = Mapping[str, Any]

DEFAULT_TOKENS = 2048
# Attention's sums share 61 bits among the count of tokens, the exponentials and the values.
MOST_TOKENS = 32768

_CLASSES = {
    "llama": "LlamaForCausalLM",
    "mistral": "MistralForCausalLM",
    "qwen2": "Qwen2ForCausalLM",
    "qwen3": "Qwen3ForCausalLM",
    "gpt2": "GPT2LMHeadModel",
}
# What transformers assumes where config.json is silent.
_QWEN_DEFAULTS = {"max_position_embeddings": 32768, "num_key_value_heads": 32}
_DEFAULTS: dict[str, Config] = {
    "llama": {"max_position_embeddings": 2048},
    "mistral": {"max_position_embeddings": 131072, "num_key_value_heads": 8},
    "qwen2": _QWEN_DEFAULTS,
    "qwen3": _QWEN_DEFAULTS | {"head_dim": 128},
    "gpt2": {"tie_word_embeddings": True},
}
# Options that change what a model computes, and the values of each that are implemented.
_SUPPORTED: dict[str, tuple[object, ...]] = {
    "auto_map": (None,),
    "quantization_config": (None,),
    "hidden_act": ("silu", "swish"),
    "activation_function": ("gelu_new", "gelu_pytorch_tanh"),
    "partial_rotary_factor": (None, 1),
    "rope_interleaved": (None, False),
    "scale_attn_weights": (True,),
    "scale_attn_by_inverse_layer_idx": (False,),
    "add_cross_attention": (False,),
    "is_causal": (True,),
}


@dataclass(frozen=True)
class Architecture:
    family: str
    layers: int
    width: int
    hidden: int
    heads: int
    key_heads: int
    head_width: int
    vocabulary: int
    max_tokens: int
    epsilon: float
    tied: bool
    frequencies: tuple[float, ...] = ()  # of the rotary embedding, in radians per token
    biased: tuple[str, ...] = ()  # the projections that have a bias
    special_tokens: tuple[int, ...] = ()

    @property
    def is_gpt2(self) -> bool:
        """LayerNorm, learned positions and a plain GELU, for RMSNorm, rotations and a gate."""
        return self.family == "gpt2"

    @property
    def normalises_heads(self) -> bool:
        return self.family == "qwen3"

    @property
    def projections(self) -> dict[str, tuple[int, int]]:
        """The [out, in] of each matrix of a layer."""
        queries, keys = self.heads * self.head_width, self.key_heads * self.head_width
        inner = {"up": (self.hidden, self.width), "down": (self.width, self.hidden)}
        return {
            "q": (queries, self.width),
            "k": (keys, self.width),
            "v": (keys, self.width),
            "o": (self.width, queries),
            **({} if self.is_gpt2 else {"gate": inner["up"]}),
            **inner,
        }

    @property
    def products_per_token(self) -> int:
        layer = sum(map(math.prod, self.projections.values()))
        return self.layers * layer + self.vocabulary * self.width

    def activation(self, x: Array) -> Array:
        """x sigmoid(2u), where u is x / 2 for SiLU and a cubic for GELU."""
        u = math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x * x) if self.is_gpt2 else x / 2
        result: Array = x * (0.5 + 0.5 * np.tanh(u))
        return result

    def rotations(self) -> tuple[Array, Array]:
        """The tables [place, channel] of x cos + (x with its halves swapped) sin."""
        angles = np.outer(np.arange(self.max_tokens), self.frequencies)
        return np.tile(np.cos(angles), 2), np.hstack([-np.sin(angles), np.sin(angles)])


def read_architecture(config: Config, max_tokens: int | None) -> Architecture:
    family = config.get("model_type")
    classes = config.get("architectures") or [_CLASSES.get(str(family))]
    if not isinstance(family, str) or family not in _CLASSES or classes != [_CLASSES[family]]:
        raise InputError(
            f"the architecture {config.get('architectures') or family!r} is not supported; "
            f"{', '.join(_CLASSES.values())} are. Other models can be imported from ONNX"
        )
    config = {**_DEFAULTS[family], **config}
    for key, values in _SUPPORTED.items():
        if config.get(key, values[0]) not in values:
            raise InputError(f"{key} = {config[key]!r} is not supported")
    return _gpt2(config, max_tokens) if family == "gpt2" else _rotary(config, max_tokens)


def _gpt2(config: Config, max_tokens: int | None) -> Architecture:
    width, heads = _count(config, "n_embd"), _count(config, "n_head")
    if width % heads:
        raise InputError(f"n_embd = {width} is no multiple of n_head = {heads}")
    return Architecture(
        family="gpt2",
        layers=_count(config, "n_layer"),
        width=width,
        hidden=_count(config, "n_inner", 4 * width),
        heads=heads,
        key_heads=heads,
        head_width=width // heads,
        vocabulary=_count(config, "vocab_size"),
        max_tokens=_max_tokens(max_tokens, _count(config, "n_positions")),
        epsilon=_positive(config, "layer_norm_epsilon", 1e-5),
        tied=bool(config["tie_word_embeddings"]),
        biased=("q", "k", "v", "o", "up", "down"),
        special_tokens=_special_tokens(config),
    )


def _rotary(config: Config, max_tokens: int | None) -> Architecture:
    family = config["model_type"]
    width, heads = _count(config, "hidden_size"), _count(config, "num_attention_heads")
    key_heads = _count(config, "num_key_value_heads", heads)
    head_width = _count(config, "head_dim", width // heads)
    if heads % key_heads or head_width % 2:
        raise InputError(
            "num_attention_heads must be a multiple of num_key_value_heads, and head_dim even"
        )
    max_tokens = _max_tokens(max_tokens, _count(config, "max_position_embeddings"))
    if (window := _sliding_window(config)) and window < max_tokens:
        raise InputError(
            f"sliding_window = {window} is shorter than {max_tokens} tokens, which is not "
            f"supported; give --max-tokens {window} or less"
        )
    biased = ["q", "k", "v"] if family == "qwen2" else []
    if family in ("llama", "qwen3") and config.get("attention_bias"):
        biased += ["q", "k", "v", "o"]
    if family == "llama" and config.get("mlp_bias"):
        biased += ["gate", "up", "down"]
    return Architecture(
        family=family,
        layers=_count(config, "num_hidden_layers"),
        width=width,
        hidden=_count(config, "intermediate_size"),
        heads=heads,
        key_heads=key_heads,
        head_width=head_width,
        vocabulary=_count(config, "vocab_size"),
        max_tokens=max_tokens,
        epsilon=_positive(config, "rms_norm_eps", 1e-6),
        tied=bool(config.get("tie_word_embeddings")),
        frequencies=tuple(_frequencies(config, head_width).tolist()),
        biased=tuple(biased),
        special_tokens=_special_tokens(config),
    )


def _frequencies(config: Config, head_width: int) -> Array:
    """Version 4 of transformers writes rope_theta and rope_scaling, and 5 rope_parameters."""
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    if not isinstance(rope, dict) or any(isinstance(value, dict) for value in rope.values()):
        raise InputError(f"the rotary parameters {rope!r} are not supported")
    if rope.get("partial_rotary_factor", 1) != 1:
        raise InputError(
            f"partial_rotary_factor = {rope['partial_rotary_factor']} is not supported"
        )
    base = _positive({**config, **rope}, "rope_theta", 10000)
    plain: Array = base ** -(np.arange(0, head_width, 2) / head_width)
    kind = rope.get("rope_type", rope.get("type", "default"))
    if kind == "default":
        return plain
    if kind == "linear":
        return plain / _positive(rope, "factor")
    if kind != "llama3":
        raise InputError(f"rope_type = {kind!r} is not supported; default, linear and llama3 are")
    # Channels that turn seldom in the original context slow down by `factor`; fast ones stay.
    turns = plain * _count(rope, "original_max_position_embeddings") / (2 * math.pi)
    ends = _positive(rope, "low_freq_factor"), _positive(rope, "high_freq_factor")
    scaled: Array = plain * np.interp(turns, ends, (1 / _positive(rope, "factor"), 1))
    return scaled


def _sliding_window(config: Config) -> int | None:
    slides = config["model_type"] == "mistral"
    if config["model_type"] in ("qwen2", "qwen3") and config.get("use_sliding_window"):
        late = _count(config, "num_hidden_layers") > (config.get("max_window_layers", 28) or 0)
        slides = "sliding_attention" in config["layer_types"] if config.get("layer_types") else late
    if not slides or config.get("sliding_window", 0) is None:
        return None
    return _count(config, "sliding_window", 4096)


def _max_tokens(asked: int | None, limit: int) -> int:
    if asked is None:
        return min(DEFAULT_TOKENS, limit)
    if not 1 <= asked <= min(limit, MOST_TOKENS):
        whose = "this model" if limit < MOST_TOKENS else "Tessera"
        raise InputError(f"--max-tokens {asked}: {whose} takes 1 to {min(limit, MOST_TOKENS)}")
    return asked


def _special_tokens(config: Config) -> tuple[int, ...]:
    given = [config.get(f"{kind}_token_id") for kind in ("bos", "eos", "pad")]
    ids = [one for entry in given for one in (entry if isinstance(entry, list) else [entry])]
    return tuple(sorted({i for i in ids if isinstance(i, int) and 0 <= i < config["vocab_size"]}))


def _count(config: Config, key: str, default: int | None = None) -> int:
    value = default if config.get(key) is None else config[key]
    if type(value) is not int or not 0 < value < 2**31:
        raise InputError(f"{key} must be a positive whole number, and is {value!r}")
    return value


def _positive(config: Config, key: str, default: float | None = None) -> float:
    value = default if config.get(key) is None else config[key]
    if not isinstance(value, int | float) or not 0 < value < math.inf:
        raise InputError(f"{key} must be a positive number, and is {value!r}")
    return float(value)
