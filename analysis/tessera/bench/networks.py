"""The two perceptrons that zkDL runs, and ResNet-18, at the widths that `import` gives them."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from itertools import pairwise

from tessera.bench.sketch import Sketch
from tessera.importer.quantise.integer import (
    Attribute,
    Builder,
    Format,
    IntegerModel,
    Output,
    Tensor,
)

_PICTURE = Format(8, 16)


class _Network(Builder):
    def __init__(self, shape: tuple[int, ...], form: Format) -> None:
        super().__init__()
        self._deviations: dict[Tensor, float] = {}
        self.input = self.checked("input", (), shape, form, shape=shape)
        self.input.origin = "x"

    def random(
        self, shape: tuple[int, ...], form: Format, deviation: float, **flags: int
    ) -> Tensor:
        weight = self.checked("weight", (), shape, form, shape=shape, **flags)
        self._deviations[weight] = deviation
        return weight

    def relu(self, x: Tensor, form: Format) -> Tensor:
        return self.checked("relu", [x], x.shape, form)

    def sketch(self, y: Tensor, reach: int, **attrs: Attribute) -> Sketch:
        model = IntegerModel({"x": self.input}, {"y": Output(y, attrs)})
        return Sketch(model, self._deviations, (-reach, reach))


def perceptron(widths: Sequence[int], *, trains: bool) -> Sketch:
    # Training leaves activations room to grow, and needs fine weights.
    activation = Format(12, 21) if trains else Format(10, 16)
    matrix, bias = (Format(24, 28),) * 2 if trains else (Format(16, 16), Format(24, 32))
    flags = {"trainable": 1} if trains else {}
    net = _Network((widths[0],), activation)
    x = net.input
    for columns, rows in pairwise(widths):
        x = x if x is net.input else net.relu(x, activation)
        w = net.random((rows, columns), matrix, math.sqrt(2 / columns), **flags)
        b = net.random((rows,), bias, 0.05, **flags)
        x = net.contraction("linear", [x, w, b], (rows,), columns)
    one = 1 << activation.scale
    return net.sketch(x, one, gradient_scale=16, gradient_bits=32, update_shift=16)


def resnet18() -> Sketch:
    """With its batch normalisations folded into the convolutions."""
    net = _Network((3, 224, 224), _PICTURE)
    x = _max_pool(net, net.relu(_convolution(net, net.input, 64, 7, 2), _PICTURE))
    for block in range(8):
        x = _residual_block(net, x, 64 << block // 2)
    x = net.mul(net.sum(x, [1, 2]), net.constant(round(2**21 / 49), 21))
    x = net.checked("rescale", [net.reshape(x, (512,))], (512,), Format(9, 16))
    w, b = net.random((1000, 512), Format(15, 16), 0.05), net.random((1000,), Format(24, 32), 0.1)
    return net.sketch(net.contraction("linear", [x, w, b], (1000,), 512), 2 << _PICTURE.scale)


def _convolution(net: _Network, x: Tensor, channels: int, taps: int, stride: int) -> Tensor:
    terms, side = x.shape[0] * taps * taps, x.shape[1] // stride
    kernel = net.random((channels, x.shape[0], taps, taps), Format(15, 16), 1 / math.sqrt(terms))
    bias = net.random((channels,), Format(x.scale + kernel.scale, 32), 0.1)
    window = {"strides": [stride] * 2, "pads": [taps // 2] * 4, "dilations": [1, 1]}
    return net.contraction("conv", [x, kernel, bias], (channels, side, side), terms, **window)


def _max_pool(net: _Network, x: Tensor) -> Tensor:
    """3 x 3, with stride 2."""
    side, x = x.shape[1], net.pad(x, [0, 1, 1, 0, 0, 0])
    for axis in (2, 1):
        taps = [net.slice(x, axis, range(tap, tap + side, 2)) for tap in range(3)]
        x = reduce(partial(net.aligned, "maximum"), taps)
    return x


def _residual_block(net: _Network, x: Tensor, channels: int) -> Tensor:
    stride = channels // x.shape[0]
    y = net.relu(_convolution(net, x, channels, 3, stride), _PICTURE)
    y = _convolution(net, y, channels, 3, 1)
    shortcut = _convolution(net, x, channels, 1, stride) if stride > 1 else x
    return net.relu(net.aligned("add", y, shortcut), _PICTURE)
