"""Gives each column or channel a scale of its own, where one for the whole tensor would lose some.

An uneven tensor becomes an even one times a power of two for each column. Those factors pass
through whatever commutes with them, and the next layer's weights take them up, so the uneven
tensor is never made. Training would step differently on such weights.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tessera.arrays import Array
from tessera.importer.floats import build
from tessera.importer.floats.batched import real
from tessera.importer.floats.graph import Graph, Node, rewrite
from tessera.importer.floats.runtime import chunks, run

# Factors that no layer takes up are public, so they go in coarse steps.
_STEP_BITS = 4
_LEAST_SPREAD_BITS = 8
_MOST_SPREAD_BITS = 120
_MOST_SAMPLES = 256
_LAYERS = ("Linear", "Conv")


def with_even_columns(graph: Graph, samples: Mapping[str, Array]) -> Graph | None:
    """None if no tensor is uneven."""
    balancer, originals = _Balancer(_find_factors(graph, samples)), iter(graph.nodes())

    def rule(node: Node, _: Counter[Node]) -> Node | None:
        return balancer.equal_node(node, next(originals))

    balanced = rewrite(graph, rule)
    return balanced if balancer.parts else None


def _channel_axis(node: Node) -> int:
    """Counted from the end."""
    return 1 - len(node.inputs[1].shape) if node.op == "Conv" else -1


def _find_factors(graph: Graph, samples: Mapping[str, Array]) -> dict[Node, Array]:
    """For the uneven tensors whose columns can be scaled where they are made."""
    peaks: dict[Node, Array] = {}
    spread = {name: x[:: -(-len(x) // _MOST_SAMPLES)] for name, x in samples.items()}
    for chunk in chunks(graph, spread):
        for node, value in run(graph, chunk):
            if node.shape and not node.integer and node.op in ("Input", "Mul", *_LAYERS):
                columns = np.moveaxis(abs(value), _channel_axis(node), -1)
                seen = columns.reshape(-1, columns.shape[-1]).max(0)
                peaks[node] = np.maximum(peaks.get(node, seen), seen)
    factors = {}
    for node, peak in peaks.items():
        gaps = np.log2((peak.max() or 1) / np.where(peak > 0, peak, peak.max() or 1))
        if gaps.max() >= _LEAST_SPREAD_BITS:
            bits = np.minimum(gaps // _STEP_BITS * _STEP_BITS, _MOST_SPREAD_BITS)
            factors[node] = np.exp2(-bits).reshape(-1, *(1,) * (-1 - _channel_axis(node)))
    return factors


def _scaled(constant: Node, factors: Array) -> Node:
    node = build.derived(real(constant.value) * factors, constant)
    node.integer = False
    return node


class _Balancer:
    def __init__(self, factors: Mapping[Node, Array]) -> None:
        self._factors = factors
        self.parts: dict[Node, tuple[Node, Array]] = {}  # of each product that is made here

    def _product(self, even: Node, factors: Array) -> Node:
        if np.all(factors == 1):
            return even
        node = build.mul(even, build.constant(factors))
        self.parts[node] = even, factors
        return node

    def equal_node(self, node: Node, original: Node) -> Node | None:
        own = self._factors.get(original, np.ones(1))
        if node.op == "Input":
            if original not in self._factors or not node.attrs.get("single"):
                return None
            doublings = tuple(-np.log2(own).astype(int))
            return self._product(Node("Stretched", (node,), node.shape, {"by": doublings}), own)
        if node.op == "Ordinal":
            return original
        if not node.inputs or any(x.op != "Constant" for x in node.inputs[1:]):
            return None
        x, given = self.parts.get(node.inputs[0], (node.inputs[0], np.ones(1)))
        if node.op in _LAYERS:
            return self._layer(node, x, given, own)
        if x is node.inputs[0]:
            return None
        if node.op == "Mul":
            return self._product(build.mul(x, _scaled(node.inputs[1], given / own)), own)
        if node.op == "Add":
            return self._product(build.add(x, _scaled(node.inputs[1], 1 / given)), given)
        keeps_columns = node.op == "Reshape" and node.shape[-given.ndim :] == x.shape[-given.ndim :]
        keeps_channels = node.op == "MaxPool" and given.ndim > len(node.attrs["kernel"])
        if node.op in ("Relu", "Rounded") or keeps_columns or keeps_channels:
            return self._product(replace(node, inputs=(x,)), given)
        return None

    def _layer(self, node: Node, x: Node, given: Array, own: Array) -> Node | None:
        weights, *bias = node.inputs[1:]
        if given.ndim != -_channel_axis(node) or node.attrs.get("group", 1) != 1:
            x, given = node.inputs[0], np.ones(1)
        if x is node.inputs[0] and own.size == 1:
            return None
        rows = own.reshape(-1, *(1,) * (len(weights.shape) - 1))
        constants = [_scaled(weights, given / rows), *(_scaled(b, 1 / own.ravel()) for b in bias)]
        return self._product(replace(node, inputs=(x, *constants)), own)
