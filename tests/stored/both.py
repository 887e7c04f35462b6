"""Runs the two verifiers side by side."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager

import h5py
from fresh_cases import WORDS, folder_of

from tessera.second_verifier.__main__ import parse, summary
from tessera.second_verifier.errors import Rejected, Unusable
from tessera.second_verifier.verify import verify

REJECTED, UNUSABLE = 1, 2


@contextmanager
def inside(directory):
    before = os.getcwd()
    os.chdir(directory)
    try:
        yield
    finally:
        os.chdir(before)


def copy_case(case, tessera):
    for word in WORDS[case]:
        if word.endswith(".h5"):
            shutil.copyfile(folder_of(tessera, case) / word, tessera.directory / word)
    return list(WORDS[case])


def is_part(computed, printed):
    """The first verifier's verdict may say more, but must name the same commitments."""
    if isinstance(computed, list):
        return len(computed) == len(printed) and all(map(is_part, computed, printed))
    if isinstance(computed, dict):
        same_names = computed.get("hides") == printed.get("hides")
        return same_names and all(
            k in printed and is_part(computed[k], printed[k]) for k in computed
        )
    return computed == printed


def run_both(tessera, words):
    """Requires that they agree. Gives the exit status, and the second's verdict or reason."""
    command = [tessera.program, "verify", *words, "--json"]
    first = subprocess.run(command, cwd=tessera.directory, capture_output=True, timeout=300)
    said = first.stderr.decode(errors="replace")
    try:
        with inside(tessera.directory):
            verdict = verify(parse(words))
    except (Rejected, Unusable) as reason:
        status = REJECTED if isinstance(reason, Rejected) else UNUSABLE
        assert first.returncode == status, f"the first: {said}; the second: {reason}"
        return status, str(reason)
    assert first.returncode == 0, f"only the second accepts; the first: {said}"
    printed, computed = json.loads(first.stdout), summary(verdict)
    del computed["segments"]
    assert is_part(computed, printed), f"{computed} {printed}"
    return 0, verdict


def both_accept(tessera, words):
    status, verdict = run_both(tessera, words)
    assert status == 0, verdict
    return verdict


def both_refuse(tessera, words, status=None):
    found, reason = run_both(tessera, words)
    assert found != 0 and status in (None, found), reason
    return reason


def refuse_each(tessera, words, name, edits, status=None):
    """Gives the second verifier's reasons."""
    path = tessera.directory / name
    original, reasons, faults = path.read_bytes(), [], []
    for label, edit in edits.items():
        with h5py.File(path, "r+") as file:
            edit(file)
        try:
            reasons.append(both_refuse(tessera, words, status))
        except AssertionError as fault:
            faults.append(f"{name}, {label}: {fault}")
        path.write_bytes(original)
    assert edits and not faults, "\n".join(faults)
    return reasons
