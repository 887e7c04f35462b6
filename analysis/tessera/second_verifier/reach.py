"""Which nodes a gradient reaches (gradients.md, Which nodes a gradient reaches; Norms)."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

from .errors import expect
from .graph import Graph
from .node import Node
from .training import trainable


def unrounded(node: Node) -> Node:
    return node.operands[0] if node.operator == "rescale" else node


def is_copy(copy: Node, x: Node) -> bool:
    if x in (copy, unrounded(copy)):
        return True
    return (
        copy.operator == x.operator == "sub" and list(map(unrounded, copy.operands)) == x.operands
    )


def is_count(node: Node) -> bool:
    return node.operator == "constant" and len(node.elements) == 1 and 1 <= node.elements[0] < 2**31


def uncentred(x: Node, squares: Node) -> tuple[Node, int]:
    """The input of a norm of `x`, and the elements in the mean that `x` lacks, or 0 if none."""
    if x.operator != "sub" or x.operands[1].operator != "div":
        return x, 0
    y, (total, count) = x.operands[0], x.operands[1].operands
    if (
        (total.operator, total.operands, total.shape) == ("sum", [y], squares.shape)
        and len(y.shape) == len(x.shape)
        and is_count(count)
        and (count.scale, count.elements[0] * prod(total.shape)) == (0, prod(y.shape))
    ):
        return y, count.elements[0]
    return x, 0


class Norm(NamedTuple):
    """`centred` counts the elements in its mean, and is 0 if it is not centred."""

    input: Node
    centred: int
    squares: Node
    gain: Node
    inverse: Node

    @staticmethod
    def of(node: Node) -> Norm | None:
        if node.operator != "rescale" or len(node.gradient) != 4:
            return None
        chain = [node]
        for operator, j in (
            ("mul", 0),
            ("div", 1),
            ("sqrt", 1),
            ("add", 0),
            ("sum", 0),
            ("mul", 0),
        ):
            chain.append(chain[-1].operands[j])
            if chain[-1].operator != operator:
                return None
        _, p, v, _, u, t, q = chain
        x, gain, epsilon, (copy, again) = p.operands[0], v.operands[0], u.operands[1], q.operands
        if (
            epsilon.operator == "constant"
            and is_count(gain)
            and prod(u.shape) == prod(t.shape)
            and len(u.shape) == len(node.shape) == len(x.shape)
            and copy is again
            and is_copy(copy, x)
        ):
            return Norm(*uncentred(x, t), t, gain, v)
        return None


def receivers(node: Node) -> list[Node]:
    if norm := Norm.of(node):
        return [norm.input]
    return node.operands[: {"less": 0, "argmax": 0, "exponentials": 2}.get(node.operator)]


def check_reached(node: Node, reached: set[Node]) -> None:
    operator, has_inner = node.operator, len(node.gradient) == 4
    node.expect(has_inner or operator not in ("div", "sqrt", "attention"), "no inner format")
    node.expect(not has_inner or operator != "rescale" or Norm.of(node), "an idle inner format")
    if operator == "lookup" and node.operands[1] in reached:
        node.expect(len(node.operands) == 3, "no slopes")
    if operator in ("exponentials", "attention"):
        table = node.operands[1 if operator == "exponentials" else 3].elements
        node.expect(table[0] == max(table) and table[0].bit_count() == 1, "no falling table")


def reached_nodes(graph: Graph) -> set[Node]:
    output, *others = graph.all("output")
    depending: set[Node] = set()
    for node in graph.nodes:
        if trainable(node) or not depending.isdisjoint(receivers(node)):
            depending.add(node)
    expect(not others and output in depending, "no one output depends on a trainable weight")
    reached = {output}
    for node in reversed(graph.nodes):
        if node in reached:
            reached.update(depending.intersection(receivers(node)))
    for node in reached:
        check_reached(node, reached)
    return reached
