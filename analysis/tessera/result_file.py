"""Writes a result as the engine does: whole or absent, with its format and a /run group."""

import fcntl
import glob
import os
import platform
import re
import secrets
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import h5py
import numpy as np

from tessera import __version__
from tessera.errors import InputError
from tessera.peak_memory import peak_host_bytes
from tessera.touched import is_input, note_result

# As in src/files/kinds.c.
_IRREPLACEABLE = {
    "tessera-commitment-key": "a commitment's key",
    "tessera-public-model": "a model's public file",
    "tessera-data-commitment": "a commitment to data",
    "tessera-tfhe-secret-key": "a secret key",
    "tessera-tfhe-evaluation-key": "an evaluation key",
    "tessera-ckks-secret-key": "a secret key",
    "tessera-ckks-public-key": "a public key",
}


@dataclass
class Guard:
    """What a result may replace, by the rules of src/output/guard.c."""

    force: bool = False

    def check(self, path: Path, like: bytes) -> None:
        if not path.exists():
            return
        if is_input(path):
            raise InputError(
                f"{path} is an input of this command, and would be lost; choose another name"
            )
        if not os.access(path, os.W_OK):
            raise InputError(f"{path}: cannot be written: Permission denied")
        if self.force:
            return
        if what := _irreplaceable(path):
            raise InputError(
                f"{path} is {what}, which cannot be made again; name another file for the result"
            )
        with path.open("rb") as stream:
            if not like.startswith(stream.read(len(like))):
                raise InputError(
                    f"{path} would be written beside the result, and is another kind of file; "
                    "choose another name with -o, or give --force to replace it"
                )


guard = Guard()


def _irreplaceable(path: Path) -> str | None:
    try:
        with h5py.File(path, "r", locking=False) as file:
            kind = str(file.attrs.get("format"))
            if kind == "tessera-model" and str(file["run"].attrs["command"]) == "train":
                return "a trained model"
            return _IRREPLACEABLE.get(kind)
    except (OSError, KeyError, RuntimeError):
        return None


@contextmanager
def result_file(path: Path, file_format: str, version: int, *, secret: bool) -> Iterator[h5py.File]:
    """Enter it before the work, so that an unwritable path is found at once."""
    if path.suffix.lower() in (".npy", ".npz"):
        raise InputError(
            f"{path} would be an HDF5 file, which numpy.load cannot read; name it "
            f"{path.with_suffix('.h5')}"
        )
    with whole_file(path, secret=secret) as stream, h5py.File(stream, "w") as file:
        file.attrs["format"], file.attrs["format_version"] = file_format, version
        yield file


@contextmanager
def whole_file(path: Path, *, secret: bool = False, like: bytes = b"") -> Iterator[BinaryIO]:
    """A secret file has mode 600 from its creation, since whoever opens a file keeps access.

    A file that the user did not name replaces only one that starts with `like`.
    """
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: is not a plain file; name another with -o")
    target = path.resolve() if path.exists() else path
    partial = target.with_name(f"{target.name}.partial-{secrets.token_hex(4)}")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with _own_name(target, path):
        guard.check(path, like)
        try:
            with _create(partial, os.O_EXCL, 0o600 if secret else 0o666, path) as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            guard.check(path, like)  # the work has found more inputs, and has taken time
            partial.replace(target)
            note_result(path)
        finally:
            partial.unlink(missing_ok=True)


def _create(file: Path, flags: int, mode: int, shown: Path) -> BinaryIO:
    try:
        return os.fdopen(os.open(file, os.O_RDWR | os.O_CREAT | flags, mode), "r+b")
    except OSError as error:
        raise InputError(f"{shown}: cannot be written: {error.strerror}") from error


@contextmanager
def _own_name(target: Path, shown: Path) -> Iterator[None]:
    """Takes the lock that src/output/name_lock.h describes, and removes what a killed run left."""
    lock = target.with_name(f"{target.name}.partial-lock")
    with _create(lock, os.O_NOFOLLOW, 0o600, shown) as held:
        if not _try_to_lock(held, lock):
            raise InputError(
                f"{shown}: is being written by another command, or is two of this one's results; "
                "wait, or choose another name"
            )
        if held.read(1):
            raise InputError(
                f"{shown}: belongs to a command that was interrupted; run that again to complete it"
            )
        try:
            for left in target.parent.glob(f"{glob.escape(target.name)}.partial-*"):
                if re.fullmatch("[0-9a-f]+", left.name.removeprefix(f"{target.name}.partial-")):
                    left.unlink(missing_ok=True)
            yield
        finally:
            lock.unlink(missing_ok=True)


def _try_to_lock(held: BinaryIO, lock: Path) -> bool:
    try:
        fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:  # any other error means that this file system has no locks
        if isinstance(error, BlockingIOError):
            return False
    return lock.exists() and os.path.samestat(lock.stat(), os.fstat(held.fileno()))


def write_run_group(
    file: h5py.File, command: str, seconds: Mapping[str, float], *, for_others: bool = False
) -> None:
    """Only the owner's files name the host, the paths and the job. HDF5 erases nothing that is
    deleted, so what others must not see is never written.
    """
    run = file.create_group("run")
    run.attrs.update(version=__version__, command=command, ranks=1)
    if not for_others:
        run.attrs["hosts"] = platform.node()
        run.attrs["command_line"] = ascii(" ".join(["tessera", *sys.argv[1:]]))[1:-1]
        if "SLURM_JOB_ID" in os.environ:
            run.attrs["slurm_job"] = os.environ["SLURM_JOB_ID"]
    run["peak_host_bytes"] = np.array([peak_host_bytes()], np.uint64)
    for order, (phase, spent) in enumerate(seconds.items()):
        run.create_dataset(f"seconds/{phase}", data=[spent]).attrs["order"] = order
