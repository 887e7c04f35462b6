// Each operator's rule gives an upper bound on the tokens that its elements depend on. Weights are
// secret, so they are taken to be anything; only public constants can be known zeros.
#include "verifier/graph/causality.h"

#include <string.h>

#include "verifier/graph/reach.h"
#include "verifier/lowering/operator.h"

// Entries read and made in all, which take 10 to 25 seconds. A layer of attention over T tokens
// takes about 16 T^2.
#define MAX_STEPS ((uint64_t)1 << 32)
// Entries that are kept between nodes, and again those that one node makes: 1 GiB each.
#define MAX_ENTRIES ((size_t)1 << 28)

typedef Reach (*ReachRule)(ReachSpace *space, const Node *node, const Reach *operands);

static Reach of_input(ReachSpace *space, const Node *node, const Reach *operands) {
    (void)operands;
    return reach_of_tokens(space, node);
}

static Reach of_weight(ReachSpace *space, const Node *node, const Reach *operands) {
    (void)space, (void)node, (void)operands;
    return reach_uniform(NO_TOKEN);
}

static Reach of_constant(ReachSpace *space, const Node *node, const Reach *operands) {
    (void)operands;
    return reach_of_constant(space, node);
}

// For a function of one element that sends 0 to 0.
static Reach unchanged(ReachSpace *space, const Node *node, const Reach *operands) {
    (void)space, (void)node;
    return operands[0];
}

// For a function of two elements that sends (0, 0) to 0.
static Reach of_either(ReachSpace *space, const Node *node, const Reach *operands) {
    (void)node;
    return reach_either(space, operands[0], operands[1]);
}

static Reach of_mul(ReachSpace *space, const Node *node, const Reach *operands) {
    (void)node;
    return reach_product(space, operands[0], operands[1]);
}

// floor((0 + B) / 2B) is 0 for every divisor B.
static Reach of_div(ReachSpace *space, const Node *node, const Reach *operands) {
    (void)node;
    return reach_product(space, operands[0], reach_nonzero(space, operands[1]));
}

static Reach of_sum(ReachSpace *space, const Node *node, const Reach *operands) {
    Reach sum = operands[0];
    for (int i = 0; i < node->attributes.axes.count; i++)
        sum = reach_along(space, sum, reach_axis(node, node->attributes.axes.at[i]));
    return sum;
}

// Of zeros, both the maximum and its first place are 0.
static Reach of_max(ReachSpace *space, const Node *node, const Reach *operands) {
    return reach_along(space, operands[0], reach_axis(node, node->attributes.axis));
}

// Puts an axis of size 1 at `axis`, and moves those before it forward.
static Reach insert_axis(Reach x, int axis) {
    memmove(x.dims, x.dims + 1, (size_t)axis * sizeof *x.dims);
    x.dims[axis] = 1;
    return x;
}

// Undoes that, for an axis of size 1.
static Reach remove_axis(Reach x, int axis) {
    memmove(x.dims + 1, x.dims, (size_t)axis * sizeof *x.dims);
    x.dims[0] = 1;
    return x;
}

// The table is a weight or a constant, and so holds no token.
static Reach of_lookup(ReachSpace *space, const Node *node, const Reach *operands) {
    const Reach key = reach_nonzero(space, operands[1]);
    return node->operands[0]->rank == 2 ? insert_axis(key, REACH_LAST_AXIS) : key;
}

// [..., m, k, 1] times [..., 1, k, n].
static Reach of_matmul(ReachSpace *space, const Node *node, const Reach *operands) {
    (void)node;
    const int summed = REACH_LAST_AXIS - 1;
    return remove_axis(reach_contract(space, insert_axis(operands[0], REACH_LAST_AXIS),
                                      insert_axis(operands[1], summed - 1), summed),
                       summed);
}

// [..., 1, in] times [out, in].
static Reach of_linear(ReachSpace *space, const Node *node, const Reach *operands) {
    const Reach x = insert_axis(operands[0], REACH_LAST_AXIS - 1);
    const Reach product =
        remove_axis(reach_contract(space, x, operands[1], REACH_LAST_AXIS), REACH_LAST_AXIS);
    return node->operands[2] ? reach_either(space, product, operands[2]) : product;
}

static Reach everywhere(ReachSpace *space, Reach x) {
    for (int axis = 0; axis < REACH_AXES; axis++)
        x = reach_along(space, x, axis);
    return reach_nonzero(space, x);
}

