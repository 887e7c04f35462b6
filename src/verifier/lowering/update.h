// One step of an optimiser, as docs/spec/tuning.md has it.
#pragma once

#include "verifier/lowering/lower.h"

// A weight's state. SGD has the first of these tensors, momentum two, and AdamW all.
typedef enum {
    STATE_LOW,    // the 16 bits below the weight's lowest, without which small steps would be lost
    STATE_MEAN,   // the momentum; for AdamW the mean gradient, with its bias corrected
    STATE_SQUARE, // likewise the mean square
    STATE_TENSORS,
} StateTensor;

static inline int state_tensors(OptimiserKind kind) {
    return 1 + (int)kind;
}
// As a weight of its own, whose spelling is "low/NAME", "mean/NAME" or "square/NAME".
Node state_node(Arena *arena, const Node *weight, StateTensor tensor, int lg_loss_scale);

typedef struct {
    const Node *node;
    Value gradient; // of the step's mean loss
    Value state[STATE_TENSORS];
} Parameter;

// Replaces the parameters' state, and their weights in `lowering->values`, with those after
// `lowering->step`.
void lower_update(Lowering *lowering, const Claim *claim, Parameter *parameters, size_t count);
