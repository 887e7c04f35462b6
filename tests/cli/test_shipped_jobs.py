"""The demo's job file as it is, and the scaling studies at sizes that suit a test."""

import csv
import re
import runpy
import shutil
from pathlib import Path

import h5py
import pytest

JOBS = Path(__file__).resolve().parents[2] / "jobs"
SMALL_SIZES = {"merkle": 64, "ntt": 4096, "all-to-all": 128}
# The Llamas' studies have no size that a CPU could run, so they are only checked for mistakes.
STUDIES = sorted(
    path for path in (JOBS / "scaling").glob("*.yaml") if "prove-llama" not in path.read_text()
)


def shrunk(text):
    """The proving and bootstrapping workloads have tests of their own, and no small size."""
    text = re.sub(r".*name: (prove-mlp|pbs-batch).*\n", "", text)
    text = re.sub(r"(ranks: \[1(, 2)?).*", r"\1]", text)
    text = re.sub(r"(project: \[\d+).*", r"\1]", text)
    return re.sub(
        r"name: (\S+), size: \d+", lambda m: f"name: {m[1]}, size: {SMALL_SIZES[m[1]]}", text
    )


@pytest.mark.slow
@pytest.mark.parametrize("study", STUDIES, ids=lambda p: p.stem)
def test_a_study_runs_and_is_reported(tessera, tmp_path, study):
    (tmp_path / study.name).write_text(shrunk(study.read_text()))
    points = tessera("run", study.name, "--launcher", tessera.launcher, "--json").json["points"]
    tessera("report", f"results/{study.stem}", "-o", "report.html")
    with (tmp_path / "report.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["name"] == "ntt"]
    assert len(rows) == len(points) > 1
    for row in rows:
        assert int(row["size"]) == 4096 * (int(row["ranks"]) if row["scaling"] == "weak" else 1)


@pytest.mark.slow
def test_the_demo_as_a_job(tessera, tmp_path):
    shutil.copytree(JOBS / "demo", tmp_path / "demo", ignore=shutil.ignore_patterns("results"))
    steps = tessera("run", "demo/job.yaml", "--json", ranks=2).json["steps"]
    assert [step["command"] for step in steps if not step["skipped"]].count("verify") == 2
    again = tessera("run", "demo/job.yaml", "--json").json["steps"]
    assert [step["command"] for step in again if not step["skipped"]] == ["verify"] * 2


@pytest.mark.slow
def test_a_head_is_tuned_and_followed_back(tessera, tmp_path):
    for name in ("demo", "finetune"):
        shutil.copytree(JOBS / name, tmp_path / name, ignore=shutil.ignore_patterns("results"))
    printed = tessera("run", "finetune/head.yaml").stdout
    assert "after 6 steps of training, in 2 proofs; only 250 of the" in printed
    assert "going on from its optimizer's state after step 3" in printed


@pytest.mark.slow
def test_the_8b_job_at_a_small_shape(tessera, tmp_path):
    script = runpy.run_path(JOBS / "llama-8b" / "prepare.py")
    small = {"num_hidden_layers": 2, "hidden_size": 16, "intermediate_size": 24, "vocab_size": 50}
    small |= {"num_attention_heads": 2, "num_key_value_heads": 1, "max_position_embeddings": 32}
    script["prepare"](tmp_path / "results", script["CONFIG"] | small, tokens=32)
    job = shutil.copy(JOBS / "llama-8b" / "job.yaml", tmp_path)
    steps = tessera("run", job, "--json").json["steps"]
    assert [step["command"] for step in steps] == ["import", "commit", "prove", "verify"]
    with h5py.File(tmp_path / "results" / "proof.h5") as proof:
        assert proof["outputs/logits"].shape == (1, 32)


@pytest.mark.parametrize(
    "job", sorted(JOBS.glob("*/*.yaml")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_every_job_file_is_valid(tessera, tmp_path, job):
    """Empty files stand in for the models and samples that a job's script writes."""
    shutil.copytree(JOBS, tmp_path / "jobs", copy_function=lambda _, to: Path(to).touch())
    copy = Path(shutil.copy(job, tmp_path / "jobs" / job.parent.name))
    (copy.parent / "results" / "llama").mkdir(parents=True, exist_ok=True)
    if job.parent.name in ("gpt2", "resnet18", "llama-8b"):
        for name in re.findall(r"[\w/-]+\.(?:onnx|npy|txt)", job.read_text()):
            (copy.parent / name).touch()
    assert "no mistake" in tessera("run", copy, "--check").stderr
