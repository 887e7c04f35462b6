#include "hash/plonky2_tree.h"

#include <inttypes.h>

#include "kernels/merkle.h"
#include "verifier/protocol/merkle_check.h"

Status tree_shape(size_t leaves, uint64_t cap_height, TreeShape *shape) {
    if (!is_pow2(leaves))
        return FAIL(STATUS_BAD_INPUT,
                    "there are %zu leaves, which is not a power of two; pad them to %zu", leaves,
                    pow2(lg_ceil(leaves) % 64));
    if (cap_height > lg_ceil(leaves))
        return FAIL(STATUS_BAD_INPUT,
                    "the cap height is %" PRIu64 ", but %zu leaves allow at most %u", cap_height,
                    leaves, lg_ceil(leaves));
    *shape = (TreeShape){lg_ceil(leaves), (unsigned)cap_height};
    return STATUS_OK;
}

// Siblings stand in pairs, and the pairs of a block in the in-order of their parents. Counting from
// 1 over the whole tree, that order skips one number between blocks.
size_t tree_digest_position(TreeShape shape, unsigned level, size_t index) {
    const size_t parent = (index | 1) << level;
    return 2 * (parent - 1 - (parent >> tree_path_length(shape))) + (index & 1);
}

void tree_export(Device *device, const MerkleTree *tree, unsigned cap_height, void *cap,
                 void *digests) {
    if (cap)
        device_copy(device, cap, tree->subtree + pow2(cap_height), sizeof(Digest) << cap_height);
    if (!digests)
        return;
    const size_t count = tree_digest_count((TreeShape){tree->lg_leaves, cap_height});
    Digest *ordered = DEVICE_ALLOC(device, Digest, count);
    KERNEL(device, merkle, unheap, ordered, tree->subtree, tree->lg_leaves, cap_height);
    device_copy(device, digests, ordered, count * sizeof *ordered);
    device_free(device, ordered);
}

Status tree_check_path(TreeShape shape, const uint64_t *entry, size_t index, const uint64_t *leaf,
                       size_t width, const uint64_t *path) {
    if (index >= pow2(shape.lg_leaves))
        return FAIL(STATUS_REJECTED, "leaf %zu is not among the tree's %zu", index,
                    pow2(shape.lg_leaves));
    const unsigned length = tree_path_length(shape);
    const size_t within = index % pow2(length);
    const MerkleQuery query = {HASH_POSEIDON, length, width, &within, 1};
    Digest root, siblings[64];
    memcpy(&root, entry, sizeof root);
    for (size_t i = 0; i < length; i++)
        memcpy(&siblings[i], path + i * DIGEST_WORDS, sizeof *siblings);
    if (!merkle_check(&query, &root, leaf, siblings))
        return FAIL(STATUS_REJECTED, "the path of leaf %zu does not lead to entry %zu of the cap",
                    index, index >> length);
    return STATUS_OK;
}
