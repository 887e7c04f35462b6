"""Interval arithmetic: what the sums can reach, from any input in the box."""

import numpy as np

from tessera.arrays import Array
from tessera.tfhe.box import Box
from tessera.tfhe.forms import Matrix, weighted_sums
from tessera.tfhe.layers import Layer
from tessera.tfhe.network import Span, TorusNetwork, table_place

# Gaussian noise goes past this many standard deviations with a probability under 2^-128, even if
# it is 2% greater than modelled.
_DEVIATIONS = 13.5
_GUESS_POINTS = 512


def float_reach(layers: list[Layer], box: Box) -> list[Span]:
    """Of the float model. It is a first guess, which leaves out rounding and noise."""
    sources, spans = [Span(box.low, box.high)], []
    for layer in layers:
        sums = _interval(layer.terms, layer.bias, sources)
        spans.append(_by_channel(sums, layer.channels))
        if layer.activation:
            curves = layer.activation(np.linspace(*spans[-1], _GUESS_POINTS)).T
            places = (np.reshape(sums, (2, -1, layer.channels)) - spans[-1].low) / np.maximum(
                spans[-1].width, np.finfo(float).tiny
            )
            sources.append(_extremes(curves, np.rint(places * (_GUESS_POINTS - 1)).astype(int)))
    return spans


def reach(network: TorusNetwork) -> list[Span]:
    """Of the network as it runs, with its integer weights, its tables and its noise. Each layer's
    bounds hold if no earlier layer goes past its span, so nothing wraps if all lie within theirs.
    """
    box, params = network.box, network.params
    sources, spans = [Span(*((end - box.offset) / box.scale for end in (box.low, box.high)))], []
    for layer in network.layers:
        sums = _interval(layer.terms, layer.bias, sources)
        # The last entry of a table lies one step short of the span's end.
        slack = _DEVIATIONS * layer.noise(params) + 0.5 / params.polynomial_size
        sums = Span(sums.low - slack, sums.high + slack)
        channels, unit = len(layer.span.low), layer.span.width / layer.room
        spans.append(Span(*(layer.span.centre + x * unit for x in _by_channel(sums, channels))))
        if layer.tables is not None:
            places = table_place(np.reshape(sums, (2, -1, channels)), params)
            sources.append(_extremes(layer.tables, places.clip(0, params.polynomial_size - 1)))
    return spans


def cannot_wrap(network: TorusNetwork) -> bool:
    return all(
        np.all((reached.low >= layer.span.low) & (reached.high <= layer.span.high))
        for layer, reached in zip(network.layers, reach(network), strict=True)
    )


def _interval(terms: dict[int, Matrix], bias: Array, sources: list[Span]) -> Span:
    centre = weighted_sums(terms, [source.centre for source in sources]) + bias
    sizes = {source: abs(term) for source, term in terms.items()}
    radius = weighted_sums(sizes, [source.width for source in sources]) / 2
    return Span(centre - radius, centre + radius)


def _by_channel(sums: Span, channels: int) -> Span:
    return Span(sums.low.reshape(-1, channels).min(0), sums.high.reshape(-1, channels).max(0))


def _extremes(tables: Array, places: Array) -> Span:
    """The least and the greatest entry between each neuron's two places, [2, place, channel]."""
    first, last = places + np.arange(len(tables)) * tables.shape[1]
    cuts, entries = np.stack([first, last + 1], -1).ravel(), np.append(tables, 0)
    return Span(*(extreme.reduceat(entries, cuts)[::2] for extreme in (np.minimum, np.maximum)))
