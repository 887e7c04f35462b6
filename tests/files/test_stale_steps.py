"""A job's step runs again whenever anything that it read or wrote has changed, and only then."""

import json
import os
import shutil
import signal

import h5py
import numpy as np
import onnx
import pytest

from hub_models import prepare
from small_models import write_perceptron
from tfhe_networks import save_model

COMMIT = {"commit": {"model": "net.h5", "force": True, "budget": 9}}
OPEN_COMMIT = {"commit": {"model": "net.h5", "force": True, "no-hiding": True}}
PROVE = {"prove": {"model": "net.h5", "input": "x.npy", "output": "proof.h5"}}
VERIFY = ("verify", "proof.h5", "--model", "net.pub.h5")


@pytest.fixture
def run(tessera):
    """Writes and runs a job, and says which steps were executed."""
    write_perceptron(tessera.directory, inputs=2, hidden=2, classes=2, samples=40)

    def run_job(*steps, more=()):
        (tessera.directory / "job.yaml").write_text(json.dumps({"steps": steps}))
        result = tessera("run", "job.yaml", "--json", *more).json
        return [not step["skipped"] for step in result["steps"]]

    return run_job


def test_a_commitment_that_was_changed_and_changed_back_hides(run, tessera):
    for step in (COMMIT, OPEN_COMMIT, COMMIT):
        assert run(step, PROVE) == [True, True]
        tessera(*VERIFY)
    with h5py.File(tessera.directory / "net.pub.h5") as file:
        assert file["commitments/0"].attrs["openings"] > 0
    assert run(COMMIT, PROVE) == [False, False]


def test_a_new_commitment_made_by_hand_is_proved_against(run, tessera):
    for more in ((), ("--force",)):
        tessera("commit", "net.h5", "--budget", 9, *more)
        assert run(PROVE) == [True]
        tessera(*VERIFY)


def test_what_a_later_step_replaced_is_no_change(run, tessera):
    first = {"commit": {"model": "net.h5", "budget": 9}}
    renew = {"commit": {"model": "net.h5", "renew": True}}
    later = {"prove": {**PROVE["prove"], "output": "later.h5"}}
    assert run(first, PROVE, renew, later) == [True] * 4
    assert run(first, PROVE, renew, later) == [False] * 4
    (tessera.directory / "proof.h5").unlink()
    assert run(first, PROVE, renew, later) == [False, True, False, False]


def test_removing_the_step_that_replaced_a_file_brings_the_earlier_one_back(run):
    assert run(COMMIT, OPEN_COMMIT) == [True, True]
    assert run(COMMIT, OPEN_COMMIT) == [False, False]
    assert run(COMMIT) == [True]


def test_a_step_that_runs_again_gets_its_own_input_and_not_a_later_one(run, tessera, contents):
    for name in "ab":
        np.save(tessera.directory / f"{name}.npy", np.arange(8) + ord(name))
    steps = [
        {"ntt": {"input": source, "output": target}}
        for source, target in (("a.npy", "y.h5"), ("y.h5", "z.h5"), ("b.npy", "y.h5"))
    ]
    run(*steps)
    expected = contents(tessera.directory / "z.h5")
    (tessera.directory / "z.h5").unlink()
    assert run(*steps) == [True] * 3
    assert contents(tessera.directory / "z.h5") == expected


def test_other_bytes_under_the_same_size_and_time_are_a_change(run, tessera):
    run(COMMIT, PROVE)
    path = tessera.directory / "x.npy"
    before = path.stat()
    np.save(path, -np.load(path))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run(COMMIT, PROVE) == [False, True]


def test_a_copy_of_a_finished_job_is_finished(run, tessera, tmp_path_factory):
    run(COMMIT, PROVE)
    copy = shutil.copytree(tessera.directory, tmp_path_factory.mktemp("copy") / "job")
    assert all(
        step["skipped"] for step in tessera("run", copy / "job.yaml", "--json").json["steps"]
    )


def test_a_models_external_data_is_an_input(run, tessera):
    path, data = tessera.directory / "m.onnx", tessera.directory / "m.data"
    save_model(path, "y = MatMul(x, w)", {"w": [[1, 0.3], [-0.7, 2]]}, (2,))
    onnx.save(
        onnx.load(path), path, save_as_external_data=True, location=data.name, size_threshold=0
    )
    step = {"import": {"model": "m.onnx", "calibrate": "x.npy", "output": "m.h5"}}
    assert (run(step), run(step)) == ([True], [False])
    (np.fromfile(data, "f4") * 2).tofile(data)
    assert run(step) == [True]


