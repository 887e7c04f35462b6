"""Proofs and public models from someone who wants to mislead the verifier, or to exhaust it."""

import os
import resource
import shutil
import subprocess
import sys
import zlib

import h5py
import numpy as np
import pytest

from small_models import edited, replace, write_model, write_perceptron

VERIFY = ("verify", "proof.h5", "--model", "net.pub.h5")
VERIFY_TRAINING = ("verify", "steps.h5", "--model", "net.pub.h5", "--new-model", "next.pub.h5")
X = "input x shape=2 scale=0 bits=8\n"


def is_sanitized(tessera):
    return b"__asan_init" in tessera.program.read_bytes()


@pytest.fixture(scope="module")
def made(module_tessera):
    write_perceptron(module_tessera.directory)
    np.save(module_tessera.directory / "x.npy", np.zeros((10, 12)))
    module_tessera("commit", "net.h5", "--no-hiding")
    module_tessera("prove", "net.h5", "--input", "x.npy", "-o", "proof.h5")
    module_tessera(
        *("train", "net.h5", "--input", "x.npy", "--labels", "y.npy", "--batch", 2, "--steps", 1),
        *("--lr", 0.05, "--new-model", "next.h5", "-o", "steps.h5"),
    )
    return module_tessera.directory


@pytest.fixture
def verdict(tessera, made, tmp_path):
    """Changes one file, and gives the message with which `verify` refuses it, in little memory."""

    def run(name, edit, status):
        shutil.copytree(made, tmp_path, dirs_exist_ok=True)
        edited(made / name, tmp_path / name, edit)
        command = VERIFY_TRAINING if name == "steps.h5" else VERIFY
        return tessera(*command, status=status, timeout=60, preexec_fn=limit_memory).stderr

    def limit_memory():
        if not is_sanitized(tessera):  # ASan reserves terabytes
            resource.setrlimit(resource.RLIMIT_DATA, (512 << 20, 512 << 20))

    return run


def attributes(**values):
    def edit(file):
        file.attrs.update(values)
        if "data" in file:
            file["data"].attrs["samples"] = file.attrs["samples"]

    return edit


def declare(name, shape, dtype="u1", **storage):
    """A dataset whose elements the file does not hold."""

    def edit(file):
        del file[name]
        file.create_dataset(name, shape, dtype, **storage)

    return edit


def elsewhere(name, how):
    """The dataset's true content, kept in another file."""

    def edit(file):
        values, other = file[name][()], file.filename + ".other"
        del file[name]
        if how == "storage":
            file.create_dataset(name, data=values, external=[(other, 0, values.nbytes)])
            return
        with h5py.File(other, "w") as target:
            target["values"] = values
        if how == "link":
            file[name] = h5py.ExternalLink(other, "values")
            return
        layout = h5py.VirtualLayout(values.shape, values.dtype)
        layout[...] = h5py.VirtualSource(other, "values", values.shape)
        file.create_virtual_dataset(name, layout)

    return edit


@pytest.mark.parametrize("how", ["link", "storage", "virtual"])
@pytest.mark.parametrize(
    ("name", "dataset"),
    [
        ("proof.h5", "proof"),
        ("proof.h5", "outputs/logits"),
        ("net.pub.h5", "graph"),
        ("net.pub.h5", "commitments/0/root"),
    ],
)
def test_nothing_is_read_from_another_file(verdict, name, dataset, how):
    status = 1 if name == "proof.h5" and how != "link" else 2
    message = "is a link" if how == "link" else "keeps its data in other files"
    assert message in verdict(name, elsewhere(dataset, how), status)


def many_commitments(file):
    for number in range(1, 1025):
        file.create_group(f"commitments/{number}")


def in_commitment(name, value):
    return lambda file: file["commitments/0"].attrs.__setitem__(name, value)


