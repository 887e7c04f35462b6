"""Weights that factor over a tensor's axes (protocol.md, Claims)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from math import prod

from .circuit import Coordinate, Shape, View
from .field import ONE, ZERO, E, ceil_div, dot, dot_integers, eq_range, lg


@dataclass(frozen=True)
class Vector:
    """Element `i` is `low[i % len(low)] * high[i // len(low)]`, which keeps long axes cheap."""

    size: int
    low: list[E]
    high: list[E]

    @staticmethod
    def of(elements: list[E]) -> Vector:
        return Vector(len(elements), elements, [ONE])

    @staticmethod
    def at(point: Sequence[E], start: int, size: int) -> Vector:
        """The elements eq(point, start + i)."""
        bits = min(8, lg(size))
        while start % (1 << bits):
            bits -= 1
        low = eq_range(point[:bits], 0, min(size, 1 << bits))
        return Vector(size, low, eq_range(point[bits:], start >> bits, ceil_div(size, 1 << bits)))

    @cached_property
    def elements(self) -> list[E]:
        return [low * high for high in self.high for low in self.low][: self.size]

    @cached_property
    def total(self) -> E:
        return self.dot(Vector(self.size, [ONE] * len(self.low), [ONE] * len(self.high)))

    def dot(self, other: Vector) -> E:
        if len(self.low) != len(other.low):
            return dot(self.elements, other.elements)
        blocks, rest = divmod(self.size, len(self.low))
        whole = dot(self.low, other.low) * dot(self.high[:blocks], other.high)
        return whole + dot(self.low[:rest], other.low) * self.high[-1] * other.high[-1]

    def dot_integers(self, values: Sequence[int]) -> E:
        block = len(self.low)
        sums = (dot_integers(self.low, values[i : i + block]) for i in range(0, self.size, block))
        return dot(sums, self.high)

    def __mul__(self, other: Vector) -> Vector:
        return Vector.of([x * y for x, y in zip(self.elements, other.elements, strict=True)])


@dataclass(frozen=True)
class Weights:
    scalar: E
    axes: tuple[Vector, ...]

    @staticmethod
    def at(point: Sequence[E], shape: Shape, offset: int = 0) -> Weights:
        axes = []
        for size in reversed(shape[1:]):
            bits = lg(size)
            axes.append(Vector.at(point[:bits], 0, size))
            point, offset = point[bits:], offset >> bits
        axes.append(Vector.at(point, offset, shape[0]))
        return Weights(ONE, tuple(reversed(axes)))

    def __mul__(self, factor: E) -> Weights:
        return Weights(self.scalar * factor, self.axes)

    def total(self) -> E:
        return prod((axis.total for axis in self.axes), start=self.scalar)

    def dot(self, other: Weights) -> E:
        factors = map(Vector.dot, self.axes, other.axes)
        return prod(factors, start=self.scalar * other.scalar)

    def weigh(self, values: Sequence[int]) -> E:
        """The weighted sum of row-major integers."""
        *outer, last = self.axes
        starts = range(0, len(values), last.size)
        sums = [last.dot_integers(values[i : i + last.size]) for i in starts]
        for axis in reversed(outer):
            starts = range(0, len(sums), axis.size)
            sums = [dot(axis.elements, sums[i : i + axis.size]) for i in starts]
        return self.scalar * sums[0]

    def through(self, view: View) -> Weights:
        """The weights on a view's source that give the same sum."""
        driving = {axis for coordinate in view.coordinates for axis in coordinate.drivers}
        broadcast = (vector.total for axis, vector in enumerate(self.axes) if axis not in driving)
        axes = map(carry, repeat(self.axes), view.coordinates, view.source.shape)
        return Weights(prod(broadcast, start=self.scalar), tuple(axes))


def carry(axes: Sequence[Vector], coordinate: Coordinate, size: int) -> Vector:
    index = coordinate.index
    if len(coordinate.drivers) == 1 and index is None and coordinate.offset == 0:
        [(axis, stride)] = coordinate.drivers.items()
        if stride == 1 and axes[axis].size == size:
            return axes[axis]
    reached = {coordinate.offset: ONE}
    for axis, stride in coordinate.drivers.items():
        before, reached = reached, {}
        for start, weight in before.items():
            for i, element in enumerate(axes[axis].elements):
                place = start + stride * i
                reached[place] = reached.get(place, ZERO) + weight * element
    elements = [ZERO] * size
    for place, weight in reached.items():
        if index is not None:
            place = index[place] if 0 <= place < len(index) else -1
        if 0 <= place < size:
            elements[place] += weight
    return Vector.of(elements)
