// The prover's side of the lookups: builds the trees of fractions, then walks down them.
#include "proof/lookups.h"

#include <stdlib.h>

#include "proof/prover/prover.h"

// Level d is [2][trees][2^d], numerators first. Narrow levels are whole on every rank.
typedef struct {
    Prover *prover;
    size_t trees;
    Cluster alone;
    Ext *levels[MAX_VARIABLES];
} Forest;

static Cluster *ranks_sharing(Forest *forest, unsigned variables) {
    return variables > forest->prover->lg_gather ? forest->prover->cluster : &forest->alone;
}

// Takes `rows` rows of 2^variables elements, `stride` apart in shares, and gives them back whole.
static Ext *gather_rows(Prover *prover, Ext *shares, size_t rows, size_t stride,
                        unsigned variables) {
    Ext *whole = share_gather_rows(prover->cluster, (Values){shares, VALUES_EXT}, rows, stride,
                                   share_count(prover->cluster, pow2(variables)))
                     .data;
    device_free(prover->device, shares);
    return whole;
}

static Ext *compress_values(Prover *prover, const LeafSource *source, size_t count) {
    const Shape *shape = &tensor_info(prover->protocol.circuit, source->values)->shape;
    const int width = source->columns.rank, leaf_axes = shape->rank - width;
    const OperandRuns runs = {.batch = shape_run(shape, 0, 0),
                              .free = shape_run(shape, source->key ? 0 : leaf_axes, width),
                              .summed = shape_run(shape, source->key ? width : 0, leaf_axes)};
    Ext *compressed = values_zeros(prover->device, VALUES_EXT, count).data;
    VectorCopies copies = {0};
    vectors_list(&copies, source->columns.axes, width);
    vectors_upload(prover->device, &copies);
    bind_axes(prover, compressed, source->values, runs, &source->columns);
    vectors_release(prover->device, &copies);
    return compressed;
}

static void fill_block(Prover *prover, const LeafSource *source, LeavesJob job) {
    const Tensor tensor = source->key ? source->key : source->counts;
    const Values values = executor_acquire(&prover->executor, tensor);
    job.keys = source->key ? values : (Values){0};
    job.counts = values.data;
    job.offset = source->offset;
    if (source->values)
        job.compressed = compress_values(prover, source, job.shard.count);
    KERNEL(prover->device, proof, leaves, &job);
    device_free(prover->device, job.compressed);
    executor_release(&prover->executor, tensor);
}

// The last block's padding runs to the end of the last tree.
static Ext *make_leaves(Prover *prover, Lookups *lookups) {
    Cluster *cluster = prover->cluster;
    const Segment *segment = protocol_segment(&prover->protocol);
    const size_t count = share_count(cluster, segment->trees << segment->tree_height);
    const size_t blocks = segment->lookups.count + segment->tables.count;
    Ext *leaves = DEVICE_ALLOC(prover->device, Ext, 2 * count);
    for (size_t i = 0; i < blocks; i++) {
        const Block *block = &segment->leaves[i];
        const LeafSource source = lookups_source(&prover->protocol, lookups, block);
        const size_t first = share_count(cluster, block->offset);
        fill_block(prover, &source,
                   (LeavesJob){.count = i + 1 < blocks ? share_count(cluster, block_length(block))
                                                       : count - first,
                               .shard = shard_of(cluster, &block->shape),
                               .numerators = leaves + first,
                               .denominators = leaves + count + first,
                               .alpha = lookups->alpha});
    }
    return leaves;
}

static void grow(Forest *forest, Ext *leaves, unsigned height) {
    Prover *prover = forest->prover;
    const Cluster *ranks = prover->cluster;
    forest->levels[height] = leaves;
    for (unsigned level = height;; level--) {
        if (ranks->size > 1 && ranks_sharing(forest, level) != ranks) {
            forest->levels[level] = gather_rows(prover, forest->levels[level], 2 * forest->trees,
                                                share_count(ranks, pow2(level)), level);
            ranks = &forest->alone;
        }
        if (level == 0)
            return;
        const unsigned lg_width = level - 1 - ranks->lg_size;
        const size_t count = forest->trees << lg_width;
        forest->levels[level - 1] = DEVICE_ALLOC(prover->device, Ext, 2 * count);
        KERNEL(
            prover->device, proof, add_fractions,
            &(AddFractionsJob){count, lg_width, forest->levels[level - 1], forest->levels[level]});
    }
}

// eq over the first j coordinates, for each j up to `count`, at [2^j, 2^(j+1)).
static void eq_prefixes(Ext *heap, const Ext *coordinates, unsigned count) {
    heap[1] = ext_of(1);
    for (unsigned j = 0; j < count; j++)
        for (size_t i = pow2(j); i < pow2(j + 1); i++) {
            heap[i + pow2(j + 1)] = ext_mul(heap[i], coordinates[j]);
            heap[i + pow2(j)] = ext_sub(heap[i], heap[i + pow2(j + 1)]);
        }
}

// The sumcheck that takes one level's claim to the level below.
typedef struct {
    Forest *forest;
    Cluster *ranks;
    FractionPassJob job;
    unsigned variables; // before the fold that is due, if one is
    Ext *eq_heaps;      // for the low coordinates of a share, then for its high ones
    Ext rank_weights[PROOF_MAX_RANKS];
} Descent;

enum { LOW_HEAP = 2 << FRACTION_MAX_LG_LOW };

