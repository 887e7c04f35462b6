"""The decoder against the circuit, bit for bit.

A token says little about the values behind it. So most graphs here end in a checksum of their
tensors, which is their next token: any wrong bit changes it, and all tokens after it.
TESSERA_GRAPHS sets how many random graphs are tried.
"""

import math
import os
import re

import numpy as np
import pytest

from grown_graphs import Grower, listed
from hub_models import NAMES, prepare
from integer_model import Model
from round_trip import import_model, infer, read_outputs
from token_models import token_model

GRAPHS = int(os.environ.get("TESSERA_GRAPHS", "24"))
PRIME = 251
RANDOM = np.random.default_rng(11)

# A value of up to 108 bits is cut in two, and each half is taken modulo the vocabulary.
HALVES = """
    constant {n}.unit shape= scale={unscale}
    mul {n}.whole {x} {n}.unit
    rescale {n}.high {n}.whole scale=-52 bits=58
    sub {n}.rest {n}.whole {n}.high
    rescale {n}.a {n}.rest scale=0 bits=54
    mul {n}.b {n}.high shrink
"""
MODULO = """
    div {x}.quotient {x} modulus scale=0 bits=58
    mul {x}.multiple {x}.quotient modulus
    sub {x}.left {x} {x}.multiple
    rescale {x}.small {x}.left scale=0 bits=12
"""
WEIGHED = """
    constant {x}.factors shape={shape} scale=0
    mul {x}.weighed {x}.small {x}.factors
    sum {x}.sum {x}.weighed axes={axes}
    reshape {x}.one {x}.sum shape=
    add {x}.total {x}.one {total}
"""


