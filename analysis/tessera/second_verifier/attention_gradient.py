"""The backward rule of `attention` (gradients.md, Attention)."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from .attention import CHANNELS, HEADS, Attention, Span, Tile, Weighed
from .layouts import Layout
from .node import Node
from .operators import divide
from .tables import KEYS, QUERIES
from .values import Value
from .wides import Wide

Q, K, V = range(3)
GROUPS = 2


def table_step(table: Node) -> tuple[int, int]:
    """As a dyadic, the rate at which the table falls."""
    first = table.elements[0]
    d, e = 2 * sum(table.elements) - first, 0
    while (2 * first << e) // d < 2**15:
        e += 1
    return (2 * first << e) // d, e


@cache
def slopes_of(table: Node) -> Node:
    m, first = table_step(table)[0], table.elements[0]
    return replace(table, elements=[(2 * x * m + 4 * first) // (8 * first) for x in table.elements])


class AttentionGradient:
    """`wanted` says which of q, k and v are reached, and `k` is the `lg_loss_scale`."""

    def __init__(self, attention: Attention, wanted: list[bool], k: int) -> None:
        self.attention, self.wanted, self.k = attention, wanted, k
        self.node, self.circuit = attention.node, attention.circuit
        *nodes, self.table = self.node.operands
        self.operands = [
            x.at_scale(n.scale) for x, n in zip(attention.operands, nodes, strict=True)
        ]
        self.columns = self.operands[Q].layout[QUERIES]
        self.peak = self.table.elements[0] << attention.room
        self.sums: dict[int, Value] = {}
        for j, other in ((Q, K), (K, Q)):
            if nodes[j].operator == "rescale" and nodes[j]["bits"] > 17 and wanted[other]:
                scale = nodes[j].scale - (nodes[j]["bits"] - 17)
                self.operands[j] = self.operands[j].round(scale, None)

    def shares(self, g: Value) -> Iterator[tuple[Node, Value]]:
        g, heads = self.attention.by_heads(g), self.attention.heads
        for tile in reversed(self.attention.tiles):
            self.circuit.allow_cut()
            self.tile(tile, g)
        for j, share in sorted(self.sums.items()):
            groups = self.node.operands[j].shape[0]
            if groups < heads:
                share = share.split(
                    {HEADS: Layout.of([(GROUPS, groups), (HEADS, heads // groups)])}
                )
                share = share.sum({HEADS}).swap(GROUPS, HEADS)
            if j == V:
                share = share.times(2**25 // slopes_of(self.table).elements[0], 25)
            yield self.node.operands[j], share

    def add(self, j: int, x: Value, axis: int, first: int) -> None:
        x = x.swap(axis, QUERIES).slice(QUERIES, -first, self.columns)
        self.sums[j] = self.sums[j] + x if j in self.sums else x

    def tile(self, tile: Tile, g: Value) -> None:
        own, (scale, bits, _, _) = tile.blocks[-1].span, self.node.gradient
        peak = Value.constant(self.circuit, tile.total.layout, self.peak)
        r = divide(peak, tile.total, 20, 22)
        h = (self.attention.take(g, QUERIES, own.base, own.size) * r).round(scale + self.k, bits)
        common = None
        if self.wanted[Q] or self.wanted[K]:
            common = h.contract(self.attention.by_heads(tile.mean), {CHANNELS})
            common = common.at_scale(common.scale + self.operands[V].scale)
        for block in tile.blocks:
            slopes = self.slopes(block)
            if self.wanted[V]:
                self.add(V, h.contract(slopes.at_scale(0), {QUERIES}), KEYS, block.span.base)
            if common:
                self.scores(block.span, own, slopes, h, common)

    def slopes(self, block: Weighed) -> Value:
        node = self.node
        table = self.attention.tables.extended_table(slopes_of(self.table), 0, node["bits"])
        key_scale = node.operands[Q].scale + node.operands[K].scale - node["shift"]
        found = self.circuit.lookup(table, block.key.wide.tensor())
        scale = table_step(self.table)[1] - 2 - key_scale
        return Value.of(self.circuit, found, block.key.layout, scale)

    def scores(self, keys: Span, queries: Span, slopes: Value, h: Value, common: Value) -> None:
        attention, node = self.attention, self.node
        base, size, first, n = keys.base, keys.size, queries.base, queries.size
        q, k, v = self.operands
        t = attention.take(v, KEYS, base, size).contract(h, {CHANNELS}) - common
        t = t.round(node.gradient[2] + self.k, node.gradient[3])
        for part in (t.single() if t.width <= 22 else t).wide.parts:
            p = slopes * t.holding(Wide(self.circuit, t.wide.shape, [part]))
            if self.wanted[Q]:
                self.add(Q, attention.take(k, KEYS, base, size).contract(p, {KEYS}), QUERIES, first)
            if self.wanted[K]:
                self.add(K, attention.take(q, QUERIES, first, n).contract(p, {QUERIES}), KEYS, base)
