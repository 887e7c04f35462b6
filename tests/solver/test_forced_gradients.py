"""The backward pass of tuning leaves a prover no choice of a gradient."""

import functools

import pytest
from dumped_circuit import Circuit
from forgery import parts_of
from test_forced_cells import dump_circuit

pytestmark = pytest.mark.slow
ROUNDED = "gradient=4,12"
WEIGHT = f"scale=2 bits=6 trainable=2 {ROUNDED}"
VALUES = {
    "x": "1,-2",
    "w": "3,1",
    "labels": "48,16",
    "order": "1,1",
    "two": "2",
    "one": "1",
    "decay": "8,5,3,2",
    "curve": "0,1,3,6,8,9,9,9",
    "slopes": "1,1,2,3,2,1,0,0",
    "rows": "3,-2,1,4,-1,2",
    "places": "5,-3,2,1",
    "head": "1,-2,4,1,-3,0",
    "t": "2,0,1",
}


def plain(rule, loss="mse"):
    """`rule` makes y, of 2 elements, from z."""
    start = f"input x shape=2 scale=1 bits=3; weight w shape=2 {WEIGHT}; mul z x w {ROUNDED}"
    return f"{start}; {rule}; output o y gradient_scale=6 gradient_bits=9", f"loss={loss}"


def language(head):
    return (
        f"tokens t vocabulary=3 max=2; constant decay shape=4 scale=3;"
        f"weight rows shape=3,2 {WEIGHT};"
        f"lookup e rows t {ROUNDED}; reshape q e shape=1,2; weight places shape=2,1,2 {WEIGHT};"
        f"place v places {ROUNDED}; attention a q q v decay shift=3 bits=3 {ROUNDED},4,12;"
        f"weight head shape=3,2 {head}; linear y a head {ROUNDED}; output o y",
        "loss=cross-entropy",
        "answer=2",
    )


POSITIVE = "constant two shape= scale=0; add b z two"
CASES = {
    "take": plain("constant order shape=2 scale=0; take y z order axis=0"),
    "concat and expand": plain(
        "slice a z starts=1 steps=1 shape=1; concat b a z axis=0; sum c b axes=0;expand y c shape=2"
    ),
    "matmul": plain(
        "reshape a z shape=1,2; reshape b z shape=2,1; matmul m b a; sum s m axes=0;"
        "reshape y s shape=2"
    ),
    "div": plain(f"{POSITIVE}; div y z b scale=3 bits=6 {ROUNDED},4,6"),
    "sqrt": plain(f"{POSITIVE}; sqrt y b scale=3 {ROUNDED},4,6"),
    "max": plain("max m z axis=0; add y z m"),
    "exponentials": plain(
        "constant decay shape=4 scale=3; exponentials y z decay axis=0 shift=1 bits=2"
    ),
    "slopes": plain(
        "constant curve shape=8 scale=3; constant slopes shape=8 scale=1;"
        "lookup y curve z slopes first=-4"
    ),
    "layer norm": plain(
        "constant two shape= scale=0; constant one shape= scale=6; sum b z axes=0;"
        "div d b two scale=3 bits=6; sub c z d; mul q c c; sum t q axes=0; add u t one;"
        "sqrt l u scale=4; div v two l scale=3 bits=9; mul n c v;"
        f"rescale y n scale=3 bits=6 {ROUNDED},2,8"
    ),
    "a distribution": plain("rescale y z scale=3 bits=6", "cross-entropy"),
    "attention under a frozen head": language("scale=2 bits=6"),
    "a head that trains": language(WEIGHT),
}


@functools.cache
def backward_parts(name):
    """No two logits are equal. Otherwise either could be named as the greatest, to no effect."""
    graph, *settings = CASES[name]
    words = ["claim=training", "format=2", "samples=1", "batch=1", "steps=1", "rate=0.01"]
    words += ["optimizer=sgd", *settings, *(f"@{key}={value}" for key, value in VALUES.items())]
    circuit = Circuit(dump_circuit(graph.replace(";", "\n"), *words))
    steps = [step for step in circuit.steps if step.name.startswith(("the gradient", "the loss"))]
    return [(step, part) for step in steps for part in parts_of(circuit, step)]


@pytest.mark.parametrize("name", CASES)
def test_every_cell_of_a_gradient_is_forced(name):
    assert backward_parts(name)
    for step, part in backward_parts(name):
        assert not part.refused and part.forge() is None, step.name


@pytest.mark.parametrize("name", ["layer norm", "attention under a frozen head"])
def test_dropping_a_roundings_range_or_a_lookup_allows_a_forgery(name):
    """So the solver can see one."""
    steps = [pair for pair in backward_parts(name) if pair[0].name.startswith("the gradient at")]
    for step in {id(step): step for step, _ in steps}.values():
        parts = [part for own, part in steps if own is step]
        pairs = ((part, condition.relation) for part in parts for condition in part.conditions)
        assert any(part.forge(relation) for part, relation in pairs), step.name
