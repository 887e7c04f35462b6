// Commitments that keep no codeword, which would be 16 bytes or more per cell.
//
// They keep the tree above blocks of columns. An opening encodes the rows again, a few at a time,
// keeps the blocks that hold its positions, and hashes only those. A single rank does only the top
// levels of the transform, and makes each block from there. Where the cells are spread over teams,
// each team encodes other rows.
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "cluster/peers.h"
#include "kernels/merkle.h"
#include "kernels/ntt.h"
#include "kernels/proof.h"
#include "prover/commitment.h"
#include "verifier/protocol/merkle_check.h"

enum { LG_BLOCK = 10 };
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

static size_t team_count(const Commitment *commitment) {
    return commitment->spread.across ? (size_t)commitment->spread.across->size : 1;
}

static size_t own_team(const Commitment *commitment) {
    return commitment->spread.across ? (size_t)commitment->spread.across->rank : 0;
}

// The first teams, a power of two of them, each hash an equal range of this rank's columns.
static size_t hasher_count(const Commitment *commitment) {
    return min_size(pow2(lg_ceil(team_count(commitment) + 1) - 1),
                    share_count(commitment->cluster, commitment_block_count(&commitment->code)));
}

void commitment_keep_top(Commitment *commitment, const Digest *subtree) {
    Cluster *cluster = commitment->cluster;
    const size_t count = commitment_block_count(&commitment->code),
                 own = share_count(cluster, count), hashed = own / hasher_count(commitment);
    if (own == count && !commitment->spread.across) { // the subtree is the whole tree
        commitment->top = HOST_ALLOC(Digest, 2 * count);
        device_download(cluster->device, commitment->top + 1, subtree + 1,
                        (2 * count - 1) * sizeof *subtree);
        commitment->root = commitment->top[1];
        commitment->sealed = true;
        return;
    }
    Arena arena = {0};
    Digest *mine = ARENA_ALLOC(&arena, Digest, hashed), *all = ARENA_ALLOC(&arena, Digest, count);
    device_download(cluster->device, mine, subtree + hashed, hashed * sizeof *mine);
    if (commitment->spread.across) {
        Digest *of_teams = ARENA_ALLOC(&arena, Digest, team_count(commitment) * hashed);
        cluster_host_all_gather(commitment->spread.across, of_teams, mine, hashed * sizeof *mine);
        mine = of_teams;
    }
    cluster_host_all_gather(cluster, all, mine, own * sizeof *mine);
    commitment_set_top(commitment, all);
    arena_free(&arena);
}

// Rows go in rounds, in each of which every team takes the next few, or none.
static size_t round_count(const Commitment *commitment) {
    return div_ceil(commitment->code.rows, ROWS_AT_ONCE * team_count(commitment));
}

static Range rows_in(const Commitment *commitment, size_t round, size_t team) {
    const size_t rows = commitment->code.rows;
    const size_t first = min_size((round * team_count(commitment) + team) * ROWS_AT_ONCE, rows);
    return (Range){first, min_size(ROWS_AT_ONCE, rows - first)};
}

// With the salts, which follow the last row.
static size_t words_of(const Code *code, Range rows) {
    return rows.count && range_end(rows) == code->rows ? code_leaf_words(code) - rows.first
                                                       : rows.count;
}

// The codewords of this team's rows, in new memory.
static Leaves encode_round(const Commitment *commitment, size_t round, unsigned lg_last) {
    const unsigned lg_columns = commitment->code.lg_columns;
    const Range rows = rows_in(commitment, round, own_team(commitment));
    if (!commitment->spread.across)
        return commitment_encode(
            commitment, rows, commitment_cells_at(commitment, rows.first << lg_columns), lg_last);
    Range *wanted = HOST_ALLOC(Range, team_count(commitment));
    for (size_t team = 0; team < team_count(commitment); team++) {
        const Range theirs = rows_in(commitment, round, team);
        wanted[team] = (Range){theirs.first << lg_columns, theirs.count << lg_columns};
    }
    const Values cells = spread_fetch(commitment, wanted);
    const Leaves leaves =
        rows.count ? commitment_encode(commitment, rows, cells, lg_last) : (Leaves){0};
    device_free(commitment->cluster->device, cells.data);
    free(wanted);
    return leaves;
}

