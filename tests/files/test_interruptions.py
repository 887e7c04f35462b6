"""However a command is stopped, the same command then succeeds, and nothing is lost.

CI gives each call one of the faults, in turn. TESSERA_FAULTS=N gives each call all of them, and
makes N kills at random moments.
"""

import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import USUAL_KILL

from small_models import write_perceptron

IS_LONG = "TESSERA_FAULTS" in os.environ
KILLS = int(os.environ.get("TESSERA_FAULTS", 15))
FULL_DISK = 0
FAULTS = [signal.SIGKILL, signal.SIGTERM, FULL_DISK] + [signal.SIGUSR1] * IS_LONG
TRAIN = {"input": "x.npy", "labels": "y.npy", "batch": 1, "steps": 1, "lr": 0.5}
TRAIN |= {"new-model": "next.h5", "output": "training.h5"}
JOB = [{"commit": {"model": "fresh.h5", "budget": 3}}, {"train": {"model": "fresh.h5", **TRAIN}}]
# The command, and the models that have a key after it.
COMMANDS = {
    "commit": ("commit fresh.h5 --budget 3", ["fresh"]),
    "renew": ("commit net.h5 --renew", ["net"]),
    "train": (
        "train net.h5 --checkpoint saved " + " ".join(f"--{k} {v}" for k, v in TRAIN.items()),
        ["net", "next"],
    ),
    "keygen": ("keygen ckks --degree 4096 --primes 54,52 --secret sk.h5 --public ek.h5", []),
    "job": ("run job.yaml", ["fresh", "next"]),
}


@pytest.fixture(scope="module")
def start(module_tessera):
    """A committed model with a proof, and one that is not committed."""
    directory = module_tessera.directory
    write_perceptron(directory, inputs=2, hidden=2, classes=2, samples=1)
    shutil.copy(directory / "net.h5", directory / "fresh.h5")
    (directory / "job.yaml").write_text(json.dumps({"steps": JOB}))
    module_tessera("commit", "net.h5", "--budget", 3)
    module_tessera("prove", "net.h5", "--input", "x.npy", "-o", "old.h5")
    return directory


