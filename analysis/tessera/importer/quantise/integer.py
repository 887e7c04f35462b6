"""The integer graph of docs/spec/operators.md, with the scale and the bounds of every tensor."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from tessera.arrays import Array
from tessera.importer.floats.graph import Shape, ordered

Attribute: TypeAlias = int | Sequence[int]

_MOST_AXES = 6
_MOST_SCALE = 256
_MOST_BITS = 120
MOST_STORED_BITS = 48  # of an input or a weight
MOST_DECLARED_BITS = 60


class UnrepresentableError(Exception):
    """Fixed point of this precision cannot stand for a node. The message completes "node X ..."."""

    def __init__(self, node: str, reason: str) -> None:
        super().__init__(f"node '{node}' {reason}" if node else reason)


class Format(NamedTuple):
    scale: int
    bits: int


@dataclass(eq=False, repr=False)
class Tensor:
    op: str
    origin: str  # the ONNX name
    inputs: tuple["Tensor", ...]
    attrs: dict[str, Attribute]
    shape: Shape
    scale: int
    low: int
    high: int
    # Rests on a product that is not committed, which the prover pays for at each use.
    pending: bool = False
    values: Array = field(default_factory=lambda: np.empty(0))  # of a weight or a constant
    # Of a lookup: at each row of its table, the derivative of the function that it stands for.
    slopes: Array = field(default_factory=lambda: np.empty(0))
    gradient: tuple[int, ...] = ()  # the attribute, which is set once the graph is complete

    @property
    def bits(self) -> int:
        return width(self.low, self.high)

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high)


def width(low: int, high: int) -> int:
    return max(max(-low - 1, high, 1).bit_length() + 1, 2)


def _span(bits: int) -> tuple[int, int]:
    return -(1 << bits - 1), (1 << bits - 1) - 1


def _product_bounds(a: Tensor, b: Tensor, terms: int = 1) -> tuple[int, int]:
    corners = [x * y * terms for x in (a.low, a.high) for y in (b.low, b.high)]
    return min(corners), max(corners)


def _aligned(a: Tensor, b: Tensor) -> tuple[int, list[int], list[int]]:
    scale = max(a.scale, b.scale)
    lows, highs = ([getattr(t, end) << scale - t.scale for t in (a, b)] for end in ("low", "high"))
    return scale, lows, highs


def aligned_bits(a: Tensor, b: Tensor) -> int:
    """Of their sum or difference."""
    _, lows, highs = _aligned(a, b)
    return width(min(lows), max(highs)) + 1


class Builder:
    """Makes tensors, each named after `origin`."""

    def __init__(self) -> None:
        self.origin = ""
        self._constants: dict[object, Tensor] = {}

    def make(
        self,
        op: str,
        operands: Sequence[Tensor],
        shape: Shape,
        scale: int,
        bounds: tuple[int, int],
        /,
        **attrs: Attribute,
    ) -> Tensor:
        if len(shape) > _MOST_AXES:
            raise UnrepresentableError(self.origin, f"has more than {_MOST_AXES} axes")
        if abs(scale) > _MOST_SCALE or width(*bounds) > _MOST_BITS:
            raise UnrepresentableError(self.origin, "combines values too far apart in size")
        return Tensor(op, self.origin, tuple(operands), attrs, shape, scale, *bounds)

    def checked(
        self, op: str, operands: Sequence[Tensor], shape: Shape, form: Format, /, **attrs: Attribute
    ) -> Tensor:
        """An operator that declares its result's scale and bits."""
        if form.bits > (MOST_DECLARED_BITS if operands else MOST_STORED_BITS):
            raise UnrepresentableError(self.origin, "has numbers too large to be held exactly")
        bounds = (0, 1 << form.bits - 1) if op == "relu" else _span(form.bits)
        return self.make(op, operands, shape, form.scale, bounds, **form._asdict(), **attrs)

    def weight(self, values: Array, form: Format, name: str, *, trainable: bool = False) -> Tensor:
        flags = {"trainable": 1} if trainable else {}
        tensor = self.checked("weight", (), values.shape, form, shape=values.shape, **flags)
        tensor.origin, tensor.values = name, values
        return tensor

    def constant(self, values: Array | int, scale: int = 0) -> Tensor:
        """Equal constants are shared, since the verifier reads each."""
        array = np.asarray(values, np.int64)
        key = (array.shape, scale, array.tobytes())
        if key not in self._constants:
            bounds = int(array.min()), int(array.max())
            attrs: dict[str, Attribute] = {"shape": array.shape, "scale": scale}
            self._constants[key] = self.make("constant", (), array.shape, scale, bounds, **attrs)
            self._constants[key].values = array
        return self._constants[key]

    def view(
        self, op: str, x: Tensor, shape: Shape, /, *more: Tensor, **attrs: Attribute
    ) -> Tensor:
        tensor = self.make(op, (x, *more), shape, x.scale, (x.low, x.high), **attrs)
        tensor.pending = x.pending
        return tensor

    def reshape(self, x: Tensor, shape: Shape) -> Tensor:
        return x if x.shape == shape else self.view("reshape", x, shape, shape=shape)

    def slice(self, x: Tensor, axis: int, positions: range) -> Tensor:
        starts, steps, shape = [0] * len(x.shape), [1] * len(x.shape), list(x.shape)
        starts[axis], steps[axis], shape[axis] = positions.start, positions.step, len(positions)
        return self.view("slice", x, tuple(shape), starts=starts, steps=steps, shape=shape)

    def pad(self, x: Tensor, pads: Sequence[int], value: int = 0) -> Tensor:
        if not any(pads):
            return x
        rank = len(x.shape)
        shape = tuple(pads[i] + size + pads[rank + i] for i, size in enumerate(x.shape))
        tensor = self.view("pad", x, shape, pads=pads, value=value)
        tensor.low, tensor.high = min(x.low, value), max(x.high, value)
        return tensor

    def aligned(self, op: str, a: Tensor, b: Tensor) -> Tensor:
        """add, sub, maximum or minimum."""
        scale, lows, highs = _aligned(a, b)
        bounds = {
            "add": (sum(lows), sum(highs)),
            "sub": (lows[0] - highs[1], highs[0] - lows[1]),
            "maximum": (max(lows), max(highs)),
            "minimum": (min(lows), min(highs)),
        }[op]
        tensor = self.make(op, (a, b), np.broadcast_shapes(a.shape, b.shape), scale, bounds)
        tensor.pending = a.pending or b.pending
        return tensor

    def concat(self, a: Tensor, b: Tensor, axis: int) -> Tensor:
        scale, lows, highs = _aligned(a, b)
        shape = (*a.shape[:axis], a.shape[axis] + b.shape[axis], *a.shape[axis + 1 :])
        tensor = self.make("concat", (a, b), shape, scale, (min(lows), max(highs)), axis=axis)
        tensor.pending = a.pending or b.pending
        return tensor

    def join(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        """By halves, since the verifier limits how long a chain of views may be."""
        if len(parts) == 1:
            return parts[0]
        half = len(parts) // 2
        return self.concat(self.join(parts[:half], axis), self.join(parts[half:], axis), axis)

    def less(self, a: Tensor, b: Tensor) -> Tensor:
        return self.make("less", (a, b), np.broadcast_shapes(a.shape, b.shape), 0, (0, 1))

    def neither(self, a: Tensor, b: Tensor) -> Tensor:
        """Of two truth values that are never both 1."""
        tensor = self.aligned("sub", self.constant(1), self.aligned("add", a, b))
        tensor.low = 0
        return tensor

    def equal(self, a: Tensor, b: Tensor) -> Tensor:
        return self.neither(self.less(a, b), self.less(b, a))

    def argmax(self, x: Tensor, axis: int) -> Tensor:
        shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        return self.make("argmax", [x], shape, 0, (0, x.shape[axis] - 1), axis=axis)

    def mul(self, a: Tensor, b: Tensor) -> Tensor:
        shape = np.broadcast_shapes(a.shape, b.shape)
        tensor = self.make("mul", (a, b), shape, a.scale + b.scale, _product_bounds(a, b))
        by_number = any(t.op == "constant" and t.values.size == 1 for t in (a, b))
        tensor.pending = a.pending or b.pending or not by_number
        return tensor

    def contraction(
        self, op: str, operands: Sequence[Tensor], shape: Shape, terms: int, **attrs: Attribute
    ) -> Tensor:
        """linear, conv or matmul, with sums of `terms` products."""
        a, b, *bias = operands
        scale = a.scale + b.scale
        reach = a.magnitude * b.magnitude * terms
        reach += sum(t.magnitude << scale - t.scale for t in bias)
        tensor = self.make(op, operands, shape, scale, (-reach, reach), **attrs)
        tensor.pending = True
        return tensor

    def sum(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        count = math.prod(x.shape[axis] for axis in axes)
        shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
        tensor = self.view("sum", x, shape, axes=axes)
        tensor.low, tensor.high = x.low * count, x.high * count
        return tensor

    def sqrt(self, x: Tensor, scale: int) -> Tensor:
        high = math.isqrt(max(x.high, 0) << 2 * scale - x.scale)
        return self.make("sqrt", (x,), x.shape, scale, (0, high), scale=scale)

    def lookup(
        self, table: Tensor, key: Tensor, first: int = 0, slopes: Array | None = None
    ) -> Tensor:
        """Without `slopes`, it stands for a function of steps."""
        shape = key.shape + table.shape[1:]
        bounds = table.low, table.high
        tensor = self.make("lookup", (table, key), shape, table.scale, bounds, first=first)
        tensor.slopes = np.broadcast_to(0.0, table.shape[:1]) if slopes is None else slopes
        return tensor


@dataclass
class Output:
    tensor: Tensor
    attrs: dict[str, Attribute]


@dataclass
class IntegerModel:
    inputs: dict[str, Tensor]
    outputs: dict[str, Output]

    def tensors(self) -> list[Tensor]:
        return ordered([*self.inputs.values(), *(out.tensor for out in self.outputs.values())])
