"""A chat template that has been reduced to fixed texts. Using one runs no code of the model's."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import TypedDict

from tessera.errors import InputError

EDGE = ""  # in place of a role: the start of a chat, or the answer at its end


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

    def guess_messages(self, text: str) -> list[Message] | None:
        """Splits a rendered chat at its fixed texts. The caller checks it by rendering it again."""
        messages: list[Message] = []
        role, at = EDGE, 0
        while True:
            following = self.between.get(role, {}).items()
            found = [
                (text.find(fixed, at), -len(fixed), after)
                for after, fixed in following
                if after != EDGE and (fixed or role == EDGE)
            ]
            last = self.between.get(role, {}).get(EDGE)
            if last is not None and text.endswith(last) and len(text) - len(last) >= at:
                # It is often the very text that stands before an assistant's message.
                found.append((len(text) - len(last), -len(last), EDGE))
            found = [place for place in found if place[0] == 0 or (role and place[0] > 0)]
            if not found:
                return None
            start, minus_length, after = min(found)
            if role != EDGE:
                messages.append({"role": role, "content": text[at:start]})
            if after == EDGE:
                return messages
            role, at = after, start - minus_length
