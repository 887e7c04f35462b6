"""The verdict says what was proved, and no more."""

import hashlib

import h5py
import numpy as np
import pytest

from integer_model import Model
from small_models import unchecked, write_model, write_perceptron

PROVE = ("prove", "net.h5", "--input", "x.npy", "-o", "proof.h5")
VERIFY = ("verify", "proof.h5", "--model", "net.pub.h5")
TRAIN = ("train", "net.h5", "--input", "x.npy", "--labels", "y.npy", "--lr", 0.125)
TRAIN += ("--batch", 2, "--steps", 1, "--new-model", "next.h5", "-o", "proof.h5")
VERIFY_TRAINING = (*VERIFY, "--new-model", "next.pub.h5")


@pytest.fixture(autouse=True)
def files(tmp_path):
    write_perceptron(tmp_path)
    return tmp_path


def commit(tessera, *options):
    return tessera("commit", "net.h5", "--no-hiding", "--json", *options).json["model_id"]


def caveats(verdict):
    return " ".join(verdict["caveats"])


def test_training_is_reported_as_it_was_proved(tessera):
    commit(tessera)
    tessera("commit", "--data", "x.npy", "--labels", "y.npy", "--model", "net.h5", "-o", "d.pub.h5")
    new_id = tessera(*TRAIN, "--data", "d.pub.h5", "--json").json["new_model_id"]
    verdict = tessera(*VERIFY_TRAINING, "--expect-new", new_id, "--json").json
    expected = {"samples": 10, "samples_used": 2, "batch": 2, "learning_rate": 0.125}
    assert verdict.items() >= (expected | {"loss": "mse", "trained_weights": 112}).items()
    assert "the first 2 of 10" in verdict["proved"]
    assert "targets" not in caveats(verdict)
    tessera(*VERIFY_TRAINING, "--expect-new", verdict["model_id"], status=1)
    tessera(*VERIFY_TRAINING, "--outputs", "y.npy", status=2)


@pytest.mark.parametrize("version", [1, 2])
def test_cross_entropy_targets_are_unchecked_in_the_first_format_alone(tessera, files, version):
    commit(tessera, "--format", version)
    train = (*TRAIN, "--loss", "cross-entropy", "--format", version, "--force")
    # At the edges of what `train` takes, which is a sum within 2^-9 of 1.
    np.save(files / "y.npy", np.tile([[0.25, 0.75, 2**-9], [0, 0.5 - 2**-9, 0.5]], (5, 1)))
    tessera(*train)
    verdict = tessera(*VERIFY_TRAINING, "--json").json
    assert ("targets are unchecked" in caveats(verdict)) == (version == 1)
    np.save(files / "y.npy", np.tile([3.0, -1, -1], (10, 1)))
    assert "negative" in tessera(*train, status=2).stderr


@pytest.mark.parametrize(
    ("rule", "is_said"),
    [
        ("lookup y table z slopes first=-8", True),
        ("exponentials y z table axis=0 shift=0 bits=4", True),
        ("rescale y z scale=0 bits=4 gradient=8,20", True),
        ("rescale y z scale=0 bits=4", False),
    ],
)
def test_gradients_that_rest_on_the_graphs_word_are_pointed_out(tessera, files, rule, is_said):
    """The table falls in a straight line, and the slopes say that it rises."""
    graph = f"""
        input x shape=12 scale=6 bits=9
        weight w shape=3,12 scale=10 bits=20 trainable=1
        constant table shape=16 scale=4
        constant slopes shape=16 scale=4
        linear p x w
        rescale z p scale=1 bits=4
        {rule}
        output y y
    """
    values = {"w": np.ones((3, 12)), "table": np.arange(16, 0, -1), "slopes": np.full(16, 2)}
    Model(graph, {name: x.astype(np.int64) for name, x in values.items()}).write(files / "net.h5")
    commit(tessera)
    tessera(*TRAIN, "--optimizer", "momentum")
    verdict = tessera(*VERIFY_TRAINING, "--json").json
    assert ("nothing checks that they are those of the loss" in caveats(verdict)) == is_said


def test_a_public_file_cannot_claim_to_renew_another_model(tessera, files):
    """The forger puts an audited commitment before its own, and renews its own truly."""
    audited = commit(tessera, "-o", "audited.pub.h5")
    with h5py.File(files / "net.h5", "r+") as file:
        file["weights/secret_b1"][0] += 1
    commit(tessera, "--force")
    with h5py.File(files / "net.pub.h5", "r+") as own, h5py.File(files / "audited.pub.h5") as other:
        own.move("commitments/0", "commitments/1")
        other.copy("commitments/0", own["commitments"])
        link = own["commitments/1"]
        numbers = np.array([0, link.attrs["segment_cells"], 1], "<u8").tobytes()
        covered = bytes.fromhex(audited) + link["root"][...].tobytes() + numbers
        own_id = hashlib.blake2s(b"tessera model 2\0" + covered + link["proof"][...].tobytes())
    with unchecked(files / "net.key.h5") as key:
        key["id"][:] = np.frombuffer(own_id.digest(), np.uint8)
    tessera("commit", "net.h5", "--renew")
    tessera(*PROVE)
    assert "renewal proof" in tessera(*VERIFY, status=1).stderr
    shown = tessera("info", "net.pub.h5").stdout
    assert audited not in shown and "does not prove it" in shown


