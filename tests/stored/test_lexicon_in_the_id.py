"""Both verifiers hold a proof to the tokenizer, template and stop tokens of its model."""

import random
from functools import partial

import corruptions
import h5py
import numpy as np
from both import REJECTED, UNUSABLE, both_accept, copy_case, refuse_each


def replacing(**arrays):
    def edit(file):
        for name, values in arrays.items():
            corruptions.replace(file, f"text/{name}", lambda _, values=values: values)

    return edit


def octets(text):
    return np.frombuffer(text, np.uint8)


def test_another_lexicon_is_another_model(tessera):
    words = copy_case("lexicon", tessera)
    assert both_accept(tessera, words).graph.stop_tokens == [3, 18]
    with h5py.File(tessera.directory / "net.pub.h5") as file:
        edits = corruptions.of_datasets(file, random.Random(0))
    edits = {name: edit for name, edit in edits.items() if name.startswith("text")}
    refuse_each(tessera, words, "net.pub.h5", edits)

    edits = {
        "a byte moves on": replacing(tokenizer=octets(b"{ "), chat_template=octets(b"}{}")),
        "swapped": replacing(tokenizer=octets(b"{}"), chat_template=octets(b"{ }")),
        "reordered": replacing(stop_tokens=[18, 3]),
        "as many as may be": replacing(stop_tokens=[3] * 64),
    }
    refuse_each(tessera, words, "net.pub.h5", edits, REJECTED)


def test_a_malformed_lexicon_is_unusable(tessera):
    words = copy_case("lexicon", tessera)
    stops = [[3, 19], [-1], [3] * 65, [[3, 18]], np.int32([3, 18]), np.int64([]), [3.0, 18.0]]
    edits = {str(tokens): replacing(stop_tokens=tokens) for tokens in stops}
    edits["empty"] = replacing(tokenizer=octets(b""))
    edits["extra"] = partial(h5py.Group.create_dataset, name="text/notes", data=octets(b"a"))
    edits["an attribute"] = lambda file: file["text"].attrs.create("note", 1)
    edits["an empty group"] = lambda file: file["text"].clear()
    refuse_each(tessera, words, "net.pub.h5", edits, UNUSABLE)
