"""From the float graph and its calibration to the integer graph."""

from collections.abc import Mapping

from tessera.importer.floats.calibrate import Range
from tessera.importer.floats.graph import Graph, Node
from tessera.importer.quantise import (
    lower_arithmetic,
    lower_decisions,
    lower_layers,
    lower_tables,
    lower_trees,
)
from tessera.importer.quantise.fixed_point import fitting
from tessera.importer.quantise.integer import (
    MOST_STORED_BITS,
    Attribute,
    Format,
    IntegerModel,
    Output,
    Tensor,
)
from tessera.importer.quantise.lower_ordinals import fixed_point
from tessera.importer.quantise.precision import HEADROOM, Precision
from tessera.importer.quantise.state import Lowering
from tessera.importer.quantise.training import training_attributes

_RULES = lower_arithmetic.RULES | lower_layers.RULES | lower_tables.RULES
_RULES |= lower_decisions.RULES | lower_trees.RULES
_OUTPUT_BITS = 54  # what float64 holds exactly


def lower(
    graph: Graph, ranges: Mapping[Node, Range], precision: Precision
) -> tuple[IntegerModel, dict[Node, Tensor]]:
    """Also gives the tensor that stands for each float node."""
    s, uses, nodes = Lowering(graph, ranges, precision), graph.uses(), graph.nodes()
    stretched = {node.inputs[0] for node in nodes if node.op == "Stretched"}
    inputs = {}
    for node in nodes:
        s.origin = node.name
        if node.op == "Input":
            inputs[node], s.tensors[node] = _input(s, node, is_stretched=node in stretched)
        elif node.op == "Ordinal":
            s.tensors[node] = inputs[node.inputs[0]]
        elif node.op == "Stretched":
            port = inputs[node.inputs[0]]
            s.tensors[node] = fixed_point(s, port, _finest(s, node), node.attrs["by"])
        elif node.op != "Constant":
            s.tensors[node] = _RULES[node.op](s, node)
            if uses[node] > 1:
                s.settled(node)
    outputs = {name: _output(s, node) for name, node in graph.outputs.items()}
    model = IntegerModel({name: inputs[node] for name, node in graph.inputs.items()}, outputs)
    if precision.training:
        ((name, node),) = graph.outputs.items()
        outputs[name].attrs |= training_attributes(model, ranges[node])
    return model, s.tensors


def _finest(s: Lowering, node: Node) -> Format:
    if node in s.sharp:
        return s.format(node)
    return fitting(s.precision.headroom * (s.ranges[node].peak or 1), MOST_STORED_BITS)


def _input(s: Lowering, node: Node, *, is_stretched: bool) -> tuple[Tensor, Tensor]:
    """The port, and its values in fixed point."""
    form, shape = s.format(node), node.shape
    if is_stretched or node.attrs.get("as_ordinals"):
        port = s.make("float32", (), shape, 0, (-(1 << 31), (1 << 31) - 1), shape=shape)
        return port, fixed_point(s, port, _finest(s, node))
    if node.integer:
        form = Format(0, min(form.bits, MOST_STORED_BITS))
    port = s.checked(
        "input", (), shape, form, shape=shape, **{"integer": 1} if node.integer else {}
    )
    return port, port


def _output(s: Lowering, node: Node) -> Output:
    s.origin = node.name
    x = s.exact(node)
    if x.bits > _OUTPUT_BITS and node.op != "Constant" and not node.integer:
        roomy = fitting(HEADROOM**4 * (s.ranges[node].peak or 1), _OUTPUT_BITS)
        if x.scale > roomy.scale:
            x = s.rescale(x, roomy)
    attrs: dict[str, Attribute] = {"integer": 1} if node.integer else {}
    return Output(x, attrs)
