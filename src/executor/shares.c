#include "executor/shares.h"

#include "executor/run.h"

_Static_assert((int)SHARD_MAX_AXES == (int)TENSOR_MAX_RANK, "a shard describes any tensor");

Shard shard_whole(const Shape *shape) {
    Shard shard = {.axes = shape->rank, .count = shape_size(shape)};
    for (int axis = 0; axis < shape->rank; axis++) {
        shard.dims[axis] = (uint32_t)shape->dims[axis];
        shard.shifts[axis] = (uint8_t)shape_shift(shape, axis);
    }
    return shard;
}

Shard shard_of(const Cluster *cluster, const Shape *shape) {
    Shard shard = shard_whole(shape);
    shard.lg_ranks = cluster->lg_size;
    shard.rank = (unsigned)cluster->rank;
    shard.count = share_count(cluster, shard.count);
    return shard;
}

Values values_alloc(Device *device, ValueType type, size_t count) {
    return (Values){device_alloc(device, count, value_bytes(type)), type};
}

Values values_zeros(Device *device, ValueType type, size_t count) {
    const Values values = values_alloc(device, type, count);
    device_zero(device, values.data, count * value_bytes(type));
    return values;
}

typedef struct {
    size_t i, j, k;
} Triple;

static void restride(Device *device, Triple sizes, Values to, Triple to_strides, Values from,
                     Triple from_strides) {
    const RestrideJob job = {.count = sizes.i * sizes.j * sizes.k,
                             .to = to.data,
                             .from = from.data,
                             .element_bytes = value_bytes(to.type),
                             .size_j = sizes.j,
                             .size_k = sizes.k,
                             .to_strides = {to_strides.i, to_strides.j, to_strides.k},
                             .from_strides = {from_strides.i, from_strides.j, from_strides.k}};
    KERNEL(device, tensor, restride, &job);
}

Values share_gather_rows(Cluster *cluster, Values shares, size_t rows, size_t stride,
                         size_t count) {
    Device *device = cluster->device;
    const size_t ranks = (size_t)cluster->size, mine = rows * count;
    const Values whole = values_alloc(device, shares.type, ranks * mine);
    const Values by_rank = values_alloc(device, shares.type, ranks * mine);
    restride(device, (Triple){1, rows, count}, whole, (Triple){0, count, 1}, shares,
             (Triple){0, stride, 1});
    cluster_all_gather(cluster, by_rank.data, whole.data, mine * value_bytes(shares.type));
    restride(device, (Triple){1, mine, ranks}, whole, (Triple){0, ranks, 1}, by_rank,
             (Triple){0, 1, mine});
    device_free(device, by_rank.data);
    return whole;
}

Values share_gather(Cluster *cluster, Values share, size_t count) {
    return cluster->size == 1 ? share : share_gather_rows(cluster, share, 1, 0, count);
}

void share_release(Cluster *cluster, Values whole) {
    if (cluster->size > 1)
        device_free(cluster->device, whole.data);
}

void share_take(Cluster *cluster, Values share, Values whole, size_t count) {
    restride(cluster->device, (Triple){1, 1, count}, share, (Triple){0, 0, 1},
             values_from(whole, (size_t)cluster->rank), (Triple){0, 0, (size_t)cluster->size});
}

Values share_spread(Cluster *cluster, Values share, size_t count) {
    const Values whole = values_zeros(cluster->device, share.type, count << cluster->lg_size);
    restride(cluster->device, (Triple){1, 1, count}, values_from(whole, (size_t)cluster->rank),
             (Triple){0, 0, (size_t)cluster->size}, share, (Triple){0, 0, 1});
    return whole;
}

Values values_transpose(Device *device, Values from, size_t rows, size_t columns) {
    const Values to = values_alloc(device, from.type, rows * columns);
    restride(device, (Triple){1, columns, rows}, to, (Triple){0, rows, 1}, from,
             (Triple){0, 1, columns});
    return to;
}

void share_sum(Cluster *cluster, Values share, Values whole, size_t count) {
    Device *device = cluster->device;
    const size_t ranks = (size_t)cluster->size, bytes = count * value_bytes(whole.type);
    if (ranks == 1) {
        device_copy(device, share.data, whole.data, bytes);
        return;
    }
    const Values dealt = values_alloc(device, whole.type, ranks * count);
    restride(device, (Triple){1, ranks, count}, dealt, (Triple){0, count, 1}, whole,
             (Triple){0, 1, ranks});
    cluster_all_to_all(cluster, whole.data, dealt.data, bytes);
    KERNEL(device, tensor, sum_blocks,
           &(SumBlocksJob){.count = count, .block_count = ranks, .out = share, .blocks = whole});
    device_free(device, dealt.data);
}

// Each rank adds up one stretch.
static void sum_piece_over(Cluster *cluster, Values values, size_t count) {
    Device *device = cluster->device;
    const size_t ranks = (size_t)cluster->size, stretch = div_ceil(count, ranks);
    const size_t bytes = value_bytes(values.type);
    const Values padded = values_zeros(device, values.type, ranks * stretch);
    const Values dealt = values_alloc(device, values.type, ranks * stretch);
    device_copy(device, padded.data, values.data, count * bytes);
    cluster_all_to_all(cluster, dealt.data, padded.data, stretch * bytes);
    KERNEL(device, tensor, sum_blocks,
           &(SumBlocksJob){.count = stretch, .block_count = ranks, .out = padded, .blocks = dealt});
    cluster_all_gather(cluster, dealt.data, padded.data, stretch * bytes);
    device_copy(device, values.data, dealt.data, count * bytes);
    device_free(device, dealt.data);
    device_free(device, padded.data);
}

void values_sum_over(Cluster *cluster, Values values, size_t count) {
    enum { PIECE_BYTES = 1 << 29 }; // bounds the memory that it takes
    const size_t piece = PIECE_BYTES / value_bytes(values.type);
    for (size_t first = 0; cluster && first < count; first += piece)
        sum_piece_over(cluster, values_from(values, first), min_size(piece, count - first));
}

Values tensor_compact(Device *device, Values whole, const Shape *shape) {
    const size_t count = shape_elements(shape);
    const Values dense = values_alloc(device, VALUES_INT64, count);
    KERNEL(
        device, tensor, compact,
        &(CompactJob){.count = count, .shard = shard_whole(shape), .out = dense, .source = whole});
    return dense;
}

void share_from_dense(Cluster *cluster, Values share, Values dense, const Shape *shape) {
    const Shard shard = shard_of(cluster, shape);
    KERNEL(cluster->device, tensor, expand,
           &(ExpandJob){.count = shard.count,
                        .shard = shard,
                        .out = share,
                        .dense = dense,
                        .skipped = 0,
                        .first = shard.rank,
                        .run_length = shard.count});
}

Status shares_check_cluster(const Cluster *cluster) {
    if (!is_pow2((uint64_t)cluster->size) || cluster->size > PROOF_MAX_RANKS)
        return FAIL(STATUS_BAD_INPUT, "proofs take a power of two of ranks, up to %d, not %d",
                    PROOF_MAX_RANKS, cluster->size);
    return STATUS_OK;
}
