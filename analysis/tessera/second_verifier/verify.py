"""The checks around a proof (lowering.md and tuning.md, What `verify` checks)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

from .asked import check_asked
from .causality import check_causal
from .claim import Claim, Kind, Ports
from .errors import expect, rejecting, require
from .files import Data, Edition, Model
from .given import check_output, read_output, read_samples
from .graph import Graph
from .groups import lower_requests
from .inference import lower_inference
from .lineage import Link, links
from .lowering import Lowering, lower_renewal, ports_of
from .private_prompts import Tie
from .protocol import Accepted, verify_circuit
from .requests import MILLION
from .statement import Statement, read_statement
from .tokens import lower_tokens
from .training import Training
from .tuning import lower_tuning


@dataclass(frozen=True)
class Options:
    proof: Path
    model: Path
    new_model: Path | None = None
    input: str | None = None
    data: Path | None = None
    expect: bytes | None = None
    expect_new: bytes | None = None
    outputs: str | None = None
    requests: Path | None = None
    within: Fraction = Fraction(0)
    lineage: Sequence[Path] = ()
    min_bits: int = 128


@dataclass(frozen=True)
class Verdict:
    graph: Graph
    claim: Claim
    data: Data | None
    new_model_id: bytes | None
    proof: Accepted
    editions: list[Accepted]
    lineage: list[Accepted]
    hides: dict[str, bool]

    @property
    def bits(self) -> int:
        return int(min(accepted.bits for accepted in (self.proof, *self.editions, *self.lineage)))


def verify_claim(graph: Graph, claim: Claim, ports: Ports, proof: bytes) -> Accepted:
    with rejecting(f"the {claim.kind.name.lower()} proof"):
        lowering = Lowering(graph, claim)
        if claim.kind == Kind.RENEWAL:
            lower_renewal(lowering)
        elif claim.served:
            lower_requests(lowering, claim.served)
        elif claim.kind == Kind.INFERENCE:
            (lower_tokens if graph.tokens else lower_inference)(lowering, ports)
        elif claim.tuning:
            lower_tuning(lowering, claim.tuning)
        elif claim.kind == Kind.TRAINING:
            Training(lowering).lower()
        return verify_circuit(lowering.circuit, claim.context(), proof)


def verify_editions(models: list[Model]) -> Iterator[Accepted]:
    """An id covers its proof and all that came before, so each is checked once."""
    checked: set[bytes] = set()
    for model in models:
        for editions in (model.editions, model.base):
            for g, edition in enumerate(editions):
                if edition.id not in checked:
                    checked.add(edition.id)
                    claim = claim_of(edition, editions[g - 1] if g else None)
                    claim = replace(claim, of_base=editions is model.base)
                    yield verify_claim(model.graph, claim, Ports(), edition.proof)


def claim_of(edition: Edition, before: Edition | None) -> Claim:
    root = edition.root
    claim = Claim(root.format, Kind.RANGE, edition.subject, edition.segment_cells, root)
    return replace(claim, kind=Kind.RENEWAL, model=before.root, new_model=root) if before else claim


def with_new_model(statement: Statement, model: Model, new_model: Model) -> Claim:
    claim, tuning, state = statement.claim, statement.claim.tuning, new_model.state
    require(new_model.graph.digest() == model.graph.digest(), "the new model's graph differs")
    edition = new_model.find(statement.new_model_id or b"", "the proof's new model id")
    before = model.find(claim.subject, "the proof's model id")
    require(edition.base == before.base, "the new model has another base")
    made = tuning and (tuning.rule, tuning.lg_loss_scale, tuning.steps_before + claim.steps)
    found = state and (state.rule, state.lg_loss_scale, state.steps)
    require(found == made, "the new model has another state than the training makes")
    return replace(claim, new_model=edition.root, new_state=state.root if state else None)


def verify_link(link: Link) -> Accepted:
    statement = read_statement(link.proof, link.model, has_new_model=True)
    claim = with_new_model(statement, link.model, link.new_model)
    return verify_claim(link.model.graph, claim, statement.ports, statement.proof)


def check_input(where: str, graph: Graph, claim: Claim, ports: Ports) -> None:
    expect(not claim.data, "the proof's inputs are private")
    inputs, _ = ports_of(graph, claim)
    for port in inputs:
        given = read_samples(where, port, alone=len(inputs) == 1)
        require(given == ports.inputs[port.name], "the proof is about other inputs")


def check_outputs(where: str, graph: Graph, claim: Claim, ports: Ports) -> None:
    expect(claim.kind == Kind.INFERENCE, "a proof of training has no outputs")
    _, outputs = ports_of(graph, claim)
    for port in outputs:
        check_output(read_output(where, port, len(outputs) == 1), port, ports.outputs[port.name])


def check_requests(options: Options, graph: Graph, claim: Claim) -> None:
    served = claim.served
    if served is None:
        expect(not options.requests, "--requests goes with a proof of requests")
        return
    expect(not options.input and not options.outputs, "a proof of requests has no ports")
    require(served.within <= options.within * MILLION, "the proof has more slack than is allowed")
    if options.requests:
        tie = Tie(served, claim.subject, claim.data) if claim.data else None
        check_asked(options.requests, served, tie, graph.stop_tokens)


def hiding(model: Model, editions: list[Edition]) -> bool:
    return not model.marked and all(each.root.openings for each in editions)


def hidden(statement: Statement, models: dict[str, Model], data: Data | None) -> dict[str, bool]:
    """`data` is the reader's own copy of the commitment, if they gave one."""
    hides = {
        name: hiding(model, model.editions) and not (model.state and not model.state.root.openings)
        for name, model in models.items()
    }
    if proved := statement.data:
        hides["data"] = proved.root.openings > 0 and not (proved.marked or (data and data.marked))
    if "new_model" in hides:
        hides["new_model"] &= hides["model"] or hides["data"]
        hides["model"] &= hides["new_model"]
    if statement.claim.base:
        hides["base"] = all(hiding(model, model.base) for model in models.values())
    if statement.claim.state:
        hides["state"] = hides["model"]
    if statement.claim.tuning:
        hides["new_state"] = hides["new_model"]
    return dict.fromkeys(hides, False) if statement.seeded else hides


