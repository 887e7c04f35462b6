"""Rows that are picked by public indices, or by a hidden one (gradients.md)."""

from collections.abc import Sequence
from functools import reduce
from operator import add

from .errors import expect
from .layouts import SAMPLES, Layout
from .values import Value


def gather(x: Value, axis: int, index: Sequence[int]) -> Value:
    """An entry of -1 gives zeros."""
    if index[0] >= 0 and all(entry == index[0] + i for i, entry in enumerate(index)):
        return x.slice(axis, index[0], len(index))
    return x.remap(x.plain_map().over(axis, len(index), 1, 0, index))


def rows(data: Value, index: Sequence[int]) -> Value:
    wide = data.wide.map(
        lambda t: gather(Value.of(data.circuit, t, data.layout), SAMPLES, index).wide.tensor()
    )
    return Value(wide.single(), data.layout.resize(SAMPLES, len(index)), data.scale)


def scatter(x: Value, axis: int, index: Sequence[int], size: int) -> Value:
    takers: list[list[int]] = [[] for _ in range(size)]
    for row, position in enumerate(index):
        takers[position].append(row)
    count = max(map(len, takers))
    expect(size + (count - 1) * (size + len(index)) <= 2**22, "a gradient is scattered too widely")
    rounds = ([each[r] if r < len(each) else -1 for each in takers] for r in range(count))
    return reduce(add, (gather(x, axis, taken) for taken in rounds))


def one_hot(key: Value, axis: int, n: int) -> Value:
    line = Layout.of([(axis, n)])
    key = key.single().at_scale(0)
    positions = Value.public(key.circuit, line, 0, n - 1, range(n))
    bits = Value.commit(key.circuit, line.resize_by(key.layout), 1, signed=False)
    bits.sum({axis}).offset(-1).wide.zero()
    (bits.contract(positions, {axis}) - key).wide.zero()
    return bits
