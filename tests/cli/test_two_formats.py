"""Format 2 is the default, format 1 goes on working, and a key's tree saves a second commitment."""

import h5py
import numpy as np
import pytest

from small_models import unchecked, write_perceptron

COMMIT = ("commit", "net.h5", "--budget", 4)  # the default takes seconds under the sanitizers
PROVE = ("prove", "net.h5", "--input", "x.npy", "-o", "proof.h5")
VERIFY = ("verify", "proof.h5", "--model", "net.pub.h5")


@pytest.fixture
def files(tessera):
    write_perceptron(tessera.directory)
    return tessera.directory


def versions(directory, *names):
    found = []
    for name in names:
        with h5py.File(directory / name) as file:
            found.append(file.attrs["format_version"])
    return found


@pytest.mark.parametrize(("committed", "proved"), [(1, 1), (1, None), (None, None)])
def test_files_have_the_version_of_their_format(tessera, files, committed, proved):
    tessera(*COMMIT, *(["--format", committed] if committed else []))
    summary = tessera(*PROVE, "--json", *(["--format", proved] if proved else [])).json
    assert summary["proof_format"] == (proved or 2)
    expected = [committed or 2, committed or 2, proved or 2]
    assert versions(files, "net.pub.h5", "net.key.h5", "proof.h5") == expected
    caveats = " ".join(tessera(*VERIFY, "--json").json["caveats"])
    assert ("up to one bit under" in caveats) == (committed == 1)


def test_format_1_refuses_a_later_commitment_and_spends_nothing(tessera, files):
    tessera("commit", "net.h5", "--budget", 1)
    assert "commit with --format 1" in tessera(*PROVE, "--format", 1, status=2).stderr
    assert "later format" in tessera("commit", "net.h5", "--renew", "--format", 1, status=2).stderr
    tessera(*PROVE)


def test_a_renewal_moves_a_model_to_format_2_and_keeps_its_proofs(tessera, files):
    first = tessera(*COMMIT, "--format", 1, "--json").json["model_id"]
    tessera(*PROVE, "--format", 1)
    tessera("commit", "net.h5", "--renew")
    assert versions(files, "net.pub.h5", "net.key.h5") == [2, 2]
    tessera(*VERIFY)
    tessera(*PROVE)
    tessera(*VERIFY, "--expect", first)


@pytest.mark.parametrize("claimed", [None, 1])
def test_a_proof_cannot_pass_for_another_format(tessera, files, claimed):
    tessera(*COMMIT, "--format", 1)
    tessera(*PROVE)
    with h5py.File(files / "proof.h5", "r+") as file:
        del file.attrs["proof_format"]
        if claimed:
            file.attrs["proof_format"] = claimed
    tessera(*VERIFY, status=1)


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_changed_weight_is_found_without_committing_again(tessera, files, ranks):
    """Its columns, under the same random coefficients, would give away the difference."""
    tessera("commit", "net.h5", "--budget", 1)
    with h5py.File(files / "net.h5", "r+") as file:
        file["weights/secret_w2"][2, 6] += 1
    assert "is not the model" in tessera(*PROVE, ranks=ranks, status=2).stderr
    assert not (files / "proof.h5").exists()
    with h5py.File(files / "net.h5", "r+") as file:
        file["weights/secret_w2"][2, 6] -= 1
    tessera(*PROVE, ranks=ranks)
    tessera(*VERIFY)


def test_the_tree_in_the_key_is_used_and_checked(tessera, files):
    tessera(*COMMIT)
    with unchecked(files / "net.key.h5") as key:
        key["top/blocks"][40] ^= 1
    tessera(*PROVE, status=2)
    assert not (files / "proof.h5").exists()


@pytest.mark.slow
def test_a_key_of_format_1_gets_its_tree_cached(tessera):
    write_perceptron(tessera.directory, inputs=2048, hidden=2048, samples=1)
    tessera("commit", "net.h5", "--format", 1, "--no-hiding")
    key, cache = (tessera.directory / name for name in ("net.key.h5", "net.key.h5.top"))
    before = key.read_bytes()
    tessera(*PROVE)
    made = cache.stat()
    tessera(*PROVE)
    tessera(*VERIFY)
    assert cache.stat().st_ino == made.st_ino and made.st_mode & 0o777 == 0o600
    assert key.read_bytes() == before

    with h5py.File(cache, "r+") as file:
        file["top/blocks"][:] = np.roll(file["top/blocks"], 32)
    tessera(*PROVE)
    tessera(*VERIFY)
    assert cache.stat().st_ino != made.st_ino
