// Answers requests with a graph that has tokens, a token at a time and many requests at once. It
// evaluates the graph directly and keeps each attention's keys and values, and yet gives the very
// integers of the circuit, and refuses what that would.
#pragma once

#include "executor/run.h"
#include "verifier/request.h"

typedef struct Decoder Decoder;

// Of `model` it takes the graph, the weights and their commitment. `stored` has the commitments of
// `team`, or is NULL. If that is this rank alone, the matrices are used where they lie. Any other
// weight is loaded when the rank first has something to answer. The arena frees it all.
Decoder *decoder_new(Arena *arena, const Cluster *team, const Claim *model,
                     const StoredCells *stored);

// Finds every answer that is missing, and puts it in `arena` on every rank. Collective, over any
// number of ranks, which are the same in each call. The requests are dealt out to the ranks, or to
// teams of them if one cannot hold the weights.
Status decoder_answer(Arena *arena, Cluster *cluster, Decoder *decoder, Requests requests);
// The same with a decoder of its own, which it frees.
Status decoder_fill(Arena *arena, Cluster *cluster, const Cluster *team, const Claim *model,
                    const StoredCells *stored, Requests requests);

// Finds the greedy continuation of the claim's prompts, and puts it in the claim. Collective.
Status decoder_continue(Arena *arena, Cluster *cluster, Decoder *decoder, Claim *claim);
