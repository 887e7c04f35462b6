"""Polynomials over the Goldilocks field, and conditions on them in the language SMT-LIB.

An element of the field is the integer in [-HALF, HALF] that stands for it. Terms are integers
that are not reduced. A condition subtracts a free multiple of P, unless the ranges that are
checked show that the multiple is zero. The bounds that the circuit declares are never trusted.
"""

import math

P = 2**64 - 2**32 + 1
HALF = P // 2


class Sum:
    """A constant plus multiples of atoms. An atom is a cell's number, or a pair of factors.

    An atom stays when its multiple is zero, so which cells meet does not depend on the inputs.
    """

    def __init__(self, constant=0, atoms=None):
        self.constant, self.atoms = constant, atoms or {}

    @staticmethod
    def of(value):
        return value if isinstance(value, Sum) else Sum(value)

    def __add__(self, other):
        other, atoms = Sum.of(other), dict(self.atoms)
        for atom, coefficient in other.atoms.items():
            atoms[atom] = atoms.get(atom, 0) + coefficient
        return Sum(self.constant + other.constant, atoms)

    def __mul__(self, other):
        other = Sum.of(other)
        if self.atoms and other.atoms:
            return Sum(0, {(self, other): 1})
        varying, factor = (self, other.constant) if self.atoms else (other, self.constant)
        atoms = {atom: c * factor for atom, c in varying.atoms.items()}
        return Sum(varying.constant * factor, atoms)

    __radd__, __rmul__ = __add__, __mul__

    def cells(self):
        for atom in self.atoms:
            yield from (*atom[0].cells(), *atom[1].cells()) if isinstance(atom, tuple) else (atom,)

    def at(self, cells):
        return self.constant + sum(
            c * (atom[0].at(cells) * atom[1].at(cells) if isinstance(atom, tuple) else cells[atom])
            for atom, c in self.atoms.items()
        )


def reduced(value):
    return (value + HALF) % P - HALF


def numeral(value):
    return str(value) if value >= 0 else f"(- {-value})"


class Script:
    """Declarations and assertions. `spans` has each cell's least and greatest value.

    With `pinned` cells, the first factor of each product keeps the value that it has at those.
    Such a script is linear, and has only some of the solutions.
    """

    def __init__(self, spans, pinned=None):
        self.spans, self.pinned, self.lines = spans, pinned, []
        self.names = {cell: self.integer(*span) for cell, span in spans.items()}

    def integer(self, low, high):
        name = f"v{len(self.lines)}"
        self.lines.append(
            f"(declare-const {name} Int) (assert (<= {numeral(low)} {name} {numeral(high)}))"
        )
        return name

    def require(self, condition):
        self.lines.append(f"(assert {condition})")

    def term(self, value):
        """Gives the text, and the least and the greatest value."""
        low = high = reduced(value.constant)
        words = [numeral(low)]
        for atom, coefficient in value.atoms.items():
            if isinstance(atom, tuple) and self.pinned:
                factor = atom[0].at(self.pinned)
                self.require(self.equals(atom[0], factor))
                text, *ends = self.term(atom[1] * factor)
            elif isinstance(atom, tuple):
                (a, *of_a), (b, *of_b) = map(self.term, atom)
                text, ends = f"(* {a} {b})", [x * y for x in of_a for y in of_b]
            else:
                text, ends = self.names[atom], self.spans[atom]
            ends = [reduced(coefficient) * end for end in ends]
            low, high = low + min(ends), high + max(ends)
            words.append(f"(* {numeral(reduced(coefficient))} {text})")
        return f"(+ {' '.join(words)})" if value.atoms else words[0], low, high

    def residue(self, value, least, greatest):
        """A term that can lie in [least, greatest] exactly if `value` does so modulo P."""
        text, low, high = self.term(value)
        fewest, most = -((greatest - low) // P), (high - least) // P
        if fewest >= 0 >= most:
            return text
        return f"(- {text} (* {P} {self.integer(min(fewest, 0), max(most, 0))}))"

    def is_zero(self, value):
        """P is prime, so a product is zero only if a factor is."""
        if len(value.atoms) == 1 and not value.constant:
            ((atom, coefficient),) = value.atoms.items()
            if isinstance(atom, tuple) and coefficient % P:
                return f"(or {self.is_zero(atom[0])} {self.is_zero(atom[1])})"
        return f"(= 0 {self.residue(value, 0, 0)})"

    def row(self, key, rows):
        """Requires that `key` is one of `rows` rows, and gives a name for that row."""
        name = self.integer(0, rows - 1)
        self.require(f"(= {name} {self.residue(key, 0, rows - 1)})")
        return name

    def equals(self, value, entry):
        return self.is_zero(value + -entry)

    def is_multiple(self, value, entries):
        """Holds of any of the entries: a multiple of their common divisor, within their span."""
        low, high, divisor = min(entries), max(entries), math.gcd(*entries) or 1
        factor = self.integer(low // divisor, high // divisor)
        return f"(= (* {divisor} {factor}) {self.residue(value, low, high)})"
