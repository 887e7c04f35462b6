#include "proving/projection.h"

#include <math.h>

// Seconds on one H100, fitted to the proving benchmarks. A team shares the work on cells, and each
// of its ranks queues every operation and waits for every round.
static const double PER_SEGMENT = 0.0219, PER_TENSOR = 1.11e-5, PER_CELL = 2.49e-10;
static const double PER_WEIGHT_USED = 1.62e-11, LAG = 0.01;
static const double LOWERING_PER_TENSOR = 2e-6;
static const double CLAIMS_PER_WEIGHT_USED = 2e-12, CLOSING_PER_CELL = 2.5e-11,
                    CLOSING_PER_COLUMN = 4e-10;

// Bytes per second: of a rank's reads from storage, and of the first rank as it takes in the forks.
static const double READ_RATE = 3.5e9, COLLECT_RATE = 2e9;
enum { GPUS_PER_NODE = 8 };

typedef struct {
    double node_rate, network_rate, latency;
    double slowness; // of the ranks
} Site;

static const Site EXPECTED_SITE = {300e9, 40e9, 10e-6, 1}, SLOW_SITE = {75e9, 10e9, 100e-6, 1.23};

// Between ranks that lie within `span` consecutive ones.
static double link_rate(const Site *site, size_t span) {
    return span <= GPUS_PER_NODE ? site->node_rate : site->network_rate;
}

// Most collectives are all-gathers, which go round a ring.
static double link_seconds(const Site *site, size_t ranks, size_t span, ClusterCounters counts) {
    return (double)(counts.collectives * (ranks - 1)) * site->latency +
           (double)counts.bytes_sent / link_rate(site, span);
}

static double fitted_seconds(ForkSize size, int64_t team_size) {
    return PER_SEGMENT * (double)size.segments + PER_TENSOR * (double)size.tensors +
           (PER_CELL * (double)size.cells + PER_WEIGHT_USED * (double)size.named_cells) /
               (double)team_size;
}

// The mean of the recorded forks of this size, or else the nearest, scaled by the fitted rates.
static ForkCost fork_cost(ForkSize size, int team_size, const Timeline *recorded, bool *ran) {
    const double fitted = fitted_seconds(size, team_size);
    ForkCost sum = usual_fork_cost(fitted);
    sum.lag = LAG;
    double least = INFINITY, count = 1;
    for (size_t f = 0; recorded && f < recorded->count; f++) {
        const ForkRecord *record = &recorded->forks[f];
        const bool is_alike =
            record->size.cells == size.cells && record->size.named_cells == size.named_cells;
        const double scale = fitted / fitted_seconds(record->size, recorded->team_size);
        const double distance =
            is_alike ? -1 : fabs(log(fitted_seconds(size, 1) / fitted_seconds(record->size, 1)));
        if (distance < least) {
            sum = (ForkCost){0};
            count = 0;
            least = distance;
        }
        if (distance > least)
            continue;
        const double factor = is_alike && team_size == recorded->team_size ? 1 : scale;
        sum.forward += factor * (record->times.computed - record->times.received);
        sum.proving += factor * (record->times.finished - record->times.computed);
        sum.lag += record->lag;
        count++;
    }
    *ran = least < 0;
    return (ForkCost){sum.forward / count, sum.proving / count, sum.lag / count};
}

// The named cells that the forks of the busiest team use, each as often as a fork uses it.
static double most_weights_used(Arena *arena, const Timeline *timeline) {
    double *used = ARENA_ALLOC(arena, double, (size_t)timeline->teams), most = 1;
    for (size_t f = 0; f < timeline->count; f++)
        most = fmax(most,
                    used[timeline->forks[f].team] += (double)timeline->forks[f].size.named_cells);
    return most / (double)timeline->team_size;
}

// Those that the busiest rank passes over. Teams take rows a few at a time.
static double closing_cells(const Timeline *timeline) {
    const size_t turns = max_size(1, div_ceil(timeline->closing_size.rows, ROWS_AT_ONCE));
    return (double)(timeline->closing_size.cells + 1) *
           (double)div_ceil(turns, (size_t)timeline->teams) / (double)turns /
           (double)timeline->team_size;
}

