"""Decisions on float32 inputs equal ONNX Runtime's at every magnitude."""

import h5py
import numpy as np
import pytest
from onnx import helper

from round_trip import import_model, infer, parse_model, prove, run_onnx

RANDOM = np.random.default_rng(5)
ORDINARY = np.float32(RANDOM.uniform(-900, 900, (48, 2)))
SMALL = np.float32([0, 1e-45, 1e-38, 1e-35, 3e-20, 1.7e-9, 2e-5])


def near(*edges, far=()):
    """Every pair of some neighbours of the edges and of zero."""
    edges = np.float32([*edges, *SMALL])
    values = np.hstack([np.nextafter(edges, -np.inf), edges, np.nextafter(edges, np.inf), far])
    values = np.float32([*values, *-values])
    return np.stack([np.tile(values, 3), np.hstack([values, np.roll(values, 7), values[::-1]])], 1)


def model_of(body, **constants):
    model = parse_model(f"net (float[N,2] x) => () {{ {body} }}", **constants)
    model.graph.output.add().name = "y"
    return model


SCALER = "c = Sub(x, m) s = Div(c, d) "
CASES = {
    "zero": ("y = Greater(x, k)", {"k": 0.0}, near(far=[3e38])),
    "tiny thresholds": ("y = LessOrEqual(x, k)", {"k": [1e-35, -1.7e-9]}, near(far=[3e38])),
    "equality": ("y = Equal(x, k)", {"k": [0, 3e-20]}, near()),
    "two inputs": ("a, b = Split<axis=1, num_outputs=2>(x) y = Less(a, b)", {}, near(500)),
    "the greatest": ("y = ArgMax<axis=1>(x)", {}, near(500)),
    "sign": ("s = Sign(x) y = Cast<to=7>(s)", {}, near(500)),
    "floor": ("s = Floor(x) y = Cast<to=7>(s)", {}, near(1, 511, 512)),
    "ceiling": ("s = Ceil(x) y = Cast<to=7>(s)", {}, near(1, 511, 512)),
    "a scaler": (
        SCALER + "y = Less(s, k)",
        {"m": [0, 1e-9], "d": [-3e-21, 7e-10], "k": [-10.0, 1]},
        near(),
    ),
    "equality after a scaler": (
        SCALER + "y = Equal(s, k)",
        {"m": [3.0, 0], "d": [2.0, 1e10], "k": [-1.5, 0]},
        near(2.0**-23, 2.0**-22),
    ),
    "an imputer": (
        "e = Equal(x, n) f = Where(e, m, x) y = Greater(f, k)",
        {"n": -999.0, "m": [2e-20, 5], "k": 2.5e-20},
        near(999, 2.5e-20),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_every_decision_is_exact(tessera, name):
    body, constants, x = CASES[name]
    model = model_of(body, **constants)
    summary = import_model(tessera.directory, model, {"x": ORDINARY})
    assert summary["inputs"][0]["float32"]
    found = infer(tessera, {"x": x})["y"]
    np.testing.assert_array_equal(found, run_onnx(model, {"x": x})["y"].reshape(found.shape))


@pytest.mark.parametrize("scaled", [False, True])
def test_a_tree_splits_a_tiny_column_beside_a_huge_one(tessera, scaled):
    modes, thresholds = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GT"], [1.7e-9, 4e12, 1e-35]
    model = model_of("s = Mul(x, g)", g=[-0.75, 4.0] if scaled else [1.0, 1.0])
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 3))
    tree = {
        "nodes_treeids": [0] * 7,
        "nodes_nodeids": range(7),
        "nodes_featureids": [0, 1, 0, 0, 0, 0, 0],
        "nodes_modes": modes + ["LEAF"] * 4,
        "nodes_values": thresholds + [0.0] * 4,
        "nodes_truenodeids": [2, 3, 5, 0, 0, 0, 0],
        "nodes_falsenodeids": [1, 4, 6, 0, 0, 0, 0],
        "target_treeids": [0] * 4,
        "target_nodeids": [3, 4, 5, 6],
        "target_ids": [0] * 4,
        "target_weights": [1.0, 2.0, 3.0, 4.0],
    }
    node = helper.make_node("TreeEnsembleRegressor", ["s"], ["y"], n_targets=1, **tree)
    node.domain = "ai.onnx.ml"
    model.graph.node.append(node)
    import_model(tessera.directory, model, {"x": ORDINARY * [1e-11, 1e10]})
    x = near(4e12, 1e12, 1.7e-9 / 0.75, 1e-35 / 0.75)
    expected = run_onnx(model, {"x": x})["y"].ravel()
    assert len(set(expected)) == 4
    np.testing.assert_allclose(prove(tessera, {"x": x})["y"].ravel(), expected, atol=0.01)


def test_a_proof_shows_the_float32s_and_takes_no_others(tessera):
    model = model_of("c = Greater(x, k) y = Where(c, x, k)", k=0.1)
    import_model(tessera.directory, model, {"x": ORDINARY})
    x = np.array([[0.1, 0.100001], [-1e-40, 700.3], [-0.0, 3]])
    found = prove(tessera, {"x": x})["y"]
    np.testing.assert_allclose(found, np.maximum(x, 0.1), atol=0.3)
    for value, reason in [
        (np.float32(0.1000001), "rejected"),
        (0.1, "no value"),
        (1e39, "no value"),
    ]:
        with h5py.File(tessera.directory / "proof.h5", "r+") as file:
            np.testing.assert_array_equal(file["inputs/x"][1:], np.float32(x[1:]))
            file["inputs/x"][0, 0] = value
        assert reason in tessera("verify", "proof.h5", "--model", "net.pub.h5", status=1).stderr

    for value, message in [(1e39, "too large for float32"), (1e5, 'node "x'), (-3e38, 'node "x')]:
        np.save(tessera.directory / "far.npy", [[value, 1]])
        words = ["infer", "net.h5", "--input", "far.npy", "-o", "y.h5"]
        assert message in tessera(*words, status=2).stderr


def test_a_decision_on_a_sum_of_inputs_is_pointed_out(tmp_path, capsys):
    body = "a, b = Split<axis=1, num_outputs=2>(x) s = Add(a, b) y = Less(s, k)"
    import_model(tmp_path, model_of(body, k=0.0), {"x": ORDINARY})
    assert "not a multiple of its step" in capsys.readouterr().err
