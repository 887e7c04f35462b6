"""The second verifier accepts what this build proves, so the lowering is as the documents say."""

from functools import partial

import h5py
import numpy as np
import pytest
from both import REJECTED, both_accept, both_refuse, refuse_each
from corruptions import changed_at, replace
from graphs import (
    EVERY_GRADIENT,
    EVERY_OPERATOR,
    ORDINALS,
    PERCEPTRON,
    SIZE_ONE,
    TRANSFORMER,
    Graph,
)
from proving import PROVE, TRAIN, VERIFY, VERIFY_TRAINING, commit, prove_tokens, slow
from random_graphs import random_graph

from integer_model import Model
from tessera.second_verifier.circuit import Cells
from tessera.second_verifier.dialogue import low_variables
from tessera.second_verifier.lowering import column_pieces
from tessera.second_verifier.signatures import SIGNATURES
from tessera.second_verifier.tokens import Schedule
from token_models import token_model


def test_the_graph_uses_every_documented_operator(tessera):
    text = (tessera.root / "docs" / "spec" / "operators.md").read_text().split("## Layers made")[0]
    lines = [row.split("|")[1] for row in text.splitlines() if row.startswith("| `")]
    documented = {form.split()[0] for line in lines for form in line.split("`")[1::2]}
    text = f"{EVERY_OPERATOR.text}\n{ORDINALS.text}\n{token_model().text}"
    used = {line.split()[0] for line in text.splitlines() if line.strip()}
    assert used == documented == set(SIGNATURES)


@pytest.mark.parametrize(
    ("samples", "commit_options", "options"),
    [
        (2, "", ""),
        slow(2, "--format 1", "--format 1"),
        slow(1, "--no-hiding", ""),
        slow(3, "--budget 1", "--private-input"),
        slow(3, "--segment-cells 9", "--segment-cells 2000 --fork-cells 1500"),
    ],
)
def test_every_operator(tessera, samples, commit_options, options):
    commit(tessera, EVERY_OPERATOR, samples, commit_options)
    tessera(*PROVE.split(), *options.split())
    both_accept(tessera, VERIFY)
    with h5py.File(tessera.directory / "proof.h5", "r+") as file:
        file["outputs/best"][0, 0, 0] ^= 1
    both_refuse(tessera, VERIFY, REJECTED)


@pytest.mark.parametrize(
    "options",
    [
        "--batch 2 --steps 1",
        slow("--batch 2 --steps 1 --format 1"),
        slow("--batch 1 --steps 2 --loss cross-entropy"),
        slow("--batch 4 --steps 2 --segment-cells 20000 --fork-cells 20000"),
    ],
)
def test_every_gradient(tessera, options):
    commit(
        tessera,
        EVERY_GRADIENT,
        3,
        "--budget 1" + " --format 1" * ("format" in options),
        target=(3,),
    )
    np.save(tessera.directory / "y.npy", [2, 0, 1])
    tessera(*TRAIN.split(), *options.split())
    both_accept(tessera, VERIFY_TRAINING)


@pytest.mark.parametrize("options", ["", slow("--private-input")])
@pytest.mark.parametrize(
    "ending",
    [
        "output logits z",
        pytest.param(
            "argmax best z axis=1\nreshape row best shape=3\noutput next row integer=1",
            marks=pytest.mark.slow,
        ),
    ],
    ids=["logits", "tokens"],
)
def test_generation(tessera, ending, options):
    text = TRANSFORMER.text.replace("output logits z", ending)
    commit(tessera, Graph(text, TRANSFORMER.constants), 1)
    np.save(tessera.directory / "prompt.npy", [[5, 1], [2, 7]])
    command = PROVE.replace("x.h5", "prompt.npy")
    tessera(*command.split(), "--generate", 2, *options.split())
    assert both_accept(tessera, VERIFY).claim.generated == 2
    with h5py.File(tessera.directory / "proof.h5", "r+") as file:
        file["outputs/tokens"][1, 1] ^= 1
    both_refuse(tessera, VERIFY, REJECTED)


