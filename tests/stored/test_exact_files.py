"""What h5py reads from a proof, a public model or a data commitment is what was checked."""

import struct
import zlib
from functools import partial

import corruptions
import h5py
import numpy as np
import pytest
from both import REJECTED, UNUSABLE, both_accept, both_refuse, copy_case

PROOF, MODEL, LOGITS = "no-hiding.h5", "open.pub.h5", "outputs/logits"
in_both_formats = pytest.mark.parametrize("case", ["no-hiding", "open"])


def attribute(holder, name, value, **options):
    return lambda file: file[holder].attrs.create(name, value, **options)


def added(name, value):
    return lambda file: file.create_dataset(name, data=value)


def changed(name, change):
    return partial(corruptions.replace, name=name, change=change)


def saved_with(name, **storage):
    def edit(file):
        values = file[name][...]
        del file[name]
        return file.create_dataset(name, data=values, **storage)

    return edit


def constant(change):
    return lambda file: corruptions.replace(file, f"constants/{min(file['constants'])}", change)


def graph_text(old, new):
    return changed("graph", lambda text: np.frombuffer(bytes(text).replace(old, new), np.uint8))


def with_named_type(file):
    file["run/type"] = np.dtype("u1")
    saved_with("proof", dtype=file["run/type"])(file)


def with_short_chunk(file):
    """The last byte is whatever the reader's memory holds."""
    whole = saved_with("model_id", chunks=(32,), compression="gzip")(file)
    whole.id.write_direct_chunk((0,), zlib.compress(bytes(whole[:31])))


def with_unwritten_chunk(file):
    """HDF5 gives the fill value, which readers are free to take for "missing"."""
    values = file["model_id"][...]
    del file["model_id"]
    file.create_dataset("model_id", (32,), "u1", chunks=(1,), fillvalue=values[31])[:31] = values[
        :31
    ]


BOOLEAN = h5py.enum_dtype({"FALSE": 0, "TRUE": 1}, "u1")
IN_A_PROOF = {
    "scale_factor": attribute(LOGITS, "scale_factor", 2.0),
    "steps": attribute("/", "steps", 1000),
    "prompt": attribute("/", "prompt", 3),
    "a group's attribute": attribute("outputs", "units", "percent"),
    "new_model_id": added("new_model_id", np.zeros(32, "u1")),
    "a dataset": added("notes/accuracy", 0.99),
    "almost /run": added("runs", 1),
    "an empty group": lambda file: file.create_group("labels"),
    "a comment": lambda file: file.id.set_comment(b"proof", b"audited"),
    "an enum": saved_with("model_id", dtype=BOOLEAN),
    "a named type": with_named_type,
    "wide bytes": saved_with("proof", dtype="i8"),
    "big-endian": saved_with(LOGITS, dtype=">f8"),
    "a square digest": changed("model_id", lambda values: values.reshape(4, 8)),
    "a real count": lambda file: attribute("/", "samples", float(file.attrs["samples"]))(file),
    "a listed count": lambda file: attribute("/", "samples", [file.attrs["samples"]])(file),
    "an enum count": lambda file: attribute("/", "batch", file.attrs["batch"], dtype=BOOLEAN)(file),
    "text after a NUL": attribute("/", "kind", np.bytes_(b"inference\0 of nothing")),
    "an unwritten chunk": with_unwritten_chunk,
    "a lossy filter": saved_with("model_id", scaleoffset=0),
}
IN_A_MODEL = {
    "a stray constant": added("constants/:9999", np.int32([1])),
    "weights": added("weights/w", np.int32([1])),
    "an attribute": attribute("commitments/0", "audited", 1),
    "real constants": constant(lambda values: values.astype("f8")),
    "spaces": graph_text(b"\n", b" \n"),
    "a default left out": graph_text(b" integer=0", b""),
}


def edit_file(tessera, name, edit):
    with h5py.File(tessera.directory / name, "r+") as file:
        edit(file)


@in_both_formats
@pytest.mark.parametrize("change", IN_A_PROOF)
def test_a_proof_holds_only_its_format(tessera, case, change):
    words = copy_case(case, tessera)
    edit_file(tessera, PROOF, IN_A_PROOF[change])
    both_refuse(tessera, words)


@in_both_formats
@pytest.mark.parametrize("change", IN_A_MODEL)
def test_a_public_model_holds_only_its_format(tessera, case, change):
    words = copy_case(case, tessera)
    edit_file(tessera, MODEL, IN_A_MODEL[change])
    both_refuse(tessera, words, UNUSABLE)
    tessera("info", MODEL, status=UNUSABLE)


@pytest.mark.parametrize(
    ("name", "edit", "status"),
    [
        ("data.pub.h5", attribute("data", "source", "a hospital"), UNUSABLE),
        ("trained.pub.h5", added("accuracy", 0.99), UNUSABLE),
        ("training.h5", lambda file: file.create_group("outputs"), REJECTED),
        ("training.h5", attribute("/", "generated", 4), REJECTED),
        ("training.h5", attribute("/", "prompt", 4), REJECTED),
        ("data.pub.h5", attribute("/", "prompt", 4), UNUSABLE),
        ("data.pub.h5", attribute("/", "proof_format", 1), UNUSABLE),
        ("trained.pub.h5", attribute("/", "proof_format", 1), UNUSABLE),
    ],
)
@pytest.mark.parametrize("case", ["training", "mixed"])
def test_so_do_the_files_of_training(tessera, case, name, edit, status):
    words = copy_case(case, tessera)
    edit_file(tessera, name, edit)
    assert "no part of" in both_refuse(tessera, words, status)
    assert "no part of" in tessera("info", name, status=UNUSABLE).stderr


