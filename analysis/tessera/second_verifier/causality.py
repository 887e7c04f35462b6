"""Which tokens an element can depend on (lowering.md, Causality), over whole tensors."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from .claim import Claim
from .errors import require
from .graph import Graph
from .node import Node

Reach = np.ndarray
ZERO, NONE = -2, -1


def either(*reaches: Reach) -> Reach:
    return np.asarray(reduce(np.maximum, reaches))


def product(a: Reach, b: Reach) -> Reach:
    return np.where((a == ZERO) | (b == ZERO), ZERO, either(a, b))


def nonzero(a: Reach) -> Reach:
    return either(a, np.array(NONE))


def matmul(a: Reach, b: Reach) -> Reach:
    return reduce(either, (product(a[..., [k]], b[..., [k], :]) for k in range(a.shape[-1])))


def linear(node: Node, x: Reach, w: Reach, *bias: Reach) -> Reach:
    return either(matmul(x.reshape(-1, x.shape[-1]), w.T).reshape(node.shape), *bias)


def conv(node: Node, x: Reach, w: Reach, *bias: Reach) -> Reach:
    """A window is a box, so its greatest reach can be taken an axis at a time."""
    d = w.ndim - 2
    strides, pads, dilations = (node.attributes[key] for key in ("strides", "pads", "dilations"))
    windows = x.max(-d - 1, keepdims=True)
    for i, axis in enumerate(range(-d, 0)):
        if (windows == windows.take([0], axis)).all():
            windows = windows.take([0], axis)
            continue
        starts = np.arange(node.shape[axis]) * strides[i] - pads[i]
        taps = starts[:, None] + np.arange(w.shape[axis]) * dilations[i]
        taps[(taps < 0) | (taps >= x.shape[axis])] = -1
        padded = np.insert(windows, x.shape[axis], ZERO, axis)
        windows = nonzero(padded.take(taps, axis).max(axis))
    return nonzero(either(windows, *(each.max() for each in (w, *bias))))


def exponentials(node: Node, x: Reach, _: Reach, *masks: Reach) -> Reach:
    mask = masks[0] if masks else np.array(NONE)
    row = product(nonzero(x), mask).max(node["axis"], keepdims=True)
    result = product(nonzero(row), mask)
    return nonzero(result) if node.operands[1].elements[-1] else result


def slice_(node: Node, x: Reach) -> Reach:
    ranges = zip(node.attributes["starts"], node.attributes["steps"], node.shape, strict=True)
    return x[np.ix_(*(start + step * np.arange(count) for start, step, count in ranges))]


def pad(node: Node, x: Reach) -> Reach:
    widths = np.reshape(node.attributes["pads"], (2, -1)).T
    return np.pad(x, widths, constant_values=NONE if node["value"] else ZERO) if x.ndim else x


def lookup(node: Node, table: Reach, key: Reach, *_: Reach) -> Reach:
    return nonzero(key).reshape(key.shape + (1,) * (table.ndim - 1))


RULES: dict[str, Callable[..., Reach]] = {
    "input": lambda node: np.arange(node.shape[-1]),
    "weight": lambda _: np.array(NONE),
    "constant": lambda node: np.where(np.reshape(node.elements, node.shape), NONE, ZERO),
    **dict.fromkeys(("output", "rescale", "relu", "sqrt", "expand"), lambda _, x: x),
    **dict.fromkeys(("add", "sub", "less", "maximum", "minimum"), lambda _, a, b: either(a, b)),
    "mul": lambda _, a, b: product(a, b),
    "div": lambda _, a, b: product(a, nonzero(b)),
    "sum": lambda node, x: x.max(node.attributes["axes"], keepdims=True),
    **dict.fromkeys(("max", "argmax"), lambda node, x: x.max(node["axis"], keepdims=True)),
    "linear": linear,
    "matmul": lambda _, a, b: matmul(a, b),
    "conv": conv,
    "lookup": lookup,
    "exponentials": exponentials,
    "reshape": lambda node, x: x.reshape(node.shape),
    "transpose": lambda node, x: x.transpose(node.attributes["axes"]),
    "slice": slice_,
    "take": lambda node, x, _: x.take(node.operands[1].elements, node["axis"]),
    "concat": lambda node, a, b: np.concatenate([a, b], node["axis"]),
    "pad": pad,
}


def reaches_of(graph: Graph) -> dict[Node, Reach]:
    reaches: dict[Node, Reach] = {}
    for node in graph.nodes:
        reach = RULES[node.operator](node, *(reaches[operand] for operand in node.operands))
        reaches[node] = np.broadcast_to(reach, node.shape)
    return reaches


def check_causal(graph: Graph, claim: Claim) -> None:
    [tokens], [output] = graph.all("input"), graph.all("output")
    reach = reaches_of(graph)[output].reshape(tokens.shape[-1], -1).max(1)
    for place in range(claim.prompt - 1, claim.prompt + claim.generated - 1):
        require(reach[place] <= place, f"the model is not causal at place {place}")
