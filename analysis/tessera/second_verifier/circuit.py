"""Tensors, relations and segments (protocol.md, Circuits; forks.md, Where forks begin)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import prod

from .errors import expect
from .field import P, lg, round_up
from .formats import Format

Shape = tuple[int, ...]
LARGEST = (P - 1) // 2
BLOCK = 1024
RECENT_DIGITS = 16


def row_of(shape: Shape) -> int:
    return 1 << sum(lg(size) for size in shape[1:])


def size_of(shape: Shape) -> int:
    return shape[0] * row_of(shape)


def stack(shapes: Sequence[Shape]) -> tuple[dict[int, int], int]:
    """Each shape's offset by its place in the list, in stacked order, and the stack's length."""
    offsets, length = {}, 0
    for i in sorted(range(len(shapes)), key=lambda i: -row_of(shapes[i])):
        offsets[i] = length
        length += round_up(size_of(shapes[i]), BLOCK)
    return offsets, length


@dataclass(eq=False, repr=False)
class Tensor:
    shape: Shape
    low: int
    high: int

    def __post_init__(self) -> None:
        expect(1 <= len(self.shape) <= 8, "a tensor has too many axes")
        expect(max(self.shape) <= 2**26 and size_of(self.shape) <= 2**34, "a tensor is too large")
        expect(-LARGEST <= self.low <= self.high <= LARGEST, "a tensor's bounds could wrap")
        self.depth: int = max((t.depth for t in self.inputs()), default=0)
        self.depth += isinstance(self, Product)
        expect(self.depth <= 32, "products are nested too deeply")

        self.paths: int = max(sum(t.paths for t in self.inputs()), 1)
        self.longest_path: int = max((t.longest_path + 1 for t in self.inputs()), default=0)
        expect(self.paths <= 2**14 and self.longest_path <= 2**10, "a tensor has too many terms")

    def inputs(self) -> Sequence[Tensor]:
        return ()


@dataclass(eq=False, repr=False)
class Public(Tensor):
    values: Sequence[int]


@dataclass(eq=False, repr=False)
class Cells(Tensor):
    """Digits, copies and counts. Advice has no commitment until the circuit is finished.

    `stage` numbers the fork that makes them, or in a format without forks the segment.
    """

    stage: int
    commitment: Commitment | None = None
    offset: int = 0


@dataclass(eq=False, repr=False)
class Sum(Tensor):
    terms: Sequence[tuple[int, Tensor]]
    constant: int

    def inputs(self) -> Sequence[Tensor]:
        return [tensor for _, tensor in self.terms]


@dataclass(frozen=True)
class Coordinate:
    """How a view finds one coordinate of its source: `drivers` maps its axes to their strides."""

    drivers: dict[int, int]
    offset: int = 0
    index: Sequence[int] | None = None


@dataclass(eq=False, repr=False)
class View(Tensor):
    source: Tensor
    coordinates: Sequence[Coordinate]

    def inputs(self) -> Sequence[Tensor]:
        return (self.source,)


@dataclass(eq=False, repr=False)
class Product(Tensor):
    """`batch` and `summed` count axes; `a_summed_first` means that `a` is [batch, k, m]."""

    a: Tensor
    b: Tensor
    batch: int
    summed: int
    a_summed_first: bool
    b_summed_first: bool

    def inputs(self) -> Sequence[Tensor]:
        return (self.a, self.b)


def split_axes(shape: Shape, batch: int, summed: int, summed_first: bool) -> tuple[Shape, Shape]:
    """An operand's summed axes, and its free ones."""
    rest = shape[batch:]
    if summed_first:
        return rest[:summed], rest[summed:]
    return rest[len(rest) - summed :], rest[: len(rest) - summed]


@dataclass(eq=False)
class Commitment:
    """A named commitment has its root from the statement; advice gets one from the proof.

    It lives in the stages from `first` to `last`.
    """

    format: Format
    openings: int
    root: bytes = b""
    ranges_proved: bool = False
    tensors: list[Cells] = field(default_factory=list)
    length: int = 0
    first: int = 0
    last: int = 0


@dataclass(eq=False)
class Table:
    tag: int
    counts: Cells
    values: Tensor | None