@pytest.mark.parametrize(
    ("case", "name", "holder", "value", "status"),
    [
        ("no-hiding", PROOF, "/", 2, REJECTED),
        ("no-hiding", MODEL, "commitments/0", 2, UNUSABLE),
        ("open", PROOF, "/", 2.0, REJECTED),
        ("open", PROOF, "/", [2], REJECTED),
        ("open", MODEL, "commitments/0", 0, UNUSABLE),
        ("mixed", "data.pub.h5", "data", 2, UNUSABLE),
        ("mixed", "training.h5", "data", 2, REJECTED),
        ("mixed", "net.pub.h5", "commitments/0", 2, REJECTED),
    ],
)
def test_a_format_must_suit_its_file(tessera, case, name, holder, value, status):
    words = copy_case(case, tessera)
    edit_file(tessera, name, attribute(holder, "proof_format", value))
    both_refuse(tessera, words, status)


@pytest.mark.parametrize("version", [1, 2])
def test_format_1_may_be_named_in_either_version(tessera, version):
    words = copy_case("no-hiding", tessera)
    for name, holder in ((PROOF, "/"), (MODEL, "commitments/0")):
        edit_file(tessera, name, attribute("/", "format_version", version))
        edit_file(tessera, name, attribute(holder, "proof_format", 1))
    both_accept(tessera, words)


def test_a_model_with_tokens_needs_version_2(tessera):
    words = copy_case("generation", tessera)
    edit_file(tessera, "net.pub.h5", attribute("/", "format_version", 1))
    edit_file(tessera, "net.pub.h5", attribute("commitments/0", "proof_format", 1))
    both_refuse(tessera, words, UNUSABLE)


@pytest.mark.parametrize("change", ["steps", "new_model_id", "scale_factor"])
def test_info_shows_no_extra_as_part_of_the_statement(tessera, change):
    copy_case("no-hiding", tessera)
    edit_file(tessera, PROOF, IN_A_PROOF[change])
    result = tessera("info", PROOF, status=UNUSABLE)
    assert change in result.stderr and not result.stdout


def test_a_chunk_must_inflate_to_its_full_size(tessera):
    words = copy_case("no-hiding", tessera)
    edit_file(tessera, PROOF, with_short_chunk)
    both_refuse(tessera, words, REJECTED)
    assert "not in full" in tessera("info", PROOF, status=UNUSABLE).stderr


@pytest.mark.slow  # HDF5 reads past the chunk, so a sanitizer ends the child that runs it
def test_an_index_cannot_shorten_a_chunk(tessera):
    """The sizes still add up, and HDF5 would leave the last byte of the first chunk unread."""
    words = copy_case("no-hiding", tessera)
    edit_file(tessera, PROOF, saved_with("model_id", chunks=(16,)))
    both_accept(tessera, words)
    image = (tessera.directory / PROOF).read_bytes()
    for start, size in ((0, 15), (16, 17)):
        old, new = (struct.pack("<IIQQ", length, 0, start, 0) for length in (16, size))
        at = image.index(old, image.rindex(b"TREE\1"))
        image = image[:at] + new + image[at + len(new) :]
    (tessera.directory / PROOF).write_bytes(image)
    tessera("verify", *words, status=REJECTED)
    assert "not in full" in tessera("info", PROOF, status=UNUSABLE).stderr


def test_nothing_that_is_proved_lies_in_run(tessera):
    words = copy_case("no-hiding", tessera)
    edit_file(tessera, PROOF, lambda file: file.__setitem__("run/kept", file[LOGITS]))
    both_refuse(tessera, words, UNUSABLE)


def test_run_is_free(tessera):
    def edit(file):
        file["run"].attrs["notes"] = ["any", "thing"]
        file["run/soft"] = h5py.SoftLink("/nowhere")
        file["run/external"] = h5py.ExternalLink("absent.h5", "/")
        file["run/cycle"] = file.create_group("run/" + "deep/" * 300)
        file.create_dataset("run/hollow", (1 << 40,), "u1", chunks=(1,))

    words = copy_case("no-hiding", tessera)
    for name in (PROOF, MODEL):
        edit_file(tessera, name, edit)
        tessera("info", name)
    both_accept(tessera, words)


def copy_with(source, target, **storage):
    with h5py.File(source) as old, h5py.File(target, "w") as new:
        for name, item in corruptions.objects(old).items():
            if isinstance(item, h5py.Group):
                new.require_group(name).attrs.update(item.attrs)
            else:
                chunks = tuple(-(-length // 3) for length in item.shape)
                options = {"chunks": chunks, **storage} if item.shape else {}
                new.create_dataset(name, data=item[...], **options)


@pytest.mark.parametrize("case", ["no-hiding", "training", "prompts"])
@pytest.mark.parametrize(
    "storage",
    [{}, {"compression": "gzip", "shuffle": True, "fletcher32": True}],
    ids=["chunks", "filters"],
)
def test_a_recompressed_file_verifies(tessera, case, storage):
    words = copy_case(case, tessera)
    for path in list(tessera.directory.glob("*.h5")):
        copy_with(path, path.with_suffix(".new"), **storage)
        path.with_suffix(".new").replace(path)
    tessera("verify", *words)
    if case == "no-hiding":
        both_accept(tessera, words)