@pytest.fixture(scope="module")
def injector(tmp_path_factory):
    library = tmp_path_factory.mktemp("injector") / "inject.so"
    source = Path(__file__).with_name("inject.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    return {"LD_PRELOAD": str(library), "ASAN_OPTIONS": "verify_asan_link_order=0"}


def restore(tessera, start):
    shutil.rmtree(tessera.directory)
    shutil.copytree(start, tessera.directory)


def key_ids(directory):
    found = {}
    for path in directory.glob("*.key.h5"):
        with h5py.File(path) as file:
            found[path.name] = file["id"][...].tobytes()
    return found


def check_whole(tessera, name, summary):
    directory = tessera.directory
    assert not list(directory.rglob("*.partial-*")) and not list(directory.rglob("*checkpoint*"))
    for model in COMMANDS[name][1]:
        key_path, public_path = directory / f"{model}.key.h5", directory / f"{model}.pub.h5"
        with h5py.File(key_path) as key, h5py.File(public_path) as public:
            newest = public[f"commitments/{len(public['commitments']) - 1}"]
            assert np.array_equal(newest["root"], key["commitment/root"])
        assert key_path.stat().st_mode & 0o777 == 0o600
        assert public_path.stat().st_mode == (directory / "x.npy").stat().st_mode
    if name == "keygen":
        for path in ("sk.h5", "ek.h5"):
            with h5py.File(directory / path) as file:
                assert file.attrs["fingerprint"] == summary["fingerprint"]
    elif name != "job":
        newest = key_ids(directory)[f"{COMMANDS[name][1][-1]}.key.h5"]
        assert summary.get("new_model_id", summary["model_id"]) == newest.hex()
    if name in ("train", "job"):
        with h5py.File(directory / "training.h5") as proof:
            assert proof["new_model_id"][...].tobytes() == key_ids(directory)["next.key.h5"]


def check_usable(tessera, name):
    tessera("verify", "old.h5", "--model", "net.pub.h5")
    for model in COMMANDS[name][1][-1:]:
        tessera("prove", f"{model}.h5", "--input", "x.npy", "-o", "new.h5")
        tessera("verify", "new.h5", "--model", f"{model}.pub.h5")


def run_again(tessera, start, name, status, printed):
    """A key that has had its name may have been used, so it must stay."""
    named = key_ids(tessera.directory).items() - key_ids(start).items()
    if status != 0:
        printed = tessera(*COMMANDS[name][0].split(), "--json").stdout
    assert named <= key_ids(tessera.directory).items()
    check_whole(tessera, name, json.loads(printed))


@pytest.mark.slow
@pytest.mark.parametrize("name", COMMANDS)
def test_a_fault_at_any_rename_or_sync_loses_nothing(tessera, start, injector, name):
    for call in itertools.count(1):
        for fault in FAULTS if IS_LONG else [FAULTS[call % len(FAULTS)]]:
            restore(tessera, start)
            variables = {**injector, "FAULT_AT": str(call), "FAULT": str(int(fault))}
            with tessera.start(*COMMANDS[name][0].split(), "--json", env=variables) as process:
                printed, said = process.communicate(timeout=60)
            print(f"call {call}, fault {fault}: status {process.returncode}")
            assert process.returncode in (0, 3, 75, -fault), said
            run_again(tessera, start, name, process.returncode, printed)
            if IS_LONG or "injected" not in said:
                check_usable(tessera, name)
            if "injected" not in said:
                assert call > 5
                return


@pytest.mark.slow
@pytest.mark.parametrize("name", COMMANDS)
def test_a_kill_at_a_random_moment_loses_nothing(tessera, start, name):
    words, moments = [*COMMANDS[name][0].split(), "--json"], random.Random(1)
    restore(tessera, start)
    began = time.monotonic()
    tessera(*words)
    seconds = time.monotonic() - began
    for _ in range(KILLS // len(COMMANDS)):
        restore(tessera, start)
        with tessera.start(*words) as process:
            time.sleep(moments.uniform(0, seconds))
            process.kill()
            printed, _ = process.communicate()
        # It forgets its plan only after it has printed its summary, and then it has done all.
        is_done = printed and not list(tessera.directory.rglob("*.partial-*"))
        run_again(tessera, start, name, 0 if is_done else process.returncode, printed)
    check_usable(tessera, name)


@pytest.mark.parametrize(("name", "waiting"), [("fresh.key.h5", 2), ("fresh.pub.h5", 1)])
def test_surviving_ranks_keep_what_the_first_was_about_to_name(
    tessera, start, injector, name, waiting
):
    restore(tessera, start)
    variables = {**injector, **USUAL_KILL, "FAULT_ON": name, "FAULT": str(int(signal.SIGKILL))}
    with tessera.start(*COMMANDS["commit"][0].split(), "--json", ranks=2, env=variables) as process:
        assert "injected" in process.communicate(timeout=60)[1]
    assert len(list(tessera.directory.glob("*.partial-????????"))) == waiting
    again = tessera(*COMMANDS["commit"][0].split(), "--json")
    assert "had done its work" in again.stderr
    check_whole(tessera, "commit", again.json)
    check_usable(tessera, "commit")


def test_failed_renewals_do_not_use_up_a_spent_key(tessera, start, injector):
    restore(tessera, start)
    for _ in range(2):
        tessera("prove", "net.h5", "--input", "x.npy", "-o", "new.h5")
    assert (
        "has spent" in tessera("prove", "net.h5", "--input", "x.npy", "-o", "n.h5", status=2).stderr
    )
    for fault in (FULL_DISK, FULL_DISK, signal.SIGKILL):
        variables = {**injector, "FAULT_AT": "1", "FAULT": str(int(fault))}
        with tessera.start("commit", "net.h5", "--renew", env=variables) as process:
            assert "injected" in process.communicate()[1] and process.returncode != 0
    tessera("commit", "net.h5", "--renew")
    check_usable(tessera, "renew")


def test_a_restored_key_voids_no_proof(tessera, start):
    restore(tessera, start)
    key, public = tessera.directory / "net.key.h5", tessera.directory / "net.pub.h5"
    backup = key.read_bytes()
    tessera("commit", "net.h5", "--renew")
    tessera("prove", "net.h5", "--input", "x.npy", "-o", "later.h5")
    key.write_bytes(backup)
    before = public.read_bytes()
    assert "would void the proofs" in tessera("commit", "net.h5", "--renew", status=2).stderr
    assert public.read_bytes() == before
    said = tessera("commit", "net.h5", "--renew", "--force").stderr
    (kept,) = tessera.directory.glob("net.until-*.pub.h5")
    assert kept.name in said
    tessera("verify", "later.h5", "--model", kept)
    check_usable(tessera, "renew")


def test_renewals_at_once_leave_a_key_with_its_own_public_file(tessera, start, injector):
    """The first is held just before it gives its key its name."""
    for call in itertools.count(1):
        restore(tessera, start)
        before = (tessera.directory / "net.pub.h5").read_bytes()
        variables = {**injector, "FAULT_AT": str(call), "FAULT": str(int(signal.SIGSTOP))}
        with tessera.start("commit", "net.h5", "--renew", env=variables) as first:
            assert os.WIFSTOPPED(os.waitpid(first.pid, os.WUNTRACED)[1])
            if (tessera.directory / "net.pub.h5").read_bytes() == before:
                first.kill()
                continue
            with tessera.start("commit", "net.h5", "--renew") as second:
                time.sleep(0.5)
                first.send_signal(signal.SIGCONT)
                assert first.wait() == 0 and second.wait() in (0, 2)
        break
    check_usable(tessera, "renew")


def test_another_command_completes_the_step_and_then_respects_its_key(tessera, start, injector):
    for call in itertools.count(1):
        restore(tessera, start)
        variables = {**injector, "FAULT_AT": str(call), "FAULT": str(int(signal.SIGKILL))}
        with tessera.start(*COMMANDS["commit"][0].split(), env=variables) as process:
            assert process.wait() != 0
        if (tessera.directory / "fresh.key.h5").exists():
            break
    assert not (tessera.directory / "fresh.pub.h5").exists()
    assert "exists" in tessera("commit", "fresh.h5", "--no-hiding", status=2).stderr
    check_usable(tessera, "commit")


def test_a_rerun_removes_what_a_killed_run_left(tessera, tmp_path):
    np.save(tmp_path / "x.npy", np.arange(8))
    for name in ("y.h5.partial-0a1b2c3d", "y.h5.partial-lock"):
        (tmp_path / name).write_text("left over")
    tessera("ntt", "x.npy", "-o", "y.h5")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["x.npy", "y.h5"]