static double closing_columns(const Timeline *timeline) {
    return (double)(timeline->closing_size.columns + 1) / (double)timeline->team_size;
}

// A team lowers its crew's strands, and before that, if it is not alone, a share of all of them.
static uint64_t most_tensors_lowered(const Forecast *forecast, const ForkPlaces *placement) {
    const Circuit *circuit = forecast->outline->statement.circuit;
    uint64_t most = 0;
    for (size_t team = 0; team < placement->teams; team++) {
        const Range strands = placement->strands[team];
        uint64_t tensors = 0;
        for (size_t f = 0; f < forecast->forks; f++)
            if (circuit->forks.items[f].strand - strands.first < strands.count)
                tensors += forecast->outline->forks[f].size.tensors;
        most = max_size(most, tensors);
    }
    const size_t strands = forecast->outline->strands;
    const bool lowers_twice = strands > placement->teams / placement->largest_crew;
    return most + (lowers_twice && placement->teams > 1
                       ? forecast->tensors / min_size(strands, placement->teams)
                       : 0);
}

// All but the forks.
static void time_the_rest(Arena *arena, const Timeline *recorded, double slowness,
                          Timeline *timeline) {
    double per_tensor = LOWERING_PER_TENSOR, statement = 0, base_columns = 0;
    double rates[CLOSING_PARTS] = {CLAIMS_PER_WEIGHT_USED, CLOSING_PER_CELL, CLOSING_PER_COLUMN};
    if (recorded) {
        per_tensor = recorded->lowering / (double)recorded->lowered_tensors;
        rates[CLOSING_CLAIMS] =
            recorded->closing[CLOSING_CLAIMS] / most_weights_used(arena, recorded);
        rates[CLOSING_CELLS] = recorded->closing[CLOSING_CELLS] / closing_cells(recorded);
        rates[CLOSING_REST] = recorded->closing[CLOSING_REST] / closing_columns(recorded);
        statement = recorded->statement;
        base_columns = closing_columns(recorded);
    }
    timeline->lowering = slowness * per_tensor * (double)timeline->lowered_tensors;
    // More forks have more masks, whose commitment costs no more than their opening.
    timeline->statement =
        slowness *
        (statement +
         (recorded ? rates[CLOSING_REST] * fmax(closing_columns(timeline) - base_columns, 0) : 0));
    timeline->closing[CLOSING_CLAIMS] =
        slowness * rates[CLOSING_CLAIMS] * most_weights_used(arena, timeline);
    timeline->closing[CLOSING_CELLS] = slowness * rates[CLOSING_CELLS] * closing_cells(timeline);
    timeline->closing[CLOSING_REST] = slowness * rates[CLOSING_REST] * closing_columns(timeline);
}

// A trained model's root is in the header, so every team first runs all the steps, which also
// yields one of its forks. A recorded statement has that time already for the forks that were
// recorded.
static double first_run_seconds(const ForkCost *costs, size_t count, const Timeline *recorded,
                                double slowness) {
    double seconds = 0;
    for (size_t f = 1; f < count; f++)
        seconds += costs[f].forward;
    for (size_t f = 1; recorded && f < recorded->count; f++)
        seconds -=
            slowness * (recorded->forks[f].times.computed - recorded->forks[f].times.received);
    return fmax(seconds, 0);
}

typedef struct {
    Arena *arena;
    const Forecast *forecast;
    const Timeline *recorded;
    size_t recorded_forks;
} Replayer;

