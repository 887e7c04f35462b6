// The prover's side of the contract relation.
#include "verifier/protocol/products.h"
#include "prover/prover.h"

static void fill_block(Prover *prover, const TensorClaim *claim, const Block *block,
                       Ext *const stacks[2]) {
    const Circuit *circuit = prover->protocol->circuit;
    const TensorInfo *info = tensor_info(circuit, claim->tensor);
    const size_t offset = share_count(prover->cluster, block->offset);
    for (int side = 0; side < 2; side++) {
        const Form form = products_free_form(circuit, claim, side);
        const Shape *shape = &tensor_info(circuit, info->inputs[side])->shape;
        bind_axes(prover, stacks[side] + offset, info->inputs[side],
                  operand_runs(shape, info->as.contraction, side), &form);
    }
    Form batch = claim->form;
    batch.scale = ext_of(1);
    batch.rank = info->as.contraction.batch_axes;
    const Shard shard = shard_of(prover->cluster, &block->shape);
    if (batch.rank)
        KERNEL(prover->device, proof, weigh,
               &(WeighJob){.count = shard.count,
                           .weights = form_on_device(&batch, shard),
                           .multiplies = true,
                           .out = stacks[0] + offset});
}

void prove_products(Prover *prover, int depth) {
    Protocol *protocol = prover->protocol;
    Products products;
    if (!products_begin(protocol, &products, depth))
        return;
    const size_t count = share_count(prover->cluster, products.length);
    Ext *a = values_zeros(prover->device, VALUES_EXT, count).data;
    Ext *b = values_zeros(prover->device, VALUES_EXT, count).data;
    VectorCopies copies = {0};
    for (size_t i = 0; i < products.count; i++)
        vectors_list(&copies, products.claims[i].form.axes, products.claims[i].form.rank);
    vectors_upload(prover->device, &copies);
    for (const Block *block = products.blocks; block < products.blocks + products.count; block++)
        fill_block(prover, &products.claims[block->item], block, (Ext *[]){a, b});
    vectors_release(prover->device, &copies);

    const Ext sum = inner_product(prover->cluster, a, b, count);
    products_send_sum(protocol, &products, &sum);
    Ext ends[2];
    inner_product_prove(prover, (InnerProduct){a, b, products.length, products.variables},
                        &products.claim, products.point.coordinates, ends);
    device_free(prover->device, b);
    device_free(prover->device, a);
    products_end(protocol, &products, ends);
}
