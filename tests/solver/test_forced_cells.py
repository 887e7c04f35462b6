"""The verifier's circuit leaves a prover no choice, and needs each of its relations for that."""

import functools
import subprocess

import numpy as np
import pytest
from conftest import PROGRAM
from dumped_circuit import Circuit
from forgery import parts_of
from solver_cases import CASES

pytestmark = pytest.mark.slow
DIGIT_BITS = 16
EVERY_CASE = [(name, version) for name, case in CASES.items() for version in case.redundant]


def dump_circuit(*arguments):
    tool = PROGRAM.parent / "tests" / "dump_circuit"
    result = subprocess.run([tool, *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


class Trial:
    """A case's circuit on one choice of values, up to the step at which the prover refuses."""

    def __init__(self, case, version, drawn):
        self.case, self.drawn = case, drawn
        self.circuit = Circuit(dump_circuit(*case.arguments(drawn), f"format={version}"))
        self.parts = []
        for step in self.circuit.steps:
            if self.left_to_range_proof(step):
                continue
            parts = parts_of(self.circuit, step)
            self.parts += [(step.name, part) for part in parts]
            self.refused = any(part.refused for part in parts)
            if self.refused:
                break

    def left_to_range_proof(self, step):
        roles = {self.circuit.role(tensor) for tensor in step.unknowns}
        return roles == {"model"} and not step.relations and self.case.settings["claim"] != "range"

    def results(self):
        """The outputs and the new weights, by name."""
        circuit, outputs, digits = self.circuit, {}, {}
        for number, tensor in circuit.tensors.items():
            name = circuit.label(number).split()[-1]
            if tensor["kind"] == "output":
                outputs.setdefault(name, []).extend(circuit.honest[number].ravel())
            elif circuit.role(number) == "new model":
                digits.setdefault(name, []).append(circuit.honest[number])
        for name, shape in self.case.shapes("weight") if digits else []:
            stored = sum(digit << DIGIT_BITS * i for i, digit in enumerate(digits[name]))
            if len(shape) > 2:  # a kernel lies as [taps, in, out]
                stored = stored.reshape(-1, shape[1], shape[0]).T
            outputs[name] = np.ravel(stored).tolist()
        return outputs


@functools.cache
def trials_of(name, version):
    return [Trial(CASES[name], version, drawn) for drawn in CASES[name].trials()]


def find_forgery(name, version, dropped=None):
    for trial in trials_of(name, version):
        for step, part in trial.parts:
            changed = dropped is None or any(c.relation == dropped for c in part.conditions)
            if changed and (cells := part.forge(dropped)) is not None:
                return f"{step}: (forged, honest) cells {cells} on {trial.drawn}"
    return None


@pytest.mark.parametrize(("name", "version"), EVERY_CASE)
def test_honest_cells_follow_the_documented_rules(name, version):
    for trial in trials_of(name, version):
        results = None if trial.refused else trial.results()
        assert results == trial.case.expected(trial.drawn, version), trial.drawn
    assert not all(trial.refused for trial in trials_of(name, version))


@pytest.mark.parametrize(("name", "version"), EVERY_CASE)
def test_every_cell_and_output_is_forced(name, version):
    assert find_forgery(name, version) is None


@pytest.mark.parametrize(("name", "version"), EVERY_CASE)
def test_dropping_a_relation_allows_a_forgery(name, version):
    relations = [
        key for step in trials_of(name, version)[0].circuit.steps for key in step.relations
    ]
    assert relations
    needless = {relation for relation in relations if not find_forgery(name, version, relation)}
    assert needless == set(CASES[name].redundant[version])


def test_every_operator_gradient_and_loss_has_a_case():
    covered = set()
    for name, case in CASES.items():
        labels = {label["name"] for label in trials_of(name, max(case.redundant))[0].circuit.labels}
        covered.add(f"loss {case.settings.get('loss')}")
        for line in case.lines:
            kind = "input" if line.op in ("tokens", "float32") else line.op
            if labels & {f"node {line.name}", f"{kind} {line.name}"}:
                covered.add(f"operator {line.op}")
            if f"the gradient at node {line.name}" in labels:
                covered.add(f"gradient {line.op}")
    rules = dump_circuit().splitlines()
    assert rules
    assert [rule for rule in rules if rule not in covered] == []
