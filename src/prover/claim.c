#include "prover/claim.h"

#include <stdlib.h>

void openers_free(void *openers) {
    Commitment **made = ((Openers *)openers)->made;
    for (int role = 0; role < ROLES; role++) {
        commitment_free(made[role]);
        made[role] = NULL;
    }
}

Openers *openers_new(Arena *arena) {
    Openers *openers = ARENA_ALLOC(arena, Openers, 1);
    arena_defer(arena, openers_free, openers);
    return openers;
}

void openers_cells(const Openers *openers, const Claim *claim, StoredCells stored[ROLES]) {
    for (int role = 0; role < ROLES; role++)
        if (claim->bindings[role].present)
            stored[claim_commitment(claim, (Role)role)] = commitment_cells(openers->made[role]);
}

static void order_commitments(const Claim *claim, const Openers *openers, ProverInputs *inputs) {
    for (int role = 0; role < ROLES; role++) {
        if (!claim->bindings[role].present)
            continue;
        const CommitmentId id = claim_commitment(claim, (Role)role);
        inputs->commitments[id] = openers->made[role];
        inputs->commitment_seeds[id] = openers->seeds[role];
    }
}

static Status commit_role(Cluster *cluster, const Circuit *circuit, Claim *claim, Role role,
                          Openers *openers) {
    const CommitmentId id = claim_commitment(claim, role);
    // A cache may have reached only some of the ranks.
    if (!openers->made[role] && !cluster_any(cluster, !openers->tops[role].blocks))
        TRY(commitment_restore(cluster, circuit, id, &openers->seeds[role], &openers->tops[role],
                               &openers->made[role]));
    if (!openers->made[role])
        TRY(commitment_create(cluster, circuit, id, &openers->seeds[role], &openers->made[role]));
    const Digest root = commitment_root(openers->made[role]);
    // Opening other values under the same masks would give away their difference.
    if (openers->mismatch[role] && !digest_equal(root, claim->bindings[role].root))
        return FAIL(STATUS_BAD_INPUT, "%s", openers->mismatch[role]);
    claim->bindings[role].root = root;
    return STATUS_OK;
}

Status claim_commit(Cluster *team, Claim *claim, Role role, Openers *openers) {
    Arena arena = {0};
    Lowered lowered;
    // A model's commitment comes first in every claim, and a range claim has nothing else to lower.
    const Claim range = claim_about(claim->format, CLAIM_RANGE, claim->graph, claim->subject,
                                    claim->bindings[ROLE_MODEL]);
    Claim smallest = role == ROLE_MODEL ? range : *claim;
    smallest.weights = claim->weights;
    Status status = claim_lower(&arena, &smallest, &lowered);
    if (status == STATUS_OK)
        status = commit_role(team, lowered.statement.circuit, claim, role, openers);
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

Status claim_prove(Teams teams, Claim *claim, Openers *openers, ProverInputs how, Bytes *proof) {
    Arena arena = {0};
    Lowered lowered;
    Status status = claim_lower(&arena, claim, &lowered);
    how.across = teams.across;
    if (status == STATUS_OK)
        status = prove_lowered(teams.team, &lowered.statement, claim, openers, how, proof);
    cluster_collect_counters(teams);
    arena_free(&arena);
    return status;
}

Status edition_prove(Arena *arena, Teams teams, PublicModel *model, Edition next, Secrets weights,
                     Openers *openers, const Seed *fresh) {
    Edition *edition = &model->editions[model->count];
    *edition = next;
    Claim claim = edition_claim(model, model->count);
    claim.weights = weights;
    Bytes proof = {0};
    const Status status =
        claim_prove(teams, &claim, openers, (ProverInputs){.mask_seed = *fresh}, &proof);
    arena_defer(arena, free, proof.items);
    TRY(status);
    edition->binding = claim.bindings[model->count ? ROLE_NEW_MODEL : ROLE_MODEL];
    edition->proof = proof.items;
    edition->proof_bytes = proof.count;
    edition->id = edition_id(model, model->count);
    model->count++;
    return STATUS_OK;
}
