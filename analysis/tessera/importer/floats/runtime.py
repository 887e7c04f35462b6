"""Runs the float graph, in double precision and on many samples at once."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tessera.arrays import Array, count_samples
from tessera.importer.floats import batched
from tessera.importer.floats.batched import ranked, real
from tessera.importer.floats.graph import ARGUMENT, TABULATED, Graph, Node, ordered
from tessera.importer.floats.session import run_function

_MOST_ELEMENTS = 2**22  # of one tensor, over the samples that run together
# A real product this large runs in single precision, which spares a copy of its weights.
GREATEST_ORDINAL = 0x7F7FFFFF
_LARGE_PRODUCT = 2**18


def chunks(graph: Graph, samples: Mapping[str, Array]) -> Iterator[dict[str, Array]]:
    largest = max(node.size for node in graph.nodes() if node.op != "Constant")
    step = max(_MOST_ELEMENTS // largest, 1)
    for first in range(0, count_samples(samples), step):
        yield {name: array[first : first + step] for name, array in samples.items()}


def run(
    graph: Graph, samples: Mapping[str, Array], nudged: Collection[Node] = (), by: float = 0
) -> Iterator[tuple[Node, Array]]:
    """Each node's values. The operand of a node in `nudged` moves by up to `by` of its size."""
    given = {node: samples[name] for name, node in graph.inputs.items()}
    return _run(graph.nodes(), given, nudged, by)


def evaluate(
    graph: Graph,
    nodes: Sequence[Node],
    samples: Mapping[str, Array],
    nudged: Collection[Node] = (),
    by: float = 0,
) -> list[Array]:
    """The values of `nodes`, each with a first axis of samples."""
    parts: dict[Node, list[Array]] = {node: [] for node in nodes}
    for chunk in chunks(graph, samples):
        for node, value in run(graph, chunk, nudged, by):
            if node in parts:
                parts[node].append(np.broadcast_to(value, (count_samples(chunk), *value.shape[1:])))
    return [np.concatenate(parts[node]) for node in nodes]


def tabulate(body: Node, arguments: Array) -> Array:
    """A Function's values."""
    values = dict(_run(ordered([body]), {ARGUMENT: arguments.ravel()}))
    return values[body].reshape(arguments.shape)


def fold(node: Node) -> Array:
    """The value of a node whose operands are constants."""
    return np.asarray(dict(_run(ordered([node]), {}))[node][0])


def _run(
    nodes: Sequence[Node], given: Mapping[Node, Array], nudged: Collection[Node] = (), by: float = 0
) -> Iterator[tuple[Node, Array]]:
    last_use = {operand: node for node in nodes for operand in node.inputs}
    live: dict[Node, Array] = {}
    for node in nodes:
        operands = [live[operand] for operand in node.inputs]
        if node in nudged:
            operands = [
                _nudge(x, by) if not operand.integer and operand.op != "Constant" else x
                for operand, x in zip(node.inputs, operands, strict=True)
            ]
            by = -by
        if node.op == "Input":
            live[node] = real(np.asarray(given[node]))
        elif node.op == "Constant":
            live[node] = node.value[None]
        else:
            with np.errstate(all="ignore"):
                live[node] = _apply(node, operands)
        yield node, live[node]
        for operand in node.inputs:
            if last_use[operand] is node:
                live.pop(operand, None)


def _nudge(x: Array, by: float) -> Array:
    random = np.random.default_rng(x[0].size)
    pattern = random.uniform(0.25, 1, x.shape[1:]) * random.choice([-1, 1], x.shape[1:])
    moved: Array = x + by * pattern * (abs(x) + abs(x).mean())
    return moved


def _apply(node: Node, operands: list[Array]) -> Array:
    if node.op in TABULATED:
        return run_function(node.op, node.attrs, *operands)
    if node.op in ELEMENTWISE:
        operands = [real(ranked(x, len(node.shape))) for x in operands]
        result = ELEMENTWISE[node.op](*operands, **node.attrs)
    else:
        result = _RULES[node.op](node, *operands, **node.attrs)
    result = real(np.asarray(result))
    if node.integer and result.dtype != np.longdouble and batched.passes_float64(result):
        wide = [x.astype(np.longdouble) for x in operands]
        if any(x.dtype != np.longdouble for x in operands):
            return _apply(node, wide).astype(np.longdouble)
    return result


def _rounded(x: Array, digits: int) -> Array:
    fraction, exponent = np.frexp(x)
    result: Array = np.ldexp(np.rint(np.ldexp(fraction, digits)), exponent - digits)
    return result


def to_ordinals(x: Array) -> Array:
    single = np.asarray(x, np.float32)
    return np.asarray(np.sign(single) * abs(single).view(np.int32), np.float64)


