#include "executor/run.h"

#include <string.h>

#include "base/log.h"
#include "executor/executor.h"

// With NO_TENSOR, computes every output and all cells.
Status circuit_read(Cluster *cluster, const Circuit *circuit, const StoredCells *stored,
                    Tensor tensor, int64_t *values) {
    Executor executor;
    executor_open(&executor, cluster, circuit);
    Status status = executor_take_statement(&executor, stored);
    if (status == STATUS_OK && tensor) {
        executor_download(&executor, tensor, values);
    } else if (status == STATUS_OK) {
        executor_schedule_outputs(&executor, 0, (int)circuit->segments.count - 1);
        // Of the remainders, only one that takes all of its value can fail to fit.
        for (Tensor t = 1; (size_t)t < circuit->tensors.count; t++) {
            const TensorInfo *info = tensor_info(circuit, t);
            if (info->kind == TENSOR_CELLS ||
                (info->kind == TENSOR_REMAINDER && !info->as.digit.masked))
                executor_schedule(&executor, t);
        }
    }
    if (status == STATUS_OK)
        status = executor_run(&executor);
    executor_close(&executor);
    return status;
}

Status circuit_run(Cluster *cluster, const Circuit *circuit, const StoredCells *stored) {
    return circuit_read(cluster, circuit, stored, NO_TENSOR, NULL);
}

Status claim_run(Cluster *cluster, const Claim *claim, const StoredCells *stored) {
    Arena arena = {0};
    Lowered lowered;
    Status status = claim_lower(&arena, claim, &lowered);
    if (status == STATUS_OK)
        status = circuit_run(cluster, lowered.statement.circuit, stored);
    arena_free(&arena);
    return status;
}

// The model takes one length only, so its answers are fed back until they repeat. It is causal, so
// each pass settles at least one more token. How many passes that takes depends on the prompts and
// the weights, so their exchanges are left out of the counts that the proof file will show.
Status claim_continue(Arena *arena, Cluster *cluster, Claim *claim, const StoredCells *stored) {
    const size_t count = claim->samples * claim->generated;
    int64_t *guess = ARENA_ALLOC(arena, int64_t, count), *outputs = claim->outputs.values[0];
    claim->continuation = guess;
    const ClusterCounters before = cluster->counters;
    bool settled = false;
    for (size_t pass = 0; pass < claim->generated && !settled; pass++) {
        log_progress("generating", pass, claim->generated);
        TRY(claim_run(cluster, claim, stored));
        settled = memcmp(guess, outputs, count * sizeof *guess) == 0;
        memcpy(guess, outputs, count * sizeof *guess);
    }
    log_progress("generating", claim->generated, claim->generated);
    cluster->counters = before;
    return STATUS_OK;
}
