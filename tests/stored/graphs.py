"""Small integer models, with narrow widths so that a verifier in Python is quick."""

from dataclasses import dataclass, field

import h5py
import numpy as np


@dataclass
class Graph:
    text: str
    constants: dict = field(default_factory=dict)
    version: int = 1

    def declared(self, operator):
        """Gives the name, shape, scale and bits of each input or weight."""
        for line in self.text.splitlines():
            words = line.split()
            if words and words[0] == operator:
                keys = dict(word.split("=") for word in words[2:])
                shape = tuple(int(size) for size in keys["shape"].split(",") if size)
                yield words[1], shape, int(keys["scale"]), int(keys["bits"])

    def write(self, path, rng):
        """Weights fill a quarter of their range, which leaves them room to train."""
        with h5py.File(path, "w") as file:
            file.attrs["format"], file.attrs["format_version"] = "tessera-model", self.version
            file["graph"] = np.frombuffer(self.text.encode(), np.uint8)
            for name, shape, _, bits in self.declared("weight"):
                file[f"weights/{name}"] = rng.integers(-(2 ** (bits - 3)), 2 ** (bits - 3), shape)
            for name, values in self.constants.items():
                file[f"constants/{name}"] = values

    def write_samples(self, path, count, rng):
        """An input of scale 0 is taken for tokens, which are not negative."""
        with h5py.File(path, "w") as file:
            for name, shape, scale, bits in self.declared("input"):
                most = 2 ** (bits - 1)
                file[name] = rng.integers(-most if scale else 0, most, (count, *shape)) / 2**scale


def decay(rows, peak):
    return np.append(np.rint(peak * np.exp(-np.arange(rows - 1) / 4)), 0).astype(np.int64)


CLASSIFIER = Graph(
    """
    input x shape=6 scale=5 bits=6
    weight w1 shape=5,6 scale=6 bits=8
    weight b1 shape=5 scale=6 bits=8
    weight w2 shape=3,5 scale=6 bits=8
    constant tanh shape=64 scale=5
    linear z1 x w1 b1
    rescale r1 z1 scale=3 bits=6
    lookup a1 tanh r1 first=-32
    linear z2 a1 w2
    argmax best z2 axis=0
    output logits z2
    output class best integer=1
    """,
    {"tanh": np.rint(32 * np.tanh(np.arange(-32, 32) / 8)).astype(np.int64)},
)

PERCEPTRON = Graph(
    """
    input x shape=4 scale=5 bits=6
    weight w1 shape=3,4 scale=8 bits=10 trainable=1
    weight b1 shape=3 scale=8 bits=10 trainable=1
    weight w2 shape=2,3 scale=8 bits=10 trainable=1
    linear z1 x w1 b1
    relu a1 z1 scale=5 bits=8
    linear z2 a1 w2
    output y z2 gradient_scale=6 gradient_bits=10 update_shift=8
    """
)

SOFTMAX = Graph(
    """
    input x shape=4 scale=4 bits=6
    weight w shape=3,4 scale=4 bits=6
    constant decay shape=8 scale=5
    linear z x w
    exponentials e z decay axis=0 shift=6 bits=8
    output y e
    """,
    {"decay": decay(8, 30)},
)

TRANSFORMER = Graph(
    """
    input tokens shape=3 scale=0 bits=4 integer=1
    weight embedding shape=8,4 scale=4 bits=7
    weight wq shape=4,4 scale=5 bits=6
    weight wk shape=4,4 scale=5 bits=6
    weight wv shape=4,4 scale=5 bits=6
    weight up shape=6,4 scale=5 bits=6
    weight down shape=4,6 scale=5 bits=6
    weight head shape=8,4 scale=5 bits=6
    constant epsilon shape= scale=8
    constant one shape= scale=0
    constant causal shape=3,3 scale=0
    constant decay shape=16 scale=5
    lookup x embedding tokens
    mul squares x x
    sum energy squares axes=1
    add padded energy epsilon
    sqrt norm padded scale=4
    div inverse one norm scale=5 bits=9
    mul scaled x inverse
    rescale n scaled scale=4 bits=7
    linear q0 n wq
    rescale q q0 scale=4 bits=7
    linear k0 n wk
    rescale k k0 scale=4 bits=7
    linear v0 n wv
    rescale v v0 scale=4 bits=7
    reshape q2 q shape=3,2,2
    reshape k2 k shape=3,2,2
    reshape v2 v shape=3,2,2
    transpose qh q2 axes=1,0,2
    transpose kh k2 axes=1,2,0
    transpose vh v2 axes=1,0,2
    matmul scores qh kh
    exponentials e scores decay causal axis=2 shift=6 bits=6
    sum total e axes=2
    matmul mixed e vh
    div heads mixed total scale=4 bits=7
    transpose joined heads axes=1,0,2
    reshape attended joined shape=3,4
    add residual x attended
    linear wide residual up
    relu hidden wide scale=4 bits=8
    linear narrow hidden down
    add sum residual narrow
    rescale last sum scale=4 bits=9
    linear z last head
    output logits z
    """,
    {
        "epsilon": 64,
        "one": 1,
        "causal": np.tril(np.ones((3, 3), np.int64)),
        "decay": decay(16, 31),
    },
)

