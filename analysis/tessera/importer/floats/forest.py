"""Decision trees as one table per depth, so that all trees descend a step at a time."""

from dataclasses import dataclass

import numpy as np

from tessera.arrays import Array


@dataclass(frozen=True, eq=False)
class Level:
    """A row per node. A tree that has ended passes through, in a row whose `sign` is 0."""

    feature: Array
    sign: Array  # the test is sign * x[feature] against sign * threshold
    threshold: Array
    # The row of the next level, or the leaf, where the tested value is less, equal and greater.
    children: Array  # [rows, 3]

    @property
    def tests_equality(self) -> bool:
        """Otherwise the less and the equal go the same way, and one comparison will do."""
        return bool(np.any(self.children[:, 0] != self.children[:, 1]))


@dataclass(frozen=True, eq=False)
class Forest:
    levels: tuple[Level, ...]  # row i of the first is the root of tree i

    def leaves(self, x: Array) -> Array:
        """From [..., features] to [..., trees]."""
        count = len(self.levels[0].feature)
        rows = np.broadcast_to(np.arange(count), (*x.shape[:-1], count))
        for level in self.levels:
            value = np.take_along_axis(x, level.feature[rows], -1)
            side = np.sign(level.sign[rows] * (value - level.threshold[rows]))
            rows = level.children[rows, 1 + np.nan_to_num(side).astype(int)]
        return rows
