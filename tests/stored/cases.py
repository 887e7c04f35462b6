"""Where the frozen files are, and the small proofs among them that tests corrupt."""

from pathlib import Path

FROZEN = Path(__file__).resolve().parent.parent / "frozen"
STORED = FROZEN / "format-1" / "basics"

# What `verify` takes for each proof.
CASES = {
    "inference": "inference.h5 --model classifier.pub.h5 --input features.h5",
    "segments": "segments.h5 --model classifier.pub.h5",
    "renewed": "after-renewal.h5 --model classifier.pub.h5",
    "no-hiding": "no-hiding.h5 --model open.pub.h5",
    "transformer": "transformer-block.h5 --model transformer.pub.h5",
    "training": "training.h5 --model perceptron.pub.h5 --new-model trained.pub.h5 "
    "--data data.pub.h5",
}
