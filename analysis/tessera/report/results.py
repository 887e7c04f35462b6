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
class Timeline:
    """When each fork of a proof ran, and on which team, in seconds from the proof's start."""

    teams: int
    team_size: int
    team: Floats
    started: Floats
    received: Floats  # its boundaries
    computed: Floats  # its cells
    finished: Floats
    closing: float  # its length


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
    is_replay: bool  # nothing ran: the times of forks were replayed on `ranks`
    slow_seconds: float | None  # of a replay, on slower ranks and links
    prompts: int  # 0 unless they were given
    timeline: Timeline | None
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
        return ", weak" in self.label or self.prompts > 0

    @property
    def is_projected(self) -> bool:
        return self.is_share or self.is_replay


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


def _timeline(run: h5py.Group) -> Timeline | None:
    if "forks" not in run:
        return None
    forks = _member(run, "forks")
    count, teams = _member(forks, "team").size, int(forks.attrs["teams"])
    team, started, received, computed, finished = (
        _by_rank(forks, name, count)
        for name in ("team", "started", "received", "computed", "finished")
    )
    closing = sum(float(forks.attrs[f"closing_{part}"]) for part in ("claims", "cells", "rest"))
    if not (team.max() < teams <= MAX_RANKS and 0 <= closing < np.inf):
        raise ValueError(f"{forks.name} is damaged")
    team_size = int(forks.attrs["team_size"])
    return Timeline(teams, team_size, team, started, received, computed, finished, closing)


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

    prompts = int(file.attrs.get("prompts", 0))
    is_replay = "projected_ranks" in file.attrs
    label = f"{name}, {'weak' if prompts else 'strong'}" + (f", size {size}" if size else "")
    spent = {name: scale * float(spent.mean()) for name, spent in phases.items() if spent.any()}

    def most(dataset: str) -> int:
        return int(_by_rank(run, dataset, processes).max())

    return Run(
        path=path,
        name=name,
        label=str(run.attrs.get("label", label)).replace(
            ", strong", ", weak" if prompts else ", strong"
        ),
        step=int(run.attrs.get("step", 0)),
        backend=str(file.attrs.get("timed_backend", run.attrs["backend"])),
        device=str(file.attrs["device"] if is_replay else run.attrs["devices"]),
        size=size,
        ranks=max(1, int(file.attrs.get("share_of", file.attrs.get("projected_ranks", processes)))),
        is_share="share_of" in file.attrs,
        is_replay=is_replay,
        slow_seconds=float(file.attrs["slow_s"]) if is_replay else None,
        prompts=prompts,
        timeline=_timeline(run),
        seconds=seconds,
        phases={"replayed": seconds} if is_replay else spent,
        communication=scale * float(communication.mean()),
        imbalance=float(computing.max() / computing.mean()),
        peak_bytes=most("peak_device_bytes"),
        collectives=most("collectives"),
        all_to_alls=most("all_to_alls"),
        bytes_sent=most("bytes_sent"),
    )
