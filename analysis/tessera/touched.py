"""Which files a command has read and written, for the guard of its results and for job files.

The program asks for the list by naming an open file's descriptor in TESSERA_TOUCHED.
"""

import os
from pathlib import Path

from tessera.errors import InputError

_LFS_POINTER = b"version https://git-lfs"
_inputs: list[Path] = []


def note_input(path: Path) -> Path:
    """Call it before reading any file or directory that the result depends on."""
    is_small = path.is_file() and path.stat().st_size < 1024 and os.access(path, os.R_OK)
    if is_small and path.read_bytes().startswith(_LFS_POINTER):
        raise InputError(
            f"{path} is a Git LFS pointer, and not the file itself; fetch it with `git lfs pull`"
        )
    if path not in _inputs:
        _inputs.append(path)
        _tell("read", path, *_state(path))
    return path


def note_result(path: Path) -> None:
    _tell("written", path)


def is_input(path: Path) -> bool:
    return path.exists() and any(known.exists() and known.samefile(path) for known in _inputs)


def _state(path: Path) -> tuple[int, ...]:
    """As src/files/touched.h has it. It is taken now, so that a change during the command shows."""
    if not path.exists():
        return 0, 0, 0, 0
    facts = path.stat()
    return facts.st_size, facts.st_mtime_ns, facts.st_ino, facts.st_ctime_ns


def _tell(*fields: object) -> None:
    if descriptor := os.environ.get("TESSERA_TOUCHED"):
        os.write(int(descriptor), os.fsencode("".join(f"{field}\0" for field in fields)))
