// A language model's training lines: each a prompt and its answer.
#pragma once

#include "verifier/claim.h"

// Gives a claim on a graph with tokens its samples, their lines, the loss and the secret tokens,
// which lie end to end. `spec` is a .jsonl file of requests with their answers, or an array
// [samples, tokens], in which every token but a sample's first is the answer.
Status examples_read(Arena *arena, const char *spec, Claim *claim);
// The same of `samples` lines alike. A plan has no tokens; otherwise they must outlive the claim.
void examples_set(Arena *arena, size_t samples, Line line, const int64_t *tokens, Claim *claim);
