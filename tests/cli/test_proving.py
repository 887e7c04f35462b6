"""commit, plan, infer, prove, train and verify, on any number of ranks."""

import shutil
import signal
import stat
import time

import h5py
import numpy as np
import pytest

from small_models import edited, replace, unchecked, write_model, write_perceptron

COMMIT = ("commit", "net.h5", "--budget", 8, "--force")
PROVE = ("prove", "net.h5", "--input", "x.npy", "-o", "proof.h5")
TRAIN = (
    *("train", "net.h5", "--input", "x.npy", "--labels", "y.npy", "--batch", 4, "--steps", 3),
    *("--lr", 0.05, "--new-model", "next.h5", "-o", "steps.h5", "--force"),
)
SMALL_FORKS = ("--segment-cells", 600, "--fork-cells", 100)
VERIFY = ("verify", "proof.h5", "--model", "net.pub.h5")
VERIFY_TRAINING = ("verify", "steps.h5", "--model", "net.pub.h5", "--new-model", "next.pub.h5")
MADE = ("net.pub.h5", "net.key.h5", "proof.h5", "steps.h5", "next.h5", "next.pub.h5", "y.h5")
FIGURES = ("cells", "peak_device_bytes", "all_to_alls", "sharded_rounds")


def run_all(tessera, **placement):
    write_perceptron(tessera.directory)
    tessera(*COMMIT, "--seed", 1, **placement)
    tessera(*PROVE, "--seed", 2, **placement)
    tessera(*TRAIN, "--seed", 3, *SMALL_FORKS, **placement)
    tessera("infer", "net.h5", "--input", "x.npy", "-o", "y.h5", **placement)


@pytest.fixture(scope="module")
def made(module_tessera):
    run_all(module_tessera)
    return module_tessera.directory


@pytest.fixture
def files(made, tmp_path):
    """A copy of the module's files, where the `tessera` fixture runs."""
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    return tmp_path


def test_verify_says_what_was_proved(tessera, files, contents):
    public = tessera("info", "net.pub.h5", "--json").json
    inference = tessera(*VERIFY, "--input", "x.npy", "--json").json
    assert (inference["kind"], inference["samples"]) == ("inference", 10)
    assert inference["model_id"] == public["model_id"]
    assert inference["security_bits"] >= 128
    training = tessera(*VERIFY_TRAINING, "--json").json
    assert training["steps"] == 3
    assert training["new_model_id"] == tessera("info", "next.pub.h5", "--json").json["model_id"]
    assert (
        contents(files / "y.h5")["outputs/logits"] == contents(files / "proof.h5")["outputs/logits"]
    )
    assert "inputs/x" not in contents(files / "steps.h5")
    assert stat.S_IMODE((files / "next.key.h5").stat().st_mode) == 0o600
    tessera(*VERIFY, "--min-bits", 200, status=1)
    assert "--new-model" in tessera(*VERIFY_TRAINING[:4], status=2).stderr


def test_a_trained_model_proves_under_its_new_commitment(tessera, files):
    tessera("prove", "next.h5", "--input", "x.npy", "--private-input", "-o", "after.h5")
    tessera("verify", "after.h5", "--model", "next.pub.h5")
    assert not tessera("info", "next.pub.h5", "--json").json["hiding"]  # made with --seed
    tessera("verify", "after.h5", "--model", "net.pub.h5", status=1)
    tessera("verify", "after.h5", "--model", "next.pub.h5", "--input", "x.npy", status=2)


@pytest.mark.parametrize(
    ("backend", "ranks"),
    [("cpu", 2)]
    + [pytest.param("cpu", ranks, marks=pytest.mark.slow) for ranks in (4, 8)]
    + [pytest.param("cuda", ranks, marks=pytest.mark.gpu) for ranks in (1, 2, 4)],
)
def test_same_bytes_on_any_ranks_and_back_end(tessera, made, contents, backend, ranks):
    run_all(tessera, ranks=ranks, backend=backend)
    for name in MADE:
        assert contents(tessera.directory / name) == contents(made / name), name


