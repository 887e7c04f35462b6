"""A segment's one equation (protocol.md, Claims)."""

from .circuit import Cells, Commitment, Product, Public, Sum, Tensor, View
from .field import ZERO, E
from .messages import Affine
from .weights import Weights


class Equation:
    """The weighted sums of `products` and `fresh`, plus `computed`, add up to `total`."""

    def __init__(self) -> None:
        self.total = Affine()
        self.computed = ZERO
        self.products: list[tuple[Product, Weights]] = []
        self.fresh: dict[Commitment, list[tuple[Cells, Weights]]] = {}

    def claim(self, tensor: Tensor, weights: Weights) -> None:
        waiting = [(tensor, weights)]
        while waiting:
            tensor, weights = waiting.pop()
            if isinstance(tensor, Sum):
                if tensor.constant:
                    self.computed += weights.total().times(tensor.constant)
                waiting += [(term, weights * E(factor)) for factor, term in reversed(tensor.terms)]
            elif isinstance(tensor, View):
                waiting.append((tensor.source, weights.through(tensor)))
            elif isinstance(tensor, Public):
                self.computed += weights.weigh(tensor.values)
            elif isinstance(tensor, Product):
                self.products.append((tensor, weights))
            else:
                assert isinstance(tensor, Cells) and tensor.commitment
                self.fresh.setdefault(tensor.commitment, []).append((tensor, weights))
