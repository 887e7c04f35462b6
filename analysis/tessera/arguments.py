"""Arrays and requests, as the C library takes them."""

import ctypes
import json
import os
from collections.abc import Iterable, Mapping
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tessera.library import FileName
from tessera.text.template import Message

_MOST_AXES = 8


class Request(TypedDict, total=False):
    """A line of a file of requests. docs/requests.md explains the keys."""

    id: str
    prompt: str
    messages: list[Message]
    prompt_tokens: list[int]
    answer: str
    answer_tokens: list[int]
    max_tokens: int
    stop_tokens: list[int]
    temperature: float
    top_k: int
    top_p: float
    seed: str | int
    private: bool
    salt: str
    # Only in a claim.
    compared: bool  # False, if requests were given and this is none of them
    prompt_length: int  # of a private one
    irregular_prompt: str  # what its tokens say, if no prompt or chat would give them


Requests = Iterable[Mapping[str, object]] | FileName
Arrays = ArrayLike | Mapping[str, ArrayLike]


def request_lines(requests: Requests) -> bytes:
    """Requests that are not in a file are numbered from 1, as lines."""
    if isinstance(requests, Mapping):
        raise TypeError("expected a list of requests, and not one request")
    if not isinstance(requests, str | os.PathLike):
        return "".join(json.dumps(dict(r), default=_plain) + "\n" for r in requests).encode()
    lines = Path(requests).read_bytes()
    if b"\0" in lines:
        raise ValueError(f"{requests} is not text in UTF-8")
    return lines


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"a request cannot hold a {type(value).__name__}")


def named_arrays(given: Arrays) -> dict[str, NDArray[Any]]:
    """In int64 or float64, and C order. A lone array has the name ""."""
    arrays = {}
    for name, values in given.items() if isinstance(given, Mapping) else [("", given)]:
        array = np.asarray(values)
        if array.dtype.kind not in "biuf" or array.ndim > _MOST_AXES:
            raise ValueError(f"expected real numbers on at most 8 axes, not {array.dtype} values")
        kind = np.int64 if np.can_cast(array.dtype, np.int64) else np.float64
        arrays[name.replace("/", "_")] = np.require(array, kind, ["C", "A"])
    return arrays


class CArray(ctypes.Structure):
    """A TesseraArray."""

    _fields_ = (
        ("name", c_char_p),
        ("values", c_void_p),
        ("is_integer", c_int),
        ("rank", c_size_t),
        ("shape", c_size_t * _MOST_AXES),
    )

    @staticmethod
    def of(name: str, array: NDArray[Any]) -> "CArray":
        """Of one of `named_arrays`, which must outlive it."""
        is_integer = array.dtype.kind == "i"
        return CArray(name.encode() or None, array.ctypes.data, is_integer, array.ndim, array.shape)

    def copy(self) -> NDArray[Any]:
        array = np.empty(self.shape[: self.rank], np.int64 if self.is_integer else np.float64)
        ctypes.memmove(array.ctypes.data, self.values, array.nbytes)
        return array
