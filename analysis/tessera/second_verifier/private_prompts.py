"""The tie between a holder's prompt and the committed one (private-prompts.md)."""

from .circuit import Circuit, Commitment
from .claim import Root
from .field import lg
from .layouts import LAST, SAMPLES, Layout
from .requests import TAGS, Served, Tokens, tag_bits
from .transcript import digest, u64
from .values import Value


def commit_prompts(circuit: Circuit, served: Served, into: Commitment) -> list[Value]:
    """The prompts, and then the pads."""
    values = []
    for size, bits in (
        (sum(each.prompt_length for each in served.private), lg(served.vocabulary) + 1),
        (TAGS * len(served.private), tag_bits(served.vocabulary)),
    ):
        circuit.allow_cut()
        values.append(Value.commit(circuit, Layout.of([(SAMPLES, size)]), bits, True, into))
    return values


class Tie:
    def __init__(self, served: Served, model_id: bytes, data: Root) -> None:
        self.served, self.bits = served, tag_bits(served.vocabulary)
        commitments = model_id + data.digest + u64(data.openings, data.format.version)
        self.challenge = digest(b"tessera prompt challenge 2" + served.digest + commitments)
        self.starts: dict[int, tuple[int, int]] = {}
        tokens = 0
        for r, request in enumerate(served.requests):
            if request.seal:
                self.starts[r] = tokens, TAGS * len(self.starts)
                tokens += request.prompt_length

    def word(self, hashed: bytes) -> int:
        return int.from_bytes(digest(hashed)[:8], "little", signed=True) >> 64 - self.bits

    def row(self, r: int, k: int) -> list[int]:
        start = b"tessera prompt row 2" + self.challenge + u64(r, k)
        return [self.word(start + u64(i)) for i in range(self.served.requests[r].prompt_length)]

    def holds(self, r: int, prompt: Tokens, salt: bytes) -> bool:
        """The holder's check of the request with the number `r`."""
        request, served = self.served.requests[r], self.served
        if len(prompt) != request.prompt_length or not all(
            0 <= t < served.vocabulary for t in prompt
        ):
            return False
        hashed = salt + served.nonce + u64(r, len(prompt), *prompt)
        secret = digest(b"tessera prompt secret 2" + hashed)

        def tag(k: int) -> int:
            pad = self.word(b"tessera prompt pad 2" + secret + u64(k))
            terms = (g * x for g, x in zip(self.row(r, k), prompt, strict=True))
            return (pad + sum(terms)) % (1 << self.bits)

        sealed = request.seal == digest(b"tessera prompt seal 2" + secret)
        return sealed and request.tags == tuple(map(tag, range(TAGS)))

    def lower(self, r: int, prompts: Value, pads: Value) -> Value:
        """The tokens of the request with the number `r`."""
        request, circuit, m = self.served.requests[r], prompts.circuit, self.bits
        (first, first_pad), n = self.starts[r], request.prompt_length
        tokens = prompts.slice(SAMPLES, first, n)
        tokens.require_under(self.served.vocabulary)
        pad = pads.slice(SAMPLES, first_pad, TAGS).swap(SAMPLES, LAST)
        elements, half = [g for k in range(TAGS) for g in self.row(r, k)], 1 << m - 1
        rows = Value.public(
            circuit, Layout.of([(LAST, TAGS), (SAMPLES, n)]), -half, half - 1, elements
        )
        tags = Value.public(circuit, Layout.of([(LAST, TAGS)]), 0, 2 * half - 1, request.tags)
        total = rows.contract(tokens, {SAMPLES}) + pad - tags
        total.cut([m, max(total.width - m, 1)], signed=True)[0].wide.zero()
        return tokens
