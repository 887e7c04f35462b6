// Merkle trees spread over the ranks of a cluster: rank q holds the q-th range of leaves and the
// subtree above it. Roots and openings are the same bytes on any power of two of ranks.
#pragma once

#include "cluster/cluster.h"
#include "kernels/arith/digest.h"

// Both arrays are heaps: entry 1 is the top, and the children of entry i are 2i and 2i + 1.
typedef struct {
    HashKind hash;
    unsigned lg_leaves; // of all ranks together
    Digest root;
    Digest *subtree; // device: this rank's nodes, its leaves' digests in the upper half
    Digest *top;     // host: from the root down to the ranks' caps, which are the upper half
} MerkleTree;

// `leaves` are this rank's, in device memory: the same power of two of them on every rank.
// The tree does not refer to them afterwards, and takes 64 bytes a leaf.
MerkleTree merkle_build(Cluster *cluster, HashKind hash, Leaves leaves);
void merkle_free(Cluster *cluster, MerkleTree *tree);

// Opens `count` leaves, whose global indices (host memory, the same on every rank) ascend strictly.
// Every rank gets, in host memory, their words as [count][width] and the `merkle_proof_digests`
// digests that `merkle_check` takes (verifier/protocol/merkle_check.h).
void merkle_open(Cluster *cluster, const MerkleTree *tree, Leaves leaves, const size_t *indices,
                 size_t count, uint64_t *words, Digest *proof);
