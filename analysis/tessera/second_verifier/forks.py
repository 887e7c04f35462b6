"""The forks of a proof, and the closing that joins them (forks.md)."""

import struct
from dataclasses import dataclass
from itertools import accumulate, repeat
from operator import mul

from .circuit import Circuit
from .codes import Code
from .dialogue import Account, Dialogue
from .field import ZERO, E, lg
from .opening import Piece, masks_piece, verify_opening
from .transcript import Transcript, tensor_digest, u64


@dataclass(frozen=True)
class Finished:
    """What a fork leaves. With hiding, `mask_weights` must weigh its masks to `mask_sum`."""

    state: bytes
    closed: list[Account]
    mask_weights: list[E]
    mask_sum: E
    codes: list[Code]


def verify_forks(circuit: Circuit, header: Transcript, masks_root: bytes) -> list[Code]:
    """Gives the codes that were queried."""
    header_hash, count = header.squeeze(), len(circuit.forks)
    lengths = struct.unpack(f"<{count}Q", header.receive(8 * count, "fork lengths"))
    transcripts = [header.branch(header_hash + u64(f), size) for f, size in enumerate(lengths)]
    closing = header.branch(header_hash + u64(count), header.end - header.position)
    forks = [verify_fork(circuit, f, transcript) for f, transcript in enumerate(transcripts)]
    codes = [code for fork in forks for code in fork.codes]
    return codes + Closing(circuit, closing, forks, masks_root).verify()


def verify_fork(circuit: Circuit, number: int, transcript: Transcript) -> Finished:
    fork = circuit.forks[number]
    living = [each for each in circuit.commitments if each.first <= number <= each.last]
    singles = sum(len(fork.segments) + 2 * lg(each.length) + 2 for each in living)
    dialogue = Dialogue(circuit, transcript, fork.segments, living, singles)

    transcript.absorb(b"".join(tensor_digest(output.values) for output in fork.outputs))
    transcript.absorb(b"".join(each.root for each in dialogue.advice() if each.first < number))
    dialogue.receive_roots(number)
    for segment in fork.segments:
        dialogue.reduce(segment)
    due = [each for each in living if each not in circuit.closed]
    codes = verify_opening(dialogue.messages, dialogue.pieces(due))
    weights, total = dialogue.messages.settle() if circuit.hiding else ([], ZERO)
    transcript.finish()
    closed = [dialogue.accounts[commitment] for commitment in circuit.closed]
    return Finished(transcript.squeeze(), closed, weights, total, codes)


class Closing:
    def __init__(
        self, circuit: Circuit, transcript: Transcript, forks: list[Finished], masks_root: bytes
    ) -> None:
        self.circuit, self.transcript = circuit, transcript
        self.forks, self.masks_root = forks, masks_root
        singles = sum(2 * lg(commitment.length) + 3 for commitment in circuit.closed)
        self.dialogue = Dialogue(circuit, transcript, [], circuit.closed, singles)
        transcript.absorb(b"".join(fork.state for fork in forks))
        self.thetas = self.draw_powers()

    def draw_powers(self) -> list[E]:
        """One for each fork, from the first power on."""
        return list(accumulate(repeat(self.transcript.challenge(), len(self.forks)), mul))

    def verify(self) -> list[Code]:
        dialogue, hiding = self.dialogue, self.circuit.hiding
        dialogue.messages.masking = hiding
        for j, account in enumerate(dialogue.accounts.values()):
            total = ZERO
            for theta, fork in zip(self.thetas, self.forks, strict=True):
                total += theta * fork.closed[j].total.constant
                account.claims += [(cells, w * theta) for cells, w in fork.closed[j].claims]
            account.total = dialogue.messages.masked(total)
        pieces = list(map(dialogue.piece, self.circuit.closed))
        codes = verify_opening(dialogue.messages, pieces, self.join_masks if hiding else None)
        self.transcript.finish()
        assert not dialogue.messages.put_off
        return codes

    def join_masks(self) -> Piece:
        """The weight on an import moves to the forks' masks that it stands for."""
        own, total = self.dialogue.messages.settle()
        places = slice(1, 1 + len(self.circuit.closed))
        imports = own[places]
        own[places] = [ZERO] * len(imports)
        joined = []
        for phi, theta, fork in zip(self.draw_powers(), self.thetas, self.forks, strict=True):
            total += phi * fork.mask_sum
            weights = [phi * weight for weight in fork.mask_weights]
            for imported, account in zip(imports, fork.closed, strict=True):
                for i, weight in (account.total * (theta * imported)).masks.items():
                    weights[i] -= weight
            joined += weights
        return masks_piece(self.masks_root, joined + own, total)
