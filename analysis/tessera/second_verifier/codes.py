"""Reed-Solomon parameters, and columns under a Merkle root (protocol.md, Codes)."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import count

from .errors import expect, require
from .field import P, ceil_div, lg, root_of_unity, round_up
from .formats import Format
from .transcript import Transcript, digest, words_of

SALT_WORDS = 4


@dataclass(frozen=True)
class Code:
    """`width` is the words of an element: 1 in F, and 3 in E."""

    length: int
    width: int
    m: int
    c: int
    t: int = 0

    @property
    def n(self) -> int:
        return 1 << self.m

    @property
    def columns(self) -> int:
        return 1 << self.c

    @property
    def rows(self) -> int:
        return ceil_div(self.length, self.n)

    @property
    def escape(self) -> float:
        """The chance that one query misses a word that is far from the code."""
        return (self.columns + self.n + self.t) / (2 * self.columns)

    @cached_property
    def queries(self) -> int:
        queries, odds, escape = 0, 2.0**112, self.escape
        while odds > 1:
            queries, odds = queries + 1, odds * escape
        return queries

    def blinder(self) -> "Code":
        return Code(self.n, 3, self.m, self.c, self.t)

    def column_point(self, column: int) -> int:
        return pow(root_of_unity(self.c), int(f"{column:0{self.c}b}"[::-1], 2), P)


def hiding_code(length: int, width: int, m: int, openings: int, limit: Fraction) -> Code:
    for c in count(m + 1):
        expect(c <= 32, "a commitment is too large for the field")
        code = Code(length, width, m, c)
        while Fraction(code.n + code.t, code.columns) <= limit:
            if code.t >= openings * code.queries:
                return code
            code = Code(length, width, m, c, round_up(openings * code.queries, 1024))
    raise AssertionError


def cells_code(format: Format, length: int, openings: int) -> Code:
    rows = 1 << min(12, max(6, lg(length) - format.lg_max_columns))
    m = lg(max(1024, ceil_div(length, rows), min(length, 256 * openings)))
    limit = Fraction(5 if length < 2**22 and openings <= 1 else 10, 16)
    return hiding_code(length, 1, m, openings, limit)


def masks_code(length: int) -> Code:
    return hiding_code(length, 3, lg(max(1024, length)), 1, Fraction(5, 16))


def folded_code(length: int, level: int) -> Code:
    m = lg(max(1024, ceil_div(length, 16)))
    return Code(length, 3, m, m + (2 if level == 1 else 3))


def read_columns(
    transcript: Transcript, code: Code, root: bytes, positions: list[int], part: str
) -> list[tuple[int, ...]]:
    """The words of each column, without its salt, once they are seen to lie under the root."""
    words = code.rows * code.width
    size = 8 * (words + (SALT_WORDS if code.t else 0))
    leaves = [transcript.receive(size, f"{part} leaf") for _ in positions]
    known = dict(zip(positions, map(digest, leaves), strict=True))
    for _ in range(code.c):
        parents = {}
        for parent in sorted({node // 2 for node in known}):
            left, right = (
                known.get(node) or transcript.receive(32, f"{part} path")
                for node in (2 * parent, 2 * parent + 1)
            )
            parents[parent] = digest(left + right)
        known = parents
    require(known[0] == root, f"a column of {part} is not under its root")
    return [words_of(leaf)[:words] for leaf in leaves]
