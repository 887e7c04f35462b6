"""Whether `tessera train` can train a model, and with which settings."""

from itertools import pairwise

from tessera.importer.floats.calibrate import Range
from tessera.importer.floats.graph import Graph, Node
from tessera.importer.quantise.fixed_point import fitting
from tessera.importer.quantise.integer import Attribute, Format, IntegerModel
from tessera.importer.quantise.precision import CELL_BITS

_LAYERS = ("Linear", "Conv")
_DIFFERENTIABLE = {*_LAYERS, "Relu", "Add", "Sub", "Mul", "Max", "Min", "MaxPool", "ReduceSum"}
_MOVING = {"Reshape", "Transpose", "Pad"}

_GRADIENT = Format(scale=16, bits=32)
_GRADIENT_HEADROOM = 64
# A 16-bit activation with the headroom that training adds.
_WIDEST_FOR_SHORT_UPDATES = 22


def training_obstacle(graph: Graph) -> str | None:
    """Why the model cannot be trained, or None if it can."""
    if len(graph.inputs) > 1 or len(graph.outputs) > 1:
        return "it has several inputs or outputs"
    trained: set[Node] = set()
    parameters: set[str] = set()
    for node in graph.nodes():
        is_layer = node.op in _LAYERS
        if not is_layer and trained.isdisjoint(node.inputs):
            continue
        if not _has_gradient(node):
            return f"node '{node.name}' has no backward pass"
        if is_layer:
            if node.inputs[1].name in parameters:
                return f"node '{node.name}' shares its weights with another layer"
            parameters.add(node.inputs[1].name)
        trained.add(node)
    return None if trained else "it has no dense or convolutional layer"


def _has_gradient(node: Node) -> bool:
    if node.integer or (node.op in _LAYERS and node.inputs[1].op != "Constant"):
        return False
    if node.op == "Take":
        index = node.attrs["index"]
        steps = {after - before for before, after in pairwise(index)}
        return len(steps) <= 1 and 0 not in steps
    return node.op in _DIFFERENTIABLE | _MOVING


def training_attributes(model: IntegerModel, output: Range) -> dict[str, Attribute]:
    roomy = fitting(_GRADIENT_HEADROOM * output.peak, _GRADIENT.bits).scale
    layers = [t for t in model.tensors() if t.op in ("linear", "conv")]
    widest = max((t.inputs[0].bits for t in layers), default=0)
    return {
        "gradient_scale": max(min(_GRADIENT.scale, roomy), 0),
        "gradient_bits": _GRADIENT.bits,
        "update_shift": CELL_BITS if widest <= _WIDEST_FOR_SHORT_UPDATES else 2 * CELL_BITS,
    }
