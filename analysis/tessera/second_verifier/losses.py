"""The gradient of a cross-entropy (gradients.md, Cross-entropy)."""

from functools import cache

from .errors import expect
from .field import lg
from .gathering import one_hot
from .layouts import LAST, SAMPLES
from .node import Node
from .operators import divide, linear, look_up
from .tables import SharedTables
from .values import Value, join
from .wides import Run, discarded

KEY_BITS = 17


@cache
def loss_table() -> Node:
    entries, u = [], 2**62
    for _ in range(4608):
        entries.append((u + 2**37) >> 38)
        u = u * 4593706758521714574 >> 62
    return Node("constant", "", [], {}, (len(entries),), 24, elements=entries)


def distribution(targets: Value, axis: int) -> tuple[Value, Value]:
    """Holds the targets to a distribution. Gives their digits, and their sum."""
    scale = targets.scale
    slack = (1 << max(scale - 9, 0)) + targets.layout[axis] // 2
    targets = targets.bits(scale + 1, signed=False)
    excess = targets.sum({axis}).offset(-(2**scale)).bits(lg(slack + 1) + 1, signed=True)
    return targets, excess.offset(2**scale)


class Softmax:
    def __init__(self, shared: SharedTables, z: Value, axis: int) -> None:
        circuit, self.axis, self.classes = z.circuit, axis, z.layout[axis]
        z = z.upscale(8) if z.scale < 8 else z
        self.shift = shift = z.scale - 8
        expect(shift <= 60, "the logits' scale is too fine")
        z, rows = z.fit(61).single().at_scale(0), z.layout.resize(axis, 1)
        top = Value.commit(circuit, rows, max(z.width - shift, 1), signed=True)
        self.ceiling = (top << shift).offset(2**shift - 1)
        runs = discarded(shift), Run(KEY_BITS, digit_bits=KEY_BITS)
        self.key = (self.ceiling - z).cut(runs, signed=False)[1].at_scale(0)
        table = shared.extended_table(loss_table(), 0, KEY_BITS)
        self.e = Value.of(
            circuit, circuit.lookup(table, self.key.wide.tensor()), self.key.layout, 24
        )
        self.total = self.e.sum({axis})
        self.best = Value.commit(circuit, rows, lg(self.classes), signed=False)

    def against(self, targets: Value, total: Value | None = None) -> Value:
        """`total` is the sum of the targets, if it need not be 1."""
        axes = {self.axis}
        self.key.contract(one_hot(self.best, self.axis, self.classes), axes).wide.zero()
        self.key.contract(targets, axes).fit(61)  # The owner's loss may commit cells.
        p = divide(self.e, self.total, 24, 26)
        return (p * total if total else p) - targets


def frozen_head(shared: SharedTables, matrix: Node, w: Value, x: Value, classes: Value) -> Value:
    """The gradient of `x`, where the logits are `linear x w`."""
    softmax, n = Softmax(shared, linear(x, w), LAST), classes.layout[SAMPLES]
    found = look_up(matrix, w, join([softmax.best, classes], SAMPLES))
    rows, gaps = [], []
    for i in range(2):
        rows.append(found.slice(SAMPLES, i * n, n))
        logit = rows[i].contract(x, {LAST}).upscale(softmax.shift + 8).at_scale(0)
        gaps.append(softmax.ceiling - logit)
    if softmax.shift:
        gaps[0].require_range(softmax.shift)
    else:
        gaps[0].wide.zero()
    weighted = w.rename({9: 1}).contract(softmax.e.rename({LAST: 1}), {1})
    return divide(weighted, softmax.total, w.scale + 4, matrix["bits"] + 4) - rows[1]
