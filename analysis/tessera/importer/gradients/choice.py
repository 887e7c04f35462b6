"""Which weights train: the patterns of --train, and what the summary says of the choice."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import TypeVar

from tessera.errors import InputError
from tessera.importer.gradients.paths import is_trainable
from tessera.importer.quantise.integer import IntegerModel, Tensor

_Weight = TypeVar("_Weight")
_MOST_NAMED = 12


def matching(patterns: str, names: Mapping[_Weight, Sequence[str]]) -> set[_Weight]:
    """The weights with a name that some glob matches. Each glob must match one."""
    chosen: set[_Weight] = set()
    for pattern in map(str.strip, patterns.split(",")):
        found = {w for w, own in names.items() if any(fnmatchcase(n, pattern) for n in own)}
        if not found:
            kinds = list(dict.fromkeys(_kind(own[0]) for own in names.values()))
            shown = kinds if len(kinds) <= _MOST_NAMED else ["...", *kinds[-_MOST_NAMED:]]
            raise InputError(
                f"--train: no weight matches '{pattern}'; there are {', '.join(shown) or 'none'}"
            )
        chosen |= found
    return chosen


def _kind(name: str) -> str:
    """A pattern for the same weight in every layer."""
    return re.sub(r"(?<=[a-z]\.)\d+(?=[./])", "*", name)


def describe_training(model: IntegerModel, name_of: Callable[[Tensor], str]) -> dict[str, object]:
    weights = [x for x in model.tensors() if x.op == "weight"]
    counts: Counter[str] = Counter()
    for weight in filter(is_trainable, weights):
        counts[_kind(name_of(weight))] += math.prod(weight.shape)
    return {
        "trainable": True,
        "trained_weights": counts.total(),
        "frozen_weights": sum(math.prod(x.shape) for x in weights) - counts.total(),
        "trains": [{"name": name, "weights": count} for name, count in counts.items()],
    }
