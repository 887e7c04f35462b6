#include "cli/proving.h"
#include "cli/tfhe.h"
#include "model/port_writer.h"

// Sizes a batch, and with it the memory that a rank needs beside the weights.
enum { BATCH_CELLS = 1 << 25 };

typedef struct {
    Model model;
    Claim claim;
    Samples samples;
    OutputArray arrays[GRAPH_MAX_PORTS];
} Inference;

static Status open_files(Call *call, Inference *job) {
    TRY(model_open(call->arena, option_text(call->options, "model"), &job->model));
    job->claim = claim_about(CLAIM_INFERENCE, &job->model.graph, job->model.digest, (Binding){0});
    job->claim.weights = model_weights(&job->model);
    TRY(open_inputs(call, "input", &job->claim, &job->samples));
    return claim_choose_batch(&job->claim, BATCH_CELLS);
}

static Status run_batch(Arena *arena, Device *device, const Samples *samples, Claim *claim) {
    if (claim->samples == 0)
        return STATUS_OK;
    Cluster alone = cluster_alone(device);
    TRY(samples_read(arena, samples, claim->first_sample, claim->samples, &claim->inputs));
    ports_allocate(arena, &claim->outputs, claim->samples);
    return claim->generated ? claim_continue(arena, &alone, claim, NULL)
                            : claim_run(&alone, claim, NULL);
}

static Status infer_range(Call *call, const Inference *job, Range range) {
    Arena arena = {0};
    Claim claim = job->claim;
    claim.first_sample = range.first;
    claim.samples = claim.batch = range.count;
    Status status = cluster_agree(call->cluster,
                                  run_batch(&arena, call->cluster->device, &job->samples, &claim));
    for (size_t i = 0; i < claim.outputs.nodes.count && status == STATUS_OK; i++)
        status = write_port_rows(&job->arrays[i], claim.outputs.nodes.at[i], range.first,
                                 range.count, claim.outputs.values[i]);
    arena_free(&arena);
    return status;
}

static Status run(Call *call) {
    if (asks_for_tfhe(call))
        return infer_tfhe(call);
    Inference job;
    TRY(cluster_agree(call->cluster, open_files(call, &job)));
    const size_t samples = job.samples.count, batch = job.claim.batch;
    const char *path = option_text(call->options, "output");
    TRY(check_replaceable(call->cluster, path, OUTPUTS_FORMAT));
    Output *output;
    TRY(output_create(call->arena, call->run,
                      (OutputSpec){path, OUTPUTS_FORMAT, MODEL_FILES_VERSION, AUDIENCE_SECRET},
                      &output));
    for (size_t i = 0; i < job.claim.outputs.nodes.count; i++)
        job.arrays[i] =
            write_declare_port(output, "/outputs", job.claim.outputs.nodes.at[i], samples);

    const size_t chunks = cluster_chunk_count(call->cluster, samples, batch);
    for (size_t chunk = 0; chunk < chunks; chunk++) {
        cluster_phase(call->cluster, "infer");
        TRY(infer_range(call, &job, cluster_chunk(call->cluster, samples, batch, chunk)));
        log_progress("inferring", chunk + 1, chunks);
    }
    summary_text(call->summary, "output", "%s", path);
    summary_count(call->summary, "samples", samples);
    return output_commit(output);
}

static const Option options[] = {
    MODEL_OPTION,
    INPUT_OPTION,
    {"key", OPTION_INPUT, "FILE", .help = "the evaluation key, for a model imported for TFHE"},
    {"output", OPTION_OUTPUT, "FILE", "the outputs", .required = true},
    GENERATE_OPTION,
    {0},
};

const Command infer_command = {
    .name = "infer",
    .purpose = "Run a model: the same integers as `prove`, with no proof",
    .options = options,
    .placement = ON_ANY_RANKS,
    .run = run,
};