// Gives the time without the collectives.
static double replay(Replayer *job, const ForkPlaces *placement, int team_size, const Site *site,
                     Timeline *timeline) {
    const Forecast *forecast = job->forecast;
    const Outline *outline = forecast->outline;
    *timeline = (Timeline){.lowered_tensors = most_tensors_lowered(forecast, placement),
                           .closing_size = closing_size(&outline->statement),
                           .team_size = team_size,
                           .teams = (int64_t)placement->teams,
                           .forks = ARENA_ALLOC(job->arena, ForkRecord, forecast->forks),
                           .count = forecast->forks};
    ForkCost *costs = ARENA_ALLOC(job->arena, ForkCost, forecast->forks);
    ForkTimes *times = ARENA_ALLOC(job->arena, ForkTimes, forecast->forks);
    job->recorded_forks = 0;
    for (size_t f = 0; f < forecast->forks; f++) {
        bool ran;
        const ForkCost cost = fork_cost(outline->forks[f].size, team_size, job->recorded, &ran);
        costs[f] = (ForkCost){site->slowness * cost.forward, site->slowness * cost.proving,
                              site->slowness * cost.lag + site->latency};
        timeline->forks[f] =
            (ForkRecord){outline->forks[f].size, .lag = cost.lag, .team = placement->team[f]};
        job->recorded_forks += ran;
    }
    time_the_rest(job->arena, job->recorded, site->slowness, timeline);
    if (forecast->placement.in_runs)
        timeline->statement +=
            first_run_seconds(costs, forecast->forks, job->recorded, site->slowness);
    const double per_cell =
        sizeof(int32_t) / (double)team_size / link_rate(site, placement->teams * (size_t)team_size);
    const double start = timeline->lowering + timeline->statement;
    double end =
        start + placement_replay(placement, outline->statement.circuit, costs, per_cell, times);
    for (size_t f = 0; f < forecast->forks; f++)
        timeline->forks[f].times =
            (ForkTimes){start + times[f].started, start + times[f].received,
                        start + times[f].computed, start + times[f].finished};
    for (int part = 0; part < CLOSING_PARTS; part++)
        end += timeline->closing[part];
    return end + site->slowness * (double)forecast->proof_bytes / COLLECT_RATE;
}

static double replay_at(Replayer *job, const Site *site, Timeline *timeline) {
    const Forecast *forecast = job->forecast;
    const size_t teams = forecast->placement.teams, size = (size_t)forecast->team_size;
    return replay(job, &forecast->placement, forecast->team_size, site, timeline) +
           link_seconds(site, size, size, forecast->within_team) +
           link_seconds(site, teams, teams * size, forecast->across_teams);
}

Projection projection_of(Arena *arena, const Forecast *forecast, const Timeline *recorded) {
    Replayer job = {arena, forecast, recorded};
    const ForkPlaces alone =
        place_forks(arena, forecast->outline->statement.circuit, (PlacementRules){1, 1, true});
    Projection projection;
    projection.one_rank_seconds = replay(&job, &alone, 1, &EXPECTED_SITE, &projection.timeline);
    projection.slow_seconds = replay_at(&job, &SLOW_SITE, &projection.timeline);
    projection.seconds = replay_at(&job, &EXPECTED_SITE, &projection.timeline);
    projection.timeline.backend = recorded ? recorded->backend : "cuda";
    projection.timeline.device = recorded ? recorded->device : "an H100, by fitted rates";
    projection.peak_bytes = forecast->peak_bytes;
    projection.recorded_forks = job.recorded_forks;
    const size_t ranks = forecast->placement.teams * (size_t)forecast->team_size;
    const double read =
        sizeof(int16_t) * (double)forecast->weight_cells / (double)ranks / READ_RATE;
    projection.cold_seconds =
        projection.seconds + read +
        (ranks > 1 ? (double)forecast->held_bytes / link_rate(&EXPECTED_SITE, ranks) : 0);
    return projection;
}

void projection_summarise(const Projection *projection, const Forecast *forecast,
                          Summary *summary) {
    summary_begin_object(summary, "projected");
    summary_real(summary, "seconds", projection->seconds);
    summary_real(summary, "slow_seconds", projection->slow_seconds);
    summary_real(summary, "cold_start_seconds", projection->cold_seconds);
    summary_real(summary, "one_rank_seconds", projection->one_rank_seconds);
    summary_real(summary, "speedup", projection->one_rank_seconds / projection->seconds);
    summary_text(summary, "device", "%s", projection->timeline.device);
    summary_count(summary, "crew_size", forecast->placement.largest_crew);
    summary_count(summary, "forks_timed", projection->recorded_forks);
    summary_count(summary, "forks_scaled", forecast->forks - projection->recorded_forks);
    summary_end(summary);
}
