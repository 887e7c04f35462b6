"""An entry that left a test out tells CTest so, and a skip never hides a failure."""

import os
import shutil
import subprocess
import sys

import pytest

PASSED, FAILED, SKIPPED = 0, 1, 77
BODIES = {"pass": "assert True", "fail": "assert False", "skip": "pytest.skip()"}


@pytest.mark.parametrize(
    ("outcomes", "status"),
    [("pass", PASSED), ("skip", SKIPPED), ("pass skip", SKIPPED), ("skip fail", FAILED)],
)
def test_a_python_entry(tessera, tmp_path, outcomes, status):
    shutil.copy(tessera.root / "tests" / "conftest.py", tmp_path)
    tests = [f"def test_{outcome}(): {BODIES[outcome]}" for outcome in outcomes.split()]
    (tmp_path / "test_entry.py").write_text("\n".join(["import pytest", *tests]))
    command = [sys.executable, "-m", "pytest", "--skip-status", "test_entry.py"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == status


@pytest.mark.parametrize(
    ("program", "chosen", "status"),
    [
        ("test_seal_answers", "*", SKIPPED),
        ("test_tfhe_vectors", "*", SKIPPED),
        ("test_tfhe_vectors", "digits_*", PASSED),
        ("test_tfhe_vectors", "no_such_test", SKIPPED),
    ],
)
def test_a_c_entry_without_outside_vectors(tessera, tmp_path, program, chosen, status):
    command = [tessera.launcher, "1", tessera.program.parent / "tests" / program]
    variables = os.environ | {"TESSERA_VECTORS": str(tmp_path), "TEST_FILTER": chosen}
    assert subprocess.run(command, env=variables, capture_output=True).returncode == status
