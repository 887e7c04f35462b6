"""Tells the constants that may become public from those that may be learned.

A learned value is committed, which is always safe. A public one can be part of a function's table.
Converters and optimisers move parameters into nodes and rename them, so neither a constant's place
in the file nor its name counts: only a value that training would not have produced is public.
"""

import math
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto

from tessera.arrays import Array
from tessera.errors import InputError
from tessera.importer.onnx.source import SHAPE_READERS, Source, label, reads, varying_tensors

_INDEX_TYPES = (bool, np.int32, np.int64)
_PRODUCTS = ("MatMul", "Gemm", "Einsum")
_HOLDING_VALUES = ("Constant", "ConstantOfShape", "Loop", "Scan")
_INDEXED = {"Gather", "GatherND", "GatherElements", "ArrayFeatureExtractor"}
_INDEXED |= {"ScatterND", "ScatterElements", "Scatter"}
# Their real attributes become weights, unless they are well known.
_ATTRIBUTES_HIDDEN = (
    "BatchNormalization",
    "Scaler",
    "Clip",
    "Pad",
    "Binarizer",
    "Imputer",
    "LabelEncoder",
)
_MOST_LISTED = 16


class Secrecy:
    """Decides for each constant that the model computes with, and keeps account for its owner."""

    def __init__(self, source: Source, values: Mapping[str, Any], public: Sequence[str]) -> None:
        """`public` has patterns for the names of single numbers that the owner gives away."""
        self.published: dict[str, str] = {}  # all that is public and not well known, by name
        self._varying = varying_tensors(source)
        graph = source.model.graph
        stored = [tensor.name for tensor in graph.initializer]
        spelled = [name for n in graph.node if n.op_type in _HOLDING_VALUES for name in n.output]
        spelled = [name for name in spelled if isinstance(values.get(name), np.ndarray)]
        numbers = [name for name in stored if values[name].size == 1]
        numbers += [name for name in spelled if _is_uniform(values[name])]
        self._given = _matching(numbers, public, source)

        # A matrix that multiplies is no index, whatever its type.
        factors = {name for node in graph.node if node.op_type in _PRODUCTS for name in node.input}
        self._learned = {
            name for name in stored if name in factors or not _is_literal(values[name])
        }
        self._learned |= {name for name in spelled if not _is_spelled_literal(values[name])}
        self._learned -= self._given
        # Those that `public` could also have named.
        self.secret_numbers = [name for name in numbers if name in self._learned]
        for node in graph.node:
            if node.op_type not in SHAPE_READERS and not self._learned.isdisjoint(_read(node)):
                self._learned.update(node.output)
        for name in filter(self._given.__contains__, numbers):
            self._note(name, values[name])

    def hides(self, name: str, value: Array) -> bool:
        """Whether an operand is committed. One that rests on a learned value is learned too."""
        pattern = value.dtype == bool or _is_mask(value)
        indices = value.dtype in _INDEX_TYPES and (_is_regular(value) or _is_binary(value))
        if name in self._learned or not (pattern or indices or _is_uniform(value)):
            return True
        self._note(name, value)
        return False

    def note_settings(self, node: onnx.NodeProto, values: Mapping[str, Any]) -> None:
        """A node's real attributes and constant indices are part of the public graph."""
        if node.op_type in _INDEXED and node.input[1] not in self._varying:
            self._note(node.input[1], values[node.input[1]])
        if node.op_type not in _ATTRIBUTES_HIDDEN:
            for attribute in node.attribute:
                if attribute.type == AttributeProto.FLOAT:
                    self._note(f"{label(node)}.{attribute.name}", np.array(attribute.f, np.float32))

    def _note(self, name: str, value: Array) -> None:
        if value.dtype.kind in "OU":
            return
        if _is_uniform(value):
            if not is_well_known(value):
                self.published[name] = str(value.flat[0])
        elif not _is_regular(value):
            more = f" and {value.size - _MOST_LISTED} more" if value.size > _MOST_LISTED else ""
            self.published[name] = ", ".join(map(str, value.flat[:_MOST_LISTED])) + more


