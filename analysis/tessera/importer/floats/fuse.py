"""Recognises the layers that exporters spell out, and merges what would be rounded twice."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from tessera.importer.floats import build
from tessera.importer.floats.decisions import keep_needed_roundings
from tessera.importer.floats.graph import ARGUMENT, TABULATED, Graph, Node, ordered, rewrite
from tessera.importer.floats.masks import recover_masks
from tessera.importer.floats.runtime import tabulate

_EXACT = {"Add", "Sub", "Mul", "Div", "Sqrt", "Relu", "Max", "Min", "Less", "Equal", "Where"}


def fuse(graph: Graph) -> Graph:
    graph = rewrite(keep_needed_roundings(graph), _spelled_softmax)
    graph = recover_masks(rewrite(graph, _past_softmax))
    for rule in (
        _center,
        _norm,
        _guarded_reciprocal,
        _fold_into_layer,
        _softmax_gain,
        _divide_last,
    ):
        graph = rewrite(graph, rule)
    return _tabulate(graph)


def _affine(node: Node) -> tuple[Node, float, float]:
    """`node` as gain * inner + offset, with literals for both."""
    gain, offset = 1.0, 0.0
    while node.op in ("Mul", "Add") and (literal := node.inputs[1].literal) is not None:
        if node.op == "Mul":
            gain *= literal
        else:
            offset += gain * literal
        node = node.inputs[0]
    return node, gain, offset


def _unexpanded(node: Node) -> Node:
    return node.inputs[0] if node.op == "Expand" else node


def _spelled_softmax(node: Node, _: Counter[Node]) -> Node | None:
    if node.op == "Exp" and node.inputs[0].op == "Sub":
        x, greatest = node.inputs[0].inputs
        if greatest.op == "ReduceMax" and greatest.inputs[0] is x:
            return build.exponentials(x, greatest.attrs["axis"])
    if node.op == "Div" and node.inputs[0].op == "Exp":
        numerators, total = node.inputs
        if (
            total.op == "ReduceSum"
            and total.inputs[0] is numerators
            and not total.attrs["axes"][1:]
        ):
            stable = build.exponentials(numerators.inputs[0], total.attrs["axes"][0])
            return build.div(stable, replace(total, inputs=(stable,)))
    return None


def _past_softmax(node: Node, _: Counter[Node]) -> Node | None:
    """Goes back to the logits, since fixed point rounds small probabilities to zero."""
    if node.op == "Log":
        return _logarithm(node.inputs[0])
    if node.op in ("ArgMax", "Ranking") and is_softmax(node.inputs[0]):
        numerators = node.inputs[0].inputs[0]
        if numerators.attrs["axis"] == node.attrs["axis"]:
            return replace(node, inputs=numerators.inputs)
    return None


def _logarithm(x: Node) -> Node | None:
    """Of a softmax that may have been moved, clipped or kept off zero."""
    if is_softmax(x):
        return build.log_softmax(x.inputs[0].inputs[0], x.inputs[0].attrs["axis"])
    if x.op in ("Reshape", "Transpose", "Take", "Expand", "ReduceMax"):
        inner = _logarithm(x.inputs[0])
        return inner and replace(x, inputs=(inner,))
    if x.op not in ("Max", "Min", "Add", "Mul") or x.inputs[1].op != "Constant":
        return None
    inner = _logarithm(x.inputs[0])
    if inner is None or x.inputs[1].value.min() <= 0:
        return None
    other = build.elementwise("Log", x.inputs[1])
    if x.op == "Add":
        return build.add(build.elementwise("Softplus", build.sub(inner, other)), other)
    return build.binary("Add" if x.op == "Mul" else x.op, inner, other)


def _center(node: Node, _: Counter[Node]) -> Node | None:
    if node.op != "Sub":
        return None
    x = node.inputs[0]
    total, gain, offset = _affine(_unexpanded(node.inputs[1]))
    if total.op != "ReduceSum" or total.inputs[0] is not x or offset:
        return None
    is_mean = math.isclose(gain * x.size, total.size, rel_tol=1e-6)
    return Node("Center", (x,), x.shape, total.attrs) if is_mean else None


def _norm(node: Node, _: Counter[Node]) -> Node | None:
    """Anything over the root of a sum of squares, or over that root with a floor."""
    if node.op != "Div" or _unexpanded(node.inputs[1]).op != "Sqrt":
        return None
    total, gain, offset = _affine(_unexpanded(node.inputs[1]).inputs[0])
    if total.op != "ReduceSum" or gain <= 0 or offset < 0:
        return None
    squares = total.inputs[0]
    if squares.op != "Mul" or squares.inputs[0] is not squares.inputs[1]:
        return None
    attrs = {**total.attrs, "gain": gain**-0.5, "epsilon": offset / gain}
    inverse = Node("InverseNorm", squares.inputs[:1], total.shape, attrs)
    return build.expand(build.mul(node.inputs[0], inverse), node.shape)


def has_a_floor(node: Node) -> bool:
    """Whether it is kept off zero, as by `max(x, epsilon)` or `norm + epsilon`."""
    if node.op not in ("Max", "Add") or node.inputs[1].op != "Constant":
        return False
    return node.inputs[1].value.min() > 0 and (node.op == "Max" or node.inputs[0].op == "Sqrt")


def _guarded_reciprocal(node: Node, _: Counter[Node]) -> Node | None:
    """On a row of zeros, 1 / epsilon is far past the calibrated range, and 0 / epsilon is not."""
    if node.op != "Mul":
        return None
    for x, other in (node.inputs, node.inputs[::-1]):
        inverse = _unexpanded(other)
        if inverse.op == "Div" and inverse.inputs[0].literal == 1 and x.op != "Constant":
            divisor = inverse.inputs[1]
            if divisor.op == "Sqrt" or has_a_floor(divisor):
                return build.expand(build.div(x, divisor), node.shape)
    return None


def _fold_into_layer(node: Node, uses: Counter[Node]) -> Node | None:
    """A bias or a BatchNormalization after a Linear or a Conv."""
    if node.op not in ("Add", "Mul"):
        return None
    layer, other = node.inputs
    if (
        layer.op == "Reshape"
        and layer.shape[-1:] == layer.inputs[0].shape[-1:]
        and uses[layer] == 1
    ):
        layer = layer.inputs[0] if layer.inputs[0].op == "Linear" else layer
    if layer.op not in ("Linear", "Conv") or uses[layer] > 1 or other.op != "Constant":
        return None
    x, weights, *bias = layer.inputs
    channels = weights.shape[0]
    channel_shape = (channels,) + (1,) * (len(weights.shape) - 2)
    trailing = (1,) * len(channel_shape) + other.shape
    fits = other.size == channels and trailing[-len(channel_shape) :] == channel_shape
    is_parameter = other.learned or (node.op == "Add" and not bias)
    if not (fits and is_parameter) or weights.op != "Constant" or layer.integer:
        return None
    vector = build.weight(build.reshape(other, (channels,)))
    if node.op == "Add":
        bias = [build.add(bias[0], vector) if bias else vector]
    else:
        gains = build.reshape(vector, (channels,) + (1,) * (len(weights.shape) - 1))
        weights, bias = build.mul(weights, gains), [build.mul(b, vector) for b in bias]
    fused = replace(layer, inputs=(x, weights, *bias))
    return build.reshape(fused, node.shape)


def _unscaled(node: Node) -> tuple[Node, float]:
    """`node` as a positive literal times another node, looking through products and views."""
    if node.op == "Mul" and (factor := node.inputs[1].literal) is not None and factor > 0:
        inner, gain = _unscaled(node.inputs[0])
        return build.reshape(inner, node.shape), gain * factor
    if node.op in ("MatMul", "Reshape", "Transpose"):
        inputs, gains = zip(*map(_unscaled, node.inputs), strict=True)
        if inputs != node.inputs:
            return replace(node, inputs=inputs), math.prod(gains)
    return node, 1.0


def _softmax_gain(node: Node, _: Counter[Node]) -> Node | None:
    """Moves attention's 1 / sqrt(d) into the table, where it is free."""
    if node.op != "Exponentials":
        return None
    scores, gain = _unscaled(node.inputs[0])
    return replace(node, inputs=(scores, *node.inputs[1:]), attrs={**node.attrs, "gain": gain})


