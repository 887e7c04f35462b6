"""What "hiding" means, and where secrets may not go."""

import os
import resource
import stat
import time
from pathlib import Path

import h5py
import numpy as np
import pytest

from language_models import write_attention
from small_models import write_perceptron

COMMIT = ("commit", "net.h5", "--json")
PROVE = ("prove", "net.h5", "--input", "x.npy", "-o", "proof.h5", "--json")
VERIFY = ("verify", "proof.h5", "--model", "net.pub.h5", "--json")
TRAIN = ("train", "net.h5", "--input", "x.npy", "--labels", "y.npy", "--lr", 0.125, "--json")
TRAIN += ("--batch", 2, "--steps", 1, "--new-model", "next.h5", "-o", "proof.h5")
VERIFY_TRAINING = (*VERIFY, "--new-model", "next.pub.h5")
NOT_SECRET = [("--no-hiding",), ("--seed", 1, "--budget", 2)]


@pytest.fixture(autouse=True)
def files(tmp_path):
    write_perceptron(tmp_path)
    return tmp_path


def assert_hides(results, **expected):
    for result in results:
        assert result.json["hides"] == expected
        assert result.json["hiding"] == all(expected.values())


@pytest.mark.parametrize(
    ("parent", "option", "model", "new_model"),
    [
        (("--budget", 2), (), True, True),
        (("--budget", 2), ("--no-hiding",), False, False),
        (("--no-hiding",), (), False, False),
        (("--no-hiding",), ("--budget", 2), False, True),
        (("--seed", 1, "--budget", 2), (), False, False),
    ],
)
def test_training_says_which_commitments_hide(tessera, parent, option, model, new_model):
    tessera(*COMMIT, *parent)
    trained, verdict = tessera(*TRAIN, *option), tessera(*VERIFY_TRAINING)
    assert_hides([trained, verdict], model=model, new_model=new_model, data=True)
    for words in (trained.stderr, " ".join(verdict.json["caveats"])):
        assert ("private samples away" in words) == (not new_model)
    for name in ("next.pub.h5", "next.key.h5"):
        assert tessera("info", name, "--json").json["hiding"] == new_model


@pytest.mark.parametrize(
    ("data", "new_model", "words"),
    [
        ("--budget=2", True, "hides only what these steps"),
        ("--no-hiding", False, "not hidden, and"),
    ],
)
def test_open_weights_and_open_samples_give_the_trained_weights(tessera, data, new_model, words):
    tessera(*COMMIT, "--no-hiding")
    samples = ("--data", "x.npy", "--labels", "y.npy", "--model", "net.h5")
    tessera("commit", *samples, "-o", "data.pub.h5", data)
    trained = tessera(*TRAIN, "--data", "data.pub.h5", "--budget=2")
    verdict = tessera(*VERIFY_TRAINING)
    assert_hides([trained, verdict], model=False, new_model=new_model, data=new_model)
    assert words in " ".join(verdict.json["caveats"])
    assert tessera("info", "next.pub.h5", "--json").json["hiding"] == new_model


def test_a_model_whose_trained_weights_are_published_stays_marked(tessera):
    tessera(*COMMIT, "--budget", 2)
    tessera(*TRAIN, "--no-hiding")
    assert not tessera(*PROVE).json["hiding"]
    assert not tessera(*COMMIT, "--renew").json["hiding"]
    assert_hides([tessera(*PROVE), tessera(*VERIFY)], model=False)


@pytest.mark.parametrize("first", NOT_SECRET)
def test_no_renewal_makes_exposed_weights_secret(tessera, first):
    tessera(*COMMIT, *first)
    for _ in range(2):
        assert not tessera(*COMMIT, "--renew", "--budget", 2).json["hiding"]
    assert_hides([tessera(*PROVE), tessera(*VERIFY)], model=False)
    for name in ("net.pub.h5", "net.key.h5"):
        assert not tessera("info", name, "--json").json["hiding"]


@pytest.mark.parametrize("how", NOT_SECRET)
def test_data_that_was_committed_in_the_open_is_not_said_to_hide(tessera, how):
    tessera(*COMMIT, "--budget", 2)
    tessera("commit", "--data", "x.npy", "--model", "net.h5", "-o", "data.pub.h5", *how)
    assert_hides(
        [tessera(*PROVE, "--data", "data.pub.h5"), tessera(*VERIFY)], model=True, data=False
    )


def test_the_record_of_a_run_does_not_depend_on_a_private_prompt(tessera, files):
    """The first prompt's continuation is all zeros, which is the prover's first guess."""
    write_attention(files / "net.h5")
    tessera(*COMMIT, "--budget", 2)
    records = []
    for prompt in ([0, 0], [3, 5]):
        np.save(files / "x.npy", [prompt])
        tessera(*PROVE, "--generate", 3, "--private-input", ranks=2)
        with h5py.File(files / "proof.h5") as file:
            assert file["outputs/tokens"][...].any() == any(prompt)
            records.append({name: item[...].tolist() for name, item in file["run"].items()})
    # The bytes follow the paths that the proof opens, which it shows.
    for record in records:
        del record["bytes_sent"]
    assert records[0] == records[1]


def test_secret_files_are_for_their_owner_alone(tessera, files):
    tessera(*COMMIT, "--budget", 2, umask=0)
    tessera(*TRAIN, umask=0)
    tessera("infer", "next.h5", "--input", "x.npy", "-o", "y.h5", umask=0)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in files.glob("*.h5")}
    assert [modes[name] for name in ("next.h5", "next.key.h5", "y.h5")] == [0o600] * 3
    assert modes["next.pub.h5"] == modes["proof.h5"] == 0o666


def test_a_hard_link_does_not_start_a_new_budget(tessera, files):
    tessera(*COMMIT, "--budget", 1)
    tessera(*PROVE)
    os.link(files / "net.key.h5", files / "other.h5")
    assert "hard link" in tessera(*PROVE, "--key", "other.h5", status=2).stderr
    tessera(*COMMIT, "--renew")
    tessera(*PROVE)


def test_a_checkpoint_that_others_could_touch_is_refused(tessera, files):
    tessera(*COMMIT, "--budget", 2)
    resume = (*PROVE, "--segment-cells", 1, "--checkpoint", "saved")
    part = files / "saved" / "proof.checkpoint.h5"
    with tessera.start(*resume) as job:
        while not part.exists() and job.poll() is None:
            time.sleep(0.002)
        job.terminate()
    part.chmod(0o644)
    assert "mode 600" in tessera(*resume, status=2).stderr
    part.chmod(0o600)
    if os.geteuid() == 0:
        os.chown(part, 12345, -1)
        assert "of yours" in tessera(*resume, status=2).stderr
        os.chown(part, 0, -1)
    part.parent.chmod(0o777)
    assert "anyone may write" in tessera(*resume, status=2).stderr
    part.parent.chmod(0o700)
    assert "resuming" in tessera(*resume).stderr


def test_the_program_dumps_no_core(tessera, files):
    def allow_cores():
        resource.setrlimit(resource.RLIMIT_CORE, (resource.getrlimit(resource.RLIMIT_CORE)[1],) * 2)

    tessera(*COMMIT, "--budget", 2)
    with tessera.start(*PROVE, "--segment-cells", 1, preexec_fn=allow_cores) as job:
        while not list(files.glob("proof.h5.partial-*")) and job.poll() is None:
            time.sleep(0.002)
        assert resource.prlimit(job.pid, resource.RLIMIT_CORE) == (0, 0)
        assert int(Path(f"/proc/{job.pid}/coredump_filter").read_text(), 16) == 0
        job.terminate()
