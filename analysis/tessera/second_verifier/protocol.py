"""Verifies a proof of a circuit (protocol.md, The transcript; Soundness)."""

from dataclasses import dataclass
from math import log2

from .circuit import Circuit
from .codes import Code
from .dialogue import Dialogue
from .errors import require
from .field import P
from .forks import verify_forks
from .lookups import Forest
from .opening import Piece, masks_piece, verify_opening
from .transcript import Transcript, tensor_digest, u64

LABEL = "Tessera proof {}: Goldilocks^3, BLAKE2s-256, unique decoding"
HASH_BITS = 128
WORK_BITS = 16


@dataclass(frozen=True)
class Accepted:
    bits: float
    circuit: Circuit
    parts: list[tuple[str, range]]

    @property
    def segments(self) -> int:
        return len(self.circuit.segments)

    @property
    def forks(self) -> int:
        return len(self.circuit.forks)


def statement(circuit: Circuit, context: bytes) -> bytes:
    sizes = u64(circuit.hiding, circuit.segment_cells, len(circuit.named), len(context))
    sizes += u64(circuit.fork_cells) if circuit.format.has_forks else b""
    parts = [circuit.format.label(LABEL), sizes, context]
    for named in circuit.named:
        parts += (u64(named.length, named.openings, named.ranges_proved), named.root)
    outputs = {output for fork in circuit.forks for output in fork.outputs}
    for public in circuit.publics:
        require(public.low <= min(public.values), "a public value is under its bound")
        require(public.high >= max(public.values), "a public value is over its bound")
        if not (circuit.format.has_forks and public in outputs):
            parts.append(tensor_digest(public.values))
    return b"".join(parts)


def verify_segments(circuit: Circuit, transcript: Transcript, masks_root: bytes) -> list[Code]:
    """Format 1, which has one transcript. Gives the codes that were queried."""
    singles = sum(each.last - each.first + 14 for each in circuit.commitments)
    dialogue = Dialogue(circuit, transcript, circuit.segments, circuit.commitments, singles)

    def masks() -> Piece:
        return masks_piece(masks_root, *dialogue.messages.settle())

    codes = []
    for number, segment in enumerate(circuit.segments):
        dialogue.receive_roots(number)
        dialogue.reduce(segment)
        pieces = dialogue.pieces(each for each in circuit.commitments if each.last == number)
        settles = circuit.hiding and segment is circuit.segments[-1]
        codes += verify_opening(dialogue.messages, pieces, masks if settles else None)
    assert not dialogue.messages.put_off
    return codes


def security(circuit: Circuit, codes: list[Code]) -> float:
    """Minus the logarithm of the worst round's error.

    The `e` and `gamma` that settle the checks are covered by the columns of the masks' code.
    """
    terms = [27 * Forest(segment).length for segment in circuit.segments]
    terms += [34 + len(segment.zeros) for segment in circuit.segments]
    terms += [code.columns + 2 for code in codes]
    terms += [sum(code.queries + 1 for code in codes), len(circuit.forks)]
    queries = (WORK_BITS - code.queries * log2(code.escape) for code in codes)
    return min(HASH_BITS, log2(P**3 / max(terms)), *queries)


class Verifier:
    def __init__(self, circuit: Circuit, context: bytes, proof: bytes) -> None:
        circuit.finish()
        self.circuit = circuit
        self.transcript = Transcript(circuit.format, statement(circuit, context), proof)

    def run(self) -> Accepted:
        circuit, transcript = self.circuit, self.transcript
        masks_root = transcript.receive(32, "masks root") if circuit.hiding else b""
        verify = verify_forks if circuit.format.has_forks else verify_segments
        bits = security(circuit, verify(circuit, transcript, masks_root))
        transcript.finish()
        return Accepted(bits, circuit, transcript.parts)


def verify_circuit(circuit: Circuit, context: bytes, proof: bytes) -> Accepted:
    return Verifier(circuit, context, proof).run()
