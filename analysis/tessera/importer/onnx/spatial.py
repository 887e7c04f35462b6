"""ONNX operators on images and volumes: convolution, pooling and resizing."""

from collections.abc import Sequence
from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tessera.arrays import Array
from tessera.importer.floats import build
from tessera.importer.floats.build import add, div, elementwise, mul, reshape
from tessera.importer.floats.graph import Node, Shape
from tessera.importer.floats.session import IR_VERSION, open_session
from tessera.importer.onnx.arithmetic import power
from tessera.importer.onnx.call import Call, Translators, UntranslatableError

TRANSLATORS = Translators()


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


def along_channels(parameter: Node, x: Node) -> Node:
    shape = (parameter.size,) + (1,) * (len(x.shape) - 2)
    return reshape(build.weight(parameter, whole=x.integer), shape)


def convolution(call: Call, x: Node, w: Node) -> Node:
    return _convolve(x, w, call.shape, _window(call, w.shape[2:]), call.attribute("group", 1))


def _convolve(x: Node, w: Node, shape: Shape, window: _Window, group: int) -> Node:
    rank = len(w.shape) - 2
    if rank > 3:
        raise UntranslatableError(f"convolves over {rank} axes; 1 to 3 are supported")
    if rank < 3:
        attrs = {**window._asdict(), "group": group}
        return Node("Conv", (x, w), shape, attrs, x.integer and w.integer)
    # The engine convolves over two axes, so the planes of a volume become a batch for each tap.
    strides, pads, dilations = window
    flat = _Window(strides[1:], pads[1:3] + pads[4:], dilations[1:])
    batch, channels, depth, *plane = shape
    x = build.swap_axes(build.pad(x, (0, 0, pads[0], 0, 0, 0, 0, pads[3], 0, 0)), 1, 2)
    terms = []
    for tap in range(w.shape[2]):
        planes = build.take(x, 1, np.arange(depth) * strides[0] + tap * dilations[0])
        kernel = reshape(build.take(w, 2, [tap]), w.shape[:2] + w.shape[3:])
        planes = reshape(planes, (batch * depth, *x.shape[2:]))
        terms.append(_convolve(planes, kernel, (batch * depth, channels, *plane), flat, group))
    return build.swap_axes(reshape(reduce(add, terms), (batch, depth, channels, *plane)), 1, 2)


@TRANSLATORS.register("Conv")
def _conv(call: Call) -> Node:
    result = convolution(call, call[0], build.weight(call[1]))
    return add(result, along_channels(call[2], result)) if call.has(2) else result


