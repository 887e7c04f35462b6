"""Predicts what the encrypted network gives, from its plaintexts and the modelled noise."""

from collections.abc import Iterator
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
    refined: Array  # whether each sample got the fine digit


def simulate(network: TorusNetwork, samples: Array) -> Simulation:
    random, margins, refinement = np.random.default_rng(0), [], network.refinement
    refined = np.full(len(samples), refinement is not None)
    for i, sums in enumerate(layer_sums(network, samples, random)):
        margins.append(0.5 - abs(sums).max(0) / network.layers[i].room)
        if refinement and i < len(refinement.guards):
            refined &= ~_look_up(refinement.guards[i], sums, network.params).any(0)
    span = network.layers[-1].span
    outputs = span.centre + (sums - np.rint(sums)).T * span.width
    if refinement:
        phases = np.array(
            [[*layer_sums(copy, samples, random)][-1].T for copy in refinement.copies]
        )
        excess = phases - (outputs - span.centre) / refinement.period
        outputs += refined[:, None] * (excess - np.rint(excess)).mean(0) * refinement.period
    return Simulation(outputs, np.array(margins), refined)


def layer_sums(
    network: TorusNetwork, samples: Array, random: np.random.Generator
) -> Iterator[Array]:
    """Each layer's sums as a bootstrap sees them, [neurons, samples]."""
    params, box = network.params, network.box
    sources = [random.normal((samples - box.offset) / box.scale, INPUT_NOISE).T]
    for layer in network.layers:
        sums = weighted_sums(layer.terms, sources) + layer.bias[:, None]
        if layer.tables is not None:
            sums = random.normal(sums, params.switching_noise)
            sources.append(random.normal(_look_up(layer.tables, sums, params), params.output_noise))
        yield sums


def _look_up(tables: Array, sums: Array, params: Params) -> Array:
    """The half turn past a table gives its negated values."""
    half, place = np.divmod(table_place(sums, params), params.polynomial_size)
    values: Array = tables[np.arange(len(sums))[:, None] % len(tables), place]
    return np.where(half % 2, -values, values)
