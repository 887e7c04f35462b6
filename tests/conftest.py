"""Fixtures that run the program, on any number of ranks and on either back end.

TESSERA names the program; it is build/tessera by default.
"""

import functools
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import h5py
import pytest

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = Path(os.environ.get("TESSERA", ROOT / "build" / "tessera")).resolve()
os.environ["TESSERA"] = str(PROGRAM)  # for the importer, when a test runs it in its own process
LAUNCH = ROOT / "tests" / "support" / "launch"
EXIT_SKIPPED = 77
# As on a real site, ranks get a second between SIGTERM and SIGKILL, in which they can tidy up.
USUAL_KILL = {"OMPI_MCA_odls_base_sigkill_timeout": "1"}


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


class Tessera:
    """Runs the program in `directory`, and requires the given exit status unless that is None."""

    program = PROGRAM
    root = ROOT
    launcher = str(LAUNCH)  # for a sweep or a site file

    def __init__(self, directory):
        self.directory = directory

    def start(self, *arguments, ranks=1, backend="cpu", env=None, **popen):
        words = [str(word) for word in (LAUNCH, ranks, PROGRAM, *arguments)]
        if backend and "--backend" not in words:
            words += ["--backend", backend]
        if backend == "cuda" and ranks > 1:
            words.append("--share-gpu")
        return subprocess.Popen(
            words,
            cwd=self.directory,
            env={**os.environ, "TESSERA_PYTHON": sys.executable, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="replace",
            **popen,
        )

    def __call__(self, *arguments, status=0, timeout=300, **options):
        with self.start(*arguments, **options) as process:
            try:
                stdout, stderr = process.communicate(timeout=timeout)
            finally:
                process.terminate()
        assert status in (None, process.returncode), f"status {process.returncode}:\n{stderr}"
        assert not list(Path(self.directory).rglob("*.partial-*"))
        return Result(process.returncode, stdout, stderr)


@pytest.fixture
def tessera(tmp_path):
    return Tessera(tmp_path)


@pytest.fixture(scope="module")
def module_tessera(tmp_path_factory):
    """For files that a module's tests share, in `module_tessera.directory`."""
    return Tessera(tmp_path_factory.mktemp("module"))


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def backend(request):
    return request.param


@pytest.fixture(scope="session")
def vectors():
    """Other libraries' test vectors, which are not part of the repository."""
    directory = Path(os.environ.get("TESSERA_VECTORS", ROOT.parent / "shared" / "vectors"))
    if not directory.is_dir():
        pytest.skip("no outside test vectors")
    return directory


@pytest.fixture(scope="session")
def contents():
    """Gives a file's datasets outside /run, in a form that is equal when their bytes are."""

    def read(path):
        found = {}

        def visit(name, item):
            if isinstance(item, h5py.Dataset) and not name.startswith("run/"):
                found[name] = (item.dtype, item.shape, item[...].tobytes())

        with h5py.File(path) as file:
            file.visititems(visit)
        return found

    return read


@functools.cache
def has_gpu():
    probe = [LAUNCH.with_name("with-gpu"), "true"]
    return subprocess.run(probe, capture_output=True).returncode == 0


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and not has_gpu():
            item.add_marker(pytest.mark.skip(reason="no GPU"))


def pytest_addoption(parser):
    parser.addoption("--skip-status", action="store_true", help="status 77 if any test is skipped")


def pytest_sessionfinish(session, exitstatus):
    """CTest sees only the status, so a skipped test must change it, though never over a failure."""
    counts = session.config.pluginmanager.get_plugin("terminalreporter").stats
    some_skipped = counts.get("skipped") and session.config.getoption("--skip-status")
    unfailed = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
    if unfailed and (some_skipped or not counts.get("passed")):
        session.exitstatus = EXIT_SKIPPED
