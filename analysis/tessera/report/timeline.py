"""A panel that shows what each team of ranks did during one proof."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from tessera.report.results import Run


def draw(axes: Axes, run: Run) -> None:
    times = run.timeline
    assert times
    everyone, end = np.arange(times.teams), np.full(times.teams, times.finished.max())
    bars = (
        ("waiting for a boundary", "#c9c9c9", times.team, times.started, times.received),
        ("running a fork's layers", "#e3a21a", times.team, times.received, times.computed),
        ("proving the fork", "#1f5fa8", times.team, times.computed, times.finished),
        ("closing", "#3b8a5a", everyone, end, end + times.closing),
    )
    for label, colour, team, begin, finish in bars:
        axes.barh(team, finish - begin, left=begin, height=0.8, color=colour, label=label)
    kind = "Projected" if run.is_projected else "Measured"
    axes.set(
        title=f"{kind} timeline of {len(times.team)} forks on {run.ranks} ranks",
        xlabel="seconds",
        ylabel="rank" if times.team_size == 1 else f"team of {times.team_size} ranks",
        xlim=(0, None),
        ylim=(times.teams - 0.4, -0.6),
    )
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
