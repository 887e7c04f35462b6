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

from tessera.second_verifier.files import Model
from tessera.second_verifier.training import trained_nodes

MANIFESTS = {
    path.parent.name: json.loads(path.read_text())
    for path in sorted(FROZEN.glob("format-1/*/manifest.json"))
}
QUICK = {"gpt2-argmax", "mse", "operators"}


def for_each(cases):
    marked = [pytest.param(case, marks=() if case in QUICK else pytest.mark.slow) for case in cases]
    return pytest.mark.parametrize("case", marked)


def copy(case, names, directory):
    for name in names:
        shutil.copyfile(FROZEN / "format-1" / case / name, directory / name)
        (directory / name).chmod(0o600)


def copy_public_files(case, directory):
    words = MANIFESTS[case]["verify"].split()
    copy(case, [word for word in words if not word.startswith("--")], directory)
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


def proved_graphs(*commands):
    return [
        Model.read(FROZEN / "format-1" / case / "net.pub.h5").graph
        for case, manifest in MANIFESTS.items()
        if manifest["commands"][-1].split()[0] in commands
    ]


def operator_definitions(tessera):
    """The fields of each operator that a released format has, by name."""
    folder = tessera.root / "src" / "verifier" / "lowering"
    sources = "".join(path.read_text() for path in folder.rglob("*.c"))
    found = re.findall(r"const Operator (\w+)_operator = \{(.*?)\};", sources, re.DOTALL)
    return {name: fields for name, fields in found if ".first_format" not in fields}


def test_every_released_operator_is_in_a_proof(tessera):
    used = {node.operator for graph in proved_graphs("prove", "train") for node in graph.nodes}
    assert used == set(operator_definitions(tessera))


def test_every_gradient_is_in_a_proof(tessera):
    """An operator has a rule for each of its operands."""
    operators = operator_definitions(tessera)
    with_gradients = {name for name, fields in operators.items() if ".backward =" in fields}
    operands, passed_back = set(), set()
    for graph in proved_graphs("train"):
        [output] = graph.all("output")
        trained = trained_nodes(graph.nodes, output)
        for node in trained - {output}:
            operands |= {(node.operator, j) for j in range(len(node.operands))}
            passed_back |= {(node.operator, j) for j, x in enumerate(node.operands) if x in trained}
    assert {operator for operator, _ in passed_back} == with_gradients
    assert passed_back == operands


@for_each(MANIFESTS)
def test_both_verifiers_accept(tessera, case):
    assert both_accept(tessera, copy_public_files(case, tessera.directory)).bits == 128


@for_each(case for case, manifest in MANIFESTS.items() if "--seed" in manifest["commands"][-1])
def test_the_same_seeds_give_the_same_bytes(tessera, contents, backend, case):
    manifest, frozen = MANIFESTS[case], FROZEN / "format-1" / case
    copy(case, manifest["sources"], tessera.directory)
    for command in manifest["commands"]:
        tessera(*command.split(), "--format", 1, backend=backend)
    made = {path.name for path in frozen.glob("*.h5")} - set(manifest["sources"])
    assert "proof.h5" in made
    for name in sorted(made):
        assert contents(tessera.directory / name) == contents(frozen / name), name
        assert attributes(tessera.directory / name) == attributes(frozen / name), name


@for_each(MANIFESTS)
def test_the_frozen_keys_still_prove(tessera, contents, case):
    """With fresh randomness, which changes neither the outputs nor the trained weights."""
    manifest, frozen = MANIFESTS[case], FROZEN / "format-1" / case
    made = ("proof.", "new.")
    copy(case, [p.name for p in frozen.iterdir() if not p.name.startswith(made)], tessera.directory)
    command = re.sub(r" --seed \d+", "", manifest["commands"][-1]).split()
    tessera(*command)
    tessera("verify", *manifest["verify"].split())
    file, group = ("new.h5", "weights/") if command[0] == "train" else ("proof.h5", "outputs/")
    new, old = (
        {name: values for name, values in contents(folder / file).items() if name.startswith(group)}
        for folder in (tessera.directory, frozen)
    )
    assert old and new == old


def test_ranges_are_checked_in_runs(tessera):
    """The model has one weight, so only its runs can cut its range proof."""
    verdict = both_accept(tessera, copy_public_files("runs", tessera.directory))
    [weight_ranges] = verdict.editions
    assert weight_ranges.segments > 1 and verdict.proof.segments > 1
