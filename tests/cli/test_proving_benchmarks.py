"""The proving benchmarks, most of which only a GPU takes in a test's time. Each checks itself."""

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
        ("lora-gpt2", 50, 1),
    ],
)
def test_the_proof_verifies_in_the_planned_memory(tessera, name, size, ranks):
    options = ("--size", size, "--runs", 1, "--json")
    result = tessera("bench", name, *options, ranks=ranks, backend="cuda").json
    assert result["checked"] and result["security_bits"] >= 128
    twiddles = 2**23 + 2**16  # that the GPU's transform makes for itself, and no plan sees
    assert result["peak_run_bytes"] <= result["planned_peak_bytes"] + twiddles


@pytest.mark.slow
def test_each_rank_makes_the_model_and_leaves_no_file(tessera, tmp_path):
    options = ("--size", 1, "--runs", 1, "--no-hiding", "--json")
    result = tessera("bench", "prove-mlp", *options, ranks=2, env={"TMPDIR": str(tmp_path)}).json
    assert result["checked"] and result["weight_cells"] > 18e6
    assert not list(tmp_path.glob("tessera-*"))


def test_a_python_that_fails_is_named(tessera):
    failed = tessera("bench", "prove-mlp", env={"TESSERA_PYTHON": "false"}, status=3)
    assert "false could not start" in failed.stderr


@pytest.mark.slow
def test_requests_are_answered_and_proved(tessera, backend):
    options = ("--size", 4, "--runs", 1, "--no-hiding", "--json")
    result = tessera("bench", "prove-llama-small-requests", *options, backend=backend).json
    assert result["checked"] and result["tokens_per_s"] > 0
