"""Chooses a network's headroom, and measures the result on samples that it was not made from."""

import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from tessera.arrays import Array
from tessera.errors import InputError
from tessera.importer.onnx.model import FloatModel
from tessera.tfhe.bounds import cannot_wrap
from tessera.tfhe.box import Box, input_boxes
from tessera.tfhe.encode import Calibration, calibrate, encode_calibrated, encode_for_worst_case
from tessera.tfhe.layers import read_layers
from tessera.tfhe.network import TorusNetwork
from tessera.tfhe.params import SETS, Params
from tessera.tfhe.refine import refine
from tessera.tfhe.rounding import distinct_rows
from tessera.tfhe.trial import Accuracy, Trial

Headroom: TypeAlias = float | Literal["worst"]

_FEWEST_SAMPLES = 32
# Bounds on one run in the clear: its samples, and their values in all layers.
_MOST_SAMPLES = 4096
_MOST_VALUES = 1 << 24
_HELD_OUT_SHARE = 0.25
# Of the outputs' own spread.
_MOST_RELATIVE_ERROR = 0.25

# The default is the most headroom that costs little against the least.
_LEAST_HEADROOM = 1.3
_MORE_HEADROOM = (2.0, 4.0)
_MOST_LOST_AGREEMENT = 0.01
# Outputs need not be classes, so the error that is added counts too. A single output has no other
# measure, and `worst` may add half as much to it.
_ERROR_FOR_WORST = 0.1
_ERROR_FOR_MORE = 0.02

# By default a network is refined if it is this small and this noisy, and that halves its error.
_DEFAULT_COPIES = 3
_MOST_BOOTSTRAPS_TO_REFINE = 64
_LEAST_ERROR_TO_REFINE = 0.01


@dataclass(frozen=True)
class _Plan:
    """All that a network is made from, but for its headroom."""

    source: FloatModel
    params: Params
    samples: Array
    seen: Calibration
    close: Box
    loose: Box

    def encode(self, headroom: Headroom) -> TorusNetwork:
        if headroom != "worst":
            return encode_calibrated(self.seen, self.loose, self.params, headroom)
        return encode_for_worst_case(self.seen_split, self.close, self.params)

    @cached_property
    def seen_split(self) -> Calibration:
        return calibrate(read_layers(self.source.graph, split_relus=True), self.samples)


