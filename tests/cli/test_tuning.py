"""Models with a frozen base: their keys and files, their lineage, and training that overflows."""

import json
import os
import shutil
import signal
import time

import h5py
import numpy as np
import pytest

import hub_models
from integer_model import Model

GRAPH = """
    input x shape=3 scale=8 bits=12
    weight frozen shape=4,3 scale=12 bits=16
    weight head shape=2,4 scale=12 bits=16 trainable=2
    linear z x frozen
    rescale a z scale=8 bits=16
    linear y a head
    output y y gradient_scale=16 gradient_bits=28
"""
DATA = ["--input", "x.npy", "--labels", "t.npy", "--batch", 2]


def write_model(path, seed=0):
    random = np.random.default_rng(seed)
    stored = {"frozen": random.integers(-2000, 2000, (4, 3)), "head": np.full((2, 4), 500)}
    Model(GRAPH, stored).write(path)


def prepare(tessera, *options):
    write_model(tessera.directory / "base.h5")
    random = np.random.default_rng(1)
    np.save(tessera.directory / "x.npy", random.normal(size=(6, 3)))
    np.save(tessera.directory / "t.npy", random.normal(size=(6, 2)))
    return tessera("commit", "base.h5", *options, "--json").json["model_id"]


def train(tessera, before, after, *options, steps=1, lr=0.01, **how):
    files = ["--new-model", f"{after}.h5", "-o", f"to-{after}.h5", "--steps", steps, "--lr", lr]
    return tessera("train", f"{before}.h5", *DATA, *files, *options, "--json", **how)


def prove(tessera, model, **how):
    return tessera("prove", f"{model}.h5", "--input", "x.npy", "-o", "answer.h5", "--json", **how)


def verify(tessera, model, *lineage, status=0):
    words = ["answer.h5", "--model", f"{model}.pub.h5", "--lineage", *lineage, "--json"]
    return tessera("verify", *words, status=status)


@pytest.fixture(scope="module")
def trained(module_tessera):
    """base, then one and two by AdamW, then three by momentum, and an answer of the last."""
    base_id = prepare(module_tessera, "--no-hiding")
    train(module_tessera, "base", "one", "--optimizer", "adamw", "--clip", 1, "--shuffle", 3)
    train(module_tessera, "one", "two", steps=2)
    train(module_tessera, "two", "three", "--optimizer", "momentum")
    train(module_tessera, "base", "cousin", "--optimizer", "adamw")
    prove(module_tessera, "three")
    return module_tessera.directory, base_id


@pytest.fixture
def base_id(tessera, trained):
    shutil.copytree(trained[0], tessera.directory, dirs_exist_ok=True)
    return trained[1]


CHAIN = ["to-two.h5", "base.pub.h5", "to-three.h5", "two.pub.h5", "to-one.h5", "one.pub.h5"]


def test_an_answer_verifies_back_to_the_base(tessera, base_id):
    verdict = verify(tessera, "three", *CHAIN, "--expect", base_id).json
    lineage = verdict["lineage"]
    assert (lineage["base_id"], lineage["steps"], lineage["restarts"]) == (base_id, 4, 1)
    assert (lineage["trained_weights"], lineage["frozen_weights"]) == (8, 12)
    assert lineage["could_change"] == ":2 [2, 4]"
    first, second, third = lineage["proofs"]
    assert first["new_state_id"] == second["state_id"] and "state_id" not in third
    assert first["new_model_id"] == second["model_id"]
    assert first["proved"] == (
        "the new model is the model after 1 step of AdamW (mse, batch 2, learning rate 0.01, "
        "betas 0.9 and 0.999, epsilon 1e-08, clipped to the norm 1) on 2 of 6 private samples, "
        "shuffled with the seed 3; the frozen base is the same"
    )
    caveats = " ".join(verdict["caveats"])
    assert "in to-three.h5, the optimizer restarts: its state after 3 steps" in caveats
    assert "steer the trained weights anywhere" in caveats and "earlier step" not in caveats


def test_a_state_whose_making_is_not_shown_is_called_unproved(tessera, base_id):
    words = ["to-two.h5", "--model", "one.pub.h5", "--new-model", "two.pub.h5"]
    assert "state after 1 earlier step;" in tessera("verify", *words).stdout
    whole = tessera("verify", *words, "--lineage", "to-one.h5", "base.pub.h5", "--expect", base_id)
    assert "earlier step" not in whole.stdout


