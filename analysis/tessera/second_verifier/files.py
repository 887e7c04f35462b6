"""Reads public models, data commitments and proofs (formats.md)."""

from __future__ import annotations

from dataclasses import dataclass
from math import copysign, isfinite, ldexp, prod
from pathlib import Path
from urllib.parse import unquote

import h5py
import numpy as np

from .circuit import Shape
from .claim import Root
from .errors import expect, require
from .graph import Graph, canonical_line
from .node import Node
from .storage import (
    dataset,
    holds_only,
    member,
    number,
    octets,
    opened,
    read_digest,
    read_format,
    version_of,
)
from .transcript import digest, u64

MOST_PROOF_BYTES = 2**33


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
