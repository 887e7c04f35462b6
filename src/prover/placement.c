#include "prover/placement.h"

#include <math.h>
#include <stdlib.h>

// Of the time that a fork takes: lowering it, which each team of a crew does for all of the crew's
// forks.
static const double LOWERING_SHARE = 0.01;
// Larger crews are tried only in powers of two, and as all teams.
enum { EVERY_CREW_UP_TO = 16 };

// The stacks that a fork makes are consecutive, from `*next` on. Steps past them.
static Range stacks_made(const Circuit *circuit, size_t fork, size_t *next) {
    const size_t first = *next;
    while (*next < circuit->stacks.count &&
           stack_maker(circuit, &circuit->stacks.items[*next]) == fork)
        ++*next;
    return (Range){first, *next - first};
}

double placement_replay(const ForkPlaces *placement, const Circuit *circuit, const ForkCost *costs,
                        double per_cell, ForkTimes *times) {
    Arena arena = {0};
    const size_t count = circuit->forks.count;
    double *free_at = ARENA_ALLOC(&arena, double, placement->teams), end = 0;
    // By fork, of the boundaries that it gets from other teams.
    double *made_at = ARENA_ALLOC(&arena, double, count), *lag = ARENA_ALLOC(&arena, double, count),
           *moving = ARENA_ALLOC(&arena, double, count);
    size_t *has = ARENA_ALLOC(&arena, size_t, placement->teams); // one more than its last stack
    for (size_t f = 0, next = (size_t)circuit->named_stacks; f < count; f++) {
        const int team = placement->team[f];
        ForkTimes own = {.started = free_at[team]};
        own.received = (made_at[f] > own.started ? made_at[f] : own.started + lag[f]) + moving[f];
        own.computed = own.received + costs[f].forward;
        own.finished = own.computed + costs[f].proving;
        const Range made = stacks_made(circuit, f, &next);
        for (size_t i = made.first; i < range_end(made) && !placement->in_runs; i++) {
            const Stack *stack = &circuit->stacks.items[i];
            has[team] = i + 1;
            for (size_t user = f + 1; user < f + stack_forks(circuit, stack); user++) {
                if (has[placement->team[user]] == i + 1)
                    continue;
                has[placement->team[user]] = i + 1;
                made_at[user] = fmax(made_at[user], own.computed);
                lag[user] += costs[f].lag;
                moving[user] += per_cell * (double)stack->cells;
                own.finished += per_cell * (double)stack->cells;
            }
        }
        free_at[team] = own.finished;
        end = fmax(end, own.finished);
        if (times)
            times[f] = own;
    }
    arena_free(&arena);
    return end;
}

// Part `index` of `total` things in `parts` that are as equal as they can be.
static Range equal_part(size_t total, size_t parts, size_t index) {
    const size_t first = total * index / parts;
    return (Range){first, total * (index + 1) / parts - first};
}

typedef struct {
    const double *work; // of each item
    size_t items, teams, crews;
    Range *runs; // by crew
} Split;

// Fills each crew in turn, up to `limit` for each of its teams. Says whether that placed every
// item.
static bool fill(const Split *split, double limit) {
    size_t next = 0;
    for (size_t crew = 0; crew < split->crews; crew++) {
        double room = limit * (double)equal_part(split->teams, split->crews, crew).count;
        split->runs[crew] = (Range){next, 0};
        for (; next < split->items && (room -= split->work[next]) >= 0; next++)
            split->runs[crew].count++;
    }
    return next == split->items;
}

// Into the runs whose busiest team has least.
static void split_evenly(const Split *split) {
    double too_little = 0, enough = 1;
    for (size_t i = 0; i < split->items; i++)
        enough += split->work[i];
    for (int halving = 0; halving < 32; halving++) {
        const double limit = (too_little + enough) / 2;
        *(fill(split, limit) ? &enough : &too_little) = limit;
    }
    fill(split, enough);
}

typedef struct {
    Arena *arena;
    const Circuit *circuit;
    PlacementRules rules;
    ForkCost *costs;
    size_t strands;
    double *fork_work, *strand_work;
} Placer;

static ForkPlaces new_placement(const Placer *placer) {
    const size_t forks = placer->circuit->forks.count, teams = placer->rules.teams;
    return (ForkPlaces){.teams = teams,
                        .smallest_crew = 1,
                        .largest_crew = 1,
                        .in_runs = placer->rules.in_runs,
                        .team = ARENA_ALLOC(placer->arena, int, forks),
                        .strands = ARENA_ALLOC(placer->arena, Range, teams),
                        .wave = ARENA_ALLOC(placer->arena, size_t, forks)};
}

static ForkPlaces place_in_runs(const Placer *placer) {
    ForkPlaces placement = new_placement(placer);
    Range *runs = ARENA_ALLOC(placer->arena, Range, placement.teams);
    split_evenly(&(Split){placer->fork_work, placer->circuit->forks.count, placement.teams,
                          placement.teams, runs});
    for (size_t team = 0; team < placement.teams; team++) {
        placement.strands[team] = (Range){0, placer->strands};
        for (size_t f = runs[team].first; f < range_end(runs[team]); f++)
            placement.team[f] = (int)team;
    }
    return placement;
}