def from_ordinals(ordinals: Array) -> Array:
    return np.asarray(np.sign(ordinals) * abs(ordinals).astype(np.int32).view(np.float32))


def _wrap(x: Array, bits: int, low: int) -> Array:
    wrapped: Array = x - np.floor((x.astype(np.longdouble) - low) / 2.0**bits) * 2.0**bits
    return wrapped if bits > 32 else wrapped.astype(np.float64)


def _index(x: Array, count: int, checked: bool) -> Array:
    """NaN stands for a place that does not exist."""
    return np.where((x < -count) | (x >= count), np.nan, x + count * (x < 0))


def _factors(node: Node, *operands: Array) -> list[Array]:
    if not node.integer and operands[1].size >= _LARGE_PRODUCT:
        return [x.astype(np.float32, copy=False) for x in operands]
    return list(map(real, operands))


def _linear(node: Node, x: Array, w: Array, *bias: Array) -> Array:
    x, w = _factors(node, x, w)
    product: Array = real(x.reshape(-1, x.shape[-1]) @ w[0].T) + (bias[0] if bias else 0)
    return product.reshape(len(x), *node.shape)


def _conv(node: Node, x: Array, w: Array, *bias: Array, group: int, **window: Any) -> Array:
    x, w = _factors(node, x, w)
    product = real(batched.convolve(x, w, group, **window)).reshape(-1, *node.shape)
    return product + (bias[0].reshape(-1, *(1,) * (len(node.shape) - 2)) if bias else 0)


def _max_pool(_: Node, x: Array, kernel: Sequence[int], **window: Any) -> Array:
    taps = batched.windows(real(x), kernel, fill=-np.inf, **window)
    result: Array = np.maximum.reduce([taps[(..., *tap)] for tap in np.ndindex(*kernel)])
    return result


def _exponentials(node: Node, x: Array, *keep: Array, axis: int, gain: float) -> Array:
    x = real(x) * gain
    if keep:
        x = np.where(ranked(keep[0], len(node.shape)), x, np.finfo(np.float32).min)
    result: Array = np.exp(x - x.max(axis + 1, keepdims=True))
    return result


def _sum(x: Array, axes: Sequence[int]) -> Array:
    total: Array = real(x).sum(tuple(axis + 1 for axis in axes), keepdims=True)
    return total


def _center(_: Node, x: Array, axes: Sequence[int]) -> Array:
    total = _sum(x, axes)
    return x - total * (total.size / x.size)


def _embed(_: Node, table: Array, index: Array, **__: object) -> Array:
    rows: Array = table[0][np.nan_to_num(index).astype(np.int64)]
    return rows


def _ranking(_: Node, x: Array, axis: int, count: int) -> Array:
    return np.argsort(-x, axis + 1, kind="stable").take(range(count), axis + 1)


ELEMENTWISE: dict[str, Callable[..., Array]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Max": np.maximum,
    "Min": np.minimum,
    "Less": np.less,
    "Equal": np.equal,
    "Where": np.where,
    "Sqrt": np.sqrt,
    "Relu": lambda x: np.maximum(x, 0),
    "Floor": np.floor,
    "Round": np.rint,
    "FloorDiv": np.floor_divide,
    "Rounded": _rounded,
    "Ordinal": to_ordinals,
    "Stretched": lambda x, by: x * np.exp2(by),
    "Wrap": _wrap,
    "Index": _index,
    "Function": lambda x, body: tabulate(body, x),
}
_RULES: dict[str, Callable[..., Array]] = {
    "Reshape": lambda node, x: x.reshape(len(x), *node.shape),
    "Expand": lambda node, x: np.broadcast_to(ranked(x, len(node.shape)), (len(x), *node.shape)),
    "Transpose": lambda _, x, perm: x.transpose(0, *(axis + 1 for axis in perm)),
    "Concat": lambda _, *parts, axis: batched.concatenate(parts, axis),
    "Take": lambda _, x, axis, index: x.take(index, axis + 1),
    "Pad": lambda _, x, pads: np.pad(x, [(0, 0), *np.reshape(pads, (2, -1)).T]),
    "Linear": _linear,
    "Conv": _conv,
    "MatMul": lambda node, *pair: np.matmul(*(ranked(real(x), len(node.shape)) for x in pair)),
    "Embed": _embed,
    "MaxPool": _max_pool,
    "ReduceSum": lambda _, x, axes: _sum(x, axes),
    "ReduceMax": lambda _, x, axis: x.max(axis + 1, keepdims=True),
    "ArgMax": lambda _, x, axis: x.argmax(axis + 1, keepdims=True),
    "Ranking": _ranking,
    "Trees": lambda _, x, forest: forest.leaves(x),
    "Center": _center,
    "InverseNorm": lambda _, x, axes, gain, epsilon: gain / np.sqrt(_sum(x * x, axes) + epsilon),
    "Exponentials": _exponentials,
}
