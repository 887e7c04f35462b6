// Named commitments, which outlive a proof: making one, and taking one up again from its key.
#include <string.h>

#include "base/random.h"
#include "prover/prover.h"

static Status load_cells(Holders holders, const Circuit *circuit, CommitmentId id, const Seed *seed,
                         Commitment **commitment) {
    *commitment = NULL;
    TRY(shares_check_cluster(holders.team));
    const Stack *stack = &circuit->stacks.items[id];
    const Code code = code_for_cells(stack->spec.format, stack->cells, stack->spec.openings);
    if (holders.across) {
        *commitment = commitment_of(holders.team, code, (Values){0}, stack->cells, *seed);
        return spread_load(*commitment, holders.across, circuit, (size_t)id, holders.users);
    }
    Executor executor;
    executor_open(&executor, holders.team, circuit);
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
    return commitment_restore((Holders){cluster}, circuit, id, seed, &(CommitmentTop){0},
                              commitment);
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

Status commitment_restore(Holders holders, const Circuit *circuit, CommitmentId id,
                          const Seed *seed, const CommitmentTop *top, Commitment **commitment) {
    Status status = load_cells(holders, circuit, id, seed, commitment);
    Commitment *made = *commitment;
    if (status == STATUS_OK && top->count == commitment_block_count(&made->code)) {
        const Digest found = fingerprint(made);
        if (memcmp(&found, &top->fingerprint, sizeof found) == 0)
            commitment_set_top(made, top->blocks);
    }
    if (status == STATUS_OK && !made->sealed)
        commitment_seal_cells(made, NAMED_CODEWORD_BYTES);
    else if (status == STATUS_OK)
        commitment_count_cells(made);
    return keep_if_made(holders.team, status, commitment);
}

Status commitment_hold(Holders holders, const Circuit *circuit, CommitmentId id,
                       Commitment *commitment) {
    const bool holds = spread_holds(commitment, holders.across, holders.users);
    if (holders.across ? !cluster_any(holders.across, !holds) : holds)
        return STATUS_OK;
    Arena arena = {0};
    const CommitmentTop top = commitment_top(&arena, commitment);
    device_free(holders.team->device, commitment->table.data);
    commitment->table.data = NULL;
    Commitment *again;
    Status status = commitment_restore(holders, circuit, id, &commitment->seed, &top, &again);
    arena_free(&arena);
    TRY(status);
    if (memcmp(&again->root, &commitment->root, sizeof(Digest)) != 0)
        status = FAIL(STATUS_BAD_INPUT, "the committed values changed while they were in use");
    const Commitment old = *commitment;
    *commitment = *again;
    *again = old;
    commitment_free(again);
    commitment->damaged = status != STATUS_OK;
    return status;
}