def verify(options: Options) -> Verdict:
    model = Model.read(options.model)
    statement = read_statement(options.proof, model, bool(options.new_model))
    claim, data, new_model_id, ports, proof, _ = statement
    given_data = Data.read_commitment(options.data) if options.data else None
    require(given_data in (None, data), "the proof is not about the given data commitment")
    check_requests(options, model.graph, claim)
    if options.input:
        check_input(options.input, model.graph, claim, ports)
    if options.outputs:
        check_outputs(options.outputs, model.graph, claim, ports)
    if claim.generated and not model.graph.tokens:
        check_causal(model.graph, claim)

    chain = list(links(model, options.lineage))
    if options.expect:
        (chain[-1].model if chain else model).find(options.expect, "the expected id")
    expect(options.new_model or not options.expect_new, "--expect-new goes with --new-model")
    models = {"model": model}
    if options.new_model:
        models["new_model"] = new_model = Model.read(options.new_model)
        claim = with_new_model(statement, model, new_model)
        if options.expect_new:
            new_model.find(options.expect_new, "the expected new id")

    accepted = verify_claim(model.graph, claim, ports, proof)
    lineage = list(map(verify_link, chain))
    editions = list(verify_editions([*models.values(), *(link.model for link in chain)]))
    hides = hidden(statement, models, given_data)
    verdict = Verdict(model.graph, claim, data, new_model_id, accepted, editions, lineage, hides)
    require(verdict.bits >= options.min_bits, f"the proof has only {verdict.bits} bits of security")
    return verdict
