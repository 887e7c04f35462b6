// The prover's operations on tables of field elements. Pointers are to device memory.
#pragma once

#include "kernels/arith/chacha.h"
#include "kernels/arith/grind.h"
#include "kernels/arith/shard.h"
#include "kernels/kernels.h"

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

// out[i] = source[i] x the weight of its position, less the lowest `lg_below` bits. The source is
// zero from `length` on, and all ones if there is none. It may be `out`.
typedef struct {
    size_t count;
    Ext *out;
    Values source;
    size_t length;
    ClaimTerm weights; // with no `rows`, it has one row of weight 1
    Ext scale;         // every weight, if it has no `columns` either
    unsigned lg_below, lg_ranks, rank;
} WeighJob;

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

// The same from rows whose transform, at the powers of `root`, has stopped `levels` above the
// blocks, which lie at `depth` in its tree. Each block of `out` still needs a transform of its
// size.
typedef struct {
    size_t count; // as in `take`
    TakeBlocksJob take;
    unsigned depth, levels;
    uint64_t root;
} BlockRemaindersJob;

#define PROOF_EACH_KERNELS(X)                                                                      \
    X(weigh, WeighJob)                                                                             \
    X(add_scaled, AddScaledJob)                                                                    \
    X(spread, SpreadJob)                                                                           \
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

// The distance between the two elements that a folding pass joins.
SCALAR size_t pass_half(const Pass *pass) {
    return pass->evaluate ? 2 * pass->count : pass->count;
}

// The sum of a[i] b[i]. Both are zero from `length` on, and are folded in place.
typedef struct {
    Pass pass;
    Ext *a, *b;
    size_t length;
    bool at_one; // a third tally gets the polynomial at 1; not in a pass that folds
} ProductPassJob;

// Finds the least nonce for which `grind_succeeds`.
typedef struct {
    Digest state;
    unsigned bits;
    uint64_t *nonce; // host memory
} GrindJob;

struct ProofKernels {
    PROOF_EACH_KERNELS(DECLARE_EACH_KERNEL)
    void (*block_remainders)(Device *, const BlockRemaindersJob *);
    void (*random)(Device *, const RandomJob *);
    void (*cross_parts)(Device *, const CrossPartsJob *);
    void (*fold_parts)(Device *, const FoldPartsJob *);
    void (*bind)(Device *, const BindJob *);
    // Jobs, in host memory, of one batch and one type of up to 32 bits. Their outputs are zero.
    void (*bind_many)(Device *, const BindJob *jobs, size_t count);
    void (*dot)(Device *, const DotJob *);
    void (*product_pass)(Device *, const ProductPassJob *);
    void (*grind)(Device *, const GrindJob *);
};
