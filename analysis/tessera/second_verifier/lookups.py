"""LogUp over trees of fractions (protocol.md, A segment, step 2)."""

from dataclasses import dataclass

from .circuit import Lookup, Segment, Table, stack
from .equation import Equation
from .errors import expect
from .field import ONE, ZERO, E, ceil_div, eq_range, lg
from .messages import Affine, Messages
from .weights import Vector, Weights

Fractions = list[tuple[Affine, Affine]]


class Forest:
    """Where a segment's lookups and tables lie among the leaves."""

    def __init__(self, segment: Segment) -> None:
        tables = segment.tables.values()
        self.entries: list[Lookup | Table] = [*segment.lookups, *tables]
        self.shapes = [lookup.key.shape for lookup in segment.lookups]
        self.shapes += [table.counts.shape for table in tables]
        self.offsets, self.length = stack(self.shapes)
        expect(self.length < 2**31, "a segment has too many lookups")
        self.height = max(10, lg(ceil_div(self.length, 8)))
        self.trees = ceil_div(self.length, 1 << self.height)


@dataclass(frozen=True)
class Compression:
    alpha: E
    tau: E
    beta: E
    rho: list[E]

    def columns(self, table: Table) -> tuple[Vector, ...]:
        """The vector of the table's `width` axis, if it has one."""
        widths = table.values.shape[1:] if table.values else ()
        return tuple(Vector.at(self.rho[: lg(width)], 0, width) for width in widths)


@dataclass(frozen=True)
class Joined:
    claim: Affine
    kappa: list[E]
    lam: E


def verify_lookups(messages: Messages, equation: Equation, forest: Forest) -> None:
    transcript = messages.transcript
    alpha, tau, beta = transcript.point(3)
    compression = Compression(alpha, tau, beta, transcript.point(26))
    fractions = read_roots(messages, forest.trees)
    z: list[E] = []
    for _ in range(forest.height):
        fractions = descend(messages, fractions, z)
    joined = join(messages, fractions)
    equation.total += joined.claim

    equation.computed += joined.lam * alpha * Vector.at(joined.kappa, 0, forest.trees).total
    for i, offset in forest.offsets.items():
        entry = forest.entries[i]
        weights = Weights.at(z + joined.kappa, forest.shapes[i], offset)
        if isinstance(entry, Lookup):
            claim_lookup(equation, entry, weights, compression, joined.lam)
        else:
            claim_table(equation, entry, weights, compression, joined.lam)


def read_roots(messages: Messages, trees: int) -> Fractions:
    roots, total = [], Affine()
    for _ in range(trees):
        inverted, divided = messages.pair("lookup root"), messages.pair("lookup root")
        messages.check(inverted.product, Affine(ONE), "the inverse of a denominator")
        messages.check(inverted.left, divided.left, "a repeated denominator")
        roots.append((divided.product, divided.left))
        total += divided.right
    messages.check(total, Affine(), "the sum of the lookups")
    return roots


def join(messages: Messages, fractions: Fractions) -> Joined:
    kappa, lam = messages.transcript.point(3), messages.transcript.challenge()
    claim = Affine()
    for weight, (p, q) in zip(eq_range(kappa, 0, len(fractions)), fractions, strict=True):
        claim += (p + q * lam) * weight
    return Joined(claim, kappa, lam)


def descend(messages: Messages, fractions: Fractions, z: list[E]) -> Fractions:
    """Moves the trees' claims, and with them `z`, one level towards the leaves."""
    joined = join(messages, fractions)
    claim = joined.claim
    for bit in reversed(range(len(z))):
        claim, z[bit] = messages.round(claim, "lookup round", at=z[bit])
    children, expected = [], Affine(ZERO)
    for weight in eq_range(joined.kappa, 0, len(fractions)):
        first, second = messages.pair("lookup children"), messages.pair("lookup children")
        expected += (first.product + second.product) * weight
        p0, q1, q0 = first.left, first.right, second.right
        children.append((p0, second.left - q1 * joined.lam, q0, q1))
    messages.check(claim, expected, "a level of the lookups")
    r = messages.transcript.challenge()
    z.append(r)
    return [(p0 + (p1 - p0) * r, q0 + (q1 - q0) * r) for p0, p1, q0, q1 in children]


def claim_lookup(equation: Equation, lookup: Lookup, w: Weights, c: Compression, lam: E) -> None:
    equation.computed += w.total() * (
        ONE - lam * (E(lookup.offset) + c.tau.times(lookup.table.tag))
    )
    equation.claim(lookup.key, w * -lam)
    if lookup.result:
        equation.claim(lookup.result, Weights(-lam * c.beta, c.columns(lookup.table) + w.axes))


def claim_table(equation: Equation, table: Table, w: Weights, c: Compression, lam: E) -> None:
    keys = range(table.counts.shape[0])
    equation.computed -= lam * (w.weigh(keys) + w.total() * c.tau.times(table.tag))
    equation.claim(table.counts, w * -ONE)
    if table.values:
        equation.claim(table.values, Weights(-lam * c.beta, w.axes + c.columns(table)))
