"""Finds where a model decides: where the least change of a real number can change a whole one.

A decision on the inputs, or on a few sums and products of single inputs, is made exact: those
tensors are *sharp*, keep all their bits, and are rounded as ONNX's floating point rounds them.
A decision on the result of a layer or a table is only as exact as that result.
"""

from collections import Counter

from tessera.importer.floats.graph import MOVES, Graph, Node, rewrite

_DECISIONS = {"Less", "Equal", "Floor", "Round", "FloorDiv", "ArgMax", "Ranking", "Trees"}
_PLAIN = {*MOVES, "Add", "Sub", "Mul", "Div", "Max", "Min", "Relu", "Where", "Rounded"}
_PLAIN |= {"ReduceMax", "ReduceSum", "MaxPool", "Input", "Stretched", "Constant"}
# Rounding as floating point does takes some 300 cells an element.
_MOST_ROUNDED_ELEMENTS = 1024
_HUGE_MASK = -65504


def _plain_nodes(graph: Graph, ops: set[str]) -> set[Node]:
    plain: set[Node] = set()
    for node in graph.nodes():
        if node.integer or (node.op in ops and plain.issuperset(node.inputs)):
            plain.add(node)
    return plain


def sharp_nodes(graph: Graph) -> set[Node]:
    plain = _plain_nodes(graph, _PLAIN)
    sharp = {node for node in graph.outputs.values() if node.integer}
    for node in reversed(graph.nodes()):
        decides = node.op in _DECISIONS or (node in sharp and node.op in _PLAIN)
        if decides and plain.issuperset(node.inputs):
            sharp.update(node.inputs)
    return sharp


def inexact_decisions(graph: Graph) -> set[Node]:
    """Those on computed reals, which may fall either way when they are nearly tied."""
    plain = _plain_nodes(graph, _PLAIN - {"ReduceSum"})  # ONNX leaves the order of a sum open
    return {
        node
        for node in graph.nodes()
        if node.op in _DECISIONS and not (plain.issuperset(node.inputs) and _is_rounded(node))
    }


def decisions_on_steps(graph: Graph) -> set[Node]:
    """The comparisons that are left with real operands once ordinals have replaced all they can."""
    return {
        node
        for node in graph.nodes()
        if node.op in _DECISIONS - {"Floor", "Round", "FloorDiv"}
        and not all(x.integer or x.op == "Constant" for x in node.inputs)
    }


def _is_rounded(node: Node) -> bool:
    """Whether its operands were rounded as in floating point. Those of a quantiser are not."""
    if node.op == "Round" and node.inputs[0].op in ("Mul", "Div"):
        return False
    return all(
        x.integer or x.op == "Constant" or x.size <= _MOST_ROUNDED_ELEMENTS for x in node.inputs
    )


def keep_needed_roundings(graph: Graph) -> Graph:
    """Translation marks every rounding of floating point; only those before a decision matter."""
    sharp = sharp_nodes(graph)
    masks: set[Node] = set()
    for node in graph.nodes():
        is_mask = (
            node.op == "Constant" and node in sharp and node.value.min(initial=0) <= _HUGE_MASK
        )
        if (is_mask and _is_mask_value(node)) or not masks.isdisjoint(node.inputs):
            masks.add(node)
    # `rewrite` visits nodes in this order, but hands the rule their copies.
    originals = iter(graph.nodes())

    def rule(node: Node, _: Counter[Node]) -> Node | None:
        old = next(originals)
        needed = old in sharp and old not in masks and old.size <= _MOST_ROUNDED_ELEMENTS
        return node.inputs[0] if node.op == "Rounded" and not needed else None

    return rewrite(graph, rule)


def _is_mask_value(node: Node) -> bool:
    least = float(node.value.min())
    return least in (_HUGE_MASK, -1e9) or least < -1e19
