"""Asks z3 for cells that satisfy a step's relations and are not what the honest prover commits.

Steps are taken in order, with the cells of earlier steps at their honest values. If no step has
a forgery, then by induction the whole circuit has one solution, or none if the prover refuses.
"""

import functools
from dataclasses import dataclass, field

import numpy as np
import z3
from field_terms import HALF, P, Script, Sum, numeral, reduced

# In z3's own units of work, which unlike seconds are the same on every machine.
WORK_LIMIT = 20_000_000
MAX_REFINEMENTS = 200
GIVEN_ROLES = ("model", "data", "state")


class Undecided(AssertionError):
    """The solver gave up, which is a failure and never a pass."""


@dataclass
class Condition:
    """One element of a relation: `key` is zero, or is a row at which `columns` hold `values`."""

    relation: str
    key: Sum
    rows: int = 0
    values: tuple = ()
    columns: tuple = ()

    def cells(self):
        return [cell for term in (self.key, *self.values) for cell in term.cells()]

    def holds(self, cells):
        row = self.key.at(cells) % P
        return row < max(self.rows, 1) and all(
            (value.at(cells) - column[row]) % P == 0
            for value, column in zip(self.values, self.columns, strict=True)
        )

    def span(self):
        """The cell that this confines by itself, with its least and greatest value, or None."""
        if self.rows and list(self.key.atoms.values()) == [1]:
            (cell,), low = self.key.atoms, -self.key.constant
            if isinstance(cell, int) and -HALF <= low <= HALF - self.rows:
                return cell, (low, low + self.rows - 1)
        return None


@dataclass
class Cell:
    name: str
    honest: int
    bounds: list
    # A weight or a private input is what its commitment holds: any value within its bounds.
    given: bool


@functools.cache
def solve(text, count):
    """The values of v0, v1, ... in a solution, or None if there is none."""
    solver = z3.SimpleSolver(ctx=z3.Context())
    solver.set(rlimit=WORK_LIMIT)
    solver.from_string(text)
    verdict = solver.check()
    if verdict == z3.unknown:
        raise Undecided(f"z3 gave up ({solver.reason_unknown()}) on\n{text}")
    if verdict == z3.unsat:
        return None
    model = solver.model()
    return [model.eval(z3.Int(f"v{i}", solver.ctx), True).as_long() for i in range(count)]


