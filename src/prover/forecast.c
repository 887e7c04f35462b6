// What a proof will cost, found before it starts.
#include <inttypes.h>
#include <stdlib.h>

#include "prover/claim.h"

enum { MIN_ADVISED_SEGMENT_CELLS = 1 << 20 };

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

static Status run_dry(Arena *arena, const Claim *claim, const Lowered *lowered, int ranks,
                      Forecast *forecast) {
    Device device;
    device_open_dry(&device);
    Cluster cluster = cluster_dry(&device, ranks);
    ProverInputs inputs = {0};
    Bytes proof = {0};
    Status status = restore_model(&cluster, claim, lowered->statement.circuit, &inputs);
    if (status == STATUS_OK)
        status = proof_create(&cluster, &lowered->statement, &inputs, &proof);
    const Estimate estimate = statement_estimate(arena, &lowered->statement);
    *forecast = (Forecast){
        .weight_cells = lowered->weight_cells,
        .cells = lowered->cells,
        .peak_bytes = device.peak_bytes,
        .proof_bytes = estimate.bytes,
        .counters = cluster.counters,
        .security_bits = estimate.bits,
    };
    for (size_t i = 0; i < COUNT_OF(inputs.commitments); i++)
        if (inputs.commitments[i])
            commitment_free(inputs.commitments[i]);
    free(proof.items);
    device_close(&device);
    return status;
}

Status claim_forecast(const Claim *claim, int ranks, Forecast *forecast) {
    Arena arena = {0};
    Lowered lowered;
    Status status = claim_lower(&arena, claim, &lowered);
    if (status == STATUS_OK)
        status = run_dry(&arena, claim, &lowered, ranks, forecast);
    arena_free(&arena);
    return status;
}

static bool fits(const Claim *claim, int ranks, size_t capacity) {
    Forecast forecast;
    return claim_forecast(claim, ranks, &forecast) == STATUS_OK && forecast.peak_bytes <= capacity;
}

static Status refuse_size(const Claim *claim, int ranks, size_t needed, size_t capacity) {
    Arena arena = {0};
    const char *by_ranks = "", *by_segments = "";
    for (int more = 2 * ranks; more <= PROOF_MAX_RANKS && !*by_ranks; more *= 2)
        if (fits(claim, more, capacity))
            by_ranks = arena_printf(&arena, "; it would fit on %d ranks", more);
    for (Claim smaller = *claim;
         smaller.segment_cells > MIN_ADVISED_SEGMENT_CELLS && !*by_segments;) {
        smaller.segment_cells /= 2;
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

Status claim_check_memory(Cluster *cluster, const Claim *claim) {
    Forecast forecast;
    Status status = claim_forecast(claim, cluster->size, &forecast);
    const size_t capacity = cluster->device->capacity;
    if (status == STATUS_OK && forecast.peak_bytes > capacity)
        status = refuse_size(claim, cluster->size, forecast.peak_bytes, capacity);
    return cluster_agree(cluster, status);
}
