// What a circuit costs its verifier. A short graph, or a few numbers in a proof file, can describe
// claims that would take years or terabytes to follow, so they are counted before any is made.
#include <math.h>
#include <stdlib.h>

#include "verifier/circuit/parts.h"
#include "verifier/circuit/shape.h"

// Each fork after the first has an allowance beyond the proof's limits, which has to be paid for in
// bytes: a verifier stops at the first fork that has too few. So no fork may spend another's, or
// the first could spend those of thousands that are never read. Elements are of the extension
// field, so 2^30 are 24 GiB.
#define MAX_STEPS 0x1p36
#define MAX_ELEMENTS 0x1p30
#define STEPS_PER_FORK 0x1p26
#define ELEMENTS_PER_FORK 0x1p21
enum { MAX_STACK_LIVES = 1 << 17 };
// A claim's own record and the search for its vectors, in steps and in elements.
enum { CLAIM_STEPS = 256, CLAIM_ELEMENTS = 16 };

typedef VerifierCost Cost;

static void add(Cost *cost, Cost more) {
    cost->steps += more.steps;
    cost->scratch += more.scratch;
    cost->kept += more.kept;
}

// A claim's weights have a vector for each axis.
static double weights_length(const Shape *shape) {
    double length = CLAIM_ELEMENTS;
    for (int axis = 0; axis < shape->rank; axis++)
        length += (double)shape->dims[axis];
    return length;
}

static Cost new_weights(const Circuit *circuit, Tensor tensor) {
    const double length = weights_length(&tensor_info(circuit, tensor)->shape);
    return (Cost){CLAIM_STEPS + length, length, 0};
}

static Cost view_cost(const View *view, const Shape *source, int64_t rows) {
    Cost cost = {0};
    for (int s = 0; s < source->rank; s++) {
        if (view_twin_axis(view, source, s) >= 0)
            continue;
        double combinations = 1;
        for (int axis = 0; axis < view->shape.rank; axis++)
            if (view->axes[axis].source_axis == s)
                combinations *= (double)view->shape.dims[axis];
        const double length = (double)(s ? source->dims[s] : rows);
        add(&cost, (Cost){combinations + length, length, 0});
    }
    return cost;
}

// Of a claim on `rows` of their rows.
static Cost cells_cost(const Circuit *circuit, const TensorInfo *info, int64_t rows) {
    const double length = weights_length(&info->shape) - (double)(info->shape.dims[0] - rows);
    // The opening makes a window on the first axis, and shares the others.
    const double window = CLAIM_ELEMENTS + (double)rows;
    const Stack *stack = &circuit->stacks.items[info->stack];
    const bool is_closed = info->stack < closed_stacks(circuit);
    return (circuit->format->has_forks ? is_closed : stack->last_segment > stack->first_segment)
               ? (Cost){CLAIM_STEPS + length, 0, window + length}
               : (Cost){CLAIM_STEPS + length, window, 0};
}

static Cost claim_cost(const Circuit *circuit, const TensorInfo *info, const Cost *earlier) {
    if (tensor_is_committed(info))
        return cells_cost(circuit, info, info->shape.dims[0]);
    Cost cost = {CLAIM_STEPS + weights_length(&info->shape), 0, 0};
    if (info->kind == TENSOR_VIEW) {
        const TensorInfo *source = tensor_info(circuit, info->inputs[0]);
        const int64_t rows = circuit_claimed_rows(circuit, info).count;
        add(&cost, view_cost(info->as.view, &source->shape, rows));
        add(&cost, tensor_is_committed(source) ? cells_cost(circuit, source, rows)
                                               : earlier[info->inputs[0]]);
        return cost;
    }
    if (info->kind == TENSOR_PUBLIC)
        cost.steps += (double)shape_elements(&info->shape);
    else if (info->kind == TENSOR_PRODUCT)
        add(&cost, new_weights(circuit, info->inputs[0]));
    for (int i = 0; i < info->input_count && tensor_is_virtual(info); i++)
        add(&cost, earlier[info->inputs[i]]);
    return cost;
}

static void add_claim(Cost *cost, const Circuit *circuit, const Cost *costs, Tensor tensor) {
    if (tensor == NO_TENSOR)
        return;
    add(cost, new_weights(circuit, tensor));
    add(cost, costs[tensor]);
}

