// The sumcheck on the inner product of two sharded tables.
#include <stdlib.h>

#include "cluster/peers.h"
#include "prover/prover.h"
#include "verifier/protocol/sumcheck.h"

void tallies_read(Cluster *cluster, const Tally *tallies, size_t count, Ext *sums) {
    const size_t ranks = (size_t)cluster->size;
    Tally *gathered = NULL, *on_host = HOST_ALLOC(Tally, ranks * count);
    if (ranks > 1) {
        gathered = DEVICE_ALLOC(cluster->device, Tally, ranks * count);
        cluster_all_gather(cluster, gathered, tallies, count * sizeof(Tally));
    }
    device_download(cluster->device, on_host, gathered ? gathered : tallies,
                    ranks * count * sizeof(Tally));
    for (size_t rank = 1; rank < ranks; rank++)
        for (size_t i = 0; i < count; i++)
            for (size_t half = 0; half < COUNT_OF(on_host->halves); half++)
                on_host[i].halves[half] += on_host[rank * count + i].halves[half];
    for (size_t i = 0; i < count; i++)
        sums[i] = tally_total(&on_host[i]);
    device_free(cluster->device, gathered);
    free(on_host);
}

Tally *tallies_new(Device *device, size_t count) {
    Tally *tallies = DEVICE_ALLOC(device, Tally, count);
    device_zero(device, tallies, count * sizeof *tallies);
    return tallies;
}

void sum_over_teams(Cluster *across, Ext *values, size_t count) {
    if (!across)
        return;
    Ext *all = HOST_ALLOC(Ext, (size_t)across->size * count);
    cluster_host_all_gather(across, all, values, count * sizeof *values);
    memset(values, 0, count * sizeof *values);
    for (size_t i = 0; i < (size_t)across->size * count; i++)
        values[i % count] = ext_add(values[i % count], all[i]);
    free(all);
}

Ext inner_product(Cluster *cluster, const Ext *a, const Ext *b, size_t count) {
    Tally *tally = tallies_new(cluster->device, 1);
    KERNEL(cluster->device, proof, dot, &(DotJob){.count = count, .a = a, .b = b, .tally = tally});
    Ext sum;
    tallies_read(cluster, tally, 1, &sum);
    device_free(cluster->device, tally);
    return sum;
}

typedef struct {
    Prover *prover;
    Cluster *ranks; // that share the tables: all, or this one alone once they are gathered
    Cluster alone;
    ProductPassJob job;
    unsigned variables; // before the fold that is due, if one is
    Tally *tallies;
    const Ext *known; // the next round's polynomial, or NULL
} Sumcheck;

static void sumcheck_open(Sumcheck *state, Prover *prover, InnerProduct tables) {
    Cluster *cluster = prover->cluster;
    *state = (Sumcheck){
        .prover = prover,
        .ranks = cluster,
        .alone = cluster_alone(prover->device),
        .job = {.a = tables.a, .b = tables.b, .length = share_count(cluster, tables.length)},
        .variables = tables.variables,
        .tallies = tallies_new(prover->device, 2 * (size_t)tables.variables + 1),
        .known = tables.first_round};
}

static void sumcheck_close(Sumcheck *state) {
    if (state->ranks == &state->alone) {
        device_free(state->prover->device, state->job.b);
        device_free(state->prover->device, state->job.a);
    }
    device_free(state->prover->device, state->tallies);
}

static void run_pass(Sumcheck *state, bool evaluate) {
    ProductPassJob *job = &state->job;
    state->variables -= job->pass.fold;
    const size_t elements = share_count(state->ranks, pow2(state->variables));
    job->pass.count = evaluate ? elements / 2 : elements;
    job->pass.evaluate = evaluate;
    if (evaluate || job->pass.fold)
        KERNEL(state->prover->device, proof, product_pass, job);
    if (job->pass.fold)
        job->length = elements;
    job->pass.fold = false;
}

static void gather(Sumcheck *state) {
    ProductPassJob *job = &state->job;
    run_pass(state, false);
    job->a = share_gather(state->ranks, (Values){job->a, VALUES_EXT}, job->length).data;
    job->b = share_gather(state->ranks, (Values){job->b, VALUES_EXT}, job->length).data;

    job->length <<= state->ranks->lg_size;
    state->ranks = &state->alone;
}

static void find_polynomial(Sumcheck *state, size_t round, Ext *polynomial) {
    state->job.pass.tallies = state->tallies + 2 * round;
    run_pass(state, true);
    cluster_run_errand(state->prover->cluster);
    tallies_read(state->ranks, state->job.pass.tallies, 2U + state->job.at_one, polynomial);
    state->ranks->counters.sharded_rounds += state->ranks->size > 1;
}

static Ext run_round(Sumcheck *state, Affine *claim, size_t round) {
    Pass *pass = &state->job.pass;
    Ext found[2];
    if (!state->known)
        find_polynomial(state, round, found);
    pass->fold = true;
    pass->r = sumcheck_round(&state->prover->protocol->messages, claim,
                             state->known ? state->known : found);
    state->known = NULL;
    return pass->r;
}

// The sum is the polynomial at 0 and at 1. Tables that are gathered at once are too short to gain.
Ext inner_product_begin(Prover *prover, InnerProduct *tables, Ext room[3]) {
    Cluster *cluster = prover->cluster;
    if (cluster->size > 1 && tables->variables <= prover->lg_gather)
        return inner_product(cluster, tables->a, tables->b, share_count(cluster, tables->length));
    Sumcheck state;
    sumcheck_open(&state, prover, *tables);
    state.job.at_one = true;
    find_polynomial(&state, 0, room);
    sumcheck_close(&state);
    tables->first_round = room;
    return ext_add(room[0], room[2]);
}

void inner_product_prove(Prover *prover, InnerProduct tables, Affine *claim, Ext *point,
                         Ext ends[2]) {
    Sumcheck state;
    sumcheck_open(&state, prover, tables);
    for (unsigned left = tables.variables; left > 0; left--) {
        if (state.ranks->size > 1 && left <= prover->lg_gather)
            gather(&state);
        point[left - 1] = run_round(&state, claim, left - 1);
    }
    run_pass(&state, false);
    device_download(prover->device, &ends[0], state.job.a, sizeof(Ext));
    device_download(prover->device, &ends[1], state.job.b, sizeof(Ext));
    sumcheck_close(&state);
}

void inner_product_fold(Prover *prover, InnerProduct tables, Affine *claim, unsigned rounds,
                        Ext *point, Ext *folded_a, Ext *folded_b) {
    Sumcheck state;
    sumcheck_open(&state, prover, tables);
    while (rounds-- > 0)
        point[rounds] = run_round(&state, claim, rounds);
    run_pass(&state, false);
    device_copy(prover->device, folded_a, state.job.a, state.job.length * sizeof(Ext));
    device_copy(prover->device, folded_b, state.job.b, state.job.length * sizeof(Ext));
    sumcheck_close(&state);
}
