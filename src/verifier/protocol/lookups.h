// The range and lookup relations of a segment, by one LogUp sum and a GKR protocol on it.
//
// Each lookup is a leaf 1 / (alpha - row), each table row a leaf -count / (alpha - row), and all
// must add up to zero. A row is its key + tau x tag + beta x its values, weighted by eq(columns,
// .). The leaves are cut into trees of equal height; a node is kept as a numerator and a
// denominator.
#pragma once

#include "verifier/protocol/protocol.h"

typedef struct {
    Ext alpha, tau, beta;
    Point columns;

    unsigned level;                                        // below the roots
    Affine numerators[MAX_TREES], denominators[MAX_TREES]; // of that level, at `point`
    Point point;
    Ext tree_weights[MAX_TREES], lambda; // join those into `claim`
    Affine claim;
} Lookups;

// A block of leaves: a lookup, or with no key a table.
typedef struct {
    Tensor key, counts, values;
    Ext offset;   // alpha, less what is constant in its rows
    Form columns; // on the axis of `values` that is compressed, if it has one
} LeafSource;

// After the counts are committed.
void lookups_begin(Protocol *protocol, Lookups *lookups);
LeafSource lookups_source(const Protocol *protocol, Lookups *lookups, const Block *block);
// `roots` is [2][trees]: numerators, then denominators.
void lookups_sum_roots(Protocol *protocol, Lookups *lookups, const Ext *roots);

// A level's claim is proved by `level` rounds, from the top variable down, over the level below.
void lookups_join_claims(Protocol *protocol, Lookups *lookups);
Ext lookups_round(Protocol *protocol, Lookups *lookups, unsigned variable, const Ext polynomial[2]);
// `ends` is [2][trees][2]: p0 and p1 + lambda q1, then q0 and q1.
void lookups_descend(Protocol *protocol, Lookups *lookups, const Ext *ends);

// At the leaves: turns what is claimed of them into claims on keys, values and counts.
void lookups_end(Protocol *protocol, Lookups *lookups);
