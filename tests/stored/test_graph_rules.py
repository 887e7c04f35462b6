"""Both verifiers draw the line between graphs and faulty text in the same place."""

import h5py
import numpy as np
import pytest
from both import UNUSABLE, both_refuse, copy_case
from corruptions import replace

START = "input x shape=2,3 scale=2 bits=8\nweight w shape=2,3 scale=2 bits=8\n"
START += "constant c shape=2 scale=0\nweight k shape=1,2,2 scale=0 bits=33\n"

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


@pytest.mark.parametrize("row", LIMITS.strip().splitlines(), ids=lambda row: " ".join(row.split()))
def test_limit(tessera, row):
    """Only a valid graph gets as far as being compared with its canonical text."""
    words = copy_case("no-hiding", tessera.directory)
    with h5py.File(tessera.directory / "open.pub.h5", "r+") as file:
        file["constants/c"] = [1, 0]
    for lines, is_valid in zip(row.split("|"), (True, False), strict=True):
        text = START + lines.replace(";", "\n") + "\noutput out y\n"
        with h5py.File(tessera.directory / "open.pub.h5", "r+") as file:
            replace(file, "graph", lambda _, text=text: np.frombuffer(text.encode(), np.uint8))
        reasons = both_refuse(tessera, words), tessera("verify", *words, status=UNUSABLE).stderr
        assert ["canonical" in reason for reason in reasons] == [is_valid] * 2, reasons
