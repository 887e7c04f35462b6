"""The parameter sets that networks are made for, as `tessera keygen --list` shows them."""

from typing import NamedTuple

import numpy as np


class Params(NamedTuple):
    """Noise is a standard deviation, in turns."""

    name: str
    polynomial_size: int
    switching_noise: float  # added to a sum before it picks a table's entry
    output_noise: float  # of a bootstrap's result


# From the fastest, which is the default, to the least noisy.
SETS = [
    Params("4bit-group4", 2048, 1.1063e-3, 7.161e-5),
    Params("4bit-group3", 2048, 1.1906e-3, 6.608e-7),
    Params("6bit-group4", 8192, 2.9338e-4, 2.888e-6),
]

# A fresh ciphertext has no more than this in any of them.
INPUT_NOISE = 2.0**-47 / np.sqrt(3)
