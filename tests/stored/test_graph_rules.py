"""Both verifiers draw the line between graphs and faulty text in the same place."""

import h5py
import numpy as np
import pytest
from both import UNUSABLE, both_refuse, copy_case
from corruptions import replace

START = "input x shape=2,3 scale=2 bits=8\nweight w shape=2,3 scale=2 bits=8\n"
START += "constant c shape=2 scale=0\nweight k shape=1,2,2 scale=0 bits=33\n"
CONSTANTS = {"c": [1, 0], "big": [2**29 - 1, 1, 0], "low": [1, -1]}

# Each row has lines at a limit, and lines just past it.
LIMITS = """
sum y x axes=1,0                                | sum y x axes=0,0
sum y x axes=                                   | sum y x axes=2
slice y x starts=1,2 steps=-1,-2 shape=2,2      | slice y x starts=1,1 steps=-1,-2 shape=2,2
slice y x starts=0,0 steps=2147483647,1 shape=1,3 | slice y x starts=0,0 steps=0,1 shape=1,3
pad y x pads=0,0,0,1                            | pad y x pads=0,0,0,-1
rescale y x bits=1 scale=+2                     | rescale y x scale=2 bits=0
rescale y x scale=2 bits=60                     | rescale y x scale=2 bits=61
rescale y x scale=-256 bits=4                   | rescale y x scale=-257 bits=4
rescale y x scale=2 bits=4                      | rescale y x scale=2 bits=4 bits=4
rescale y x scale=2 bits=04                     | rescale y scale=2 bits=4 x
relu y x scale=2 bits=4                         | relu y x scale=3 bits=4
sqrt y x scale=1                                | sqrt y x scale=0
exponentials y x c axis=1 shift=60 bits=1       | exponentials y x c axis=1 shift=61 bits=1
exponentials y x c x axis=0 shift=0 bits=4      | exponentials y x c c axis=0 shift=0 bits=4
linear y x w c                                  | linear y x w x
conv y x k strides=9 pads=0,0 dilations=2       | conv y x k strides=1 pads=0,0 dilations=3
lookup y c x first=1152921504606846976          | lookup y c x first=4611686018427387904
lookup y w x                                    | add t c c; lookup y t x
take y x c axis=0                               | take y x w axis=0
concat y x w axis=1                             | concat y x c axis=0
expand y c shape=3,2                            | expand y c shape=1
reshape y x shape=1,1,1,1,1,6                   | reshape y x shape=1,1,1,1,1,1,6
input y shape= scale=0 bits=48 integer=1        | input y shape= scale=1 bits=48 integer=1
weight y shape=1 scale=0 bits=48                | weight y shape=1 scale=0 bits=49
output y x gradient_scale=46; add y x x         | output y x gradient_scale=47; add y x x
output y x gradient_bits=2; add y x x           | output y x gradient_bits=49; add y x x
output y x update_shift=0; add y x x            | output y x update_shift=33; add y x x
output o x; output p x; add y x x               | output o x; output %6f x; add y x x
add %2F x x; add y %2F x                        | output %2F x; add y x x
output %ff x; add y x x                         | output %0a x; add y x x
add %2f x x; add y %2f x                        | add %2F x x; add y %2f x
add %78 x x; add y x x                          | input %78 shape= scale=0 bits=2; add y x x
add :9 x x; add y :9 x                          | output :9 x; add y x x
add %7e x x; add y x x                          | add %7f x x; add y x x
add . x x; add y . .                            | output . x; add y x x
"""

TOKEN_START = "weight q shape=4,3 scale=2 bits=8\nweight k shape=2,3 scale=2 bits=8\n"
TOKEN_START += "weight v shape=2,5 scale=2 bits=8\nconstant c shape=2 scale=0\n"
TOKEN_START += "constant big shape=3 scale=0\nconstant low shape=2 scale=0\n"

