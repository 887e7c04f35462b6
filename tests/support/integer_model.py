"""docs/spec/operators.md in Python's big integers, written from that page and sharing no code.

A tensor is an array of Python ints for one sample, so nothing here can wrap.
"""

import itertools
import math
import re
from dataclasses import dataclass
from fractions import Fraction
from urllib.parse import unquote

import h5py
import numpy as np

LIST_KEYS = {"shape", "axes", "pads", "strides", "dilations", "starts", "steps", "gradient"}


class Refused(Exception):
    """A sample broke a rule that says "must"."""

    def __init__(self, node, sample=None):
        super().__init__(f"node {node}, sample {sample}")
        self.node, self.sample = node, sample


@dataclass
class Line:
    op: str
    name: str
    operands: list
    attrs: dict
    gradient: list = ()


@dataclass
class Fixed:
    ints: np.ndarray
    scale: int

    def __post_init__(self):
        self.ints = big(self.ints)

    def at(self, scale):
        return big(self.ints << scale - self.scale)


def big(values):
    return np.asarray(values).astype(object) if np.ndim(values) else np.array(int(values), object)


def each(function, *arrays):
    return big(np.frompyfunc(function, len(arrays), 1)(*arrays))


def rounded(v, n):
    return big((v + (1 << n - 1)) >> n if n > 0 else v << -n)


def must(holds):
    if not np.all(holds):
        raise Refused(None)


def fit(v, bits):
    must((v >= -(1 << bits - 1)) & (v < 1 << bits - 1))
    return v


def aligned(a, b):
    scale = max(a.scale, b.scale)
    return a.at(scale), b.at(scale), scale


def to_fixed(reals, scale, bits):
    exact = np.asarray(reals).astype(object)
    return Fixed(fit(each(lambda x: round(Fraction(x) * Fraction(2) ** scale), exact), bits), scale)


def gather(ints, positions, outside=0):
    """Position -1 stands for what lies outside."""
    return big(np.append(ints.ravel(), big([outside]))[positions])


def moved_positions(op, shape, attrs, indices=None):
    """For each element of the result, where it stands in the flattened operand."""
    at = np.arange(math.prod(shape)).reshape(shape)
    if op == "reshape":
        return at.reshape(attrs["shape"])
    if op == "transpose":
        return at.transpose(attrs["axes"])
    if op == "expand":
        return np.broadcast_to(at, attrs["shape"])
    if op == "take":
        return at.take(indices.ints.astype(int), attrs["axis"])
    if op == "pad":
        return np.pad(at, np.reshape(attrs["pads"], (2, -1)).T, constant_values=-1)
    ranges = zip(attrs["starts"], attrs["steps"], attrs["shape"], strict=True)
    return at[np.ix_(*(start + step * np.arange(size) for start, step, size in ranges))]


def window_positions(x_shape, w_shape, strides, pads, dilations, groups=1):
    """[..., O, *space, C / groups, *kernel]: the element of x that meets each weight."""
    rank = len(w_shape) - 2
    lead, (channels, *space) = x_shape[: -rank - 1], x_shape[-rank - 1 :]
    sizes = [
        (space[i] + pads[i] + pads[rank + i] - dilations[i] * (w_shape[2 + i] - 1) - 1)
        // strides[i]
        + 1
        for i in range(rank)
    ]
    at = np.arange(math.prod(x_shape)).reshape(-1, channels, *space)
    result = np.full((len(at), w_shape[0], *sizes, *w_shape[1:]), -1)
    for out, place, channel, tap in itertools.product(
        range(w_shape[0]), np.ndindex(*sizes), range(w_shape[1]), np.ndindex(*w_shape[2:])
    ):
        source = [place[i] * strides[i] + tap[i] * dilations[i] - pads[i] for i in range(rank)]
        if all(0 <= source[i] < space[i] for i in range(rank)):
            first = out // (w_shape[0] // groups) * w_shape[1]
            result[(..., out, *place, channel, *tap)] = at[(..., first + channel, *source)]
    return result.reshape(lead + result.shape[1:])


def linear(x, w, b=None):
    scale = x.scale + w.scale
    return Fixed(x.ints @ w.ints.T + (b.at(scale) if b else 0), scale)


def conv(x, w, b=None, **attrs):
    rank, scale = w.ints.ndim - 2, x.scale + w.scale
    windows = gather(x.ints, window_positions(x.ints.shape, w.ints.shape, **attrs))
    kernels = np.expand_dims(w.ints, tuple(range(1, 1 + rank)))
    sums = (windows * kernels).sum(tuple(range(-rank - 1, 0)))
    return Fixed(sums + (b.at(scale).reshape(-1, *[1] * rank) if b else 0), scale)