def with_checksum(model, names):
    """The model's output becomes a checksum of these tensors. Its vocabulary is an odd prime."""
    [tokens] = model.of_kind("tokens")
    modulus, tensors = tokens.attrs["vocabulary"], model.forward(0)
    text = re.sub(r"^\s*output .*$", "", model.text, flags=re.M)
    text += "\nconstant modulus shape= scale=0\nconstant shrink shape= scale=52"
    text += "\nconstant middle shape= scale=0"
    stored = model.stored | {"modulus": modulus, "shrink": 1, "middle": modulus // 2}
    total = tokens.name
    for number, name in enumerate(names):
        n, shape = f"check{number}", tensors[name].ints.shape
        text += HALVES.format(n=n, x=name, unscale=-tensors[name].scale)
        stored[f"{n}.unit"] = 1
        for x in (f"{n}.a", f"{n}.b"):
            text += MODULO.format(x=x)
            text += WEIGHED.format(
                x=x, shape=listed(shape), axes=listed(range(len(shape))), total=total
            )
            stored[f"{x}.factors"], total = RANDOM.integers(1, modulus, shape), f"{x}.total"
    text += MODULO.format(x=total) + f"add next {total}.small middle\noutput next next integer=1"
    return Model(text, stored)


def generate(tessera, prompts, count, status=0, **options):
    np.save(tessera.directory / "t.npy", prompts)
    words = ("infer", "net.h5", "--input", "t.npy", "--generate", count, "-o", "z.h5")
    result = tessera(*words, status=status, **options)
    return result.stderr if status else read_outputs(tessera.directory / "z.h5")["tokens"]


def assert_decodes(tessera, backend, model, samples=2, length=3, count=4):
    model.write(tessera.directory / "net.h5")
    [port] = model.of_kind("tokens")
    prompts = RANDOM.integers(0, port.attrs["vocabulary"], (samples, length))
    answers = generate(tessera, prompts, count, backend=backend)
    circuit = infer(tessera, {port.name: np.hstack([prompts, answers[:, :-1]])})["next"]
    np.testing.assert_array_equal(answers, circuit[:, length - 1 :], model.text)
    return prompts, answers


def random_model(seed):
    """A random graph, whose input is one of its samples, picked by the token."""
    grower = Grower(seed, trains=False)
    while len(grower.results) <= 14:
        grower.grow()
    count, *shape = grower.samples.shape
    bits = grower.bounds["t0"]
    start = f"""
        tokens token vocabulary={PRIME} max=8
        constant picks shape={PRIME},{count} scale=0
        lookup pick picks token
        weight samples shape={math.prod(shape)},{count} scale=4 bits={bits}
        linear picked pick samples
        rescale flat picked scale=4 bits={bits}
        reshape t0 flat shape={listed(shape)}
    """
    stored = {
        "picks": np.eye(count, dtype=int)[np.arange(PRIME) % count],
        "samples": (16 * grower.samples).reshape(count, -1).T.astype(np.int64),
    }
    model = Model(start + "\n".join(grower.lines[1:]), grower.stored | stored)
    return with_checksum(model, grower.results[1:])


def test_the_random_graphs_have_every_operator(tessera):
    listing = (tessera.root / "src/verifier/lowering/operators.def").read_text()
    models = [*map(random_model, range(24)), token_model()]
    met = {line.op for model in models for line in model.lines}
    assert set(re.findall(r"^OPERATOR\((\w+)\)", listing, re.M)) - met == {"input", "float32"}


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_random_graphs(tessera, backend, seed):
    assert_decodes(tessera, backend, random_model(seed))


def layers(vocabulary=PRIME, edits=(), **shape):
    model = token_model(vocabulary=vocabulary, **shape)
    text = model.text
    for old, new in edits:
        text, found = re.subn(old, new, text)
        assert found
    return with_checksum(Model(text, model.stored), ["a0", "logits"])


@pytest.mark.parametrize(
    ("shape", "samples", "length"),
    [
        ({"heads": 1, "groups": 1, "head": 1}, 1, 1),
        ({"heads": 6, "groups": 1, "head": 8, "width": 48}, 3, 37),
        ({"heads": 6, "groups": 2, "head": 16, "width": 272}, 11, 5),
        ({"heads": 2, "groups": 2, "head": 136, "width": 1040, "layers": 1}, 1, 2),
        ({"heads": 4, "groups": 2, "head": 4, "width": 16, "layers": 1}, 70, 2),
        ({"heads": 2, "groups": 1, "head": 2, "width": 4, "layers": 1, "most": 2200}, 1, 1100),
    ],
)
def test_attention_and_products_of_any_shape(tessera, backend, shape, samples, length):
    assert_decodes(tessera, backend, layers(**shape), samples, length)


@pytest.mark.parametrize(
    "edits",
    [
        [
            (r"(rescale [qk]r\d \w+) scale=6 bits=16", r"\1 scale=12 bits=24"),
            ("shift=8", "shift=20"),
        ],
        [(r"(rescale qr\d \w+) scale=6 bits=16", r"\1 scale=30 bits=40"), ("shift=8", "shift=32")],
        [
            (r"(rescale [kv]r\d \w+) scale=6 bits=16", r"\1 scale=26 bits=36"),
            ("shift=8", "shift=28"),
        ],
        [(r"(rescale vr\d \w+) scale=6 bits=16", r"\1 scale=16 bits=26")],
        [(r"(rescale o\d \w+) scale=6 bits=16", r"\1 scale=20 bits=29")],
        [(r"(weight w.*) bits=12", r"\1 bits=30")],
    ],
)
def test_operands_of_any_width(tessera, backend, edits):
    assert_decodes(tessera, backend, layers(edits=edits, head=4, width=16), length=6)


@pytest.mark.parametrize("bits", [8, 16, 24, 32])  # each has another number of limbs
def test_extreme_weights_do_not_overflow_a_product(tessera, backend, bits):
    text = f"""
        tokens t vocabulary={PRIME} max=8
        constant ends shape={PRIME} scale=0
        lookup end ends t
        expand x end shape=8192
        weight w shape=39,8192 scale=0 bits=16
        linear y x w
    """
    stored = {
        "ends": np.resize([-(2 ** (bits - 1)), 2 ** (bits - 1) - 1, -1], PRIME),
        "w": np.repeat([[-(2**15)], [2**15 - 1], [-1]] * 13, 8192, 1),
    }
    assert_decodes(tessera, backend, with_checksum(Model(text, stored), ["y"]), samples=9)


def test_an_adapter_that_rests_on_no_token(tessera, backend):
    model = token_model(vocabulary=PRIME, layers=1, width=16)
    text = f"""{model.text}
        weight down shape=8,16 scale=20 bits=32
        constant factor shape=16 scale=4
        mul scaled down factor
        rescale a scaled scale=8 bits=16
        sum bias scaled axes=1
        reshape flat_bias bias shape=8
        rescale b flat_bias scale=10 bits=24
        linear u_ x0 a b
        rescale u u_ scale=8 bits=22
        weight up shape=8,16 scale=8 bits=14
        transpose turned up axes=1,0
        linear y u turned
        reshape square y shape=4,4
        linear of_itself square square
    """
    stored = {
        "down": RANDOM.integers(-(2**20), 2**20, (8, 16)),
        "factor": RANDOM.integers(1, 32, 16),
        "up": RANDOM.integers(-999, 999, (8, 16)),
    }
    assert_decodes(
        tessera, backend, with_checksum(Model(text, model.stored | stored), ["of_itself"])
    )


@pytest.mark.parametrize("name", NAMES)
def test_each_architecture(tessera, backend, tmp_path, name):
    import_model(tmp_path, *prepare(tmp_path, name))
    model = Model.read(tmp_path / "net.h5")
    [output] = model.of_kind("output")
    assert_decodes(tessera, backend, with_checksum(model, output.operands), length=9, count=12)


@pytest.mark.parametrize(("width", "ranks"), [(80, 1), (64, 1), (21, 1), (80, 2)])
def test_a_proof_decodes_from_its_commitment(tessera, backend, width, ranks):
    """A commitment holds a width of 80 as 64 and 16, and pads 21 to 32."""
    prompts, answers = assert_decodes(tessera, backend, layers(layers=1, width=width))
    np.save(tessera.directory / "t.npy", prompts)
    tessera("commit", "net.h5", "--no-hiding", backend=backend)
    words = ("prove", "net.h5", "--input", "t.npy", "--generate", 4, "-o", "p.h5")
    tessera(*words, backend=backend, ranks=ranks)
    tessera("verify", "p.h5", "--model", "net.pub.h5")
    np.testing.assert_array_equal(read_outputs(tessera.directory / "p.h5")["tokens"], answers)


# The token after t is t + 1. `x` is 1 until token 5, where it is `last`.
COUNTING = """
    tokens t vocabulary=8 max=8
    constant xs shape=8 scale=0
    constant one shape= scale=0
    constant table shape=4 scale=0
    constant pair shape=2 scale=0
    lookup x xs t
    {}
    add next t one
    output next next integer=1
"""
ATTENDING = (
    "reshape k {} shape=1,1\nreshape q one shape=1,1\nattention bad q k k table shift=0 bits=3"
)
HUGE = "mul square x x\n"


def counting(lines, last):
    stored = {"xs": [1, 1, 1, 1, 1, last, 1, 1], "one": 1, "table": [9, 5, 2, 0], "pair": [0, 1]}
    return Model(COUNTING.format(lines), stored)


@pytest.mark.parametrize(
    ("lines", "good", "bad"),
    [
        ("rescale bad x scale=0 bits=4", 7, 8),
        ("rescale bad x scale=-2 bits=4", -34, -35),
        ("rescale bad x scale=2 bits=6", -8, 8),
        ("relu bad x scale=-2 bits=4", -32, -33),
        ("relu bad x scale=-2 bits=4", 31, 32),
        ("div bad one x scale=0 bits=4", 3, 0),
        ("div bad one x scale=0 bits=4", 3, -3),
        ("div bad x one scale=0 bits=4", 7, 8),
        (HUGE + "div bad one square scale=0 bits=4", 2**30 - 1, 2**30),
        ("sqrt bad x scale=0", 0, -1),
        (HUGE + "sqrt bad square scale=0", 2**30 - 1, 2**30),
        ("lookup bad table x", 3, 4),
        ("lookup bad table x first=-1", -1, -2),
        (HUGE + "mul both square pair\nmax bad both axis=0", 2**30 - 1, 2**30),
        ("mul both x pair\nexponentials bad both table axis=0 shift=1 bits=3", 15, 16),
        ("exponentials bad pair table x axis=0 shift=0 bits=3", 1, 0),
        ("exponentials bad pair table x axis=0 shift=0 bits=3", 1, 2),
        (ATTENDING.format("x"), 8, 9),
        (HUGE + ATTENDING.format("square"), 2, 3),
    ],
)
def test_refuses_just_what_the_circuit_refuses(tessera, backend, lines, good, bad):
    counting(lines, good).write(tessera.directory / "net.h5")
    assert generate(tessera, [[0, 1], [2, 3]], 4, backend=backend)[1].tolist() == [4, 5, 6, 7]
    counting(lines, bad).write(tessera.directory / "net.h5")
    decoded = generate(tessera, [[0, 1], [2, 3]], 4, status=2, backend=backend)
    np.save(tessera.directory / "t.npy", [[0, 1, 2, 3, 4], [2, 3, 4, 5, 6]])
    whole = tessera("infer", "net.h5", "--input", "t.npy", "-o", "y.h5", status=2).stderr
    assert 'node "bad", sample 1, token 3: ' in decoded
    assert decoded.splitlines()[-1] == whole.splitlines()[-1]


def test_the_head_is_not_run_inside_a_prompt_but_the_body_is(tessera, backend):
    counting("rescale bad x scale=0 bits=4", 8).write(tessera.directory / "net.h5")
    assert generate(tessera, [[5, 0]], 2, backend=backend).tolist() == [[1, 2]]
    counting(ATTENDING.format("x"), 9).write(tessera.directory / "net.h5")
    assert "sample 0, token 1" in generate(tessera, [[0, 5, 0, 0]], 1, status=2, backend=backend)


def test_a_token_past_the_vocabulary_is_refused(tessera):
    counting("", 1).write(tessera.directory / "net.h5")
    assert "token 1: the model chose 8" in generate(tessera, [[6]], 2, status=2)


def test_a_weight_past_its_width_is_refused(tessera):
    model = token_model()
    model.stored["wk1"][1, 1] = 2048
    model.write(tessera.directory / "net.h5")
    assert 'weight "wk1"' in generate(tessera, [[6]], 2, status=2)


def test_samples_are_generated_in_batches_on_any_ranks(tessera):
    counting("", 1).write(tessera.directory / "net.h5")
    prompts = RANDOM.integers(0, 6, (800, 1))
    for ranks in (1, 3):
        np.testing.assert_array_equal(
            generate(tessera, prompts, 2, ranks=ranks), np.add(prompts, [1, 2])
        )


def test_an_imported_model_with_adapters(tessera, backend, tmp_path):
    import_model(tmp_path, *prepare(tmp_path, "llama-biased"), "--lora", 4)
    model = Model.read(tmp_path / "net.h5")
    fresh = [name for name, ints in model.stored.items() if np.ndim(ints) == 2 and not ints.any()]
    assert fresh
    trained = {name: RANDOM.integers(-999, 999, model.stored[name].shape) for name in fresh}
    model = Model(model.text, model.stored | trained)
    [output] = model.of_kind("output")
    assert_decodes(tessera, backend, with_checksum(model, output.operands), length=5, count=8)