@dataclass(eq=False)
class Lookup:
    table: Table
    key: Tensor
    offset: int
    result: Tensor | None


@dataclass(eq=False)
class WaitingDigit:
    digit: Tensor
    bits: int
    signed: bool
    struck_out: bool = False


@dataclass(eq=False)
class Segment:
    cells: int = 0
    zeros: list[Tensor] = field(default_factory=list)
    lookups: list[Lookup] = field(default_factory=list)
    tables: dict[Tensor | int, Table] = field(default_factory=dict)

    def claimed(self) -> Iterator[Tensor]:
        yield from self.zeros
        yield from (lookup.key for lookup in self.lookups)
        yield from (table.values for table in self.tables.values() if table.values)

    def depth(self) -> int:
        return max((tensor.depth for tensor in self.claimed()), default=0)

    def used(self) -> list[Cells]:
        seen: set[Tensor] = set()
        waiting = list(self.claimed())
        while waiting:
            tensor = waiting.pop()
            if tensor not in seen:
                seen.add(tensor)
                waiting += tensor.inputs()
        return [tensor for tensor in seen if isinstance(tensor, Cells)]


@dataclass(eq=False)
class Fork:
    """In a format without forks, the whole circuit is one."""

    fresh: bool
    segments: list[Segment] = field(default_factory=list)
    outputs: list[Public] = field(default_factory=list)
    cells: int = 0


def linear(shape: Shape, terms: Sequence[tuple[int, Tensor]], constant: int = 0) -> Tensor:
    if len(terms) == 1 and terms[0][0] == 1 and constant == 0:
        return terms[0][1]
    low = high = constant
    for factor, tensor in terms:
        assert tensor.shape == shape
        least, most = sorted((factor * tensor.low, factor * tensor.high))
        expect(max(-least, most) <= LARGEST, "a term's bounds could wrap")
        low, high = low + least, high + most
    return Sum(shape, low, high, terms, constant)


def join_views(views: Sequence[Tensor]) -> Tensor:
    """They must not overlap, so that each element is 0 or that of one of them."""
    low, high = min(0, *(each.low for each in views)), max(0, *(each.high for each in views))
    return Sum(views[0].shape, low, high, [(1, each) for each in views], 0)


def view(source: Tensor, shape: Shape, coordinates: Sequence[Coordinate]) -> Tensor:
    low, high = source.low, source.high
    for size, coordinate in zip(source.shape, coordinates, strict=True):
        expect(prod(shape[axis] for axis in coordinate.drivers) <= 2**28, "a view is too large")
        spans = [stride * (shape[axis] - 1) for axis, stride in coordinate.drivers.items()]
        least = coordinate.offset + sum(span for span in spans if span < 0)
        most = coordinate.offset + sum(span for span in spans if span > 0)
        if coordinate.index is not None or least < 0 or most >= size:
            low, high = min(low, 0), max(high, 0)
    return View(shape, low, high, source, coordinates)


def split_view(source: Tensor, runs: Sequence[Shape]) -> Tensor:
    """Sees each axis of the source as a row-major run of axes."""
    shape: Shape = ()
    coordinates = []
    for run in runs:
        coordinates.append(
            Coordinate({len(shape) + i: prod(run[i + 1 :]) for i in range(len(run))})
        )
        shape += run
    return view(source, shape, coordinates)


def product(
    a: Tensor,
    b: Tensor,
    batch: int,
    summed: int = 0,
    a_summed_first: bool = False,
    b_summed_first: bool = True,
) -> Tensor:
    k, m = split_axes(a.shape, batch, summed, a_summed_first)
    other_k, n = split_axes(b.shape, batch, summed, b_summed_first)
    assert k == other_k and a.shape[:batch] == b.shape[:batch]
    corners = [x * y * prod(k) for x in (a.low, a.high) for y in (b.low, b.high)]
    shape = a.shape[:batch] + m + n or (1,)
    return Product(
        shape, min(corners), max(corners), a, b, batch, summed, a_summed_first, b_summed_first
    )


