"""Convolution as a product with a view of windows (lowering-operators.md, Products)."""

from .layouts import ALL_AXES, LAST, SAMPLES, Layout, Map
from .movement import unstride
from .node import Node
from .values import Value

GROUP, INNER, FIRST_TAP = 1, 2, 3
WINDOW = {2, 3, 4}


class Convolution:
    def __init__(self, node: Node) -> None:
        self.node = node
        self.taps = node.operands[1].shape[2:]
        self.channel = c = LAST - len(self.taps)
        self.kernel_names = {c - 1: c, c: INNER}
        self.kernel_names |= {c + 1 + i: FIRST_TAP + i for i in range(len(self.taps))}

    def ungroup(self, v: Value) -> Value:
        c, groups = self.channel, self.node["groups"]
        return v.split({c: Layout.of([(GROUP, groups), (c, v.layout[c] // groups)])})

    def regroup(self, v: Value) -> Value:
        return v.merge({GROUP: self.channel})

    def kernel(self, w: Value) -> Value:
        return self.ungroup(w.rename(self.kernel_names))

    def windows(self, v: Value, backward: bool = False) -> Value:
        c, groups, attributes = self.channel, self.node["groups"], self.node.attributes
        inner = v.layout[c] // groups
        places = Layout.dense((self.node.operands[0] if backward else self.node).shape).resize(c, 1)
        axes = [(GROUP, groups), *enumerate(self.taps, FIRST_TAP), (INNER, inner), *places.axes]
        mapping = Map.plain(v.layout, Layout.of([*axes, (SAMPLES, v.layout[SAMPLES])]))
        mapping.drives |= {GROUP: (c, inner), INNER: (c, 1)}
        for i, axis in enumerate(range(c + 1, LAST + 1)):
            stride, dilation, pad = (attributes[key][i] for key in ("strides", "dilations", "pads"))
            if backward:
                mapping.indexes[axis] = unstride(stride, v.layout[axis])
                stride, dilation, pad = 1, -dilation, -pad
            mapping.drives |= {axis: (axis, stride), FIRST_TAP + i: (axis, dilation)}
            mapping.offsets[axis] = -pad
        return v.remap(mapping)

    def forward(self, x: Value, w: Value, b: Value | None = None) -> Value:
        y = self.regroup(self.kernel(w).contract(self.windows(x), WINDOW))
        return y + b.rename({LAST: self.channel}) if b else y

    def backward(self, operand: int, g: Value, x: Value, w: Value) -> Value:
        c = self.channel
        if operand == 0:
            kernel = self.kernel(w).swap(c, INNER)
            return self.regroup(kernel.contract(self.windows(g, backward=True), WINDOW))
        if operand == 1:
            products = self.windows(x).contract(self.ungroup(g), ALL_AXES - WINDOW - {GROUP, c})
            return self.regroup(products).rename(
                {new: old for old, new in self.kernel_names.items()}
            )
        return g.sum(ALL_AXES - {c}).rename({c: LAST})
