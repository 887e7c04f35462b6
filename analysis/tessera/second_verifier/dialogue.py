"""What happens within one transcript (protocol.md, A segment)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from .circuit import BLOCK, Cells, Circuit, Commitment, Segment, row_of, size_of
from .codes import cells_code
from .equation import Equation
from .field import ONE, ZERO, E, lg, round_up
from .lookups import Forest, verify_lookups
from .messages import Affine, Messages
from .opening import Piece
from .products import verify_products
from .transcript import Transcript
from .weights import Weights


@dataclass
class Account:
    """What has been claimed of a commitment, and waits for its opening."""

    total: Affine = field(default_factory=Affine)
    claims: list[tuple[Cells, Weights]] = field(default_factory=list)

    def weights(self, z: list[E]) -> E:
        at = {cells: Weights.at(z, cells.shape, cells.offset) for cells in dict(self.claims)}
        return sum((weights.dot(at[cells]) for cells, weights in self.claims), ZERO)


def low_variables(commitment: Commitment) -> int:
    """How many variables the reduction binds first."""
    shapes = [cells.shape for cells in commitment.tensors]

    def cost(b: int) -> int:
        narrow = (round_up(size_of(shape), BLOCK) for shape in shapes if row_of(shape) < 1 << b)
        return (commitment.length >> b) + sum(narrow)

    return min(range(min(10, lg(commitment.length) - 10) + 1), key=cost)


class Dialogue:
    """The only transcript of format 1, or that of a fork or of the closing.

    Its masks have room for the segments, and for `singles` more, which the commitments need.
    """

    def __init__(
        self,
        circuit: Circuit,
        transcript: Transcript,
        segments: Sequence[Segment],
        commitments: Iterable[Commitment],
        singles: int,
    ) -> None:
        self.circuit, self.transcript = circuit, transcript
        self.accounts = {commitment: Account() for commitment in commitments}
        forests, depths = list(map(Forest, segments)), sum(map(Segment.depth, segments))
        pairs = depths + sum(2 * forest.trees * (forest.height + 1) for forest in forests)
        singles += 97 * depths + sum(forest.height * (forest.height - 1) for forest in forests)
        self.messages = Messages(transcript, pairs, singles)

    def advice(self) -> list[Commitment]:
        return [each for each in self.accounts if each not in self.circuit.named]

    def receive_roots(self, stage: int) -> None:
        for commitment in self.advice():
            if commitment.first == stage:
                commitment.root = self.transcript.receive(32, "advice root")

    def reduce(self, segment: Segment) -> None:
        """Steps 2 to 5, which leave nothing but claims on commitments."""
        self.messages.masking = self.circuit.hiding
        equation = Equation()
        if segment.lookups:
            verify_lookups(self.messages, equation, Forest(segment))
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
        claimed = [c for c in self.accounts if c in equation.fresh]
        if not claimed:
            self.messages.check(left, Affine(), "an equation of public values")
        for commitment in claimed:
            share = left if commitment is claimed[-1] else self.messages.single("commitment sum")
            left -= share
            gamma, account = self.transcript.challenge(), self.accounts[commitment]
            account.total += share * gamma
            account.claims += [(cells, w * gamma) for cells, w in equation.fresh[commitment]]

    def pieces(self, due: Iterable[Commitment]) -> list[Piece]:
        return [self.piece(commitment) for commitment in due if self.accounts[commitment].claims]

    def piece(self, commitment: Commitment) -> Piece:
        name = "a named commitment" if commitment in self.circuit.named else "advice"
        code = cells_code(commitment.format, commitment.length, commitment.openings)
        account = self.accounts[commitment]
        low = low_variables(commitment) if self.circuit.format.reduces_claims else None
        return Piece(name, code, commitment.root, account.total, account.weights, low)
