"""usage: python -m tessera.second_verifier PROOF --model PUBLIC_MODEL [options]"""

import argparse
import json
import sys
from fractions import Fraction
from math import prod
from pathlib import Path

from .claim import LOSSES, Kind
from .errors import Rejected, Unusable
from .optimiser import Tuning
from .reach import reached_nodes
from .requests import Request
from .training import trainable, trained_nodes
from .verify import Options, Verdict, verify


def parse(arguments: list[str]) -> Options:
    parser = argparse.ArgumentParser(
        prog="python -m tessera.second_verifier",
        description="Check a proof; the exit status is 0 if it holds, and 1 if not.",
    )
    parser.add_argument("proof", type=Path, help="what `prove` or `train` wrote")
    parser.add_argument("--model", type=Path, required=True, help="the public model")
    parser.add_argument("--new-model", type=Path, help="the trained public model")
    parser.add_argument("--input", help="require that these are the samples")
    parser.add_argument("--data", type=Path, help="require this commitment to the samples")
    parser.add_argument("--expect", type=bytes.fromhex, help="require this model id, or a renewal")
    parser.add_argument("--expect-new", type=bytes.fromhex, help="the same of the trained model")
    parser.add_argument("--outputs", help="require that these are the outputs")
    parser.add_argument("--requests", type=Path, help="require these lines, given as tokens")
    parser.add_argument("--within", type=Fraction, default=0, help="the most slack to accept")
    parser.add_argument(
        "--lineage", type=Path, nargs="+", default=[], help="the proofs and models that led to it"
    )
    parser.add_argument("--min-bits", type=int, default=128, help="the least security to accept")
    return Options(**vars(parser.parse_args(arguments)))


def tuning_summary(tuning: Tuning) -> dict[str, object]:
    return {
        "optimizer": tuning.rule.optimizer,
        "momentum": tuning.rule.momentum or None,
        "beta2": tuning.rule.beta2 or None,
        "epsilon": tuning.epsilon or None,
        "weight_decay": tuning.weight_decay,
        "clip": tuning.clip or None,
        "loss_scale": 2.0**tuning.lg_loss_scale,
        "shuffle": tuning.shuffle_seed,
        "start": tuning.start or None,
        "steps_before": tuning.steps_before,
    }


def training_summary(verdict: Verdict) -> dict[str, object]:
    claim, [output] = verdict.claim, verdict.graph.all("output")
    graph = verdict.graph
    trained = reached_nodes(graph) if claim.tuning else trained_nodes(graph.nodes, output)
    used = min(claim.samples, claim.steps * claim.batch)
    if claim.tuning:
        used = len(set(claim.tuning.order(claim.samples, claim.steps * claim.batch)))
    return {
        "samples_used": used,
        "steps": claim.steps,
        "batch": claim.batch,
        "learning_rate": claim.learning_rate,
        "loss": LOSSES[claim.loss],
        "trained_weights": sum(prod(weight.shape) for weight in filter(trainable, trained)),
        **(tuning_summary(claim.tuning) if claim.tuning else {}),
    }


def request_summary(request: Request) -> dict[str, object]:
    return {"id": request.id.decode(), "answer_tokens": list(request.answer)}


def summary(verdict: Verdict) -> dict[str, object]:
    claim = verdict.claim
    fields = {
        "verified": True,
        "kind": claim.kind.name.lower(),
        "samples": claim.samples,
        "model_id": claim.subject.hex(),
        "new_model_id": verdict.new_model_id and verdict.new_model_id.hex(),
        "data_id": verdict.data and verdict.data.id.hex(),
        "security_bits": verdict.bits,
        "segments": verdict.proof.segments,
        "secret_weights": sum(prod(weight.shape) for weight in verdict.graph.all("weight")),
        "requests": claim.served and list(map(request_summary, claim.served.requests)),
        "hides": verdict.hides,
        "hiding": all(verdict.hides.values()),
        **(training_summary(verdict) if claim.kind == Kind.TRAINING else {}),
    }
    return {key: value for key, value in fields.items() if value is not None}


def main(arguments: list[str]) -> int:
    try:
        print(json.dumps(summary(verify(parse(arguments)))))
    except Rejected as reason:
        print(f"rejected: {reason}", file=sys.stderr)
        return 1
    except Unusable as reason:
        print(f"unusable: {reason}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
