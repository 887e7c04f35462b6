import hashlib
import json

import h5py
import numpy as np
import pytest

Q = 1152921504606584833  # 1 modulo 2^17


def transform(tessera, words, modulus, *arguments, **options):
    np.save(tessera.directory / "x.npy", words)
    command = ["ntt", "x.npy", "--negacyclic", "--modulus", modulus, "-o", "y.h5", "--json"]
    summary = tessera(*command, *arguments, **options).json
    with h5py.File(tessera.directory / "y.h5") as file:
        return file["values"][...], summary["root"]


def seal_input(n, prime):
    i = np.arange(n, dtype=np.uint64)
    words = i * i * np.uint64(6364136223846793005) + i * np.uint64(1442695040888963407)
    return (words + np.uint64(1)) % np.uint64(prime)


def digest(values):
    return hashlib.sha256(values.astype("<u8").tobytes()).hexdigest()


def test_published_value(tessera, backend):
    """From Microsoft SEAL 4.4.3."""
    values, _ = transform(tessera, seal_input(32768, Q), Q, backend=backend)
    assert digest(values) == "a52daaef20b8362a5b03a46d1748998ad007074e1b34dec32b172780ab740869"


@pytest.mark.parametrize(
    "ranks", [1, *(pytest.param(n, marks=pytest.mark.slow) for n in (2, 3, 4))]
)
def test_seals_known_answers(tessera, backend, vectors, ranks):
    """In one job, since ranks that share a GPU take seconds to start."""
    cases, steps = json.loads((vectors / "seal_ntt.json").read_text())["cases"], []
    for i, case in enumerate(cases):
        batch = np.tile(seal_input(case["n"], case["prime"]), (ranks + 1, 1))
        np.save(tessera.directory / f"{i}.npy", batch)
        files = {"input": f"{i}.npy", "output": f"{i}.h5"}
        steps.append({"ntt": {**files, "negacyclic": True, "modulus": case["prime"]}})
    (tessera.directory / "job.yaml").write_text(json.dumps({"steps": steps}))
    done = tessera("run", "job.yaml", "--json", ranks=ranks, backend=backend).json["steps"]
    for i, (case, step) in enumerate(zip(cases, done, strict=True)):
        assert step["summary"]["root"] == case["root"]
        with h5py.File(tessera.directory / f"{i}.h5") as file:
            assert {digest(row) for row in file["values"]} == {case["sha256"]}


@pytest.mark.parametrize(("shape", "ranks"), [((1024,), 2), ((5, 65536), 3), ((2, 2048), 4)])
def test_pointwise_products_are_negacyclic(tessera, backend, shape, ranks):
    words = np.random.default_rng(1).integers(0, Q, shape, dtype=np.uint64)
    x = np.zeros(shape[-1], np.uint64)
    x[1] = 1
    values, _ = transform(tessera, words, Q, ranks=ranks, backend=backend)
    product = values.astype(object) * transform(tessera, x, Q)[0].astype(object) % Q
    options = {"ranks": ranks, "backend": backend}
    shifted, _ = transform(tessera, product.astype(np.uint64), Q, "--inverse", **options)
    words[..., -1] = np.uint64(Q) - words[..., -1]
    assert np.array_equal(shifted, np.roll(words, 1, axis=-1))


@pytest.mark.parametrize(
    ("words", "arguments", "message"),
    [
        (np.zeros(1000), ["--modulus", 12289], "length 1000"),
        (np.zeros(4096), ["--modulus", 12289], "12289 has no root"),
        (np.zeros(1024), ["--modulus", 2049], "2049 is not prime"),
        (np.zeros(1024), ["--modulus", 2**64 - 2**32 + 1], "18446744069414584321 has more"),
        (np.eye(2, 1024, 1023)[::-1] * 12290, ["--modulus", 12289], "polynomial 1 is 12290"),
        (np.zeros(1024), [], "--modulus"),
        (np.zeros(1024), ["--modulus", 12289, "--coset", 7], "--coset"),
    ],
)
def test_refusals_name_the_value(tessera, words, arguments, message):
    np.save(tessera.directory / "x.npy", words.astype(np.uint64))
    result = tessera("ntt", "x.npy", "--negacyclic", *arguments, "-o", "y.h5", status=2)
    assert message in result.stderr
    assert not (tessera.directory / "y.h5").exists()


@pytest.mark.parametrize(
    ("name", "size"),
    [("negacyclic-4096", 7), ("negacyclic-32768", 3), ("score-one", 1), ("score-64", 1)],
)
@pytest.mark.slow
def test_benchmarks_check_themselves(tessera, backend, name, size):
    arguments = ["bench", name, "--size", size, "--runs", 1, "--json"]
    assert tessera(*arguments, backend=backend, ranks=2).json["checked"]
