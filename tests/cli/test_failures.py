"""Ranks that die, hang or fail alone, and disks that fill: the job ends, and loses nothing."""

import os
import random
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from conftest import USUAL_KILL

from small_models import write_perceptron

ENDS_WITHIN_S = 30
JOB = """\
steps:
  - commit: {model: net.h5, force: true}
  - prove: {model: net.h5, input: x.npy, output: proof.h5}
  - pbs: {input: ../ct.h5, key: ../ek.h5, tables: ../table.npy, output: out.h5}
  - merkle: {input: ../leaves.npy, digests: true, cap-height: 0, output: tree.h5}
  - verify: {proof: proof.h5, model: net.pub.h5}
"""
RESULTS = ("net.pub.h5", "proof.h5", "out.h5", "tree.h5")


def ranks_of(launcher, count):
    """The launcher's own children, once they all run."""
    while launcher.poll() is None:
        with suppress(OSError):
            children = Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text()
            if len(children.split()) == count:
                return [int(child) for child in children.split()]
        time.sleep(0.005)
    return []


def wait_for(process, directory, pattern):
    while not list(directory.glob(pattern)):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)


def new_job(directory):
    directory.mkdir()
    write_perceptron(directory)
    (directory / "job.yaml").write_text(JOB)
    return ("run", directory / "job.yaml", "--seed", 1)


@pytest.fixture(scope="module")
def undisturbed(module_tessera, contents):
    """The job's results, and the seconds that it takes on two ranks."""
    tessera, directory = module_tessera, module_tessera.directory
    np.save(directory / "leaves.npy", np.arange(1 << 14).reshape(-1, 8))
    np.save(directory / "bits.npy", np.arange(330) % 2)
    np.save(directory / "table.npy", [[1, 0]])
    keys = ("--secret", "sk.h5", "--public", "ek.h5")
    tessera("keygen", "tfhe", "--params", "1bit-classic", *keys, "--seed", 1)
    tessera("encrypt", "bits.npy", "--key", "sk.h5", "-o", "ct.h5", "--seed", 1)
    start = time.monotonic()
    tessera(*new_job(directory / "whole"), ranks=2)
    seconds = time.monotonic() - start
    return {name: contents(directory / "whole" / name) for name in RESULTS}, seconds


@pytest.mark.slow
def test_a_killed_rank_ends_the_job_and_the_rerun_gives_the_same(
    module_tessera, undisturbed, contents
):
    """Files that were about to get their names outlive a kill. The last run must leave none."""
    (expected, seconds), directory = undisturbed, module_tessera.directory / "killed"
    job, chance, kills = new_job(directory), random.Random(8), 0
    for ranks in (2, 4, 2, 2, 4, 2):
        with module_tessera.start(*job, ranks=ranks, env=USUAL_KILL) as process:
            victims = ranks_of(process, ranks)
            time.sleep(chance.uniform(0.05, 0.4) * seconds)
            with suppress(ProcessLookupError, IndexError):
                os.kill(chance.choice(victims), signal.SIGKILL)
            process.communicate(timeout=ENDS_WITHIN_S)
        kills += process.returncode != 0
        written = [name for name in RESULTS if (directory / name).exists()]
        assert all(contents(directory / name) == expected[name] for name in written)
        assert process.returncode != 0 or len(written) == len(RESULTS)
    assert kills > 0
    module_tessera(*job)
    assert {name: contents(directory / name) for name in RESULTS} == expected


@pytest.mark.slow
def test_a_warned_job_stops_inside_a_step_and_resumes(module_tessera, undisturbed, contents):
    directory = module_tessera.directory / "warned"
    job = new_job(directory)
    with module_tessera.start(*job, ranks=2, env={"OMP_NUM_THREADS": "1"}) as process:
        wait_for(process, directory, "job.yaml.state/pbs-*.checkpoint/*.h5")
        process.send_signal(signal.SIGUSR1)
        assert process.wait(ENDS_WITHIN_S) == 75
    steps = module_tessera(*job, "--json", ranks=4).json["steps"]
    assert [step["skipped"] for step in steps] == [True, True, False, False, False]
    assert steps[2]["summary"]["samples_restored"] > 0
    assert {name: contents(directory / name) for name in RESULTS} == undisturbed[0]


