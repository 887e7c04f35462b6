"""A gallery that stays on the device, through the Python binding and so through the C library."""

import dataclasses
import gc
import importlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ckks_support import decrypt, encrypt, keygen, score, unit_vectors

# Slow tests stay out of the sanitizers' build, whose library Python cannot load.
pytestmark = pytest.mark.slow

VECTORS, QUERIES = unit_vectors(2100, 6), unit_vectors(3, 6, seed=1)
EXACT = QUERIES @ VECTORS.T


@pytest.fixture(scope="module")
def files(module_tessera):
    for suffix in ("", "2"):
        keygen(module_tessera, "--degree", 4096, "--primes", "54,52", suffix=suffix)
    encrypt(module_tessera, VECTORS, "g.h5")
    return module_tessera


@pytest.fixture
def package(files, monkeypatch):
    monkeypatch.chdir(files.directory)
    monkeypatch.syspath_prepend(files.root / "analysis")
    monkeypatch.setenv("TESSERA_LIBRARY", str(files.program.with_name("libtessera.so")))
    return importlib.import_module("tessera")


@pytest.fixture
def device(backend):
    return "cpu" if backend == "cpu" else 0


def test_scores_are_the_bytes_that_the_command_gives(files, package, contents, backend, device):
    score(files, QUERIES, backend=backend)
    with package.Gallery("g.h5", device) as gallery:
        scores = gallery.score(QUERIES, output="resident.h5")
    assert contents("resident.h5") == contents("s.h5")
    assert scores.words().tobytes() == contents("s.h5")["ciphertexts"][2]
    assert np.abs(decrypt(files, "resident.h5") - EXACT).max() < 6 * scores.shape.expected_error


@pytest.mark.parametrize("how", ["clear", "hidden", "encrypted"])
def test_a_client_and_a_service_exchange_only_words(package, backend, device, how):
    secret, public = package.CkksKey("sk.h5", "cpu"), package.CkksKey("ek.h5", device)
    gallery, queries = package.Gallery("g.h5", device), QUERIES
    if how == "encrypted":
        sent = secret.encrypt_queries(QUERIES)
        queries = public.receive(sent.shape, sent.words().tobytes())
    answers = [gallery.score(queries, key=public, hide_queries=how == "hidden") for _ in range(2)]
    assert np.array_equal(answers[0].words(), answers[1].words()) == (how != "hidden")
    scores = secret.receive(answers[0].shape, answers[0].words())
    values = secret.decrypt(scores)
    assert np.abs(values - EXACT).max() < 1e-4
    matches = secret.top(scores, 4)
    assert np.array_equal(matches.indices, np.argsort(-values)[:, :4])
    assert np.array_equal(matches.values, -np.sort(-values)[:, :4])


def test_a_gallery_made_in_memory_serves_the_commands(files, package, backend, device):
    secret, public = package.CkksKey("sk.h5", device), package.CkksKey("ek.h5", device)
    gallery = public.encrypt_gallery(np.asfortranarray(VECTORS, np.float32))
    assert not np.array_equal(gallery.words(), public.encrypt_gallery(VECTORS).words())
    assert np.abs(secret.decrypt(gallery) - VECTORS).max() < 1e-3
    gallery.save("made.h5")
    score(files, QUERIES, gallery="made.h5")
    assert np.abs(secret.decrypt(package.Ciphertexts("s.h5", device)) - EXACT).max() < 1e-3


def test_many_queries_and_many_threads(package, backend, device):
    gallery, secret = package.Gallery("g.h5", device), package.CkksKey("sk.h5", device)
    many = unit_vectors(400, 6, seed=2)  # more than one batch, and than the slabs hold
    scores = gallery.score(many)
    assert (
        np.abs(
            secret.decrypt(secret.receive(scores.shape, scores.words())) - many @ VECTORS.T
        ).max()
        < 1e-4
    )
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda query: secret.decrypt(gallery.score(query))[0], many[:12]))
    assert np.abs(found - many[:12] @ VECTORS.T).max() < 1e-4


def test_bad_input_is_refused_and_the_gallery_still_serves(package):
    gallery, secret = package.Gallery("g.h5", "cpu"), package.CkksKey("sk.h5", "cpu")
    public, other = package.CkksKey("ek.h5", "cpu"), package.CkksKey("sk2.h5", "cpu")
    scores = gallery.score(QUERIES, output="s.h5")
    shape, words = scores.shape, scores.words()
    refusals = [
        ("dimension 5", lambda: gallery.score(np.ones(5))),
        ("not finite", lambda: gallery.score([np.nan] * 6)),
        ("overflow", lambda: gallery.score(QUERIES * 100)),
        ("lost in the noise", lambda: gallery.score(QUERIES * 1e-9)),
        ("too short", lambda: secret.encrypt_gallery(VECTORS * 1e-7)),
        ("empty", lambda: gallery.score(np.ones((0, 6)))),
        ("real vectors", lambda: gallery.score(QUERIES * 1j)),
        ("public key", lambda: gallery.score(QUERIES, hide_queries=True)),
        ("relinearisation", lambda: gallery.score(secret.encrypt_queries(QUERIES))),
        ("not queries", lambda: gallery.score(scores, key=public)),
        ("wrong key", lambda: gallery.score(other.encrypt_queries(QUERIES), key=public)),
        ("wrong key", lambda: other.decrypt(scores)),
        ("wrong key", lambda: other.receive(shape, words)),
        ("not a secret key", lambda: public.decrypt(scores)),
        ("is for scores", lambda: secret.top(gallery, 1)),
        ("not under its prime", lambda: secret.receive(shape, ~words)),
        ("words; expected", lambda: secret.receive(shape, words[:2])),
        ("do not fit", lambda: secret.receive(dataclasses.replace(shape, columns=1), words)),
        ("would take", lambda: secret.receive(dataclasses.replace(shape, rows=2**50), words)),
        ("words; expected", lambda: scores.words(out=np.empty(5, np.uint64))),
        ("not a gallery", lambda: package.Gallery("s.h5", "cpu")),
        ("holds a key", lambda: package.Gallery("sk.h5", "cpu")),
        ("missing.h5", lambda: package.Gallery("missing.h5", "cpu")),
        ("sk.h5", lambda: scores.save("sk.h5")),
    ]
    for message, attempt in refusals:
        with pytest.raises(ValueError, match=message):
            attempt()
    assert np.array_equal(gallery.score(QUERIES).words(), words)


def test_objects_may_be_closed_in_any_order(package):
    gc.collect()
    with package.Gallery("g.h5") as gallery:
        scores = gallery.score(QUERIES)
    gallery.close()
    with pytest.raises(ValueError, match="closed"):
        gallery.score(QUERIES)
    del gallery
    gc.collect()
    assert np.abs(package.CkksKey("sk.h5").decrypt(scores) - EXACT).max() < 1e-4
