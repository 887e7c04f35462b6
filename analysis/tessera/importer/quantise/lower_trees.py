"""Lowers a forest. Each tree looks its current node up in secret tables, one depth at a time.

The graph shows how many trees there are, the greatest depth, each depth's count of nodes as a
power of two, and at which depths some node tests for equality.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tessera.arrays import Array
from tessera.importer.floats.forest import Level
from tessera.importer.floats.graph import Node
from tessera.importer.quantise.integer import MOST_STORED_BITS, Format, Tensor, width
from tessera.importer.quantise.lower_decisions import thresholds
from tessera.importer.quantise.precision import CELL_BITS
from tessera.importer.quantise.state import Lowering

_MOST_PLAIN_FEATURES = 8


@dataclass
class _Nodes:
    """The node at which each tree stands: a row of the level's tables, or else its root."""

    s: Lowering
    rows: Tensor | None

    def read(self, column: Array, form: Format) -> Tensor:
        """[..., trees, width]"""
        table = column.reshape(len(column), -1).astype(np.int64)
        if self.rows is None:
            return self.s.weight(table, form, self.s.origin)
        table = np.pad(table, ((0, _power_of_two(len(table)) - len(table)), (0, 0)))
        return self.s.lookup(self.s.weight(table, form, self.s.origin), self.rows)

    def threshold(self, level: Level, x: Tensor, direction: Callable[[Array], Array]) -> Tensor:
        """In two parts, since a table's entries have at most 32 bits."""
        integers, scale = thresholds(level.sign * level.threshold, x, direction)
        limit, half = (1 << MOST_STORED_BITS - 1) - (1 << CELL_BITS), 1 << CELL_BITS - 1
        high, low = np.divmod(np.clip(integers, -limit, limit).astype(np.int64) + half, 2 * half)
        return self.s.aligned(
            "add",
            self.read(high, Format(scale - CELL_BITS, 2 * CELL_BITS)),
            self.read(low - half, Format(scale, CELL_BITS)),
        )

    def feature(self, level: Level, grid: Tensor) -> Tensor:
        """Picks from the features' grid by row and by column, which takes 2 sqrt(n) cells."""
        s, (height, breadth), signs = self.s, grid.shape[-2:], Format(0, 2)
        row, column = np.divmod(level.feature, breadth)
        signed_rows = level.sign[:, None] * (row[:, None] == np.arange(height))
        rows = self.read(signed_rows, signs)
        shape = (grid.shape[0], rows.shape[-2], breadth)
        picked = s.contraction("matmul", [rows, grid], shape, height)
        if breadth == 1:
            return picked
        return s.sum(s.mul(picked, self.read(column[:, None] == np.arange(breadth), signs)), [2])


def _power_of_two(count: int) -> int:
    return 1 << (count - 1).bit_length()


def _trees(s: Lowering, node: Node) -> Tensor:
    x = s.narrow(node.inputs[0])
    if x.bits > MOST_STORED_BITS:
        x = s.rescale(x, s.format(node.inputs[0]))
    batch, count = x.shape
    breadth = (
        1
        if count <= _MOST_PLAIN_FEATURES
        else _power_of_two(count) // _power_of_two(int(count**0.5))
    )
    grid = s.reshape(s.pad(x, (0, 0, 0, -count % breadth)), (batch, -(-count // breadth), breadth))
    nodes = _Nodes(s, None)
    for level in node.attrs["forest"].levels:
        less, equal, greater = level.children.T
        form = Format(0, max(width(0, _power_of_two(int(level.children.max()) + 1)), CELL_BITS))
        value = nodes.feature(level, grid)
        turns = [(s.less(nodes.threshold(level, x, np.floor), value), greater)]
        if level.tests_equality:
            turns.append((s.less(value, nodes.threshold(level, x, np.ceil)), less))
        following = nodes.read(equal, form)
        for taken, child in turns:
            following = s.aligned("add", following, s.mul(taken, nodes.read(child - equal, form)))
        leaves = s.rescale(s.reshape(following, node.shape), form)
        nodes = _Nodes(s, leaves)
    return leaves


RULES: dict[str, Callable[[Lowering, Node], Tensor]] = {"Trees": _trees}
