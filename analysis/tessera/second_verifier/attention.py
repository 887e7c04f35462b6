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


class Sheet(NamedTuple):
    keys: Value
    values: Value


class Span(NamedTuple):
    """`size` keys of a sheet, from `base` on."""

    sheet: Sheet
    base: int
    size: int
    masked: bool = False


class Block(NamedTuple):
    scores: Value
    values: Value
    mask: Value | None


def operand(x: Value, axis: int, count: int) -> Value:
    x = x.at_scale(0)
    if x.wide.depth > 0:
        x = x.bits(x.width, signed=True)
    return x.arrange(x.layout.resize(QUERIES, count)).swap(QUERIES, axis)


class Attention:
    """One node on one sample. `sheets` are those that it has seen so far."""

    def __init__(self, node: Node, tables: SharedTables) -> None:
        self.node, self.tables, self.circuit = node, tables, tables.circuit
        self.heads, self.room = node.operands[0].shape[0], node.most_tokens.bit_length()
        self.sheets: list[Sheet] = []

    def lower(self, count: int, q: Value, k: Value, v: Value) -> Value:
        queries = operand(q, QUERIES, count)
        self.sheets.append(Sheet(operand(k, KEYS, count), operand(v, KEYS, count)))
        tiles = []
        for first in range(0, count, TILE):
            self.circuit.allow_cut()
            tiles.append(self.tile(queries, first, min(TILE, count - first)))
        return join(tiles, QUERIES).at_scale(v.scale)

    def take(self, x: Value, axis: int, first: int, n: int) -> Value:
        target = Layout.of([(HEADS, self.heads), (CHANNELS, x.layout[CHANNELS]), (axis, n)])
        mapping, groups = Map.plain(x.layout, target).over(axis, n, 1, first), x.layout[HEADS]
        if 1 < groups < self.heads:
            mapping.indexes[HEADS] = [h // (self.heads // groups) for h in range(self.heads)]
        return x.remap(mapping)

    def spans(self, first: int, n: int) -> Iterator[Span]:
        *earlier, own = self.sheets
        for sheet in reversed(earlier):
            yield Span(sheet, 0, sheet.keys.layout[KEYS])
        base = 0
        while base < first:
            size = 1 << (first - base).bit_length() - 1
            yield Span(own, base, size)
            base += size
        yield Span(own, first, n, masked=n > 1)

    def block(self, q: Value, span: Span) -> Block:
        keys, values = (self.take(x, KEYS, span.base, span.size) for x in span.sheet)
        scores = keys.contract(q, {CHANNELS}).fit(61).single()
        mask = self.tables.causal_mask(span.size).arrange(scores.layout) if span.masked else None
        return Block(scores, values, mask)

    def tile(self, queries: Value, first: int, n: int) -> Value:
        q, shift = self.take(queries, QUERIES, first, n), self.node["shift"]
        *others, own = blocks = [self.block(q, span) for span in self.spans(first, n)]

        width = max(block.scores.width for block in blocks)
        rows = Layout.of([(HEADS, self.heads), (QUERIES, n)])
        top = Value.commit(self.circuit, rows, max(width - shift, 1), signed=True)
        ceiling = (top << shift).offset(2**shift - 1)
        table = self.tables.extended_table(self.node.operands[3], self.room, self.node["bits"])

        total, weighted = self.weigh(own, ceiling, table)
        for block in reversed(others):
            block_total, block_weighted = self.weigh(block, ceiling, table)
            total, weighted = total + block_total, weighted + block_weighted
        require_a_mark(total, self.room)
        return self.mean(weighted, total, n, own.values.width)

    def weigh(self, block: Block, ceiling: Value, table: Tensor) -> tuple[Value, Value]:
        """The sum of a block's numerators, and that of its values under them."""
        shift, bits = self.node["shift"], self.node["bits"]
        last, size = 2**bits - 1, block.scores.layout[KEYS]
        gap = ceiling.arrange(block.scores.layout) - block.scores
        if block.mask:
            gap = (gap.offset(-last, shift) * block.mask).offset(last, shift)
        _, key = gap.cut([discarded(shift), Run(bits, digit_bits=bits)], signed=False)
        e = Value.of(self.circuit, self.circuit.lookup(table, key.wide.tensor()), key.layout)
        ones = Value.constant(self.circuit, Layout.of([(HEADS, self.heads), (KEYS, size)]), 1)
        total = e.contract(ones, {KEYS}) if size > 1 else e
        return total, block.values.contract(e, {KEYS})

    def mean(self, weighted: Value, total: Value, n: int, bits: int) -> Value:
        channels = Layout.of([(HEADS, self.heads), (CHANNELS, self.node.operands[2].shape[1])])
        merged = Layout.of([(CHANNELS, self.node.shape[0]), (QUERIES, n)])
        division = Division.of(weighted, total, 0)
        mean = Value.commit(self.circuit, merged, bits, signed=True)
        division.require(mean.split({CHANNELS: channels}))
        return mean
