"""One table of files and what they must give, for the program's reader and the importer's."""

import h5py
import numpy as np
import pytest

from small_models import write_model, write_perceptron
from tessera.arrays import read_inputs
from tessera.errors import InputError

X = np.arange(24.0).reshape(4, 2, 3) / 4
OTHER = X + 10


def h5(spec="in.h5", **items):
    """Values are arrays, links, or (array, attributes). `__` in a name is a slash."""

    def write(directory):
        with h5py.File(directory / "other.h5", "w") as file:
            file["x"] = X
        with h5py.File(directory / spec.partition(":/")[0], "w", userblock_size=512) as file:
            for name, item in items.items():
                path = name.replace("__", "/")
                file[path] = item[0] if isinstance(item, tuple) else item
                if isinstance(item, tuple):
                    file[path].attrs.update(item[1])
        return spec

    return write


def npy(values, name="in.npy"):
    def write(directory):
        (directory / name).parent.mkdir(exist_ok=True)
        np.save(directory / name, values)
        return name

    return write


def raw(content):
    def write(directory):
        (directory / "in.h5").write_bytes(content)
        return "in.h5"

    return write


def hard_link(directory):
    with h5py.File(directory / "in.h5", "w") as file:
        file["a"], file["b"] = X, OTHER
        file["x"] = file["a"]
    return "in.h5"


def never_written(directory):
    with h5py.File(directory / "in.h5", "w") as file:
        file.create_dataset("x", (1 << 40, 2, 3), "f4", chunks=(1024, 2, 3))
    return "in.h5"


def matlab(values, kind="double", **more):
    return values.T, {"MATLAB_class": np.bytes_(kind), **more}


def packed(real, **more):
    return (X * 4 - 8).astype("i2"), {"scale_factor": real(0.25), "add_offset": real(2), **more}


SOFT, EXTERNAL = h5py.SoftLink, h5py.ExternalLink("other.h5", "/x")
DIMENSION = (
    np.zeros(4),
    {"NAME": np.bytes_("This is a netCDF dimension but not a netCDF variable.")},
)
# What each file gives for an input called x, with samples of shape [2, 3]; or part of the refusal.
CASES = {
    "the only dataset": (h5(data=X), X),
    "by name": (h5(a=OTHER, x=X), X),
    "by name at any depth": (h5(a=OTHER, test__x=X), X),
    "not by the end of a name": (h5(ax=OTHER, x=X), X),
    "by its path": (h5("in.h5:/a", a=X, x=OTHER), X),
    "in a group": (h5("in.h5:/test/", test__x=X, train__x=OTHER), X),
    "two of that name": (h5(test__x=X, train__x=OTHER), "/test/x, /train/x"),
    "none of that name": (h5(a=X, b=OTHER), "/a, /b"),
    "a missing path": (h5("in.h5:/b", a=X), "has no /b"),
    "an empty file": (h5(), "holds no dataset"),
    "beside a run's record": (h5(data=X, run__seconds=OTHER), X),
    "a soft link": (h5(a=OTHER, b=X, x=SOFT("/b")), X),
    "a soft link to its namesake": (h5(raw__x=X, x=SOFT("raw/x")), X),
    "a soft link to the only dataset": (h5(data=X, alias=SOFT("/data")), X),
    "a second hard link": (hard_link, X),
    "a broken soft link": (h5(a=OTHER, x=SOFT("/gone")), "link to nothing"),
    "a soft link to itself": (h5(a=OTHER, x=SOFT("/x")), "link to nothing"),
    "an external link": (h5(a=OTHER, x=EXTERNAL), "link to another file"),
    "an external link by its path": (h5("in.h5:/x", a=OTHER, x=EXTERNAL), "link to another file"),
    "an external link of another name": (h5(a=OTHER, b=EXTERNAL), "/a, /b"),
    "a soft link to an external one": (h5(a=EXTERNAL, x=SOFT("/a")), "link to nothing"),
    "a colon in a directory's name": (npy(X, "a:/x.npy"), X),
    "an axis of size 1": (npy(X[:, None]), X),
    "one sample": (npy(X[1]), X[1:2]),
    "one sample in HDF5": (h5(x=X[1]), X[1:2]),
    "MATLAB": (h5(x=matlab(X)), X),
    "MATLAB's only variable": (h5(data=matlab(X), **{"#refs#__a": OTHER}), X),
    "MATLAB's text": (h5(x=matlab(X.astype("u2"), "char")), "MATLAB char"),
    "MATLAB's empty array": (h5(x=matlab(np.zeros(2, "u8"), MATLAB_empty=1)), "empty MATLAB"),
    "an old MATLAB file": (raw(b"MATLAB 5.0 MAT-file" + bytes(200)), "-v7.3"),
    "packed netCDF": (h5(x=packed(np.float64, _FillValue=np.int16(-999))), X),
    "packed netCDF in float32": (h5(x=packed(np.float32)), X),
    "netCDF's only variable": (h5(data=(X, {"_FillValue": np.nan}), time=DIMENSION), X),
    "a packed missing value": (h5(x=packed(float, _FillValue=np.int16(5))), "sample 2 has a miss"),
    "a plain missing value": (h5(x=(X, {"missing_value": [-1, 1.5]})), "sample 1 has a missing"),
    "unsigned netCDF": (h5(x=(X.astype("i1"), {"_Unsigned": "true"})), "_Unsigned"),
    "classic netCDF": (raw(b"CDF\x01" + bytes(200)), "nccopy"),
    "a Git LFS pointer": (raw(b"version https://git-lfs.github.com/spec/v1\n"), "git lfs pull"),
    "a vast dataset that was never written": (never_written, "far more than its file holds"),
}


