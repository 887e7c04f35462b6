"""The products of one depth (protocol.md, A segment, step 4)."""

from .circuit import Product, Shape, split_axes, stack
from .equation import Equation
from .field import E, lg
from .messages import Messages
from .weights import Weights


def table_shape(product: Product) -> Shape:
    k, _ = split_axes(product.a.shape, product.batch, product.summed, product.a_summed_first)
    return product.a.shape[: product.batch] + k or (1,)


def verify_products(messages: Messages, equation: Equation, depth: int) -> None:
    claims = [claim for claim in equation.products if claim[0].depth == depth]
    if not claims:
        return
    equation.products = [claim for claim in equation.products if claim[0].depth != depth]
    shapes = [table_shape(product) for product, _ in claims]
    offsets, length = stack(shapes)

    inner_product = messages.single("inner product")
    claim, z = messages.rounds(inner_product, lg(length), "product round")
    ends = messages.pair("product operands")
    messages.check(claim, ends.product, "a sumcheck of products")
    gamma_a, gamma_b = messages.transcript.point(2)
    equation.total += ends.left * gamma_a + ends.right * gamma_b - inner_product
    for i, offset in offsets.items():
        claim_operands(equation, *claims[i], Weights.at(z, shapes[i], offset), gamma_a, gamma_b)


def claim_operands(
    equation: Equation, product: Product, result: Weights, table: Weights, gamma_a: E, gamma_b: E
) -> None:
    batch, summed = product.batch, product.summed
    m_end = len(product.a.shape) - summed
    n_end = m_end + len(product.b.shape) - batch - summed
    m, n = result.axes[batch:m_end], result.axes[m_end:n_end]
    shared, k = table.axes[:batch], table.axes[batch : batch + summed]

    # A shape [1] that stands for no axes leaves its weight to the scalar.
    result_scalar = Weights(result.scalar, result.axes[n_end:]).total()
    table_scalar = Weights(table.scalar, table.axes[batch + summed :]).total()

    a_axes = tuple(x * y for x, y in zip(shared, result.axes[:batch], strict=True))
    a_axes += k + m if product.a_summed_first else m + k
    b_axes = shared + (k + n if product.b_summed_first else n + k)
    equation.claim(product.a, Weights(gamma_a * table_scalar * result_scalar, a_axes))
    equation.claim(product.b, Weights(gamma_b * table_scalar, b_axes))
