"""Asks the engine about an integer graph. It alone defines the results, and knows its limits."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import h5py
import numpy as np

from tessera.arrays import Array, dataset_name
from tessera.importer import model_file
from tessera.importer.quantise.integer import IntegerModel, Tensor, UnrepresentableError
from tessera.peak_memory import note_engine

# Without a launcher's variables, the engine runs alone and does not take itself for a rank.
_PASSED_ON = ("PATH", "LD_LIBRARY_PATH", "HOME", "TMPDIR", "OMP_NUM_THREADS")
_LATEST_VERSION = 2  # which can hold any graph
_MISFIT = re.compile(
    r'"(?P<node>.*?)"(, \w+ "?\d+"?)+: (?P<problem>[^;]*)|past the width of "(.*?)",'
)


def _program() -> str:
    """The program gives its own path when it starts Python."""
    package = Path(__file__).resolve().parents[2]
    # In a checkout, and where CMake has installed the package.
    beside = (package / "../../build", package / "../../../../bin")
    path = os.pathsep.join([*map(str, beside), os.environ.get("PATH", "")])
    if found := os.environ.get("TESSERA") or shutil.which("tessera", path=path):
        return found
    raise OSError("importing needs the tessera program: put it on PATH, or name it in TESSERA")


def _ask(*words: str | Path) -> str | None:
    """Runs a command, and gives its message if it refuses its input."""
    environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    environment["OMP_WAIT_POLICY"] = "passive"  # the importer may be using the cores too
    command = [_program(), *map(str, words), "--json", "--backend=cpu"]
    done = subprocess.run(command, capture_output=True, env=environment, check=False)
    if done.returncode == 2:
        return str(json.loads(done.stdout)["error"])
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().split("\n")[-1]
        raise OSError(f"`tessera {words[0]}` failed on the imported graph: {said}")
    return None


def _create(path: Path) -> h5py.File:
    file = h5py.File(path, "w")
    file.attrs["format"] = model_file.FORMAT
    file.attrs["format_version"] = _LATEST_VERSION
    return file


def objection(model: IntegerModel, *, training: bool) -> str | None:
    """Why `plan` refuses the model, if it does. It sees the graph, with zeros for the weights."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "graph.h5")
        with _create(path) as file:
            for tensor, name in model_file.write_graph(file, model).items():
                if tensor.op == "weight":
                    file.create_dataset(f"weights/{name}", tensor.shape or (1,), "i1")
        refusal = _ask("plan", path, *["--steps=1"] * training)
    return refusal and refusal.replace(f"{path}: ", "")


def _explain(refusal: str, names: Mapping[Tensor, str]) -> UnrepresentableError:
    """In the terms of the model that is being imported, whose user needs no advice on samples."""
    if not (misfit := _MISFIT.search(refusal)):
        return UnrepresentableError("", f"the engine cannot prove it: {refusal}")
    origins = {unquote(name): tensor.origin for tensor, name in names.items()}
    node = misfit["node"] or misfit[4]
    problem = misfit["problem"] or "a value is past its width"
    return UnrepresentableError(origins.get(node, node), f"fails in fixed point: {problem}")


class Loaded:
    """A model in a file, which `infer` can run on one set of samples after another."""

    def __init__(self, model: IntegerModel, folder: Path) -> None:
        self._model, self._folder = model, folder
        with _create(folder / "model.h5") as file:
            self._names = model_file.write_model(file, model)

    def outputs(self, samples: Mapping[str, Array]) -> dict[str, Array]:
        """As real numbers. Raises UnrepresentableError if the engine refuses any sample."""
        with h5py.File(given := self._folder / "x.h5", "w") as file:
            for name, tensor in self._model.inputs.items():
                values = samples[name].astype(np.float64).reshape(-1, *tensor.shape)
                file[dataset_name(name)] = values
        return self._infer("--input", given)

    def outputs_of_requests(self, lines: str) -> dict[str, Array]:
        """The same for a model with tokens, at every token of the requests."""
        (given := self._folder / "requests.jsonl").write_text(lines)
        return self._infer("--requests", given)

    def _infer(self, option: str, given: Path) -> dict[str, Array]:
        model, result = self._folder / "model.h5", self._folder / "y.h5"
        if refusal := _ask("infer", model, option, given, "-o", result):
            raise _explain(refusal.replace(f"{model}: ", ""), self._names)
        with h5py.File(result) as file:
            note_engine(int(file["run/peak_host_bytes"][0]))
            return {
                name: file["outputs"][dataset_name(name)][()].astype(np.float64, copy=False)
                for name in self._model.outputs
            }


@contextmanager
def loaded(model: IntegerModel) -> Iterator[Loaded]:
    with tempfile.TemporaryDirectory() as folder:
        yield Loaded(model, Path(folder))
