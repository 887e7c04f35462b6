#include "prover/forest.h"

Cluster *forest_ranks(Forest *forest, unsigned variables) {
    return variables > forest->prover->lg_gather ? forest->prover->cluster : &forest->alone;
}

Ext *forest_gather(Forest *forest, Ext *shares, size_t rows, size_t stride, unsigned variables) {
    Cluster *cluster = forest->prover->cluster;
    Ext *whole = share_gather_rows(cluster, (Values){shares, VALUES_EXT}, rows, stride,
                                   share_count(cluster, pow2(variables)))
                     .data;
    device_free(cluster->device, shares);
    return whole;
}

void forest_free_leaves(Forest *forest) {
    device_free(forest->prover->device, forest->leaves.bases);
    device_free(forest->prover->device, forest->leaves.leaves);
    forest->leaves = (Fractions){0};
}

static void compress_values(Prover *prover, const LeafSource *source, Ext *out) {
    const Shape *shape = &tensor_info(prover->protocol->circuit, source->values)->shape;
    const int width = source->columns.rank, leaf_axes = shape->rank - width;
    const OperandRuns runs = {.batch = shape_run(shape, 0, 0),
                              .free = shape_run(shape, source->key ? 0 : leaf_axes, width),
                              .summed = shape_run(shape, source->key ? width : 0, leaf_axes)};
    VectorCopies copies = {0};
    vectors_list(&copies, source->columns.axes, width);
    vectors_upload(prover->device, &copies);
    bind_axes(prover, out, source->values, runs, &source->columns);
    vectors_release(prover->device, &copies);
}

// The keys of a block without values are digits or row numbers, which fit a leaf.
static size_t bases_needed(const Prover *prover, const Block *block, const LeafSource *source) {
    return source->values ? share_count(prover->cluster, shape_size(&block->shape)) : 1;
}

static void fill_block(Prover *prover, const LeafSource *source, LeavesJob job) {
    const Tensor tensor = source->key ? source->key : source->counts;
    const Values values = executor_acquire(&prover->executor, tensor);
    job.keys = source->key ? values : (Values){0};
    job.counts = values.data;
    job.offset = source->offset;
    job.own_bases = source->values != NO_TENSOR;
    if (job.own_bases)
        compress_values(prover, source, job.out.bases + job.base);
    KERNEL(prover->device, proof, leaves, &job);
    executor_release(&prover->executor, tensor);
}

// The last block's padding runs to the end of the last tree.
static Fractions make_leaves(Prover *prover, Lookups *lookups, size_t count) {
    Cluster *cluster = prover->cluster;
    const Segment *segment = protocol_segment(prover->protocol);
    const size_t blocks = segment->lookups.count + segment->tables.count;
    LeafSource *sources = ARENA_ALLOC(prover->protocol->segment.scratch, LeafSource, blocks);
    size_t bases = 1;
    for (size_t i = 0; i < blocks; i++) {
        sources[i] = lookups_source(prover->protocol, lookups, &segment->leaves[i]);
        bases += bases_needed(prover, &segment->leaves[i], &sources[i]);
    }
    const Fractions made = {DEVICE_ALLOC(prover->device, Leaf, count),
                            values_zeros(prover->device, VALUES_EXT, bases).data};
    device_copy(prover->device, made.bases, &lookups->alpha, sizeof(Ext));
    for (size_t i = 0, base = 1; i < blocks; i++) {
        const Block *block = &segment->leaves[i];
        const size_t first = share_count(cluster, block->offset);
        fill_block(prover, &sources[i],
                   (LeavesJob){.count = i + 1 < blocks ? share_count(cluster, block_length(block))
                                                       : count - first,
                               .shard = shard_of(cluster, &block->shape),
                               .out = {made.leaves + first, made.bases},
                               .base = (uint32_t)base});
        base += bases_needed(prover, block, &sources[i]);
    }
    return made;
}

static void add_levels(Forest *forest, unsigned height) {
    Prover *prover = forest->prover;
    const Cluster *ranks = prover->cluster;
    for (unsigned level = height;; level--) {
        if (ranks->size > 1 && forest_ranks(forest, level) != ranks) {
            forest->levels[level] = forest_gather(forest, forest->levels[level], 2 * forest->trees,
                                                  share_count(ranks, pow2(level)), level);
            ranks = &forest->alone;
        }
        if (level == 0)
            return;
        const unsigned lg_width = level - 1 - ranks->lg_size;
        const size_t count = forest->trees << lg_width;
        forest->levels[level - 1] = DEVICE_ALLOC(prover->device, Ext, 2 * count);
        KERNEL(prover->device, proof, add_fractions,
               &(AddFractionsJob){.count = count,
                                  .lg_width = lg_width,
                                  .parents = forest->levels[level - 1],
                                  .children = forest->levels[level],
                                  .leaves = forest->leaves});
    }
}

void forest_grow(Forest *forest, Prover *prover, Lookups *lookups) {
    const Segment *segment = protocol_segment(prover->protocol);
    const unsigned height = segment->tree_height;
    const size_t count = share_count(prover->cluster, segment->trees << height);
    *forest = (Forest){prover, segment->trees, cluster_alone(prover->device),
                       .leaves = make_leaves(prover, lookups, count)};
    if (prover->cluster->size > 1 && forest_ranks(forest, height - 1) == &forest->alone) {
        forest->levels[height] = DEVICE_ALLOC(prover->device, Ext, 2 * count);
        KERNEL(prover->device, proof, write_leaves,
               &(WriteLeavesJob){
                   .count = count, .layer = forest->levels[height], .from = forest->leaves});
        forest_free_leaves(forest);
    }
    add_levels(forest, height);
}
