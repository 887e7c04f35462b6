"""Reads what a proof's file says (formats.md, Proof)."""

from dataclasses import replace
from math import prod
from pathlib import Path
from typing import NamedTuple

import h5py

from . import files, storage
from .claim import LOSSES, Claim, Kind, Ports
from .errors import Rejected, expect, rejecting, require
from .field import ceil_div
from .files import Data, Model
from .graph import Graph
from .lowering import ports_of
from .optimiser import TUNING_PARTS, Tuning
from .requests import Served


class Statement(NamedTuple):
    claim: Claim
    data: Data | None
    new_model_id: bytes | None
    ports: Ports
    proof: bytes
    seeded: bool


def read_served(file: h5py.File, graph: Graph, claim: Claim) -> Served:
    if not graph.tokens:
        raise Rejected("only a graph with tokens answers requests")
    served = Served.parse(
        storage.octets(file, "requests", 2**28),
        storage.number(file["requests"], "within_millionths", 0, 10**9),
        storage.read_digest(file, "nonce") if "data" in file else bytes(32),
        graph.tokens["vocabulary"],
        graph.tokens["max"],
    )
    require(
        (claim.samples, claim.batch) == (len(served.requests), 1), "the requests are miscounted"
    )
    require(bool(served.private) == ("data" in file), "only private requests go with data")
    return served


def read_tuning(file: h5py.File, model: Model, claim: Claim) -> Claim:
    tuning, state = Tuning.read(file), model.state
    require(claim.format.version >= 2, "tuning needs format 2")
    require(claim.batch <= 2**20 and claim.steps * claim.batch <= 2**24, "it trains for too long")
    require(tuning.shuffle_seed is None or claim.samples <= 2**24, "too many samples are shuffled")
    if not tuning.steps_before:
        return replace(claim, tuning=tuning)
    if not state or (state.steps, state.rule) != (tuning.steps_before, tuning.rule):
        raise Rejected("the model has not the state from which the training goes on")
    return replace(claim, tuning=replace(tuning, lg_before=state.lg_loss_scale), state=state.root)


def read_training(file: h5py.File, model: Model, claim: Claim) -> Claim:
    loss = storage.text(file, "loss")
    rate = storage.attribute(file, "learning_rate", "f").item()
    expect(loss in LOSSES, "the loss is unknown")
    require(1e-12 <= rate <= 1e6, "the learning rate is out of range")
    steps = storage.number(file, "steps", 1, 2**21)
    claim = replace(claim, steps=steps, loss=LOSSES.index(loss), learning_rate=rate)
    return read_tuning(file, model, claim) if "optimizer" in file.attrs else claim


def read_claim(file: h5py.File, kind: Kind, model: Model) -> Claim:
    """All but the new model and the data."""
    edition = model.find(storage.read_digest(file, "model_id"), "the proof's model id")
    claim = Claim(
        storage.read_format(file),
        kind,
        edition.id,
        storage.number(file, "segment_cells", 1, 2**30),
        edition.root,
        samples=storage.number(file, "samples", 1, 2**28),
        batch=storage.number(file, "batch", 1, 2**28),
        base=edition.base.root if edition.base else None,
    )
    if claim.format.has_forks:
        claim = replace(claim, fork_cells=storage.number(file, "fork_cells", 1, 2**33))
    if claim.kind == Kind.TRAINING:
        return read_training(file, model, claim)
    if "requests" in file:
        return replace(claim, served=read_served(file, model.graph, claim))
    if "generated" in file.attrs:
        claim = replace(claim, generated=storage.number(file, "generated", 1, 2**28))
    if claim.generated or model.graph.tokens:
        claim = replace(claim, prompt=storage.number(file, "prompt", 1, 2**28))
    return claim


def read_ports(file: h5py.File, graph: Graph, claim: Claim) -> Ports:
    inputs, outputs = ports_of(graph, claim)
    targets = graph.all("output") if claim.labelled else []
    outputs = outputs if claim.kind == Kind.INFERENCE else []
    elements = sum(prod(port.shape) for port in inputs + outputs + targets)
    require(max(claim.samples, claim.batch) * elements <= 2**28, "the claim has too many samples")
    passes = claim.steps or ceil_div(claim.samples, claim.batch)
    require(graph.tokens or passes * len(graph.nodes) <= 2**21, "the claim has too many passes")
    return Ports(
        files.read_ports(file, "inputs", [] if claim.data else inputs, claim.samples),
        files.read_ports(file, "outputs", outputs, claim.samples),
    )


def proof_parts(file: h5py.File, claim: Claim) -> list[str]:
    """`read_ports` has checked the names in /inputs and /outputs."""
    parts = ["/@kind", "/@proof_format", "/@segment_cells", "/@samples", "/@batch"]
    parts += ["/model_id", "/proof"]
    if claim.kind == Kind.TRAINING:
        parts += ["/@steps", "/@learning_rate", "/@loss", "/new_model_id"]
    if claim.tuning:
        parts += [f"/{part}" for part in (*TUNING_PARTS, "shuffle_seed")]
    if claim.format.has_forks:
        parts += ["/@fork_cells"]
    if claim.prompt:
        parts += ["/@prompt"]
    if claim.served:
        parts += ["/requests", "/requests@within_millionths"] + ["/nonce"] * bool(claim.data)
    if claim.generated:
        parts += ["/@generated"]
    if claim.data:
        parts += files.DATA_PARTS
    return parts + [
        f"/{group}/{name}" for group in ("inputs", "outputs") for name in file.get(group, ())
    ]


def check_data(graph: Graph, claim: Claim, data: Data | None) -> None:
    training = claim.kind == Kind.TRAINING
    require(data or not training, "training needs data")
    require(not training or claim.labelled == (not graph.tokens), "the targets are missing or idle")
    require(not (claim.served and claim.labelled), "requests have no targets")
    require(
        bool(claim.lines) == bool(training and graph.tokens), "lines go with training on tokens"
    )
    if data:
        require(data.graph == graph.digest(), "the data was committed for another graph")
        require(data.samples == claim.samples, "the data has another count of samples")


def read_statement(path: Path, model: Model, has_new_model: bool) -> Statement:
    with storage.opened(path, "tessera-proof") as file:
        with rejecting("the proof's file"):
            kind = storage.text(file, "kind")
            require(kind in ("inference", "training"), "its kind is unknown")
        training = kind == "training"
        expect(training == has_new_model, "--new-model goes with a proof of training")
        with rejecting("the proof's file"):
            claim = read_claim(file, Kind[kind.upper()], model)
            data = Data.read(file, claim.prompt) if "data" in file else None
            if data:
                claim = replace(claim, data=data.root, labelled=data.labelled, lines=data.lines)
            check_data(model.graph, claim, data)
            new_model_id = storage.read_digest(file, "new_model_id") if training else None
            ports = read_ports(file, model.graph, claim)
            storage.holds_only(file, proof_parts(file, claim))
            proof = storage.octets(file, "proof", files.MOST_PROOF_BYTES)
            return Statement(claim, data, new_model_id, ports, proof, files.is_marked(file))
