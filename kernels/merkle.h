// Merkle trees on one device. A tree is a heap: entry 1 is the top, the children of entry i are
// 2i and 2i + 1, and entry 0 is unused.
#pragma once

#include "kernels/arith/tree_hash.h"
#include "kernels/kernels.h"

// What an opening takes from one tree: whole leaves, then nodes, packed as words in that order.
typedef struct {
    Leaves leaves;
    const Digest *heap;
    const size_t *picks; // device: leaf indices, then heap numbers
    size_t leaf_count, node_count;
} MerklePicks;

typedef struct MerkleKernels {
    // Fills a heap of 2 * leaves.count digests; the count is a power of two.
    void (*build)(Device *, HashKind hash, Digest *heap, Leaves leaves);
    // The same under BLAKE2s, for a part of each leaf. The heap is whole after the last part.
    void (*build_in_parts)(Device *, Digest *heap, Leaves leaves, LeafPart part);
    void (*gather)(Device *, uint64_t *to, MerklePicks picks);
    // The nodes under the cap, in Plonky2's order.
    void (*unheap)(Device *, Digest *to, const Digest *heap, unsigned lg_leaves,
                   unsigned cap_height);
} MerkleKernels;

enum { DIGEST_WORDS = sizeof(Digest) / sizeof(uint64_t) };

SCALAR size_t merkle_picked_words(const MerklePicks *picks) {
    return picks->leaf_count * picks->leaves.width + picks->node_count * DIGEST_WORDS;
}

SCALAR uint64_t merkle_picked_word(const MerklePicks *picks, size_t i) {
    const Leaves *leaves = &picks->leaves;
    if (i < picks->leaf_count * leaves->width)
        return leaves->words[picks->picks[i / leaves->width] * leaves->leaf_stride +
                             i % leaves->width * leaves->word_stride];
    i -= picks->leaf_count * leaves->width;
    return digest_word(&picks->heap[picks->picks[picks->leaf_count + i / DIGEST_WORDS]],
                       i % DIGEST_WORDS);
}

// The heap number of the node at `position` in Plonky2's order: under each entry of the cap in
// turn, pairs of siblings in the in-order of their parents.
SCALAR size_t merkle_node_at(size_t position, unsigned lg_leaves, unsigned cap_height) {
    const size_t pair = position / 2, pairs_a_block = pow2(lg_leaves - cap_height) - 1;
    size_t parent = pow2(lg_leaves) + pair + pair / pairs_a_block + 1;
    while (parent % 2 == 0)
        parent /= 2;
    return parent - 1 + position % 2;
}
