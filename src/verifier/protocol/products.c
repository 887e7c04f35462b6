#include "verifier/protocol/products.h"

#include "verifier/circuit/shape.h"

static OperandRuns runs_of(const Circuit *circuit, const TensorInfo *product, bool is_b) {
    return operand_runs(&tensor_info(circuit, product->inputs[is_b])->shape,
                        product->as.contraction, is_b);
}

static Shape block_shape(const Circuit *circuit, const TensorInfo *product) {
    const Shape *a = &tensor_info(circuit, product->inputs[0])->shape;
    const OperandRuns runs = runs_of(circuit, product, false);
    Shape shape = {0};
    shape_append(&shape, a, runs.batch);
    shape_append(&shape, a, runs.summed);
    return shape.rank ? shape : (Shape){1, {1}};
}

bool products_begin(Protocol *protocol, Products *products, int depth) {
    TensorClaims *open = &protocol->segment.product_claims;
    *products =
        (Products){.claims = ARENA_ALLOC(protocol->segment.scratch, TensorClaim, open->count),
                   .blocks = ARENA_ALLOC(protocol->segment.scratch, Block, open->count),
                   .point.arena = protocol->segment.scratch};
    size_t kept = 0;
    for (size_t i = 0; i < open->count; i++) {
        const TensorInfo *info = tensor_info(protocol->circuit, open->items[i].tensor);
        if (info->depth == depth) {
            products->blocks[products->count] =
                (Block){block_shape(protocol->circuit, info), products->count, 0};
            products->claims[products->count++] = open->items[i];
        } else {
            open->items[kept++] = open->items[i];
        }
    }
    open->count = kept;
    products->length = blocks_stack(products->blocks, products->count);
    products->variables = lg_ceil(products->length);
    const bool fits = products->variables <= MAX_VARIABLES;
    channel_require(protocol_channel(protocol), fits, "the statement's products are too large");
    return products->count > 0 && fits;
}

Form products_free_form(const Circuit *circuit, const TensorClaim *claim, bool is_b) {
    const TensorInfo *info = tensor_info(circuit, claim->tensor);
    const int first =
        info->as.contraction.batch_axes + (is_b ? runs_of(circuit, info, false).free.count : 0);
    Form form = {
        is_b ? ext_of(1) : claim->form.scale, runs_of(circuit, info, is_b).free.count, {0}};
    for (int axis = 0; axis < form.rank; axis++)
        form.axes[axis] = claim->form.axes[first + axis];
    const int axes_of_operands =
        first + form.rank + (is_b ? 0 : runs_of(circuit, info, true).free.count);
    if (axes_of_operands == 0 && !is_b) // the result's one axis is neither operand's
        form.scale = form_total(&claim->form);
    return form;
}

void products_send_sum(Protocol *protocol, Products *products, const Ext *sum) {
    // The products' claims leave the running equation, and the sum that was sent leaves its total.
    products->claim = message_single(&protocol->messages, sum);
    equation_add_total(protocol, ext_of_signed(-1), products->claim);
}

static void claim_operand(Protocol *protocol, const TensorClaim *claim, const Form *at_point,
                          bool is_b, Ext challenge) {
    const TensorInfo *info = tensor_info(protocol->circuit, claim->tensor);
    const OperandRuns runs = runs_of(protocol->circuit, info, is_b);
    const Form free_axes = products_free_form(protocol->circuit, claim, is_b);
    Form form = {ext_mul(challenge, free_axes.scale),
                 runs.batch.count + runs.free.count + runs.summed.count,
                 {0}};
    if (runs.batch.count + runs.summed.count == 0) // the block's one axis is not the operand's
        form.scale = ext_mul(form.scale, form_total(at_point));
    for (int axis = 0; axis < runs.batch.count; axis++)
        form.axes[axis] = is_b ? at_point->axes[axis]
                               : vector_product(protocol->segment.scratch, at_point->axes[axis],
                                                claim->form.axes[axis]);
    for (int axis = 0; axis < runs.summed.count; axis++)
        form.axes[runs.summed.first + axis] = at_point->axes[runs.batch.count + axis];
    for (int axis = 0; axis < runs.free.count; axis++)
        form.axes[runs.free.first + axis] = free_axes.axes[axis];
    equation_add(protocol, info->inputs[is_b], form);
}

void products_end(Protocol *protocol, Products *products, const Ext ends[2]) {
    const Pair pair = message_pair(&protocol->messages, ends);
    // The sumcheck leaves claim = A(r) B(r), where A and B stack the claims' operands with their
    // free axes summed away. A(r) and B(r) then become claims on those operands.
    require_equal(&protocol->messages, products->claim, pair.product, "a product is wrong");
    Ext challenges[2];
    channel_challenges(protocol_channel(protocol), challenges, 2);
    equation_add_total(protocol, challenges[0], pair.left);
    equation_add_total(protocol, challenges[1], pair.right);
    for (size_t i = 0; i < products->count; i++) {
        const Block *block = &products->blocks[i];
        const Form at_point =
            point_form(&products->point, products->variables, &block->shape, block->offset);
        for (int side = 0; side < 2; side++)
            claim_operand(protocol, &products->claims[block->item], &at_point, side,
                          challenges[side]);
    }
}
