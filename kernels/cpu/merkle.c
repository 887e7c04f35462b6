#include "kernels/merkle.h"

#include "base/blake2s_leaves.h"

enum { FEW_NODES = 16 }; // one thread hashes so many one by one

// From a level of `count` nodes up.
static void climb(HashKind hash, Digest *heap, size_t count) {
    // A node is hashed as a leaf of its children's words.
    for (; hash == HASH_BLAKE2S && count > FEW_NODES; count /= 2)
        blake2s_leaves(heap + count / 2, leaves_in_rows((const uint64_t *)(heap + count), count / 2,
                                                        BLAKE2S_BLOCK_WORDS));
    for (; count > 1; count /= 2) {
#pragma omp parallel for if (count > FEW_NODES)
        for (size_t i = count / 2; i < count; i++)
            heap[i] = hash_node(hash, heap + 2 * i);
    }
}

static void cpu_build_in_parts(Device *device, Digest *heap, Leaves leaves, LeafPart part) {
    (void)device;
    blake2s_leaf_parts(heap + leaves.count, leaves, part);
    if (!part.more)
        climb(HASH_BLAKE2S, heap, leaves.count);
}

static void cpu_build(Device *device, HashKind hash, Digest *heap, Leaves leaves) {
    if (hash == HASH_BLAKE2S) {
        cpu_build_in_parts(device, heap, leaves, (LeafPart){0});
        return;
    }
#pragma omp parallel for if (leaves.count > FEW_NODES)
    for (size_t j = 0; j < leaves.count; j++)
        heap[leaves.count + j] = hash_leaf(hash, &leaves, j);
    climb(hash, heap, leaves.count);
}

static void cpu_gather(Device *device, uint64_t *to, MerklePicks picks) {
    (void)device;
    for (size_t i = 0; i < merkle_picked_words(&picks); i++)
        to[i] = merkle_picked_word(&picks, i);
}

static void cpu_unheap(Device *device, Digest *to, const Digest *heap, unsigned lg_leaves,
                       unsigned cap_height) {
    (void)device;
    for (size_t i = 0; i < 2 * (pow2(lg_leaves) - pow2(cap_height)); i++)
        to[i] = heap[merkle_node_at(i, lg_leaves, cap_height)];
}

const MerkleKernels cpu_merkle_kernels = {cpu_build, cpu_build_in_parts, cpu_gather, cpu_unheap};
