"""Records the sizes that `import` finds in a trained model, from which a benchmark gets its widths.

    python -m tessera.bench.record_sizes NAME_OR_FOLDER TEXT > analysis/tessera/bench/FILE.jsonl

There is a line for the embedding, one for each layer, and one for the head. With `lora` as a third
word, the model has the benchmarks' adapters, and the lines have the sizes of its gradients too.
"""

import json
import sys
import tempfile
from pathlib import Path

import h5py

from tessera.bench.decoders import gradient_key, lora_tuning
from tessera.importer.hub.architecture import read_architecture
from tessera.importer.hub.convert import quantised
from tessera.importer.hub.decoder import Decoder
from tessera.importer.hub.folder import Folder, read_json
from tessera.importer.hub.gradients import measure_gradients
from tessera.importer.hub.lexicon import read_model_text
from tessera.importer.hub.reference import Reference
from tessera.importer.hub.sizes import Size
from tessera.importer.hub.texts import read_texts
from tessera.importer.hub.weights import Checkpoint, Weights
from tessera.importer.quantise.fixed_point import bits_above_point


def main(name: str, text: str, kind: str = "") -> None:
    folder = Folder(Path(name))
    config = read_json(folder.require("config.json"))
    model = read_architecture(config, None)
    texts = read_texts(folder, model, read_model_text(folder, config, model.vocabulary), text, None)
    checkpoint = Checkpoint(folder, model)
    if kind:
        checkpoint.tuning = lora_tuning(model)
    reference = Reference(model, texts, checkpoint.tuning)
    decoder = Decoder(model, checkpoint.tuning)
    with tempfile.TemporaryFile() as stream, h5py.File(stream, "w") as file:

        def store(weights: Weights, prefix: str = "") -> None:
            for own, values in weights.items():
                if kind and prefix + own not in file:
                    file[prefix + own] = quantised(values, decoder.weights[prefix + own].scale)

        stages = [reference.embed(weights := checkpoint.embedding())]
        decoder.embed(stages[-1])
        store(weights)
        for index in range(model.layers):
            stages.append(reference.layer(weights := checkpoint.layer(index)))
            decoder.layer(index, stages[-1])
            store(weights, f"layers.{index}.")
        stages.append(reference.finish(weights := checkpoint.head()))
        decoder.finish(stages[-1])
        store(weights)
        if kind:
            graph = decoder.graph(class_only=False)
            measured = measure_gradients(graph, model, texts, lambda weight: file[weight.origin])
            for inner, seen in enumerate([measured.gradients, measured.inner]):
                for tensor, magnitude in seen.items():
                    stage, key = gradient_key(tensor, inner=bool(inner))
                    size = Size(*map(bits_above_point, (magnitude.peak, magnitude.typical)))
                    stages[stage][key] = max(size, stages[stage].get(key, size))
    for sizes in stages:
        print(json.dumps(sizes))


if __name__ == "__main__":
    main(*sys.argv[1:])
