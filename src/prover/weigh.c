// Applying the protocol's weights to tensors on the device.
#include "prover/prover.h"

#include <string.h>

AxisForm form_on_device(const Form *form, Shard shard) {
    AxisForm on_device = {.shard = shard, .scale = form->scale};
    for (int axis = 0; axis < form->rank; axis++)
        on_device.axes[axis] = form->axes[axis]->on_device;
    return on_device;
}

// As the outer product of two short vectors.
void eq_share(Cluster *cluster, const Ext *coordinates, unsigned variables, Ext *out) {
    Arena arena = {0};
    Point point = {.arena = &arena};
    memcpy(point.coordinates, coordinates, variables * sizeof *coordinates);
    const Shape shape = {2,
                         {(int64_t)pow2(variables / 2), (int64_t)pow2(variables - variables / 2)}};
    const Form form = point_form(&point, variables, &shape, 0);
    const Shard shard = shard_of(cluster, &shape);
    VectorCopies copies = {0};
    vectors_list(&copies, form.axes, form.rank);
    vectors_upload(cluster->device, &copies);
    KERNEL(cluster->device, proof, weigh,
           &(WeighJob){.count = shard.count, .weights = form_on_device(&form, shard), .out = out});
    vectors_release(cluster->device, &copies);
    arena_free(&arena);
}

// Runs the job with the weights written out, for the given part of the free axes.
static void bind_with(Device *device, BindJob job, const Form *form, Shard part) {
    Ext *table = DEVICE_ALLOC(device, Ext, part.count);
    KERNEL(device, proof, weigh,
           &(WeighJob){.count = part.count,
                       .weights = form_on_device(form, part),
                       .multiplies = false,
                       .out = table});
    job.weights = table;
    KERNEL(device, proof, bind, &job);
    device_free(device, table);
}

static void bind_shares(Cluster *cluster, BindJob job, const Form *form, size_t source_count,
                        size_t out_count) {
    Device *device = cluster->device;
    const Shape free_shape = form_shape(form);
    const unsigned lg_ranks = cluster->lg_size;
    const Values out = {job.out, VALUES_EXT};
    const bool batches_keep_ranks = share_keeps(cluster, job.batch_stride);
    if (cluster->size == 1 ||
        (batches_keep_ranks && job.kept_stride == 1 && share_keeps(cluster, job.free_stride))) {
        job.kept = share_extent(cluster, job.kept);
        job.out_stride >>= lg_ranks;
        job.batch_stride >>= lg_ranks;
        job.free_stride >>= lg_ranks;
        bind_with(device, job, form, shard_whole(&free_shape));
        return;
    }
    const Values whole = values_zeros(device, VALUES_EXT, out_count << lg_ranks);
    job.out = whole.data;
    if (batches_keep_ranks && job.free_stride == 1 && share_keeps(cluster, job.kept_stride)) {
        job.free = share_extent(cluster, job.free);
        job.batch_stride >>= lg_ranks;
        job.kept_stride >>= lg_ranks;
        bind_with(device, job, form, shard_of(cluster, &free_shape));
        share_sum(cluster, out, whole, out_count);
    } else { // the innermost axes are shorter than the ranks are many
        job.source = share_gather(cluster, job.source, source_count);
        bind_with(device, job, form, shard_whole(&free_shape));
        share_release(cluster, job.source);
        share_take(cluster, out, whole, out_count);
    }
    device_free(device, whole.data);
}

void bind_axes(Prover *prover, Ext *out, Tensor tensor, OperandRuns runs, const Form *form) {
    Cluster *cluster = prover->cluster;
    const Shape *shape = &tensor_info(prover->protocol->circuit, tensor)->shape;
    const Values source = executor_acquire(&prover->executor, tensor);
    const size_t out_stride = pow2(lg_ceil(runs.summed.extent));
    const size_t out_count = share_count(cluster, runs.batch.count ? runs.batch.extent * out_stride
                                                                   : runs.summed.extent);
    if (runs.free.extent == 1)
        KERNEL(prover->device, proof, add_scaled,
               &(AddScaledJob){
                   .count = out_count, .out = out, .source = source, .factor = form_total(form)});
    else
        bind_shares(cluster,
                    (BindJob){.out = out,
                              .source = source,
                              .weights = NULL,
                              .batches = runs.batch.extent,
                              .kept = runs.summed.extent,
                              .free = runs.free.extent,
                              .out_stride = out_stride,
                              .batch_stride = runs.batch.stride,
                              .kept_stride = runs.summed.stride,
                              .free_stride = runs.free.stride},
                    form, share_count(cluster, shape_size(shape)), out_count);
    executor_release(&prover->executor, tensor);
}