@pytest.mark.parametrize("missing", CHAIN)
def test_a_lineage_with_a_gap_is_rejected(tessera, base_id, missing):
    rest = [name for name in CHAIN if name != missing]
    assert "the lineage is broken" in verify(tessera, "three", *rest, status=1).stderr


def test_a_lineage_must_start_at_the_expected_base(tessera, base_id):
    short = verify(tessera, "three", "to-three.h5", "two.pub.h5", "--expect", base_id, status=1)
    assert "two.pub.h5 is model" in short.stderr
    assert "no part of it" in verify(tessera, "three", *CHAIN, "to-cousin.h5", status=1).stderr
    assert "proves inference" in verify(tessera, "three", "answer.h5", status=2).stderr
    assert "neither a proof" in verify(tessera, "three", "base.h5", status=2).stderr


def test_a_lineages_files_are_read_as_strictly_as_others(tessera, base_id):
    assert "leads from cousin" in verify(tessera, "three", *CHAIN, "cousin.pub.h5", status=1).stderr
    with h5py.File(tessera.directory / "one.pub.h5", "r+") as file:
        file["audited"] = 1
    assert "no part of this file's format" in verify(tessera, "three", *CHAIN, status=2).stderr
    with h5py.File(tessera.directory / "to-two.h5", "r+") as file:
        file.attrs["format_version"] = 99
    assert "needs a newer tessera" in verify(tessera, "three", *CHAIN, status=2).stderr


def test_a_lineage_takes_the_latest_of_two_files_of_one_model(tessera):
    prepare(tessera, "--budget", 4)
    train(tessera, "base", "one", "--optimizer", "sgd")
    prove(tessera, "one")
    shutil.copy(tessera.directory / "base.pub.h5", tessera.directory / "early.pub.h5")
    renewed = tessera("commit", "base.h5", "--renew", "--json").json["model_id"]
    verify(tessera, "one", "early.pub.h5", "base.pub.h5", "to-one.h5", "--expect", renewed)


def test_a_proof_cannot_be_relabelled_to_close_a_gap(tessera, base_id):
    with h5py.File(tessera.directory / "to-one.h5") as true:
        wanted = true["new_model_id"][...]
    with h5py.File(tessera.directory / "to-cousin.h5", "r+") as forged:
        forged["new_model_id"][...] = wanted
    chain = [name.replace("to-one", "to-cousin") for name in CHAIN]
    assert "to-cousin.h5, in its lineage" in verify(tessera, "three", *chain, status=1).stderr


@pytest.mark.parametrize(
    ("file", "group", "name", "value"),
    [
        ("to-two.h5", "/", "steps_before", 0),
        ("to-two.h5", "/", "start", 2),
        ("to-two.h5", "/", "weight_decay", 0.5),
        ("to-two.h5", "/", "epsilon", 1e-7),
        ("to-one.h5", "/", "clip", 2.0),
        ("one.pub.h5", "/state", "steps", 2),
        ("two.pub.h5", "/state", "beta2", 0.99),
        ("two.pub.h5", "/state", "lg_loss_scale", 1),
        ("three.pub.h5", "/base/commitments/0", "segment_cells", 1024),
    ],
)
def test_every_public_setting_is_bound(tessera, base_id, file, group, name, value):
    with h5py.File(tessera.directory / file, "r+") as opened:
        assert name in opened[group].attrs
        opened[group].attrs[name] = value
    verify(tessera, "three", *CHAIN, status=1)


def test_a_changed_base_or_state_is_refused_by_the_prover(tessera, base_id):
    with h5py.File(tessera.directory / "two.h5", "r+") as file:
        file["state/mean/head"][0, 0] += 1
    assert "--restart" in train(tessera, "two", "four", status=2).stderr
    assert train(tessera, "two", "four", "--restart").json["steps_before"] == 0
    with h5py.File(tessera.directory / "two.h5", "r+") as file:
        file["weights/frozen"][0, 0] += 1
    assert "is not the model that" in prove(tessera, "two", status=2).stderr


def test_public_files_share_the_base_and_hold_no_loss(tessera, base_id, contents):
    base, tuned = (contents(tessera.directory / f"{name}.pub.h5") for name in ("base", "three"))
    shared = {name for name in base if base[name] == tuned[name]}
    assert shared == {"graph", "base/commitments/0/root", "base/commitments/0/proof"}
    assert set(tuned) - set(base) == {"state/root"}
    assert set(contents(tessera.directory / "to-two.h5")) == {
        *("proof", "model_id", "new_model_id", "data/root", "data/graph")
    }
    assert tessera("info", "two.pub.h5", "--json").json["state"]["steps"] == 3
    assert tessera("info", "to-one.h5", "--json").json["optimizer"] == "adamw"


