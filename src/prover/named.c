// Named commitments, which outlive a proof: making one, and taking one up again from its key.
#include <string.h>

#include "base/random.h"
#include "prover/prover.h"

static Status load_cells(Cluster *cluster, const Circuit *circuit, CommitmentId id,
                         const Seed *seed, Commitment **commitment) {
    *commitment = NULL;
    TRY(shares_check_cluster(cluster));
    const Stack *stack = &circuit->stacks.items[id];
    const Code code = code_for_cells(stack->spec.format, stack->cells, stack->spec.openings);
    Executor executor;
    executor_open(&executor, cluster, circuit);
    *commitment = commitment_schedule(&executor, (size_t)id, code, *seed);
    const Status status = executor_run(&executor);
    executor_close(&executor);
    return status;
}

static Status keep_if_made(Cluster *cluster, Status status, Commitment **commitment) {
    if (status == STATUS_OK)
        status = cluster_agree(cluster, device_wait(cluster->device));
    if (status != STATUS_OK) {
        commitment_free(*commitment);
        *commitment = NULL;
    }
    return status;
}

Status commitment_create(Cluster *cluster, const Circuit *circuit, CommitmentId id,
                         const Seed *seed, Commitment **commitment) {
    const Status status = load_cells(cluster, circuit, id, seed, commitment);
    if (status == STATUS_OK)
        commitment_seal_cells(*commitment, NAMED_CODEWORD_BYTES);
    return keep_if_made(cluster, status, commitment);
}

// The hash of the table's value at a point that the seed gives. Other cells give the same value
// with probability under 2^-186, unless they were chosen by one who has the seed. Unlike a hash of
// the cells, it takes one pass on the device and is the same on any number of ranks.
static Digest fingerprint(const Commitment *commitment) {
    Cluster *cluster = commitment->cluster;
    const Code *code = &commitment->code;
    const Seed seed = seed_derive(&commitment->seed, "fingerprint", NULL, 0);
    Channel channel = {.transcript = blake2s_begin()};
    channel_absorb(&channel, &seed, sizeof seed);
    Ext point[MAX_VARIABLES], rows[1 << LG_MAX_ROWS];
    channel_challenges(&channel, point, code->lg_columns + code->lg_rows);
    eq_window(rows, point + code->lg_columns, code->lg_rows, 0, code->rows);

    const size_t count = share_count(cluster, pow2(code->lg_columns));
    Ext *folded = DEVICE_ALLOC(cluster->device, Ext, count),
        *eq = DEVICE_ALLOC(cluster->device, Ext, count);
    commitment_fold(commitment, code->lg_columns, rows, folded);
    eq_share(cluster, point, code->lg_columns, eq);
    const Ext value = inner_product(cluster, folded, eq, count);
    device_free(cluster->device, eq);
    device_free(cluster->device, folded);
    return blake2s(&value, sizeof value);
}

CommitmentTop commitment_top(Arena *arena, const Commitment *commitment) {
    const size_t count = commitment_block_count(&commitment->code);
    return (CommitmentTop){.blocks =
                               arena_copy(arena, commitment->top + count, count * sizeof(Digest)),
                           .count = count,
                           .fingerprint = fingerprint(commitment)};
}

Status commitment_restore(Cluster *cluster, const Circuit *circuit, CommitmentId id,
                          const Seed *seed, const CommitmentTop *top, Commitment **commitment) {
    Status status = load_cells(cluster, circuit, id, seed, commitment);
    Commitment *made = *commitment;
    if (status == STATUS_OK && top->count == commitment_block_count(&made->code)) {
        const Digest found = fingerprint(made);
        if (memcmp(&found, &top->fingerprint, sizeof found) == 0)
            commitment_set_top(made, top->blocks);
    }
    if (status == STATUS_OK && !made->sealed)
        commitment_seal_cells(made, NAMED_CODEWORD_BYTES);
    else if (status == STATUS_OK)
        cluster->counters.cells += share_count(cluster, made->length);
    return keep_if_made(cluster, status, commitment);
}
