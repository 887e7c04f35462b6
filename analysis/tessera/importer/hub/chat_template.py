"""Reduces a model's chat template, a Jinja program, to the fixed texts between its messages.

transformers renders chats of every shape, and only what the reduced template renders alike is kept.
This is the one place where a template is run.
"""

import functools
import itertools
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from tokenizers import Tokenizer, models

from tessera.errors import InputError
from tessera.text.template import EDGE, ROLES, ChatTemplate, Message

_ROLES = {role[0]: role for role in ROLES}
# Between them they have every pair of roles. Where two conflict, the earlier is kept.
_SHAPES = ("u", "uau", "su", "uu", "au", "sau", "uaau", "ssu", "usu", "uasu")
_LONGEST_CHECKED = 5
_MARK = "Mark{}Q"
_PADDED = " \n\tMark{}Q \n"
_AWKWARD = "Mark{}Q \"a\" 'b' <c> & {{d}} \\ é 漢\n\n\r\n  e\tF"


class Renderer:
    def __init__(self, source: str, special_tokens: Mapping[str, str]) -> None:
        os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")  # or it asks for torch
        from transformers import PreTrainedTokenizerFast

        # Rendering uses no vocabulary.
        holder = PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.BPE()))
        self._apply = functools.partial(
            holder.apply_chat_template,
            chat_template=source,
            tokenize=False,
            add_generation_prompt=True,
            **special_tokens,
        )
        self.refusal = ""

    def __call__(self, messages: list[Message]) -> str | None:
        """None if the template refuses the chat."""
        try:
            return str(self._apply(messages))
        except ImportError:
            raise
        except Exception as error:  # a template is a program, and can fail in any way
            self.refusal = " ".join(str(error).split())
            return None


def reduce_template(render: Renderer, reserved: list[str]) -> ChatTemplate:
    """Refuses a template that cannot be reduced even for one message of the user."""
    template = ChatTemplate({}, reserved=reserved)
    for shape in _SHAPES:
        wider = _with_shape(template, shape, render)
        if wider and all(_agrees(wider, chat, render) for chat in _trials(wider)):
            template = wider
        elif not template.between:
            raise InputError(render.refusal or "it is not fixed text around each message")
    return template


def _chat(shape: str, content: str) -> list[Message]:
    return [{"role": _ROLES[r], "content": content.format(i)} for i, r in enumerate(shape)]


def _emptied(shape: str, role: str) -> list[Message]:
    chat = _chat(shape, _MARK)
    return [{"role": role, "content": ""} if m["role"] == role else m for m in chat]


def _with_shape(template: ChatTemplate, shape: str, render: Renderer) -> ChatTemplate | None:
    chat = _chat(shape, _MARK)
    fixed = re.split(_MARK.format(r"\d+"), render(chat) or "")
    if len(fixed) != len(chat) + 1:
        return None
    between = {role: dict(row) for role, row in template.between.items()}
    roles = [EDGE, *(message["role"] for message in chat), EDGE]
    for (before, after), text in zip(itertools.pairwise(roles), fixed, strict=True):
        between.setdefault(before, {}).setdefault(after, text)
    wider, padded = replace(template, between=between), render(_chat(shape, _PADDED)) or ""
    for role in sorted(set(between) - set(template.between) - {EDGE}):
        if _PADDED.format(roles.index(role) - 1) not in padded:
            wider = replace(wider, trimmed=[*wider.trimmed, role])
        if not _agrees(wider, _emptied(shape, role), render):
            wider = replace(wider, nonempty=[*wider.nonempty, role])
    return wider


def _trials(template: ChatTemplate) -> Iterator[list[Message]]:
    starts = (itertools.product(_ROLES, repeat=count) for count in range(_LONGEST_CHECKED))
    shapes = ["".join(start) + "u" for start in itertools.chain(*starts)]
    for shape in (*shapes, "ua" * 12 + "u", "s" + "ua" * 12 + "u"):
        yield from (_chat(shape, content) for content in (_PADDED, _AWKWARD))
        yield from (_emptied(shape, role) for role in template.between if role != EDGE)


def _agrees(template: ChatTemplate, chat: list[Message], render: Renderer) -> bool:
    try:
        ours = "".join(template.pieces(chat))
    except InputError:
        return True  # a chat that is refused is never rendered wrongly
    return ours == render(chat)
