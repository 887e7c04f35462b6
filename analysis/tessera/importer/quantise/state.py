"""What lowering knows so far: each float node's integer tensor, and how to make it an operand.

Results stay exact and wide for as long as they can, since only rounding commits cells.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tessera.arrays import Array
from tessera.importer.floats.calibrate import Range
from tessera.importer.floats.decisions import sharp_nodes
from tessera.importer.floats.graph import Graph, Node
from tessera.importer.quantise.demands import (
    SMALL,
    clipped_squares,
    raw_columns,
    steep_functions,
    with_bounds,
    with_plain_sources,
)
from tessera.importer.quantise.fixed_point import bits_above_point, fitting, holding, quantise
from tessera.importer.quantise.integer import (
    MOST_DECLARED_BITS,
    MOST_STORED_BITS,
    Builder,
    Format,
    Tensor,
    UnrepresentableError,
)
from tessera.importer.quantise.precision import CELL_BITS, HEADROOM, Precision, range_of_constant

# Past this, the prover has to split operands and commit carries.
EXACT_BITS = 61
# A tensor with this much more resolution than it needs is not worth rounding again.
_SLACK_BITS = 2
# At the precision `by column`, a column's range is resolved this much less than a typical value.
_COLUMN_ALLOWANCE = 64
_SINGLE_DIGITS = 24
_SHORT_VECTOR = 256


class Lowering(Builder):
    def __init__(self, graph: Graph, ranges: Mapping[Node, Range], precision: Precision) -> None:
        super().__init__()
        self.rectified: set[Node] = set()  # what a Relu takes, and the terms of that
        for node in reversed(graph.nodes()):
            if node.op == "Relu" or (node.op == "Add" and node in self.rectified):
                self.rectified.update(node.inputs)
        self.embeddings: dict[Node, Tensor] = {}
        self.matrices: dict[tuple[str, float, float], Format] = {}
        self.precision = precision
        self.trained = graph.trained
        self.moving = set(graph.trained)  # what changes as they do
        for node in graph.nodes():
            if not self.moving.isdisjoint(node.inputs):
                self.moving.add(node)
        self.ranges = {
            node: self._by_column(seen) for node, seen in with_bounds(graph, ranges).items()
        }
        self.steep = steep_functions(graph, ranges)
        # These keep all their bits.
        self.sharp = (
            sharp_nodes(graph)
            | raw_columns(graph)
            | clipped_squares(graph)
            | with_plain_sources(node.inputs[0] for node in self.steep)
        )
        # Calibration may have met only the first few tokens.
        counts = [node.attrs["count"] for node in graph.nodes() if node.op == "Index"]
        self.vocabulary: int = max(counts, default=0)
        self.tensors: dict[Node, Tensor] = {}
        self._unrounded: dict[Node, Tensor] = {}
        self._stored: dict[tuple[Node, Format], Tensor] = {}
        self._weights: dict[object, list[Tensor]] = defaultdict(list)

    def _by_column(self, seen: Range) -> Range:
        if not (self.precision.by_column and seen.finest):
            return seen
        return replace(seen, typical=min(seen.typical, _COLUMN_ALLOWANCE * seen.finest))

    def format(self, node: Node, *, sharp: bool = True) -> Format:
        """What the calibration asks for."""
        seen = self.ranges[node]
        room = max(HEADROOM * seen.peak, self.vocabulary * (node.integer or seen.whole))
        if node.integer:
            return Format(0, min(max(holding(room, 0).bits, CELL_BITS), MOST_DECLARED_BITS))
        if sharp and node in self.sharp:
            return fitting(room or HEADROOM, MOST_STORED_BITS)
        precision = (
            replace(self.precision, training=True) if node in self.moving else self.precision
        )
        form = precision.activation(seen.peak, seen.typical)
        keeps_units = seen.whole and form.scale < 0 and seen.peak <= 2**_SINGLE_DIGITS
        return holding(room, 0) if keeps_units else form

    def exact(self, node: Node) -> Tensor:
        if node.op != "Constant":
            return self.tensors[node]
        values = self.constant_range(node)
        if node in self.sharp:
            digits = _SINGLE_DIGITS if node.value.dtype == np.float32 else MOST_STORED_BITS
            return self.stored(node, self._resolving(node, digits))
        if node.literal is not None:
            return self.stored(node, fitting(values.peak, self.precision.resolution + 10))
        # Each element of a vector scales a channel of its own, so the small ones matter too.
        sizes = abs(values.probes[values.probes != 0])
        typical = min(float(np.quantile(sizes, 0.1)), values.typical) if sizes.size else 0
        form = self.precision.covering(values.peak, typical)
        if node.size <= _SHORT_VECTOR:
            form = max(form, self._resolving(node, self.precision.resolution + 2))
        return self.stored(node, form)

    def _resolving(self, node: Node, digits: int) -> Format:
        """Gives a constant's smallest element that many digits, as far as a weight can."""
        peak = self.constant_range(node).peak
        smallest = float(abs(node.value[node.value != 0]).min(initial=peak))
        finest = fitting(peak, MOST_STORED_BITS).scale
        return holding(peak, min(digits - bits_above_point(smallest), finest))

    def decided(self, node: Node, decision: Node) -> Tensor:
        """An operand of a decision, which is better made before rounding where that is cheap."""
        if node.op == "Constant":
            return self.exact(node)
        if node.integer:
            return self.settled(node)
        x = self._unrounded.get(node, self.tensors[node])
        if node not in self.sharp and max(node.size, decision.size) > SMALL:
            x = self.tensors[node] if decision.size <= node.size else self.settled(node)
        return x if node in self.sharp or x.bits <= 2 * MOST_STORED_BITS else self.narrow(node)

    def settled(self, node: Node) -> Tensor:
        """Rests on no uncommitted product."""
        return self.narrow(node) if self.exact(node).pending else self.exact(node)

    def narrow(self, node: Node) -> Tensor:
        """Fit to enter a product."""
        x = self.exact(node)
        if node.op == "Constant":
            return x
        form = self.format(node)
        widest = max(form.bits, self.precision.most_bits) + 1
        keeps_its_own_format = node.op in ("Exponentials", "InverseNorm", "Ordinal")
        is_narrow = x.scale <= form.scale + _SLACK_BITS and x.bits <= widest
        if x.pending or not (is_narrow or keeps_its_own_format):
            self._unrounded.setdefault(node, x)
            self.tensors[node] = self.rescale(x, form, node.name)
        return self.tensors[node]

    def for_layer(self, node: Node) -> Tensor:
        """A layer needs no more bits of a tensor because a decision does."""
        x = self.narrow(node)
        if node not in self.sharp or node.integer or node.op == "Constant":
            return x
        return self.rescale(x, self.format(node, sharp=False), node.name)

    def rescale(self, x: Tensor, form: Format, origin: str | None = None) -> Tensor:
        if x.scale - form.scale > x.bits:
            return self.zeros(x)
        tensor = self.checked("rescale", [x], x.shape, no_finer(form, x))
        tensor.origin = origin or tensor.origin
        return tensor

    def zeros(self, x: Tensor) -> Tensor:
        """In place of a tensor that always rounds to zero."""
        if self.precision.training or self.trained:
            raise UnrepresentableError(self.origin, "is too small for a gradient to pass")
        return self.view("expand", self.constant(0), x.shape, shape=x.shape)

    def at_scale_zero(self, x: Tensor) -> Tensor:
        """Of a tensor whose scale is not positive."""
        return self.aligned("add", x, self.constant(0)) if x.scale else x

    def beside(self, node: Node, other: Tensor) -> Tensor:
        """A constant that is added to `other` or stands beside it, at its scale if that serves."""
        values = self.constant_range(node)
        if node in self.sharp and (node.integer or values.peak >= 2.0**-other.scale):
            return self.exact(node)
        scale = other.scale
        if scale == 0 and values.typical:
            scale = max(0, self.precision.scale_for(values.typical) + CELL_BITS // 2)
        return self.stored(node, holding(values.peak, min(scale, self.offset_format(node).scale)))

    def offset_format(self, node: Node) -> Format:
        """Two cells, or three where a price stands beside a rate."""
        peak = self.constant_range(node).peak
        two_cells = fitting(peak, 2 * CELL_BITS)
        is_uneven = node.size <= _SHORT_VECTOR and self._resolving(node, CELL_BITS) > two_cells
        return (
            fitting(peak, MOST_STORED_BITS) if is_uneven or self.precision.by_column else two_cells
        )

    def constant_range(self, node: Node) -> Range:
        values = range_of_constant(node.value)
        if not math.isfinite(values.peak):
            raise UnrepresentableError(self.origin, "uses infinity outside a Softmax's mask")
        if not self.precision.by_column:
            return values
        axes = range(node.value.ndim)
        pooled = [tuple(other for other in axes if other != kept) for kept in axes]
        peaks = np.hstack([0, *(abs(node.value).max(others) for others in pooled)])
        return self._by_column(
            replace(values, finest=float(peaks[peaks > 0].min(initial=values.peak)))
        )

    def stored(self, node: Node, form: Format, *, trainable: bool = False) -> Tensor:
        """A Constant as a weight if it is learned, and otherwise in public."""
        if node in self.trained and not trainable:
            form, trainable = self.precision.trainable(self.constant_range(node)), True
        if node.integer and not trainable:
            form = holding(self.constant_range(node).peak, 0)
        if (node, form) not in self._stored:
            if form.bits > EXACT_BITS + 1:
                raise UnrepresentableError(self.origin, "has numbers too large to be held exactly")
            integers = quantise(node.value, form)
            self._stored[node, form] = (
                self._committed(node, integers, form, trainable=True)
                if node in self.trained
                else self.weight(integers, form, node.name, trainable=True)
                if trainable
                else self._committed(node, integers, form)
                if node.learned
                else self._public(node, integers.astype(np.int64), form.scale)
            )
        return self._stored[node, form]

    def stored_integers(self, node: Node, integers: Array, form: Format) -> Tensor:
        """Likewise, of a Constant that is already rounded."""
        whole = integers.astype(np.int64)
        return (
            self._committed(node, whole, form) if node.learned else self.constant(whole, form.scale)
        )

    def _committed(
        self, node: Node, integers: Array, form: Format, *, trainable: bool = False
    ) -> Tensor:
        """A parameter that a loop uses again is committed once."""
        # Whole cells cost the same, and say less about the values.
        form = Format(form.scale, max(form.bits, CELL_BITS))
        twins = self._weights[node.name, node.shape, form, trainable]
        for twin in twins:
            if np.array_equal(twin.values, integers):
                return twin
        twins.append(self.weight(integers, form, node.name, trainable=trainable))
        return twins[-1]

    def _public(self, node: Node, values: Array, scale: int) -> Tensor:
        if node.literal and not values.any():
            # An epsilon that guards a division must not vanish.
            values = values + int(math.copysign(1, node.literal))
        common = int(np.bitwise_or.reduce(values, axis=None))
        zeros = (common & -common).bit_length() - 1 if common else 0
        if node.integer or not common:
            return self.constant(values, 0)
        return self.constant(values >> zeros, scale - zeros)


def no_finer(form: Format, x: Tensor) -> Format:
    """`form` without the resolution that `x` does not have, or the room that it cannot use."""
    scale = min(form.scale, x.scale)
    bits = form.bits - (form.scale - scale)
    reachable = x.bits - (x.scale - scale) + (scale < x.scale)
    return Format(scale, max(min(max(bits, min(form.bits, CELL_BITS)), reachable), 2))
