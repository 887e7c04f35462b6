"""The proof's bytes, and the challenges that follow from them (protocol.md, The transcript)."""

import hashlib
import struct
from collections.abc import Sequence

from .errors import require
from .field import E, P
from .formats import Format

CHUNK = 4096


def digest(data: bytes) -> bytes:
    return hashlib.blake2s(data).digest()


def u64(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}Q", *numbers)


def u32(numbers: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(numbers)}I", *numbers)


def int64(numbers: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(numbers)}q", *numbers)


def tensor_digest(values: Sequence[int]) -> bytes:
    chunks = (digest(int64(values[i : i + CHUNK])) for i in range(0, len(values), CHUNK))
    return digest(b"".join(chunks))


def words_of(data: bytes) -> tuple[int, ...]:
    words = struct.unpack(f"<{len(data) // 8}Q", data)
    require(max(words) < P, "a word is not canonical")
    return words


def elements_of(words: Sequence[int]) -> list[E]:
    return [E(*words[i : i + 3]) for i in range(0, len(words), 3)]


class Transcript:
    """`parts` records which bytes of the proof were read as what."""

    def __init__(self, format: Format, statement: bytes, proof: bytes) -> None:
        self.format = format
        self.state = hashlib.blake2s(statement)
        self.proof = proof
        self.position, self.end = 0, len(proof)
        self.parts: list[tuple[str, range]] = []

    def branch(self, start: bytes, size: int) -> "Transcript":
        """Hands the next bytes of the proof to a transcript of their own."""
        require(self.position + size <= self.end, "the proof is too short")
        branch = Transcript(self.format, start, self.proof)
        branch.position, branch.end, branch.parts = self.position, self.position + size, self.parts
        self.position = branch.end
        return branch

    def absorb(self, data: bytes) -> None:
        """For what both sides know, and so is no part of the proof."""
        self.state.update(data)

    def receive(self, size: int, part: str) -> bytes:
        start, self.position = self.position, self.position + size
        require(self.position <= self.end, "the proof is too short")
        self.parts.append((part, range(start, self.position)))
        data = self.proof[start : self.position]
        self.absorb(data)
        return data

    def elements(self, count: int, part: str) -> list[E]:
        return elements_of(words_of(self.receive(24 * count, part)))

    def element(self, part: str) -> E:
        return self.elements(1, part)[0]

    def squeeze(self) -> bytes:
        result = self.state.digest()
        self.state = hashlib.blake2s(result)
        return result

    def challenge(self) -> E:
        while True:
            words = struct.unpack_from("<3Q", self.squeeze())
            if max(words) < P:
                return E(*words)

    def point(self, coordinates: int) -> list[E]:
        return [self.challenge() for _ in range(coordinates)]

    def positions(self, count: int, columns: int) -> list[int]:
        numbers: list[int] = []
        while len(numbers) < count:
            numbers += struct.unpack("<8I", self.squeeze())
        return sorted({number % columns for number in numbers[:count]})

    def check_work(self) -> None:
        state = self.squeeze()
        work = digest(state + self.receive(8, "nonce"))
        require(work[:2] == b"\0\0", "the proof of work is wrong")
        if self.format.discards_work_hash:
            self.squeeze()

    def finish(self) -> None:
        require(self.position == self.end, "bytes follow the proof")
