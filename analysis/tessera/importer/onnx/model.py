"""The front end as one call."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tessera.arrays import Array, count_samples
from tessera.importer.floats.fuse import fuse
from tessera.importer.floats.graph import Graph
from tessera.importer.onnx import source as sources
from tessera.importer.onnx import trace
from tessera.importer.onnx.secrecy import Secrecy
from tessera.importer.onnx.translate import TRANSLATORS, translate


@dataclass
class FloatModel:
    graph: Graph
    samples: dict[str, Array]  # the calibration data, by input
    notices: list[str]
    secrecy: Secrecy
    _runner: trace.Runner

    @property
    def sample_count(self) -> int:
        return count_samples(self.samples)

    def reference(self, samples: Mapping[str, Array]) -> dict[str, Array]:
        """What ONNX Runtime makes of the file as it was exported, by output."""
        count = count_samples(samples)
        runs = [self._runner.run(samples, [row]) for row in range(count)]
        return {
            name: np.stack([run[name].reshape(node.shape) for run in runs])
            for name, node in self.graph.outputs.items()
        }


def load_model(
    path: Path, calibration: str, cut_at: str | None = None, public: Sequence[str] = ()
) -> FloatModel:
    """`public` has patterns for the names of single numbers that need not stay secret."""
    source = sources.load(path, cut_at)
    sources.expand_functions(source, sources.unsupported_nodes(source, TRANSLATORS))
    sources.refuse_unsupported(source, sources.unsupported_nodes(source, {*TRANSLATORS, "If"}))
    ports, samples = trace.read_samples(source, calibration)
    trace.take_fixed_branches(source, ports, samples)
    sources.refuse_unsupported(source, sources.unsupported_nodes(source, TRANSLATORS))

    traced = {name: samples[name][0].astype(p.dtype).reshape(p.shape) for name, p in ports.items()}
    traced |= trace.Runner(source, ports, trace.all_tensors(source)).run(samples, [0])
    traced |= sources.initializers(source)
    secrecy = Secrecy(source, traced, public)
    shapes = {name: array.shape[1:] for name, array in samples.items()}
    graph = translate(source, traced, shapes, secrecy)
    del traced

    runner = trace.Runner(source, ports, source.outputs)
    trace.check_samples_are_independent(source, ports, samples, runner)
    return FloatModel(fuse(graph), samples, source.notices, secrecy, runner)
