"""Keys, ciphertexts and checkpoints that an earlier build wrote still do their work."""

import hashlib
import json
import re
import shutil

import h5py
import numpy as np
import pytest
from cases import FROZEN, STORED

from tfhe_networks import read, run_clear

# What the frozen files hold, and the commands that made them or were stopped.
BITS = np.array([0, 1, 1])
MANY_BITS = np.arange(100) % 2
NOT = np.array([1, 0])
VECTORS = np.array([[0.6, 0.8], [1.0, 0.0], [0.0, -1.0]])
TFHE_KEYGEN = "keygen tfhe --params 1bit-classic --secret tfhe-sk.h5 --public tfhe-ek.h5 --seed 1"
ENCRYPT_MANY = "encrypt many.npy --key tfhe-sk.h5 -o many.h5 --seed 2"
PBS = "pbs many.h5 --key tfhe-ek.h5 --tables not.npy -o out.h5 --checkpoint pbs-checkpoint"
PROVE = (
    "prove classifier.h5 --input features.h5 --segment-cells 1 -o proof.h5 --seed 3 "
    "--checkpoint proof-checkpoint"
)


@pytest.fixture
def files(tessera):
    shutil.copytree(FROZEN / "format-1" / "other-formats", tessera.directory, dirs_exist_ok=True)
    for part in tessera.directory.rglob("*.checkpoint.h5"):
        part.chmod(0o600)  # as it was written; git keeps no such mode
    for name, values in {"many": MANY_BITS, "not": NOT, "query": VECTORS[:1]}.items():
        np.save(tessera.directory / f"{name}.npy", values)
    for name in ("classifier.h5", "classifier.key.h5", "classifier.pub.h5", "features.h5"):
        shutil.copyfile(STORED / name, tessera.directory / name)
    return tessera.directory


def decrypt(tessera, name, key):
    tessera("decrypt", name, "--key", key, "-o", "clear.h5")
    with h5py.File(tessera.directory / "clear.h5") as file:
        return file["values"][...]


def restore_bodies(tessera):
    """The evaluation key takes 10 MiB, so it is frozen with digests in place of its bodies."""
    tessera(*TFHE_KEYGEN.replace("tfhe-", "again-").split())
    again, hollow = (tessera.directory / f"{name}-ek.h5" for name in ("again", "tfhe"))
    with h5py.File(again) as source, h5py.File(hollow, "r+") as key:
        for name in ("keyswitch_bodies", "bootstrap_bodies"):
            bodies = source[name][...]
            assert key.pop(name).asstr()[()] == hashlib.sha256(bodies.tobytes()).hexdigest()
            key[name] = bodies


def test_every_format_has_a_stored_file(tessera):
    table = (tessera.root / "src" / "cli" / "formats.def").read_text()
    found = set()
    for path in FROZEN.rglob("*.h5"):
        with h5py.File(path) as file:
            found.add(file.attrs.get("format"))
    assert set(re.findall(r'FORMAT\("([^"]+)"', table)) <= found


def test_tfhe_keys_ciphertexts_and_checkpoint(tessera, files):
    assert (decrypt(tessera, "tfhe-ciphertexts.h5", "tfhe-sk.h5") == BITS).all()
    restore_bodies(tessera)
    tessera(*ENCRYPT_MANY.split())
    assert tessera(*PBS.split(), "--json").json["samples_restored"] > 0
    assert (decrypt(tessera, "out.h5", "tfhe-sk.h5") == NOT[MANY_BITS]).all()


def test_tfhe_model_and_its_client_file(tessera, files):
    model, client = (
        tessera("info", name, "--json").json for name in ("tfhe-net.h5", "tfhe-net.client.h5")
    )
    assert model["model_id"] == client["model_id"]


def test_ckks_keys_gallery_and_scores(tessera, files):
    expected = pytest.approx(VECTORS[:1] @ VECTORS.T, abs=1e-4)
    assert decrypt(tessera, "ckks-scores.h5", "ckks-sk.h5") == expected
    tessera("encrypt", "query.npy", "--key", "ckks-ek.h5", "--as", "queries", "-o", "q.h5")
    tessera("score", "ckks-gallery.h5", "--queries", "q.h5", "--key", "ckks-ek.h5", "-o", "s.h5")
    assert decrypt(tessera, "s.h5", "ckks-sk.h5") == expected


def test_a_stopped_proof_resumes(tessera, files):
    assert "resuming" in tessera(*PROVE.split()).stderr
    tessera("verify", "proof.h5", "--model", "classifier.pub.h5", "--input", "features.h5")
    with h5py.File(files / "proof.h5") as new, h5py.File(STORED / "inference.h5") as old:
        assert np.array_equal(new["outputs/logits"], old["outputs/logits"])


@pytest.fixture
def later_files(tessera):
    for name in ("other-formats", "forks"):
        shutil.copytree(FROZEN / "format-2" / name, tessera.directory, dirs_exist_ok=True)
    for part in tessera.directory.rglob("*.checkpoint.h5"):
        part.chmod(0o600)
    return tessera.directory


def test_a_convolutional_network_with_fine_digits(tessera, later_files, contents):
    clear = run_clear(later_files / "net.onnx", np.load(later_files / "picture.npy"))
    assert decrypt(tessera, "tfhe-refined.h5", "tfhe-sk.h5") == pytest.approx(clear, abs=0.05)
    client = ("--key", "tfhe-sk.h5", "--model", "tfhe-net.client.h5")
    tessera("encrypt", "picture.npy", *client, "-o", "again.h5", "--seed", 2)
    assert contents(later_files / "again.h5") == contents(later_files / "tfhe-input.h5")
    simulate = ("--input", "picture.npy", "--simulate", "--seed", 3)
    tessera("infer", "tfhe-net.h5", *simulate, "-o", "y.h5")
    assert read(later_files / "y.h5", "values") == pytest.approx(clear, abs=0.2)


def test_a_proof_that_stopped_between_forks_resumes(tessera, later_files, contents):
    whole = contents(later_files / "proof.h5")
    (later_files / "proof.h5").unlink()
    command = json.loads((later_files / "manifest.json").read_text())["commands"][-1]
    assert "resuming" in tessera(*command.split(), "--checkpoint", "checkpoint").stderr
    assert contents(later_files / "proof.h5") == whole
