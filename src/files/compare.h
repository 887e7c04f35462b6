// Comparing a proof's public values with the arrays that its reader holds.
#pragma once

#include "verifier/verdict.h"

// STATUS_REJECTED unless the samples, once quantised, are the claim's inputs.
Status compare_inputs(Arena *arena, const char *spec, const Claim *claim, InputRounding *rounding);
// STATUS_REJECTED unless these are the claim's outputs. An array of float32 must hold their
// nearest float32 values.
Status compare_outputs(Arena *arena, const char *spec, const Claim *claim);
