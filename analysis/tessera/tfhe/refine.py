"""Adds a fine digit to the outputs of a network that cannot wrap.

Ranges that hold the worst case are several times wider than typical samples need, and noise grows
with them. So further copies of the network run on typical ranges. Each gives the outputs modulo a
short period, of which the coarse outputs tell the multiple, and the client takes their mean. Those
copies can wrap. A guard beside each coarse neuron therefore says whether its sum was typical, and
unless all were, the client keeps the coarse outputs.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from tessera.arrays import Array
from tessera.errors import InputError
from tessera.tfhe.encode import Calibration, encode, widened
from tessera.tfhe.forms import Matrix, weighted_sums
from tessera.tfhe.layers import MOST_LAYERS, MOST_WIDTH
from tessera.tfhe.network import (
    GUARD_STEP,
    GUARDS_PER_ALARM,
    Refinement,
    Span,
    TorusLayer,
    TorusNetwork,
)
from tessera.tfhe.simulate import layer_sums

# More of it leaves fewer samples with their coarse outputs, and adds noise to the others.
_HEADROOM = 1.15
# In multiples of the coarse network's error: from a guard's limit to the end of the range that it
# guards, and the fine digit's period.
_GUARD_GAP = 6
_PERIOD = 40
# Bootstrapping one ciphertext twice gives the same error twice. Copies whose ranges differ have
# other weights, and so independent masks and errors.
_WIDER_PER_COPY = 0.02
_ERROR_SAMPLES = 256


def refine(coarse: TorusNetwork, seen: Calibration, copies: int) -> TorusNetwork:
    """`seen` is what `coarse` was made from."""
    depth = (copies + 2) * (len(coarse.layers) - 1) + 1
    alarms = -(-coarse.bootstraps // GUARDS_PER_ALARM) + len(coarse.layers)
    if depth > MOST_LAYERS or (copies + 1) * len(coarse.layers[-1].bias) + alarms > MOST_WIDTH:
        raise InputError(
            f"--refine {copies} makes it too large: the limits are {MOST_LAYERS} layers, and "
            f"{MOST_WIDTH} ciphertexts in an output"
        )
    *errors, output_error = _coarse_errors(coarse, seen)
    period = _PERIOD * output_error
    centre = coarse.layers[-1].span.centre
    digit = Span(centre - period / 2, centre + period / 2)
    spans, guards = [], []
    for i, error in enumerate(errors):
        gap, typical = _GUARD_GAP * error, widened(seen.ranges[i], _HEADROOM)
        span = covered = Span(typical.low - gap, typical.high + gap)
        if seen.layers[i].is_bend:
            # A table goes on negated, which turns z on [0, r] into |z| on [-r, r] at no cost.
            radius = np.maximum(-span.low, span.high)
            span, covered = Span(0 * radius, radius), Span(-radius, radius)
        spans.append(span)
        guards.append(_guard(coarse.layers[i], Span(covered.low + gap, covered.high - gap)))
    networks = []
    for copy in range(copies):
        wider = [_stretched(span, copy * _WIDER_PER_COPY) for span in spans]
        networks.append(encode(seen, coarse.box, coarse.params, [*wider, digit], seamless=True))
    return replace(coarse, refinement=Refinement(networks, guards, period))


def side_by_side(network: TorusNetwork) -> list[TorusLayer]:
    """One list of layers for the engine. The last has the coarse outputs, then each copy's fine
    digits, and then the alarms, each of which is a sum of guards."""
    if not (refinement := network.refinement):
        return network.layers
    *layers, coarse = network.layers
    depth, width = len(layers), len(coarse.bias)
    # Each block of the last layer: its source, its first row, and its weights.
    blocks = [(source, 0, term) for source, term in coarse.terms.items()]
    rows = width
    for copy in refinement.copies:
        moved = [0, *range(len(layers) + 1, len(layers) + 1 + depth)]
        for layer in copy.layers[:-1]:
            layers.append(replace(layer, terms={moved[s]: x for s, x in layer.terms.items()}))
        blocks += [(moved[s], rows, term) for s, term in copy.layers[-1].terms.items()]
        rows += width
    for layer, tables in zip(network.layers, refinement.guards, strict=False):
        layers.append(replace(layer, tables=tables))
        guards = np.arange(len(layer.bias))
        alarms = sparse.csr_array((np.ones(len(guards)), (guards // GUARDS_PER_ALARM, guards)))
        blocks.append((len(layers), rows, alarms))
        rows += alarms.shape[0]
    terms: dict[int, Matrix] = {}
    for source, first, block in blocks:
        placed = sparse.eye_array(rows, block.shape[0], k=-first, format="csr") @ block
        terms[source] = terms[source] + placed if source in terms else placed
        terms[source].sort_indices()
    biases = np.concatenate([each.layers[-1].bias for each in (network, *refinement.copies)])
    bias = np.pad(biases, (0, rows - len(biases)))
    return [*layers, replace(coarse, terms=terms, bias=bias)]


def _stretched(span: Span, share: float) -> Span:
    """An end at zero stays there."""
    return Span(span.low - share * abs(span.low), span.high + share * abs(span.high))


def _coarse_errors(coarse: TorusNetwork, seen: Calibration) -> list[Array]:
    """The root-mean-square error of each channel's sums, in real units."""
    repeats = np.arange(_ERROR_SAMPLES) % seen.sources[0].shape[1]
    sources = [source[:, repeats] for source in seen.sources]
    runs = layer_sums(coarse, sources[0].T, np.random.default_rng(0))
    errors = []
    for layer, exact, sums in zip(coarse.layers, seen.layers, runs, strict=True):
        shape = (-1, exact.channels)
        found = layer.span.centre + sums.T.reshape(shape) * layer.span.width / layer.room
        wanted = (weighted_sums(exact.terms, sources).T + exact.bias).reshape(shape)
        error = np.sqrt(np.mean((found - wanted) ** 2, axis=0))
        errors.append(np.maximum(error, 1e-6 * layer.span.width))
    return errors


def _guard(layer: TorusLayer, allowed: Span) -> Array:
    assert layer.tables is not None
    sums = np.linspace(*layer.span, layer.tables.shape[1], endpoint=False)
    return np.asarray(GUARD_STEP * ((sums < allowed.low) | (sums > allowed.high)).T)
