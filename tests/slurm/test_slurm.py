"""Jobs under a real scheduler. The nodes' GPUs are stand-ins, so the ranks compute on the CPU."""

import contextlib
import json
import os
import signal
import time
from pathlib import Path

import loopback_slurm
import numpy as np
import pytest

from small_models import write_perceptron

pytestmark = pytest.mark.slow

AWKWARD = 'it\'s a "$HOME" `job` 5%j #1'
TWO_NODES = ("--nodes", 2, "--gpus-per-node", 2, "--backend", "cpu")
PROVING = """\
  - commit: {model: net.h5}
  - prove: {model: net.h5, input: x.npy, output: proof.h5}
  - verify: {proof: proof.h5, model: net.pub.h5}
"""
SAMPLES = 12  # each makes a few forks


@pytest.fixture(scope="module")
def slurm(tmp_path_factory, module_tessera):
    if not loopback_slurm.available():
        pytest.skip("needs root, Slurm and MUNGE")
    cluster = loopback_slurm.LoopbackSlurm(tmp_path_factory.mktemp("slurm"), module_tessera.program)
    try:
        cluster.wait_for_nodes()
        yield cluster
    finally:
        cluster.stop()


def log_of(directory):
    return "".join(log.read_text() for log in [*directory.glob("*.log"), *directory.glob("*.out")])


def test_a_two_node_job_proves_and_verifies(slurm, tessera, tmp_path):
    directory = tmp_path / AWKWARD
    directory.mkdir()
    write_perceptron(directory)
    name = AWKWARD + "\\n"
    (directory / name).write_text("steps:\n" + PROVING)
    job = slurm.finish(slurm.submit("tessera", "submit", directory / name, *TWO_NODES))
    assert "JobState=COMPLETED" in job, log_of(directory)
    assert f"JobName={name}\n" in job
    assert "step 3 of 3, verify" in log_of(directory)
    assert "NodeList=n[1-2]" in job
    assert tessera("info", directory / "proof.h5", "--json").json["run"]["ranks"] == 4
    tessera("verify", directory / "proof.h5", "--model", directory / "net.pub.h5")


def ranks_in(directory, program):
    """The processes of the job that this test started there."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "cwd").readlink() == directory and (process / "exe").samefile(program):
                found.append(int(process.name))
    return found


def test_proofs_that_meet_their_time_limit_requeue_and_finish(slurm, tessera, tmp_path):
    """Each proof is held after its first forks, until Slurm's own warning has come."""
    plain, submitted = tmp_path / "plain", tmp_path / "submitted"
    for directory in (plain, submitted):
        directory.mkdir()
        write_perceptron(directory)
        samples = np.load(directory / "x.npy")
        np.save(directory / "x.npy", np.resize(samples, (SAMPLES, *samples.shape[1:])))
    tessera("commit", plain / "net.h5")
    (submitted / "job.yaml").write_text(
        "steps:\n" + PROVING.replace("proof.h5}", "proof.h5, segment-cells: 1, fork-cells: 1}", 1)
    )
    (submitted / "site.yaml").write_text("warning: 60\n")
    shape = ("--nodes", 1, "--gpus-per-node", 2, "--time", 1)
    submit = ("tessera", "submit", "job.yaml", *shape, "--backend", "cpu", "--site", "site.yaml")
    sbatch = ("sbatch", *shape, "--ntasks-per-node=2", tessera.root / "slurm/prove.sbatch")
    sbatch += ("net.h5", "x.npy", "proof.h5", "--segment-cells", 1, "--fork-cells", 1)
    jobs = {}
    for directory, command in ((plain, sbatch), (submitted, submit)):
        jobs[directory] = slurm.submit(*command, cwd=directory, TESSERA_BACKEND="cpu")
        loopback_slurm.wait_until(lambda d=directory: list(d.rglob("*/proof*.h5")), 60, pause=0.01)
        held = ranks_in(directory, tessera.program)
        assert len(held) == 2
        for rank in held:
            os.kill(rank, signal.SIGSTOP)
    # Slurm wakes the ranks that it warns itself. Those of `submit` hear from their batch script.
    loopback_slurm.wait_until(lambda: "time limit is near" in log_of(submitted), 90)
    time.sleep(1)
    for rank in held:
        os.kill(rank, signal.SIGCONT)
    ended = {directory: slurm.finish(number, seconds=240) for directory, number in jobs.items()}
    for directory, job in ended.items():
        log = log_of(directory)
        assert "JobState=COMPLETED" in job, log
        assert "Restarts=0" not in job
        assert log.index("stopped") < log.index("resuming from")
        tessera("verify", directory / "proof.h5", "--model", directory / "net.pub.h5")
        assert len(list(directory.glob("net.key.h5.spent/*"))) == 1
    assert "commit: finished before, skipped" in log_of(submitted)


