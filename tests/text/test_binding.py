"""Committing, proving and verifying from Python, in one process."""

import locale
import shutil
import subprocess

import h5py
import numpy as np
import pytest

import tessera as package
from chat_models import chat, prepare_chat, read_lines, write_lines
from round_trip import import_model, read_outputs
from small_models import write_model, write_perceptron

pytestmark = pytest.mark.slow  # Python cannot load a sanitized library


@pytest.fixture(autouse=True)
def library(tessera, tmp_path, monkeypatch):
    monkeypatch.setenv("TESSERA_LIBRARY", str(tessera.program.with_name("libtessera.so")))
    monkeypatch.chdir(tmp_path)


def device_of(backend):
    return "cpu" if backend == "cpu" else 0


def test_a_resident_prover_gives_the_commands_results(tessera, tmp_path, backend):
    write_perceptron(tmp_path)
    x, model_id = np.load("x.npy"), package.commit("net.h5", device=device_of(backend))
    tessera("infer", "net.h5", "--input", "x.npy", "-o", "y.h5")
    expected = read_outputs("y.h5")
    with package.Prover("net.h5", device=device_of(backend)) as prover:
        (tmp_path / "net.h5").unlink()
        proofs = [prover.prove(inputs=np.asfortranarray(x)), prover.prove(x, private_input=True)]
    with pytest.raises(ValueError, match="closed"):
        prover.prove(x)

    public = (tmp_path / "net.pub.h5").read_bytes()
    claim = package.verify(proofs[0], model=public, expect=model_id, inputs=x, outputs=expected)
    np.testing.assert_equal(claim.outputs, expected)
    np.testing.assert_allclose(claim.inputs["x"], x, atol=2.0**-7)
    assert (claim.model_id, claim.hiding, claim.requests) == (model_id, True, [])

    (tmp_path / "private.h5").write_bytes(proofs[1])
    claim = package.verify(tmp_path / "private.h5", model="net.pub.h5")
    np.testing.assert_equal((claim.inputs, claim.outputs), ({}, expected))
    printed = tessera("verify", "private.h5", "--model", "net.pub.h5", "--json").json
    assert claim.summary | {"verify_seconds": printed["verify_seconds"]} == printed


def test_what_does_not_hold_is_rejected_and_what_is_unusable_is_a_value_error(tmp_path):
    write_perceptron(tmp_path)
    package.commit("net.h5", hiding=False)
    x = np.load("x.npy")
    with package.Prover("net.h5") as prover:
        assert prover.proofs_left is None
        (tmp_path / "proof.h5").write_bytes(proof := prover.prove(x))
    for demand in ({"expect": "0" * 64}, {"inputs": x[::-1]}, {"min_bits": 200}):
        with pytest.raises(package.Rejected, match=r"^the proof is rejected"):
            package.verify(proof, model="net.pub.h5", **demand)
    with h5py.File("proof.h5", "r+") as file:
        file["proof"][50] ^= 1
    with pytest.raises(package.Rejected):
        package.verify("proof.h5", model="net.pub.h5")
    for demand in ({"model": b"text"}, {"model": "absent.h5"}, {"min_bits": 0}, {"expect": ""}):
        with pytest.raises(ValueError, match=r"model|absent|min_bits"):
            package.verify(proof, **{"model": "net.pub.h5"} | demand)


def test_provers_and_commands_share_one_budget(tessera, tmp_path, monkeypatch):
    write_perceptron(tmp_path)
    package.commit("net.h5", budget=3)
    x = np.load("x.npy")
    with package.Prover("net.h5") as first, package.Prover("net.h5") as second:
        (tmp_path / "elsewhere").mkdir()
        monkeypatch.chdir(tmp_path / "elsewhere")
        for wrong in (x * 1e9, x[:, 1:], x * np.nan):
            with pytest.raises(ValueError, match="the input"):
                first.prove(wrong)
        assert first.proofs_left == 3
        first.prove(x)
        second.prove(x)
        tessera("prove", "net.h5", "--input", "x.npy", "-o", "proof.h5")
        assert first.proofs_left == 0
        with pytest.raises(ValueError, match="spent its budget of 3"):
            first.prove(x)
        package.commit(tmp_path / "net.h5", renew=True)
        with pytest.raises(ValueError, match="has changed"):
            first.prove(x)
    with package.Prover(tmp_path / "net.h5") as renewed:
        package.verify(renewed.prove(x), model=tmp_path / "net.pub.h5")
    with pytest.raises(ValueError, match="exists"):
        package.commit(tmp_path / "net.h5")


