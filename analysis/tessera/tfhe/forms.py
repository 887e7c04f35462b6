"""Tensors as affine functions of what is encrypted, in sparse matrices.

A source is a vector of ciphertexts: source 0 is the input, and source i + 1 is what layer i's
bootstraps give. All that is linear between two bootstraps multiplies out into one matrix a source.
"""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from tessera.arrays import Array
from tessera.errors import InputError

Matrix: TypeAlias = Any  # a scipy.sparse.csr_array
MOST_WEIGHTS = 1 << 27


@dataclass(frozen=True)
class Form:
    """Element i of the flattened tensor is bias[i] + the sum of terms[s][i] @ source s."""

    terms: dict[int, Matrix]
    bias: Array
    # Elements with the same label are one channel at different places. They get the same scale and
    # table, which keeps a convolution's weights the same at every place.
    channels: Array

    def mapped(self, matrix: Matrix, channels: Array) -> "Form":
        for term in self.terms.values():
            products = np.diff(term.indptr)[matrix.indices].sum(dtype=np.int64)
            require_room(min(int(products), matrix.shape[0] * term.shape[1]))
        terms = {source: matrix @ term for source, term in self.terms.items()}
        return Form(terms, matrix @ self.bias, channels)

    def taken(self, index: Array) -> "Form":
        """An index of -1 gives a zero."""
        index = index.ravel()
        matrix = gather_matrix(index[:, None], np.ones(1), len(self.bias))
        return self.mapped(matrix, self.channels[index])

    def scaled(self, factors: Array) -> "Form":
        index = np.arange(len(self.bias))[:, None]
        return self.mapped(gather_matrix(index, factors[:, None], len(index)), self.channels)

    def __add__(self, other: "Form") -> "Form":
        terms = dict(self.terms)
        for source, term in other.terms.items():
            terms[source] = terms[source] + term if source in terms else term
        # The input's elements have no channels in common, and a constant's have nothing to tell.
        labels = [form.channels for form in (self, other) if form.terms] or [self.channels]
        return Form(terms, self.bias + other.bias, min(labels, key=lambda x: len(np.unique(x))))

    def __sub__(self, other: "Form") -> "Form":
        negated = {source: -term for source, term in other.terms.items()}
        return self + replace(other, terms=negated, bias=-other.bias)


def source_form(source: int, places: Array, channels: Array) -> Form:
    """Element i is the source's ciphertext places[i]."""
    matrix = gather_matrix(places[:, None], np.ones(1), len(places))
    return Form({source: matrix}, np.zeros(len(places)), channels)


def constant_form(values: Array) -> Form:
    return Form({}, values.ravel().astype(np.float64), np.zeros(values.size, np.int64))


def gather_matrix(index: Array, weights: Array, columns: int) -> Matrix:
    """Row r has weights[r, t] in column index[r, t], unless that is -1. The two broadcast, and all
    axes but the last count rows."""
    index, weights = np.broadcast_arrays(index, weights)
    require_room(index.size)
    present = index >= 0
    starts = np.append(0, np.cumsum(present.sum(-1))).astype(np.int32)
    # Products of matrices drop zeros, and a pruned kernel would then look like no convolution.
    values = weights[present].astype(np.float64)
    values[values == 0] = 1e-30
    shape = (len(starts) - 1, columns)
    return sparse.csr_array((values, index[present].astype(np.int32), starts), shape=shape)


def with_values(matrix: Matrix, values: Array) -> Matrix:
    return sparse.csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def weighted_sums(terms: dict[int, Matrix], sources: list[Array]) -> Array:
    """Sources and sums are [width, samples]."""
    return np.asarray(sum(term @ sources[source] for source, term in terms.items()))


def require_room(weights: int) -> None:
    if weights > MOST_WEIGHTS:
        raise InputError(
            f"it makes a layer of over {MOST_WEIGHTS} products a sample, which is too large"
        )