def test_a_tuned_model_can_name_its_base(tessera, base_id, contents):
    (tessera.directory / "apart").mkdir()
    train(tessera, "base", "thin", "--optimizer", "adamw", "--base", "refer")
    train(tessera, "thin", "thinner", "--base", "refer")
    assert "weights/frozen" not in contents(tessera.directory / "thinner.h5")
    for ending in (".h5", ".key.h5"):
        shutil.move(tessera.directory / f"thinner{ending}", tessera.directory / "apart")
    os.utime(tessera.directory / "base.h5", (1, 1))
    prove(tessera, "apart/thinner")
    write_model(tessera.directory / "base.h5", seed=9)
    refused = tessera("infer", "thin.h5", "--input", "x.npy", "-o", "y.h5", status=2)
    assert "base.h5 now holds other weights" in refused.stderr


def test_tuned_models_spend_the_budget_of_their_base(tessera):
    base_id = prepare(tessera, "--budget", 3)
    assert train(tessera, "base", "one", "--optimizer", "adamw").json["hides"] == dict.fromkeys(
        ["model", "new_model", "data", "base", "new_state"], True
    )
    tessera("commit", "base.h5", "--renew")  # which must not cost the tuned model its base
    assert prove(tessera, "one").json["proofs_left"] == 0
    assert tessera("info", "one.key.h5", "--json").json["proofs_made"] == 3
    assert "base.key.h5 has spent its budget" in prove(tessera, "one", status=2).stderr

    tessera("commit", "one.h5", "--renew")
    for name in tessera.directory.glob("base.key.h5*"):
        name.rename(f"{name}.gone")
    assert train(tessera, "one", "two").json["steps_before"] == 1
    prove(tessera, "two")
    chain = ["to-one.h5", "to-two.h5", "base.pub.h5", "one.pub.h5", "--expect", base_id]
    assert verify(tessera, "two", *chain).json["hiding"]
    for name in tessera.directory.glob("one.key.h5*"):
        name.rename(f"{name}.gone")
    assert "no longer at" in prove(tessera, "two", status=2).stderr


def test_each_of_several_proofs_gets_the_lineage(tessera, base_id):
    np.save(tessera.directory / "one.npy", np.ones((1, 3)))
    tessera("prove", "three.h5", "--input", "one.npy", "-o", "other.h5")
    words = ["other.h5", "--model", "three.pub.h5", "--expect", base_id, "--lineage", *CHAIN]
    alone = tessera("verify", *words, "--json").json
    assert alone["proved"].endswith("on 1 public sample")
    _, second = tessera("verify", "answer.h5", *words, "--json").json["proofs"]
    for key in ("lineage", "caveats", "security_bits"):
        assert second[key] == alone[key]


def test_an_overflow_keeps_the_steps_before_it(tessera, base_id, contents):
    targets = np.load(tessera.directory / "t.npy")
    targets[4] = 500
    np.save(tessera.directory / "t.npy", targets)
    options = ["--optimizer", "adamw", "--fork-cells", 256, "--checkpoint", "saved"]
    failed = train(tessera, "base", "long", *options, steps=5, status=2, ranks=3).stderr
    assert 'step 3, the gradient of weight "head": a value is past its width; add --clip' in failed
    assert "long.step2.h5; to go on, train that with --start 4" in failed
    assert not (tessera.directory / "long.h5").exists()
    assert not (tessera.directory / "saved").exists()

    train(tessera, "base", "short", "--optimizer", "adamw", steps=2)
    assert contents(tessera.directory / "long.step2.h5") == contents(tessera.directory / "short.h5")
    train(tessera, "long.step2", "rest", "--start", 4, "--clip", 1, steps=3)
    prove(tessera, "rest")
    chain = ["to-rest.h5", "long.step2.pub.h5", "to-long.step2.h5", "base.pub.h5"]
    assert verify(tessera, "rest", *chain, "--expect", base_id).json["lineage"]["steps"] == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--format", 1], "needs format 2"),
        (["--loss-scale", 3], "power of two"),
        (["--clip", 0], "above 0"),
        (["--optimizer", "sgd", "--momentum", 0.9], "needs the optimizer momentum"),
        (["--optimizer", "adamw", "--beta2", 1], "lie between"),
        (["--weight-decay", -1], "weight decay"),
    ],
)
def test_wrong_settings_are_refused(tessera, base_id, options, message):
    assert message in train(tessera, "base", "next", *options, status=2).stderr