EVERY_OPERATOR = Graph(
    """
    input image shape=4,5,4 scale=6 bits=9
    input ids shape=3 scale=0 bits=3 integer=1
    weight kernel shape=6,2,3,2 scale=6 bits=7
    weight bias shape=6 scale=12 bits=18
    weight rows shape=4,6 scale=6 bits=18
    weight mixer shape=6,5 scale=34 bits=36
    weight dense shape=2,5 scale=4 bits=6
    constant order shape=4 scale=0
    constant decay shape=8 scale=5
    constant keep shape=5 scale=0
    constant three shape= scale=0
    conv c image kernel bias strides=2,1 pads=1,0,1,1 dilations=1,2 groups=2
    relu a c scale=5 bits=12
    max pooled a axis=2
    reshape flat pooled shape=2,9
    slice part flat starts=1,7 steps=-1,-3 shape=2,3
    pad framed part pads=0,1,1,2 value=-7
    lookup found rows ids
    sub difference framed found
    minimum least difference framed
    maximum most difference found
    concat both least most axis=0
    transpose turned both axes=1,0
    take picked turned order axis=0
    matmul mixed picked mixer
    mul squared mixed mixed
    rescale small squared scale=10 bits=40
    sqrt root small scale=8
    add positive root three
    rescale coarse mixed scale=6 bits=24
    div ratio coarse positive scale=9 bits=20
    exponentials e ratio decay keep axis=1 shift=4 bits=17
    sum total e axes=0
    expand repeated total shape=2,4,5
    less under e repeated
    linear z under dense
    argmax best ratio axis=0
    output z z
    output e e
    output best best integer=1
    """,
    {"order": [5, 0, 0, 3], "decay": decay(8, 30), "keep": [1, 0, 1, 1, 0], "three": 3},
)

EVERY_GRADIENT = Graph(
    """
    input x shape=2,5,4 scale=10 bits=11
    weight k1 shape=4,2,2,2 scale=24 bits=25 trainable=1
    weight k2 shape=6,2,3,2 scale=24 bits=25 trainable=1
    weight b2 shape=6 scale=24 bits=25 trainable=1
    weight k3 shape=3,6,1 scale=24 bits=25 trainable=1
    weight frozen shape=4 scale=6 bits=7
    weight w shape=3,12 scale=24 bits=25 trainable=1
    weight b shape=3 scale=20 bits=21 trainable=1
    conv c1 x k1 strides=1,1 pads=0,1,1,0 dilations=1,1
    relu a1 c1 scale=10 bits=16
    conv c2 a1 k2 b2 strides=2,1 pads=1,0,1,1 dilations=1,2 groups=2
    rescale r2 c2 scale=10 bits=16
    slice even r2 starts=0,0,0 steps=1,2,1 shape=6,2,3
    slice odd r2 starts=0,2,2 steps=1,-1,-1 shape=6,2,3
    maximum most even odd
    minimum least even odd
    sum mean least axes=1
    sub range most mean
    transpose turned range axes=0,2,1
    reshape line turned shape=6,6
    conv c3 line k3 strides=2 pads=0,0 dilations=1
    rescale r3 c3 scale=10 bits=16
    pad framed r3 pads=0,1,0,0 value=5
    mul gated framed frozen
    add skipped gated framed
    rescale r4 skipped scale=10 bits=16
    reshape flat r4 shape=12
    linear z flat w b
    output y z
    """
)

