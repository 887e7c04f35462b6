"""The cases of the solver test. Every operator, gradient and loss must be in one."""

from solver_case import Case, extremes


def source(name, shape, bits=4, scale=0):
    return f"input {name} shape={shape} scale={scale} bits={bits}"


def unary(node, shape="8", bits=4, scale=0, **options):
    """`node` makes y from the input x."""
    return Case(f"{source('x', shape, bits, scale)}; {node}; output out y", **options)


def binary(node, shapes=("8,1", "1,8"), bits=(4, 4), scales=(0, 0), **options):
    """`node` makes y from the inputs a and b. The default shapes pair every a with every b."""
    a, b = map(source, "ab", shapes, bits, scales)
    return Case(f"{a}; {b}; {node}; output out y", **options)


def training(graph, values=None, **options):
    """`graph` makes y from the input x. Its weights have room to move, unless `values` say."""
    settings = {"samples": 2, "batch": 2, "steps": 1, "rate": 0.15, "loss": "mse"} | options
    output = "output out y gradient_scale=2 gradient_bits=12 update_shift=2"
    values = {"w": extremes(4), "c": extremes(4), "labels": extremes(4)} | (values or {})
    return Case(f"{graph}; {output}", values, claim="training", **settings)


def gradient(node, **options):
    """`node` makes y from z, which is a trained layer's result of shape 2,2."""
    layer = "weight w shape=2,1 scale=2 bits=12 trainable=1; linear z x w"
    return training(f"{source('x', '2,1', 3, 2)}; {layer}; {node}", samples=1, batch=1, **options)


def tokens(graph, values=None, **options):
    """`graph` makes y from the token t, which is one of three."""
    values = {"t": range(3), "tokens": range(3)} | (values or {})
    return Case(f"tokens t vocabulary=3 max=20; {graph}; output out y", values, **options)


def attention(heads, groups, channels, rows=4, shift=2, **options):
    """Each place has its own queries, keys and values."""
    shapes = {"q": f"{heads},1", "k": f"{groups},1", "v": f"{groups},{channels}"}
    operands = "".join(
        f"weight {name}s shape=20,{shape} scale=0 bits=3; place {name} {name}s;"
        for name, shape in shapes.items()
    )
    node = f"attention y q k v table shift={shift} bits={5 - shift}"
    table = {"table": DECAY["table"][:rows]}
    return tokens(f"constant table shape={rows} scale=4; {operands} {node}", table, **options)


DECAY = {"table": [12, 7, 3, 0]}
TABLE = "constant table shape=4 scale=4"
SWAPPED = "transpose t z axes=1,0"
WEIGHTS = "weight w shape=3 scale=0 bits=20; weight k shape=2,2,3 scale=0 bits=4"

# Why some relations follow from the others. Released lowerings keep them all the same.
COPIED = "The digit equals one of the old model's, whose range proof checks it."
TWICE = "The digit is committed twice, and the two are equal. Either range check does."
HIGH = "Twice the digit is a bit, and it is an integer because the rest of its equation is."
ROOT = "Twice the root is the sum of two checked digits, which its square shows to be even."
TOP = "The maximum is shown to equal an element, which fits this width."
COUNT = "With one row in the table, a count of zero leaves no sum to borrow from."

