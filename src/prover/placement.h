// Which team proves which forks.
#pragma once

#include "cluster/cluster.h"
#include "verifier/circuit/parts.h"

// A team gets consecutive forks. It makes the boundaries that its first one needs itself, by
// running the model up to there, which takes no longer than waiting for the teams before it to do
// so.
typedef struct {
    Range *forks; // by team; some may be empty
    double cost;  // of the busiest team, in cells proved
} ForkPlaces;

// Makes the busiest team's work the least. `finished` is by fork, or NULL.
ForkPlaces place_forks(Arena *arena, const Circuit *circuit, const bool *finished, size_t teams);
