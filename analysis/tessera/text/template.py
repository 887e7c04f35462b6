"""A chat template that has been reduced to fixed texts. Using one runs no code of the model's."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import TypedDict

from tessera.errors import InputError

EDGE = ""  # in place of a role: the start of a chat, or the answer at its end
ROLES = ("system", "user", "assistant")


class Message(TypedDict):
    role: str
    content: str


@dataclass(frozen=True)
class ChatTemplate:
    between: dict[str, dict[str, str]]  # by the role before, and the role after
    trimmed: list[str] = field(default_factory=list)  # roles
    nonempty: list[str] = field(default_factory=list)  # roles
    reserved: list[str] = field(default_factory=list)  # texts

    @staticmethod
    def parse(stored: bytes) -> "ChatTemplate":
        """The bytes may come from anyone."""
        try:
            template = ChatTemplate(**json.loads(stored))
            texts = [text for row in template.between.values() for text in row.values()]
            for text in texts + template.trimmed + template.nonempty + template.reserved:
                text.encode()
            if not set(template.between) <= {EDGE, *ROLES}:
                raise ValueError("it has an unknown role")
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(f"the model's chat template is damaged ({error})") from error
        return template

    def stored(self) -> bytes:
        return json.dumps(asdict(self), ensure_ascii=False).encode()

    def pieces(self, messages: Sequence[Message]) -> list[str]:
        """Fixed texts and contents in turn, up to where the answer begins."""
        pieces, before = [], EDGE
        for number, message in enumerate(messages, 1):
            role = message["role"]
            content = message["content"].strip() if role in self.trimmed else message["content"]
            if role == EDGE or role not in self.between.get(before, {}):
                place = f"after {before!r}" if before else "first"
                raise InputError(f"the model's chat template takes no role {role!r} {place}")
            if not content and role in self.nonempty:
                raise InputError(f"message {number} is empty, which the chat template cannot take")
            pieces += [self.between[before][role], content]
            before = role
        if EDGE not in self.between.get(before, {}):
            raise InputError("the chat must have a message of the user before the answer")
        return [*pieces, self.between[before][EDGE]]

    def guess_messages(self, text: str, role: str) -> list[Message] | None:
        """Splits a rendered chat that begins with the role. The caller must check the guess."""
        opening = self.between.get(EDGE, {}).get(role)
        if opening is None or not text.startswith(opening):
            return None
        messages: list[Message] = []
        at = len(opening)
        while role != EDGE:
            # The earliest wins, and then the longest. The answer's text is often an assistant's
            # too, and its role sorts first.
            found = [
                (start, -len(fixed), after)
                for after, fixed in self.between.get(role, {}).items()
                if (start := _place(text, at, fixed, is_last=after == EDGE)) >= at
            ]
            if not found:
                return None
            start, minus_length, after = min(found)
            messages.append({"role": role, "content": text[at:start]})
            role, at = after, start - minus_length
        return messages


def _place(text: str, at: int, fixed: str, *, is_last: bool) -> int:
    if is_last:
        return len(text) - len(fixed) if text.endswith(fixed) else -1
    return text.find(fixed, at) if fixed else -1
