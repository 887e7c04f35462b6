"""jobs/finetune on SmolLM2-135M's real weights. It runs only with TESSERA_REAL_MODELS=1."""

import os
import shutil

import pytest

if not os.environ.get("TESSERA_REAL_MODELS"):
    pytest.skip("set TESSERA_REAL_MODELS=1", allow_module_level=True)

pytestmark = pytest.mark.slow


def test_an_answer_of_the_tuned_model_verifies_back_to_the_base(tessera):
    for name in ("chat", "finetune"):
        ignored = shutil.ignore_patterns("results")
        shutil.copytree(tessera.root / "jobs" / name, tessera.directory / name, ignore=ignored)
    steps = tessera("run", "finetune/job.yaml", "--json", backend="auto", timeout=7200).json[
        "steps"
    ]
    found = {step["command"]: step["summary"] for step in steps}
    losses, lineage = found["train"]["losses"], found["verify"]["lineage"]
    assert losses[-1] < 0.9 * losses[0]
    assert (lineage["base_id"], lineage["steps"]) == (found["commit"]["model_id"], 3)
    assert lineage["trained_weights"] == 30 * 8 * (3 * 576 + 192)
    assert found["verify"]["hiding"]
    assert (tessera.directory / "finetune/results/adapter/adapter_model.safetensors").exists()
