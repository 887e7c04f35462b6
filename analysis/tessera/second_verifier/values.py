"""Wides with a scale and a layout (lowering-values.md, Layouts; Values)."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from math import prod

from .circuit import Circuit, Commitment, Tensor, join_views, product, split_view
from .field import ceil_div, lg
from .layouts import ALL_AXES, Layout, Map
from .wides import Run, Wide, cut, digits, discarded, times


@dataclass(frozen=True)
class Value:
    wide: Wide
    layout: Layout
    scale: int = 0

    @staticmethod
    def of(circuit: Circuit, tensor: Tensor, layout: Layout, scale: int = 0) -> Value:
        return Value(Wide.of(circuit, tensor), layout, scale)

    @staticmethod
    def constant(circuit: Circuit, layout: Layout, number: int, scale: int = 0) -> Value:
        return Value(Wide.constant(circuit, layout.shape, number), layout, scale)

    @staticmethod
    def public(
        circuit: Circuit, layout: Layout, low: int, high: int, elements: Sequence[int]
    ) -> Value:
        return Value.of(circuit, circuit.public(layout.shape, low, high, elements), layout)

    @staticmethod
    def commit(
        circuit: Circuit, layout: Layout, bits: int, signed: bool, into: Commitment | None = None
    ) -> Value:
        return Value(digits(circuit, layout.shape, Run(bits, into), signed), layout)

    @property
    def circuit(self) -> Circuit:
        return self.wide.circuit

    @property
    def width(self) -> int:
        return self.wide.width

    def holding(self, wide: Wide) -> Value:
        return replace(self, wide=wide)

    def at_scale(self, scale: int) -> Value:
        return replace(self, scale=scale)

    def single(self) -> Value:
        return self.holding(self.wide.single())

    def offset(self, number: int, n: int = 0) -> Value:
        return self.holding(self.wide.offset(number, n))

    def __lshift__(self, n: int) -> Value:
        return self.holding(self.wide << n)

    def __neg__(self) -> Value:
        return self.holding(-self.wide)

    def times(self, number: int, scale: int = 0) -> Value:
        return self * Value.constant(self.circuit, self.layout, number, scale)

    def upscale(self, scale: int) -> Value:
        return (self << scale - self.scale).at_scale(scale)

    def rename(self, names: dict[int, int]) -> Value:
        return replace(self, layout=self.layout.rename(names))

    def swap(self, i: int, j: int) -> Value:
        return self.rename({i: j, j: i})

    def _through(self, mapping: Map) -> Value:
        wide = self.wide.view(lambda tensor: mapping.see(tensor, self.layout))
        return Value(wide, mapping.target, self.scale)

    def arrange(self, layout: Layout) -> Value:
        if layout == self.layout:
            return self
        if self.wide.number is not None:
            return Value.constant(self.circuit, layout, self.wide.number, self.scale)
        return self._through(Map.plain(self.layout, layout))

    def plain_map(self) -> Map:
        return Map.plain(self.layout, self.layout)

    def remap(self, mapping: Map) -> Value:
        read = [axis for axis in sorted(ALL_AXES) if self.layout[axis] == 1 and mapping.reads(axis)]
        return self.arrange(self.layout.pick(self.layout.order + read))._through(mapping)

    def slice(self, axis: int, offset: int, size: int) -> Value:
        if offset == 0 and size == self.layout[axis]:
            return self
        return self.remap(self.plain_map().over(axis, size, 1, offset))

    def merge(self, names: dict[int, int]) -> Value:
        members: dict[int, list[int]] = {}
        for axis in self.layout.order:
            members.setdefault(names.get(axis, axis), []).append(axis)
        if len(members) == len(self.layout.order):
            return self.rename(names)
        runs = [self.layout.pick(sorted(run)) for run in members.values()]
        x = self.arrange(self.layout.pick(axis for run in runs for axis in run.order))
        merged = Layout.of(zip(members, (prod(run.shape) for run in runs), strict=True))
        return Value(x.wide.pin([run.shape for run in runs]), merged, self.scale)

    def split(self, into: dict[int, Layout]) -> Value:
        """`into` gives the axes that come out of an axis, in ascending order."""
        runs = [into.get(axis, self.layout.pick([axis])) for axis in self.layout.order]
        layout = Layout.of(item for run in runs for item in run.axes)
        if len(layout.order) == len(runs):
            return replace(self, layout=layout)
        wide = self.wide.view(lambda tensor: split_view(tensor, [run.shape for run in runs]))
        return Value(wide, layout, self.scale)

    def pair(self, other: Value) -> tuple[Value, Value]:
        layout = self.layout.joint(other.layout)
        return self.arrange(layout), other.arrange(layout)

    def __add__(self, other: Value) -> Value:
        a, b = (x.upscale(max(self.scale, other.scale)) for x in self.pair(other))
        return a.holding(a.wide + b.wide)

    def __sub__(self, other: Value) -> Value:
        return self + -other

    def __mul__(self, other: Value) -> Value:
        a, b = self.pair(other)
        factor = b.wide.number
        if factor and b.width <= 32:
            wide = a.wide.scaled(factor)
        else:
            wide = times(a.wide, b.wide, 1, partial(product, batch=len(a.layout.shape)))
        return Value(wide, a.layout, a.scale + b.scale)

    def contract(self, other: Value, axes: Collection[int]) -> Value:
        joint = self.layout.joint(other.layout)
        summed = [axis for axis in joint.order if axis in axes]
        if not summed:
            return self * other
        shared = set(self.layout.order) & set(other.layout.order)
        batch = [axis for axis in joint.order if axis in shared and axis not in summed]

        order, operands, summed_first = list(batch), [], []
        for x in (self, other):
            free = [axis for axis in x.layout.order if axis not in batch + summed]
            order += free
            summed_first.append(x.layout.order != batch + free + summed)
            operands.append(x.arrange(joint.pick(batch + summed + free)) if summed_first[-1] else x)

        def multiply(a: Tensor, b: Tensor) -> Tensor:
            return product(a, b, len(batch), len(summed), *summed_first)

        wide = times(operands[0].wide, operands[1].wide, prod(joint.pick(summed).shape), multiply)
        return Value(wide, joint.pick(order), self.scale + other.scale)

    def sum(self, axes: Collection[int]) -> Value:
        summed = self.layout.pick(axis for axis in self.layout.order if axis in axes)
        return self.contract(Value.constant(self.circuit, summed, 1), axes) if summed.axes else self

    def cut(self, runs: Sequence[Run | int], signed: bool) -> list[Value]:
        """A number stands for a plain run of that many bits."""
        full = [run if isinstance(run, Run) else Run(run) for run in runs]
        below = accumulate((run.bits for run in full), initial=0)
        pieces = zip(cut(self.wide, full, signed), below, strict=False)
        return [Value(piece, self.layout, self.scale - bits) for piece, bits in pieces]

    def bits(self, bits: int, signed: bool) -> Value:
        return self.cut([bits], signed)[0]

    def require_range(self, bits: int) -> None:
        """It is not negative, and under 2 to the power of `bits`."""
        self.cut([discarded(bits)], signed=False)

    def require_under(self, limit: int) -> None:
        for x in (self, (-self).offset(limit - 1)):
            x.require_range(lg(limit))

    def fit(self, bits: int) -> Value:
        return self if self.width <= bits else self.bits(bits, signed=True)

    def round(self, scale: int, bits: int | None) -> Value:
        n = self.scale - scale
        if n > 0:
            x = self.offset(1, n - 1)
            enough = x.width - n
            bits = max(enough, 1) if bits is None or bits > enough else bits
            return x.cut([discarded(n), bits], signed=True)[1]
        if bits is None:
            return self.upscale(scale)
        if n < 0 < bits + n:
            return self.bits(bits + n, signed=True).upscale(scale)
        return self.upscale(scale).bits(bits, signed=True)

    def narrow(self, scale: int, bits: int) -> Value:
        n = self.scale - scale
        if n <= 0:
            return self.upscale(scale)
        _, half, high = self.cut([discarded(n - 1), 1, bits], signed=True)
        return high.holding(high.wide + half.wide)

    def sign(self) -> tuple[Value, Value]:
        """-1 where it is negative and otherwise 0, and what is its magnitude in those places."""
        bits = self.width - 1
        low, top = self.cut([bits, 1], signed=True)
        return top.at_scale(0), (-low).offset(1, bits)

    def is_negative(self) -> Value:
        return -self.cut([discarded(self.width - 1), 1], signed=True)[1].at_scale(0)

    def one_of(self, a: Value, b: Value) -> Value:
        return self.holding(self.wide.one_of(a.wide, b.wide))


def join(pieces: Sequence[Value], axis: int) -> Value:
    """Lays values end to end."""
    first = pieces[0]
    if len(pieces) == 1:
        return first
    if len(pieces) > 16:
        n = ceil_div(len(pieces), 16)
        return join([join(pieces[i : i + n], axis) for i in range(0, len(pieces), n)], axis)
    *starts, size = 0, *accumulate(piece.layout[axis] for piece in pieces)
    layout = first.layout.resize(axis, size)

    def joined(tensors: Sequence[Tensor]) -> Tensor:
        views = []
        for piece, start, tensor in zip(pieces, starts, tensors, strict=True):
            mapping = Map.plain(piece.layout, layout).over(axis, size, 1, -start)
            views.append(Value.of(first.circuit, tensor, piece.layout).remap(mapping).wide.tensor())
        return join_views(views)

    patterns = {tuple((part.shift, part.sign) for part in x.wide.parts) for x in pieces}
    if len(patterns) > 1:
        tensor = joined([piece.wide.tensor() for piece in pieces])
        return Value.of(first.circuit, tensor, layout, first.scale)
    parts = (
        part._replace(tensor=joined([piece.wide.parts[j].tensor for piece in pieces]))
        for j, part in enumerate(first.wide.parts)
    )
    return Value(first.wide.having(parts), layout, first.scale)
