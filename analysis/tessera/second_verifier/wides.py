"""Integers of up to 120 bits, as sums of shifted tensors (lowering-values.md, Wides)."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import NamedTuple

from .circuit import Circuit, Commitment, Shape, Sum, Tensor, linear, size_of
from .errors import expect
from .field import ceil_div, lg

LIMIT = 2**62 - 2**32
DIGIT_BITS = 16


class Part(NamedTuple):
    tensor: Tensor
    shift: int = 0
    sign: int = 1


class Run(NamedTuple):
    """Adjacent bits of a number. Without `digit_bits`, the format chooses their digits' width."""

    bits: int
    into: Commitment | None = None
    digit_bits: int | None = None
    discarded: bool = False


def discarded(bits: int) -> Run:
    return Run(bits, discarded=True)


def span(parts: Iterable[Part], base: int = 0) -> tuple[int, int]:
    low = high = 0
    for tensor, shift, sign in parts:
        least, most = sorted((sign * tensor.low, sign * tensor.high))
        low, high = low + (least << shift - base), high + (most << shift - base)
    return low, high


def size(parts: Iterable[Part], base: int = 0) -> int:
    low, high = span(parts, base)
    return max(high, -low)


def width_of(low: int, high: int) -> int:
    return 1 + max((~end if end < 0 else end).bit_length() for end in (low, high))


def merged(shape: Shape, parts: Sequence[Part], base: int) -> Tensor:
    if len(parts) == 1 and parts[0].shift == base and parts[0].sign == 1:
        return parts[0].tensor
    terms, constant = [], 0
    for tensor, shift, sign in parts:
        expect(shift - base <= 62, "a sum's coefficient is too large")
        if tensor.low == tensor.high:
            constant += sign * tensor.low << shift - base
        else:
            terms.append((sign << shift - base, tensor))
    return linear(shape, terms, constant)


def moved(parts: Iterable[Part], shift: int = 0, sign: int = 1) -> list[Part]:
    return [Part(part.tensor, part.shift + shift, part.sign * sign) for part in parts]


