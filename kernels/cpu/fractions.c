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

typedef struct {
    LeafTile tile;
    size_t length;
    bool irregular;
} OpenTile;

// For the elements from `first` on, up to `end` at most.
static void open_tile(OpenTile *open, const LeafPassJob *job, size_t tree, size_t first,
                      size_t end) {
    const LeafKind kind = {job->in_pairs, job->folds};
    open->length = end - first;
    open->irregular = false;
    for (unsigned slot = 0; slot < leaf_slots(kind); slot++) {
        tile_open_slot(&open->tile, &job->leaves, kind, tree, first, slot);
        open->length = min_size(open->length, open->tile.runs[slot].length);
        open->irregular |= open->tile.runs[slot].block != NULL;
    }
    for (unsigned i = 0; i < tile_constants(kind); i++)
        tile_set_constant(&open->tile, job, kind, i);
    for (int at = 0; at < 2 && !kind.in_pairs; at++)
        tile_set_terms(&open->tile, at);
}

static void add_leaves_run(const AddLeavesJob *job, size_t tree, size_t first, size_t end) {
    const LeafPassJob pairs = {.leaves = job->leaves, .in_pairs = true};
    for (OpenTile open; first < end; first += open.length) {
        open_tile(&open, &pairs, tree, first, end);
        for (size_t j = 0; j < open.length; j++)
            add_leaves_step(job, &open.tile, tree, first + j, j);
    }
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
    OpenTile open;
    for (size_t first = start; first < end; first += open.length) {
        open_tile(&open, job, tree, first, end);
        for (size_t j = 0; j < open.length; j++)
            leaf_pass_step(job, &open.tile, (LeafKind){job->in_pairs, job->folds}, open.irregular,
                           tree, first + j, j, round->eq_low[first + j - start], sums);
    }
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
