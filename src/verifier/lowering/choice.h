// Relations that hold only if each public token is the one that its logits give, by the rule of
// verifier/choice.h.
#pragma once

#include "verifier/lowering/operator.h"
#include "verifier/request.h"

// One piece of the head, all of whose places have one temperature, top-k and top-p.
typedef struct {
    const Sampler *sampler;
    const int64_t *tokens, *draws; // by place; they outlive the circuit
    size_t count;
    uint64_t within;     // for greedy choice, in millionths
    int64_t *shortfalls; // if not NULL, gets how far each token's logit is under the best, instead
} Choices;

// What the pieces of a group share. Start from {0}.
typedef struct {
    struct KnownWeights *weights;
    Value positions;
} ChoiceTables;

void lower_choices(Lowering *lowering, ChoiceTables *tables, const Choices *choices, Value logits);
