"""Records the sizes that `import` finds in a trained model, from which a benchmark gets its widths.

    python -m tessera.bench.record_sizes NAME_OR_FOLDER TEXT > analysis/tessera/bench/FILE.jsonl

There is a line for the embedding, one for each layer, and one for the head.
"""

import json
import sys
from pathlib import Path

from tessera.importer.hub.architecture import read_architecture
from tessera.importer.hub.folder import Folder, read_json
from tessera.importer.hub.lexicon import read_model_text
from tessera.importer.hub.reference import Reference
from tessera.importer.hub.texts import read_texts
from tessera.importer.hub.tuning import Tuning
from tessera.importer.hub.weights import Checkpoint


def main(name: str, text: str) -> None:
    folder = Folder(Path(name))
    config = read_json(folder.require("config.json"))
    model = read_architecture(config, None)
    lexicon = read_model_text(folder, config, model.vocabulary)
    reference = Reference(model, read_texts(folder, model, lexicon, text, None), Tuning())
    checkpoint = Checkpoint(folder, model)
    print(json.dumps(reference.embed(checkpoint.embedding())))
    for index in range(model.layers):
        print(json.dumps(reference.layer(checkpoint.layer(index))))
    print(json.dumps(reference.finish(checkpoint.head())))


if __name__ == "__main__":
    main(*sys.argv[1:])
