"""Proofs at sizes that only a GPU takes in a test's time. Each benchmark verifies its own."""

import pytest


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "size", "ranks"),
    [
        ("train-mlp", 64, 1),
        ("prove-mlp", 100, 2),
        ("prove-resnet18", 1, 1),
        ("prove-gpt2-128", 50, 1),
        ("prove-llama-1b", 16, 1),
        ("prove-llama-8b", 16, 1),
    ],
)
def test_the_proof_verifies_in_the_planned_memory(tessera, name, size, ranks):
    options = ("--size", size, "--runs", 1, "--json")
    result = tessera("bench", name, *options, ranks=ranks, backend="cuda").json
    assert result["checked"] and result["security_bits"] >= 128
    assert result["peak_run_bytes"] <= result["planned_peak_bytes"]