def fit(
    source: FloatModel,
    params: Params,
    headroom: Headroom | None,
    validation: Array | None,
    copies: int | None = 0,
) -> tuple[TorusNetwork, dict[str, object]]:
    """Also gives what there is to tell of the network. `copies` make the fine digit, and need the
    headroom `worst`. With None for either, it is chosen."""
    layers = read_layers(source.graph)
    neurons = sum(len(layer.bias) for layer in layers)
    most = int(np.clip(_MOST_VALUES // neurons, 4 * _FEWEST_SAMPLES, _MOST_SAMPLES))
    (given,) = map(_flat, source.samples.values())
    used, held_out = _split(given, validation, most)
    plan = _Plan(source, params, used, calibrate(layers, used), *input_boxes(layers, given))
    if headroom is None:
        headroom, network = _choose_headroom(plan, held_out[plan.close.holds(held_out)], most)
    else:
        network = plan.encode(headroom)

    taken = held_out[network.box.holds(held_out)]
    if len(taken) < 2:
        raise InputError(
            f"`encrypt` would take {len(taken)} of the {len(held_out)} --validate samples, which "
            "is too few to measure anything; give more, scaled as the calibration samples are"
        )
    trial = Trial(source, taken, most)
    accuracy = trial.measure(network)
    ties: dict[str, object] = {"tie_margin": accuracy.tie_margin}
    if headroom == "worst" and (finer := _refined(plan, network, trial, accuracy, copies)):
        network, accuracy = finer
        ties |= {"refined_rate": accuracy.refined, "refined_tie_margin": accuracy.tie_margin}
    _require_accuracy(network, accuracy, headroom)
    if accuracy.wrapped and validation is None and headroom != "worst":
        # No calibration sample should wrap. The figures stay those of the fair test.
        seen = calibrate(layers, np.concatenate([used, held_out]))
        network = replace(plan, seen=seen).encode(headroom)
    counts = {
        "calibration_samples": len(used) + (len(held_out) if validation is None else 0),
        "held_out_samples": len(taken),
        "held_out_refused": len(held_out) - len(taken),
    }
    return network, {"headroom": headroom, **counts, **_describe(network, accuracy), **ties}


def _refined(
    plan: _Plan, coarse: TorusNetwork, trial: Trial, before: Accuracy, copies: int | None
) -> tuple[TorusNetwork, Accuracy] | None:
    if copies is None:
        is_small = coarse.bootstraps <= _MOST_BOOTSTRAPS_TO_REFINE
        if not (is_small and before.relative_error > _LEAST_ERROR_TO_REFINE):
            return None
    if copies == 0 or not coarse.bootstraps:
        return None
    try:
        network = refine(coarse, plan.seen_split, copies or _DEFAULT_COPIES)
    except InputError:
        if copies:
            raise
        return None
    after = trial.measure(network)
    return (network, after) if copies or after.tie_margin <= before.tie_margin / 2 else None


def _choose_headroom(plan: _Plan, held_out: Array, most: int) -> tuple[Headroom, TorusNetwork]:
    """Agreement is judged on all samples, since a point of it cannot be seen on a few. The error
    must also stay within its limit on the held-out ones, or the choice would get the model refused.
    """
    everything = Trial(plan.source, np.concatenate([held_out, plan.samples])[:most], most)
    unseen = Trial(plan.source, held_out, most) if len(held_out) > 1 else everything
    chosen = _LEAST_HEADROOM, plan.encode(_LEAST_HEADROOM)
    least = everything.measure(chosen[1])

    def affordable(headroom: Headroom, most_added_error: float) -> TorusNetwork:
        network = plan.encode(headroom)
        _require_little_cost(everything.measure(network), least, most_added_error)
        if not (error := unseen.measure(network).relative_error) <= _MOST_RELATIVE_ERROR:
            raise InputError(f"the outputs' error on held-out samples would be {error:.1%}")
        return network

    several = len(chosen[1].layers[-1].bias) > 1
    try:
        return "worst", affordable("worst", _ERROR_FOR_WORST / (1 if several else 2))
    except InputError as reason:
        print(f"tessera: --headroom worst is not the default here: {reason}", file=sys.stderr)
    with suppress(InputError):
        for headroom in _MORE_HEADROOM:
            chosen = headroom, affordable(headroom, _ERROR_FOR_MORE)
    return chosen


def _flat(samples: Array) -> Array:
    return samples.reshape(len(samples), -1)


def _split(given: Array, validation: Array | None, most: int) -> tuple[Array, Array]:
    """The samples to calibrate on, and those to measure on. A copy of one of the first would make
    the measurement look better than it is."""
    random = np.random.default_rng(0)
    distinct = random.permutation(distinct_rows(given)[0])
    if (count := len(distinct if validation is None else given)) < _FEWEST_SAMPLES:
        raise InputError(
            f"there are too few calibration samples: {count} that differ, where at least "
            f"{_FEWEST_SAMPLES} are needed to tell a layer's range; give some hundreds of typical "
            "inputs"
        )
    if validation is None:
        held, rest = np.split(distinct[:most], [int(min(count, most) * _HELD_OUT_SHARE)])
        return given[rest].astype(np.float64), given[held].astype(np.float64)
    held = random.permutation(len(validation))[:most]
    return given[distinct[:most]].astype(np.float64), _flat(validation)[held].astype(np.float64)


def _require_little_cost(new: Accuracy, old: Accuracy, most_added_error: float) -> None:
    if new.same_top_class < old.same_top_class - _MOST_LOST_AGREEMENT:
        raise InputError(
            f"agreement with the float model would fall from {old.same_top_class:.1%} to "
            f"{new.same_top_class:.1%}"
        )
    if not new.relative_error <= old.relative_error + most_added_error:
        raise InputError(
            f"the outputs' error would go from {old.relative_error:.1%} to {new.relative_error:.1%}"
        )


def _require_accuracy(network: TorusNetwork, accuracy: Accuracy, headroom: Headroom) -> None:
    if accuracy.relative_error <= _MOST_RELATIVE_ERROR:
        return
    harm = (
        f"would put its outputs off by {accuracy.relative_error:.1%} of their spread, and the "
        f"limit is {_MOST_RELATIVE_ERROR:.0%}"
    )
    if accuracy.wrapped:
        raise InputError(
            f"noise and wrap-around, in {accuracy.wrapped} of {accuracy.samples} held-out samples, "
            f"{harm}; calibrate on more samples, or raise --headroom"
        )
    noises = _noises(network)
    remedies = ["use fewer or narrower layers, or train with weight decay"]
    if quieter := SETS[SETS.index(network.params) + 1 :]:
        remedies.insert(0, f"try --params {' or '.join(params.name for params in quieter)}")
    if headroom == "worst" or headroom > _LEAST_HEADROOM:
        remedies.insert(0, "give less --headroom")
    raise InputError(
        f"noise {harm}. It is greatest in layer '{network.layers[np.argmax(noises)].name}', at "
        f"{max(noises):.1%} of a neuron's range; {', '.join(remedies)}"
    )


def _noises(network: TorusNetwork) -> list[float]:
    return [float(layer.noise(network.params).max() / layer.room) for layer in network.layers]


def _describe(network: TorusNetwork, accuracy: Accuracy) -> dict[str, object]:
    layers = [
        {"name": layer.name, "neurons": len(layer.bias), "noise": noise, "overflow_margin": margin}
        for layer, noise, margin in zip(
            network.layers, _noises(network), accuracy.margins.tolist(), strict=True
        )
    ]
    has_classes = len(network.layers[-1].bias) > 1
    return {
        "bootstraps_a_sample": network.bootstraps,
        "layers": layers,
        "relative_error": accuracy.relative_error,
        **({"same_top_class": accuracy.same_top_class} if has_classes else {}),
        "wrap_around": "excluded" if cannot_wrap(network) else "possible",
        "wrap_rate": accuracy.wrapped / accuracy.samples,
    }