@dataclass(frozen=True)
class Wide:
    circuit: Circuit
    shape: Shape
    parts: Sequence[Part]
    depth: int = 0

    @staticmethod
    def of(circuit: Circuit, tensor: Tensor) -> Wide:
        return Wide(circuit, tensor.shape, [Part(tensor)])

    @staticmethod
    def constant(circuit: Circuit, shape: Shape, number: int) -> Wide:
        return Wide.of(circuit, linear(shape, [], number))

    def having(self, parts: Iterable[Part]) -> Wide:
        """A stable sort by shift does what inserting the parts in turn does."""
        ordered = sorted(parts, key=lambda part: part.shift)
        expect(len(ordered) <= 40, "a value has too many parts")
        return replace(self, shape=ordered[0].tensor.shape, parts=ordered)

    def map(self, change: Callable[[Tensor], Tensor]) -> Wide:
        return self.having(part._replace(tensor=change(part.tensor)) for part in self.parts)

    @property
    def span(self) -> tuple[int, int]:
        return span(self.parts)

    @property
    def width(self) -> int:
        return width_of(*self.span)

    @property
    def largest(self) -> int:
        return max(1, *(size([Part(part.tensor)]) for part in self.parts))

    @property
    def number(self) -> int | None:
        """Its one value, if it is constant."""
        low, high = self.span
        return low if low == high and abs(low) <= LIMIT else None

    def tensor(self) -> Tensor:
        expect(size(self.parts) <= LIMIT, "a value is too wide for one tensor")
        return merged(self.shape, self.parts, 0)

    def single(self) -> Wide:
        return self.having([Part(self.tensor())])

    def compact(self, limit: int) -> Wide:
        parts, left = [], list(self.parts)
        while left:
            base = left[0].shift
            fitting = (n for n in range(len(left), 1, -1) if size(left[:n], base) <= limit)
            n = next(fitting, 1)
            parts.append(left[0] if n == 1 else Part(merged(self.shape, left[:n], base), base))
            left = left[n:]
        return self.having(parts)

    def spread(self, limit: int, first: int | None = None) -> Wide:
        parts = []
        for i, part in enumerate(self.parts):
            if (first is None or i < first) and size([Part(part.tensor)]) > limit:
                pieces = rest(self.circuit, part.tensor, 0).parts
                tie(self.circuit, part.tensor, pieces)
                parts += moved(pieces, part.shift, part.sign)
            else:
                parts.append(part)
        return self.having(parts)

    def recommit(self) -> Wide:
        unsigned = self.width > 1 and self.span[0] >= 0
        return cut(self, [Run(self.width - unsigned)], signed=not unsigned)[0]

    def zero(self) -> None:
        if size(self.parts) <= LIMIT:
            self.circuit.zero(self.tensor())
        else:
            for part in self.recommit().parts:
                self.circuit.zero(part.tensor)

    def checked(self) -> Wide:
        bounded = all(size([part]) < 2**121 for part in self.parts)
        expect(bounded and self.width <= 120, "a value is too wide")
        x = self.compact(LIMIT) if len(self.parts) > 16 else self
        return x.recommit() if len(x.parts) > 16 else x

    def __neg__(self) -> Wide:
        return self.having(moved(self.parts, sign=-1))

    def __lshift__(self, n: int) -> Wide:
        expect(self.parts[-1].shift + n <= 120, "a value is shifted too far")
        return self.having(moved(self.parts, n)).checked()

    def __add__(self, other: Wide) -> Wide:
        total = self.having([*self.parts, *other.parts])
        return replace(total, depth=max(self.depth, other.depth)).checked()

    def offset(self, number: int, n: int = 0) -> Wide:
        return self + (Wide.constant(self.circuit, self.shape, number) << n) if number else self

    def view(self, see: Callable[[Tensor], Tensor]) -> Wide:
        return self.compact(LIMIT).map(see)

    def one_of(self, a: Wide, b: Wide) -> Wide:
        if size(self.parts) > LIMIT:
            return self
        low = max(self.span[0], min(a.span[0], b.span[0]))
        high = min(self.span[1], max(a.span[1], b.span[1]))
        return self.single().map(lambda t: Sum(t.shape, low, high, [(1, t)], 0))

    def pin(self, runs: Sequence[Shape]) -> Wide:
        limit = 2**31 - 1
        x = self.single() if self.width <= 32 else self.spread(limit).compact(limit)
        return replace(x.map(lambda tensor: self.circuit.pin(tensor, runs)), depth=0)

    def scaled(self, factor: int) -> Wide:
        limit = LIMIT // abs(factor)
        narrow = self.spread(limit).compact(limit)
        return narrow.map(lambda tensor: linear(self.shape, [(factor, tensor)])).checked()