def test_a_plan_counts_the_optimiser(tessera, base_id):
    words = ["plan", "base.h5", "--steps", 2, "--json", "--optimizer"]
    cells = [tessera(*words, name).json["cells"] for name in ("sgd", "momentum", "adamw")]
    assert cells[0] < cells[1] < cells[2]


def test_a_projection_counts_the_run_that_every_team_makes_first(tessera, base_id):
    """That run takes a tenth of the forks' time, however many ranks there are."""
    words = ["plan", "base.h5", "--steps", 64, "--segment-cells", 256, "--fork-cells", 256]
    plan = tessera(*words, "--ranks", 32, "--json").json
    assert plan["forks"] >= 32
    assert 2 < plan["projected"]["speedup"] < 11


@pytest.mark.slow
def test_a_stopped_run_resumes_on_other_ranks_with_the_same_bytes_and_losses(tessera, contents):
    prepare(tessera, "--budget", 4, "--seed", 1)
    words = [
        "train",
        "base.h5",
        *DATA,
        "--steps",
        2,
        "--lr",
        0.01,
        "--optimizer",
        "adamw",
        "--json",
    ]
    words += ["--clip", 1, "--seed", 2, "--segment-cells", 128, "--fork-cells", 64]
    words += ["--new-model", "next.h5", "-o", "steps.h5", "--checkpoint", "saved"]
    results = [tessera.directory / name for name in ("next.h5", "next.pub.h5", "steps.h5")]
    expected = [tessera(*words).json["losses"], *map(contents, results)]
    for path in (*results, tessera.directory / "next.key.h5"):
        path.unlink()

    with tessera.start(*words) as job:
        while job.poll() is None and not list(tessera.directory.glob("saved/*.h5")):
            time.sleep(0.002)
        job.send_signal(signal.SIGUSR1)
        assert job.wait() == 75
    resumed = tessera(*words, ranks=3)
    assert "resuming" in resumed.stderr
    assert [resumed.json["losses"], *map(contents, results)] == expected
    assert tessera("info", "base.key.h5", "--json").json["proofs_made"] == 2


@pytest.mark.slow
def test_a_language_model_learns_committed_lines(tessera):
    folder, calibration = hub_models.prepare(tessera.directory, "llama")
    tessera("import", folder, "--calibrate", calibration, "--lora", 2, "-o", "base.h5")
    base_id = tessera("commit", "base.h5", "--no-hiding", "--json").json["model_id"]
    for name, cut in [("lines", 2), ("recut", 1)]:
        line = {"prompt_tokens": [9, 4, 7, 8][:cut], "answer_tokens": [9, 4, 7, 8][cut:]}
        (tessera.directory / f"{name}.jsonl").write_text(json.dumps({"id": "a"} | line))
        tessera(
            "commit",
            "--data",
            f"{name}.jsonl",
            "--model",
            "base.h5",
            "--no-hiding",
            "-o",
            f"{name}.pub.h5",
        )
    words = ["train", "base.h5", "--input", "lines.jsonl", "--batch", 1, "--steps", 2, "--lr", 0.01]
    words += ["--optimizer", "adamw", "--new-model", "tuned.h5", "-o", "steps.h5", "--json"]
    assert "these lines" in tessera(*words, "--data", "recut.pub.h5", status=2).stderr
    first, second = tessera(*words, "--data", "lines.pub.h5").json["losses"]
    assert second < first

    words = ["verify", "steps.h5", "--model", "base.pub.h5", "--new-model", "tuned.pub.h5"]
    assert "lengths of the training" in tessera(*words, "--data", "lines.pub.h5").stdout
    tessera(*words, "--data", "recut.pub.h5", status=1)
    (tessera.directory / "asked.jsonl").write_text(
        '{"id": "a", "prompt_tokens": [9], "max_tokens": 2}'
    )
    tessera("prove", "tuned.h5", "--requests", "asked.jsonl", "-o", "answer.h5")
    verify(tessera, "tuned", "steps.h5", "base.pub.h5", "--expect", base_id)
    with h5py.File(tessera.directory / "steps.h5", "r+") as file:
        file["data/lines"][...] = [1, 3]
    tessera(*words, status=1)