@pytest.mark.parametrize("victim", [0, 1])
def test_the_other_rank_removes_a_killed_ranks_unfinished_result(tessera, tmp_path, victim):
    arguments = ("bench", "all-to-all", "--runs", 1000, "-o", "b.h5")
    with tessera.start(*arguments, ranks=2, env=USUAL_KILL) as process:
        wait_for(process, tmp_path, "b.h5.partial-????????")
        os.kill(ranks_of(process, 2)[victim], signal.SIGKILL)
        process.communicate(timeout=ENDS_WITHIN_S)
    assert process.returncode != 0
    assert not list(tmp_path.iterdir())


def test_a_stuck_rank_meets_the_deadline(tessera, tmp_path):
    arguments = ("bench", "all-to-all", "--runs", 1000, "-o", "b.h5")
    with tessera.start(*arguments, ranks=2, env={"TESSERA_DEADLINE": "2"}) as process:
        wait_for(process, tmp_path, "b.h5.partial-*")
        os.kill(ranks_of(process, 2)[1], signal.SIGSTOP)
        _, stderr = process.communicate(timeout=ENDS_WITHIN_S)
    assert process.returncode == 3
    assert stderr.count("an exchange did not end in 2 s") == 1
    assert not list(tmp_path.iterdir())


def test_ranks_that_fail_alone_end_the_job_with_one_message(tessera):
    """Only the first two ranks' buffers fit, and they are left waiting in the exchange."""
    bench = ("bench", "all-to-all", "--backend", "cpu", "--size")
    others = (":", "-n", 2, tessera.program, *bench, 1 << 40)
    with tessera.start(*bench, 8, *others, ranks=2) as process:
        _, stderr = process.communicate(timeout=ENDS_WITHIN_S)
    assert process.returncode == 3
    assert stderr.count("out of memory") == 1
    assert "rank 2 on " in stderr


def test_an_interrupt_leaves_the_old_result(tessera, tmp_path):
    (tmp_path / "b.h5").write_text("old")
    with tessera.start("bench", "all-to-all", "--runs", 1000, "-o", "b.h5") as process:
        wait_for(process, tmp_path, "b.h5.partial-*")
        process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("b.h5", "old")]


@pytest.mark.parametrize(
    ("mount", "ranks", "io", "status", "cause"),
    [
        ("size=256k", 1, "mpi", 3, "No space left on device"),
        ("size=256k", 4, "mpi", 3, "No space left on device"),
        ("size=256k", 4, "rank0", 3, "No space left on device"),
        ("size=1028k", 1, "mpi", 3, "No space left on device"),  # full only at /run
        ("ro", 4, "mpi", 2, "Read-only file system"),
    ],
)
def test_a_disk_that_cannot_take_the_result(tessera, tmp_path, mount, ranks, io, status, cause):
    disk = tmp_path / "disk"
    disk.mkdir()
    own_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    prepare = f"mount -t tmpfs -o {mount} tmpfs disk"
    if subprocess.run([*own_disk, prepare], cwd=tmp_path, capture_output=True).returncode:
        pytest.skip("cannot mount a small disk in a namespace of its own")
    np.save(tmp_path / "x.npy", np.ones((128, 1024), "u8"))
    command = [tessera.launcher, str(ranks), tessera.program, "ntt", "x.npy", "-o", "disk/y.h5"]
    command += ["--backend=cpu", f"--io={io}"]
    result = subprocess.run(
        [*own_disk, f'{prepare}; "$@"; s=$?; ls -A disk; exit $s', "sh", *command],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=ENDS_WITHIN_S,
    )
    assert (result.returncode, result.stdout) == (status, ""), result.stderr
    (message,) = (line for line in result.stderr.splitlines() if line.startswith("tessera: "))
    assert message.startswith("tessera: cannot write disk/y.h5: ")
    assert message.endswith(cause)
