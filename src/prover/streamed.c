// Commitments that keep no codeword, which would be 16 bytes or more per cell.
//
// They keep the tree above blocks of columns. An opening encodes the rows again, a few at a time,
// keeps the blocks that hold its positions, and hashes only those.
#include <stdlib.h>
#include <string.h>

#include "kernels/merkle.h"
#include "kernels/proof.h"
#include "prover/commitment.h"
#include "verifier/protocol/merkle_check.h"

enum { LG_BLOCK = 10, ROWS_AT_ONCE = BLAKE2S_BLOCK_WORDS };
_Static_assert(ROWS_AT_ONCE % RANDOM_GROUP_ROWS == 0, "rows are drawn in groups");

// There are at least as many blocks as there can be ranks, so the top never depends on their
// number.
static unsigned lg_block(const Code *code) {
    return (unsigned)min_size(LG_BLOCK,
                              max_size(code->lg_codeword, LG_BLOCK_ALIGN) - LG_BLOCK_ALIGN);
}

size_t commitment_block_count(const Code *code) {
    return pow2(code->lg_codeword - lg_block(code));
}

void commitment_set_top(Commitment *commitment, const Digest *blocks) {
    const size_t count = commitment_block_count(&commitment->code);
    Digest *top = commitment->top = HOST_ALLOC(Digest, 2 * count);
    memcpy(top + count, blocks, count * sizeof *blocks);
    for (size_t i = count - 1; i > 0 && !commitment->cluster->device->dry; i--)
        top[i] = hash_node(HASH_BLAKE2S, top + 2 * i);
    commitment->root = top[1];
    commitment->sealed = true;
}

void commitment_keep_top(Commitment *commitment, const Digest *subtree) {
    Cluster *cluster = commitment->cluster;
    const size_t count = commitment_block_count(&commitment->code),
                 own = share_count(cluster, count);
    Digest *mine = HOST_ALLOC(Digest, own), *all = HOST_ALLOC(Digest, count);
    device_download(cluster->device, mine, subtree + own, own * sizeof *mine);
    cluster_host_all_gather(cluster, all, mine, own * sizeof *mine);
    commitment_set_top(commitment, all);
    free(all);
    free(mine);
}

static Range rows_from(const Code *code, size_t row) {
    return (Range){row, min_size(ROWS_AT_ONCE, code->rows - row)};
}

void commitment_seal_in_parts(Commitment *commitment) {
    Device *device = commitment->cluster->device;
    const Code *code = &commitment->code;
    Digest *subtree = DEVICE_ALLOC(device, Digest, 2 * commitment_own_columns(commitment));
    for (size_t row = 0; row < code->rows; row += ROWS_AT_ONCE) {
        const Leaves leaves = commitment_encode(commitment, rows_from(code, row));
        KERNEL(device, merkle, build_in_parts, subtree, leaves,
               (LeafPart){.before = row, .more = row + ROWS_AT_ONCE < code->rows});
        device_free(device, leaves.words);
    }
    commitment_keep_top(commitment, subtree);
    device_free(device, subtree);
}

// The blocks that hold an opening's positions, moved together. Every rank has room for the same
// power of two of them, so that they are the leaves of a smaller tree.
typedef struct {
    size_t *own, own_count; // this rank's, by their place among all that it has
    size_t room;
    size_t *positions; // in the smaller tree
} Blocks;

static Blocks choose_blocks(Arena *arena, const Commitment *commitment, const size_t *positions,
                            size_t count) {
    const Cluster *cluster = commitment->cluster;
    const unsigned lg = lg_block(&commitment->code);
    const size_t columns = commitment_own_columns(commitment), per_rank = columns >> lg;
    // For as many as the code has queries, so that the memory does not depend on the positions.
    Blocks blocks = {.own = ARENA_ALLOC(arena, size_t, count),
                     .room = min_size(per_rank, pow2(lg_ceil(commitment->code.queries))),
                     .positions = ARENA_ALLOC(arena, size_t, count)};
    for (size_t i = 0, slot = 0; i < count; i++) {
        const size_t rank = positions[i] / columns;
        const bool same_rank = i > 0 && positions[i - 1] / columns == rank;
        const bool same_block = i > 0 && positions[i - 1] >> lg == positions[i] >> lg;
        slot = same_rank ? slot + !same_block : 0;
        blocks.positions[i] = (rank * blocks.room + slot) << lg | (positions[i] & (pow2(lg) - 1));
        if (rank == (size_t)cluster->rank && !same_block)
            blocks.own[blocks.own_count++] = positions[i] % columns >> lg;
    }
    return blocks;
}

static Leaves encode_blocks(const Commitment *commitment, const Blocks *blocks) {
    Device *device = commitment->cluster->device;
    const Code *code = &commitment->code;
    TakeBlocksJob job = {.columns = blocks->own_count << lg_block(code),
                         .out_stride = blocks->room << lg_block(code),
                         .stride = commitment_own_columns(commitment),
                         .lg_block = lg_block(code)};
    size_t *listed = DEVICE_ALLOC(device, size_t, blocks->room);
    device_copy(device, listed, blocks->own, blocks->own_count * sizeof *listed);
    job.blocks = listed;
    uint64_t *taken =
        values_zeros(device, VALUES_FIELD, code_leaf_words(code) * job.out_stride).data;
    for (size_t row = 0; row < code->rows; row += ROWS_AT_ONCE) {
        const Leaves leaves = commitment_encode(commitment, rows_from(code, row));
        job.count = leaves.width * job.columns;
        job.out = taken + row * job.out_stride;
        job.matrix = leaves.words;
        KERNEL(device, proof, take_blocks, &job);
        device_free(device, leaves.words);
    }
    device_free(device, listed);
    return leaves_in_columns(taken, code_leaf_words(code), job.out_stride);
}

// An opening lists its nodes from the leaves up, and within the blocks both trees list the same.
void commitment_open_in_parts(Commitment *commitment, const size_t *positions, size_t count,
                              uint64_t *words, Digest *digests) {
    Cluster *cluster = commitment->cluster;
    const Code *code = &commitment->code;
    Arena arena = {0};
    const Blocks blocks = choose_blocks(&arena, commitment, positions, count);
    const Leaves leaves = encode_blocks(commitment, &blocks);
    MerkleTree smaller = merkle_build(cluster, HASH_BLAKE2S, leaves);
    Digest *within = ARENA_ALLOC(&arena, Digest, count * smaller.lg_leaves);
    merkle_open(cluster, &smaller, leaves, blocks.positions, count, words, within);
    merkle_free(cluster, &smaller);
    device_free(cluster->device, leaves.words);

    size_t *nodes = ARENA_ALLOC(&arena, size_t, count * code->lg_codeword);
    const size_t node_count = merkle_proof_nodes(code->lg_codeword, positions, count, nodes);
    for (size_t i = 0; i < node_count; i++)
        digests[i] =
            nodes[i] < 2 * commitment_block_count(code) ? commitment->top[nodes[i]] : within[i];
    // Columns of other cells, under the same random coefficients, would give away the difference.
    const MerkleQuery query = {HASH_BLAKE2S, code->lg_codeword, leaves.width, positions, count};
    if (device_is_live(cluster->device) && !cluster_is_simulated(cluster))
        commitment->damaged |= !merkle_check(&query, &commitment->root, words, digests);
    arena_free(&arena);
}
