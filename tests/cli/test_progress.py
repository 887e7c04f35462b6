"""No command is silent for long, and what it says is of use."""

import fcntl
import os
import pty
import re
import struct
import subprocess
import sys
import termios
import time
from itertools import pairwise

import numpy as np

from token_models import token_model

IMPORT = ("import", "net.onnx", "--calibrate", "x.npy", "-o", "net.h5")
OFTEN = {"TESSERA_PROGRESS_SECONDS": "0.01"}


def stand_in_for_python(directory, body):
    """For a step of `import` that takes long, and calls nothing meanwhile."""
    for name in ("net.onnx", "x.npy"):
        (directory / name).write_text("never read")
    script = directory / "python"
    script.write_text(f"#!{sys.executable}\nimport time\nfrom tessera import progress\n{body}\n")
    script.chmod(0o755)
    return {"TESSERA_PYTHON": str(script)}


def test_a_step_that_reports_nothing_is_never_silent_for_ten_seconds(tessera, tmp_path):
    slow = stand_in_for_python(tmp_path, "progress.report('reading'); time.sleep(17)")
    times, lines = [time.monotonic()], []
    with tessera.start(*IMPORT, env=slow) as process:
        for line in process.stderr:
            times.append(time.monotonic())
            lines.append(line)
    times.append(time.monotonic())
    assert max(later - earlier for earlier, later in pairwise(times)) < 10
    assert len(lines) >= 2
    assert re.fullmatch(r"import: reading, 1\d s so far\n", lines[1])


def test_the_time_left_follows_the_pace(tessera, tmp_path):
    body = "for i in range(4): progress.report('quantising', i, 400); time.sleep(0.5)"
    said = tessera(*IMPORT, env=stand_in_for_python(tmp_path, body) | OFTEN).stderr
    left = re.findall(r"import: quantising, 0% done, about (\d+) min \d+ s left", said)
    assert 2 <= int(left[-1]) <= 8  # 3 min 18 s, on a machine that is not busy


def commit_small_model(tessera):
    token_model(layers=3, width=32, most=128).write(tessera.directory / "net.h5")
    np.save(tessera.directory / "x.npy", np.random.default_rng(0).integers(19, size=(3, 128)))
    tessera("commit", "net.h5", "--no-hiding")
    return "prove", "net.h5", "--input", "x.npy", "--segment-cells", "65536", "-o", "proof.h5"


def test_a_proof_shows_its_phase_its_share_and_the_time_left(tessera):
    done = tessera(*commit_small_model(tessera), "--json", env=OFTEN, ranks=2)
    told = re.findall(r"^prove: proving \((.+)\), (\d+)% done, about .+ left$", done.stderr, re.M)
    shares = [int(share) for _, share in told]
    assert len(set(shares)) >= 2
    assert shares == sorted(shares)
    assert done.json["samples"] == 3


def test_a_terminal_gets_a_bar_that_fits_and_is_cleared(tessera):
    words = [tessera.program, *commit_small_model(tessera), "--backend=cpu"]
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 50, 0, 0))
    shown, one_thread = b"", os.environ | OFTEN | {"OMP_NUM_THREADS": "1"}
    with subprocess.Popen(
        words, cwd=tessera.directory, stdout=theirs, stderr=theirs, env=one_thread
    ):
        os.close(theirs)
        with open(ours, "rb", 0) as terminal:
            try:
                while piece := terminal.read(4096):
                    shown += piece
            except OSError:  # the program has closed its end
                pass
    *bars, summary = shown.decode().split("\r\x1b[K")
    assert any(re.match(r"\[#+\.+\] prove: proving", bar) for bar in bars)
    assert max(map(len, bars)) < 50
    assert summary.startswith("output: proof.h5")
