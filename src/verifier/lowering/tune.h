// Training with an optimiser whose state is committed, as docs/spec/tuning.md has it.
#pragma once

#include "verifier/lowering/backward.h"

Status tune_check(Arena *arena, const Claim *claim);
// `lowering` has the weights and the constants.
void lower_tuning(Lowering *lowering, const Claim *claim, Backward *backward);
// Covers what a claim's context does not: the base, the states and the optimiser.
Digest tune_digest(const Claim *claim);

// A graph of nothing but weights: the tensors of a state, in the order of its commitment.
const Graph *state_graph(Arena *arena, const Graph *graph, Progress progress);

// Is shown what each step's loss follows from, for the owner. It may add only tensors that shape no
// proof. The first release's SGD shows the second.
typedef struct LossWatcher {
    void (*see_terms)(struct LossWatcher *, Lowering *, LossHint hint);
    void (*see_outputs)(struct LossWatcher *, Lowering *, Value outputs, Value targets);
} LossWatcher;
