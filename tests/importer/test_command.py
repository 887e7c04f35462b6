"""`tessera import` as a command: files as users save them, and what it refuses."""

import h5py
import numpy as np
import onnx
import pytest

from round_trip import import_model, infer, parse_model, read_outputs
from tessera.errors import InputError

RANDOM = np.random.default_rng(5)
SAMPLES = RANDOM.integers(0, 17, (6, 4))


def model_of(body, x="float[N,4]", **constants):
    return parse_model(f"net ({x} x) => (float y) {{ {body} }}", w=np.eye(4) / 3, **constants)


PLAIN = model_of("[dense] z = MatMul(x, w) [rectifier] y = Relu(z)")


@pytest.fixture
def refusal(tmp_path):
    """The message, once it is sure that an earlier result survives and nothing else is left."""

    def refuse(model, calibration=None, *options):
        (tmp_path / "net.h5").write_text("earlier")
        with pytest.raises(InputError) as error:
            import_model(tmp_path, model, calibration or {"x": SAMPLES}, *options)
        assert (tmp_path / "net.h5").read_text() == "earlier"
        assert not list(tmp_path.glob("*.partial-*"))
        return str(error.value)

    return refuse


def test_the_program_imports_and_info_explains_the_file(tessera):
    onnx.save(PLAIN, tessera.directory / "my net.onnx")
    np.save(tessera.directory / "s.npy", SAMPLES)
    result = tessera("import", "my net.onnx", "--calibrate", "s.npy", "-o", "net.h5", ranks=2)
    assert result.stdout.count("relative error") == 1
    assert tessera("info", "net.h5", "--json").json["format"] == "tessera-model"


@pytest.mark.parametrize("ranks", [1, 3])
def test_all_unsupported_operators_are_named_at_once(tessera, ranks):
    body = "[first] a = Det(x) b = Relu(a) [second] c = NonZero(b) "
    body += "[third] d = Det(c) [fourth] y = my.Own(d)"
    onnx.save(model_of(body), tessera.directory / "net.onnx")
    np.save(tessera.directory / "s.npy", SAMPLES)
    words = ["import", "net.onnx", "--calibrate", "s.npy", "-o", "net.h5"]
    message = tessera(*words, ranks=ranks, status=2).stderr
    assert "Det (node 'first' and 1 more), NonZero (node 'second'), my.Own" in message
    assert "Traceback" not in message
    assert not (tessera.directory / "net.h5").exists()


def test_cut_at_drops_an_unsupported_tail(tessera):
    model = model_of("z = MatMul(x, w) y = NonZero(z)")
    import_model(tessera.directory, model, {"x": SAMPLES}, "--cut-at", "z")
    np.testing.assert_allclose(infer(tessera, {"x": SAMPLES})["z"], SAMPLES / 3, atol=2.0**-10)


def test_every_way_of_saving_the_samples_gives_the_same_model(tmp_path, contents):
    sources = []
    for name, array in {
        "plain": SAMPLES.astype("f4"),
        "bytes": SAMPLES.astype("u1"),
        "big-endian": SAMPLES.astype(">f8"),
        "fortran": np.asfortranarray(SAMPLES.astype("f2")),
    }.items():
        np.save(tmp_path / f"{name}.npy", array)
        sources.append(tmp_path / f"{name}.npy")
    with h5py.File(tmp_path / "one.h5", "w") as file:
        file.create_dataset("deep/anything", data=SAMPLES, dtype=">i2", compression="gzip")
    with h5py.File(tmp_path / "many.h5", "w") as file:
        file["x"], file["labels"], file["copy/of/it"] = SAMPLES, np.zeros(6), SAMPLES
    sources += [tmp_path / "one.h5", tmp_path / "many.h5", f"{tmp_path}/many.h5:/copy/of/it"]
    models = []
    for source in sources:
        import_model(tmp_path, PLAIN, source)
        models.append(contents(tmp_path / "net.h5"))
    assert all(model == models[0] for model in models)


def test_names_of_any_text_survive(tessera):
    model = model_of("z = MatMul(x, w) y = Relu(z)")
    graph = model.graph
    graph.input[0].name = graph.node[0].input[0] = "in/put 0=é"
    graph.output[0].name = graph.node[1].output[0] = "/head/%y"
    graph.node[0].name = graph.node[1].name = ""
    graph.initializer[0].name = graph.node[0].input[1] = "." + "w/" * 200
    import_model(tessera.directory, model, {"in_put 0=é": SAMPLES, "other": SAMPLES * 0})
    tessera("infer", "net.h5", "--input", "calibration.h5", "-o", "y.h5")
    found = read_outputs(tessera.directory / "y.h5")
    np.testing.assert_allclose(found["_head_%y"], SAMPLES / 3, atol=2e-3)


def test_a_fixed_batch_that_the_model_does_not_rely_on(tessera):
    import_model(tessera.directory, model_of("y = MatMul(x, w)", x="float[4,4]"), {"x": SAMPLES})
    np.testing.assert_allclose(infer(tessera, {"x": SAMPLES})["y"], SAMPLES / 3, atol=2.0**-10)


