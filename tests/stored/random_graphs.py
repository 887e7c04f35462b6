"""Random graphs, with values wide enough to need carries, spreads and recommitments."""

import random
from math import prod

import numpy as np
from graphs import Graph, decay

from tessera.second_verifier.errors import Unusable
from tessera.second_verifier.graph import Graph as Parsed

WITH_GRADIENTS = "linear conv add sub mul maximum minimum sum rescale relu"
WITH_GRADIENTS += " reshape transpose slice pad"
EVERY = WITH_GRADIENTS + " mul matmul less div sqrt max argmax lookup exponentials"
EVERY += " expand take concat"
LARGE_SHAPES = [(2, 47, 45), (70, 60), (65, 2, 33), (3, 1400), (1400, 1, 3)]


def listed(value):
    return ",".join(map(str, value)) if isinstance(value, tuple | list) else value


class Grower:
    """Each method named for an operator applies it to the node `x`."""

    def __init__(self, seed, training, large=False):
        self.rng, self.training = random.Random(seed), training
        self.most = 10000 if large else 200
        self.lines, self.constants = [], {}
        shape = self.rng.choice(LARGE_SHAPES) if large else self.shape()
        self.tensors = [self.line("input", shape=shape, scale=self.bits(), bits=self.bits())]

    def shape(self):
        return [self.rng.choice((1, 2, 2, 3, 4, 5)) for _ in range(self.rng.randint(1, 3))]

    def bits(self):
        return self.rng.choice((3, 7, 12, 16, 17, 24) if self.training else (3, 8, 16, 17, 33, 48))

    def line(self, operator, *operands, **attributes):
        words = [operator, f"n{len(self.lines)}", *(node.name for node in operands)]
        self.lines.append(" ".join(words + [f"{k}={listed(v)}" for k, v in attributes.items()]))
        ending = "" if operator == "output" else "\noutput end n0"
        graph = Parsed.parse(
            "\n".join(self.lines) + ending, lambda name, _: self.constants[name].ravel().tolist()
        )
        return graph.nodes[len(self.lines) - 1]

    def constant(self, values, scale=0):
        self.constants[f"n{len(self.lines)}"] = values = np.array(values, np.int64)
        return self.line("constant", shape=values.shape, scale=scale)

    def weight(self, shape, trainable=False, bits=None, scale=None):
        bits = bits or (30 if trainable else self.bits())
        scale = bits if scale is None else scale
        return self.line("weight", shape=shape, scale=scale, bits=bits, trainable=int(trainable))

    def partner(self, x):
        shape = [self.rng.choice((1, n)) for n in x.shape[self.rng.randint(0, len(x.shape)) :]]
        kind = self.rng.randrange(4)
        if kind == 0:
            return self.weight(shape)
        if kind == 1:
            bits = self.bits()
            values = [self.rng.randint(-(2**bits), 2**bits) for _ in range(prod(shape))]
            return self.constant(np.reshape(values, shape), bits)
        return self.rng.choice([node for node in self.tensors if node.shape == x.shape])

    def axis(self, x):
        return self.rng.randrange(len(x.shape))

    def some(self, count, least, most):
        return [self.rng.randint(least, most) for _ in range(count)]

    def layer(self, operator, x, shape, **attributes):
        operands = [self.weight(shape, self.training)]
        if self.rng.random() < 0.5:
            operands.append(self.weight(shape[:1], self.training, scale=operands[0].scale))
        return self.line(operator, x, *operands, **attributes)

    def linear(self, x):
        return self.layer("linear", x, [self.rng.randint(1, 4), x.shape[-1]])

    def conv(self, x):
        d = self.rng.randint(1, 2)
        groups = self.rng.choice([n for n in range(1, 6) if x.shape[-d - 1] % n == 0])
        shape = [groups * self.rng.randint(1, 2), x.shape[-d - 1] // groups, *self.some(d, 1, 3)]
        spacing = {"strides": self.some(d, 1, 2), "dilations": self.some(d, 1, 2)}
        return self.layer("conv", x, shape, pads=self.some(2 * d, 0, 2), groups=groups, **spacing)

    def matmul(self, x):
        other = self.weight([*x.shape[self.rng.randint(0, 1) : -2], x.shape[-1], 3])
        if self.rng.random() < 0.5:
            other = self.line("transpose", x, axes=[*range(len(x.shape) - 2), *self.last_two(x)])
        return self.line("matmul", x, other)

    def last_two(self, x):
        return len(x.shape) - 1, len(x.shape) - 2

    def sum(self, x):
        return self.line("sum", x, axes=sorted({self.axis(x), self.axis(x)}))

    def rescale(self, x, operator="rescale"):
        scale = self.rng.choice((0, 4, 10, min(x.scale, 20)))
        return self.line(operator, x, scale=scale, bits=scale + self.rng.choice((9, 16, 40)))

    def relu(self, x):
        return self.rescale(x, "relu")

    def positive(self, x):
        return self.line("add", self.relu(x), self.constant(1))

    def div(self, x):
        return self.line("div", self.rescale(x), self.positive(self.partner(x)), scale=6, bits=40)

    def sqrt(self, x):
        return self.line("sqrt", self.positive(x), scale=self.rng.randint(5, 12))

    def lookup(self, x):
        shape = [2, *self.some(self.rng.randint(0, 1), 1, 3)]
        table = self.constant(np.reshape(self.some(prod(shape), -9, 9), shape))
        if self.rng.random() < 0.5:
            table = self.weight(shape, bits=self.rng.choice((9, 20)))
        key = self.line("sub", self.line("less", x, self.partner(x)), self.constant(3))
        return self.line("lookup", table, key, first=-3)

    def exponentials(self, x):
        x, axis = self.rescale(x), self.axis(x)
        operands = [self.constant(decay(8, 200), 8)]
        if self.rng.random() < 0.5:
            mask = [1, *self.some(x.shape[axis] - 1, 0, 1)]
            operands.append(self.constant(np.reshape(mask, [-1] + [1] * len(x.shape[axis + 1 :]))))
        return self.line("exponentials", x, *operands, axis=axis, shift=x.scale // 2, bits=40)

    def reshape(self, x):
        left, shape = prod(x.shape), []
        for _ in range(self.rng.randint(0, 2)):
            shape.append(self.rng.choice([n for n in range(1, left + 1) if left % n == 0]))
            left //= shape[-1]
        return self.line("reshape", x, shape=[*shape, left])

    def transpose(self, x):
        return self.line("transpose", x, axes=self.rng.sample(range(len(x.shape)), len(x.shape)))

    def slice(self, x):
        starts = [self.rng.randrange(n) for n in x.shape]
        steps = [self.rng.choice((1, 1, 2, -1, -2)) for _ in x.shape]
        ranges = zip(starts, x.shape, steps, strict=True)
        shape = [len(range(start, n if step > 0 else -1, step)) for start, n, step in ranges]
        return self.line("slice", x, starts=starts, steps=steps, shape=shape)

    def pad(self, x):
        pads = self.some(2 * len(x.shape), 0, 1)
        return self.line("pad", x, pads=pads, value=self.rng.choice((0, -3)))

    def expand(self, x):
        return self.line("expand", x, shape=[2, *(max(n, 2) for n in x.shape)])

    def take(self, x):
        axis = self.axis(x)
        indices = self.constant(self.some(self.rng.randint(1, 4), 0, x.shape[axis] - 1))
        return self.line("take", x, indices, axis=axis)

    def apply(self, operator, x):
        if operator in ("max", "argmax"):
            return self.line(operator, self.rng.choice((x, self.rescale(x))), axis=self.axis(x))
        if operator == "concat":
            return self.line(operator, x, self.apply("mul", x), axis=self.axis(x))
        if hasattr(self, operator):
            return getattr(self, operator)(x)
        return self.line(operator, *self.rng.sample([x, self.partner(x)], 2))

    def grow(self, operator):
        """Leaves things as they were if the operator does not suit the last tensor."""
        before = len(self.lines), dict(self.constants)
        try:
            node = self.apply(operator, self.tensors[-1])
            node.expect(prod(node.shape) <= self.most and node.scale <= 100, "grown too much")
            self.tensors.append(node)
        except (Unusable, IndexError):
            self.lines, self.constants = self.lines[: before[0]], before[1]


def random_graph(seed, training, large=False):
    """Gives the graph and its output's shape. Its values may break a width, or its bounds 2^120."""
    grower = Grower(seed, training, large)
    for operator in grower.rng.choices(
        (WITH_GRADIENTS if training else EVERY).split(), k=4 if large else 7
    ):
        grower.grow(operator)
    if training:
        grower.grow("linear")
    last = grower.line("rescale", grower.tensors[-1], scale=8, bits=50)
    shift, scale = grower.rng.choice((8, 16, 32)), grower.rng.choice((8, 16))
    grower.line("output", last, gradient_scale=scale, gradient_bits=44, update_shift=shift)
    return Graph("\n".join(grower.lines), grower.constants), last.shape
