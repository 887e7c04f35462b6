"""Generated tokens are greedy only if the model is causal, which the verifier shows or rejects."""

import h5py
import numpy as np
import pytest

from language_models import NOT_CAUSAL, TOKENS, WORDS, write_attention

GENERATE = ("net.h5", "--input", "prompt.npy", "--generate", 3, "-o", "out.h5")
SHAPE = f"shape={TOKENS},{WORDS}"
SHIFTED = f"""
    pad wide h pads={{}}
    slice mixed wide starts={{}},0 steps=1,1 {SHAPE}
"""
CONVOLVED = f"""
    transpose channels h axes=1,0
    slice taps embedding starts=0,0 steps=1,1 shape={WORDS},3
    reshape kernel taps shape={WORDS},1,3
    conv windows channels kernel strides=1 pads={{}} dilations=1 groups={WORDS}
    transpose back windows axes=1,0
    rescale mixed back scale=4 bits=12
"""
FLATTENED = f"""
    reshape flat h shape={TOKENS * WORDS}
    pad wide flat pads={{}}
    slice moved wide starts={{}} steps=1 shape={TOKENS * WORDS}
    reshape mixed moved {SHAPE}
"""
CAUSAL = {
    "attention": {},
    "a window of two": {"mask": np.tri(TOKENS) - np.tri(TOKENS, k=-2)},
    "a prompt that sees all of itself": {"mask": np.maximum(np.tri(TOKENS), np.arange(TOKENS) < 2)},
    "the token before": {"mixing": SHIFTED.format("1,0,0,0", 0)},
    "a running sum": {"mixing": "matmul mixed mask h"},
    "a convolution over the past": {"mixing": CONVOLVED.format("2,0")},
    "one element back": {"mixing": FLATTENED.format("1,0", 0)},
}
LOOKING_AHEAD = NOT_CAUSAL | {
    "a mask that is one too wide": {"mask": np.tri(TOKENS, k=1)},
    "one hole in the mask": {
        "mask": np.tri(TOKENS) + np.outer(np.eye(TOKENS)[3], np.eye(TOKENS)[5])
    },
    "the token after": {"mixing": SHIFTED.format("0,0,1,0", 1)},
    "reversed tokens": {"mixing": f"slice mixed h starts={TOKENS - 1},0 steps=-1,1 {SHAPE}"},
    "a maximum over tokens": {"mixing": "max top h axis=0\nsub mixed h top"},
    "a sum over tokens": {"mixing": "sum all h axes=0\nadd mixed h all"},
    "a centred convolution": {"mixing": CONVOLVED.format("1,1")},
    "one element ahead": {"mixing": FLATTENED.format("0,1", 1)},
    "a reshape that is no transpose": {
        "mixing": f"reshape wrong h shape={WORDS},{TOKENS}\ntranspose mixed wrong axes=1,0"
    },
    "an unmasked softmax over tokens": {
        "mixing": "exponentials mixed h table axis=0 shift=4 bits=8"
    },
}


@pytest.fixture(autouse=True)
def prompt(tmp_path):
    np.save(tmp_path / "prompt.npy", [[1, 2]])


@pytest.mark.parametrize("name", NOT_CAUSAL)
def test_a_proof_on_a_model_that_is_not_causal_is_rejected(tessera, name):
    forged = tessera.root / "tests" / "forged"
    result = tessera(
        "verify", forged / f"{name}.h5", "--model", forged / f"{name}.pub.h5", status=1
    )
    assert "not causal" in result.stderr


@pytest.mark.parametrize("name", LOOKING_AHEAD)
def test_a_model_that_can_look_ahead_does_not_generate(tessera, tmp_path, name):
    write_attention(tmp_path / "net.h5", **LOOKING_AHEAD[name])
    assert "not causal" in tessera("infer", *GENERATE, status=2).stderr


@pytest.mark.parametrize("name", CAUSAL)
def test_a_causal_model_generates_what_it_gives_token_by_token(tessera, tmp_path, name):
    write_attention(tmp_path / "net.h5", **CAUSAL[name])
    tessera("infer", *GENERATE)
    tokens = [1, 2]
    for _ in range(3):
        np.save(tmp_path / "so-far.npy", [tokens + [7] * (TOKENS - len(tokens))])
        tessera("infer", "net.h5", "--input", "so-far.npy", "-o", "logits.h5")
        with h5py.File(tmp_path / "logits.h5") as file:
            tokens.append(int(file["outputs/logits"][0, len(tokens) - 1].argmax()))
    with h5py.File(tmp_path / "out.h5") as file:
        assert file["outputs/tokens"][0].tolist() == tokens[2:]
