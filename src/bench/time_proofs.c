#include "bench/time_proofs.h"

#include <math.h>
#include <omp.h>
#include <stdlib.h>

#include "proving/proving.h"
#include "verifier/statement.h"

// Only the model's commitments are kept from one proof to the next.
static Status time_proofs(Bench *bench, Teams teams, Claim *claim, Openers *openers, Bytes *proof) {
    bench->timeline.arena = bench->arena;
    for (uint64_t run = 0; bench_next(bench); run++) {
        const Seed fresh = seed_derive(&bench->seed, "run", &run, sizeof run);
        Openers own = {
            .made = {
                [ROLE_MODEL] = openers->made[ROLE_MODEL], [ROLE_BASE] = openers->made[ROLE_BASE]}};
        for (int role = 0; role < ROLES; role++)
            own.seeds[role] = seed_derive(&fresh, "commitment", &role, sizeof role);
        proof->count = 0;
        const Status status =
            claim_prove(teams, claim, &own,
                        (ProverInputs){.mask_seed = fresh, .timeline = &bench->timeline}, proof);
        bench_leave_out(bench, bench->timeline.loading); // weights that moved to other ranks
        own.made[ROLE_MODEL] = own.made[ROLE_BASE] = NULL;
        openers_free(&own);
        TRY(status);
    }
    return STATUS_OK;
}

// As `commit` does it, with the range proof.
static Status commit_weights(Bench *bench, Teams teams, Claim *claim, Role role, PublicModel *shown,
                             Openers *openers) {
    Openers *own = openers_new(bench->arena);
    own->seeds[ROLE_MODEL] = seed_derive(&bench->seed, ROLE_NAMES[role], "", 0);
    const size_t cells = bench->request->segment_cells;
    const Edition first = {claim->bindings[role],
                           cells ? cells
                                 : default_range_segment_cells(claim->format, claim->graph)};
    TRY(edition_prove(bench->arena, teams, shown, first, claim->weights, own, &bench->seed));
    commitment_drop_codeword(own->made[ROLE_MODEL]); // `prove` has only the top in the key
    openers->made[role] = own->made[ROLE_MODEL];
    own->made[ROLE_MODEL] = NULL;
    claim->bindings[role] = shown->editions->binding;
    return STATUS_OK;
}

static Status commit_model(Bench *bench, Teams teams, Claim *claim, PublicModel *shown,
                           Openers *openers) {
    const double start = clock_seconds();
    shown->base = public_base_begin(bench->arena, shown, 1);
    if (shown->base)
        TRY(commit_weights(bench, teams, claim, ROLE_BASE, shown->base, openers));
    TRY(commit_weights(bench, teams, claim, ROLE_MODEL, shown, openers));
    claim->subject = shown->editions->id;
    summary_real(bench->summary, "model_commitment_s", clock_seconds() - start);
    summary_bytes(bench->summary, "range_proof_bytes",
                  shown->editions->proof_bytes +
                      (shown->base ? shown->base->editions->proof_bytes : 0));
    return STATUS_OK;
}

static Status verify_last(Bench *bench, const Claim *claim, const PublicModel *shown,
                          const Bytes *proof) {
    Summary *summary = bench->summary;
    const int threads = omp_get_max_threads();
    omp_set_num_threads(1); // an auditor's time is stated for one core
    const double start = clock_seconds();
    double bits = INFINITY;
    const bool holds =
        claim_verify(claim, DEFAULT_MIN_BITS, proof->items, proof->count, &bits) == STATUS_OK &&
        editions_verify(shown, DEFAULT_MIN_BITS, &bits) == STATUS_OK;
    summary_real(summary, "verify_s", clock_seconds() - start);
    omp_set_num_threads(threads);
    if (!holds)
        return FAIL(STATUS_FAILED, "the proof does not verify: %s", status_message());
    summary_bytes(summary, "proof_bytes", proof->count);
    summary_real(summary, "security_bits", bits);

    Forecast forecast;
    TRY(claim_forecast(bench->arena, claim, bench->cluster->size, bench->cluster->device->capacity,
                       &forecast));
    summary_count(summary, "weight_cells", forecast.weight_cells);
    summary_count(summary, "cells", forecast.cells);
    summary_count(summary, "forks", forecast.forks);
    summary_bytes(summary, "planned_peak_bytes", forecast.peak_bytes);
    summary_real(summary, "estimated_h100_s", projection_of(bench->arena, &forecast, NULL).seconds);
    return STATUS_OK;
}

Status bench_proofs(Bench *bench, Teams teams, Claim *claim) {
    Arena *arena = bench->arena;
    Openers *openers = openers_new(arena);
    Edition first;
    PublicModel shown = {"the model", claim->graph, claim->subject, &first, 0};
    TRY(commit_model(bench, teams, claim, &shown, openers));
    Bytes proof = {0};
    const Status status = time_proofs(bench, teams, claim, openers, &proof);
    arena_defer(arena, free, proof.items);
    TRY(status);
    TRY(cluster_agree(bench->cluster, bench->cluster->rank == 0
                                          ? verify_last(bench, claim, &shown, &proof)
                                          : STATUS_OK));
    bench->checked = true;
    return STATUS_OK;
}
