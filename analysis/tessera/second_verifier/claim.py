"""What a proof says, and the context that binds it (lowering.md, Claims)."""

import struct
from dataclasses import dataclass, field
from enum import IntEnum

from .formats import Format
from .optimiser import Tuning
from .requests import Served
from .transcript import digest, u32, u64

LOSSES = ("mse", "cross-entropy")


class Kind(IntEnum):
    RANGE = 0
    RENEWAL = 1
    INFERENCE = 2
    TRAINING = 3


@dataclass(frozen=True)
class Root:
    format: Format
    digest: bytes
    openings: int


@dataclass(frozen=True)
class Claim:
    """`of_base` marks the claim of a base's edition. `lines` is the data's `/data/lines`."""

    format: Format
    kind: Kind
    subject: bytes
    segment_cells: int
    model: Root
    new_model: Root | None = None
    data: Root | None = None
    samples: int = 0
    batch: int = 0
    labelled: int = 0
    steps: int = 0
    loss: int = 0
    prompt: int = 0
    generated: int = 0
    learning_rate: float = 0.0
    fork_cells: int = 0
    served: Served | None = None
    of_base: bool = False
    base: Root | None = None
    state: Root | None = None
    new_state: Root | None = None
    tuning: Tuning | None = None
    lines: tuple[int, ...] = ()

    @property
    def roots(self) -> tuple[Root | None, ...]:
        return self.model, self.new_model, self.data

    @property
    def further_roots(self) -> tuple[Root | None, ...]:
        return self.base, self.state, self.new_state

    @property
    def hiding(self) -> bool:
        return any(root.openings for root in self.roots + self.further_roots if root)

    @property
    def fork_size(self) -> int:
        """An edition records no `fork_cells`, and its context holds 0."""
        return self.fork_cells or self.format.segments_per_fork * self.segment_cells

    def context(self) -> bytes:
        formats = u64(*(root.format.version if root else 0 for root in self.roots))
        return (
            u64(self.format.version, self.kind, self.segment_cells)
            + u64(*(root.openings + 1 if root else 0 for root in self.roots))
            + u64(self.samples, self.batch, self.labelled, self.steps, self.loss)
            + u64(self.prompt, self.generated)
            + struct.pack("<d", self.learning_rate)
            + (
                digest(self.subject + self.served.digest_with_tags())
                if self.served
                else self.subject
            )
            + (formats if self.format.binds_formats else b"")
            + (u64(self.fork_cells) if self.format.has_forks else b"")
            + (self.tuning_digest() if self.base or self.tuning else b"")
        )

    def tuning_digest(self) -> bytes:
        hashed = b"tessera tuning 2\0"
        for root in self.further_roots:
            hashed += u64(root.openings + 1, root.format.version) if root else u64(0, 0)
        return digest(hashed + self.tuning.hashed() + u32(self.lines) if self.tuning else hashed)


@dataclass
class Ports:
    """The public inputs and outputs, by their spelling in the graph, as row-major integers."""

    inputs: dict[str, list[int]] = field(default_factory=dict)
    outputs: dict[str, list[int]] = field(default_factory=dict)
