#include "base/log.h"
#include "decoder/decoder.h"
#include "files/models.h"
#include "output/port_writer.h"
#include "proving/inputs.h"
#include "proving/proving.h"

// Sizes a batch, and with it the memory that a rank needs beside the weights.
enum { BATCH_CELLS = 1 << 25, DECODED_SAMPLES = 256 };

typedef struct {
    Model model;
    Claim claim;
    Samples samples;
    Decoder *decoder; // if a graph with tokens is to generate
    OutputArray arrays[GRAPH_MAX_PORTS];
} Inference;

static Status open_files(Arena *arena, Cluster *cluster, const InferRequest *request,
                         Inference *job) {
    TRY(model_open(arena, request->model, &job->model));
    job->claim = claim_about(FORMAT_LATEST, CLAIM_INFERENCE, &job->model.graph, job->model.digest,
                             binding_for_budget(FORMAT_LATEST, 0));
    job->claim.weights = model_weights(&job->model);
    TRY(inputs_open(arena, request->input, request->generate, &job->samples, &job->claim));
    TRY(claim_choose_batch(&job->claim, BATCH_CELLS));
    if (job->claim.generated && job->model.graph.tokens) {
        job->decoder = decoder_new(arena, cluster, &job->claim, NULL);
        job->claim.batch = DECODED_SAMPLES * (size_t)cluster->size;
    }
    return STATUS_OK;
}

static Status run_batch(Arena *arena, Device *device, const Inference *job, Claim *claim) {
    if (claim->samples == 0)
        return STATUS_OK;
    Cluster alone = cluster_alone(device);
    TRY(samples_read(arena, &job->samples, claim->first_sample, claim->samples, &claim->inputs));
    ports_allocate(arena, &claim->outputs, claim->samples);
    return claim->generated ? claim_continue(arena, &alone, claim, NULL)
                            : claim_run(&alone, claim, NULL);
}

// The decoder deals the samples out itself, and gives every rank all the tokens.
static Status decode_batch(Arena *arena, Cluster *cluster, const Inference *job, Claim *claim) {
    TRY(cluster_agree(cluster, samples_read(arena, &job->samples, claim->first_sample,
                                            claim->samples, &claim->inputs)));
    ports_allocate(arena, &claim->outputs, claim->samples);
    return decoder_continue(arena, cluster, job->decoder, claim);
}

static Status infer_range(Cluster *cluster, const Inference *job, Range range) {
    Arena arena = {0};
    Claim claim = job->claim;
    claim.first_sample = range.first;
    claim.samples = claim.batch = range.count;
    Status status = job->decoder
                        ? decode_batch(&arena, cluster, job, &claim)
                        : cluster_agree(cluster, run_batch(&arena, cluster->device, job, &claim));
    if (job->decoder && cluster->rank > 0)
        range.count = 0;
    for (size_t i = 0; i < claim.outputs.nodes.count && status == STATUS_OK; i++)
        status = write_port_rows(&job->arrays[i], claim.outputs.nodes.at[i], range.first,
                                 range.count, claim.outputs.values[i]);
    arena_free(&arena);
    return status;
}

Status proving_infer(Arena *arena, const Run *run, const InferRequest *request, size_t *count) {
    Cluster *cluster = run->cluster;
    Inference job = {0};
    TRY(cluster_agree(cluster, open_files(arena, cluster, request, &job)));
    const size_t samples = job.samples.count, batch = job.claim.batch;
    const char *path = request->output;
    Output *output;
    TRY(output_create(
        arena, run, (OutputSpec){path, OUTPUTS_FORMAT, OUTPUTS_VERSION, AUDIENCE_SECRET}, &output));
    for (size_t i = 0; i < job.claim.outputs.nodes.count; i++)
        job.arrays[i] =
            write_declare_port(output, "/outputs", job.claim.outputs.nodes.at[i], samples);

    const Cluster alone = cluster_alone(cluster->device), *dealer = job.decoder ? &alone : cluster;
    const size_t chunks = cluster_chunk_count(dealer, samples, batch);
    for (size_t chunk = 0; chunk < chunks; chunk++) {
        cluster_phase(cluster, "infer");
        TRY(infer_range(cluster, &job, cluster_chunk(dealer, samples, batch, chunk)));
        log_progress("inferring", chunk + 1, chunks);
    }
    *count = samples;
    return output_commit(output);
}
