"""Measures a network against ONNX Runtime, by simulation."""

from dataclasses import dataclass

import numpy as np

from tessera.arrays import Array
from tessera.importer.onnx.model import FloatModel
from tessera.tfhe.network import TorusNetwork
from tessera.tfhe.simulate import simulate

# Scores are nearly tied if they are closer than this many times the error of their difference.
_TIE_DEVIATIONS = 4


@dataclass(frozen=True)
class Accuracy:
    relative_error: float  # over the outputs' own spread
    same_top_class: float  # 1 where there is one output
    margins: Array  # the least in each layer
    samples: int
    wrapped: int
    tie_margin: float  # of the samples that got the fine digit, if any did
    refined: float  # their share


class Trial:
    """Few samples are repeated, up to `runs`, so that figures depend less on the noise's luck."""

    def __init__(self, source: FloatModel, samples: Array, runs: int) -> None:
        ((name, given),) = source.samples.items()
        (outputs,) = source.reference({name: samples.reshape(-1, *given.shape[1:])}).values()
        self._count, repeats = len(samples), (max(1, runs // len(samples)), 1)
        self._inputs = np.tile(samples, repeats)
        self._wanted = np.tile(outputs.reshape(len(samples), -1), repeats).astype(np.float64)

    def measure(self, network: TorusNetwork) -> Accuracy:
        run, wanted = simulate(network, self._inputs), self._wanted
        with np.errstate(all="ignore"):
            error = np.linalg.norm(run.outputs - wanted) / np.linalg.norm(wanted - wanted.mean(0))
        agreement = np.mean(run.outputs.argmax(1) == wanted.argmax(1))
        wrapped = int((run.margins < 0).reshape(-1, self._count).any(0).sum())
        errors = _lead_errors(run.outputs, wanted)[
            run.refined if run.refined.any() else slice(None)
        ]
        return Accuracy(
            relative_error=float(error),
            same_top_class=float(agreement),
            margins=run.margins.min(1),
            samples=self._count,
            wrapped=wrapped,
            tie_margin=_TIE_DEVIATIONS * float(np.sqrt(np.mean(errors**2))),
            refined=float(run.refined.mean()),
        )


def _lead_errors(found: Array, wanted: Array) -> Array:
    """Of the best score's lead over the second best. A single score competes with zero."""
    best = np.take_along_axis(found - wanted, np.argsort(-wanted, axis=1)[:, :2], axis=1)
    return np.asarray(best[:, 0] - best[:, 1:].sum(1))
