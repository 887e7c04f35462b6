// The prover's side of the contract relation.
#include "verifier/protocol/products.h"
#include "prover/prover.h"

// How one operand of a claim becomes its block of a stack. Its free axes are bound, and then the
// first operand gets the batch's weights. If there is nothing to bind, one pass does it all.
typedef struct {
    Tensor tensor;
    OperandRuns runs;
    Weights free, batch;
} Filling;

static Filling plan_filling(Prover *prover, const TensorClaim *claim, int side,
                            VectorCopies *copies) {
    const Circuit *circuit = prover->protocol->circuit;
    Arena *arena = prover->protocol->segment.scratch;
    const TensorInfo *info = tensor_info(circuit, claim->tensor);
    Filling filling = {.tensor = info->inputs[side]};
    filling.runs =
        operand_runs(&tensor_info(circuit, filling.tensor)->shape, info->as.contraction, side);
    const Form free_axes = products_free_form(circuit, claim, side);
    Form batch = claim->form;
    batch.rank = side ? 0 : filling.runs.batch.count;
    batch.scale = filling.runs.free.extent == 1 ? form_total(&free_axes) : ext_of(1);
    if (filling.runs.free.extent > 1)
        filling.free = weights_of(arena, &free_axes, copies);
    filling.batch = weights_of(arena, &batch, copies);
    return filling;
}

static void fill_block(Prover *prover, const Filling *filling, const Block *block, Ext *stack) {
    const Cluster *cluster = prover->cluster;
    const int batch_axes = filling->batch.shape.rank;
    WeighJob job = {.count = share_count(cluster, block_length(block)),
                    .out = stack + share_count(cluster, block->offset),
                    .length = share_count(cluster, shape_size(&block->shape)),
                    .lg_below = batch_axes ? shape_shift(&block->shape, batch_axes - 1) : 0};
    if (filling->runs.free.extent == 1) {
        job.source = executor_acquire(&prover->executor, filling->tensor);
        weigh(cluster, job, &filling->batch);
        executor_release(&prover->executor, filling->tensor);
        return;
    }
    bind_axes(prover, job.out, job.count, filling->tensor, filling->runs, &filling->free);
    job.source = (Values){job.out, VALUES_EXT};
    if (batch_axes)
        weigh(cluster, job, &filling->batch);
}

static void fill_stacks(Prover *prover, const Products *products, Ext *const stacks[2]) {
    Filling *fillings =
        ARENA_ALLOC(prover->protocol->segment.scratch, Filling, 2 * products->count);
    VectorCopies copies = {0};
    for (size_t i = 0; i < 2 * products->count; i++)
        fillings[i] =
            plan_filling(prover, &products->claims[products->blocks[i / 2].item], i % 2, &copies);
    vectors_upload(prover->device, &copies);
    // Neighbouring blocks often have an operand in common, which is then computed only once.
    for (size_t i = 0; i < 2 * products->count; i++) {
        const Tensor operand = fillings[i].tensor;
        const bool is_held = i >= 2 && fillings[i - 2].tensor == operand;
        const bool is_wanted = i + 2 < 2 * products->count && fillings[i + 2].tensor == operand;
        if (is_wanted && !is_held)
            executor_acquire(&prover->executor, operand);
        fill_block(prover, &fillings[i], &products->blocks[i / 2], stacks[i % 2]);
        if (is_held && !is_wanted)
            executor_release(&prover->executor, operand);
    }
    vectors_release(prover->device, &copies);
}

void prove_products(Prover *prover, int depth) {
    Protocol *protocol = prover->protocol;
    Products products;
    if (!products_begin(protocol, &products, depth))
        return;
    const size_t count = share_count(prover->cluster, products.length);
    InnerProduct tables = {.length = products.length, .variables = products.variables};
    tables.a = DEVICE_ALLOC(prover->device, Ext, count);
    tables.b = DEVICE_ALLOC(prover->device, Ext, count);
    fill_stacks(prover, &products, (Ext *[]){tables.a, tables.b});

    Ext first_round[3], ends[2];
    const Ext sum = inner_product_begin(prover, &tables, first_round);
    products_send_sum(protocol, &products, &sum);
    inner_product_prove(prover, tables, &products.claim, products.point.coordinates, ends);
    device_free(prover->device, tables.b);
    device_free(prover->device, tables.a);
    products_end(protocol, &products, ends);
}