def times(a: Wide, b: Wide, summed: int, multiply: Callable[[Tensor, Tensor], Tensor]) -> Wide:
    """Steps 2 to 5 of a product over `summed` elements; `scaled` is step 1."""
    a, b = (x.recommit() if x.depth >= 3 else x for x in (a, b))
    budget = LIMIT // summed
    for _ in range(2):
        if a.largest * b.largest > budget:
            a, b = (a.spread(2**16), b) if a.largest > b.largest else (a, b.spread(2**16))
    a = a.compact(budget // b.largest)
    b = b.compact(budget // a.largest)
    expect(a.largest * b.largest <= budget, "a product sums too many elements")
    result = a.having(
        Part(multiply(x.tensor, y.tensor), x.shift + y.shift, x.sign * y.sign)
        for x in a.parts
        for y in b.parts
    )
    return replace(result, depth=1 + max(a.depth, b.depth)).checked()


def digit_widths(circuit: Circuit, shape: Shape, run: Run) -> dict[int, int]:
    """The bits of each digit of a run, by the bit at which it starts."""
    step, widest = (
        run.digit_bits or DIGIT_BITS,
        min(circuit.format.wide_digit_bits, lg(size_of(shape))),
    )
    if not run.digit_bits and not run.into and widest > DIGIT_BITS:
        count = ceil_div(run.bits, widest)
        if count < ceil_div(run.bits, DIGIT_BITS):
            step = ceil_div(run.bits, count)
    return {at: min(step, run.bits - at) for at in range(0, run.bits, step)}


def digits(circuit: Circuit, shape: Shape, run: Run, signed: bool) -> Wide:
    parts = [
        Part(circuit.digit(shape, width, signed and at + width == run.bits, run.into), at)
        for at, width in digit_widths(circuit, shape, run).items()
    ]
    return Wide(circuit, shape, parts)


def rest(circuit: Circuit, tensor: Tensor, n: int) -> Wide:
    low = tensor.low >> n
    bits = width_of(low, tensor.high >> n)
    unsigned = low >= 0 and bits > 1
    return digits(circuit, tensor.shape, Run(bits - unsigned, digit_bits=DIGIT_BITS), not unsigned)


def difference(tensor: Tensor, parts: Iterable[Part]) -> Tensor:
    """The parts come in the order of their shifts."""
    return merged(tensor.shape, [Part(tensor), *moved(parts, sign=-1)], 0)


def tie(circuit: Circuit, tensor: Tensor, parts: Iterable[Part]) -> None:
    circuit.zero(difference(tensor, parts))


class Cut:
    """Digit `i` belongs to `runs[i]` and starts at bit `at[i]`. The last `at` is their total."""

    def __init__(self, x: Wide, runs: Sequence[Run], signed: bool):
        self.left, self.signed = x, signed
        self.starts = [0, *accumulate(run.bits for run in runs)]
        run_at = {
            start + at: run
            for start, run in zip(self.starts, runs, strict=False)
            for at in digit_widths(x.circuit, x.shape, run)
        }
        self.at, self.runs = [*run_at, self.starts[-1]], list(run_at.values())
        self.next, self.count = 0, len(run_at)
        self.made: list[Part] = []
        expect(self.at[-1] <= 122, "a value is too wide to cut")

    @property
    def base(self) -> int:
        return self.at[self.next]

    def pieces(self) -> list[Wide]:
        circuit, shape = self.left.circuit, self.left.shape
        while self.at[-1] - self.base > 62 or size(self.left.parts, self.base) > LIMIT:
            if self.count - self.next > 1:
                self.carry()
            else:
                self.drop()
        self.finish()

        pieces = []
        for start, end in pairwise(self.starts):
            parts = moved((part for part in self.made if start <= part.shift < end), -start)
            pieces.append(
                Wide(circuit, shape, parts) if parts else Wide.constant(circuit, shape, 0)
            )
        return pieces

    def finish(self) -> None:
        circuit = self.left.circuit
        tensor = merged(self.left.shape, self.left.parts, self.base)
        if circuit.format.virtual_remainders and self.next == 0 and self.runs[0].discarded:
            self.next = 1
            self.commit(self.count)
            circuit.remainder(difference(tensor, self.made), *self.kind(0))
        else:
            tie(circuit, tensor, self.commit(self.count))

    def kind(self, i: int) -> tuple[int, bool]:
        """A digit's bits, and whether it is signed."""
        return self.at[i + 1] - self.at[i], self.signed and i == self.count - 1

    def commit(self, end: int) -> list[Part]:
        """Makes the digits before `end`, and gives them with shifts that start from 0."""
        first, base = len(self.made), self.base
        for i in range(self.next, end):
            digit = self.left.circuit.digit(self.left.shape, *self.kind(i), self.runs[i].into)
            self.made.append(Part(digit, self.at[i]))
        self.next = end
        return moved(self.made[first:], -base)

    def below(self, end: int) -> list[Part]:
        return [part for part in self.left.parts if part.shift < self.at[end]]

    def fits(self, end: int) -> bool:
        return self.at[end] - self.base <= 58 and size(self.below(end), self.base) <= LIMIT // 2

    def carry(self) -> None:
        circuit, base, end = self.left.circuit, self.base, self.next + 1
        if not self.fits(end):
            self.left = self.left.spread(2**16, first=len(self.below(end)))
        while end + 1 < self.count and self.fits(end + 1):
            end += 1
        low = self.below(end)
        tensor = merged(self.left.shape, low, base)
        made = self.commit(end)
        carried = rest(circuit, tensor, self.at[end] - base).parts
        tie(circuit, tensor, made + moved(carried, self.at[end] - base))
        self.left = self.left.having([*self.left.parts[len(low) :], *moved(carried, self.at[end])])

    def drop(self) -> None:
        circuit, shape, bits = self.left.circuit, self.left.shape, self.at[-1] - self.base
        half = 1 << bits - 1 if self.signed else 0
        y = self.left.having(moved(self.left.parts, -self.base)).offset(half)
        kept, dropped = cut(y, [Run(bits), Run(y.width - bits)], signed=True)
        for part in dropped.parts:
            circuit.equate(linear(shape, [(2, part.tensor)]), circuit.digit(shape, 1, False))
        self.left = kept.offset(-half) << self.base


def cut(x: Wide, runs: Sequence[Run], signed: bool) -> list[Wide]:
    return Cut(x, runs, signed).pieces()
