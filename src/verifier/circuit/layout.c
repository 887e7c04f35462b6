// Finishing a circuit: which commitment holds each tensor, and where.
#include <stdlib.h>

#include "verifier/circuit/parts.h"
#include "verifier/circuit/shape.h"

enum {
    LG_MAX_LEAVES = 31, // a count must fit a cell
    MAX_DEPTH = 32,
};

static int compare_blocks(const void *left, const void *right) {
    const Block *a = left, *b = right;
    const unsigned row_a = shape_shift(&a->shape, 0), row_b = shape_shift(&b->shape, 0);
    if (row_a != row_b)
        return row_a > row_b ? -1 : 1;
    return (a->item > b->item) - (a->item < b->item);
}

size_t blocks_stack(Block *blocks, size_t count) {
    qsort(blocks, count, sizeof *blocks, compare_blocks);
    size_t length = 0;
    for (size_t i = 0; i < count; i++) {
        blocks[i].offset = length;
        length += block_length(&blocks[i]);
    }
    return length;
}

size_t block_length(const Block *block) {
    return round_up(shape_size(&block->shape), pow2(LG_BLOCK_ALIGN));
}

static void note_use(Circuit *circuit, int *last_use, Tensor tensor, int segment) {
    if (tensor == NO_TENSOR)
        return;
    last_use[tensor] = segment > last_use[tensor] ? segment : last_use[tensor];
    int *depth = &circuit->segments.items[segment].depth;
    const int tensor_depth = tensor_info(circuit, tensor)->depth;
    *depth = tensor_depth > *depth ? tensor_depth : *depth;
}

// The last segment with a relation that rests on each tensor. Also finds the segments' depths.
static int *find_last_uses(Circuit *circuit) {
    int *last_use = ARENA_ALLOC(circuit->scratch, int, circuit->tensors.count);
    for (int s = 0; s < (int)circuit->segments.count; s++) {
        const Segment *segment = &circuit->segments.items[s];
        for (size_t i = 0; i < segment->zeros.count; i++)
            note_use(circuit, last_use, segment->zeros.items[i], s);
        for (size_t i = 0; i < segment->lookups.count; i++)
            note_use(circuit, last_use, segment->lookups.items[i].key, s);
        for (size_t i = 0; i < segment->tables.count; i++)
            note_use(circuit, last_use, segment->tables.items[i].values, s);
    }
    for (size_t t = circuit->tensors.count; t-- > 1;) {
        const TensorInfo *info = &circuit->tensors.items[t];
        for (int i = 0; i < info->input_count && tensor_is_virtual(info); i++)
            if (last_use[info->inputs[i]] < last_use[t])
                last_use[info->inputs[i]] = last_use[t];
    }
    return last_use;
}

static int add_stack(Circuit *circuit, int first_segment, int last_segment) {
    return (int)LIST_PUSH(circuit->stacks, (Stack){.spec.format = circuit->format,
                                                   .first_segment = first_segment,
                                                   .last_segment = last_segment});
}

static bool is_unplaced(const TensorInfo *info) {
    return tensor_is_committed(info) && info->stack == ADVICE;
}

// Advice that only its own segment uses is opened there. What later segments use is the segment's
// boundary: a second commitment, opened after the last of them.
static void place_by_segment(Circuit *circuit, const int *last_use, int segment) {
    int own = ADVICE, boundary = ADVICE;
    for (Tensor t = circuit->segments.items[segment].first_tensor;
         t < segment_end(circuit, segment); t++) {
        TensorInfo *info = &circuit->tensors.items[t];
        if (!is_unplaced(info))
            continue;
        int *advice = last_use[t] > segment ? &boundary : &own;
        if (*advice == ADVICE)
            *advice = add_stack(circuit, segment, segment);
        info->stack = *advice;
    }
}

// The same by forks. The boundary comes first, since the sum of a segment's claims on its last
// commitment is never sent, and so the prover need not compute it for the largest.
static void place_by_fork(Circuit *circuit, const int *last_use, const Fork *fork) {
    for (int pass = 0; pass < 2; pass++) {
        int stack = ADVICE;
        for (Tensor t = fork_first_tensor(circuit, fork);
             t < segment_end(circuit, fork->last_segment); t++) {
            TensorInfo *info = &circuit->tensors.items[t];
            if (!is_unplaced(info) || (pass == 0 && last_use[t] <= fork->last_segment))
                continue;
            if (stack == ADVICE)
                stack = add_stack(circuit, fork->first_segment, fork->last_segment);
            info->stack = stack;
        }
    }
}