def test_infer_takes_any_rank_count(tessera, files, contents):
    tessera("infer", "net.h5", "--input", "x.npy", "-o", "three.h5", ranks=3)
    assert contents(files / "three.h5") == contents(files / "y.h5")


def test_small_segments_split_the_samples(tessera, files, contents):
    tessera(*PROVE[:-1], "split.h5", "--segment-cells", 200, "--private-input")
    assert tessera("info", "split.h5", "--json").json["batch"] < 10
    tessera("verify", "split.h5", "--model", "net.pub.h5")
    assert (
        contents(files / "split.h5")["outputs/logits"] == contents(files / "y.h5")["outputs/logits"]
    )


@pytest.mark.slow
def test_ranks_share_the_work_as_planned(tessera, backend):
    write_perceptron(tessera.directory, inputs=64, hidden=250, classes=10, samples=512)
    tessera("commit", "net.h5", "--no-hiding", backend=backend)
    figures = {}
    for ranks in (1, 4):
        tessera(*PROVE, ranks=ranks, backend=backend)
        with h5py.File(tessera.directory / "proof.h5") as file:
            figures[ranks] = {name: file["run"][name][()] for name in FIGURES}
        plan = tessera("plan", "net.h5", "--batch", 512, "--ranks", ranks, "--no-hiding", "--json")
        peak = figures[ranks]["peak_device_bytes"].max()
        assert plan.json["peak_bytes_a_rank"] == pytest.approx(peak, rel=0.15)
    for name in ("cells", "peak_device_bytes"):
        assert 0 < figures[4][name].max() <= 0.35 * figures[1][name][0], name
    assert figures[4]["all_to_alls"].min() > 0
    assert figures[4]["sharded_rounds"].min() > 0


def nudge(name, step, index=0):
    def edit(file):
        values = file[name][()]
        values.flat[index] = values.flat[index] ^ 1 if step is None else values.flat[index] + step
        file[name][...] = values

    return edit


def attribute(name, value, owner="/"):
    return lambda file: file[owner].attrs.__setitem__(name, value)


def in_graph(old, new):
    def edit(file):
        text = file["graph"][()].tobytes()
        assert old in text
        replace(file, "graph", np.frombuffer(text.replace(old, new, 1), np.uint8))

    return edit


TAMPERINGS = {
    "output by one step": ("proof.h5", nudge("outputs/logits", 2.0**-16, -1)),
    "output between steps": ("proof.h5", nudge("outputs/logits", 2.0**-30)),
    "output to NaN": ("proof.h5", nudge("outputs/logits", np.nan)),
    "output removed": ("proof.h5", lambda file: file.__delitem__("outputs/logits")),
    "output added": ("proof.h5", lambda file: file.__setitem__("outputs/more", [1.0])),
    "input": ("proof.h5", nudge("inputs/x", 2.0**-6, 17)),
    "input past its width": ("proof.h5", nudge("inputs/x", 1024)),
    "first proof byte": ("proof.h5", nudge("proof", None)),
    "a middle proof byte": ("proof.h5", nudge("proof", None, 5000)),
    "last proof byte": ("proof.h5", nudge("proof", None, -1)),
    "proof cut short": ("proof.h5", lambda file: replace(file, "proof", file["proof"][:-1])),
    "proof extended": (
        "proof.h5",
        lambda file: replace(file, "proof", np.append(file["proof"], np.uint8(0))),
    ),
    "segment size": ("proof.h5", attribute("segment_cells", 1 << 26)),
    "huge sample count": ("proof.h5", attribute("samples", 1 << 27)),
    "commitment": ("net.pub.h5", nudge("commitments/0/root", None)),
    "range proof": ("net.pub.h5", nudge("commitments/0/proof", None, 100)),
    "budget": ("net.pub.h5", attribute("openings", 11, "commitments/0")),
    "graph": ("net.pub.h5", in_graph(b"scale=6 bits=9", b"scale=6 bits=10")),
    "steps": ("steps.h5", attribute("steps", 2)),
    "learning rate": ("steps.h5", attribute("learning_rate", 0.051)),
    "loss": ("steps.h5", attribute("loss", "cross-entropy")),
    "data commitment": ("steps.h5", nudge("data/root", None)),
    "training proof byte": ("steps.h5", nudge("proof", None, -99)),
    "new commitment": ("next.pub.h5", nudge("commitments/0/root", None, 31)),
}