def test_a_failed_job_is_not_requeued(slurm, tmp_path):
    (tmp_path / "x.npy").write_text("not an array")
    (tmp_path / "job.yaml").write_text("steps:\n  - ntt: {input: x.npy, output: y.h5}\n")
    job = slurm.finish(slurm.submit("tessera", "submit", tmp_path / "job.yaml", *TWO_NODES))
    assert all(text in job for text in ("JobState=FAILED", "Restarts=0", "ExitCode=2:0")), job
    assert log_of(tmp_path).count("neither an HDF5 nor a .npy file") == 1


def test_a_sweep_is_one_step_a_point(slurm, tessera, tmp_path):
    sweep = "sweep: {ranks: [1, 4]}\nsteps:\n  - bench: {name: ntt, size: 4096, runs: 1}\n"
    (tmp_path / "job.yaml").write_text(sweep)
    job = slurm.finish(slurm.submit("tessera", "submit", tmp_path / "job.yaml", *TWO_NODES))
    assert "JobState=COMPLETED" in job, log_of(tmp_path)
    for ranks in (1, 4):
        result = f"results/strong-ranks{ranks}/1-ntt.h5"
        assert tessera("info", result, "--json").json["run"]["ranks"] == ranks


def test_the_plain_examples_run(slurm, tessera, tmp_path):
    write_perceptron(tmp_path)
    tessera("commit", "net.h5")
    sbatch = ("sbatch", "--ntasks-per-node=2", "--gpus-per-node=2")
    for example, *arguments in (["doctor", "--json"], ["prove", "net.h5", "x.npy", "proof.h5"]):
        script = tessera.root / f"slurm/{example}.sbatch"
        job = slurm.finish(
            slurm.submit(*sbatch, script, *arguments, cwd=tmp_path, TESSERA_BACKEND="cpu")
        )
        assert "JobState=COMPLETED" in job, log_of(tmp_path)
    doctor = next(line for line in log_of(tmp_path).splitlines() if line.startswith("{"))
    assert len(json.loads(doctor)["ranks"]) == 4


def test_the_plain_examples_fail_without_a_gpu(slurm, tessera, tmp_path):
    sbatch = ("sbatch", "--ntasks-per-node=2", "--gpus-per-node=2")
    script = tessera.root / "slurm/doctor.sbatch"
    (tmp_path / "tessera").write_text(
        f'#!/bin/sh\nCUDA_VISIBLE_DEVICES= exec {tessera.program} "$@"'
    )
    (tmp_path / "tessera").chmod(0o755)
    hidden = {"PATH": f"{tmp_path}:{slurm.environment['PATH']}"}
    assert "ExitCode=3:0" in slurm.finish(slurm.submit(*sbatch, script, cwd=tmp_path, **hidden))


@pytest.mark.parametrize("mpi", ["pmi2", "pmix"])
def test_an_interactive_shell_runs_a_command_alone_or_on_new_ranks(slurm, tmp_path, mpi):
    (tmp_path / "typed").write_text(
        "HISTFILE=\ntessera doctor --json >alone.json\n"
        "srun --overlap --mpi=pmix -n 3 sh -c 'tessera doctor --json; true' >ranks.json\n"
        "exit\n"
    )
    shell = "[ $SLURM_PROCID != 0 ] || exec bash --norc -i <typed"
    typed = f"srun --mpi={mpi} -n 3 --pty sh -c '{shell}'"
    result = slurm.run(
        "timeout", 60, "script", "--quiet", "--command", typed, "/dev/null", cwd=tmp_path
    )
    for name, count in (("alone.json", 1), ("ranks.json", 3)):
        assert len(json.loads((tmp_path / name).read_text())["ranks"]) == count, result.stdout


def test_srun_without_pmix_is_told_the_fix(slurm, tmp_path):
    result = slurm.run("srun", "-N2", "-n4", "tessera", "doctor", cwd=tmp_path)
    assert (result.returncode, result.stderr.count("--mpi=pmix")) == (2, 1), result.stderr
    result = slurm.run("srun", "--mpi=pmi2", "-N2", "-n4", "tessera", "doctor", cwd=tmp_path)
    assert result.stderr.count("--mpi=pmix") == 1
