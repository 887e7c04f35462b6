// From what a user asks of training to a claim's optimiser.
#pragma once

#include "proving/proving.h"

// The claim has its graph, format, loss and learning rate. `state` is the one that the model was
// left with, or NULL. Plain SGD takes the first release's rule wherever that rule can serve.
void choose_tuning(Arena *arena, const TuningRequest *request, const Progress *state, Claim *claim);
// A new state's commitment, which hides if the trained weights' does.
size_t state_budget(size_t model_budget);
