"""Includes point one way, and the trusted base stands alone."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SOURCES = (".c", ".h", ".cu", ".cuh", ".def")
# The only layers that may name each library's headers.
OWNERS = {
    r"hdf5\.h": {"files", "output"},
    r"mpi\.h|nccl\.h": {"cluster"},
    r"cuda.*\.h|cublas.*\.h": {"kernels", "cluster"},
}


def read_layers():
    """Gives each layer's folder, and the layers that it may include."""
    folders, allowed = {"arith": "kernels/arith"}, {"arith": {"arith"}}
    text = (ROOT / "cmake" / "Layers.cmake").read_text()
    for name, folder, rest in re.findall(r"^add_layer\((\w+) (\S+?)( .*)?\)$", text, re.M):
        uses = rest.partition("USES")[2].partition("LIBRARIES")[0].split()
        folders[name] = folder
        allowed[name] = {name, "arith"}.union(*(allowed[used] for used in uses))
    return folders, allowed


FOLDERS, ALLOWED = read_layers()


def layer_of(path):
    return next(
        (name for name, folder in FOLDERS.items() if path.is_relative_to(ROOT / folder)), None
    )


def sources_of(layer):
    found = (ROOT / FOLDERS[layer]).rglob("*")
    return [path for path in found if path.suffix in SOURCES and layer_of(path) == layer]


def test_every_folder_is_a_layer():
    assert {layer_of(path) for path in (ROOT / "src").iterdir() if path.is_dir()} <= set(FOLDERS)


@pytest.mark.parametrize("layer", FOLDERS)
def test_a_layer_includes_only_those_under_it(layer):
    assert sources_of(layer)
    for path in sources_of(layer):
        for name in re.findall(r'^#include "(.+)"', path.read_text(), re.M):
            target = ROOT / name if name.startswith("kernels/") else ROOT / "src" / name
            assert name == "tessera.h" or layer_of(target) in ALLOWED[layer], f"{path}: {name}"
        for name in re.findall(r"^#include <(.+)>", path.read_text(), re.M):
            for pattern, owners in OWNERS.items():
                assert layer in owners or not re.fullmatch(pattern, name), f"{path}: {name}"


@pytest.mark.slow
def test_the_trusted_base_links_with_the_c_library_alone(tmp_path):
    assert ALLOWED["verifier"] == {"verifier", "base", "arith"}
    compiler = ["cc", "-std=c11", "-D_DEFAULT_SOURCE", "-fPIC", f"-I{ROOT}", f"-I{ROOT / 'src'}"]
    for layer in ("base", "verifier"):
        sources = [path for path in sources_of(layer) if path.suffix == ".c"]
        link = ["-shared", "-Wl,--no-undefined", "-o", tmp_path / f"lib{layer}.so"]
        libraries = [tmp_path / "libbase.so"] if layer == "verifier" else []
        subprocess.run([*compiler, *link, *sources, *libraries, "-lm"], check=True)
    needs = subprocess.check_output(["nm", "-u", tmp_path / "libverifier.so"], text=True)
    assert "guarded" in needs
    assert not re.findall(r" (_?exit|_Exit|abort|fopen|open|fork|read|write|getenv)\b", needs)
