"""usage: python -m tessera.second_verifier PROOF --model PUBLIC_MODEL [options]"""

import argparse
import json
import sys
from math import prod
from pathlib import Path

from .claim import LOSSES, Kind
from .errors import Rejected, Unusable
from .training import trainable, trained_nodes
from .verify import Request, Verdict, verify


def parse(arguments: list[str]) -> Request:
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
    parser.add_argument("--min-bits", type=int, default=128, help="the least security to accept")
    return Request(**vars(parser.parse_args(arguments)))


def training_summary(verdict: Verdict) -> dict[str, object]:
    claim, [output] = verdict.claim, verdict.graph.all("output")
    trained = filter(trainable, trained_nodes(verdict.graph.nodes, output))
    return {
        "samples_used": min(claim.samples, claim.steps * claim.batch),
        "steps": claim.steps,
        "batch": claim.batch,
        "learning_rate": claim.learning_rate,
        "loss": LOSSES[claim.loss],
        "trained_weights": sum(prod(weight.shape) for weight in trained),
    }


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
