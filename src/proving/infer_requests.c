// `infer --requests`: the output at every token, with the requests end to end.
#include "base/log.h"
#include "decoder/outputs.h"
#include "files/models.h"
#include "files/requests.h"
#include "output/port_writer.h"
#include "proving/answer.h"
#include "proving/proving.h"

typedef struct {
    Model model;
    Requests requests, own;
    Cluster alone;
    Program program;
    Evaluation *evaluation; // NULL on a rank that has no request
} Inference;

static Status prepare(Arena *arena, Cluster *cluster, const AnswerRequest *request,
                      Inference *job) {
    const Graph *graph = &job->model.graph;
    TRY(model_open(arena, request->model, &job->model));
    REQUIRE(graph->tokens && graph->outputs.count == 1,
            "requests need a language model with one output; give %s arrays, with --input",
            request->model);
    TRY(requests_parse_file(arena, request->requests, &job->requests));
    TRY(requests_settle_tokens(arena, request->requests, graph, job->requests, true));
    const Range own = cluster_range(cluster, job->requests.count);
    job->own = (Requests){job->requests.at + own.first, own.count};
    if (!own.count)
        return STATUS_OK;
    Claim claim = claim_about(FORMAT_LATEST, CLAIM_INFERENCE, graph, job->model.digest,
                              binding_for_budget(FORMAT_LATEST, 0));
    claim.weights = model_weights(&job->model);
    job->alone = cluster_alone(cluster->device);
    TRY(program_build(arena, &job->alone, &claim, NULL, &job->program));
    job->evaluation = evaluation_new(arena, &job->program, job->own);
    return STATUS_OK;
}

static Status write_outputs(Cluster *cluster, const Inference *job, const OutputArray *array) {
    const size_t before = (size_t)(job->own.at - job->requests.at);
    const size_t first = evaluation_tokens((Requests){job->requests.at, before});
    const size_t own = evaluation_tokens(job->own);
    for (size_t done = 0; cluster_any(cluster, done < own);) {
        log_progress("inferring", done, own);
        size_t count = 0;
        int64_t *values = NULL;
        TRY(cluster_agree(cluster, job->evaluation
                                       ? evaluation_next(job->evaluation, &count, &values)
                                       : STATUS_OK));
        TRY(write_port_rows(array, job->model.graph.outputs.at[0], first + done, count, values));
        done += count;
    }
    log_progress("inferring", own, own);
    return STATUS_OK;
}

Status proving_infer_requests(Arena *arena, const Run *run, const AnswerRequest *request,
                              size_t *count) {
    Inference *job = ARENA_ALLOC(arena, Inference, 1);
    const OutputSpec spec = {request->output, OUTPUTS_FORMAT, OUTPUTS_VERSION, AUDIENCE_SECRET};
    Output *output;
    TRY(output_create(arena, run, spec, &output));
    TRY(cluster_agree(run->cluster, prepare(arena, run->cluster, request, job)));
    *count = job->requests.count;
    int64_t *ends = ARENA_ALLOC(arena, int64_t, *count), tokens = 0;
    for (size_t i = 0; i < *count; i++)
        ends[i] = tokens += (int64_t)evaluation_tokens((Requests){&job->requests.at[i], 1});
    output_put_vector(output, "/ends", ELEMENT_I64, *count, ends);
    const OutputArray array =
        write_declare_port(output, "/outputs", job->model.graph.outputs.at[0], (size_t)tokens);
    cluster_phase(run->cluster, "infer");
    TRY(write_outputs(run->cluster, job, &array));
    return output_commit(output);
}
