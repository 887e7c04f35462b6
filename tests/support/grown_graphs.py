"""Grows seeded random graphs of every operator."""

import contextlib
import math

import numpy as np

from integer_model import Model, Refused

MOST_BITS = 100


def listed(values):
    return ",".join(str(int(value)) for value in values)


def width(ints):
    return int(np.max(abs(ints))).bit_length() + 1


class Grower:
    """Adds random nodes, and keeps those that the big-integer model can run on the samples."""

    most_elements = 96

    def __init__(self, seed, trains):
        self.random, self.trains = np.random.default_rng(seed), trains
        self.lines, self.stored, self.bounds = [], {}, {}
        shape, bits = self.shape(), self.bits()
        self.samples = self.integers(bits, (self.pick([1, 2, 3]), *shape)) / 2.0**4
        self.results = [self.add("input", bits, shape=listed(shape), scale=4, bits=bits)]
        self.evaluate()

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def shape(self):
        return [self.pick([1, 2, 3, 5]) for _ in range(self.pick([1, 2, 3]))]

    def bits(self):
        return self.pick([8, 12, 33] if self.trains else [2, 7, 16, 17, 32, 41, 48])

    def integers(self, bits, shape):
        top = 1 << (min(bits, 6) if self.trains else bits) - 1
        shifts = self.pick([0, bits // 2, self.random.integers(0, bits, shape)])
        return self.random.integers(-top, top, shape) >> (0 if self.trains else shifts)

    def add(self, op, bound, *operands, **attrs):
        """`bound` is a width that the bounds derived from the declarations cannot pass."""
        name = f"t{len(self.lines)}"
        self.lines.append(" ".join([op, name, *operands, *(f"{k}={v}" for k, v in attrs.items())]))
        self.bounds[name] = bound
        return name

    def weight(self, shape, scale=5, bits=None, trainable=0):
        bits = bits or self.bits()
        attrs = {"shape": listed(shape), "scale": scale, "bits": bits, "trainable": trainable}
        name = self.add("weight", bits, **attrs)
        self.stored[name] = self.integers(bits, shape)
        return name

    def constant(self, values):
        name = self.add("constant", width(values), shape=listed(np.shape(values)), scale=0)
        self.stored[name] = values
        return name

    def evaluate(self):
        model = Model("\n".join(self.lines), self.stored)
        self.runs = [model.forward({"t0": sample}) for sample in self.samples]

    def actual_width(self, name):
        return max(width(run[name].ints) for run in self.runs)

    def partner(self, shape):
        """A tensor that broadcasts with `shape`."""
        alike = [name for name in self.results if self.runs[0][name].ints.shape == shape]
        if self.random.random() < 0.5:
            return self.pick(alike)
        return self.weight([self.pick([size, 1]) for size in shape[self.pick([0, 1]) :]])

    def layer(self, op, x, scale, kernel, **attrs):
        w = self.weight(kernel, trainable=int(self.trains))
        bias = [self.weight(kernel[:1], scale, trainable=int(self.trains))][: self.pick([0, 1])]
        return self.add(op, max(self.bounds[x] + self.bounds[w], 56) + 8, x, w, *bias, **attrs)

    def convolve(self, x, shape, scale):
        space = self.pick([1, 2][: len(shape) - 1])
        channels = shape[-space - 1]
        groups = self.pick([1, channels])
        strides, dilations, taps = self.random.integers(1, 3, (3, space))
        kernel = [groups * self.pick([1, 2]), channels // groups, *taps]
        pads = listed(self.random.integers(1, 3, 2 * space))
        attrs = {"strides": listed(strides), "dilations": listed(dilations), "groups": groups}
        return self.layer("conv", x, scale, kernel, pads=pads, **attrs)

    def move(self, x, shape):
        rank, bound = len(shape), self.bounds[x] + 1
        op = self.pick(["reshape", "transpose", "slice", "pad", "sum"])
        if op == "reshape":
            dims = list(self.random.permutation(shape))
            dims = self.pick([dims, [math.prod(dims[:2]), *dims[2:]], [*dims[:1], 1, *dims[1:]]])
            return self.add(op, bound, x, shape=listed(dims))
        if op == "slice":
            starts = self.random.integers(0, shape)
            steps = self.random.choice([-2, -1, 1, 2], rank)
            ends = np.where(steps > 0, shape, -1)
            sizes = [len(range(*run)) for run in zip(starts, ends, steps, strict=True)]
            return self.add(
                op, bound, x, starts=listed(starts), steps=listed(steps), shape=listed(sizes)
            )
        if op == "pad":
            pads = listed(self.random.integers(0, 2, 2 * rank))
            return self.add(op, bound + 4, x, pads=pads, value=self.pick([0, -5]))
        axes = self.random.permutation(rank)[: rank if op == "transpose" else self.pick([1, 2])]
        return self.add(op, bound + 7, x, axes=listed(axes))

    def differentiable(self, x, shape, scale):
        op = self.pick(["linear", "conv", "round", "round", "pair", "pair", "move", "move"])
        if op == "conv" and len(shape) > 1:
            return self.convolve(x, shape, scale)
        if op in ("linear", "conv"):
            return self.layer("linear", x, scale, [self.pick([1, 3, 4]), shape[-1]])
        if op == "round":
            shift = int(self.random.integers(0, self.actual_width(x) // (1 + self.trains) + 1))
            spare = 12 if self.trains else self.pick([0, 1, 9])
            bits = min(max(self.actual_width(x) - shift, 1) + spare, 60)
            return self.add(
                self.pick(["rescale", "relu"]), bits + 1, x, scale=scale - shift, bits=bits
            )
        if op == "move":
            return self.move(x, shape)
        y = self.partner(shape)
        op = self.pick(["add", "sub", "mul", "maximum", "minimum"])
        return self.add(op, self.bounds[x] + self.bounds[y], *self.random.permutation([x, y]))

    def nonlinear(self, x, shape, scale):
        axis = int(self.random.integers(len(shape)))
        op = self.pick(["div", "sqrt", "less", "max", "argmax", "lookup", "exponentials", "gather"])
        if op == "div":
            positive = self.constant(self.random.integers(1, 1 << self.bits(), shape[-1:]))
            return self.add(op, 60, x, positive, scale=scale + self.pick([-3, 0, 5]), bits=60)
        if op == "sqrt":
            return self.add(op, 32, self.add("mul", 2 * self.bounds[x], x, x), scale=scale + 1)
        if op == "less":
            return self.add(op, 2, x, self.partner(shape))
        if op in ("max", "argmax"):
            return self.add(op, 61, x, axis=axis)
        if op == "lookup":
            key = self.add("rescale", 4, x, scale=scale - max(self.actual_width(x) - 3, 0), bits=4)
            table = self.weight(self.pick([[16], [16, 1], [16, 3]]), bits=self.pick([5, 32]))
            return self.add(op, 32, table, key, first=-8)
        if op == "exponentials":
            table = self.constant(np.array([900, 500, 200, 90, 30, 9, 2, 0]))
            mask = [self.constant(self.random.integers(0, 4, shape[-1:]).clip(0, 1))]
            shift = min(max(self.actual_width(x) - self.pick([3, 5]), 0), 60)
            attrs = {"axis": axis, "shift": shift, "bits": self.pick([3, 5, 20])}
            return self.add(op, 32, x, table, *mask[: self.pick([0, 1])], **attrs)
        return self.gather(x, shape, axis)

    def gather(self, x, shape, axis):
        op, bound = self.pick(["take", "concat", "expand", "matmul"]), self.bounds[x]
        if op == "take":
            indices = self.constant(self.random.integers(0, shape[axis], self.pick([1, 3])))
            return self.add(op, bound, x, indices, axis=axis)
        if op == "concat":
            return self.add(op, bound + 48, x, self.weight(shape), axis=axis)
        if op == "expand" or len(shape) < 2:
            return self.add("expand", bound, x, shape=listed([2, *shape]))
        axes = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
        return self.add(op, 2 * bound + 4, x, self.add("transpose", bound, x, axes=listed(axes)))

    def grow(self):
        kept, runs = len(self.lines), self.runs
        x = self.pick(self.results[-2:] if self.trains else self.results)
        value = runs[0][x]
        is_plain = self.trains or self.random.random() < 0.55
        name = (self.differentiable if is_plain else self.nonlinear)(
            x, value.ints.shape, value.scale
        )
        with contextlib.suppress(Refused):
            self.evaluate()
            result = self.runs[0][name].ints
            fits = all(self.bounds[line.split()[1]] <= MOST_BITS for line in self.lines[kept:])
            if fits and result.size <= self.most_elements and 1 <= result.ndim <= 4:
                self.results.append(name)
                return
        del self.lines[kept:]
        self.runs = runs

    def show(self, name):
        excess = self.actual_width(name) - 52
        if excess > 0:
            name = self.add("rescale", 54, name, scale=self.runs[0][name].scale - excess, bits=54)
        self.lines.append(f"output {name} {name}")


def grown(seed, nodes, trains, kind=Grower):
    grower = kind(seed, trains)
    while len(grower.results) <= nodes:
        grower.grow()
    for name in grower.results[-1:] if trains else grower.results[1:]:
        grower.show(name)
    return grower, Model("\n".join(grower.lines), grower.stored)