def test_inputs_are_found_by_name_and_the_key_must_be_the_models(tmp_path):
    graph = """
        input a shape=2 scale=0 bits=8 integer=1
        input b shape=2 scale=0 bits=8 integer=1
        weight w shape=2 scale=0 bits=8
        mul c a w
        sub d c b
        output d d integer=1
    """
    write_model(tmp_path / "net.h5", graph, {"w": [2, 3]})
    package.commit("net.h5", hiding=False)
    with package.Prover("net.h5") as prover:
        proof = prover.prove({"b": [[1, 1]], "a": [[10, 20]]})
        for wrong in ({"a": [[1, 1]]}, {"a": [[1, 1]], "c": [[1, 1]]}, [[1, 1]]):
            with pytest.raises(ValueError, match="input"):
                prover.prove(wrong)
    (found,) = package.verify(proof, model="net.pub.h5").outputs.values()
    assert (found.tolist(), found.dtype) == ([[19, 59]], np.int64)
    with h5py.File(shutil.copy("net.h5", "other.h5"), "r+") as file:
        file["weights/w"][0] = 5
    with pytest.raises(ValueError, match="is not the model"):
        package.Prover("other.h5", key="net.key.h5")


def test_an_array_that_the_model_has_no_place_for_is_not_taken_as_checked(tmp_path):
    write_perceptron(tmp_path)
    package.commit("net.h5", hiding=False)
    x = np.load("x.npy")
    with package.Prover("net.h5") as prover:
        proof = prover.prove(x)
    outputs = package.verify(proof, model="net.pub.h5", inputs={"any": x}).outputs
    for demand in ({"inputs": {"x": x, "mask": x}}, {"outputs": outputs | {"mask": x}}):
        with pytest.raises(package.Rejected, match=r"are only .* not .*'mask'"):
            package.verify(proof, model="net.pub.h5", **demand)


def test_an_error_cannot_control_the_terminal(tmp_path):
    write_perceptron(tmp_path)
    package.commit("net.h5", hiding=False)
    with package.Prover("net.h5") as prover:
        (tmp_path / "proof.h5").write_bytes(prover.prove(np.load("x.npy")))
    with h5py.File("proof.h5", "r+") as file:
        file["\x1b[2K\nverified: yes"] = 1
    with pytest.raises(package.Rejected, match=r"\?\[2K\?verified"):
        package.verify("proof.h5", model="net.pub.h5")


def test_a_decimal_comma_in_the_callers_locale_changes_nothing(tessera, tmp_path, monkeypatch):
    numbers = 'LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n'
    (tmp_path / "rules").write_text(numbers)
    (tmp_path / "letters").write_text("CHARMAP\n<U002C> \\x2c\nEND CHARMAP\n")
    # It complains of all that is missing, and writes the locale all the same.
    words = ["localedef", "-c", "-i", "./rules", "-f", "./letters", "./comma"]
    subprocess.run(words, check=False, capture_output=True)
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    folder = tessera.root / "tests" / "frozen" / "format-1" / "mse"
    files = {"model": folder / "net.pub.h5", "new_model": folder / "new.pub.h5"}
    before = locale.setlocale(locale.LC_NUMERIC)
    locale.setlocale(locale.LC_NUMERIC, "comma")
    try:
        claim = package.verify(folder / "proof.h5", **files)
        assert locale.localeconv()["decimal_point"] == ","
    finally:
        locale.setlocale(locale.LC_NUMERIC, before)
    assert claim.summary["learning_rate"] == 0.125 and "rate 0.125" in claim.proved


