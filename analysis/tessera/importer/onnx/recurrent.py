"""RNN, GRU and LSTM, written out step by step. Every step uses the same committed weights."""

from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import TypeAlias

import numpy as np
import onnx
from onnx import helper

from tessera.importer.floats import build
from tessera.importer.floats.build import add, binary, elementwise, mul, reshape, sub
from tessera.importer.floats.graph import Node
from tessera.importer.onnx.call import Call, Translators, UntranslatableError
from tessera.importer.onnx.layers import product

TRANSLATORS = Translators()

_Activation: TypeAlias = Callable[[Node], Node]
_USUAL = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
_PARAMETERS = {"leakyrelu": ["alpha"], "elu": ["alpha"], "hardsigmoid": ["alpha", "beta"]}
_KNOWN = ["Relu", "Tanh", "Sigmoid", "Softsign", "Softplus", "LeakyRelu", "Elu", "HardSigmoid"]
_LENGTHS, _FIRST_STATE, _PEEPHOLES = 4, 5, 7


class _Cell:
    """One direction. `prepare` is what happens to a tensor before it meets a matrix."""

    def __init__(self, call: Call, direction: int, matrices: list[Node], prepare: _Activation):
        self._call, self._prepare = call, prepare
        self.width = call.attribute("hidden_size")
        self._w, self._r = (_at(matrix, direction) for matrix in matrices)
        self._zero = build.constant(np.zeros(self._w.shape[1]))
        biases = _at(build.weight(call[3]), direction) if call.has(3) else None
        self._biases = _parts(biases, 2) if biases else [self._zero] * 2
        peepholes = call.has(_PEEPHOLES) and _at(build.weight(call[_PEEPHOLES]), direction)
        self._peepholes = _parts(peepholes, 3) if peepholes else []

    def project(self, x: Node) -> Node:
        return add(product(self._prepare(x), self._w), self._biases[0])

    def _recur(self, h: Node) -> Node:
        return add(product(self._prepare(h), self._r), self._biases[1])

    def _clipped(self, x: Node) -> Node:
        limit = self._call.attribute("clip")
        return binary("Min", binary("Max", x, -limit), limit) if limit else x

    def rnn(self, x: Node, state: list[Node], f: list[_Activation]) -> list[Node]:
        return [f[0](self._clipped(add(x, self._recur(state[0]))))]

    def gru(self, x: Node, state: list[Node], f: list[_Activation]) -> list[Node]:
        (h,), given = state, _parts(x, 3)
        recurred = _parts(self._recur(h), 3)
        update, reset = (f[0](self._clipped(add(given[i], recurred[i]))) for i in (0, 1))
        if self._call.attribute("linear_before_reset"):
            remembered = mul(reset, recurred[2])
        else:
            remembered = _parts(self._recur(mul(reset, h)), 3)[2]
        fresh = f[1](self._clipped(add(given[2], remembered)))
        return [add(fresh, mul(update, sub(h, fresh)))]

    def lstm(self, x: Node, state: list[Node], f: list[_Activation]) -> list[Node]:
        h, c = state
        gates = _parts(add(x, self._recur(h)), 4)

        def gate(i: int, cell: Node) -> Node:
            peeped = add(gates[i], mul(cell, self._peepholes[i])) if self._peepholes else gates[i]
            return f[0](self._clipped(peeped))

        entering = gate(0, c)
        staying = sub(1, entering) if self._call.attribute("input_forget") else gate(2, c)
        c = add(mul(staying, c), mul(entering, f[1](self._clipped(gates[3]))))
        return [mul(gate(1, c), f[2](c)), c]


def _at(x: Node, position: int) -> Node:
    return reshape(build.take(x, 0, [position]), x.shape[1:])


def _parts(x: Node, count: int) -> list[Node]:
    return [build.take(x, len(x.shape) - 1, i) for i in np.split(np.arange(x.shape[-1]), count)]


def _stack(parts: list[Node], axis: int) -> Node:
    shape = (*parts[0].shape[:axis], 1, *parts[0].shape[axis:])
    return build.concat([reshape(part, shape) for part in parts], axis)


def _activations(call: Call, kind: str) -> Iterator[_Activation]:
    values = {key: iter(call.attribute(f"activation_{key}", [])) for key in ("alpha", "beta")}
    spelled = {name.lower(): name for name in _KNOWN}
    for given in call.attribute("activations", [name.encode() for name in _USUAL[kind] * 2]):
        name = given.decode().lower()
        if name not in spelled:
            raise UntranslatableError(f"has the activation {given.decode()}, which is unsupported")
        stated = {key: next(values[key], None) for key in _PARAMETERS.get(name, [])}
        yield _activation(spelled[name], {k: v for k, v in stated.items() if v is not None})


def _activation(op: str, attrs: dict[str, float]) -> _Activation:
    return lambda x: elementwise(op, x, **attrs)


def unrolled(
    call: Call, kind: str, matrices: list[Node], prepare: _Activation = lambda x: x
) -> list[Node]:
    """`matrices` are the input's and the state's, as [directions, inputs, gates]."""
    x = call[0]
    steps, batch, _ = x.shape
    lengths = reshape(call[_LENGTHS], (batch, 1)) if call.has(_LENGTHS) else build.constant(steps)
    activations = _activations(call, kind)
    sequences, finals = [], []
    for direction in range(matrices[0].shape[0]):
        cell = _Cell(call, direction, matrices, prepare)
        functions = [next(activations) for _ in _USUAL[kind]]
        state = [
            _at(call[i], direction)
            if call.has(i)
            else build.constant(np.zeros((batch, cell.width)))
            for i in range(_FIRST_STATE, _FIRST_STATE + 1 + (kind == "LSTM"))
        ]
        projected, outputs = cell.project(x), {}
        backwards = direction == 1 or call.attribute("direction") == "reverse"
        for t in range(steps)[:: -1 if backwards else 1]:
            active = binary("Less", t, lengths)
            after = getattr(cell, kind.lower())(_at(projected, t), state, functions)
            outputs[t] = build.where(active, after[0], build.constant(0))
            state = [build.where(active, *pair) for pair in zip(after, state, strict=True)]
        sequences.append(_stack([outputs[t] for t in range(steps)], 0))
        finals.append(state)
    return [_stack(sequences, 1), *(_stack(list(parts), 0) for parts in zip(*finals, strict=True))]


def put_sequences_first(graph: onnx.GraphProto) -> None:
    """ONNX Runtime has no recurrent layer with the batch first, so transposes go around it."""
    for index, node in reversed(list(enumerate(graph.node))):
        layouts = [a for a in node.attribute if a.name == "layout" and a.i]
        if node.op_type not in _USUAL or not layouts:
            continue
        layouts[0].i = 0
        for i, name in filter(itemgetter(1), enumerate(node.output)):
            node.output[i], perm = f"{name}:sequence first", (1, 0, 2) if i else (2, 0, 1, 3)
            after = helper.make_node("Transpose", [node.output[i]], [name], perm=perm)
            graph.node.insert(index + 1, after)
        for i, name in filter(itemgetter(1), enumerate(node.input)):
            if i in (0, _FIRST_STATE, _FIRST_STATE + 1):
                node.input[i] = f"{name}:sequence first:{index}:{i}"
                before = helper.make_node("Transpose", [name], [node.input[i]], perm=(1, 0, 2))
                graph.node.insert(index, before)


@TRANSLATORS.register(*_USUAL)
def _recurrent(call: Call) -> list[Node]:
    return unrolled(call, call.op, [build.swap_axes(build.weight(call[i]), 1, 2) for i in (1, 2)])
