// Showing from a graph alone that its answer at a place rests on no later token.
//
// A proof of generated text runs the model once, on the prompt and the whole continuation. That is
// greedy decoding only if the model is causal: otherwise a token can vouch for itself, and the
// model's owner picks among several continuations that all verify.
#pragma once

#include "verifier/graph/graph.h"

// For a graph with one input, of tokens, and one output that gives each token's place the same
// number of elements. Refuses the graph unless, whatever its weights are, the output at each of
// `count` places from `first` on is a function of the tokens up to that place.
Status graph_check_causal(Arena *arena, const Graph *graph, size_t first, size_t count);
