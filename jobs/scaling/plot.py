"""Draws the README's plot from the tables of the two projections' reports.

python plot.py 8b.csv 70b.csv scaling.svg
"""

import csv
import sys
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

TOKENS = 2048  # of a request


def main(*paths: str) -> None:
    *tables, image = map(Path, paths)
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.add_subplot(xscale="log", yscale="log")
    for table in tables:
        with table.open() as file:
            rows = [row for row in csv.DictReader(file) if row["scaling"] == "weak"]
        ranks = [int(row["ranks"]) for row in rows]
        expected, slow = (
            [TOKENS * int(row["prompts"]) / float(row[column]) for row in rows]
            for column in ("seconds", "slow_seconds")
        )
        shape = rows[0]["name"].removeprefix("prove-llama-").upper()
        (line,) = axes.plot(ranks, expected, "s--", label=f"Llama 3 {shape}'s shape")
        axes.fill_between(ranks, slow, expected, color=line.get_color(), alpha=0.15)
    axes.set(
        title="Projected from one H100, not measured",
        xlabel="GPUs",
        ylabel="tokens proved per second",
    )
    axes.set_xticks([1, 4, 16, 64], ["1", "4", "16", "64"])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(image, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