class Circuit:
    def __init__(self, format: Format, hiding: bool, segment_cells: int, fork_cells: int) -> None:
        self.format = format
        self.hiding = hiding
        self.segment_cells = segment_cells
        self.fork_cells = fork_cells
        self.named: list[Commitment] = []
        self.commitments: list[Commitment] = []
        self.publics: list[Public] = []
        self.advice: list[Cells] = []
        self.segments = [Segment()]
        self.forks = [Fork(fresh=True, segments=[*self.segments])]
        self.waiting: list[WaitingDigit] = []
        self.cut_due = False
        self.due_fork: Fork | None = None

    def name_commitment(
        self, format: Format, root: bytes, openings: int, ranges_proved: bool
    ) -> Commitment:
        expect(
            format.version <= self.format.version, "a commitment has a later format than the proof"
        )
        self.named.append(Commitment(format, openings, root, ranges_proved))
        return self.named[-1]

    def public(self, shape: Shape, low: int, high: int, values: Sequence[int]) -> Public:
        assert len(values) == prod(shape)
        self.publics.append(Public(shape, low, high, values))
        return self.publics[-1]

    def output(self, tensor: Tensor, values: Sequence[int]) -> None:
        output = self.public(tensor.shape, tensor.low, tensor.high, values)
        self.forks[-1].outputs.append(output)
        self.equate(tensor, output)

    def zero(self, tensor: Tensor) -> None:
        self.segments[-1].zeros.append(tensor)

    def equate(self, a: Tensor, b: Tensor) -> None:
        self.zero(linear(a.shape, [(1, a), (-1, b)]))

    def allow_cut(self) -> None:
        self.cut_due |= self.segments[-1].cells >= max(self.segment_cells, 1)

    def edge(self, *, fresh: bool) -> None:
        fork = self.forks[-1]
        ends = fork.cells >= self.fork_cells or (fresh and not fork.fresh)
        if self.format.has_forks and fork.cells and ends:
            self.cut_due = True
            self.due_fork = self.due_fork or Fork(fresh)
            self.due_fork.fresh |= fresh

    def start_strand(self) -> None:
        self._end_segment()
        self.due_fork = Fork(fresh=True)
        self._start_segment()

    @property
    def closed(self) -> list[Commitment]:
        """Those that the closing opens. A single fork has no boundary, only its own commitment."""
        return self.commitments if len(self.forks) == 1 else self.named

    def digit(
        self, shape: Shape, bits: int, signed: bool, home: Commitment | None = None
    ) -> Tensor:
        assert 0 <= bits <= self.format.wide_digit_bits
        offset = (1 << bits) // 2 if signed else 0
        proved = home is not None and home.ranges_proved
        limit = max(self.segment_cells, 2**16)
        in_runs = home is not None and size_of(shape) > limit
        counted = not proved and not in_runs
        digit = self._cells(shape, -offset, (1 << bits) - 1 - offset, home, counted)
        if home is None and self.format.keys_imply_ranges:
            self.waiting.append(WaitingDigit(digit, bits, signed))
        elif not proved:
            for key in self._runs(digit, limit // 4) if in_runs else [digit]:
                self._range(key, bits, signed)
        return digit

    def remainder(self, tensor: Tensor, bits: int, signed: bool) -> None:
        self._count(tensor.shape)
        self._range(tensor, bits, signed)

    def lookup(self, values: Tensor, key: Tensor) -> Tensor:
        result = self._cells(values.shape[1:] + key.shape, values.low, values.high)
        self._strike_out(key, values.shape[0])
        table = self._table(values, values.shape[0], values)
        self.segments[-1].lookups.append(Lookup(table, key, 0, result))
        return result

    def pin(self, tensor: Tensor, runs: Sequence[Shape]) -> Tensor:
        """A copy with one axis for each run of the tensor's axes."""
        copy = self._cells(tuple(map(prod, runs)), tensor.low, tensor.high)
        self.equate(tensor, split_view(copy, runs))
        return copy

    def finish(self) -> None:
        """Sorts the advice into commitments, and stacks them all."""
        self._end_segment()
        stages = [[segment] for segment in self.segments]
        if self.format.has_forks:
            stages = [fork.segments for fork in self.forks]
        for commitment in self.named:
            commitment.last = len(stages) - 1
        self.commitments = self.named + self._commit_advice(stages)
        if self.format.has_forks:
            lives = sum(each.last - each.first + 1 for each in self.commitments)
            expect(lives <= 2**17, "the commitments live in too many forks")
        for commitment in self.commitments:
            offsets, length = stack([cells.shape for cells in commitment.tensors])
            expect(length <= 1 << commitment.format.lg_max_length, "a commitment is too long")
            commitment.length = max(length, BLOCK)
            for i, offset in offsets.items():
                commitment.tensors[i].offset = offset

    def _commit_advice(self, stages: list[list[Segment]]) -> list[Commitment]:
        last_use = {
            cells: i for i, stage in enumerate(stages) for each in stage for cells in each.used()
        }
        homes: dict[tuple[int, bool], Commitment] = {}
        for cells in self.advice:
            first, last = cells.stage, last_use.get(cells, cells.stage)
            own, empty = last == first, Commitment(self.format, int(self.hiding), first=first)
            cells.commitment = home = homes.setdefault((first, own), empty)
            home.tensors.append(cells)
            home.last = max(home.last, last)
        if not self.format.has_forks:
            return list(homes.values())
        for home in homes.values():
            home.openings *= home.last - home.first + 1
        return [homes[key] for key in sorted(homes)]

    def _range(self, key: Tensor, bits: int, signed: bool) -> None:
        table = self._table(bits, 1 << bits, None)
        self.segments[-1].lookups.append(Lookup(table, key, signed * (1 << bits) // 2, None))

    def _strike_out(self, key: Tensor, rows: int) -> None:
        digit, constant = key, 0
        if isinstance(key, Sum) and [factor for factor, _ in key.terms] == [1]:
            digit, constant = key.terms[0][1], key.constant
        if digit.low + constant <= 0 and digit.high + constant >= rows - 1:
            for entry in self.waiting[-RECENT_DIGITS:]:
                entry.struck_out |= entry.digit is digit

    def _end_segment(self) -> None:
        for entry in self.waiting:
            if not entry.struck_out:
                self._range(entry.digit, entry.bits, entry.signed)
        self.waiting = []

    def _start_segment(self) -> None:
        expect(len(self.segments) < 2**14, "there are too many segments")
        overlong = self.format.has_forks and self.forks[-1].cells >= 2 * self.fork_cells
        if self.due_fork or overlong:
            expect(len(self.forks) < 2**12, "there are too many forks")
            self.forks.append(self.due_fork or Fork(fresh=False))
        self.segments.append(Segment())
        self.forks[-1].segments.append(self.segments[-1])
        self.cut_due, self.due_fork = False, None

    def _count(self, shape: Shape) -> None:
        if self.cut_due:
            self._end_segment()
            self._start_segment()
        self.segments[-1].cells += size_of(shape)
        self.forks[-1].cells += size_of(shape)

    def _runs(self, digit: Tensor, cells: int) -> Iterator[Tensor]:
        """Views of runs of the digit's rows, each counted just before it is given."""
        total, *rest = digit.shape
        rows = max(1, cells // size_of((1, *rest)))
        others = [Coordinate({axis: 1}) for axis in range(1, len(digit.shape))]
        for first in range(0, total, rows):
            shape = (min(rows, total - first), *rest)
            self.allow_cut()
            self.edge(fresh=True)
            self._count(shape)
            yield view(digit, shape, [Coordinate({0: 1}, first), *others])

    def _cells(
        self,
        shape: Shape,
        low: int,
        high: int,
        home: Commitment | None = None,
        counted: bool = True,
    ) -> Cells:
        if counted:
            self._count(shape)
        stages = self.forks if self.format.has_forks else self.segments
        cells = Cells(shape, low, high, len(stages) - 1, home)
        (home.tensors if home else self.advice).append(cells)
        return cells

    def _table(self, identity: Tensor | int, rows: int, values: Tensor | None) -> Table:
        tables = self.segments[-1].tables
        if identity not in tables:
            expect(len(tables) < 2**12, "a segment has too many tables")
            counts = self._cells((rows,), 0, 0, counted=False)
            tables[identity] = Table(len(tables) + 1, counts, values)
        return tables[identity]
