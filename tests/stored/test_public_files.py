"""A search for planted secrets finds them in the private files, and none in the public ones."""

import re
import socket

import h5py
import numpy as np
import pytest
from graphs import Graph

P = 2**64 - 2**32 + 1
SCALE = 40
PLANTED = Graph(
    f"""
    input x shape=8 scale={SCALE} bits=41
    weight w shape=2,8 scale={SCALE} bits=43 trainable=1
    linear z x w
    rescale y z scale=8 bits=16
    output y y gradient_scale={SCALE} gradient_bits=44
    """
)
PLACE = "quince-orchard-7319"
COMMANDS = """
commit {0}/net.h5 --budget 3
commit --model {0}/net.h5 --data {0}/x.h5 --labels {0}/y.h5 --budget 2 -o {0}/data.pub.h5
prove {0}/net.h5 --input {0}/x.h5 --private-input -o {0}/private.h5
prove {0}/net.h5 --input {0}/x.h5 --labels {0}/y.h5 --data {0}/data.pub.h5 -o {0}/bound.h5
train {0}/net.h5 --input {0}/x.h5 --labels {0}/y.h5 --data {0}/data.pub.h5 --batch 2 --steps 1 \
    --lr 0.01 --new-model {0}/new.h5 -o {0}/steps.h5
commit {0}/new.h5 --renew --budget 1
commit {0}/net.h5 --no-hiding -o {0}/open.pub.h5 --key {0}/open.key.h5
"""
PUBLIC = ["net.pub.h5", "new.pub.h5", "data.pub.h5", "private.h5", "bound.h5", "steps.h5"]


def encodings(numbers):
    """Byte strings of 40 bits or more that would betray fixed-point numbers."""
    for n in numbers:
        if abs(n) >= 2**32:
            for order in "<>":
                yield np.array(n, order + "i8").tobytes()
                yield np.array(n % P, order + "u8").tobytes()
                yield np.array(n / 2**SCALE, order + "f8").tobytes()
            yield str(abs(n)).encode()
    # Commitments hold digits of 16 bits, as words or as elements of the extension.
    for shift in (0, 16):
        for first in range(0, len(numbers), 4):
            digits = [n >> shift & 0xFFFF for n in numbers[first : first + 4]]
            for size in (2, 4, 8, 24):
                yield b"".join(digit.to_bytes(size, "little") for digit in digits)


def planted_numbers(path, name):
    with h5py.File(path) as file:
        values = file[name][...].ravel()
    if values.dtype.kind == "f":
        values = np.rint(values * 2**SCALE)
    return list(encodings([int(value) for value in values]))


def seed_of(path):
    with h5py.File(path) as file:
        seed = bytes(file["seed"][...])
    return [seed[:8], seed[-8:], seed.hex()[:16].encode()]


class Haystack:
    """A file's bytes, with its datasets as read, in case they are compressed, and its strings."""

    def __init__(self, path):
        self.bytes, self.text = path.read_bytes(), ""
        with h5py.File(path) as file:
            self.add("/", file)
            file.visititems(self.add)

    def add(self, name, item):
        values = [name, *item.attrs, *item.attrs.values()]
        if isinstance(item, h5py.Dataset):
            array = np.asarray(item[()])
            self.bytes += array.tobytes()
            values += list(array.ravel()) if array.dtype.kind in "OS" else []
        self.text += "".join(f" {value} " for value in values)

    def holds(self, needle):
        """Short names occur in random bytes by chance, so they count only as words of a string."""
        if len(needle) >= 8:
            return needle in self.bytes
        return re.search(rf"\b{re.escape(needle.decode())}\b", self.text) is not None


@pytest.fixture(scope="module", params=[1, 2], ids="format {}".format)
def place(module_tessera, request):
    place, rng = module_tessera.directory / str(request.param) / PLACE, np.random.default_rng(0)
    place.mkdir(parents=True)
    PLANTED.write(place / "net.h5", rng)
    PLANTED.write_samples(place / "x.h5", 2, rng)
    with h5py.File(place / "y.h5", "w") as file:
        file["y"] = rng.integers(0, 2**SCALE, (2, 2)) / 2**SCALE
    for command in COMMANDS.strip().splitlines():
        module_tessera(*(word.format(place) for word in command.split()), "--format", request.param)
    return place


@pytest.fixture(scope="module")
def search(place):
    secrets = {
        "weights": planted_numbers(place / "net.h5", "weights/w"),
        "new weights": planted_numbers(place / "new.h5", "weights/w"),
        "inputs": planted_numbers(place / "x.h5", "x"),
        "targets": planted_numbers(place / "y.h5", "y"),
        "seed": seed_of(place / "net.key.h5"),
        "new seed": seed_of(place / "new.key.h5"),
        "data seed": seed_of(place / "data.key.h5"),
        "paths": [PLACE.encode(), bytes(place.parents[1]), b"net.h5", b"x.h5"],
        "host": [socket.gethostname().split(".")[0].encode()],
    }

    def find(name):
        haystack = Haystack(place / name)
        return {kind for kind, needles in secrets.items() if any(map(haystack.holds, needles))}

    return find


@pytest.mark.parametrize("name", PUBLIC)
def test_public_files_hold_no_secret(search, name):
    assert search(name) == set()


@pytest.mark.parametrize(
    ("name", "secrets"),
    [
        ("net.h5", {"weights"}),
        ("new.h5", {"new weights"}),
        ("x.h5", {"inputs"}),
        ("y.h5", {"targets"}),
        ("net.key.h5", {"seed", "paths", "host"}),
        ("new.key.h5", {"new seed", "paths", "host"}),
        ("data.key.h5", {"data seed", "paths", "host"}),
    ],
)
def test_private_files_hold_them(search, name, secrets):
    assert search(name) >= secrets
