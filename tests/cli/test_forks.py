"""A proof in forks has the same bytes on any number of ranks, and across any interruption."""

import shutil
import signal
import time

import h5py
import numpy as np
import pytest

from small_models import write_perceptron
from token_models import token_model

COMMIT = ("commit", "net.h5", "--budget", 50, "--seed", 1, "--force", "--segment-cells", 200)
SIZES = ("--segment-cells", 2**11, "--fork-cells", 2**11, "--seed", 2)
PROVE = ("prove", "net.h5", "--input", "t.npy", "--private-input", "-o", "proof.h5", *SIZES)
VERIFY = ("verify", "proof.h5", "--model", "net.pub.h5")
MADE = ("net.pub.h5", "net.key.h5", "proof.h5")


@pytest.fixture(scope="module")
def made(module_tessera):
    """Two prompts, each of two sheets, so that boundaries go to the next fork and to later ones."""
    directory = module_tessera.directory
    token_model(heads=2, key_bits=12).write(directory / "net.h5")
    np.save(directory / "t.npy", np.random.default_rng(0).integers(0, 19, (2, 32)))
    module_tessera(*COMMIT)
    module_tessera(*PROVE)
    module_tessera(*VERIFY)
    assert len(fork_lengths(directory / "proof.h5", forks(module_tessera))) >= 6
    return directory


@pytest.fixture
def files(tessera, made):
    shutil.copytree(made, tessera.directory, dirs_exist_ok=True)
    return tessera.directory


def forks(tessera, prompts=2):
    words = ("plan", "net.h5", "--batch", prompts, "--tokens", 32, "--private-input", *SIZES)
    return tessera(*words, "--json").json["forks"]


def fork_lengths(path, count):
    with h5py.File(path) as file:
        return np.frombuffer(file["proof"][32 : 32 + 8 * count].tobytes(), "<u8").tolist()


@pytest.mark.parametrize(
    "ranks", [2, 3, *(pytest.param(n, marks=pytest.mark.slow) for n in (5, 8))]
)
def test_any_number_of_ranks_gives_the_same_bytes(tessera, made, files, contents, ranks):
    tessera(*COMMIT, ranks=ranks)
    tessera(*PROVE, ranks=ranks)
    for name in MADE:
        assert contents(files / name) == contents(made / name), name


@pytest.mark.gpu
@pytest.mark.parametrize("ranks", [1, 3])
def test_gpus_give_the_same_bytes(tessera, made, files, contents, ranks):
    tessera(*COMMIT, ranks=ranks, backend="cuda")
    tessera(*PROVE, ranks=ranks, backend="cuda")
    for name in MADE:
        assert contents(files / name) == contents(made / name), name


@pytest.mark.slow
def test_many_forks_whose_masks_keep_no_codeword(tessera, files, contents, backend):
    """Past 16 forks, the masks and their blinder are encoded again for their opening."""
    np.save(files / "t.npy", np.random.default_rng(0).integers(0, 19, (4, 32)))
    assert forks(tessera, 4) > 16
    tessera(*PROVE)
    tessera(*VERIFY)
    alone = contents(files / "proof.h5")
    tessera(*PROVE, ranks=3, backend=backend)
    assert contents(files / "proof.h5") == alone


