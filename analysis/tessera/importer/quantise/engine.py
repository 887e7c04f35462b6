"""Asks the engine whether it can prove a graph, since only it knows all of its own limits."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import h5py

from tessera.importer import model_file
from tessera.importer.quantise.integer import IntegerModel

# The program gives its own path in this variable.
_PROGRAM = "TESSERA"
# Without a launcher's variables, the engine runs alone and does not take itself for a rank.
_PASSED_ON = ("PATH", "LD_LIBRARY_PATH", "HOME", "TMPDIR")


def objection(model: IntegerModel, *, training: bool) -> str | None:
    """Why `plan` refuses the model, if it does. It sees the graph, with zeros for the weights."""
    if _PROGRAM not in os.environ:
        return None
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "graph.h5")
        with h5py.File(path, "w") as file:
            file.attrs["format"] = model_file.FORMAT
            file.attrs["format_version"] = model_file.FORMAT_VERSION
            for tensor, name in model_file.write_graph(file, model).items():
                if tensor.op == "weight":
                    file.create_dataset(f"weights/{name}", tensor.shape or (1,), "i1")
        command = [os.environ[_PROGRAM], "plan", str(path), "--json", *["--steps=1"] * training]
        environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    if done.returncode == 2:
        return str(json.loads(done.stdout)["error"]).replace(f"{path}: ", "")
    if done.returncode:
        raise OSError(f"`tessera plan` failed on the imported graph: {done.stderr.strip()}")
    return None
