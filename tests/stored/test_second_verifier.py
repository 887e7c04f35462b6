"""The second verifier's algebra is not idle.

A changed byte changes the challenges, and is caught by the next proof of work or Merkle path. So
these tests leave the transcript alone, and falsify what the verifier takes the proof to mean.
"""

from itertools import product

import pytest
from both import inside
from fresh_cases import WORDS, folder_of

from tessera.second_verifier import circuit, opening, protocol
from tessera.second_verifier.__main__ import parse
from tessera.second_verifier.errors import Rejected
from tessera.second_verifier.field import ONE
from tessera.second_verifier.messages import Affine, Messages
from tessera.second_verifier.verify import verify


def reason_for_rejecting(tessera, case):
    with inside(folder_of(tessera, case)), pytest.raises(Rejected) as raised:
        verify(parse(WORDS[case]))
    return str(raised.value)


CHECKS = [
    "the inverse of a denominator",
    "a repeated denominator",
    "the sum of the lookups",
    "a level of the lookups",
    "a sumcheck of products",
    "an unmasked sum",
]


@pytest.mark.parametrize(
    ("case", "falsified"),
    [*product(["renewed"], CHECKS), *product(["generation"], [*CHECKS, "a reduction"])],
)
def test_a_check_that_is_put_off_reaches_the_opening(tessera, monkeypatch, case, falsified):
    check = Messages.check

    def off_by_one(messages, left, right, what):
        check(messages, left + Affine(ONE) if what == falsified else left, right, what)

    monkeypatch.setattr(Messages, "check", off_by_one)
    assert "an opening is wrong" in reason_for_rejecting(tessera, case)


def shift_a_range(segment):
    segment.lookups[0].offset += 1


def shift_a_zero(segment):
    next(zero for zero in segment.zeros if isinstance(zero, circuit.Sum)).constant += 1


def change_an_output(segment):
    _, (_, output) = segment.zeros[-1].terms
    assert isinstance(output, circuit.Public)
    output.values[0] += 1


def falsify_last_segment(monkeypatch, falsify):
    run = protocol.Verifier.run

    def run_on_another_circuit(verifier):
        falsify(verifier.circuit.segments[-1])
        return run(verifier)

    monkeypatch.setattr(protocol.Verifier, "run", run_on_another_circuit)


@pytest.mark.parametrize("case", ["renewed", "no-hiding"])
@pytest.mark.parametrize("falsify", [shift_a_range, shift_a_zero, change_an_output])
def test_a_relation_reaches_the_opening(tessera, monkeypatch, case, falsify):
    falsify_last_segment(monkeypatch, falsify)
    assert "the inference proof: an opening is wrong" in reason_for_rejecting(tessera, case)


@pytest.mark.parametrize(("case", "fault"), [("open", "a reduction"), ("generation", "an opening")])
@pytest.mark.parametrize("falsify", [shift_a_range, shift_a_zero])
def test_a_relation_reaches_the_reduction(tessera, monkeypatch, case, fault, falsify):
    """Under masking, the reduction's check is put off to the opening of the masks."""
    falsify_last_segment(monkeypatch, falsify)
    assert f"the inference proof: {fault} is wrong" in reason_for_rejecting(tessera, case)


@pytest.mark.parametrize("piece", ["a named commitment", "advice", "masks", "folded rows"])
@pytest.mark.parametrize("case", ["renewed", "generation"])
def test_a_column_reaches_the_opening(tessera, monkeypatch, case, piece):
    read_values = opening.read_values

    def one_wrong(transcript, row, positions):
        *values, last = read_values(transcript, row, positions)
        return [*values, last + ONE if row.piece.name == piece else last]

    monkeypatch.setattr(opening, "read_values", one_wrong)
    assert "the inference proof: an opening is wrong" in reason_for_rejecting(tessera, case)
