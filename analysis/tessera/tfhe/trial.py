"""Measures a network against ONNX Runtime, by simulation."""

from dataclasses import dataclass

import numpy as np

from tessera.arrays import Array
from tessera.importer.onnx.model import FloatModel
from tessera.tfhe.network import TorusNetwork
from tessera.tfhe.simulate import simulate


@dataclass(frozen=True)
class Accuracy:
    relative_error: float  # over the outputs' own spread
    same_top_class: float  # 1 where there is one output
    margins: Array  # the least in each layer
    samples: int
    wrapped: int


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
        return Accuracy(float(error), float(agreement), run.margins.min(1), self._count, wrapped)
