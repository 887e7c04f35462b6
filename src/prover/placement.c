#include "prover/placement.h"

// The time of running a cell's part of the model, over that of proving it.
static const double FORWARD_SHARE = 0.1;

typedef struct {
    size_t count;
    double *own, *before; // by fork: its cost, and that of starting with it
} Costs;

static Costs fork_costs(Arena *arena, const Circuit *circuit, const bool *finished) {
    const size_t count = circuit->forks.count;
    const Costs costs = {count, ARENA_ALLOC(arena, double, count),
                         ARENA_ALLOC(arena, double, count)};
    size_t *reach =
        ARENA_ALLOC(arena, size_t, count); // the last fork that uses this one's boundary
    for (size_t i = (size_t)circuit->named_stacks; i < circuit->stacks.count; i++) {
        const Stack *stack = &circuit->stacks.items[i];
        size_t *last = &reach[circuit->segments.items[stack->first_segment].fork];
        *last = max_size(*last, (size_t)circuit->segments.items[stack->last_segment].fork);
    }
    double chain = 0; // the cells since the last place that no boundary crosses
    for (size_t f = 0, reached = 0; f < count; f++) {
        const double cells = 1 + (double)circuit->forks.items[f].cells;
        chain = reached < f ? 0 : chain;
        costs.before[f] = FORWARD_SHARE * chain;
        costs.own[f] = finished && finished[f] ? FORWARD_SHARE * cells : cells;
        chain += cells;
        reached = max_size(reached, reach[f]);
    }
    return costs;
}

// Fills each team in turn up to `limit`, and says whether that placed every fork.
static bool fill(const Costs *costs, double limit, size_t teams, Range *forks) {
    size_t next = 0;
    for (size_t team = 0; team < teams; team++) {
        forks[team] = (Range){next, 0};
        double cost = next < costs->count ? costs->before[next] : 0;
        for (; next < costs->count && (cost += costs->own[next]) <= limit; next++)
            forks[team].count++;
    }
    return next == costs->count;
}

ForkPlaces place_forks(Arena *arena, const Circuit *circuit, const bool *finished, size_t teams) {
    const Costs costs = fork_costs(arena, circuit, finished);
    ForkPlaces placement = {.forks = ARENA_ALLOC(arena, Range, teams)};
    for (size_t f = 0; f < costs.count; f++)
        placement.cost += costs.own[f];
    double too_little = 0;
    for (int halving = 0; halving < 32; halving++) {
        const double limit = (too_little + placement.cost) / 2;
        *(fill(&costs, limit, teams, placement.forks) ? &placement.cost : &too_little) = limit;
    }
    fill(&costs, placement.cost, teams, placement.forks);
    return placement;
}