// An element may rest on its window in every channel, and on all of the kernel and the bias.
static Reach of_conv(ReachSpace *space, const Node *node, const Reach *operands) {
    const Node *kernel = node->operands[1];
    const int axes = kernel->rank - 2, channel = node->rank - 1 - axes;
    Reach x = reach_along(space, operands[0], reach_axis(node, channel));
    for (int i = 0; i < axes; i++) {
        Selection tap = {.axis = reach_axis(node, channel + 1 + i),
                         .size = node->dims[channel + 1 + i],
                         .source_size = node->operands[0]->dims[channel + 1 + i],
                         .step = node->attributes.strides.at[i],
                         .fill = ALWAYS_ZERO};
        Reach window = reach_uniform(NO_TOKEN);
        const bool changes = x.dims[tap.axis] > 1;
        for (int64_t t = 0; changes && t < kernel->dims[2 + i] && !space->exhausted; t++) {
            tap.start = t * node->attributes.dilations.at[i] - node->attributes.pads.at[i];
            window = reach_either(space, window, reach_select(space, x, tap));
        }
        x = changes ? window : x;
    }
    for (int j = 1; j < node->operand_count; j++)
        x = reach_either(space, x, everywhere(space, operands[j]));
    return x;
}

// An element rests on every element of its row that the mask may let through, by way of their
// maximum. Where the mask is 0 it is the table's last entry, and that need not be 0: then a later
// token's value keeps some weight in the attention, behind a mask that looks right.
static Reach of_exponentials(ReachSpace *space, const Node *node, const Reach *operands) {
    const Node *table = node->operands[1];
    const Reach mask = node->operands[2] ? operands[2] : reach_uniform(NO_TOKEN);
    const Reach row = reach_contract(space, reach_nonzero(space, operands[0]), mask,
                                     reach_axis(node, node->attributes.axis));
    const Reach result = reach_product(space, reach_nonzero(space, row), mask);
    return table->values[table->dims[0] - 1] == 0 ? result : reach_nonzero(space, result);
}

static Reach of_reshape(ReachSpace *space, const Node *node, const Reach *operands) {
    return reach_reshape(space, operands[0], node->operands[0], node);
}

static Reach of_transpose(ReachSpace *space, const Node *node, const Reach *operands) {
    int from[REACH_AXES];
    for (int axis = 0; axis < REACH_AXES; axis++) {
        const int own = axis - reach_axis(node, 0);
        from[axis] = own < 0 ? axis : reach_axis(node, node->attributes.axes.at[own]);
    }
    return reach_permute(space, operands[0], from);
}

// All of an operand's axis, in order, as the node's.
static Selection whole_axis(const Node *node, int operand, int64_t axis) {
    return (Selection){.axis = reach_axis(node, axis),
                       .size = node->dims[axis],
                       .source_size = node->operands[operand]->dims[axis],
                       .step = 1,
                       .fill = ALWAYS_ZERO};
}

static Reach of_slice(ReachSpace *space, const Node *node, const Reach *operands) {
    Reach x = operands[0];
    for (int axis = 0; axis < node->rank; axis++) {
        Selection selection = whole_axis(node, 0, axis);
        selection.start = node->attributes.starts.at[axis];
        selection.step = node->attributes.steps.at[axis];
        x = reach_select(space, x, selection);
    }
    return x;
}

static Reach of_pad(ReachSpace *space, const Node *node, const Reach *operands) {
    Reach x = operands[0];
    for (int axis = 0; axis < node->rank; axis++) {
        Selection selection = whole_axis(node, 0, axis);
        selection.start = -node->attributes.pads.at[axis];
        selection.fill = node->attributes.value ? NO_TOKEN : ALWAYS_ZERO;
        x = reach_select(space, x, selection);
    }
    return x;
}

static Reach of_take(ReachSpace *space, const Node *node, const Reach *operands) {
    Selection selection = whole_axis(node, 0, node->attributes.axis);
    selection.index = node->operands[1]->values;
    return reach_select(space, operands[0], selection);
}

static Reach of_concat(ReachSpace *space, const Node *node, const Reach *operands) {
    const Selection head = whole_axis(node, 0, node->attributes.axis);
    Selection tail = whole_axis(node, 1, node->attributes.axis);
    tail.start = -head.source_size;
    return reach_either(space, reach_select(space, operands[0], head),
                        reach_select(space, operands[1], tail));
}

