"""Verifies a proof of a circuit (protocol.md, The transcript; A segment; Soundness)."""

from dataclasses import dataclass, field
from math import log2

from .circuit import Cells, Circuit, Commitment, Segment, row_of
from .codes import Code, cells_code
from .equation import Equation
from .errors import require
from .field import ONE, ZERO, E, P, lg
from .lookups import Forest, verify_lookups
from .messages import Affine, Messages
from .opening import Piece, verify_opening
from .products import verify_products
from .transcript import Transcript, digest, int64, u64
from .weights import Weights

LABEL = b"Tessera proof 1: Goldilocks^3, BLAKE2s-256, unique decoding\0"
CHUNK = 4096
HASH_BITS = 128
WORK_BITS = 16


@dataclass(frozen=True)
class Accepted:
    bits: float
    segments: int
    parts: list[tuple[str, range]]


@dataclass
class Account:
    """What has been claimed of a commitment, and waits for its opening."""

    total: Affine = field(default_factory=Affine)
    claims: list[tuple[Cells, Weights]] = field(default_factory=list)

    def weights(self, z: list[E]) -> E:
        at = {cells: Weights.at(z, cells.shape, cells.offset) for cells in dict(self.claims)}
        return sum((weights.dot(at[cells]) for cells, weights in self.claims), ZERO)


def statement(circuit: Circuit, context: bytes) -> bytes:
    parts = [LABEL, u64(circuit.hiding, circuit.segment_cells, len(circuit.named), len(context))]
    parts.append(context)
    for named in circuit.named:
        parts += (u64(named.length, named.openings, named.ranges_proved), named.root)
    for public in circuit.publics:
        values = public.values
        require(public.low <= min(values), "a public value is under its bound")
        require(public.high >= max(values), "a public value is over its bound")
        chunks = (digest(int64(values[i : i + CHUNK])) for i in range(0, len(values), CHUNK))
        parts.append(digest(b"".join(chunks)))
    return b"".join(parts)


class Verifier:
    def __init__(self, circuit: Circuit, context: bytes, proof: bytes) -> None:
        circuit.finish()
        self.circuit = circuit
        self.transcript = Transcript(statement(circuit, context), proof)
        self.forests = [Forest(segment) for segment in circuit.segments]
        self.messages = Messages(self.transcript, *self.room_for_masks())
        self.accounts = {commitment: Account() for commitment in circuit.commitments}
        self.codes: list[Code] = []

    def room_for_masks(self) -> tuple[int, int]:
        depths = sum(segment.depth() for segment in self.circuit.segments)
        pairs = depths + sum(2 * forest.trees * (forest.height + 1) for forest in self.forests)
        singles = 97 * depths + sum(forest.height * (forest.height - 1) for forest in self.forests)
        return pairs, singles + sum(c.last - c.first + 14 for c in self.circuit.commitments)

    def run(self) -> Accepted:
        circuit = self.circuit
        masks_root = self.transcript.receive(32, "masks root") if circuit.hiding else None
        for number, segment in enumerate(circuit.segments):
            self.messages.masking = circuit.hiding
            self.reduce(number, segment)
            self.open(number, masks_root if segment is circuit.segments[-1] else None)
        self.transcript.finish()
        assert not self.messages.put_off
        return Accepted(self.security(), len(circuit.segments), self.transcript.parts)

    def reduce(self, number: int, segment: Segment) -> None:
        """Steps 1 to 5, which leave nothing but claims on commitments."""
        for commitment in self.circuit.commitments[len(self.circuit.named) :]:
            if commitment.first == number:
                commitment.root = self.transcript.receive(32, "advice root")
        equation = Equation()
        if segment.lookups:
            verify_lookups(self.messages, equation, self.forests[number])
        self.claim_zeros(equation, segment)
        for depth in range(segment.depth(), 0, -1):
            verify_products(self.messages, equation, depth)
        assert not equation.products
        self.share_out(equation)

    def claim_zeros(self, equation: Equation, segment: Segment) -> None:
        point, gamma, power = self.transcript.point(34), self.transcript.challenge(), ONE
        for zero in segment.zeros:
            power *= gamma
            variables = lg(zero.shape[0] * row_of(zero.shape))
            equation.claim(zero, Weights.at(point[:variables], zero.shape) * power)

    def share_out(self, equation: Equation) -> None:
        left = equation.total - Affine(equation.computed)
        claimed = [c for c in self.circuit.commitments if c in equation.fresh]
        if not claimed:
            self.messages.check(left, Affine(), "an equation of public values")
        for commitment in claimed:
            share = left if commitment is claimed[-1] else self.messages.single("commitment sum")
            left -= share
            gamma, account = self.transcript.challenge(), self.accounts[commitment]
            account.total += share * gamma
            account.claims += [(cells, w * gamma) for cells, w in equation.fresh[commitment]]

    def open(self, number: int, masks_root: bytes | None) -> None:
        due = [c for c, account in self.accounts.items() if c.last == number and account.claims]
        self.codes += verify_opening(self.messages, list(map(self.piece, due)), masks_root)

    def piece(self, commitment: Commitment) -> Piece:
        name = "a named commitment" if commitment in self.circuit.named else "advice"
        code, account = (
            cells_code(commitment.length, commitment.openings),
            self.accounts[commitment],
        )
        return Piece(name, code, commitment.root, account.total, account.weights)

    def security(self) -> float:
        """Minus the logarithm of the worst round's error."""
        terms = [27 * forest.length for forest in self.forests]
        terms += [34 + len(segment.zeros) for segment in self.circuit.segments]
        terms += [code.columns + 2 for code in self.codes]
        terms += [sum(code.queries + 1 for code in self.codes), self.messages.mask_count]
        queries = (WORK_BITS - code.queries * log2(code.escape) for code in self.codes)
        return min(HASH_BITS, log2(P**3 / max(terms)), *queries)


def verify_circuit(circuit: Circuit, context: bytes, proof: bytes) -> Accepted:
    return Verifier(circuit, context, proof).run()
