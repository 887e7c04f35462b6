// What a proof will cost, found before it starts.
#include <inttypes.h>
#include <stdlib.h>

#include "executor/run.h"
#include "prover/claim.h"
#include "prover/team_work.h"

enum { MIN_ADVISED_SEGMENT_CELLS = 1 << 20 };

// A fork's cells are all on the device at once, and each fork adds over 1 MB to the proof. The
// largest size gives 2,048 tokens of an 8B Llama eight forks, which share out evenly.
uint64_t default_fork_cells(uint64_t segment_cells) {
    return segment_cells >= 1 << 29 ? (uint64_t)9 << 28
                                    : min_size(16 * segment_cells, (uint64_t)1 << 31);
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
static Status load_dry(const TeamWork *work, ProverInputs *inputs) {
    const Claim *claim = work->claim;
    const Circuit *circuit = work->outline->lowered.statement.circuit;
    Device *device = work->teams.team->device;
    for (CommitmentId id = 0; id < circuit->named_stacks; id++) {
        const CommitmentSpec *spec = &circuit->stacks.items[id].spec;
        const bool is_published = spec->ranges_proved && claim->kind != CLAIM_RANGE;
        if (!is_published && !team_work_spreads_new(work))
            continue;
        TRY(commitment_restore(team_work_holders(work, id), circuit, id, &(Seed){0},
                               &(CommitmentTop){0}, &inputs->commitments[id]));
        if (!is_published || spec->format == &FORMAT_1)
            continue;
        commitment_drop_codeword(inputs->commitments[id]);
        device->peak_bytes = device->bytes_held;
        work->teams.team->counters = (ClusterCounters){0};
        if (work->teams.across)
            work->teams.across->counters = (ClusterCounters){0};
    }
    return STATUS_OK;
}

typedef struct {
    Arena *arena;
    const Claim *claim;
    Outline *outline;
    int ranks;
    size_t capacity;
    Cluster
        *cluster; // the ranks that will prove it, each of which goes through its own part; or NULL
    Forecast *forecast;
} Forecaster;

// Raises the forecast's peak to that of one team, and gives it that team's counts.
static Status run_dry(const Forecaster *job, int team) {
    Forecast *forecast = job->forecast;
    Arena arena = {0};
    Device device;
    device_open_dry(&device);
    Cluster cluster = cluster_dry(&device, forecast->team_size);
    Cluster across = cluster_dry(&device, (int)forecast->placement.teams);
    across.rank = across.size > 1 ? team : 0;
    const TeamWork work = {&arena,
                           job->claim,
                           job->outline,
                           {&cluster, across.size > 1 ? &across : NULL},
                           forecast->placement};
    ProverInputs inputs = {.across = work.teams.across, .placement = &work.placement};
    Status status = outline_fill(job->outline, job->claim, work.placement.strands[across.rank]);
    if (status == STATUS_OK)
        status = load_dry(&work, &inputs);
    forecast->held_bytes = max_size(forecast->held_bytes, device.bytes_held);
    if (status == STATUS_OK)
        status =
            proof_create(&cluster, &job->outline->lowered.statement, &inputs, arena_bytes(&arena));
    forecast->peak_bytes = max_size(forecast->peak_bytes, device.peak_bytes);
    forecast->within_team = cluster.counters;
    forecast->across_teams = across.counters;
    for (size_t i = 0; i < COUNT_OF(inputs.commitments); i++)
        commitment_free(inputs.commitments[i]);
    arena_free(&arena);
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
// takes the last team, and the first ones until they have about this many forks.
enum { PLANNED_FORKS = 48 };

static Status forecast_teams(Forecaster *job) {
    Forecast *forecast = job->forecast;
    forecast->placement = place_forks(job->arena, job->outline->statement.circuit,
                                      team_work_rules(job->claim, job->outline,
                                                      (size_t)(job->ranks / forecast->team_size),
                                                      forecast->least_crew, NULL));
    forecast->peak_bytes = forecast->held_bytes = 0;
    if (job->cluster) {
        TRY(cluster_agree(job->cluster, run_dry(job, job->cluster->rank / forecast->team_size)));
        forecast->peak_bytes = greatest_on_any_rank(job->cluster, forecast->peak_bytes);
        forecast->held_bytes = greatest_on_any_rank(job->cluster, forecast->held_bytes);
        return STATUS_OK;
    }
    const size_t teams = forecast->placement.teams;
    const size_t sampled =
        min_size(teams, max_size(forecast->placement.largest_crew,
                                 div_ceil(PLANNED_FORKS * teams, forecast->forks)));
    if (sampled < teams)
        TRY(run_dry(job, (int)teams - 1));
    for (size_t team = sampled; team-- > 0;)
        TRY(run_dry(job, (int)team));
    return STATUS_OK;
}

// The smallest crew that might leave room for the rest of what the last try needed; 0 if none can.
static size_t larger_crew(const Forecaster *job) {
    const Forecast *forecast = job->forecast;
    const size_t rest = forecast->peak_bytes - forecast->held_bytes;
    if (rest >= job->capacity || forecast->placement.in_runs)
        return 0;
    const size_t tried = forecast->placement.smallest_crew;
    // A placement that was free to choose need not have given each team the same layers.
    const size_t crew =
        max_size(forecast->least_crew > 1 ? tried + 1 : 2,
                 forecast->least_crew * forecast->held_bytes / (job->capacity - rest));
    return crew <= forecast->placement.teams ? crew : 0;
}

static Status forecast_crews(Forecaster *job) {
    Forecast *forecast = job->forecast;
    const size_t weight_bytes =
        sizeof(int16_t) * forecast->weight_cells / (size_t)forecast->team_size;
    const size_t least = min_size(1 + weight_bytes / max_size(job->capacity, 1),
                                  (size_t)(job->ranks / forecast->team_size));
    for (size_t crew = least; crew;
         crew = forecast->peak_bytes > job->capacity ? larger_crew(job) : 0) {
        forecast->least_crew = crew;
        TRY(forecast_teams(job));
    }
    return STATUS_OK;
}

static int largest_team_size(int ranks) {
    return (int)min_size((size_t)(ranks & -ranks), PROOF_MAX_RANKS);
}

Teams largest_teams(Cluster *cluster) {
    return cluster_teams(cluster, largest_team_size(cluster->size));
}

static Status make_forecast(Forecaster *job) {
    job->outline = ARENA_ALLOC(job->arena, Outline, 1);
    const bool has_peers = job->cluster && job->cluster->transport;
    const Status status = outline_claim(job->arena, has_peers ? job->cluster : NULL, job->claim,
                                        job->ranks == 1, job->outline);
    TRY(job->cluster ? cluster_agree(job->cluster, status) : status);
    const Circuit *circuit = job->outline->statement.circuit;
    const Estimate estimate = statement_estimate(job->arena, &job->outline->statement);
    REQUIRE(!circuit->format->has_forks || estimate.bytes <= MAX_PROOF_BYTES,
            "the proof could take %zu MiB, and a file holds 8,192; prove fewer samples or steps at "
            "a time, or in larger forks",
            estimate.bytes >> 20);
    Forecast *forecast = job->forecast;
    *forecast = (Forecast){.weight_cells = job->outline->weight_cells,
                           .forks = circuit->forks.count,
                           .segments = circuit->segments.count,
                           .team_size = 1,
                           .outline = job->outline,
                           .proof_bytes = estimate.bytes,
                           .security_bits = estimate.bits};
    for (size_t f = 0; f < forecast->forks; f++) {
        forecast->cells += job->outline->forks[f].size.committed;
        forecast->tensors += job->outline->forks[f].size.tensors;
    }
    forecast->cells -= forecast->weight_cells;
    const int largest = largest_team_size(job->ranks);
    while (forecast->team_size < largest &&
           (size_t)(job->ranks / forecast->team_size / 2) >= forecast->forks)
        forecast->team_size *= 2;
    TRY(forecast_crews(job));
    while (forecast->team_size < largest && forecast->peak_bytes > job->capacity) {
        forecast->team_size *= 2;
        TRY(forecast_crews(job));
    }
    return STATUS_OK;
}

Status claim_forecast(Arena *arena, const Claim *claim, int ranks, size_t capacity,
                      Forecast *forecast) {
    return make_forecast(&(Forecaster){.arena = arena,
                                       .claim = claim,
                                       .ranks = ranks,
                                       .capacity = capacity,
                                       .forecast = forecast});
}

static bool fits(const Claim *claim, int ranks, size_t capacity) {
    Arena arena = {0};
    Forecast forecast;
    const Status status = claim_forecast(&arena, claim, ranks, capacity, &forecast);
    arena_free(&arena);
    return status == STATUS_OK && forecast.peak_bytes <= capacity;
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
    Arena arena = {0};
    const Status status = make_forecast(&(Forecaster){.arena = &arena,
                                                      .claim = claim,
                                                      .ranks = cluster->size,
                                                      .capacity = is_one_team ? 0 : capacity,
                                                      .cluster = cluster,
                                                      .forecast = &forecast});
    arena_free(&arena);
    TRY(status);
    if (forecast.peak_bytes > capacity)
        return refuse_size(claim, cluster->size, forecast.peak_bytes, capacity);
    *teams = cluster_teams(cluster, forecast.team_size);
    teams->least_crew = forecast.least_crew;
    // With a little room for the gaps between allocations; the pool still grows if that is too
    // little.
    device_reserve(cluster->device, min_size(forecast.peak_bytes / 32 * 33, capacity));
    return STATUS_OK;
}
