"""Reads from HDF5 only what a public file may hold (formats.md)."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from math import prod
from pathlib import Path

import h5py
import numpy as np

from .errors import Unusable, expect
from .field import ceil_div
from .formats import FORMATS, Format


@contextmanager
def opened(path: Path, kind: str) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, "r") as file:
            expect(text(file, "format") == kind, f"{path} is not a {kind}")
            version_of(file)
            refuse_links(file)
            yield file
    except (OSError, UnicodeError) as error:
        raise Unusable(f"{path}: {error}") from error


def version_of(file: h5py.File) -> int:
    return number(file, "format_version", 1, max(FORMATS))


def read_format(holder: h5py.Group) -> Format:
    if "proof_format" not in holder.attrs:
        return FORMATS[1]
    return FORMATS[number(holder, "proof_format", 1, version_of(holder.file))]


def names(group: h5py.Group) -> list[str]:
    return [name for name in group if (group.name, name) != ("/", "run")]


def refuse_links(item: h5py.HLObject) -> None:
    expect(h5py.h5o.get_info(item.id).rc == 1, f"{item.name} has several names")
    expect(isinstance(item, h5py.Group | h5py.Dataset), f"{item.name} is a named type")
    for name in names(item) if isinstance(item, h5py.Group) else ():
        expect(len(f"{item.name}/{name}".encode()) <= 1024, "a path is too long")
        expect(isinstance(item.get(name, getlink=True), h5py.HardLink), f"{name} is a link")
        refuse_links(item[name])


def contents(item: h5py.Group | h5py.Dataset) -> Iterator[str]:
    """Datasets and attributes, and whatever else no format has."""
    yield from (f"{item.name}@{name}" for name in item.attrs)
    if item.file.id.get_comment(item.name.encode()):
        yield f"a comment on {item.name}"
    if isinstance(item, h5py.Dataset) or not names(item):
        yield item.name
    else:
        for name in names(item):
            yield from contents(item[name])


def holds_only(file: h5py.File, listed: list[str]) -> None:
    if "seeded" in file.attrs:
        number(file, "seeded", 0, 1)
    extra = set(contents(file)) - {"/@format", "/@format_version", "/@seeded", *listed}
    expect(not extra, f"{min(extra, default='')} is no part of the format")


def member(group: h5py.Group, path: str, kind: type) -> h5py.Group | h5py.Dataset:
    found = group.get(path)
    expect(isinstance(found, kind), f"there is no {kind.__name__.lower()} {path}")
    return found


def dataset(group: h5py.Group, path: str) -> h5py.Dataset:
    found = member(group, path, h5py.Dataset)
    expect(not found.is_virtual and not found.external, f"{path} is stored in another file")
    file_size, plist = found.file.id.get_filesize(), found.id.get_create_plist()
    chunks = prod(map(ceil_div, found.shape, found.chunks)) if found.chunks else 0
    expect(found.shape is not None and found.nbytes <= 2048 * file_size, f"{path} is hollow")
    expect(chunks <= file_size, f"{path} has too many chunks")
    expect(is_plain(found.id.get_type()), f"{path} is not of a plain type")
    if found.chunks:
        check_chunks(found, [plist.get_filter(i) for i in range(plist.get_nfilters())])
    else:
        expect(found.id.get_storage_size() == found.nbytes, f"{path} was never written")
    return found


def is_plain(stored: h5py.h5t.TypeID) -> bool:
    plain = (h5py.h5t.STD_U8LE, h5py.h5t.STD_I32LE, h5py.h5t.STD_I64LE, h5py.h5t.IEEE_F64LE)
    unsigned = (h5py.h5t.STD_U32LE, h5py.h5t.STD_U64LE)
    return not stored.committed() and any(stored == each for each in plain + unsigned)


def check_chunks(found: h5py.Dataset, filters: list[tuple[int, int, tuple[int], bytes]]) -> None:
    gzip, shuffle, fletcher32 = 1, 2, 3
    codes, width = [each[0] for each in filters], found.dtype.itemsize
    expect(len(set(codes)) == len(codes), f"{found.name} has a filter twice")
    expect(set(codes) <= {gzip, shuffle, fletcher32}, f"{found.name} has another filter")
    size = prod(found.chunks) * width
    starts = (range(0, n, step) for n, step in zip(found.shape, found.chunks, strict=True))
    for start in product(*starts):
        try:
            skipped, raw = found.id.read_direct_chunk(start)
            for place, (code, _, parameters, _) in reversed(list(enumerate(filters))):
                if skipped >> place & 1:
                    continue
                if code == gzip:
                    raw = zlib.decompressobj().decompress(raw, size + 5)
                elif code == shuffle:
                    expect(parameters[:1] == (width,), f"{found.name} is shuffled wrongly")
                    end = len(raw) - len(raw) % width
                    raw = np.frombuffer(raw[:end], "u1").reshape(width, -1).T.tobytes() + raw[end:]
                else:
                    raw = raw[:-4]
        except (OSError, RuntimeError, ValueError, zlib.error) as error:
            raise Unusable(f"{found.name} lacks a chunk: {error}") from error
        expect(len(raw) == size, f"{found.name} has a chunk of a wrong size")


def scalar(holder: h5py.Group, name: str) -> h5py.h5a.AttrID:
    expect(name in holder.attrs, f"@{name} is missing")
    found = holder.attrs.get_id(name)
    expect(found.shape == () and not found.get_type().committed(), f"@{name} is no plain scalar")
    return found


def attribute(holder: h5py.Group, name: str, kind: str) -> np.ndarray:
    """`kind` is i for int64, and f for float64."""
    found = scalar(holder, name)
    expect(is_plain(found.get_type()) and found.dtype == f"<{kind}8", f"@{name} is mistyped")
    return np.asarray(holder.attrs[name])


def text(holder: h5py.Group, name: str) -> str:
    expect(
        h5py.check_string_dtype(scalar(holder, name).dtype) == ("utf-8", None),
        f"@{name} is mistyped",
    )
    return str(holder.attrs[name])


def number(holder: h5py.Group, name: str, least: int, most: int) -> int:
    value = int(attribute(holder, name, "i"))
    expect(least <= value <= most, f"@{name} is out of range")
    return value


def octets(group: h5py.Group, path: str, most: int, least: int = 0) -> bytes:
    found = dataset(group, path)
    expect(found.dtype == np.uint8 and found.ndim == 1, f"{path} is not a vector of bytes")
    expect(least <= found.size <= most, f"{path} has a wrong length")
    return bytes(found[...])


def read_digest(group: h5py.Group, path: str) -> bytes:
    return octets(group, path, 32, 32)
