"""Checks proofs in this process, with the verifier of `tessera verify`. See docs/python.md."""

import ctypes
import json
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from ctypes import POINTER, byref, c_char_p, c_double, c_size_t, c_uint, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from tessera import library
from tessera.arguments import Arrays, CArray, Request, Requests, named_arrays, request_lines
from tessera.library import FileName

File = FileName | bytes | bytearray | memoryview
_CONTENTS = (bytes, bytearray, memoryview)


@dataclass(frozen=True)
class Claim:
    """What a proof has shown, from the verifier's own values."""

    model_id: str
    proved: str  # one sentence
    caveats: list[str]  # what a reader might take to be proved, and is not
    security_bits: float
    hiding: bool
    inputs: dict[str, NDArray[Any]]  # none if they are private
    outputs: dict[str, NDArray[Any]]
    requests: list[Request]
    summary: dict[str, Any]  # all that `tessera verify --json` prints


class _Check(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        *((name, c_char_p) for name in ("proof", "model", "new_model", "input", "data", "expect")),
        ("min_bits", c_uint),
        *((name, c_char_p) for name in ("outputs", "expect_new", "requests")),
        ("within", c_double),
        ("lineage", POINTER(c_char_p)),
        ("lineage_count", c_size_t),
    )


class _Claim(ctypes.Structure):
    _fields_ = (
        ("verdict", c_void_p),
        ("json", c_char_p),
        ("inputs", POINTER(CArray)),
        ("outputs", POINTER(CArray)),
        ("input_count", c_size_t),
        ("output_count", c_size_t),
    )


class _Files(ExitStack):
    """HDF5 reads files, so what is given in memory goes into a private folder for the call."""

    _folder: Path | None = None

    def _new(self, name: str) -> Path:
        self._folder = self._folder or Path(self.enter_context(tempfile.TemporaryDirectory()))
        return self._folder / name

    def file(self, name: str, given: File | None) -> bytes | None:
        if isinstance(given, _CONTENTS):
            (path := self._new(name)).write_bytes(given)
            return library.path(path)
        return None if given is None else library.path(given)

    def arrays(self, name: str, given: Arrays | FileName | None) -> bytes | None:
        if given is None or isinstance(given, str) or hasattr(given, "__fspath__"):
            return self.file(name, given)  # type: ignore[arg-type]
        with h5py.File(path := self._new(name), "w") as file:
            for port, values in named_arrays(given).items():
                file[port or name] = values
        return library.path(path)

    def in_words(self, message: str) -> str:
        return message.replace(f"{self._folder}/", "the ") if self._folder else message


def verify(
    proof: File,
    *,
    model: File,
    expect: str | None = None,
    inputs: Arrays | FileName | None = None,
    outputs: Arrays | FileName | None = None,
    requests: Requests | None = None,
    within: float = 0,
    data: File | None = None,
    new_model: File | None = None,
    expect_new: str | None = None,
    lineage: Iterable[File] = (),
    min_bits: int = 128,
    text: bool = True,
) -> Claim:
    """Raises Rejected if the proof does not hold, and ValueError if a file is unusable.

    The options are those of `tessera verify`. A file is its name or its bytes. With `text`, the
    claim's requests have their text too, if the model has a tokenizer.
    """
    with _Files() as files:
        earlier = [files.file(f"lineage {i}", file) for i, file in enumerate(lineage, 1)]
        check = _Check(
            size=ctypes.sizeof(_Check),
            proof=files.file("proof", proof),
            model=files.file("model", model),
            new_model=files.file("new model", new_model),
            input=files.arrays("inputs", inputs),
            data=files.file("data commitment", data),
            expect=_id(expect),
            min_bits=library.count("min_bits", min_bits, 1, 1024),
            outputs=files.arrays("outputs", outputs),
            expect_new=_id(expect_new),
            requests=None if requests is None else request_lines(requests),
            within=within,
            lineage=(c_char_p * len(earlier))(*earlier),
            lineage_count=len(earlier),
        )
        found = POINTER(_Claim)()
        try:
            name = "tessera_binding_shown_claim" if text else "tessera_claim"
            library.call(name, byref(check), byref(found))
        except (library.Rejected, ValueError) as error:
            error.args = (files.in_words(str(error)),)
            raise
    try:
        claim = _copied(found.contents)
    finally:
        library.run("tessera_claim_free", found)
    _require_all_compared("inputs", inputs, claim.inputs)
    _require_all_compared("outputs", outputs, claim.outputs)
    return claim


def _require_all_compared(what: str, given: object, proved: Mapping[str, object]) -> None:
    """A file may hold other datasets, but a dict asks for each of its arrays to be checked."""
    if isinstance(given, Mapping) and len(given) > len(proved):
        raise library.Rejected(f"the proof's {what} are only {list(proved)}, not {list(given)}")


def _id(given: str | None) -> bytes | None:
    return None if given is None else library.path(given)


def _arrays(given: Sequence[CArray]) -> dict[str, NDArray[np.generic]]:
    return {array.name.decode(errors="replace"): array.copy() for array in given}


def _copied(claim: _Claim) -> Claim:
    summary: Mapping[str, Any] = json.loads(claim.json)
    return Claim(
        **{k: summary[k] for k in ("model_id", "proved", "caveats", "security_bits", "hiding")},
        inputs=_arrays(claim.inputs[: claim.input_count]),
        outputs=_arrays(claim.outputs[: claim.output_count]),
        requests=summary.get("requests", []),
        summary=dict(summary),
    )
