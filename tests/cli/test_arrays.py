"""Arrays as users save them, read through `ntt`, whose result depends on every value."""

import h5py
import numpy as np
import pytest

VALUES = np.random.default_rng(1).integers(0, 100, (6, 16))
TYPES = ["u1", "i1", ">u2", "<i2", ">i4", "u4", ">u8", "i8", "f2", ">f2", ">f4", "f8", "longdouble"]


@pytest.fixture(scope="module")
def transform(module_tessera):
    def run(spec, ranks=1):
        module_tessera("ntt", spec, "-o", "y.h5", ranks=ranks)
        with h5py.File(module_tessera.directory / "y.h5") as file:
            return file["values"][...]

    return run


@pytest.fixture(scope="module")
def expected(transform, module_tessera):
    np.save(module_tessera.directory / "clean.npy", VALUES.astype("u8"))
    values = transform("clean.npy")
    assert np.array_equal(values[:, 0], VALUES.sum(axis=1))
    return values


def save_h5(path, name="x", data=VALUES, **options):
    with h5py.File(path, "a") as file:
        file.create_dataset(name, data=data, **options)
    return path


@pytest.mark.parametrize("dtype", TYPES)
def test_every_real_type_gives_the_same_result(transform, expected, tmp_path, dtype):
    data = VALUES.astype(dtype)
    np.save(tmp_path / "c.npy", data)
    np.save(tmp_path / "fortran.npy", np.asfortranarray(data))
    for path in (
        tmp_path / "c.npy",
        tmp_path / "fortran.npy",
        save_h5(tmp_path / "x.h5", data=data),
    ):
        assert np.array_equal(transform(path), expected), path


def test_booleans_are_zeros_and_ones(transform, tmp_path):
    np.save(tmp_path / "x.npy", VALUES > 50)
    for path in (tmp_path / "x.npy", save_h5(tmp_path / "x.h5", data=VALUES > 50)):
        assert np.array_equal(transform(path)[:, 0], (VALUES > 50).sum(axis=1))


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_later_npy_versions(transform, expected, tmp_path, version):
    with (tmp_path / "x.npy").open("wb") as file:
        np.lib.format.write_array(file, VALUES, version)
    assert np.array_equal(transform(tmp_path / "x.npy"), expected)


def test_ranks_read_their_rows_of_chunked_and_fortran_files(transform, expected, tmp_path):
    options = {"chunks": (4, 5), "compression": "gzip", "shuffle": True, "fletcher32": True}
    np.save(tmp_path / "x.npy", np.asfortranarray(VALUES))
    for path in (save_h5(tmp_path / "x.h5", **options), tmp_path / "x.npy"):
        assert np.array_equal(transform(path, ranks=4), expected)


def test_a_dataset_is_named_by_its_path(transform, expected, tessera, tmp_path):
    path = save_h5(save_h5(tmp_path / "at 10:30.h5", "a/wanted"), "other", VALUES + 1)
    assert np.array_equal(transform(f"{path}:/a/wanted"), expected)
    assert np.array_equal(transform(f"{path}:/a"), expected)
    assert "(/a/wanted, /other); name one" in tessera("ntt", path, "-o", "y.h5", status=2).stderr
    assert "has no /b" in tessera("ntt", f"{path}:/b", "-o", "y.h5", status=2).stderr


def spoil(change):
    def write(path):
        np.save(path.with_suffix(".npy"), VALUES)
        path.write_bytes(change(path.with_suffix(".npy").read_bytes()))

    return write


def numpy_file(data, save=np.save):
    def write(path):
        with path.open("wb") as file:
            save(file, data)

    return write


def external_storage(path):
    save_h5(path, external=[(str(path) + ".raw", 0, VALUES.nbytes)])


def virtual(path):
    layout = h5py.VirtualLayout(VALUES.shape, VALUES.dtype)
    layout[:] = h5py.VirtualSource(save_h5(path.with_suffix(".h5")), "x", VALUES.shape)
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("x", layout)


def external_link(path):
    with h5py.File(path, "w") as file:
        file["x"] = h5py.ExternalLink(save_h5(path.with_suffix(".h5")), "x")


UNUSABLE = {
    "No such file": lambda path: None,
    "is empty": lambda path: path.touch(),
    "a directory": lambda path: path.mkdir(),
    "is truncated: it has": spoil(lambda data: data[:-1]),
    "damaged .npy header": spoil(lambda data: data[:40]),
    "bytes after its array": spoil(lambda data: data + data),
    "2^48 elements": spoil(lambda data: data.replace(b"16), }" + b" " * 18, b"1" * 20 + b"), }")),
    "neither an HDF5 nor": lambda path: path.write_text("1,2\n3,4\n"),
    "only `import` reads": numpy_file(VALUES, np.savez),
    "complex numbers": numpy_file(VALUES * 1j),
    "holds text": numpy_file(VALUES.astype(str)),
    "[0, 0] (sample 0) is NaN": numpy_file(VALUES * np.nan),
    "[0, 0] (sample 0) is -1,": numpy_file(-np.ones((2, 4), "i1")),
    "a whole number is needed": numpy_file(VALUES + 0.5),
    "truncated, damaged": lambda path: path.write_bytes(save_h5(path).read_bytes()[:-9]),
    'compression="gzip"': lambda path: save_h5(path, compression="lzf"),
    "does not hold real numbers": lambda path: save_h5(path, data=VALUES * 1j),
    "chunks far larger": lambda path: save_h5(
        path, data=None, shape=(2, 4), dtype="u1", maxshape=(None, 4), chunks=(1 << 26, 4)
    ),
    "keeps its data in other files": external_storage,
    "data in other files": virtual,
    "is a link to another file": external_link,
}


@pytest.mark.parametrize("message", UNUSABLE)
def test_an_unusable_file_is_refused_with_its_cause(tessera, tmp_path, message):
    UNUSABLE[message](tmp_path / "input")
    assert message in tessera("ntt", "input", "-o", "y.h5", status=2).stderr
    assert not (tmp_path / "y.h5").exists()


def test_a_named_link_is_not_followed_out_of_the_file(tessera, tmp_path):
    external_link(tmp_path / "input")
    assert "link to another file" in tessera("ntt", "input:/x", "-o", "y.h5", status=2).stderr


def test_one_ranks_bad_value_gives_one_message(tessera, tmp_path):
    values = VALUES.astype(float)
    values[5, 3] = np.inf
    np.save(tmp_path / "x.npy", values)
    stderr = tessera("ntt", "x.npy", "-o", "y.h5", ranks=3, status=2).stderr
    assert stderr.count("element [5, 3] (sample 5) is infinite") == 1


def test_chunks_that_were_never_written_read_as_zeros(tessera, tmp_path, contents):
    """They come after the reader's buffer has been filled once."""
    values = np.zeros((4 << 8, 1 << 10), "u4")
    values[: 1 << 8] = 7
    np.save(tmp_path / "x.npy", values)
    with h5py.File(tmp_path / "x.h5", "w") as file:
        sparse = file.create_dataset("x", values.shape, "u4", chunks=(256, 1024), fill_time="never")
        sparse[: 1 << 8] = 7
    tessera("merkle", "x.npy", "-o", "dense.h5")
    tessera("merkle", "x.h5", "-o", "sparse.h5")
    assert contents(tmp_path / "sparse.h5") == contents(tmp_path / "dense.h5")
