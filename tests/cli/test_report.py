"""`report`, on results whose times are set by hand so that every figure is known."""

import csv
import shutil

import h5py
import pytest

HOSTILE = "=1+1 <script>$\\oops$</script>"


@pytest.fixture(scope="module")
def template(module_tessera):
    module_tessera("bench", "all-to-all", "--size", 64, "--runs", 1, "-o", "t.h5", ranks=2)
    return module_tessera.directory / "t.h5"


def write_result(template, path, label, computing, talking=0.0, sent=0, **attrs):
    """`computing` is by rank, and a rank that finishes early waits for the slowest."""
    path.parent.mkdir(exist_ok=True)
    total = max(computing) + talking
    with h5py.File(shutil.copy(template, path), "a") as file:
        file.attrs.update(median_s=total, **attrs)
        run = file["run"]
        run.attrs.update(label=label, ranks=len(computing), backend="cuda")
        for name in list(run):
            del run[name]
        run.create_dataset("seconds/run", data=[total] * len(computing)).attrs["order"] = 0
        run["communication_seconds/run"] = [total - own for own in computing]
        counts = {"collectives": 100, "all_to_alls": 0, "bytes_sent": sent, "peak_device_bytes": 1}
        for name, count in counts.items():
            run[name] = [count] * len(computing)


def test_figures_and_projection(tessera, tmp_path, template):
    results = tmp_path / "results"
    write_result(template, results / "1.h5", "a, strong", [8.0])
    write_result(template, results / "2.h5", "a, strong", [3.0, 4.5], talking=0.5)
    write_result(template, results / "3.h5", "a, strong", [3.9], sent=10**9, share_of=2)
    write_result(template, results / "4.h5", "a, strong", [0.01], sent=1023 * 10**6, share_of=1024)
    write_result(template, results / "5.h5", HOSTILE + ", weak", [2.0])
    write_result(template, results / "6.h5", HOSTILE + ", weak", [2.5, 2.5])
    (results / "<broken>.h5").write_text("not HDF5")
    links = ("--node-link", 10, "--network-link", 1, "--latency", 1000)
    summary = tessera("report", results, "-o", "r.html", "--json", *links).json
    assert (summary["series"], summary["files_left_out"]) == (2, 1)

    with (tmp_path / "r.csv").open() as file:
        rows = {row["file"]: row for row in csv.DictReader(file)}
    expected = {
        "2.h5": {"speed_up": 1.6, "efficiency": 0.8, "imbalance": 1.2, "compute_seconds": 3.75},
        "3.h5": {"seconds": 3.9 + 0.1 + 0.1, "projection_error": 4.1 / 5 - 1},
        "4.h5": {"seconds": 0.01 + 1 + 7e-3 / 10 + 1.016},
        "6.h5": {"speed_up": 1.6, "efficiency": 0.8},
    }
    for name, figures in expected.items():
        assert {key: float(rows[name][key]) for key in figures} == pytest.approx(figures)
    assert [rows[name]["kind"] for name in ("2.h5", "4.h5")] == ["measured", "projection"]
    assert rows["6.h5"]["series"].startswith("'=")

    page = (tmp_path / "r.html").read_text()
    assert page.count('src="data:image/png') == page.count("src=") == 2
    assert "<script>" not in page
    assert "&lt;broken&gt;.h5" in page
    assert "A projection is not a run" in page
    assert len(list((tmp_path / "r.plots").glob("*.png"))) == 2


def test_an_all_gather_on_many_ranks_goes_round_a_ring(tessera, tmp_path, template):
    for ranks in (8, 1024):
        write_result(template, tmp_path / f"results/{ranks}.h5", "a, strong", [1.0], share_of=ranks)
    tessera("report", "results", "-o", "r.html")
    with (tmp_path / "r.csv").open() as file:
        seconds = {row["file"]: float(row["seconds"]) for row in csv.DictReader(file)}
    ring_us = 896 * 1 + 127 * 2.7
    assert seconds == pytest.approx({"8.h5": 1 + 100 * 30e-6, "1024.h5": 1 + 100e-6 * ring_us})


def test_nothing_to_report_writes_nothing(tessera, tmp_path):
    assert "holds no result" in tessera("report", ".", "-o", "r.html", status=2).stderr
    assert not list(tmp_path.iterdir())
