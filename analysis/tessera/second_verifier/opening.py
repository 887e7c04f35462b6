"""Opens weighted sums of committed tables (protocol.md, A segment, step 6)."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import count
from math import prod

from .circuit import BLOCK
from .codes import Code, folded_code, masks_code, read_columns
from .field import ONE, ZERO, E, P, dot, dot_integers, eq, eq_range, lg
from .messages import Affine, Messages
from .transcript import Transcript, elements_of
from .weights import Vector

LONGEST_CLEAR_TABLE = 4096


@dataclass
class Piece:
    """`weights` evaluates the weights of `total`, as a multilinear function.

    A piece has `low_variables` if its claims are reduced to one point.
    """

    name: str
    code: Code
    root: bytes
    total: Affine
    weights: Callable[[list[E]], E]
    low_variables: int | None = None


@dataclass
class Folded:
    """A piece's folded row: where it lies in the folded table, and what is claimed of it."""

    piece: Piece
    r: list[E]
    total: E
    blinder_root: bytes
    xi: E
    row_offset: int = 0
    random_offset: int = 0
    factor: E = ZERO
    queries: list[tuple[E, int]] = field(default_factory=list)

    def weights(self, z: list[E]) -> E:
        """This row's share of the folded table's weights at `z`."""
        code, low = self.piece.code, lg(BLOCK)
        row = eq(z[code.m :], self.row_offset >> code.m)
        random_blocks = (
            eq_range(z[low:], self.random_offset >> low, code.t >> low) if code.t else []
        )
        result = self.factor * row * self.piece.weights(z[: code.m] + self.r)
        for factor, y in self.queries:
            y_block = pow(y, BLOCK, P)
            blocks = row * powers_at(z[low : code.m], y_block)
            blocks += dot_integers(random_blocks, powers(pow(y, code.n, P), y_block, code.t >> low))
            result += factor * blocks * powers_at(z[:low], y)
        return result


def powers(first: int, ratio: int, length: int) -> list[int]:
    result = [first]
    while len(result) < length:
        result.append(result[-1] * ratio % P)
    return result


def powers_at(point: list[E], y: int) -> E:
    """The sum of eq(point, i) y^i."""
    result = ONE
    for z in point:
        result *= E(1 + z.a * (y - 1), z.b * (y - 1), z.c * (y - 1))
        y = y * y % P
    return result


def multilinear(table: list[E], point: list[E]) -> E:
    vector, block = Vector.at(point, 0, len(table)), 256
    rows = (dot(vector.low, table[i : i + block]) for i in range(0, len(table), block))
    return dot(rows, vector.high)


def verify_opening(
    messages: Messages, pieces: list[Piece], masks: Callable[[], Piece] | None = None
) -> list[Code]:
    """Gives the codes that were queried. `masks` settles the checks, once the pieces are folded."""
    rows = [fold(messages, piece) for piece in pieces]
    if masks:
        rows.append(fold(messages, masks()))
    if not rows:
        return []
    messages.masking = False
    transcript, codes = messages.transcript, []
    for level in count(1):
        codes += [row.piece.code for row in rows]
        length = lay_out(rows)
        if length <= LONGEST_CLEAR_TABLE:
            break
        root = transcript.receive(32, "folded root")
        piece = Piece("folded rows", folded_code(length, level), root, *query(transcript, rows))
        rows = [fold(messages, piece)]

    table = transcript.elements(length, "final table")
    total, weights = query(transcript, rows)
    claim, z = messages.rounds(total, lg(length), "final round")
    messages.check(claim, Affine(multilinear(table, z) * weights(z)), "an opening")
    return codes


def masks_piece(root: bytes, weights: list[E], total: E) -> Piece:
    code = masks_code(len(weights))
    return Piece("masks", code, root, Affine(total), lambda z: multilinear(weights, z))


def reduce_to_point(messages: Messages, piece: Piece, low: int) -> tuple[Piece, list[E]]:
    """The piece with one evaluation in place of its claims, and the rows' coordinates."""
    m = piece.code.m
    claim, low_point = messages.rounds(piece.total, low, "reduction round")
    claim, high_point = messages.rounds(claim, m + lg(piece.code.rows) - low, "reduction round")
    z = low_point + high_point
    value = messages.single("reduced value")
    messages.check(claim, value * piece.weights(z), "a reduction")

    def weights(point: list[E]) -> E:
        pairs = zip(z[:m], point[:m], strict=True)
        return prod((x * y + (ONE - x) * (ONE - y) for x, y in pairs), start=ONE)

    return replace(piece, total=value, weights=weights), z[m:]


def fold(messages: Messages, piece: Piece) -> Folded:
    transcript, code = messages.transcript, piece.code
    blinder_root = transcript.receive(32, "blinder root") if code.t else b""
    if piece.low_variables is None:
        total, r = messages.rounds(piece.total, lg(code.rows), "folding round")
    else:
        piece, r = reduce_to_point(messages, piece, piece.low_variables)
        total = piece.total
    xi = ZERO
    if code.t:
        sigma = messages.single("blinder sum")
        xi = transcript.challenge()
        total += sigma * xi
    if messages.masking:
        clear = Affine(transcript.element("unmasked sum"))
        messages.check(total, clear, "an unmasked sum")
        total = clear
    assert not total.masks
    return Folded(piece, r, total.constant, blinder_root, xi)


def lay_out(rows: list[Folded]) -> int:
    length = 0
    for row in sorted(rows, key=lambda row: -row.piece.code.n):
        row.row_offset = length
        length += row.piece.code.n
    for row in rows:
        row.random_offset = length
        length += row.piece.code.t
    return length


def query(transcript: Transcript, rows: list[Folded]) -> tuple[Affine, Callable[[list[E]], E]]:
    """Steps 7 to 10, which give the sum and the weights of the folded table."""
    transcript.check_work()
    codes = [row.piece.code for row in rows]
    positions = [transcript.positions(code.queries, code.columns) for code in codes]
    values = [read_values(transcript, *pair) for pair in zip(rows, positions, strict=True)]
    gamma, power, total = transcript.challenge(), ONE, ZERO
    for row, columns, column_values in zip(rows, positions, values, strict=True):
        row.factor = power
        total += power * row.total
        power *= gamma
        for column, value in zip(columns, column_values, strict=True):
            row.queries.append((power, row.piece.code.column_point(column)))
            total += power * value
            power *= gamma
    return Affine(total), lambda z: sum((row.weights(z) for row in rows), ZERO)


def read_values(transcript: Transcript, row: Folded, positions: list[int]) -> list[E]:
    """The folded row's codeword at the positions."""
    piece, code = row.piece, row.piece.code
    factors = eq_range(row.r, 0, code.rows)
    values = [
        dot_integers(factors, words) if code.width == 1 else dot(factors, elements_of(words))
        for words in read_columns(transcript, code, piece.root, positions, piece.name)
    ]
    if not code.t:
        return values
    blinder = read_columns(transcript, code.blinder(), row.blinder_root, positions, "a blinder")
    return [value + row.xi * E(*words) for value, words in zip(values, blinder, strict=True)]
