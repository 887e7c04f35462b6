"""Language models as `import` builds them, from the recorded sizes of trained ones."""

import json
import math
import re
from dataclasses import replace
from importlib.resources import files
from typing import Any

from tessera.bench.sketch import Sketch
from tessera.importer.gradients.formats import set_gradient_formats
from tessera.importer.gradients.measure import Magnitude, Measured
from tessera.importer.gradients.paths import norm_ending_at, reached
from tessera.importer.hub.architecture import Architecture, read_architecture
from tessera.importer.hub.choose_tuning import new_adapters
from tessera.importer.hub.decoder import Decoder
from tessera.importer.hub.sizes import Size, Sizes
from tessera.importer.hub.tuning import Tuning
from tessera.importer.quantise.integer import IntegerModel, Tensor

_LORA_RANK = 8

GPT2 = {
    "model_type": "gpt2",
    "n_layer": 12,
    "n_embd": 768,
    "n_head": 12,
    "n_positions": 1024,
    "vocab_size": 50257,
}
_LLAMA_3 = {
    "model_type": "llama",
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "max_position_embeddings": 8192,
    "rope_theta": 500000,
    "rms_norm_eps": 1e-5,
}
LLAMA_1B: dict[str, Any] = _LLAMA_3 | {
    "num_hidden_layers": 16,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "tie_word_embeddings": True,
}
LLAMA_8B = _LLAMA_3 | {"num_hidden_layers": 32, "hidden_size": 4096, "intermediate_size": 14336}
LLAMA_70B = _LLAMA_3 | {
    "num_hidden_layers": 80,
    "hidden_size": 8192,
    "intermediate_size": 28672,
    "num_attention_heads": 64,
}
LLAMA_SMALL = _LLAMA_3 | {
    "num_hidden_layers": 4,
    "hidden_size": 256,
    "intermediate_size": 1024,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 2048,
}


def language_model(config: dict[str, object], tokens: int) -> Sketch:
    """Its maximum is `import`'s default, or `tokens` if that is more. It outputs the arg-max."""
    model = _architecture(config, tokens)
    graph = _decoder(model, Tuning(), _recorded_sizes(model, "")).graph(class_only=True)
    return _sketch(model, graph)


def adapted_model(config: dict[str, object], tokens: int) -> Sketch:
    """As `import --lora 8` builds it. Its adapters are random too, as after some training."""
    model = _architecture(config, tokens)
    stages = _recorded_sizes(model, "-lora")
    graph = _decoder(model, lora_tuning(model), stages).graph(class_only=False)
    tensors, measured = graph.tensors(), Measured()
    for tensor in reached(tensors, graph.outputs["logits"].tensor):
        for inner, seen in enumerate([measured.gradients, measured.inner]):
            stage, key = gradient_key(tensor, inner=bool(inner))
            if not inner or tensor.op == "attention" or norm_ending_at(tensor):
                seen[tensor] = Magnitude(*(2.0 ** (lg - 1) for lg in stages[stage][key]))
    set_gradient_formats(graph, measured)
    return _sketch(model, graph)


def lora_tuning(model: Architecture) -> Tuning:
    return Tuning(new_adapters(model, _LORA_RANK))


def gradient_key(tensor: Tensor, *, inner: bool) -> tuple[int, str]:
    """The line that records the size of a tensor's gradient, and its key there."""
    match = re.fullmatch(r"layers\.(\d+)\.(.*)", tensor.origin)
    stage, name = (int(match[1]) + 1, match[2]) if match else (-1, tensor.origin)
    return stage, f"{'inside' if inner else 'at'} {name} {tensor.op}"


def _architecture(config: dict[str, object], tokens: int) -> Architecture:
    model = read_architecture(config, None)
    return replace(model, max_tokens=max(model.max_tokens, tokens))


def _recorded_sizes(model: Architecture, suffix: str) -> list[Sizes]:
    """For the embedding, each of the model's layers, and the head."""
    name = f"{'gpt2' if model.is_gpt2 else 'smollm2-1.7b'}{suffix}.jsonl"
    stages = map(json.loads, (files(__package__) / name).read_text().splitlines())
    first, *layers, last = ({key: Size(*size) for key, size in x.items()} for x in stages)
    # Only the first layer has no gradient at its input, so no other may stand on its record.
    own = [
        layers[max(i * len(layers) // model.layers, i > 0 and bool(suffix))]
        for i in range(model.layers)
    ]
    return [first, *own, {"head": first["words"], **last}]


def _decoder(model: Architecture, tuning: Tuning, stages: list[Sizes]) -> Decoder:
    decoder = Decoder(model, tuning)
    decoder.embed(stages[0])
    for index in range(model.layers):
        decoder.layer(index, stages[1 + index])
    decoder.finish(stages[-1])
    return decoder


def _sketch(model: Architecture, graph: IntegerModel) -> Sketch:
    deviations = {x: _deviation(x) for x in graph.tensors() if x.op == "weight"}
    return Sketch(graph, deviations, (0, model.vocabulary - 1))


def _deviation(weight: Tensor) -> float:
    """Projections of a normalised vector then have a deviation of 1, and the values of 1/4. The
    recorded sizes leave each tensor room for more than 20 of its deviations.
    """
    if weight.origin.endswith(".weight"):
        return (0.25 if weight.origin.endswith(".v.weight") else 1) / math.sqrt(weight.shape[1])
    if weight.origin.endswith((".lora_A", ".lora_B")):
        return 0.1 / math.sqrt(weight.shape[1])
    return 1 if weight.origin.endswith(".gain") else 0.1
