"""Reads public models, data commitments and proofs (formats.md)."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from math import copysign, isfinite, ldexp, prod
from pathlib import Path
from urllib.parse import unquote

import h5py
import numpy as np

from .circuit import Shape
from .claim import Root
from .errors import Unusable, expect, require
from .field import ceil_div
from .formats import FORMATS, Format
from .graph import Graph, canonical_line
from .node import Node
from .transcript import digest, u64

MOST_PROOF_BYTES = 2**33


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
    return not stored.committed() and any(stored == each for each in plain)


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


def read_root(group: h5py.Group) -> Root:
    return Root(read_format(group), read_digest(group, "root"), number(group, "openings", 0, 2**20))


@dataclass(frozen=True)
class Edition:
    subject: bytes
    root: Root
    segment_cells: int
    proof: bytes
    id: bytes


@dataclass(frozen=True)
class Model:
    graph: Graph
    editions: list[Edition]

    @staticmethod
    def read(path: Path) -> Model:
        with opened(path, "tessera-public-model") as file:
            graph = read_graph(file)
            graph.admit(version_of(file), "version")
            count = len(member(file, "commitments", h5py.Group))
            expect(1 <= count <= 1024, "a model has 1 to 1,024 editions")
            editions: list[Edition] = []
            for g in range(count):
                subject = editions[-1].id if g else graph.digest()
                room = MOST_PROOF_BYTES - sum(len(edition.proof) for edition in editions)
                group = member(file, f"commitments/{g}", h5py.Group)
                editions.append(read_edition(group, g, subject, room))
            parts = ("/root", "/proof", "@openings", "@proof_format", "@segment_cells")
            listed = [f"/commitments/{g}{part}" for g in range(count) for part in parts]
            listed += [f"/constants/{node.name}" for node in graph.all("constant")]
            if graph.tokens:
                listed += ["/text/stop_tokens", "/text/tokenizer", "/text/chat_template"]
            if "exposed" in file.attrs:
                number(file, "exposed", 1, 1)
            holds_only(file, ["/graph", "/@exposed", *listed])
        return Model(graph, editions)

    def find(self, model_id: bytes, what: str) -> int:
        ids = [edition.id for edition in self.editions]
        require(model_id in ids, f"{what} is not an id of the public model")
        return ids.index(model_id)


def read_graph(file: h5py.File) -> Graph:
    def read_constant(name: str, shape: Shape) -> list[int]:
        found = dataset(file, f"constants/{name}")
        expect(prod(shape) <= 2**26, f"{name} is too large")
        expect(
            found.shape == shape and found.dtype.kind == "i", f"{name} has a wrong shape or type"
        )
        values: list[int] = np.ravel(found[...]).tolist()
        expect(all(-(2**61) <= value < 2**61 for value in values), f"{name} is out of range")
        return values

    stored = octets(file, "graph", 2**24).decode("ascii")
    graph = Graph.parse(stored, read_constant)
    expect(stored == "".join(map(canonical_line, graph.nodes)), "the graph is not canonical")
    if graph.tokens and "text" in file:
        read_lexicon(member(file, "text", h5py.Group), graph, graph.tokens["vocabulary"])
    return graph


def read_lexicon(group: h5py.Group, graph: Graph, vocabulary: int) -> None:
    if "stop_tokens" in group:
        found = dataset(group, "stop_tokens")
        expect(found.dtype == "<i8" and found.ndim == 1, "the stop tokens are mistyped")
        expect(1 <= found.size <= 64, "a model has 1 to 64 stop tokens, if any")
        graph.stop_tokens = found[...].tolist()
        expect(all(0 <= t < vocabulary for t in graph.stop_tokens), "a stop token is out of range")
    if "tokenizer" in group:
        graph.tokenizer = octets(group, "tokenizer", 2**26, 1)
    if "chat_template" in group:
        graph.chat_template = octets(group, "chat_template", 2**26, 1)


def read_edition(group: h5py.Group, g: int, subject: bytes, room: int) -> Edition:
    root, cells = read_root(group), number(group, "segment_cells", 1, 2**30)
    proof = octets(group, "proof", room)
    hashed = root.format.label("tessera model {}") + subject + root.digest
    hashed += u64(root.openings, cells, g) + proof
    return Edition(subject, root, cells, proof, digest(hashed))


DATA_PARTS = [
    "/data/root",
    "/data/graph",
    "/data@openings",
    "/data@proof_format",
    "/data@samples",
    "/data@labelled",
    "/data@seeded",
]


@dataclass(frozen=True)
class Data:
    graph: bytes
    root: Root
    samples: int
    labelled: int
    prompt: int = 0

    @staticmethod
    def read(file: h5py.File, prompt: int) -> Data:
        group = member(file, "data", h5py.Group)
        samples, labelled = number(group, "samples", 1, 2**28), number(group, "labelled", 0, 1)
        if "seeded" in group.attrs:
            number(group, "seeded", 1, 1)
        return Data(read_digest(group, "graph"), read_root(group), samples, labelled, prompt)

    @staticmethod
    def read_commitment(path: Path) -> Data:
        with opened(path, "tessera-data-commitment") as file:
            of_prompts = version_of(file) >= 2 and "prompt" in file.attrs
            holds_only(file, DATA_PARTS + ["/@prompt"] * of_prompts)
            return Data.read(file, number(file, "prompt", 1, 2**28) if of_prompts else 0)

    @property
    def id(self) -> bytes:
        numbers = u64(self.root.openings, self.samples, self.labelled)
        numbers += u64(self.prompt) if self.prompt else b""
        label = self.root.format.label("tessera data {}")
        return digest(label + self.graph + self.root.digest + numbers)


def read_ports(file: h5py.File, name: str, ports: list[Node], samples: int) -> dict[str, list[int]]:
    group = member(file, name, h5py.Group) if name in file else {}
    require(set(group) == {unquote(port.name) for port in ports}, f"/{name} has other names")
    return {
        port.name: read_port(dataset(group, unquote(port.name)), port, samples) for port in ports
    }


def read_port(found: h5py.Dataset, port: Node, samples: int) -> list[int]:
    require(found.shape == (samples, *port.shape), f"{found.name} has a wrong shape")
    kind = "i" if port["integer"] else "f"
    require((found.dtype.kind, found.dtype.itemsize) == (kind, 8), f"{found.name} is mistyped")
    elements = np.ravel(found[...]).tolist()
    return elements if port["integer"] else [fixed_point(x, port.scale) for x in elements]


def fixed_point(x: float, scale: int) -> int:
    require(isfinite(x) and abs(x) <= ldexp(1, 53 - scale), "a public value is out of range")
    require(x or copysign(1, x) > 0, "a public value is -0")
    numerator, denominator = x.as_integer_ratio()
    integer, rest = divmod(numerator << max(scale, 0), denominator << max(-scale, 0))
    require(rest == 0, "a public value is not on its grid")
    return integer


def read_samples(where: str, port: Node, alone: bool) -> list[int]:
    """An auditor's own samples, quantised. `alone` says that the model has no other input."""
    path, _, inside = where.partition(":/")
    try:
        if path.endswith(".npy"):
            expect(alone, "a model with several inputs needs an HDF5 file")
            array = np.load(path)
        else:
            with h5py.File(path, "r") as file:
                found = file[inside or "/"]
                if isinstance(found, h5py.Group):
                    name = next(iter(found)) if alone and len(found) == 1 else unquote(port.name)
                    found = found[name]
                array = found[...]
    except (OSError, KeyError, ValueError) as error:
        raise Unusable(f"{where}: {error}") from error
    long_axes = [[size for size in shape if size != 1] for shape in (array.shape[1:], port.shape)]
    require(array.ndim and long_axes[0] == long_axes[1], f"{where} has another shape")
    elements = np.ravel(array).tolist()
    require(all(abs(x) <= ldexp(1, 48 - port.scale) for x in elements), f"{where} is out of range")
    return [round(ldexp(x, port.scale)) for x in elements]