def _matching(names: Sequence[str], patterns: Sequence[str], source: Source) -> set[str]:
    found: set[str] = set()
    for pattern in patterns:
        matches = {name for name in names if name == pattern or fnmatchcase(name, pattern)}
        if not matches and pattern != "*":
            raise InputError(f"{source.path}: --public: no single number is named '{pattern}'")
        found |= matches
    return found


def _read(node: onnx.NodeProto) -> list[str]:
    """The tensors whose values, and not only types, a node reads."""
    return list(node.input[:1] if node.op_type == "CastLike" else reads(node))


def _is_literal(value: Array) -> bool:
    if value.dtype in _INDEX_TYPES or value.dtype.kind in "OU" or _is_mask(value):
        return True
    return value.size == 1 and is_well_known(value)


def _is_spelled_literal(value: Array) -> bool:
    """Exporters also write nodes that fill a shape, count positions or draw a mask."""
    if _is_literal(value):
        return True
    if _is_uniform(value):
        return is_well_known(value)
    return _is_regular(value) and bool(np.all(value == np.rint(value)))


def _is_uniform(value: Array) -> bool:
    return value.size == 0 or bool(np.all(value == value.flat[0]))


def _is_binary(value: Array) -> bool:
    return bool(np.all((value == 0) | (value == 1)))


def _is_regular(value: Array) -> bool:
    """One number, a count along one axis, or a band of two values such as an attention mask."""
    value = np.squeeze(value)
    while value.ndim > 1 and np.all(value == value[:1]):
        value = value[0]
    if _is_uniform(value):
        return True
    if _is_binary(value) or _is_mask(value):
        if value.ndim == 2:
            return np.array_equal(value[1:, 1:], value[:-1, :-1])
        return int(np.count_nonzero(np.diff(value.ravel() == 0))) == 1
    return value.size > 2 and _is_uniform(np.diff(value.ravel().astype(np.float64)))


def _is_mask(value: Array) -> bool:
    """Exporters mask attention with -1e4, -1e9, the least float16 or float32, or -infinity."""
    if value.dtype == bool or value.min(initial=0) >= 0 or value.max(initial=0) > 0:
        return False
    real = value.astype(np.float64)
    return bool(np.all(np.isin(real, (0, -1e4, -65504)) | (real <= -1e9)))


def is_well_known(value: Array) -> bool:
    """Of the number that fills `value`."""
    if not value.size or _is_mask(value):
        return True
    number = abs(float(value.flat[0]))
    known = _well_known(half=value.dtype == np.float16)
    return bool(np.isclose(number, known, rtol=2e-7, atol=0).any())


@cache
def _well_known(*, half: bool) -> Array:
    """The constants of activations, norms and attention."""
    widths = np.array([2, 3, 6, 255, *range(4, 257, 4), *range(320, 1025, 64)], np.float64)
    roots = [widths**power for power in (-1, -0.5, -0.25, 0.5)]
    gelu = [math.sqrt(2 / math.pi), 0.044715, 0.044715 * math.sqrt(2 / math.pi), 1.702]
    named = np.array([*gelu, math.sqrt(2), math.sqrt(0.5), 0.2, *10.0 ** np.arange(-7, 0)])
    others = [0.75, math.pi, 2.0**-23, 2.0**-52, 1.67326324, 1.05070099]  # the last two are SELU's
    ends = [float(np.finfo(np.float32).max), math.inf]
    # A float16 has so few values that it is compared with the rounding of the commonest alone.
    rounded = named.astype(np.float16) if half else named
    tens = 10.0 ** np.arange(-30, 10)
    return np.concatenate([*roots, named, rounded, others, ends, tens, np.arange(0, 256.5, 0.5)])