def test_an_input_of_ordinals(tessera):
    commit(tessera, ORDINALS, 1)
    samples = np.array([[0.1, -1e-50, -3e38], [1e-45, 1 + 2**-24, -2.5]])
    np.save(tessera.directory / "x.npy", samples)
    tessera(*PROVE.replace("x.h5", "x.npy").split())
    both_accept(tessera, [*VERIFY, "--input", "x.npy"])
    for other in (samples * (1 + 2**-22), samples * 2):
        np.save(tessera.directory / "x.npy", other)
        both_refuse(tessera, [*VERIFY, "--input", "x.npy"], REJECTED)
    edits = {
        x: partial(replace, name="inputs/x", change=changed_at(i, lambda _, x=x: x))
        for i, x in [(0, 0.1), (0, 0.125), (1, -0.0), (1, 1e-50), (2, -np.inf), (2, np.nan)]
    }
    refuse_each(tessera, VERIFY, "proof.h5", edits, REJECTED)


@pytest.mark.slow
def test_inference_on_labelled_data_in_batches_and_forks(tessera):
    commit(tessera, PERCEPTRON, 3, target=(2,))
    data = ["--labels", "y.npy"]
    tessera("commit", "--model", "net.h5", "--data", "x.h5", *data, "-o", "data.pub.h5")
    sizes = ["--segment-cells", 40, "--fork-cells", 20]
    tessera(*PROVE.split(), *data, "--data", "data.pub.h5", *sizes)
    verdict = both_accept(tessera, [*VERIFY, "--data", "data.pub.h5"])
    assert verdict.claim.labelled and verdict.claim.batch < verdict.claim.samples
    assert verdict.proof.forks >= 2


@pytest.mark.slow
@pytest.mark.parametrize("samples", [1, 2])
def test_axes_of_size_one(tessera, samples):
    commit(tessera, SIZE_ONE, samples)
    tessera(*PROVE.split())
    both_accept(tessera, VERIFY)


@pytest.mark.slow
def test_training_between_renewals_all_in_forks(tessera):
    """A step has no edges, so it is the fallback that divides it."""
    commit(tessera, PERCEPTRON, 3, "--budget 1 --segment-cells 3", target=(2,))
    tessera("commit", "net.h5", "--renew", "--budget", 1, "--segment-cells", 3)
    tessera(*TRAIN.split(), "--batch", 2, "--steps", 2, "--segment-cells", 40, "--fork-cells", 60)
    tessera("commit", "new.h5", "--renew", "--budget", 1)
    verdict = both_accept(tessera, VERIFY_TRAINING)
    editions = verdict.editions
    assert len(editions) == 4 and [edition.forks for edition in editions[:2]] == [2, 2]
    assert [fork.fresh for fork in verdict.proof.circuit.forks] == [True, False, True]


def odd_widths(bits):
    return Graph(
        f"""
        input x shape=72 scale=5 bits=6
        weight w1 shape=83,72 scale=12 bits={bits} trainable=1
        weight w2 shape=50,83 scale=12 bits=10 trainable=1
        weight w3 shape=2,50 scale=12 bits=10
        linear z1 x w1
        relu a1 z1 scale=4 bits=15
        linear z2 a1 w2
        rescale a2 z2 scale=4 bits=15
        linear z3 a2 w3
        output y z3 gradient_scale=6 gradient_bits=20 update_shift=8
        """
    )


@pytest.mark.parametrize("bits", [slow(10), 17])
def test_split_matrices(tessera, bits):
    commit(tessera, odd_widths(bits), 2)
    tessera(*PROVE.split())
    verdict = both_accept(tessera, VERIFY)
    pieces = [column_pieces(w, verdict.claim.format) for w in verdict.graph.all("weight")]
    assert pieces == [[64, 8], [64, 16, 3], []]
    assert low_variables(verdict.proof.circuit.named[0]) > 0


