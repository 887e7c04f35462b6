"""Causal attention over sequences that lie end to end."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from tessera.arrays import Array
from tessera.importer.hub.threads import for_blocks

_TILE = 256


def attend(q: Array, k: Array, v: Array, sequences: Sequence[Array]) -> tuple[Array, Array]:
    """The weighted means of `v`, [tokens, heads * width], and each token's spread of scores."""
    tokens, heads, _ = q.shape
    means, spreads = np.empty((tokens, heads, v.shape[2]), q.dtype), np.empty(tokens)
    first = 0
    for sequence in sequences:
        for start in range(first, first + len(sequence), _TILE):
            stop = min(start + _TILE, first + len(sequence))
            tile = _attend_tile(q[start:stop], k[first:stop], v[first:stop])
            means[start:stop], spreads[start:stop] = tile
        first += len(sequence)
    return means.reshape(tokens, -1), spreads


def _attend_tile(q: Array, k: Array, v: Array) -> tuple[Array, Array]:
    """The queries are those of the last keys."""
    (count, heads, width), (keys, key_heads, _) = q.shape, k.shape
    scores = q.swapaxes(0, 1).reshape(key_heads, -1, width) @ k.transpose(1, 2, 0)
    by_head = scores.reshape(heads, count, keys)
    found = for_blocks(by_head.shape, partial(_weigh_in_place, by_head))
    totals, spreads = map(np.concatenate, zip(*found, strict=True))
    means = (scores @ v.swapaxes(0, 1)).reshape(heads, count, -1) / totals
    return means.swapaxes(0, 1), spreads.max(0)


def _weigh_in_place(scores: Array, heads: slice) -> tuple[Array, Array]:
    scores, count = scores[heads], scores.shape[1]
    diagonal, future = scores[..., -count:], ~np.tri(count, dtype=bool)
    # Every query sees the first key, so its score changes neither a row's maximum nor its minimum.
    np.copyto(diagonal, scores[..., :1].copy(), where=future)
    spreads = np.ptp(scores, axis=-1)
    # The floor keeps out subnormal numbers, which slow a matrix product down many times.
    scores[...] = np.exp(np.maximum(scores - scores.max(-1, keepdims=True), -50))
    np.copyto(diagonal, 0, where=future)
    return scores.sum(-1, keepdims=True), spreads
