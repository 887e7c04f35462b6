"""Commits to models, and proves with one that stays on the device. See docs/python.md."""

import ctypes
import json
import math
import tempfile
from collections.abc import Callable
from ctypes import POINTER, byref, c_char_p, c_double, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

from tessera import library
from tessera.arguments import Arrays, CArray, Request, Requests, named_arrays, request_lines
from tessera.library import Device, FileName, Resident


class Progress(NamedTuple):
    phase: str
    task: str  # "" between tasks
    share: float | None  # of the task, from 0 to 1
    seconds_left: float | None


Listener = Callable[[Progress], object]


class _Progress(ctypes.Structure):
    _fields_ = (
        ("phase", c_char_p),
        ("share", c_double),
        ("seconds_left", c_double),
        ("task", c_char_p),
    )


class _Commit(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        *((name, c_char_p) for name in ("model", "public_model", "key")),
        ("budget", c_size_t),
        *((name, c_int) for name in ("no_hiding", "renew", "force")),
        ("segment_cells", c_uint64),
    )


class _Prove(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("output", c_char_p),
        ("inputs", POINTER(CArray)),
        ("input_count", c_size_t),
        ("private_input", c_int),
        ("generate", c_size_t),
        ("requests", c_char_p),
        ("within", c_double),
        ("segment_cells", c_uint64),
        ("fork_cells", c_uint64),
    )


def _call(context: library.Handle, listener: Listener | None, name: str, *arguments: Any) -> None:
    """The call cannot be cut short, so what a listener raises is raised when it has ended."""
    raised: list[BaseException] = []

    def hear(pointer: Any, _user: object) -> None:
        try:
            told = pointer.contents
            share, left = (None if math.isnan(x) else x for x in (told.share, told.seconds_left))
            if listener and not raised:
                listener(Progress(told.phase.decode(), told.task.decode(), share, left))
        except BaseException as error:
            raised.append(error)

    callback = ctypes.CFUNCTYPE(None, POINTER(_Progress), c_void_p)(hear) if listener else None
    with library.lock:
        library.run("tessera_listen", context.pointer, callback, None)
        try:
            library.call(name, *arguments)
        finally:
            library.run("tessera_listen", context.pointer, None, None)
    if raised:
        raise raised[0]


def _optional(name: str, value: int | None) -> int:
    return 0 if value is None else library.count(name, value, 1, 2**40)


def commit(
    model: FileName,
    *,
    public_model: FileName | None = None,
    key: FileName | None = None,
    budget: int | None = None,
    hiding: bool = True,
    renew: bool = False,
    force: bool = False,
    segment_cells: int | None = None,
    device: Device = None,
    progress: Listener | None = None,
) -> str:
    """As `tessera commit`: writes the public model and the key, and gives the model's id."""
    paths = (None if name is None else library.path(name) for name in (model, public_model, key))
    sizes = _optional("budget", budget), _optional("segment_cells", segment_cells)
    given = _Commit(ctypes.sizeof(_Commit), *paths, sizes[0], not hiding, renew, force, sizes[1])
    context, model_id = library.context(device), ctypes.create_string_buffer(32)
    _call(context, progress, "tessera_commit", context.pointer, byref(given), model_id)
    return model_id.raw.hex()


class Prover(Resident):
    """A committed model with its key. `device` is a GPU's number, "cpu", or by default the best."""

    def __init__(
        self,
        model: FileName,
        *,
        key: FileName | None = None,
        device: Device = None,
        progress: Listener | None = None,
    ) -> None:
        self.progress = progress
        self._context, pointer = library.context(device), c_void_p()
        paths = library.path(model), None if key is None else library.path(key)
        try:
            self._call("tessera_prover", self._context.pointer, *paths, byref(pointer))
        finally:
            self._handle = library.Handle(pointer, "tessera_prover_free", self._context)

    def _call(self, name: str, *arguments: Any) -> None:
        _call(self._context, self.progress, name, *arguments)

    @property
    def proofs_left(self) -> int | None:
        """Of the key's budget, which all who use the key share. None if it hides nothing."""
        with library.lock:
            left = library.run("tessera_proofs_left", self._handle.pointer, result=c_size_t)
        return None if left == c_size_t(-1).value else int(left)

    def answer(self, requests: Requests) -> list[Request]:
        """As `tessera answer`: the requests with their answers, and a salt for each private one."""
        lines, served = request_lines(requests), c_char_p()
        with library.lock:
            self._call("tessera_answer", self._handle.pointer, lines, byref(served))
            return [json.loads(line) for line in (served.value or b"").splitlines()]

    def prove(
        self,
        inputs: Arrays | None = None,
        *,
        requests: Requests | None = None,
        within: float = 0,
        private_input: bool = False,
        generate: int | None = None,
        segment_cells: int | None = None,
        fork_cells: int | None = None,
    ) -> bytes:
        """As `tessera prove`, of inputs or of requests. Gives the bytes of the proof's file."""
        arrays = {} if inputs is None else named_arrays(inputs)
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder, "proof.h5")
            given = _Prove(
                size=ctypes.sizeof(_Prove),
                output=library.path(output),
                inputs=(CArray * len(arrays))(*(CArray.of(*named) for named in arrays.items())),
                input_count=len(arrays),
                private_input=private_input,
                generate=_optional("generate", generate),
                requests=None if requests is None else request_lines(requests),
                within=within,
                segment_cells=_optional("segment_cells", segment_cells),
                fork_cells=_optional("fork_cells", fork_cells),
            )
            with library.lock:
                self._call("tessera_prove", self._handle.pointer, byref(given))
            return output.read_bytes()
