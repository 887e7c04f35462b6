"""`ai.onnx.ml`'s tree ensembles, as scikit-learn, XGBoost and LightGBM write them."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tessera.arrays import Array
from tessera.importer.floats import build
from tessera.importer.floats.build import add, binary, elementwise, mul, reshape, sub
from tessera.importer.floats.forest import Forest, Level
from tessera.importer.floats.graph import Node
from tessera.importer.onnx.call import Call, Translators, UntranslatableError
from tessera.importer.onnx.classical import (
    column,
    features,
    labelled,
    regressed,
    secret,
    transformed,
)

TRANSLATORS = Translators()

_MODES = ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER")
_TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")
_AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")
_MOST_DEPTH = 1024
_SCALE_STEP = 8  # bits
# Votes that tie must give the first class, however their shares were rounded.
_TIE = 2.0**-21


class _Test(NamedTuple):
    feature: int
    threshold: float
    mode: str
    if_true: Hashable
    if_false: Hashable

    def row(self) -> tuple[int, tuple[Hashable, ...]]:
        """The sign, and the children for less, equal and greater."""
        yes, no = self.if_true, self.if_false
        if self.mode in ("EQ", "NEQ"):
            return 1, (no, yes, no) if self.mode == "EQ" else (yes, no, yes)
        sign = 1 if self.mode in ("LEQ", "GT") else -1
        return sign, (yes, yes, no) if self.mode in ("LEQ", "GTE") else (no, no, yes)


def _forest(
    roots: Sequence[Hashable], tests: Mapping[Hashable, _Test]
) -> tuple[Forest, list[Hashable]]:
    """And the leaves, in the order of their numbers. What is no test is a leaf."""
    levels: list[Level] = []
    current = list(roots)
    while not levels or any(key in tests for key in current):
        if len(levels) == _MOST_DEPTH:
            raise UntranslatableError(f"has a cycle, or a tree deeper than {_MOST_DEPTH}")
        following: dict[Hashable, int] = {}
        rows = []
        for key in current:
            test = tests.get(key)
            sign, children = test.row() if test else (0, (key,) * 3)
            numbers = [following.setdefault(child, len(following)) for child in children]
            rows.append(
                (test.feature, sign, test.threshold, numbers) if test else (0, 0, 0.0, numbers)
            )
        levels.append(Level(*map(np.array, zip(*rows, strict=True))))
        current = list(following)
    return Forest(tuple(levels)), current


def _scores(
    call: Call, forest: Forest, values: Array, aggregate: str, given: Array | None = None
) -> Node:
    """`values` has a row per leaf, and `given` says which of them the model states."""
    x, trees = features(call), len(forest.levels[0].feature)
    leaves = Node("Trees", (x,), (x.shape[0], trees), {"forest": forest}, integer=True)
    sign = -1 if aggregate == "MIN" else 1
    if aggregate in ("MIN", "MAX") and given is not None and not given.all():
        raise UntranslatableError(f"takes the {aggregate} of leaves that lack some targets")
    # The count of rows is public, so it tells no more than a power of two.
    spare = (1 << (len(values) - 1).bit_length()) - len(values)
    # A target far smaller than the others gets a scale of its own.
    peaks = abs(values).max(axis=0)
    gaps = np.log2((peaks.max() or 1) / np.where(peaks > 0, peaks, peaks.max() or 1))
    gains = np.exp2(gaps // _SCALE_STEP * _SCALE_STEP)
    table = secret(np.pad(sign * values * gains, ((0, spare), (0, 0))), f"{call.name}.leaves")
    shape = (*leaves.shape, values.shape[1])
    reached = Node("Embed", (table, leaves), shape, {"precise": True})
    reduction = {"SUM": build.reduce_sum, "AVERAGE": build.reduce_mean}.get(
        aggregate, build.reduce_max
    )
    return reshape(
        mul(reduction(reached, [1]), build.constant(sign / gains)), (x.shape[0], values.shape[1])
    )


def _reals(call: Call, name: str) -> Array:
    return np.array(call.first_attribute(name, f"{name}_as_tensor", default=[]), float)


def _listed_scores(call: Call, prefix: str, count: int) -> Node:
    """Of the operators that list nodes by tree and number."""
    trees = call.attribute("nodes_treeids")
    keys = list(zip(trees, call.attribute("nodes_nodeids"), strict=True))
    columns = [
        call.attribute(f"nodes_{name}")
        for name in ("featureids", "modes", "truenodeids", "falsenodeids")
    ]
    thresholds = _reals(call, "nodes_values")
    if call.traced[call.proto.input[0]].dtype != np.float64:
        thresholds = thresholds.astype(np.float32).astype(float)
    tests: dict[Hashable, _Test] = {
        key: _Test(
            feature, threshold, mode.decode().removeprefix("BRANCH_"), (key[0], yes), (key[0], no)
        )
        for key, threshold, feature, mode, yes, no in zip(keys, thresholds, *columns, strict=True)
        if mode != b"LEAF"
    }
    roots: dict[int, Hashable] = {}
    for key in keys:
        roots.setdefault(key[0], key)
    forest, leaves = _forest(list(roots.values()), tests)

    numbers = defaultdict(lambda: len(leaves), {key: i for i, key in enumerate(leaves)})
    owners = zip(
        call.attribute(f"{prefix}_treeids"), call.attribute(f"{prefix}_nodeids"), strict=True
    )
    places = (
        [numbers[key] for key in owners],
        np.minimum(call.attribute(f"{prefix}_ids"), count - 1),
    )
    values, given = np.zeros((len(leaves) + 1, count)), np.zeros((len(leaves) + 1, count), bool)
    np.add.at(values, places, _reals(call, f"{prefix}_weights"))
    given[places] = True
    aggregate = call.attribute("aggregate_function", "SUM")
    return _scores(call, forest, values[:-1], aggregate, given[:-1])


def _with_base(scores: Node, base: Array) -> Node:
    return add(scores, secret(base)) if base.any() else scores


@TRANSLATORS.register("TreeEnsembleRegressor")
def _regressor(call: Call) -> Node:
    scores = _with_base(_listed_scores(call, "target", call.shape[1]), _reals(call, "base_values"))
    return regressed(call, scores)


@TRANSLATORS.register("TreeEnsembleClassifier")
def _classifier(call: Call) -> list[Node]:
    count, base = len(call.attribute("classlabels_int64s")), _reals(call, "base_values")
    transform = call.attribute("post_transform", "NONE")
    are_votes = bool(_reals(call, "class_weights").min() >= 0)
    if count != 2 or len(set(call.attribute("class_ids"))) > 1:
        scores = _with_base(_listed_scores(call, "class", count), base)
        ranked = sub(scores, build.constant(_TIE * np.arange(count))) if are_votes else scores
        return [labelled(call, build.arg_max(ranked, 1)), transformed(scores, transform)]
    # Two classes share one score: the second one's probability, or its logit.
    score = column(_with_base(_listed_scores(call, "class", 1), base[-1:]), 0)
    if are_votes and transform == "NONE":
        label = binary("Less", 0.5 + _TIE, score)
        return [labelled(call, label), build.concat([sub(1, score), score], 1)]
    if transform == "LOGISTIC":
        chance = elementwise("Sigmoid", score)
        chances = build.concat([sub(1, chance), chance], 1)
    else:
        chances = transformed(build.concat([mul(score, -1), score], 1), transform)
    return [labelled(call, binary("Less", 0, score)), chances]


@TRANSLATORS.register("TreeEnsemble")
def _ensemble(call: Call) -> Node:
    """The newer operator, which numbers tests and leaves apart, and has tests for sets."""
    members = iter(np.ravel(call.attribute("membership_values", [])))
    children = [
        [
            ("leaf" if leaf else "test", number)
            for leaf, number in zip(
                call.attribute(f"nodes_{side}leafs"),
                call.attribute(f"nodes_{side}nodeids"),
                strict=True,
            )
        ]
        for side in ("true", "false")
    ]
    columns = [call.attribute(f"nodes_{name}") for name in ("featureids", "splits", "modes")]
    tests: dict[Hashable, _Test] = {}
    for number, (feature, split, mode, yes, no) in enumerate(zip(*columns, *children, strict=True)):
        if _MODES[mode] != "MEMBER":
            tests["test", number] = _Test(feature, float(split), _MODES[mode], yes, no)
            continue
        otherwise: Hashable = no
        while not np.isnan(member := float(next(members))):
            tests["test", number] = tests[number, member] = _Test(
                feature, member, "EQ", yes, otherwise
            )
            otherwise = number, member
    forest, leaves = _forest([("test", root) for root in call.attribute("tree_roots")], tests)
    numbers = {("leaf", i): i for i in range(len(call.attribute("leaf_targetids")))}
    order = [numbers[key] for key in leaves]  # type: ignore[index]
    given = np.eye(call.shape[1], dtype=bool)[np.array(call.attribute("leaf_targetids"))[order]]
    values = given * call.attribute("leaf_weights").astype(float)[order, None]
    scores = _scores(
        call, forest, values, _AGGREGATES[call.attribute("aggregate_function", 1)], given
    )
    return transformed(scores, _TRANSFORMS[call.attribute("post_transform", 0)])
