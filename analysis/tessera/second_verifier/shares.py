"""An operand's share of a node's gradient, where both kinds of training have the same rule."""

from collections.abc import Callable

from .convolution import Convolution
from .layouts import ALL_AXES
from .movement import moved_by_pads, reshape, slice_backward, transposition
from .node import Node
from .operators import Forward
from .values import Value


def plain_share(forward: Forward, node: Node, j: int, g: Value) -> Value:
    operands = [forward.values[operand] for operand in node.operands]
    x, source, masks = operands[0], node.operands[0], forward.masks

    def chosen() -> Value:
        return g * ((-masks[node]).offset(1) if j else masks[node])

    rules: dict[str, Callable[[], Value]] = {
        "add": lambda: g,
        "sub": lambda: -g if j else g,
        "mul": lambda: g * operands[1 - j],
        "sum": lambda: g.arrange(x.layout),
        "rescale": lambda: g,
        "relu": chosen,
        "maximum": chosen,
        "minimum": chosen,
        "linear": lambda: linear_backward(j, g, x, operands[1]),
        "conv": lambda: Convolution(node).backward(j, g, x, operands[1]),
        "reshape": lambda: reshape(g, node.shape, source.shape),
        "transpose": lambda: g.rename({new: old for old, new in transposition(node).items()}),
        "slice": lambda: slice_backward(node, g, x),
        "pad": lambda: moved_by_pads(node, g, source.shape, 1),
    }
    node.expect(node.operator in rules, "no gradient")
    return rules[node.operator]()


def linear_backward(operand: int, g: Value, x: Value, w: Value) -> Value:
    if operand == 0:
        return w.rename({9: 1}).contract(g.rename({10: 1}), {1})
    if operand == 1:
        return g.rename({10: 1}).contract(x, ALL_AXES - {1, 10}).rename({1: 9})
    return g
