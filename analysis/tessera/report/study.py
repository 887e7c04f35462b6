"""Groups runs into series, and works out how each scales."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tessera.report.links import Links
from tessera.report.results import Run


@dataclass(frozen=True)
class Point:
    run: Run
    seconds: float
    communication: float
    speed_up: float  # over the series' first point; of the throughput, in weak scaling
    efficiency: float


@dataclass(frozen=True)
class Series:
    title: str
    measured: list[Point]
    projected: list[Point]
    links: Links

    @property
    def points(self) -> list[Point]:
        return self.measured + self.projected

    @property
    def longest_timeline(self) -> Run | None:
        """The run on the most ranks that has several forks, measured if there is a choice."""
        runs = [p.run for p in self.points if p.run.timeline and len(p.run.timeline.team) > 1]
        return max(runs, key=lambda run: run.ranks, default=None)

    def projection_error(self, point: Point) -> float | None:
        """Of a projected point, relative to a measurement on as many ranks."""
        for measured in self.measured:
            if point.run.is_projected and measured.run.ranks == point.run.ranks:
                return point.seconds / measured.seconds - 1
        return None


def make_series(runs: Sequence[Run], links: Mapping[str, Links]) -> list[Series]:
    """`links` is by back end."""
    groups: dict[tuple[int, str, str], list[Run]] = defaultdict(list)
    for run in runs:
        groups[run.step, run.label, run.backend].append(run)
    labels = [(label, backend) for _, label, backend in groups]
    return [
        _series(
            f"{label} ({backend})" + (f", step {step}" * (labels.count((label, backend)) > 1)),
            group,
            links.get(backend, links["cuda"]),
        )
        for (step, label, backend), group in sorted(groups.items())
    ]


def _one_a_rank_count(runs: Sequence[Run]) -> list[Run]:
    """The median of repeated runs."""
    by_ranks: dict[int, list[Run]] = defaultdict(list)
    for run in sorted(runs, key=lambda run: (run.ranks, run.seconds)):
        by_ranks[run.ranks].append(run)
    return [repeats[len(repeats) // 2] for repeats in by_ranks.values()]


def _series(title: str, runs: Sequence[Run], links: Links) -> Series:
    measured = _one_a_rank_count([run for run in runs if not run.is_projected])
    shares = _one_a_rank_count([run for run in runs if run.is_projected])
    first = (measured + shares)[0]

    def seconds(run: Run) -> float:
        return run.seconds + (links.seconds(run) if run.is_share else 0)

    def point(run: Run) -> Point:
        growth = run.ranks / first.ranks
        work = run.prompts / first.prompts if first.prompts else growth if run.is_weak else 1
        speed_up = seconds(first) / seconds(run) * work
        communication = links.seconds(run) if run.is_share else run.communication
        return Point(run, seconds(run), communication, speed_up, speed_up / growth)

    return Series(title, [*map(point, measured)], [*map(point, shares)], links)
