"""ONNX operators that are whole layers: products, softmax and norms."""

import math

import numpy as np

from tessera.importer.floats import build
from tessera.importer.floats.build import add, div, elementwise, mul, reshape, sub
from tessera.importer.floats.fuse import is_softmax
from tessera.importer.floats.graph import Node
from tessera.importer.onnx.call import Call, Translators, UntranslatableError

TRANSLATORS = Translators()


_TINY = 1e-30


def product(a: Node, b: Node, *, whole: bool = False) -> Node:
    """Of matrices. A constant stays `whole` only where the model computes in integers."""
    if b.op == "Constant" and len(b.shape) == 2:
        return build.linear(a, build.weight(build.swap_axes(b, 0, 1), whole=whole))
    if a.op == "Constant" and len(a.shape) == 2:
        turned = build.linear(build.swap_axes(b, -1, -2), build.weight(a, whole=whole))
        return build.swap_axes(turned, -1, -2)
    return build.matmul(build.weight(a, whole=whole), build.weight(b, whole=whole))


def matmul(call: Call, a: Node, b: Node) -> Node:
    a = reshape(a, (1, *a.shape)) if len(a.shape) == 1 else a
    b = reshape(b, (*b.shape, 1)) if len(b.shape) == 1 else b
    return reshape(product(a, b, whole=call.kind(0) != "f"), call.shape)


TRANSLATORS.update(MatMul=lambda call: matmul(call, call[0], call[1]))


@TRANSLATORS.register("Gemm")
def _gemm(call: Call) -> Node:
    a = build.swap_axes(call[0], 0, 1) if call.attribute("transA") else call[0]
    b = build.swap_axes(call[1], 0, 1) if call.attribute("transB") else call[1]
    result = product(a, mul(b, call.attribute("alpha", 1)))
    if not call.has(2):
        return result
    return add(result, mul(build.weight(call[2]), call.attribute("beta", 1)))


def _subscripts(call: Call) -> tuple[list[str], str]:
    """Of an Einsum's operands and result, with digits for the axes of an ellipsis."""
    left, arrow, right = call.attribute("equation").replace(" ", "").partition("->")
    terms = [
        term.replace("...", "543210"[6 - (len(operand.shape) - len(term) + 3) :])
        for term, operand in zip(left.split(","), call.operands(), strict=True)
    ]
    letters = "".join(terms)
    dots = "".join(sorted(set(filter(str.isdigit, letters)), reverse=True))
    once = "".join(sorted(c for c in letters if c.isalpha() and letters.count(c) == 1))
    return terms, right.replace("...", dots) if arrow else dots + once


def _arranged(x: Node, letters: str, wanted: str) -> Node:
    """With the axes `wanted`: others are summed, and missing ones have size 1."""
    summed = [axis for axis, letter in enumerate(letters) if letter not in wanted]
    kept = [letters.index(letter) for letter in wanted if letter in letters]
    shape = [x.shape[letters.index(letter)] if letter in letters else 1 for letter in wanted]
    return reshape(build.transpose(build.reduce_sum(x, summed), kept + summed), shape)


@TRANSLATORS.register("Einsum")
def _einsum(call: Call) -> Node:
    terms, result = _subscripts(call)
    if len(terms) > 2 or any(len(set(term)) < len(term) for term in terms):
        raise UntranslatableError("has more than two operands, or takes a diagonal")
    if len(terms) == 1:
        return _arranged(call[0], terms[0], result)
    left, right = terms
    batch, rows, columns = (
        "".join(c for c in result if (c in left, c in right) == sides)
        for sides in ((True, True), (True, False), (False, True))
    )
    inner = "".join(c for c in left if c in right and c not in result)
    a = _arranged(call[0], left, batch + rows + inner)
    b = _arranged(call[1], right, batch + inner + columns)
    row_shape = a.shape[len(batch) : len(batch + rows)]
    column_shape = b.shape[len(batch + inner) :]
    count = math.prod(a.shape[len(batch + rows) :])
    total = product(
        reshape(a, (*a.shape[: len(batch)], math.prod(row_shape), count)),
        reshape(b, (*b.shape[: len(batch)], count, math.prod(column_shape))),
        whole=call.kind(0) != "f",
    )
    total = reshape(total, total.shape[:-2] + row_shape + column_shape)
    return _arranged(total, batch + rows + columns, result)


