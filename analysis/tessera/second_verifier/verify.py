"""The checks around a proof (lowering.md, What `verify` checks)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from typing import NamedTuple

import h5py

from . import files, storage
from .causality import check_causal
from .claim import LOSSES, Claim, Kind, Ports
from .errors import expect, rejecting, require
from .field import ceil_div
from .files import Data, Model
from .given import check_output, read_output, read_samples
from .graph import Graph
from .lowering import Lowering, lower_inference, lower_renewal, ports_of
from .protocol import Accepted, verify_circuit
from .tokens import Schedule, lower_tokens
from .training import Training


@dataclass(frozen=True)
class Request:
    proof: Path
    model: Path
    new_model: Path | None = None
    input: str | None = None
    data: Path | None = None
    expect: bytes | None = None
    expect_new: bytes | None = None
    outputs: str | None = None
    min_bits: int = 128


class Statement(NamedTuple):
    """What a proof's file holds."""

    claim: Claim
    data: Data | None
    new_model_id: bytes | None
    ports: Ports
    proof: bytes


@dataclass(frozen=True)
class Verdict:
    graph: Graph
    claim: Claim
    data: Data | None
    new_model_id: bytes | None
    proof: Accepted
    editions: list[Accepted]
    hides: dict[str, bool]

    @property
    def bits(self) -> int:
        return int(min(accepted.bits for accepted in (self.proof, *self.editions)))


def verify_claim(graph: Graph, claim: Claim, ports: Ports, proof: bytes) -> Accepted:
    with rejecting(f"the {claim.kind.name.lower()} proof"):
        lowering = Lowering(graph, claim)
        if claim.kind == Kind.RENEWAL:
            lower_renewal(lowering)
        elif claim.kind == Kind.INFERENCE:
            (lower_tokens if graph.tokens else lower_inference)(lowering, ports)
        elif claim.kind == Kind.TRAINING:
            Training(lowering).lower()
        return verify_circuit(lowering.circuit, claim.context(), proof)


def verify_editions(model: Model) -> Iterator[Accepted]:
    for g, edition in enumerate(model.editions):
        root = edition.root
        claim = Claim(root.format, Kind.RANGE, edition.subject, edition.segment_cells, root)
        if g > 0:
            before = model.editions[g - 1].root
            claim = replace(claim, kind=Kind.RENEWAL, model=before, new_model=root)
        yield verify_claim(model.graph, claim, Ports(), edition.proof)


def read_claim(file: h5py.File, kind: Kind, model: Model) -> Claim:
    """All but the new model and the data."""
    subject = storage.read_digest(file, "model_id")
    claim = Claim(
        storage.read_format(file),
        kind,
        subject,
        storage.number(file, "segment_cells", 1, 2**30),
        model.editions[model.find(subject, "the proof's model id")].root,
        samples=storage.number(file, "samples", 1, 2**28),
        batch=storage.number(file, "batch", 1, 2**28),
    )
    if claim.format.has_forks:
        claim = replace(claim, fork_cells=storage.number(file, "fork_cells", 1, 2**33))
    if claim.kind == Kind.TRAINING:
        loss, rate = (
            storage.text(file, "loss"),
            storage.attribute(file, "learning_rate", "f").item(),
        )
        expect(loss in LOSSES, "the loss is unknown")
        require(1e-12 <= rate <= 1e6, "the learning rate is out of range")
        steps = storage.number(file, "steps", 1, 2**21)
        return replace(claim, steps=steps, loss=LOSSES.index(loss), learning_rate=rate)
    if "generated" in file.attrs:
        prompt, generated = (
            storage.number(file, name, 1, 2**28) for name in ("prompt", "generated")
        )
        return replace(claim, prompt=prompt, generated=generated)
    if model.graph.tokens:
        return replace(claim, prompt=storage.number(file, "prompt", 1, 2**28))
    return claim


def read_ports(file: h5py.File, graph: Graph, claim: Claim) -> Ports:
    inputs, outputs = ports_of(graph, claim)
    targets = graph.all("output") if claim.labelled else []
    outputs = outputs if claim.kind == Kind.INFERENCE else []
    elements = sum(prod(port.shape) for port in inputs + outputs + targets)
    require(max(claim.samples, claim.batch) * elements <= 2**28, "the claim has too many samples")
    passes, most = claim.steps or ceil_div(claim.samples, claim.batch), 2**21
    if graph.tokens:
        passes, most = passes * Schedule(graph, claim).passes(), 2**23
    require(passes * len(graph.nodes) <= most, "the claim has too many passes")
    return Ports(
        files.read_ports(file, "inputs", [] if claim.data else inputs, claim.samples),
        files.read_ports(file, "outputs", outputs, claim.samples),
    )


