// The trees of fractions that add up a segment's lookups.
#pragma once

#include "kernels/fractions.h"
#include "prover/prover.h"
#include "verifier/protocol/lookups.h"

// Level d is [2][trees][2^d], numerators first. Narrow levels are whole on every rank. The lowest
// two are NULL, and `leaves` stand in for them, unless they are too narrow to be folded before they
// are gathered.
typedef struct {
    Prover *prover;
    size_t trees;
    Cluster alone;
    Ext *levels[MAX_VARIABLES];
    LeafSet leaves;
    LIST(Tensor) held; // the keys and values that the leaves read
    Arena arena;
} Forest;

// The caller frees every level, and the leaves.
void forest_grow(Forest *forest, Prover *prover, Lookups *lookups);
void forest_free_leaves(Forest *forest);

// Those that share a table of 2^variables elements.
Cluster *forest_ranks(Forest *forest, unsigned variables);
// Takes `rows` rows of 2^variables elements, `stride` apart in shares, and gives them back whole.
Ext *forest_gather(Forest *forest, Ext *shares, size_t rows, size_t stride, unsigned variables);
