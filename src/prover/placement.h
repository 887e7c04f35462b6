// Which team proves which forks. That never changes a proof.
//
// Consecutive teams form crews, and each crew takes a run of strands. Within it, a team runs its
// fork forward, passes the boundary on, and only then proves. So a crew works as a pipeline, and
// each of its teams needs only the weights of its own forks.
#pragma once

#include "verifier/circuit/parts.h"

typedef struct {
    size_t teams;
    size_t least_crew;
    // Each team takes a run of forks, and computes for itself the boundaries that it starts from.
    bool in_runs;
    const bool *finished; // by fork: it is in a checkpoint; may be NULL
} PlacementRules;

typedef struct {
    size_t teams, smallest_crew, largest_crew;
    bool in_runs;
    int *team;      // by fork
    Range *strands; // by team: its crew's, which may be none
    // By fork. A team has at most one fork in a wave, and no fork waits for one of a later wave.
    size_t *wave;
    size_t waves;
} ForkPlaces;

// The circuit needs no tensors. The result belongs to the arena.
ForkPlaces place_forks(Arena *arena, const Circuit *circuit, PlacementRules rules);

static inline size_t stack_maker(const Circuit *circuit, const Stack *stack) {
    return (size_t)circuit->segments.items[stack->first_segment].fork;
}

// In seconds, or any other unit.
typedef struct {
    double forward, proving;
    double lag; // how long, on average, a team that is proving it keeps another waiting
} ForkCost;

// Running its part of the model takes 15% of a fork's time, as measured on an H100.
static inline ForkCost usual_fork_cost(double whole) {
    const double forward_share = 0.15;
    return (ForkCost){forward_share * whole, (1 - forward_share) * whole};
}

typedef struct {
    double started, received, computed, finished;
} ForkTimes;

// When each fork would run, if moving a boundary takes `per_cell` for each cell. `times` may be
// NULL. Gives the end of the last.
double placement_replay(const ForkPlaces *placement, const Circuit *circuit, const ForkCost *costs,
                        double per_cell, ForkTimes *times);
