"""Compares the integer model's predictions with those of float32."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tessera.arrays import Array
from tessera.importer.hub.texts import count_tokens
from tessera.importer.hub.threads import for_blocks, runs

_TOKENS_AT_A_TIME = 512


@dataclass(frozen=True)
class Accuracy:
    perplexity: float
    float32_perplexity: float
    divergence: float  # Kullback-Leibler, from float32's next token, in nats per token
    same_top_token: float


def compare(
    sequences: Sequence[Array], found: Callable[[slice], Array], expected: Callable[[slice], Array]
) -> Accuracy:
    """The functions give the logits of a run of the tokens, which lie end to end."""
    following = np.concatenate([np.append(sequence[1:], -1) for sequence in sequences])
    sums = np.zeros(4)
    for run in runs(len(following), _TOKENS_AT_A_TIME):
        sums += _sums(found(run), expected(run), following[run])
    tokens = count_tokens(sequences)
    losses = np.minimum(sums[:2] / (tokens - len(sequences)), 700)
    divergence, same = (sums[2:] / tokens).tolist()
    return Accuracy(math.exp(losses[0]), math.exp(losses[1]), max(divergence, 0), same)


def _sums(found: Array, expected: Array, following: Array) -> Array:
    def sums(block: slice) -> list[float]:
        ours, theirs = _log_softmax(found[block]), _log_softmax(expected[block])
        rows = np.flatnonzero(following[block] >= 0)
        losses = [-logs[rows, following[block][rows]].sum() for logs in (ours, theirs)]
        divergence = (np.exp(theirs) * (theirs - ours)).sum()
        return [*losses, divergence, (ours.argmax(1) == theirs.argmax(1)).sum()]

    result: Array = np.sum(for_blocks(found.shape, sums), axis=0)
    return result


def _log_softmax(logits: Array) -> Array:
    shifted = logits.astype(np.float64) - logits.max(1, keepdims=True)
    result: Array = shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
    return result
