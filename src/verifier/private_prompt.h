// The tie between a private prompt in a proof and its holder's copy: a seal, and a linear hash
// under a one-time pad. docs/spec/private-prompts.md says why it binds and hides.
#pragma once

#include "verifier/claim.h"

// The width of pads, coefficients and tags.
int prompt_tag_bits(const Graph *graph);

// These need the salt and the prompt, which `held` has. `number` is the request's in the claim.
Digest prompt_seal(const Claim *claim, size_t number, const Request *held);
void prompt_pads(const Claim *claim, size_t number, const Request *held, int64_t pads[PROMPT_TAGS]);
void prompt_tags(const Claim *claim, Digest challenge, size_t number, const Request *held,
                 int64_t tags[PROMPT_TAGS]);

// Once the claim has its seals, and the root of its data.
Digest prompts_challenge(const Claim *claim);
// [PROMPT_TAGS, the prompt's length].
int64_t *prompt_coefficients(Arena *arena, const Claim *claim, Digest challenge, size_t number);

// Whether the claim's private request has this prompt and salt.
bool prompt_opens(const Claim *claim, Digest challenge, size_t number, const Request *held);
