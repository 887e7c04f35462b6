// The gradients of an attention's queries, keys and values. With the numerators e, their sum Z, the
// result o and its gradient g, let h = g / Z. Then for a query i and a key j,
//
//     dv[j] = sum_i e[j,i] h[i]         dq[i] = sum_j e'[j,i] t[j,i] k[j]
//     t[j,i] = h[i] . (v[j] - o[i])     dk[j] = sum_i e'[j,i] t[j,i] q[i]
//
// where e' is the slope of the table at the score. It is a multiple of e with fewer bits, and so
// serves for dv too. Per score, only t is rounded and e' looked up. A masked score has the slope 0.
#include "verifier/lowering/attention.h"
#include "verifier/lowering/gradient_rules.h"
#include "verifier/lowering/softmax.h"

// With 20 bits of t, these keep the sums of e' t k and e' t q within one equation.
enum { SLOPE_BITS = 14, FACTOR_BITS = 17, SHARE_SCALE = 20, INVERSE_SCALE = 25, ONE_DIGIT = 22 };
enum { MEMBER = SPARE_AXIS + 1 };

// The entries of a table of exponentials, times its step, over its first entry.
typedef struct SlopeTable {
    const Node *source;
    int64_t *values;
    int scale;
    struct SlopeTable *next;
} SlopeTable;

static const SlopeTable *slopes_of(Pass *pass, const Node *source) {
    for (const SlopeTable *known = pass->slopes; known; known = known->next)
        if (known->source == source)
            return known;
    Arena *arena = pass->lowering->arena;
    const TableStep step = table_step(source);
    const int dropped = TABLE_STEP_BITS - SLOPE_BITS;
    const SlopeTable table = {source, ARENA_ALLOC(arena, int64_t, (size_t)source->dims[0]),
                              step.scale - dropped, pass->slopes};
    const int64_t divisor = source->values[0] << dropped;
    for (int64_t i = 0; i < source->dims[0]; i++)
        table.values[i] = (2 * source->values[i] * step.units + divisor) / (2 * divisor);
    return pass->slopes = arena_copy(arena, &table, sizeof table);
}

typedef struct {
    Pass *pass;
    const Node *node;
    bool wanted[3]; // by operand, as are the next two
    Value operands[3], sums[3];
} Attention;

// Adds the gradient of some columns to that of the sheet.
static void add_columns(Attention *attention, int operand, Value x, int axis, Range columns) {
    Lowering *lowering = attention->pass->lowering;
    Value *sum = &attention->sums[operand];
    x = value_slice(lowering->circuit, value_swap(x, axis, SAMPLE_AXIS), SAMPLE_AXIS,
                    -(int64_t)columns.first, (int64_t)lowering->token_count);
    *sum = sum->wide.count ? value_add(lowering->circuit, *sum, x) : x;
}

static Value operand_columns(const Attention *attention, int operand, Range columns) {
    return attention_columns(attention->pass->lowering, attention->node,
                             attention->operands[operand], operand ? KEY : SAMPLE_AXIS, columns);
}

static Value slopes_at(const Attention *attention, const KeptBlock *block) {
    Lowering *lowering = attention->pass->lowering;
    const Node *node = attention->node;
    const SlopeTable *slopes = slopes_of(attention->pass, node->operands[3]);
    const Tensor table =
        softmax_table(lowering, (SoftmaxTable){.values = slopes->values,
                                               .rows = (size_t)node->operands[3]->dims[0],
                                               .keys = pow2((unsigned)node->attributes.bits)});
    const int rows_per_unit =
        node->operands[0]->scale + node->operands[1]->scale - (int)node->attributes.shift;
    const Tensor key = wide_tensor(lowering->circuit, block->distances.wide);
    return (Value){wide_of(circuit_lookup(lowering->circuit, table, key)), block->distances.layout,
                   slopes->scale - rows_per_unit};
}

// A wide t goes digit by digit, since its product would be cut into digits again.
static void through_scores(Attention *attention, const KeptTile *tile, const KeptBlock *block,
                           Value slopes, Value t) {
    Circuit *circuit = attention->pass->lowering->circuit;
    if (wide_width(circuit, &t.wide) <= ONE_DIGIT)
        t.wide = wide_single(circuit, t.wide);
    for (int i = 0; i < t.wide.count; i++) {
        const Value digit = value_with(t, (Wide){.parts = {t.wide.parts[i]}, .count = 1});
        const Value scores = value_multiply(circuit, slopes, digit);
        if (attention->wanted[0])
            add_columns(attention, 0,
                        value_contract(circuit, operand_columns(attention, 1, block->columns),
                                       scores, AXIS_BIT(KEY)),
                        SAMPLE_AXIS, tile->columns);
        if (attention->wanted[1])
            add_columns(attention, 1,
                        value_contract(circuit, operand_columns(attention, 0, tile->columns),
                                       scores, AXIS_BIT(SAMPLE_AXIS)),
                        KEY, block->columns);
    }
}

