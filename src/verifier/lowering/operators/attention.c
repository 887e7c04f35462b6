// Causal attention, the one operator through which tokens meet. A token sees those up to itself
// because nothing else is ever put in the circuit, so no graph can look ahead.
//
// A sheet holds a run of tokens for each of its samples, and each run's queries go in tiles of
// their own. A tile meets its keys in blocks: its sample's tokens in earlier sheets, then the run's
// earlier tiles, then itself. Only that last block is masked, and no block has another sample's
// keys. A block lies as [heads, keys, queries], so with its heads first it has no padding, and a
// segment may end between tiles.
#include "verifier/lowering/attention.h"
#include "verifier/lowering/lower.h"
#include "verifier/lowering/softmax.h"

enum { MAX_KEY_BITS = 22 };

typedef struct Sheet {
    Value keys, values;    // with their tokens on the KEY axis
    Range last_run;        // the only one that a later sheet can go on with
    struct Sheet *earlier; // that the last run goes on from, or NULL
} Sheet;

typedef struct Block {
    Range columns; // of its keys
    Value scores, values;
    const Value *mask; // or NULL
    struct Block *next;
} Block;

typedef struct {
    Lowering *lowering;
    const Node *node;
    Arena *arena; // for one tile
    Range columns;
    Value queries;
    Block *blocks;
} Tile;

static Status infer(Node *node) {
    const Node *q = node->operands[0], *k = node->operands[1], *v = node->operands[2];
    const Node *table = node->operands[3];
    REQUIRE(node->tokens, "it needs an earlier `tokens` line");
    REQUIRE(q->rank == 2 && k->rank == 2 && v->rank == 2 && q->dims[1] == k->dims[1] &&
                k->dims[0] == v->dims[0] && q->dims[0] % k->dims[0] == 0 &&
                q->dims[0] <= UINT16_MAX,
            "it takes [heads, d], [groups, d] and [groups, dv], where the groups divide the heads");
    REQUIRE(table->op == &constant_operator && table->rank == 1, "its table must be a constant");
    REQUIRE(node->attributes.bits <= MAX_KEY_BITS && table->dims[0] >> node->attributes.bits == 0,
            "`bits` is at most %d, and its table needs fewer than 2^bits rows", MAX_KEY_BITS);
    TRY(softmax_check_table(table, softmax_count_bits(node->tokens->attributes.max)));
    node->rank = 1;
    node->dims[0] = q->dims[0] * v->dims[1];
    node->scale = v->scale;
    return STATUS_OK;
}

// [heads, channels, tokens], with the tokens on `axis`.
static Layout by_heads(int64_t heads, int64_t channels, int axis, int64_t tokens) {
    Layout layout = layout_scalar();
    layout_resize(&layout, HEAD, heads);
    layout_resize(&layout, CHANNEL, channels);
    layout_resize(&layout, axis, tokens);
    return layout;
}

// Every block reads the operand again, so one that rests on a product is committed first.
static Value sheet_operand(Lowering *lowering, const Node *node, int operand, int axis) {
    Circuit *circuit = lowering->circuit;
    Value x = operand_value(lowering, node, operand);
    x.scale = 0;
    if (x.wide.depth > 0)
        x = value_digits(circuit, x, wide_width(circuit, &x.wide), SIGNED);
    Layout layout = x.layout;
    layout_resize(&layout, SAMPLE_AXIS, (int64_t)lowering->token_count);
    return value_swap(value_arrange(circuit, x, &layout), SAMPLE_AXIS, axis);
}

Value attention_columns(Lowering *lowering, const Node *node, Value x, int axis, Range columns) {
    const int64_t heads = node->operands[0]->dims[0], groups = x.layout.dims[HEAD];
    const Layout layout = by_heads(heads, x.layout.dims[CHANNEL], axis, (int64_t)columns.count);
    Remap remap = remap_between(&x.layout, &layout);
    remap_slice(&remap, axis, (int64_t)columns.first, 1, (int64_t)columns.count);
    if (groups == 1 || groups == heads)
        return value_remap(lowering->circuit, x, &remap);
    Arena *own = arena_child(lowering->arena);
    int32_t *index = ARENA_ALLOC(own, int32_t, (size_t)heads);
    for (int64_t head = 0; head < heads; head++)
        index[head] = (int32_t)(head / (heads / groups));
    remap.sources[HEAD].index = index;
    remap.sources[HEAD].index_count = (size_t)heads;
    x = value_remap(lowering->circuit, x, &remap);
    arena_free(own);
    return x;
}

