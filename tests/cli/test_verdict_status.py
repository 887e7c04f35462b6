"""Status 0 of `verify` comes only from a process that has checked the proof itself."""

import os
import shutil

import h5py
import pytest

LAUNCHERS = [
    {"SLURM_PROCID": "1", "SLURM_STEP_NUM_TASKS": "2"},
    {"OMPI_COMM_WORLD_RANK": "3", "OMPI_COMM_WORLD_SIZE": "4"},
    {"PMI_RANK": "1", "PMI_SIZE": "2"},
]
MODEL = ("--model", "open.pub.h5")
JOB = "steps:\n  - verify: {proof: proof.h5, model: open.pub.h5}\n"


def forge(path):
    """Changes an output, but neither the file's size nor its time."""
    before = path.stat()
    with h5py.File(path, "r+") as file:
        file["outputs/logits"][0, 0] += 1
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


@pytest.fixture(autouse=True)
def files(tessera, tmp_path):
    frozen = tessera.root / "tests/frozen/format-1/basics"
    shutil.copyfile(frozen / "open.pub.h5", tmp_path / "open.pub.h5")
    for name in ("proof.h5", "forged.h5"):
        shutil.copyfile(frozen / "no-hiding.h5", tmp_path / name)
    forge(tmp_path / "forged.h5")


@pytest.mark.parametrize("env", LAUNCHERS, ids=lambda env: next(iter(env)))
def test_every_task_gives_its_own_verdict(tessera, env):
    assert tessera("verify", "proof.h5", *MODEL, "--json", env=env).json["verified"]
    assert "is rejected" in tessera("verify", "forged.h5", *MODEL, env=env, status=1).stderr
    assert "absent.h5" in tessera("verify", "absent.h5", *MODEL, env=env, status=2).stderr
    assert "--model is missing" in tessera("verify", "forged.h5", env=env, status=2).stderr
    assert "unknown command" in tessera("verfy", "forged.h5", *MODEL, env=env, status=2).stderr


def test_every_rank_prints_its_verdict(tessera):
    assert tessera("verify", "proof.h5", *MODEL, ranks=2).stdout.count("verified: yes") == 2


@pytest.mark.parametrize(
    "arguments",
    [
        ("forged.h5", *MODEL, "-h"),
        ("--help", "forged.h5", *MODEL),
        ("-h", *MODEL),
        ("proof.h5", *MODEL, "--expect", "-h"),
        ("--oops", "-h"),
    ],
)
def test_asking_for_help_is_no_verdict(tessera, arguments):
    assert "nothing was checked" in tessera("verify", *arguments, status=2).stderr


def test_a_task_that_cannot_join_a_job_does_not_pass_it(tessera, tmp_path):
    (tmp_path / "job.yaml").write_text(JOB.replace("proof.h5", "forged.h5"))
    tessera("run", "job.yaml", env=LAUNCHERS[0], status=2)


def test_a_rank_that_does_nothing_says_so(tessera):
    assert "does nothing" in tessera("info", "absent.h5", env=LAUNCHERS[0]).stderr


def test_a_job_checks_its_proof_every_time(tessera, tmp_path):
    (tmp_path / "job.yaml").write_text(JOB)
    for ranks in (1, 2):
        [step] = tessera("run", "job.yaml", "--json", ranks=ranks).json["steps"]
        assert not step["skipped"] and step["summary"]["verified"]
    forge(tmp_path / "proof.h5")
    for ranks in (1, 2):
        assert "is rejected" in tessera("run", "job.yaml", ranks=ranks, status=1).stderr


def test_a_sweep_checks_its_proof_every_time(tessera, tmp_path):
    (tmp_path / "job.yaml").write_text("sweep: {ranks: [1]}\n" + JOB)
    sweep = ("run", "job.yaml", "--launcher")
    tessera(*sweep, tessera.launcher)
    forge(tmp_path / "proof.h5")
    assert "no rank checked" in tessera(*sweep, "true", status=3).stderr
    tessera(*sweep, tessera.launcher, status=1)
