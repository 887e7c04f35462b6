#include "proving/answer.h"

#include "base/log.h"
#include "decoder/decoder.h"
#include "files/models.h"
#include "files/request_text.h"
#include "files/requests.h"
#include "output/pending.h"
#include "proving/resident.h"

typedef struct {
    Model model;
    Requests requests;
    PendingFile *output; // on rank 0
} Answering;

// The lines hold private prompts and their salts, so the file is for its owner alone.
static Status open_files(Arena *arena, const Run *run, const AnswerRequest *request,
                         Answering *job) {
    TRY(model_open(arena, request->model, &job->model));
    TRY(requests_read(arena, request->requests, &job->model.graph, &job->requests));
    if (run->cluster->rank > 0)
        return STATUS_OK;
    const PendingSpec spec = {request->output, .replacing.force = run->force, .secret = true};
    TRY(pending_name(arena, spec, NULL, &job->output));
    return pending_touch(job->output);
}

// A salt is shown to whoever checks its prompt, and says nothing of the others.
static Status give_salts(Arena *arena, const Run *run, Requests requests) {
    _Static_assert(sizeof(Seed) == SALT_BYTES, "a salt is a seed");
    Seed seed;
    TRY(run_seed(run, &seed));
    for (uint64_t i = 0; i < requests.count; i++) {
        const Seed salt = seed_derive(&seed, "salt", &i, sizeof i);
        if (requests.at[i].is_private && !requests.at[i].given[KEY_SALT])
            request_give_salt(arena, &requests.at[i], (const uint8_t *)&salt);
    }
    return STATUS_OK;
}

static Status put_lines(Arena *arena, const Graph *graph, Requests requests, Bytes *lines) {
    TRY(text_decode_answers(arena, graph, requests));
    for (size_t i = 0; i < requests.count; i++)
        request_write(lines, &requests.at[i]);
    return STATUS_OK;
}

static Status write_lines(Arena *arena, const Answering *job) {
    Bytes *lines = arena_bytes(arena);
    TRY(put_lines(arena, &job->model.graph, job->requests, lines));
    return pending_publish_bytes(job->output, lines);
}

Status resident_model_answer(Arena *arena, const Run *run, const ResidentModel *resident,
                             RequestSource source, Bytes *lines) {
    Requests requests;
    TRY(request_source_parse(arena, source, &requests));
    TRY(requests_settle(arena, request_source_name(source), &resident->model.graph, requests));
    TRY(give_salts(arena, run, requests));
    cluster_phase(run->cluster, "answer");
    TRY(decoder_answer(arena, run->cluster, resident->decoder, requests));
    return put_lines(arena, &resident->model.graph, requests, lines);
}

Status proving_answer(Arena *arena, const Run *run, const AnswerRequest *request,
                      AnswerResult *result) {
    Cluster *cluster = run->cluster;
    Answering job = {0};
    TRY(cluster_agree(cluster, open_files(arena, run, request, &job)));
    TRY(give_salts(arena, run, job.requests));
    Claim claim = claim_about(FORMAT_LATEST, CLAIM_INFERENCE, &job.model.graph, job.model.digest,
                              binding_for_budget(FORMAT_LATEST, 0));
    claim.weights = model_weights(&job.model);
    const Request *asked = arena_copy(arena, job.requests.at, job.requests.count * sizeof(Request));

    cluster_phase(cluster, "answer");
    const double start = clock_seconds();
    TRY(decoder_fill(arena, cluster, cluster, &claim, NULL, job.requests));
    *result = (AnswerResult){job.requests.count, .seconds = clock_seconds() - start};
    for (size_t i = 0; i < job.requests.count; i++)
        if (!asked[i].answer.count) {
            result->answered++;
            result->prompt_tokens += asked[i].prompt.count;
            result->answer_tokens += job.requests.at[i].answer.count;
        }
    cluster_phase(cluster, "write");
    return cluster_agree(cluster, job.output ? write_lines(arena, &job) : STATUS_OK);
}
