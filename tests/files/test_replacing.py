"""What a result may replace, whichever command writes it and however its path is spelt."""

import os
import shutil

import numpy as np
import pytest

from small_models import write_perceptron
from tfhe_networks import save_model

TRAIN = "train net.h5 --input x.npy --labels y.npy --batch 1 --steps 1 --lr 0.1"
PREPARE = [
    "commit net.h5 --budget 9",
    f"{TRAIN} --new-model next.h5 -o training.h5",
    "prove net.h5 --input x.npy -o proof.h5",
    "keygen tfhe --params 1bit-classic --secret sk.h5 --public ek.h5",
    "encrypt bits.npy --key sk.h5 -o ct.h5",
    "keygen ckks --degree 4096 --primes 54,52 --secret csk.h5 --public cek.h5",
    "encrypt x.npy --key csk.h5 -o gallery.h5",
    "bench ntt --size 8 --runs 1 -o results/ntt.h5",
]
PRECIOUS = ["sk.h5", "ek.h5", "csk.h5", "cek.h5", "next.h5", "next.key.h5", "next.pub.h5"]
IMPORT = "import net.onnx --calibrate x.npy"
WRITERS = [
    "ntt bits.npy -o",
    "merkle words.npy -o",
    "hash elements.npy --field bn254 -o",
    "bench ntt --size 8 --runs 1 -o",
    "infer net.h5 --input x.npy -o",
    "prove net.h5 --input x.npy -o",
    "verify proof.h5 --model net.pub.h5 --extract",
    "encrypt bits.npy --key sk.h5 -o",
    "decrypt ct.h5 --key sk.h5 -o",
    "pbs ct.h5 --key ek.h5 --tables bits.npy -o",
    "score gallery.h5 --queries x.npy -o",
    "convert gallery.h5 --to seal -o",
    f"{IMPORT} -o",
]


@pytest.fixture(scope="module")
def made(module_tessera):
    directory = module_tessera.directory
    write_perceptron(directory, inputs=2, hidden=2, classes=2, samples=40)
    save_model(directory / "net.onnx", "y = MatMul(x, w)", {"w": [[1, 0.3], [-0.7, 2]]}, (2,))
    np.save(directory / "bits.npy", [1, 0])
    np.save(directory / "words.npy", np.arange(16).reshape(2, 8))
    np.save(directory / "elements.npy", np.arange(8).reshape(1, 2, 4))
    (directory / "results").mkdir()
    for command in PREPARE:
        module_tessera(*command.split())
    return directory


@pytest.fixture
def files(tessera, made):
    shutil.copytree(made, tessera.directory, dirs_exist_ok=True)
    return tessera.directory


@pytest.mark.parametrize("writer", WRITERS)
def test_only_force_replaces_a_key_or_a_trained_model(tessera, files, writer):
    for name in PRECIOUS:
        before = shutil.copy(files / name, files / "kept.h5").read_bytes()
        assert "cannot be made again" in tessera(*writer.split(), "kept.h5", status=2).stderr
        assert (files / "kept.h5").read_bytes() == before
    tessera(*writer.split(), "kept.h5", "--force")
    assert (files / "kept.h5").read_bytes() != before


def test_keygen_and_train_replace_their_own_results_only_with_force(tessera, files):
    (files / "next.key.h5").unlink()
    for command in (PREPARE[1], PREPARE[5]):
        assert "--force" in tessera(*command.split(), status=2).stderr
        tessera(*command.split(), "--force")


def test_a_key_is_guarded_behind_a_link_and_under_an_implied_name(tessera, files):
    before = (files / "sk.h5").read_bytes()
    (files / "a.client.h5").symlink_to("sk.h5")
    tessera("ntt", "bits.npy", "-o", "a.client.h5", status=2)
    said = tessera(*IMPORT.split(), "--for", "tfhe", "-o", "a.h5", status=2).stderr
    assert "a secret key" in said and (files / "sk.h5").read_bytes() == before


def test_force_does_not_reach_an_input_that_no_option_names(tessera, files):
    words = ("prove", "net.h5", "--input", "x.npy", "-o", "net.key.h5", "--force")
    assert "is an input" in tessera(*words, status=2).stderr


def test_a_report_replaces_its_own_table_and_no_other(tessera, files):
    (files / "data.csv").write_text("age,height\n")
    assert "data.csv" in tessera("report", "results", "-o", "data.html", status=2).stderr
    assert (files / "data.csv").read_text() == "age,height\n"
    for _ in range(2):
        tessera("report", "results", "-o", "report.html")


@pytest.mark.parametrize(
    "command",
    [
        f"{TRAIN} --new-model a.h5 -o ./a.h5",
        f"{TRAIN} --new-model a.h5 -o here/a.key.h5",
        f"{TRAIN} --new-model a.h5 -o results/../a.pub.h5",
        "commit net.h5 --key a.h5 -o here/a.h5",
        "keygen ckks --secret a.h5 --public ./a.h5",
    ],
)
def test_two_spellings_of_one_path_are_refused(tessera, files, command):
    (files / "here").symlink_to(".")
    before = set(os.listdir(files))
    tessera(*command.split(), status=2)
    assert set(os.listdir(files)) == before


@pytest.mark.parametrize("writer", ["ntt bits.npy -o", f"{IMPORT} -o"])
def test_a_result_is_not_called_npy(tessera, files, writer):
    assert "name it out.h5" in tessera(*writer.split(), "out.npy", status=2).stderr


def test_a_git_lfs_pointer_is_called_that(tessera, files):
    (files / "net.onnx").write_text("version https://git-lfs.github.com/spec/v1\nsize 9\n")
    assert "git lfs pull" in tessera(*IMPORT.split(), "-o", "a.h5", status=2).stderr


@pytest.mark.parametrize(("error", "status"), [("KeyError", 2), ("ImportError", 3)])
def test_only_a_missing_module_brings_advice_to_install(tessera, files, error, status):
    (files / "onnx.py").write_text(f"raise {error}('from the test')")
    said = tessera(
        *IMPORT.split(), "-o", "a.h5", env={"PYTHONPATH": str(files)}, status=status
    ).stderr
    assert "from the test" in said and ("pip install" in said) == (error == "ImportError")


def test_import_takes_npz_and_axes_of_size_one(tessera, files, contents):
    np.savez(files / "x.npz", x=np.load(files / "x.npy")[:, None], y=np.zeros(3))
    tessera(*IMPORT.split(), "-o", "a.h5")
    tessera("import", "net.onnx", "--calibrate", "x.npz", "-o", "b.h5")
    assert contents(files / "a.h5") == contents(files / "b.h5")
