"""A model's files: config.json, safetensors and tokenizer.json. Nothing else is fetched or read."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
from safetensors import SafetensorError, safe_open

from tessera.arrays import Array
from tessera.errors import InputError
from tessera.importer.hub.threads import by_rows
from tessera.touched import note_input

_SINGLE, _INDEX = "model.safetensors", "model.safetensors.index.json"
_TYPES = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}


class Folder:
    """A folder on disk, or a name on the hub whose files are fetched as they are asked for."""

    def __init__(self, name: Path) -> None:
        self.name = name
        self._revision: str | None = None

    def find(self, file: str) -> Path | None:
        if self.name.is_dir():
            note_input(self.name)  # a file that is added may take another's place
            return note_input(self.name / file) if (self.name / file).is_file() else None
        try:
            path = Path(
                huggingface_hub.hf_hub_download(str(self.name), file, revision=self._revision)
            )
        except (huggingface_hub.errors.EntryNotFoundError, OSError, ValueError) as error:
            if self._revision and isinstance(error, huggingface_hub.errors.EntryNotFoundError):
                return None
            reason = " ".join(str(error).split())
            raise InputError(
                f"{self.name}: no such file or folder, and the hub gave no {file}: {reason}"
            ) from error
        # The cache names a snapshot after its commit. All files must come from the first one's.
        if not self._revision:
            self._revision = path.parent.name
            note_input(path.parents[2] / "refs" / huggingface_hub.constants.DEFAULT_REVISION)
        return note_input(path)

    def require(self, file: str, advice: str = "") -> Path:
        if path := self.find(file):
            return path
        raise InputError(f"{self.name}: has no {file}{advice}")


def read_json(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not JSON: {error}") from error
    if not isinstance(value, dict):
        raise InputError(f"{path}: expected a JSON object")
    return value


@dataclass(frozen=True)
class Stored:
    """One tensor in a safetensors file."""

    name: str
    path: Path
    offset: int
    kind: str
    shape: tuple[int, ...]

    def check(self, shape: tuple[int, ...]) -> None:
        if self.kind not in _TYPES:
            raise InputError(
                f"{self.path}: '{self.name}' has the type {self.kind}, which is not supported; "
                "bfloat16, float16 and float32 are"
            )
        if self.shape != shape:
            raise InputError(
                f"{self.path}: '{self.name}' has the shape {list(self.shape)}, but config.json "
                f"implies {list(shape)}"
            )

    def read(self) -> Array:
        """As float32. It is read and not mapped, so that the file takes none of our memory."""
        return by_rows(self.shape, np.float32, self._rows)

    def _rows(self, block: slice) -> Array:
        kind, row = np.dtype(_TYPES[self.kind]), math.prod(self.shape[1:])
        start = self.offset + block.start * row * kind.itemsize
        values: Array = np.fromfile(self.path, kind, (block.stop - block.start) * row, offset=start)
        if self.kind == "BF16":  # the upper half of a float32
            values = np.left_shift(values, 16, dtype=np.uint32).view(np.float32)
        if not np.isfinite(values).all():
            raise InputError(f"{self.path}: '{self.name}' has NaN or infinity")
        return values.reshape(-1, *self.shape[1:])


def stored_tensors(folder: Folder) -> dict[str, Stored]:
    if single := folder.find(_SINGLE):
        return tensors_of(single)
    index = folder.require(_INDEX, f" and no {_SINGLE}; save the model as safetensors")
    shards = read_json(index).get("weight_map")
    if not isinstance(shards, dict) or any(Path(str(s)).name != s for s in shards.values()):
        raise InputError(f"{index}: its weight_map must name a file in this folder for each tensor")
    held = {shard: tensors_of(folder.require(shard)) for shard in sorted(set(shards.values()))}
    return {name: held[shard][name] for name, shard in shards.items() if name in held[shard]}


def tensors_of(path: Path) -> dict[str, Stored]:
    """The library checks the header against the file. NumPy has no bfloat16 for it to return, and
    it does not say where a tensor lies, so the places come from the header that it accepted.
    """
    try:
        with safe_open(path, "numpy") as file:
            names = file.keys()
    except SafetensorError as error:
        raise InputError(f"{path}: truncated or damaged ({error}); fetch it again") from error
    with path.open("rb") as stream:
        header = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
        start = stream.tell()
    entries = {name: header[name] for name in names}
    return {
        name: Stored(name, path, start + e["data_offsets"][0], e["dtype"], tuple(e["shape"]))
        for name, e in entries.items()
    }