static Cost segment_cost(const Circuit *circuit, const Segment *segment, const Cost *costs) {
    Cost cost = {0};
    for (size_t i = 0; i < segment->zeros.count; i++)
        add_claim(&cost, circuit, costs, segment->zeros.items[i]);
    for (size_t i = 0; i < segment->lookups.count; i++) {
        add_claim(&cost, circuit, costs, segment->lookups.items[i].key);
        add_claim(&cost, circuit, costs, segment->lookups.items[i].value);
    }
    for (size_t i = 0; i < segment->tables.count; i++) {
        add_claim(&cost, circuit, costs, segment->tables.items[i].counts);
        add_claim(&cost, circuit, costs, segment->tables.items[i].values);
    }
    return cost;
}

// Each fork absorbs the root, and finds the code, of every commitment that lives in it.
static size_t count_stack_lives(const Circuit *circuit) {
    size_t lives = 0;
    for (size_t i = 0; i < circuit->stacks.count; i++)
        lives += stack_forks(circuit, &circuit->stacks.items[i]);
    return lives;
}

// A fork leaves the closing a weight on each of its masks, for its own checks and for each closed
// commitment. This rounds `count_masks` up: a sumcheck has under 64 rounds.
static Cost mask_weights_cost(const Circuit *circuit, const Fork *fork) {
    enum { PER_SUMCHECK = 128, PER_PAIR = 4 };
    const int segments = fork->last_segment - fork->first_segment + 1;
    double masks = 1;
    for (int s = fork->first_segment; s <= fork->last_segment; s++) {
        const Segment *segment = &circuit->segments.items[s];
        const double height = segment->tree_height + 1;
        masks += height * (height + 2 * PER_PAIR * (double)segment->trees) +
                 (double)PER_SUMCHECK * segment->depth;
    }
    for (size_t i = 0; i < circuit->stacks.count; i++)
        masks += stack_lives_in(&circuit->stacks.items[i], fork) ? segments + PER_SUMCHECK : 0;
    const double weights = masks * (closed_stacks(circuit) + 1);
    return (Cost){weights, 0, weights};
}

Cost circuit_cost(const Circuit *circuit) {
    Cost *costs = HOST_ALLOC(Cost, circuit->tensors.count), total = {0};
    for (size_t t = 1; t < circuit->tensors.count; t++)
        costs[t] = claim_cost(circuit, &circuit->tensors.items[t], costs);
    // Scratch is let go when a fork ends, or a segment if there are none. Only the largest counts.
    Cost fork = {0};
    for (size_t s = 0; s < circuit->segments.count; s++) {
        const Segment *segment = &circuit->segments.items[s];
        const bool goes_on =
            circuit->format->has_forks && s > 0 && segment[-1].fork == segment->fork;
        Cost cost = segment_cost(circuit, segment, costs);
        const Fork *own = &circuit->forks.items[segment->fork];
        const bool ends_fork = circuit->format->has_forks && (int)s == own->last_segment;
        if (ends_fork)
            add(&cost, mask_weights_cost(circuit, own));
        fork = goes_on ? fork : (Cost){0};
        add(&fork, cost);
        cost.scratch = fmax(fork.scratch - total.scratch, 0);
        add(&total, cost);
        if (ends_fork && segment->fork > 0) {
            total.allowed_steps += fmin(fork.steps, STEPS_PER_FORK);
            total.allowed_kept += fmin(fork.kept, ELEMENTS_PER_FORK);
        }
    }
    free(costs);
    return total;
}

static double room_for_scratch(Cost cost) {
    return MAX_ELEMENTS - (cost.kept - cost.allowed_kept);
}

size_t circuit_forks_at_once(const Circuit *circuit) {
    return (size_t)fmax(1, room_for_scratch(circuit->cost) / (circuit->cost.scratch + 1));
}

void circuit_check_limits(Circuit *circuit, size_t tensors) {
    const Cost cost = circuit->cost;
    if (tensors > pow2(LG_MAX_TENSORS) || circuit->segments.count > MAX_SEGMENTS ||
        circuit->forks.count > MAX_FORKS || circuit->index_entries > pow2(LG_MAX_INDEX_ENTRIES))
        circuit_refuse(circuit, "it would have over 2^24 tensors, 2^14 segments, 2^12 forks or "
                                "2^26 entries of indices; "
                                "prove it in parts");
    else if (count_stack_lives(circuit) > MAX_STACK_LIVES)
        circuit_refuse(
            circuit, "its commitments would live in over 2^17 forks in all; make the forks larger");
    if (cost.steps - cost.allowed_steps > MAX_STEPS || cost.scratch > room_for_scratch(cost))
        circuit_refuse(circuit, "checking it would take over 2^36 steps or 24 GiB; prove fewer "
                                "samples or steps at a time");
}
