"""Compares the proved requests with a reader's own (requests.md, Comparing with a reader's lines).

There is no tokenizer here, so a line that holds text is refused.
"""

import json
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from .errors import Unusable, expect, require
from .private_prompts import Tie
from .requests import MILLION, Request, Served

DEFAULTS: dict[str, Any] = {"max_tokens": 256, "temperature": 0, "top_k": 0, "top_p": 1, "seed": ""}
KEYS = {*DEFAULTS, "id", "prompt_tokens", "answer_tokens", "stop_tokens", "private", "salt"}


class Line(NamedTuple):
    """An id or an answer that the request lacks is not compared. Only a private one has a salt."""

    request: Request
    has_id: bool
    salt: bytes

    def agrees(self, served: Served, r: int, tie: Tie | None) -> bool:
        asked, proved = self.request, served.requests[r]
        shown = replace(
            asked,
            id=asked.id if self.has_id else proved.id,
            answer=asked.answer or proved.answer,
            stops=proved.stops if set(asked.stops) == set(proved.stops) else asked.stops,
        )
        if not self.salt:
            return shown == proved
        same = replace(shown, prompt=(), seal=proved.seal, tags=proved.tags) == proved
        return bool(same and proved.seal and tie and tie.holds(r, asked.prompt, self.salt))


def millionths(number: str | int) -> int:
    exact = Fraction(number) * MILLION
    expect(exact >= 0, f"{number} is negative")
    return max(int(exact + Fraction(1, 2)), exact > 0)


def parse_line(text: str, stop_tokens: list[int]) -> Line:
    members = json.loads(text, parse_int=str, parse_float=str, object_pairs_hook=list)
    expect(len(dict(members)) == len(members), "a key is repeated")
    given: dict[str, Any] = {key: value for key, value in members if value is not None}
    expect(given.keys() <= KEYS, f"{min(given.keys() - KEYS, default='')} cannot be checked")
    line = {**DEFAULTS, "stop_tokens": stop_tokens, "answer_tokens": [], **given}
    prompt, answer, stops = (
        tuple(map(int, line[f"{name}_tokens"])) for name in ("prompt", "answer", "stop")
    )
    expect(answer or "answer_tokens" not in given, "an answer is empty")
    salt = bytes.fromhex(line["salt"]) if line.get("private") else b""
    expect(
        len(salt) == 32 * ("salt" in line), "a private line has a salt of 32 bytes, and no other"
    )
    request = Request(
        line.get("id", "").encode(),
        prompt,
        len(prompt),
        answer,
        stops,
        int(line["max_tokens"]),
        millionths(line["temperature"]),
        0 if line["top_k"] == "-1" else int(line["top_k"]),
        millionths(line["top_p"]) % MILLION,
        line["seed"].encode(),
        seal=b"",
        tags=(),
    )
    expect(request.temperature or not (request.top_k or request.top_p), "a temperature is missing")
    expect(request.seed or not request.temperature, "a seed is missing")
    return Line(request, "id" in line, salt)


def check_asked(path: Path, served: Served, tie: Tie | None, stop_tokens: list[int]) -> None:
    try:
        texts = path.read_text(encoding="utf-8-sig").split("\n")
        lines = [parse_line(text, stop_tokens) for text in texts if text.strip()]
    except (OSError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise Unusable(f"{path}: {error!r}") from error
    expect(lines, f"{path} has no request")
    tokens = (t for x in lines for t in x.request.prompt + x.request.answer + x.request.stops)
    expect(all(0 <= t < served.vocabulary for t in tokens), "a token is outside the vocabulary")
    ids = [line.request.id for line in lines if line.has_id]
    expect(len(set(ids)) == len(ids), "two lines have one id")
    free = list(range(len(served.requests)))
    # The lines that say the most choose first, so that no looser one takes their request.
    for line in sorted(lines, key=lambda line: (not line.has_id, not line.request.answer)):
        found = next((r for r in free if line.agrees(served, r, tie)), None)
        require(found is not None, "a line agrees with no proved request")
        free = [r for r in free if r != found]
