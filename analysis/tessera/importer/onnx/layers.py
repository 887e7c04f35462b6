"""ONNX operators that are whole layers: products, convolution, pooling, softmax and norms."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from tessera.importer.floats import build
from tessera.importer.floats.build import add, div, elementwise, mul, reshape, sub
from tessera.importer.floats.graph import Node
from tessera.importer.onnx.call import Call, Translators, UntranslatableError

TRANSLATORS = Translators()


def _product(a: Node, b: Node) -> Node:
    if b.op == "Constant" and len(b.shape) == 2:
        return build.linear(a, build.weight(build.swap_axes(b, 0, 1)))
    if a.op == "Constant" and len(a.shape) == 2:
        return build.swap_axes(build.linear(build.swap_axes(b, -1, -2), build.weight(a)), -1, -2)
    return build.matmul(build.weight(a), build.weight(b))


@TRANSLATORS.register("MatMul")
def _matmul(call: Call) -> Node:
    a, b = call[0], call[1]
    a = reshape(a, (1, *a.shape)) if len(a.shape) == 1 else a
    b = reshape(b, (*b.shape, 1)) if len(b.shape) == 1 else b
    return reshape(_product(a, b), call.shape)


@TRANSLATORS.register("Gemm")
def _gemm(call: Call) -> Node:
    a = build.swap_axes(call[0], 0, 1) if call.attribute("transA") else call[0]
    b = build.swap_axes(call[1], 0, 1) if call.attribute("transB") else call[1]
    product = _product(a, mul(b, call.attribute("alpha", 1)))
    if not call.has(2):
        return product
    return add(product, mul(build.weight(call[2]), call.attribute("beta", 1)))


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
    product = _product(
        reshape(a, (*a.shape[: len(batch)], math.prod(row_shape), count)),
        reshape(b, (*b.shape[: len(batch)], count, math.prod(column_shape))),
    )
    product = reshape(product, product.shape[:-2] + row_shape + column_shape)
    return _arranged(product, batch + rows + columns, result)


class _Window(NamedTuple):
    strides: tuple[int, ...]
    pads: tuple[int, ...]
    dilations: tuple[int, ...]


def _window(call: Call, kernel: Sequence[int]) -> _Window:
    """With explicit padding that covers every window, whatever `auto_pad` and `ceil_mode` say."""
    rank = len(kernel)
    strides = np.array(call.attribute("strides", [1] * rank))
    dilations = np.array(call.attribute("dilations", [1] * rank))
    reach = (np.array(call.shape[2:]) - 1) * strides + (np.array(kernel) - 1) * dilations + 1
    missing = np.maximum(reach - call[0].shape[2:], 0)
    automatic = {"SAME_UPPER": missing // 2, "SAME_LOWER": (missing + 1) // 2}
    before = automatic.get(call.attribute("auto_pad"), call.attribute("pads", [0] * rank)[:rank])
    pads = [*before, *np.maximum(missing - before, 0)]
    return _Window(*(tuple(map(int, values)) for values in (strides, pads, dilations)))


@TRANSLATORS.register("Conv")
def _conv(call: Call) -> Node:
    kernel = call[1].shape[2:]
    if len(kernel) > 2:
        raise UntranslatableError(f"convolves over {len(kernel)} axes; 1 and 2 are supported")
    attrs = {**_window(call, kernel)._asdict(), "group": call.attribute("group", 1)}
    result = Node("Conv", (call[0], build.weight(call[1])), call.shape, attrs)
    return add(result, _along_channels(call[2], result)) if call.has(2) else result


def _along_channels(parameter: Node, x: Node) -> Node:
    return reshape(build.weight(parameter), (parameter.size,) + (1,) * (len(x.shape) - 2))


@TRANSLATORS.register("MaxPool")
def _max_pool(call: Call) -> Node:
    kernel = tuple(call.attribute("kernel_shape"))
    attrs = {"kernel": kernel, **_window(call, kernel)._asdict()}
    return Node("MaxPool", (call[0],), call.shape, attrs, call[0].integer)


@TRANSLATORS.register("AveragePool")
def _average_pool(call: Call) -> Node:
    x, kernel = call[0], call.attribute("kernel_shape")
    rank = len(kernel)
    strides, pads, dilations = _window(call, kernel)
    # Padding that only `ceil_mode` asks for never counts.
    explicit = call.attribute("auto_pad", "NOTSET") == "NOTSET"
    stated = call.attribute("pads", [0] * 2 * rank) if explicit else pads
    counted = stated if call.attribute("count_include_pad") else [0] * 2 * rank
    total, counts = build.pad(x, (0, 0, *pads[:rank], 0, 0, *pads[rank:])), np.ones(())
    for i in range(rank):
        starts = np.arange(call.shape[2 + i]) * strides[i]
        taps = starts + np.arange(kernel[i])[:, None] * dilations[i]
        total = reduce(add, [build.take(total, 2 + i, tap) for tap in taps])
        inside = (taps >= pads[i] - counted[i]) & (
            taps < pads[i] + x.shape[2 + i] + counted[rank + i]
        )
        counts = np.multiply.outer(counts, inside.sum(axis=0))
    return div(total, build.constant(counts))


TRANSLATORS.update(
    GlobalAveragePool=lambda call: build.reduce_mean(call[0], range(2, len(call.shape))),
    GlobalMaxPool=lambda call: build.reduce_max(call[0], range(2, len(call.shape))),
)


@TRANSLATORS.register("Softmax", "LogSoftmax")
def _softmax(call: Call) -> Node:
    flattens = call.opset < 13
    x, axis = call[0], call.axis(1 if flattens else -1)
    if flattens:
        x = reshape(x, (*x.shape[:axis], math.prod(x.shape[axis:])))
    numerators = build.exponentials(x, axis)
    total = build.reduce_sum(numerators, [axis])
    if call.op == "Softmax":
        return reshape(div(numerators, total), call.shape)
    return reshape(sub(x, add(build.reduce_max(x, [axis]), elementwise("Log", total))), call.shape)


@TRANSLATORS.register("BatchNormalization")
def _batch_norm(call: Call) -> Node:
    if call.attribute("training_mode") or len(call.proto.output) > 1:
        raise UntranslatableError("uses the batch's statistics; export in evaluation mode")
    scale, bias, mean, variance = (call.fixed(i, "statistics").astype(float) for i in range(1, 5))
    gain = scale / np.sqrt(variance + call.attribute("epsilon", 1e-5))
    gains, offsets = (
        _along_channels(build.constant(value, learned=True, name=call.proto.input[i]), call[0])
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
