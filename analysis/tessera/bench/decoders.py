"""Language models as `import` builds them, from the recorded sizes of trained ones."""

import json
import math
from dataclasses import replace
from importlib.resources import files

from tessera.bench.sketch import Sketch
from tessera.importer.hub.architecture import Architecture, read_architecture
from tessera.importer.hub.decoder import Decoder
from tessera.importer.hub.sizes import Size, Sizes
from tessera.importer.hub.tuning import Tuning
from tessera.importer.quantise.integer import Tensor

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
LLAMA_1B = _LLAMA_3 | {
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
    model = read_architecture(config, None)
    model = replace(model, max_tokens=max(model.max_tokens, tokens))
    first, *layers, last = _recorded_sizes(model)
    decoder = Decoder(model, Tuning())
    decoder.embed(first)
    for index in range(model.layers):
        decoder.layer(index, layers[index * len(layers) // model.layers])
    decoder.finish({"head": first["words"], **last})
    graph = decoder.graph(class_only=True)
    deviations = {x: _deviation(x) for x in graph.tensors() if x.op == "weight"}
    return Sketch(graph, deviations, (0, model.vocabulary - 1))


def _recorded_sizes(model: Architecture) -> list[Sizes]:
    text = (files(__package__) / f"{'gpt2' if model.is_gpt2 else 'smollm2-1.7b'}.jsonl").read_text()
    stages = map(json.loads, text.splitlines())
    return [{name: Size(*size) for name, size in stage.items()} for stage in stages]


def _deviation(weight: Tensor) -> float:
    """Projections of a normalised vector then have a deviation of 1, and the values of 1/4. The
    recorded sizes leave each tensor room for more than 20 of its deviations.
    """
    if weight.origin.endswith(".weight"):
        return (0.25 if weight.origin.endswith(".v.weight") else 1) / math.sqrt(weight.shape[1])
    return 1 if weight.origin.endswith(".gain") else 0.1
