// Which nodes of a graph are lowered in slices, and along which axes. It follows from the graph and
// the size of a segment alone. docs/spec/slices.md has the rules.
#pragma once

#include "verifier/lowering/operator.h"

enum { WHOLE = -1 };

typedef struct {
    int axis;       // or WHOLE
    int64_t length; // of each slice but the last
    size_t count;
} Slicing;

// By node; NULL if all are whole.
const Slicing *slice_plan(Arena *arena, const Graph *graph, const Format *format,
                          uint64_t segment_cells);
// The axis of an operand that the node's `axis` runs along; WHOLE if each slice needs all of it.
int slice_source_axis(const Node *node, int operand, int axis);
// Whether its value rests on no cells but its own.
bool node_commits_result(const Node *node);
// WHOLE if it has one element.
int node_first_long_axis(const Node *node);

static inline int64_t node_dim(const Node *node, int axis) {
    return node_dim_from_end(node, LAST_AXIS - axis);
}
