"""The inputs that a network takes, and how they are encoded. Clients are told both, so all ends and
scales are rounded coarsely, and give no calibration value away."""

from dataclasses import dataclass

import numpy as np

from tessera.arrays import Array
from tessera.tfhe.layers import Layer

# The greatest input, in turns: 19 bits over a fresh ciphertext's noise, and so small that the first
# layer's weights round to some 24 bits.
INPUT_PEAK = 2.0**-27

# An end moves out by this much of its distance from the median, unless this share of the values lie
# on it, which shows a natural limit.
_WIDENING = 0.5
_PILE = 0.05
# Columns share their ends if that widens the first layer's sums by no more than this factor.
_MOST_SHARING_COST = 2


@dataclass(frozen=True)
class Box:
    """The ends of each input column."""

    low: Array
    high: Array

    @property
    def offset(self) -> Array:
        return np.asarray((self.low + self.high) / 2)

    @property
    def scale(self) -> Array:
        """Real units a turn."""
        return _power_of_two((self.high - self.low) / 2) / INPUT_PEAK

    @property
    def limit(self) -> float | None:
        """The one bound on all magnitudes, if the box is no more than that."""
        bound = float(self.high[0])
        return bound if np.all((self.high == bound) & (self.low == -bound)) else None

    def holds(self, samples: Array) -> Array:
        return np.asarray(((samples >= self.low) & (samples <= self.high)).all(1))


def input_boxes(layers: list[Layer], samples: Array) -> tuple[Box, Box]:
    """A close box, for ranges that are to hold all of it, and a loose one for calibrated ranges.

    Pixels are alike, and one that was dark in every sample may well be bright in the next. Columns
    in different units are not, and the weights show which case this is.
    """
    own = Box(*_ends(samples))
    shared = Box(*(np.repeat(end, samples.shape[1]) for end in _ends(samples.reshape(-1, 1))))
    influence = sum(abs(layer.terms[0]).sum(0) for layer in layers if 0 in layer.terms)
    own_width, shared_width = (np.dot(influence, box.high - box.low) for box in (own, shared))
    if shared_width > _MOST_SHARING_COST * own_width:
        return own, own
    limit = np.full(samples.shape[1], 2 * _power_of_two(abs(samples).max()))
    return shared, Box(-limit, limit)


def _ends(samples: Array) -> tuple[Array, Array]:
    low, high = samples.min(0), samples.max(0)
    middle, constant = np.median(samples, axis=0), low == high
    width = np.where(constant, 2 * np.maximum(abs(low), 1), high - low)
    pile = max(_PILE, 4 / len(samples))
    below, above = (
        np.select([constant, (samples == end).mean(0) >= pile], [width, 0], abs(end - middle))
        for end in (low, high)
    )
    step = _power_of_two(width) / 8
    return (
        np.floor((low - _WIDENING * below) / step) * step,
        np.ceil((high + _WIDENING * above) / step) * step,
    )


def _power_of_two(at_least: Array) -> Array:
    return np.asarray(2.0 ** np.ceil(np.log2(at_least)))
