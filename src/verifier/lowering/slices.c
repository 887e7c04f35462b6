// Inference on one sample whose nodes are larger than a segment. Such a node is lowered a slice at
// a time, by its operator's own rule, and only when a later node asks for that slice. So a slice
// goes through a whole chain of nodes before the next begins, and forks can end between them.
#include <stdlib.h>
#include <string.h>

#include "verifier/lowering/lower.h"
#include "verifier/lowering/slice_plan.h"

enum { MAX_SLICES_PER_SAMPLE = 1 << 18, TENSOR_MAX_BITS = 62 };

// Coordinates [first, first + count) of a node on one axis, or all of the node.
typedef struct {
    const Node *node;
    int axis; // or WHOLE
    int64_t first, count;
} Window;

typedef struct {
    Lowering *lowering;
    const Claim *claim;
    const Batch *batch;
    size_t sample; // among the claim's
    const Slicing *plan;
    Value **slices; // by node; one without parts is not lowered yet
} Slicer;

static bool is_stopped(const Slicer *slicer) {
    return circuit_refused(slicer->lowering->circuit);
}

static int64_t clamp(int64_t value, int64_t least, int64_t most) {
    return value < least ? least : value > most ? most : value;
}

static Window slice_window(const Slicer *slicer, const Node *node, size_t number) {
    const Slicing *slicing = &slicer->plan[node->index];
    const int64_t first = (int64_t)number * slicing->length;
    return (Window){node, slicing->axis, first,
                    clamp(node_dim(node, slicing->axis) - first, 1, slicing->length)};
}

// ---- What a slice reads ----

// The slice's place in the operator's `pads`; negative if it has none on that axis.
static int pad_place(Window slice) {
    const Node *node = slice.node;
    if (node->op == &conv_operator)
        return slice.axis - AXES + node->attributes.strides.count;
    return node->op == &pad_operator ? slice.axis - axis_of(node, 0) : -1;
}

// On the operand's axis, before any padding is taken away.
static Window reach_of(Window slice) {
    const Attributes *attributes = &slice.node->attributes;
    const int place = pad_place(slice), own = slice.axis - axis_of(slice.node, 0);
    int64_t start = place < 0 ? 0 : -attributes->pads.at[place], stride = 1, span = 1;
    if (slice.node->op == &slice_operator) {
        start = attributes->starts.at[own];
        stride = attributes->steps.at[own];
    } else if (slice.node->op == &conv_operator && place >= 0) {
        stride = attributes->strides.at[place];
        span += (slice.node->operands[1]->dims[2 + place] - 1) * attributes->dilations.at[place];
    }
    return (Window){.first = start + slice.first * stride,
                    .count = (slice.count - 1) * stride + span};
}

// It is never empty, even for a slice that lies wholly in the padding.
static Window operand_window(Window slice, int operand) {
    const Node *source = slice.node->operands[operand];
    const int axis = slice_source_axis(slice.node, operand, slice.axis);
    if (axis == WHOLE)
        return (Window){source, WHOLE, 0, 0};
    const Window reach = reach_of(slice);
    const int64_t size = node_dim(source, axis), first = clamp(reach.first, 0, size - 1);
    return (Window){source, axis, first, clamp(reach.first + reach.count, first + 1, size) - first};
}

// The slices of its node that a window meets.
static Range slices_under(const Slicer *slicer, Window window) {
    const Slicing *slicing = &slicer->plan[window.node->index];
    if (window.axis == WHOLE || window.axis != slicing->axis)
        return (Range){0, slicing->count};
    const int64_t first = window.first / slicing->length;
    const int64_t last = (window.first + window.count - 1) / slicing->length;
    return (Range){(size_t)first, (size_t)(last + 1 - first)};
}

static void count_visits(const Slicer *slicer, size_t count) {
    if ((slicer->lowering->visits += count) > CLAIM_MAX_TOKEN_VISITS)
        circuit_refuse(
            slicer->lowering->circuit,
            "its nodes have too many slices; prove fewer samples, or in larger segments");
}

// `value_join` makes one tensor of parts that are not cut alike, which only narrow ones allow.
static Value join(Circuit *circuit, const Value *parts, size_t count, int axis) {
    bool narrow = true;
    int64_t size = 0;
    for (size_t i = 0; i < count; size += parts[i++].layout.dims[axis])
        narrow &= wide_width(circuit, &parts[i].wide) <= TENSOR_MAX_BITS;
    if (narrow || count == 1)
        return value_join(circuit, parts, (int)count, axis);
    Value sum = value_slice(circuit, parts[0], axis, 0, size);
    int64_t first = parts[0].layout.dims[axis];
    for (size_t i = 1; i < count; first += parts[i++].layout.dims[axis])
        sum = value_add(circuit, sum, value_slice(circuit, parts[i], axis, -first, size));
    return sum;
}

