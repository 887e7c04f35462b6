"""Recovers attention masks. Exporters add a huge negative number, which no fixed point can hold."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tessera.importer.floats import build
from tessera.importer.floats.build import add, binary, constant, mul, sub, where
from tessera.importer.floats.graph import Graph, Node, name_new_nodes, rewrite

# -1e4 is the mildest value in use.
_MASKED = -9999.0


class _Masked(NamedTuple):
    """A tensor that is `value` where `keep` is 1, and hugely negative elsewhere. Both broadcast."""

    value: Node
    keep: Node


def recover_masks(graph: Graph) -> Graph:
    known: dict[Node, _Masked] = {}

    def rule(node: Node, _: Counter[Node]) -> Node | None:
        parts = [known.get(operand, _Masked(operand, constant(1))) for operand in node.inputs]
        if node.op != "Constant" and not any(operand in known for operand in node.inputs):
            return None
        if node.op == "Exponentials":
            value, keep = parts[0]
            return replace(node, inputs=(build.expand(value, node.shape), keep))
        literal = node.inputs[1].literal if node.op == "Equal" else None
        if literal is not None and node.inputs[0] in known and not _is_ordinary(literal):
            if literal <= _MASKED:
                return build.expand(sub(1, parts[0].keep), node.shape)
            equal = binary("Equal", parts[0].value, node.inputs[1])
            return build.expand(mul(equal, parts[0].keep), node.shape)
        masked = _split(node, parts)
        if masked is None:
            return None
        known[node] = _Masked(*(name_new_nodes(part, node.name) for part in masked))
        return node

    # The first pass merges what each layer repeats; the last, what was made of it here.
    return rewrite(rewrite(rewrite(graph, lambda *_: None), rule), lambda *_: None)


def _is_ordinary(number: float) -> bool:
    """A number that data may hold too, such as -9999 for a missing value."""
    return -1e19 < number <= _MASKED and number not in (-65504, -1e9)


def _split(node: Node, parts: list[_Masked]) -> _Masked | None:
    match node.op:
        case "Constant" if node.value.min(initial=0) <= _MASKED and not _are_numbers(node):
            keep = node.value > _MASKED
            return _Masked(build.derived(np.where(keep, node.value, 0), node), constant(keep))
        case "Add" if not any(_is_offset(part) for part in parts):
            return _Masked(add(parts[0].value, parts[1].value), mul(parts[0].keep, parts[1].keep))
        case "Where":
            return _split_where(node.inputs[0], parts[1], parts[2])
        case "Mul":
            return _split_product(node, parts[0], parts[1])
        case "Max" if parts[1].keep.literal == 0:
            return parts[0]
        case "Expand":
            return parts[0]
        case "Reshape" | "Transpose" | "Take":
            return _Masked(*(_move(node, part) for part in parts[0]))
    return None


def _are_numbers(node: Node) -> bool:
    """A mask has one very negative value, or sums of it. A bias of raw data has any."""
    least = node.value[node.value <= _MASKED]
    return bool(least.max() > -65504 and least.max() not in (-1e4, -2e4, -3e4, -5e4))


def _is_offset(part: _Masked) -> bool:
    """What is very negative everywhere masks nothing."""
    return part.keep.op == "Constant" and not part.keep.value.any()


def _split_where(condition: Node, a: _Masked, b: _Masked) -> _Masked:
    if a.keep.literal == 0:
        return _Masked(b.value, mul(sub(1, condition), b.keep))
    if b.keep.literal == 0:
        return _Masked(a.value, mul(condition, a.keep))
    return _Masked(where(condition, a.value, b.value), where(condition, a.keep, b.keep))


def _split_product(node: Node, a: _Masked, b: _Masked) -> _Masked | None:
    factor = node.inputs[1].literal
    if factor is not None and factor > 0:
        return _Masked(mul(a.value, factor), a.keep)
    if node.inputs[1].op == "Constant" and a.keep.literal == 1 and not b.value.value.any():
        # As in (1 - mask) * -1e9, where the other factor is a truth value.
        return _Masked(constant(0), binary("Equal", mul(a.value, sub(1, b.keep)), 0))
    return None


def _move(node: Node, part: Node) -> Node:
    if part.size == 1:
        return build.reshape(part, ())
    whole = build.expand(part, node.inputs[0].shape)
    if node.op == "Reshape":
        return build.reshape(whole, node.shape)
    if node.op == "Transpose":
        return build.transpose(whole, node.attrs["perm"])
    return build.take(whole, node.attrs["axis"], node.attrs["index"])
