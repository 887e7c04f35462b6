// Which parts of a graph bear on its outputs. A proof is only as telling as its graph: one whose
// output ignores its weights, or whose gradient runs through a rounding to nothing, is true and
// says little. These findings go into the verdict. They are of whole tensors, and rest on the
// declared widths, so they catch a plain trick and are no substitute for reading the graph.
#pragma once

#include "verifier/graph/graph.h"

typedef struct {
    // By node.
    const bool *reaches_output;
    const bool *always_zero; // by the declared widths, for any weights and samples
    const bool *trained;     // a gradient from the first output reaches it, on its way to a weight

    size_t reaching_weights, trained_weights;                 // elements
    const Node *output_without_weight, *output_without_input; // the first, or NULL
    // The rounding with the coarsest steps that a gradient passes as if it were exact, or NULL.
    // One that leaves nothing comes before any other.
    const Node *coarsest_rounding;
} Influence;

Influence graph_influence(Arena *arena, const Graph *graph);