// The slices under it must be lowered. A whole value is joined once, and kept.
static Value window_value(const Slicer *slicer, Window window) {
    Circuit *circuit = slicer->lowering->circuit;
    const Slicing *slicing = &slicer->plan[window.node->index];
    Value *whole = &slicer->lowering->values[window.node->index];
    if (window.axis == WHOLE && whole->wide.count)
        return *whole;
    if (slicing->axis == WHOLE)
        return value_slice(circuit, *whole, window.axis, window.first, window.count);
    const Range under = slices_under(slicer, window);
    Value *parts = HOST_ALLOC(Value, under.count);
    for (size_t i = 0; i < under.count; i++) {
        const Window slice = slice_window(slicer, window.node, under.first + i);
        int64_t first = window.first, end = window.first + window.count;
        if (window.axis == slice.axis) {
            first = clamp(first - slice.first, 0, slice.count);
            end = clamp(end - slice.first, 0, slice.count);
        }
        parts[i] = slicer->slices[window.node->index][under.first + i];
        if (window.axis != WHOLE)
            parts[i] = value_slice(circuit, parts[i], window.axis, first, end - first);
    }
    const Value value = join(circuit, parts, under.count, slicing->axis);
    free(parts);
    count_visits(slicer, under.count);
    if (window.axis == WHOLE)
        *whole = value;
    return value;
}

// ---- Lowering a slice ----

// Its slices then lie end to end among the output's values.
static bool is_published_in_slices(const Slicer *slicer, const Node *node) {
    return !slicer->claim->generated &&
           slicer->plan[node->index].axis == node_first_long_axis(node);
}

// A slice that must wait to be joined is committed, so that what it rests on can be let go.
static Value finish_output(const Slicer *slicer, const Node *sliced, Window slice, Value value) {
    Circuit *circuit = slicer->lowering->circuit;
    const Claim *claim = slicer->claim;
    if (claim->generated)
        return value;
    if (!is_published_in_slices(slicer, slice.node))
        return value_digits(circuit, value, wide_width(circuit, &value.wide), SIGNED);
    size_t port = 0;
    while (claim->graph->outputs.at[port] != slice.node)
        port++;
    const size_t elements = node_elements(slice.node);
    const size_t step = elements / (size_t)node_dim(slice.node, slice.axis);
    const size_t place = slicer->sample * elements + (size_t)slice.first * step;
    int64_t *values = claim->outputs.values[port]; // a plan has none
    const Layout dense = layout_dense(sliced, 1);
    circuit_output(circuit, wide_tensor(circuit, value_arrange(circuit, value, &dense).wide),
                   values ? values + place : NULL);
    return value;
}

static Integers with_entry(Integers list, int place, int64_t value, int64_t *room) {
    memcpy(room, list.at, (size_t)list.count * sizeof *room);
    room[place] = value;
    return (Integers){room, list.count};
}

// The operator sees a smaller node, whose operands are the windows.
static Value lower_slice(const Slicer *slicer, Window slice) {
    Lowering *lowering = slicer->lowering;
    Node node = *slice.node, operands[NODE_MAX_OPERANDS];
    Value windows[NODE_MAX_OPERANDS];
    int64_t room[2 * NODE_MAX_RANK];
    lower_begin(lowering, "node", slice.node, slicer->batch);
    for (int i = 0; i < node.operand_count; i++) {
        windows[i] = window_value(slicer, operand_window(slice, i));
        operands[i] = *node.operands[i];
        operands[i].index = (size_t)i;
        node.operands[i] = &operands[i];
    }
    const int own = slice.axis - axis_of(&node, 0);
    node.dims[own] = slice.count;
    if (node.op == &slice_operator)
        node.attributes.starts = with_entry(node.attributes.starts, own, 0, room);
    else if (pad_place(slice) >= 0)
        node.attributes.pads =
            with_entry(node.attributes.pads, pad_place(slice),
                       operand_window(slice, 0).first - reach_of(slice).first, room);
    Value *const values = lowering->values;
    lowering->values = windows;
    Value value = node.op->forward(lowering, &node);
    lowering->values = values;
    if (node.op == &output_operator)
        value = finish_output(slicer, &node, slice, value);
    if (node.op == &output_operator || node_commits_result(&node))
        circuit_allow_fork(lowering->circuit, EDGE_NARROW);
    return value;
}

