"""Rounds the weights on one layer's activations to integers, and chooses the activations' scales.

Large integers round well but amplify the bootstraps' noise, so each channel gets the scale that
balances the two. Taps are rounded in turn, and those still to come make up for the error as far as
the activations are correlated (Frantar et al., GPTQ).
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tessera.arrays import Array
from tessera.tfhe.forms import Matrix, with_values

# What the largest weight on a channel may become. Under a half, the channel is dropped.
_TOP_WEIGHTS = np.geomspace(0.4, 4096, 256)
# Bounds on the covariance of a window: its side, and the observations that it is taken from.
_MOST_TAPS = 1024
_MOST_OBSERVATIONS = 8192


@dataclass
class _Block:
    """The distinct kernels of all the rows that read one shape of window. A dense layer has one
    window; a padded convolution has one inside, and one for each edge and corner."""

    weights: Array  # [kernels, taps], with the taps in the order of their channels
    uses: Array  # the rows that have each kernel
    channels: Array  # of each tap
    factor: Array  # the upper Cholesky factor of the inverse of the taps' covariance
    results: Array  # the matrix's values, of which results[slots] are weights[kernels]
    slots: Array
    kernels: Array


def round_weights(
    wanted: list[Matrix], activations: Array, reach: Array, noise: float
) -> tuple[list[Matrix], Array]:
    """The integer matrices, and each channel's real units a turn.

    `wanted` has the matrix of each layer that reads these activations, [neurons, samples], in turns
    a real unit. `reach` is the range of each channel's table, which keeps a neuron that was silent
    in calibration from being ignored.
    """
    centred = activations - activations.mean(1, keepdims=True)
    results = [with_values(matrix, matrix.data.copy()) for matrix in wanted]
    blocks = [block for matrix in results for block in _blocks(matrix, centred, reach)]
    readers = defaultdict(list)
    for block in blocks:
        for channel in np.unique(block.channels):
            readers[channel].append((block, np.flatnonzero(block.channels == channel)))
    scales = np.ones(len(reach))
    for channel in sorted(readers):
        scales[channel] = _best_scale(readers[channel], noise)
        for block, taps in readers[channel]:
            _round_taps(block, taps, float(scales[channel]))
    for block in blocks:
        block.results[block.slots] = block.weights[block.kernels]
    return results, scales


def _blocks(matrix: Matrix, centred: Array, reach: Array) -> Iterator[_Block]:
    windows = defaultdict(list)
    for start, end in zip(matrix.indptr[:-1], matrix.indptr[1:], strict=True):
        if start < end:
            columns = matrix.indices[start:end]
            windows[(columns - columns[0] + columns[0] % len(reach)).tobytes()].append(start)
    for window, starts in windows.items():
        channels = np.frombuffer(window, matrix.indices.dtype) % len(reach)
        order = np.argsort(channels, kind="stable")
        for taps in np.array_split(order, -(-len(order) // _MOST_TAPS)):
            slots = np.add.outer(np.array(starts), taps)
            weights = matrix.data[slots]
            firsts, kernels = distinct_rows(weights.astype(np.float32))
            _, places = np.unique(matrix.indices[slots[:, 0]], return_index=True)
            factor = _factor(centred, matrix.indices[slots[places]], reach[channels[taps]])
            uses = np.bincount(kernels)
            yield _Block(weights[firsts], uses, channels[taps], factor, matrix.data, slots, kernels)


def distinct_rows(rows: Array) -> tuple[Array, Array]:
    """Where each distinct row first occurs, and which of those each row is."""
    numbers: dict[bytes, int] = {}
    which = np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in rows])
    return np.unique(which, return_index=True)[1], which


def _factor(centred: Array, columns: Array, reach: Array) -> Array:
    """`columns` is [places of the window, taps]."""
    count = len(columns) * centred.shape[1]
    chosen = np.random.default_rng(0).permutation(count)[:_MOST_OBSERVATIONS]
    place, sample = np.divmod(np.sort(chosen), centred.shape[1])
    seen = centred[columns[place], sample[:, None]].astype(np.float64)
    covariance = seen.T @ seen / len(seen)
    # With few observations a tap, correlations are chance, and making up for errors would overfit.
    damping = 0.02 + 0.1 * len(reach) / len(seen)
    covariance += np.diag(damping * covariance.diagonal() + 1e-4 * reach**2 + 1e-30)
    return np.linalg.cholesky(np.linalg.inv(covariance)).T


def _best_scale(readers: list[tuple[_Block, Array]], noise: float) -> float:
    """The one that adds the least variance to all the sums together."""
    peak = max(abs(block.weights[:, taps]).max() for block, taps in readers)
    trials, costs = _TOP_WEIGHTS / max(peak, 1e-20), np.zeros(len(_TOP_WEIGHTS))
    for block, taps in readers:
        for tap in taps:
            exact = np.outer(trials, block.weights[:, tap])
            rounded = np.rint(exact)
            errors = (exact - rounded) / (trials[:, None] * block.factor[tap, tap])
            costs += (errors**2 + (noise * rounded) ** 2) @ block.uses
    return float(trials[costs.argmin()])


def _round_taps(block: _Block, taps: Array, scale: float) -> None:
    for tap in taps:
        rounded, row = np.rint(block.weights[:, tap] * scale), block.factor[tap]
        errors = (block.weights[:, tap] - rounded / scale) / row[tap]
        block.weights[:, tap + 1 :] -= np.outer(errors, row[tap + 1 :])
        block.weights[:, tap] = rounded
