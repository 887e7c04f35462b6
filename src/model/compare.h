// Comparing a proof's public values with the arrays that its reader holds.
#pragma once

#include "model/claim.h"

// What quantising cost the samples. Any others that round to the same integers would match too.
typedef struct {
    double error; // the largest in size
    double share; // the largest, over inputs, of its error divided by its largest value
} InputRounding;

// STATUS_REJECTED unless the samples, once quantised, are the claim's inputs.
Status compare_inputs(Arena *arena, const char *spec, const Claim *claim, InputRounding *rounding);
// STATUS_REJECTED unless these are the claim's outputs. An array of float32 must hold their
// nearest float32 values.
Status compare_outputs(Arena *arena, const char *spec, const Claim *claim);
