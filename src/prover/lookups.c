// The prover's side of the lookups: walks down the trees of fractions.
#include "cluster/peers.h"
#include "kernels/fraction_steps.h"
#include "prover/forest.h"

// The host computes the last rounds of a level in less time than it would wait for a GPU's.
enum { HOST_ROUNDS = 3 };

// The sumcheck that takes one level's claim to the level below.
typedef struct {
    Forest *forest;
    Lookups *lookups;
    Cluster *ranks;
    FractionPassJob job;
    unsigned variables; // before the fold that is due, if one is
    bool from_leaves;   // the layer is not written yet
    // eq(point, position) is a factor for the rank and the low bits of the position in its share,
    // and one for the high bits. Those for b bits start at 2^b.
    Ext *eq_low, *eq_high;
} Descent;

static Ext *eq_tables(Device *device, Ext scale, const Ext *coordinates, unsigned bits) {
    EqTablesJob job = {.count = 2 * pow2(bits), .scale = scale};
    job.out = DEVICE_ALLOC(device, Ext, job.count);
    memcpy(job.coordinates, coordinates, bits * sizeof *coordinates);
    KERNEL(device, fraction, eq_tables, &job);
    return job.out;
}

static void release_eq(Descent *descent) {
    device_free(descent->forest->prover->device, descent->eq_high);
    device_free(descent->forest->prover->device, descent->eq_low);
}

// The rounds have changed none of the point's coordinates that are still needed.
static void factor_eq(Descent *descent) {
    Device *device = descent->forest->prover->device;
    const Ext *point = descent->lookups->point.coordinates;
    const unsigned lg_ranks = descent->ranks->lg_size, local = descent->variables - lg_ranks - 1;
    const unsigned low = (unsigned)min_size(local, FRACTION_MAX_LG_LOW);
    Ext of_rank;
    eq_window(&of_rank, point, lg_ranks, (size_t)descent->ranks->rank, 1);
    release_eq(descent);
    descent->eq_low = eq_tables(device, of_rank, point + lg_ranks, low);
    descent->eq_high = eq_tables(device, ext_of(1), point + lg_ranks + low, local - low);
}

// lambda is a challenge, and so zero, which has no inverse, with probability 2^-192.
static void pass_over_leaves(Descent *descent) {
    const Lookups *lookups = descent->lookups;
    const LeafSet *leaves = &descent->forest->leaves;
    FractionPassJob *round = &descent->job;
    LeafPassJob job = {.leaves = *leaves,
                       .in_pairs = lookups->level + 1 < leaves->lg_width + descent->ranks->lg_size,
                       .folds = lookups->level - descent->variables};
    if (!job.in_pairs) {
        const Ext inverse = ext_inverse(lookups->lambda);
        eq_window(job.weights, lookups->point.coordinates + descent->variables, job.folds, 0,
                  pow2(job.folds));
        for (size_t i = 0; i < pow2(job.folds); i++) {
            job.value_weights[i] = ext_mul(job.weights[i], leaves->beta);
            job.numerator_weights[i] = ext_mul(job.weights[i], inverse);
        }
    }
    if (job.folds == (job.in_pairs ? PAIR_FOLDS : LEAF_FOLDS)) {
        round->stride = 2 * round->pass.count;
        round->layer =
            DEVICE_ALLOC(descent->forest->prover->device, Ext, 4 * round->trees * round->stride);
        descent->from_leaves = false;
    }
    job.round = *round;
    KERNEL(descent->forest->prover->device, fraction, leaf_pass, &job);
}

// A pass that only folds reads some eq too, and discards it.
static void run_pass(Descent *descent, bool evaluate) {
    FractionPassJob *job = &descent->job;
    if (!evaluate && !job->pass.fold)
        return;
    descent->variables -= job->pass.fold;
    const unsigned lg_count = descent->variables - descent->ranks->lg_size - evaluate;
    job->pass.count = pow2(lg_count);
    job->pass.evaluate = evaluate;
    job->lg_low = (unsigned)min_size(lg_count, FRACTION_MAX_LG_LOW);
    job->eq_low = descent->eq_low + pow2(job->lg_low);
    job->eq_high = descent->eq_high + pow2(lg_count - job->lg_low);
    if (descent->from_leaves)
        pass_over_leaves(descent);
    else
        KERNEL(descent->forest->prover->device, fraction, fraction_pass, job);
    if (job->pass.fold)
        job->pass.fold = job->mixes = false;
}

static void gather(Descent *descent) {
    FractionPassJob *job = &descent->job;
    run_pass(descent, false);
    job->layer =
        forest_gather(descent->forest, job->layer, 4 * job->trees, job->stride, descent->variables);
    job->stride = pow2(descent->variables);
    descent->ranks = &descent->forest->alone;
}

