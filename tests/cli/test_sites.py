"""What a real site does to a job: its file systems, its launchers' variables and its defaults."""

import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

TWO_STEPS = """\
steps:
  - ntt: {input: x.npy, output: out/y.h5}
  - ntt: {input: out/y.h5, output: z.h5}
"""
STEP_OF_FOUR = {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "4", "SLURM_STEP_ID": "3"}


@pytest.fixture(scope="module")
def nfs(tmp_path_factory):
    library = tmp_path_factory.mktemp("nfs") / "nfs_client.so"
    source = Path(__file__).with_name("nfs_client.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    return {"LD_PRELOAD": str(library), "ASAN_OPTIONS": "verify_asan_link_order=0"}


@pytest.fixture
def job(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(64, dtype=np.uint64).reshape(8, 8))
    (tmp_path / "out").mkdir()
    (tmp_path / "job.yaml").write_text(TWO_STEPS)
    return "job.yaml"


def test_every_node_finds_what_the_step_before_wrote(tessera, tmp_path, job, nfs, contents):
    tessera("run", job, ranks=2, env=nfs | {"NFS_MISSING": "out/y.h5"})
    tessera("ntt", "out/y.h5", "-o", "alone.h5")
    assert contents(tmp_path / "z.h5") == contents(tmp_path / "alone.h5")


def test_doctor_finds_a_node_that_goes_on_missing_a_file(tessera, nfs):
    assert tessera("doctor", "--json", ranks=2, env=nfs).json["files"]["checked"]
    assert "nocto" in tessera("doctor", ranks=2, env=nfs | {"NFS_NOCTO": "1"}, status=3).stderr


def test_a_colon_in_a_path_is_no_file_system(tessera, tmp_path, job, contents):
    (tmp_path / "12:30").mkdir()
    romio = {"OMPI_MCA_io": "^ompio"}
    tessera("ntt", "x.npy", "-o", "12:30/y.h5", ranks=2, env=romio)
    tessera("ntt", "x.npy", "-o", "y.h5")
    assert contents(tmp_path / "12:30/y.h5") == contents(tmp_path / "y.h5")


@pytest.mark.parametrize(
    "stale",
    [
        {"PMI_RANK": "0", "PMI_SIZE": "1"},
        {"PMI_RANK": "0", "PMI_SIZE": "4", "PMI_FD": "99"},
        {"PMIX_RANK": "0", "PMIX_NAMESPACE": "slurm.pmix.7.0"},
    ],
)
def test_an_earlier_steps_variables_connect_nothing(tessera, stale):
    refused = tessera("doctor", env=STEP_OF_FOUR | stale, status=2).stderr
    assert "srun started 4 tasks that MPI cannot connect" in refused


def test_a_rank_that_is_ended_after_a_failure_keeps_its_status(tessera):
    with tessera.start("ntt", "--nonsense", env=STEP_OF_FOUR | {"SLURM_PROCID": "1"}) as process:
        while "nanosleep" not in Path(f"/proc/{process.pid}/wchan").read_text():
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 2


def test_granted_gpus_are_not_left_idle_in_silence(tessera):
    granted = {"SLURM_GPUS_ON_NODE": "4", "CUDA_VISIBLE_DEVICES": "", "SLURM_MEM_PER_NODE": "1000"}
    result = tessera("doctor", "--json", backend="auto", env=granted)
    assert f"runs on the CPU: {result.json['no_gpu']}" in result.stderr
    idle, memory = result.json["warnings"]
    assert "runs on the CPU" in idle
    assert "--mem" in memory
    assert result.json["ranks"][0]["host_memory_bytes"] <= 1000 << 20


def test_a_build_without_cuda_submits_no_gpu_job(tessera, job):
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    has_cuda = "this build" not in tessera("doctor", "--json", env=hidden).json["no_gpu"]
    words = ("submit", job, "--gpus-per-node", 2)
    assert ("would fail" in tessera(*words, "--dry-run", backend=None).stderr) != has_cuda
    assert "would fail" not in tessera(*words, "--dry-run", backend="cpu").stderr
    if not has_cuda:
        (tessera.directory / "sbatch").write_text("#!/bin/sh\n")
        (tessera.directory / "sbatch").chmod(0o755)
        stand_in = {"PATH": str(tessera.directory)}
        assert "no CUDA" in tessera(*words, backend=None, env=stand_in, status=2).stderr


def script_for(tessera, job, site):
    (tessera.directory / "site.yaml").write_text(site)
    return tessera("submit", job, "--gpus-per-node", 2, "--site", "site.yaml", "--dry-run").stdout


@pytest.mark.parametrize(
    ("site", "expected"),
    [
        ("partition: a", ["--cpus-per-task=2", "--mem=0"]),
        ("cpus-per-task: 8\nmem: 200G", ["--cpus-per-task=8", "--mem=200G"]),
        ("sbatch: [--cpus-per-gpu=6, --mem-per-gpu=9G]", ["--cpus-per-gpu=6", "--mem-per-gpu=9G"]),
        ("sbatch: [-c 6, --mem 9G]", ["-c 6", "--mem 9G"]),
    ],
)
def test_cores_and_memory_are_asked_for_once(tessera, job, site, expected):
    options = [line.removeprefix("#SBATCH ") for line in script_for(tessera, job, site).split("\n")]
    assert [line for line in options if line.startswith(("--cpus", "-c", "--mem"))] == expected


@pytest.mark.parametrize(("launcher", "seen"), [("srun", "8 8\n"), ("mpirun", "\n")])
def test_only_srun_is_told_the_cores_of_one_rank(tessera, tmp_path, job, launcher, seen):
    (tmp_path / launcher).write_text("#!/bin/sh\necho $SRUN_CPUS_PER_TASK $SLURM_CPUS_PER_TASK\n")
    (tmp_path / launcher).chmod(0o755)
    script = script_for(tessera, job, f"cpus-per-task: 8\nlauncher: ./{launcher} -v")
    batch = ["env", "SLURM_CPUS_PER_TASK=8", "bash", "-c", script]
    assert subprocess.run(batch, capture_output=True, text=True, check=True).stdout == seen