static size_t least_loaded(const double *loads, Range crew) {
    size_t best = crew.first;
    for (size_t team = crew.first; team < range_end(crew); team++)
        best = loads[team] < loads[best] ? team : best;
    return best;
}

// With `in_turn`, a team takes the same forks of every strand, which are the same layers if the
// strands are equally long. Gives the time that it all would take.
static double place_in_crews(const Placer *placer, size_t crews, bool in_turn,
                             ForkPlaces *placement) {
    const Circuit *circuit = placer->circuit;
    *placement = new_placement(placer);
    placement->smallest_crew = placement->teams / crews;
    Range *runs = ARENA_ALLOC(placer->arena, Range, crews);
    split_evenly(&(Split){placer->strand_work, placer->strands, placement->teams, crews, runs});
    double *loads = ARENA_ALLOC(placer->arena, double, placement->teams), most_work = 0;
    for (size_t number = 0, f = 0; number < crews; number++) {
        const Range crew = equal_part(placement->teams, crews, number);
        placement->largest_crew = max_size(placement->largest_crew, crew.count);
        for (size_t team = crew.first; team < range_end(crew); team++)
            placement->strands[team] = runs[number];
        double work = 0;
        for (size_t place = 0;
             f < circuit->forks.count && circuit->forks.items[f].strand < range_end(runs[number]);
             f++, place++) {
            const Fork *fork = &circuit->forks.items[f];
            place = f > 0 && fork[-1].strand == fork->strand && place < crew.count ? place : 0;
            const size_t team = in_turn ? crew.first + place : least_loaded(loads, crew);
            placement->team[f] = (int)team;
            loads[team] += placer->fork_work[f];
            work += placer->fork_work[f];
        }
        most_work = fmax(most_work, work);
    }
    return placement_replay(placement, circuit, placer->costs, 0, NULL) +
           LOWERING_SHARE * most_work;
}

static ForkPlaces place_in_best_crews(const Placer *placer) {
    const size_t teams = placer->rules.teams;
    const size_t least = min_size(max_size(placer->rules.least_crew, 1), teams);
    ForkPlaces best = {0}, tried;
    double shortest = INFINITY;
    for (size_t size = least, last_crews = 0; size <= teams; size++) {
        const size_t crews = min_size(teams / size, placer->strands);
        if (crews == last_crews ||
            (size > max_size(least, EVERY_CREW_UP_TO) && size < teams && !is_pow2(size)))
            continue;
        last_crews = crews;
        // Teams that cannot hold all the weights must go in turn. Others may do better so too,
        // since the least loaded team is not the first to be free if it had to wait for a boundary.
        for (int in_turn = placer->rules.least_crew > 1; in_turn <= 1; in_turn++) {
            const double time = place_in_crews(placer, crews, in_turn, &tried);
            if (time < shortest) {
                shortest = time;
                best = tried;
            }
        }
    }
    return best;
}

static void number_waves(Arena *arena, const Circuit *circuit, ForkPlaces *placement) {
    size_t *team_next = ARENA_ALLOC(arena, size_t, placement->teams);
    for (size_t f = 0, next = (size_t)circuit->named_stacks; f < circuit->forks.count; f++) {
        const size_t wave = placement->wave[f] =
            max_size(placement->wave[f], team_next[placement->team[f]]);
        team_next[placement->team[f]] = wave + 1;
        placement->waves = max_size(placement->waves, wave + 1);
        const Range made = stacks_made(circuit, f, &next);
        for (size_t i = made.first; i < range_end(made) && !placement->in_runs; i++)
            for (size_t user = f + 1; user < f + stack_forks(circuit, &circuit->stacks.items[i]);
                 user++)
                placement->wave[user] = max_size(placement->wave[user], wave);
    }
}

ForkPlaces place_forks(Arena *arena, const Circuit *circuit, PlacementRules rules) {
    const size_t count = circuit->forks.count, strands = circuit->forks.items[count - 1].strand + 1;
    const Placer placer = {.arena = arena,
                           .circuit = circuit,
                           .rules = rules,
                           .costs = ARENA_ALLOC(arena, ForkCost, count),
                           .strands = strands,
                           .fork_work = ARENA_ALLOC(arena, double, count),
                           .strand_work = ARENA_ALLOC(arena, double, strands)};
    for (size_t f = 0; f < count; f++) {
        const double cells = 1 + (double)circuit->forks.items[f].cells;
        const bool is_finished = rules.finished && rules.finished[f];
        placer.costs[f] = usual_fork_cost(cells);
        if (is_finished)
            placer.costs[f].proving = 0;
        placer.fork_work[f] = placer.costs[f].forward + placer.costs[f].proving;
        placer.strand_work[circuit->forks.items[f].strand] += placer.fork_work[f];
    }
    ForkPlaces placement = rules.in_runs ? place_in_runs(&placer) : place_in_best_crews(&placer);
    number_waves(arena, circuit, &placement);
    return placement;
}
