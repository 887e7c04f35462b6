// The tokens that a language model is given: public, or committed and hidden.
#pragma once

#include "verifier/lowering/lower.h"

// On the sample axis. The verifier checks each to be in the vocabulary. A plan has no values.
Value tokens_public(Lowering *lowering, const int64_t *values, size_t count);
void tokens_require_in_vocabulary(Lowering *lowering, Value tokens);

// The data commitment of a claim with private requests.
enum { COMMITTED_PROMPTS, COMMITTED_PADS, COMMITTED_PARTS };
void prompts_commit(Lowering *lowering, const Claim *claim, Value data[COMMITTED_PARTS]);

// Goes through the private requests in order.
typedef struct {
    const Claim *claim;
    const Value *data;
    Digest challenge;
    size_t next, tokens_before, prompts_before;
} PrivatePrompts;
PrivatePrompts prompts_begin(const Claim *claim, const Value *data);
// The prompt of request `number`, which is private and not before the last one, tied to its tags.
Value prompts_take(Lowering *lowering, PrivatePrompts *prompts, size_t number);
