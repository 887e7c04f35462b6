// One rank's share of a padded tensor, and the integers in it.
#pragma once

#include "kernels/arith/extension.h"

enum { SHARD_MAX_AXES = 8 };

// Element i of the share is position (i << lg_ranks) + rank of the whole. A position holds the
// coordinate of axis a from bit shifts[a] up to the bits of the axis before it.
typedef struct {
    int axes;
    uint32_t dims[SHARD_MAX_AXES];
    uint8_t shifts[SHARD_MAX_AXES];
    unsigned lg_ranks, rank;
    size_t count; // elements in the share, padding included
} Shard;

SCALAR size_t shard_position(const Shard *shard, size_t i) {
    return i << shard->lg_ranks | shard->rank;
}

SCALAR size_t shard_coordinate(const Shard *shard, size_t position, int axis) {
    return (axis ? position & (pow2(shard->shifts[axis - 1]) - 1) : position) >>
           shard->shifts[axis];
}

// False on padding.
SCALAR bool shard_contains(const Shard *shard, size_t position) {
    for (int axis = 0; axis < shard->axes; axis++)
        if (shard_coordinate(shard, position, axis) >= shard->dims[axis])
            return false;
    return true;
}

typedef enum {
    VALUES_INT16, // for weights, and never the result of a matrix product
    VALUES_INT32,
    VALUES_INT64,
    VALUES_FIELD, // canonical words
    VALUES_EXT,
} ValueType;

typedef struct {
    void *data;
    ValueType type;
} Values;

SCALAR size_t value_bytes(ValueType type) {
    return type == VALUES_INT16   ? sizeof(int16_t)
           : type == VALUES_INT32 ? sizeof(int32_t)
           : type == VALUES_EXT   ? sizeof(Ext)
                                  : sizeof(int64_t);
}

SCALAR Values values_from(Values values, size_t first) {
    values.data = (char *)values.data + first * value_bytes(values.type);
    return values;
}

// The three integer types.
SCALAR int64_t values_load(Values values, size_t i) {
    return values.type == VALUES_INT32   ? ((const int32_t *)values.data)[i]
           : values.type == VALUES_INT16 ? ((const int16_t *)values.data)[i]
                                         : ((const int64_t *)values.data)[i];
}

SCALAR void values_store(Values values, size_t i, int64_t value) {
    if (values.type == VALUES_INT32)
        ((int32_t *)values.data)[i] = (int32_t)value;
    else if (values.type == VALUES_INT16)
        ((int16_t *)values.data)[i] = (int16_t)value;
    else
        ((int64_t *)values.data)[i] = value;
}

// Any type but VALUES_EXT.
SCALAR uint64_t values_load_field(Values values, size_t i) {
    return values.type == VALUES_FIELD ? ((const uint64_t *)values.data)[i]
                                       : gl_from_signed(values_load(values, i));
}

SCALAR Ext values_load_ext(Values values, size_t i) {
    return values.type == VALUES_EXT ? ((const Ext *)values.data)[i]
                                     : ext_of(values_load_field(values, i));
}

// Kernels that work element by element are written once, as `operation_at(job, i)`, and each back
// end wraps them in its own loop. `i` runs up to `job->count`.
#define DECLARE_EACH_KERNEL(operation, Job) void (*operation)(Device *, const Job *);
