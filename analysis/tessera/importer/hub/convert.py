"""Takes a model through calibration, quantising and measuring with one layer in memory."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np

from tessera.arrays import Array
from tessera.importer.hub.accuracy import Accuracy, compare
from tessera.importer.hub.architecture import Architecture
from tessera.importer.hub.decoder import Decoder
from tessera.importer.hub.reference import Reference
from tessera.importer.hub.stages import Stages
from tessera.importer.hub.texts import Texts
from tessera.importer.hub.threads import by_rows, times_transposed
from tessera.importer.hub.weights import Checkpoint, Weights
from tessera.importer.quantise.integer import Tensor


def convert(
    model: Architecture,
    checkpoint: Checkpoint,
    texts: Texts,
    file: h5py.File,
    progress: Callable[[int], None],
) -> tuple[Decoder, Accuracy]:
    """Writes the weights, but not the graph. `progress` is told how many layers are done."""
    reference = Reference(model, texts, checkpoint.tuning)
    decoder = Decoder(model, checkpoint.tuning)
    stages = Stages(decoder.tokens, texts.held_out)

    def store(result: Tensor, weights: Weights, prefix: str = "") -> dict[Tensor, Array]:
        return dict(_store(stages.stage(result), weights, prefix, file))

    weights = checkpoint.embedding()
    x = decoder.embed(reference.embed(weights))
    stages.advance(x, store(x, weights))
    with ThreadPoolExecutor(1) as engine:  # which runs a layer while the next is calibrated
        running = None
        for index in range(model.layers):
            progress(index)
            weights = checkpoint.layer(index)
            x = decoder.layer(index, reference.layer(weights))
            if running:
                running.result()
            running = engine.submit(stages.advance, x, store(x, weights, f"layers.{index}."))
        if running:
            running.result()
    progress(model.layers)

    weights = checkpoint.head()
    logits = decoder.finish(reference.finish(weights))
    matrix = weights[logits.inputs[1].origin]
    with stages.loaded(logits, store(logits, weights)) as head:
        accuracy = compare(
            texts.held_out,
            lambda run: stages.outputs(head, run),
            lambda run: times_transposed(reference.held_out[run], matrix),
        )
    return decoder, accuracy


def _store(
    tensors: list[Tensor], weights: Weights, prefix: str, file: h5py.File
) -> Iterator[tuple[Tensor, Array]]:
    """Empties `weights` as it goes."""
    for tensor in tensors:
        if tensor.op == "weight":
            integers = quantised(weights.pop(tensor.origin.removeprefix(prefix)), tensor.scale)
            if f"weights/{tensor.origin}" not in file:  # a tied head is there already
                file[f"weights/{tensor.origin}"] = integers
            yield tensor, integers


def quantised(values: Array, scale: int) -> Array:
    return by_rows(values.shape, np.int16, lambda block: np.rint(values[block] * 2.0**scale))