SIZE_ONE = Graph(
    """
    input key shape= scale=0 bits=2 integer=1
    input x shape=1,1,1 scale=3 bits=5
    weight rows shape=2,3 scale=3 bits=5
    weight row shape=1,3 scale=3 bits=5
    weight kernel shape=1,1,1,1 scale=3 bits=5
    constant flat shape=2,3 scale=0
    constant first shape=2 scale=0
    constant decay shape=2 scale=5
    lookup found rows key
    lookup same flat key
    sub nought key key
    lookup only row nought
    conv c x kernel strides=1,2 pads=1,0,0,0 dilations=1,1
    take twice c first axis=2
    max top twice axis=0
    exponentials e top decay axis=0 shift=0 bits=1
    mul product found same
    add total product only
    linear dot total row
    concat joined dot dot axis=0
    add y e joined
    output y y
    """,
    {"flat": np.full((2, 3), 7), "first": [0, 0], "decay": decay(2, 31)},
)

ADAPTED = Graph(
    """
    input x shape=4 scale=5 bits=6
    weight w1 shape=3,4 scale=8 bits=10
    weight w2 shape=2,3 scale=8 bits=10 trainable=2
    linear z1 x w1
    relu a1 z1 scale=5 bits=8
    linear z2 a1 w2
    output y z2 gradient_scale=12 gradient_bits=20
    """,
    version=2,
)

# The operators that the plain rule cannot train through, and both kinds of norm.
FURTHER_GRADIENTS = Graph(
    """
    input x shape=2,3 scale=6 bits=8
    input ids shape=2 scale=0 bits=3 integer=1
    weight rows shape=4,3 scale=8 bits=10 trainable=1
    weight shifts shape=4 scale=8 bits=10 trainable=1 gradient=14,30
    weight mixer shape=3,3 scale=8 bits=10 trainable=1
    constant order shape=4 scale=0
    constant tanh shape=64 scale=6
    constant slopes shape=64 scale=6
    constant decay shape=8 scale=5
    constant keep shape=4 scale=0
    constant epsilon shape= scale=8
    constant gain shape= scale=1
    constant three shape= scale=0
    lookup found rows ids
    add h x found gradient=16,30
    matmul mixed h mixer
    rescale m mixed scale=8 bits=14 gradient=16,30
    rescale copy m scale=6 bits=12
    mul q copy copy
    sum t q axes=1
    add u t epsilon
    sqrt l u scale=8
    div v gain l scale=10 bits=20
    mul p m v
    rescale n p scale=6 bits=10 gradient=16,30,8,18
    sum total n axes=1
    div mean total three scale=8 bits=14
    sub centred n mean
    rescale coarse mean scale=6 bits=12
    rescale rough n scale=5 bits=10
    sub like rough coarse
    mul q2 like like
    sum t2 q2 axes=1
    add u2 t2 epsilon
    sqrt l2 u2 scale=8
    div v2 gain l2 scale=10 bits=20
    mul p2 centred v2
    rescale n2 p2 scale=3 bits=6 gradient=16,30,8,18
    lookup a tanh n2 slopes first=-32 gradient=16,30
    take picked a order axis=1
    exponentials e picked decay keep axis=1 shift=4 bits=6 gradient=16,30
    sum z e axes=1
    div soft e z scale=8 bits=10 gradient=16,30,16,20
    add positive soft three
    sqrt root positive scale=8 gradient=16,30,10,12
    max top root axis=0 gradient=16,30
    lookup shift shifts ids
    reshape column shift shape=2,1
    expand wide column shape=2,4
    less under wide soft
    mul gated wide under
    concat both top gated axis=0
    transpose turned both axes=1,0
    matmul gram both turned
    sum scores gram axes=0
    output y scores gradient_scale=12
    """,
    {
        "order": [2, 0, 0, 1],
        "tanh": np.rint(64 * np.tanh(np.arange(-32, 32) / 8)).astype(np.int64),
        "slopes": np.rint(64 / np.cosh(np.arange(-32, 32) / 8) ** 2).astype(np.int64),
        "decay": decay(8, 32),
        "keep": [1, 0, 1, 1],
        "epsilon": 64,
        "gain": 3,
        "three": 3,
    },
    version=2,
)

ORDINALS = Graph(
    """
    float32 x shape=3
    weight threshold shape=3 scale=0 bits=32
    less y x threshold
    output y y integer=1
    """,
    version=2,
)
