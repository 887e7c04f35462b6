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

typedef struct {
    Arena arena;
    const Claim *claim;
    Lowered lowered;
    int ranks;
    size_t capacity;
    Cluster
        *cluster; // the ranks that will prove it, each of which goes through its own part; or NULL
    Forecast *forecast;
} Forecaster;

// Raises the forecast's peak to that of one team, and gives it that team's counts.
static Status run_dry(const Forecaster *job, int team) {
    Forecast *forecast = job->forecast;
    Device device;
    device_open_dry(&device);
    Cluster cluster = cluster_dry(&device, forecast->team_size);
    Cluster across = cluster_dry(&device, job->ranks / forecast->team_size);
    across.rank = team;
    ProverInputs inputs = {.across = across.size > 1 ? &across : NULL};
    Bytes proof = {0};
    Status status = restore_model(&cluster, job->claim, job->lowered.statement.circuit, &inputs);
    if (status == STATUS_OK)
        status = proof_create(&cluster, &job->lowered.statement, &inputs, &proof);
    forecast->peak_bytes = max_size(forecast->peak_bytes, device.peak_bytes);
    forecast->within_team = cluster.counters;
    forecast->across_teams = across.counters;
    for (size_t i = 0; i < COUNT_OF(inputs.commitments); i++)
        commitment_free(inputs.commitments[i]);
    free(proof.items);
    device_close(&device);
    return status;
}

static size_t greatest_on_any_rank(Cluster *cluster, size_t own) {
    size_t *all = HOST_ALLOC(size_t, (size_t)cluster->size), greatest = 0;
    cluster_host_all_gather(cluster, all, &own, sizeof own);
    for (int rank = 0; rank < cluster->size; rank++)
        greatest = max_size(greatest, all[rank]);
    free(all);
    return greatest;
}

// Going through every fork would take a twentieth of one GPU's time for the whole proof. So a plan
// takes evenly spaced teams, with about this many forks in all.
enum { PLANNED_FORKS = 32 };

static Status forecast_teams(Forecaster *job) {
    Forecast *forecast = job->forecast;
    const size_t teams = (size_t)(job->ranks / forecast->team_size);
    const ForkPlaces places = place_forks(&job->arena, job->lowered.statement.circuit, NULL, teams);
    forecast->busiest_work = places.cost;
    forecast->peak_bytes = 0;
    if (job->cluster) {
        TRY(cluster_agree(job->cluster, run_dry(job, job->cluster->rank / forecast->team_size)));
        forecast->peak_bytes = greatest_on_any_rank(job->cluster, forecast->peak_bytes);
        return STATUS_OK;
    }
    const size_t step = div_ceil(forecast->forks, PLANNED_FORKS);
    for (size_t team = (teams - 1) / step * step; team < teams; team -= step)
        if (places.forks[team].count)
            TRY(run_dry(job, (int)team));
    return STATUS_OK;
}

static int largest_team_size(int ranks) {
    return (int)min_size((size_t)(ranks & -ranks), PROOF_MAX_RANKS);
}

Teams largest_teams(Cluster *cluster) {
    return cluster_teams(cluster, largest_team_size(cluster->size));
}

static Status forecast_lowered(Forecaster *job) {
    const Status status = claim_lower(&job->arena, job->claim, &job->lowered);
    TRY(job->cluster ? cluster_agree(job->cluster, status) : status);
    const Circuit *circuit = job->lowered.statement.circuit;
    const Estimate estimate = statement_estimate(&job->arena, &job->lowered.statement);
    REQUIRE(!circuit->format->has_forks || estimate.bytes <= MAX_PROOF_BYTES,
            "the proof could take %zu MiB, and a file holds 8,192; prove fewer samples or steps at "
            "a time, or in larger forks",
            estimate.bytes >> 20);
    Forecast *forecast = job->forecast;
    *forecast = (Forecast){.weight_cells = job->lowered.weight_cells,
                           .cells = job->lowered.cells,
                           .forks = circuit->forks.count,
                           .segments = circuit->segments.count,
                           .tensors = circuit->tensors.count,
                           .team_size = 1,
                           .work = place_forks(&job->arena, circuit, NULL, 1).cost,
                           .proof_bytes = estimate.bytes,
                           .security_bits = estimate.bits};
    const int largest = largest_team_size(job->ranks);
    while (forecast->team_size < largest &&
           (size_t)(job->ranks / forecast->team_size / 2) >= forecast->forks)
        forecast->team_size *= 2;
    TRY(forecast_teams(job));
    while (forecast->team_size < largest && forecast->peak_bytes > job->capacity) {
        forecast->team_size *= 2;
        TRY(forecast_teams(job));
    }
    return STATUS_OK;
}

static Status make_forecast(Forecaster job) {
    const Status status = forecast_lowered(&job);
    arena_free(&job.arena);
    return status;
}

Status claim_forecast(const Claim *claim, int ranks, size_t capacity, Forecast *forecast) {
    return make_forecast(
        (Forecaster){.claim = claim, .ranks = ranks, .capacity = capacity, .forecast = forecast});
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

Status claim_form_teams(Cluster *cluster, const Claim *claim, Teams *teams) {
    Forecast forecast;
    const size_t capacity =
        SIZE_MAX - greatest_on_any_rank(cluster, SIZE_MAX - cluster->device->capacity);
    // One rank's share can be timed only of one team.
    const bool is_one_team = cluster_is_simulated(cluster);
    if (is_one_team)
        TRY(cluster_require_power_of_two(cluster, "the share of a proof"));
    TRY(make_forecast((Forecaster){.claim = claim,
                                   .ranks = cluster->size,
                                   .capacity = is_one_team ? 0 : capacity,
                                   .cluster = cluster,
                                   .forecast = &forecast}));
    if (forecast.peak_bytes > capacity)
        return refuse_size(claim, cluster->size, forecast.peak_bytes, capacity);
    *teams = cluster_teams(cluster, forecast.team_size);
    // With a little room for the gaps between allocations; the pool still grows if that is too
    // little.
    device_reserve(cluster->device, min_size(forecast.peak_bytes / 32 * 33, capacity));
    return STATUS_OK;
}
