"""The C library, libtessera: finding it, calling it, and sharing one context per device."""

import ctypes
import functools
import os
import threading
import weakref
from pathlib import Path
from typing import Any

CPU = -1
_BAD_INPUT = 2
# A context takes one thread at a time, and so does the HDF5 under all of them.
lock = threading.RLock()


class DeviceError(RuntimeError):
    """The device or the disk failed. After a device has, open its galleries and keys again."""


@functools.cache
def _load() -> ctypes.CDLL:
    package = Path(__file__).resolve().parent
    in_checkout = package.glob("../../build/libtessera.so")
    installed = package.glob("../../../../lib*/libtessera.so")
    found = next(in_checkout, None) or next(installed, "libtessera.so.0")
    try:
        library = ctypes.CDLL(os.environ.get("TESSERA_LIBRARY", str(found)))
    except OSError as error:
        raise ImportError(f"{error}; build Tessera, or set TESSERA_LIBRARY") from error
    library.tessera_error.restype = ctypes.c_char_p
    return library


def call(name: str, *arguments: Any) -> None:
    """Calls a function that returns a status. Bad input is a ValueError."""
    with lock:
        status = _load()[name](*arguments)
        if status:
            message = _load().tessera_error().decode(errors="replace")
            if status == _BAD_INPUT:
                raise ValueError(message)
            for number, shared in list(_contexts.items()):
                if _load().tessera_wait(shared.pointer, None):
                    del _contexts[number]  # it has failed for good, so the next one starts afresh
            raise DeviceError(message)


def _free(name: str, pointer: ctypes.c_void_p, _parent: object) -> None:
    with lock:
        _load()[name](pointer)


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


_contexts: weakref.WeakValueDictionary[int, Handle] = weakref.WeakValueDictionary()


def context(device: int | str | None) -> Handle:
    """`device` is a GPU's number, "cpu", or None for the first GPU if there is one."""
    if device is None:
        device = 0 if _load().tessera_gpu_count() else "cpu"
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
