"""Predicts what the encrypted network gives, from its plaintexts and the modelled noise."""

from dataclasses import dataclass

import numpy as np

from tessera.arrays import Array
from tessera.tfhe.forms import weighted_sums
from tessera.tfhe.network import TorusNetwork, table_place
from tessera.tfhe.params import INPUT_NOISE, Params


@dataclass(frozen=True)
class Simulation:
    outputs: Array  # [samples, outputs]
    # [layers, samples]: the fraction of the span that is left beyond the most extreme sum. It is
    # negative where a sum wrapped round.
    margins: Array


def simulate(network: TorusNetwork, samples: Array) -> Simulation:
    random, params, box = np.random.default_rng(0), network.params, network.box
    sources, margins = [random.normal((samples - box.offset) / box.scale, INPUT_NOISE).T], []
    for layer in network.layers:
        sums = weighted_sums(layer.terms, sources) + layer.bias[:, None]
        if layer.tables is not None:
            sums = random.normal(sums, params.switching_noise)
            sources.append(random.normal(_look_up(layer.tables, sums, params), params.output_noise))
        margins.append(0.5 - abs(sums).max(0) / layer.room)
    span = network.layers[-1].span
    return Simulation(span.centre + (sums - np.rint(sums)).T * span.width, np.array(margins))


def _look_up(tables: Array, sums: Array, params: Params) -> Array:
    """The half turn past a table gives its negated values."""
    half, place = np.divmod(table_place(sums, params), params.polynomial_size)
    values: Array = tables[np.arange(len(sums))[:, None] % len(tables), place]
    return np.where(half % 2, -values, values)
