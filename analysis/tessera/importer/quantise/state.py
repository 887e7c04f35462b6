"""What lowering knows so far: each float node's integer tensor, and how to make it an operand.

Results stay exact and wide for as long as they can, since only rounding commits cells.
"""

import math
from collections.abc import Mapping

import numpy as np

from tessera.arrays import Array
from tessera.importer.floats.calibrate import Range
from tessera.importer.floats.graph import Graph, Node
from tessera.importer.quantise.fixed_point import fitting, holding, quantise
from tessera.importer.quantise.integer import Builder, Format, Tensor, UnrepresentableError
from tessera.importer.quantise.precision import CELL_BITS, HEADROOM, Precision, range_of_constant

# Past this, the prover has to split operands and commit carries.
EXACT_BITS = 61
# A tensor with this much more resolution than it needs is not worth rounding again.
_SLACK_BITS = 2


class Lowering(Builder):
    def __init__(self, graph: Graph, ranges: Mapping[Node, Range], precision: Precision) -> None:
        super().__init__()
        self.rectified: set[Node] = set()  # what a Relu takes, and the terms of that
        for node in reversed(graph.nodes()):
            if node.op == "Relu" or (node.op == "Add" and node in self.rectified):
                self.rectified.update(node.inputs)
        self.embeddings: dict[Node, Tensor] = {}
        self.ranges = ranges
        self.precision = precision
        self.tensors: dict[Node, Tensor] = {}
        self._stored: dict[tuple[Node, Format], Tensor] = {}

    def format(self, node: Node) -> Format:
        """What the calibration asks for."""
        seen = self.ranges[node]
        if node.integer:
            return Format(0, max(holding(HEADROOM * seen.peak, 0).bits, CELL_BITS))
        return self.precision.activation(seen.peak, seen.typical)

    def exact(self, node: Node) -> Tensor:
        if node.op != "Constant":
            return self.tensors[node]
        values = self.constant_range(node)
        if node.literal is not None:
            return self.stored(node, fitting(values.peak, self.precision.resolution + 10))
        # Each element of a vector scales a channel of its own, so the small ones matter too.
        sizes = abs(values.probes[values.probes != 0])
        typical = float(np.quantile(sizes, 0.1)) if sizes.size else 0
        return self.stored(node, self.precision.covering(values.peak, typical))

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
        keeps_its_own_format = node.op in ("Exponentials", "InverseNorm")
        is_narrow = x.scale <= form.scale + _SLACK_BITS and x.bits <= widest
        if x.pending or not (is_narrow or keeps_its_own_format):
            self.tensors[node] = self.rescale(x, form, node.name)
        return self.tensors[node]

    def rescale(self, x: Tensor, form: Format, origin: str | None = None) -> Tensor:
        tensor = self.checked("rescale", [x], x.shape, no_finer(form, x))
        tensor.origin = origin or tensor.origin
        return tensor

    def beside(self, node: Node, other: Tensor) -> Tensor:
        """A constant that is added to or compared with `other`, at its scale where that serves."""
        values = self.constant_range(node)
        scale = other.scale
        if scale == 0 and values.typical:
            scale = max(0, self.precision.scale_for(values.typical) + CELL_BITS // 2)
        scale = min(scale, fitting(values.peak, 2 * CELL_BITS).scale)
        return self.stored(node, holding(values.peak, scale))

    def constant_range(self, node: Node) -> Range:
        values = range_of_constant(node.value)
        if not math.isfinite(values.peak):
            raise UnrepresentableError(self.origin, "uses infinity outside a Softmax's mask")
        return values

    def stored(self, node: Node, form: Format, *, trainable: bool = False) -> Tensor:
        """A Constant as a weight if it is learned, and otherwise in public."""
        if node.integer and not trainable:
            form = holding(self.constant_range(node).peak, 0)
        if node.learned and not trainable:
            # Whole cells cost the same, and say less about the values.
            form = Format(form.scale, max(form.bits, CELL_BITS))
        if (node, form) not in self._stored:
            values = quantise(node.value, form)
            self._stored[node, form] = (
                self.weight(values, form, node.name, trainable=trainable)
                if node.learned
                else self._public(node, values.astype(np.int64), form.scale)
            )
        return self._stored[node, form]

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
