"""`ai.onnx.ml` without its trees: preprocessing, linear models and support vector machines.

Where the standard is silent, as on two classes, these do what ONNX Runtime does.
"""

from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from tessera.importer.floats import build
from tessera.importer.floats.build import add, binary, div, elementwise, mul, reshape, sub
from tessera.importer.floats.graph import Node, ordered
from tessera.importer.onnx.arithmetic import power
from tessera.importer.onnx.call import Call, Translators, UntranslatableError
from tessera.importer.onnx.layers import unit_rows
from tessera.importer.onnx.whole import truncate

TRANSLATORS = Translators()

_SINGLE = np.dtype(np.float32)
# libsvm's coupling of pairwise probabilities has met its own tolerance long before.
_COUPLING_SWEEPS = 6
_LEAST_PROBABILITY = 1e-7


def secret(values: ArrayLike, name: str = "") -> Node:
    array = np.asarray(values)
    array = array.astype(np.float32) if array.dtype == float else array
    return build.constant(array, learned=True, name=name)


def features(call: Call) -> Node:
    return reshape(call[0], (call[0].size // call[0].shape[-1], call[0].shape[-1]))


def column(x: Node, position: int) -> Node:
    return build.take(x, 1, [position])


def transformed(scores: Node, transform: str) -> Node:
    if transform == "LOGISTIC":
        return elementwise("Sigmoid", scores)
    if transform == "SOFTMAX":
        return build.softmax(scores, 1)
    if transform != "NONE":
        raise UntranslatableError(f"has the post_transform {transform}, which is not supported")
    return scores


def regressed(call: Call, scores: Node) -> Node:
    """ONNX Runtime leaves a lone target as it is, unless the transform is PROBIT."""
    transform = call.attribute("post_transform", "NONE")
    return (
        scores if scores.shape[1] == 1 and transform != "PROBIT" else transformed(scores, transform)
    )


def labelled(call: Call, place: Node) -> Node:
    """The class label at each place."""
    labels = call.attribute("classlabels_ints") or call.attribute("classlabels_int64s") or []
    if labels != list(range(len(labels))):
        place = build.rows(secret(np.reshape(labels, (-1, 1))), place)
    return reshape(place, call.shape)


@TRANSLATORS.register("Scaler")
def _scaler(call: Call) -> Node:
    x = sub(call[0], secret(call.attribute("offset", 0.0)))
    x = build.rounded(x, np.result_type(call.traced[call.proto.input[0]].dtype, _SINGLE))
    return build.rounded(mul(x, secret(call.attribute("scale", 1.0))), _SINGLE)


@TRANSLATORS.register("Imputer")
def _imputer(call: Call) -> Node:
    kind = "float" if call.kind(0) == "f" else "int64"
    missing = call.attribute(f"replaced_value_{kind}", 0)
    if np.isnan(missing):
        return call[0]
    imputed = secret(call.attribute(f"imputed_value_{kind}s"))
    return build.where(binary("Equal", call[0], secret(missing)), imputed, call[0])


@TRANSLATORS.register("Normalizer")
def _normalizer(call: Call) -> Node:
    return unit_rows(call[0], len(call.shape) - 1, call.attribute("norm", "MAX"))


@TRANSLATORS.register("Binarizer")
def _binarizer(call: Call) -> Node:
    return binary("Less", call.number(1, "threshold", 0), call[0])


@TRANSLATORS.register("FeatureVectorizer")
def _vectorizer(call: Call) -> Node:
    parts = []
    for x, width in zip(call.operands(), call.attribute("inputdimensions"), strict=True):
        given = x.size // call.shape[0]
        kept = build.take(reshape(x, (call.shape[0], given)), 1, range(min(given, width)))
        parts.append(build.pad(kept, (0, 0, 0, max(width - given, 0))))
    return build.concat(parts, 1)


def _matches(x: Node, keys: ArrayLike) -> Node:
    return binary("Equal", reshape(x, (*x.shape, 1)), secret(keys))


@TRANSLATORS.register("OneHotEncoder")
def _one_hot_encoder(call: Call) -> Node:
    hot = _matches(truncate(call[0]), call.attribute("cats_int64s"))
    if call.attribute("zeros", 1):
        return hot
    # An unknown category is an error in the model, and so asks for a place that does not exist.
    unknown = sub(1, build.reduce_sum(hot, [len(hot.shape) - 1]))
    return add(hot, build.place(unknown, 1))


@TRANSLATORS.register("LabelEncoder")
def _label_encoder(call: Call) -> Node:
    keys, values = (
        np.array(call.first_attribute(f"{part}_int64s", f"{part}_floats", f"{part}_tensor"))
        for part in ("keys", "values")
    )
    if keys.dtype.kind not in "iuf" or values.dtype.kind not in "iuf":
        raise UntranslatableError("maps text; give the model numbers instead")
    usual = call.attribute("default_float", 0.0)
    usual = call.attribute("default_int64", -1) if values.dtype.kind != "f" else usual
    default = np.ravel(call.attribute("default_tensor", usual)).astype(values.dtype)
    known = ~np.isnan(keys)
    hot = _matches(call[0], keys[known])
    if np.isnan(default).any():  # an unknown key is refused
        hot, default = (
            add(hot, build.place(sub(1, build.reduce_sum(hot, [len(hot.shape) - 1])), 1)),
            np.zeros(1),
        )
    found = build.linear(hot, secret((values[known] - default)[None]), secret(default))
    return reshape(found, call.shape)


def _linear_scores(call: Call, count: int, offsets: str) -> Node:
    matrix = secret(np.reshape(call.attribute("coefficients"), (count, -1)), call.name)
    bias = np.broadcast_to(call.attribute(offsets) or 0.0, count)
    return build.linear(features(call), matrix, secret(bias, f"{call.name}.{offsets}"))


@TRANSLATORS.register("LinearRegressor")
def _linear_regressor(call: Call) -> Node:
    scores = _linear_scores(call, call.shape[1], "intercepts")
    return regressed(call, scores)


@TRANSLATORS.register("LinearClassifier")
def _linear_classifier(call: Call) -> list[Node]:
    count = len(call.attribute("coefficients")) // call[0].shape[-1]
    scores = _linear_scores(call, count, "intercepts")
    if count > 1:
        chances = transformed(scores, call.attribute("post_transform", "NONE"))
        return [labelled(call, build.arg_max(scores, 1)), chances]
    both = len(call.attribute("classlabels_ints")) == 2
    is_logit = call.attribute("post_transform") == "LOGISTIC"
    chance = elementwise("Sigmoid", scores) if is_logit else scores
    chances = build.concat([sub(1, chance), chance], 1) if both else chance
    return [labelled(call, binary("Less", 0, scores)), chances]


def _kernels(call: Call) -> Node:
    """Between the sample and each support vector."""
    x, kind = features(call), call.attribute("kernel_type", "LINEAR")
    vectors = np.reshape(call.attribute("support_vectors"), (-1, x.shape[1]))
    gamma, offset, degree = call.attribute("kernel_params") or (0, 0, 0)
    if kind == "RBF":
        # About the vectors' centre, so that |x|^2 - 2 x.v + |v|^2 cancels few digits.
        centre = secret(vectors.mean(0))
        x = mul(sub(x, centre), secret(gamma**0.5))
        vectors = (vectors - centre.value) * gamma**0.5
        products = build.linear(x, secret(2 * vectors), secret(-np.sum(vectors**2, 1)))
        exponents = sub(products, build.reduce_sum(mul(x, x), [1]))
        kernels = elementwise("Exp", binary("Max", exponents, -24))
        kernels.bound = 1
        return kernels
    if kind == "LINEAR":
        return build.linear(x, secret(vectors))
    inner = build.linear(x, secret(gamma * vectors), secret(np.full(len(vectors), offset, float)))
    return power(inner, degree) if kind == "POLY" else elementwise("Tanh", inner)


def _decisions(call: Call, coefficients: ArrayLike) -> Node:
    """A score for each row of coefficients over the support vectors."""
    offsets = secret(call.attribute("rho"))
    if call.attribute("kernel_type", "LINEAR") != "LINEAR":
        return build.linear(_kernels(call), secret(coefficients), offsets)
    x = features(call)
    vectors = np.reshape(call.attribute("support_vectors"), (-1, x.shape[1]))
    return build.linear(x, secret(np.asarray(coefficients) @ vectors), offsets)


@TRANSLATORS.register("SVMRegressor")
def _svm_regressor(call: Call) -> Node:
    if call.attribute("n_supports"):
        score = _decisions(call, [call.attribute("coefficients")])
    else:
        score = _linear_scores(call, 1, "rho")
    return sub(mul(binary("Less", 0, score), 2), 1) if call.attribute("one_class") else score


@TRANSLATORS.register("SVMClassifier")
def _svm_classifier(call: Call) -> list[Node]:
    count, transform = (
        len(call.attribute("classlabels_ints")),
        call.attribute("post_transform", "NONE"),
    )
    if not sum(call.attribute("vectors_per_class", [])):
        scores = _linear_scores(call, count, "rho")
        return [labelled(call, build.arg_max(scores, 1)), transformed(scores, transform)]
    owners = np.repeat(np.arange(count), call.attribute("vectors_per_class"))
    duals = np.reshape(call.attribute("coefficients"), (count - 1, -1))
    pairs = list(combinations(range(count), 2))
    scores = _decisions(
        call, [duals[j - 1] * (owners == i) + duals[i] * (owners == j) for i, j in pairs]
    )
    first, second = (np.eye(count)[list(side)] for side in zip(*pairs, strict=True))
    wins = build.matmul(binary("Less", 0, scores), build.constant(first - second))
    label = labelled(call, build.arg_max(add(wins, build.constant(second.sum(0))), 1))
    if call.attribute("prob_a"):
        logits = add(
            mul(scores, secret(call.attribute("prob_a"))), secret(call.attribute("prob_b"))
        )
        scores = _coupled(elementwise("Sigmoid", mul(logits, -1)), pairs, count)
    elif count == 2:
        scores = build.concat(
            [mul(scores, -1) if transform == "NONE" else sub(1, scores), scores], 1
        )
        return [label, scores]
    return [label, transformed(scores, transform)]


def _coupled(chances: Node, pairs: list[tuple[int, int]], count: int) -> Node:
    """Class probabilities from those of the first of each pair (Wu, Lin and Weng's second method).

    It minimises p.Qp by libsvm's iteration, and stops where that does.
    """
    places = np.zeros((count, count), int)
    for number, (i, j) in enumerate(pairs):
        places[i, j], places[j, i] = 1 + number, 1 + len(pairs) + number
    chances = binary("Min", binary("Max", chances, _LEAST_PROBABILITY), 1 - _LEAST_PROBABILITY)
    listed = build.pad(build.concat([chances, sub(1, chances)], 1), (0, 1, 0, 0))
    batch, identity = chances.shape[0], np.eye(count)
    r = reshape(build.take(listed, 1, places.ravel()), (batch, count, count))
    diagonal = build.reduce_sum(mul(r, r), [1])
    q = sub(mul(diagonal, build.constant(identity)), mul(r, build.swap_axes(r, 1, 2)))
    p = build.constant(np.full((batch, 1, count), 1 / count))
    for _ in range(_COUPLING_SWEEPS):
        for t in range(count):
            qp = build.matmul(p, q)
            gaps = sub(build.reduce_sum(mul(p, qp), [2]), qp)
            if t == 0:
                going = binary("Less", 0.005 / count, build.reduce_max(build.absolute(gaps), [2]))
            gap, own = (build.take(x, 2, [t]) for x in (mul(gaps, going), diagonal))
            # This is (p + gap / own at t) / (1 + gap / own), without the tiny divisor.
            share = div(gap, binary("Max", add(own, gap), _LEAST_PROBABILITY))
            p = add(p, mul(share, sub(build.constant(identity[t]), p)))
    # Late sweeps are idle on most samples, so calibration may not see how far they go.
    for node in ordered([p], skip=lambda node: node is chances):
        node.bound = count
    return reshape(p, (batch, count))
