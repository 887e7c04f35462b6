"""What a proof says, and the context that binds it (lowering.md, Claims)."""

import struct
from dataclasses import dataclass, field
from enum import IntEnum

from .formats import Format
from .transcript import u64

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

    @property
    def roots(self) -> tuple[Root | None, ...]:
        return self.model, self.new_model, self.data

    @property
    def hiding(self) -> bool:
        return any(root.openings for root in self.roots if root)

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
            + self.subject
            + (formats if self.format.binds_formats else b"")
            + (u64(self.fork_cells) if self.format.has_forks else b"")
        )


@dataclass
class Ports:
    """The public inputs and outputs, by their spelling in the graph, as row-major integers."""

    inputs: dict[str, list[int]] = field(default_factory=dict)
    outputs: dict[str, list[int]] = field(default_factory=dict)
