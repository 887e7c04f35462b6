"""A damaged key, ciphertext or checkpoint never gives a wrong result with status 0.

TESSERA_BIT_FLIPS sets the number of flips, for a longer run than CI's.
"""

import os
import random
import shutil
import signal

import h5py
import numpy as np
import pytest

from small_models import unchecked, write_perceptron

FLIPS = int(os.environ.get("TESSERA_BIT_FLIPS", 66))
PBS = "pbs ct.h5 --key ek.h5 --tables not.npy"
PROVE = "prove net.h5 --input x.npy --segment-cells 1 --seed 1"
PREPARE = [
    "commit net.h5 --budget 200 --seed 1",
    "keygen tfhe --params 1bit-classic --secret sk.h5 --public ek.h5 --seed 1",
    "encrypt not.npy --key sk.h5 -o ct.h5 --seed 2",
    "encrypt many.npy --key sk.h5 -o many.h5 --seed 2",
    "keygen ckks --degree 4096 --primes 54,52 --secret csk.h5 --public cek.h5 --seed 1",
    "encrypt x.npy --key csk.h5 -o gallery.h5 --seed 2",
    "score gallery.h5 --queries x.npy -o scores.h5",
]
STOPPED = {
    "proof-saved": f"{PROVE} --checkpoint proof-saved",
    "pbs-saved": PBS.replace("ct.h5", "many.h5") + " --checkpoint pbs-saved",
}
# Each file, and a command that reads it.
READERS = {
    "net.key.h5": PROVE,
    "sk.h5": "decrypt ct.h5 --key sk.h5",
    "ek.h5": PBS,
    "ct.h5": PBS,
    "many.h5": "decrypt many.h5 --key sk.h5",
    "csk.h5": "encrypt x.npy --key csk.h5 --seed 3",
    "cek.h5": "encrypt x.npy --key cek.h5 --seed 3",
    "gallery.h5": "score gallery.h5 --queries x.npy",
    "scores.h5": "decrypt scores.h5 --key csk.h5",
    **{f"{name}/*.h5": command for name, command in STOPPED.items()},
}


@pytest.fixture(scope="module")
def made(module_tessera):
    directory = module_tessera.directory
    write_perceptron(directory, inputs=2, hidden=2, classes=2, samples=3)
    np.save(directory / "not.npy", [1, 0])
    np.save(directory / "many.npy", np.arange(150) % 2)
    for command in PREPARE:
        module_tessera(*command.split())
    for name, command in STOPPED.items():
        with module_tessera.start(
            *command.split(), "-o", "out.h5", env={"OMP_NUM_THREADS": "1"}
        ) as process:
            while not list(directory.glob(f"{name}/*.h5*")):
                assert process.poll() is None
            process.send_signal(signal.SIGUSR1)
            assert process.wait() == 75
    return directory


@pytest.fixture
def files(tessera, made):
    shutil.copytree(made, tessera.directory, dirs_exist_ok=True)
    return tessera.directory


def result_of(path):
    """Datasets and attributes outside /run."""
    found = {}

    def visit(name, item):
        if not f"{name}/".startswith("run/"):
            values = item[...] if isinstance(item, h5py.Dataset) else np.zeros(0)
            found[name] = (values.dtype, values.shape, values.tobytes(), dict(item.attrs))

    with h5py.File(path) as file:
        visit("/", file)
        file.visititems(visit)
    return found


def places_to_flip(path):
    """The bytes of values, and the other bytes that are in use, which describe them."""
    image = np.fromfile(path, np.uint8)
    is_value = np.zeros(len(image), bool)

    def visit(name, item):
        if isinstance(item, h5py.Dataset) and not name.startswith("run/") and item.size:
            is_value[item.id.get_offset() :][: item.nbytes] = True

    with h5py.File(path) as file:
        file.visititems(visit)
    return np.flatnonzero(is_value), np.flatnonzero(~is_value & (image != 0))


