// From a step's samples to the gradients of the trainable weights; see docs/spec/gradients.md.
#pragma once

#include "verifier/lowering/lower.h"

enum {
    LINE_MAX_TOKENS = 4096, // that the model is given: all of a line's but its last
    DATA_MAX_TOKENS = 1 << 26,
};

typedef struct Backward Backward;

// Refuses a claim whose graph, loss or lines a gradient cannot pass.
Status backward_check(Arena *arena, const Claim *claim);
// By node: whether a gradient reaches it from the output, on its way to a trainable weight.
const bool *backward_nodes(Arena *arena, const Graph *graph);

// Commits the training data. The result belongs to the lowering's arena.
Backward *backward_commit_data(Lowering *lowering, const Claim *claim);

// A share of the step's mean loss: `factor` times the sum of f(x `unit`) over a tensor, which may
// be a hint. It is for the owner alone, and shapes no proof.
typedef struct {
    Tensor tensor;
    enum { LOSS_PLAIN, LOSS_LOGARITHM, LOSS_SQUARE } f;
    double unit, factor;
} LossTerm;
double loss_term_value(const LossTerm *term, const int64_t *values, size_t count);

typedef struct {
    const LossTerm *terms;
    size_t count;
} LossHint;

// `lowering` has the constants and the current weights. Fills `gradients`, which is by node, for
// each trainable weight that a gradient reaches: that of the mean loss over the samples, with the
// loss scale taken out again. Each rests on committed digits alone.
LossHint backward_step(Backward *backward, const size_t *samples, size_t count, Value *gradients);