// [heads x channels] as [heads, channels].
static Value split_heads(Circuit *circuit, const Node *node, Value x) {
    Layout split = x.layout;
    split.dims[HEAD] = node->operands[0]->dims[0];
    split.dims[CHANNEL] = node->operands[2]->dims[1];
    AxisMap from = axis_map_identity();
    from.of[HEAD] = CHANNEL;
    return value_split(circuit, x, from, split.dims);
}

static void through_tile(Attention *attention, const KeptTile *tile, Value gradient) {
    Pass *pass = attention->pass;
    Circuit *circuit = pass->lowering->circuit;
    const Node *node = attention->node;
    lower_begin(pass->lowering, "the gradient at node", node,
                &(Batch){tile->columns.first, tile->columns.count, SIZE_MAX});
    circuit_label_rule(circuit, RULE_GRADIENT);
    // The first entry over Z, which is at most 1.
    const int count_bits = softmax_count_bits(node->tokens->attributes.max);
    const int64_t first = node->operands[3]->values[0] << count_bits;
    const Value share = value_divide(circuit, value_constant(circuit, &tile->total.layout, first),
                                     tile->total, SHARE_SCALE, SHARE_SCALE + 2);
    gradient = attention_columns(pass->lowering, node, gradient, SAMPLE_AXIS, tile->columns);
    const Value h =
        pass_round(pass, node, GRADIENT_SCALE, value_multiply(circuit, gradient, share));

    const bool has_scores = attention->wanted[0] || attention->wanted[1];
    Value common = {0}; // h . o
    if (has_scores) {
        common =
            value_contract(circuit, h, split_heads(circuit, node, tile->mean), AXIS_BIT(CHANNEL));
        common.scale += node->scale;
    }
    for (const KeptBlock *block = tile->blocks; block; block = block->next) {
        const Value slopes = slopes_at(attention, block);
        if (attention->wanted[2]) {
            const Value units = {slopes.wide, slopes.layout, 0};
            add_columns(attention, 2, value_contract(circuit, h, units, AXIS_BIT(SAMPLE_AXIS)), KEY,
                        block->columns);
        }
        if (!has_scores)
            continue;
        const Value along = value_contract(circuit, operand_columns(attention, 2, block->columns),
                                           h, AXIS_BIT(CHANNEL));
        through_scores(attention, tile, block, slopes,
                       pass_round(pass, node, INNER_SCALE, value_subtract(circuit, along, common)));
    }
}

// The heads of queries that share a head of keys add up.
static Value sum_members(Circuit *circuit, Value x, int64_t groups) {
    Layout split = x.layout;
    split.dims[MEMBER] = x.layout.dims[HEAD] / groups;
    if (split.dims[MEMBER] == 1)
        return x;
    split.dims[HEAD] = split.dims[MEMBER];
    split.dims[MEMBER] = groups;
    AxisMap from = axis_map_identity();
    from.of[MEMBER] = HEAD; // the lower axis is the outer one
    x = value_sum(circuit, value_split(circuit, x, from, split.dims), AXIS_BIT(HEAD));
    return value_swap(x, MEMBER, HEAD);
}

void attention_gradient(Pass *pass, const Node *node, Value gradient) {
    Circuit *circuit = pass->lowering->circuit;
    const KeptAttention *kept = pass->lowering->kept->by_node[node->index];
    Attention attention = {pass, node, .operands = {kept->queries, kept->keys, kept->values}};
    for (int j = 0; j < 3; j++) {
        attention.wanted[j] = pass_reaches(pass, node->operands[j]);
        attention.operands[j].scale = node->operands[j]->scale;
    }
    for (int j = 0; j < 2; j++) {
        const Node *operand = node->operands[j];
        const int excess =
            operand->op == &rescale_operator ? (int)operand->attributes.bits - FACTOR_BITS : 0;
        if (excess > 0 && attention.wanted[1 - j])
            attention.operands[j] =
                value_round(circuit, attention.operands[j], operand->scale - excess, ANY_WIDTH);
    }
    gradient = split_heads(circuit, node, gradient);
    for (const KeptTile *tile = kept->tiles; tile && !circuit_refused(circuit); tile = tile->next)
        through_tile(&attention, tile, gradient);
    for (int j = 0; j < 3 && !circuit_refused(circuit); j++) {
        if (!attention.wanted[j])
            continue;
        Value sum = sum_members(circuit, attention.sums[j], node->operands[j]->dims[0]);
        if (j == 2) { // over the first slope, by a multiplier of 12 bits
            const int64_t first = slopes_of(pass, node->operands[3])->values[0];
            sum = value_scaled(circuit, sum, ((int64_t)1 << INVERSE_SCALE) / first, INVERSE_SCALE);
        }
        pass_give(pass, node->operands[j], sum);
    }
}