@pytest.mark.parametrize("renewed", [False, slow(True)])
def test_a_model_of_format_1_trains_in_format_2(tessera, renewed):
    """Its matrices lie whole in its first commitment, and split in the later ones."""
    commit(tessera, odd_widths(17), 2, "--budget 2 --format 1", target=(2,))
    if renewed:
        tessera(*PROVE.split())
        tessera("commit", "net.h5", "--renew", "--budget", 1)
        verdict = both_accept(tessera, VERIFY)
        assert (verdict.claim.format.version, verdict.claim.model.format.version) == (2, 1)
    tessera(*TRAIN.split(), "--batch", 1, "--steps", 2)
    claim = both_accept(tessera, VERIFY_TRAINING).claim
    assert [root.format.version for root in claim.roots] == [1 + renewed, 2, 2]


@pytest.mark.slow
def test_wide_digits(tessera):
    graph = Graph(
        """
        input x shape=256,1 scale=9 bits=18
        weight w shape=1,512 scale=9 bits=18
        mul p x w
        rescale r p scale=1 bits=34
        relu a r scale=1 bits=35
        sum y a axes=0,1
        output y y
        """
    )
    commit(tessera, graph, 1)
    tessera(*PROVE.split())
    [segment] = both_accept(tessera, VERIFY).proof.circuit.segments
    keys = [lookup.key for lookup in segment.lookups if lookup.table is segment.tables[17]]
    assert {isinstance(key, Cells) for key in keys} == {True, False}


@pytest.mark.parametrize(
    ("shape", "prompts", "options"),
    [
        ({}, (2, 5), ""),
        ({"layers": 1}, (2, 3), "--generate 3 --private-input"),
        slow({"layers": 1, "groups": 4}, (2, 1), "--generate 1"),
        slow(
            {"layers": 1, "groups": 1, "vocabulary": 2**15 + 1, "width": 2},
            (1, 2),
            "--generate 2 --private-input",
        ),
        slow({"layers": 1, "heads": 1, "groups": 1, "head": 1}, (1, 4), "--private-input"),
        slow({"layers": 1, "head": 1, "key_bits": 18}, (2, 1), "--data data.pub.h5"),
        slow(
            {"layers": 1, "width": 72, "vocabulary": 60}, (1, 2), "--generate 4 --data data.pub.h5"
        ),
        slow({"layers": 0}, (1, 40), ""),
    ],
)
def test_tokens(tessera, shape, prompts, options):
    prove_tokens(tessera, token_model(**shape), prompts, options)
    both_accept(tessera, VERIFY + ["--data", "data.pub.h5"] * ("--data" in options))


def test_sheets_in_forks_that_share_a_boundary(tessera):
    """A layer's keys go to later sheets, past forks of the other layer that do not use them."""
    model = token_model(layers=2, most=60)
    prove_tokens(tessera, model, (1, 33), "--segment-cells 3000 --fork-cells 4000", "--budget 1")
    verdict = both_accept(tessera, VERIFY)
    assert len(list(Schedule(verdict.graph, verdict.claim).sheets())) >= 3
    forks = verdict.proof.circuit.forks
    used = [{x.commitment for each in fork.segments for x in each.used()} for fork in forks]
    users = {
        boundary: sum(boundary in found for found in used)
        for boundary in verdict.proof.circuit.commitments[1:]
    }
    assert any(3 <= count < boundary.openings for boundary, count in users.items())


@pytest.mark.slow
def test_pieces_of_a_wide_head(tessera):
    model = token_model(layers=1, heads=2, vocabulary=40, most=100)
    prove_tokens(tessera, model, (1, 41), "--generate 60 --segment-cells 13000")
    verdict = both_accept(tessera, VERIFY)
    schedule = Schedule(verdict.graph, verdict.claim)
    pieces = {len(sheet): list(map(len, schedule.pieces(sheet))) for sheet in schedule.sheets()}
    assert pieces == {64: [16, 8], 32: [16, 16], 4: [4]}


