"""The updates of docs/spec/tuning.md in exact fractions, and PyTorch's in floating point."""

import hashlib
import math
import struct
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from integer_model import big, each, must

HALF = Fraction(1, 2)


@dataclass
class Settings:
    optimizer: str
    lr: float
    weight_decay: float = 0
    clip: float = 0
    loss_scale: float = 1
    beta2: float = 0.999
    momentum: float = 0.9
    epsilon: float = 1e-8


def to_scale(x, scale, bits=None, rule=lambda v: math.floor(v + HALF)):
    unit = Fraction(2) ** scale
    ints = each(lambda v: rule(v * unit), x)
    must(bits is None or np.all((-(1 << bits - 1) <= ints) & (ints < 1 << bits - 1)))
    return ints / unit


def dyadic(x):
    return to_scale(Fraction(x), 16 - math.frexp(x)[1])


def share(beta, step):
    one, base = 1 << 62, int(Fraction(beta) * 2**62)
    power = one
    for bit in format(step, "b"):
        power = power * power >> 62
        power = power * base >> 62 if bit == "1" else power
    exact = Fraction(one - base, one - power)
    return to_scale(exact, next(k for k in range(99) if exact * 2**k >= 2**15))


def root(x, scale):
    return each(lambda v: math.isqrt(int(v * Fraction(4) ** scale)), x) / Fraction(2) ** scale


def sample_order(samples, start, count, seed=None):
    def epoch(number):
        order = list(range(samples))
        for i in range(samples if seed is not None else 0):
            digest = hashlib.blake2s(b"tessera shuffle 2\0" + struct.pack("<3Q", seed, number, i))
            other = i + int.from_bytes(digest.digest()[:8], "little") % (samples - i)
            order[i], order[other] = order[other], order[i]
        return order

    return [epoch(place // samples)[place % samples] for place in range(start, start + count)]


class IntegerOptimiser:
    """`lines` are the weights that move, and `stored` has their integers."""

    def __init__(self, lines, stored):
        self.attrs = {line.name: line.attrs for line in lines}
        self.weights = {
            n: big(stored[n]) / Fraction(2) ** a["scale"] for n, a in self.attrs.items()
        }
        self.state = {name: {"low": 0, "mean": 0, "square": 0} for name in self.attrs}
        self.steps = 0

    def stored(self, name):
        return each(int, self.weights[name] * Fraction(2) ** self.attrs[name]["scale"])

    def step(self, gradients, settings):
        self.steps += 1
        unit = 24 + int(math.log2(settings.loss_scale))
        bits = 30 if settings.optimizer == "adamw" else 36
        gradients = {
            n: to_scale(g, unit, 44 if settings.clip else bits) for n, g in gradients.items()
        }
        if settings.clip:
            scale = 15 - math.frexp(settings.clip)[1]
            limit = to_scale(Fraction(settings.clip), scale)
            total = sum(to_scale(np.sum(g * g), 2 * scale, 60) for g in gradients.values())
            norm = root(total, scale) + to_scale(Fraction(1e-6), scale)
            factor = to_scale(limit / max(norm, limit), 28)
            gradients = {n: to_scale(g * factor, unit, bits) for n, g in gradients.items()}
        for name, gradient in gradients.items():
            self._update(name, gradient, settings, unit)

    def _update(self, name, direction, settings, unit):
        weight, state, attrs = self.weights[name], self.state[name], self.attrs[name]
        decay = dyadic(settings.lr * settings.weight_decay)
        if settings.optimizer == "momentum":
            total = direction + dyadic(settings.weight_decay) * weight
            total = total + dyadic(settings.momentum) * state["mean"]
            direction = state["mean"] = to_scale(total, unit + 12, 48)
            decay = 0
        elif settings.optimizer == "adamw":
            mean, square = state["mean"], state["square"]
            mean = mean + share(settings.momentum, self.steps) * (direction - mean)
            square = square + share(settings.beta2, self.steps) * (direction**2 - square)
            state["mean"] = to_scale(mean, unit + 12, 48)
            state["square"] = to_scale(square, 2 * unit, 60, math.ceil)
            epsilon = max(to_scale(Fraction(settings.epsilon), unit), Fraction(2) ** -unit)
            direction = to_scale(state["mean"] / (root(state["square"], unit) + epsilon), 14, 22)
        exact = weight + state["low"] - dyadic(settings.lr) * direction - decay * weight
        whole = to_scale(exact, attrs["scale"] + 16)
        self.weights[name] = to_scale(whole, attrs["scale"], attrs["bits"])
        state["low"] = whole - self.weights[name]


class FloatOptimiser:
    def __init__(self, weights):
        self.weights, self.steps = dict(weights), 0
        self.mean, self.square = dict.fromkeys(weights, 0), dict.fromkeys(weights, 0)

    def step(self, gradients, settings):
        self.steps += 1
        norm = math.sqrt(sum(np.sum(g**2) for g in gradients.values()))
        factor = min(1, settings.clip / (norm + 1e-6)) if settings.clip else 1
        first, second = settings.momentum, settings.beta2
        for name, weight in self.weights.items():
            gradient, decay = gradients[name] * factor, settings.weight_decay * weight
            if settings.optimizer == "adamw":
                self.mean[name] = first * self.mean[name] + (1 - first) * gradient
                self.square[name] = second * self.square[name] + (1 - second) * gradient**2
                divisor = np.sqrt(self.square[name] / (1 - second**self.steps)) + settings.epsilon
                direction = self.mean[name] / (1 - first**self.steps) / divisor + decay
            elif settings.optimizer == "momentum":
                direction = self.mean[name] = first * self.mean[name] + gradient + decay
            else:
                direction = gradient + decay
            self.weights[name] = weight - settings.lr * direction


def tune_linear(model, samples, targets, batches, optimiser, settings):
    """For `y = w x + c` and the mean squared error, whose gradient is exact if the batch times the
    outputs is a power of two, and nothing is rounded on the way. Gives each step's loss."""
    fixed = {w.name: big(model.stored[w.name]) / Fraction(2) ** w.attrs["scale"]
             for w in model.of_kind("weight")}  # fmt: skip
    losses = []
    for rows in batches:
        weights, x = fixed | optimiser.weights, each(Fraction, samples[rows])
        error = x @ weights["w"].T + weights["c"] - each(Fraction, targets[rows])
        exact = {"w": 2 * error.T @ x / error.size, "c": 2 * error.sum(0) / error.size}
        optimiser.step({name: exact[name] for name in optimiser.weights}, settings)
        losses.append(float(np.mean(error**2)))
    return losses
