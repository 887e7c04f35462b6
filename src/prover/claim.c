#include "prover/claim.h"

#include "base/log.h"
#include "prover/team_work.h"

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

static Status commit_role(Holders holders, const Circuit *circuit, CommitmentId id, Claim *claim,
                          Role role, Openers *openers) {
    // A cache may have reached only some of the ranks.
    bool lacks_top = cluster_any(holders.team, !openers->tops[role].blocks);
    lacks_top = holders.across ? cluster_any(holders.across, lacks_top) : lacks_top;
    TRY(openers->made[role]
            ? commitment_hold(holders, circuit, id, openers->made[role])
            : commitment_restore(holders, circuit, id, &openers->seeds[role],
                                 lacks_top ? &(CommitmentTop){0} : &openers->tops[role],
                                 &openers->made[role]));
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
    // A range claim lays out a model's commitment, or its base's, and has nothing else to lower.
    const bool is_weights = role == ROLE_MODEL || role == ROLE_BASE;
    Claim smallest = is_weights ? claim_about(claim->format, CLAIM_RANGE,
                                              role == ROLE_BASE ? claim->graph->base : claim->graph,
                                              claim->subject, claim->bindings[role])
                                : *claim;
    smallest.weights = claim->weights;
    Status status = claim_lower(&arena, &smallest, &lowered);
    if (status == STATUS_OK)
        status = commit_role((Holders){team}, lowered.statement.circuit,
                             is_weights ? 0 : claim_commitment(claim, role), claim, role, openers);
    arena_free(&arena);
    return status;
}

// Those that were there before this proof, or else the new ones that the teams make together.
static Status load_commitments(const TeamWork *work, Claim *claim, Openers *openers, bool are_new) {
    for (int role = 0; role < ROLES; role++) {
        if (!claim->bindings[role].present ||
            are_new == (openers->mismatch[role] || openers->made[role]))
            continue;
        if (!openers->made[role])
            cluster_phase(work->teams.team, are_new ? "commit" : "model commitment");
        const CommitmentId id = claim_commitment(claim, (Role)role);
        TRY(commit_role(team_work_holders(work, id), work->outline->lowered.statement.circuit, id,
                        claim, (Role)role, openers));
    }
    return STATUS_OK;
}

static void begin_timeline(const TeamWork *work, Timeline *timeline) {
    const Outline *outline = work->outline;
    *timeline = (Timeline){.arena = timeline->arena,
                           .start = timeline->start,
                           .lowering = clock_seconds() - timeline->start,
                           .lowered_tensors = outline->lowered.statement.circuit->tensors.count,
                           .closing_size = closing_size(&outline->statement),
                           .team_size = work->teams.team->size,
                           .teams = (int64_t)work->placement.teams,
                           .count = outline->statement.circuit->forks.count};
    timeline->forks = ARENA_ALLOC(timeline->arena, ForkRecord, timeline->count);
    for (size_t f = 0; f < timeline->count; f++)
        timeline->forks[f] = (ForkRecord){outline->forks[f].size, .team = work->placement.team[f]};
}

static Status prove_share(const TeamWork *work, Claim *claim, Openers *openers, ProverInputs inputs,
                          Bytes *proof) {
    if (inputs.timeline)
        begin_timeline(work, inputs.timeline);
    const double start = clock_seconds();
    TRY(team_work_read_inputs(work));
    TRY(load_commitments(work, claim, openers, false));
    if (inputs.timeline)
        inputs.timeline->start += inputs.timeline->loading = clock_seconds() - start;
    if (team_work_spreads_new(work))
        TRY(load_commitments(work, claim, openers, true));
    order_commitments(claim, openers, &inputs);
    inputs.across = work->teams.across;
    inputs.placement = &work->placement;
    const Status status =
        proof_create(work->teams.team, &work->outline->lowered.statement, &inputs, proof);
    if (status == STATUS_OK)
        team_work_collect_outputs(work);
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
    if (how.timeline)
        how.timeline->start = clock_seconds();
    Outline outline;
    TeamWork work;
    Status status = outline_claim(&arena, teams.across, claim, true, &outline);
    if (status == STATUS_OK)
        status = team_work_find(
            &arena, teams, claim, &outline,
            claim->format->has_forks ? forks_in_checkpoint(&arena, &outline.statement, &how) : NULL,
            &work);
    if (status == STATUS_OK)
        status = prove_share(&work, claim, openers, how, proof);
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
    Bytes *proof = arena_bytes(arena);
    TRY(claim_prove(teams, &claim, openers, (ProverInputs){.mask_seed = *fresh}, proof));
    if (teams.across) // the edition's id covers it
        proof =
            cluster_collect(arena, teams.across, teams.across->rank ? &(Bytes){0} : proof, true);
    edition->binding = claim.bindings[model->count ? ROLE_NEW_MODEL : ROLE_MODEL];
    edition->proof = proof->items;
    edition->proof_bytes = proof->count;
    edition->id = edition_id(model, model->count);
    model->count++;
    return STATUS_OK;
}
