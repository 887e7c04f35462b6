"""Puts a perceptron on the torus, whose values are in turns and wrap round at 1.

A neuron's sum is scaled to fill the half turn that a bootstrap can tell apart, and its table holds
the activation at every one of the N positions there. Weights have to be integers. Large ones round
well but amplify the bootstraps' noise, so each activation gets the scale that balances the two.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tessera.arrays import Array
from tessera.errors import InputError
from tessera.tfhe.perceptron import Layer

# The default set, as `tessera keygen --list` shows it. Noise is a standard deviation, in turns.
PARAMS = "4bit-group4"
POLYNOMIAL_SIZE = 2048
SWITCHING_NOISE = 1.106e-3
OUTPUT_NOISE = 7.161e-5

# The bound on calibration inputs, in turns: 20 bits over a fresh ciphertext's noise, and so small
# that the first layer's weights round to some 24 bits.
INPUT_PEAK = 2.0**-28
INPUT_NOISE = 2.0**-47 / np.sqrt(3)

# A sum's range is its calibrated one and this much of it more on each side, and at least this many
# standard deviations about its mean.
_EXTRA_SPAN = 0.15
_LEAST_DEVIATIONS = 4.5
# What the largest weight on an activation may become. Under a half, the activation is dropped.
_TOP_WEIGHTS = np.geomspace(0.4, 4096, 256)


class Span(NamedTuple):
    """Each neuron's sum, in turns, is (its real value - centre) * gain."""

    centre: Array
    gain: Array


@dataclass(frozen=True)
class TorusLayer:
    name: str
    weights: Array  # int64 [outputs, inputs]
    bias: Array  # in turns
    tables: Array | None  # in turns [outputs, N]; sums then lie in [0, 1/2), else in [-1/2, 1/2)


@dataclass(frozen=True)
class TorusNetwork:
    input_scale: float  # real units a turn
    layers: list[TorusLayer]
    output: Span


def encode_network(layers: list[Layer], samples: Array) -> TorusNetwork:
    inputs, sums = _calibrate(layers, samples)
    spans = [
        _span(x, 0.5 if layer.activation else 1) for layer, x in zip(layers, sums, strict=True)
    ]
    # Clients are told this scale. A power of two gives no calibration value away.
    input_scale = 2.0 ** math.ceil(math.log2(abs(samples).max())) / INPUT_PEAK
    curves = [_tabulate(layer, span) for layer, span in zip(layers[:-1], spans, strict=False)]

    weights, biases, tables = [], [], []
    for i, (layer, span) in enumerate(zip(layers, spans, strict=True)):
        wanted = layer.weights * span.gain[:, None]
        if i == 0:
            integers, scales = np.rint(wanted * input_scale), np.full(samples.shape[1], input_scale)
        else:
            integers, scales = _round_weights(wanted, inputs[i], np.ptp(curves[i - 1], axis=1))
            tables.append(curves[i - 1] / scales[:, None])
        # The bias takes up the mean of the rounding's error.
        target = (sums[i].mean(0) - span.centre) * span.gain + (0.25 if layer.activation else 0)
        biases.append(target - integers @ (inputs[i].mean(0) / scales))
        weights.append(integers.astype(np.int64))
    names = [layer.name for layer in layers]
    encoded = list(map(TorusLayer, names, weights, biases, [*tables, None]))
    return TorusNetwork(input_scale, encoded, spans[-1])


def _calibrate(layers: list[Layer], values: Array) -> tuple[list[Array], list[Array]]:
    """Each layer's inputs and sums, [samples, width]."""
    inputs, sums = [], []
    for layer in layers:
        inputs.append(values)
        sums.append(values @ layer.weights.T + layer.bias)
        if not np.isfinite(sums[-1]).all() or not np.ptp(sums[-1], axis=0).any():
            raise InputError(
                f"layer '{layer.name}' is constant or not finite over the calibration samples, so "
                "its range is unknown; calibrate on some hundreds of typical inputs"
            )
        if layer.activation:
            values = layer.activation(sums[-1])
    return inputs, sums


def _span(sums: Array, turns: float) -> Span:
    extra, spread = _EXTRA_SPAN * np.ptp(sums, axis=0), _LEAST_DEVIATIONS * sums.std(0)
    low = np.minimum(sums.min(0) - extra, sums.mean(0) - spread)
    high = np.maximum(sums.max(0) + extra, sums.mean(0) + spread)
    return Span((low + high) / 2, turns / np.maximum(high - low, 1e-3 * (high - low).max()))


def _tabulate(layer: Layer, span: Span) -> Array:
    """The real activations at a table's positions, [outputs, N]."""
    assert layer.activation
    turns = np.arange(POLYNOMIAL_SIZE)[:, None] / (2 * POLYNOMIAL_SIZE) - 0.25
    curves = layer.activation(span.centre + turns / span.gain).T
    if not np.isfinite(curves).all():
        raise InputError(
            f"node '{layer.activation.end.name}' is not finite near the calibrated range, which "
            "noise can reach; use an activation that is defined everywhere"
        )
    return curves


def _round_weights(wanted: Array, activations: Array, reach: Array) -> tuple[Array, Array]:
    """Integer weights, and each activation's real units a turn.

    Columns are rounded in turn, and those still to come make up for the error as far as the
    activations are correlated (Frantar et al., GPTQ). `reach` is the range of each table, which
    keeps a neuron that was silent in calibration from being ignored.
    """
    centred = activations - activations.mean(0)
    covariance = centred.T @ centred / len(centred)
    covariance += np.diag(0.02 * covariance.diagonal() + 1e-4 * reach**2 + 1e-30)
    factor = np.linalg.cholesky(np.linalg.inv(covariance)).T
    wanted, integers, scales = wanted.copy(), np.zeros_like(wanted), np.ones(len(factor))
    for i, row in enumerate(factor):
        column = wanted[:, i]
        trials = _TOP_WEIGHTS[:, None] / max(abs(column).max(), 1e-30)
        rounded = np.rint(column * trials)
        errors = (column - rounded / trials) / row[i]
        best = np.argmin((errors**2 + (OUTPUT_NOISE * rounded) ** 2).sum(1))
        integers[:, i], scales[i] = rounded[best], trials[best, 0]
        wanted[:, i + 1 :] -= np.outer(errors[best], row[i + 1 :])
    return integers, scales