// Sends each hasher its columns of this team's codewords, and frees those. A hasher gets its
// columns of all the round's words, in new memory.
static Leaves deal_columns(const Commitment *commitment, size_t round, Leaves encoded) {
    Device *device = commitment->cluster->device;
    const size_t own = own_team(commitment), teams = team_count(commitment);
    const size_t hashers = hasher_count(commitment), stride = commitment_own_columns(commitment);
    const size_t columns = stride / hashers, bytes = columns * sizeof *encoded.words;
    const size_t first = rows_in(commitment, round, 0).first;
    const Range rows = {first, range_end(rows_in(commitment, round, teams - 1)) - first};
    const size_t width = own < hashers ? words_of(&commitment->code, rows) : 0;
    uint64_t *dealt = DEVICE_ALLOC(device, uint64_t, width * columns);
    LIST(Parcel) parcels = {0};
    for (size_t word = 0; word < encoded.width; word++)
        for (size_t hasher = 0; hasher < hashers; hasher++) {
            uint64_t *from = (uint64_t *)encoded.words + word * stride + hasher * columns;
            if (hasher == own)
                device_copy(device, dealt + (own * ROWS_AT_ONCE + word) * columns, from, bytes);
            else
                LIST_PUSH(parcels, (Parcel){(int)hasher, true, from, bytes});
        }
    for (size_t word = 0; word < width; word++) {
        const size_t team = min_size(word, rows.count - 1) / ROWS_AT_ONCE;
        if (team != own)
            LIST_PUSH(parcels, (Parcel){(int)team, false, dealt + word * columns, bytes});
    }
    cluster_trade(commitment->spread.across, parcels.items, parcels.count);
    free(parcels.items);
    device_free(device, encoded.words);
    return leaves_in_columns(dealt, width, columns);
}

void commitment_seal_in_parts(Commitment *commitment) {
    Device *device = commitment->cluster->device;
    const size_t rounds = round_count(commitment);
    Digest *subtree = DEVICE_ALLOC(
        device, Digest, 2 * commitment_own_columns(commitment) / hasher_count(commitment));
    for (size_t round = 0; round < rounds; round++) {
        log_detail("hashing a commitment", round, rounds);
        Leaves leaves = encode_round(commitment, round, 0);
        if (commitment->spread.across)
            leaves = deal_columns(commitment, round, leaves);
        if (leaves.width)
            KERNEL(device, merkle, build_in_parts, subtree, leaves,
                   (LeafPart){.before = rows_in(commitment, round, 0).first,
                              .more = round + 1 < rounds});
        device_free(device, leaves.words);
    }
    log_detail("hashing a commitment", rounds, rounds);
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

// There are about as many queries as blocks after this many levels, which are one pass over memory.
// Below them it is cheaper to make only what is wanted.
enum { SHARED_LEVELS = 8 };

static void take_round(const Commitment *commitment, size_t round, TakeBlocksJob job,
                       bool stops_early) {
    Device *device = commitment->cluster->device;
    const unsigned lg_n = commitment->code.lg_codeword, depth = lg_n - job.lg_block;
    const Range rows = rows_in(commitment, round, own_team(commitment));
    const Leaves leaves = encode_round(commitment, round, stops_early ? lg_n - SHARED_LEVELS : 0);
    const size_t unfinished = stops_early ? rows.count : 0;
    job.out += rows.first * job.out_stride;
    job.matrix = leaves.words;
    if (unfinished)
        KERNEL(device, proof, block_remainders,
               &(BlockRemaindersJob){.count = unfinished * job.columns,
                                     .take = job,
                                     .depth = depth,
                                     .levels = depth - SHARED_LEVELS,
                                     .root = gl_root_of_unity(GL_GENERATOR, lg_n)});
    job.count = (leaves.width - unfinished) * job.columns;
    job.out += unfinished * job.out_stride;
    if (job.count) {
        job.matrix += unfinished * job.stride;
        KERNEL(device, proof, take_blocks, &job);
    }
    device_free(device, leaves.words);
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
    job.out = taken;
    const bool stops_early = commitment->cluster->size == 1 && job.lg_block > 0;
    for (size_t round = 0; round < round_count(commitment); round++)
        take_round(commitment, round, job, stops_early);
    // No two teams have the same word, so a sum of plain integers joins them.
    values_sum_over(commitment->spread.across, (Values){taken, VALUES_INT64},
                    code_leaf_words(code) * job.out_stride);
    if (stops_early)
        KERNEL(device, ntt, transform, (NttRows){taken, code->rows * blocks->room, job.lg_block},
               pow2(job.lg_block), gl_root_of_unity(GL_GENERATOR, job.lg_block), 0);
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