def test_outputs_can_be_required_and_extracted(tessera, files):
    commit(tessera)
    tessera(*PROVE)
    tessera("infer", "net.h5", "--input", "x.npy", "-o", "y.h5")
    tessera(*VERIFY, "--outputs", "y.h5", "--extract", "shown.h5")
    with h5py.File(files / "shown.h5") as shown, h5py.File(files / "proof.h5") as proof:
        assert set(shown) == {"inputs", "outputs", "run"}
        for name in ("inputs/x", "outputs/logits"):
            assert np.array_equal(shown[name], proof[name])
        logits = shown["outputs/logits"][...]
    tessera(*VERIFY, "--input", "shown.h5", "--outputs", "shown.h5")
    for same in (logits.astype(">f8"), np.asfortranarray(logits), logits.astype(np.float32)):
        np.save(files / "given.npy", same)
        tessera(*VERIFY, "--outputs", "given.npy")
    for other in (np.nextafter(logits, 9), logits[:-1], logits.T, np.rint(logits).astype(int)):
        np.save(files / "given.npy", other)
        tessera(*VERIFY, "--outputs", "given.npy", "--extract", "never.h5", status=1)
    assert not (files / "never.h5").exists()
    tessera(*VERIFY, "--extract", "net.key.h5", status=2)


def test_an_honest_inference_has_no_caveat(tessera):
    commit(tessera)
    tessera(*PROVE)
    verdict = tessera(*VERIFY, "--input", "x.npy", "--json").json
    assert verdict["caveats"] == []
    assert verdict["weights_reaching_an_output"] == verdict["secret_weights"] == 112
    assert 0 < verdict["input_rounding_error"] <= 2**-7


def test_an_output_that_ignores_the_weights_and_the_input_is_pointed_out(tessera, files):
    graph = """
        input x shape=12 scale=-40 bits=8
        weight unused shape=64 scale=0 bits=4
        weight silenced shape=3 scale=0 bits=4
        constant answer shape=3 scale=0
        constant zero shape=1 scale=0
        mul nothing silenced zero
        add y answer nothing
        output y y
    """
    weights = {"unused": np.ones(64), "silenced": np.ones(3)}
    write_model(files / "net.h5", graph, weights, {"answer": [1, 2, 3], "zero": [0]})
    commit(tessera)
    tessera(*PROVE)
    verdict = tessera(*VERIFY, "--input", "x.npy", "--json").json
    assert (verdict["secret_weights"], verdict["weights_reaching_an_output"]) == (67, 0)
    assert verdict["input_rounding_error"] == pytest.approx(abs(np.load(files / "x.npy")).max())
    for words in ("67 of the 67", "no secret weight", "no input", "100% of their largest"):
        assert words in caveats(verdict)
    shown = tessera("info", "net.pub.h5", "--graph", "--json").json
    with h5py.File(files / "net.pub.h5") as file:
        assert shown["graph"] == file["graph"][...].tobytes().decode().splitlines()
    assert {*shown["weights"].values(), *shown["inputs"].values()} == {"reaches NO output"}
    assert tessera("info", "net.h5", "--graph", "--json").json["graph"] == shown["graph"]
    tessera("info", "proof.h5", "--graph", status=2)


def test_an_outputs_name_cannot_start_a_line_of_the_verdict(tessera, files):
    name = "a" + "%20" * 63 + "model%20id:%200123"
    graph = f"input x shape=12 scale=0 bits=8\nweight w shape=3 scale=0 bits=4\noutput {name} w"
    write_model(files / "net.h5", graph, {"w": np.ones(3)})
    commit(tessera)
    tessera(*PROVE)
    (caveat,) = tessera(*VERIFY, "--json").json["caveats"]
    assert caveat == f'the output "{"a":40}..." depends on no input'


@pytest.mark.parametrize(("bits", "words"), [(4, "everything to zero"), (40, "to steps of 65536")])
def test_a_gradient_through_a_rounding_to_nothing_is_pointed_out(tessera, files, bits, words):
    graph = f"""
        input x shape=12 scale=6 bits=9
        weight w shape=3,12 scale=10 bits={bits + 8} trainable=1
        linear z x w
        rescale r z scale=-16 bits=2
        sub once z r
        sub y once r
        output y y gradient_scale=8 gradient_bits=12 update_shift=8
    """
    write_model(files / "net.h5", graph, {"w": np.ones((3, 12))})
    commit(tessera)
    tessera(*TRAIN)
    assert words in caveats(tessera(*VERIFY_TRAINING, "--json").json)