@dataclass
class Part:
    """Cells of a step that share no condition with its other cells."""

    cells: dict = field(default_factory=dict)
    conditions: list = field(default_factory=list)

    @functools.cached_property
    def honest(self):
        return {number: cell.honest for number, cell in self.cells.items()}

    @functools.cached_property
    def refused(self):
        return not all(condition.holds(self.honest) for condition in self.conditions) or any(
            not cell.bounds[0] <= cell.honest <= cell.bounds[1] for cell in self.cells.values()
        )

    def _script(self, conditions, pinned):
        """Of a table, z3 at first learns row 0 and what the other rows have in common."""
        spans = dict.fromkeys(self.cells, (-HALF, HALF))
        spans.update(filter(None, (condition.span() for condition in conditions)))
        script, lookups = Script(spans, pinned), []
        for condition in conditions:
            if not condition.rows:
                script.require(script.is_zero(condition.key))
            elif condition.values or condition.span() not in spans.items():
                row = script.row(condition.key, condition.rows)
                for value, column in zip(condition.values, condition.columns, strict=True):
                    first = script.equals(value, column[0])
                    other = script.is_multiple(value, column[1:] or column)
                    script.require(f"(ite (= {row} 0) {first} {other})")
                    lookups.append((condition.key, row, value, column))
        if not self.refused:
            allowed = [
                f"(<= {numeral(low)} {script.names[number]} {numeral(high)})"
                for number, cell in self.cells.items()
                for low, high in [cell.bounds if cell.given else [cell.honest] * 2]
            ]
            script.require(f"(not (and true {' '.join(allowed)}))")
        return script, lookups

    def forge(self, dropped=None):
        """Gives the cells of a forgery by name, checked without z3, or None if there is none."""
        conditions = [condition for condition in self.conditions if condition.relation != dropped]
        quick = None
        if dropped and (others := self._hold_all_but_one_number(dropped)):
            quick = self._search(conditions + others, pinned=self.honest)
        if dropped and not quick:
            quick = self._search(conditions, pinned=self.honest)
        return quick or self._search(conditions, pinned=None)

    def _hold_all_but_one_number(self, dropped):
        """A digit without its range check can trade with the other digits of its number, which are
        in the same conditions. In a large part, z3 finds that only if the rest is held honest."""
        freed = next(c for c in self.conditions if c.relation == dropped).cells()
        groups = [group for c in self.conditions if len(group := set(c.cells())) > 1]
        places = {cell: [cell in group for group in groups] for cell in self.cells}
        digits = {
            cell for cell in self.cells if len(freed) == 1 and places[cell] == places[freed[0]]
        }
        return [
            Condition("", Sum(-honest, {cell: 1}), rows=1)
            for cell, honest in self.honest.items()
            if len(digits) > 1 and cell not in digits
        ]

    def _search(self, conditions, pinned):
        script, lookups = self._script(conditions, pinned)
        for _ in range(MAX_REFINEMENTS):
            values = solve("\n".join(script.lines), len(self.cells))
            if values is None:
                return None
            cells = dict(zip(self.cells, values, strict=True))
            wrong = [
                (row, key.at(cells) % P, value, column)
                for key, row, value, column in lookups
                if reduced(value.at(cells)) != column[key.at(cells) % P]
            ]
            if not wrong:
                assert all(condition.holds(cells) for condition in conditions)
                return {cell.name: (cells[n], cell.honest) for n, cell in self.cells.items()}
            for row, at, value, column in wrong:
                script.require(f"(=> (= {row} {at}) {script.equals(value, column[at])})")
        raise Undecided("z3 needs too many rows of a table")


def conditions_of(circuit, name, relation, values):
    keys = circuit.evaluate(relation["key"], values).ravel() + relation.get("offset", 0)
    if not relation.get("table"):
        return [Condition(name, Sum.of(key), relation.get("rows", 0)) for key in keys]
    table = circuit.evaluate(relation["table"], values).reshape(relation["rows"], -1)
    found = circuit.evaluate(relation["value"], values).reshape(-1, len(keys)).T
    columns = table.T.tolist()
    return [
        Condition(name, Sum.of(key), len(table), tuple(map(Sum.of, row)), columns)
        for key, row in zip(keys, found, strict=True)
    ]


def parts_of(circuit, step):
    """An output is an unknown too, and its bounds do not count as a check."""
    part_of, values = {}, {}
    for tensor in step.unknowns:
        values[tensor] = np.empty(circuit.honest[tensor].shape, object)
        given, bounds = circuit.role(tensor) in GIVEN_ROLES, circuit.tensors[tensor]["bounds"]
        for place, honest in np.ndenumerate(circuit.honest[tensor]):
            number = len(part_of)
            values[tensor][place] = Sum(0, {number: 1})
            part_of[number] = Part({number: Cell(f"{tensor}{list(place)}", honest, bounds, given)})
    without_cells = Part()
    for name, relation in step.relations.items():
        for condition in conditions_of(circuit, name, relation, values):
            first, *others = [part_of[cell] for cell in condition.cells()] or [without_cells]
            for other in others:
                if other.cells and other is not first:
                    part_of.update(dict.fromkeys(other.cells, first))
                    first.cells.update(other.cells)
                    first.conditions += other.conditions
                    other.cells, other.conditions = {}, []
            first.conditions.append(condition)
    parts = list({id(part): part for part in part_of.values()}.values())
    return parts + [without_cells] * bool(without_cells.conditions)
