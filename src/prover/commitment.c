#include "prover/commitment.h"

#include <openssl/crypto.h>
#include <stdlib.h>

#include "base/random.h"
#include "kernels/proof.h"
#include "ntt/ntt.h"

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

size_t commitment_length(const Commitment *commitment) {
    return commitment->length;
}

Digest commitment_root(const Commitment *commitment) {
    return commitment->root;
}

void commitment_free(Commitment *commitment) {
    if (!commitment)
        return;
    commitment_drop_codeword(commitment);
    free(commitment->top);
    device_free(commitment->cluster->device, commitment->table.data);
    OPENSSL_cleanse(&commitment->seed, sizeof commitment->seed);
    free(commitment);
}

size_t commitment_own_columns(const Commitment *commitment) {
    return share_count(commitment->cluster, pow2(commitment->code.lg_codeword));
}

Leaves commitment_leaves(const Commitment *commitment) {
    return leaves_in_columns(commitment->codeword, code_leaf_words(&commitment->code),
                             commitment_own_columns(commitment));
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

Leaves commitment_encode(const Commitment *commitment, Range rows) {
    Cluster *cluster = commitment->cluster;
    const Code *code = &commitment->code;
    const size_t stride = commitment_own_columns(commitment), words = rows.count * code->lanes;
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
    const Leaves leaves = commitment_encode(commitment, (Range){0, commitment->code.rows});
    commitment->codeword = (uint64_t *)leaves.words;
    commitment->tree = merkle_build(commitment->cluster, HASH_BLAKE2S, leaves);
    commitment->root = commitment->tree.root;
    commitment->sealed = true;
}

void commitment_drop_codeword(Commitment *commitment) {
    if (!commitment->codeword)
        return;
    merkle_free(commitment->cluster, &commitment->tree);
    device_free(commitment->cluster->device, commitment->codeword);
    commitment->codeword = NULL;
}

void commitment_seal_cells(Commitment *commitment, size_t max_bytes) {
    commitment->cluster->counters.cells += share_count(commitment->cluster, commitment->length);
    const Leaves leaves = commitment_leaves(commitment);
    if (leaves.count * leaves.width * sizeof *leaves.words > max_bytes) {
        commitment_seal_in_parts(commitment);
        return;
    }
    commitment_seal(commitment);
    if (max_bytes != NEVER_WAITS)
        commitment_keep_top(commitment, commitment->tree.subtree);
}

void commitment_open(Commitment *commitment, const size_t *positions, size_t count, uint64_t *words,
                     Digest *digests) {
    if (commitment->codeword)
        merkle_open(commitment->cluster, &commitment->tree, commitment_leaves(commitment),
                    positions, count, words, digests);
    else
        commitment_open_in_parts(commitment, positions, count, words, digests);
}

// One pass binds the full parts of a table of integers. The last part can be short, and is added
// afterwards, as are the few parts of a table of masks.
void commitment_fold(const Commitment *commitment, unsigned lg_part, const Ext *weights, Ext *out) {
    Cluster *cluster = commitment->cluster;
    const size_t length = share_count(cluster, pow2(lg_part));
    const size_t bound = commitment->table.type == VALUES_EXT ? 0 : commitment->length >> lg_part;
    const Ext *factors = device_alloc_copy(cluster->device, weights, bound * sizeof *weights);
    KERNEL(cluster->device, proof, bind,
           &(BindJob){.out = out,
                      .source = commitment->table,
                      .weights = factors,
                      .batches = 1,
                      .kept = length,
                      .free = bound,
                      .kept_stride = 1,
                      .free_stride = length});
    device_free(cluster->device, factors);
    const size_t own = share_count(cluster, commitment->length);
    for (size_t part = bound; part * length < own; part++)
        KERNEL(cluster->device, proof, add_scaled,
               &(AddScaledJob){.count = min_size(length, own - part * length),
                               .out = out,
                               .source = values_from(commitment->table, part * length),
                               .factor = weights[part]});
}

StoredCells commitment_cells(const Commitment *commitment) {
    return commitment ? (StoredCells){commitment->table, commitment->length} : (StoredCells){0};
}

Commitment *commitment_schedule(Executor *executor, size_t stack, Code code, Seed seed) {
    Commitment *commitment =
        commitment_new(executor->cluster, code, executor_stack_type(executor, stack),
                       executor->circuit->stacks.items[stack].cells, seed);
    executor_fill(executor, stack, commitment->table);
    return commitment;
}