def test_external_data_of_a_constant_node_is_an_input(run, tessera):
    path, data = tessera.directory / "m.onnx", tessera.directory / "m.data"
    save_model(path, "y = MatMul(x, w)", {"w": [[1, 0.3], [-0.7, 2]]}, (2,))
    model = onnx.load(path)
    constant = onnx.helper.make_node("Constant", [], ["w"], value=model.graph.initializer.pop())
    model.graph.node.insert(0, constant)
    where = {"location": data.name, "size_threshold": 0, "convert_attribute": True}
    onnx.save(model, path, save_as_external_data=True, **where)
    step = {"import": {"model": "m.onnx", "calibrate": "x.npy", "output": "m.h5"}}
    assert (run(step), run(step)) == ([True], [False])
    (np.fromfile(data, "f4") * 2).tofile(data)
    assert run(step) == [True]


def overwrite_a_weight(path):
    """In place, which leaves the folder's own time as it was."""
    with path.open("r+b") as file:
        file.seek(-4, os.SEEK_END)
        (byte,) = file.read(1)
        file.seek(-4, os.SEEK_END)
        file.write(bytes([byte ^ 1]))


def import_step(model):
    return {"import": {"model": model, "calibrate": "calibration.npy", "output": "m.h5"}}


def test_the_files_in_a_models_folder_are_inputs(run, tessera):
    folder, _ = prepare(tessera.directory, "llama")
    step = import_step("llama")
    assert (run(step), run(step)) == ([True], [False])
    overwrite_a_weight(max(folder.glob("*.safetensors")))
    assert (run(step), run(step)) == ([True], [False])
    with (folder / "config.json").open("a") as file:
        file.write("\n")
    assert run(step) == [True]


def test_a_hub_names_cached_revision_and_files_are_inputs(run, tessera, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tessera.directory / "cache"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    folder, _ = prepare(tessera.directory, "gpt2")
    cached = tessera.directory / "cache/models--owner--name"
    (cached / "refs").mkdir(parents=True)
    step = import_step("owner/name")
    for revision in ("a" * 40, "b" * 40):
        shutil.copytree(folder, cached / "snapshots" / revision)
        (cached / "refs/main").write_text(revision)
        assert (run(step), run(step)) == ([True], [False])
    overwrite_a_weight(cached / "snapshots" / revision / "model.safetensors")
    assert run(step) == [True]


def test_a_report_sees_a_result_deep_in_its_directory_and_its_own_table(run, tessera):
    (tessera.directory / "results/deep").mkdir(parents=True)
    bench = ("bench", "ntt", "--size", 8, "--runs", 1, "-o")
    step = {"report": {"input": "results", "output": "r.html"}}
    tessera(*bench, "results/deep/a.h5")
    assert (run(step), run(step)) == ([True], [False])
    tessera(*bench, "results/deep/b.h5")
    assert run(step) == [True]
    (tessera.directory / "r.csv").unlink()
    assert run(step) == [True]


PRIVATE = {"prove": {**PROVE["prove"], "private-input": True, "segment-cells": 1}}


@pytest.fixture
def stopped(run, tessera):
    """A job that holds the checkpoint of a proof on private samples."""
    np.save(tessera.directory / "x.npy", np.load(tessera.directory / "x.npy")[:4])
    tessera("commit", "net.h5", "--budget", 9)
    (tessera.directory / "job.yaml").write_text(json.dumps({"steps": [PRIVATE]}))
    with tessera.start("run", "job.yaml") as process:
        assert "step 1" in process.stderr.readline()
        process.send_signal(signal.SIGUSR1)
        assert process.wait() == 75
    assert list(tessera.directory.rglob("*.checkpoint.h5"))


def test_a_job_resumes_from_a_checkpoint_that_fits(tessera, stopped):
    assert "resuming" in tessera("run", "job.yaml").stderr
    tessera(*VERIFY)


@pytest.mark.parametrize("change", ["samples", "key", "step", "force"])
def test_a_checkpoint_that_no_longer_fits_is_removed(run, tessera, stopped, change):
    if change in ("samples", "force"):
        np.save(tessera.directory / "x.npy", -np.load(tessera.directory / "x.npy"))
    if change == "key":
        tessera("commit", "net.h5", "--budget", 9, "--force")
    assert run(PROVE if change == "step" else PRIVATE, more=["--force"] * (change == "force"))
    assert not list(tessera.directory.rglob("*.checkpoint*"))
    tessera(*VERIFY)
