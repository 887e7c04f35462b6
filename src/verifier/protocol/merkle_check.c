#include "verifier/protocol/merkle_check.h"

#include <stdlib.h>

#include "base/memory.h"
#include "kernels/arith/tree_hash.h"

size_t merkle_proof_nodes(unsigned lg_leaves, const size_t *indices, size_t count, size_t *nodes) {
    size_t found = 0;
    for (unsigned level = 0; level < lg_leaves; level++)
        for (size_t i = 0; i < count;) {
            const size_t first = indices[i] >> level;
            while (i < count && indices[i] >> level >> 1 == first >> 1)
                i++;
            if (indices[i - 1] >> level != first)
                continue; // both children lie above opened leaves
            if (nodes)
                nodes[found] = pow2(lg_leaves - level) + (first ^ 1);
            found++;
        }
    return found;
}

size_t merkle_proof_digests(unsigned lg_leaves, const size_t *indices, size_t count) {
    return merkle_proof_nodes(lg_leaves, indices, count, NULL);
}

static bool indices_ascend(const MerkleQuery *query) {
    for (size_t i = 1; i < query->count; i++)
        if (query->indices[i] <= query->indices[i - 1])
            return false;
    return query->count > 0 && query->indices[query->count - 1] < pow2(query->lg_leaves);
}

// Poseidon reduces what it reads, so x + p would be a second encoding of the sibling x.
static bool siblings_are_canonical(const MerkleQuery *query, const Digest *proof) {
    if (query->hash != HASH_POSEIDON)
        return true;
    const size_t count = merkle_proof_digests(query->lg_leaves, query->indices, query->count);
    for (size_t i = 0; i < count * POSEIDON_DIGEST_WORDS; i++)
        if (digest_word(&proof[i / POSEIDON_DIGEST_WORDS], i % POSEIDON_DIGEST_WORDS) >= GL_P)
            return false;
    return true;
}

typedef struct {
    size_t index; // within its level
    Digest digest;
} KnownNode;

// Replaces the known nodes of a level by their parents, and returns how many those are.
static size_t climb(HashKind hash, KnownNode *known, size_t count, const Digest **proof) {
    size_t parents = 0;
    for (size_t i = 0; i < count; i++) {
        const size_t index = known[i].index, side = index & 1;
        Digest children[2];
        children[side] = known[i].digest;
        const bool paired = i + 1 < count && known[i + 1].index == (index ^ 1);
        children[side ^ 1] = paired ? known[++i].digest : *(*proof)++;
        known[parents++] = (KnownNode){index / 2, hash_node(hash, children)};
    }
    return parents;
}

bool merkle_check(const MerkleQuery *query, const Digest *root, const uint64_t *words,
                  const Digest *proof) {
    if (!indices_ascend(query) || !siblings_are_canonical(query, proof))
        return false;
    size_t count = query->count;
    const Leaves leaves = leaves_in_rows(words, count, query->width);
    KnownNode *known = HOST_ALLOC(KnownNode, count);
    for (size_t i = 0; i < count; i++)
        known[i] = (KnownNode){query->indices[i], hash_leaf(query->hash, &leaves, i)};
    for (unsigned level = 0; level < query->lg_leaves; level++)
        count = climb(query->hash, known, count, &proof);
    const bool matches = memcmp(&known[0].digest, root, sizeof *root) == 0;
    free(known);
    return matches;
}
