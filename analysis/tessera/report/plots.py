"""The panels of one series. Whatever is projected is dashed or hatched, and named so."""

import io
from collections.abc import Callable, Sequence

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import NullLocator, PercentFormatter

from tessera.report import timeline
from tessera.report.study import Point, Series

MEASURED, PROJECTED, GUIDE = "#1f5fa8", "#d1691a", "#8a8a8a"
MAX_PHASES = 9


def draw(series: Series) -> bytes:
    """A PNG."""
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9, "legend.frameon": False}):
        timed = series.longest_timeline
        figure = Figure(figsize=(13, 10.5 if timed else 7), layout="constrained")
        figure.suptitle(series.title, fontsize=12)
        rows = ((_speed_up, _efficiency, _memory), (_phases, _communication, _imbalance))
        grid = figure.add_gridspec(len(rows) + bool(timed), 1)
        if timed:
            timeline.draw(figure.add_subfigure(grid[-1]).add_subplot(), timed)
        for row, panels in enumerate(rows):
            strip = figure.add_subfigure(grid[row])
            for column, panel in enumerate(panels, start=1):
                panel(strip.add_subplot(1, len(panels), column), series)
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=110)
    return image.getvalue()


def _rank_axis(axes: Axes, points: Sequence[Point]) -> None:
    ranks = sorted({point.run.ranks for point in points})
    axes.set_xscale("log", base=2)
    axes.set_xticks(ranks, [str(count) for count in ranks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlabel("ranks")
    axes.grid(alpha=0.25)


def _curves(
    axes: Axes, series: Series, value: Callable[[Point], float], ideal: Callable[[float], float]
) -> None:
    """`ideal` takes the ranks as a multiple of the first point's."""
    ranks = sorted({point.run.ranks for point in series.points})
    first = series.points[0].run.ranks
    axes.plot(ranks, [ideal(count / first) for count in ranks], ":", color=GUIDE, label="ideal")
    for points, style, colour, label in (
        (series.measured, "o-", MEASURED, "measured"),
        (series.projected, "s--", PROJECTED, "projection"),
    ):
        if points:
            counts = [point.run.ranks for point in points]
            axes.plot(counts, [*map(value, points)], style, color=colour, label=label, markersize=4)
    _rank_axis(axes, series.points)
    axes.legend()


def _log_values(axes: Axes) -> None:
    axes.set_yscale("log", base=2)
    low, high = axes.get_ylim()
    axes.set_ylim(low / 1.5, high * 1.5)
    axes.yaxis.set_major_formatter("{x:.5g}")


def _speed_up(axes: Axes, series: Series) -> None:
    _curves(axes, series, lambda point: point.speed_up, lambda growth: growth)
    slow = [point for point in series.projected if point.run.slow_seconds]
    if slow:
        axes.fill_between(
            [point.run.ranks for point in slow],
            [point.speed_up * point.seconds / (point.run.slow_seconds or 1) for point in slow],
            [point.speed_up for point in slow],
            color=PROJECTED,
            alpha=0.15,
            label="down to slower ranks and links",
        )
        axes.legend()
    _log_values(axes)
    axes.set_title("Speed-up of throughput" if series.points[0].run.is_weak else "Speed-up")


def _efficiency(axes: Axes, series: Series) -> None:
    _curves(axes, series, lambda point: point.efficiency, lambda _: 1)
    axes.set_ylim(bottom=0, top=1.1 * max(point.efficiency for point in series.points))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_title("Efficiency")


def _memory(axes: Axes, series: Series) -> None:
    def mebibytes(point: Point) -> float:
        return max(point.run.peak_bytes, 1) / 2**20

    first = series.points[0]
    _curves(axes, series, mebibytes, lambda g: mebibytes(first) / (1 if first.run.is_weak else g))
    _log_values(axes)
    axes.set(title="Peak working memory per rank", ylabel="MiB")


def _imbalance(axes: Axes, series: Series) -> None:
    axes.set(title="Imbalance", ylabel="busiest rank's computing, over the mean")
    if not series.measured:
        axes.set_axis_off()
        axes.text(0.5, 0.5, "a projection assumes none", ha="center")
        return
    excess = [point.run.imbalance - 1 for point in series.measured]
    axes.plot([point.run.ranks for point in series.measured], excess, "o-", color=MEASURED)
    axes.set_ylim(0, max(0.1, 1.15 * max(excess)))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _rank_axis(axes, series.measured)


def _stack(axes: Axes, points: Sequence[Point], layers: dict[str, list[float]]) -> None:
    bottoms = [0.0] * len(points)
    handles = []
    hatches = ["//" if point.run.is_projected else "" for point in points]
    for index, (name, heights) in enumerate(layers.items()):
        colour = f"C{index}"
        axes.bar(
            range(len(points)),
            heights,
            bottom=bottoms,
            hatch=hatches,
            fc=colour,
            ec="white",
            lw=0.3,
        )
        handles.append(Patch(facecolor=colour, label=name))
        bottoms = [bottom + height for bottom, height in zip(bottoms, heights, strict=True)]
    if any(hatches):
        handles.insert(0, Patch(facecolor=GUIDE, edgecolor="white", hatch="//", label="projection"))
    axes.set_xticks(range(len(points)), [str(point.run.ranks) for point in points])
    axes.tick_params(axis="x", labelrotation=90 if len(points) > 7 else 0)
    axes.set_xlabel("ranks")
    axes.legend(handles=handles[::-1], loc="upper left", bbox_to_anchor=(1, 1), fontsize=8)


def _phases(axes: Axes, series: Series) -> None:
    points = series.points
    names = list(dict.fromkeys(name for point in points for name in point.run.phases))
    longest = sorted(names, key=lambda name: -points[0].run.phases.get(name, 0))[: MAX_PHASES - 1]
    layers = {
        name: [point.run.phases.get(name, 0) for point in points]
        for name in names
        if name in longest
    }
    if len(names) > len(longest):
        layers["others"] = [
            sum(spent for name, spent in point.run.phases.items() if name not in longest)
            for point in points
        ]
    if any(point.run.is_share for point in points):
        layers["modelled links"] = [point.seconds - point.run.seconds for point in points]
    _stack(axes, points, layers)
    axes.set(title="Time per phase", ylabel="seconds")
    axes.set_ylim(0, 1.05 * max(point.seconds for point in points))


def _communication(axes: Axes, series: Series) -> None:
    parts = [min(point.communication / point.seconds, 1) for point in series.points]
    _stack(axes, series.points, {"compute": [1 - part for part in parts], "communication": parts})
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_title("Compute against communication")