// Key j counts for query i if j <= i. A short tile takes a corner of the next power of two's.
static Value causal_mask(Lowering *lowering, int64_t size) {
    Circuit *circuit = lowering->circuit;
    const unsigned lg = lg_ceil((uint64_t)size);
    const int64_t side = (int64_t)pow2(lg);
    Layout layout = layout_scalar();
    layout_resize(&layout, KEY, side);
    layout_resize(&layout, SAMPLE_AXIS, side);
    if (!lowering->causal_masks[lg]) {
        int64_t *values = ARENA_ALLOC(lowering->arena, int64_t, (size_t)(side * side));
        for (int64_t i = 0; i < side * side; i++)
            values[i] = i / side <= i % side;
        lowering->causal_masks[lg] =
            circuit_public(circuit, layout_shape(&layout), (Bounds){0, 1}, values);
    }
    const Value mask = {wide_of(lowering->causal_masks[lg]), layout, 0};
    return value_slice(circuit, value_slice(circuit, mask, KEY, 0, size), SAMPLE_AXIS, 0, size);
}

// Blocks are listed newest first.
static void add_block(Tile *tile, const Sheet *sheet, int64_t first, int64_t count, bool masked) {
    Circuit *circuit = tile->lowering->circuit;
    const Range columns = {(size_t)first, (size_t)count};
    const Value keys = attention_columns(tile->lowering, tile->node, sheet->keys, KEY, columns);
    Value scores = value_contract(circuit, keys, tile->queries, AXIS_BIT(CHANNEL));
    scores = value_fit(circuit, scores, HINTED_MAX_BITS, SIGNED);
    scores.wide = wide_single(circuit, scores.wide);
    const Value values = attention_columns(tile->lowering, tile->node, sheet->values, KEY, columns);
    Block block = {columns, scores, values, NULL, tile->blocks};
    if (masked && count > 1) {
        const Value mask =
            value_arrange(circuit, causal_mask(tile->lowering, count), &scores.layout);
        block.mask = arena_copy(tile->arena, &mask, sizeof mask);
    }
    tile->blocks = arena_copy(tile->arena, &block, sizeof block);
}

// In powers of two, which have no padding, until at most a tile's worth is left.
static void add_open_blocks(Tile *tile, const Sheet *sheet, Range keys) {
    for (size_t first = keys.first, count; first < range_end(keys); first += count) {
        const size_t rest = range_end(keys) - first;
        count = rest <= pow2(LG_ATTENTION_TILE) ? rest : pow2(lg_ceil(rest + 1) - 1);
        add_block(tile, sheet, (int64_t)first, (int64_t)count, false);
    }
}

static void add_blocks(Tile *tile, const Sheet *sheet, const Sheet *previous, const TokenRun *run,
                       Range queries) {
    Circuit *circuit = tile->lowering->circuit;
    for (const Sheet *old = run->place ? previous : NULL; old && !circuit_refused(circuit);
         old = old->earlier)
        add_open_blocks(tile, old, old->last_run);
    add_open_blocks(tile, sheet, (Range){run->column, queries.first - run->column});
    add_block(tile, sheet, (int64_t)queries.first, (int64_t)queries.count, true);
}

// One maximum serves all of a query's blocks.
static Value commit_ceiling_hint(const Tile *tile) {
    Circuit *circuit = tile->lowering->circuit;
    const Layout rows = by_heads(tile->queries.layout.dims[HEAD], 1, SAMPLE_AXIS,
                                 tile->queries.layout.dims[SAMPLE_AXIS]);
    Tensor top = NO_TENSOR;
    int width = 1;
    for (const Block *block = tile->blocks; block; block = block->next) {
        const Value own = softmax_top_hint(circuit, block->scores, block->mask, KEY);
        const Tensor next = hint_tensor(value_arrange(circuit, own, &rows));
        top = top ? circuit_hint(circuit, HINT_GREATER, top, next) : next;
        width = (int)max_size((size_t)width, (size_t)wide_width(circuit, &block->scores.wide));
    }
    return softmax_commit_ceiling_hint(circuit, (Value){wide_of(top), rows, 0}, width,
                                       (int)tile->node->attributes.shift);
}

// The distance is one digit and the table's key, so the lookup is its range check. A masked score
// gets the last key, which is past the table's rows and so weighs exactly 0.
static Value numerators_of(const Tile *tile, const Block *block, Value ceiling, Tensor table,
                           Value *key) {
    Circuit *circuit = tile->lowering->circuit;
    const int bits = (int)tile->node->attributes.bits;
    *key = softmax_distance(circuit, value_arrange(circuit, ceiling, &block->scores.layout),
                            block->scores, block->mask, ((int64_t)1 << bits) - 1,
                            (int)tile->node->attributes.shift, (BitRun){bits, ADVICE, bits});
    return value_with(*key,
                      wide_of(circuit_lookup(circuit, table, wide_tensor(circuit, key->wide))));
}

// The ones have the heads too, so that the numerators are summed as they lie.
static Value sum_over_keys(Circuit *circuit, Value numerators) {
    if (numerators.layout.dims[KEY] == 1)
        return numerators;
    const Layout ones = by_heads(numerators.layout.dims[HEAD], 1, KEY, numerators.layout.dims[KEY]);
    return value_contract(circuit, numerators, value_constant(circuit, &ones, 1), AXIS_BIT(KEY));
}

