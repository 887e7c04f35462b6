"""Arrays of several slabs, read by many threads, give the same results however they are saved."""

import h5py
import numpy as np
import pytest

MODULUS = 2**32 - 2**20 + 1
NEGACYCLIC = ["--negacyclic", "--modulus", MODULUS]
THREADS = {"OMP_NUM_THREADS": "4"}


def transform(tessera, source, *arguments, **options):
    tessera("ntt", source, "-o", "y.h5", *arguments, env=THREADS, **options)
    with h5py.File(tessera.directory / "y.h5") as file:
        return file["values"][...]


@pytest.mark.parametrize("ranks", [1, 3])
def test_every_row_arrives_in_its_place(tessera, backend, ranks):
    """A constant polynomial has that constant as each of its values."""
    rows = np.zeros((6_500_001, 2), np.uint64)  # two rounds, and more slabs than there are
    rows[:, 0] = np.arange(len(rows))
    np.save(tessera.directory / "x.npy", rows)
    assert np.all(transform(tessera, "x.npy", backend=backend, ranks=ranks) == rows[:, :1])


@pytest.mark.parametrize(
    ("file_options", "dataset_options"),
    [
        ({}, {}),
        ({"userblock_size": 1024}, {}),
        ({}, {"dtype": ">u8"}),
        ({}, {"dtype": "f8"}),
        ({}, {"chunks": (7, 256), "compression": "gzip"}),
    ],
)
def test_the_storage_does_not_matter(tessera, file_options, dataset_options):
    rows = np.random.default_rng(0).integers(0, MODULUS, (300, 1024), np.uint64)
    np.save(tessera.directory / "x.npy", np.asfortranarray(rows))
    with h5py.File(tessera.directory / "x.h5", "w", **file_options) as file:
        file.create_dataset("values", data=rows, **dataset_options)
    values = transform(tessera, "x.h5", *NEGACYCLIC)
    assert np.array_equal(values, transform(tessera, "x.npy", *NEGACYCLIC))
    np.save(tessera.directory / "y.npy", values)
    assert np.array_equal(transform(tessera, "y.npy", *NEGACYCLIC, "--inverse"), rows)


def test_the_first_bad_word_is_named_whichever_thread_finds_it(tessera):
    rows = np.zeros((1024, 1024), np.uint64)
    rows[200, 1023] = rows[256:, 0] = MODULUS
    np.save(tessera.directory / "x.npy", rows)
    refused = tessera("ntt", "x.npy", *NEGACYCLIC, "-o", "y.h5", env=THREADS, status=2)
    assert "word 1023 of polynomial 200 " in refused.stderr
