// The prover's operations on tables of field elements. Pointers are to device memory.
#pragma once

#include "kernels/arith/chacha.h"
#include "kernels/arith/grind.h"
#include "kernels/arith/shard.h"
#include "kernels/kernels.h"

// A weight on each element of a tensor: `scale` times one vector an axis, and zero on padding.
typedef struct {
    Shard shard;
    Ext scale;
    const Ext *axes[SHARD_MAX_AXES]; // NULL for all ones
} AxisForm;

// out[i] = the weight of element i, times out[i] if `multiplies`.
typedef struct {
    size_t count;
    AxisForm weights;
    bool multiplies;
    Ext *out;
} WeighJob;

// Writes out vectors that are products: element i is left[(skip + i) >> shift] x
// right[(skip + i) & mask], or zero from `right_count` on. They lie end to end in `out`.
typedef struct {
    size_t first; // in `out`
    const Ext *left, *right;
    size_t skip, mask, right_count;
    unsigned shift;
} VectorProduct;
typedef struct {
    size_t count;
    Ext *out;
    const VectorProduct *products;
    size_t product_count;
} MultiplyVectorsJob;

// A claim's weight on position origin + (row << shift) + column is rows[row] x columns[column].
typedef struct {
    const Ext *rows, *columns;
    size_t origin, row_count, column_count;
    unsigned shift;
} ClaimTerm;

// A table's share is cut into tiles. From `first_tile` up to the next span's, these terms matter.
enum { CLAIM_TILE = 1024, LG_MAX_PARTS = 3, MAX_PARTS = 1 << LG_MAX_PARTS };
typedef struct {
    size_t first_tile, first_term, end_term;
} ClaimSpan;

// The sum of many claims' weights on a table, whose share is cut into `parts` of `part_length`.
// That is a power of two.
typedef struct {
    const ClaimSpan *spans; // the first starts at tile 0
    const ClaimTerm *terms;
    size_t span_count, parts, part_length;
    unsigned lg_ranks, rank;
} TableForm;

// Adds to tally a x parts + b the inner product of part a of the weights and part b of the cells.
typedef struct {
    TableForm weights;
    const int32_t *cells; // zero from `length` on
    size_t length;
    Tally *tallies;
} CrossPartsJob;

// out = the sum of the parts of the weights, each times its factor.
typedef struct {
    TableForm weights;
    Ext factors[MAX_PARTS];
    Ext *out;
} FoldPartsJob;

// out += factor x source.
typedef struct {
    size_t count;
    Ext *out;
    Values source;
    Ext factor;
} AddScaledJob;

// Lays out row i / columns, column i % columns of a table for encoding. An extension element takes
// three rows. The table is zero from `length` on.
typedef struct {
    size_t count;
    uint64_t *matrix;
    size_t stride;
    unsigned lg_columns;
    Values table;
    size_t length;
} SpreadJob;

// Fills `rows` rows of `columns` uniform field elements. Column j is drawn at position
// (j << lg_ranks) + first, and each RANDOM_GROUP_ROWS rows from the next stream, from
// `first_stream` on.
enum { RANDOM_GROUP_ROWS = 4 };
typedef struct {
    size_t count; // columns x groups of rows
    uint64_t *matrix;
    size_t stride, rows, columns, first;
    unsigned lg_ranks;
    Seed seed;
    size_t first_stream;
} RandomJob;

// A leaf of the lookups is the fraction numerator / (bases[base] - key). Most share their base with
// a whole block, which makes them a quarter of the size of two extension elements.
typedef struct {
    int32_t numerator, key;
    uint32_t base;
} Leaf;
typedef struct {
    Leaf *leaves;
    Ext *bases; // the first is alpha
} Fractions;

// One block's leaves: numerator / (offset - key - compressed) in bounds, and 0 / alpha elsewhere.
// With no keys the block is a table: its keys are its positions, and its numerators the negated
// `counts`. It writes bases[base], or with `own_bases` one for each element of the share from
// there on, which hold `compressed` beforehand.
typedef struct {
    size_t count;
    Shard shard;
    Fractions out;
    uint32_t base;
    bool own_bases;
    Values keys;
    const int32_t *counts;
    Ext offset;
} LeavesJob;

// A layer of a forest of fractions is [2][trees][width], numerators first. This writes out the
// `count` leaves as one.
typedef struct {
    size_t count;
    Ext *layer;
    Fractions from;
} WriteLeavesJob;

