"""Settles what one sample is. A proof says what the model does to each sample alone."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import onnx
from onnx import numpy_helper

from tessera.arrays import Array, count_samples
from tessera.errors import InputError
from tessera.importer.onnx.quantised import DYNAMIC
from tessera.importer.onnx.source import Source, initializers, label, operator, varying_tensors
from tessera.importer.onnx.trace import Port, Runner, all_tensors

_TRIED_BATCH = 3
_SIZES_AT = {"Reshape": 1, "Expand": 1, "Resize": 3}
_STATES = {"RNN", "GRU", "LSTM"}
_WEIGHTED = {"Conv", "ConvTranspose", "Gather", "Pad", "Slice", "Split", "Resize", "Tile"}


def separate_samples(
    source: Source, ports: dict[str, Port], samples: Mapping[str, Array], runner: Runner
) -> dict[str, Port]:
    """Frees the model of a batch size, or else makes the whole of each input one sample."""
    sizes = {port.fixed_batch for port in ports.values()}
    if 1 in sizes:
        return ports
    fixed, count = max(size or 0 for size in sizes), count_samples(samples)
    rows = [row % count for row in range(fixed or _TRIED_BATCH)]
    together = _attempt(runner, samples, rows)
    if together is None and (fixed or _attempt(runner, samples, [0])):
        return ports  # it runs on one sample only, whatever its input declares
    is_dynamic = any(operator(node) in DYNAMIC for node in source.model.graph.node)
    if together and _is_separate(runner, samples, rows, together, by_size=is_dynamic):
        return ports
    if together and fixed:
        freed = replace(source, model=_for_one_sample(source, ports, samples, rows))
        try:
            runner = Runner(freed, ports, source.outputs)
            if _is_separate(runner, samples, rows, together, by_size=is_dynamic):
                source.model = freed.model
                return ports
        except InputError:
            pass
    size = fixed or count
    shapes = ", ".join(
        f"'{n}' as [samples, {str([size, *p.shape[1:]])[1:]}" for n, p in ports.items()
    )
    source.notices.append(
        f"{_mixer(source, ports, samples, rows)} mixes the rows of the first axis, so that is no "
        f"batch, and {size} rows together are one sample; give `prove` {shapes}. If the rows were "
        "meant as samples, export the model in evaluation mode"
    )
    return {
        name: Port(port.dtype, (size, *port.shape[1:]), 1, grouped=True)
        for name, port in ports.items()
    }


def _attempt(
    runner: Runner, samples: Mapping[str, Array], rows: Sequence[int]
) -> dict[str, Array] | None:
    try:
        return runner.run(samples, rows)
    except InputError:
        return None


def _is_separate(
    runner: Runner,
    samples: Mapping[str, Array],
    rows: Sequence[int],
    together: Mapping[str, Array],
    *,
    by_size: bool,
) -> bool:
    alone = [run for row in rows if (run := _attempt(runner, samples, [row]))]
    return len(alone) == len(rows) and all(
        _agrees(batch, [run[name] for run in alone], by_size=by_size)
        for name, batch in together.items()
    )


def _agrees(batch: object, alone: Sequence[Array], *, by_size: bool = False) -> bool:
    if not isinstance(batch, np.ndarray) or batch.dtype.kind not in "biuf":
        return True
    if batch.size != sum(part.size for part in alone) or by_size:
        return batch.size == sum(part.size for part in alone)
    found, expected = batch.astype(np.float64).ravel(), np.array(alone, np.float64).ravel()
    if batch.shape[:1] != (len(alone),) or alone[0].shape[:1] != (1,):
        found, expected = np.sort(found), np.sort(expected)  # its samples lie on another axis
    slack = 0.01 * abs(expected[np.isfinite(expected)]).max(initial=0)
    return bool(np.allclose(found, expected, 0, slack, equal_nan=True))


def _mixer(
    source: Source, ports: Mapping[str, Port], samples: Mapping[str, Array], rows: Sequence[int]
) -> str:
    runner = Runner(source, ports, all_tensors(source))
    together, *alone = (_attempt(runner, samples, part) for part in (rows, *([r] for r in rows)))
    varying = varying_tensors(source)
    for node in source.model.graph.node if together and all(alone) else ():
        for name in varying.intersection(node.output):
            if together and not _agrees(together[name], [run[name] for run in alone if run]):
                return f"node '{label(node)}' ({node.op_type})"
    return "the model"


def _for_one_sample(
    source: Source, ports: Mapping[str, Port], samples: Mapping[str, Array], rows: Sequence[int]
) -> onnx.ModelProto:
    """Takes the batch size out of the constants that an exporter has written it into."""
    model, batch = onnx.ModelProto(), len(rows)
    model.CopyFrom(source.model)
    runner, varying = Runner(source, ports, all_tensors(source)), varying_tensors(source)
    values = runner.run(samples, [0] * batch) | initializers(source)
    others = [runner.run(samples, [row] + [0] * (batch - 1)) for row in {*rows[1:4], rows[-1]}]
    for node in model.graph.node:
        result = next(filter(None, node.output))
        if result not in varying or not isinstance(values[result], np.ndarray):
            continue
        changed = np.any([values[result] != other[result] for other in others], axis=0)
        axis = _batch_axis(changed, batch)
        for position, name in enumerate(node.input):
            if name in values and name not in varying:
                value = _unbatched(node, position, values[name], changed.shape, axis, batch)
                if value is not None:
                    node.input[position] = f"{name}:{result}"
                    model.graph.initializer.append(
                        numpy_helper.from_array(value, node.input[position])
                    )
    return model


def _batch_axis(changed: Array, batch: int) -> int | None:
    """The axis along which only the first sample's part has changed, as a block or in steps."""
    for axis, size in enumerate(changed.shape):
        places = np.flatnonzero(np.moveaxis(changed, axis, 0).reshape(size, -1).any(axis=1))
        if size % batch == 0 and (np.all(places < size // batch) or not np.any(places % batch)):
            return axis
    return None


def _unbatched(
    node: onnx.NodeProto,
    position: int,
    value: Array,
    shape: Sequence[int],
    axis: int | None,
    batch: int,
) -> Array | None:
    """A constant operand as it is for one sample, or None if it stays."""
    if axis is None or not isinstance(value, np.ndarray):
        return None
    if _SIZES_AT.get(node.op_type) == position and value.size:
        return np.array([size // batch if i == axis else size for i, size in enumerate(shape)])
    if node.op_type in _STATES:
        own = {4: 0, 5: 1, 6: 1}.get(position, -1)
    else:
        own = axis - len(shape) + value.ndim
        is_matrix = node.op_type in ("MatMul", "Gemm") and position < 2 and value.ndim <= 2
        if node.op_type in _WEIGHTED or is_matrix or own < 0 or value.shape[own] != shape[axis]:
            return None
    if own < 0 or value.shape[own] % batch:
        return None
    first, *rest = np.split(value, batch, own)
    return first if all(np.array_equal(first, part) for part in rest) else None
