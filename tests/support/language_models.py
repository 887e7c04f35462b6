"""A tiny attention model, and ways for its owner to make it look causal when it is not."""

import numpy as np

from small_models import write_model

TOKENS, WORDS = 6, 8


def write_attention(path, last_entry=0, mask=None, mixing=""):
    """`mixing` is lines that make `mixed` from `h`, which is [tokens, words]."""
    random = np.random.default_rng(3)
    graph = f"""
        input ids shape={TOKENS} scale=0 bits=4 integer=1
        weight embedding shape={WORDS},{WORDS} scale=4 bits=8
        weight across shape={TOKENS},{TOKENS} scale=0 bits=4
        constant table shape=16 scale=8
        constant mask shape={TOKENS},{TOKENS} scale=0
        lookup h embedding ids
        {mixing or "rescale mixed h scale=4 bits=8"}
        transpose keys h axes=1,0
        matmul scores h keys
        exponentials e scores table mask axis=1 shift=10 bits=8
        matmul weighted e mixed
        sum total e axes=1
        div logits weighted total scale=4 bits=12
        output logits logits
    """
    table = np.rint(256 * np.exp(-np.arange(16) / 2))
    table[-1] = last_entry
    weights = {
        "embedding": 40 * np.eye(WORDS) + random.integers(-3, 4, (WORDS, WORDS)),
        "across": np.eye(TOKENS, k=1) * 7,
    }
    mask = np.tri(TOKENS) if mask is None else mask
    write_model(path, graph, weights, {"table": table, "mask": mask})


# Each is written by `write_attention(path, **arguments)`.
NOT_CAUSAL = {
    "table": {"last_entry": 1},
    "weight": {"mixing": "matmul mixed across h"},
}
