"""Masked values, and the checks on them (protocol.md, Messages and masks; Settling the checks)."""

from __future__ import annotations

from dataclasses import dataclass, field

from .errors import require
from .field import ONE, ZERO, E
from .transcript import Transcript


@dataclass(frozen=True)
class Affine:
    """`constant` plus the sum of `masks[i] h[i]`."""

    constant: E = ZERO
    masks: dict[int, E] = field(default_factory=dict)

    def __add__(self, other: Affine) -> Affine:
        masks = dict(self.masks)
        for i, weight in other.masks.items():
            masks[i] = masks[i] + weight if i in masks else weight
        return Affine(self.constant + other.constant, masks)

    def __sub__(self, other: Affine) -> Affine:
        return self + other * -ONE

    def __mul__(self, factor: E) -> Affine:
        return Affine(self.constant * factor, {i: w * factor for i, w in self.masks.items()})


@dataclass(frozen=True)
class Pair:
    left: Affine
    right: Affine
    product: Affine


class Messages:
    def __init__(self, transcript: Transcript, pairs: int, singles: int) -> None:
        self.transcript = transcript
        self.masking = False
        self.mask_count = 1 + 4 * pairs + singles
        self.pair_masks = range(1, 1 + 4 * pairs, 4)
        self.free_pairs = iter(self.pair_masks)
        self.free_singles = iter(range(1 + 4 * pairs, self.mask_count))
        self.put_off: list[Affine] = []

    def single(self, part: str) -> Affine:
        return self.masked(self.transcript.element(part))

    def masked(self, sent: E) -> Affine:
        return Affine(sent, {next(self.free_singles): -ONE} if self.masking else {})

    def pair(self, part: str) -> Pair:
        a, b = self.transcript.elements(2, part)
        if not self.masking:
            return Pair(Affine(a), Affine(b), Affine(a * b))
        x = next(self.free_pairs)
        y, z = x + 1, x + 2
        return Pair(
            Affine(a, {x: -ONE}), Affine(b, {y: -ONE}), Affine(a * b, {y: -a, x: -b, z: ONE})
        )

    def check(self, left: Affine, right: Affine, what: str) -> None:
        difference = left - right
        if difference.masks:
            assert self.masking
            self.put_off.append(difference)
        else:
            require(not difference.constant, f"{what} is wrong")

    def round(self, claim: Affine, part: str, at: E | None = None) -> tuple[Affine, E]:
        """The next claim, and the challenge."""
        at_zero, leading = self.single(part), self.single(part)
        if at is None:
            at_one = claim - at_zero
        else:
            require(at, "a challenge is zero")
            at_one = (claim - at_zero * (ONE - at)) * at.inverse()
        r = self.transcript.challenge()
        return at_zero * (ONE - r) + at_one * r + leading * (r * r - r), r

    def rounds(self, claim: Affine, count: int, part: str) -> tuple[Affine, list[E]]:
        point = [ZERO] * count
        for bit in reversed(range(count)):
            claim, point[bit] = self.round(claim, part)
        return claim, point

    def settle(self) -> tuple[list[E], E]:
        """Turns the checks that were put off into weights on the masks, and their sum."""
        e = self.transcript.challenge()
        power, products = ONE, {0: -ONE}
        for x in self.pair_masks:
            y, z, s = x + 1, x + 2, x + 3
            power *= e
            u = self.transcript.element("product masks")
            self.put_off.append(Affine(u, {s: -ONE, x: -power}))
            products |= {y: u, z: -power}
        self.put_off.append(Affine(ZERO, products))

        gamma = self.transcript.challenge()
        power, weights, value = ONE, [ZERO] * self.mask_count, ZERO
        for function in self.put_off:
            value += power * function.constant
            for i, weight in function.masks.items():
                weights[i] -= power * weight
            power *= gamma
        self.put_off, self.masking = [], False
        return weights, value
