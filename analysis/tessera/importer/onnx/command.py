"""`tessera import` of an ONNX model, for proofs."""

import argparse
import math
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from tessera import progress
from tessera.arrays import Array, dataset_name
from tessera.errors import InputError
from tessera.importer import model_file
from tessera.importer.floats.balance import with_even_columns
from tessera.importer.floats.decisions import decisions_on_steps, inexact_decisions
from tessera.importer.floats.ordinals import with_ordinals
from tessera.importer.gradients import formats
from tessera.importer.gradients.choice import describe_training
from tessera.importer.onnx.model import FloatModel, load_model
from tessera.importer.onnx.secrecy import Secrecy
from tessera.importer.onnx.training import choose_weights, prepare_for_training
from tessera.importer.quantise.integer import UnrepresentableError
from tessera.importer.quantise.outputs import MOST_BITS, Shown, describe_leak, limit_outputs
from tessera.importer.quantise.search import Result, quantise_model
from tessera.importer.quantise.training import training_obstacle
from tessera.result_file import result_file, write_run_group

_MOST_NAMED = 8
_MOST_COLUMNS = 64


def _output_bits(text: str | None) -> float | None:
    if text is None:
        return None
    if text == "all":
        return math.inf
    if text not in map(str, range(1, MOST_BITS + 1)):
        raise InputError(f"--output-bits takes 1 to {MOST_BITS}, or all, and not '{text}'")
    return int(text)


def _point_out_secret_numbers(secrecy: Secrecy) -> None:
    if names := secrecy.secret_numbers:
        more = f" and {len(names) - _MOST_NAMED} more" if names[_MOST_NAMED:] else ""
        print(
            "tessera: these single numbers may be learned, so they stay secret: "
            f"{', '.join(map(repr, names[:_MOST_NAMED]))}{more}; --public NAME publishes one that "
            "is not, which can prove faster",
            file=sys.stderr,
        )


def _warn(source: FloatModel, result: Result, *, validated: bool) -> None:
    notices = []
    if result.measured_on == "calibration samples":
        notices.append(
            "the error is measured on the samples that set the ranges, and may be greater on "
            "others; give more samples, or --validate"
        )
    if refused := result.outcome.refused:
        notices.append(
            f"{refused} of the {'validation' if validated else 'held-out'} samples go past the "
            "ranges that the others set, and `prove` refuses such a sample; calibrate on more"
        )
    if deciding := sorted({node.name for node in inexact_decisions(source.graph)}):
        notices.append(
            f"node '{deciding[0]}'{' and others' if deciding[1:] else ''} turned computed real "
            "numbers into whole ones, so a near tie can fall otherwise than in the original"
        )
    elif deciding := sorted({node.name for node in decisions_on_steps(source.graph)}):
        notices.append(
            f"node '{deciding[0]}'{' and others' if deciding[1:] else ''} compared numbers that "
            "are made from inputs in fixed point, so a near tie can fall otherwise than in the "
            "original if an input is not a multiple of its step"
        )
    for notice in notices:
        print(f"tessera: {notice}", file=sys.stderr)


def _quantise(
    source: FloatModel, validation: Mapping[str, Array] | None, *, training: bool
) -> tuple[FloatModel, Result]:
    """Columns get scales of their own only if they must, since the model then cannot be trained."""
    try:
        plain = quantise_model(source, validation, training=training)
    except UnrepresentableError:
        if even := _with_even_columns(source, validation):
            return even
        raise
    return (plain.precision.by_column and _with_even_columns(source, validation)) or (source, plain)


def _with_even_columns(
    source: FloatModel, validation: Mapping[str, Array] | None
) -> tuple[FloatModel, Result] | None:
    with suppress(UnrepresentableError):
        if not source.graph.trained and (graph := with_even_columns(source.graph, source.samples)):
            even = replace(source, graph=graph)
            return even, quantise_model(even, validation, training=False)
    return None