CASES = {
    # Where values enter and leave.
    "weight ranges": unary(f"{WEIGHTS}; add y w k", "1", claim="range"),
    "renewal": unary(
        f"{WEIGHTS}; add y w k", "1", claim="renewal", redundant={"weight k: range 1": COPIED}
    ),
    "private input": unary("add y x x", "2", bits=20, private=1, samples=3, batch=2),
    "wide output": binary("mul y a b", ("4,1", "1,4"), (30, 30)),
    "generated tokens": Case(
        f"{source('x', '4', 2)} integer=1; weight w shape=4,3 scale=0 bits=3;"
        "lookup y w x first=-2; output out y",
        prompt=2,
        generated=2,
        redundant={"output tokens: range 1": TOP},
    ),
    # Exact arithmetic.
    "add": binary("add y a b", scales=(0, 2)),
    "sub": binary("sub y a b", scales=(2, 0)),
    "mul": binary("mul y a b"),
    "sum": unary("sum y x axes=0,2", "2,2,3"),
    "matmul": binary("matmul y a b", ("2,2,3", "3,2")),
    "linear": unary(
        "weight w shape=2,3 scale=0 bits=20; weight c shape=2 scale=0 bits=4; linear y x w c",
        "3",
        samples=3,
        batch=2,
    ),
    "linear, split matrix": unary("weight w shape=64,65 scale=0 bits=20; linear y x w", "65"),
    "conv": unary(
        "weight w shape=4,1,2,2 scale=0 bits=4; weight c shape=4 scale=0 bits=4;"
        "conv y x w c strides=2,1 pads=1,0,0,1 dilations=1,2 groups=2",
        "2,3,3",
    ),
    "product past the field": binary(
        "mul p a b; rescale y p scale=0 bits=40", ("3,1", "1,3"), (48, 48), (30, 30)
    ),
    "narrow result of a wide product": binary(
        "mul p a b; rescale y p scale=0 bits=8",
        ("9,1", "1,3"),
        (48, 48),
        values={
            "a": [0] + [2**n for n in (7, 8, 23, 24, 39, 40, 41, 42)],
            "b": [1, 2**32, 2**46, 0],
        },
        # The last product is 74 more than 256 times the prime, so a carry that wraps hides it.
        also=[
            {"a": [-128, -1, 127], "b": [1, 0]},
            {"a": [-1], "b": [-1]},
            {"a": [67370625], "b": [70095334305866]},
        ],
        redundant={f"node y: range {n}": HIGH for n in (5, 9, 13)}
        | {f"node y: range {n}": TWICE for n in (1, 22)},
    ),
    # Rounding and comparing.
    "rescale": unary("rescale y x scale=0 bits=3", "36", 6, 2, values={"x": range(-20, 16)}),
    "rescale, wide": unary("rescale y x scale=0 bits=24", bits=40, scale=18),
    "rescale, finer": unary("rescale y x scale=1 bits=4", values={"x": range(-5, 5)}),
    "relu": unary("relu y x scale=0 bits=3", "40", 6, 2, values={"x": range(-20, 20)}),
    "relu, wide": unary("relu y x scale=0 bits=22", bits=40, scale=18),
    "relu, unrounded": unary("relu y x scale=0 bits=4"),
    "div": binary("div y a b scale=1 bits=4", values={"b": [1, 2, 3, 4, 7, 6, 0, -1]}),
    "div, wide": binary(
        "div y a b scale=0 bits=24", ("8,1", "1,3"), (24, 20), values={"b": [1, 2, 2**19 - 1]}
    ),
    "sqrt": unary(
        "sqrt y x scale=0", "9", values={"x": range(-1, 8)}, redundant={"node y: range 1": ROOT}
    ),
    "sqrt, wide": unary(
        "sqrt y x scale=0", "4", 36, values={"x": [0, 2**34 - 1, 2**34, 2**35 - 1]}
    ),
    "less": binary("less y a b"),
    "float32": Case(
        "float32 x shape=8; constant k shape=1 scale=0; less y k x; output out y", {"k": [0]}
    ),
    "maximum": binary("maximum y a b"),
    "minimum": binary("minimum y a b", scales=(1, 0)),
    "max": unary("max y x axis=1", "4,3", redundant={"node y: range 1": TOP}),
    "max, wide": unary("max y x axis=0", "3,2", 20),
    "argmax": unary("argmax y x axis=0", "4,3", redundant={"node y: range 1": TOP}),
    # Tables.
    "lookup": unary(f"{TABLE}; lookup y table x first=-2", "6", values=DECAY | {"x": range(-3, 3)}),
    "embedding": unary("weight w shape=4,2 scale=0 bits=20; lookup y w x first=-2", "4", 2),
    "exponentials": unary(
        f"{TABLE}; exponentials y x table axis=1 shift=1 bits=3", "3,3", 5, values=DECAY
    ),
    "exponentials, masked": binary(
        f"{TABLE}; exponentials y a table b axis=1 shift=2 bits=2",
        ("3,3", "3,3"),
        (4, 3),
        values=DECAY | {"b": [1, 0, 1, 1, 1, 2, 1, -1, 1]},
        redundant={"node y: range 4": "The lookup checks the same digit at the same width."},
        redundant_2={},
    ),
    "lookup of a digit": unary(
        f"{TABLE}; rescale r x scale=0 bits=3; lookup y table r first=-2",
        "6",
        values=DECAY | {"x": range(-3, 3)},
        redundant={"node r: range 1": "The table's rows lie within the digit's range."},
        redundant_2={},
    ),
    "lookup past a digit's range": unary(
        f"{TABLE}; less r x x; lookup y table r first=-1", "2", values=DECAY
    ),
    # Graphs with tokens.
    "public tokens": tokens("weight w shape=3,2 scale=0 bits=4; lookup y w t", prompt=3, samples=2),
    "private tokens": tokens(
        "add y t t", {"t": [0, 2, 1, 3, -1]}, also=[{"t": [-1]}, {"t": [3]}], prompt=3, private=1
    ),
    "place": tokens("weight w shape=20,2 scale=0 bits=20; place y w", prompt=18, segment_cells=1),
    "next tokens": tokens(
        "weight w shape=3,3 scale=0 bits=3; lookup y w t",
        prompt=2,
        generated=2,
        redundant={"output out: range 1": TOP},
    ),
    "attention": attention(2, 1, 2, prompt=3),
    "attention in groups": attention(4, 2, 1, prompt=2),
    # With 17 keys to a query, the solver can afford only the plainest table.
    "attention over two sheets": attention(
        1,
        1,
        1,
        rows=1,
        shift=0,
        prompt=17,
        segment_cells=1,
        redundant={f"node y: range {n}": TOP for n in (1, 5)}
        | {f"node y: range {n}": COUNT for n in (2, 6)},
    ),
    # Moving elements.
    "reshape": unary("reshape y x shape=3,2", "2,3"),
    "reshape, wide": unary("reshape y x shape=6", "2,3", 40),
    "transpose": unary("transpose y x axes=2,0,1", "2,3,2"),
    "expand": unary("expand y x shape=2,3,2", "3,1"),
    "slice": unary("slice y x starts=1,4 steps=1,-2 shape=2,3", "3,5"),
    "pad": unary("pad y x pads=1,0,0,2 value=-3", "2,3"),
    "take": unary("constant i shape=3 scale=0; take y x i axis=1", "2,3", values={"i": [2, 0, 2]}),
    "concat": binary("concat y a b axis=1", ("2,3", "2,2"), scales=(0, 1)),
    # Training. Each case has the loss and the update too.
    "gradient of linear": gradient(
        "weight v shape=2,2 scale=2 bits=4; weight c shape=2 scale=2 bits=4 trainable=1;"
        "linear y z v c",
        values={"labels": extremes(8)},
        redundant={"updated weight v: range 1": COPIED},
    ),
    # A kernel's new digits are cut in one layout and copied to another.
    "gradient of conv": training(
        f"{source('x', '2,3', 3, 2)}; weight w shape=2,2,1 scale=2 bits=12 trainable=1;"
        "conv z x w strides=1 pads=0,0 dilations=1;"
        "weight c shape=4,1,2 scale=2 bits=12 trainable=1;"
        "conv y z c strides=2 pads=1,0 dilations=1 groups=2",
        redundant={f"updated weight {name}: range {n}": TWICE for name in "wc" for n in (2, 3)},
        redundant_2={f"updated weight {name}: range {n}": TWICE for name in "wc" for n in (1, 3)},
        samples=1,
        batch=1,
    ),
    "gradient of add": gradient(f"{SWAPPED}; add y z t"),
    "gradient of sub": gradient(f"{SWAPPED}; sub y z t"),
    "gradient of mul": gradient(f"{SWAPPED}; mul y z t", rate=0.15 / 16),
    "gradient of sum": gradient("sum y z axes=0"),
    "gradient of rescale": gradient("rescale y z scale=3 bits=8"),
    "gradient of relu": gradient("relu y z scale=3 bits=8"),
    "gradient of maximum": gradient(f"{SWAPPED}; maximum y z t"),
    "gradient of minimum": gradient(f"{SWAPPED}; minimum y z t"),
    "gradient of reshape": gradient("reshape f z shape=4; reshape y f shape=2,2"),
    "gradient of slice": gradient(
        "pad p z pads=0,1,0,0; slice y p starts=0,2 steps=1,-2 shape=2,2"
    ),
    # The first format takes any targets, and the second only a distribution.
    "cross-entropy": training(
        f"{source('x', '1', 3, 1)}; weight w shape=3,1 scale=1 bits=12 trainable=1; linear y x w",
        {"labels": [1, 0, 2, 4, 0, 0]},
        also=[{"labels": t} for t in ([5, -1, 0], [7, 1, 0], [8, -2, -2], [0, 0, 0], [3, 3, 1])],
        loss="cross-entropy",
    ),
    "two steps of SGD": training(
        f"{source('x', '2', 3, 2)}; weight w shape=2,2 scale=2 bits=4 trainable=1;"
        "weight c shape=2 scale=2 bits=20 trainable=1; linear y x w c",
        samples=3,
        steps=2,
    ),
}
