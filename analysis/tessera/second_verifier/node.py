"""One line of a graph."""

from __future__ import annotations

from dataclasses import dataclass, field

from .circuit import Shape
from .errors import expect
from .layouts import axes_of


@dataclass(eq=False, repr=False)
class Node:
    """`elements` are those of a constant, and `place` counts all nodes.

    `most_tokens` is the `max` of an earlier `tokens` line, and 0 if there is none.
    A `float32` line is an input that has `ordinals`.
    """

    operator: str
    name: str
    operands: list[Node]
    attributes: dict[str, tuple[int, ...]]
    shape: Shape = ()
    scale: int = 0
    place: int = 0
    most_tokens: int = 0
    ordinals: bool = False
    gradient: tuple[int, ...] = ()
    elements: list[int] = field(default_factory=list)

    @property
    def spelled(self) -> str:
        """The operator as its line has it."""
        return "float32" if self.ordinals else self.operator

    def __getitem__(self, key: str) -> int:
        self.expect(len(self.attributes[key]) == 1, f"a list for {key}")
        return self.attributes[key][0]

    def expect(self, condition: object, fault: str) -> None:
        expect(condition, f"{self.operator} {self.name} has {fault}")

    def within(self, key: str, least: int, most: int) -> int:
        self.expect(least <= self[key] <= most, f"{key} out of range")
        return self[key]

    def numbers(self, key: str, count: int, least: int = 1 - 2**31) -> tuple[int, ...]:
        numbers = self.attributes[key]
        self.expect(len(numbers) == count, f"the wrong count of {key}")
        self.expect(all(least <= n < 2**31 for n in numbers), f"{key} out of range")
        return numbers

    def fits(self, bits: int) -> bool:
        return -(1 << bits - 1) <= min(self.elements) and max(self.elements) < 1 << bits - 1

    def size(self, axis: int) -> int:
        return self.shape[axis - self.axes.start] if axis in self.axes else 1

    @property
    def axes(self) -> range:
        """The fixed numbers of its axes."""
        return axes_of(self.shape)
