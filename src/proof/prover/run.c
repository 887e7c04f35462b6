// Running a circuit, or committing to its tensors, without a proof.
#include "proof/prover/executor.h"

Status commitment_create(Cluster *cluster, const Circuit *circuit, CommitmentId id,
                         const Seed *seed, Commitment **commitment) {
    *commitment = NULL;
    TRY(shares_check_cluster(cluster));
    const Stack *stack = &circuit->stacks.items[id];
    Executor executor;
    executor_open(&executor, cluster, circuit);
    Commitment *made = executor_commit(&executor, (size_t)id,
                                       code_for_cells(stack->cells, stack->spec.openings), *seed);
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

// With NO_TENSOR, computes every output and all cells.
Status circuit_read(Cluster *cluster, const Circuit *circuit, Commitment *const *commitments,
                    Tensor tensor, int64_t *values) {
    Executor executor;
    executor_open(&executor, cluster, circuit);
    Status status = executor_take_statement(&executor, commitments);
    if (status == STATUS_OK && tensor) {
        executor_download(&executor, tensor, values);
    } else if (status == STATUS_OK) {
        executor_schedule_outputs(&executor);
        for (size_t t = 1; t < circuit->tensors.count; t++)
            if (circuit->tensors.items[t].kind == TENSOR_CELLS)
                executor_schedule(&executor, (Tensor)t);
    }
    if (status == STATUS_OK)
        status = executor_run(&executor);
    executor_close(&executor);
    return status;
}

Status circuit_run(Cluster *cluster, const Circuit *circuit, Commitment *const *commitments) {
    return circuit_read(cluster, circuit, commitments, NO_TENSOR, NULL);
}
