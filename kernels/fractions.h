// The prover's operations on the lookups' trees of fractions. Pointers are to device memory.
//
// A layer of a forest is [2][trees][width], numerators first, and node i of a layer is the sum of
// nodes i and i + its width in the layer below. The leaves, and the layer of their pairs, would be
// three quarters of a forest. They are never written out, but made from the keys at each use.
#pragma once

#include "kernels/proof.h"

// In bounds, leaf i is 1 / (offset - keys[i] - beta values[i]). With no keys the block is a table:
// its keys are its positions, and its numerators the negated `counts`.
typedef struct {
    size_t first; // among this rank's leaves
    Shard shard;
    bool padded;
    Values keys;
    Values values; // may be none; those of VALUES_EXT have their factor already
    const int32_t *counts;
    Ext offset;
} LeafBlock;

// This rank's leaves. Those that are in no block's bounds are 0 / alpha.
typedef struct {
    const LeafBlock *blocks; // in order, and the first starts at 0
    size_t block_count, trees;
    unsigned lg_width;
    Ext alpha, beta;
} LeafSet;

// Writes out the `count` leaves as a layer.
typedef struct {
    size_t count;
    Ext *layer;
    LeafSet leaves;
} WriteLeavesJob;

// Makes the second and the third layer above the leaves.
typedef struct {
    Ext *second, *third;
    LeafSet leaves;
} AddLeavesJob;

typedef struct {
    size_t count; // trees x the parents' width
    unsigned lg_width;
    Ext *parents;
    const Ext *children;
} AddFractionsJob;

// out[2^b + i] = scale x eq(the first b coordinates, i), for every b that `count` has room for.
enum { MAX_EQ_BITS = 32 };
typedef struct {
    size_t count;
    Ext *out;
    Ext scale, coordinates[MAX_EQ_BITS];
} EqTablesJob;

// For each tree, the sum of eq(i) (p0 q1 + m q0)(i), where p0, p1, q0 and q1 are the halves of a
// layer's rows, `stride` apart. With `mixes`, m = p1 + lambda q1, and a fold stores that in p1's
// place; every pass up to the first fold mixes, and no later one. eq(i) is eq_low[i % 2^lg_low] x
// eq_high[i >> lg_low]. Each tree has two tallies. A first round, which mixes and does not fold,
// leaves the one at 0 alone: the level above has told the prover that value.
enum { FRACTION_MAX_LG_LOW = 8 };
typedef struct {
    Pass pass;
    Ext *layer;
    size_t trees, stride;
    Ext lambda;
    const Ext *eq_low, *eq_high;
    unsigned lg_low;
    bool mixes;
} FractionPassJob;

// A round of the same sum over the leaves, or over their pairs, with their top `folds` variables
// bound. Only at the greatest number of folds does it write the layer, as a pass that folds would.
enum { PAIR_FOLDS = 1, LEAF_FOLDS = 3 };
typedef struct {
    FractionPassJob round; // over pairs, its `r` is that of the fold
    LeafSet leaves;
    bool in_pairs;
    unsigned folds;
    // Over leaves: eq(the challenges, .), then that times beta, and that over lambda.
    Ext weights[1 << LEAF_FOLDS], value_weights[1 << LEAF_FOLDS];
    Ext numerator_weights[1 << LEAF_FOLDS];
} LeafPassJob;

#define FRACTION_EACH_KERNELS(X)                                                                   \
    X(write_leaves, WriteLeavesJob)                                                                \
    X(add_fractions, AddFractionsJob)                                                              \
    X(eq_tables, EqTablesJob)

struct FractionKernels {
    FRACTION_EACH_KERNELS(DECLARE_EACH_KERNEL)
    void (*add_leaves)(Device *, const AddLeavesJob *);
    void (*fraction_pass)(Device *, const FractionPassJob *);
    void (*leaf_pass)(Device *, const LeafPassJob *);
};
