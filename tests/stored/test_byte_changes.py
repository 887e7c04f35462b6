"""Seeded changes of single bytes in public files, given to the command and to the C API.

TESSERA_BYTE_CHANGES is their count, and TESSERA_WORKERS that of the processes that share them.
"""

import ctypes
import os
import random
import resource
import subprocess
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context

import h5py
import numpy as np
import pytest
from fresh_cases import WORDS, folder_of

COUNT = int(os.environ.get("TESSERA_BYTE_CHANGES", "300"))
WORKERS = int(os.environ.get("TESSERA_WORKERS", len(os.sched_getaffinity(0))))
MOST_SECONDS = 5
# A case, and the file of it that is changed. Every commitment in these models is checked.
TARGETS = [
    ("no-hiding", "no-hiding.h5"),
    ("no-hiding", "open.pub.h5"),
    ("inference", "inference.h5"),
    ("inference", "classifier.pub.h5"),
    ("transformer", "transformer-block.h5"),
    ("transformer", "transformer.pub.h5"),
    ("training", "training.h5"),
    ("training", "trained.pub.h5"),
    ("training", "data.pub.h5"),
    ("generation", "proof.h5"),
    ("generation", "net.pub.h5"),
    ("prompts", "proof.h5"),
    ("prompts", "data.pub.h5"),
    ("mixed", "training.h5"),
    ("mixed", "net.pub.h5"),
]
FIELDS = ("proof", "--model", "--new-model", "--input", "--data", "--expect")

pytestmark = pytest.mark.slow  # and Python cannot load a sanitized library


class Request(ctypes.Structure):
    _fields_ = (("texts", ctypes.c_char_p * len(FIELDS)), ("min_bits", ctypes.c_uint))


def statement(path):
    """All that h5py shows outside /run."""
    found = {}

    def add(name, item):
        values = {key: np.asarray(value) for key, value in item.attrs.items()}
        if isinstance(item, h5py.Dataset):
            values[None] = np.asarray(item[()])
        found[name] = {key: (v.dtype, v.shape, v.tobytes()) for key, v in values.items()}
        for member in item if isinstance(item, h5py.Group) else ():
            if (name, member) != ("", "run"):
                add(f"{name}/{member}", item[member])

    with h5py.File(path) as file:
        add("", file)
    found[""].pop("seeded", None)  # it is not proved
    found[""].pop("format_version")  # version 2 can hold all that version 1 can
    return found


@cache
def original(source):
    """The file's bytes, and the places of those that are not the bytes of a proof."""
    image = source.read_bytes()
    is_other = np.ones(len(image), bool)

    def leave_out(path, item):
        if path.endswith("proof"):
            is_other[item.id.get_offset() :][: item.size] = False

    with h5py.File(source) as file:
        file.visititems(leave_out)
    # Most of the metadata is padding, so the second list keeps to what is near a byte in use.
    in_use = np.convolve(np.frombuffer(image, np.uint8) != 0, np.ones(9), "same") > 0
    return image, np.flatnonzero(is_other), np.flatnonzero(is_other & in_use)


def changed_image(source, seed):
    rng = random.Random(seed)
    image, others, in_use = original(source)
    [places] = rng.choices([range(len(image)), others, in_use], [1, 1, 4])
    place = int(places[rng.randrange(len(places))])
    byte = image[place] ^ rng.choice([1 << rng.randrange(8), rng.randrange(1, 256)])
    return image[:place] + bytes([byte]) + image[place + 1 :]


def by_command(program, words):
    return subprocess.run([program, "verify", *words], capture_output=True, timeout=60).returncode


def by_library(program, words):
    given = dict(zip(["proof", *words[1::2]], words[::2], strict=True))
    texts = tuple(given[field].encode() if field in given else None for field in FIELDS)
    library = ctypes.CDLL(program.with_name("libtessera.so"))
    return library.tessera_verify(ctypes.byref(Request(texts)), None)


def processor_seconds():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def try_change(program, directory, folders, seed):
    """Gives the status, the longest times, and what went wrong. A signal here breaks the pool."""
    case, name = TARGETS[seed % len(TARGETS)]
    folder, path = folders[case], directory / f"{seed}-{name}"
    path.write_bytes(changed_image(folder / name, seed))
    words = [
        word if word.startswith("--") else str(path if word == name else folder / word)
        for word in WORDS[case]
    ]
    statuses, wall, processor = [], 0, 0
    for verify in (by_command, by_library):
        start, used = time.monotonic(), processor_seconds()
        statuses.append(verify(program, words))
        wall = max(wall, time.monotonic() - start)
        processor = max(processor, processor_seconds() - used)
    fault = None
    # The two may differ: HDF5 reads a damaged attribute from past its end, where anything may lie.
    if not set(statuses) <= {0, 1, 2}:
        fault = f"the statuses are {statuses}"
    elif processor > MOST_SECONDS:  # the clock would measure a busy machine's other work
        fault = f"it took {processor:.1f} s"
    elif 0 in statuses:
        try:
            fault = None if statement(path) == statement(folder / name) else "it says other things"
        except (OSError, KeyError, RuntimeError):  # a newer HDF5 refuses more, and so shows nothing
            statuses[0] = "0, which h5py cannot read"
    if not fault:
        path.unlink()
    return statuses[0], wall, processor, fault and f"{path}: {fault}"


def test_no_changed_byte_misleads_kills_or_delays_a_verifier(tessera, capsys):
    folders = {case: folder_of(tessera, case) for case, _ in TARGETS}
    attempt = partial(try_change, tessera.program, tessera.directory, folders)
    with ProcessPoolExecutor(WORKERS, get_context("fork")) as pool:
        results = pool.map(attempt, range(COUNT))
        statuses, walls, processors, faults = zip(*results, strict=True)
    with capsys.disabled():
        print(f"\n{COUNT} changes, by status: {dict(Counter(statuses))}")
        print(f"the longest took {max(walls):.2f} s, and {max(processors):.2f} s of a processor")
    assert not any(faults), "\n".join(filter(None, faults))
    assert {0, 1, 2} <= set(statuses)
