"""From a step's gradients to the next weights and state (tuning.md, The circuit)."""

from dataclasses import replace
from math import frexp

from .layouts import ALL_AXES, Layout
from .lowering import Lowering
from .node import Node
from .operators import divide, square_root
from .optimiser import OPTIMIZERS, Tuning, dyadic, nearest, share
from .values import Value
from .wides import discarded

Dyadic = tuple[int, int]


def plus(a: Value, x: Value, factor: Dyadic) -> Value:
    return a + x.times(*factor) if factor[0] else a


def average(old: Value, x: Value, factor: Dyadic) -> Value:
    return x if factor == (1, 0) else x + old - old.times(*factor)


def root(x: Value) -> Value:
    return square_root(x, x.scale // 2)


class Optimiser:
    """`moving` are the weights that move, and `state` has their tensors by name."""

    def __init__(self, lowering: Lowering, tuning: Tuning, moving: list[Node]) -> None:
        self.lowering, self.tuning, self.moving = lowering, tuning, moving
        self.circuit, self.values = lowering.circuit, lowering.values
        self.optimizer, self.scale = tuning.rule.optimizer, 24 + tuning.lg_loss_scale
        before = tuning.lg_before if tuning.steps_before else tuning.lg_loss_scale
        self.state = {
            weight: {name: self.first(x) for name, x in self.tensors(weight, 24 + before).items()}
            for weight in moving
        }

    def tensors(self, weight: Node, scale: int) -> dict[str, Node]:
        """Those of a weight's state, each as a weight."""
        kinds = ("low", 16, weight.scale + 16), ("mean", 48, scale + 12), ("square", 60, 2 * scale)
        return {
            name: replace(weight, attributes={"bits": (bits,)}, scale=own_scale)
            for name, bits, own_scale in kinds[: 1 + OPTIMIZERS.index(self.optimizer)]
        }

    def first(self, tensor: Node) -> Value:
        if not self.lowering.state:
            return Value.constant(self.circuit, Layout.dense(tensor.shape), 0, tensor.scale)
        self.circuit.allow_cut()
        self.circuit.edge(fresh=True)
        return self.lowering.store(tensor, self.lowering.state)

    def narrow_edge(self) -> None:
        self.circuit.allow_cut()
        self.circuit.edge(fresh=False)

    def step(self, n: int, gradients: dict[Node, Value]) -> None:
        bits, rounded = 30 if self.optimizer == "adamw" else 36, {}
        for weight in self.moving:
            self.circuit.allow_cut()
            rounded[weight] = gradients[weight].round(self.scale, 44 if self.tuning.clip else bits)
        if self.tuning.clip:
            factor = self.clip_factor(list(rounded.values()))
            for weight in self.moving:
                self.circuit.allow_cut()
                rounded[weight] = (rounded[weight] * factor).round(self.scale, bits)
        for weight in self.moving:
            self.narrow_edge()
            direction = self.direction(weight, rounded[weight], self.tuning.steps_before + n)
            self.circuit.allow_cut()
            self.move(weight, direction)

    def clip_factor(self, gradients: list[Value]) -> Value:
        fraction, exponent = frexp(self.tuning.clip)
        scale, squares = 15 - exponent, list[Value]()
        limit = Value.constant(self.circuit, Layout(), nearest(fraction, 15), scale)
        for g in gradients:
            self.circuit.allow_cut()
            square = g.contract(g, ALL_AXES).round(2 * scale, 60)
            squares.append(squares[-1] + square if squares else square)
        norm = root(squares[-1]).offset(nearest(1e-6, scale))
        top, below = (norm - limit).sign()
        return divide(limit, (norm - top * below).bits(32, signed=False), 28, 30)

    def direction(self, weight: Node, g: Value, t: int) -> Value:
        state, tuning = self.state[weight], self.tuning
        if self.optimizer == "sgd":
            return g
        if self.optimizer == "momentum":
            x = plus(g, self.values[weight], dyadic(tuning.weight_decay))
            x = plus(x, state["mean"], dyadic(tuning.rule.momentum))
            state["mean"] = x.round(self.scale + 12, 48)
            return state["mean"]
        a = share(tuning.rule.momentum, t)
        state["mean"] = average(state["mean"], g.times(*a), a).round(self.scale + 12, 48)
        a = share(tuning.rule.beta2, t)
        state["square"] = self.ceiling(average(state["square"], g.times(*a) * g, a))
        divisor = root(state["square"]).offset(max(1, nearest(tuning.epsilon, self.scale)))
        return divide(state["mean"], divisor, 14, 22)

    def ceiling(self, x: Value) -> Value:
        k = x.scale - 2 * self.scale
        if k == 0:
            return x.bits(59, signed=False)
        return x.offset(1, k).offset(-1).cut([discarded(k), 59], signed=False)[1]

    def move(self, weight: Node, direction: Value) -> None:
        state, rate = self.state[weight], self.lowering.claim.learning_rate
        change = direction.times(*dyadic(rate))
        if self.optimizer != "momentum":
            change = plus(change, self.values[weight], dyadic(rate * self.tuning.weight_decay))
        x = self.values[weight] + state["low"] - change
        k = x.scale - (weight.scale + 16)
        if k > 0:
            x = x.offset(1, k - 1)
        runs = discarded(k), 16, weight["bits"]
        _, low, self.values[weight] = x.offset(1, k + 15).cut(runs, signed=True)
        state["low"] = low.offset(-(2**15))

    def publish(self) -> None:
        lowering = self.lowering
        for weight in lowering.graph.own_weights:
            self.narrow_edge()
            lowering.copy(weight, self.values[weight], lowering.new_model)
        for weight in self.moving:
            for name, tensor in self.tensors(weight, self.scale).items():
                self.narrow_edge()
                lowering.copy(tensor, self.state[weight][name], lowering.new_state)