// Node i of a parent is the sum of nodes i and i + its width below.
typedef struct {
    size_t count; // trees x the parents' width
    unsigned lg_width;
    Ext *parents;
    const Ext *children; // or NULL, for `leaves`
    Fractions leaves;
} AddFractionsJob;

// Sets column places[i] of a matrix of EXT_DEGREE rows to the words of values[i].
typedef struct {
    size_t count;
    uint64_t *matrix;
    size_t stride;
    const size_t *places;
    const Ext *values;
} PlaceJob;

// out[i] = factor x out[i] + column bit_reverse(first + i) of such a matrix.
typedef struct {
    size_t count;
    Ext *out, factor;
    const uint64_t *matrix;
    unsigned lg_stride;
    size_t first;
} AddReversedJob;

// Copies blocks of 2^lg_block columns out of a matrix: block i of `out` is block blocks[i].
typedef struct {
    size_t count; // rows x the columns copied
    size_t columns;
    uint64_t *out;
    const uint64_t *matrix;
    size_t out_stride, stride;
    const size_t *blocks;
    unsigned lg_block;
} TakeBlocksJob;

#define PROOF_EACH_KERNELS(X)                                                                      \
    X(weigh, WeighJob)                                                                             \
    X(add_scaled, AddScaledJob)                                                                    \
    X(spread, SpreadJob)                                                                           \
    X(leaves, LeavesJob)                                                                           \
    X(write_leaves, WriteLeavesJob)                                                                \
    X(add_fractions, AddFractionsJob)                                                              \
    X(multiply_vectors, MultiplyVectorsJob)                                                        \
    X(place, PlaceJob)                                                                             \
    X(take_blocks, TakeBlocksJob)                                                                  \
    X(add_reversed, AddReversedJob)

// out[b * out_stride + k] = the sum over f of weights[f] x source(b, k, f).
typedef struct {
    Ext *out;
    Values source; // not VALUES_EXT
    const Ext *weights;
    size_t batches, kept, free;
    size_t out_stride, batch_stride, kept_stride, free_stride;
} BindJob;

// Adds the inner product to the tally.
typedef struct {
    size_t count;
    const Ext *a, *b;
    Tally *tally;
} DotJob;

// A pass of a sumcheck may fold the top variable at `r`, and may then add the next round's
// polynomial, at 0 and at infinity, to two tallies. It runs over `count` pairs, or over `count`
// elements if it only folds.
typedef struct {
    size_t count;
    bool fold, evaluate;
    Ext r;
    Tally *tallies;
} Pass;

// The sum of a[i] b[i]. Both are zero from `length` on, and are folded in place.
typedef struct {
    Pass pass;
    Ext *a, *b;
    size_t length;
} ProductPassJob;

// For each tree, the sum of eq(i) (p0 q1 + m q0)(i), where p0, p1, q0 and q1 are the halves of a
// layer's rows, `stride` apart. With `mixes`, m = p1 + lambda q1, and a fold stores that in p1's
// place; every pass up to the first fold mixes, and no later one. With `leaves`, it reads those, in
// halves of the pass's whole width, and only writes to the layer. eq(i) is eq_low[i % 2^lg_low] x
// eq_high[i >> lg_low]. Each tree has two tallies.
enum { FRACTION_MAX_LG_LOW = 8 };
typedef struct {
    Pass pass;
    Ext *layer;
    size_t trees, stride;
    Ext lambda;
    const Ext *eq_low, *eq_high;
    unsigned lg_low;
    bool mixes;
    Fractions leaves;
} FractionPassJob;

// Finds the least nonce for which `grind_succeeds`.
typedef struct {
    Digest state;
    unsigned bits;
    uint64_t *nonce; // host memory
} GrindJob;

struct ProofKernels {
    PROOF_EACH_KERNELS(DECLARE_EACH_KERNEL)
    void (*random)(Device *, const RandomJob *);
    void (*cross_parts)(Device *, const CrossPartsJob *);
    void (*fold_parts)(Device *, const FoldPartsJob *);
    void (*bind)(Device *, const BindJob *);
    void (*dot)(Device *, const DotJob *);
    void (*product_pass)(Device *, const ProductPassJob *);
    void (*fraction_pass)(Device *, const FractionPassJob *);
    void (*grind)(Device *, const GrindJob *);
};
