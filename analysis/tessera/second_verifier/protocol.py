"""Verifies a proof of a circuit (protocol.md, The transcript; A segment; Soundness)."""

from dataclasses import dataclass, field
from math import log2

from .circuit import BLOCK, Cells, Circuit, Commitment, Public, Segment, row_of, size_of
from .codes import Code, cells_code
from .equation import Equation
from .errors import require
from .field import ONE, ZERO, E, P, lg, round_up
from .lookups import Forest, verify_lookups
from .messages import Affine, Messages
from .opening import Piece, verify_opening
from .products import verify_products
from .transcript import Transcript, digest, int64, u64
from .weights import Weights

LABEL = "Tessera proof {}: Goldilocks^3, BLAKE2s-256, unique decoding"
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


def public_digest(public: Public) -> bytes:
    values = public.values
    chunks = (digest(int64(values[i : i + CHUNK])) for i in range(0, len(values), CHUNK))
    return digest(b"".join(chunks))


def statement(circuit: Circuit, context: bytes) -> bytes:
    sizes = u64(circuit.hiding, circuit.segment_cells, len(circuit.named), len(context))
    parts = [circuit.format.label(LABEL), sizes, context]
    for named in circuit.named:
        parts += (u64(named.length, named.openings, named.ranges_proved), named.root)
    outputs = {output for segment in circuit.segments for output in segment.outputs}
    for public in circuit.publics:
        require(public.low <= min(public.values), "a public value is under its bound")
        require(public.high >= max(public.values), "a public value is over its bound")
        if not (circuit.format.late_outputs and public in outputs):
            parts.append(public_digest(public))
    return b"".join(parts)


def low_variables(commitment: Commitment) -> int:
    """How many variables the reduction binds first."""
    shapes = [cells.shape for cells in commitment.tensors]

    def cost(b: int) -> int:
        narrow = (round_up(size_of(shape), BLOCK) for shape in shapes if row_of(shape) < 1 << b)
        return (commitment.length >> b) + sum(narrow)

    return min(range(min(10, lg(commitment.length) - 10) + 1), key=cost)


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
        for commitment in self.circuit.commitments:
            opening = 2 * lg(commitment.length) + 1 if self.circuit.format.reduces_claims else 12
            singles += commitment.last - commitment.first + 2 + opening
        return pairs, singles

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
        if self.circuit.format.late_outputs:
            self.transcript.absorb(b"".join(map(public_digest, segment.outputs)))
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
        code = cells_code(commitment.format, commitment.length, commitment.openings)
        account = self.accounts[commitment]
        low = low_variables(commitment) if self.circuit.format.reduces_claims else None
        return Piece(name, code, commitment.root, account.total, account.weights, low)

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
