// The prover's side of the lookups: walks down the trees of fractions.
#include "prover/forest.h"

// The sumcheck that takes one level's claim to the level below.
typedef struct {
    Forest *forest;
    Cluster *ranks;
    FractionPassJob job;
    unsigned variables; // before the fold that is due, if one is
    Point point;        // as it was before the rounds
    // eq(point, position) is a factor for the rank and the low bits of the position in its share,
    // and one for the high bits. These are by the number of those bits.
    Vector *eq[MAX_VARIABLES][2];
    VectorCopies copies;
} Descent;

static void factor_eq(Descent *descent) {
    Device *device = descent->forest->prover->device;
    const unsigned lg_ranks = descent->ranks->lg_size;
    Vector *of_rank = point_window(&descent->point, 0, lg_ranks, (size_t)descent->ranks->rank, 1);
    vectors_release(device, &descent->copies);
    for (unsigned local = 0; local < descent->variables - lg_ranks; local++) {
        const unsigned low = (unsigned)min_size(local, FRACTION_MAX_LG_LOW), high = local - low;
        descent->eq[local][0] =
            vector_outer(descent->point.arena, of_rank,
                         point_window(&descent->point, lg_ranks, low, 0, pow2(low)), 0, pow2(low));
        descent->eq[local][1] =
            point_window(&descent->point, lg_ranks + FRACTION_MAX_LG_LOW, high, 0, pow2(high));
        vectors_list(&descent->copies, descent->eq[local], 2);
    }
    vectors_upload(device, &descent->copies);
}

// A pass that only folds reads some eq too, and discards its sums.
static void run_pass(Descent *descent, bool evaluate) {
    FractionPassJob *job = &descent->job;
    if (!evaluate && !job->pass.fold)
        return;
    descent->variables -= job->pass.fold;
    const unsigned lg_count = descent->variables - descent->ranks->lg_size - evaluate;
    job->pass.count = pow2(lg_count);
    job->pass.evaluate = evaluate;
    job->lg_low = (unsigned)min_size(lg_count, FRACTION_MAX_LG_LOW);
    job->eq_low = descent->eq[lg_count][0]->on_device;
    job->eq_high = descent->eq[lg_count][1]->on_device;
    KERNEL(descent->forest->prover->device, proof, fraction_pass, job);
    if (job->pass.fold) {
        job->pass.fold = job->mixes = false;
        job->leaves = (Fractions){0};
    }
}

static void gather(Descent *descent) {
    FractionPassJob *job = &descent->job;
    run_pass(descent, false);
    job->layer =
        forest_gather(descent->forest, job->layer, 4 * job->trees, job->stride, descent->variables);
    job->stride = pow2(descent->variables);
    descent->ranks = &descent->forest->alone;
}

static void run_round(Descent *descent, Lookups *lookups, unsigned variable, Tally *tallies) {
    Pass *pass = &descent->job.pass;
    const size_t trees = descent->job.trees;
    Ext sums[2 * MAX_TREES], polynomial[2] = {0};
    pass->tallies = tallies;
    run_pass(descent, true);
    tallies_read(descent->ranks, tallies, 2 * trees, sums);
    descent->ranks->counters.sharded_rounds += descent->ranks->size > 1;
    for (size_t i = 0; i < 2 * trees; i++)
        polynomial[i % 2] = ext_mul_add(sums[i], lookups->tree_weights[i / 2], polynomial[i % 2]);
    pass->r = lookups_round(descent->forest->prover->protocol, lookups, variable, polynomial);
    pass->fold = true;
}

static void read_ends(Descent *descent, Ext *ends) {
    Device *device = descent->forest->prover->device;
    const size_t trees = descent->job.trees;
    run_pass(descent, false);
    Ext *packed = DEVICE_ALLOC(device, Ext, 4 * trees);
    KERNEL(device, tensor, restride,
           &(RestrideJob){.count = 4 * trees,
                          .to = packed,
                          .from = descent->job.layer,
                          .element_bytes = sizeof(Ext),
                          .size_j = 1,
                          .size_k = 1,
                          .to_strides = {1},
                          .from_strides = {descent->job.stride}});
    device_download(device, ends, packed, 4 * trees * sizeof *ends);
    device_free(device, packed);
    for (size_t p1 = 1; descent->job.mixes && p1 < 2 * trees; p1 += 2) // there was no round
        ends[p1] = ext_mul_add(ends[2 * trees + p1], descent->job.lambda, ends[p1]);
}

static void descend(Forest *forest, Lookups *lookups) {
    Prover *prover = forest->prover;
    const unsigned level = lookups->level;
    lookups_join_claims(prover->protocol, lookups);
    Descent descent = {.forest = forest,
                       .ranks = forest_ranks(forest, level + 1),
                       .variables = level,
                       .point = lookups->point};
    descent.job = (FractionPassJob){.layer = forest->levels[level + 1],
                                    .trees = forest->trees,
                                    .stride = share_count(descent.ranks, pow2(level)),
                                    .lambda = lookups->lambda,
                                    .mixes = true};
    if (!descent.job.layer) { // the leaves are first written out when they are folded
        descent.job.leaves = forest->leaves;
        descent.job.stride /= 2;
        descent.job.layer =
            DEVICE_ALLOC(prover->device, Ext, 4 * forest->trees * descent.job.stride);
    }
    Tally *tallies = tallies_new(prover->device, 2 * forest->trees * level);
    for (unsigned left = level; left > 0; left--) {
        const bool gathers = descent.ranks->size > 1 && left <= prover->lg_gather;
        if (gathers)
            gather(&descent);
        if (gathers || left == level)
            factor_eq(&descent);
        run_round(&descent, lookups, left - 1, tallies + 2 * forest->trees * (left - 1));
    }
    Ext ends[4 * MAX_TREES];
    read_ends(&descent, ends);
    device_free(prover->device, tallies);
    vectors_release(prover->device, &descent.copies);
    device_free(prover->device, descent.job.layer);
    lookups_descend(prover->protocol, lookups, ends);
}

void prove_lookups(Prover *prover) {
    Protocol *protocol = prover->protocol;
    const Segment *segment = protocol_segment(protocol);
    Lookups lookups;
    lookups_begin(protocol, &lookups);
    Forest forest;
    forest_grow(&forest, prover, &lookups);
    Ext roots[2 * MAX_TREES];
    device_download(prover->device, roots, forest.levels[0], 2 * forest.trees * sizeof *roots);
    device_free(prover->device, forest.levels[0]);
    lookups_sum_roots(protocol, &lookups, roots);
    while (lookups.level < segment->tree_height)
        descend(&forest, &lookups);
    forest_free_leaves(&forest);
    lookups_end(protocol, &lookups);
}