def relu(x, scale, bits):
    n = x.scale - scale
    return Fixed(rounded(fit(x.ints, bits + n) * big(x.ints >= 0), n), scale)


def div(a, b, scale, bits):
    n = scale - a.scale + b.scale
    top, bottom = fit(a.ints << max(n, 0), 61), fit(b.ints << max(-n, 0), 61)
    must(bottom > 0)
    return Fixed(fit((2 * top + bottom) // (2 * bottom), bits), scale)


def sqrt(x, scale):
    must(x.ints >= 0)
    return Fixed(each(math.isqrt, fit(x.at(2 * scale), 61)), scale)


def lookup(table, key, slopes=None, first=0):
    rows = key.ints - first
    must((rows >= 0) & (rows < len(table.ints)))
    return Fixed(fit(table.ints, 32)[big(rows).astype(int)], table.scale)


def exponentials(x, table, mask=None, *, axis, shift, bits):
    keep = np.broadcast_to(mask.ints if mask else 1, x.ints.shape)
    must((keep == 0) | (keep == 1))
    keep = keep == 1
    must(keep.any(axis))
    q = fit(x.ints, 61) >> shift
    gaps = np.where(keep, q, q.min()).max(axis, keepdims=True) - q
    must(gaps[keep] < 1 << bits)
    last, count_bits = len(table.ints) - 1, x.ints.shape[axis].bit_length()
    rows = np.where(keep, np.minimum(gaps, last), last).astype(int)
    return Fixed((table.ints[rows] << count_bits) + big(rows == 0), table.scale + count_bits)


def attention(q, ks, vs, table, max_tokens, *, shift, bits):
    """For one token, given the keys and values of those up to it."""
    share = len(q.ints) // len(ks[0].ints)
    keys, values = (np.stack([x.ints for x in xs]).repeat(share, 1) for xs in (ks, vs))
    steps = fit((keys * q.ints).sum(-1), 61) >> shift
    gaps = steps.max(0) - steps
    must(gaps < 1 << bits)
    rows = np.append(table.ints, big([0]))[np.minimum(gaps, len(table.ints)).astype(int)]
    weights = ((rows << max_tokens.bit_length()) + big(gaps == 0))[..., None]
    total = weights.sum(0)
    return Fixed(((2 * (weights * values).sum(0) + total) // (2 * total)).ravel(), vs[0].scale)


def of_aligned(function):
    def rule(a, b, **attrs):
        left, right, scale = aligned(a, b)
        return Fixed(function(left, right, **attrs), scale)

    return rule


RULES = {
    "linear": linear,
    "conv": conv,
    "matmul": lambda a, b: Fixed(a.ints @ b.ints, a.scale + b.scale),
    "add": of_aligned(np.add),
    "sub": of_aligned(np.subtract),
    "mul": lambda a, b: Fixed(a.ints * b.ints, a.scale + b.scale),
    "sum": lambda x, axes: Fixed(x.ints.sum(tuple(axes), keepdims=True), x.scale),
    "rescale": lambda x, scale, bits: Fixed(fit(rounded(x.ints, x.scale - scale), bits), scale),
    "relu": relu,
    "div": div,
    "sqrt": sqrt,
    "less": lambda a, b: Fixed(each(lambda p, q: int(p < q), *aligned(a, b)[:2]), 0),
    "maximum": of_aligned(np.maximum),
    "minimum": of_aligned(np.minimum),
    "max": lambda x, axis: Fixed(fit(x.ints, 61).max(axis, keepdims=True), x.scale),
    "argmax": lambda x, axis: Fixed(fit(x.ints, 61).argmax(axis, keepdims=True), 0),
    "lookup": lookup,
    "exponentials": exponentials,
    "concat": of_aligned(lambda a, b, axis: np.concatenate([a, b], axis)),
}


def parse(text):
    lines = []
    for op, name, *words in filter(None, map(str.split, text.splitlines())):
        attrs = {}
        for key, value in (word.split("=") for word in words if "=" in word):
            numbers = [int(number) for number in value.split(",") if number]
            attrs[key] = numbers if key in LIST_KEYS else numbers[0]
        operands = [word for word in words if "=" not in word]
        lines.append(Line(op, name, operands, attrs, attrs.pop("gradient", [])))
    return lines


class Model:
    """`stored` has the integers of every weight and constant, by name."""

    def __init__(self, text, stored):
        self.text, self.lines = text, parse(text)
        self.stored = {name: big(values) for name, values in stored.items()}

    @classmethod
    def read(cls, path):
        with h5py.File(path) as file:
            groups = [file[group] for group in ("weights", "constants") if group in file]
            stored = {name: group[name][()] for group in groups for name in group}
            return cls(file["graph"][()].tobytes().decode(), stored)

    def write(self, path):
        with h5py.File(path, "w") as file:
            file.attrs["format"] = "tessera-model"
            is_newer = self.of_kind("tokens") or re.search("trainable=2|gradient=", self.text)
            is_newer = is_newer or any(len(line.operands) == 3 for line in self.of_kind("lookup"))
            file.attrs["format_version"] = 2 if is_newer else 1
            file["graph"] = np.frombuffer(self.text.encode(), np.uint8)
            for line in self.of_kind("weight", "constant"):
                file[f"{line.op}s/{line.name}"] = self.stored[line.name].astype(np.int64)

    def of_kind(self, *ops):
        return [line for line in self.lines if line.op in ops]

    def forward(self, sample, earlier=()):
        """Every tensor of one sample by name; or of one token, given those of the earlier ones."""
        tensors = {}
        for line in self.lines:
            operands = [tensors[name] for name in line.operands]
            try:
                if line.op in ("tokens", "place", "attention"):
                    result = self._apply_at_place(line, operands, sample, [*earlier, tensors])
                else:
                    result = self._apply(line, operands, sample)
            except Refused:
                raise Refused(unquote(line.name)) from None
            if line.op != "output":
                tensors[line.name] = result
        return tensors

    def _apply_at_place(self, line, operands, token, places):
        [port] = self.of_kind("tokens")
        if line.op == "tokens":
            must(0 <= token < port.attrs["vocabulary"] and len(places) <= port.attrs["max"])
            return Fixed(token, 0)
        if line.op == "place":
            return Fixed(operands[0].ints[len(places) - 1], operands[0].scale)
        ks, vs = ([place[name] for place in places] for name in line.operands[1:3])
        return attention(operands[0], ks, vs, operands[3], port.attrs["max"], **line.attrs)

    def forward_tokens(self, tokens):
        places = []
        for token in tokens:
            places.append(self.forward(int(token), places))
        last = places[-1]
        return {
            name: Fixed(np.stack([place[name].ints for place in places]), last[name].scale)
            for name in (line.operands[0] for line in self.of_kind("output"))
        }

    def _apply(self, line, operands, sample):
        attrs = line.attrs
        if line.op == "input":
            reals = np.reshape(sample[unquote(line.name)], attrs["shape"])
            must(not attrs.get("integer") or reals == np.floor(reals))
            return to_fixed(reals, attrs["scale"], attrs["bits"])
        if line.op == "float32":
            singles = np.float32(np.reshape(sample[unquote(line.name)], attrs["shape"]))
            must(np.isfinite(singles))
            return Fixed(big(np.sign(singles).astype(int) * abs(singles).view(np.int32)), 0)
        if line.op in ("weight", "constant"):
            ints = self.stored[line.name].reshape(attrs["shape"])
            return Fixed(fit(ints, attrs.get("bits", 62)), attrs["scale"])
        if line.op == "output":
            return fit(operands[0].ints, 54)
        if line.op in RULES:
            return RULES[line.op](*operands, **attrs)
        x, *indices = operands
        positions = moved_positions(line.op, x.ints.shape, attrs, *indices)
        return Fixed(gather(x.ints, positions, attrs.get("value", 0)), x.scale)

    def infer(self, inputs):
        """The outputs as `tessera infer` writes them."""
        runs = []
        for number, row in enumerate(zip(*inputs.values(), strict=True)):
            try:
                if self.of_kind("tokens"):
                    runs.append(self.forward_tokens(*row))
                else:
                    runs.append(self.forward(dict(zip(inputs, row, strict=True))))
            except Refused as refusal:
                raise Refused(refusal.node, number) from None
        outputs = {}
        for line in self.of_kind("output"):
            ints = np.stack([run[line.operands[0]].ints for run in runs]).astype(np.int64)
            scale = runs[0][line.operands[0]].scale
            outputs[unquote(line.name)] = ints if line.attrs.get("integer") else ints / 2.0**scale
        return outputs
