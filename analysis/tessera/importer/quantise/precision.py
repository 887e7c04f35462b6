"""Chooses scales and widths. A committed number costs one cell for every 16 bits."""

from dataclasses import dataclass

from tessera.arrays import Array
from tessera.importer.floats.calibrate import Range, probe_positions, range_of
from tessera.importer.quantise.fixed_point import bits_above_point, fitting, holding
from tessera.importer.quantise.integer import MOST_STORED_BITS, Format

CELL_BITS = 16
# At least this much room is left above the greatest magnitude seen in calibration.
HEADROOM = 4

_TRAINABLE_SCALE = 24
_TRAINABLE_REACH = 4.0  # a trainable weight has room for this, or for HEADROOM times its peak
_TRAINING_HEADROOM_BITS = 4  # more, since activations grow as a model learns
_SPARE_BITS = 2  # of resolution, once the second cell is paid for anyway


def range_of_constant(values: Array) -> Range:
    probes = values.flat[probe_positions(values.size)] if values.size > 4096 else values.ravel()
    return range_of(probes, values.min(), values.max())


@dataclass(frozen=True)
class Precision:
    name: str
    resolution: int  # bits kept below a tensor's typical magnitude
    most_bits: int
    headroom: int = HEADROOM  # more where a second cell is paid for anyway
    training: bool = False
    by_column: bool = False  # the narrowest column or channel sets a tensor's scale

    def scale_for(self, typical: float) -> int:
        return self.resolution + 1 - bits_above_point(typical)

    def covering(self, magnitude: float, typical: float) -> Format:
        """One cell if that resolves `typical` well enough; outliers make it two."""
        narrow = fitting(magnitude, CELL_BITS)
        if not typical or narrow.scale >= self.scale_for(typical):
            return narrow
        finest = fitting(magnitude, self.most_bits).scale
        return holding(magnitude, min(self.scale_for(typical) + _SPARE_BITS, finest))

    def activation(self, peak: float, typical: float) -> Format:
        # A tensor that calibration never saw move still gets room to.
        scale, bits = self.covering(self.headroom * (peak or 1), typical)
        return Format(
            scale,
            min(bits + self.training * _TRAINING_HEADROOM_BITS, max(self.most_bits, 2 * CELL_BITS)),
        )

    def matrix(self, values: Range) -> Format:
        if self == STANDARD:
            return fitting(values.peak, CELL_BITS)
        return self.covering(values.peak, values.typical)

    def trainable(self, values: Range, most_scale: int = 256) -> Format:
        reach = max(HEADROOM * values.peak, _TRAINABLE_REACH)
        wanted = max(_TRAINABLE_SCALE, self.scale_for(values.typical) + _SPARE_BITS)
        scale = min(wanted, most_scale, fitting(reach, MOST_STORED_BITS).scale)
        return holding(reach, scale)


STANDARD = Precision("standard", resolution=7, most_bits=25)
# Tried in turn, until the integer model agrees with ONNX Runtime.
PRECISIONS = (
    STANDARD,
    Precision("fine", 13, 28, headroom=16),
    Precision("finest", 22, 32, headroom=16),
    Precision("by column", 22, MOST_STORED_BITS, headroom=16, by_column=True),
)
