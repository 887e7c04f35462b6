"""The second verifier accepts what this build proves, so the lowering is as the documents say."""

import h5py
import numpy as np
import pytest
from both import REJECTED, both_accept, both_refuse
from graphs import EVERY_GRADIENT, EVERY_OPERATOR, PERCEPTRON, SIZE_ONE, TRANSFORMER, Graph
from random_graphs import random_graph

from tessera.second_verifier.signatures import SIGNATURES
from token_models import token_model

PROVE = "prove net.h5 --input x.h5 -o proof.h5"
TRAIN = "train net.h5 --input x.h5 --labels y.npy --new-model new.h5 -o proof.h5 --lr 0.001"
VERIFY = ["proof.h5", "--model", "net.pub.h5"]
VERIFY_TRAINING = [*VERIFY, "--new-model", "new.pub.h5"]


def commit(tessera, graph, samples, options="--no-hiding", target=(), seed=0):
    rng = np.random.default_rng(seed)
    graph.write(tessera.directory / "net.h5", rng)
    graph.write_samples(tessera.directory / "x.h5", samples, rng)
    np.save(tessera.directory / "y.npy", rng.random((samples, *target)))
    tessera("commit", "net.h5", *options.split())


def test_the_graph_uses_every_documented_operator(tessera):
    text = (tessera.root / "docs" / "spec" / "operators.md").read_text().split("## Layers made")[0]
    lines = [row.split("|")[1] for row in text.splitlines() if row.startswith("| `")]
    documented = {form.split()[0] for line in lines for form in line.split("`")[1::2]}
    text = f"{EVERY_OPERATOR.text}\n{token_model().text}"
    used = {line.split()[0] for line in text.splitlines() if line.strip()}
    assert used == documented == set(SIGNATURES)


@pytest.mark.parametrize(
    ("samples", "commit_options", "options"),
    [
        (2, "", ""),
        pytest.param(1, "--no-hiding", "", marks=pytest.mark.slow),
        pytest.param(3, "--budget 1", "--private-input", marks=pytest.mark.slow),
        pytest.param(3, "--segment-cells 9", "--segment-cells 2000", marks=pytest.mark.slow),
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
        pytest.param("--batch 1 --steps 2 --loss cross-entropy", marks=pytest.mark.slow),
        pytest.param("--batch 4 --steps 2 --segment-cells 20000", marks=pytest.mark.slow),
    ],
)
def test_every_gradient(tessera, options):
    commit(tessera, EVERY_GRADIENT, 3, "--budget 1", target=(3,))
    np.save(tessera.directory / "y.npy", [2, 0, 1])
    tessera(*TRAIN.split(), *options.split())
    both_accept(tessera, VERIFY_TRAINING)


@pytest.mark.parametrize("options", ["", pytest.param("--private-input", marks=pytest.mark.slow)])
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


@pytest.mark.slow
def test_inference_on_labelled_data_in_batches(tessera):
    commit(tessera, PERCEPTRON, 7, target=(2,))
    data = ["--labels", "y.npy"]
    tessera("commit", "--model", "net.h5", "--data", "x.h5", *data, "-o", "data.pub.h5")
    tessera(*PROVE.split(), *data, "--data", "data.pub.h5", "--segment-cells", 40)
    claim = both_accept(tessera, [*VERIFY, "--data", "data.pub.h5"]).claim
    assert claim.labelled and claim.batch < claim.samples


@pytest.mark.slow
def test_training_between_renewals(tessera):
    commit(tessera, EVERY_GRADIENT, 1, "--budget 1", target=(3,))
    tessera("commit", "net.h5", "--renew", "--budget", 1)
    tessera(*TRAIN.split(), "--batch", 1, "--steps", 1)
    tessera("commit", "new.h5", "--renew", "--budget", 1)
    assert len(both_accept(tessera, VERIFY_TRAINING).editions) == 3


@pytest.mark.slow
@pytest.mark.parametrize("samples", [1, 2])
def test_axes_of_size_one(tessera, samples):
    commit(tessera, SIZE_ONE, samples)
    tessera(*PROVE.split())
    both_accept(tessera, VERIFY)


def prove_random_graph(tessera, seed, training):
    """Tells whether the prover took the graph."""
    graph, target = random_graph(seed, training)
    commit(tessera, graph, 1 + seed % 3, "--no-hiding --force", target, seed)
    command = f"{TRAIN} --force --steps 2 --batch {1 + seed // 3 % 3}" if training else PROVE
    command += " --segment-cells 300" * (seed % 5 == 4)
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
    tessera(*PROVE.split(), "--private-input", "--segment-cells", 40000)
    assert both_accept(tessera, VERIFY).proof.segments == 2