static void assign_stacks(Circuit *circuit) {
    const int *last_use = find_last_uses(circuit);
    const bool has_forks = circuit->format->has_forks;
    for (int named = 0; named < circuit->named_stacks; named++)
        circuit->stacks.items[named].last_segment = (int)circuit->segments.count - 1;
    for (size_t i = 0; has_forks && i < circuit->forks.count; i++)
        place_by_fork(circuit, last_use, &circuit->forks.items[i]);
    for (int segment = 0; !has_forks && (size_t)segment < circuit->segments.count; segment++)
        place_by_segment(circuit, last_use, segment);
    for (size_t t = 1; t < circuit->tensors.count; t++) {
        const TensorInfo *info = &circuit->tensors.items[t];
        if (!tensor_is_committed(info))
            continue;
        Stack *stack = &circuit->stacks.items[info->stack];
        const int last =
            has_forks ? circuit->forks.items[circuit->segments.items[last_use[t]].fork].last_segment
                      : last_use[t];
        stack->last_segment = last > stack->last_segment ? last : stack->last_segment;
        LIST_PUSH(stack->tensors, (Tensor)t);
    }
    arena_free(circuit->scratch);
}

// Any number would be sound; this one is the cheapest for the prover. Binding b low variables
// leaves it a table 2^b times shorter. But it writes out the claims on a tensor whose rows, the
// steps of its first axis, are shorter than 2^b.
static unsigned choose_low_variables(const Block *blocks, size_t count, size_t cells) {
    unsigned best = 0;
    size_t least = cells;
    for (unsigned b = 1; b <= LG_BLOCK_ALIGN && b + LG_BLOCK_ALIGN <= lg_ceil(cells); b++) {
        size_t cost = cells >> b;
        for (size_t i = 0; i < count; i++)
            cost += shape_shift(&blocks[i].shape, 0) < b ? block_length(&blocks[i]) : 0;
        if (cost < least) {
            least = cost;
            best = b;
        }
    }
    return best;
}

static void lay_out_stack(Circuit *circuit, Stack *stack) {
    Block *blocks = HOST_ALLOC(Block, stack->tensors.count);
    for (size_t i = 0; i < stack->tensors.count; i++)
        blocks[i] = (Block){circuit_shape(circuit, stack->tensors.items[i]),
                            (size_t)stack->tensors.items[i], 0};
    stack->cells = max_size(blocks_stack(blocks, stack->tensors.count), pow2(LG_BLOCK_ALIGN));
    for (size_t i = 0; i < stack->tensors.count; i++)
        circuit->tensors.items[blocks[i].item].offset = blocks[i].offset;
    stack->low_variables = choose_low_variables(blocks, stack->tensors.count, stack->cells);
    free(blocks);
    if (stack->cells > pow2(stack->spec.format->lg_max_cells))
        circuit_refuse(circuit,
                       arena_printf(circuit->arena, "a commitment would hold over 2^%u cells",
                                    stack->spec.format->lg_max_cells));
}

static void lay_out_leaves(Circuit *circuit, Segment *segment) {
    const size_t lookups = segment->lookups.count, count = lookups + segment->tables.count;
    segment->leaves = ARENA_ALLOC(circuit->arena, Block, count);
    for (size_t i = 0; i < count; i++) {
        const Tensor keys =
            i < lookups ? segment->lookups.items[i].key : segment->tables.items[i - lookups].counts;
        segment->leaves[i] = (Block){circuit_shape(circuit, keys), i, 0};
    }
    segment->leaf_cells = blocks_stack(segment->leaves, count);
    segment->tree_height =
        (unsigned)max_size(LG_BLOCK_ALIGN, lg_ceil(div_ceil(segment->leaf_cells, MAX_TREES)));
    segment->trees = div_ceil(segment->leaf_cells, pow2(segment->tree_height));
    if (segment->leaf_cells >= pow2(LG_MAX_LEAVES))
        circuit_refuse(circuit, "a segment would hold 2^31 lookups or more; use a smaller batch or "
                                "segment size");
    if (segment->depth > MAX_DEPTH)
        circuit_refuse(circuit, "over 32 products rest on one another");
}

Status circuit_finish(Circuit *circuit) {
    circuit_end_segment(circuit);
    circuit_label(circuit, (Label){.name = "the statement"});
    if (!circuit->refusal) {
        assign_stacks(circuit);
        for (size_t i = 0; i < circuit->stacks.count; i++)
            lay_out_stack(circuit, &circuit->stacks.items[i]);
        for (size_t i = 0; i < circuit->segments.count; i++)
            lay_out_leaves(circuit, &circuit->segments.items[i]);
        circuit->cost = circuit_cost(circuit);
        circuit_check_limits(circuit, circuit->tensors.count);
    }
    return circuit->refusal ? FAIL(STATUS_BAD_INPUT, "%s", circuit->refusal) : STATUS_OK;
}
