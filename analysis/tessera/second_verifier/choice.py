"""That an answer's tokens follow from the logits (requests.md, One-hot vectors and on)."""

from collections.abc import Callable
from functools import cache

from .field import ceil_div, lg
from .layouts import Layout
from .requests import MILLION
from .tables import SharedTables
from .values import Value
from .wides import Run

PLACES, MARKS, HIGH, LOW = 0, 1, 9, 10
ROW_BITS = 16
OneHot = tuple[Value, Value]
Mark = Callable[[int, int], bool]


def at(i: int, part: int) -> bool:
    return i == part


def below(i: int, part: int) -> bool:
    return i < part


def everywhere(_: int, __: int) -> bool:
    return True


@cache
def weights_table(temperature: int, scale: int) -> tuple[int, list[int]]:
    """The shift, and the rows."""
    shift = max(lg(ceil_div(3 * temperature << 19, MILLION)) - 32 + scale, 0)
    ratio = 2**62 - min((MILLION << 38 + shift - scale) // temperature, 2**43)
    for _ in range(24):
        ratio = ratio * ratio >> 62
    rows, f = [], 2**62
    for _ in range(1 << ROW_BITS):
        rows.append(f + 2**31 >> 32)
        f = f * ratio >> 62
    return shift, rows


def magnitude_bits(x: Value) -> int:
    return max(x.width, 2) - 1


def at_least_0(x: Value) -> None:
    x.require_range(magnitude_bits(x))


def total(x: Value, kept: Value | None, axis: int) -> Value:
    x = x.contract(kept, {axis}) if kept else x.sum({axis})
    return x.bits(magnitude_bits(x), signed=False)


def pick(x: Value, hot: OneHot) -> Value:
    return x.contract(hot[1], {LOW}).contract(hot[0], {HIGH})


class Choice:
    """`tokens` are the answers' at the places of one piece."""

    def __init__(self, logits: Value, vocabulary: int, tokens: list[int]) -> None:
        self.circuit, self.vocabulary, self.tokens = logits.circuit, vocabulary, tokens
        self.scale, self.places = logits.scale, Layout.of([(PLACES, len(tokens))])
        layout = Layout.of([(LOW, vocabulary), *self.places.axes])
        self.x = logits.fit(58).single().arrange(layout).at_scale(0)
        low = 1 << lg(vocabulary) // 2
        self.sizes = {HIGH: ceil_div(vocabulary, low), LOW: low}

    def gap(self, shift: int) -> Value:
        top = Value.commit(self.circuit, self.places, max(self.x.width - shift, 1), signed=True)
        return (top << shift).offset(2**shift - 1) - self.x

    def halves(self, x: Value) -> Value:
        return x.split({LOW: Layout.of(self.sizes.items())})

    def marks(self, axis: int, *marks: Mark) -> Value:
        size = self.sizes[axis]
        parts = (divmod(token, self.sizes[LOW])[axis == LOW] for token in self.tokens)
        elements = [int(mark(i, part)) for part in parts for mark in marks for i in range(size)]
        layout = Layout.of([*self.places.axes, (MARKS, len(marks)), (axis, size)])
        return Value.public(self.circuit, layout, 0, 1, elements)

    def public(self, mark: Mark) -> OneHot:
        return self.marks(HIGH, mark), self.marks(LOW, mark)

    def greedy(self, within: int) -> None:
        gap, width = self.halves(self.gap(0)), self.x.width
        if not within:
            gap -= self.marks(HIGH, below, at).contract(self.marks(LOW, everywhere, below), {MARKS})
        gap = gap.bits(width, signed=False)
        slack = min((within << self.scale) // MILLION, 2**width - 1)
        at_least_0((-pick(gap, self.public(at))).offset(slack))


class Sampling:
    def __init__(self, choice: Choice, shared: SharedTables, temperature: int) -> None:
        self.choice, self.shared, self.circuit = choice, shared, choice.circuit
        self.shift, rows = weights_table(temperature, choice.scale)
        if temperature not in shared.temperatures:
            shared.temperatures[temperature] = self.circuit.public((len(rows),), 0, 2**30, rows)
        self.table = shared.temperatures[temperature]

        gap = choice.gap(self.shift)
        over = Value.commit(self.circuit, gap.layout, max(choice.x.width - self.shift, 1), False)
        row, self.distances, self.weights = self.weigh(gap - (over << self.shift))
        (over * row.offset(1 - len(rows))).wide.zero()
        pick(choice.halves(row), self.hidden()[0]).wide.zero()

    def weigh(self, distance: Value) -> tuple[Value, Value, Value]:
        """The table's row, the distance in digits, and the weight."""
        low, row = distance.cut([self.shift, Run(ROW_BITS, digit_bits=ROW_BITS)], signed=False)
        row = row.at_scale(0)
        digits = low + (row << self.shift)
        weight = self.circuit.lookup(self.table, row.wide.tensor())
        return row, digits, Value.of(self.circuit, weight, row.layout)

    def positions(self, axis: int, size: int) -> Value:
        return Value.public(self.circuit, Layout.of([(axis, size)]), 0, size - 1, range(size))

    def hidden(self) -> tuple[OneHot, Value]:
        """A token of the vocabulary that the prover chooses, as two vectors and as a number."""
        choice, hot, parts = self.choice, {}, {}
        for axis, size in choice.sizes.items():
            positions = self.positions(axis, size)
            hot[axis] = Value.commit(self.circuit, choice.places.resize(axis, size), 1, False)
            hot[axis].sum({axis}).offset(-1).wide.zero()
            parts[axis] = hot[axis].contract(positions, {axis})
        token = (parts[HIGH] << lg(choice.sizes[LOW])) + parts[LOW]
        token = token.bits(lg(choice.vocabulary), signed=False)
        token.require_under(choice.vocabulary)
        return (hot[HIGH], hot[LOW]), token

    def prefix(self) -> tuple[Value, Value]:
        """1 for each token up to a hidden one in the order of the keys, and that one's weight."""
        self.circuit.allow_cut()
        hot, token = self.hidden()
        _, least, weight = self.weigh(pick(self.choice.halves(self.distances), hot))
        size = self.choice.vocabulary
        self.shared.vocabulary = self.shared.vocabulary or self.positions(LOW, size)
        threshold = (least << lg(size)) + token
        keys = (self.distances << lg(size)) + self.shared.vocabulary
        return (-(threshold - keys).is_negative()).offset(1), weight

    def choose(self, top_k: int, top_p: int, draws: list[int]) -> None:
        kept = None
        if 0 < top_k < self.choice.vocabulary:
            kept, _ = self.prefix()
            kept.sum({LOW}).offset(-top_k).wide.zero()
        if not top_p:
            self.draw(kept, draws)
            return
        whole = total(self.weights, kept, LOW)
        kept, least = self.prefix()
        mass = self.draw(kept, draws)
        share = whole.times(top_p)
        excess = mass.times(MILLION) - share
        at_least_0(excess)
        at_least_0((least.times(MILLION) - excess).offset(-1))

    def draw(self, kept: Value | None, draws: list[int]) -> Value:
        """Gives the weight of all that is kept."""
        choice = self.choice
        hot, lower = choice.public(at), choice.public(below)
        weights, kept = choice.halves(self.weights), kept and choice.halves(kept)
        sums = total(weights, kept, LOW)
        whole = total(sums, None, HIGH)
        line = total(weights, hot[0], HIGH)
        if kept:
            line *= total(kept, hot[0], HIGH)
        before = total(sums, lower[0], HIGH) + total(line, lower[1], LOW)
        own = total(line, hot[1], LOW)
        past = whole * Value.public(self.circuit, whole.layout, 0, 2**32 - 1, draws) - (
            before << 32
        )
        at_least_0(past)
        at_least_0(((own << 32) - past).offset(-1))
        return whole
