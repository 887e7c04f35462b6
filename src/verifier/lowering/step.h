// One step of tuning has two halves: from a batch to the weights' gradients, and from those to the
// new weights. This is where they meet; docs/spec/tuning.md has the second half.
#pragma once

#include "verifier/lowering/lower.h"

// ---- gradients.c ----

// What lasts from one step to the next.
typedef struct Backward Backward;

// Refuses a graph, a loss or data that the backward pass cannot take.
Status gradients_check(Arena *arena, const Claim *claim);
// Declares the data's commitment, after the weights'. A claim of the kind CLAIM_DATA lays it out
// in the same way. The result belongs to `lowering->arena`.
Backward *gradients_begin(Lowering *lowering, const Claim *claim);
// One batch: `samples` are `claim->batch` numbers below `claim->samples`, and `lowering->values`
// has the current weights and the constants. Sets `gradients[node->index]`, for each trainable
// weight that the loss depends on, to the gradient of the batch's mean loss times
// 2^claim->tuning.lg_loss_scale, in the weight's own axes and at any scale. It leaves the others
// empty, as they come.
void gradients_of_batch(Backward *backward, const size_t *samples, Value *gradients);

// ---- losses_seen.c ----

// The owner's view of a step's loss, which shapes no proof and is nothing for a verifier. It is
// the sum of `factor weight f(x)` over all elements of all terms, divided by the same sum for the
// terms of the kind TERM_COUNT if there are any. `weights` may be NULL, and broadcasts with `x`.
// Both are read at their scales, may be hints, and must fit 62 bits. They go to the host, so keep
// them small.
typedef enum { TERM_PLAIN, TERM_LOG, TERM_SQUARE, TERM_COUNT } TermKind;
void lower_note_loss(Lowering *lowering, TermKind kind, double factor, Value x,
                     const Value *weights);