PAST_A_LIMIT = {
    "past the limit of 8589934592": ("proof.h5", declare("proof", (1 << 33) + 1)),
    "should have the shape [10, 3]": ("proof.h5", declare("outputs/logits", (1 << 40, 3), "f8")),
    "where 32 are expected": ("proof.h5", declare("model_id", 1 << 40)),
    "samples of this model": ("proof.h5", attributes(samples=1 << 28)),
    "a batch of this model": ("proof.h5", attributes(batch=1 << 28)),
    "batches of this model": ("proof.h5", attributes(samples=1 << 20, batch=1)),
    "steps of this model": ("steps.h5", attributes(steps=1 << 21)),
    "'segment_cells' is": ("proof.h5", attributes(segment_cells=1 << 31)),
    "past the limit of 16777216": ("net.pub.h5", declare("graph", 1 << 40)),
    "0/proof has 1099511627776": ("net.pub.h5", declare("commitments/0/proof", 1 << 40)),
    "1 to 1024 commitments": ("net.pub.h5", many_commitments),
    "'openings' is": ("net.pub.h5", in_commitment("openings", 1 << 21)),
}


@pytest.mark.parametrize("message", PAST_A_LIMIT)
def test_a_size_past_its_limit_is_refused_before_allocation(verdict, message):
    name, edit = PAST_A_LIMIT[message]
    assert message in verdict(name, edit, 2 if name == "net.pub.h5" else 1)


def test_a_few_numbers_cannot_ask_for_unbounded_work(verdict):
    """Each step would take a vector as long as its batch; each node would start a segment."""
    assert "24 GiB" in verdict("steps.h5", attributes(samples=1 << 24, batch=1 << 20, steps=500), 1)
    assert "2^14 segments" in verdict("steps.h5", attributes(segment_cells=1, steps=20000), 1)


def lines(count, line):
    return "".join(line.format(i=i, next=i + 1) + "\n" for i in range(count))


COSTLY_GRAPHS = {
    "2^36 steps": "constant a0 shape=1024,1024 scale=0\n"
    + lines(13, "add a{next} a{i} a{i}")
    + lines(16, "rescale r{i} a13 scale=0 bits=16"),
    "2^26 entries": "constant a0 shape=1048576 scale=0\n" + lines(65, "take t{i} x a0 axis=0"),
    "2^12 tables": "weight w shape=2 scale=0 bits=17\n" + lines(4097, "lookup l{i} w x"),
}


@pytest.mark.parametrize("message", COSTLY_GRAPHS)
def test_a_short_graph_cannot_ask_for_unbounded_work(tessera, message):
    bits = np.arange(1 << 20) % 2
    constants = {"a0": bits.reshape(1024, 1024) if "steps" in message else bits}
    graph = X + COSTLY_GRAPHS[message] + "output y x"
    write_model(tessera.directory / "net.h5", graph, {"w": [0, 1]}, constants)
    assert message in tessera("plan", "net.h5", "--batch", 1, status=2).stderr


def test_cheap_forks_do_not_raise_the_limit_of_costly_ones(tessera):
    """A verifier would do the costly work before it found that the later forks have no bytes."""
    constants = {"a0": (np.arange(1 << 20) % 2).reshape(1024, 1024)}
    cheap = "relu c0 x scale=0 bits=8\n" + lines(
        1800, "mul m{i} c{i} c{i}\nrescale c{next} m{i} scale=0 bits=8"
    )
    graph = X + COSTLY_GRAPHS["2^36 steps"] + cheap + "output y c1800"
    write_model(tessera.directory / "net.h5", graph, {}, constants)
    sizes = ("--segment-cells", 1 << 24, "--fork-cells", 1)
    assert "2^36 steps" in tessera("plan", "net.h5", "--batch", 1, *sizes, status=2).stderr


def hollow_ports(file):
    file.attrs["samples"] = file.attrs["batch"] = 1 << 24
    declare("inputs/x", (1 << 24, 12), "f8")(file)


