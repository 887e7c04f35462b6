"""Answers the engine's questions about text. src/files/request_text.c is the other side.

A question is a task, a tokenizer, a chat template and some requests as JSON, each ending in a NUL.
A reply is a refusal, which is empty if there is none, and then each request's fields.
"""

import functools
import json
from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import Any

from tessera.errors import InputError
from tessera.text.lexicon import Lexicon
from tessera.text.requests import read_text
from tessera.text.template import ChatTemplate

Request = dict[str, Any]
Fields = Iterator[str | int]


class _PromptForm(IntEnum):
    UNKNOWN, CHAT, TEXT, IRREGULAR = range(4)


def main(arguments: list[str]) -> None:
    """The argument is the descriptor of a file that holds the question, and gets the reply."""
    with open(int(arguments[0]), "r+b") as file:
        answered = reply(file.read())
        file.seek(0)
        file.truncate()
        file.write(answered)


def reply(question: bytes) -> bytes:
    task, tokenizer, template, *requests, _ = question.split(b"\0")
    fields: list[str | int] = [""]
    for spelled in requests:
        # No text takes a number, and Python refuses to convert a very long one.
        request = json.loads(spelled, object_pairs_hook=_members, parse_int=lambda n: int(n[:20]))
        try:
            fields += _TASKS[task.decode()](_lexicon(tokenizer, template), request)
        except InputError as error:
            fields = [f"line {request['line']}: {error}" if request["line"] else str(error)]
            break
    texts = (format(field).encode(errors="backslashreplace") for field in fields)
    return b"".join(text.replace(b"\0", b"\xc0\x80") + b"\0" for text in texts)


def _members(pairs: list[tuple[str, Any]]) -> Request | None:
    """None, which is no message, if a key is repeated: only one of its values would be checked."""
    members = dict(pairs)
    return members if len(members) == len(pairs) else None


@functools.lru_cache(maxsize=2)
def _lexicon(tokenizer: bytes, template: bytes) -> Lexicon:
    return Lexicon(tokenizer, ChatTemplate.parse(template) if template else None)


def _json(text: str) -> str:
    """Readable in any script, but with nothing that a reader could take for a line's end."""
    spelled = json.dumps(text, ensure_ascii=False)
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in spelled)


def _answer_text(lexicon: Lexicon, request: Request) -> str:
    tokens = request["answer_tokens"]
    return lexicon.decode(tokens[:-1] if tokens[-1] in request["stop_tokens"] else tokens)


def _first_difference(a: str | list[int], b: str | list[int]) -> int:
    return next(
        (i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b))
    )


def _check(lexicon: Lexicon, request: Request) -> Fields:
    given, spelled = request["answer"], _answer_text(lexicon, request)
    if given != spelled:
        at = _first_difference(given, spelled)
        raise InputError(
            f"the answer's text is not what its tokens say: from character {at}, it has "
            f"{given[at : at + 30]!r}, and they have {spelled[at : at + 30]!r}"
        )
    return iter(())


def _encode(lexicon: Lexicon, request: Request, *, answers: bool) -> Fields:
    text = read_text(lexicon, request)
    prompt = request["prompt_tokens"] if text.prompt_tokens is None else text.prompt_tokens
    if request.get("prompt_tokens", prompt) != prompt:
        raise InputError(
            "prompt_tokens is not the encoding of its text: they differ at place "
            f"{_first_difference(request['prompt_tokens'], prompt)}"
        )
    yield from (len(prompt), *prompt)
    yield "" if text.answer is None else _json(text.answer)
    if text.answer is not None and "answer_tokens" in request:
        _check(lexicon, request | {"answer": text.answer})
    if text.answer is None or "answer_tokens" in request or not answers:
        yield 0
        return
    tokens = lexicon.encode(text.answer, begins=False)
    if set(tokens) & set(request["stop_tokens"]):
        raise InputError("the answer's text spells a stop token; leave out the final one")
    if not tokens and not request["stop_tokens"]:
        raise InputError("the answer is empty, and there is no stop token to end it")
    if lexicon.decode(tokens) != text.answer:
        raise InputError("the tokenizer does not keep this answer's text; give answer_tokens")
    yield from (1, len(tokens), *tokens)


def _decode(lexicon: Lexicon, request: Request) -> Fields:
    yield _json(_answer_text(lexicon, request))


def _show(lexicon: Lexicon, request: Request) -> Fields:
    if (tokens := request.get("prompt_tokens")) is None:
        yield from (_PromptForm.UNKNOWN, 0)
    elif chat := lexicon.chat_of(tokens):
        yield from (_PromptForm.CHAT, len(chat))
        yield from (text for message in chat for text in (message["role"], message["content"]))
    elif (prompt := lexicon.prompt_of(tokens)) is not None:
        yield from (_PromptForm.TEXT, 1, "", prompt)
    else:
        yield from (_PromptForm.IRREGULAR, 1, "", lexicon.decode(tokens))
    yield _answer_text(lexicon, request)


_TASKS: dict[str, Callable[[Lexicon, Request], Fields]] = {
    "encode": functools.partial(_encode, answers=True),
    "encode prompts": functools.partial(_encode, answers=False),
    "check": _check,
    "decode": _decode,
    "show": _show,
}
