// Moving between a whole table and its shares, of which rank q holds the positions q modulo P.
// Counts are of one share.
#pragma once

#include "cluster/cluster.h"
#include "kernels/tensor.h"
#include "verifier/circuit/shape.h"

static inline size_t share_count(const Cluster *cluster, size_t positions) {
    return div_ceil(positions, (size_t)cluster->size);
}

// Of the positions under `extent`, how many are this rank's.
static inline size_t share_extent(const Cluster *cluster, size_t extent) {
    return (extent + (size_t)(cluster->size - 1 - cluster->rank)) >> cluster->lg_size;
}

// Whether a step of `stride` positions stays on one rank.
static inline bool share_keeps(const Cluster *cluster, size_t stride) {
    return stride % (size_t)cluster->size == 0;
}

// Refuses a number of ranks over which a commitment does not split.
Status shares_check_cluster(const Cluster *cluster);

Shard shard_of(const Cluster *cluster, const Shape *shape);
Shard shard_whole(const Shape *shape);

Values values_alloc(Device *device, ValueType type, size_t count);
Values values_zeros(Device *device, ValueType type, size_t count);

// The whole of `rows` tables whose shares are `stride` apart, in new memory.
Values share_gather_rows(Cluster *cluster, Values shares, size_t rows, size_t stride, size_t count);
// The whole table, which on a single rank is the share itself. Give it back with `share_release`.
Values share_gather(Cluster *cluster, Values share, size_t count);
void share_release(Cluster *cluster, Values whole);
void share_take(Cluster *cluster, Values share, Values whole, size_t count);
// A whole table, in new memory, that has this rank's share and zeros elsewhere.
Values share_spread(Cluster *cluster, Values share, size_t count);
// [columns][rows] from [rows][columns], in new memory.
Values values_transpose(Device *device, Values from, size_t rows, size_t columns);
// This rank's share of the sum of every rank's whole table, which is overwritten.
void share_sum(Cluster *cluster, Values share, Values whole, size_t count);

// Replaces every rank's table by the sum of them all. It takes any number of ranks; NULL is one.
void values_sum_over(Cluster *cluster, Values values, size_t count);

// A whole padded tensor as a dense array of int64_t in new device memory.
Values tensor_compact(Device *device, Values whole, const Shape *shape);
// This rank's share of a dense array in device memory.
void share_from_dense(Cluster *cluster, Values share, Values dense, const Shape *shape);