@TRANSLATORS.register("ConvTranspose")
def _conv_transpose(call: Call) -> Node:
    """A convolution with the mirrored kernel, over the input with zeros between its elements."""
    x, w, group = call[0], build.weight(call[1]), call.attribute("group", 1)
    inputs, outputs, *kernel = w.shape
    rank = len(kernel)
    strides, dilations = (call.attribute(name, [1] * rank) for name in ("strides", "dilations"))
    extra, mode = call.attribute("output_padding", [0] * rank), call.attribute("auto_pad", "")
    x = build.pad(x, [0] * (rank + 4) + [1] * rank)
    for i, axis in enumerate(range(2, 2 + rank)):
        size, reach = x.shape[axis] - 1, (kernel[i] - 1) * dilations[i]
        cropped = call.attribute("pads", [0] * rank)[i]
        if mode.startswith("SAME") or call.attribute("output_shape"):
            excess = max((size - 1) * strides[i] + reach + 1 + extra[i] - call.shape[axis], 0)
            cropped = excess // 2 if mode == "SAME_UPPER" else excess - excess // 2
        source, rest = np.divmod(np.arange(call.shape[axis] + reach) + cropped - reach, strides[i])
        x = build.take(
            x, axis, np.where((rest == 0) & (source >= 0) & (source < size), source, size)
        )
        w = build.take(w, axis, reversed(range(kernel[i])))
    w = build.swap_axes(reshape(w, (group, inputs // group, outputs, *kernel)), 1, 2)
    w = reshape(w, (group * outputs, inputs // group, *kernel))
    result = _convolve(
        x, w, call.shape, _Window((1,) * rank, (0, 0) * rank, tuple(dilations)), group
    )
    return add(result, along_channels(call[2], result)) if call.has(2) else result


@TRANSLATORS.register("MaxPool")
def _max_pool(call: Call) -> Node:
    kernel = tuple(call.attribute("kernel_shape"))
    attrs = {"kernel": kernel, **_window(call, kernel)._asdict()}
    return Node("MaxPool", (call[0],), call.shape, attrs, call[0].integer)


def _window_sums(call: Call, x: Node) -> tuple[Node, Array]:
    """And how many elements each window counts."""
    kernel = call.attribute("kernel_shape")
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
    return total, counts


def average_pool(call: Call, x: Node) -> Node:
    total, counts = _window_sums(call, x)
    return div(total, build.constant(counts))


@TRANSLATORS.register("LpPool", "GlobalLpPool")
def _lp_pool(call: Call) -> Node:
    p = call.attribute("p", 2)
    powers = power(call[0] if p % 2 == 0 else build.absolute(call[0]), p)
    if call.op == "LpPool":
        return power(_window_sums(call, powers)[0], 1 / p)
    return power(build.reduce_sum(powers, range(2, len(call.shape))), 1 / p)


TRANSLATORS.update(
    AveragePool=lambda call: average_pool(call, call[0]),
    GlobalAveragePool=lambda call: build.reduce_mean(call[0], range(2, len(call.shape))),
    GlobalMaxPool=lambda call: build.reduce_max(call[0], range(2, len(call.shape))),
)


@TRANSLATORS.register("LRN")
def _local_response_norm(call: Call) -> Node:
    x, size = call[0], call.attribute("size")
    pads = np.zeros((2, len(x.shape)), int)
    pads[:, 1] = (size - 1) // 2, size // 2
    squares = build.pad(mul(x, x), pads.ravel().tolist())
    total = reduce(add, [build.take(squares, 1, range(i, i + x.shape[1])) for i in range(size)])
    base = add(mul(total, call.attribute("alpha", 1e-4) / size), call.attribute("bias", 1.0))
    return mul(x, elementwise("Pow", base, -call.attribute("beta", 0.75)))


@TRANSLATORS.register("DepthToSpace")
def _depth_to_space(call: Call) -> Node:
    (batch, _, *space), block, channels = call[0].shape, call.attribute("blocksize"), call.shape[1]
    if call.attribute("mode", "DCR") == "DCR":
        parts, order = (block, block, channels), (0, 3, 4, 1, 5, 2)
    else:
        parts, order = (channels, block, block), (0, 1, 4, 2, 5, 3)
    return reshape(build.transpose(reshape(call[0], (batch, *parts, *space)), order), call.shape)


@TRANSLATORS.register("SpaceToDepth")
def _space_to_depth(call: Call) -> Node:
    block, (_, _, height, width) = call.attribute("blocksize"), call.shape
    blocks = reshape(call[0], (*call[0].shape[:2], height, block, width, block))
    order = (0, 3, 5, 1, 2, 4) if call.attribute("mode", "DCR") == "DCR" else (0, 1, 3, 5, 2, 4)
    return reshape(build.transpose(blocks, order), call.shape)


@TRANSLATORS.register("Resize", "Upsample")
def _resize(call: Call) -> Node:
    """Every mode is a matrix for each axis. ONNX Runtime shows which, on one line at a time."""
    x, probe = call[0], _ResizeProbe(call)
    outside = probe(np.zeros(probe.shape))
    inside = probe(np.ones(probe.shape)) - outside > 0.5
    anchor = np.unravel_index(np.argmax(inside), inside.shape)
    for axis in probe.resized:
        line = tuple(slice(None) if i == axis else place for i, place in enumerate(anchor))
        places = np.indices(probe.shape, sparse=True)[axis] + np.zeros(probe.shape)
        matrix = np.stack([(probe(places == i) - outside)[line] for i in range(x.shape[axis])], 1)
        x = _along_axis(x, axis, np.round(matrix * 2**20) / 2**20)
    if call.kind(0) != "f" and not x.integer:
        raise UntranslatableError("interpolates between integers; cast them to float first")
    return add(x, build.constant(outside)) if outside.any() else x


def _along_axis(x: Node, axis: int, matrix: Array) -> Node:
    """The product with a matrix that has few entries in a row."""
    taps = np.argsort(matrix == 0, axis=1, kind="stable")[:, : np.count_nonzero(matrix, 1).max()]
    shape = (-1,) + (1,) * (len(x.shape) - 1 - axis)
    factors = np.take_along_axis(matrix, taps, 1)
    terms = zip(taps.T, factors.T, strict=True)
    return reduce(
        add, [mul(build.take(x, axis, tap), build.constant(f.reshape(shape))) for tap, f in terms]
    )


class _ResizeProbe:
    """The node alone, on a tensor without the batch and channels that it leaves as they are."""

    def __init__(self, call: Call) -> None:
        before, rank = call[0].shape, len(call.shape)
        spared = [i for i in range(min(2, rank - 2)) if before[i] == call.shape[i]]
        if call.attribute("keep_aspect_ratio_policy", "stretch") != "stretch":
            spared = []
        self.shape = build.resized(before, spared, 1)
        self.resized = [i for i in range(rank) if max(self.shape[i], call.shape[i]) > 1]
        self.resized = [i for i in self.resized if i not in spared]
        given = {i: call.fixed(i, "size").copy() for i in range(1, 4) if call.has(i)}
        for (i, axis), kept in product(enumerate(call.attribute("axes", range(rank))), spared):
            if axis % rank == kept and 3 in given and given[3].size:
                given[3][i] = 1
        names = ["x", *(f"c{i}" if i in given else "" for i in range(1, len(call.proto.input)))]
        node = helper.make_node(call.op, names, ["y"])
        node.attribute.extend(call.proto.attribute)
        graph = helper.make_graph(
            [node],
            call.op,
            [helper.make_tensor_value_info("x", TensorProto.FLOAT, None)],
            [helper.make_empty_tensor_value_info("y")],
            [numpy_helper.from_array(value, f"c{i}") for i, value in given.items()],
        )
        opsets = [helper.make_opsetid("", call.opset)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
        self._session = open_session(model)

    def __call__(self, x: Array) -> Array:
        result: Array = self._session.run(None, {"x": x.astype(np.float32)})[0]
        return result
