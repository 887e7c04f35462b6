"""Measures a language model's gradients on some of its calibration text."""

from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np

from tessera import progress
from tessera.importer.gradients.measure import Measured, Trial
from tessera.importer.gradients.reals import exponentials
from tessera.importer.hub.architecture import Architecture
from tessera.importer.hub.texts import Texts, places_of, split
from tessera.importer.quantise.integer import IntegerModel, Tensor

# A trial holds every layer's activations at once, so a larger model gets fewer tokens.
_MOST_TOKENS, _LEAST_TOKENS, _MOST_KEPT = 512, 128, 1 << 29
_PROBES = 8  # the last ones, which have special tokens in unusual places


def measure_gradients(
    graph: IntegerModel, model: Architecture, texts: Texts, stored: Callable[[Tensor], Any]
) -> Measured:
    """The loss covers every token, which makes the gradients no smaller than an answer's."""
    kept_per_token = model.layers * (4 * model.hidden + 8 * model.width) + 3 * model.vocabulary
    most = min(max(_MOST_KEPT // kept_per_token, _LEAST_TOKENS), _MOST_TOKENS)
    chosen = [*split(texts.calibration, most)[0], *texts.probes[-_PROBES:]]
    sequences = [sequence for sequence in chosen if len(sequence) > 1] or [np.zeros(2, np.int64)]
    given = [sequence[:-1] for sequence in sequences]
    steps, total = count(), 2 * len(graph.tensors())

    def step() -> None:
        progress.report("measuring gradients", next(steps), total)

    trial = Trial(graph, stored, np.float32, places_of(given), step)
    logits = trial.forward({graph.inputs["tokens"]: np.concatenate(given).astype(np.float32)})
    gradient = exponentials(logits, -1)
    gradient /= gradient.sum(-1, keepdims=True)
    gradient[np.arange(len(logits)), np.concatenate([s[1:] for s in sequences])] -= 1
    return trial.backward(gradient)