def is_softmax(node: Node) -> bool:
    return (
        node.op == "Div"
        and node.inputs[0].op == "Exponentials"
        and node.inputs[1].op == "ReduceSum"
        and node.inputs[1].inputs[0] is node.inputs[0]
        and node.inputs[1].attrs["axes"] == (node.inputs[0].attrs["axis"],)
    )


def _divide_last(node: Node, uses: Counter[Node]) -> Node | None:
    """Attention has fewer results than weights, and a division is dear."""
    if node.op != "MatMul" or not is_softmax(node.inputs[0]) or uses[node.inputs[0]] > 1:
        return None
    numerators, total = node.inputs[0].inputs
    if total.shape[-1] != 1:
        return None
    return build.div(build.matmul(numerators, node.inputs[1]), total)


def _tabulate(graph: Graph) -> Graph:
    """Makes one Function of each chain on a single tensor that has a step that needs a table."""
    chains: dict[Node, tuple[Node, Node]] = {}  # a node's argument, and the node over ARGUMENT

    def chain(node: Node) -> tuple[Node, Node]:
        if node.op == "Function":
            return node.inputs[0], node.attrs["body"]
        return chains.get(node, (node, ARGUMENT))

    def rule(node: Node, _: Counter[Node]) -> Node | None:
        if node.op not in TABULATED | _EXACT:
            return None
        varying = [operand for operand in node.inputs if operand.literal is None]
        arguments = {chain(operand)[0] for operand in varying}
        if len(arguments) != 1 or varying[0].shape != node.shape:
            return None
        operands = tuple(
            chain(operand)[1] if operand in varying else build.constant(np.squeeze(operand.value))
            for operand in node.inputs
        )
        body = replace(node, inputs=operands, shape=())
        if node.op in TABULATED or any(operand.op == "Function" for operand in varying):
            if _may_jump(body):
                return _alone(node) if node.op in TABULATED else None
            return Node("Function", tuple(arguments), node.shape, {"body": body}, bound=node.bound)
        chains[node] = arguments.pop(), body
        return None

    return rewrite(graph, rule)


def _alone(node: Node) -> Node:
    literals = (build.constant(np.squeeze(operand.value)) for operand in node.inputs[1:])
    body = replace(node, inputs=(ARGUMENT, *literals), shape=())
    return Node("Function", node.inputs[:1], node.shape, {"body": body})


def _may_jump(body: Node) -> bool:
    """A table's rounded key would put a jump in the wrong place."""
    for step in ordered([body]):
        if step.op in ("Less", "Equal"):
            edges = [x.literal for x in step.inputs if x.literal is not None]
            if ARGUMENT not in step.inputs or not edges:
                return True
            around = tabulate(body, edges[0] + np.array([-1e-6, 0, 1e-6]) * (1 + abs(edges[0])))
            if not np.ptp(around) <= 1e-4 * (1 + abs(around).max()):
                return True
    return False
