"""Makes comparisons of a float32 input exact, however small or large it is.

A float32's *ordinal* counts the float32s from zero to it, and has its sign. Ordinals compare as
their numbers do, and take 32 bits where fixed point would take 278. A scaler only moves the
threshold: its result is monotone in its input, roundings included, so bisection finds the first
ordinal at which the comparison turns.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from tessera.arrays import Array
from tessera.importer.floats import build
from tessera.importer.floats.decisions import inexact_decisions, sharp_nodes
from tessera.importer.floats.forest import Forest, Level
from tessera.importer.floats.graph import MOVES, Graph, Node, ordered, rewrite
from tessera.importer.floats.runtime import ELEMENTWISE, GREATEST_ORDINAL, fold, from_ordinals

_SELECTING = {"Max", "Min", "Relu", "Where"}
_MOVES = MOVES - {"Pad"}
_SINGLE_DIGITS = 24
# A whole number stands for itself. Bisection covers all that an input can hold.
_REACH = 1 << 47


def with_ordinals(graph: Graph) -> Graph:
    """Marks with `as_ordinals` the inputs that the engine must be given in that form."""
    finder = _Finder()
    for node in graph.nodes():
        finder.classify(node)
    inexact, originals = inexact_decisions(graph), iter(graph.nodes())

    def rule(node: Node, _: Counter[Node]) -> Node | None:
        old = next(originals)
        finder.classify(node)
        is_pure = finder.pure.issuperset(node.inputs)
        return finder.decision(node) if is_pure or old not in inexact else None

    graph = rewrite(graph, rule)
    nodes, sharp = graph.nodes(), sharp_nodes(graph)
    rounded = ordered(
        node.inputs[0]
        for node in nodes
        if node.op in ("Floor", "FloorDiv") and node.inputs[0] in sharp
    )
    for node in {*rounded, *(node.inputs[0] for node in nodes if node.op == "Ordinal")}:
        if node.op == "Input" and node.attrs.get("single"):
            node.attrs["as_ordinals"] = True
    return graph


def _is_single(node: Node) -> bool:
    if node.op == "Constant":
        with np.errstate(over="ignore"):
            return bool(np.all(node.value.astype(np.float32) == node.value))
    return node.op == "Input" and bool(node.attrs.get("single"))


def _is_step(node: Node) -> bool:
    """A monotone function of each element of its first operand."""
    if node.op in ("Add", "Mul"):
        return node.inputs[1].op == "Constant" and node.inputs[0].shape == node.shape
    return node.op == "Rounded"


class _Finder:
    def __init__(self) -> None:
        # Each element of these is an element of a float32 input, or a float32 constant.
        self.pure: set[Node] = set()
        # Each element of these is a monotone function of one such, or of a whole number.
        self._monotone: set[Node] = set()
        self._from_inputs: set[Node] = set()  # of those, the ones that rest on a float32 input
        self._keys = cache(self._make_keys)
        self._places = cache(_places)

    def classify(self, node: Node) -> None:
        selected = node.inputs[node.op == "Where" :]
        if _is_single(node) or (node.op in MOVES | _SELECTING and self.pure.issuperset(selected)):
            self.pure.add(node)
        operands = node.inputs[:1] if _is_step(node) else selected
        is_chain = (_is_step(node) or node.op in _MOVES) and self._monotone.issuperset(operands)
        if node in self.pure or node.integer or is_chain:
            self._monotone.add(node)
            if not node.integer and (
                node.op == "Input" or self._from_inputs.intersection(operands)
            ):
                self._from_inputs.add(node)

    def decision(self, node: Node) -> Node | None:
        if self._from_inputs.isdisjoint(node.inputs):
            return None
        if node.op in ("Less", "Equal", "ArgMax", "Ranking") and self.pure.issuperset(node.inputs):
            return replace(node, inputs=tuple(map(self._keys, node.inputs)))
        if node.op in ("Less", "Equal") and any(x.op == "Constant" for x in node.inputs):
            return self._comparison(node)
        if node.op == "Trees":
            levels = [self._level(node.inputs[0], level) for level in node.attrs["forest"].levels]
            if all(levels):
                forest = Forest(tuple(filter(None, levels)))
                return replace(node, inputs=(self._keys(node.inputs[0]),), attrs={"forest": forest})
        return None

    def _make_keys(self, node: Node) -> Node:
        """The whole numbers that `node` is a monotone function of, in its shape."""
        if node in self.pure and node.op in ("Input", "Constant"):
            return build.elementwise("Ordinal", node)
        if node not in self.pure and node.integer:
            return node
        if _is_step(node):
            return self._keys(node.inputs[0])
        kept = int(node.op == "Where")
        inputs = (*node.inputs[:kept], *map(self._keys, node.inputs[kept:]))
        return replace(node, inputs=inputs, integer=True)

    def _values(self, node: Node, elements: Array, keys: Array) -> Array:
        """What those elements of the flattened node are for those keys."""
        if node in self.pure:
            return from_ordinals(np.clip(keys, -GREATEST_ORDINAL, GREATEST_ORDINAL))
        if node.integer:
            return keys.astype(np.float64)
        if _is_step(node):
            x = self._values(node.inputs[0], elements, keys)
            if node.op != "Rounded":
                constants = np.broadcast_to(node.inputs[1].value, node.shape).flat[elements]
                return np.asarray(ELEMENTWISE[node.op](x, constants))
            if node.attrs["digits"] == _SINGLE_DIGITS:  # with its underflow and overflow
                return x.astype(np.float32).astype(np.float64)
            return np.asarray(ELEMENTWISE["Rounded"](x, **node.attrs))
        places, values = self._places(node)[elements], np.zeros(len(keys))
        for operand in node.inputs:
            own = (places >= 0) & (places < operand.size)
            values[own] = self._values(operand, places[own], keys[own])
            places = places - operand.size
        return values

    def _turning_points(
        self, x: Node, elements: Array, thresholds: Array, signs: Array
    ) -> tuple[Array, Array, Array]:
        """Directions d, and the least d * key at which signs * x reaches signs * thresholds, and
        the least at which it passes them."""

        def values(keys: Array) -> Array:
            with np.errstate(all="ignore"):
                return np.asarray(signs * self._values(x, elements, keys))

        far = np.full(len(elements), _REACH)
        directions = np.where(values(far) < values(-far), -1, 1)
        reached = _least(lambda keys: values(directions * keys) >= signs * thresholds, far)
        passed = _least(lambda keys: values(directions * keys) > signs * thresholds, far)
        return directions, reached, passed

    def _level(self, x: Node, level: Level) -> Level | None:
        if x.shape[0] != 1 and x not in self.pure:
            return None
        directions, reached, passed = self._turning_points(
            x, level.feature, level.threshold, level.sign
        )
        tests_equality = level.children[:, 0] != level.children[:, 1]
        if np.any(tests_equality & (passed - reached > 1)):
            return None
        signs = np.where(level.sign, directions, 0)
        between = np.where(tests_equality & (passed > reached), reached, passed - 0.5)
        return replace(level, sign=signs, threshold=signs * between)

    def _comparison(self, node: Node) -> Node:
        is_flipped = node.inputs[0].op == "Constant"
        x, threshold = node.inputs[::-1] if is_flipped else node.inputs
        elements = np.broadcast_to(np.arange(x.size).reshape(x.shape), node.shape).ravel()
        thresholds = np.broadcast_to(threshold.value, node.shape).ravel()
        found = self._turning_points(x, elements, thresholds, np.ones(node.size))
        steps = ordered([x], skip=lambda other: other in self.pure and other.op != "Constant")
        sources = [threshold, *(other for other in steps if other.op == "Constant")]

        def constant(values: Array) -> Node:
            """It is secret if the threshold or the scaler is."""
            return build.derived(values.reshape(node.shape), *sources)

        directions, reached, passed = found
        keys = self._keys(x)
        if np.any(directions < 0):
            keys = build.mul(keys, constant(directions))
        below = build.binary("Less", keys, constant(reached))
        above = build.binary("Less", constant(passed - 1), keys)
        if node.op == "Less":
            return above if is_flipped else below
        return build.sub(1, build.add(below, above))


def _places(move: Node) -> Array:
    """Where each element comes from, among those of all operands end to end."""
    ends = np.cumsum([x.size for x in move.inputs])
    numbered = (
        build.constant(np.arange(end - x.size, end).reshape(x.shape))
        for x, end in zip(move.inputs, ends, strict=True)
    )
    return fold(replace(move, inputs=tuple(numbered))).ravel().astype(np.int64)


def _least(holds: Callable[[Array], Array], far: Array) -> Array:
    """Of the keys within `far` for which a monotone test holds. An end stands for all past it."""
    low, high = -far, far - 1
    while np.any(low < high):
        middle = (low + high) >> 1
        is_past = holds(middle) | (low == high)
        low, high = np.where(is_past, low, middle + 1), np.where(is_past, middle, high)
    return low
