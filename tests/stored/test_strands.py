"""Both verifiers cut an inference into the same strands, and close a single fork alike."""

import random

import corruptions
import h5py
import numpy as np
import pytest
from both import REJECTED, UNUSABLE, both_accept, both_refuse, copy_case, refuse_each
from graphs import PERCEPTRON, SOFTMAX, Graph
from proving import PROVE, VERIFY, commit, prove_tokens, slow

from token_models import token_model

NO_ADVICE = Graph(
    """
    input x shape=3 scale=2 bits=5
    weight w shape=2,3 scale=2 bits=5
    linear z x w
    output y z
    """
)
NO_WEIGHTS = Graph("input x shape=3 scale=2 bits=5\nadd z x x\noutput y z")


def marked_tables(verdict, rows):
    """The public tensors of that many rows, less the constant from which they are made."""
    return sum(each.shape == (rows,) for each in verdict.proof.circuit.publics) - 1


@pytest.mark.parametrize(
    ("commit_options", "options"), [("--no-hiding", ""), slow("--budget 1", "--private-input")]
)
def test_each_strand_of_batches_makes_its_own_table(tessera, commit_options, options):
    commit(tessera, SOFTMAX, 7, commit_options)
    tessera(*PROVE.split(), "--segment-cells", 100, "--fork-cells", 15, *options.split())
    verdict = both_accept(tessera, VERIFY)
    assert verdict.claim.batch < 7 and 2 <= marked_tables(verdict, 8) < 7


@pytest.mark.parametrize("options", ["", slow("--generate 2 --private-input")])
def test_each_strand_of_token_samples_makes_its_own_table(tessera, options):
    model = token_model(layers=1, heads=2, groups=1, width=4, most=8)
    prove_tokens(tessera, model, (3, 3), f"--fork-cells 300 {options}")
    assert marked_tables(both_accept(tessera, VERIFY), 90) == 2


@pytest.mark.parametrize("options", ["--no-hiding", "--budget 2"])
@pytest.mark.parametrize("graph", [NO_ADVICE, NO_WEIGHTS], ids=["weights", "none"])
def test_a_model_without_advice(tessera, graph, options):
    """Its forks have no cells, so only the strands divide it."""
    commit(tessera, graph, 3, f"{options} --force")
    for sizes, forks in (("", 1), ("--segment-cells 1 --fork-cells 1", 3)):
        tessera(*PROVE.split(), "--force", *sizes.split())
        proof = both_accept(tessera, VERIFY).proof
        assert proof.forks == forks and not proof.circuit.advice

    def swap_samples(file):
        corruptions.replace(file, "outputs/y", lambda y: y[::-1])

    refuse_each(tessera, VERIFY, "proof.h5", {"swapped": swap_samples}, REJECTED)


@pytest.mark.parametrize("options", ["--no-hiding", slow("--budget 1")])
def test_a_single_fork_has_a_single_opening(tessera, options):
    commit(tessera, PERCEPTRON, 2, options)
    tessera(*PROVE.split())
    proof = both_accept(tessera, VERIFY).proof
    assert proof.forks == [part for part, _ in proof.parts].count("final table") == 1
    edits = corruptions.of_proof_bytes("proof", proof.parts, random.Random(0))
    edits = {part: edit for part, edit in edits.items() if "advice" in part}
    refuse_each(tessera, VERIFY, "proof.h5", edits, REJECTED)


def test_an_operator_of_format_2_is_refused_in_format_1(tessera):
    words = copy_case("generation", tessera)

    def make_format_1(file, holder):
        del file[holder].attrs["proof_format"]
        file.attrs.pop("fork_cells", None)

    edits = {"proof": lambda file: make_format_1(file, "/")}
    [reason] = refuse_each(tessera, words, "proof.h5", edits, REJECTED)
    assert "tokens needs format 2" in reason
    with h5py.File(tessera.directory / "net.pub.h5", "r+") as file:
        make_format_1(file, "commitments/0")
        file.attrs["format_version"] = np.int64(1)
    assert "tokens needs version 2" in both_refuse(tessera, words, UNUSABLE)
