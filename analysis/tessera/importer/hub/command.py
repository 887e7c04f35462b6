"""`tessera import` of a folder or a name on the hub."""

import argparse
import math
import time
from dataclasses import asdict
from functools import partial

from threadpoolctl import threadpool_limits

from tessera import progress
from tessera.errors import InputError
from tessera.importer import model_file
from tessera.importer.gradients.choice import describe_training
from tessera.importer.gradients.formats import set_gradient_formats
from tessera.importer.hub.architecture import read_architecture
from tessera.importer.hub.choose_tuning import choose_tuning, describe_source
from tessera.importer.hub.convert import convert
from tessera.importer.hub.decoder import FORMAT_VERSION
from tessera.importer.hub.folder import Folder, read_json
from tessera.importer.hub.gradients import measure_gradients
from tessera.importer.hub.lexicon import read_model_text
from tessera.importer.hub.texts import count_tokens, read_texts
from tessera.importer.hub.weights import Checkpoint
from tessera.importer.quantise.integer import UnrepresentableError
from tessera.result_file import result_file, write_run_group

# In nats per token. A model that is this far off has about 5% more perplexity.
_MOST_DIVERGENCE = 0.05


def import_language_model(options: argparse.Namespace) -> dict[str, object]:
    if options.output.suffix in (".json", ".safetensors"):
        raise InputError(f"{options.output} could replace a file of the model; name a .h5 file")
    with result_file(options.output, model_file.FORMAT, FORMAT_VERSION, secret=True) as file:
        started = time.perf_counter()
        progress.report("reading the model")
        folder = Folder(options.model)
        config = read_json(folder.require("config.json"))
        try:
            model = read_architecture(config, options.max_tokens)
        except InputError as error:
            raise InputError(f"{options.model}: {error}") from error
        text = read_model_text(folder, config, model.vocabulary)
        texts = read_texts(folder, model, text, options.calibrate, options.validate)
        checkpoint = Checkpoint(folder, model)
        tuning = checkpoint.tuning = choose_tuning(options, model, checkpoint)
        loaded = time.perf_counter()
        try:
            with threadpool_limits(1, "blas"):  # see threads.py
                report = partial(progress.report, "quantising", total=model.layers + 1)
                decoder, accuracy = convert(model, checkpoint, texts, file, report)
        except UnrepresentableError as error:
            raise InputError(
                f"{options.model}: on the held-out text, {error}; calibrate on more such text"
            ) from error
        if not accuracy.divergence <= _MOST_DIVERGENCE:
            raise InputError(
                f"{options.model}: cannot be represented faithfully: its predictions are off by "
                f"{accuracy.divergence:.2g} nats per token on the held-out text"
            )
        graph = decoder.graph(class_only=options.class_only)
        training: dict[str, object] = {}
        if tuning:
            measured = measure_gradients(graph, model, texts, lambda x: file[f"weights/{x.origin}"])
            set_gradient_formats(graph, measured)
            source = describe_source(str(options.model), model, checkpoint, tuning)
            model_file.write_source(file, source)
            training = describe_training(graph, lambda x: checkpoint.shown_name(x.origin))
        model_file.write_graph(file, graph)
        text.write(file)
        seconds = {"load": loaded - started, "quantise": time.perf_counter() - loaded}
        write_run_group(file, "import", seconds)
    output = {"name": "logits", "shape": list(graph.outputs["logits"].tensor.shape)}
    return {
        "model": str(options.output),
        "architecture": model.family,
        "weights": sum(math.prod(x.shape) for x in graph.tensors() if x.op == "weight"),
        **(training or {"trainable": False}),
        "max_tokens": model.max_tokens,
        **text.summary(),
        "calibration_tokens": count_tokens(texts.calibration),
        "held_out_tokens": count_tokens(texts.held_out),
        **asdict(accuracy),
        "outputs": [output | {"shows": "class" if options.class_only else "exact values"}],
    }
