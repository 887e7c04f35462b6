"""The way that a gradient takes through an integer graph, as docs/spec/gradients.md has it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tessera.importer.quantise.integer import Tensor


def is_trainable(tensor: Tensor) -> bool:
    return tensor.op == "weight" and bool(tensor.attrs.get("trainable"))


def moving_operands(tensor: Tensor) -> Sequence[Tensor]:
    """Those with which its result moves; or of a norm, its input."""
    if norm := norm_ending_at(tensor):
        return (norm.input,)
    if tensor.op in ("less", "argmax"):
        return ()
    return tensor.inputs[:1] if tensor.op == "exponentials" else tensor.inputs


def reached(tensors: Sequence[Tensor], output: Tensor) -> set[Tensor]:
    """Those between the output and a trainable weight. `tensors` has operands first."""
    depends: set[Tensor] = set()
    for tensor in tensors:
        if is_trainable(tensor) or not depends.isdisjoint(moving_operands(tensor)):
            depends.add(tensor)
    found = {output} & depends
    for tensor in reversed(tensors):
        if tensor in found:
            found.update(depends.intersection(moving_operands(tensor)))
    return found


class Norm(NamedTuple):
    input: Tensor  # x; or in a layer norm, what x is with its mean still in it
    is_centred: bool
    inverse: Tensor
    gain: Tensor
    sum: Tensor


def norm_ending_at(tensor: Tensor) -> Norm | None:
    """If it is rescale(x inverse), where inverse = gain / sqrt(sum(x x) + a constant)."""
    chain = [tensor]
    for op, place in [("rescale", 0), ("mul", 1), ("div", 1), ("sqrt", 0), ("add", 0), ("sum", 0)]:
        if chain[-1].op != op:
            return None
        chain.append(chain[-1].inputs[place])
    _, product, inverse, _, total, summed, squares = chain
    x, gain = product.inputs[0], inverse.inputs[0]
    is_norm = (
        squares.op == "mul"
        and squares.inputs[0] is squares.inputs[1]
        and _is_copy(squares.inputs[0], x)
        and gain.op == total.inputs[1].op == "constant"
        and gain.values.size == 1
        and 0 < gain.low < 2**31
        and total.shape == summed.shape
        and len(tensor.shape) == len(x.shape)
    )
    if not is_norm:
        return None
    is_centred = _is_centred(x, summed)
    return Norm(x.inputs[0] if is_centred else x, is_centred, inverse, gain, summed)


def _is_centred(x: Tensor, squares: Tensor) -> bool:
    if x.op != "sub" or x.inputs[1].op != "div":
        return False
    y, (summed, count) = x.inputs[0], x.inputs[1].inputs
    return (
        (summed.op, summed.inputs, summed.shape) == ("sum", (y,), squares.shape)
        and (count.op, count.scale, count.values.size) == ("constant", 0, 1)
        and count.low * math.prod(summed.shape) == math.prod(y.shape)
    )


def _is_copy(copy: Tensor, x: Tensor) -> bool:
    def unrounded(tensor: Tensor) -> Tensor:
        return tensor.inputs[0] if tensor.op == "rescale" else tensor

    both_subtract = copy.op == x.op == "sub"
    return x in (copy, unrounded(copy)) or (
        both_subtract and tuple(map(unrounded, copy.inputs)) == x.inputs
    )
