"""A model without weights, and the ranges from which a benchmark draws its weights and inputs."""

import math
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from tessera.importer.hub.decoder import FORMAT_VERSION
from tessera.importer.model_file import write_graph
from tessera.importer.quantise.integer import IntegerModel, Tensor

# src/bench/sketch.c reads it. It exists only while a benchmark starts.
FORMAT = "tessera-sketch"


@dataclass(frozen=True)
class Sketch:
    model: IntegerModel
    deviations: dict[Tensor, float]  # of each weight, as a real number
    inputs: tuple[int, int]  # the least and the greatest

    def reach(self, weight: Tensor) -> int:
        """A weight is uniform between this and its negative."""
        reach = round(math.ldexp(math.sqrt(3) * self.deviations[weight], weight.scale))
        return min(reach, weight.high)

    def write(self, path: Path) -> None:
        with h5py.File(path, "w", locking=False) as file:
            file.attrs["format"], file.attrs["format_version"] = FORMAT, FORMAT_VERSION
            file.attrs["least_input"], file.attrs["greatest_input"] = self.inputs
            weights = [x for x in write_graph(file, self.model) if x.op == "weight"]
            file["reaches"] = np.array([self.reach(weight) for weight in weights], np.int64)
