"""Writes a result as the engine does: whole or absent, with its format and a /run group."""

import os
import platform
import resource
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import h5py
import numpy as np

from tessera import __version__
from tessera.errors import InputError


@contextmanager
def result_file(path: Path, file_format: str, version: int, *, secret: bool) -> Iterator[h5py.File]:
    """Enter it before the work, so that an unwritable path is found at once."""
    with whole_file(path, secret=secret) as stream, h5py.File(stream, "w") as file:
        file.attrs["format"], file.attrs["format_version"] = file_format, version
        yield file


@contextmanager
def whole_file(path: Path, *, secret: bool = False) -> Iterator[BinaryIO]:
    """A secret file has mode 600 from its creation, since whoever opens a file keeps access."""
    mode = 0o600 if secret else 0o666
    partial = path.with_name(f"{path.name}.partial-{os.getpid()}")
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: is not a plain file; name another with -o")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        stream = os.fdopen(os.open(partial, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode), "r+b")
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from error
    try:
        with stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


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
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
    run["peak_host_bytes"] = np.array([peak], np.uint64)
    for order, (phase, spent) in enumerate(seconds.items()):
        run.create_dataset(f"seconds/{phase}", data=[spent]).attrs["order"] = order
