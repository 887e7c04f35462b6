"""What each operator takes, and the shape and scale that it gives (operators.md)."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import zip_longest
from math import prod

from .circuit import Shape
from .node import Node

Result = tuple[Shape, int]
Rule = Callable[[Node], Result]


@dataclass(frozen=True)
class Signature:
    """`attributes` are in canonical order, with their defaults."""

    operands: tuple[int, ...]
    attributes: dict[str, str | None]
    infer: Rule
    first_format: int


SIGNATURES: dict[str, Signature] = {}


def operator(
    names: str, operands: tuple[int, ...], attributes: str = "", first_format: int = 1
) -> Callable[[Rule], Rule]:
    def register(infer: Rule) -> Rule:
        keys = (word.partition("=") for word in attributes.split())
        defaults = {key: default or None for key, _, default in keys}
        signature = Signature(operands, defaults, infer, first_format)
        SIGNATURES.update(dict.fromkeys(names.split(), signature))
        return infer

    return register


def broadcast(node: Node, a: Shape, b: Shape) -> Shape:
    pairs = list(zip_longest(reversed(a), reversed(b), fillvalue=1))
    node.expect(all(x == y or 1 in (x, y) for x, y in pairs), "shapes that do not broadcast")
    return tuple(map(max, reversed(pairs)))


def with_size(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def axis_of(node: Node) -> int:
    return node.within("axis", 0, len(node.operands[0].shape) - 1)


@operator("input", (0,), "shape scale bits integer=0")
def input_(node: Node) -> Result:
    node.within("bits", 1, 48)
    node.expect(not node.within("integer", 0, 1) or node["scale"] == 0, "a scale")
    return node.attributes["shape"], node["scale"]


@operator("float32", (0,), "shape", first_format=2)
def float32(node: Node) -> Result:
    node.operator, node.ordinals = "input", True
    node.attributes |= {"scale": (0,), "bits": (32,), "integer": (0,)}
    return input_(node)


@operator("weight", (0,), "shape scale bits trainable=0")
def weight(node: Node) -> Result:
    node.within("bits", 1, 48)
    node.within("trainable", 0, 2)
    return node.attributes["shape"], node["scale"]


@operator("constant", (0,), "shape scale")
def constant(node: Node) -> Result:
    return node.attributes["shape"], node["scale"]


@operator("output", (1,), "integer=0 gradient_scale=16 gradient_bits=32 update_shift=32")
def output(node: Node) -> Result:
    [x] = node.operands
    node.expect(not node.within("integer", 0, 1) or x.scale == 0, "a scale")
    node.within("gradient_scale", 0, 46)
    node.within("gradient_bits", 2, 48)
    node.within("update_shift", 0, 32)
    return x.shape, x.scale


def biased_scale(node: Node) -> int:
    x, w, *biases = node.operands
    for b in biases:
        node.expect(b.shape == w.shape[:1] and b.scale <= x.scale + w.scale, "a wrong bias")
    return x.scale + w.scale


@operator("linear", (2, 3))
def linear(node: Node) -> Result:
    x, w = node.operands[:2]
    node.expect(len(w.shape) == 2 and x.shape[-1:] == w.shape[1:], "mismatched operands")
    return x.shape[:-1] + w.shape[:1], biased_scale(node)


@operator("conv", (2, 3), "strides pads dilations groups=1")
def conv(node: Node) -> Result:
    x, w = node.operands[:2]
    d = len(w.shape) - 2
    node.expect(d in (1, 2) and len(x.shape) > d, "the wrong number of axes")
    groups = node.within("groups", 1, w.shape[0])
    node.expect(x.shape[-d - 1] == groups * w.shape[1] and w.shape[0] % groups == 0, "wrong groups")
    strides, dilations = node.numbers("strides", d, 1), node.numbers("dilations", d, 1)
    pads = node.numbers("pads", 2 * d, 0)
    space = []
    for i, (size, taps) in enumerate(zip(x.shape[-d:], w.shape[2:], strict=True)):
        room = size + pads[i] + pads[d + i] - dilations[i] * (taps - 1)
        space.append((room - 1) // strides[i] + 1)
    return (*x.shape[: -d - 1], w.shape[0], *space), biased_scale(node)


@operator("matmul", (2,))
def matmul(node: Node) -> Result:
    a, b = (operand.shape for operand in node.operands)
    node.expect(min(len(a), len(b)) >= 2 and a[-1] == b[-2], "mismatched operands")
    return (*broadcast(node, a[:-2], b[:-2]), a[-2], b[-1]), sum(x.scale for x in node.operands)


@operator("add sub maximum minimum", (2,))
def aligned(node: Node) -> Result:
    a, b = node.operands
    return broadcast(node, a.shape, b.shape), max(a.scale, b.scale)


@operator("mul", (2,))
def mul(node: Node) -> Result:
    return aligned(node)[0], sum(x.scale for x in node.operands)


@operator("less", (2,))
def less(node: Node) -> Result:
    return aligned(node)[0], 0


@operator("sum", (1,), "axes")
def sum_(node: Node) -> Result:
    [x], axes = node.operands, node.attributes["axes"]
    node.expect(len(set(axes) & set(range(len(x.shape)))) == len(axes), "wrong axes")
    return tuple(1 if i in axes else size for i, size in enumerate(x.shape)), x.scale


@operator("rescale", (1,), "scale bits")
def rescale(node: Node) -> Result:
    node.within("bits", 1, 60)
    return node.operands[0].shape, node["scale"]


@operator("relu", (1,), "scale bits")
def relu(node: Node) -> Result:
    node.expect(node["scale"] <= node.operands[0].scale, "a finer scale than its operand")
    return rescale(node)


@operator("div", (2,), "scale bits")
def div(node: Node) -> Result:
    node.within("bits", 1, 60)
    return aligned(node)[0], node["scale"]


@operator("sqrt", (1,), "scale")
def sqrt(node: Node) -> Result:
    node.expect(2 * node["scale"] >= node.operands[0].scale, "too coarse a scale")
    return node.operands[0].shape, node["scale"]


@operator("max argmax", (1,), "axis")
def maximum_of_axis(node: Node) -> Result:
    [x] = node.operands
    return with_size(x.shape, axis_of(node), 1), x.scale if node.operator == "max" else 0


@operator("lookup", (2, 3), "first=0")
def lookup(node: Node) -> Result:
    table, key, *slopes = node.operands
    node.within("first", -(2**60), 2**60)
    node.expect(table.operator in ("constant", "weight"), "a table that is computed")
    narrow = table.fits(32) if table.operator == "constant" else table["bits"] <= 32
    node.expect(narrow and len(table.shape) in (1, 2), "a wrong table")
    for each in slopes:
        fits = each.operator == "constant" and each.fits(32)
        node.expect(fits and len(each.shape) == 1 and each.shape == table.shape, "wrong slopes")
    return key.shape + table.shape[1:], table.scale


def check_entries(node: Node, table: Node, room: int) -> None:
    node.expect(min(table.elements) >= 0 and max(table.elements) << room < 2**31, "a wide table")


@operator("exponentials", (2, 3), "axis shift bits")
def exponentials(node: Node) -> Result:
    x, table, *masks = node.operands
    node.within("shift", 0, 60)
    room = x.shape[axis_of(node)].bit_length()
    sizes = [(2**k,) for k in range(1, min(16, node.within("bits", 1, 60)) + 1)]
    node.expect(table.operator == "constant" and table.shape in sizes, "a wrong table")
    check_entries(node, table, room)
    node.expect(all(broadcast(node, x.shape, m.shape) == x.shape for m in masks), "a wrong mask")
    return x.shape, table.scale + room


@operator("reshape", (1,), "shape")
def reshape(node: Node) -> Result:
    [x], shape = node.operands, node.attributes["shape"]
    node.expect(prod(shape) == prod(x.shape), "another count of elements than its operand")
    return shape, x.scale


@operator("transpose", (1,), "axes")
def transpose(node: Node) -> Result:
    [x], axes = node.operands, node.attributes["axes"]
    node.expect(sorted(axes) == list(range(len(x.shape))), "wrong axes")
    return tuple(x.shape[axis] for axis in axes), x.scale


@operator("expand", (1,), "shape")
def expand(node: Node) -> Result:
    [x], shape = node.operands, node.attributes["shape"]
    node.expect(broadcast(node, x.shape, shape) == shape, "a smaller shape than its operand")
    return shape, x.scale


@operator("slice", (1,), "starts steps shape")
def slice_(node: Node) -> Result:
    [x] = node.operands
    starts, steps, shape = (node.numbers(key, len(x.shape)) for key in ("starts", "steps", "shape"))
    for start, step, count, size in zip(starts, steps, shape, x.shape, strict=True):
        inside = 0 <= start < size and 0 <= start + (count - 1) * step < size
        node.expect(inside and step, "elements outside its operand")
    return shape, x.scale


@operator("pad", (1,), "pads value=0")
def pad(node: Node) -> Result:
    [x] = node.operands
    rank = len(x.shape)
    pads = node.numbers("pads", 2 * rank, 0)
    node.within("value", -(2**60), 2**60)
    return tuple(size + pads[i] + pads[rank + i] for i, size in enumerate(x.shape)), x.scale


@operator("take", (2,), "axis")
def take(node: Node) -> Result:
    (x, indices), axis = node.operands, axis_of(node)
    node.expect(indices.operator == "constant" and len(indices.shape) == 1, "wrong indices")
    node.expect(all(0 <= i < x.shape[axis] for i in indices.elements), "an index out of range")
    node.expect(len(indices.elements) <= 2**20, "too many indices")
    return with_size(x.shape, axis, len(indices.elements)), x.scale


@operator("concat", (2,), "axis")
def concat(node: Node) -> Result:
    (a, b), axis = node.operands, axis_of(node)
    same = len(a.shape) == len(b.shape) and with_size(a.shape, axis, b.shape[axis]) == b.shape
    node.expect(same, "mismatched operands")
    return with_size(a.shape, axis, a.shape[axis] + b.shape[axis]), max(a.scale, b.scale)


@operator("tokens", (0,), "vocabulary max", first_format=2)
def tokens(node: Node) -> Result:
    node.within("vocabulary", 2, 2**26)
    node.within("max", 1, 2**17)
    return (), 0


@operator("place", (1,), first_format=2)
def place(node: Node) -> Result:
    [table] = node.operands
    node.expect(node.most_tokens, "no tokens before it")
    node.expect(table.operator in ("constant", "weight"), "a table that is computed")
    node.expect(table.shape[:1] == (node.most_tokens,), "a wrong table")
    return table.shape[1:], table.scale


@operator("attention", (4,), "shift bits", first_format=2)
def attention(node: Node) -> Result:
    q, k, v, table = node.operands
    node.expect(node.most_tokens, "no tokens before it")
    node.expect(all(len(x.shape) == 2 for x in (q, k, v)), "the wrong number of axes")
    (heads, channels), (groups, width) = q.shape, v.shape
    node.expect(k.shape == (groups, channels), "mismatched operands")
    node.expect(heads % groups == 0 and heads < 2**16, "wrong heads")
    node.within("shift", 0, 60)
    is_list = table.operator == "constant" and len(table.shape) == 1
    node.expect(is_list and table.shape[0] < 2 ** node.within("bits", 1, 22), "a wrong table")
    check_entries(node, table, node.most_tokens.bit_length())
    return (heads * width,), v.scale
