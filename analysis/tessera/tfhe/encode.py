"""Puts the layers on the torus.

A channel's sums are scaled so that their span fills the half turn that a bootstrap can tell apart,
and its table holds the activation at every one of the N positions there. A wide span is safe from
wrap-around, and a narrow one loses less to noise.
"""

from dataclasses import dataclass

import numpy as np

from tessera.arrays import Array
from tessera.errors import InputError
from tessera.tfhe.bounds import cannot_wrap, float_reach, reach
from tessera.tfhe.box import Box
from tessera.tfhe.forms import Matrix, weighted_sums, with_values
from tessera.tfhe.layers import Layer
from tessera.tfhe.network import Span, TorusLayer, TorusNetwork, room_for_sums
from tessera.tfhe.params import Params
from tessera.tfhe.rounding import round_weights

# A calibrated range reaches at least this many standard deviations from the mean.
_LEAST_DEVIATIONS = 3.5
# Worst-case spans start this much wider than the float model needs, for noise and rounding.
_FIRST_SLACK = 1.2
_MORE_SLACK = 0.05
_MOST_WIDENINGS = 12


@dataclass(frozen=True)
class Calibration:
    """The float model on the calibration samples."""

    layers: list[Layer]
    sources: list[Array]  # [width, samples]
    means: list[Array]  # of each neuron's sum
    spreads: list[Array]  # the standard deviation of each channel's sums
    ranges: list[Span]


def calibrate(layers: list[Layer], samples: Array) -> Calibration:
    seen = Calibration(layers, [np.ascontiguousarray(samples.T)], [], [], [])
    for layer in layers:
        sums = weighted_sums(layer.terms, seen.sources) + layer.bias[:, None]
        if not np.isfinite(sums).all() or not np.ptp(sums, axis=1).any():
            raise InputError(
                f"layer '{layer.name}' is constant or not finite over the calibration samples, so "
                "its range is unknown; calibrate on some hundreds of typical inputs"
            )
        pooled = sums.T.reshape(-1, layer.channels)
        mean, spread = pooled.mean(0), pooled.std(0)
        low = np.minimum(pooled.min(0), mean - _LEAST_DEVIATIONS * spread)
        high = np.maximum(pooled.max(0), mean + _LEAST_DEVIATIONS * spread)
        seen.means.append(sums.mean(1))
        seen.spreads.append(spread)
        seen.ranges.append(Span(low, high))
        if layer.activation:
            seen.sources.append(layer.activation(pooled).reshape(len(samples), -1).T.copy())
    return seen


def encode_calibrated(seen: Calibration, box: Box, params: Params, headroom: float) -> TorusNetwork:
    return encode(seen, box, params, [widened(span, headroom) for span in seen.ranges])


def encode_for_worst_case(seen: Calibration, box: Box, params: Params) -> TorusNetwork:
    """The rounding depends on the spans, and what the sums can reach depends on the rounding. So
    spans are widened until the network that is made for them is shown to stay within them."""
    spans = [widened(span, _FIRST_SLACK) for span in float_reach(seen.layers, box)]
    for attempt in range(1, _MOST_WIDENINGS + 1):
        for layer, span, spread in zip(seen.layers, spans, seen.spreads, strict=True):
            noise = 2 * params.switching_noise * span.width if layer.activation else 0 * span.width
            if not np.linalg.norm(noise) <= np.linalg.norm(spread):
                raise InputError(
                    f"in the worst case, layer '{layer.name}' needs so wide a range that noise "
                    "would drown its typical values"
                )
        network = encode(seen, box, params, spans)
        if cannot_wrap(network):
            return network
        needed = (widened(span, 1 + attempt * _MORE_SLACK) for span in reach(network))
        spans = [
            Span(np.minimum(old.low, new.low), np.maximum(old.high, new.high))
            for old, new in zip(spans, needed, strict=True)
        ]
    raise InputError("no ranges were found that hold the worst case and its noise")


def widened(span: Span, factor: float) -> Span:
    radius = factor * np.maximum(span.width, 1e-3 * span.width.max()) / 2
    return Span(span.centre - radius, span.centre + radius)


def encode(
    seen: Calibration, box: Box, params: Params, spans: list[Span], *, seamless: bool = False
) -> TorusNetwork:
    """A `seamless` table is shifted so that its end meets its negated start, which follows it."""
    terms: list[dict[int, Matrix]] = []
    biases = []
    for layer, span, mean in zip(seen.layers, spans, seen.means, strict=True):
        gains = np.resize(room_for_sums(activated=bool(layer.activation)) / span.width, len(mean))
        terms.append({source: _scale_rows(term, gains) for source, term in layer.terms.items()})
        biases.append((mean - np.resize(span.centre, len(mean))) * gains)

    tables: list[Array | None] = []
    means = [(seen.sources[0].mean(1) - box.offset) / box.scale]
    for layer_terms in terms:
        if (term := layer_terms.get(0)) is not None:
            layer_terms[0] = with_values(term, np.rint(term.data * box.scale[term.indices]))
    for source, activations in enumerate(seen.sources[1:], 1):
        curves = _tabulate(seen.layers[source - 1], spans[source - 1], params)
        readers = [layer_terms for layer_terms in terms if source in layer_terms]
        wanted = [reader[source] for reader in readers]
        ranges = np.ptp(curves, axis=1)
        rounded, scales = round_weights(wanted, activations, ranges, params.output_noise)
        for reader, integers in zip(readers, rounded, strict=True):
            reader[source] = integers
        shifts = seamless * (curves[:, 0] + curves[:, -1]) / 2
        tables.append((curves - shifts[:, None]) / scales[:, None])
        means.append(((activations.mean(1).reshape(-1, len(scales)) - shifts) / scales).ravel())

    # The bias takes up the mean of the rounding's error.
    biases = [bias - weighted_sums(x, means) for bias, x in zip(biases, terms, strict=True)]
    names = [layer.name for layer in seen.layers]
    layers = map(TorusLayer, names, terms, biases, [*tables, None], spans)
    return TorusNetwork(params, box, list(layers))


def _scale_rows(matrix: Matrix, factors: Array) -> Matrix:
    matrix.sum_duplicates()
    return with_values(matrix, matrix.data * np.repeat(factors, np.diff(matrix.indptr)))


def _tabulate(layer: Layer, span: Span, params: Params) -> Array:
    """The real activations at a table's positions, [channels, N]."""
    assert layer.activation
    curves = layer.activation(np.linspace(*span, params.polynomial_size, endpoint=False)).T
    if not np.isfinite(curves).all():
        raise InputError(
            f"node '{layer.activation.result.name}' is not finite over all of its range, which "
            "noise can reach; use an activation that is defined everywhere"
        )
    return curves
