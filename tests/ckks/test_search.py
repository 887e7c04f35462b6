import shutil

import h5py
import numpy as np
import pytest
from ckks_support import decrypt, encrypt, keygen, score, unit_vectors


@pytest.mark.parametrize(
    ("ranks", "key", "encrypted"),
    [(1, "sk.h5", False), (3, "ek.h5", False), (3, "sk.h5", True), (1, "ek.h5", True)],
)
def test_scores_and_best_matches_are_numpys(tessera, backend, ranks, key, encrypted):
    gallery, queries = unit_vectors(3 * 4096 + 17, 37), unit_vectors(3, 37, seed=1)
    options = {"ranks": ranks, "backend": backend}
    keygen(tessera, backend=backend)
    encrypt(tessera, gallery.astype(np.float32), "g.h5", key=key, **options)
    if encrypted:
        encrypt(tessera, queries, "q.h5", "--as", "queries", key=key, **options)
    score(tessera, "q.h5" if encrypted else queries, "--key", "ek.h5", **options)
    expected = queries @ gallery.T
    scores = decrypt(tessera, "s.h5", backend=backend)
    assert scores.shape == expected.shape and np.abs(scores - expected).max() < 1e-4
    best = np.argsort(-expected)[:, :5]
    assert np.array_equal(decrypt(tessera, "s.h5", "--top", 5, dataset="indices"), best)
    assert np.array_equal(decrypt(tessera, "s.h5", "--top", 5), np.take_along_axis(scores, best, 1))


@pytest.mark.parametrize(
    ("degree", "primes", "limbs", "norm", "error"),
    [
        (2048, "54", 1, 1, 1e-4),
        (4096, "40,30,39", 1, 1, 1e-4),
        (8192, "60,40,40,60", 2, 1000, 1e-5),
        (16384, "60,60,60", 1, 1, 1e-7),
        (32768, "30,30,30,30,30,30,60", 5, 1, 1e-5),
    ],
)
def test_other_chains(tessera, backend, degree, primes, limbs, norm, error):
    gallery, queries = norm * unit_vectors(50, 3), unit_vectors(2, 3, seed=1)
    keygen(tessera, "--degree", degree, "--primes", primes, backend=backend)
    encrypt(tessera, gallery, "g.h5", backend=backend)
    encrypt(tessera, queries, "q.h5", "--as", "queries", backend=backend)
    assert np.abs(decrypt(tessera, "g.h5") - gallery).max() < error
    assert np.abs(decrypt(tessera, "q.h5") - queries).max() < error
    for given in (queries, "q.h5"):
        summary = score(tessera, given, "--key", "ek.h5", "--json", backend=backend).json
        assert summary["limbs"] == limbs
        assert np.abs(decrypt(tessera, "s.h5", backend=backend) - queries @ gallery.T).max() < error


def test_ranks_back_end_and_streaming_change_no_byte(tessera, backend, contents):
    gallery, queries = unit_vectors(4 * 2048 + 1, 5), unit_vectors(5, 5, seed=1)
    keygen(tessera, "--degree", 4096, "--primes", "40,30,39", "--seed", 1)
    encrypt(tessera, gallery, "g.h5", "--seed", 2)
    encrypt(tessera, gallery, "g3.h5", "--seed", 2, ranks=3, backend=backend)
    encrypt(tessera, queries, "q.h5", "--as", "queries")
    assert contents(tessera.directory / "g.h5") == contents(tessera.directory / "g3.h5")
    for given in (queries, "q.h5"):
        score(tessera, given, "--key", "ek.h5")
        tight = ["--key", "ek.h5", "--memory", 6, "--json"]
        summary = score(tessera, given, *tight, output="s3.h5", ranks=3, backend=backend).json
        assert (summary["gallery_batches"], summary["query_batches"]) == (2, 3)
        assert contents(tessera.directory / "s.h5") == contents(tessera.directory / "s3.h5")


def test_every_ciphertext_has_its_own_seed(tessera):
    keygen(tessera)
    seeds = []
    for name in ("a.h5", "b.h5"):
        encrypt(tessera, np.zeros((4097, 3)), name, ranks=2)
        with h5py.File(tessera.directory / name) as file:
            assert file["ciphertexts"].shape == (2, 3, 1, 1, 8192)
            seeds += list(file["seeds"][...].flat)
    assert len(set(seeds)) == 2 * 6 * 8


def test_only_the_secret_file_has_the_secret(tessera, contents):
    keygen(tessera)
    assert set(contents(tessera.directory / "ek.h5")) == {
        "primes",
        "public_key",
        "relinearisation_key",
    }
    assert (tessera.directory / "sk.h5").stat().st_mode & 0o777 == 0o600
    before = contents(tessera.directory / "sk.h5")
    assert "exists" in keygen(tessera, status=2).stderr
    assert contents(tessera.directory / "sk.h5") == before
    info = tessera("info", "ek.h5", "--json").json
    assert (info["degree"], info["modulus_bits"], info["security_bits"]) == (8192, 120, 192)


def test_one_vector_and_a_decryption_are_queries_too(tessera):
    gallery = unit_vectors(4, 600)
    keygen(tessera, "--degree", 2048, "--primes", 54)
    encrypt(tessera, gallery, "g.h5")
    score(tessera, gallery[2])
    assert decrypt(tessera, "s.h5", "--top", 1, dataset="indices").tolist() == [[2]]
    decrypt(tessera, "g.h5")
    score(tessera, "y.h5")
    assert np.abs(decrypt(tessera, "s.h5") - gallery @ gallery.T).max() < 1e-4


def test_the_largest_scores_that_are_accepted_do_not_wrap(tessera):
    keygen(tessera)
    encrypt(tessera, np.ones((4096, 1)), "g.h5")
    score(tessera, np.array([[1.995], [-1.995]]))
    assert np.abs(decrypt(tessera, "s.h5") - [[1.995], [-1.995]]).max() < 1e-4
    assert "overflow" in score(tessera, np.array([[2.0]]), status=2).stderr
    encrypt(tessera, np.full((4096, 1), 30), "g.h5", "--scale", 24)
    score(tessera, np.array([[-60]]))
    assert np.abs(decrypt(tessera, "s.h5") + 1800).max() < 0.01


def test_the_shipped_job_finds_the_same_digit(tessera, backend):
    for name in ("search.yaml", "embeddings.h5"):
        shutil.copy(tessera.root / "jobs" / "search" / name, tessera.directory)
    tessera("run", "search.yaml", backend=backend)
    with h5py.File(tessera.directory / "embeddings.h5") as data:
        gallery, queries = (
            data[f"{part}/vectors"][...].astype(float) for part in ("gallery", "queries")
        )
        labels, truth = data["gallery/labels"][...], data["queries/labels"][...]
    with h5py.File(tessera.directory / "results/matches.h5") as matches:
        values, indices = matches["values"][...], matches["indices"][...]
    scores = queries @ gallery.T
    assert np.abs(values - np.take_along_axis(scores, indices, 1)).max() < 1e-4
    assert np.abs(values + np.sort(-scores)[:, :5]).max() < 1e-4
    assert (labels[indices[:, 0]] == truth).sum() >= 95
