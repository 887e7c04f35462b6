"""What CKKS files and messages say about their own secrecy, and what they must not say."""

import numpy as np
import pytest
from ckks_support import decrypt, encrypt, keygen, score, unit_vectors

SECURE = ["--degree", 4096, "--primes", "54,52"]
VECTORS = unit_vectors(3, 2)


def is_marked(tessera, name):
    return "seeded" in tessera("info", name, "--json").json


@pytest.mark.parametrize("seed", [[], ["--seed", 1]])
def test_the_mark_of_a_seeded_key_reaches_every_result(tessera, seed):
    keygen(tessera, *SECURE, *seed)
    results = {
        "g.h5": encrypt(tessera, VECTORS, "g.h5"),
        "q.h5": encrypt(tessera, VECTORS, "q.h5", "--as", "queries", key="ek.h5"),
        "s.h5": score(tessera, VECTORS),
        "e.h5": score(tessera, "q.h5", "--key", "ek.h5", output="e.h5"),
        "y.h5": tessera("decrypt", "s.h5", "--key", "sk.h5", "-o", "y.h5"),
    }
    exported = tessera("convert", "g.h5", "--to", "seal", "-o", "g.seal")
    assert ("not secret" in exported.stderr) == bool(seed)
    back = ["convert", "g.seal", "--from", "seal", "--count", 3]
    results["back.h5"] = tessera(*back, "--key", "ek.h5", "-o", "back.h5")
    # A gallery that has lost its mark gets it back from the key, or from the queries.
    tessera(*back, "-o", "bare.h5")
    results["k.h5"] = score(tessera, VECTORS, "--key", "ek.h5", gallery="bare.h5", output="k.h5")
    for name, result in results.items():
        assert ("not secret" in result.stderr) == is_marked(tessera, name) == bool(seed), name


def test_a_seeded_key_does_not_fix_the_randomness_of_encryption(tessera, contents):
    keygen(tessera, *SECURE, "--seed", 1)
    for name in ("a.h5", "b.h5"):
        encrypt(tessera, VECTORS, name)
    assert contents(tessera.directory / "a.h5") != contents(tessera.directory / "b.h5")


def test_a_refusal_does_not_depend_on_the_secret_value(tessera):
    keygen(tessera, *SECURE)
    first, second = (encrypt(tessera, [[1], [v]], "g.h5", status=2) for v in (731, -40.5))
    assert "vector 1 is too long" in first.stderr
    assert first.stderr == second.stderr


@pytest.mark.parametrize(
    ("degree", "secure", "released"),
    [
        (2048, [53], [54]),
        (4096, [53] * 2, [54, 53]),
        (8192, [54, 54, 53, 53], [54, 54, 54, 53]),
        (16384, [54] * 6 + [53] * 2, [54] * 7 + [53]),
        (32768, [58] * 13 + [57] * 2, [58] * 14 + [57]),
    ],
)
def test_chains_past_the_current_bounds_are_not_called_128_bit(tessera, degree, secure, released):
    for primes in (secure, released):
        words = ["--degree", degree, "--primes", ",".join(map(str, primes)), "--json"]
        result = keygen(tessera, *words)
        assert (result.json["security_bits"] < 128) == (primes is released)
        assert (f"allows {sum(secure)}" in result.stderr) == (primes is released)
        for key in tessera.directory.glob("*.h5"):
            key.unlink()


def test_a_chain_of_the_older_table_works_with_a_warning(tessera):
    keygen(tessera, "--degree", 4096, "--primes", "56,53")
    for result in (encrypt(tessera, VECTORS, "g.h5"), score(tessera, VECTORS)):
        assert "warning: primes of 109 bits in all are under 128-bit security" in result.stderr
    assert "under 128-bit security" in tessera("info", "s.h5").stdout
    np.testing.assert_allclose(decrypt(tessera, "s.h5"), VECTORS @ VECTORS.T, atol=1e-4)
    assert (tessera.directory / "y.h5").stat().st_mode & 0o777 == 0o600
