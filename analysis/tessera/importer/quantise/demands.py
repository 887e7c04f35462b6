"""What the model itself asks of its tensors, whatever the calibration samples happened to show."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from tessera.importer.floats.calibrate import Range
from tessera.importer.floats.fuse import is_softmax
from tessera.importer.floats.graph import MOVES, Graph, Node, ordered
from tessera.importer.floats.runtime import tabulate
from tessera.importer.quantise.precision import CELL_BITS, HEADROOM

# A tensor this small takes few cells even with two or three for each element.
SMALL = 4096
_UNEVEN_GAINS = 16
_LOOSE = 256
_MOST_SCANNED = 2**22
_WITHIN_ONE = {"Sigmoid", "HardSigmoid", "Tanh", "Softsign", "Erf", "Sin", "Cos", "Less", "Equal"}
_SELECTING = {*MOVES, "Max", "Min", "Relu", "Where", "ReduceMax", "MaxPool", "Rounded"}
_SINGULAR = {"Log", "Pow", "Sqrt"}
_STEEP = 2.0**-8  # of a function's range, from one row to the next
_SCALING = {*MOVES, "Add", "Mul", "Input", "Stretched", "Constant"}


def raw_columns(graph: Graph) -> set[Node]:
    """Inputs on their way to a scaler that treats their columns very differently."""
    scalable: set[Node] = set()
    raw: set[Node] = set()
    for node in graph.nodes():
        if node.op not in _SCALING or node.size > SMALL or not scalable.issuperset(node.inputs):
            continue
        scalable.add(node)
        if node.op == "Mul" and node.inputs[1].op == "Constant":
            gains = abs(node.inputs[1].value[node.inputs[1].value != 0])
            if gains.size and gains.max() > _UNEVEN_GAINS * gains.min():
                raw.update(ordered(node.inputs))
    return raw


def clipped_squares(graph: Graph) -> set[Node]:
    """A root needs twice the digits of its operand, which a maximum before it would round."""
    operands = (node.inputs[0] for node in graph.nodes() if node.op == "Sqrt")
    clips = [node for node in operands if node.op == "Max" and node.size <= SMALL]
    return {*clips, *(node.inputs[0] for node in clips)}


def steep_functions(graph: Graph, ranges: Mapping[Node, Range]) -> set[Node]:
    """Functions of values that span too many magnitudes for evenly spaced rows."""
    steep = set()
    for node in graph.nodes():
        if node.op != "Function":
            continue
        body, seen = node.attrs["body"], ranges[node.inputs[0]]
        is_smooth = _SINGULAR.isdisjoint(step.op for step in ordered([body]))
        if is_smooth and node.size > SMALL:
            continue
        points = np.append(seen.probes, np.clip([seen.low, 0, seen.high], seen.low, seen.high))
        row = math.ldexp(HEADROOM * seen.peak, 1 - CELL_BITS)
        changes = abs(tabulate(body, points + np.copysign(row, points)) - tabulate(body, points))
        # Between the rows of a smooth function, interpolation makes up for more.
        most = _STEEP * (8 if is_smooth else 1)
        if not changes.max() <= most * (ranges[node].high - ranges[node].low):
            steep.add(node)
    return steep


def with_plain_sources(nodes: Iterable[Node]) -> set[Node]:
    """And what they are simple sums and products of."""
    found = set(nodes)
    plain = ordered(found, skip=lambda node: node.op not in _SCALING | {"Max", "Sub", "ReduceSum"})
    return found.union(*(node.inputs for node in plain))


def _bound(node: Node, operands: list[float]) -> float:
    """On its magnitude for any input, given those of its operands."""
    if node.op == "Constant":
        return float(abs(node.value).max(initial=0)) if node.size <= _MOST_SCANNED else math.inf
    if node.op == "Mul" and node.inputs[1].op == "InverseNorm":
        is_normalised = node.inputs[1].inputs[0] is node.inputs[0]
        return float(node.inputs[1].attrs["gain"]) if is_normalised else math.inf
    if is_softmax(node) or node.attrs.get("body", node).op in _WITHIN_ONE:
        return 1
    if node.op in ("Add", "Sub", "Mul"):
        return math.prod(operands) if node.op == "Mul" else sum(operands)
    if node.op == "ReduceSum":
        return operands[0] * node.inputs[0].size / node.size
    if node.op == "Embed":
        return operands[0]
    return max(operands) if node.op in _SELECTING else math.inf


def with_bounds(graph: Graph, ranges: Mapping[Node, Range]) -> dict[Node, Range]:
    """Makes room for all that a small tensor can ever hold, and for the quiet rows of a norm."""
    widened, bounds = dict(ranges), dict[Node, float]()
    for node in graph.nodes():
        bounds[node] = min(node.bound, _bound(node, [bounds[x] for x in node.inputs]))
        if node in widened and node.size <= SMALL and bounds[node] < math.inf:
            seen = widened[node]
            # A bound far above all that was seen is a loose one, and would cost the digits.
            most = _LOOSE * (seen.peak or bounds[node]) if node.bound == math.inf else math.inf
            room = min(bounds[node], most) * 1.01 / HEADROOM
            widened[node] = replace(seen, room=room, typical=seen.typical or room)
        if node.op == "InverseNorm" and node.attrs["epsilon"] and node.inputs[0].size <= SMALL:
            x = node.inputs[0]
            quietest = math.sqrt(node.attrs["epsilon"] * node.size / x.size)
            while x in widened:
                widened[x] = replace(widened[x], typical=min(widened[x].typical, quietest))
                if x.op not in ("Center", "Reshape", "Transpose"):
                    break
                x = x.inputs[0]
    return widened
