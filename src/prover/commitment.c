#include "prover/commitment.h"

#include <openssl/crypto.h>
#include <stdlib.h>

#include "base/random.h"
#include "kernels/proof.h"
#include "ntt/ntt.h"

enum { STREAMED_ROWS = RANDOM_GROUP_ROWS };
// A named commitment waits through every segment. Past this size a rank, its codeword is not kept.
#define MAX_KEPT_CODEWORD_BYTES ((size_t)8 << 30)

Commitment *commitment_of(Cluster *cluster, Code code, Values table, size_t length, Seed seed) {
    Commitment *commitment = HOST_ALLOC(Commitment, 1);
    *commitment = (Commitment){
        .cluster = cluster, .code = code, .table = table, .length = length, .seed = seed};
    return commitment;
}

Commitment *commitment_new(Cluster *cluster, Code code, ValueType type, size_t length, Seed seed) {
    const Values table = values_zeros(cluster->device, type, share_count(cluster, length));
    return commitment_of(cluster, code, table, length, seed);
}

Digest commitment_root(const Commitment *commitment) {
    return commitment->tree.root;
}

void commitment_free(Commitment *commitment) {
    if (!commitment)
        return;
    if (commitment->sealed)
        merkle_free(commitment->cluster, &commitment->tree);
    device_free(commitment->cluster->device, commitment->codeword);
    device_free(commitment->cluster->device, commitment->table.data);
    OPENSSL_cleanse(&commitment->seed, sizeof commitment->seed);
    free(commitment);
}

static size_t own_columns(const Commitment *commitment) {
    return share_count(commitment->cluster, pow2(commitment->code.lg_codeword));
}

Leaves commitment_leaves(const Commitment *commitment) {
    return leaves_in_columns(commitment->codeword, code_leaf_words(&commitment->code),
                             own_columns(commitment));
}

static size_t random_columns(const Commitment *commitment) {
    const Code *code = &commitment->code;
    return share_count(commitment->cluster,
                       commitment->table.data ? code->random : code_message_length(code));
}

static void draw(const Commitment *commitment, const char *purpose, RandomJob job) {
    job.count = job.columns * div_ceil(job.rows, RANDOM_GROUP_ROWS);
    job.seed = seed_derive(&commitment->seed, purpose, NULL, 0);
    KERNEL(commitment->cluster->device, proof, random, &job);
}

// `rows` start at a multiple of RANDOM_GROUP_ROWS.
static void draw_coefficients(const Commitment *commitment, Range rows, uint64_t *matrix,
                              size_t stride) {
    draw(commitment, "coefficients",
         (RandomJob){.matrix = matrix,
                     .stride = stride,
                     .rows = rows.count * commitment->code.lanes,
                     .columns = random_columns(commitment),
                     .lg_ranks = commitment->cluster->lg_size,
                     .first = (size_t)commitment->cluster->rank,
                     .first_stream = rows.first * commitment->code.lanes / RANDOM_GROUP_ROWS});
}

Values commitment_random_rows(const Commitment *commitment, size_t *columns) {
    *columns = random_columns(commitment);
    const Values rows = values_alloc(commitment->cluster->device, VALUES_FIELD,
                                     commitment->code.rows * commitment->code.lanes * *columns);
    draw_coefficients(commitment, (Range){0, commitment->code.rows}, rows.data, *columns);
    return rows;
}

