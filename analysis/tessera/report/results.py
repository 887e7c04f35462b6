"""Reads what one result says about the run that made it."""

from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
MAX_RANKS = 1 << 20
START_UP = "start"


class UnusableError(Exception):
    """The file has no place in a study; the message says why."""


@dataclass(frozen=True)
class Run:
    path: Path
    name: str  # the workload, or the command
    label: str  # the same for every run of a series
    step: int  # in its sweep; 0 outside one
    backend: str
    device: str
    size: int
    ranks: int
    is_share: bool  # one process timed one rank's share of `ranks`
    seconds: float
    phases: dict[str, float]  # mean over the ranks
    communication: float  # mean over the ranks, waiting included
    imbalance: float  # the busiest rank's computing time over the mean
    peak_bytes: int
    collectives: int
    all_to_alls: int
    bytes_sent: int

    @property
    def is_weak(self) -> bool:
        return ", weak" in self.label


def read_run(path: Path) -> Run:
    try:
        with h5py.File(path, "r", locking=False) as file:
            return _read(path, file)
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise UnusableError(f"unreadable ({error})") from error


def _member(group: h5py.Group, name: str) -> h5py.HLObject:
    if not isinstance(group.get(name, getlink=True), h5py.HardLink):
        raise KeyError(f"no {name} in {group.name}")
    return group[name]


def _by_rank(group: h5py.Group, name: str, processes: int) -> Floats:
    dataset = _member(group, name)
    if not isinstance(dataset, h5py.Dataset) or dataset.is_virtual or dataset.external:
        raise ValueError(f"{dataset.name} is not a plain dataset")
    if dataset.shape != (processes,) or not 0 < processes <= MAX_RANKS:
        raise ValueError(f"{dataset.name} does not hold one value per rank")
    values = np.asarray(dataset, np.float64)
    if not np.all(np.isfinite(values) & (values >= 0)):
        raise ValueError(f"{dataset.name} holds a negative or infinite value")
    return values


def _read(path: Path, file: h5py.File) -> Run:
    if "format" not in file.attrs or file.attrs["format"] == "tessera-checkpoint":
        raise UnusableError("not a result")
    run = _member(file, "run")
    if "backend" not in run.attrs:
        raise UnusableError("made without ranks")
    if "seconds" not in run:
        raise UnusableError("no timings; make it with --profile")
    processes = int(run.attrs["ranks"])
    timed, talked = _member(run, "seconds"), _member(run, "communication_seconds")
    names = sorted(set(timed) - {START_UP}, key=lambda name: _member(timed, name).attrs["order"])
    phases = {name: _by_rank(timed, name, processes) for name in names}
    total = np.sum(list(phases.values()), axis=0)
    communication = np.sum([_by_rank(talked, name, processes) for name in names], axis=0)
    seconds = float(file.attrs.get("median_s", np.max(total)))
    if not (0 < seconds < np.inf and np.max(total) > 0):
        raise UnusableError("no time was recorded")
    # A benchmark's phases are its last run's, so they are scaled to its median.
    scale = seconds / float(np.max(total))
    computing = np.maximum(total - communication, 1e-12)
    is_bench = file.attrs["format"] == "tessera-bench"
    name = str(file.attrs["name"] if is_bench else run.attrs["command"])
    size = int(file.attrs["size"]) if is_bench else 0

    def most(dataset: str) -> int:
        return int(_by_rank(run, dataset, processes).max())

    return Run(
        path=path,
        name=name,
        label=str(run.attrs.get("label", f"{name}, strong" + (f", size {size}" if size else ""))),
        step=int(run.attrs.get("step", 0)),
        backend=str(run.attrs["backend"]),
        device=str(run.attrs["devices"]),
        size=size,
        ranks=max(1, int(file.attrs.get("share_of", processes))),
        is_share="share_of" in file.attrs,
        seconds=seconds,
        phases={name: scale * float(spent.mean()) for name, spent in phases.items() if spent.any()},
        communication=scale * float(communication.mean()),
        imbalance=float(computing.max() / computing.mean()),
        peak_bytes=most("peak_device_bytes"),
        collectives=most("collectives"),
        all_to_alls=most("all_to_alls"),
        bytes_sent=most("bytes_sent"),
    )
