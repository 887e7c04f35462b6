#include "proof/products.h"

#include "proof/shape.h"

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
    Claims *open = &protocol->product_claims;
    *products = (Products){.claims = ARENA_ALLOC(&protocol->scratch, Claim, open->count),
                           .blocks = ARENA_ALLOC(&protocol->scratch, Block, open->count),
                           .point.arena = &protocol->scratch};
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

Weights products_free_weights(const Circuit *circuit, const Claim *claim, bool is_b) {
    const TensorInfo *info = tensor_info(circuit, claim->tensor);
    const int first =
        info->as.contraction.batch_axes + (is_b ? runs_of(circuit, info, false).free.count : 0);
    Weights weights = {
        is_b ? ext_of(1) : claim->weights.scale, runs_of(circuit, info, is_b).free.count, {0}};
    for (int axis = 0; axis < weights.rank; axis++)
        weights.axes[axis] = claim->weights.axes[first + axis];
    const int axes_of_operands =
        first + weights.rank + (is_b ? 0 : runs_of(circuit, info, true).free.count);
    if (axes_of_operands == 0 && !is_b) // the result's one axis is neither operand's
        weights.scale = weights_total(&claim->weights);
    return weights;
}

void products_send_sum(Protocol *protocol, Products *products, const Ext *sum) {
    products->claim = message_single(&protocol->messages, sum);
    claim_total(protocol, ext_of_signed(-1), products->claim);
}

static void claim_operand(Protocol *protocol, const Claim *claim, const Weights *at_point,
                          bool is_b, Ext challenge) {
    const TensorInfo *info = tensor_info(protocol->circuit, claim->tensor);
    const OperandRuns runs = runs_of(protocol->circuit, info, is_b);
    const Weights free_axes = products_free_weights(protocol->circuit, claim, is_b);
    Weights weights = {ext_mul(challenge, free_axes.scale),
                       runs.batch.count + runs.free.count + runs.summed.count,
                       {0}};
    if (runs.batch.count + runs.summed.count == 0) // the block's one axis is not the operand's
        weights.scale = ext_mul(weights.scale, weights_total(at_point));
    for (int axis = 0; axis < runs.batch.count; axis++)
        weights.axes[axis] = is_b ? at_point->axes[axis]
                                  : vector_product(&protocol->scratch, at_point->axes[axis],
                                                   claim->weights.axes[axis]);
    for (int axis = 0; axis < runs.summed.count; axis++)
        weights.axes[runs.summed.first + axis] = at_point->axes[runs.batch.count + axis];
    for (int axis = 0; axis < runs.free.count; axis++)
        weights.axes[runs.free.first + axis] = free_axes.axes[axis];
    claim_add(protocol, info->inputs[is_b], weights);
}

void products_end(Protocol *protocol, Products *products, const Ext ends[2]) {
    const Pair pair = message_pair(&protocol->messages, ends);
    require_equal(&protocol->messages, products->claim, pair.product, "a product is wrong");
    Ext challenges[2];
    channel_challenges(protocol_channel(protocol), challenges, 2);
    claim_total(protocol, challenges[0], pair.left);
    claim_total(protocol, challenges[1], pair.right);
    for (size_t i = 0; i < products->count; i++) {
        const Block *block = &products->blocks[i];
        const Weights at_point =
            point_weights(&products->point, products->variables, &block->shape, block->offset);
        for (int side = 0; side < 2; side++)
            claim_operand(protocol, &products->claims[block->item], &at_point, side,
                          challenges[side]);
    }
}
