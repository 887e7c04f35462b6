"""`tessera report`."""

import argparse
import re
from dataclasses import replace
from pathlib import Path

from tessera.errors import InputError
from tessera.report import page, plots
from tessera.report.links import GPU_LINKS, Links, cpu_links
from tessera.report.results import Run, UnusableError, read_run
from tessera.report.study import make_series
from tessera.result_file import whole_file
from tessera.summary import print_summary
from tessera.touched import note_input

_TABLE_START = b"series,name,scaling,kind,ranks,"


def main(arguments: list[str]) -> None:
    options = _parse(arguments)
    output: Path = options.output
    if output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{output}: the report is a web page; end its name with .html")
    gpu_links = _gpu_links(options)
    runs, left_out = _read_results(options.input)
    study = make_series(runs, {"cuda": gpu_links, "cpu": cpu_links(runs)})
    table, plot_directory = output.with_suffix(".csv"), output.with_suffix(".plots")
    with whole_file(output) as page_stream, whole_file(table, like=_TABLE_START) as table_stream:
        images = [plots.draw(series) for series in study]
        page_stream.write(page.html_page(study, images, left_out).encode(errors="replace"))
        table_stream.write(page.csv_table(study).encode(errors="replace"))
        plot_directory.mkdir(exist_ok=True)
        for number, (series, image) in enumerate(zip(study, images, strict=True), start=1):
            words = re.findall("[A-Za-z0-9]+", series.title[:80])
            with whole_file(plot_directory / f"{number}-{'-'.join(words)}.png") as stream:
                stream.write(image)
    summary = {"page": str(output), "table": str(table), "plots": str(plot_directory)}
    counts = {"series": len(study), "results": len(runs), "files_left_out": len(left_out)}
    print_summary({**summary, **counts}, as_json=options.json)


def _parse(arguments: list[str]) -> argparse.Namespace:
    """The program has checked these already, and its --help explains them."""
    parser = argparse.ArgumentParser(prog="tessera report")
    parser.add_argument("input", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--gpus-per-node", type=int, default=GPU_LINKS.ranks_a_node)
    parser.add_argument("--node-link", type=float, default=GPU_LINKS.node_gb_s)
    parser.add_argument("--network-link", type=float, default=GPU_LINKS.network_gb_s)
    parser.add_argument("--latency", type=float, default=GPU_LINKS.latency_us)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--seed", help="a report draws no random numbers")
    return parser.parse_args(arguments)


def _gpu_links(options: argparse.Namespace) -> Links:
    if min(options.node_link, options.network_link) <= 0 or options.latency < 0:
        raise InputError("--node-link and --network-link must be positive, and --latency too")
    return replace(
        GPU_LINKS,
        ranks_a_node=options.gpus_per_node,
        node_gb_s=options.node_link,
        network_gb_s=options.network_link,
        latency_us=options.latency,
    )


def _read_results(directory: Path) -> tuple[list[Run], dict[str, str]]:
    if not directory.is_dir():
        raise InputError(f"{directory}: is not a directory; name the one that holds the results")
    runs, left_out = [], {}
    for folder in (directory, *filter(Path.is_dir, directory.rglob("*"))):
        note_input(folder)  # a result that is added changes its folder
    for path in sorted(path for path in directory.rglob("*.h5") if path.is_file()):
        try:
            runs.append(replace(read_run(note_input(path)), path=path.relative_to(directory)))
        except (UnusableError, InputError) as error:
            left_out[str(path.relative_to(directory))] = str(error)
    if not runs:
        example = "".join(f" ({name}: {why})" for name, why in list(left_out.items())[:1])
        raise InputError(f"{directory}: holds no result with timings{example}; run a sweep first")
    return runs, left_out
