"""`python -m tessera sketch MODEL TOKENS FILE`, which `tessera bench` runs on each rank."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from tessera.bench.decoders import (
    GPT2,
    LLAMA_1B,
    LLAMA_8B,
    LLAMA_70B,
    LLAMA_SMALL,
    adapted_model,
    language_model,
)
from tessera.bench.networks import perceptron, resnet18
from tessera.bench.sketch import Sketch

# Each is given the count of tokens, which only language models have.
MODELS: dict[str, Callable[[int], Sketch]] = {
    "trainable-mlp": lambda _: perceptron([1024] * 9, trains=True),
    "mlp": lambda _: perceptron([784, 1000, *[1773] * 5, 1124, 1000], trains=False),
    "resnet18": lambda _: resnet18(),
    "gpt2": partial(language_model, GPT2),
    "llama-1b": partial(language_model, LLAMA_1B),
    "llama-8b": partial(language_model, LLAMA_8B),
    "llama-70b": partial(language_model, LLAMA_70B),
    "llama-70b-quarter": partial(language_model, LLAMA_70B | {"num_hidden_layers": 20}),
    "llama-small": partial(language_model, LLAMA_SMALL),
    "lora-gpt2": partial(adapted_model, GPT2),
    "lora-llama-1b": partial(adapted_model, LLAMA_1B),
    "lora-llama-8b": partial(adapted_model, LLAMA_8B),
}


def main(arguments: list[str]) -> None:
    name, tokens, path = arguments
    MODELS[name](int(tokens)).write(Path(path))
