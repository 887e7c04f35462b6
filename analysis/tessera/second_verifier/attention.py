"""Causal attention, a sheet of tokens at a time (tokens.md, `attention`)."""

from collections.abc import Iterator
from typing import NamedTuple

from .circuit import Tensor
from .layouts import Layout, Map
from .node import Node
from .operators import Division, require_a_mark
from .tables import KEYS, QUERIES, SharedTables
from .values import Value, join
from .wides import Run, discarded

HEADS, CHANNELS = 9, 10
TILE = 256


class Stretch(NamedTuple):
    """A run of requests.md: `size` tokens of one sequence, from a place and a sheet's column on."""

    sequence: int
    place: int
    size: int
    column: int = 0


class Span(NamedTuple):
    """`size` keys of a sheet, and their values, from the column `base` on."""

    keys: Value
    values: Value
    base: int
    size: int
    masked: bool = False

    def blocks(self) -> Iterator["Span"]:
        base, end = self.base, self.base + self.size
        while left := end - base:
            size = 1 << left.bit_length() - 1 if left > TILE else left
            yield self._replace(base=base, size=size)
            base += size


class Block(NamedTuple):
    span: Span
    scores: Value
    values: Value
    mask: Value | None


class Weighed(NamedTuple):
    """A block's rows of the table."""

    span: Span
    key: Value


class Tile(NamedTuple):
    """What the backward rule reads again. The last block is the tile's own."""

    total: Value
    mean: Value
    blocks: list[Weighed]


def operand(x: Value, axis: int, count: int) -> Value:
    x = x.at_scale(0)
    if x.wide.depth > 0:
        x = x.bits(x.width, signed=True)
    return x.arrange(x.layout.resize(QUERIES, count)).swap(QUERIES, axis)


class Attention:
    """One node on one sample or group. `seen` has each sequence's keys in earlier sheets.

    `operands` and `tiles` are those of the latest sheet.
    """

    def __init__(self, node: Node, tables: SharedTables) -> None:
        self.node, self.tables, self.circuit = node, tables, tables.circuit
        self.heads, self.room = node.operands[0].shape[0], node.most_tokens.bit_length()
        self.seen: dict[int, list[Span]] = {}
        self.operands: list[Value] = []
        self.tiles: list[Tile] = []

    def lower(self, stretches: list[Stretch], q: Value, k: Value, v: Value) -> Value:
        count = sum(stretch.size for stretch in stretches)
        queries = operand(q, QUERIES, count)
        keys, values = operand(k, KEYS, count), operand(v, KEYS, count)
        self.operands, self.tiles = [queries, keys, values], []
        for stretch in stretches:
            earlier = self.seen[stretch.sequence] if stretch.place else []
            whole = Span(keys, values, stretch.column, stretch.size)
            for first in range(0, stretch.size, TILE):
                n = min(TILE, stretch.size - first)
                before = [*reversed(earlier), whole._replace(size=first)]
                spans = [block for span in before for block in span.blocks()]
                spans.append(Span(keys, values, stretch.column + first, n, masked=n > 1))
                self.circuit.allow_cut()
                self.tiles.append(self.tile(queries, spans))
            self.seen[stretch.sequence] = [*earlier, whole]
        return join([tile.mean for tile in self.tiles], QUERIES).at_scale(v.scale)

    def take(self, x: Value, axis: int, first: int, n: int) -> Value:
        target = Layout.of([(HEADS, self.heads), (CHANNELS, x.layout[CHANNELS]), (axis, n)])
        mapping, groups = Map.plain(x.layout, target).over(axis, n, 1, first), x.layout[HEADS]
        if 1 < groups < self.heads:
            mapping.indexes[HEADS] = [h // (self.heads // groups) for h in range(self.heads)]
        return x.remap(mapping)

    def block(self, q: Value, span: Span) -> Block:
        keys, values = (self.take(x, KEYS, span.base, span.size) for x in span[:2])
        scores = keys.contract(q, {CHANNELS}).fit(61).single()
        mask = self.tables.causal_mask(span.size).arrange(scores.layout) if span.masked else None
        return Block(span, scores, values, mask)

    def tile(self, queries: Value, spans: list[Span]) -> Tile:
        """The last span is the tile's own."""
        n, shift = spans[-1].size, self.node["shift"]
        q = self.take(queries, QUERIES, spans[-1].base, n)
        *others, own = blocks = [self.block(q, span) for span in spans]

        width = max(block.scores.width for block in blocks)
        rows = Layout.of([(HEADS, self.heads), (QUERIES, n)])
        top = Value.commit(self.circuit, rows, max(width - shift, 1), signed=True)
        ceiling = (top << shift).offset(2**shift - 1)
        table = self.tables.extended_table(self.node.operands[3], self.room, self.node["bits"])

        weighed, total, weighted = self.weigh(own, ceiling, table)
        kept = [weighed]
        for block in reversed(others):
            weighed, block_total, block_weighted = self.weigh(block, ceiling, table)
            total, weighted = total + block_total, weighted + block_weighted
            kept.insert(0, weighed)
        require_a_mark(total, self.room)
        return Tile(total, self.mean(weighted, total, n, own.values.width), kept)

    def weigh(self, block: Block, ceiling: Value, table: Tensor) -> tuple[Weighed, Value, Value]:
        """A block's rows, the sum of its numerators, and that of its values under them."""
        shift, bits = self.node["shift"], self.node["bits"]
        last, size = 2**bits - 1, block.scores.layout[KEYS]
        gap = ceiling.arrange(block.scores.layout) - block.scores
        if block.mask:
            gap = (gap.offset(-last, shift) * block.mask).offset(last, shift)
        _, key = gap.cut([discarded(shift), Run(bits, digit_bits=bits)], signed=False)
        e = Value.of(self.circuit, self.circuit.lookup(table, key.wide.tensor()), key.layout)
        ones = Value.constant(self.circuit, Layout.of([(HEADS, self.heads), (KEYS, size)]), 1)
        total = e.contract(ones, {KEYS}) if size > 1 else e
        return Weighed(block.span, key), total, block.values.contract(e, {KEYS})

    def by_heads(self, x: Value) -> Value:
        width = self.node.operands[2].shape[1]
        return x.split({CHANNELS: Layout.of([(HEADS, self.heads), (CHANNELS, width)])})

    def mean(self, weighted: Value, total: Value, n: int, bits: int) -> Value:
        merged = Layout.of([(CHANNELS, self.node.shape[0]), (QUERIES, n)])
        division = Division.of(weighted, total, 0)
        mean = Value.commit(self.circuit, merged, bits, signed=True)
        division.require(self.by_heads(mean))
        return mean
