"""A network on the torus, whose values are in turns and wrap round at 1."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tessera.arrays import Array
from tessera.tfhe.box import Box
from tessera.tfhe.forms import Matrix
from tessera.tfhe.params import INPUT_NOISE, Params

# Of the half turn that a bootstrap can tell apart.
TABLE_MIDDLE = 0.25
# What a guard gives for a sum that is not typical, and how many guards one ciphertext adds up. Half
# a step, where src/tfhe/outputs.c draws the line, is 19 standard deviations of their noise.
GUARD_STEP = 1 / 64
GUARDS_PER_ALARM = 32


class Span(NamedTuple):
    """The real values that each channel's sums have room for."""

    low: Array
    high: Array

    @property
    def centre(self) -> Array:
        return np.asarray((self.low + self.high) / 2)

    @property
    def width(self) -> Array:
        return np.asarray(self.high - self.low)


@dataclass(frozen=True)
class TorusLayer:
    name: str
    terms: dict[int, Matrix]  # whole numbers
    bias: Array  # puts the middle of the span at zero
    tables: Array | None  # [channels, N]
    span: Span

    @property
    def room(self) -> float:
        return room_for_sums(activated=self.tables is not None)

    def noise(self, params: Params) -> Array:
        """The standard deviation of each sum, when it is looked up or decrypted."""
        variance = sum(
            term.power(2).sum(1) * (params.output_noise if source else INPUT_NOISE) ** 2
            for source, term in self.terms.items()
        )
        switching = 0 if self.tables is None else params.switching_noise
        return np.asarray(np.sqrt(variance + switching**2))


@dataclass(frozen=True)
class Refinement:
    """See refine.py."""

    copies: list["TorusNetwork"]  # whose outputs are the fine digits
    guards: list[Array]  # a second set of tables for each coarse layer but the last
    period: Array  # of each output's fine digit


@dataclass(frozen=True)
class TorusNetwork:
    params: Params
    box: Box
    layers: list[TorusLayer]
    refinement: Refinement | None = None

    @property
    def bootstraps(self) -> int:
        passes = 2 + len(self.refinement.copies) if self.refinement else 1
        return passes * sum(len(layer.bias) for layer in self.layers[:-1])


def room_for_sums(*, activated: bool) -> float:
    """The turns that a span fills."""
    return 0.5 if activated else 1


def table_place(sums: Array, params: Params) -> Array:
    """From 0 to N - 1, unless the sum has left its span."""
    return np.rint(2 * params.polynomial_size * (sums + TABLE_MIDDLE)).astype(np.int64)
