"""The frozen files are as they were written, cover the program, and can be made again."""

import hashlib
import json
import re
import shutil

import h5py
import numpy as np
import pytest
from both import both_accept
from cases import FROZEN

from tessera.second_verifier.backward import Backward
from tessera.second_verifier.files import Model
from tessera.second_verifier.signatures import SIGNATURES
from tessera.second_verifier.training import trained_nodes

MANIFESTS = {
    str(path.parent.relative_to(FROZEN)): json.loads(path.read_text())
    for path in sorted(FROZEN.glob("format-*/*/manifest.json"))
}
QUICK = {"format-1/gpt2-argmax", "format-1/mse", "format-1/operators", "format-2/requests"}
# Their backward passes together have every rule of tuning. One test verifies them all.
TUNINGS = [f"format-2/{name}" for name in ("momentum", "further-gradients", "lines")]


def for_each(cases):
    marked = [pytest.param(case, marks=() if case in QUICK else pytest.mark.slow) for case in cases]
    return pytest.mark.parametrize("case", marked)


def copy(case, names, directory):
    for name in names:
        shutil.copyfile(FROZEN / case / name, directory / name)
        (directory / name).chmod(0o600)


def copy_public_files(case, directory):
    words = MANIFESTS[case]["verify"].split()
    copy(case, [word for word in words if (FROZEN / case / word).is_file()], directory)
    return words


def attributes(path):
    """Those outside /run, in a form that is equal when their types and values are."""
    with h5py.File(path) as file:
        names = ["/"]
        file.visit(names.append)
        return {
            (name, key): (np.asarray(value).dtype, np.asarray(value).tolist())
            for name in names
            if name.split("/")[0] != "run"
            for key, value in file[name].attrs.items()
        }


def test_no_file_is_changed_missing_or_unlisted():
    lines = (FROZEN / "SHA256SUMS").read_text().splitlines()
    pinned = sorted((name, digest) for digest, name in map(str.split, lines))
    found = sorted(
        (str(path.relative_to(FROZEN)), hashlib.sha256(path.read_bytes()).hexdigest())
        for path in FROZEN.rglob("*")
        if path.is_file() and path not in (FROZEN / "SHA256SUMS", FROZEN / "README.md")
    )
    assert found == pinned


def proved_models(version, *commands):
    return [
        FROZEN / case / "net.pub.h5"
        for case, manifest in MANIFESTS.items()
        if case.startswith(f"format-{version}/") and manifest["commands"][-1].split()[0] in commands
    ]


def operator_definitions(tessera, version):
    """The fields of each operator that a format has, by name."""
    folder = tessera.root / "src" / "verifier" / "lowering"
    sources = "".join(path.read_text() for path in folder.rglob("*.c"))
    found = re.findall(r"const Operator (\w+)_operator = \{(.*?)\};", sources, re.DOTALL)
    return {
        name: fields
        for name, fields in found
        if all(int(first) <= version for first in re.findall(r"first_format = (\d+)", fields))
    }


@pytest.mark.parametrize("version", [1, 2])
def test_every_operator_is_in_a_proof(tessera, version):
    used = set()
    for path in proved_models(version, "prove", "train"):
        with h5py.File(path) as file:
            lines = file["graph"][...].tobytes().decode().splitlines()
        used |= {line.split()[0] for line in lines if line.strip()}
    assert used == set(operator_definitions(tessera, version))


def test_every_gradient_of_format_1_is_in_a_proof(tessera):
    """An operator has a rule for each of its operands."""
    operators = operator_definitions(tessera, 1)
    with_gradients = {name for name, fields in operators.items() if ".backward =" in fields}
    operands, passed_back = set(), set()
    for path in proved_models(1, "train"):
        graph = Model.read(path).graph
        [output] = graph.all("output")
        trained = trained_nodes(graph.nodes, output)
        for node in trained - {output}:
            operands |= {(node.operator, j) for j in range(len(node.operands))}
            passed_back |= {(node.operator, j) for j, x in enumerate(node.operands) if x in trained}
    assert {operator for operator, _ in passed_back} == with_gradients
    assert passed_back == operands


@pytest.mark.slow
def test_every_gradient_of_tuning_is_in_a_proof(tessera, monkeypatch):
    passed, shares = set(), Backward.shares

    def recording(backward, node, g):
        passed.add(node.operator)
        return shares(backward, node, g)

    monkeypatch.setattr(Backward, "shares", recording)
    for case in TUNINGS:
        assert both_accept(tessera, copy_public_files(case, tessera.directory)).bits == 128
    sources = {name for name, signature in SIGNATURES.items() if signature.operands == (0,)}
    assert set(SIGNATURES) - sources - passed == {"output", "less", "argmax"}


@for_each(case for case in MANIFESTS if case not in (*TUNINGS, "format-2/forks"))
def test_both_verifiers_accept(tessera, case):
    assert both_accept(tessera, copy_public_files(case, tessera.directory)).bits == 128


@for_each(case for case, manifest in MANIFESTS.items() if "--seed" in manifest["commands"][-1])
def test_the_same_seeds_give_the_same_bytes(tessera, contents, backend, case):
    manifest, frozen = MANIFESTS[case], FROZEN / case
    copy(case, manifest["sources"], tessera.directory)
    for command in manifest["commands"]:
        version = ["--format", case.split("/")[0][-1]] * ("--format" not in command)
        tessera(*command.split(), *version, backend=backend)
    made = {path.name for path in frozen.glob("*.h5")} - set(manifest["sources"])
    assert "proof.h5" in made
    for name in sorted(made):
        assert contents(tessera.directory / name) == contents(frozen / name), name
        assert attributes(tessera.directory / name) == attributes(frozen / name), name


def results(datasets):
    """The outputs, weights or answers. The rest of a private request depends on a fresh nonce."""
    if "requests" in datasets:
        return [json.loads(line)["answer_tokens"] for line in datasets["requests"][2].splitlines()]
    return {name: x for name, x in datasets.items() if name.startswith(("outputs/", "weights/"))}


@for_each(MANIFESTS)
def test_the_frozen_keys_still_prove(tessera, contents, case):
    """With fresh randomness, which changes neither the outputs nor the trained weights."""
    manifest, frozen = MANIFESTS[case], FROZEN / case
    made = ("proof.", "new.")
    copy(case, [p.name for p in frozen.iterdir() if not p.name.startswith(made)], tessera.directory)
    command = re.sub(r" --seed \d+", "", manifest["commands"][-1]).split()
    tessera(*command)
    tessera("verify", *manifest["verify"].split())
    trains = command[0] == "train"
    new, old = (
        results(contents(folder / ("new.h5" if trains else "proof.h5")))
        for folder in (tessera.directory, frozen)
    )
    assert old and new == old


def test_ranges_are_checked_in_runs(tessera):
    """The model has one weight, so only its runs can cut its range proof."""
    verdict = both_accept(tessera, copy_public_files("format-1/runs", tessera.directory))
    [weight_ranges] = verdict.editions
    assert weight_ranges.segments > 1 and verdict.proof.segments > 1


@pytest.mark.slow
def test_a_boundary_has_several_users(tessera):
    verdict = both_accept(tessera, copy_public_files("format-2/forks", tessera.directory))
    assert verdict.proof.forks == 4
    assert any(each.openings > 2 for each in verdict.proof.circuit.commitments[1:])
