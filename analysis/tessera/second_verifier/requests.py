"""Requests with their answers, and the lines that spell them (requests.md)."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

from .errors import Rejected, require
from .field import lg
from .transcript import digest, u64

MILLION = 10**6
TAGS = 5
Tokens = tuple[int, ...]


@dataclass(frozen=True)
class Request:
    """A private one has a `seal` and `tags`, and no `prompt`. Fractions are in millionths."""

    id: bytes
    prompt: Tokens
    prompt_length: int
    answer: Tokens
    stops: Tokens
    max_tokens: int
    temperature: int
    top_k: int
    top_p: int
    seed: bytes
    seal: bytes
    tags: tuple[int, ...]

    @property
    def length(self) -> int:
        return self.prompt_length + len(self.answer) - 1

    @property
    def manner(self) -> tuple[int, int, int]:
        """Requests are alike if this is equal."""
        return (self.temperature, self.top_k, self.top_p) if self.temperature else (0, 0, 0)

    def draw(self, i: int) -> int:
        hashed = digest(b"tessera sample 2" + u64(i, len(self.seed)) + self.seed)
        return int.from_bytes(hashed[:4], "little")

    def hashed(self) -> bytes:
        lengths = map(len, (self.id, self.seed, range(self.prompt_length), self.answer, self.stops))
        settings = self.max_tokens, self.temperature, self.top_k, self.top_p, bool(self.seal)
        texts = self.id + self.seed + (self.seal or u64(*self.prompt))
        return u64(*lengths, *settings) + texts + u64(*self.answer, *self.stops)

    def line(self) -> bytes:
        prompt = f'"prompt_tokens":{listed(self.prompt)}'
        if self.seal:
            prompt = f'"prompt_length":{self.prompt_length},"seal":"{self.seal.hex()}"'
            prompt += f',"tags":{listed(self.tags)}'
        members = [
            f'"id":{quoted(self.id)}',
            prompt,
            f'"answer_tokens":{listed(self.answer)}',
            f'"stop_tokens":{listed(self.stops)}',
            f'"max_tokens":{self.max_tokens}',
            f'"temperature":{decimal(self.temperature)}',
            f'"top_k":{self.top_k}',
            f'"top_p":{decimal(self.top_p or MILLION)}',
            *([f'"seed":{quoted(self.seed)}'] if self.seed else []),
        ]
        return ("{" + ",".join(members) + "}\n").encode()

    def check(self, vocabulary: int, most: int) -> None:
        for text in (self.id, self.seed):
            require(len(text) <= 1024 and 0 not in text, "an id or a seed is not allowed")
        require(1 <= self.prompt_length <= most, "a prompt is empty or too long")
        tokens = self.prompt + self.answer + self.stops
        require(all(0 <= t < vocabulary for t in tokens), "a token is outside the vocabulary")
        require(len(self.stops) <= 256, "a request has too many stop tokens")
        require(1 <= self.max_tokens < 2**31 and 0 <= self.top_k < 2**31, "a limit is out of range")
        require(0 <= self.temperature <= 100 * MILLION, "a temperature is out of range")
        require(0 <= self.top_p < MILLION, "a top_p is out of range")
        require(self.seed or not self.temperature, "a sampled request has no seed")
        if self.seal:
            require(len(self.seal) == 32 and len(self.tags) == TAGS, "a seal is malformed")
            require(all(0 <= t < 1 << tag_bits(vocabulary) for t in self.tags), "a tag is too wide")
        limit = min(self.max_tokens, most + 1 - self.prompt_length)
        require(1 <= len(self.answer) <= limit, "an answer is empty or too long")
        require(set(self.stops).isdisjoint(self.answer[:-1]), "an answer goes on after a stop")
        require(
            self.answer[-1] in self.stops or len(self.answer) == limit, "an answer is cut short"
        )


def tag_bits(vocabulary: int) -> int:
    return lg(vocabulary) + 32


def listed(numbers: Tokens) -> str:
    return f"[{','.join(map(str, numbers))}]"


def quoted(text: bytes) -> str:
    escaped = re.sub(r'["\\]', r"\\\g<0>", text.decode())
    return '"' + re.sub(r"[\x00-\x1f]", lambda found: f"\\u{ord(found[0]):04x}", escaped) + '"'


def decimal(millionths: int) -> str:
    return f"{millionths // MILLION}.{millionths % MILLION:06}".rstrip("0").rstrip(".")


def parse_request(line: bytes) -> Request:
    """It reads loosely, and then requires the one spelling of what it has read."""

    def numbers(key: str) -> Tokens:
        return tuple(map(int, found.get(key, ())))

    try:
        found: dict[str, Any] = json.loads(line.decode(), parse_float=lambda x: Decimal(x[:20]))
        request = Request(
            found["id"].encode(),
            numbers("prompt_tokens"),
            int(found["prompt_length"]) if found.get("seal") else len(found["prompt_tokens"]),
            numbers("answer_tokens"),
            numbers("stop_tokens"),
            int(found["max_tokens"]),
            int(Decimal(found["temperature"]) * MILLION),
            int(found["top_k"]),
            int(Decimal(found["top_p"]) * MILLION) % MILLION,
            found.get("seed", "").encode(),
            bytes.fromhex(found.get("seal", "")),
            numbers("tags"),
        )
    except (ArithmeticError, AttributeError, KeyError, RecursionError, TypeError, ValueError) as e:
        raise Rejected(f"a request is malformed: {e!r}") from e
    require(request.line() == line, "a request is not in its one spelling")
    return request


@dataclass(frozen=True)
class Served:
    """All that a proof of requests says, for a model with this vocabulary."""

    requests: list[Request]
    within: int
    nonce: bytes
    vocabulary: int

    @staticmethod
    def parse(lines: bytes, within: int, nonce: bytes, vocabulary: int, most: int) -> Served:
        require(lines.endswith(b"\n") and lines.count(b"\n") <= 2**16, "too few or many requests")
        requests = [parse_request(line + b"\n") for line in lines[:-1].split(b"\n")]
        for request in requests:
            request.check(vocabulary, most)
        require(len({each.id for each in requests}) == len(requests), "two requests have one id")
        require(sum(each.length for each in requests) <= 2**24, "the requests are too long")
        return Served(requests, within, nonce, vocabulary)

    @property
    def private(self) -> list[Request]:
        return [each for each in self.requests if each.seal]

    @cached_property
    def digest(self) -> bytes:
        start = b"tessera requests 2" + u64(len(self.requests), self.within) + self.nonce
        return digest(start + b"".join(each.hashed() for each in self.requests))

    def digest_with_tags(self) -> bytes:
        return digest(self.digest + b"".join(u64(*each.tags) for each in self.private))
