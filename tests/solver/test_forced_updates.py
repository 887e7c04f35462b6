"""An optimiser's step leaves a prover no choice of the new weights or the new state."""

import functools
from fractions import Fraction

import numpy as np
import pytest
from dumped_circuit import Circuit
from forgery import parts_of
from test_forced_cells import DIGIT_BITS, dump_circuit

from integer_model import Model, big
from integer_optimiser import IntegerOptimiser, Settings, tune_linear

pytestmark = pytest.mark.slow
GRAPH = """input x shape=1 scale=4 bits=8
weight w shape=1,1 scale=12 bits=16 trainable=2
weight c shape=1 scale=16 bits=20
linear y x w c
output y y gradient_scale=16 gradient_bits=24
"""
STEPS_BEFORE = 7
SCALES = {"low": 28, "mean": 36, "square": 48}
RULES = {
    "sgd": Settings("sgd", 0.03, weight_decay=0.1, clip=0.3),
    "momentum": Settings("momentum", 0.02, weight_decay=0.1),
    "adamw": Settings("adamw", 0.01, weight_decay=0.1),
}
# Gradients that are clipped, that are not, and that are zero; and states up to their widths.
TRIALS = [
    {
        "x": 21,
        "w": -3001,
        "c": 77,
        "labels": 40001,
        "low": -32768,
        "mean": -(3**22),
        "square": 3**31,
    },
    {"x": 1, "w": 5, "c": -3, "labels": 9, "low": 32767, "mean": 12345, "square": 2**40},
    {"x": 0, "w": -1, "c": 0, "labels": 0, "low": 0, "mean": 0, "square": 0},
    {"x": -16, "w": 0, "c": 2**18, "labels": 0, "low": 1, "mean": 2**41, "square": 2**59 - 1},
]


def kept_by(rule):
    return list(SCALES)[: list(RULES).index(rule) + 1]


@functools.cache
def circuit_of(rule, trial):
    settings = RULES[rule]
    words = ["claim=training", "format=2", "samples=1", "batch=1", "steps=1", "loss=mse"]
    words += [f"optimizer={rule}", f"rate={settings.lr}", f"steps_before={STEPS_BEFORE}"]
    words += [f"weight_decay={settings.weight_decay}", f"clip={settings.clip}"]
    words += [f"@{n}{'/w' * (n in SCALES)}={value}" for n, value in TRIALS[trial].items()]
    return Circuit(dump_circuit(GRAPH, *words))


@functools.cache
def update_parts(rule, trial):
    circuit = circuit_of(rule, trial)
    steps = [step for step in circuit.steps if " weight " in step.name]
    return [(step, part) for step in steps for part in parts_of(circuit, step)]


def committed(circuit, role):
    """The numbers that a commitment holds: each has a signed digit last."""
    numbers, digits = [], []
    for number, tensor in circuit.tensors.items():
        if circuit.role(number) == role:
            digits.append(circuit.honest[number].item())
            if not tensor["masked"]:
                numbers.append(sum(digit << DIGIT_BITS * i for i, digit in enumerate(digits)))
                digits = []
    return numbers


@pytest.mark.parametrize("trial", range(len(TRIALS)))
@pytest.mark.parametrize("rule", RULES)
def test_the_update_is_the_documented_one_and_is_forced(rule, trial):
    drawn, circuit = TRIALS[trial], circuit_of(rule, trial)
    model = Model(GRAPH, {"w": big([[drawn["w"]]]), "c": big([drawn["c"]])})
    optimiser = IntegerOptimiser(model.of_kind("weight")[:1], model.stored)
    optimiser.steps, state = STEPS_BEFORE, optimiser.state["w"]
    state |= {name: Fraction(drawn[name], 2**scale) for name, scale in SCALES.items()}
    sample, target = np.array([[drawn["x"] / 2**4]]), np.array([[drawn["labels"] / 2**16]])
    tune_linear(model, sample, target, [[0]], optimiser, RULES[rule])

    assert committed(circuit, "new model") == [optimiser.stored("w").item()]
    expected = [state[name].item() * 2 ** SCALES[name] for name in kept_by(rule)]
    assert committed(circuit, "new state") == expected
    for step, part in update_parts(rule, trial):
        assert not part.refused and part.forge() is None, step.name


@pytest.mark.parametrize("rule", RULES)
def test_dropping_an_equation_allows_a_forgery(rule):
    """So the solver can see one. Ranges are left out: many only repeat those of a copied value."""
    needless = {
        name
        for step, _ in update_parts(rule, 0)
        for name, relation in step.relations.items()
        if relation["relation"] == "zero"
    }
    assert needless
    for _, part in update_parts(rule, 0):
        needless -= {
            c.relation for c in part.conditions if c.relation in needless and part.forge(c.relation)
        }
    assert not needless