@pytest.mark.parametrize("change", TAMPERINGS)
def test_any_change_is_rejected(tessera, made, files, change):
    name, edit = TAMPERINGS[change]
    edited(made / name, files / name, edit)
    command = VERIFY_TRAINING if name in ("steps.h5", "next.pub.h5") else VERIFY
    assert "is rejected" in tessera(*command, status=1).stderr


def test_a_model_with_a_false_range_proof_is_rejected(tessera, made, files):
    """The prover is consistent: its key and proof carry the id of the damaged public model."""
    edited(made / "net.pub.h5", files / "net.pub.h5", nudge("commitments/0/proof", None, 100))
    model_id = bytes.fromhex(tessera("info", "net.pub.h5", "--json").json["model_id"])
    edited(
        made / "net.key.h5",
        files / "net.key.h5",
        lambda file: replace(file, "id", np.frombuffer(model_id, np.uint8)),
    )
    tessera(*PROVE)
    assert "range proof" in tessera(*VERIFY, status=1).stderr


def test_another_input_or_model_is_rejected(tessera, files):
    x = np.load(files / "x.npy")
    x[7, 3] += 0.1
    np.save(files / "other.npy", x)
    assert "sample 7" in tessera(*VERIFY, "--input", "other.npy", status=1).stderr
    tessera(*VERIFY_TRAINING[:-1], "net.pub.h5", status=1)
    tessera("verify", "net.pub.h5", "--model", "net.pub.h5", status=2)


def spoil(files):
    x = np.load(files / "x.npy")
    (files / "empty.npy").touch()
    (files / "short.npy").write_bytes((files / "x.npy").read_bytes()[:-9])
    (files / "short.h5").write_bytes((files / "net.h5").read_bytes()[:1500])
    np.save(files / "wide.npy", x.T)
    for name, value in (("nan", np.nan), ("large", 4.5)):
        np.save(files / f"{name}.npy", np.where(np.arange(10)[:, None] == 8, value, x))
    with h5py.File(files / "net.h5") as file:
        x[6] = 3.9 * np.sign(file["weights/secret_w1"][0])
    np.save(files / "overflow.npy", x)


BAD_INPUTS = {
    "missing.npy": "missing.npy",
    "empty.npy": "empty.npy",
    "short.npy": "short.npy",
    "wide.npy": "shape [12, 10]",
    "nan.npy": "NaN",
    "large.npy": "sample 8",
    "overflow.npy": 'node "hidden/relu", sample 6',
}


@pytest.mark.parametrize(
    "ranks", [1, 2, *(pytest.param(n, marks=pytest.mark.slow) for n in (4, 8))]
)
def test_bad_input_is_named_and_leaves_only_the_finished_steps(tessera, files, ranks):
    spoil(files)
    before = set(files.rglob("*"))
    commands = [
        ("prove", "net.h5"),
        ("infer", "net.h5"),
        TRAIN[:2] + TRAIN[4:-5] + ("--new-model", "n.h5"),
    ]
    for number, (name, message) in enumerate(BAD_INPUTS.items()):
        # Starting ranks is slow, so there the commands take turns, but for the deepest failure.
        every = ranks == 1 or name == "overflow.npy"
        for command in commands if every else [commands[(number + ranks) % 3]]:
            result = tessera(*command, "--input", name, "-o", "bad.h5", ranks=ranks, status=2)
            assert result.stderr.count(message) == 1, result.stderr
    assert "short.h5" in tessera("commit", "short.h5", ranks=ranks, status=2).stderr
    changed = set(files.rglob("*")) ^ before
    (spent,) = changed & set(files.glob("net.key.h5.spent/*"))  # by the proof of the kept step
    left = {path.name for path in changed - {spent}}
    assert left == {"bad.step1.h5", "n.step1.h5", "n.step1.key.h5", "n.step1.pub.h5"}


