// For each element of a tensor, the last token that it can depend on.
//
// The values are ordered ALWAYS_ZERO < NO_TOKEN < 0 < 1 < ..., and each is an upper bound. Zeros
// are followed because an attention mask works through them: a product with a zero depends on
// nothing. An axis along which nothing changes is stored with size 1, so a stream of activations
// takes one entry per token, and attention scores one per pair of tokens.
#pragma once

#include "verifier/graph/graph.h"

enum { ALWAYS_ZERO = -2, NO_TOKEN = -1 };

// A tensor's axes are the last ones. One more makes room for the summed axis of a product.
enum { REACH_AXES = NODE_MAX_RANK + 1, REACH_LAST_AXIS = REACH_AXES - 1 };

typedef struct {
    int64_t dims[REACH_AXES]; // the tensor's, or 1
    const int32_t *at;        // row-major
} Reach;

// Holds the results of one node, and bounds the memory that a hostile graph can ask for. Once
// `exhausted`, results mean nothing.
typedef struct {
    Arena *arena;
    uint64_t entries_left;
    bool exhausted;
} ReachSpace;

static inline int reach_axis(const Node *node, int64_t axis) {
    return REACH_AXES - node->rank + (int)axis;
}

size_t reach_entries(const Reach *reach);
Reach reach_uniform(int32_t value);
// Element i of the last axis is token i.
Reach reach_of_tokens(ReachSpace *space, const Node *input);
Reach reach_of_constant(ReachSpace *space, const Node *constant);

// Of a sum, or of any function that is zero where both operands are. Operands broadcast.
Reach reach_either(ReachSpace *space, Reach a, Reach b);
// Of a product: zero where either operand is.
Reach reach_product(ReachSpace *space, Reach a, Reach b);
// Of a function that need not keep zeros.
Reach reach_nonzero(ReachSpace *space, Reach x);
// Of a sum along an axis.
Reach reach_along(ReachSpace *space, Reach x, int axis);
// Of the sum along an axis of a product.
Reach reach_contract(ReachSpace *space, Reach a, Reach b, int axis);

// Element i of the axis comes from `start + i * step`, sent through `index` if there is one.
// Outside the `source_size` elements of the source it is `fill`.
typedef struct {
    int axis;
    int64_t size, source_size, start, step;
    const int64_t *index;
    int32_t fill;
} Selection;
Reach reach_select(ReachSpace *space, Reach x, Selection selection);
// Axis a of the result is axis `from[a]` of x.
Reach reach_permute(ReachSpace *space, Reach x, const int from[REACH_AXES]);
Reach reach_reshape(ReachSpace *space, Reach x, const Node *from, const Node *to);
