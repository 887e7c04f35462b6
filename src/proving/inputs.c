#include "proving/inputs.h"

static Status admit(Arena *arena, size_t generate, Samples *samples, Claim *claim) {
    claim->samples = samples->count;
    if (generate || claim->graph->tokens)
        TRY(claim_set_prompt(arena, claim, samples->arrays[0].row_length, generate));
    TRY(claim_check_causal(arena, claim));
    return samples_check_shapes(arena, samples, claim->inputs.nodes);
}

Status inputs_open(Arena *arena, const char *spec, size_t generate, Samples *samples,
                   Claim *claim) {
    TRY(samples_open(arena, spec, claim->graph, generate ? (Nodes){0} : claim->graph->inputs,
                     samples));
    return admit(arena, generate, samples, claim);
}

Status inputs_take(Arena *arena, Arrays given, size_t generate, Samples *samples, Claim *claim) {
    TRY(samples_take(arena, given, claim->graph, generate ? (Nodes){0} : claim->graph->inputs,
                     samples));
    return admit(arena, generate, samples, claim);
}

// Before anything is read, and before the batch is known.
static Status check_size(Arena *arena, const Claim *claim) {
    Claim data = *claim;
    data.kind = CLAIM_DATA;
    return claim_check(arena, &data);
}

// Rank 0 writes them to the proof, and generating needs them all.
Status inputs_read_public(Arena *arena, const Cluster *cluster, const Samples *samples,
                          Claim *claim) {
    TRY(check_size(arena, claim));
    if (cluster->rank == 0 || claim->generated)
        return samples_read(arena, samples, 0, claim->samples, &claim->inputs);
    ports_allocate(arena, &claim->inputs, claim->samples);
    claim->data = samples_secrets(samples);
    claim->reads_inputs = true;
    return STATUS_OK;
}

Status inputs_keep_private(Arena *arena, const Cluster *cluster, const char *labels,
                           Samples *samples, Claim *claim) {
    claim->labelled = labels != NULL;
    TRY(check_size(arena, claim));
    if (labels)
        TRY(samples_open_labels(arena, labels, samples));
    claim->data = samples_secrets(samples);
    const Range own = cluster_range(cluster, claim->samples);
    return samples_check_private(samples, claim, own.first, own.count);
}
