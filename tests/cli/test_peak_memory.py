"""A result's peak of host memory is the command's, whoever started it."""

import os
import subprocess
import sys

import h5py
import numpy as np
import pytest

import hub_models
from tessera import peak_memory
from tessera.importer import command

BALLAST = 1 << 29


def recorded(path):
    with h5py.File(path) as file:
        return int(file["run/peak_host_bytes"][0])


@pytest.fixture(scope="module")
def large_parent():
    return np.ones(BALLAST, np.uint8)


def test_the_program_leaves_out_its_parent(tessera, tmp_path, large_parent):
    for name, points in (("few", 8), ("many", 1 << 21)):
        np.save(tmp_path / "x.npy", np.arange(points))
        tessera("ntt", "x.npy", "-o", f"{name}.h5")
    assert recorded(tmp_path / "few.h5") < BALLAST
    assert recorded(tmp_path / "many.h5") > recorded(tmp_path / "few.h5") + (8 << 21)


def test_python_leaves_out_its_parent(tmp_path, large_parent):
    folder, calibration = hub_models.prepare(tmp_path, "llama")
    words = ["import", folder, "--calibrate", calibration, "-o", tmp_path / "net.h5"]
    search = {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-m", "tessera", *words], env=os.environ | search, check=True)
    assert 1 << 24 < recorded(tmp_path / "net.h5") < BALLAST


def test_import_counts_the_engine(tmp_path, monkeypatch):
    monkeypatch.setattr(peak_memory, "_engine_peaks", [0])
    folder, calibration = hub_models.prepare(tmp_path, "llama")
    command.main([str(folder), "--calibrate", str(calibration), "-o", str(tmp_path / "net.h5")])
    monkeypatch.setattr(peak_memory, "_engine_peaks", [0])
    assert recorded(tmp_path / "net.h5") > peak_memory.peak_host_bytes() + (1 << 22)