def import_for_proofs(options: argparse.Namespace) -> dict[str, object]:
    bits = _output_bits(options.output_bits)
    public = options.public.split(",") if options.public else []
    with result_file(
        options.output, model_file.FORMAT, model_file.FORMAT_VERSION, secret=True
    ) as file:
        started = time.perf_counter()
        progress.report("reading the model")
        source = load_model(options.model, options.calibrate, options.cut_at, public)
        source.graph = with_ordinals(source.graph)
        for notice in source.notices:
            print(f"tessera: {notice}", file=sys.stderr)
        _point_out_secret_numbers(source.secrecy)
        loaded = time.perf_counter()
        asked = "--inference-only was given" if options.inference_only else None
        asked = "--class-only was given" if options.class_only else asked
        chosen = {} if asked else choose_weights(source.graph, options.train)
        source.graph.trained = frozenset(chosen)
        obstacle = None if chosen else asked or training_obstacle(source.graph)
        validation = source.read_samples(options.validate) if options.validate else None
        try:
            source, result = _quantise(source, validation, training=not (obstacle or chosen))
            result, shown = limit_outputs(result, source.graph, bits, class_only=options.class_only)
            if chosen:
                prepare_for_training(source, result)
                file.attrs["format_version"] = formats.FORMAT_VERSION
        except UnrepresentableError as error:
            raise InputError(
                f"{options.model}: cannot be represented faithfully: {error}; change the model "
                "there, or end it earlier with --cut-at"
            ) from error
        if not (obstacle or chosen or result.precision.training):
            obstacle = "its values differ too much in size; scale its inputs and its targets"
        _warn(source, result, validated=bool(validation))
        model_file.write_model(file, result.model)
        seconds = {"load": loaded - started, "quantise": time.perf_counter() - loaded}
        write_run_group(file, "import", seconds)
    names = {node.name: name for node, name in chosen.items()}
    published = [{"name": name, "value": text} for name, text in source.secrecy.published.items()]
    return {
        "model": str(options.output),
        **_describe(result, shown, obstacle, source),
        **(
            {}
            if obstacle
            else describe_training(result.model, lambda x: names.get(x.origin, x.origin))
        ),
        "outputs_reveal": describe_leak(result.model, shown),
        "public_numbers": published,
    }


def _same_label(result: Result) -> dict[str, float]:
    """The labelling that was cut off a perceptron takes the greatest logit, or one's sign."""
    (found,), (expected,) = result.outcome.found.values(), result.outcome.reference.values()
    labels = [x > 0 if x.shape[-1] == 1 else x.argmax(-1) for x in (found, expected)]
    return {"same_label": float((labels[0] == labels[1]).mean())}


def _describe_input(result: Result, name: str, source: FloatModel) -> dict[str, object]:
    port = result.model.inputs[name]
    if "integer" in port.attrs:
        return {}
    if port.op == "input":
        return {"limit": 2.0 ** (port.bits - 1 - port.scale), "step": 2.0**-port.scale}
    node = source.graph.inputs[name]
    stretched = (x for x in result.tensors if x.op == "Stretched" and x.inputs[0] is node)
    values = result.tensors[next(stretched, node)]
    if values not in result.model.tensors():
        return {"limit": 2.0**128, "step": 2.0**-149, "float32": True}
    limit, step = 2.0 ** (values.bits - 1 - values.scale), 2.0**-values.scale
    return {"limit": limit, "step": step, "float32": True}


def _describe(
    result: Result, shown: dict[str, Shown], obstacle: str | None, source: FloatModel
) -> dict[str, object]:
    inputs = [
        {
            "name": dataset_name(name),
            "shape": list(x.shape),
            **_describe_input(result, name, source),
        }
        for name, x in result.model.inputs.items()
    ]
    outputs = [
        {"name": dataset_name(name), "shape": list(result.model.outputs[name].tensor.shape)}
        | {"shows": shown[name].kind, "bits": shown[name].bits}
        | ({"step": shown[name].step} if shown[name].step else {})
        | {"relative_error": error.relative, "greatest_error": error.greatest}
        | {"overall_error": error.overall}
        | (
            {"column_errors": [float(f"{e:.3g}") for e in error.columns]}
            if 1 < len(error.columns) <= _MOST_COLUMNS
            else {}
        )
        | ({} if error.same_top_class is None else {"same_top_class": error.same_top_class})
        for name, error in result.errors.items()
    ]
    weights = [x for x in result.model.tensors() if x.op == "weight"]
    return {
        "weights": sum(x.values.size for x in weights),
        "precision": result.precision.name,
        "trainable": obstacle is None,
        **({"not_trainable_because": obstacle} if obstacle else {}),
        "calibration_samples": source.sample_count,
        "samples_compared_with_onnx_runtime": result.outcome.count,
        "errors_measured_on": result.measured_on,
        "samples_past_the_ranges": result.outcome.refused,
        **(_same_label(result) if source.is_cut_classifier else {}),
        "inputs": inputs,
        "outputs": outputs,
    }