def test_no_result_replaces_a_key_or_a_public_model(tessera, made, files):
    for name in ("net.key.h5", "net.pub.h5"):
        for command in (PROVE[:-1], ("infer", *PROVE[1:-1]), (*TRAIN[:-3], "--force", "-o")):
            assert "cannot be made again" in tessera(*command, name, status=2).stderr
        assert (files / name).read_bytes() == (made / name).read_bytes()
    tessera("commit", "next.h5", "--force", "-o", "net.key.h5", status=2)
    tessera(*TRAIN[:-5], "--new-model", "n.h5", "-o", "n.pub.h5", status=2)


def test_bad_labels_and_rates(tessera, files):
    for labels, message in (
        ([0] * 9, "9 labels"),
        ([0] * 9 + [3], "sample 9"),
        ([0.5] * 10, "0.5"),
    ):
        np.save(files / "y.npy", labels)
        assert message in tessera(*TRAIN, status=2).stderr
    np.save(files / "y.npy", np.full((10, 3), 0.5))
    assert "sum to 1, not 1.5" in tessera(*TRAIN, "--loss", "cross-entropy", status=2).stderr
    np.save(files / "y.npy", np.eye(3)[[0] * 10])
    for rate, message in ((0, "learning rate"), (1e4, 'updated weight "secret_')):
        assert message in tessera(*TRAIN[:11], rate, *TRAIN[12:], status=2).stderr


X = "input x shape=4 scale=0 bits=8\n"
BAD_GRAPHS = {
    X + "sin y x\noutput y y": 'unknown operator "sin"',
    X + "add y x z\noutput y y": 'makes "z"',
    X + "input x shape=4 scale=0 bits=8\noutput y x": "name is taken",
    X + "rescale y x scale=0\noutput y y": "bits is missing",
    X + "rescale y x scale=0 bits=61\noutput y y": "between 1 and 60",
    X + "rescale y x scale=0 bits=8 axis=0\noutput y y": "unknown or repeated",
    X + "reshape y x shape=5\noutput y y": "count of elements",
    X + "expand y x shape=65536,65536,4\noutput y y": "over 2^32 elements",
    X + "slice y x starts=2 steps=1 shape=3\noutput y y": "leaves axis 0",
    X + "weight w shape=3,5 scale=0 bits=8\nlinear y x w\noutput y y": "[out, in]",
    X + "constant c shape=70000000 scale=0\noutput y x": "constants have over",
    X + "output a%2Fb x": "that of a dataset",
    X + "rescale y x scale=200 bits=60\noutput y y": "120 bits",
    X + "output y\0 x": "not ASCII",
    X: "needs an input and an output",
    X + "".join(f"add a{i} x x\n" for i in range(1 << 16)): "at most 65536 nodes",
}


@pytest.mark.parametrize("graph", BAD_GRAPHS, ids=BAD_GRAPHS.values())
def test_bad_graphs_are_refused(tessera, graph):
    write_model(tessera.directory / "net.h5", graph)
    assert BAD_GRAPHS[graph] in tessera("plan", "net.h5", status=2).stderr


def test_a_weight_past_its_width_is_refused(tessera):
    graph = X + "weight w shape=4 scale=0 bits=4\nmul y x w\noutput y y"
    write_model(tessera.directory / "net.h5", graph, {"w": [0, 7, 8, -8]})
    assert 'weight "w": a value is past its width' in tessera(*COMMIT, status=2).stderr