def test_damaged_models(tmp_path, refusal):
    path, whole = tmp_path / "damaged.onnx", PLAIN.SerializeToString()
    assert "damaged.onnx: No such file" in refusal(path)
    for content in (
        b"",
        whole[:40],
        whole[:-3],
        whole.replace(b"Relu", b"R\xfflu"),
        b"PK\x03\x04 a checkpoint",
    ):
        path.write_bytes(content)
        assert "not an ONNX model" in refusal(path)
    onnx.save(
        model_of("y = MatMul(x, w)"),
        path,
        save_as_external_data=True,
        size_threshold=0,
        location="w.data",
    )
    (tmp_path / "w.data").write_bytes(b"short")
    assert "w.data, which is missing or truncated" in refusal(path)


def test_damaged_samples(tmp_path, refusal):
    npy, hdf5 = tmp_path / "s.npy", tmp_path / "s.h5"
    assert "s.npy: no such file" in refusal(PLAIN, npy)
    np.save(npy, SAMPLES)
    for content in (npy.read_bytes()[:-1], npy.read_bytes()[:20], b""):
        npy.write_bytes(content)
        assert "s.npy: empty, truncated" in refusal(PLAIN, npy)
    with h5py.File(hdf5, "w") as file:
        file["a"], file["b"] = SAMPLES, SAMPLES
    assert "holds /a, /b" in refusal(PLAIN, hdf5)
    assert "has no /c" in refusal(PLAIN, f"{hdf5}:/c")
    hdf5.write_bytes(hdf5.read_bytes()[:-50])
    assert "s.h5: truncated" in refusal(PLAIN, hdf5)


def with_value(value):
    samples = SAMPLES.astype(float)
    samples[4, 1] = value
    return samples


@pytest.mark.parametrize(
    ("samples", "expected"),
    [
        (SAMPLES[:, :3], "has the shape [6, 3]; the model takes [samples, 4]"),
        (SAMPLES[:, 0], "has the shape [6]; the model takes [samples, 4]"),
        (SAMPLES[:0], "holds no samples"),
        (with_value(np.nan), "NaN or infinity in sample 4"),
        (with_value(-np.inf), "NaN or infinity in sample 4"),
        (with_value(1e300), "float32, which cannot hold a value of sample 4"),
        (SAMPLES * 1j, "save it as real numbers"),
    ],
)
def test_unusable_samples(refusal, samples, expected):
    assert expected in refusal(PLAIN, {"x": samples})


def test_unusable_tokens(refusal):
    model = model_of("[embed] y = Gather(w, x)", x="int64[N,4]")
    assert "int64, which cannot hold a value of sample 4" in refusal(model, {"x": with_value(0.5)})
    for token in (4, -5):
        tokens = np.minimum(with_value(0), 3)
        tokens[4, 1] = token
        assert "embed" in refusal(model, {"x": tokens})


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("[it] y = MatMul(x, nan)", "'it' (MatMul) uses 'nan', which holds NaN"),
        ("[it] y = Add(x, inf)", "'it' gives NaN or infinity"),
        ("n = Neg(x) [it] y = Sqrt(n)", "'it' gives NaN or infinity on calibration sample 0"),
        ("a = Sub(x, eight) b = Abs(a) [it] y = Log(b)", "'it' is too steep"),
        ("b = Mul(x, big) [it] y = Sin(b)", "'it' loses too much"),
        ("r = RandomNormalLike(w) y = MatMul(x, r)", "unsupported operators: RandomNormalLike"),
        (
            "m = ReduceMin<keepdims=0>(x) k = Cast<to=7>(m) [it] y = Trilu(x, k)",
            "'it' (Trilu) takes its k from the data",
        ),
    ],
)
def test_models_that_cannot_be_represented(refusal, body, expected):
    model = model_of(body, nan=np.full((4, 4), np.nan), inf=np.inf, big=65536.5, eight=8.0)
    assert expected in refusal(model, {"x": with_value(0) * np.pi})


def test_other_mistakes(tmp_path, refusal):
    assert "no node makes 'logits'" in refusal(PLAIN, None, "--cut-at", "logits")
    assert "cannot be written" in refusal(PLAIN, None, "-o", tmp_path / "absent" / "net.h5")


def test_a_final_softmax_stays_and_is_pointed_out(tmp_path, capsys):
    summary = import_model(tmp_path, model_of("z = MatMul(x, w) y = Softmax(z)"), {"x": SAMPLES})
    assert [output["name"] for output in summary["outputs"]] == ["y"]
    assert not summary["trainable"]
    assert "--cut-at 'z'" in capsys.readouterr().err


def test_a_layer_that_is_applied_twice_is_not_trained_as_two(tmp_path):
    model = model_of("z = MatMul(x, w) a = Relu(z) [again] y = MatMul(a, w)")
    summary = import_model(tmp_path, model, {"x": SAMPLES})
    assert summary["not_trainable_because"] == "node 'again' shares its weights with another layer"


def test_one_small_calibration_sample_leaves_more_room(tessera):
    import_model(tessera.directory, PLAIN, {"x": SAMPLES[:1] / 16}, "--inference-only")
    np.testing.assert_allclose(infer(tessera, {"x": SAMPLES})["y"], SAMPLES / 3, atol=2e-3)