@pytest.mark.slow
@pytest.mark.parametrize(("cells", "sheets"), [(2**28 - 1, [16, 1]), (2**28, [17])])
def test_large_segments_take_longer_sheets(tessera, cells, sheets):
    model = token_model(layers=1)
    wide = "expand wide t shape=1024,1024\nslice few wide starts=0,0 steps=1,1 shape=4,3"
    text = model.text.replace("attention a0 q0", f"{wide}\nattention a0 few")
    text = text.replace("shift=8 bits=13", "shift=4 bits=13")
    prove_tokens(tessera, Model(text, model.stored), (1, 17), f"--segment-cells {cells}")
    verdict = both_accept(tessera, VERIFY)
    assert list(map(len, Schedule(verdict.graph, verdict.claim).sheets())) == sheets


def test_the_renewal_of_a_model_with_tokens(tessera):
    prove_tokens(tessera, token_model(layers=0), (1, 2), "", "--budget 1")
    tessera("commit", "net.h5", "--renew", "--budget", 1)
    assert len(both_accept(tessera, VERIFY).editions) == 2


@pytest.mark.slow
def test_tiles_and_blocks(tessera):
    """The first sheet's last tile meets blocks of 512 and 256 keys, besides its own."""
    model = token_model(layers=1, heads=1, groups=1, head=2, width=2, most=1030)
    prove_tokens(tessera, model, (1, 1025), "--generate 2")
    verdict = both_accept(tessera, VERIFY)
    assert list(map(len, Schedule(verdict.graph, verdict.claim).sheets())) == [1024, 2]


@pytest.mark.slow
@pytest.mark.parametrize("options", ["", "--generate 2"])
def test_attention_on_products_and_weights(tessera, options):
    """Its queries are a product, its keys the same at every place, and its output a token."""
    model = token_model(layers=1)
    text = model.text.replace("attention a0 q0 k0", "mul qq q0 gain\nattention a0 qq keys")
    text = "weight keys shape=2,3 scale=6 bits=8\nweight gain shape=3 scale=0 bits=2\n" + text
    text = text.replace("output logits logits", "argmax y logits axis=0\noutput y y integer=1")
    stored = model.stored | {"keys": np.arange(6).reshape(2, 3), "gain": np.array([1, -1, 1])}
    prove_tokens(tessera, Model(text, stored), (1, 3), options)
    both_accept(tessera, VERIFY)


def prove_random_graph(tessera, seed, training):
    """Tells whether the prover took the graph."""
    graph, target = random_graph(seed, training)
    version = f" --format {1 if seed % 7 == 6 else 2}"
    commit(tessera, graph, 1 + seed % 3, "--no-hiding --force" + version, target, seed)
    command = f"{TRAIN} --force --steps 2 --batch {1 + seed // 3 % 3}" if training else PROVE
    command += " --segment-cells 300 --fork-cells 300" * (seed % 5 == 4) + version
    result = tessera(*command.split(), status=None)
    assert result.status == 0 or "width" in result.stderr or "120 bits" in result.stderr
    return result.status == 0


@pytest.mark.slow
@pytest.mark.parametrize("training", [False, True])
def test_random_graphs(tessera, training):
    proved = 0
    for seed in range(30):
        if prove_random_graph(tessera, seed, training):
            both_accept(tessera, VERIFY_TRAINING if training else VERIFY)
            proved += 1
    assert proved >= 15


def test_a_weight_and_a_data_set_larger_than_a_segment(tessera):
    graph = Graph(
        """
        input x shape=600 scale=2 bits=4
        weight w shape=70,600 scale=2 bits=4
        linear z x w
        sum y z axes=0
        output total y
        """
    )
    commit(tessera, graph, 67, "--budget 1 --segment-cells 40000")
    tessera(*PROVE.split(), "--private-input", "--segment-cells", 40000, "--fork-cells", 40000)
    proof = both_accept(tessera, VERIFY).proof
    assert proof.segments == proof.forks == 2
