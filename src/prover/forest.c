#include "prover/forest.h"

#include <stdlib.h>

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
    while (forest->held.count)
        executor_release(&forest->prover->executor, forest->held.items[--forest->held.count]);
    free(forest->held.items);
    forest->held.items = NULL;
    arena_free(&forest->arena);
}

static Values hold(Forest *forest, Tensor tensor) {
    if (tensor == NO_TENSOR)
        return (Values){0};
    LIST_PUSH(forest->held, tensor);
    return executor_acquire(&forest->prover->executor, tensor);
}

// A row's values as one extension element, for a table that has several columns.
static Values compress_values(Forest *forest, const LeafSource *source, size_t count) {
    Prover *prover = forest->prover;
    const Shape *shape = &tensor_info(prover->protocol->circuit, source->values)->shape;
    const int width = source->columns.rank, leaf_axes = shape->rank - width;
    const OperandRuns runs = {.batch = shape_run(shape, 0, 0),
                              .free = shape_run(shape, source->key ? 0 : leaf_axes, width),
                              .summed = shape_run(shape, source->key ? width : 0, leaf_axes)};
    const Values compressed = values_alloc(prover->device, VALUES_EXT, count);
    VectorCopies copies = {0};
    const Weights weights = weights_of(&forest->arena, &source->columns, &copies);
    vectors_upload(prover->device, &copies);
    bind_axes(prover, device_keep(prover->device, &forest->arena, compressed.data), count,
              source->values, runs, &weights);
    vectors_release(prover->device, &copies);
    return compressed;
}

static LeafBlock describe_block(Forest *forest, Lookups *lookups, const Block *block) {
    const Cluster *cluster = forest->prover->cluster;
    const LeafSource source = lookups_source(forest->prover->protocol, lookups, block);
    LeafBlock leaves = {.first = share_count(cluster, block->offset),
                        .shard = shard_of(cluster, &block->shape),
                        .offset = source.offset};
    leaves.padded = leaves.shard.count << cluster->lg_size != shape_elements(&block->shape);
    leaves.keys = hold(forest, source.key);
    leaves.counts = hold(forest, source.counts).data;
    leaves.values = source.columns.rank ? compress_values(forest, &source, leaves.shard.count)
                                        : hold(forest, source.values);
    return leaves;
}

static LeafSet describe_leaves(Forest *forest, Lookups *lookups) {
    Prover *prover = forest->prover;
    const Segment *segment = protocol_segment(prover->protocol);
    const size_t count = segment->lookups.count + segment->tables.count;
    LeafBlock *blocks = ARENA_ALLOC(&forest->arena, LeafBlock, count);
    for (size_t i = 0; i < count; i++)
        blocks[i] = describe_block(forest, lookups, &segment->leaves[i]);
    void *listed = device_alloc_copy(prover->device, blocks, count * sizeof *blocks);
    return (LeafSet){.blocks = device_keep(prover->device, &forest->arena, listed),
                     .block_count = count,
                     .trees = segment->trees,
                     .lg_width = segment->tree_height - prover->cluster->lg_size,
                     .alpha = lookups->alpha,
                     .beta = lookups->beta};
}

static Ext *new_level(Forest *forest, const Cluster *ranks, unsigned level) {
    return forest->levels[level] = DEVICE_ALLOC(forest->prover->device, Ext,
                                                2 * forest->trees << (level - ranks->lg_size));
}

static void add_levels(Forest *forest, unsigned lowest) {
    Prover *prover = forest->prover;
    const Cluster *ranks = prover->cluster;
    for (unsigned level = lowest;; level--) {
        if (ranks->size > 1 && forest_ranks(forest, level) != ranks) {
            forest->levels[level] = forest_gather(forest, forest->levels[level], 2 * forest->trees,
                                                  share_count(ranks, pow2(level)), level);
            ranks = &forest->alone;
        }
        if (level == 0)
            return;
        const unsigned lg_width = level - 1 - ranks->lg_size;
        Ext *parents = new_level(forest, ranks, level - 1);
        KERNEL(prover->device, fraction, add_fractions,
               &(AddFractionsJob){.count = forest->trees << lg_width,
                                  .lg_width = lg_width,
                                  .parents = parents,
                                  .children = forest->levels[level]});
    }
}

void forest_grow(Forest *forest, Prover *prover, Lookups *lookups) {
    const Cluster *cluster = prover->cluster;
    const Segment *segment = protocol_segment(prover->protocol);
    const unsigned height = segment->tree_height;
    *forest = (Forest){prover, segment->trees, cluster_alone(prover->device)};
    forest->leaves = describe_leaves(forest, lookups);
    if (cluster->size > 1 && forest_ranks(forest, height - 1 - LEAF_FOLDS) == &forest->alone) {
        Ext *layer = new_level(forest, cluster, height);
        KERNEL(prover->device, fraction, write_leaves,
               &(WriteLeavesJob){.count = forest->trees << forest->leaves.lg_width,
                                 .layer = layer,
                                 .leaves = forest->leaves});
        forest_free_leaves(forest);
        add_levels(forest, height);
    } else {
        Ext *second = new_level(forest, cluster, height - 2);
        Ext *third = new_level(forest, cluster, height - 3);
        KERNEL(prover->device, fraction, add_leaves,
               &(AddLeavesJob){.second = second, .third = third, .leaves = forest->leaves});
        add_levels(forest, height - 3);
    }
}
