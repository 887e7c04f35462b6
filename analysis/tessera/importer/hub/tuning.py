"""What fine-tuning may change in a language model: adapters, and weights of the model itself."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from tessera.arrays import Array

# By norm: the projections into which its gain is folded, unless one of them can change.
NORMED = {"attention": ("q", "k", "v"), "mlp": ("gate", "up")}


@dataclass(frozen=True)
class Adapter:
    """Adds `scaling` B A x to each of some projections, which share A and have a B each."""

    projections: tuple[str, ...]
    rank: int
    scaling: float
    # A, and the Bs one under another.
    read: Callable[[], tuple[Array, Array]] | None = None

    @property
    def name(self) -> str:
        return "".join(self.projections)


@dataclass(frozen=True)
class Tuning:
    adapters: Mapping[int, Sequence[Adapter]] = field(default_factory=dict)  # by layer
    trained: frozenset[str] = frozenset()  # the model's own weights, as the graph names them

    def __bool__(self) -> bool:
        return bool(self.adapters or self.trained)

    def adapter_of(self, layer: int, projection: str) -> Adapter | None:
        return next((a for a in self.adapters.get(layer, ()) if projection in a.projections), None)

    def trains(self, name: str) -> bool:
        return name in self.trained or name.endswith((".lora_A", ".lora_B"))

    def keeps_gain(self, layer: int, norm: str) -> bool:
        """Folding it would change what a step of training does."""
        parts = [f"{norm}.gain", f"{norm}.offset", *(f"{name}.weight" for name in NORMED[norm])]
        return any(f"layers.{layer}.{part}" in self.trained for part in parts) or any(
            self.adapter_of(layer, name) for name in NORMED[norm]
        )