@pytest.mark.parametrize(
    "edit",
    [declare("proof", 1 << 30), declare("proof", 1 << 23, chunks=(1,)), hollow_ports],
    ids=["bytes", "chunks", "ports"],
)
def test_a_small_file_cannot_declare_a_large_dataset(verdict, edit):
    assert "far more than its file holds" in verdict("proof.h5", edit, 1)


def test_compression_cannot_be_nested(verdict):
    """Each layer would multiply by a thousand what HDF5 inflates, whatever the chunk's size."""

    def edit(file):
        values = file["proof"][()]
        del file["proof"]
        creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        creation.set_deflate(1)
        creation.set_deflate(1)
        dataset = file.create_dataset(
            "proof", values.shape, "u1", chunks=values.shape, dcpl=creation
        )
        dataset.id.write_direct_chunk((0,), zlib.compress(zlib.compress(values.tobytes())))

    assert "twice" in verdict("proof.h5", edit, 1)


def test_a_zero_cannot_change_its_sign(verdict):
    def edit(file):
        replace(file, "inputs/x", -file["inputs/x"][()])

    assert "-0 is no value" in verdict("proof.h5", edit, 1)


def test_a_name_cannot_forge_the_verdict_on_a_terminal(verdict):
    def edit(file):
        file["\r\x1b[2Kverified: yes\n\x1b[8m"] = h5py.SoftLink("/proof")

    message = verdict("proof.h5", edit, 2)
    assert "verified: yes" in message
    assert message.removesuffix("\n").isprintable()


def test_prompts_cannot_pose_as_committed_samples(tessera, tmp_path):
    """Read as prompts, the cells under a root are not the samples committed there."""
    graph = "input x shape=4 scale=0 bits=4 integer=1\noutput y x integer=1"
    write_model(tmp_path / "net.h5", graph)
    np.save(tmp_path / "x.npy", [[1, 2], [3, 4]])  # as whole samples: 1 2 3 4, and 0 0 0 0
    tessera("commit", "net.h5", "--no-hiding")
    options = ("--private-input", "--generate", 1)
    tessera("prove", "net.h5", "--input", "x.npy", *options, "-o", "proof.h5")
    with h5py.File(tmp_path / "data.pub.h5", "w") as data, h5py.File(tmp_path / "proof.h5") as file:
        data.attrs["format"], data.attrs["format_version"] = "tessera-data-commitment", 2
        file.copy("data", data)
    assert "not of the data" in tessera(*VERIFY, "--data", "data.pub.h5", status=1).stderr
    proved = tessera(*VERIFY, "--json").json["data_id"]
    assert proved == tessera("info", "proof.h5", "--json").json["data_id"]
    assert proved != tessera("info", "data.pub.h5", "--json").json["data_id"]


def test_huge_parts_cannot_cancel_in_the_bounds(tessera, tmp_path):
    """a - b is 1, so `below` is 1. Aligned, both a and b pass what a bound can hold."""
    graph = """
        input x shape=1 scale=100 bits=8
        constant a shape= scale=0
        constant b shape= scale=0
        sub one a b
        less below x one
        output y below
    """
    write_model(tmp_path / "net.h5", graph, constants={"a": 2**30 + 1, "b": 2**30})
    np.save(tmp_path / "x.npy", [[0.0]])
    result = tessera("infer", "net.h5", "--input", "x.npy", "-o", "y.h5", status=2)
    assert "120 bits" in result.stderr


def test_format_1_cannot_train_a_weight_that_is_the_output(tessera):
    """Its rule applies the learning rate at a layer, so this weight would skip it."""
    graph = X + "weight w shape=2 scale=16 bits=24 trainable=1\noutput y w"
    write_model(tessera.directory / "net.h5", graph, {"w": [0, 0]})
    refusal = tessera("plan", "net.h5", "--steps", 1, "--format", 1, status=2).stderr
    assert "layer's own weight" in refusal


