#include "kernels/backends.h"
#include "kernels/cpu/each.h"
#include "kernels/cpu/tally.h"
#include "kernels/leaf_steps.h"

FRACTION_EACH_KERNELS(CPU_EACH_KERNEL)

enum { PARALLEL_PAIRS = 1024, RUN = 1 << FRACTION_MAX_LG_LOW };

static void add_sums(const FractionPassJob *job, size_t tree, const Ext sums[2], Ext factor) {
    for (size_t at = 0; at < 2 && job->pass.evaluate; at++)
        tally_add_shared(&job->pass.tallies[2 * tree + at], ext_mul(sums[at], factor));
}

__attribute__((flatten)) static void fraction_run(const FractionPassJob *shared_job, size_t tree,
                                                  size_t high) {
    const FractionPassJob job = *shared_job;
    Ext sums[2] = {0};
    for (size_t low = 0; low < pow2(job.lg_low); low++)
        fraction_step(&job, (FractionKind){job.pass.fold, job.mixes}, tree,
                      high << job.lg_low | low, job.eq_low[low], sums);
    add_sums(&job, tree, sums, job.eq_high[high]);
}

static void cpu_fraction_pass(Device *device, const FractionPassJob *job) {
    (void)device;
    const size_t highs = job->pass.count >> job->lg_low;
#pragma omp parallel for collapse(2) if (job->trees * job->pass.count >= PARALLEL_PAIRS)
    for (size_t tree = 0; tree < job->trees; tree++)
        for (size_t high = 0; high < highs; high++)
            fraction_run(job, tree, high);
}

// Opens a tile of one stage at `at->i`, up to `end` at most, and returns its end.
static size_t open_tile(LeafTile *tile, LeafSpot *at, const LeafPassJob *job, size_t end) {
    const LeafKind kind = {job->in_pairs, job->folds};
    *at = (LeafSpot){.tile = tile, .kind = kind, .tree = at->tree, .i = at->i};
    size_t length = end - at->i;
    for (unsigned slot = 0; slot < leaf_slots(kind); slot++) {
        const LeafRun *run = tile->runs + slot;
        tile_open_slot(tile, &job->leaves, kind, at->tree, at->i, slot);
        length = min_size(length, run->length);
        at->keyed |= (uint32_t)(run->keys.data != NULL) << slot;
        at->valued |= (uint32_t)(run->values.data != NULL) << slot;
        at->irregular |= (uint32_t)(run->block != NULL) << slot;
        for (unsigned j = 0, place = staged_place(kind, slot, 0); j < length; j++, place++) {
            tile->keys[place] = load_flipped(run->keys, j);
            tile->values[place] = load_flipped(run->values, j);
        }
    }
    for (unsigned i = 0; i < tile_constants(kind); i++)
        tile_set_constant(tile, job, kind, i);
    for (int rises = 0; rises < 2 && !kind.in_pairs; rises++)
        tile_set_terms(tile, rises);
    return at->i + length;
}

static void add_leaves_run(const AddLeavesJob *job, size_t tree, size_t first, size_t end) {
    const LeafPassJob pairs = {.leaves = job->leaves, .in_pairs = true};
    LeafTile tile;
    for (LeafSpot at = {.tree = tree, .i = first}; at.i < end;)
        for (const size_t stop = open_tile(&tile, &at, &pairs, end); at.i < stop; at.i++, at.j++)
            add_leaves_step(job, &at);
}

static void cpu_add_leaves(Device *device, const AddLeavesJob *job) {
    (void)device;
    const size_t width = pow2(job->leaves.lg_width - 3);
#pragma omp parallel for collapse(2) if (job->leaves.trees * width >= PARALLEL_PAIRS)
    for (size_t tree = 0; tree < job->leaves.trees; tree++)
        for (size_t first = 0; first < width; first += RUN)
            add_leaves_run(job, tree, first, min_size(width, first + RUN));
}

static void leaf_pass_run(const LeafPassJob *job, size_t tree, size_t high) {
    const FractionPassJob *round = &job->round;
    const size_t start = high << round->lg_low, end = start + pow2(round->lg_low);
    Ext sums[2] = {0};
    LeafTile tile;
    for (LeafSpot at = {.tree = tree, .i = start}; at.i < end;)
        for (const size_t stop = open_tile(&tile, &at, job, end); at.i < stop; at.i++, at.j++)
            leaf_pass_step(job, &at, round->eq_low[at.i - start], sums);
    add_sums(round, tree, sums, leaf_pass_factor(job, round->eq_high[high]));
}

static void cpu_leaf_pass(Device *device, const LeafPassJob *job) {
    (void)device;
    const FractionPassJob *round = &job->round;
    const size_t highs = round->pass.count >> round->lg_low;
#pragma omp parallel for collapse(2) if (round->trees * round->pass.count >= PARALLEL_PAIRS)
    for (size_t tree = 0; tree < round->trees; tree++)
        for (size_t high = 0; high < highs; high++)
            leaf_pass_run(job, tree, high);
}

const struct FractionKernels cpu_fraction_kernels = {
    FRACTION_EACH_KERNELS(CPU_EACH_ENTRY) cpu_add_leaves, cpu_fraction_pass, cpu_leaf_pass};
