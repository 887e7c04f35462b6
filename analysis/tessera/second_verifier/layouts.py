"""Which numbered axes a tensor has, and in what order (lowering-values.md, Layouts)."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import prod

from .circuit import Coordinate, Shape, Tensor, view

SAMPLES, LAST = 0, 10
ALL_AXES = frozenset(range(LAST + 1))


def axes_of(shape: Shape) -> range:
    return range(LAST + 1 - len(shape), LAST + 1)


@dataclass(frozen=True)
class Layout:
    """The axes of the order, with their sizes. Every other axis has size 1."""

    axes: tuple[tuple[int, int], ...] = ()

    @staticmethod
    def of(axes: Iterable[tuple[int, int]]) -> Layout:
        return Layout(tuple((axis, size) for axis, size in axes if size > 1))

    @staticmethod
    def dense(shape: Shape, samples: int = 1) -> Layout:
        return Layout.of([(SAMPLES, samples), *zip(axes_of(shape), shape, strict=True)])

    def __getitem__(self, axis: int) -> int:
        return dict(self.axes).get(axis, 1)

    @property
    def order(self) -> list[int]:
        return [axis for axis, _ in self.axes]

    @property
    def shape(self) -> Shape:
        return tuple(size for _, size in self.axes) or (1,)

    def pick(self, order: Iterable[int]) -> Layout:
        return Layout(tuple((axis, self[axis]) for axis in order))

    def resize(self, axis: int, size: int) -> Layout:
        sizes = dict(self.axes) | {axis: size}
        return Layout(tuple(item for item in sizes.items() if item != (axis, 1)))

    def resize_by(self, other: Layout) -> Layout:
        result = self
        for axis, size in other.axes:
            result = result.resize(axis, size)
        return result

    def joint(self, other: Layout) -> Layout:
        larger = prod(other.shape) > prod(self.shape)
        return other.resize_by(self) if larger else self.resize_by(other)

    def rename(self, names: dict[int, int]) -> Layout:
        return Layout(tuple((names.get(axis, axis), size) for axis, size in self.axes))


@dataclass
class Map:
    """`drives` takes an axis of the target to an axis of the source, and a stride."""

    target: Layout
    drives: dict[int, tuple[int, int]]
    offsets: dict[int, int] = field(default_factory=dict)
    indexes: dict[int, Sequence[int] | None] = field(default_factory=dict)

    @staticmethod
    def plain(source: Layout, target: Layout) -> Map:
        return Map(target, {axis: (axis, 1) for axis, size in source.axes if size > 1})

    def over(
        self, axis: int, size: int, stride: int, offset: int, index: Sequence[int] | None = None
    ) -> Map:
        self.target = self.target.resize(axis, size)
        self.drives[axis], self.offsets[axis], self.indexes[axis] = (axis, stride), offset, index
        return self

    def coordinate(self, source_axis: int) -> Coordinate:
        drives = ((i, *self.drives.get(axis, (-1, 0))) for i, axis in enumerate(self.target.order))
        drivers = {i: stride for i, driven, stride in drives if driven == source_axis}
        return Coordinate(drivers, self.offsets.get(source_axis, 0), self.indexes.get(source_axis))

    def reads(self, source_axis: int) -> bool:
        found = self.coordinate(source_axis)
        return bool(found.drivers or found.offset or found.index is not None)

    def see(self, tensor: Tensor, source: Layout) -> Tensor:
        coordinates = [self.coordinate(axis) for axis in source.order] or [Coordinate({})]
        return view(tensor, self.target.shape, coordinates)
