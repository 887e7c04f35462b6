"""`import --train` on an ONNX model: which constants train, and the formats of the gradients."""

import re
import sys
from itertools import combinations

import numpy as np

from tessera.errors import InputError
from tessera.importer.floats.graph import Graph, Node
from tessera.importer.gradients.choice import matching
from tessera.importer.gradients.formats import CHOSEN, set_gradient_formats
from tessera.importer.gradients.measure import Trial
from tessera.importer.gradients.paths import is_trainable, reached
from tessera.importer.onnx.model import FloatModel
from tessera.importer.quantise.search import Result
from tessera.importer.quantise.training import training_attributes

_ADAPTERS = "*lora_[AB]*"  # as PEFT names them
_NUMBERED = re.compile(r"(onnx::\w+|val)_\d+")
_MOST_SAMPLES, _MOST_ELEMENTS = 64, 1 << 26


def _names(graph: Graph) -> dict[Node, list[str]]:
    """Exporters give a transposed matrix only a number. So a layer's matrix also goes by the name
    that its bias suggests, and by that of its node."""
    names: dict[Node, list[str]] = {}
    for node in graph.nodes():
        for operand in node.inputs:
            if operand.op == "Constant" and operand.learned and not operand.integer:
                names.setdefault(operand, [operand.name])
        if node.op in ("Linear", "Conv") and (own := names.get(node.inputs[1])):
            biases = [bias.name for bias in node.inputs[2:] if bias.name.endswith(".bias")]
            others = [*(f"{name.removesuffix('.bias')}.weight" for name in biases), node.name]
            own[:] = others + own if _NUMBERED.fullmatch(own[0]) else own + others
    return names


def choose_weights(graph: Graph, patterns: str | None) -> dict[Node, str]:
    """With the name to show for each. Without patterns, a model with adapters trains only those."""
    names = _names(graph)
    if patterns is None:
        has_adapters = any("lora_A" in name for own in names.values() for name in own)
        if not has_adapters or len(graph.outputs) > 1:
            return {}
        print(
            f"tessera: the model has LoRA adapters; assuming --train '{_ADAPTERS}'", file=sys.stderr
        )
    if len(graph.outputs) > 1:
        raise InputError("--train needs a model with one output; choose one with --cut-at")
    return {node: names[node][0] for node in matching(patterns or _ADAPTERS, names)}


def prepare_for_training(source: FloatModel, result: Result) -> None:
    """The loss and the targets are not known yet. So the trial's errors are random, and as large as
    the outputs, or as cross-entropy's."""
    model = result.model
    ((name, output),) = model.outputs.items()
    tensors = model.tensors()
    chosen, path = list(filter(is_trainable, tensors)), reached(tensors, output.tensor)
    if not chosen or not path.issuperset(chosen):
        blocked = next((f"'{x.origin}'" for x in chosen if x not in path), "the chosen weights")
        raise InputError(
            f"--train: no gradient reaches {blocked}, since only decisions depend on it; leave it "
            "out, or end the model earlier with --cut-at"
        )
    for one, other in combinations(chosen, 2):
        same = one.origin == other.origin and one.values.size == other.values.size
        if same and np.array_equal(np.sort(one.values, None), np.sort(other.values, None)):
            raise InputError(
                f"--train: '{one.origin}' is used in two arrangements, which would train apart; "
                "leave it out"
            )
    for weight in chosen:
        weight.attrs["trainable"] = CHOSEN
    elements = sum(int(np.prod(x.shape)) for x in path if x.inputs)
    count = min(source.sample_count, _MOST_SAMPLES, max(_MOST_ELEMENTS // max(elements, 1), 1))
    rows = np.linspace(0, source.sample_count - 1, count).astype(int)
    inputs = {
        x: source.samples[port][rows].astype(np.float64).reshape(count, *x.shape)
        for port, x in model.inputs.items()
    }
    seen = result.ranges[source.graph.outputs[name]]
    trial = Trial(model, lambda weight: weight.values, np.float64)
    trial.forward(inputs)
    errors = np.random.default_rng(0).normal(0, max(seen.peak, 1), (count, *output.tensor.shape))
    set_gradient_formats(model, trial.backward(errors))
    output.attrs |= training_attributes(model, seen)
