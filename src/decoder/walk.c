// Where each element of a step finds its operand. That is worked out here, once, so that the
// kernels know nothing of shapes.
#include <stdlib.h>
#include <string.h>

#include "decoder/builder.h"

WalkAxis walk_axis(int64_t size, int64_t stride) {
    return (WalkAxis){.size = size, .stride = stride, .step = 1};
}

Walk walk_broadcast(const Node *from, const Node *to) {
    Walk walk = {.count = to->rank};
    int64_t stride = 1;
    for (int axis = 0; axis < to->rank; axis++) {
        const int64_t size = node_dim_from_end(from, axis);
        walk.axes[to->rank - 1 - axis] =
            walk_axis(node_dim_from_end(to, axis), from == to || size > 1 ? stride : 0);
        stride *= size;
    }
    return walk;
}

size_t walk_length(const Walk *walk) {
    size_t length = 1;
    for (int axis = 0; axis < walk->count; axis++)
        length *= (size_t)walk->axes[axis].size;
    return length;
}

// Each axis spreads the offsets so far, from the last one backwards.
static void list_offsets(const Walk *walk, int32_t *offsets) {
    size_t count = 1;
    offsets[0] = 0;
    for (const WalkAxis *axis = walk->axes; axis < walk->axes + walk->count; axis++) {
        for (size_t i = count; i-- > 0;) {
            const int64_t base = offsets[i];
            for (int64_t c = 0; c < axis->size; c++) {
                const int64_t at = axis->index ? axis->index[c] : axis->first + c * axis->step;
                const bool exists = base >= 0 && (!axis->limit || (at >= 0 && at < axis->limit));
                offsets[i * (size_t)axis->size + (size_t)c] =
                    exists ? (int32_t)(base + at * axis->stride) : -1;
            }
        }
        count *= (size_t)axis->size;
    }
}

// Layers share their tables, which then stay in the device's cache.
static const int32_t *upload_table(Builder *builder, const int32_t *offsets, size_t count) {
    const size_t bytes = count * sizeof *offsets;
    for (size_t i = 0; i < builder->tables.count; i++) {
        const IndexTable *table = &builder->tables.items[i];
        if (table->count == count && memcmp(table->host, offsets, bytes) == 0)
            return table->device;
    }
    const int32_t *uploaded = device_keep(builder->device, builder->arena,
                                          device_alloc_copy(builder->device, offsets, bytes));
    LIST_PUSH(builder->tables,
              (IndexTable){arena_copy(builder->scratch, offsets, bytes), uploaded, count});
    return uploaded;
}

const IndexMap *walk_map(Builder *builder, const Walk *walk) {
    const size_t count = walk_length(walk);
    int32_t *offsets = HOST_ALLOC(int32_t, count);
    list_offsets(walk, offsets);
    IndexMap *map = ARENA_ALLOC(builder->scratch, IndexMap, 1);
    map->stride = count > 1 ? (uint32_t)offsets[1] : 1;
    size_t regular = 0;
    while (regular < count && offsets[regular] == (int64_t)(regular * map->stride))
        regular++;
    if (regular < count)
        map->table = upload_table(builder, offsets, count);
    free(offsets);
    return map;
}