// The codewords of some rows, in new memory; the last row is followed by the salts.
static Leaves encode(const Commitment *commitment, Range rows) {
    Cluster *cluster = commitment->cluster;
    const Code *code = &commitment->code;
    const size_t stride = own_columns(commitment), words = rows.count * code->lanes;
    const size_t salts = code->random && rows.first + rows.count == code->rows ? SALT_WORDS : 0;
    const unsigned lg_columns = code->lg_columns - cluster->lg_size;
    const size_t first = rows.first << lg_columns;
    uint64_t *matrix = DEVICE_ALLOC(cluster->device, uint64_t, (words + salts) * stride);
    if (commitment->table.data)
        KERNEL(cluster->device, proof, spread,
               &(SpreadJob){.count = rows.count << lg_columns,
                            .matrix = matrix,
                            .stride = stride,
                            .lg_columns = lg_columns,
                            .table = values_from(commitment->table, first),
                            .length = share_count(cluster, commitment->length) - first});
    if (code->random)
        draw_coefficients(commitment, rows,
                          matrix + (commitment->table.data ? pow2(lg_columns) : 0), stride);
    if (salts)
        draw(commitment, "salts",
             (RandomJob){.matrix = matrix + words * stride,
                         .stride = stride,
                         .rows = salts,
                         .columns = stride,
                         .first = (size_t)cluster->rank * stride});
    ntt_forward(cluster, matrix, words, code->lg_codeword, code_message_length(code));
    return leaves_in_columns(matrix, words + salts, stride);
}

void commitment_seal(Commitment *commitment) {
    const Leaves leaves = encode(commitment, (Range){0, commitment->code.rows});
    commitment->codeword = (uint64_t *)leaves.words;
    commitment->tree = merkle_build(commitment->cluster, HASH_BLAKE2S, leaves);
    commitment->sealed = true;
}

void commitment_drop_codeword(Commitment *commitment) {
    device_free(commitment->cluster->device, commitment->codeword);
    commitment->codeword = NULL;
}

void commitment_seal_cells(Commitment *commitment, bool is_named) {
    commitment_seal(commitment);
    commitment->cluster->counters.cells += share_count(commitment->cluster, commitment->length);
    const Leaves leaves = commitment_leaves(commitment);
    if (is_named && leaves.count * leaves.width * sizeof *leaves.words > MAX_KEPT_CODEWORD_BYTES)
        commitment_drop_codeword(commitment);
}

void commitment_open(const Commitment *commitment, const size_t *positions, size_t count,
                     uint64_t *words, Digest *digests) {
    Cluster *cluster = commitment->cluster;
    const Code *code = &commitment->code;
    if (commitment->codeword) {
        merkle_open(cluster, &commitment->tree, commitment_leaves(commitment), positions, count,
                    words, digests);
        return;
    }
    uint64_t *some = HOST_ALLOC(uint64_t, count * (STREAMED_ROWS + SALT_WORDS));
    for (size_t row = 0; row < code->rows; row += STREAMED_ROWS) {
        const Leaves leaves =
            encode(commitment, (Range){row, min_size(STREAMED_ROWS, code->rows - row)});
        merkle_open(cluster, &commitment->tree, leaves, positions, count, some, digests);
        device_free(cluster->device, leaves.words);
        for (size_t i = 0; i < count; i++)
            memcpy(words + i * code_leaf_words(code) + row, some + i * leaves.width,
                   leaves.width * sizeof *some);
    }
    free(some);
}

StoredCells commitment_cells(const Commitment *commitment) {
    return commitment ? (StoredCells){commitment->table, commitment->length} : (StoredCells){0};
}

Commitment *commitment_schedule(Executor *executor, size_t stack, Code code, Seed seed) {
    Commitment *commitment = commitment_new(executor->cluster, code, VALUES_INT32,
                                            executor->circuit->stacks.items[stack].cells, seed);
    executor_fill(executor, stack, commitment->table);
    return commitment;
}

Status commitment_create(Cluster *cluster, const Circuit *circuit, CommitmentId id,
                         const Seed *seed, Commitment **commitment) {
    *commitment = NULL;
    TRY(shares_check_cluster(cluster));
    const Stack *stack = &circuit->stacks.items[id];
    Executor executor;
    executor_open(&executor, cluster, circuit);
    Commitment *made = commitment_schedule(
        &executor, (size_t)id,
        code_for_cells(stack->spec.format, stack->cells, stack->spec.openings), *seed);
    Status status = executor_run(&executor);
    executor_close(&executor);
    if (status == STATUS_OK)
        commitment_seal_cells(made, true);
    if (status == STATUS_OK)
        status = cluster_agree(cluster, device_wait(cluster->device));
    if (status == STATUS_OK)
        *commitment = made;
    else
        commitment_free(made);
    return status;
}
