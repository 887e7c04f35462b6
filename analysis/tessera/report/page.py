"""The study as one HTML page, and as a CSV with a row per point."""

import base64
import csv
import io
from collections.abc import Mapping, Sequence
from html import escape

from tessera.report.study import Point, Series

STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 1200px; margin: 2em auto; padding: 0 1em }
img { max-width: 100% }
h2 { margin-top: 2.2em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 0.2em 0.9em; text-align: right; border-bottom: 1px solid #ddd }
.projection { color: #a34d0b; font-style: italic }
"""

INTRODUCTION = """
Times leave out start-up. Speed-up and efficiency are relative to each series' first row.
Communication includes waiting for other ranks. Memory is the largest rank's peak on its device.
"""

HEADINGS = (
    *("Ranks", "Kind", "Seconds", "Speed-up", "Efficiency", "Communication", "Imbalance"),
    *("MiB per rank", "Collectives", "MiB sent per rank"),
)


def _kind(point: Point) -> str:
    return "projection" if point.run.is_projected else "measured"


def _row(series: Series, point: Point) -> str:
    run, error = point.run, series.projection_error(point)
    cells = (
        run.ranks,
        _kind(point) + ("" if error is None else f" ({error:+.0%} on the measured time)"),
        f"{point.seconds:.4g}" + (f" (to {run.slow_seconds:.4g})" if run.slow_seconds else ""),
        f"{point.speed_up:.2f}",
        f"{point.efficiency:.0%}",
        f"{point.communication / point.seconds:.0%}",
        "" if run.is_projected else f"{run.imbalance - 1:.0%}",
        f"{run.peak_bytes / 2**20:,.1f}",
        run.collectives,
        f"{run.bytes_sent / 2**20:,.1f}",
    )
    return f'<tr class="{_kind(point)}">{"".join(f"<td>{cell}</td>" for cell in cells)}</tr>'


def _section(series: Series, image: bytes) -> list[str]:
    devices = "; ".join(dict.fromkeys(point.run.device for point in series.points))
    lines = [
        f"<h2>{escape(series.title)}</h2>",
        f"<p>Each rank: {escape(devices)}.</p>",
        f'<img alt="Plots of the table below" src="data:image/png;base64,'
        f'{base64.b64encode(image).decode()}">',
        f"<table><tr>{''.join(f'<th>{heading}</th>' for heading in HEADINGS)}</tr>",
        *(_row(series, point) for point in series.points),
        "</table>",
    ]
    if any(point.run.is_replay for point in series.points):
        lines.append(
            '<p class="projection">A projection is not a run on that many ranks. It replays the '
            "measured times of forks through the prover's own placement, over assumed links. The "
            "time in brackets is for ranks that are 23% slower, a quarter of the bandwidth and ten "
            "times the latency.</p>"
        )
    if any(point.run.is_share for point in series.points):
        lines.append(
            '<p class="projection">A projection is not a run on that many ranks. It is one '
            "process's measured time on one rank's share, plus that rank's counted exchanges "
            f"over these links: {escape(str(series.links))}.</p>"
        )
    return lines


def html_page(study: Sequence[Series], images: Sequence[bytes], left_out: Mapping[str, str]) -> str:
    lines = [
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">',
        f"<title>Tessera scaling report</title><style>{STYLE}</style></head><body>",
        f"<h1>Tessera scaling report</h1><p>{INTRODUCTION}</p>",
    ]
    for series, image in zip(study, images, strict=True):
        lines += _section(series, image)
    if left_out:
        items = (f"<li>{escape(name)}: {escape(why)}</li>" for name, why in left_out.items())
        lines += ["<h2>Files left out</h2><ul>", *items, "</ul>"]
    return "\n".join([*lines, "</body></html>\n"])


def _inert(text: str) -> str:
    """A spreadsheet takes a cell that starts with one of these for a formula."""
    return "'" + text if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def _record(series: Series, point: Point) -> dict[str, object]:
    run = point.run
    return {
        "series": _inert(series.title),
        "name": _inert(run.name),
        "scaling": "weak" if run.is_weak else "strong",
        "kind": _kind(point),
        "ranks": run.ranks,
        "size": run.size or None,
        "seconds": point.seconds,
        "speed_up": point.speed_up,
        "efficiency": point.efficiency,
        "compute_seconds": point.seconds - point.communication,
        "communication_seconds": point.communication,
        "imbalance": None if run.is_projected else run.imbalance,
        "peak_bytes_a_rank": run.peak_bytes,
        "collectives": run.collectives,
        "bytes_sent_a_rank": run.bytes_sent,
        "projection_error": series.projection_error(point),
        "device": _inert(run.device),
        "file": _inert(str(run.path)),
        "slow_seconds": run.slow_seconds,
        "prompts": run.prompts or None,
    } | {f"seconds_in_{name}": spent for name, spent in run.phases.items()}


def csv_table(study: Sequence[Series]) -> str:
    records = [_record(series, point) for series in study for point in series.points]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for record in records for key in record)))
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue()
