"""An optimiser's settings, and the public numbers that follow from them (tuning.md)."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from math import floor, frexp, ldexp
from typing import NamedTuple

import h5py

from .errors import expect
from .storage import attribute, dataset, number, text
from .transcript import digest, int64, u64

OPTIMIZERS = ("sgd", "momentum", "adamw")
RULE_PARTS = ("@optimizer", "@momentum", "@beta2", "@lg_loss_scale")
TUNING_PARTS = (*RULE_PARTS, "@epsilon", "@weight_decay", "@clip", "@start", "@steps_before")


def float64(*numbers: float) -> bytes:
    return struct.pack(f"<{len(numbers)}d", *numbers)


def real(holder: h5py.Group, name: str, least: float, most: float, used: bool = True) -> float:
    """It may also be 0, and must be unless it is used."""
    value = float(attribute(holder, name, "f"))
    is_zero = float64(value) == bytes(8)
    expect(is_zero or (used and least <= value <= most), f"@{name} is out of range")
    return value


class Rule(NamedTuple):
    """What a state's tensors mean, apart from their scale."""

    optimizer: str
    momentum: float
    beta2: float

    @staticmethod
    def read(holder: h5py.Group) -> Rule:
        optimizer = text(holder, "optimizer")
        expect(optimizer in OPTIMIZERS, "the optimiser is unknown")
        momentum = real(holder, "momentum", 0.001, 0.999999, optimizer != "sgd")
        beta2 = real(holder, "beta2", 0.001, 0.999999, optimizer == "adamw")
        return Rule(optimizer, momentum, beta2)


@dataclass(frozen=True)
class Tuning:
    rule: Rule
    lg_loss_scale: int
    epsilon: float
    weight_decay: float
    clip: float
    start: int
    steps_before: int
    shuffle_seed: int | None
    lg_before: int = 0

    @staticmethod
    def read(file: h5py.File) -> Tuning:
        rule, seed = Rule.read(file), None
        if "shuffle_seed" in file:
            found = dataset(file, "shuffle_seed")
            expect(found.dtype == "<u8" and found.shape == (1,), "the shuffle's seed is mistyped")
            seed = int(found[0])
        return Tuning(
            rule,
            number(file, "lg_loss_scale", -20, 20),
            real(file, "epsilon", 1e-30, 1, rule.optimizer == "adamw"),
            real(file, "weight_decay", 1e-8, 100),
            real(file, "clip", 1e-4, 1e4),
            number(file, "start", 0, 2**40),
            number(file, "steps_before", 0, 2**40),
            seed,
        )

    def hashed(self) -> bytes:
        return (
            int64([OPTIMIZERS.index(self.rule.optimizer), self.lg_loss_scale])
            + u64(self.shuffle_seed is not None, self.shuffle_seed or 0)
            + int64([self.start, self.steps_before, self.lg_before])
            + float64(self.rule.momentum, self.rule.beta2)
            + float64(self.epsilon, self.weight_decay, self.clip)
        )

    def order(self, samples: int, count: int) -> Iterator[int]:
        """The samples at the first `count` places of the training."""
        epoch, first = divmod(self.start, samples)
        while count:
            end, moved = min(first + count, samples), dict[int, int]()
            if self.shuffle_seed is None:
                yield from range(first, end)
            else:
                for i in range(end):
                    hashed = digest(b"tessera shuffle 2\0" + u64(self.shuffle_seed, epoch, i))
                    j = i + int.from_bytes(hashed[:8], "little") % (samples - i)
                    moved[i], moved[j] = moved.get(j, j), moved.get(i, i)
                yield from (moved[i] for i in range(first, end))
            epoch, first, count = epoch + 1, 0, count - (end - first)


def nearest(x: float, scale: int) -> int:
    return (floor(ldexp(x, scale + 1)) + 1) // 2


def lowest_terms(m: int, k: int) -> tuple[int, int]:
    zeros = (m & -m).bit_length() - 1
    return (m >> zeros, k - zeros) if m else (0, 0)


def dyadic(x: float) -> tuple[int, int]:
    fraction, exponent = frexp(x)
    return lowest_terms(nearest(fraction, 16), 16 - exponent)


def share(beta: float, t: int) -> tuple[int, int]:
    """(1 - beta) / (1 - beta^t), to 16 bits."""
    one, b = 2**62, floor(ldexp(beta, 62))
    power = one
    for bit in f"{t:b}":
        power = power * power >> 62
        if bit == "1":
            power = power * b >> 62
    n, d, k = one - b, one - power, 0
    while n << k < d << 15:
        k += 1
    return lowest_terms(((n << k + 1) + d) // (2 * d), k)
