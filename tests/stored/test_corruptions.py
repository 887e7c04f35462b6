"""Both verifiers refuse every corruption of a proof, with the same exit status."""

import random
from functools import partial

import corruptions
import h5py
import numpy as np
import pytest
from both import REJECTED, both_accept, both_refuse, copy_case, refuse_each
from cases import CASES
from fresh_cases import folder_of
from graphs import PERCEPTRON

from small_models import unchecked
from tessera.second_verifier.files import Model


def for_cases(quick, slow):
    """Every frozen case, and the fresh ones that are named."""
    others = [case for case in (*CASES, *slow) if case not in quick]
    return pytest.mark.parametrize(
        "case", [*quick, *(pytest.param(case, marks=pytest.mark.slow) for case in others)]
    )


@for_cases(quick=["inference", "no-hiding", "open"], slow=["generation"])
def test_every_part_of_the_proof(tessera, case):
    words = copy_case(case, tessera)
    parts = both_accept(tessera, words).proof.parts
    edits = corruptions.of_proof_bytes("proof", parts, random.Random(0))
    refuse_each(tessera, words, words[0], edits, REJECTED)


def test_the_division_into_forks(tessera):
    words = copy_case("open", tessera)
    verdict = both_accept(tessera, words)
    edits = corruptions.of_forks(verdict.proof.parts)
    for cells in (verdict.claim.fork_cells + 1, 0, 2**33, 2**33 + 1, None):
        edits[cells] = partial(
            corruptions.set_attribute, holder="/", name="fork_cells", value=cells
        )
    refuse_each(tessera, words, words[0], edits, REJECTED)


def test_a_proof_of_format_1_has_no_fork_cells(tessera):
    words = copy_case("no-hiding", tessera)
    edits = {"added": lambda file: file.attrs.create("fork_cells", 2**20)}
    refuse_each(tessera, words, words[0], edits)


@for_cases(quick=["inference"], slow=["generation", "prompts"])
def test_everything_around_the_proof(tessera, case):
    words, rng = copy_case(case, tessera), random.Random(0)
    for name in (word for word in words if word.endswith(".h5") and word != "features.h5"):
        original = folder_of(tessera, case) / name
        with h5py.File(original) as file:
            edits = corruptions.of_datasets(file, rng) | corruptions.of_attributes(file)
            edits |= corruptions.of_storage(file, str(original))
            if "graph" in file:
                edits |= corruptions.of_graph(file, rng)
        if case == "inference":
            # The proof is older than edition 1, and holds as well without it.
            edits.pop("commitments/1: removed", None)
        refuse_each(tessera, words, name, edits)


@pytest.mark.parametrize("case", ["no-hiding", "transformer", "open", "generation"])
def test_changed_inputs_and_outputs_are_rejected(tessera, case):
    words = copy_case(case, tessera)
    with h5py.File(tessera.directory / words[0]) as file:
        edits = corruptions.of_datasets(file, random.Random(0))
    edits = {name: edit for name, edit in edits.items() if name.startswith(("inputs", "outputs"))}
    edits["an extra output"] = lambda file: file.create_dataset("outputs/extra", data=[1.0])
    edits["an extra input"] = lambda file: file.create_dataset("inputs/extra", data=[1.0])
    refuse_each(tessera, words, words[0], edits, REJECTED)


def test_minus_zero_is_not_zero(tessera):
    rng, words = np.random.default_rng(0), ["proof.h5", "--model", "net.pub.h5"]
    PERCEPTRON.write(tessera.directory / "net.h5", rng)
    np.save(tessera.directory / "x.npy", np.zeros((1, 4)))
    tessera("commit", "net.h5", "--no-hiding")
    tessera("prove", "net.h5", "--input", "x.npy", "-o", "proof.h5")
    both_accept(tessera, [*words, "--input", "x.npy"])
    edits = {"-0": lambda file: corruptions.replace(file, "inputs/x", np.negative)}
    refuse_each(tessera, words, "proof.h5", edits, REJECTED)


def test_other_samples_than_the_auditors_are_rejected(tessera):
    words = copy_case("inference", tessera)
    changes = {"fewer": lambda x: x[:-1], "reordered": lambda x: x[::-1], "halved": lambda x: x / 2}
    changes |= {"narrower": lambda x: x[:, 1:], "not numbers": lambda x: x * np.nan}
    edits = {
        label: lambda file, change=change: corruptions.replace(file, "x", change)
        for label, change in changes.items()
    }
    refuse_each(tessera, words, "features.h5", edits, REJECTED)


@pytest.mark.slow
def test_every_part_of_a_renewal_proof(tessera):
    """The proof is of edition 0, whose id does not cover the renewal."""
    words = copy_case("inference", tessera)
    parts = both_accept(tessera, words).editions[1].parts
    edits = corruptions.of_proof_bytes("commitments/1/proof", parts, random.Random(0))
    reasons = refuse_each(tessera, words, "classifier.pub.h5", edits, REJECTED)
    assert all("the renewal proof" in reason for reason in reasons)


@pytest.mark.parametrize("part", ["lookup round", "a named commitment leaf", "final round"])
def test_a_wrong_range_proof_under_the_right_id(tessera, part):
    """The owner spoils the range proof first, and then proves under the id that results."""
    directory, rng = tessera.directory, np.random.default_rng(0)
    PERCEPTRON.write(directory / "net.h5", rng)
    PERCEPTRON.write_samples(directory / "x.h5", 1, rng)
    prove = ["prove", "net.h5", "--input", "x.h5", "-o", "proof.h5"]
    words = ["proof.h5", "--model", "net.pub.h5"]
    tessera("commit", "net.h5", "--no-hiding")
    tessera(*prove)
    [accepted] = both_accept(tessera, words).editions

    edits = corruptions.of_proof_bytes("commitments/0/proof", accepted.parts, random.Random(0))
    with h5py.File(directory / "net.pub.h5", "r+") as file:
        edits[part](file)
    [edition] = Model.read(directory / "net.pub.h5").editions
    with unchecked(directory / "net.key.h5") as file:
        file["id"][...] = np.frombuffer(edition.id, np.uint8)
    tessera(*prove)
    assert "the range proof" in both_refuse(tessera, words, REJECTED)


@pytest.mark.parametrize("case", ["no-hiding", "open"])
def test_another_way_of_saving_changes_nothing(tessera, case):
    words = copy_case(case, tessera)
    for name in (words[0], words[2]):
        with h5py.File(tessera.directory / name, "r+") as file:
            del file["run"]
            for path, item in corruptions.objects(file).items():
                if isinstance(item, h5py.Dataset):
                    values = item[...]
                    del file[path]
                    file.create_dataset(path, data=values, compression="gzip", shuffle=True)
    both_accept(tessera, words)
