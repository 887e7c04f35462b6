"""Proofs that an earlier build made are accepted by both verifiers."""

import ast
import json
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
from both import REJECTED, UNUSABLE, both_accept, both_refuse, copy_case
from cases import CASES, STORED

from tessera.second_verifier.files import Model


@pytest.mark.parametrize("case", CASES)
def test_both_accept(tessera, case):
    verdict = both_accept(tessera, copy_case(case, tessera))
    assert verdict.bits == 128
    assert verdict.claim.hiding == (case != "no-hiding")
    assert (verdict.proof.segments > 1) == (case == "segments")


def test_an_old_id_is_followed_through_the_renewal(tessera):
    words = copy_case("renewed", tessera)
    old, new = (each.id.hex() for each in Model.read(STORED / "classifier.pub.h5").editions)
    assert len(both_accept(tessera, [*words, "--expect", new]).editions) == 2
    assert len(both_accept(tessera, [*words, "--expect", old]).editions) == 2
    both_refuse(tessera, [*words, "--expect", old[::-1]], REJECTED)


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("inference.h5 --model classifier.pub.h5 --min-bits 129", REJECTED),
        ("inference.h5 --model open.pub.h5", REJECTED),
        ("inference.h5 --model classifier.pub.h5 --data data.pub.h5", REJECTED),
        ("inference.h5 --model classifier.pub.h5 --new-model trained.pub.h5", UNUSABLE),
        ("inference.h5 --model classifier.h5", UNUSABLE),
        ("inference.h5 --model missing.h5", UNUSABLE),
        ("segments.h5 --model classifier.pub.h5 --data data.pub.h5", REJECTED),
        ("segments.h5 --model classifier.pub.h5 --input features.h5", UNUSABLE),
        ("training.h5 --model perceptron.pub.h5", UNUSABLE),
        ("training.h5 --model perceptron.pub.h5 --new-model perceptron.pub.h5", REJECTED),
        ("training.h5 --model trained.pub.h5 --new-model perceptron.pub.h5", REJECTED),
        ("training.h5 --model perceptron.pub.h5 --new-model open.pub.h5", REJECTED),
    ],
)
def test_both_refuse_other_demands(tessera, arguments, status):
    words = [str(STORED / word) if word.endswith(".h5") else word for word in arguments.split()]
    both_refuse(tessera, words, status)


@pytest.mark.parametrize("name", ["table", "weight"])
def test_both_reject_tokens_from_a_model_that_is_not_causal(tessera, name):
    forged = tessera.root / "tests" / "forged"
    assert {path.name.split(".")[0] for path in forged.glob("*.h5")} == {"table", "weight"}
    words = [str(forged / f"{name}.h5"), "--model", str(forged / f"{name}.pub.h5")]
    assert "not causal" in both_refuse(tessera, words, REJECTED)


def test_both_can_require_the_trained_model(tessera):
    words = copy_case("training", tessera)
    old, new = (
        Model.read(STORED / f"{name}.pub.h5").editions[0].id.hex()
        for name in ("perceptron", "trained")
    )
    both_accept(tessera, [*words, "--expect-new", new])
    both_refuse(tessera, [*words, "--expect-new", old], REJECTED)
    both_refuse(tessera, [*words, "--outputs", str(STORED / "inference.h5")], UNUSABLE)
    both_refuse(tessera, [*copy_case("no-hiding", tessera), "--expect-new", new], UNUSABLE)


def test_both_can_require_the_outputs(tessera):
    words = [*copy_case("no-hiding", tessera), "--outputs"]
    both_accept(tessera, [*words, "no-hiding.h5"])
    with h5py.File(STORED / "no-hiding.h5") as file:
        outputs = {name: dataset[...] for name, dataset in file["outputs"].items()}

    def given(logits):
        with h5py.File(tessera.directory / "y.h5", "w") as file:
            file.update(outputs | {"logits": logits})
        return [*words, "y.h5"]

    logits = outputs["logits"]
    both_accept(tessera, given(logits.astype(np.float32)))
    both_refuse(tessera, given(np.nextafter(logits, np.inf)), REJECTED)
    both_refuse(tessera, given(np.concatenate([logits, logits])), REJECTED)


def test_the_stored_key_still_proves(tessera):
    for name in ("classifier.h5", "classifier.key.h5", "classifier.pub.h5", "features.h5"):
        shutil.copyfile(STORED / name, tessera.directory / name)
    (tessera.directory / "classifier.key.h5").chmod(0o600)
    tessera("prove", "classifier.h5", "--input", "features.h5", "-o", "new.h5", "--seed", 99)
    both_accept(tessera, ["new.h5", "--model", "classifier.pub.h5", "--input", "features.h5"])
    with h5py.File(tessera.directory / "new.h5") as new, h5py.File(STORED / "inference.h5") as old:
        assert (new["outputs/logits"][...] == old["outputs/logits"][...]).all()


def test_the_second_verifier_is_a_program(tessera):
    def run(model):
        words = [
            "-m",
            "tessera.second_verifier",
            STORED / "no-hiding.h5",
            "--model",
            STORED / model,
        ]
        package = tessera.root / "analysis"
        return subprocess.run([sys.executable, *words], cwd=package, capture_output=True)

    assert json.loads(run("open.pub.h5").stdout)["verified"]
    assert run("classifier.pub.h5").returncode == REJECTED
    assert run("classifier.h5").returncode == UNUSABLE


def test_the_second_verifier_imports_nothing_of_the_first(tessera):
    imported = set()
    for path in (tessera.root / "analysis" / "tessera" / "second_verifier").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.level != 1:
                imported.add(node.module or "..")
    packages = {name.split(".")[0] for name in imported}
    assert packages - sys.stdlib_module_names == {"h5py", "numpy"}
    assert not packages & {"ctypes", "subprocess"}