// An operator that is not listed cannot be in a model that generates.
static const struct {
    const Operator *op;
    ReachRule rule;
} RULES[] = {
    {&input_operator, of_input},       {&weight_operator, of_weight},
    {&constant_operator, of_constant}, {&output_operator, unchanged},
    {&linear_operator, of_linear},     {&conv_operator, of_conv},
    {&matmul_operator, of_matmul},     {&add_operator, of_either},
    {&sub_operator, of_either},        {&mul_operator, of_mul},
    {&sum_operator, of_sum},           {&rescale_operator, unchanged},
    {&relu_operator, unchanged},       {&div_operator, of_div},
    {&sqrt_operator, unchanged},       {&less_operator, of_either},
    {&maximum_operator, of_either},    {&minimum_operator, of_either},
    {&max_operator, of_max},           {&argmax_operator, of_max},
    {&lookup_operator, of_lookup},     {&exponentials_operator, of_exponentials},
    {&reshape_operator, of_reshape},   {&transpose_operator, of_transpose},
    {&expand_operator, unchanged},     {&slice_operator, of_slice},
    {&pad_operator, of_pad},           {&take_operator, of_take},
    {&concat_operator, of_concat},
};

static ReachRule rule_of(const Node *node) {
    for (size_t i = 0; i < COUNT_OF(RULES); i++)
        if (RULES[i].op == node->op)
            return RULES[i].rule;
    return NULL;
}

// A node's result, which is kept until its last user has had it.
typedef struct {
    Reach reach;
    Arena *memory;
    size_t users_left;
} Held;

typedef struct {
    Arena *arena;
    ReachSpace space;
    Held *held; // by node
    uint64_t held_entries, steps;
} Analysis;

static void release(Analysis *analysis, Held *held) {
    analysis->held_entries -= reach_entries(&held->reach);
    arena_free(held->memory);
}

static Status visit(Analysis *analysis, const Node *node) {
    const ReachRule rule = rule_of(node);
    REQUIRE(rule, "a model that generates cannot hold the operator %s", node->op->name);
    Reach operands[NODE_MAX_OPERANDS];
    for (int j = 0; j < node->operand_count; j++) {
        operands[j] = analysis->held[node->operands[j]->index].reach;
        analysis->steps += reach_entries(&operands[j]);
    }

    Held *held = &analysis->held[node->index];
    held->reach = rule(&analysis->space, node, operands);
    const size_t entries = reach_entries(&held->reach);
    analysis->held_entries += entries;
    analysis->steps += MAX_ENTRIES - analysis->space.entries_left;
    analysis->space.entries_left = MAX_ENTRIES;
    REQUIRE(!analysis->space.exhausted && analysis->steps <= MAX_STEPS &&
                analysis->held_entries <= MAX_ENTRIES,
            "the model mixes its tokens in too many ways to be shown causal");
    held->memory = arena_child(analysis->arena);
    held->reach.at = arena_copy(held->memory, held->reach.at, entries * sizeof(int32_t));
    arena_free(analysis->space.arena);

    for (int j = 0; j < node->operand_count; j++)
        if (--analysis->held[node->operands[j]->index].users_left == 0)
            release(analysis, &analysis->held[node->operands[j]->index]);
    return STATUS_OK;
}

static Status check_places(Analysis *analysis, const Node *output, size_t first, size_t count) {
    Reach answers = analysis->held[output->index].reach;
    if (!output->attributes.integer)
        answers = reach_along(&analysis->space, answers, REACH_LAST_AXIS);
    REQUIRE(!analysis->space.exhausted, "the model is too large to be shown causal");
    const bool varies = reach_entries(&answers) > 1; // along the one axis left, that of the tokens
    for (size_t place = first; place < first + count; place++) {
        const int32_t token = answers.at[varies ? place : 0];
        REQUIRE(token < 0 || (size_t)token <= place,
                "the model is not causal: its answer at place %zu can depend on the token at place "
                "%d. Tokens may meet only through a constant mask, and a masked table of "
                "exponentials must end in 0",
                place, (int)token);
    }
    return STATUS_OK;
}

static Status analyse(Arena *arena, const Graph *graph, size_t first, size_t count) {
    const Nodes nodes = graph->nodes;
    Analysis analysis = {.arena = arena,
                         .space = {.arena = arena_child(arena), .entries_left = MAX_ENTRIES},
                         .held = ARENA_ALLOC(arena, Held, nodes.count)};
    // Only what the output rests on matters.
    const Node *output = graph->outputs.at[0];
    analysis.held[output->index].users_left = 1;
    for (size_t i = nodes.count; i-- > 0;)
        for (int j = 0; analysis.held[i].users_left && j < nodes.at[i]->operand_count; j++)
            analysis.held[nodes.at[i]->operands[j]->index].users_left++;
    for (size_t i = 0; i < nodes.count; i++)
        if (analysis.held[i].users_left)
            TRY(visit(&analysis, nodes.at[i]));
    return check_places(&analysis, output, first, count);
}

Status graph_check_causal(Arena *arena, const Graph *graph, size_t first, size_t count) {
    Arena *own = arena_child(arena);
    const Status status = analyse(own, graph, first, count);
    arena_free(own);
    return status;
}
