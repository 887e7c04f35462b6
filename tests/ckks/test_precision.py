"""Scores are right to within the error that is printed, or they are refused."""

import h5py
import numpy as np
import pytest
from ckks_support import decrypt, encrypt, keygen, score, unit_vectors

PLAIN = ["--degree", 4096, "--primes", "54,52"]
ONE_PRIME = ["--degree", 2048, "--primes", "53"]
RESCALED = ["--degree", 8192, "--primes", "60,40,40,60"]


@pytest.mark.parametrize(
    ("parameters", "key", "queries"),
    [
        (PLAIN, "sk.h5", "clear"),
        (PLAIN, "ek.h5", "encrypted"),
        (ONE_PRIME, "ek.h5", "hidden"),
        (ONE_PRIME, "sk.h5", "encrypted"),
        (RESCALED, "sk.h5", "clear"),
        (RESCALED, "sk.h5", "hidden"),
    ],
)
def test_the_expected_error_is_the_measured_one(tessera, parameters, key, queries):
    gallery, asked = unit_vectors(1000, 8) / 2, unit_vectors(2, 8, seed=1)
    keygen(tessera, *parameters)
    fresh = encrypt(tessera, gallery, "g.h5", "--json", key=key).json["expected_error"]
    assert np.std(decrypt(tessera, "g.h5") - gallery) == pytest.approx(fresh, rel=0.2)
    if queries == "encrypted":
        encrypt(tessera, asked, "q.h5", "--as", "queries", key=key)
    flags = ["--key", "ek.h5", "--json", *["--hide-queries"] * (queries == "hidden")]
    said = score(tessera, "q.h5" if queries == "encrypted" else asked, *flags).json
    measured = np.std(decrypt(tessera, "s.h5") - asked @ gallery.T)
    assert measured == pytest.approx(said["expected_error"], rel=0.2)
    assert tessera("info", "s.h5", "--json").stdout.count("expected_error") == 1


@pytest.fixture(scope="module")
def keyed(module_tessera):
    keygen(module_tessera)
    encrypt(module_tessera, unit_vectors(40, 8), "g.h5")
    return module_tessera


@pytest.mark.parametrize("norm", [1e-7, 1e-200])
def test_a_gallery_under_the_noise_is_refused(keyed, norm):
    message = encrypt(keyed, unit_vectors(5, 8) * norm, "tiny.h5", status=2).stderr
    assert "too short" in message
    assert "normalise" in message
    assert not (keyed.directory / "tiny.h5").exists()


def test_a_larger_scale_gives_a_tiny_gallery_right_scores(tessera):
    gallery, asked = unit_vectors(50, 8) * 1e-7, unit_vectors(2, 8, seed=1)
    keygen(tessera, "--primes", "60,60,60")
    assert "warning" not in encrypt(tessera, gallery, "g.h5", "--scale", 55).stderr
    score(tessera, asked)
    assert np.abs(decrypt(tessera, "s.h5") - asked @ gallery.T).max() < 1e-11


def test_a_tiny_gallery_that_was_encrypted_unchecked_is_refused_by_score(keyed):
    keyed("convert", "g.h5", "--to", "seal", "-o", "g.seal")
    keyed("convert", "g.seal", "--from", "seal", "--count", 40, "--max-norm", 1e-7, "-o", "old.h5")
    with h5py.File(keyed.directory / "old.h5") as file:
        assert "expected_error" not in file.attrs
    refused = score(keyed, unit_vectors(1, 8), gallery="old.h5", status=2)
    assert "old.h5: no vector has a norm over 1e-07" in refused.stderr


def test_one_short_vector_in_a_gallery_is_a_warning_and_zeros_are_not(keyed):
    gallery = unit_vectors(5, 8)
    gallery[1] = 0
    assert "warning" not in encrypt(keyed, gallery, "mixed.h5").stderr
    gallery[3] *= 1e-7
    assert "the norm of vector 3" in encrypt(keyed, gallery, "mixed.h5").stderr


@pytest.mark.parametrize("ranks", [1, 3])
def test_one_query_under_the_noise_is_refused(keyed, ranks):
    asked = unit_vectors(4, 8)
    asked[0], asked[2] = 0, asked[2] * 1e-9
    assert "query 2 has norm 1e-09" in score(keyed, asked, status=2, ranks=ranks).stderr
    refused = encrypt(keyed, asked, "q.h5", "--as", "queries", status=2, ranks=ranks)
    assert "vector 2 is too short" in refused.stderr


def test_a_query_near_the_noise_is_a_warning(keyed):
    assert "warning" not in score(keyed, unit_vectors(1, 8) * 1e-4).stderr
    assert "will have an error of 0.5" in score(keyed, unit_vectors(1, 8) * 1e-7).stderr
