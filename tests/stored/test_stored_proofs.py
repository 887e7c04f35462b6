"""Proofs that an earlier build made are accepted by both verifiers."""

import ast
import json
import shutil
import subprocess
import sys

import h5py
import pytest
from both import REJECTED, UNUSABLE, both_accept, both_refuse, copy_case
from cases import CASES, STORED
from second_verifier.files import Model


@pytest.mark.parametrize("case", CASES)
def test_both_accept(tessera, case):
    verdict = both_accept(tessera, copy_case(case, tessera.directory))
    assert verdict.bits == 128
    assert verdict.claim.hiding == (case != "no-hiding")
    assert (verdict.proof.segments > 1) == (case == "segments")


def test_an_old_id_is_followed_through_the_renewal(tessera):
    words = copy_case("renewed", tessera.directory)
    old, new = (each.id.hex() for each in Model.read(STORED / "classifier.pub.h5").generations)
    assert len(both_accept(tessera, [*words, "--expect", new]).generations) == 1
    assert len(both_accept(tessera, [*words, "--expect", old]).generations) == 2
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
        words = ["-m", "tests.second_verifier", STORED / "no-hiding.h5", "--model", STORED / model]
        return subprocess.run([sys.executable, *words], cwd=tessera.root, capture_output=True)

    assert json.loads(run("open.pub.h5").stdout)["verified"]
    assert run("classifier.pub.h5").returncode == REJECTED
    assert run("classifier.h5").returncode == UNUSABLE


def test_the_second_verifier_imports_nothing_of_the_first(tessera):
    imported = set()
    for path in (tessera.root / "tests" / "second_verifier").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.level != 1:
                imported.add(node.module or "..")
    packages = {name.split(".")[0] for name in imported}
    assert packages - sys.stdlib_module_names == {"h5py", "numpy"}
    assert not packages & {"ctypes", "subprocess"}