def read_in_program(tessera, spec):
    graph = "input x shape=2,3 scale=4 bits=12\nrelu y x scale=4 bits=12\noutput y y"
    write_model(tessera.directory / "net.h5", graph)
    result = tessera("infer", "net.h5", "--input", spec, "-o", "y.h5", status=None, timeout=20)
    if result.status:
        assert result.status == 2
        return result.stderr
    with h5py.File(tessera.directory / "y.h5") as file:
        return file["outputs/y"][...]


def read_in_python(tessera, spec):
    try:
        return read_inputs(f"{tessera.directory}/{spec}", ["x"], {"x": (2, 3)})["x"]
    except InputError as error:
        return str(error)


@pytest.fixture(params=[read_in_program, read_in_python])
def read(request, tessera):
    return lambda spec: request.param(tessera, spec)


@pytest.mark.parametrize("case", CASES)
def test_both_readers_follow_one_table(read, tmp_path, case):
    write, expected = CASES[case]
    found = read(write(tmp_path))
    if isinstance(expected, str):
        assert isinstance(found, str) and expected in found
    else:
        assert np.array_equal(found, expected), found


@pytest.mark.parametrize("alone", [True, False])
@pytest.mark.slow  # HDF5 1.10 leaks as it refuses the layout, which a sanitizer would report
def test_a_dataset_in_the_newest_layout_is_read_or_refused(read, tmp_path, alone):
    """h5py's HDF5 may be newer than the program's."""
    with h5py.File(tmp_path / "in.h5", "w", libver="latest") as file:
        file.create_dataset("x", data=X, compression="gzip")
        if not alone:
            file["a"] = OTHER
    found = read("in.h5")
    assert 'libver="earliest"' in found if isinstance(found, str) else np.array_equal(found, X)


def test_ranks_read_their_parts_of_a_matlab_array(tessera, tmp_path, contents):
    values = np.random.default_rng(1).integers(0, 100, (7, 16))
    tessera("ntt", npy(values)(tmp_path), "-o", "plain.h5")
    tessera("ntt", h5(x=matlab(values, "int64"))(tmp_path), "-o", "matlab.h5", ranks=3)
    assert contents(tmp_path / "matlab.h5") == contents(tmp_path / "plain.h5")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_the_importer_reads_npz(tmp_path, save):
    save(tmp_path / "in.npz", x=X, mask=OTHER)
    both = read_inputs(f"{tmp_path}/in.npz", ["mask", "x"])
    assert np.array_equal(both["x"], X) and np.array_equal(both["mask"], OTHER)
    assert np.array_equal(read_inputs(f"{tmp_path}/in.npz:/mask", ["y"])["y"], OTHER)
    with pytest.raises(InputError, match="/x, /mask"):
        read_inputs(f"{tmp_path}/in.npz", ["y"])


def test_one_sample_without_its_axis_is_proved_trained_on_and_compared(tessera, tmp_path):
    write_perceptron(tmp_path, samples=1)
    for name in ("x", "y"):
        np.save(tmp_path / f"one-{name}.npy", np.load(tmp_path / f"{name}.npy")[0])
    tessera("commit", "net.h5")
    tessera("prove", "net.h5", "--input", "one-x.npy", "-o", "proof.h5")
    for given in ("x.npy", "one-x.npy"):
        tessera("verify", "proof.h5", "--model", "net.pub.h5", "--input", given)
    train = "train net.h5 --input one-x.npy --labels one-y.npy --batch 1 --steps 1 --lr 0.1"
    tessera(*train.split(), "--new-model", "next.h5", "-o", "training.h5")


def test_encrypt_refuses_a_vast_empty_dataset_at_once(tessera, tmp_path):
    tessera("keygen", "tfhe", "--params", "1bit-classic", "--secret", "sk.h5", "--public", "ek.h5")
    words = ("encrypt", never_written(tmp_path), "--key", "sk.h5", "-o", "ct.h5")
    assert "far more than its file holds" in tessera(*words, status=2, timeout=20).stderr
