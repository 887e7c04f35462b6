"""Has the engine run a decoder on the held-out texts, with one layer in memory at a time.

A stage is a model of its own. Its tokens are the numbers of the texts' tokens, and its embedding is
what the stage before gave for them.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise

import numpy as np

from tessera.arrays import Array
from tessera.importer.floats.graph import ordered
from tessera.importer.quantise import engine
from tessera.importer.quantise.integer import Builder, Format, IntegerModel, Output, Tensor


class Stages:
    def __init__(self, tokens: Tensor, sequences: Sequence[Array]) -> None:
        self._ends = np.cumsum([len(sequence) for sequence in sequences])
        self._tokens = self._last = tokens
        self._value = np.concatenate(sequences)  # of the last stage's result, by token

    def stage(self, result: Tensor) -> list[Tensor]:
        """The tensors between the last stage's result and `result`, operands first."""
        return ordered([result], skip=lambda tensor: tensor is self._last)

    def advance(self, result: Tensor, weights: Mapping[Tensor, Array]) -> Array:
        with self.loaded(result, weights) as stage:
            found = self.outputs(stage, slice(None))
        self._last, self._value = result, np.ldexp(found, result.scale).astype(np.int64)
        return self._value

    @contextmanager
    def loaded(self, result: Tensor, weights: Mapping[Tensor, Array]) -> Iterator[engine.Loaded]:
        tokens, embedded = self._entrance()
        copies = {self._last: embedded}
        for x in self.stage(result):
            operands = tuple(copies[operand] for operand in x.inputs)
            attrs = {key: value for key, value in x.attrs.items() if key != "trainable"}
            copies[x] = replace(x, inputs=operands, attrs=attrs, values=weights.get(x, x.values))
        model = IntegerModel({"tokens": tokens}, {"result": Output(copies[result], {})})
        with engine.loaded(model) as stage:
            yield stage

    def outputs(self, stage: engine.Loaded, run: slice) -> Array:
        """As real numbers. Only a stage without attention can begin in the middle of a text."""
        first, end, _ = run.indices(len(self._value))
        ids = self._value if self._last is self._tokens else np.arange(len(self._value))
        edges = [first, *(edge for edge in self._ends if first < edge < end), end]
        lines = (json.dumps({"prompt_tokens": ids[a:b].tolist()}) for a, b in pairwise(edges))
        return stage.outputs_of_requests("\n".join(lines))["result"]

    def _entrance(self) -> tuple[Tensor, Tensor]:
        if self._last is self._tokens:
            return self._tokens, self._tokens
        builder, count, shape = Builder(), len(self._value), self._value.shape
        builder.origin = "stream"
        attrs = self._tokens.attrs | {"vocabulary": count}
        tokens = replace(self._tokens, attrs=attrs, high=count - 1)
        form = Format(self._last.scale, self._last.bits)
        table = builder.checked("weight", (), shape, form, shape=shape)
        table.values = self._value
        return tokens, builder.lookup(table, tokens)
