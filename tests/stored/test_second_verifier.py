"""The second verifier's algebra is not idle.

A changed byte changes the challenges, and is caught by the next proof of work or Merkle path. So
these tests leave the transcript alone, and falsify what the verifier takes the proof to mean.
"""

import pytest
from both import inside
from cases import CASES, STORED

from tessera.second_verifier import circuit, opening, protocol
from tessera.second_verifier.__main__ import parse
from tessera.second_verifier.errors import Rejected
from tessera.second_verifier.field import ONE
from tessera.second_verifier.messages import Affine, Messages
from tessera.second_verifier.verify import verify


def reason_for_rejecting(case):
    with inside(STORED), pytest.raises(Rejected) as raised:
        verify(parse(CASES[case].split()))
    return str(raised.value)


@pytest.mark.parametrize(
    "falsified",
    [
        "the inverse of a denominator",
        "a repeated denominator",
        "the sum of the lookups",
        "a level of the lookups",
        "a sumcheck of products",
        "an unmasked sum",
    ],
)
def test_a_check_that_is_put_off_reaches_the_opening(monkeypatch, falsified):
    check = Messages.check

    def off_by_one(messages, left, right, what):
        check(messages, left + Affine(ONE) if what == falsified else left, right, what)

    monkeypatch.setattr(Messages, "check", off_by_one)
    assert "an opening is wrong" in reason_for_rejecting("renewed")


def shift_a_range(segment):
    segment.lookups[0].offset += 1


def shift_a_zero(segment):
    segment.zeros[0].constant += 1


def change_an_output(segment):
    _, (_, output) = segment.zeros[-1].terms
    assert isinstance(output, circuit.Public)
    output.values[0] += 1


@pytest.mark.parametrize("case", ["renewed", "no-hiding"])
@pytest.mark.parametrize("falsify", [shift_a_range, shift_a_zero, change_an_output])
def test_a_relation_reaches_the_opening(monkeypatch, case, falsify):
    run = protocol.Verifier.run

    def run_on_another_circuit(verifier):
        falsify(verifier.circuit.segments[-1])
        return run(verifier)

    monkeypatch.setattr(protocol.Verifier, "run", run_on_another_circuit)
    assert "the inference proof: an opening is wrong" in reason_for_rejecting(case)


@pytest.mark.parametrize("piece", ["a named commitment", "advice", "masks", "folded rows"])
def test_a_column_reaches_the_opening(monkeypatch, piece):
    read_values = opening.read_values

    def one_wrong(transcript, row, positions):
        *values, last = read_values(transcript, row, positions)
        return [*values, last + ONE if row.piece.name == piece else last]

    monkeypatch.setattr(opening, "read_values", one_wrong)
    assert "the inference proof: an opening is wrong" in reason_for_rejecting("renewed")
