import shutil

import h5py
import numpy as np
import pytest
from ckks_support import SMALL, encrypt, keygen, score, unit_vectors

from small_models import unchecked


@pytest.fixture(scope="module")
def prepared(module_tessera):
    tessera = module_tessera
    keygen(tessera, *SMALL)
    keygen(tessera, "--params", "ek.h5", suffix="2")
    keygen(tessera, suffix="3")
    encrypt(tessera, unit_vectors(2050, 4), "g.h5")
    encrypt(tessera, unit_vectors(2, 4), "q.h5", "--as", "queries")
    encrypt(tessera, unit_vectors(2, 4), "q2.h5", "--as", "queries", key="sk2.h5")
    encrypt(tessera, unit_vectors(2, 5), "q5.h5", "--as", "queries")
    score(tessera, unit_vectors(2, 4))
    arrays = {
        "five": unit_vectors(2, 5),
        "long": unit_vectors(3, 4) * [[1], [50], [1]],
        "huge": np.full((1, 4), 1e300),
        "nan": np.array([[0, np.nan, 0, 0]]),
        "none": np.zeros((0, 4)),
        "cube": np.zeros((2, 2, 2)),
        "wide": np.zeros((1, 16385)),
    }
    for name, array in arrays.items():
        np.save(tessera.directory / f"{name}.npy", array)
    return tessera


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("encrypt long.npy --key sk.h5", "vector 1 is too long"),
        ("encrypt huge.npy --key ek.h5", "overflow"),
        ("encrypt q.npy --key sk.h5 --scale 40", "overflow"),
        ("encrypt nan.npy --key sk.h5", "nan.npy"),
        ("encrypt none.npy --key sk.h5", "[0, 4]"),
        ("encrypt cube.npy --key sk.h5", "[2, 2, 2]"),
        ("encrypt wide.npy --key sk.h5", "16385"),
        ("encrypt q.npy --key g.h5", "g.h5"),
        ("encrypt q.npy --key sk.h5 --seed 1", "--seed"),
        ("score g.h5 --queries long.npy", "query 1 has norm 50"),
        ("score g.h5 --queries nan.npy", "nan.npy"),
        ("score g.h5 --queries five.npy", "dimension 5"),
        ("score g.h5 --queries q5.h5 --key ek.h5", "dimension 5"),
        ("score g.h5 --queries q.h5", "--key"),
        ("score g.h5 --queries q.h5 --key sk.h5", "secret key"),
        ("score g.h5 --queries q.h5 --key ek2.h5", "another key"),
        ("score g.h5 --queries q2.h5 --key ek.h5", "another key"),
        ("score g.h5 --queries q.npy --key ek3.h5", "wrong key"),
        ("score g.h5 --queries g.h5 --key ek.h5", "--as queries"),
        ("score q.h5 --queries q.npy", "not a gallery"),
        ("score ek.h5 --queries q.npy", "holds a key"),
        ("decrypt s.h5 --key sk2.h5", "another key"),
        ("decrypt s.h5 --key sk3.h5", "wrong key"),
        ("decrypt s.h5 --key ek.h5", "secret key"),
        ("decrypt s.h5 --key sk.h5 --top 2051", "2050"),
        ("decrypt g.h5 --key sk.h5 --top 1", "--top"),
    ],
)
def test_unusable_input(prepared, command, message):
    assert message in prepared(*command.split(), "-o", "out.h5", status=2).stderr
    assert not (prepared.directory / "out.h5").exists()


@pytest.mark.parametrize(
    ("degree", "primes", "message"),
    [
        (4096, "60,60", "128-bit security"),
        (2048, "55", "allows 53"),
        (32768, ",".join(["60"] * 15), "900 bits"),
        (1024, "27", "1024"),
        (65536, "60,60", "65536"),
        (8000, "60,60", "8000"),
        (8192, "61,60", "61"),
        (8192, "14,60", "14 bits"),
    ],
)
def test_weak_or_impossible_parameters(tessera, degree, primes, message):
    assert message in keygen(tessera, "--degree", degree, "--primes", primes, status=2).stderr
    assert not list(tessera.directory.iterdir())


def damaged_copy(tessera, name):
    return unchecked(shutil.copy(tessera.directory / name, tessera.directory / "bad.h5"))


@pytest.mark.parametrize(
    ("attribute", "value"),
    [("count", 5000), ("scale", 0.0), ("max_norm", -1.0), ("degree", 2048), ("content", "x")],
)
def test_damaged_attributes(prepared, attribute, value):
    with damaged_copy(prepared, "g.h5") as file:
        file.attrs[attribute] = value
    assert "bad.h5" in score(prepared, "q.npy", gallery="bad.h5", status=2).stderr


def test_a_residue_out_of_range_on_a_later_rank(prepared):
    with damaged_copy(prepared, "g.h5") as file:
        file["ciphertexts"][1, 3, 0, 0, 7] = file["primes"][0]
    assert "damaged" in score(prepared, "q.npy", gallery="bad.h5", ranks=2, status=2).stderr


def test_one_flipped_bit_is_found_at_decryption(prepared):
    with damaged_copy(prepared, "s.h5") as file:
        file["ciphertexts"][1, 1, 1, 0, 9] ^= np.uint64(1)
    result = prepared("decrypt", "bad.h5", "--key", "sk.h5", "-o", "out.h5", status=2)
    assert "ciphertext 3 decrypts to noise" in result.stderr
    with damaged_copy(prepared, "sk.h5") as file:
        file["secret_key"][1, 9] ^= np.uint64(1)
    result = prepared("decrypt", "s.h5", "--key", "bad.h5", "-o", "out.h5", status=2)
    assert "not ternary" in result.stderr


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("g.h5", "score newer.h5 --queries q.npy"),
        ("q.h5", "score g.h5 --queries newer.h5 --key ek.h5"),
        ("ek.h5", "encrypt q.npy --key newer.h5"),
        ("sk.h5", "decrypt s.h5 --key newer.h5"),
        ("s.h5", "convert newer.h5 --to seal"),
    ],
)
def test_a_later_format_version_is_refused(prepared, name, command):
    newer = shutil.copy(prepared.directory / name, prepared.directory / "newer.h5")
    with h5py.File(newer, "r+") as file:
        file.attrs["format_version"] = 2
    assert "format version 2" in prepared(*command.split(), "-o", "out.h5", status=2).stderr