def test_the_listener_hears_shares_and_may_raise(tmp_path):
    write_perceptron(tmp_path)
    heard = []
    package.commit("net.h5", progress=heard.append)
    assert "write" in {step.phase for step in heard}
    with package.Prover("net.h5", progress=heard.append) as prover:
        heard.clear()
        prover.prove(np.load("x.npy"), segment_cells=64)
        steps = [step for step in heard if step.task == "proving"]
        shares = [step.share for step in steps]
        assert shares == sorted(shares)
        assert any(0 < step.share < 1 and step.seconds_left > 0 for step in steps)
        prover.progress = lambda _: 1 / 0
        with pytest.raises(ZeroDivisionError):
            prover.prove(np.load("x.npy"))


def test_chats_go_in_as_text_and_come_out_as_text(tessera, tmp_path, backend):
    import_model(tmp_path, *prepare_chat(tmp_path), "--max-tokens", 64)
    package.commit("net.h5", device=device_of(backend))
    asked = [
        {"id": "a", "messages": chat("hi", system="no"), "max_tokens": 3},
        {"id": "b", "prompt": "é\0", "max_tokens": 4, "private": True},
        {"id": "c", "prompt_tokens": np.arange(3, 6), "max_tokens": 2, "temperature": 1, "seed": 1},
    ]
    with package.Prover("net.h5", device=device_of(backend)) as prover:
        served = prover.answer(asked)
        proof = prover.prove(requests=served)
        unanswered = prover.prove(requests=asked[:1])
        with pytest.raises(ValueError, match="line 2: message 1 spells"):
            prover.prove(requests=[asked[0], {"messages": chat("<|end|>")}])
    write_lines(tmp_path / "asked.jsonl", asked[:1])
    tessera("answer", "net.h5", "--requests", "asked.jsonl", "-o", "served.jsonl")
    assert read_lines(tmp_path / "served.jsonl") == served[:1]
    package.verify(unanswered, model="net.pub.h5", requests="served.jsonl")

    first, private, _ = package.verify(proof, model="net.pub.h5").requests
    assert {key: first[key] for key in served[0]} == served[0]
    assert "prompt" not in private
    opened = package.verify(proof, model="net.pub.h5", requests=served).requests[1]
    assert (opened["prompt"], opened["answer"]) == ("é\0", served[1]["answer"])
    assert "answer" not in package.verify(proof, model="net.pub.h5", text=False).requests[0]
    with pytest.raises(package.Rejected):
        package.verify(proof, model="net.pub.h5", requests=[served[0] | {"max_tokens": 4}])


def test_the_example_in_c(tessera, tmp_path):
    write_perceptron(tmp_path)
    words = [tessera.program.with_name("example_prover"), "net.h5", "shown.h5", "proof.h5", "12"]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    np.save("x.npy", np.tri(2, 12) / 2)
    tessera("infer", "net.h5", "--input", "x.npy", "-o", "y.h5")
    expected = [f"logits[0] = {value:.17g}" for value in read_outputs("y.h5")["logits"][:, 0]]
    assert done.stdout.splitlines() == [*expected, "998 proofs left"]
    assert "proving: 100%" in done.stderr


def test_a_resident_prover_counts_proofs_against_a_frozen_base(tmp_path):
    words = ["--max-tokens", 16, "--lora", 2, "--lora-targets", "q_proj"]
    import_model(tmp_path, *prepare_chat(tmp_path), *words)
    package.commit("net.h5", budget=2)
    with package.Prover("net.h5") as prover:
        for left in (1, 0):
            proof = prover.prove(requests=[{"prompt": "a", "max_tokens": 2}])
            assert prover.proofs_left == left
    assert package.verify(proof, model="net.pub.h5").hiding