// The quotient is committed as [heads x channels, queries], which is what the next layer takes. It
// is a mean of values, and so has their width.
static Value commit_mean(const Tile *tile, Value weighted, Value total) {
    Circuit *circuit = tile->lowering->circuit;
    const int64_t heads = tile->node->operands[0]->dims[0],
                  channels = tile->node->operands[2]->dims[1];
    const int64_t queries = tile->queries.layout.dims[SAMPLE_AXIS];
    const Layout split = by_heads(heads, channels, SAMPLE_AXIS, queries);
    const Layout flat = by_heads(1, heads * channels, SAMPLE_AXIS, queries);
    const Division division = division_begin(circuit, weighted, total, 0);
    const Tensor hint = circuit_hint_reshape(
        circuit, hint_tensor(value_arrange(circuit, division.hint, &split)), layout_shape(&flat));
    const BitRun run = {wide_width(circuit, &tile->blocks->values.wide), ADVICE};
    const Value mean = value_commit_hint(circuit, &flat, hint, 0, run, SIGNED);
    AxisMap from = axis_map_identity();
    from.of[HEAD] = CHANNEL;
    division_require(circuit, &division, value_split(circuit, mean, from, split.dims));
    return mean;
}

static Value attend(Tile *tile) {
    Circuit *circuit = tile->lowering->circuit;
    const Node *node = tile->node, *constant = node->operands[3];
    const SoftmaxTable table = {.values = constant->values,
                                .rows = (size_t)constant->dims[0],
                                .keys = pow2((unsigned)node->attributes.bits),
                                .count_bits = softmax_count_bits(node->tokens->attributes.max)};
    const Value ceiling = commit_ceiling_hint(tile);
    const Tensor marked = softmax_table(tile->lowering, table);
    const KeptAttentions *kept = tile->lowering->kept;
    KeptBlock *blocks = NULL;
    Value total = {0}, weighted = {0};
    for (const Block *block = tile->blocks; block; block = block->next) {
        KeptBlock own = {block->columns, .next = blocks};
        const Value numerators = numerators_of(tile, block, ceiling, marked, &own.distances);
        blocks = kept ? arena_copy(kept->arena, &own, sizeof own) : NULL;
        const Value sum = sum_over_keys(circuit, numerators);
        const Value part = value_contract(circuit, block->values, numerators, AXIS_BIT(KEY));
        total = block == tile->blocks ? sum : value_add(circuit, total, sum);
        weighted = block == tile->blocks ? part : value_add(circuit, weighted, part);
    }
    softmax_require_attained(circuit, total, table.count_bits);
    const Value mean = commit_mean(tile, weighted, total);
    if (kept) {
        KeptTile **tiles = &kept->by_node[node->index]->tiles;
        const KeptTile own = {tile->columns, total, mean, blocks, *tiles};
        *tiles = arena_copy(kept->arena, &own, sizeof own);
    }
    return mean;
}

static Value forward(Lowering *lowering, const Node *node) {
    const Value queries = sheet_operand(lowering, node, 0, SAMPLE_AXIS);
    Sheet *sheet = ARENA_ALLOC(lowering->arena, Sheet, 1);
    sheet->keys = sheet_operand(lowering, node, 1, KEY);
    sheet->values = sheet_operand(lowering, node, 2, KEY);
    const TokenRun *last = &lowering->runs[lowering->run_count - 1];
    Sheet *previous = lowering->sheets[node->index];
    sheet->last_run = (Range){last->column, last->count};
    sheet->earlier = last->place ? previous : NULL;
    lowering->sheets[node->index] = sheet;
    if (lowering->kept) {
        const KeptAttention kept = {queries, sheet->keys, sheet->values};
        lowering->kept->by_node[node->index] =
            arena_copy(lowering->kept->arena, &kept, sizeof kept);
    }

    Arena *own = arena_child(lowering->arena);
    Value *means =
        ARENA_ALLOC(own, Value, lowering->run_count + (lowering->token_count >> LG_ATTENTION_TILE));
    int count = 0;
    for (const TokenRun *run = lowering->runs; run <= last; run++)
        for (size_t done = 0; done < run->count; done += pow2(LG_ATTENTION_TILE)) {
            const Range columns = {run->column + done,
                                   min_size(run->count - done, pow2(LG_ATTENTION_TILE))};
            lower_begin(lowering, "node", node, &(Batch){columns.first, columns.count, SIZE_MAX});
            Tile tile = {lowering, node, own, columns,
                         attention_columns(lowering, node, queries, SAMPLE_AXIS, columns)};
            add_blocks(&tile, sheet, previous, run, columns);
            means[count++] = attend(&tile);
        }
    Value result = value_join(lowering->circuit, means, count, SAMPLE_AXIS);
    arena_free(own);
    result.scale = node->scale;
    return result;
}

const Operator attention_operator = {
    .name = "attention",
    .operands = 4,
    .signature = "shift bits",
    .infer = infer,
    .forward = forward,
    .first_format = 2,
};
