"""The training rule of docs/spec/operators.md in Python's big integers."""

import functools
import math

import numpy as np

from integer_model import (
    RULES,
    Fixed,
    Model,
    aligned,
    big,
    fit,
    gather,
    moved_positions,
    rounded,
    to_fixed,
    window_positions,
)


@functools.cache
def softmax_table():
    entries, u = [], 2**62
    for _ in range(2**14):
        entries.append(int(rounded(u, 46)))
        u = u * 4607184617107619806 >> 62
    return Fixed(entries, 16)


def probabilities(y, scale):
    row = Fixed(y.at(max(y.scale, 10)).ravel(), max(y.scale, 10))
    e = RULES["exponentials"](row, softmax_table(), axis=0, shift=row.scale - 10, bits=26)
    p = RULES["div"](e, RULES["sum"](e, [0]), scale, scale + 2)
    return Fixed(p.ints.reshape(y.ints.shape), scale)


def require_distributions(targets, scale):
    """Of integers, as [samples, classes]."""
    slack = 2 ** max(scale - 9, 0) + targets.shape[1] // 2
    fit(targets - 2**scale, scale + 1)
    fit(targets.sum(1) - 2**scale, slack.bit_length() + 1)


def scatter(values, positions, shape):
    """The transpose of `gather`."""
    total = big(np.zeros(math.prod(shape) + 1, int))
    np.add.at(total, np.ravel(positions), np.broadcast_to(values, np.shape(positions)).ravel())
    return total[:-1].reshape(shape)


def unbroadcast(g, like):
    shape = like.ints.shape
    positions = np.broadcast_to(np.arange(like.ints.size).reshape(shape), g.ints.shape)
    return Fixed(scatter(g.ints, positions, shape), g.scale)


def layer_positions(line, x, w):
    """Where in x and in w each product of a linear or conv comes from: [*result, terms]."""
    weights = np.arange(w.ints.size).reshape(len(w.ints), -1)
    if line.op == "linear":
        at = np.arange(x.ints.size).reshape(x.ints.shape)[..., None, :]
    else:
        rank = w.ints.ndim - 2
        at = window_positions(x.ints.shape, w.ints.shape, **line.attrs)
        at = at.reshape(*at.shape[: -rank - 1], -1)
        weights = np.expand_dims(weights, tuple(range(1, 1 + rank)))
    return np.broadcast_arrays(at, weights)


class Step:
    """One SGD step: `add` each sample, then take `updated`."""

    def __init__(self, model, batch, lr, loss):
        self.model, self.loss, self.batch, self.lr = model, loss, batch, lr
        (self.output,) = model.of_kind("output")
        self.scale = self.output.attrs.get("gradient_scale", 16)
        self.bits = self.output.attrs.get("gradient_bits", 32)
        self.shift = self.output.attrs.get("update_shift", 32)
        self.trainable = {w.name: w for w in model.of_kind("weight") if w.attrs.get("trainable")}
        self.dependent = set(self.trainable)
        for line in model.lines:
            if line.op != "output" and self.dependent & set(line.operands):
                self.dependent.add(line.name)
        self.sums, self.shifts = {}, {}

    def narrow(self, g):
        n = g.scale - self.scale
        return Fixed(rounded(fit(g.ints, self.bits + n) if n > 0 else g.ints, n), self.scale)

    def add(self, sample, target):
        (source,) = self.model.of_kind("input")
        tensors = self.model.forward({source.name: sample})
        y = tensors[self.output.operands[0]]
        count = y.ints.size
        vector = np.eye(count)[int(target)] if count > 1 and np.size(target) == 1 else target
        t = to_fixed(np.reshape(vector, y.ints.shape), self.scale, self.bits)
        is_mse = self.loss == "mse"
        rate = self.lr * 2 / (self.batch * count) if is_mse else self.lr / self.batch
        fraction, exponent = math.frexp(rate)
        self.multiplier, self.rate_shift = round(fraction * 2**16), 16 - exponent

        first = RULES["sub"](y if is_mse else probabilities(y, self.scale), t)
        gradients = {self.output.operands[0]: first}
        for line in reversed(self.model.lines):
            if line.op in ("output", "weight") or line.name not in gradients:
                continue
            operands, g = [tensors[name] for name in line.operands], gradients[line.name]
            if line.op in ("linear", "conv"):
                self.accumulate(line, operands, self.narrow(g))
            for position, name in enumerate(line.operands):
                if name in self.dependent and name not in self.trainable:
                    part = self.backward(line, operands, position, g)
                    earlier = gradients.get(name)
                    gradients[name] = RULES["add"](earlier, part) if earlier else part

    def backward(self, line, operands, position, g):
        x = operands[position]
        if line.op == "relu":
            return Fixed(self.narrow(g).ints * big(x.ints >= 0), self.scale)
        if line.op in ("linear", "conv"):
            w = operands[1]
            in_x, in_w = layer_positions(line, x, w)
            products = self.narrow(g).ints[..., None] * gather(w.ints, in_w)
            return Fixed(scatter(products, in_x, x.ints.shape), self.scale + w.scale)
        if line.op == "rescale":
            return g
        if line.op in ("add", "sub"):
            sign = -1 if (line.op, position) == ("sub", 1) else 1
            return unbroadcast(Fixed(sign * g.ints, g.scale), x)
        if line.op == "mul":
            return unbroadcast(RULES["mul"](self.narrow(g), operands[1 - position]), x)
        if line.op in ("maximum", "minimum"):
            a, b, _ = aligned(*operands)
            first_chosen = a >= b if line.op == "maximum" else a <= b
            chosen = big(first_chosen if position == 0 else ~first_chosen)
            return unbroadcast(Fixed(self.narrow(g).ints * chosen, self.scale), x)
        if line.op == "sum":
            return Fixed(np.broadcast_to(g.ints, x.ints.shape), g.scale)
        assert line.op in ("reshape", "transpose", "slice", "pad")
        positions = moved_positions(line.op, x.ints.shape, line.attrs)
        return Fixed(scatter(g.ints, positions, x.ints.shape), g.scale)

    def accumulate(self, line, operands, g):
        x, w, *bias = operands
        u_scale = w.scale + self.shift - x.scale
        u = rounded(self.multiplier * g.ints, self.scale + self.rate_shift - u_scale)
        in_x, in_w = layer_positions(line, x, w)
        parts = [(scatter(u[..., None] * gather(x.ints, in_x), in_w, w.ints.shape), self.shift)]
        for b in bias:
            channel = in_w[..., 0] // in_w.shape[-1]
            parts.append((scatter(u, channel, b.ints.shape), u_scale - b.scale))
        for name, (total, shift) in zip(line.operands[1:], parts, strict=True):
            if name in self.trainable:
                self.sums[name], self.shifts[name] = self.sums.get(name, 0) + total, shift

    def updated(self):
        stored = dict(self.model.stored)
        for name, total in self.sums.items():
            new = stored[name].reshape(total.shape) - rounded(total, self.shifts[name])
            stored[name] = fit(new, self.trainable[name].attrs["bits"])
        return Model(self.model.text, stored)


def train(model, samples, targets, batch, steps, lr, loss="mse"):
    for number in range(steps):
        step = Step(model, batch, lr, loss)
        for i in range(batch):
            row = (number * batch + i) % len(samples)
            step.add(samples[row], targets[row])
        model = step.updated()
    return model
