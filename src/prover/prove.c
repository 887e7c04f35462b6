// A prover's life.
#include <openssl/crypto.h>

#include "prover/prover.h"

// A gathered round of this size costs about as much as the exchange that it saves.
enum { DEFAULT_LG_GATHER = 10 };

Status proof_create(Cluster *cluster, const Statement *statement, ProverInputs *inputs,
                    Bytes *proof) {
    const Circuit *circuit = statement->circuit;
    TRY(shares_check_cluster(cluster));
    for (int id = 0; id < circuit->named_stacks; id++)
        REQUIRE(!circuit->stacks.items[id].spec.openings || statement->hiding,
                "a proof that does not hide would leak a hiding commitment");
    Arena arena = {0};
    const unsigned lg_gather = inputs->lg_gather ? inputs->lg_gather : DEFAULT_LG_GATHER;
    Prover prover = {.circuit = circuit,
                     .header = header_new(&arena, statement, NULL),
                     .cluster = cluster,
                     .device = cluster->device,
                     .arena = &arena,
                     .timeline = inputs->timeline,
                     .commitments = ARENA_ALLOC(&arena, Commitment *, circuit->stacks.count + 1),
                     .crossed = ARENA_ALLOC(&arena, Crossed *, circuit->stacks.count + 1),
                     .lg_gather = (unsigned)max_size(cluster->lg_size, lg_gather)};
    executor_open(&prover.executor, cluster, circuit);
    prover.executor.faults = inputs->faults;
    prover.executor.faults_end =
        inputs->fault_count ? inputs->faults + inputs->fault_count : inputs->faults;
    const ProverInputs given = *inputs;
    inputs->across = circuit_is_divisible(circuit) ? inputs->across : NULL;
    const Status status =
        (circuit->format->has_forks ? prove_in_forks : prove_in_segments)(&prover, inputs, proof);
    inputs->across = given.across;
    inputs->placement = given.placement;
    executor_close(&prover.executor);
    for (size_t i = (size_t)circuit->named_stacks; i <= circuit->stacks.count; i++)
        commitment_free(prover.commitments[i]);
    arena_free(&arena);
    OPENSSL_cleanse(&prover.seed, sizeof prover.seed);
    return status;
}
