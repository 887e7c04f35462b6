"""What the files of a search give away, and the options that withhold it."""

import h5py
import numpy as np
import pytest
from ckks_support import decrypt, encrypt, keygen, score, unit_vectors

GALLERY, QUERY = unit_vectors(2500, 2), unit_vectors(1, 2, seed=1)
HIDE = ["--hide-queries", "--key", "ek.h5"]


@pytest.fixture(scope="module")
def keyed(module_tessera):
    keygen(module_tessera, "--degree", 4096, "--primes", "54,52", "--seed", 1)
    encrypt(module_tessera, GALLERY, "g.h5")
    return module_tessera


def solve_for_the_query(directory):
    """Two words of a score are two linear equations in a query of two coordinates."""
    with h5py.File(directory / "g.h5") as gallery, h5py.File(directory / "s.h5") as scores:
        prime, scale = int(gallery["primes"][0]), gallery.attrs["scale"]
        (a, c), (b, d) = gallery["ciphertexts"][0, :, 0, 0, :2].tolist()
        e, f = scores["ciphertexts"][0, 0, 0, 0, :2].tolist()
    inverse = pow(a * d - b * c, -1, prime)
    weights = [(e * d - b * f) * inverse, (a * f - e * c) * inverse]
    return np.array([((w + prime // 2) % prime - prime // 2) / scale for w in weights])


def test_the_files_give_a_clear_query_away_unless_it_is_hidden(keyed, backend):
    score(keyed, QUERY, backend=backend)
    assert np.abs(solve_for_the_query(keyed.directory) - QUERY).max() < 1e-6
    found = []
    for _ in range(2):
        score(keyed, QUERY, *HIDE, backend=backend)
        found.append(solve_for_the_query(keyed.directory))
        assert np.abs(found[-1]).max() > 100
        assert np.abs(decrypt(keyed, "s.h5") - QUERY @ GALLERY.T).max() < 1e-4
    assert np.all(found[0] != found[1])


def test_every_score_has_its_own_randomness_on_any_ranks(keyed, contents):
    score(keyed, np.zeros((3, 2)), *HIDE, "--seed", 2)
    with h5py.File(keyed.directory / "s.h5") as file:
        assert len(set(file["ciphertexts"][..., 0].flat)) == 3 * 2 * 2
    score(keyed, np.zeros((3, 2)), *HIDE, "--seed", 2, "--memory", 1, output="t.h5", ranks=3)
    assert contents(keyed.directory / "s.h5") == contents(keyed.directory / "t.h5")


def test_hiding_needs_the_public_key_and_real_randomness(tessera):
    keygen(tessera, "--degree", 2048, "--primes", 53)
    encrypt(tessera, GALLERY[:4], "g.h5")
    assert "--key must name a public" in score(tessera, QUERY, "--hide-queries", status=2).stderr
    assert "--seed" in score(tessera, QUERY, *HIDE, "--seed", 1, status=2).stderr


@pytest.mark.parametrize("top", [None, 3])
def test_indices_only_leaves_out_the_values(keyed, contents, top):
    query = np.array([[0.0, 1.0]])
    gallery = np.array([[0, 0.1], [0, 0.9], [0, -0.5], [0, 0.4]])
    encrypt(keyed, gallery, "few.h5")
    score(keyed, query, gallery="few.h5")
    flags = ["--indices-only", *(["--top", top] if top else [])]
    assert decrypt(keyed, "s.h5", *flags, dataset="indices").tolist() == [[1, 3, 0][: top or 1]]
    assert list(contents(keyed.directory / "y.h5")) == ["indices"]
