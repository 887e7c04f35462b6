"""A model's tokenizer, chat template and stop tokens, from its folder to its file."""

import sys
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np

from tessera.errors import InputError
from tessera.importer.hub.chat_template import Renderer, reduce_template
from tessera.importer.hub.folder import Folder, read_json
from tessera.text.lexicon import Lexicon
from tessera.text.template import EDGE, ChatTemplate

_MOST_STOP_TOKENS, _MOST_BYTES = 64, 1 << 26


@dataclass(frozen=True)
class ModelText:
    stop_tokens: list[int]
    tokenizer: bytes = b""
    lexicon: Lexicon | None = None

    def write(self, file: h5py.File) -> None:
        if self.stop_tokens:
            file["text/stop_tokens"] = np.array(self.stop_tokens, "<i8")
        if self.lexicon:
            file["text/tokenizer"] = np.frombuffer(self.tokenizer, np.uint8)
        if self.lexicon and self.lexicon.template:
            file["text/chat_template"] = np.frombuffer(self.lexicon.template.stored(), np.uint8)

    def summary(self) -> dict[str, object]:
        return {
            "tokenizer": bool(self.lexicon),
            "chat_template": bool(self.lexicon and self.lexicon.template),
            "stop_tokens": self.stop_tokens,
        }


def read_model_text(folder: Folder, config: dict[str, Any], vocabulary: int) -> ModelText:
    stop_tokens = _stop_tokens(folder, config, vocabulary)
    if not (path := folder.find("tokenizer.json")):
        return ModelText(stop_tokens)
    if path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{path}: is larger than 64 MiB, which no model's file can hold")
    tokenizer = path.read_bytes()
    try:
        lexicon = Lexicon(tokenizer)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    lexicon.template = _template(folder, lexicon)
    if lexicon.template:
        # An answer that is given as text ends with the first, so that is the one that ends a turn.
        after_answer = lexicon.template.between.get("assistant", {}).get("user", "")
        turn = lexicon.encode(after_answer, begins=False)
        stop_tokens.sort(key=lambda token: turn.index(token) if token in turn else len(turn))
    return ModelText(stop_tokens, tokenizer, lexicon)


def _optional_json(folder: Folder, name: str) -> dict[str, Any]:
    path = folder.find(name)
    return read_json(path) if path else {}


def _stop_tokens(folder: Folder, config: dict[str, Any], vocabulary: int) -> list[int]:
    """Those at which transformers stops."""
    given = _optional_json(folder, "generation_config.json").get("eos_token_id")
    given = config.get("eos_token_id") if given is None else given
    listed = given if isinstance(given, list) else [given]
    tokens = list(dict.fromkeys(t for t in listed if type(t) is int and 0 <= t < vocabulary))
    if len(tokens) > _MOST_STOP_TOKENS:
        raise InputError(f"{folder.name}: has more than {_MOST_STOP_TOKENS} stop tokens")
    return tokens


def _template_source(folder: Folder, settings: dict[str, Any]) -> object:
    if path := folder.find("chat_template.jinja"):
        return path.read_text("utf-8", errors="replace")
    source = settings.get("chat_template")
    if isinstance(source, list):  # of templates with names
        named = {t.get("name"): t.get("template") for t in source if isinstance(t, dict)}
        return named.get("default")
    return source


def _template(folder: Folder, lexicon: Lexicon) -> ChatTemplate | None:
    settings = _optional_json(folder, "tokenizer_config.json")
    if not isinstance(source := _template_source(folder, settings), str):
        return None
    named = _optional_json(folder, "special_tokens_map.json") | settings
    spelled = {k: v.get("content") if isinstance(v, dict) else v for k, v in named.items()}
    special = {k: v for k, v in spelled.items() if k.endswith("_token") and isinstance(v, str)}
    # A template may cut a message at a token that it names, as Qwen3's does at </think>.
    added = lexicon.tokenizer.get_added_tokens_decoder().values()
    reserved = [t.content for t in added if t.content.strip() and t.content in source]
    try:
        template = reduce_template(Renderer(source, special), sorted(reserved))
    except InputError as error:
        _notice(folder, f"is left out ({error}); requests must give prompt or prompt_tokens")
        return None
    for role in ("system", "assistant"):
        if role not in template.between:
            _notice(folder, f"has no fixed text for the role {role}, so chats cannot use it")
    if "strftime_now" in source:
        _notice(folder, f"may show the date, and keeps today's: {template.between[EDGE]['user']!r}")
    return template


def _notice(folder: Folder, text: str) -> None:
    print(f"tessera: {folder.name}: the chat template {text}", file=sys.stderr)
