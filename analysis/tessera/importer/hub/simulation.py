"""Runs the integer graph on the held-out texts, one stage at a time, with tokens as its samples.

Its matrix products are in float32, whose error is far below that of the rounding which follows.
It measures; only the engine's results are the model's.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tessera.arrays import Array
from tessera.importer.floats.graph import ordered
from tessera.importer.hub.causal import attend
from tessera.importer.hub.texts import places_of
from tessera.importer.hub.threads import by_rows
from tessera.importer.quantise.integer import Tensor, UnrepresentableError
from tessera.importer.quantise.simulate import evaluate

_MATRIX_ELEMENTS = 1 << 26  # converted at a time
_STORED = ("weight", "constant")


class Simulation:
    def __init__(self, tokens: Tensor, sequences: Sequence[Array]) -> None:
        self._sequences, self._places = sequences, places_of(sequences)
        self._last, self._value = tokens, np.concatenate(sequences)

    def stage(self, result: Tensor) -> list[Tensor]:
        """The tensors between the last stage's result and `result`, operands first."""
        return ordered([result], skip=lambda tensor: tensor is self._last)

    def advance(self, result: Tensor, weights: Mapping[Tensor, Array]) -> Array:
        tensors = self.stage(result)
        last_use = {operand: tensor for tensor in tensors for operand in tensor.inputs}
        live = {self._last: self._value}
        for tensor in tensors:
            if tensor.op in _STORED:
                live[tensor] = weights.get(tensor, tensor.values)[None]
                continue
            live[tensor] = self._evaluate(tensor, [live[x] for x in tensor.inputs])
            for operand in tensor.inputs:
                if last_use[operand] is tensor:
                    live.pop(operand, None)
        self._last, self._value = result, live[result]
        return self._value

    def _evaluate(self, tensor: Tensor, operands: Sequence[Array]) -> Array:
        if tensor.op == "place":
            return np.asarray(operands[0][0][self._places], np.float64)
        if tensor.op == "attention":
            return self._attention(tensor, *operands, **tensor.attrs)
        if tensor.op == "linear":
            return linear(tensor, operands[0], *(stored[0] for stored in operands[1:]))
        varies = [x.op not in _STORED for x in tensor.inputs]

        def rows(block: slice) -> Array:
            parts = [x[block] if v else x for x, v in zip(operands, varies, strict=True)]
            return evaluate(tensor, parts)

        return by_rows((len(self._places), *tensor.shape), np.float64, rows)

    def _attention(self, tensor: Tensor, *operands: Array, **attrs: Any) -> Array:
        q, k, v, table = operands
        entries = np.append(table[0], 0).astype(np.float64)

        def weigh(scores: Array) -> Array:
            steps = np.floor(scores * 2.0 ** -attrs["shift"])
            gaps = (steps.max(-1, keepdims=True) - steps).astype(np.int64)
            if gaps.max() >> attrs["bits"]:
                raise UnrepresentableError(tensor.origin, "overflows its table")
            weights: Array = entries.take(gaps, mode="clip")
            return weights

        result: Array = np.floor(attend(q, k, v, self._sequences, weigh)[0] + 0.5)
        return result


def linear(tensor: Tensor, x: Array, matrix: Array, *bias: Array) -> Array:
    x, step = x.astype(np.float32), max(_MATRIX_ELEMENTS // matrix.shape[1], 1)
    result = np.empty((len(x), len(matrix)), np.float32)
    for start in range(0, len(matrix), step):
        rows = matrix[start : start + step]
        result[:, start : start + step] = x @ by_rows(rows.shape, np.float32, rows.__getitem__).T
    for operand, values in zip(tensor.inputs[2:], bias, strict=True):
        result += values * 2.0 ** (tensor.scale - operand.scale)
    return result
