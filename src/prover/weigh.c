// Applying the protocol's weights to tensors on the device.
#include "prover/prover.h"

#include <string.h>

Weights weights_of(Arena *arena, const Form *form, VectorCopies *copies) {
    Weights weights = {.scale = form->scale, .shape = form_shape(form)};
    if (form->rank == 0)
        return weights;
    FactoredClaim *factors = &weights.factors;
    *factors = claim_factor(arena, &(TensorClaim){.form = *form}, 0);
    if (form->rank == 1) {
        if (!ext_is_zero(ext_sub(form->scale, ext_of(1))))
            factors->columns =
                vector_outer(arena, factors->rows, factors->columns, 0, factors->columns->count);
        factors->rows = NULL;
    }
    vectors_list(copies, (Vector *[]){factors->columns, factors->rows}, factors->rows ? 2 : 1);
    return weights;
}

void weigh(const Cluster *cluster, WeighJob job, const Weights *weights) {
    job.scale = weights->scale;
    if (weights->factors.columns)
        job.weights = claim_term(&weights->factors);
    job.lg_ranks = cluster->lg_size;
    job.rank = (unsigned)cluster->rank;
    KERNEL(cluster->device, proof, weigh, &job);
}

// As the outer product of two short vectors.
void eq_share(Cluster *cluster, const Ext *coordinates, unsigned variables, Ext *out) {
    Arena arena = {0};
    Point point = {.arena = &arena};
    memcpy(point.coordinates, coordinates, variables * sizeof *coordinates);
    const Shape shape = {2,
                         {(int64_t)pow2(variables / 2), (int64_t)pow2(variables - variables / 2)}};
    const Form form = point_form(&point, variables, &shape, 0);
    const size_t count = share_count(cluster, pow2(variables));
    VectorCopies copies = {0};
    const Weights weights = weights_of(&arena, &form, &copies);
    vectors_upload(cluster->device, &copies);
    weigh(cluster, (WeighJob){.count = count, .out = out, .length = count}, &weights);
    vectors_release(cluster->device, &copies);
    arena_free(&arena);
}

// Runs the job with the weights written out, for the share of the free axes that `holders` give
// this rank.
static void bind_with(const Cluster *holders, BindJob job, const Weights *weights) {
    Ext *table = NULL;
    if (holders->size > 1 || weights->factors.rows) {
        const size_t count = share_count(holders, shape_size(&weights->shape));
        table = DEVICE_ALLOC(holders->device, Ext, count);
        weigh(holders, (WeighJob){.count = count, .out = table, .length = count}, weights);
    }
    job.weights = table ? table : weights->factors.columns->on_device;
    KERNEL(holders->device, proof, bind, &job);
    device_free(holders->device, table);
}

static void bind_shares(Cluster *cluster, BindJob job, const Weights *weights, size_t source_count,
                        size_t out_count) {
    Device *device = cluster->device;
    const Cluster alone = cluster_alone(device);
    const unsigned lg_ranks = cluster->lg_size;
    const Values out = {job.out, VALUES_EXT};
    const bool batches_keep_ranks = share_keeps(cluster, job.batch_stride);
    if (cluster->size == 1 ||
        (batches_keep_ranks && job.kept_stride == 1 && share_keeps(cluster, job.free_stride))) {
        job.kept = share_extent(cluster, job.kept);
        job.out_stride >>= lg_ranks;
        job.batch_stride >>= lg_ranks;
        job.free_stride >>= lg_ranks;
        bind_with(&alone, job, weights);
        return;
    }
    const Values whole = values_zeros(device, VALUES_EXT, out_count << lg_ranks);
    job.out = whole.data;
    if (batches_keep_ranks && job.free_stride == 1 && share_keeps(cluster, job.kept_stride)) {
        job.free = share_extent(cluster, job.free);
        job.batch_stride >>= lg_ranks;
        job.kept_stride >>= lg_ranks;
        bind_with(cluster, job, weights);
        share_sum(cluster, out, whole, out_count);
    } else { // the innermost axes are shorter than the ranks are many
        job.source = share_gather(cluster, job.source, source_count);
        bind_with(&alone, job, weights);
        share_release(cluster, job.source);
        share_take(cluster, out, whole, out_count);
    }
    device_free(device, whole.data);
}

void bind_axes(Prover *prover, Ext *out, size_t count, Tensor tensor, OperandRuns runs,
               const Weights *weights) {
    Cluster *cluster = prover->cluster;
    const Shape *shape = &tensor_info(prover->protocol->circuit, tensor)->shape;
    const size_t out_stride = pow2(lg_ceil(runs.summed.extent));
    const size_t out_count = share_count(cluster, runs.batch.count ? runs.batch.extent * out_stride
                                                                   : runs.summed.extent);
    if (runs.batch.extent * runs.summed.extent < count << cluster->lg_size)
        device_zero(prover->device, out, count * sizeof *out);
    bind_shares(cluster,
                (BindJob){.out = out,
                          .source = executor_acquire(&prover->executor, tensor),
                          .weights = NULL,
                          .batches = runs.batch.extent,
                          .kept = runs.summed.extent,
                          .free = runs.free.extent,
                          .out_stride = out_stride,
                          .batch_stride = runs.batch.stride,
                          .kept_stride = runs.summed.stride,
                          .free_stride = runs.free.stride},
                weights, share_count(cluster, shape_size(shape)), out_count);
    executor_release(&prover->executor, tensor);
}