@TRANSLATORS.register("Softmax", "LogSoftmax")
def _softmax(call: Call) -> Node:
    layer = build.softmax if call.op == "Softmax" else build.log_softmax
    return reshape(layer(*call.rows_of_softmax()), call.shape)


def unit_rows(x: Node, axis: int, norm: str) -> Node:
    """x over its L1 or L2 norm, or its maximum. A row of zeros stays as it is."""
    if norm == "L2":
        return div(x, elementwise("Sqrt", add(build.reduce_sum(mul(x, x), [axis]), _TINY)))
    if norm == "MAX":
        greatest = build.reduce_max(x, [axis])
        return div(x, add(greatest, build.binary("Equal", greatest, 0)))
    if is_softmax(x) and x.inputs[0].attrs["axis"] == axis:
        return x
    return div(x, build.binary("Max", build.reduce_sum(build.absolute(x), [axis]), _TINY))


@TRANSLATORS.register("LpNormalization")
def _lp_norm(call: Call) -> Node:
    return unit_rows(call[0], call.axis(-1), f"L{call.attribute('p', 2)}")


@TRANSLATORS.register("BatchNormalization")
def _batch_norm(call: Call) -> Node:
    if call.attribute("training_mode") or any(call.proto.output[1:]):
        raise UntranslatableError("uses the batch's statistics; export in evaluation mode")
    scale, bias, mean, variance = (call.fixed(i, "statistics").astype(float) for i in range(1, 5))
    gain = scale / np.sqrt(variance + call.attribute("epsilon", 1e-5))
    # Old opsets can have statistics for every element, and not only for every channel.
    shape = gain.shape + (1,) * (len(call.shape) - 1 - gain.ndim)
    gains, offsets = (
        build.constant(np.float32(value).reshape(shape), learned=True, name=call.proto.input[i])
        for i, value in ((1, gain), (2, bias - mean * gain))
    )
    return add(mul(call[0], gains), offsets)


def _normalised(call: Call, x: Node, first_axis: int, *, centre: bool = True) -> Node:
    """Spelled out as old exporters do, for `fuse` to recognise either."""
    axes = range(first_axis, len(x.shape))
    if centre:
        x = sub(x, build.reduce_mean(x, axes))
    variance = add(build.reduce_mean(mul(x, x), axes), call.attribute("epsilon", 1e-5))
    return div(x, elementwise("Sqrt", variance))


@TRANSLATORS.register("LayerNormalization", "RMSNormalization")
def _layer_norm(call: Call) -> Node:
    x = _normalised(call, call[0], call.axis(-1), centre=call.op == "LayerNormalization")
    x = mul(x, build.weight(call[1]))
    return add(x, build.weight(call[2])) if call.has(2) else x


@TRANSLATORS.register("InstanceNormalization", "GroupNormalization")
def _group_norm(call: Call) -> Node:
    batch, channels, *space = call.shape
    groups = call.attribute("num_groups", channels)
    x = _normalised(call, reshape(call[0], (batch, groups, channels // groups, *space)), 2)
    parameter_shape = (groups, call[1].size // groups) + (1,) * len(space)
    scale, bias = (reshape(build.weight(call[i]), parameter_shape) for i in (1, 2))
    return reshape(add(mul(x, scale), bias), call.shape)


@TRANSLATORS.register("RotaryEmbedding")
def _rotary(call: Call) -> Node:
    x = call[0]
    heads_first = len(x.shape) == 4
    if not heads_first:
        heads = call.attribute("num_heads")
        x = reshape(x, (*x.shape[:2], heads, x.shape[2] // heads))
    width = x.shape[-1]
    turned = call.attribute("rotary_embedding_dim") or width
    place = np.arange(turned)
    if call.attribute("interleaved"):
        pair, partner = place // 2, place ^ 1
    else:
        pair, partner = place % (turned // 2), np.roll(place, turned // 2)
    caches = [build.rows(call[i], call[3]) if call.has(3) else call[i] for i in (1, 2)]
    cos, sin = (build.take(cache, 2, pair) for cache in caches)
    shape = (cos.shape[0], 1, *cos.shape[1:]) if heads_first else (*cos.shape[:2], 1, turned)
    signed_sin = mul(reshape(sin, shape), build.constant(np.sign(place - partner)))
    straight = mul(build.take(x, 3, place), reshape(cos, shape))
    rotated = add(straight, mul(build.take(x, 3, partner), signed_sin))
    return reshape(build.concat([rotated, build.take(x, 3, range(turned, width))], 3), call.shape)
