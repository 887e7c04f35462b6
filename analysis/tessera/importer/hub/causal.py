"""Causal attention over sequences that lie end to end."""

from collections.abc import Sequence

import numpy as np

from tessera.arrays import Array
from tessera.importer.hub.threads import for_each, runs

_TILE = 256


def attend(q: Array, k: Array, v: Array, sequences: Sequence[Array]) -> tuple[Array, Array]:
    """The weighted means of `v`, [tokens, heads * width], and each token's spread of scores."""
    tokens, heads, _ = q.shape
    means = np.empty((tokens, heads, v.shape[2]), q.dtype)
    spreads = np.empty((tokens, heads))

    def attend_tile(task: tuple[int, slice, int]) -> None:
        first, tile, head = task
        keys = slice(first, first + tile.stop), head // (heads // k.shape[1])
        queries = slice(first + tile.start, first + tile.stop), head
        means[queries], spreads[queries] = _attend_head(q[queries], k[keys], v[keys])

    tasks, first = [], 0
    for sequence in sequences:
        tasks += [(first, tile, h) for tile in runs(len(sequence), _TILE) for h in range(heads)]
        first += len(sequence)
    for_each(tasks, attend_tile)
    return means.reshape(tokens, -1), spreads.max(1)


def _attend_head(q: Array, k: Array, v: Array) -> tuple[Array, Array]:
    """The queries are those of the last keys."""
    scores = q @ k.T
    diagonal, future = scores[:, -len(q) :], ~np.tri(len(q), dtype=bool)
    # Every query sees the first key, so its score changes neither a row's maximum nor its minimum.
    np.copyto(diagonal, scores[:, :1].copy(), where=future)
    spreads = np.ptp(scores, axis=1)
    scores -= scores.max(1, keepdims=True)
    # The floor keeps out subnormal numbers, which slow a matrix product down many times.
    np.exp(np.maximum(scores, -50, out=scores), out=scores)
    np.copyto(diagonal, 0, where=future)
    return scores @ v / scores.sum(1, keepdims=True), spreads
