"""Ways to spoil the files of a proof. Each function gives edits of one open file, by name."""

import re
from functools import partial
from itertools import accumulate, pairwise

import h5py
import numpy as np


def objects(file):
    """Everything that a verifier reads."""
    found = {"/": file}
    file.visititems(found.__setitem__)
    return {name: item for name, item in found.items() if name.split("/")[0] != "run"}


def replace(file, name, change):
    values = change(file[name][...])
    del file[name]
    file[name] = values


def changed_at(index, change):
    def apply(values):
        values.flat[index] = change(values.flat[index])
        return values

    return apply


def flip(index, rng):
    bit = 1 << rng.randrange(8)
    return changed_at(index, lambda byte: byte ^ bit)


def of_proof_bytes(name, parts, rng):
    """A bit in each kind of message, a word that is not canonical, and a wrong length."""
    kinds = {}
    for kind, places in parts:
        kinds.setdefault(kind, []).append(places)
    changes = {kind: flip(rng.choice(rng.choice(found)), rng) for kind, found in kinds.items()}
    word = rng.choice(kinds["lookup round"]).start
    changes["not canonical"] = changed_at(slice(word, word + 8), lambda _: 255)
    changes["a byte more"] = lambda proof: np.append(proof, np.uint8(0))
    changes["a byte less"] = lambda proof: proof[:-1]
    changes["empty"] = lambda proof: proof[:0]
    return {kind: partial(replace, name=name, change=change) for kind, change in changes.items()}


def of_forks(parts):
    """The table of lengths, and the forks that it describes."""
    table = dict(parts)["fork lengths"]

    def edit(file, change):
        proof = file["proof"][...].tobytes()
        lengths = np.frombuffer(proof[table.start : table.stop], "<u8").tolist()
        ends = list(accumulate(lengths, initial=table.stop))
        a, b, *others = (proof[start:end] for start, end in pairwise(ends))
        lengths[:2], forks = change(a, b)
        pieces = [np.array(lengths, "<u8").tobytes(), forks, *others, proof[ends[-1] :]]
        changed = np.frombuffer(proof[: table.start] + b"".join(pieces), np.uint8)
        replace(file, "proof", lambda _: changed)

    changes = {
        "a byte moves back": lambda a, b: ([len(a) + 1, len(b) - 1], a + b),
        "a byte moves on": lambda a, b: ([len(a) - 1, len(b) + 1], a + b),
        "lengths that wrap": lambda a, b: ([2**64 - 1, len(a + b) + 1], a + b),
        "padded": lambda a, b: ([len(a), len(b) + 1], a + b + b"\0"),
        "empty": lambda a, _: ([len(a), 0], a),
        "swapped": lambda a, b: ([len(b), len(a)], b + a),
        "repeated": lambda a, _: ([len(a), len(a)], a + a),
    }
    return {kind: partial(edit, change=change) for kind, change in changes.items()}


def array_changes(name, values, rng):
    index = rng.randrange(values.size)
    if not name.startswith(("constants/", "inputs/", "outputs/")):
        return {"a bit": flip(index, rng), "shorter": lambda array: array[:-2]}
    unit = np.zeros(values.shape, np.int64)
    unit.flat[index] = 1
    changes = {
        "one more": lambda array: array + unit,
        "one less": lambda array: array - unit,
        "huge": lambda array: array + unit * 2**62,
        "longer": lambda array: np.vstack([array, array]),
    }
    if values.dtype.kind == "f":
        changes["off the grid"] = changed_at(index, lambda x: np.nextafter(x, np.inf))
        changes["not a number"] = changed_at(index, lambda _: np.nan)
    return changes


def of_datasets(file, rng):
    """Outputs, inputs, roots, ids, tables and range proofs."""
    edits = {}
    for name, item in objects(file).items():
        if isinstance(item, h5py.Dataset):
            for kind, change in array_changes(name, item[...], rng).items():
                edits[f"{name}: {kind}"] = partial(replace, name=name, change=change)
        if name != "/":
            edits[f"{name}: removed"] = partial(h5py.Group.__delitem__, name=name)
    return edits


def set_attribute(file, holder, name, value):
    del file[holder].attrs[name]
    if value is not None:
        file[holder].attrs[name] = value


def of_attributes(file):
    words = {"inference": "training", "training": "inference", "cross-entropy": "mse"}
    edits = {}
    for holder, item in objects(file).items():
        for name in sorted(set(item.attrs) - {"seeded"}):
            old = item.attrs[name]
            if isinstance(old, str):
                values = [words.get(old, "other")]
            elif isinstance(old, float):
                values = [np.nextafter(old, 1), -old, np.nan]
            else:
                values = [old + 1, old - 1, 2**40]
            if name == "format_version" and old == 1:
                values[0] = 3  # version 2 can hold all that version 1 can
            for value in (*values, None):
                edit = partial(set_attribute, holder=holder, name=name, value=value)
                edits[f"{holder}@{name}: {value}"] = edit
    return edits


def of_graph(file, rng):
    """Edits that mostly leave a graph that can be read."""
    text = bytes(file["graph"][...]).decode()
    texts = {}
    for pattern, change in [
        (r"(?<=bits=)\d+", lambda old: int(old) + 1),
        (r"(?<=scale=)\d+", lambda old: int(old) - 1),
        (r"(?<=trainable=)\d", lambda old: 1 - int(old)),
        (r"(?<=update_shift=)\d+", lambda old: int(old) - 1),
        (r"(?<=\n)(relu|rescale)", {"relu": "rescale", "rescale": "relu"}.get),
        (r"(?<=\noutput )\w+", lambda old: old + "2"),
        (r"\n\Z", lambda _: "\noutput extra :1\n"),
        (r"(?<=vocabulary=)\d+", lambda old: int(old) - 1),
        (r"(?<=max=)\d+", lambda old: int(old) + 1),
        (r"(?<= shift=)\d+", lambda old: int(old) + 1),
    ]:
        if matches := list(re.finditer(pattern, text)):
            match = rng.choice(matches)
            texts[pattern] = f"{text[: match.start()]}{change(match[0])}{text[match.end() :]}"
    arrays = {name: np.frombuffer(new.encode(), np.uint8) for name, new in texts.items()}
    return {
        f"graph: {name}": partial(replace, name="graph", change=lambda _, new=new: new)
        for name, new in arrays.items()
    }


def of_storage(file, original):
    """The right values, but fetched from the untouched file; or a vast dataset with none."""

    def link(file, name):
        del file[name]
        file[name] = h5py.ExternalLink(original, name)

    def virtual(file, name):
        layout = h5py.VirtualLayout(file[name].shape, file[name].dtype)
        layout[...] = h5py.VirtualSource(original, name, file[name].shape)
        del file[name]
        file.create_virtual_dataset(name, layout)

    def hollow(file, name):
        del file[name]
        file.create_dataset(name, (2**30,), np.uint8, chunks=(16,))

    name = next(name for name in ("proof", "graph", "data/root") if name in file)
    return {
        f"{name}: {edit.__name__}": partial(edit, name=name) for edit in (link, virtual, hollow)
    }
