"""The circuit that dump_circuit prints: its tensors, its relations and the honest prover's cells.

A tensor is an array of Python objects, so the same code evaluates integers and unknowns. Padding
has no weight in any relation and is left out. So are the counts of the lookup argument: a lookup
stands here for what that argument proves.
"""

import json
import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from integer_model import each


def view(tensor, source):
    result = np.zeros(tensor["shape"], object)
    for place in np.ndindex(*result.shape):
        at = [axis["offset"] for axis in tensor["sources"]]
        for coordinate, axis, stride in zip(
            place, tensor["drives"], tensor["strides"], strict=True
        ):
            if axis >= 0:
                at[axis] += stride * coordinate
        for number, axis in enumerate(tensor["sources"]):
            if index := axis.get("index"):
                at[number] = index[at[number]] if 0 <= at[number] < len(index) else -1
        if all(0 <= coordinate < size for coordinate, size in zip(at, source.shape, strict=True)):
            result[place] = source[tuple(at)]
    return result


def product(tensor, *operands):
    batch, summed, matrices = tensor["batch"], tensor["summed"], []
    for operand, first in zip(operands, tensor["summed_first"], strict=True):
        cut = batch + summed if first else operand.ndim - summed
        sizes = math.prod(operand.shape[:batch]), math.prod(operand.shape[batch:cut]), -1
        matrices.append(operand.reshape(sizes).swapaxes(1, 2) if first else operand.reshape(sizes))
    return (matrices[0][:, :, None] * matrices[1][:, None]).sum(-1)


def linear(tensor, *terms):
    constant = np.full(tensor["shape"], tensor["constant"], object)
    return sum((term * c for term, c in zip(terms, tensor["coefficients"], strict=True)), constant)


def digit(tensor, source):
    shifted = source >> tensor["shift"]
    return shifted & tensor["bounds"][1] if tensor["masked"] else shifted


def cutoff(_, keys, amounts, goals):
    found, length = [], keys.shape[-1]
    for row, own, goal in zip(
        keys.reshape(-1, length), amounts.reshape(-1, length), goals, strict=True
    ):
        order = np.argsort(row, kind="stable")
        found.append(int(order[np.argmax(np.cumsum(own[order]) >= goal)]))
    return found


VIRTUAL = {"view": view, "product": product, "linear": linear}
HONEST = VIRTUAL | {
    "public": lambda tensor: np.array(tensor["values"], object),
    "private": lambda tensor: np.array(tensor["values"], object),
    "cells": digit,
    "output": lambda _, source: source,
    "reshape": lambda _, source: source,
    "quotient": lambda _, a, b: each(lambda a, b: a // b if b > 0 else 0, a, b),
    "root": lambda _, a, __: each(lambda a: math.isqrt(max(a, 0)), a),
    "less": lambda _, a, b: each(lambda a, b: int(a < b), a, b),
    "greater": lambda _, a, b: each(max, a, b),
    "maximum": lambda tensor, source: source.max(tensor["axis"]),
    "position": lambda tensor, source: source.argmax(tensor["axis"]).tolist(),
    "cutoff": cutoff,
    "rows": lambda _, table, key: table[key.ravel().clip(0, len(table) - 1).astype(int)].T,
}


def newest_tensor(relation):
    return max(relation["key"], relation.get("value", 0))


@dataclass
class Step:
    """The cells, outputs and relations that one node, gradient, loss or update adds."""

    name: str
    unknowns: list = field(default_factory=list)
    relations: dict = field(default_factory=dict)


class Circuit:
    def __init__(self, text):
        lines = [json.loads(line) for line in text.splitlines()]
        self.roles = {line["commitment"]: line["role"] for line in lines if "role" in line}
        self.labels = [
            line | {"name": line["name"].partition(", sample")[0]}
            for line in lines
            if "goes_on" in line
        ]
        self.tensors = {
            line["tensor"]: line for line in lines if "tensor" in line and line["kind"] != "counts"
        }
        self.honest = {}
        for number, tensor in self.tensors.items():
            operands = [self.honest[operand] for operand in tensor["inputs"]]
            values = np.asarray(HONEST[tensor["kind"]](tensor, *operands), object)
            self.honest[number] = values.reshape(tensor["shape"])
        self.steps = self._cut_into_steps([line for line in lines if "relation" in line])

    def role(self, number):
        """The named commitment that holds a tensor, or None."""
        return self.roles.get(self.tensors[number].get("stack"))

    def label(self, number):
        return self.labels[self.tensors[number]["label"]]["name"]

    def _cut_into_steps(self, relations):
        """A quotient starts a step of its own, so that its divisor is known by then. So does
        an optimiser's root."""
        first_labels = np.cumsum([not label["goes_on"] for label in self.labels])
        steps, step_of, current = [], {}, None
        for number, tensor in self.tensors.items():
            if first_labels[tensor["label"]] != current:
                current = first_labels[tensor["label"]]
                steps.append(Step(self.label(number)))
            if tensor["kind"] == "quotient":
                steps.append(Step(f"{self.label(number)}, division"))
            if tensor["kind"] == "root" and steps[-1].unknowns and " weight " in steps[-1].name:
                steps.append(Step(f"{self.label(number)}, root"))
            if tensor["kind"] in ("cells", "output"):
                steps[-1].unknowns.append(number)
            step_of[number] = steps[-1]
        counts = Counter()
        for relation in sorted(
            relations, key=lambda r: (r["relation"] != "zero", newest_tensor(r))
        ):
            step, kind = step_of[newest_tensor(relation)], relation["relation"]
            counts[step.name, kind] += 1
            step.relations[f"{step.name}: {kind} {counts[step.name, kind]}"] = relation
        return [step for step in steps if step.unknowns or step.relations]

    def evaluate(self, number, values):
        """A tensor in terms of `values`, which has a step's unknowns. Earlier cells are honest."""
        if number not in values:
            tensor = self.tensors[number]
            if tensor["kind"] in VIRTUAL and number > min(values, default=number):
                operands = [self.evaluate(operand, values) for operand in tensor["inputs"]]
                values[number] = VIRTUAL[tensor["kind"]](tensor, *operands).reshape(tensor["shape"])
            else:
                return self.honest[number]
        return values[number]
