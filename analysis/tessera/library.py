"""The C library, libtessera: finding it, calling it, and sharing one context per device."""

import ctypes
import functools
import operator
import os
import threading
import weakref
from pathlib import Path
from typing import Any, TypeVar

FileName = str | os.PathLike[str]
Device = int | str | None
CPU = -1
_REJECTED, _BAD_INPUT = 1, 2
_Self = TypeVar("_Self", bound="Resident")
# A context takes one thread at a time, and so does the HDF5 under all of them.
lock = threading.RLock()


class DeviceError(RuntimeError):
    """The device or the disk failed. After a device has, open its galleries and keys again."""


class Rejected(Exception):
    """A proof does not hold, or is not of what was asked for. The message says why."""


class _TextService:
    """The library has no tokenizer, and asks this for one."""

    def __init__(self) -> None:
        self._reply = b""
        self.raised: BaseException | None = None
        arguments = ctypes.c_void_p, ctypes.c_size_t, ctypes.POINTER(ctypes.c_size_t)
        self.callback = ctypes.CFUNCTYPE(ctypes.c_void_p, *arguments)(self._answer)

    def _answer(self, question: int, size: int, reply_size: Any) -> int | None:
        try:
            from tessera.text.service import reply

            self._reply = reply(ctypes.string_at(question, size))
        except BaseException as error:  # nothing can be raised through C
            self.raised = error
            return None
        reply_size[0] = len(self._reply)
        return ctypes.cast(ctypes.c_char_p(self._reply), ctypes.c_void_p).value


_text = _TextService()


@functools.cache
def _load() -> ctypes.CDLL:
    package = Path(__file__).resolve().parent
    # In a wheel, in a checkout, and where CMake has installed it.
    places = ("libtessera.so", "../../build/libtessera.so", "../../../../lib*/libtessera.so")
    found = next((path for place in places for path in package.glob(place)), "libtessera.so.0")
    try:
        library = ctypes.CDLL(os.environ.get("TESSERA_LIBRARY", str(found)))
    except OSError as error:
        raise ImportError(f"{error}; build Tessera, or set TESSERA_LIBRARY") from error
    library.tessera_binding_serve_text(_text.callback)
    return library


def run(name: str, *arguments: Any, result: Any = ctypes.c_int) -> Any:
    """Calls any function."""
    try:
        function = _load()[name]
    except AttributeError as error:
        raise ImportError(
            f"{_load()._name} can only verify; build Tessera, and name its libtessera.so in "
            "TESSERA_LIBRARY"
        ) from error
    function.restype = result
    return function(*arguments)


def call(name: str, *arguments: Any) -> None:
    """Calls a function that returns a status. Bad input is a ValueError."""
    with lock:
        if not (status := run(name, *arguments)):
            return
        raised, _text.raised = _text.raised, None
        if raised:
            raise raised
        message = run("tessera_error", result=ctypes.c_char_p).decode(errors="replace")
        if status in (_REJECTED, _BAD_INPUT):
            raise (Rejected if status == _REJECTED else ValueError)(message)
        for number, shared in list(_contexts.items()):
            if run("tessera_wait", shared.pointer, None):
                del _contexts[number]  # it has failed for good, so the next one starts afresh
        raise DeviceError(message)


def path(name: FileName) -> bytes:
    encoded = os.fsencode(name)
    if b"\0" in encoded:
        raise ValueError(f"{name!r} is not a file name")
    return encoded


def count(name: str, value: int, least: int, most: int) -> int:
    """ctypes would wrap one that is out of range."""
    if not least <= operator.index(value) <= most:
        raise ValueError(f"{name} is {value}; expected {least} to {most}")
    return value


def _free(name: str, pointer: ctypes.c_void_p, _parent: object) -> None:
    with lock:
        run(name, pointer)


class Handle:
    """An object of the library. It is freed by `close`, or once nothing refers to it."""

    def __init__(self, pointer: ctypes.c_void_p, free: str, context: "Handle | None") -> None:
        self._pointer = pointer
        self._context = None if context is None else weakref.ref(context)
        # The finalizer holds the context, which therefore closes after its last object.
        self._finalizer = weakref.finalize(self, _free, free, pointer, context)

    @property
    def pointer(self) -> ctypes.c_void_p:
        """Hold `lock` from here until the call returns, so that no thread frees it meanwhile."""
        if not self._finalizer.alive:
            raise ValueError("it has been closed")
        return self._pointer

    @property
    def context(self) -> "Handle | None":
        return self._context() if self._context else None

    def close(self) -> None:
        self._finalizer()


class Resident:
    """Something that stays on a device until it is closed."""

    _handle: Handle

    def close(self) -> None:
        """Frees its memory on the device, and wipes its secrets."""
        self._handle.close()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


_contexts: weakref.WeakValueDictionary[int, Handle] = weakref.WeakValueDictionary()


def context(device: Device) -> Handle:
    """`device` is a GPU's number, "cpu", or None for the first GPU if there is one."""
    if device is None:
        device = 0 if run("tessera_gpu_count") else "cpu"
    number = CPU if device == "cpu" else device
    if not isinstance(number, int):
        raise ValueError(f'device is {device!r}; expected a GPU\'s number or "cpu"')
    with lock:
        shared = _contexts.get(number)
        if shared is None:
            pointer = ctypes.c_void_p()
            call("tessera_open", ctypes.c_int(number), ctypes.byref(pointer))
            shared = _contexts[number] = Handle(pointer, "tessera_close", None)
        return shared