def write_language_model(directory, mask):
    """The next token is the sum of those that `mask` lets a position see, modulo 5."""
    graph = """
        input ids shape=6 scale=0 bits=4 integer=1
        constant seen shape=6,6 scale=0
        weight rows shape=25,5 scale=0 bits=2
        linear total ids seen
        lookup logits rows total
        output logits logits
    """
    write_model(directory / "net.h5", graph, {"rows": np.eye(5)[np.arange(25) % 5]}, {"seen": mask})
    np.save(directory / "x.npy", [[1, 2], [4, 4]])


def test_generate_proves_the_greedy_continuation(tessera):
    write_language_model(tessera.directory, np.tri(6))
    tessera("commit", "net.h5", "--no-hiding")
    tessera("infer", "net.h5", "--input", "x.npy", "--generate", 5, "-o", "y.h5")
    for options in (["--private-input"], []):
        tessera(*PROVE, "--generate", 5, *options)
        assert "5 tokens" in tessera(*VERIFY).stdout
    for name in ("y.h5", "proof.h5"):
        with h5py.File(tessera.directory / name) as file:
            assert list(file["outputs"]) == ["tokens"]
            assert file["outputs/tokens"][()].tolist() == [[3, 1, 2, 4, 3], [3, 1, 2, 4, 3]]
    tessera(*VERIFY, "--input", "x.npy")
    changed = edited(
        tessera.directory / "proof.h5", tessera.directory / "bad.h5", nudge("outputs/tokens", 1, -1)
    )
    tessera("verify", changed, "--model", "net.pub.h5", status=1)
    assert "too few" in tessera(*PROVE, "--generate", 6, status=2).stderr


def test_generate_refuses_a_model_that_looks_ahead(tessera):
    write_language_model(tessera.directory, np.ones((6, 6)))
    result = tessera("infer", "net.h5", "--input", "x.npy", "--generate", 1, "-o", "y.h5", status=2)
    assert "not causal" in result.stderr


def stop_at_a_checkpoint(tessera, *arguments):
    with tessera.start(*arguments) as job:
        while job.poll() is None and not list(tessera.directory.glob("saved/*.h5")):
            time.sleep(0.002)
        job.send_signal(signal.SIGUSR1)
        assert job.wait() == 75, job.stderr.read()


@pytest.mark.slow
def test_a_stopped_job_resumes_to_the_same_bytes(tessera, made, files, contents):
    train = (*TRAIN, "--seed", 3, *SMALL_FORKS, "--checkpoint", "saved")
    for name in ("steps.h5", "next.h5"):
        (files / name).unlink()
    stop_at_a_checkpoint(tessera, *train)
    assert not (files / "steps.h5").exists()
    assert "another job" in tessera(*train[:11], 0.06, *train[12:], status=2).stderr
    assert "resuming" in tessera(*train, ranks=2).stderr
    for name in ("steps.h5", "next.h5", "next.pub.h5"):
        assert contents(files / name) == contents(made / name)
    assert not (files / "saved").exists()


def test_a_resumed_proof_keeps_its_secrets_and_its_one_slot(tessera):
    write_perceptron(tessera.directory)
    tessera("commit", "net.h5", "--budget", 1)
    sizes = ("--segment-cells", 60, "--fork-cells", 60)
    prove = (*PROVE, "--private-input", *sizes, "--checkpoint", "saved")
    stop_at_a_checkpoint(tessera, *prove)
    assert "budget of 1" in tessera(*PROVE, status=2).stderr
    samples = np.load(tessera.directory / "x.npy")
    np.save(tessera.directory / "x.npy", samples[::-1])
    assert "another job" in tessera(*prove, status=2).stderr
    np.save(tessera.directory / "x.npy", samples)
    (saved,) = tessera.directory.glob("saved/*.h5")
    whole = saved.read_bytes()
    with unchecked(saved) as file:
        del file["proof"]
        file["proof"] = np.zeros(0, np.uint8)
    assert "damaged" in tessera(*prove, status=2).stderr
    saved.write_bytes(whole)
    tessera(*prove)
    tessera(*VERIFY)
