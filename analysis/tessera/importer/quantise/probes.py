"""Looks inside an integer model, by giving the engine copies of it with other outputs."""

import math
from collections.abc import Iterator, Mapping

from tessera.arrays import Array
from tessera.importer.floats.calibrate import probe_positions
from tessera.importer.quantise import engine
from tessera.importer.quantise.fixed_point import bits_above_point
from tessera.importer.quantise.integer import (
    Builder,
    Format,
    IntegerModel,
    Output,
    Tensor,
    UnrepresentableError,
)

_MOST_OUTPUTS, _OUTPUT_BITS = 16, 54
_SPARE_BITS = 8  # above a tensor's true size, since it may be far off


def probed(
    model: IntegerModel, peaks: Mapping[Tensor, float], samples: Mapping[str, Array]
) -> Iterator[tuple[Tensor, Array]]:
    """The tensors of `peaks`, operands first, as real numbers at their `probe_positions`.

    It ends early where the engine refuses to show one.
    """
    tensors = [tensor for tensor in model.tensors() if tensor in peaks]
    for first in range(0, len(tensors), _MOST_OUTPUTS):
        group = dict(enumerate(tensors[first : first + _MOST_OUTPUTS]))
        try:
            outputs = {str(i): Output(_probe(x, peaks[x]), {}) for i, x in group.items()}
            with engine.loaded(IntegerModel(model.inputs, outputs)) as ready:
                found = ready.outputs(samples)
        except UnrepresentableError:
            return
        yield from ((tensor, found[str(i)]) for i, tensor in group.items())


def _probe(x: Tensor, peak: float) -> Tensor:
    builder, size = Builder(), math.prod(x.shape)
    places = builder.constant(probe_positions(size))
    x = builder.view("take", builder.reshape(x, (size,)), places.shape, places, axis=0)
    finest = _OUTPUT_BITS - _SPARE_BITS - bits_above_point(peak or 1)
    if x.bits <= _OUTPUT_BITS or x.scale <= max(finest, 0):
        return x
    return builder.checked("rescale", [x], x.shape, Format(max(finest, 0), _OUTPUT_BITS))