// eq(point, position) is a factor for the rank, and two for the position in its share.
static void factor_eq(Descent *descent, const Ext *point) {
    Device *device = descent->forest->prover->device;
    const unsigned lg_ranks = descent->ranks->lg_size;
    const unsigned local = descent->variables ? descent->variables - 1 - lg_ranks : 0;
    const unsigned low = (unsigned)min_size(local, FRACTION_MAX_LG_LOW);
    const size_t count = LOW_HEAP + pow2(local - low + 1);
    Ext *heaps = HOST_ALLOC(Ext, count);
    eq_window(descent->rank_weights, point, lg_ranks, 0, pow2(lg_ranks));
    eq_prefixes(heaps, point + lg_ranks, low);
    eq_prefixes(heaps + LOW_HEAP, point + lg_ranks + low, local - low);
    device_free(device, descent->eq_heaps);
    descent->eq_heaps = device_alloc_copy(device, heaps, count * sizeof *heaps);
    free(heaps);
}

static void run_pass(Descent *descent, bool evaluate) {
    FractionPassJob *job = &descent->job;
    if (!evaluate && !job->pass.fold)
        return;
    descent->variables -= job->pass.fold;
    const unsigned lg_count = descent->variables - descent->ranks->lg_size - evaluate;
    job->pass.count = pow2(lg_count);
    job->pass.evaluate = evaluate;
    job->lg_low = (unsigned)min_size(lg_count, FRACTION_MAX_LG_LOW);
    job->eq_low = descent->eq_heaps + pow2(job->lg_low);
    job->eq_high = descent->eq_heaps + LOW_HEAP + pow2(lg_count - job->lg_low);
    KERNEL(descent->forest->prover->device, proof, fraction_pass, job);
    job->pass.fold = false;
    job->lambda = ext_of(0); // it is in the table now
}

static void gather(Descent *descent) {
    FractionPassJob *job = &descent->job;
    run_pass(descent, false);
    job->layer = gather_rows(descent->forest->prover, job->layer, 4 * job->trees, job->stride,
                             descent->variables);
    job->stride = pow2(descent->variables);
    descent->ranks = &descent->forest->alone;
}

static void run_round(Descent *descent, Lookups *lookups, unsigned variable, Tally *tallies) {
    Pass *pass = &descent->job.pass;
    const size_t trees = descent->job.trees;
    Ext sums[2 * MAX_TREES], polynomial[2] = {0};
    pass->tallies = tallies;
    run_pass(descent, true);
    tallies_read(descent->ranks, tallies, 2 * trees, descent->rank_weights, sums);
    descent->ranks->counters.sharded_rounds += descent->ranks->size > 1;
    for (size_t i = 0; i < 2 * trees; i++)
        polynomial[i % 2] = ext_mul_add(sums[i], lookups->tree_weights[i / 2], polynomial[i % 2]);
    pass->r = lookups_round(&descent->forest->prover->protocol, lookups, variable, polynomial);
    pass->fold = true;
}

static void read_ends(Descent *descent, Ext *ends) {
    Device *device = descent->forest->prover->device;
    const size_t trees = descent->job.trees;
    run_pass(descent, false);
    Ext *packed = DEVICE_ALLOC(device, Ext, 4 * trees);
    KERNEL(
        device, tensor, restride,
        &(RestrideJob){
            4 * trees, packed, descent->job.layer, sizeof(Ext), 1, 1, {1}, {descent->job.stride}});
    device_download(device, ends, packed, 4 * trees * sizeof *ends);
    device_free(device, packed);
    for (size_t p1 = 1; p1 < 2 * trees; p1 += 2) // where no round has added it yet
        ends[p1] = ext_mul_add(ends[2 * trees + p1], descent->job.lambda, ends[p1]);
}

static void descend(Forest *forest, Lookups *lookups) {
    Prover *prover = forest->prover;
    const unsigned level = lookups->level;
    lookups_join_claims(&prover->protocol, lookups);
    Descent descent = {
        .forest = forest, .ranks = ranks_sharing(forest, level + 1), .variables = level};
    descent.job = (FractionPassJob){.layer = forest->levels[level + 1],
                                    .trees = forest->trees,
                                    .stride = share_count(descent.ranks, pow2(level)),
                                    .lambda = lookups->lambda};
    Tally *tallies = tallies_new(prover->device, 2 * forest->trees * level);
    for (unsigned left = level; left > 0; left--) {
        const bool gathers = descent.ranks->size > 1 && left <= prover->lg_gather;
        if (gathers)
            gather(&descent);
        if (gathers || left == level)
            factor_eq(&descent, lookups->point.coordinates);
        run_round(&descent, lookups, left - 1, tallies + 2 * forest->trees * (left - 1));
    }
    Ext ends[4 * MAX_TREES];
    read_ends(&descent, ends);
    device_free(prover->device, tallies);
    device_free(prover->device, descent.eq_heaps);
    device_free(prover->device, descent.job.layer);
    lookups_descend(&prover->protocol, lookups, ends);
}

void prove_lookups(Prover *prover) {
    Protocol *protocol = &prover->protocol;
    const Segment *segment = protocol_segment(protocol);
    Lookups lookups;
    lookups_begin(protocol, &lookups);
    Forest forest = {prover, segment->trees, cluster_alone(prover->device), {0}};
    grow(&forest, make_leaves(prover, &lookups), segment->tree_height);
    Ext roots[2 * MAX_TREES];
    device_download(prover->device, roots, forest.levels[0], 2 * forest.trees * sizeof *roots);
    device_free(prover->device, forest.levels[0]);
    lookups_sum_roots(protocol, &lookups, roots);
    while (lookups.level < segment->tree_height)
        descend(&forest, &lookups);
    lookups_end(protocol, &lookups);
}
