// Checking a Merkle opening, with no cluster, device or threads.
//
// An opening of several leaves holds only the siblings that cannot be derived: level by level from
// the leaves, left to right. For one leaf that is the usual path.
#pragma once

#include "kernels/arith/digest.h"

// Everything here must come from the verifier, never from the proof: leaves and nodes are hashed
// alike, so only a known width and height keep one from passing for the other.
typedef struct {
    HashKind hash;
    unsigned lg_leaves;
    size_t width;
    const size_t *indices; // strictly ascending, under 2^lg_leaves
    size_t count;          // at least 1
} MerkleQuery;

// The length of the proof for these indices.
size_t merkle_proof_digests(unsigned lg_leaves, const size_t *indices, size_t count);

// Which nodes the proof holds, in its order, as heap numbers: the root is 1, and leaf j is
// 2^lg_leaves + j. `nodes` may be NULL. Returns their count.
size_t merkle_proof_nodes(unsigned lg_leaves, const size_t *indices, size_t count, size_t *nodes);

// Whether `words`, [count][width], are those leaves of the tree under `root`. Malformed indices,
// and Poseidon digests that are not canonical, give false.
bool merkle_check(const MerkleQuery *query, const Digest *root, const uint64_t *words,
                  const Digest *proof);
