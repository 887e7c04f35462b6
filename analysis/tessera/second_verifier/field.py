"""Goldilocks and its cubic extension (protocol.md, Conventions)."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

P = 2**64 - 2**32 + 1


class E:
    """a + b x + c x^2, where x^3 = 2."""

    __slots__ = ("a", "b", "c")

    def __init__(self, a: int, b: int = 0, c: int = 0) -> None:
        self.a, self.b, self.c = a % P, b % P, c % P

    def __add__(self, other: E) -> E:
        return E(self.a + other.a, self.b + other.b, self.c + other.c)

    def __sub__(self, other: E) -> E:
        return E(self.a - other.a, self.b - other.b, self.c - other.c)

    def __neg__(self) -> E:
        return E(-self.a, -self.b, -self.c)

    def __mul__(self, other: E) -> E:
        a, b, c, d, e, f = self.a, self.b, self.c, other.a, other.b, other.c
        return E(a * d + 2 * (b * f + c * e), a * e + b * d + 2 * c * f, a * f + b * e + c * d)

    def __bool__(self) -> bool:
        return bool(self.a or self.b or self.c)

    def times(self, k: int) -> E:
        return E(self.a * k, self.b * k, self.c * k)

    def inverse(self) -> E:
        a, b, c = self.a, self.b, self.c
        adjugate = E(a * a - 2 * b * c, 2 * c * c - a * b, b * b - a * c)
        return adjugate.times(pow((self * adjugate).a, -1, P))


ZERO, ONE = E(0), E(1)


def lg(n: int) -> int:
    return max(n - 1, 0).bit_length()


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple


def root_of_unity(k: int) -> int:
    return pow(7, (P - 1) >> k, P)


def dot(left: Iterable[E], right: Iterable[E]) -> E:
    """The shorter operand counts as zero past its end."""
    a = b = c = 0
    for x, y in zip(left, right, strict=False):
        a += x.a * y.a + 2 * (x.b * y.c + x.c * y.b)
        b += x.a * y.b + x.b * y.a + 2 * x.c * y.c
        c += x.a * y.c + x.b * y.b + x.c * y.a
    return E(a, b, c)


def dot_integers(left: Iterable[E], right: Iterable[int]) -> E:
    a = b = c = 0
    for x, k in zip(left, right, strict=False):
        a += x.a * k
        b += x.b * k
        c += x.c * k
    return E(a, b, c)


def eq(point: Sequence[E], position: int) -> E:
    result = ONE
    for bit, z in enumerate(point):
        result *= z if position >> bit & 1 else ONE - z
    return result


def eq_range(point: Sequence[E], start: int, count: int) -> list[E]:
    """eq(point, i) for `count` positions from `start`."""
    assert start + count <= 1 << len(point)
    values = [ONE]
    for bit in reversed(range(len(point))):
        children: list[E] = []
        for value in values:
            odd = value * point[bit]
            children += (value - odd, odd)
        first, last = start >> bit, (start + count - 1) >> bit
        values = children[first & 1 :][: last - first + 1]
    return values
