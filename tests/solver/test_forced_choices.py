"""The relations that choose a token have a solution for the true token alone, and only one.

A token's relations are one step here, since a prefix is forced only by those that follow it. For a
false token the honest prover refuses, so any solution at all is a forgery.
"""

import json

import pytest
from dumped_circuit import Circuit, Step
from forgery import parts_of
from test_forced_cells import dump_circuit

import choices

pytestmark = pytest.mark.slow
# The last two are tied, and all are under 0, which is what lies past the vocabulary.
LOGITS, SCALE = [-2, -3, -3], 0
SEED = 1  # which draws token 2, unless top-k or top-p has left it out
GRAPH = f"tokens t vocabulary=3 max=4\nweight w shape=3 scale={SCALE} bits=3\noutput out w\n"


def parts_in(name, line, *settings):
    """Of the steps with this label, as one."""
    words = ["claim=inference", "format=2", f"@w={','.join(map(str, LOGITS))}", *settings]
    circuit = Circuit(dump_circuit(GRAPH, f"requests={json.dumps(line)}", *words))
    whole = Step(name)
    for step in circuit.steps:
        if step.name.startswith(name) and not any(map(circuit.role, step.unknowns)):
            whole.unknowns += step.unknowns
            whole.relations |= step.relations
    assert whole.relations
    return parts_of(circuit, whole)


def parts_of_choice(token, settings, within=0):
    line = {"prompt_tokens": [0], "answer_tokens": [token], "max_tokens": 1} | settings
    return parts_in("output out", line, f"within={within}")


def has_solution(parts):
    return all(not part.refused or part.forge() for part in parts)


@pytest.mark.parametrize(
    ("settings", "token"),
    [({}, token) for token in range(3)]
    + [({"temperature": 1, "seed": SEED}, token) for token in (1, 2)]
    + [({"temperature": 1, "top_k": 2, "seed": SEED}, token) for token in (1, 2)]
    + [({"temperature": 1, "top_p": 0.6, "seed": SEED}, token) for token in (1, 2)],
)
def test_only_the_true_token_has_cells_and_they_are_forced(settings, token):
    parts = parts_of_choice(token, settings)
    is_true = token == choices.choose(settings, 0, LOGITS, SCALE)
    assert has_solution(parts) == is_true
    assert not is_true or not any(part.refused or part.forge() for part in parts)


@pytest.mark.parametrize(("within", "tokens"), [(999_999, [0]), (1_000_000, [0, 1, 2])])
def test_slack_admits_only_the_tokens_within_it(within, tokens):
    assert [t for t in range(3) if has_solution(parts_of_choice(t, {}, within))] == tokens


@pytest.mark.parametrize("error", [0, 1, 2**16, 2**32])
def test_a_private_prompt_has_only_its_own_tags(error):
    line = {"prompt_tokens": [2, 1], "answer_tokens": [0], "max_tokens": 1, "private": True}
    assert has_solution(parts_in("input t", line, f"tag_error={error}")) == (error == 0)
