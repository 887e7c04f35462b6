"""Writes the checksums that the engine verifies on reading. src/files/checksums.h defines them."""

import struct
import zlib

import h5py
import numpy as np

from tessera.arrays import Array

_BLOCK_WORDS = 1 << 16


def add_checksums(file: h5py.File) -> None:
    """Call it when all but /run is written."""
    names: list[str] = []
    file.visit(names.append)
    paths = ["/", *(f"/{name}" for name in names if name.split("/")[0] != "run")]
    sums = file.create_group("run/checksums")
    sums.attrs["layout"] = zlib.crc32(b"".join(_layout(path, file[path]) for path in paths))
    for path in paths:
        if isinstance(file[path], h5py.Dataset):
            sums[path[1:]] = block_sums(file[path][...].tobytes())


def _layout(path: str, item: h5py.Group | h5py.Dataset) -> bytes:
    parts = [path]
    if isinstance(item, h5py.Dataset):
        parts += [item.dtype.name, str(list(item.shape))]
    for name, value in sorted(item.attrs.items()):
        parts += [name, value]
    # A number is two doubles, of which the second is zero unless one cannot hold it.
    return b"".join(
        part.encode() + b"\0" if isinstance(part, str) else struct.pack("dd", part, 0)
        for part in parts
    )


def block_sums(data: bytes) -> Array:
    words = np.frombuffer(data + bytes(-len(data) % 4), "<u4")
    places = np.arange(1, _BLOCK_WORDS + 1, dtype=np.uint64)
    blocks = (words[start : start + _BLOCK_WORDS] for start in range(0, len(words), _BLOCK_WORDS))
    sums = [(1 + int(x.sum(dtype=np.uint64)), int(x @ places[: len(x)])) for x in blocks]
    return np.array(sums, np.uint64).reshape(-1, 2)
