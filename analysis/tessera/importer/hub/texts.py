"""The sequences of tokens on which a model is calibrated, and those on which it is measured."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tessera.arrays import Array, read_inputs
from tessera.errors import InputError
from tessera.importer.hub.architecture import Architecture
from tessera.importer.hub.folder import Folder
from tessera.importer.hub.lexicon import ModelText
from tessera.text.requests import RequestText, read_text
from tessera.touched import note_input

_LEAST_TOKENS = 16
_HELD_OUT_SHARE = 8
# Of one document. They make far more tokens than are used, and a tokenizer takes much memory.
_MOST_CHARACTERS = 1 << 21
# A text's first token and the special tokens cause the greatest activations, far above the rest,
# and a text has few of them. So calibration adds short sequences: of arbitrary tokens, and with
# each special token both first and after a phrase, where it excites other layers.
_PROBES, _PROBE_TOKENS, _MOST_SPECIAL_TOKENS = 24, 8, 24


@dataclass(frozen=True)
class Texts:
    """All sequences end to end: those for calibration, then the probes, then the held-out ones."""

    calibration: list[Array]
    probes: list[Array]
    held_out: list[Array]

    @property
    def sequences(self) -> list[Array]:
        return self.calibration + self.probes + self.held_out


def count_tokens(sequences: Iterable[Array]) -> int:
    return sum(map(len, sequences))


def places_of(sequences: Iterable[Array]) -> Array:
    return np.concatenate([np.arange(len(sequence)) for sequence in sequences])


def read_texts(
    folder: Folder, model: Architecture, text: ModelText, calibrate: str, validate: str | None
) -> Texts:
    # Time follows tokens times weights, so a larger model gets fewer tokens.
    most = min(max(2**45 // model.products_per_token, 4096), 16384)
    most_held_out = min(max(2**42 // model.products_per_token, 256), 4096)
    most, reader = max(most, model.max_tokens), _Reader(folder, model, text)
    if validate:
        calibration = reader.sequences(calibrate, most)
        held_out = reader.sequences(validate, most_held_out)
    else:
        both = reader.sequences(calibrate, most + most_held_out)
        count = min(count_tokens(both) // _HELD_OUT_SHARE, most_held_out)
        calibration, held_out = split(both, count_tokens(both) - count)
    if count_tokens(held_out) == len(held_out):
        raise InputError(f"{validate or calibrate}: needs sequences of two tokens or more")
    probes = _probes(model, np.concatenate(calibration), _special_tokens(model, text))
    return Texts(calibration, probes, held_out)


def split(sequences: Sequence[Array], count: int) -> tuple[list[Array], list[Array]]:
    """The first `count` tokens, and the rest."""
    before, after = [], []
    for sequence in sequences:
        before.append(sequence[:count])
        after.append(sequence[count:])
        count = max(count - len(sequence), 0)
    return list(filter(len, before)), list(filter(len, after))


def _special_tokens(model: Architecture, text: ModelText) -> list[int]:
    """Token 0 counts too, since programs fill with it. Reserved ones come last."""
    added = text.lexicon.tokenizer.get_added_tokens_decoder() if text.lexicon else {}
    known = [token for token in sorted(added) if token < model.vocabulary]
    return list(dict.fromkeys([0, *model.special_tokens, *known]))[:_MOST_SPECIAL_TOKENS]


def _probes(model: Architecture, text: Array, special_tokens: Sequence[int]) -> list[Array]:
    random = np.random.default_rng(0)
    # Tokenizers number the commonest tokens first.
    ids = (model.vocabulary ** random.uniform(0.4, 1, (_PROBES, _PROBE_TOKENS))).astype(np.int64)
    probes = [*(ids - 1), np.full(_PROBE_TOKENS, text[0])]
    for token in special_tokens:
        phrase = np.roll(text, -random.integers(len(text)))[:_PROBE_TOKENS]
        probes += [np.r_[token, phrase[:2]], np.r_[phrase, token, token, phrase[0]]]
    return [probe[: model.max_tokens] for probe in probes]


class _Reader:
    def __init__(self, folder: Folder, model: Architecture, text: ModelText) -> None:
        self._folder, self._model, self._text = folder, model, text
        self._has_warned = False

    def sequences(self, source: str, most: int) -> list[Array]:
        """The first `most` tokens. A document over the model's maximum makes several sequences."""
        suffix = Path(source).suffix.lower()
        documents: Iterable[Array]
        if suffix == ".txt":
            documents = [self._encode(_read_text(Path(source)))]
        elif suffix == ".jsonl":
            documents = self._lines(Path(source))
        else:
            ids = read_inputs(source, ["tokens"])["tokens"]
            if ids.ndim > 2:
                raise InputError(f"{source}: expected token ids in the shape [samples, length]")
            documents = self._checked(np.atleast_2d(ids), source)
        step, count = self._model.max_tokens, 0
        found: list[Array] = []
        for ids in documents:
            found += [ids[at : at + step] for at in range(0, len(ids), step)]
            if (count := count + len(ids)) > most:
                print(f"tessera: {source}: using only its first {most} tokens", file=sys.stderr)
                return split(found, most)[0]
        if count < _LEAST_TOKENS:
            raise InputError(f"{source}: has only {count} tokens; give a few thousand")
        return found

    def _checked(self, ids: Array, where: str) -> Array:
        wrong = (ids < 0) | (ids >= self._model.vocabulary) | (ids % 1 != 0)
        if wrong.any():
            raise InputError(
                f"{where}: {ids[wrong][0]} is not a token of this model, whose ids are 0 to "
                f"{self._model.vocabulary - 1}"
            )
        return ids.astype(np.int64)

    def _encode(self, text: str, *, begins: bool = True) -> Array:
        if not self._text.lexicon:
            raise InputError(
                f"{self._folder.name}: has no tokenizer.json, which text needs; give token ids "
                "instead"
            )
        # JSON can spell half of a character, which the tokenizer would refuse.
        whole = text[:_MOST_CHARACTERS].encode(errors="replace").decode()
        return self._from_tokenizer(self._text.lexicon.encode(whole, begins=begins))

    def _from_tokenizer(self, ids: list[int]) -> Array:
        return self._checked(np.array(ids, np.int64), f"{self._folder.name}'s tokenizer")

    def _lines(self, path: Path) -> Iterator[Array]:
        for number, line in enumerate(_read_text(path).split("\n"), 1):
            if line.strip():
                where = f"{path}, line {number}"
                try:
                    yield self._document(json.loads(line), where)
                except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
                    raise InputError(
                        f"{where}: expected a JSON object with text, prompt, messages or "
                        f"prompt_tokens ({error})"
                    ) from error

    def _document(self, line: dict[str, Any], where: str) -> Array:
        """The tokens that the model would see if the line were a request."""

        def part(text: str, ids: object, *, begins: bool) -> Array:
            if ids is None:
                return self._encode(text, begins=begins)
            return self._checked(np.array(ids, np.float64).ravel(), where)

        text, ids, answer = line.get("text", line.get("prompt")), line.get("prompt_tokens"), None
        if ids is None and isinstance(messages := line.get("messages"), list):
            turns = [{"role": m.get("role"), "content": m["content"] or ""} for m in messages]
            text = "\n".join(turn["content"] for turn in turns)
            if len(text) < _MOST_CHARACTERS and (chat := self._chat(turns, where)):
                ids, answer = chat.prompt_tokens, chat.answer
        if text is None and ids is None:
            raise ValueError(f"it has {', '.join(line) or 'no keys'}")
        parts = [part(text or "", ids, begins=True)]
        if line.get("answer_tokens") is not None:
            parts.append(part("", line["answer_tokens"], begins=False))
        elif (answer := line.get("answer", answer)) is not None:
            parts.append(self._encode(answer, begins=False))
            if self._text.lexicon and self._text.lexicon.template:
                parts.append(np.array(self._text.stop_tokens[:1], np.int64))
        return np.concatenate(parts)

    def _chat(self, messages: list[dict[str, str]], where: str) -> RequestText | None:
        """None if no template renders it. Its bare contents then still serve as typical text."""
        if not self._text.lexicon or not self._text.lexicon.template:
            return None
        try:
            return read_text(self._text.lexicon, {"messages": messages})
        except InputError as error:
            if not self._has_warned:
                print(f"tessera: {where}: {error}; such chats count as plain text", file=sys.stderr)
            self._has_warned = True
            return None


def _read_text(path: Path) -> str:
    try:
        with note_input(path).open("rb") as stream:
            wide = stream.read(2) in (b"\xff\xfe", b"\xfe\xff")
        return path.read_text("utf-16" if wide else "utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    except UnicodeError as error:
        raise InputError(f"{path}: is not UTF-8 ({error}); save it again as that") from error
