"""Small graphs with a token axis, written directly."""

import numpy as np

from integer_model import Model

LAYER = """
    linear q_{n} {x} wq{n}
    rescale qr{n} q_{n} scale=6 bits=16
    reshape q{n} qr{n} shape={heads},{head}
    linear k_{n} {x} wk{n}
    rescale kr{n} k_{n} scale=6 bits=16
    reshape k{n} kr{n} shape={groups},{head}
    linear v_{n} {x} wv{n}
    rescale vr{n} v_{n} scale=6 bits=16
    reshape v{n} vr{n} shape={groups},{head}
    attention a{n} q{n} k{n} v{n} exp shift=8 bits={key_bits}
    linear o_{n} a{n} wo{n}
    rescale o{n} o_{n} scale=6 bits=16
    add x{n} {x} o{n}
"""


def token_model(
    layers=2, heads=4, groups=2, head=3, width=10, vocabulary=19, most=40, key_bits=13, seed=0
):
    """Embeddings of tokens and places, layers of attention alone, and logits."""
    random = np.random.default_rng(seed)
    lines = [f"tokens t vocabulary={vocabulary} max={most}", "constant exp shape=90 scale=8"]
    stored = {"exp": np.rint(256 * np.exp(-np.arange(90) / 16)).astype(int)}

    def weight(name, rows, columns, deviation):
        lines.append(f"weight {name} shape={rows},{columns} scale=6 bits=12")
        stored[name] = np.rint(random.normal(0, 64 * deviation, (rows, columns))).astype(int)

    weight("embedding", vocabulary, width, 1)
    weight("places", most, width, 0.5)
    lines += ["lookup e embedding t", "place p places", "add x e p"]
    x = "x"
    for n in range(layers):
        for name, count in (("wq", heads), ("wk", groups), ("wv", groups)):
            weight(f"{name}{n}", count * head, width, width**-0.5)
        weight(f"wo{n}", width, heads * head, (heads * head) ** -0.5)
        lines.append(
            LAYER.format(n=n, x=x, heads=heads, groups=groups, head=head, key_bits=key_bits)
        )
        x = f"x{n}"
    weight("head", vocabulary, width, 1)
    lines += [f"linear logits {x} head", "output logits logits"]
    return Model("\n".join(lines), stored)
