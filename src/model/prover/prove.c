#include "model/prover/prove.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"

void openers_free(void *openers) {
    Commitment **made = ((Openers *)openers)->made;
    for (int role = 0; role < ROLES; role++) {
        if (made[role])
            commitment_free(made[role]);
        made[role] = NULL;
    }
}

static void order_commitments(const Claim *claim, const Openers *openers, ProverInputs *inputs) {
    for (int role = 0; openers && role < ROLES; role++) {
        if (!claim->bindings[role].present)
            continue;
        const CommitmentId id = claim_commitment(claim, (Role)role);
        inputs->commitments[id] = openers->made[role];
        inputs->commitment_seeds[id] = openers->seeds[role];
    }
}

static Status commit_role(Cluster *cluster, const Circuit *circuit, Claim *claim, Role role,
                          Openers *openers) {
    if (!openers->made[role])
        TRY(commitment_create(cluster, circuit, claim_commitment(claim, role),
                              &openers->seeds[role], &openers->made[role]));
    const Digest root = commitment_root(openers->made[role]);
    // Opening other values under the same masks would give away their difference.
    if (openers->mismatch[role] && !digest_equal(root, claim->bindings[role].root))
        return FAIL(STATUS_BAD_INPUT, "%s", openers->mismatch[role]);
    claim->bindings[role].root = root;
    return STATUS_OK;
}

Status claim_commit(Cluster *cluster, Claim *claim, Role role, Openers *openers) {
    Arena arena = {0};
    Lowered lowered;
    Status status = claim_lower(&arena, claim, &lowered);
    if (status == STATUS_OK)
        status = commit_role(cluster, lowered.statement.circuit, claim, role, openers);
    arena_free(&arena);
    return status;
}

static Status prove_lowered(Cluster *cluster, const Statement *statement, Claim *claim,
                            Openers *openers, ProverInputs inputs, Bytes *proof) {
    for (int role = 0; role < ROLES; role++)
        if (claim->bindings[role].present && openers->mismatch[role])
            TRY(commit_role(cluster, statement->circuit, claim, (Role)role, openers));
    order_commitments(claim, openers, &inputs);
    const Status status = proof_create(cluster, statement, &inputs, proof);
    for (int role = 0; role < ROLES; role++) {
        if (!claim->bindings[role].present)
            continue;
        openers->made[role] = inputs.commitments[claim_commitment(claim, (Role)role)];
        if (status == STATUS_OK)
            claim->bindings[role].root = commitment_root(openers->made[role]);
    }
    return status;
}

Status claim_prove(Cluster *cluster, Claim *claim, Openers *openers, ProverInputs how,
                   Bytes *proof) {
    Arena arena = {0};
    Lowered lowered;
    Status status = claim_lower(&arena, claim, &lowered);
    if (status == STATUS_OK)
        status = prove_lowered(cluster, &lowered.statement, claim, openers, how, proof);
    arena_free(&arena);
    return status;
}

Status claim_run(Cluster *cluster, const Claim *claim, const Openers *openers) {
    Arena arena = {0};
    Lowered lowered;
    ProverInputs inputs = {0};
    order_commitments(claim, openers, &inputs);
    Status status = claim_lower(&arena, claim, &lowered);
    if (status == STATUS_OK)
        status = circuit_run(cluster, lowered.statement.circuit, inputs.commitments);
    arena_free(&arena);
    return status;
}

// Feeds the model's answers back as the continuation until they repeat it. The model is causal, so
// each pass settles at least one more token. How many passes that takes depends on the prompts and
// the weights, so their exchanges are left out of the counts that the proof file will show.
Status claim_continue(Arena *arena, Cluster *cluster, Claim *claim, const Openers *openers) {
    const size_t count = claim->samples * claim->generated;
    int64_t *guess = ARENA_ALLOC(arena, int64_t, count);
    claim->continuation = guess;
    const ClusterCounters before = cluster->counters;
    bool settled = false;
    for (size_t pass = 0; pass < claim->generated && !settled; pass++) {
        log_progress("generating", pass, claim->generated);
        TRY(claim_run(cluster, claim, openers));
        settled = memcmp(guess, claim->outputs.values[0], count * sizeof *guess) == 0;
        memcpy(guess, claim->outputs.values[0], count * sizeof *guess);
    }
    log_progress("generating", claim->generated, claim->generated);
    cluster->counters = before;
    return STATUS_OK;
}

Status generation_prove(Arena *arena, Cluster *cluster, PublicModel *model, Generation next,
                        Secrets weights, Openers *openers, const Seed *fresh) {
    Generation *generation = &model->generations[model->count];
    *generation = next;
    Claim claim = generation_claim(model, model->count);
    claim.weights = weights;
    Bytes proof = {0};
    const Status status =
        claim_prove(cluster, &claim, openers, (ProverInputs){.mask_seed = *fresh}, &proof);
    arena_defer(arena, free, proof.items);
    TRY(status);
    generation->binding = claim.bindings[model->count ? ROLE_NEW_MODEL : ROLE_MODEL];
    generation->proof = proof.items;
    generation->proof_bytes = proof.count;
    generation->id = generation_id(model, model->count);
    model->count++;
    return STATUS_OK;
}
