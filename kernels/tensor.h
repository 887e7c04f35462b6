// Exact integer operations on shares of tensors. All pointers are to device memory. Arithmetic
// wraps modulo 2^64, and every result is zero on padding.
#pragma once

#include "kernels/arith/shard.h"
#include "kernels/kernels.h"

// The earliest element that did not fit, as the greatest ~(tag | position); zero if all did.
typedef struct {
    uint64_t *record, tag;
} Misfit;

// out = (a number >> shift) & mask, which must lie in [low, high].
typedef struct {
    Values out;
    unsigned shift;
    int64_t mask, low, high;
    Misfit misfit;
} Digit;

// A sum, which is not stored if there is no `out`, and digits of it.
enum { LINEAR_JOB_TERMS = 8, LINEAR_JOB_DIGITS = 4 };
typedef struct {
    size_t count;
    Shard shard;
    Values out, terms[LINEAR_JOB_TERMS];
    int64_t coefficients[LINEAR_JOB_TERMS], constant;
    int term_count, digit_count;
    Digit digits[LINEAR_JOB_DIGITS];
} LinearJob;

// Source axis s is at offset + the sum of steps[a] x coordinate a over the axes a that drive it,
// sent through its index if it has one.
typedef struct {
    size_t count;
    Shard shard;
    Values out, source;
    int8_t drives[SHARD_MAX_AXES];
    int64_t steps[SHARD_MAX_AXES];
    int source_axes;
    struct {
        int64_t offset, size, stride, index_count;
        const int32_t *index;
    } axes[SHARD_MAX_AXES];
    unsigned source_lg_ranks; // 0 if the source is whole, else it is this rank's share
    size_t source_skipped;    // positions before its first
} ViewJob;

// From a whole padded tensor to a dense array.
typedef struct {
    size_t count;
    Shard shard;
    Values out, source;
} CompactJob;

// From a dense array, less its first `skipped` elements, to runs of a padded tensor's positions:
// element j of run r is position first + r + (j << shard.lg_ranks).
typedef struct {
    size_t count;
    Shard shard;
    Values out, dense;
    size_t skipped, first, run_length;
} ExpandJob;

typedef enum { PAIR_PRODUCT, PAIR_QUOTIENT, PAIR_ROOT, PAIR_LESS, PAIR_GREATER } PairOperation;
typedef struct {
    size_t count;
    PairOperation operation;
    Values out, a, b;
} PairwiseJob;

typedef struct {
    size_t count;
    Shard shard; // of the result
    Values out, source;
    uint8_t source_shifts[SHARD_MAX_AXES];
    unsigned source_lg_ranks;
    int axis;
    size_t length;
    bool position;
} MaximumJob;

// For each row of whole tensors [rows, length]: with its elements in the order of their keys, and
// then of their positions, the position at which the amounts first add up to the row's goal.
typedef struct {
    size_t count;
    Shard shard;
    Values out, goals, keys, amounts; // keys lie in [0, 2^key_bits), and no amount is negative
    size_t length;
    unsigned lg_length, key_bits;
} CutoffJob;

// out[column, x] = table[keys[x], column], from a whole table.
typedef struct {
    size_t count;
    Shard shard;
    Values out, table, keys;
    unsigned lg_keys, lg_columns; // padded; a position is column << lg_keys | x
    unsigned keys_lg_ranks;
    int64_t rows;
    Misfit misfit;
} TableJob;

// Copies elements (i, j, k) of any type between two strided layouts; k varies fastest.
typedef struct {
    size_t count;
    void *to;
    const void *from;
    size_t element_bytes; // 2, 4, or a multiple of 8
    size_t size_j, size_k, to_strides[3], from_strides[3];
} RestrideJob;

// out[i] = the sum of blocks[b * count + i].
typedef struct {
    size_t count, block_count;
    Values out, blocks;
} SumBlocksJob;

// The keys of one lookup. Those of a job are cut into tiles, which are numbered through.
enum { KEY_TILE = 4096 };
typedef struct {
    size_t first_tile;
    Shard shard;
    bool padded;
    Values keys;
    int64_t offset;
} LookupKeys;

// Adds 1 to counts[key + offset] for each key in bounds that names a row.
typedef struct {
    const LookupKeys *lookups;
    size_t lookup_count, tiles;
    int64_t rows;
    int32_t *counts;
} HistogramJob;

typedef struct {
    Values values;
    size_t batch_stride, row_stride, column_stride;
} Matrix;

// out[m, n] += a[m, k] b[k, n] for each batch.
typedef struct {
    Matrix out, a, b;
    size_t batches, m, n, k;
    bool fits_double;        // every partial sum is under 2^53 in size
    unsigned a_bits, b_bits; // that the operands fit, with the sign; 0 if that is not known
} MatmulJob;

#define TENSOR_EACH_KERNELS(X)                                                                     \
    X(compact, CompactJob)                                                                         \
    X(expand, ExpandJob)                                                                           \
    X(pairwise, PairwiseJob)                                                                       \
    X(table, TableJob)                                                                             \
    X(sum_blocks, SumBlocksJob)

struct TensorKernels {
    TENSOR_EACH_KERNELS(DECLARE_EACH_KERNEL)
    void (*linear)(Device *, const LinearJob *);
    void (*view)(Device *, const ViewJob *);
    void (*restride)(Device *, const RestrideJob *);
    void (*maximum)(Device *, const MaximumJob *);
    void (*cutoff)(Device *, const CutoffJob *);
    void (*histogram)(Device *, const HistogramJob *);
    void (*matmul)(Device *, const MatmulJob *);
};
