// Requests with random prompts, for the proving workloads.
#pragma once

#include "bench/sketch.h"

// The lengths are spread evenly, and lie in a mixed order. There are no stop tokens.
typedef struct {
    size_t count, shortest, longest; // in tokens that the model is given
    size_t answer_share;             // an answer is one part in so many of its request
    Sampler sampling;
} RequestMix;

// Their answers have the right lengths, which is enough for a forecast, but not the right tokens.
void sketch_set_requests(Arena *arena, const Sketch *sketch, const RequestMix *mix, Claim *claim);
// Collective. Gives them the model's answers.
Status sketch_answer_requests(Bench *bench, const Claim *claim);