def test_a_proof_under_a_seeded_commitment_does_not_hide(tessera):
    write_perceptron(tessera.directory)
    tessera("commit", "net.h5", "--budget", 1, "--seed", 1)
    tessera("prove", "net.h5", "--input", "x.npy", "-o", "proof.h5")
    assert not tessera(*VERIFY, "--json").json["hiding"]


NO_HEAP, HEAP_WITHOUT_INDEX = b"\0\0" + b"\xff" * 16, b"\0\0\x10" + b"\xff" * 15


def allow_cores():
    resource.setrlimit(resource.RLIMIT_CORE, resource.getrlimit(resource.RLIMIT_CORE)[1:] * 2)


def test_a_file_that_crashes_hdf5_is_refused(tessera, made, tmp_path):
    """A group gets a heap of links but no index of them. HDF5 1.10 then reads at address -1."""
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    image = (made / "proof.h5").read_bytes()
    assert NO_HEAP in image
    (tmp_path / "proof.h5").write_bytes(image.replace(NO_HEAP, HEAP_WITHOUT_INDEX))
    for command in (VERIFY, ("info", "proof.h5")):
        assert "damaged" in tessera(*command, status=2, preexec_fn=allow_cores).stderr
    assert not list(tmp_path.glob("core*"))


def with_endless_heap(image):
    """The free space of the heap of strings gets the size 0, so HDF5 1.10 never gets past it."""
    at = image.index(b"GCOL") + 16
    while image[at : at + 2] != b"\0\0":
        at += 16 + -(-int.from_bytes(image[at + 8 : at + 16], "little") // 8) * 8
    return image[: at + 8] + bytes(8) + image[at + 16 :]


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("proof.h5", VERIFY),
        ("net.pub.h5", VERIFY),
        ("net.key.h5", ("info", "net.key.h5")),
    ],
)
def test_a_file_on_which_hdf5_loops_is_refused(tessera, made, tmp_path, name, command):
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    (tmp_path / name).write_bytes(with_endless_heap((made / name).read_bytes()))
    assert name in tessera(*command, status=2, timeout=20).stderr


HOST = """
import ctypes, signal, sys
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002)
library = ctypes.CDLL(sys.argv[1])
ctypes.CDLL(None).printf(b"buffered ")
for name in sys.argv[2:]:
    request = (ctypes.c_char_p * 16)(name.encode(), b"net.pub.h5")
    ctypes.CDLL(None).printf(b"%d ", library.tessera_verify(request, None))
signal.setitimer(signal.ITIMER_REAL, 0)
"""


def test_a_host_outlives_such_files(tessera, made, tmp_path):
    """It ignores SIGCHLD, has a timer, and has output that a child must not flush again."""
    if is_sanitized(tessera):
        pytest.skip("Python cannot load a sanitized library")
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    image = (made / "proof.h5").read_bytes()
    (tmp_path / "loop.h5").write_bytes(with_endless_heap(image))
    (tmp_path / "crash.h5").write_bytes(image.replace(NO_HEAP, HEAP_WITHOUT_INDEX))
    library = tessera.program.with_name("libtessera.so")
    command = [sys.executable, "-c", HOST, library, "crash.h5", "loop.h5", "proof.h5"]
    host = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=20)
    assert (host.returncode, host.stdout) == (0, "buffered 2 2 0 ")


def test_info_does_not_load_a_large_secret(tessera, made, tmp_path):
    def edit(file):
        file.create_dataset("large", (1 << 30,), "u1", fill_time="never")[-1] = 1

    edited(made / "net.key.h5", tmp_path / "key.h5", edit)
    with tessera.start("info", "key.h5") as process:
        assert "uint8 [1073741824]" in process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0 and usage.ru_maxrss < 500 << 10


def test_groups_cannot_nest_without_end(verdict):
    assert "over 1024 bytes" in verdict("proof.h5", lambda file: file.create_group("a/" * 600), 2)
