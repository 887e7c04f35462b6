"""Nodes that are larger than a segment are lowered in slices, and give the same integers.

TESSERA_GRAPHS sets how many random graphs are tried.
"""

import os

import h5py
import numpy as np
import pytest
from dumped_circuit import Circuit
from test_forced_cells import dump_circuit

from grown_graphs import Grower, grown
from integer_model import Model
from round_trip import read_outputs, save_inputs

GRAPHS = int(os.environ.get("TESSERA_GRAPHS", "12"))
# With these, a node of more than that many elements has slices of one.
TINY = ("claim=inference", "format=2", "batch=1", "min_split_cells=16")


def chained(kind):
    class Chain(kind):
        """Prefers the latest results, and shows only a few, as real models do."""

        def pick(self, choices):
            is_result = choices is getattr(self, "results", None)
            return super().pick(choices[-2:] if is_result else choices)

        def show(self, name):
            if name == self.results[-1] or self.random.random() < 0.2:
                super().show(name)

    return Chain


def circuit_of(grower, model, *settings):
    arrays = model.stored | {"t0": grower.samples * 2**4}
    lists = (f"@{name}={','.join(str(int(v)) for v in x.ravel())}" for name, x in arrays.items())
    return dump_circuit(model.text, f"samples={len(grower.samples)}", *TINY, *settings, *lists)


@pytest.mark.parametrize("seed", range(2 * GRAPHS))
def test_tiny_slices_of_a_random_graph_keep_its_integers_and_its_relations(seed):
    grower, model = grown(seed, 8, trains=False, kind=chained(Grower) if seed % 2 else Grower)
    cells = [1, 4, 20, 40][seed // 2 % 4]
    circuit, found = Circuit(circuit_of(grower, model, f"segment_cells={cells}")), {}
    for number, tensor in circuit.tensors.items():
        if tensor["kind"] == "output":
            name = circuit.label(number).split()[-1]
            found.setdefault(name, []).extend(circuit.honest[number].ravel())
        elif tensor["kind"] in ("cells", "linear", "view", "product") and "bounds" in tensor:
            low, high = tensor["bounds"]
            assert low <= circuit.honest[number].min() <= circuit.honest[number].max() <= high
    for step in circuit.steps:
        for relation in step.relations.values():
            assert relation["relation"] != "zero" or not circuit.honest[relation["key"]].any()
    runs = [model.forward({"t0": sample}) for sample in grower.samples]
    for line in model.of_kind("output"):
        expected = np.ravel([run[line.operands[0]].ints for run in runs]).tolist()
        assert found[line.name] == expected, f"{line.name} of\n{model.text}"


class LargeGrower(Grower):
    most_elements = 20000

    def shape(self):
        shapes = [[67, 70], [2, 33, 65], [3, 1, 1500], [1100, 5]]
        return list(self.random.permutation(self.pick(shapes)))


def prove_in_segments(tessera, cells, *options, ranks=1):
    words = ["--input", "x.h5", "--segment-cells", cells, *options, "-o", "proof.h5", "--json"]
    summary = tessera("prove", "net.h5", *words, ranks=ranks).json
    tessera("verify", "proof.h5", "--model", "net.pub.h5")
    return summary, read_outputs(tessera.directory / "proof.h5")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(GRAPHS // 4))
def test_a_random_graph_is_proved_in_slices(tessera, seed):
    grower, model = grown(seed, 5, trains=False, kind=chained(LargeGrower))
    model.write(tessera.directory / "net.h5")
    inputs = {"t0": grower.samples[:2]}
    save_inputs(tessera.directory / "x.h5", inputs)
    tessera("commit", "net.h5", "--no-hiding")
    _, found = prove_in_segments(tessera, 4096, "--fork-cells", 1 << 15, ranks=1 + seed % 2)
    for name, values in model.infer(inputs).items():
        np.testing.assert_array_equal(found[name], values, f"{name} of\n{model.text}")


def language_model(tokens, width, words):
    """One masked attention with two heads, and a head of logits."""
    return f"""input t shape={tokens} scale=0 bits={words.bit_length() + 1} integer=1
        weight rows shape={words},{2 * width} scale=4 bits=6
        constant decay shape=8 scale=10
        constant mask shape={tokens},{tokens} scale=0
        lookup e rows t
        reshape heads e shape={tokens},2,{width}
        transpose q heads axes=1,0,2
        transpose k heads axes=1,2,0
        matmul raw q k
        rescale scores raw scale=2 bits=16
        exponentials shares scores decay mask axis=2 shift=2 bits=14
        matmul mixed shares q
        sum total shares axes=2
        div mean mixed total scale=4 bits=8
        transpose back mean axes=1,0,2
        reshape joined back shape={tokens},{2 * width}
        linear logits joined rows
        output y logits"""


def write_language_model(directory, tokens, width, words):
    stored = {
        "rows": np.random.default_rng(0).integers(-32, 32, (words, 2 * width)),
        "decay": np.array([900, 500, 200, 90, 30, 9, 2, 0]),
        "mask": np.tri(tokens, dtype=int),
    }
    model = Model(language_model(tokens, width, words), stored)
    model.write(directory / "net.h5")
    return model


@pytest.mark.slow
def test_attention_and_logits_are_proved_in_slices_and_generate_the_same_tokens(tessera):
    model = write_language_model(tessera.directory, 70, 2, 90)
    inputs = {"t": np.random.default_rng(1).integers(0, 90, (1, 70))}
    save_inputs(tessera.directory / "x.h5", inputs)
    tessera("commit", "net.h5", "--budget", 4)
    _, found = prove_in_segments(tessera, 4096, "--private-input")
    np.testing.assert_array_equal(found["y"], model.infer(inputs)["y"])
    with h5py.File(tessera.directory / "proof.h5", "r+") as file:
        file["outputs/y"][0, -1, -1] += 2.0**-8
    tessera("verify", "proof.h5", "--model", "net.pub.h5", status=1)

    save_inputs(tessera.directory / "x.h5", {"t": inputs["t"][:, :31]})
    sliced, whole = (prove_in_segments(tessera, n, "--generate", 3) for n in (4096, 1 << 20))
    np.testing.assert_array_equal(sliced[1]["tokens"], whole[1]["tokens"])


def test_the_memory_follows_the_segment_and_not_the_node(tessera):
    def peak(side, *options):
        graph = f"""input x shape=1,{side},{side} scale=8 bits=10
            weight k shape=64,1,3,3 scale=14 bits=16
            weight m shape=1,64,3,3 scale=14 bits=16
            conv a x k strides=1,1 pads=1,1,1,1 dilations=1,1
            relu b a scale=10 bits=16
            conv c b m strides=4,4 pads=1,1,1,1 dilations=1,1
            rescale d c scale=8 bits=16
            output y d"""
        zeros = {"k": np.zeros((64, 1, 3, 3), int), "m": np.zeros((1, 64, 3, 3), int)}
        Model(graph, zeros).write(tessera.directory / "net.h5")
        words = ["--segment-cells", 1 << 23, *options, "--json"]
        return tessera("plan", "net.h5", *words).json["peak_bytes_a_rank"]

    assert peak(2048) < 1.3 * peak(1024) < peak(2048, "--format", 1) / 2