// A first round's value at 0 is p + lambda q of the level above, with its top variable at 0, and
// the others at the point. Those p and q are the first halves among its `ends`.
static void send_round(Descent *descent, unsigned variable, Ext *sums, const Ext *ends) {
    Lookups *lookups = descent->lookups;
    const size_t trees = descent->job.trees;
    Ext polynomial[2] = {0};
    for (size_t p0 = 0; variable + 1 == lookups->level && p0 < 2 * trees; p0 += 2)
        sums[p0] = ext_mul_add(ends[2 * trees + p0], lookups->lambda, ends[p0]);
    for (size_t i = 0; i < 2 * trees; i++)
        polynomial[i % 2] = ext_mul_add(sums[i], lookups->tree_weights[i / 2], polynomial[i % 2]);
    descent->job.pass.r =
        lookups_round(descent->forest->prover->protocol, lookups, variable, polynomial);
    descent->job.pass.fold = true;
}

static void run_device_rounds(Descent *descent, const Ext *ends) {
    Prover *prover = descent->forest->prover;
    const unsigned level = descent->lookups->level;
    const size_t count = 2 * descent->job.trees;
    Tally *tallies = tallies_new(prover->device, count * (level - HOST_ROUNDS));
    for (unsigned left = level; left > HOST_ROUNDS; left--) {
        const bool gathers = descent->ranks->size > 1 && left <= prover->lg_gather;
        if (gathers)
            gather(descent);
        if (gathers || left == level)
            factor_eq(descent);
        Ext sums[2 * MAX_TREES];
        descent->job.pass.tallies = tallies + count * (level - left);
        run_pass(descent, true);
        cluster_run_errand(prover->cluster);
        tallies_read(descent->ranks, descent->job.pass.tallies, count, sums);
        descent->ranks->counters.sharded_rounds += descent->ranks->size > 1;
        send_round(descent, left - 1, sums, ends);
    }
    device_free(prover->device, tallies);
}

// Moves the layer to `rows`, on the host.
static void fetch_layer(Descent *descent, Ext *rows) {
    Device *device = descent->forest->prover->device;
    FractionPassJob *job = &descent->job;
    if (descent->ranks->size > 1)
        gather(descent);
    run_pass(descent, false);
    const size_t length = pow2(descent->variables), count = 4 * job->trees * length;
    Ext *packed = DEVICE_ALLOC(device, Ext, count);
    KERNEL(device, tensor, restride,
           &(RestrideJob){.count = count,
                          .to = packed,
                          .from = job->layer,
                          .element_bytes = sizeof(Ext),
                          .size_j = 1,
                          .size_k = length,
                          .to_strides = {length, 0, 1},
                          .from_strides = {job->stride, 0, 1}});
    device_download(device, rows, packed, count * sizeof *rows);
    device_free(device, packed);
    device_free(device, job->layer);
    job->layer = rows;
    job->stride = length;
}

// A round on the last `left` variables, or with none left the last fold.
static void run_host_pass(Descent *descent, unsigned left, Ext *sums) {
    FractionPassJob *job = &descent->job;
    const unsigned lg_count = left ? left - 1 : 0;
    Ext eq[1 << HOST_ROUNDS];
    job->pass.count = pow2(lg_count);
    job->pass.evaluate = left > 0;
    eq_window(eq, descent->lookups->point.coordinates, lg_count, 0, job->pass.count);
    for (size_t tree = 0; tree < job->trees; tree++)
        for (size_t i = 0; i < job->pass.count; i++)
            fraction_step(job, (FractionKind){job->pass.fold, job->mixes}, tree, i, eq[i],
                          sums + 2 * tree);
    job->mixes &= !job->pass.fold;
}

static void finish_on_host(Descent *descent, Ext *ends) {
    const FractionPassJob *job = &descent->job;
    Ext rows[4 * MAX_TREES << HOST_ROUNDS];
    fetch_layer(descent, rows);
    for (unsigned left = descent->variables + 1; left-- > 0;) {
        Ext sums[2 * MAX_TREES] = {0};
        run_host_pass(descent, left, sums);
        if (left)
            send_round(descent, left - 1, sums, ends);
    }
    for (size_t row = 0; row < 4 * job->trees; row++)
        ends[row] = rows[row * job->stride];
    for (size_t p1 = 1; job->mixes && p1 < 2 * job->trees; p1 += 2) // there was no round
        ends[p1] = ext_mul_add(ends[2 * job->trees + p1], job->lambda, ends[p1]);
    descent->job.layer = NULL;
}

// Replaces the `ends` of the level above with this one's.
static void descend(Forest *forest, Lookups *lookups, Ext *ends) {
    Prover *prover = forest->prover;
    const unsigned level = lookups->level;
    lookups_join_claims(prover->protocol, lookups);
    Descent descent = {.forest = forest,
                       .lookups = lookups,
                       .ranks = forest_ranks(forest, level + 1),
                       .variables = level,
                       .from_leaves = !forest->levels[level + 1]};
    descent.job = (FractionPassJob){.layer = forest->levels[level + 1],
                                    .trees = forest->trees,
                                    .stride = share_count(descent.ranks, pow2(level)),
                                    .lambda = lookups->lambda,
                                    .mixes = true};
    if (level > HOST_ROUNDS)
        run_device_rounds(&descent, ends);
    finish_on_host(&descent, ends);
    release_eq(&descent);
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
    Ext ends[4 * MAX_TREES];
    while (lookups.level < segment->tree_height)
        descend(&forest, &lookups, ends);
    forest_free_leaves(&forest);
    lookups_end(protocol, &lookups);
}
