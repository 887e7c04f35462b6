#include "prover/commitment.h"

#include <openssl/crypto.h>
#include <stdlib.h>

#include "base/random.h"
#include "cluster/peers.h"
#include "kernels/ntt.h"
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
    spread_free(&commitment->spread);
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

Leaves commitment_encode(const Commitment *commitment, Range rows, Values cells, unsigned lg_last) {
    Cluster *cluster = commitment->cluster;
    const Code *code = &commitment->code;
    const size_t stride = commitment_own_columns(commitment), words = rows.count * code->lanes;
    const size_t salts = code->random && rows.first + rows.count == code->rows ? SALT_WORDS : 0;
    const unsigned lg_columns = code->lg_columns - cluster->lg_size;
    const size_t length = share_count(cluster, commitment->length) - (rows.first << lg_columns);
    const bool reads_cells = cluster->size == 1 && cells.data && cells.type <= VALUES_INT32;
    ASSERT(reads_cells || lg_last == 0);
    uint64_t *matrix = DEVICE_ALLOC(cluster->device, uint64_t, (words + salts) * stride);
    if (commitment->table.data && !reads_cells)
        KERNEL(cluster->device, proof, spread,
               &(SpreadJob){.count = rows.count << lg_columns,
                            .matrix = matrix,
                            .stride = stride,
                            .lg_columns = lg_columns,
                            .table = cells,
                            .length = length});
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
    if (reads_cells)
        KERNEL(cluster->device, ntt, encode, (NttRows){matrix, words, code->lg_codeword},
               (NttCells){cells, lg_columns, length}, code_message_length(code),
               gl_root_of_unity(GL_GENERATOR, code->lg_codeword), lg_last);
    else
        ntt_forward(cluster, matrix, words, code->lg_codeword, code_message_length(code));
    cluster_run_errand(cluster);
    return leaves_in_columns(matrix, words + salts, stride);
}

void commitment_seal(Commitment *commitment) {
    const Leaves leaves =
        commitment_encode(commitment, (Range){0, commitment->code.rows}, commitment->table, 0);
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

void commitment_count_cells(const Commitment *commitment) {
    for (Range kept = {0}; commitment_next_kept(commitment, &kept);)
        commitment->cluster->counters.cells += share_count(commitment->cluster, kept.count);
}

void commitment_seal_cells(Commitment *commitment, size_t max_bytes) {
    commitment_count_cells(commitment);
    const Leaves leaves = commitment_leaves(commitment);
    if (commitment->spread.across ||
        leaves.count * leaves.width * sizeof *leaves.words > max_bytes) {
        commitment_seal_in_parts(commitment);
        return;
    }
    commitment_seal(commitment);
    if (max_bytes != NEVER_WAITS)
        commitment_keep_top(commitment, commitment->tree.subtree);
}

bool commitment_keeps_nothing(const Commitment *commitment) {
    return !commitment->codeword && !commitment->top;
}

void commitment_open(Commitment *commitment, const size_t *positions, size_t count, uint64_t *words,
                     Digest *digests) {
    const bool is_made_again = commitment_keeps_nothing(commitment);
    if (is_made_again)
        commitment_seal(commitment);
    if (commitment->codeword)
        merkle_open(commitment->cluster, &commitment->tree, commitment_leaves(commitment),
                    positions, count, words, digests);
    else
        commitment_open_in_parts(commitment, positions, count, words, digests);
    if (is_made_again)
        commitment_drop_codeword(commitment);
}

// Sets `out` to the sum of whole parts under their weights, in one pass.
static void bind_parts(const Commitment *commitment, unsigned lg_part, Range parts,
                       const Ext *weights, Ext *out) {
    Cluster *cluster = commitment->cluster;
    const size_t length = share_count(cluster, pow2(lg_part));
    const Ext *factors =
        device_alloc_copy(cluster->device, weights + parts.first, parts.count * sizeof *weights);
    KERNEL(cluster->device, proof, bind,
           &(BindJob){.out = out,
                      .source = commitment_cells_at(commitment, parts.first << lg_part),
                      .weights = factors,
                      .batches = 1,
                      .kept = length,
                      .free = parts.count,
                      .kept_stride = 1,
                      .free_stride = length});
    device_free(cluster->device, factors);
}

static void add_cells(const Commitment *commitment, unsigned lg_part, Range cells,
                      const Ext *weights, Ext *out) {
    Cluster *cluster = commitment->cluster;
    for (size_t at = cells.first, count; at < range_end(cells); at += count) {
        const size_t column = at % pow2(lg_part);
        count = min_size(pow2(lg_part) - column, range_end(cells) - at);
        KERNEL(cluster->device, proof, add_scaled,
               &(AddScaledJob){.count = share_count(cluster, count),
                               .out = out + (column >> cluster->lg_size),
                               .source = commitment_cells_at(commitment, at),
                               .factor = weights[at >> lg_part]});
    }
}

// The whole parts of a table of integers are bound in one pass. The ends of a run are added one at
// a time, as are the few parts of a table of masks.
void commitment_fold(const Commitment *commitment, unsigned lg_part, const Ext *weights, Ext *out) {
    Device *device = commitment->cluster->device;
    const size_t length = share_count(commitment->cluster, pow2(lg_part));
    bool is_begun = false;
    for (Range kept = {0}; commitment_next_kept(commitment, &kept); is_begun = true) {
        const size_t first = div_ceil(kept.first, pow2(lg_part)), end = range_end(kept) >> lg_part;
        if (end <= first || commitment->table.type == VALUES_EXT) {
            if (!is_begun)
                device_zero(device, out, length * sizeof *out);
            add_cells(commitment, lg_part, kept, weights, out);
            continue;
        }
        Ext *bound = is_begun ? DEVICE_ALLOC(device, Ext, length) : out;
        bind_parts(commitment, lg_part, (Range){first, end - first}, weights, bound);
        if (is_begun) {
            KERNEL(device, proof, add_scaled,
                   &(AddScaledJob){length, out, {bound, VALUES_EXT}, ext_of(1)});
            device_free(device, bound);
        }
        add_cells(commitment, lg_part, (Range){kept.first, (first << lg_part) - kept.first},
                  weights, out);
        add_cells(commitment, lg_part, (Range){end << lg_part, range_end(kept) - (end << lg_part)},
                  weights, out);
    }
    if (!is_begun)
        device_zero(device, out, length * sizeof *out);
    values_sum_over(commitment->spread.across, (Values){out, VALUES_EXT}, length);
}

StoredCells commitment_cells(const Commitment *commitment) {
    return commitment
               ? (StoredCells){commitment->table, commitment->length, commitment->spread.starts}
               : (StoredCells){0};
}

Commitment *commitment_schedule(Executor *executor, size_t stack, Code code, Seed seed) {
    Commitment *commitment =
        commitment_new(executor->cluster, code, executor_stack_type(executor, stack),
                       executor->circuit->stacks.items[stack].cells, seed);
    executor_fill(executor, stack, commitment_cells(commitment));
    return commitment;
}
