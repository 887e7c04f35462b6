"""A model's tokenizer and chat template."""

import bisect
import contextlib
import itertools
from collections.abc import Iterator, Sequence

from tokenizers import Tokenizer

from tessera.errors import InputError
from tessera.text.template import ROLES, ChatTemplate, Message


@contextlib.contextmanager
def _blaming_tokenizer(failure: str) -> Iterator[None]:
    """A tokenizer may come from anyone. The library raises Exception itself, or a Rust panic."""
    try:
        yield
    except (KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException as error:
        raise InputError(f"the model's tokenizer cannot {failure}: {error}") from error


class Lexicon:
    def __init__(self, tokenizer: bytes, template: ChatTemplate | None = None) -> None:
        with _blaming_tokenizer("be read"):
            self.tokenizer = Tokenizer.from_buffer(tokenizer)
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()
        if getattr(self.tokenizer.model, "dropout", None):  # it would draw random numbers
            self.tokenizer.model.dropout = None
        self.template = template
        added = self.tokenizer.get_added_tokens_decoder()
        self._special = {number: t.content for number, t in added.items() if t.special}

    def encode(self, text: str, *, begins: bool) -> list[int]:
        """A text that begins a sequence gets the tokenizer's additions, such as a first token."""
        return self._encode(text, begins)[0]

    def encode_chat(self, messages: Sequence[Message]) -> list[int]:
        if not self.template:
            raise InputError("the model has no chat template; give prompt or prompt_tokens")
        pieces = self.template.pieces(messages)
        for number, content in enumerate(pieces[1::2], 1):
            for spelling in (*self._special.values(), *self.template.reserved):
                if spelling in content:
                    raise InputError(f"message {number} spells the special token {spelling!r}")
        tokens, spans = self._encode("".join(pieces), False)
        self._refuse_special_contents(pieces, tokens, spans)
        return tokens

    def decode(self, tokens: Sequence[int]) -> str:
        """Leaves nothing out: the library would drop a token that its vocabulary lacks."""
        runs = itertools.groupby(tokens, lambda t: self.tokenizer.id_to_token(t) is not None)
        with _blaming_tokenizer("decode its tokens"):
            return "".join(
                self.tokenizer.decode(list(run), skip_special_tokens=False)
                if known
                else "".join(f"<token {token}>" for token in run)
                for known, run in runs
            )

    def chat_of(self, tokens: Sequence[int]) -> list[Message] | None:
        """The chat that gives exactly these tokens, if one is found.

        A system message that the template adds by default is given as one, since the model saw it.
        """
        text = self.decode(tokens)
        for role in ROLES:
            messages = self.template.guess_messages(text, role) if self.template else None
            with contextlib.suppress(InputError):
                if messages and self.encode_chat(messages) == list(tokens):
                    return messages
        return None

    def prompt_of(self, tokens: Sequence[int]) -> str | None:
        """The prompt that gives exactly these tokens, if one is found."""
        for added in range(min(self.tokenizer.num_special_tokens_to_add(False), len(tokens)) + 1):
            text = self.decode(tokens[added:])
            if self.encode(text, begins=True) == list(tokens):
                return text
        return None

    def _encode(self, text: str, begins: bool) -> tuple[list[int], list[tuple[int, int]]]:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise InputError("its text has half of a character: a lone surrogate") from error
        with _blaming_tokenizer("encode its text"):
            encoding = self.tokenizer.encode(text, add_special_tokens=begins)
        return encoding.ids, encoding.offsets

    def _refuse_special_contents(
        self, pieces: list[str], tokens: list[int], spans: list[tuple[int, int]]
    ) -> None:
        """A content can also spell one after normalisation, or with the text beside it."""
        text, ends = "".join(pieces), list(itertools.accumulate(map(len, pieces)))
        unknown = getattr(self.tokenizer.model, "unk_token", None)
        for token, (start, end) in zip(tokens, spans, strict=True):
            if self._special.get(token, unknown) == unknown:
                continue
            for at in range(start, end):
                piece = bisect.bisect_right(ends, at)
                if piece % 2 and not text[at].isspace():  # some tokens swallow white space
                    raise InputError(
                        f"message {piece // 2 + 1} spells the special token "
                        f"{self._special[token]!r}"
                    )
