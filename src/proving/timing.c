// How long a proof would take on H100s. docs/performance.md compares this with measured times.
#include <math.h>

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

static double link_seconds(int ranks, double collectives, double bytes, bool is_slow) {
    const double rate = ranks <= GPUS_PER_NODE ? NODE_BYTES_PER_SECOND : NETWORK_BYTES_PER_SECOND;
    // Most collectives are all-gathers, which go round a ring.
    return collectives * (ranks - 1) * LATENCY * (is_slow ? SLOW_LATENCY : 1) +
           bytes / rate * (is_slow ? SLOW_BANDWIDTH : 1);
}

double estimate_seconds(const Forecast *forecast, int ranks, bool is_slow) {
    const double share = forecast->busiest_work / forecast->work,
                 tensors = (double)forecast->tensors;
    const double weights = (double)forecast->weight_cells / forecast->team_size;
    const double computing =
        LOWERING_PER_TENSOR * tensors +
        share * (PER_SEGMENT * (double)forecast->segments + PER_TENSOR * tensors) +
        PER_CELL * forecast->busiest_work / forecast->team_size + PER_WEIGHT * weights;
    const double within_team =
        link_seconds(forecast->team_size, share * (double)forecast->counters.collectives,
                     share * (double)forecast->counters.bytes_sent, is_slow);
    // The teams exchange their forks, and in the closing add up a round's sums some ten times, and
    // once a table of an element for every 2^10 weights, which goes out and comes back.
    const double closing_bytes =
        (double)forecast->proof_bytes + 2 * sizeof(Ext) * ldexp(weights, -LG_BLOCK_ALIGN);
    const double across_teams =
        ranks > forecast->team_size ? link_seconds(ranks, 20, closing_bytes, is_slow) : 0;
    return computing * (is_slow ? SLOW_RANKS : 1) + within_team + across_teams;
}
