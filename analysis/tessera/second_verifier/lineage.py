"""Puts the proofs and public models of a lineage in order (tuning.md, Lineage)."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import h5py

from .errors import Rejected, Unusable, expect, rejecting, require
from .files import Model
from .storage import opened, read_digest, text


class Link(NamedTuple):
    proof: Path
    model: Model
    new_model: Model


def is_proof(path: Path) -> bool:
    try:
        with h5py.File(path, "r") as file:
            return text(file, "format") == "tessera-proof"
    except (OSError, UnicodeError) as error:
        raise Unusable(f"{path}: {error}") from error


def ends_of(path: Path) -> tuple[Path, bytes, bytes]:
    with opened(path, "tessera-proof") as file:
        expect(text(file, "kind") == "training", f"{path} is no proof of training")
        with rejecting("a proof of the lineage"):
            return path, read_digest(file, "model_id"), read_digest(file, "new_model_id")


def has(model: Model, model_id: bytes) -> bool:
    return any(edition.id == model_id for edition in model.editions)


def links(current: Model, paths: Sequence[Path]) -> Iterator[Link]:
    """From the model back to its origin."""
    expect(len(paths) <= 2048, "a lineage has too many files")
    proofs = [ends_of(path) for path in paths if is_proof(path)]
    models = [Model.read(path) for path in paths if not is_proof(path)]
    taken = {current.editions[0].id}
    while proofs:
        found = next((each for each in proofs if has(current, each[2])), None)
        if not found:
            raise Rejected("no proof of the lineage made one of its models")
        proofs.remove(found)
        path, model_id, _ = found
        candidates = [model for model in models if has(model, model_id)]
        require(candidates, f"the lineage lacks the model of {path}")
        earlier = max(candidates, key=lambda model: len(model.editions))
        yield Link(path, earlier, current)
        current = earlier
        taken.add(current.editions[0].id)
    require(all(x.editions[0].id in taken for x in models), "a model is no part of the lineage")
