// What a proof will cost, found before it starts.
#include <inttypes.h>
#include <stdlib.h>

#include "executor/run.h"
#include "prover/claim.h"
#include "prover/placement.h"

enum { MIN_ADVISED_SEGMENT_CELLS = 1 << 20 };

// A fork's cells are all on the device at once, and each fork adds over 1 MB to the proof.
uint64_t default_fork_cells(uint64_t segment_cells) {
    return min_size(16 * segment_cells, (uint64_t)1 << 31);
}

Status claim_choose_batch(Claim *claim, uint64_t cells) {
    claim->batch = 1;
    if (claim->graph->tokens)
        return STATUS_OK;
    Claim one = *claim;
    one.samples = one.batch = 1;
    Arena arena = {0};
    Lowered lowered;
    const Status status = claim_lower(&arena, &one, &lowered);
    arena_free(&arena);
    TRY(status);
    // Public values take room too, and may be all that there is.
    const uint64_t per_sample =
        lowered.cells + nodes_elements(claim->inputs.nodes) + nodes_elements(claim->outputs.nodes);
    size_t batch = 1;
    while (batch < claim->samples && 2 * batch * per_sample <= min_size(cells, CLAIM_MAX_VALUES))
        batch *= 2;
    claim->batch = min_size(batch, claim->samples);
    return STATUS_OK;
}

// A proof about a published model starts from the top in its key.
static Status restore_model(Cluster *cluster, const Claim *claim, const Circuit *circuit,
                            ProverInputs *inputs) {
    if (claim->kind == CLAIM_RANGE || claim_commitment_format(claim, ROLE_MODEL) == &FORMAT_1)
        return STATUS_OK;
    const CommitmentId id = claim_commitment(claim, ROLE_MODEL);
    TRY(commitment_create(cluster, circuit, id, &(Seed){0}, &inputs->commitments[id]));
    commitment_drop_codeword(inputs->commitments[id]);
    cluster->device->peak_bytes = cluster->device->bytes_held;
    cluster->counters = (ClusterCounters){0};
    return STATUS_OK;
}

static Status run_dry(const Claim *claim, const Lowered *lowered, Forecast *forecast) {
    Device device;
    device_open_dry(&device);
    Cluster cluster = cluster_dry(&device, forecast->team_size);
    ProverInputs inputs = {0};
    Bytes proof = {0};
    Status status = restore_model(&cluster, claim, lowered->statement.circuit, &inputs);
    if (status == STATUS_OK)
        status = proof_create(&cluster, &lowered->statement, &inputs, &proof);
    forecast->peak_bytes = device.peak_bytes;
    forecast->counters = cluster.counters;
    for (size_t i = 0; i < COUNT_OF(inputs.commitments); i++)
        commitment_free(inputs.commitments[i]);
    free(proof.items);
    device_close(&device);
    return status;
}

static int largest_team_size(int ranks) {
    return (int)min_size((size_t)(ranks & -ranks), PROOF_MAX_RANKS);
}

Teams largest_teams(Cluster *cluster) {
    return cluster_teams(cluster, largest_team_size(cluster->size));
}

static Status forecast_lowered(Arena *arena, const Claim *claim, int ranks, size_t capacity,
                               Forecast *forecast) {
    Lowered lowered;
    TRY(claim_lower(arena, claim, &lowered));
    const Circuit *circuit = lowered.statement.circuit;
    const Estimate estimate = statement_estimate(arena, &lowered.statement);
    *forecast = (Forecast){.weight_cells = lowered.weight_cells,
                           .cells = lowered.cells,
                           .forks = circuit->forks.count,
                           .segments = circuit->segments.count,
                           .tensors = circuit->tensors.count,
                           .team_size = 1,
                           .proof_bytes = estimate.bytes,
                           .security_bits = estimate.bits};
    const int largest = largest_team_size(ranks);
    while (forecast->team_size < largest &&
           (size_t)(ranks / forecast->team_size / 2) >= forecast->forks)
        forecast->team_size *= 2;
    TRY(run_dry(claim, &lowered, forecast));
    while (forecast->team_size < largest && forecast->peak_bytes > capacity) {
        forecast->team_size *= 2;
        TRY(run_dry(claim, &lowered, forecast));
    }
    forecast->work = place_forks(arena, circuit, NULL, 1).cost;
    forecast->busiest_work =
        place_forks(arena, circuit, NULL, (size_t)(ranks / forecast->team_size)).cost;
    return STATUS_OK;
}

Status claim_forecast(const Claim *claim, int ranks, size_t capacity, Forecast *forecast) {
    Arena arena = {0};
    const Status status = forecast_lowered(&arena, claim, ranks, capacity, forecast);
    arena_free(&arena);
    return status;
}

static bool fits(const Claim *claim, int ranks, size_t capacity) {
    Forecast forecast;
    return claim_forecast(claim, ranks, capacity, &forecast) == STATUS_OK &&
           forecast.peak_bytes <= capacity;
}

static Status refuse_size(const Claim *claim, int ranks, size_t needed, size_t capacity) {
    Arena arena = {0};
    const char *by_ranks = "", *by_segments = "";
    for (int more = 2 * largest_team_size(ranks); more <= PROOF_MAX_RANKS && !*by_ranks; more *= 2)
        if (fits(claim, more, capacity))
            by_ranks = arena_printf(&arena, "; it would fit on %d ranks", more);
    for (Claim smaller = *claim;
         smaller.segment_cells > MIN_ADVISED_SEGMENT_CELLS && !*by_segments;) {
        smaller.segment_cells /= 2;
        if (smaller.fork_cells)
            smaller.fork_cells =
                min_size(smaller.fork_cells, default_fork_cells(smaller.segment_cells));
        if (smaller.kind == CLAIM_INFERENCE &&
            claim_choose_batch(&smaller, smaller.segment_cells) != STATUS_OK)
            break;
        if (fits(&smaller, ranks, capacity))
            by_segments = arena_printf(&arena, "; it would fit with --segment-cells %" PRIu64,
                                       smaller.segment_cells);
    }
    status_describe("the proof needs %.2f GiB per rank, and %.2f GiB are free%s%s",
                    (double)needed / 0x1p30, (double)capacity / 0x1p30, by_ranks, by_segments);
    arena_free(&arena);
    return STATUS_FAILED;
}

static size_t least_capacity(Cluster *cluster) {
    size_t *all = HOST_ALLOC(size_t, (size_t)cluster->size), least = SIZE_MAX;
    cluster_host_all_gather(cluster, all, &cluster->device->capacity, sizeof *all);
    for (int rank = 0; rank < cluster->size; rank++)
        least = min_size(least, all[rank]);
    free(all);
    return least;
}

Status claim_form_teams(Cluster *cluster, const Claim *claim, Teams *teams) {
    Forecast forecast;
    const size_t capacity = least_capacity(cluster);
    // One rank's share can be timed only of one team.
    const bool is_one_team = cluster_is_simulated(cluster);
    Status status =
        is_one_team ? cluster_require_power_of_two(cluster, "the share of a proof") : STATUS_OK;
    if (status == STATUS_OK)
        status = claim_forecast(claim, cluster->size, is_one_team ? 0 : capacity, &forecast);
    if (status == STATUS_OK && forecast.peak_bytes > capacity)
        status = refuse_size(claim, cluster->size, forecast.peak_bytes, capacity);
    TRY(cluster_agree(cluster, status));
    *teams = cluster_teams(cluster, forecast.team_size);
    // With room for the gaps between allocations.
    device_reserve(cluster->device, min_size(forecast.peak_bytes / 4 * 5, capacity / 32 * 31));
    return STATUS_OK;
}
