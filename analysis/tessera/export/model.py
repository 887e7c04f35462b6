"""Reads the model file of docs/spec/formats.md, with the frozen base that it may refer to."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from tessera.arrays import Array
from tessera.checksums import block_sums
from tessera.errors import InputError
from tessera.importer import model_file
from tessera.touched import note_input

_LATEST_VERSION = 2


@dataclass(frozen=True)
class Line:
    op: str
    name: str  # as it is spelled
    operands: list[str]
    attrs: dict[str, list[int]]

    def number(self, key: str, default: int = 0) -> int:
        return self.attrs.get(key, [default])[0]


class Model:
    def __init__(self, path: Path, files: ExitStack) -> None:
        self.path, self._files = path, files
        self._file = self._open(path)
        self.lines = [_line(text) for text in self._text("graph").splitlines() if text.split()]
        self._stored = {x.name: x for x in self.lines if x.op in ("weight", "constant")}

    @property
    def source(self) -> dict[str, Any] | None:
        """What `import` recorded of a language model that trains."""
        has_source = "source/description" in self._file
        return json.loads(self._text("source/description")) if has_source else None

    def values(self, name: str) -> Array:
        """Of a weight or a constant, as real numbers."""
        line = self._stored[name]
        dataset = f"{line.op}s/{name}"
        integers = (self._file if dataset in self._file else self._base)[dataset][()]
        reals = np.ldexp(np.asarray(integers, np.float64), -line.number("scale"))
        return np.reshape(reals, line.attrs["shape"])

    def _text(self, dataset: str) -> str:
        return bytes(self._file[dataset][()]).decode()

    def _open(self, path: Path) -> h5py.File:
        try:
            file = self._files.enter_context(h5py.File(note_input(path), "r", locking=False))
        except OSError as error:
            raise InputError(f"{path}: cannot be read as an HDF5 file: {error}") from error
        kind = file.attrs.get("format")
        if (kind.decode() if isinstance(kind, bytes) else kind) != model_file.FORMAT:
            raise InputError(f"{path}: is not a model with its weights, as `train` writes one")
        if file.attrs["format_version"] > _LATEST_VERSION:
            raise InputError(f"{path}: was written by a later version of Tessera")
        return file

    @cached_property
    def _base(self) -> h5py.File:
        given = [self._file.attrs[key] for key in ("base", "base_path")]
        paths = [self.path.resolve().parent / os.fsdecode(path) for path in given]
        for base in map(self._open, filter(Path.is_file, paths)):
            if self._checksum(base) == self._file["base_checksum"][()].tobytes():
                return base
        raise InputError(
            f"{self.path}: takes its frozen weights from {paths[0]}, which is missing or now holds "
            "others; put the model that it was tuned from there, or a link to it"
        )

    def _checksum(self, base: h5py.File) -> bytes:
        """As src/files/frozen_base.c has it."""
        digest = hashlib.blake2s()
        for line in self.lines:
            if line.op == "weight" and not line.number("trainable"):
                kind = "<i2" if line.number("bits") <= 16 else "<i8"
                stored = np.asarray(base.get(f"weights/{line.name}", ()), kind)
                digest.update((block_sums(stored.tobytes()) - np.array([1, 0], "<u8")).tobytes())
        return digest.digest()


@contextmanager
def open_model(path: Path) -> Iterator[Model]:
    with ExitStack() as files:
        try:
            yield Model(path, files)
        except (KeyError, ValueError, IndexError) as error:
            raise InputError(f"{path}: is damaged ({type(error).__name__}: {error})") from error


def _line(text: str) -> Line:
    op, name, *words = text.split()
    pairs = (word.split("=") for word in words if "=" in word)
    attrs = {key: [int(n) for n in value.split(",") if n] for key, value in pairs}
    return Line(op, name, [word for word in words if "=" not in word], attrs)
