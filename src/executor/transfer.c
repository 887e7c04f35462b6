#include "executor/transfer.h"

#include <stdlib.h>

enum {
    MAX_PIECE = 1 << 21, // positions that a rank reads at a time
    // Up to this many, reading them all on every rank costs less than an exchange.
    MAX_UNDEALT = 1 << 16,
};

typedef struct {
    Cluster *cluster;
    const TensorInfo *info;
    Status *status;
    void *loaded; // room for a piece of a private tensor
} Upload;

static ValueType dense_type(const TensorInfo *info) {
    return info->kind == TENSOR_PRIVATE && info->as.loader.load_narrow ? VALUES_INT16
                                                                       : VALUES_INT64;
}

static Status load(const TensorInfo *info, size_t first, size_t count, void *to) {
    return dense_type(info) == VALUES_INT16
               ? info->as.loader.load_narrow(info->as.loader.context, first, count, to)
               : info->as.loader.load(info->as.loader.context, first, count, to);
}

// The elements at these positions, in new device memory.
static Values read_piece(const Upload *upload, Range positions, size_t *skipped) {
    Device *device = upload->cluster->device;
    const TensorInfo *info = upload->info;
    *skipped = shape_elements_before(&info->shape, positions.first);
    const size_t count =
        shape_elements_before(&info->shape, positions.first + positions.count) - *skipped;
    const Values dense = values_alloc(device, dense_type(info), count);
    if (!device_is_live(device) || count == 0)
        return dense;
    if (upload->loaded && *upload->status == STATUS_OK)
        *upload->status = load(info, *skipped, count, upload->loaded);
    device_copy(device, dense.data, upload->loaded ? upload->loaded : info->as.values + *skipped,
                count * value_bytes(dense.type));
    return dense;
}

// Each rank reads `piece` positions, a multiple of the ranks, one after the other from `first` on.
static void deal_stretch(const Upload *upload, Values share, size_t first, size_t piece) {
    Cluster *cluster = upload->cluster;
    Device *device = cluster->device;
    const Shard shard = shard_of(cluster, &upload->info->shape);
    const size_t done = first >> cluster->lg_size, bytes = value_bytes(share.type);
    ExpandJob job = {.count = piece,
                     .shard = shard,
                     .out = values_from(share, done),
                     .first = first + shard.rank * piece,
                     .run_length = piece >> cluster->lg_size};
    job.dense = read_piece(upload, (Range){job.first, piece}, &job.skipped);
    if (cluster->size == 1) {
        KERNEL(device, tensor, expand, &job);
    } else {
        job.out = values_alloc(device, share.type, piece);
        KERNEL(device, tensor, expand, &job);
        void *received = device_alloc(device, piece, bytes);
        cluster_all_to_all(cluster, received, job.out.data, job.run_length * bytes);
        device_copy(device, values_from(share, done).data, received,
                    min_size(piece, shard.count - done) * bytes);
        device_free(device, received);
        device_free(device, job.out.data);
    }
    device_free(device, job.dense.data);
}

void transfer_upload(Cluster *cluster, const TensorInfo *info, Values share, Status *status) {
    const size_t ranks = (size_t)cluster->size, size = shape_size(&info->shape);
    const bool dealt = size > MAX_UNDEALT;
    const size_t piece =
        dealt ? min_size(MAX_PIECE, round_up(share_count(cluster, size), ranks)) : size;
    Upload upload = {cluster, info, status};
    if (info->kind == TENSOR_PRIVATE && device_is_live(cluster->device))
        upload.loaded = host_alloc(piece, value_bytes(dense_type(info)));
    for (size_t first = 0; dealt && first < size; first += piece * ranks)
        deal_stretch(&upload, share, first,
                     min_size(piece, round_up(share_count(cluster, size - first), ranks)));
    if (!dealt) {
        size_t skipped;
        const Values dense = read_piece(&upload, (Range){0, size}, &skipped);
        share_from_dense(cluster, share, dense, &info->shape);
        device_free(cluster->device, dense.data);
    }
    free(upload.loaded);
}

void transfer_download(Cluster *cluster, Values share, const Shape *shape, int64_t *values) {
    const Values whole = share_gather(cluster, share, share_count(cluster, shape_size(shape)));
    const Values dense = tensor_compact(cluster->device, whole, shape);
    if (!cluster->device->dry)
        device_download(cluster->device, values, dense.data,
                        shape_elements(shape) * sizeof *values);
    device_free(cluster->device, dense.data);
    share_release(cluster, whole);
}
