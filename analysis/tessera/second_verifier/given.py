"""Compares the proved inputs and outputs with an auditor's own (proving.md, Verifying)."""

from math import ldexp
from urllib.parse import unquote

import h5py
import numpy as np

from .errors import Unusable, expect, require
from .node import Node
from .ordinals import ordinals


def read_output(where: str, port: Node, alone: bool) -> np.ndarray:
    path, _, inside = where.partition(":/")
    try:
        if path.endswith(".npy"):
            expect(alone, "a model with several outputs needs an HDF5 file")
            return np.asarray(np.load(path))
        with h5py.File(path, "r") as file:
            found = file[inside] if inside else file.get("outputs", file)
            if isinstance(found, h5py.Group):
                found = found[
                    next(iter(found)) if alone and len(found) == 1 else unquote(port.name)
                ]
            return np.asarray(found[...])
    except (OSError, KeyError, ValueError) as error:
        raise Unusable(f"{where}: {error}") from error


def check_output(given: np.ndarray, port: Node, proved: list[int]) -> None:
    long_axes = [[size for size in shape if size != 1] for shape in (given.shape[1:], port.shape)]
    require(given.ndim and long_axes[0] == long_axes[1], "the given outputs have another shape")
    reals = np.array([ldexp(integer, -port.scale) for integer in proved])
    if (given.dtype.kind, given.dtype.itemsize) == ("f", 4):
        reals = reals.astype(np.float32)
    require(np.ravel(given).tolist() == reals.tolist(), "the proof has other outputs")


def read_samples(where: str, port: Node, alone: bool) -> list[int]:
    """An auditor's own samples, quantised. `alone` says that the model has no other input."""
    path, _, inside = where.partition(":/")
    try:
        if path.endswith(".npy"):
            expect(alone, "a model with several inputs needs an HDF5 file")
            array = np.load(path)
        else:
            with h5py.File(path, "r") as file:
                found = file[inside or "/"]
                if isinstance(found, h5py.Group):
                    name = next(iter(found)) if alone and len(found) == 1 else unquote(port.name)
                    found = found[name]
                array = found[...]
    except (OSError, KeyError, ValueError) as error:
        raise Unusable(f"{where}: {error}") from error
    long_axes = [[size for size in shape if size != 1] for shape in (array.shape[1:], port.shape)]
    require(array.ndim and long_axes[0] == long_axes[1], f"{where} has another shape")
    if port.ordinals:
        return ordinals(array)
    elements = np.ravel(array).tolist()
    require(all(abs(x) <= ldexp(1, 48 - port.scale) for x in elements), f"{where} is out of range")
    return [round(ldexp(x, port.scale)) for x in elements]
