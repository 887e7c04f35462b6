"""Both verifiers cut large nodes into the same slices, and lower those in the same order."""

import h5py
import numpy as np
import pytest
from both import REJECTED, both_accept, both_refuse
from graphs import Graph
from proving import PROVE, VERIFY, commit, slow
from random_graphs import random_graph

from tessera.second_verifier.slice_plan import plan_slices

SIZES = ["--segment-cells", 4096]
GRAPHS = {
    "documented": """
        input x shape=70,2 scale=2 bits=4
        weight w shape=128,2 scale=2 bits=4
        linear z x w
        rescale r z scale=2 bits=8
        argmax y r axis=1
        output y y integer=1
    """,
    "windows": """
        input x shape=2,60,30 scale=2 bits=4
        weight k shape=2,2,3,2 scale=2 bits=4
        pad framed x pads=0,70,0,0,80,0 value=1
        conv c framed k strides=2,1 pads=3,0,1,1 dilations=2,1
        slice part c starts=0,1,29 steps=1,2,-1 shape=2,50,30
        reshape turned part shape=2,50,5,6
        sum y turned axes=0,2,3
        output y y
    """,
    "another axis": """
        input x shape=70,2 scale=2 bits=4
        weight w shape=64,2 scale=2 bits=4
        linear z x w
        max top z axis=1
        sum columns z axes=0
        sub y z columns
        transpose turned y axes=1,0
        output top top
        output y turned
    """,
    "wide": """
        input x shape=70,1 scale=30 bits=33
        weight w shape=1,64 scale=30 bits=33
        mul z x w
        sum total z axes=0,1
        rescale y total scale=4 bits=30
        output y y
    """,
}


def prove(tessera, graph, samples=1, options="", fork_cells=2**20):
    commit(tessera, graph, samples)
    tessera(*PROVE.split(), *SIZES, "--fork-cells", fork_cells, *options.split())
    verdict = both_accept(tessera, VERIFY)
    assert verdict.claim.batch == 1
    return plan_slices(verdict.graph, 4096)


@pytest.mark.parametrize(
    ("name", "samples", "options"),
    [
        ("documented", 2, ""),
        ("windows", 1, ""),
        slow("another axis", 1, "--private-input"),
        slow("wide", 1, ""),
    ],
)
def test_slices(tessera, name, samples, options):
    plan = prove(tessera, Graph(GRAPHS[name]), samples, options, 8192)
    assert plan and (
        name != "documented" or {(x.axis, x.length) for x in plan.values()} == {(9, 32)}
    )
    with h5py.File(tessera.directory / "proof.h5", "r+") as file:
        values = file["outputs/y"][...]
        values.flat[-1] += 1
        file["outputs/y"][...] = values
    both_refuse(tessera, VERIFY, REJECTED)


@pytest.mark.slow
@pytest.mark.parametrize(
    "ending",
    ["output y z", "argmax best z axis=1\nreshape y best shape=70\noutput y y integer=1"],
    ids=["logits", "tokens"],
)
def test_generation_from_slices(tessera, ending):
    text = f"""
        input tokens shape=70 scale=0 bits=7 integer=1
        weight table shape=64,64 scale=2 bits=8
        lookup z table tokens
        {ending}
    """
    commit(tessera, Graph(text), 1)
    np.save(tessera.directory / "prompt.npy", [np.arange(62)])
    tessera(*PROVE.replace("x.h5", "prompt.npy").split(), *SIZES, "--generate", 5)
    verdict = both_accept(tessera, VERIFY)
    assert verdict.graph.nodes[2] in plan_slices(verdict.graph, 4096)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [2, 3, 7, 9, 20, 22])
def test_random_large_graphs(tessera, seed):
    assert prove(tessera, random_graph(seed, training=False, large=True)[0])
