"""Integers, truth values and decisions on inputs equal ONNX Runtime's, also at their edges."""

import numpy as np
import onnx
import pytest

from round_trip import import_model, infer, parse_model, prove, run_onnx
from tessera.errors import InputError

RANDOM = np.random.default_rng(11)


def model_of(kind, body, opset=18, **constants):
    model = parse_model(f"net ({kind}[N,2] x) => () {{ {body} }}", opset)
    for name, value in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    model.graph.output.append(onnx.ValueInfoProto(name="y"))
    return model


def whole(low, high, *edges):
    near = [edge + offset for edge in edges for offset in (-1, 0, 0, 1)]
    return np.append(RANDOM.integers(low, high, 200), near).astype(np.int64).reshape(-1, 2)


def around(reach, *edges):
    edges = np.float32(edges)
    near = [np.nextafter(edges, -np.inf), edges, edges, np.nextafter(edges, np.inf)]
    return np.append(RANDOM.uniform(-reach, reach, 200), near).astype(np.float32).reshape(-1, 2)


SIGNED = whole(-90000, 90000, 0, 3600, -3600, 7200, 86399)
PAIR = "a, c = Split<axis=1, num_outputs=2>(x) d = Mul(c, two) b = Add(d, one) "
CASES = {
    "division truncates": ("int64", "y = Div(x, k)", {"k": [3600, -7]}, SIGNED),
    "division by the data": ("int64", PAIR + "y = Div(a, b)", {"two": 2, "one": 1}, whole(-40, 40)),
    "modulus": ("int64", "y = Mod(x, k)", {"k": [3600, -7]}, SIGNED),
    "remainder": ("int32", "y = Mod<fmod=1>(x, k)", {"k": np.int32([3600, -7])}, SIGNED),
    "milliseconds": ("int64", "y = Mod(x, k)", {"k": 86400000}, whole(2**40, 2**41)),
    "large constants": ("int64", "y = Add(x, k)", {"k": [2**40 + 1, -16777217]}, SIGNED),
    "large thresholds": ("int64", "y = Greater(x, k)", {"k": 2**33 + 1}, whole(0, 2**34, 2**33)),
    "a sentinel": ("int64", "y = Equal(x, k)", {"k": -99999}, whole(-(10**5), 10**5, -99999)),
    "no limit": ("int64", "y = Clip(x, low, high)", {"low": -5, "high": 2**63 - 1}, SIGNED),
    "a hash": (
        "int64",
        "p = Mul(x, k) y = Mod(p, m)",
        {"k": 2654435761, "m": 1009},
        whole(0, 2**26),
    ),
    "int32 overflow": ("int32", "y = Mul(x, x)", {}, SIGNED),
    "unsigned": ("int32", "d = Sub(x, k) y = Cast<to=2>(d)", {"k": np.int32(20)}, whole(0, 256)),
    "narrowing": ("int64", "y = Cast<to=3>(x)", {}, whole(-999, 999, 127, -128, 256)),
    "integer mean": ("int32", "y = ReduceMean(x, k)", {"k": [1]}, SIGNED),
    "integer power": ("int64", "y = Pow(x, k)", {"k": 5}, whole(-40, 40)),
    "power of two": ("int64", "y = Pow(k, x)", {"k": 2}, whole(0, 30)),
    "negative indices": ("int64", "y = Gather(k, x)", {"k": [7, 2**24 + 1, -3]}, whole(-3, 3)),
    "single precision": ("int64", "f = Cast<to=1>(x) y = Cast<to=7>(f)", {}, whole(0, 2**30)),
    "hours": ("float", "q = Div(x, k) y = Floor(q)", {"k": np.float32(3600)}, SIGNED),
    "days": ("double", "q = Div(x, k) y = Floor(q)", {"k": 86400.0}, whole(0, 2**31, 86400 * 9999)),
    "tenths": (
        "float",
        "p = Mul(x, k) y = Cast<to=7>(p)",
        {"k": np.float32(10)},
        around(9, 0.7, -2.3),
    ),
    "real remainder": ("float", "y = Mod<fmod=1>(x, k)", {"k": np.float32(86400)}, 9 * SIGNED),
    "ties to even": ("float", "y = Round(x)", {}, around(9, 0.5, 1.5, 2.5, -0.5, -3.5)),
    "ceiling": ("float", "y = Ceil(x)", {}, around(900, 3, -3, 700)),
    "sign": ("float", "y = Sign(x)", {}, around(900, 1e-4, -1e-4)),
    "threshold": ("float", "y = LessOrEqual(x, k)", {"k": np.float32(0.0513)}, around(999, 0.0513)),
    "real sentinel": ("float", "y = Equal(x, k)", {"k": np.float32(-9999)}, around(9999, -9999)),
    "threshold after a scaler": (
        "float",
        "c = Sub(x, m) s = Mul(c, g) y = Less(s, k)",
        {
            "m": np.float32(0.37),
            "g": np.float32(1.91),
            "k": (np.float32(2.3) - np.float32(0.37)) * np.float32(1.91),
        },
        around(9, 2.3),
    ),
    "threshold beside a table": (
        "float",
        "t = Tanh(x) c = Greater(x, k) z = Where(c, t, n) y = Less(z, k)",
        {"k": np.float32(0.5), "n": np.float32(3)},
        around(0.52, 0.5),
    ),
    "greatest input": ("float", "y = ArgMax<axis=1>(x)", {}, 1000 + around(1e-3)),
}


@pytest.mark.parametrize("name", CASES)
def test_every_value_is_exact(tessera, name):
    kind, body, constants, x = CASES[name]
    model = model_of(kind, body, **constants)
    import_model(tessera.directory, model, {"x": x[:48]})
    found = prove(tessera, {"x": x})["y"]
    np.testing.assert_array_equal(found, run_onnx(model, {"x": x})["y"].reshape(found.shape))


def test_whole_numbers_in_a_real_input_reach_every_row_of_a_table(tessera):
    table = RANDOM.normal(size=(70000, 1)).astype(np.float32)
    model = model_of("float", "i = Cast<to=7>(x) y = Gather(table, i)", table=table)
    import_model(tessera.directory, model, {"x": whole(0, 900)})
    x = whole(0, 70000)
    np.testing.assert_allclose(infer(tessera, {"x": x})["y"], table[x], atol=2e-3)


@pytest.mark.parametrize("body", ["y = Gather(k, x)", "y = GatherElements<axis=1>(x, x)"])
@pytest.mark.parametrize("place", [2, -3])
def test_a_place_that_does_not_exist_is_refused(tessera, body, place):
    import_model(tessera.directory, model_of("int64", body, k=[5, 9]), {"x": whole(-2, 2)})
    np.save(tessera.directory / "x.npy", [[0, place]])
    assert (
        "sample 0" in tessera("infer", "net.h5", "--input", "x.npy", "-o", "y.h5", status=2).stderr
    )


@pytest.mark.parametrize(
    ("kind", "body", "x", "expected"),
    [
        ("int64", "y = Add(x, x)", whole(2**55, 2**56), "node 'x'"),
        ("float", "e = Exp(x) y = Cast<to=7>(e)", around(21) / 4 + 15, "node '"),
        ("int64", "y = Pow(x, x)", whole(1, 5), "cannot be made exact"),
    ],
)
def test_what_cannot_be_exact_is_refused(tmp_path, kind, body, x, expected):
    with pytest.raises(InputError, match=expected):
        import_model(tmp_path, model_of(kind, body), {"x": x})
