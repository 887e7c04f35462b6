"""The shared library, through the example that links to it."""

import re
import subprocess

import h5py
import numpy as np
from blocks_reference import from_limbs, run, to_limbs

from small_models import write_perceptron


def example(tessera, *arguments):
    command = [tessera.program.parent / "example_blocks", *arguments]
    return subprocess.run(command, cwd=tessera.directory, capture_output=True, text=True)


def test_it_agrees_with_the_commands(tessera, backend):
    pairs = to_limbs([[0, 1], [2, 3], [4, 5], [6, 7]])
    root = from_limbs(run(tessera, "hash", pairs, "--field", "bls12-381", "--tree")["root"])
    extension = ["--blowup", 4, "--coset", 7, "--order", "bit-reversed"]
    values = run(tessera, "ntt", np.arange(16), *extension)["values"]
    cap = run(tessera, "merkle", values.reshape(8, 8), "--cap-height", 1)["cap"]
    assert example(tessera, "gpu" if backend == "cuda" else "cpu").stdout.splitlines() == [
        f"root {root:#066x}",
        f"cap {cap[0, 0]:#018x}..., and leaf 5 is under it",
    ]


def test_it_verifies_a_proof_and_rejects_a_changed_one(tessera):
    write_perceptron(tessera.directory)
    tessera("commit", "net.h5", "--no-hiding")
    tessera("prove", "net.h5", "--input", "x.npy", "-o", "proof.h5")
    assert "10 samples proved" in example(tessera, "cpu", "proof.h5", "net.pub.h5").stdout
    with h5py.File(tessera.directory / "proof.h5", "r+") as file:
        file["outputs/logits"][0, 0] += 1
    assert example(tessera, "cpu", "proof.h5", "net.pub.h5").returncode == 1
    missing = example(tessera, "cpu", "absent.h5", "net.pub.h5")
    assert missing.returncode == 2
    assert "absent.h5" in missing.stderr


def test_the_library_exports_its_header_and_two_calls_for_the_python_package(tessera):
    """Those two are in api/binding.h, which is not installed."""
    header = (tessera.root / "src" / "tessera.h").read_text()
    private = {"tessera_binding_serve_text", "tessera_binding_shown_claim"}
    command = ["nm", "-D", "--defined-only", tessera.program.parent / "libtessera.so"]
    symbols = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert set(symbols.split()[2::3]) == set(re.findall(r"\b(tessera_\w+)\(", header)) | private
