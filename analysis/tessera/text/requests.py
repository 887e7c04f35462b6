"""The text of one request."""

from collections.abc import Mapping
from dataclasses import dataclass

from tessera.errors import InputError
from tessera.text.lexicon import Lexicon
from tessera.text.template import Message


@dataclass(frozen=True)
class RequestText:
    prompt_tokens: list[int] | None  # if its prompt is text
    answer: str | None


def read_text(lexicon: Lexicon, line: Mapping[str, object]) -> RequestText:
    """A chat that ends with the assistant's message has that as its answer."""
    answer = _text(line, "answer")
    if "messages" not in line:
        prompt = _text(line, "prompt")
        return RequestText(None if prompt is None else lexicon.encode(prompt, begins=True), answer)
    if "prompt" in line:
        raise InputError("give prompt or messages, not both")
    messages = _messages(line["messages"])
    if messages[-1]["role"] == "assistant":
        last = messages.pop()
        if answer not in (None, last["content"]):
            raise InputError("its last message is the assistant's, and answer is another text")
        answer = last["content"]
    return RequestText(lexicon.encode_chat(messages), answer)


def _text(line: Mapping[str, object], key: str) -> str | None:
    if key not in line:
        return None
    if not isinstance(text := line[key], str):
        raise InputError(f"{key} must be a string")
    return text


def _messages(value: object) -> list[Message]:
    if not isinstance(value, list) or not value:
        raise InputError("messages must be a list of one or more objects")
    for number, message in enumerate(value, 1):
        shaped = isinstance(message, dict) and set(message) == {"role", "content"}
        if not shaped or not all(isinstance(text, str) for text in message.values()):
            raise InputError(f"message {number} must have just role and content, both strings")
    return list(value)