@pytest.mark.slow
@pytest.mark.parametrize("name", READERS)
def test_a_flipped_bit_changes_no_result(tessera, made, files, name):
    words, choices = [*READERS[name].split(), "-o", "out.h5"], random.Random(name)
    original = sorted(made.glob(name))[0]
    path, image = files / original.relative_to(made), original.read_bytes()
    places = places_to_flip(original)
    tessera(*words)
    expected, statuses = result_of(files / "out.h5"), []
    for flip in range(-(-FLIPS // len(READERS))):
        damaged = bytearray(image)
        damaged[choices.choice(places[flip % 2])] ^= 1 << choices.randrange(8)
        if "/" in name:
            shutil.copytree(original.parent, path.parent, dirs_exist_ok=True)
        path.write_bytes(damaged)
        result = tessera(*words, status=None, timeout=60)
        statuses.append(result.status)
        assert result.status in (0, 2), f"flip {flip}: {result.stderr}"
        assert result.status or result_of(files / "out.h5") == expected, f"flip {flip}"
    print(name, {status: statuses.count(status) for status in set(statuses)})
    assert 2 in statuses


def far_heap_of_links(image):
    """A group's link information has two undefined addresses, and the first becomes a real one."""
    return image.index(b"\x02\x00\x18\x00\x00\x00\x00\x00\x00\x00" + b"\xff" * 16) + 12, 0xFE


def endless_heap_of_strings(image):
    """The heap's free space is an object too, and HDF5 steps over it by its size."""
    place = image.index(b"GCOL") + 16
    while image[place : place + 2] != b"\0\0":
        place += 16 + -(-int.from_bytes(image[place + 8 : place + 16], "little") // 8) * 8
    return place + 9, 0


@pytest.mark.parametrize("harm", [far_heap_of_links, endless_heap_of_strings])
def test_damage_that_defeats_hdf5_gets_an_error_that_names_the_file(tessera, files, harm):
    image = bytearray((files / "csk.h5").read_bytes())
    place, image[place] = harm(image)
    (files / "csk.h5").write_bytes(image)
    refused = tessera(*READERS["csk.h5"].split(), "-o", "out.h5", status=2, timeout=60)
    assert "csk.h5" in refused.stderr
    assert "damaged" in refused.stderr


@pytest.mark.parametrize(
    ("name", "dataset"),
    [
        ("csk.h5", "secret_key"),
        ("cek.h5", "public_key"),
        ("sk.h5", "glwe_key"),
        ("ek.h5", "bootstrap_bodies"),
        ("ek.h5", "keyswitch_bodies"),
    ],
)
def test_a_key_of_zeros_is_refused_even_without_checksums(tessera, files, name, dataset):
    with unchecked(files / name) as file:
        file[dataset][...] = 0
    assert "damaged" in tessera(*READERS[name].split(), "-o", "out.h5", status=2).stderr


def test_another_secret_than_the_fingerprints_is_refused_without_checksums(tessera, files):
    tessera(*PREPARE[4].replace("k.h5", "k2.h5").replace("--seed 1", "--seed 9").split())
    with unchecked(files / "csk.h5") as file, h5py.File(files / "csk2.h5") as other:
        file["secret_key"][...] = other["secret_key"]
    assert "damaged" in tessera(*READERS["csk.h5"].split(), "-o", "out.h5", status=2).stderr


def test_a_commitment_keys_id_is_checked_even_without_checksums(tessera, files):
    with unchecked(files / "net.key.h5") as file:
        file["id"][5] ^= 1
    assert "damaged" in tessera(*PROVE.split(), "-o", "out.h5", status=2).stderr


def test_a_changed_attribute_is_found(tessera, files):
    with h5py.File(files / "scores.h5", "r+") as file:
        file.attrs["scale"] *= 2
    assert "checksum" in tessera(*READERS["scores.h5"].split(), "-o", "out.h5", status=2).stderr
