"""Reads public models, data commitments and proofs (formats.md)."""

from __future__ import annotations

from dataclasses import dataclass, field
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
from .optimiser import OPTIMIZERS, RULE_PARTS, Rule, float64
from .ordinals import nearest_float32, ordinals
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
from .transcript import digest, int64, u32, u64

MOST_PROOF_BYTES = 2**33
ROOT_PARTS = ("/root", "@openings", "@proof_format")


def read_root(group: h5py.Group) -> Root:
    return Root(read_format(group), read_digest(group, "root"), number(group, "openings", 0, 2**20))


@dataclass(frozen=True)
class Edition:
    """Only an edition of a model that has a base names an edition of that."""

    subject: bytes
    root: Root
    segment_cells: int
    proof: bytes
    id: bytes
    base: Edition | None


@dataclass(frozen=True)
class State:
    root: Root
    rule: Rule
    steps: int
    lg_loss_scale: int

    @staticmethod
    def read(group: h5py.Group) -> State:
        expect(version_of(group.file) >= 2, "a state needs version 2")
        steps = number(group, "steps", 1, 2**40 + 2**21)
        scale = number(group, "lg_loss_scale", -20, 20)
        return State(read_root(group), Rule.read(group), steps, scale)

    @property
    def id(self) -> bytes:
        root, rule = self.root, self.rule
        numbers = [root.openings, root.format.version, OPTIMIZERS.index(rule.optimizer)]
        hashed = root.digest + int64([*numbers, self.steps, self.lg_loss_scale])
        return digest(b"tessera state 2\0" + hashed + float64(rule.momentum, rule.beta2))


@dataclass(frozen=True)
class Model:
    """It is `marked` if its file says that it is seeded or exposed."""

    graph: Graph
    editions: list[Edition]
    base: list[Edition]
    state: State | None
    marked: bool

    @staticmethod
    def read(path: Path) -> Model:
        with opened(path, "tessera-public-model") as file:
            graph, base = read_graph(file), []
            graph.admit(version_of(file), "version")
            state = State.read(member(file, "state", h5py.Group)) if "state" in file else None
            if graph.base:
                subject = digest(b"tessera base 2\0" + graph.digest())
                base = read_editions(
                    member(file, "base/commitments", h5py.Group), subject, [], None
                )
            group = member(file, "commitments", h5py.Group)
            editions = read_editions(group, graph.digest(), base, state)
            model = Model(graph, editions, base, state, is_marked(file))
            holds_only(file, model.parts())
        return model

    def parts(self) -> list[str]:
        """All that its file may hold."""
        listed = ["/graph", "/@exposed"]
        listed += [f"/constants/{node.name}" for node in self.graph.all("constant")]
        if self.graph.tokens:
            listed += ["/text/stop_tokens", "/text/tokenizer", "/text/chat_template"]
        for group, editions in (("", self.editions), ("/base", self.base)):
            for g, edition in enumerate(editions):
                parts = [*ROOT_PARTS, "/proof", "@segment_cells"]
                parts += ["@base_edition"] * bool(edition.base)
                listed += [f"{group}/commitments/{g}{part}" for part in parts]
        return listed + [f"/state{part}" for part in (*ROOT_PARTS, *RULE_PARTS, "@steps")]

    def find(self, model_id: bytes, what: str) -> Edition:
        ids = [edition.id for edition in self.editions]
        require(model_id in ids, f"{what} is not an id of the public model")
        return self.editions[ids.index(model_id)]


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


def is_marked(holder: h5py.Group) -> bool:
    if "exposed" in holder.attrs:
        number(holder, "exposed", 1, 1)
    return bool(holder.attrs.get("seeded") or holder.attrs.get("exposed"))


def read_editions(
    groups: h5py.Group, subject: bytes, bases: list[Edition], state: State | None
) -> list[Edition]:
    expect(1 <= len(groups) <= 1024, "a commitment has 1 to 1,024 editions")
    editions, room = [], MOST_PROOF_BYTES
    for g in range(len(groups)):
        group = member(groups, str(g), h5py.Group)
        root, cells = read_root(group), number(group, "segment_cells", 1, 2**30)
        proof = octets(group, "proof", room)
        base = bases[number(group, "base_edition", 0, len(bases) - 1)] if bases else None
        if base or state:
            parts = (part.id if part else bytes(32) for part in (base, state))
            subject = digest(b"tessera model parts 2\0" + subject + b"".join(parts))
        hashed = root.format.label("tessera model {}") + subject + root.digest
        hashed += u64(root.openings, cells, g) + proof
        editions.append(Edition(subject, root, cells, proof, digest(hashed), base))
        subject, room = editions[-1].id, room - len(proof)
    return editions


DATA_PARTS = [
    "/data/root",
    "/data/graph",
    "/data@openings",
    "/data@proof_format",
    "/data@samples",
    "/data@labelled",
    "/data@seeded",
    "/data/lines",
]


@dataclass(frozen=True)
class Data:
    graph: bytes
    root: Root
    samples: int
    labelled: int
    prompt: int
    lines: tuple[int, ...]
    marked: bool = field(compare=False)

    @staticmethod
    def read(file: h5py.File, prompt: int) -> Data:
        group = member(file, "data", h5py.Group)
        samples, labelled = number(group, "samples", 1, 2**28), number(group, "labelled", 0, 1)
        if "seeded" in group.attrs:
            number(group, "seeded", 1, 1)
        lines: tuple[int, ...] = ()
        if "lines" in group:
            found = dataset(group, "lines")
            expect(version_of(file) >= 2 and not prompt, "this data has no lines")
            expect(found.dtype == "<u4" and found.shape == (2 * samples,), "the lines are mistyped")
            lines = tuple(found[...].tolist())
        graph, marked = read_digest(group, "graph"), is_marked(group) or is_marked(file)
        return Data(graph, read_root(group), samples, labelled, prompt, lines, marked)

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
        numbers += u64(0) + u32(self.lines) if self.lines else b""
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
    if port.ordinals:
        require(nearest_float32(elements).tolist() == elements, "a public value is no float32")
        require(all(x or copysign(1, x) > 0 for x in elements), "a public value is -0")
        return ordinals(elements)
    return elements if port["integer"] else [fixed_point(x, port.scale) for x in elements]


def fixed_point(x: float, scale: int) -> int:
    require(isfinite(x) and abs(x) <= ldexp(1, 53 - scale), "a public value is out of range")
    require(x or copysign(1, x) > 0, "a public value is -0")
    numerator, denominator = x.as_integer_ratio()
    integer, rest = divmod(numerator << max(scale, 0), denominator << max(-scale, 0))
    require(rest == 0, "a public value is not on its grid")
    return integer
