"""Encrypted vector search (CKKS) on ciphertexts that stay on the device. See docs/ckks.md."""

import ctypes
import dataclasses
from ctypes import byref, c_double, c_int, c_size_t, c_uint, c_void_p
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tessera import library
from tessera.library import Device, FileName

_CONTENTS = ("gallery", "queries", "scores")
_HIDE_QUERIES = 1 << 6
_Self = TypeVar("_Self", bound="_Resident")


@dataclasses.dataclass(frozen=True)
class Shape:
    """What ciphertexts hold. It is plain data, to be sent along with their words."""

    content: str
    count: int  # of queries for queries, and otherwise of the gallery's vectors
    rows: int
    columns: int
    polynomials: int
    limbs: int
    degree: int
    words: int
    scale: float
    max_norm: float
    expected_error: float  # a standard deviation, or 0 if it is not known
    seeded: bool  # it rests on --seed, so nothing in it is secret
    fingerprint: str


class _Shape(ctypes.Structure):
    _fields_ = (
        ("content", c_int),
        ("count", c_size_t),
        ("rows", c_size_t),
        ("columns", c_size_t),
        ("polynomials", c_uint),
        ("limbs", c_uint),
        ("degree", c_size_t),
        ("words", c_size_t),
        ("scale", c_double),
        ("max_norm", c_double),
        ("expected_error", c_double),
        ("seeded", c_int),
        ("fingerprint", ctypes.c_char * 33),
    )


class _Vectors(ctypes.Structure):
    _fields_ = (("values", c_void_p), ("count", c_size_t), ("dim", c_size_t))


class _Queries(ctypes.Structure):
    _fields_ = (("clear", _Vectors), ("encrypted", c_void_p), ("key", c_void_p))


class Matches(NamedTuple):
    """Each query's best, as [queries, K]. The values must stay with the key's holder."""

    indices: NDArray[np.int64]
    values: NDArray[np.float64]


def _address(array: NDArray[Any]) -> c_void_p:
    return c_void_p(array.ctypes.data)


def _vectors(given: ArrayLike) -> _Vectors:
    array = np.asarray(given)
    if array.ndim not in (1, 2) or array.dtype.kind not in "biuf":
        raise ValueError(f"expected real vectors [count, dim], not {array.dtype} {array.shape}")
    array = np.require(np.atleast_2d(array), np.float64, ["C", "A"])
    vectors = _Vectors(array.ctypes.data, *array.shape)
    vectors.array = array  # which must outlive the address
    return vectors


def _make(name: str, free: str, context: library.Handle | None, *arguments: Any) -> library.Handle:
    pointer = c_void_p()
    library.call(name, *arguments, byref(pointer))
    return library.Handle(pointer, free, context)


class _Resident(library.Resident):
    def _open(self, name: str, free: str, path: FileName, device: Device) -> None:
        context = library.context(device)
        self._handle = _make(name, free, context, context.pointer, library.path(path))

    def _derive(self, result: type[_Self], name: str, *arguments: Any) -> _Self:
        made = result.__new__(result)
        with library.lock:
            pointer, context = self._handle.pointer, self._handle.context
            made._handle = _make(name, "tessera_ciphertexts_free", context, pointer, *arguments)
        return made


class Ciphertexts(_Resident):
    """A gallery, queries or scores, on a device: a GPU's number, "cpu", or by default the best."""

    def __init__(self, path: FileName, device: Device = None) -> None:
        self._open("tessera_ciphertexts_load", "tessera_ciphertexts_free", path, device)

    def _call(self, name: str, *arguments: Any) -> None:
        with library.lock:
            library.call(name, self._handle.pointer, *arguments)

    @property
    def shape(self) -> Shape:
        raw = _Shape()
        self._call("tessera_ciphertexts_export", byref(raw), None, c_size_t(0))
        fields = {field.name: getattr(raw, field.name) for field in dataclasses.fields(Shape)}
        fields.update(
            content=_CONTENTS[raw.content],
            seeded=bool(raw.seeded),
            fingerprint=raw.fingerprint.decode(),
        )
        return Shape(**fields)

    def words(self, out: NDArray[np.uint64] | None = None) -> NDArray[np.uint64]:
        """Copies them to host memory. Giving the same `out` each time saves the page faults."""
        if out is None:
            shape = self.shape
            dims = (shape.rows, shape.columns, shape.polynomials, shape.limbs, shape.degree)
            out = np.empty(dims, np.uint64)
        if out.dtype != np.uint64 or not out.flags.carray:
            raise ValueError("out must be a writable uint64 array in C order")
        self._call("tessera_ciphertexts_export", None, _address(out), c_size_t(out.size))
        return out

    def save(self, path: FileName) -> None:
        """Writes the file that the commands read."""
        self._call("tessera_ciphertexts_save", library.path(path))


