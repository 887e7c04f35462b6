// How long a proof would take on H100s. docs/performance.md compares this with measured times.
#include "proving/proving.h"

// Seconds, fitted to the proving benchmarks on one card. A team shares the work on cells and
// weights, and each of its ranks queues every operation and waits for every round.
static const double PER_SEGMENT = 0.0255, PER_TENSOR = 2.55e-5;
static const double PER_CELL = 4.5e-10, PER_WEIGHT = 9.6e-11;
static const double LOWERING_PER_TENSOR = 2e-6; // which every rank does for the whole proof

// The links that `report` assumes too.
enum { GPUS_PER_NODE = 8 };
static const double NODE_BYTES_PER_SECOND = 300e9, NETWORK_BYTES_PER_SECOND = 40e9, LATENCY = 10e-6;
static const double SLOW_RANKS = 1.23, SLOW_BANDWIDTH = 4, SLOW_LATENCY = 10;

// `ranks` exchange, and lie within `span` consecutive ones.
static double link_seconds(int ranks, int span, ClusterCounters counts, bool is_slow) {
    const double rate = span <= GPUS_PER_NODE ? NODE_BYTES_PER_SECOND : NETWORK_BYTES_PER_SECOND;
    // Most collectives are all-gathers, which go round a ring.
    return (double)counts.collectives * (ranks - 1) * LATENCY * (is_slow ? SLOW_LATENCY : 1) +
           (double)counts.bytes_sent / rate * (is_slow ? SLOW_BANDWIDTH : 1);
}

double estimate_seconds(const Forecast *forecast, int ranks, bool is_slow) {
    const double share = forecast->busiest_work / forecast->work,
                 tensors = (double)forecast->tensors;
    const double weights = (double)forecast->weight_cells / forecast->team_size;
    const double computing =
        LOWERING_PER_TENSOR * tensors +
        share * (PER_SEGMENT * (double)forecast->segments + PER_TENSOR * tensors) +
        PER_CELL * forecast->busiest_work / forecast->team_size + PER_WEIGHT * weights;
    ClusterCounters across = forecast->across_teams;
    across.bytes_sent +=
        ranks > forecast->team_size ? forecast->proof_bytes : 0; // the forks themselves
    return computing * (is_slow ? SLOW_RANKS : 1) +
           link_seconds(forecast->team_size, forecast->team_size, forecast->within_team, is_slow) +
           link_seconds(ranks / forecast->team_size, ranks, across, is_slow);
}
