"""The front end as one call."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tessera.arrays import Array, count_samples
from tessera.errors import InputError
from tessera.importer.floats.fuse import fuse
from tessera.importer.floats.graph import Graph
from tessera.importer.onnx import batch, control, recurrent, trace
from tessera.importer.onnx import source as sources
from tessera.importer.onnx.secrecy import Secrecy
from tessera.importer.onnx.translate import TRANSLATORS, translate


@dataclass
class FloatModel:
    graph: Graph
    samples: dict[str, Array]  # the calibration data, by input
    notices: list[str]
    secrecy: Secrecy
    _runner: trace.Runner
    _source: sources.Source
    _ports: dict[str, trace.Port]

    @property
    def sample_count(self) -> int:
        return count_samples(self.samples)

    @property
    def is_cut_classifier(self) -> bool:
        return self._source.is_cut

    def read_samples(self, data: str) -> dict[str, Array]:
        """More samples, in the shapes of the calibration data."""
        samples = trace.grouped(self._ports, trace.read_samples(self._source, data)[1], data)
        for name, array in samples.items():
            if array.shape[1:] != self.samples[name].shape[1:]:
                raise InputError(
                    f"{data}: a sample of input '{name}' has the shape {list(array.shape[1:])}, "
                    f"and one in calibration {list(self.samples[name].shape[1:])}"
                )
        return samples

    def reference(self, samples: Mapping[str, Array]) -> dict[str, Array]:
        """What ONNX Runtime makes of the file as it was exported, by output."""
        count = count_samples(samples)
        runs = [self._runner.run(samples, [row]) for row in range(count)]
        for name, node in self.graph.outputs.items():
            if any(run[name].size != node.size for run in runs):
                raise InputError(f"{self._source.path}: the shape of '{name}' depends on the data")
        return {
            name: np.stack([run[name].reshape(node.shape) for run in runs])
            for name, node in self.graph.outputs.items()
        }


def load_model(
    path: Path, calibration: str, cut_at: str | None = None, public: Sequence[str] = ()
) -> FloatModel:
    """`public` has patterns for the names of single numbers that need not stay secret."""
    source = sources.load(path, cut_at)
    _refuse_all_but(source, {*TRANSLATORS, *control.CONTROL})
    recurrent.put_sequences_first(source.model.graph)
    ports, samples = trace.read_samples(source, calibration)
    try:
        runner = trace.Runner(source, ports, source.outputs)
    except InputError:
        # The runtime lacks some types and operators in the oldest opsets and in the newest.
        if not sources.convert_opset(source):
            raise
        runner = trace.Runner(source, ports, source.outputs)
    exported = source.model
    ports = batch.separate_samples(source, ports, samples, runner)
    samples = trace.grouped(ports, samples, calibration)
    if source.model is not exported or any(port.grouped for port in ports.values()):
        runner = trace.Runner(source, ports, source.outputs)
    control.write_out(source, ports, samples)
    _refuse_all_but(source, TRANSLATORS)

    traced = {name: samples[name][0].astype(p.dtype).reshape(p.shape) for name, p in ports.items()}
    traced |= trace.Runner(source, ports, trace.all_tensors(source)).run(samples, [0])
    traced |= sources.initializers(source)
    secrecy = Secrecy(source, traced, public)
    shapes = {name: array.shape[1:] for name, array in samples.items()}
    graph = translate(source, traced, shapes, secrecy)
    del traced
    return FloatModel(fuse(graph), samples, source.notices, secrecy, runner, source, ports)


def _refuse_all_but(source: sources.Source, supported: Collection[str]) -> None:
    sources.expand_functions(source, sources.unsupported_nodes(source, supported))
    sources.refuse_unsupported(source, sources.unsupported_nodes(source, supported))