// ---- The order ----

// The slices of a node that are still to be made, and the next operand that the first must have.
typedef struct {
    const Node *node;
    Range left;
    int operand;
} Demand;

// Depth first. The stack is its own, since a chain can be as long as the graph.
static void demand(const Slicer *slicer, Window window) {
    LIST(Demand) stack = {0};
    LIST_PUSH(stack, (Demand){window.node, slices_under(slicer, window), 0});
    while (stack.count && !is_stopped(slicer)) {
        Demand *top = &stack.items[stack.count - 1];
        if (top->left.count == 0) {
            stack.count--;
            continue;
        }
        Value *value = &slicer->slices[top->node->index][top->left.first];
        const Window slice = slice_window(slicer, top->node, top->left.first);
        if (!value->wide.count && top->operand < top->node->operand_count) {
            const Window wanted = operand_window(slice, top->operand++);
            if (wanted.axis != WHOLE || !slicer->lowering->values[wanted.node->index].wide.count)
                LIST_PUSH(stack, (Demand){wanted.node, slices_under(slicer, wanted), 0});
            continue;
        }
        if (!value->wide.count)
            *value = lower_slice(slicer, slice);
        *top = (Demand){top->node, {top->left.first + 1, top->left.count - 1}, 0};
    }
    free(stack.items);
}

static void lower_whole(const Slicer *slicer, const Node *node) {
    for (int i = 0; i < node->operand_count; i++) {
        const Window all = {node->operands[i], WHOLE, 0, 0};
        if (!slicer->lowering->values[all.node->index].wide.count)
            demand(slicer, all);
        if (is_stopped(slicer))
            return;
        window_value(slicer, all);
    }
    lower_node(slicer->lowering, node, slicer->batch);
}

// Generation reads only the places that choose a token.
static void gather_output(const Slicer *slicer, const Node *node) {
    const Claim *claim = slicer->claim;
    Window window = {node, WHOLE, 0, 0};
    if (claim->generated)
        window = (Window){node, LAST_AXIS - !node->attributes.integer,
                          (int64_t)claim_prompt(claim) - 1, (int64_t)claim->generated};
    if (!is_published_in_slices(slicer, node))
        slicer->lowering->values[node->index] = window_value(slicer, window);
}

static void make_room(Arena *arena, Slicer *slicer) {
    const Nodes nodes = slicer->claim->graph->nodes;
    size_t total = 0;
    for (size_t i = 0; i < nodes.count; i++)
        total += slicer->plan[i].count;
    count_visits(slicer, total > MAX_SLICES_PER_SAMPLE ? CLAIM_MAX_TOKEN_VISITS + 1 : total);
    slicer->slices = ARENA_ALLOC(arena, Value *, nodes.count);
    for (size_t i = 0; i < nodes.count && !is_stopped(slicer); i++)
        if (slicer->plan[i].count) {
            slicer->slices[i] = ARENA_ALLOC(arena, Value, slicer->plan[i].count);
            slicer->lowering->values[i].wide.count = 0;
        }
}

static void lower_sample(const Slicer *slicer) {
    const Graph *graph = slicer->claim->graph;
    for (size_t i = 0; i < graph->nodes.count && !is_stopped(slicer); i++)
        if (graph->nodes.at[i]->op->forward && slicer->plan[i].axis == WHOLE)
            lower_whole(slicer, graph->nodes.at[i]);
    // Every slice has its operator's rules to keep, even one that nothing reads. From the last node
    // back, so that a chain is still taken a slice at a time.
    for (size_t i = graph->nodes.count; i-- > 0;)
        demand(slicer, (Window){graph->nodes.at[i], WHOLE, 0, 0});
    for (size_t i = 0; i < graph->outputs.count && !is_stopped(slicer); i++)
        if (slicer->plan[graph->outputs.at[i]->index].axis != WHOLE)
            gather_output(slicer, graph->outputs.at[i]);
}

void lower_forward_in_slices(Lowering *lowering, const Claim *claim, const Batch *batch) {
    Arena *own = arena_child(lowering->arena);
    Slicer slicer = {lowering, claim, batch, .sample = batch->first - claim->first_sample};
    if (claim->batch == 1)
        slicer.plan = slice_plan(own, claim->graph, claim->format, claim->segment_cells);
    if (slicer.plan) {
        make_room(own, &slicer);
        lower_sample(&slicer);
    } else {
        lower_forward(lowering, batch);
    }
    arena_free(own);
}
