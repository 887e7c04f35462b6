"""Ranks that share out one proof: what each holds and does, and how long that is to take."""

import csv

import h5py
import numpy as np
import pytest

from token_models import token_model

LAYERS, WIDTH = 6, 64
PROVE = ("prove", "net.h5", "--input", "x.npy", "--seed", 2, "--profile")
# A fork for each layer.
SIZES = ("--segment-cells", 2**12, "--fork-cells", 2**7)


def write_chain(path, last_bits=16):
    """Layers of equal size. With few `last_bits`, the last one overflows."""
    rng, lines = np.random.default_rng(0), [f"input h0 shape={WIDTH} scale=0 bits=8"]
    with h5py.File(path, "w") as file:
        for i in range(LAYERS):
            bits = last_bits if i == LAYERS - 1 else 16
            file[f"weights/w{i}"] = rng.integers(-64, 64, (WIDTH, WIDTH))
            lines += [
                f"weight w{i} shape={WIDTH},{WIDTH} scale=8 bits=8",
                f"linear z{i} h{i} w{i}",
                f"rescale h{i + 1} z{i} scale=0 bits={bits}",
            ]
        text = "\n".join([*lines, f"output y h{LAYERS}\n"])
        file.attrs["format"], file.attrs["format_version"] = "tessera-model", 1
        file["graph"] = np.frombuffer(text.encode(), np.uint8)


def prepare(tessera, samples, **model):
    write_chain(tessera.directory / "net.h5", **model)
    rng = np.random.default_rng(1)
    np.save(tessera.directory / "x.npy", rng.integers(-100, 100, (samples, WIDTH)))
    tessera("commit", "net.h5", "--budget", 8, "--seed", 1)


def run_group(path):
    with h5py.File(path) as file:
        forks = {name: values[()] for name, values in file["run/forks"].items()}
        return file["run/cells"][()], forks, dict(file["run/forks"].attrs)


def test_a_crew_passes_one_sample_along(tessera, tmp_path, contents, backend):
    prepare(tessera, 1)
    tessera(*PROVE, *SIZES, "-o", "alone.h5")
    tessera(*PROVE, *SIZES, "-o", "crew.h5", ranks=3, backend=backend)
    assert contents(tmp_path / "crew.h5") == contents(tmp_path / "alone.h5")
    tessera("verify", "crew.h5", "--model", "net.pub.h5", "--input", "x.npy")
    (all_cells,), _, _ = run_group(tmp_path / "alone.h5")
    cells, forks, _ = run_group(tmp_path / "crew.h5")
    assert forks["team"].tolist() == [0, 1, 2, 0, 1, 2]
    assert forks["named_cells"].tolist() == [WIDTH**2] * LAYERS
    # Each weight is kept once, and each boundary is sealed by its maker and by its user.
    assert cells.sum() == all_cells + (LAYERS - 1) * 1024
    assert cells.max() < 0.45 * all_cells


@pytest.mark.slow
def test_teams_of_two_pass_their_shares_along(tessera, tmp_path, contents, backend):
    prepare(tessera, 1)
    sizes = ("--segment-cells", 2**12, "--fork-cells", 3 * 2**7)
    tessera(*PROVE, *sizes, "-o", "alone.h5")
    tessera(*PROVE, *sizes, "-o", "crew.h5", ranks=4, backend=backend)
    assert contents(tmp_path / "crew.h5") == contents(tmp_path / "alone.h5")
    whole = run_group(tmp_path / "crew.h5")[2]
    assert (whole["teams"], whole["team_size"]) == (2, 2)


def test_a_rank_lowers_only_its_own_samples(tessera, tmp_path, contents):
    prepare(tessera, 6)
    sizes = ("--segment-cells", 2**9, "--fork-cells", 2**8)
    tessera(*PROVE, *sizes, "-o", "alone.h5")
    tessera(*PROVE, *sizes, "-o", "shared.h5", ranks=3)
    assert contents(tmp_path / "shared.h5") == contents(tmp_path / "alone.h5")
    alone, shared = (run_group(tmp_path / name)[2] for name in ("alone.h5", "shared.h5"))
    assert shared["lowered_tensors"] < 0.45 * alone["lowered_tensors"]


