"""A refusal or a rejection names the rule that was broken, where, and what to do."""

import numpy as np
import pytest

from small_models import edited, write_model, write_perceptron

INPUT = "input x shape=2 scale=0 bits=8\n"
SOFTMAX = (
    "constant s shape=2 scale=0\nconstant t shape=2 scale=4\n"
    "exponentials y s t x axis=0 shift=0 bits=4"
)
# A graph's nodes, a second sample that breaks their rule, and what is said.
BROKEN = [
    ("rescale y x scale=0 bits=4", [1, 100], "past its width; scale the samples"),
    ("div y x x scale=0 bits=8", [1, 0], "a divisor is zero or negative"),
    ("div y x x scale=0 bits=8", [1, -3], "a divisor is zero or negative"),
    ("sqrt y x scale=0", [4, -4], "a square root has a negative operand"),
    ("constant t shape=2 scale=4\nlookup y t x", [0, 2], "outside its table; check any ids"),
    (SOFTMAX, [1, 2], "other than 0 and 1"),
    (SOFTMAX, [0, 0], "a row that is all masked"),
]


@pytest.mark.parametrize(("nodes", "sample", "message"), BROKEN)
def test_each_rule_has_its_own_message(tessera, tmp_path, nodes, sample, message):
    graph = f"{INPUT}{nodes}\noutput out y"
    write_model(tmp_path / "net.h5", graph, constants={"t": [16, 0], "s": [0, 0]})
    np.save(tmp_path / "x.npy", [[1, 1], sample])
    said = tessera("infer", "net.h5", "--input", "x.npy", "-o", "y.h5", status=2).stderr
    assert 'node "y", sample 1: ' in said and message in said


def test_training_names_the_step_at_which_a_weight_outgrows_its_width(tessera, tmp_path):
    """At this rate, the weight goes from 0 to 3, to 5.8, and then past 8."""
    graph = """
        input x shape=1 scale=0 bits=4
        weight w shape=1,1 scale=8 bits=12 trainable=1
        linear y x w
        output out y gradient_scale=4 gradient_bits=12 update_shift=8
    """
    write_model(tmp_path / "net.h5", graph, {"w": [[0]]})
    np.save(tmp_path / "x.npy", [[1]])
    np.save(tmp_path / "y.npy", [[48]])
    tessera("commit", "net.h5", "--no-hiding")
    train = "train net.h5 --input x.npy --labels y.npy --batch 1 --steps 5 --lr 0.03125"
    said = tessera(*train.split(), "--new-model", "n.h5", "-o", "p.h5", status=2).stderr
    assert 'step 3, updated weight "w"' in said and "lower --lr" in said


@pytest.mark.parametrize("hiding", [("--budget", 2), ("--no-hiding",)])
def test_a_changed_input_is_called_a_changed_statement(tessera, tmp_path, hiding):
    def change(file):
        file["inputs/x"][0, 0] += 1 / 64

    write_perceptron(tmp_path, inputs=2, hidden=2, classes=2, samples=1)
    tessera("commit", "net.h5", *hiding)
    tessera("prove", "net.h5", "--input", "x.npy", "-o", "proof.h5")
    edited(tmp_path / "proof.h5", tmp_path / "changed.h5", change)
    said = tessera("verify", "changed.h5", "--model", "net.pub.h5", status=1).stderr
    assert "an input, an output, the model or the proof itself has changed" in said
