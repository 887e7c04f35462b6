// Each step's loss, which the prover computes on the way and shows to the model's owner alone.
#pragma once

#include "verifier/claim.h"

// Makes the claim's next proof record them.
void losses_watch(Arena *arena, Claim *claim);
// By step, once that proof is made.
const double *losses_read(Arena *arena, const Claim *claim);