def check_data(request: Request, graph: Graph, claim: Claim, data: Data | None) -> None:
    require(claim.kind != Kind.TRAINING or (data and data.labelled), "training needs targets")
    if data:
        require(data.graph == graph.digest(), "the data was committed for another graph")
        require(data.samples == claim.samples, "the data has another count of samples")
    if request.data:
        given = Data.read_commitment(request.data)
        require(given == data, "the proof is not about the given data commitment")


def check_input(where: str, graph: Graph, claim: Claim, ports: Ports) -> None:
    expect(not claim.data, "the proof's inputs are private")
    inputs, _ = ports_of(graph, claim)
    for port in inputs:
        given = read_samples(where, port, alone=len(inputs) == 1)
        require(given == ports.inputs[port.name], "the proof is about other inputs")


def proof_parts(file: h5py.File, claim: Claim) -> list[str]:
    """`read_ports` has checked the names in /inputs and /outputs."""
    parts = ["/@kind", "/@proof_format", "/@segment_cells", "/@samples", "/@batch"]
    parts += ["/model_id", "/proof"]
    if claim.kind == Kind.TRAINING:
        parts += ["/@steps", "/@learning_rate", "/@loss", "/new_model_id"]
    if claim.format.has_forks:
        parts += ["/@fork_cells"]
    if claim.prompt:
        parts += ["/@prompt"]
    if claim.generated:
        parts += ["/@generated"]
    if claim.data:
        parts += files.DATA_PARTS
    return parts + [
        f"/{group}/{name}" for group in ("inputs", "outputs") for name in file.get(group, ())
    ]


def check_outputs(where: str, graph: Graph, claim: Claim, ports: Ports) -> None:
    expect(claim.kind == Kind.INFERENCE, "a proof of training has no outputs")
    _, outputs = ports_of(graph, claim)
    for port in outputs:
        check_output(read_output(where, port, len(outputs) == 1), port, ports.outputs[port.name])


def marked(path: Path | None, group: str = "/") -> bool:
    if path is None:
        return False
    with h5py.File(path, "r") as file:
        return bool(file[group].attrs.get("seeded") or file[group].attrs.get("exposed"))


def hidden(request: Request, models: dict[str, Model], data: Data | None) -> dict[str, bool]:
    hides = {
        name: all(each.root.openings for each in model.editions)
        and not marked(getattr(request, name))
        for name, model in models.items()
    }
    if data:
        is_marked = marked(request.proof, "data") or marked(request.data)
        hides["data"] = data.root.openings > 0 and not is_marked
    if "new_model" in hides:
        hides["new_model"] &= hides["model"] or hides["data"]
        hides["model"] &= hides["new_model"]
    return dict.fromkeys(hides, False) if marked(request.proof) else hides


def read_statement(request: Request, model: Model) -> Statement:
    with storage.opened(request.proof, "tessera-proof") as file:
        with rejecting("the proof's file"):
            kind = storage.text(file, "kind")
            require(kind in ("inference", "training"), "its kind is unknown")
        training = kind == "training"
        expect(training == bool(request.new_model), "--new-model goes with a proof of training")
        with rejecting("the proof's file"):
            claim = read_claim(file, Kind[kind.upper()], model)
            data = Data.read(file, claim.prompt) if "data" in file else None
            if data:
                claim = replace(claim, data=data.root, labelled=data.labelled)
            new_model_id = storage.read_digest(file, "new_model_id") if training else None
            ports = read_ports(file, model.graph, claim)
            storage.holds_only(file, proof_parts(file, claim))
            proof = storage.octets(file, "proof", files.MOST_PROOF_BYTES)
            return Statement(claim, data, new_model_id, ports, proof)


def verify(request: Request) -> Verdict:
    model = Model.read(request.model)
    claim, data, new_model_id, ports, proof = read_statement(request, model)
    check_data(request, model.graph, claim, data)
    if request.input:
        check_input(request.input, model.graph, claim, ports)
    if request.outputs:
        check_outputs(request.outputs, model.graph, claim, ports)
    if claim.generated and not model.graph.tokens:
        check_causal(model.graph, claim)

    if request.expect:
        model.find(request.expect, "the expected id")
    expect(request.new_model or not request.expect_new, "--expect-new goes with --new-model")
    models = {"model": model}
    if request.new_model and new_model_id:
        new_model = Model.read(request.new_model)
        require(new_model.graph.digest() == model.graph.digest(), "the new model's graph differs")
        edition = new_model.find(new_model_id, "the proof's new model id")
        claim = replace(claim, new_model=new_model.editions[edition].root)
        if request.expect_new:
            new_model.find(request.expect_new, "the expected new id")
        models["new_model"] = new_model

    accepted = verify_claim(model.graph, claim, ports, proof)
    editions = [each for public in models.values() for each in verify_editions(public)]
    hides = hidden(request, models, data)
    verdict = Verdict(model.graph, claim, data, new_model_id, accepted, editions, hides)
    require(verdict.bits >= request.min_bits, f"the proof has only {verdict.bits} bits of security")
    return verdict