class Gallery(Ciphertexts):
    """An encrypted gallery that stays on the device, and is scored there."""

    def __init__(self, path: FileName, device: Device = None) -> None:
        super().__init__(path, device)
        if (content := self.shape.content) != "gallery":
            self.close()
            raise ValueError(f"{path} holds encrypted {content}, not a gallery")

    def score(
        self,
        queries: "ArrayLike | Ciphertexts",
        output: FileName | None = None,
        *,
        key: "CkksKey | None" = None,
        hide_queries: bool = False,
    ) -> Ciphertexts:
        """The encrypted inner products with each query, which are also saved to any `output`.

        Encrypted queries and `hide_queries` need the public `key`.
        """
        clear = _Vectors() if isinstance(queries, Ciphertexts) else _vectors(queries)
        flags = c_uint(_HIDE_QUERIES if hide_queries else 0)
        with library.lock:
            encrypted = queries._handle.pointer if isinstance(queries, Ciphertexts) else None
            given = _Queries(clear, encrypted, key._handle.pointer if key else None)
            scores = self._derive(Ciphertexts, "tessera_score", given, flags)
        if output is not None:
            scores.save(output)
        return scores


class CkksKey(_Resident):
    """Either file of `tessera keygen ckks`. Both encrypt, and the secret one decrypts."""

    def __init__(self, path: FileName, device: Device = None) -> None:
        self._open("tessera_ckks_key", "tessera_ckks_key_free", path, device)

    def _encrypt(
        self, result: type[_Self], content: Literal[0, 1], vectors: ArrayLike, scale_bits: int
    ) -> _Self:
        if not 0 <= scale_bits <= 60:
            raise ValueError(f"scale_bits is {scale_bits}; expected at most 60")
        arguments = (_vectors(vectors), c_int(content), c_uint(scale_bits))
        return self._derive(result, "tessera_encrypt", *arguments)

    def encrypt_gallery(self, vectors: ArrayLike, scale_bits: int = 0) -> Gallery:
        return self._encrypt(Gallery, 0, vectors, scale_bits)

    def encrypt_queries(self, vectors: ArrayLike, scale_bits: int = 0) -> Ciphertexts:
        return self._encrypt(Ciphertexts, 1, vectors, scale_bits)

    def receive(self, shape: Shape, words: NDArray[np.uint64] | bytes) -> Ciphertexts:
        """Takes the `shape` and `words()` of ciphertexts that another process has sent."""
        array = words if isinstance(words, np.ndarray) else np.frombuffer(words, np.uint64)
        if array.dtype != np.uint64 or shape.content not in _CONTENTS:
            raise ValueError("expected the shape and the uint64 words of ciphertexts")
        array = np.require(array, requirements=["C", "A"])
        fields = dataclasses.asdict(shape)
        fields.update(
            content=_CONTENTS.index(shape.content), fingerprint=shape.fingerprint.encode()
        )
        result = Gallery if shape.content == "gallery" else Ciphertexts
        arguments = (byref(_Shape(**fields)), _address(array), c_size_t(array.size))
        return self._derive(result, "tessera_ciphertexts_import", *arguments)

    def _decrypt(
        self,
        ciphertexts: Ciphertexts,
        values: NDArray[np.float64],
        indices: NDArray[np.int64] | None,
    ) -> None:
        with library.lock:
            library.call(
                "tessera_decrypt",
                self._handle.pointer,
                ciphertexts._handle.pointer,
                c_size_t(0 if indices is None else indices.shape[1]),
                _address(values),
                None if indices is None else _address(indices),
                c_size_t(values.size),
            )

    def decrypt(self, ciphertexts: Ciphertexts) -> NDArray[np.float64]:
        """Scores as [queries, count], or vectors as [count, dim]. Keep them private."""
        shape = ciphertexts.shape
        scores = shape.content == "scores"
        values = np.empty((shape.rows, shape.count) if scores else (shape.count, shape.columns))
        self._decrypt(ciphertexts, values, None)
        return values

    def top(self, scores: Ciphertexts, k: int) -> Matches:
        """Decrypts scores, and keeps each query's best k."""
        shape = scores.shape
        if not 1 <= k <= shape.count:
            raise ValueError(f"k is {k}; expected 1 to {shape.count}, the count of vectors")
        matches = Matches(np.empty((shape.rows, k), np.int64), np.empty((shape.rows, k)))
        self._decrypt(scores, matches.values, matches.indices)
        return matches
