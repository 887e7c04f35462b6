#include "hash/merkle.h"

#include <stdlib.h>

#include "base/memory.h"
#include "kernels/merkle.h"
#include "verifier/protocol/merkle_check.h"

// Every rank's `bytes` of device memory, in rank order, to the host.
static void download_from_all(Cluster *cluster, void *host, const void *from, size_t bytes) {
    Device *device = cluster->device;
    if (cluster->size == 1) {
        device_download(device, host, from, bytes);
        return;
    }
    void *all = device_alloc(device, (size_t)cluster->size, bytes);
    cluster_all_gather(cluster, all, from, bytes);
    device_download(device, host, all, (size_t)cluster->size * bytes);
    device_free(device, all);
}

MerkleTree merkle_build(Cluster *cluster, HashKind hash, Leaves leaves) {
    const size_t ranks = (size_t)cluster->size;
    MerkleTree tree = {.hash = hash,
                       .lg_leaves = lg_ceil(leaves.count) + cluster->lg_size,
                       .subtree = DEVICE_ALLOC(cluster->device, Digest, 2 * leaves.count),
                       .top = HOST_ALLOC(Digest, 2 * ranks)};
    KERNEL(cluster->device, merkle, build, hash, tree.subtree, leaves);
    download_from_all(cluster, tree.top + ranks, tree.subtree + 1, sizeof(Digest));
    for (size_t i = ranks - 1; i > 0; i--)
        tree.top[i] = hash_node(hash, tree.top + 2 * i);
    tree.root = tree.top[1];
    return tree;
}

void merkle_free(Cluster *cluster, MerkleTree *tree) {
    device_free(cluster->device, tree->subtree);
    free(tree->top);
    *tree = (MerkleTree){0};
}

// One leaf or node of an opening: where it lies, and where it goes.
typedef struct {
    size_t rank, pick; // as in MerklePicks
    size_t words;
    void *host;
} Wanted;

// Gathers `count` items, the first `leaf_count` of them leaves, from their ranks to every host.
static void fetch(Cluster *cluster, MerklePicks own, const Wanted *wanted, size_t count,
                  size_t leaf_count) {
    Device *device = cluster->device;
    const size_t ranks = (size_t)cluster->size;
    size_t *offsets = HOST_ALLOC(size_t, count), *filled = HOST_ALLOC(size_t, ranks);
    size_t *picks = HOST_ALLOC(size_t, count), picked = 0, most = 0;
    for (size_t i = 0; i < count; i++) {
        offsets[i] = filled[wanted[i].rank];
        filled[wanted[i].rank] += wanted[i].words;
        most = max_size(most, filled[wanted[i].rank]);
        if (wanted[i].rank == (size_t)cluster->rank) {
            picks[picked++] = wanted[i].pick;
            own.leaf_count += i < leaf_count;
        }
    }
    own.node_count = picked - own.leaf_count;
    own.picks = device_alloc_copy(device, picks, picked * sizeof *picks);
    uint64_t *packed = DEVICE_ALLOC(device, uint64_t, most);
    uint64_t *all = HOST_ALLOC(uint64_t, ranks * most);
    KERNEL(device, merkle, gather, packed, own);
    download_from_all(cluster, all, packed, most * sizeof *packed);
    for (size_t i = 0; i < count; i++)
        memcpy(wanted[i].host, all + wanted[i].rank * most + offsets[i],
               wanted[i].words * sizeof *all);
    device_free(device, packed);
    device_free(device, own.picks);
    free(all);
    free(picks);
    free(filled);
    free(offsets);
}

void merkle_open(Cluster *cluster, const MerkleTree *tree, Leaves leaves, const size_t *indices,
                 size_t count, uint64_t *words, Digest *proof) {
    const size_t ranks = (size_t)cluster->size;
    size_t *nodes = HOST_ALLOC(size_t, count * tree->lg_leaves), total = 0;
    const size_t node_count = merkle_proof_nodes(tree->lg_leaves, indices, count, nodes);
    Wanted *wanted = HOST_ALLOC(Wanted, count + node_count);
    for (size_t i = 0; i < count; i++)
        wanted[total++] = (Wanted){indices[i] / leaves.count, indices[i] % leaves.count,
                                   leaves.width, words + i * leaves.width};
    size_t level = leaves.count; // the nodes that one rank holds of the current level
    for (size_t i = 0; i < node_count; i++) {
        while (nodes[i] < level * ranks)
            level /= 2;
        if (level <= 1)
            proof[i] = tree->top[nodes[i]];
        else
            wanted[total++] = (Wanted){nodes[i] / level - ranks, level + nodes[i] % level,
                                       DIGEST_WORDS, proof + i};
    }
    fetch(cluster, (MerklePicks){.leaves = leaves, .heap = tree->subtree}, wanted, total, count);
    free(wanted);
    free(nodes);
}