@pytest.mark.parametrize("checkpoint", [(), ("--checkpoint", "saved")], ids=["plain", "saving"])
@pytest.mark.parametrize("layer", ["first", "last"])
def test_a_failure_anywhere_in_a_crew_ends_it(tessera, tmp_path, layer, checkpoint):
    prepare(tessera, 1, last_bits=16 if layer == "first" else 2)
    if layer == "first":
        with h5py.File(tmp_path / "net.h5", "r+") as file:
            text = bytes(file["graph"][()]).replace(b"z0 scale=0 bits=16", b"z0 scale=0 bits=02")
            file["graph"][:] = np.frombuffer(text.replace(b"bits=02", b"bits=2 "), np.uint8)
        tessera("commit", "net.h5", "--budget", 8, "--seed", 1, "--force")
    sizes = ("--segment-cells", 2**12, "--fork-cells", 2**6)
    refused = tessera(*PROVE, *sizes, *checkpoint, "-o", "p.h5", ranks=3, status=2)
    assert refused.stderr.count("past its width") == 1
    assert not (tmp_path / "p.h5").exists()


def test_a_model_that_fits_no_card_is_placed_by_layer(tessera):
    words = ("bench", "prove-llama-70b", "--size", 512, "--project")
    assert "does not fit" in tessera(*words, 1, status=2).stderr
    plan = tessera(*words, 5, "--json").json
    assert (plan["team_size"], plan["projected"]["crew_size"]) == (1, 5)
    assert plan["planned_peak_bytes"] < 76 * 2**30


def test_a_projection_replays_the_recorded_forks(tessera, tmp_path):
    """Every fork is given 1 s to run and 9 s to prove, and all else no time."""
    prepare(tessera, 1)
    tessera(*PROVE, *SIZES, "-o", "timed.h5")
    with h5py.File(tmp_path / "timed.h5", "r+") as file:
        forks = file["run/forks"]
        for name, time in (("received", 0), ("computed", 1), ("finished", 10), ("lag", 0)):
            forks[name][:] = time
        for name in ("lowering", "statement", "closing_claims", "closing_cells", "closing_rest"):
            forks.attrs[name] = 0.0

    def projected(ranks):
        words = ("plan", "net.h5", *SIZES, "--ranks", ranks, "--times", "timed.h5", "--json")
        return tessera(*words).json["projected"]

    for ranks, seconds in ((1, 60), (2, 31), (3, 22), (6, 15)):
        plan = projected(ranks)
        assert plan["seconds"] == pytest.approx(seconds, abs=0.05)
        assert plan["slow_seconds"] == pytest.approx(1.23 * seconds, abs=0.1)
        assert (plan["forks_timed"], plan["forks_scaled"]) == (LAYERS, 0)
    refused = tessera("plan", "net.h5", "--times", "net.pub.h5", status=2)
    assert "has no times of forks" in refused.stderr


def test_without_times_a_projection_falls_with_the_gpus(tessera):
    token_model(heads=2, key_bits=12).write(tessera.directory / "net.h5")

    def plan(ranks):
        words = ("plan", "net.h5", "--batch", 8, "--tokens", 32, "--fork-cells", 2**11)
        return tessera(*words, "--segment-cells", 2**11, "--ranks", ranks, "--json").json

    one, eight = plan(1), plan(8)
    assert (eight["team_size"], eight["forks"], eight["cells"]) == (1, one["forks"], one["cells"])
    assert 6 * eight["projected"]["seconds"] < one["projected"]["seconds"]


@pytest.mark.slow
def test_the_large_shapes_are_placed_well(tessera):
    """The masks of the 70B's 1,280 forks must leave a rank room for a quarter of the weights."""
    one = tessera("bench", "prove-llama-8b", "--project", 4, "--json").json["projected"]
    assert one["speedup"] > 3
    many = tessera("bench", "prove-llama-70b", "--prompts", 32, "--project", 64, "--json").json
    assert many["projected"]["crew_size"] == 4 and many["projected"]["speedup"] > 0.8 * 64


@pytest.mark.slow
def test_the_report_has_a_projection_and_its_timeline(tessera, tmp_path):
    (tmp_path / "results").mkdir()
    bench = ("bench", "prove-llama-small", "--size", 4, "--fork-cells", 2**16, "--runs", 1)
    tessera(*bench, "--prompts", 1, "-o", "results/1.h5")
    words = ("--prompts", 8, "--project", 8, "--times", "results/1.h5", "-o", "results/8.h5")
    projected = tessera(*bench, *words, "--json").json
    assert not projected["checked"] and projected["projected"]["forks_timed"] > 0
    tessera("report", "results", "-o", "r.html")
    with (tmp_path / "r.csv").open() as file:
        one, eight = csv.DictReader(file)
    assert (eight["kind"], eight["scaling"], eight["ranks"]) == ("projection", "weak", "8")
    assert float(eight["speed_up"]) == pytest.approx(
        8 * float(one["seconds"]) / projected["median_s"]
    )
    assert "replays the measured times" in (tmp_path / "r.html").read_text()
    (image,) = (tmp_path / "r.plots").iterdir()
    assert int.from_bytes(image.read_bytes()[20:24], "big") > 1000  # the height with a timeline
