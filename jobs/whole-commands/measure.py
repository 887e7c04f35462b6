"""Times whole commands on large files, beside plain I/O of as many bytes, and checks each result.

    PYTHONPATH=analysis python jobs/whole-commands/measure.py build/tessera SCRATCH [NAME ...]

At full size it needs a GPU with 40 GB, and 30 GB both in SCRATCH and of free memory.
"""

import argparse
import json
import os
import resource
import runpy
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

import tessera
from tessera.bench.decoders import LLAMA_1B

GOLDILOCKS = 2**64 - 2**32 + 1
BLOCK, DIM = 4096, 512  # vectors in a block of a gallery, and their length
PREPARE_LLAMA = Path(__file__).resolve().parents[1] / "llama-8b" / "prepare.py"
random = np.random.default_rng(0)


def save(name: str, shape: tuple[int, ...], pieces: Iterable[NDArray[Any]], dtype: str) -> None:
    with open(name, "wb") as file:
        header = {"descr": dtype, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        for piece in pieces:
            file.write(piece.astype(dtype, copy=False).data)
        os.fsync(file.fileno())


def load(name: str, dataset: str, part: Any = ...) -> NDArray[Any]:
    with h5py.File(name) as file:
        return np.asarray(file[dataset][part])


def plain_io(inputs: list[str], result_bytes: int) -> float:
    """One thread reads the inputs, and then writes and syncs as many bytes as the result has."""
    buffer = memoryview(bytearray(16 << 20))
    start = time.perf_counter()
    for name in inputs:
        with open(name, "rb", buffering=0) as source:
            while source.readinto(buffer):
                pass
    with open("plain", "wb", buffering=0) as file:
        while result_bytes:
            result_bytes -= file.write(buffer[:result_bytes])
        os.fsync(file.fileno())
    seconds = time.perf_counter() - start
    os.remove("plain")
    return seconds


class Workloads:
    def __init__(self, program: Path, shrink: int) -> None:
        self.program, self.shrink = program, shrink

    def run(self, line: str) -> None:
        subprocess.run([self.program, *line.split()], check=True, stdout=subprocess.DEVNULL)

    def time(self, line: str, output: str) -> None:
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        self.run(f"{line} -o {output}")
        seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        with h5py.File(output) as file:
            phases = {name: round(row[0], 3) for name, row in file["run/seconds"].items()}
        inputs = [word for word in line.split() if word.endswith((".npy", ".h5"))]
        figures = {
            "command": line.split()[0],
            "seconds": round(seconds, 2),
            "plain_io_seconds": round(plain_io(inputs, os.path.getsize(output)), 2),
            "cpu_seconds": round(sum(after[:2]) - sum(before[:2]), 1),
            "phases": phases,
        }
        print(json.dumps(figures), flush=True)

    def prove(self) -> None:
        """The 1B Llama's shape, with random weights, on 512 tokens."""
        shrunk = {
            n: max(LLAMA_1B[n] // self.shrink, 1) for n in ("num_hidden_layers", "vocab_size")
        }
        prepare = runpy.run_path(str(PREPARE_LLAMA))["prepare"]
        prepare(Path(), LLAMA_1B | shrunk, tokens=max(512 // self.shrink, 16))
        self.run("import llama --calibrate calibration.npy --class-only -o llama.h5")
        self.run("commit llama.h5")
        self.time("prove llama.h5 --input prompt.npy --profile", "proof.h5")
        self.run("verify proof.h5 --model llama.pub.h5 --input prompt.npy")

    def merkle(self) -> None:
        """Each subtree of 1,024 leaves is the same, and has the root that the CPU gives it."""
        tile = random.integers(0, GOLDILOCKS, (1024, 135), np.uint64)
        tiles = 4096 // self.shrink
        save("leaves.npy", (tiles * len(tile), 135), [tile] * tiles, "<u8")
        self.time(f"merkle leaves.npy --cap-height {tiles.bit_length() - 1}", "tree.h5")
        np.save("leaves.npy", tile)
        self.run("merkle leaves.npy --backend cpu -o tile.h5")
        assert np.all(load("tree.h5", "cap") == load("tile.h5", "cap"))

    def ntt(self) -> None:
        """Coefficients that repeat r times have r times one period's values, and zeros between."""
        tile = random.integers(0, GOLDILOCKS, 4096, np.uint64)
        repeats = 2**15 // self.shrink
        save("x.npy", (repeats * len(tile),), [tile] * repeats, "<u8")
        self.time("ntt x.npy", "y.h5")
        np.save("x.npy", tile)
        self.run("ntt x.npy --backend cpu -o tile.h5")
        values = load("y.h5", "values").reshape(-1, repeats)
        expected = [value * repeats % GOLDILOCKS for value in load("tile.h5", "values").tolist()]
        assert values[:, 0].tolist() == expected
        assert not values[:, 1:].any()

    def pbs(self) -> None:
        messages, table = random.integers(0, 16, 100_000 // self.shrink), random.permutation(16)
        np.save("messages.npy", messages)
        np.save("table.npy", table)
        self.run("keygen tfhe --secret tfhe-sk.h5 --public tfhe-ek.h5 --backend cpu")
        self.run("encrypt messages.npy --key tfhe-sk.h5 -o in.h5 --backend cpu")
        self.time("pbs in.h5 --key tfhe-ek.h5 --tables table.npy", "out.h5")
        self.run("decrypt out.h5 --key tfhe-sk.h5 -o y.h5 --backend cpu")
        assert np.array_equal(load("y.h5", "values"), table[messages])

    def search(self) -> None:
        """Block b holds one set of unit vectors, turned by b places."""
        tile = random.normal(size=(BLOCK, DIM))
        tile = (tile / np.linalg.norm(tile, axis=1, keepdims=True)).astype(np.float32)
        blocks = range(256 // self.shrink)
        turned = (np.roll(tile, b, axis=0) for b in blocks)
        save("vectors.npy", (len(blocks) * BLOCK, DIM), turned, "<f4")
        np.save("queries.npy", tile[:64])
        self.run("keygen ckks --secret sk.h5 --public ek.h5 --backend cpu")
        self.time("encrypt vectors.npy --key sk.h5", "gallery.h5")
        self.time("score gallery.h5 --queries queries.npy", "scores.h5")
        self.time("decrypt scores.h5 --key sk.h5", "y.h5")
        exact = np.hstack([np.roll(tile @ tile[63], b) for b in blocks])
        assert np.abs(load("y.h5", "values", 63) - exact).max() < 1e-5
        resident(tile[63], exact)


def median_ms(work: Callable[[], object]) -> float:
    times = []
    for _ in range(21):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return round(1000 * statistics.median(times), 2)


def resident(query: NDArray[np.float32], exact: NDArray[np.float32]) -> None:
    """One query on a gallery that stays on the device, up to scores in host memory."""
    secret, public = tessera.CkksKey("sk.h5"), tessera.CkksKey("ek.h5")
    start = time.perf_counter()
    with tessera.Gallery("gallery.h5") as gallery:
        loading = time.perf_counter() - start
        scores = gallery.score(query)
        out = scores.words()
        figures = {
            "load_seconds": round(loading, 2),
            "query_ms": median_ms(lambda: gallery.score(query).words(out)),
            "query_to_new_array_ms": median_ms(lambda: gallery.score(query).words()),
            "query_and_top_5_ms": median_ms(lambda: secret.top(gallery.score(query), 5)),
            "hidden_query_ms": median_ms(
                lambda: gallery.score(query, key=public, hide_queries=True).words(out)
            ),
        }
    assert np.abs(secret.decrypt(secret.receive(scores.shape, out)) - exact).max() < 1e-5
    print(json.dumps({"command": "resident gallery", **figures}), flush=True)


def main() -> None:
    names = ["prove", "merkle", "ntt", "pbs", "search"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("program", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("names", nargs="*", default=names, help=f"any of {', '.join(names)}")
    parser.add_argument("--shrink", type=int, default=1, choices=[2**k for k in range(9)])
    options = parser.parse_args()
    workloads, scratch = (
        Workloads(options.program.resolve(), options.shrink),
        options.scratch.resolve(),
    )
    for name in options.names:
        with tempfile.TemporaryDirectory(dir=scratch) as directory:
            os.chdir(directory)
            getattr(workloads, name)()


if __name__ == "__main__":
    main()