SHORTHAND = {
    "T": "tokens t vocabulary=5 max=2",
    "A": "c shift=0 bits=2",
    "B": "big shift=0 bits=2",
    "W": "weight h scale=0 bits=2",
}
TOKEN_LIMITS = """
tokens y vocabulary=2 max=1                     | tokens y vocabulary=1 max=1
tokens y vocabulary=67108864 max=1              | tokens y vocabulary=67108865 max=1
tokens y vocabulary=2 max=131072                | tokens y vocabulary=2 max=131073
tokens y max=1 vocabulary=2                     | tokens y max=0 vocabulary=2
T; add y t t                                    | T; tokens y vocabulary=2 max=2
T; add y t q                                    | T; input y shape=1 scale=0 bits=2
weight y shape=1 scale=0 bits=2; T              | input y shape=1 scale=0 bits=2; T
tokens %2e. vocabulary=2 max=1; add y q q       | tokens %2e vocabulary=2 max=1; add y q q
T; place y k                                    | T; place y q
T; place y c                                    | place y c; T
T; place y v                                    | T; add s v v; place y s
T; attention y q k v A                          | attention y q k v A; T
T; attention y k k v A                          | T; attention y k q q A
T; attention y q q q A                          | T; attention y q k q A
T; attention y v v k A                          | T; attention y q v v A
T; attention y q k k A                          | T; attention y q k c A
T; attention y q k v c shift=60 bits=2          | T; attention y q k v c shift=61 bits=2
T; attention y q k v c shift=0 bits=22          | T; attention y q k v c shift=0 bits=23
T; attention y q k v c shift=0 bits=2           | T; attention y q k v c shift=0 bits=1
T; attention y q k v c bits=3 shift=0           | T; attention y q k v low shift=0 bits=3
T; add s c c; attention y q k v A               | T; add s c c; attention y q k v s shift=0 bits=2
T; attention y q k v B                          | tokens t vocabulary=5 max=4; attention y q k v B
T; add y q q gradient=-256,2                    | T; add y q q gradient=-257,2
T; add y q q gradient=0,48,256,2                | T; add y q q gradient=0,48,256,1
T; rescale y q gradient=0,2 scale=0 bits=2      | T; add y q q gradient=0,2,0
T; weight y shape= scale=0 bits=2 gradient=0,2  | T; add y q q gradient=
T; weight y shape= scale=0 bits=2 trainable=2   | T; weight y shape= scale=0 bits=2 trainable=3
T; lookup y c t low                             | T; lookup y c t big
T; W shape=2; lookup y h t c                    | T; W shape=2; lookup y c t h
T; lookup y k t                                 | T; lookup y k t c
float32 y shape=2                               | float32 y shape=2 bits=32
T; W shape=65535,1; attention y h h h A         | T; W shape=65536,1; attention y h h h A
"""


def for_each(rows):
    return pytest.mark.parametrize(
        "row", [" ".join(row.split()) for row in rows.strip().splitlines()]
    )


@pytest.mark.parametrize(
    "line",
    [
        "float32 y shape=2",
        "weight y shape=1 scale=0 bits=2 trainable=2",
        "add y :0 :0 gradient=0,2",
        "lookup y :1 :0 :1 first=0",
    ],
)
def test_what_came_with_format_2_needs_a_file_of_version_2(tessera, line):
    words = copy_case("no-hiding", tessera)
    name = "y" if line.startswith("float32") else ":2"
    text = "input x shape=2 scale=0 bits=2 integer=0\nconstant :1 shape=2 scale=0\n"
    text += f"{line.replace(' y ', f' {name} ')}\noutput z {name} integer=0 "
    text += "gradient_scale=16 gradient_bits=32 update_shift=32\n"
    with h5py.File(tessera.directory / "open.pub.h5", "r+") as file:
        file.pop("constants", None)
        file["constants/:1"] = [1, 0]
        replace(file, "graph", lambda _: np.frombuffer(text.replace(":0", "x").encode(), np.uint8))
    assert "needs version 2" in both_refuse(tessera, words, UNUSABLE)


def check_limit(tessera, start, row, version):
    """Only a valid graph gets as far as being compared with its canonical text."""
    words = copy_case("no-hiding", tessera)
    with h5py.File(tessera.directory / "open.pub.h5", "r+") as file:
        file.attrs["format_version"] = version
        file.update({f"constants/{name}": values for name, values in CONSTANTS.items()})
    for lines, is_valid in zip(row.split("|"), (True, False), strict=True):
        text = start + lines.replace(";", "\n") + "\noutput out y\n"
        with h5py.File(tessera.directory / "open.pub.h5", "r+") as file:
            replace(file, "graph", lambda _, text=text: np.frombuffer(text.encode(), np.uint8))
        reasons = both_refuse(tessera, words), tessera("verify", *words, status=UNUSABLE).stderr
        assert ["canonical" in reason for reason in reasons] == [is_valid] * 2, reasons


@for_each(LIMITS)
def test_limit(tessera, row):
    check_limit(tessera, START, row, 1)


@for_each(TOKEN_LIMITS)
def test_limit_of_a_graph_with_tokens(tessera, row):
    for short, words in SHORTHAND.items():
        row = row.replace(short, words)
    check_limit(tessera, TOKEN_START, row, 2)