@pytest.mark.slow
def test_teams_share_the_tables_of_few_forks(tessera, contents, backend):
    """Training, in a fork for the samples and one for each step."""
    write_perceptron(tessera.directory)
    tessera("commit", "net.h5", "--budget", 8, "--seed", 1)
    shape = ("--batch", 4, "--steps", 2, "--fork-cells", 1)
    plan = tessera("plan", "net.h5", *shape, "--ranks", 6, "--json").json
    assert (plan["forks"], plan["team_size"]) == (3, 2)
    train = ("train", "net.h5", "--input", "x.npy", "--labels", "y.npy", *shape, "--lr", 0.05)
    train += ("--seed", 2, "--new-model", "next.h5", "-o", "steps.h5", "--force")
    names = ("steps.h5", "next.h5", "next.pub.h5", "next.key.h5")
    tessera(*train)
    alone = [contents(tessera.directory / name) for name in names]
    tessera(*train, ranks=6, backend=backend)
    assert [contents(tessera.directory / name) for name in names] == alone
    tessera("verify", "steps.h5", "--model", "net.pub.h5", "--new-model", "next.pub.h5")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stop", "before", "after"), [(signal.SIGKILL, 1, 3), (signal.SIGUSR1, 2, 1)]
)
def test_a_stopped_proof_resumes_on_other_ranks(
    tessera, made, files, contents, stop, before, after
):
    (files / "proof.h5").unlink()
    prove = (*PROVE, "--checkpoint", "saved")
    with tessera.start(*prove, ranks=before) as job:
        while job.poll() is None and not list(files.glob("saved/*.h5")):
            time.sleep(0.002)
        job.send_signal(stop)
        job.wait()
    assert not (files / "proof.h5").exists()
    for partial in files.glob("*.partial-*"):
        partial.unlink()
    assert "resuming" in tessera(*prove, ranks=after).stderr
    assert contents(files / "proof.h5") == contents(made / "proof.h5")


def rearranged(order):
    def edit(lengths, parts):
        chosen = [parts[i] for i in order(len(parts))]
        return [len(part) for part in chosen], chosen

    return edit


@pytest.mark.parametrize(
    "edit",
    [
        rearranged(lambda n: [1, 0, *range(2, n)]),
        rearranged(lambda n: [*range(n // 2, n), *range(n // 2)]),
        rearranged(lambda n: [*range(n - 1), n // 2 - 1]),
        rearranged(lambda n: range(n - 1)),
        lambda lengths, parts: ([*lengths[:-1], 0], parts[:-1]),
        lambda lengths, parts: ([lengths[0] + 1, *lengths[1:]], [parts[0] + b"\0", *parts[1:]]),
        lambda lengths, parts: ([2**64 - 1, *lengths[1:]], parts),
    ],
    ids=["swapped", "other prompt's", "repeated", "missing", "empty", "padded", "endless"],
)
def test_forks_cannot_be_rearranged(tessera, files, edit):
    count = forks(tessera)
    lengths = fork_lengths(files / "proof.h5", count)
    with h5py.File(files / "proof.h5", "r+") as file:
        proof = file["proof"][()].tobytes()
        ends = 32 + 8 * count + np.cumsum([0, *lengths])
        lengths, parts = edit(lengths, [proof[ends[i] : ends[i + 1]] for i in range(count)])
        table = np.array(lengths, "<u8").tobytes()
        del file["proof"]
        file["proof"] = np.frombuffer(
            proof[:32] + table + b"".join(parts) + proof[ends[-1] :], "u1"
        )
    assert "rejected" in tessera(*VERIFY, status=1).stderr


def test_a_sample_that_one_team_refuses_stops_them_all(tessera):
    token_model(key_bits=7).write(tessera.directory / "net.h5")
    np.save(tessera.directory / "t.npy", [[1] * 32, list(range(16)) * 2])
    tessera("commit", "net.h5", "--budget", 1)
    prove = ("prove", "net.h5", "--input", "t.npy", "-o", "proof.h5", "--fork-cells", 2**14)
    assert "past its width" in tessera(*prove, ranks=3, status=2).stderr
    assert not list(tessera.directory.glob("net.key.h5.spent/*"))


@pytest.mark.parametrize("sizes", ["", ", segment-cells: 2048, fork-cells: 2048"])
def test_submit_leaves_no_gpu_idle(tessera, files, sizes):
    step = f"{{model: net.h5, input: t.npy, output: p.h5{sizes}}}"
    (files / "job.yaml").write_text(f"steps:\n  - commit: {{model: a.h5}}\n  - prove: {step}\n")
    shutil.copy(files / "net.h5", files / "a.h5")
    shape = ("--nodes", 2, "--gpus-per-node", 3, "--dry-run", "--json")
    assert tessera("submit", "job.yaml", *shape, backend=None).json["ranks"] == 6
