#include <stdlib.h>
#include <string.h>

#include "api/calls.h"
#include "api/context.h"
#include "base/log.h"
#include "base/progress.h"
#include "cluster/phases.h"
#include "proving/resident.h"

struct TesseraProver {
    TesseraContext *context;
    Cluster cluster; // to which its commitments refer
    Arena arena, served;
    ResidentModel resident;
};

// ---- The frame of a call ----

typedef struct Job {
    ProgressListener listener; // first, so that `tell` finds the job
    TesseraContext *context;
    TesseraProver *prover;
    Arena arena;
    Run run;
    Status (*work)(struct Job *);
    const void *given;
    void *result;
} Job;

static void tell(ProgressListener *listener) {
    const TesseraContext *context = ((Job *)listener)->context;
    const ProgressState *progress = &listener->progress;
    const TesseraProgress told = {.phase = progress->phase,
                                  .share = progress_share(progress),
                                  .seconds_left = progress_seconds_left(progress, clock_seconds()),
                                  .task = progress->total ? progress->what : ""};
    context->listener(&told, context->listener_user);
}

void tessera_listen(TesseraContext *context,
                    void (*listener)(const TesseraProgress *progress, void *user), void *user) {
    if (!context)
        return;
    context->listener = listener;
    context->listener_user = user;
}

static Status do_work(void *context) {
    Job *job = context;
    cluster_phase(job->run.cluster, "prepare");
    TRY(job->work(job));
    return context_leave(job->context, 0);
}

static TesseraStatus run_job(const char *command, Job job) {
    TesseraContext *context = job.prover ? job.prover->context : job.context;
    const Status entered = context_enter(context, 0, 0, context ? context->own_stream : NULL);
    if (!context || entered != STATUS_OK)
        return (TesseraStatus)entered;
    Cluster alone = cluster_alone(&context->device);
    Cluster *cluster = job.prover ? &job.prover->cluster : &alone;
    job.context = context;
    job.run = (Run){.cluster = cluster, .command = command};
    job.listener.hear = tell;
    cluster->counters = (ClusterCounters){0};
    cluster->phases = ARENA_ALLOC(&job.arena, Phases, 1);
    ProgressListener *outer = log_listen(context->listener ? &job.listener : NULL);
    Touched *watched = touched_watch(touched_new(&job.arena)); // so that no input is replaced
    const Status status = guarded(do_work, &job);
    touched_watch(watched);
    log_listen(outer);
    cluster->phases = NULL;
    arena_free(&job.arena);
    return (TesseraStatus)status;
}

static Status check_sizes(uint64_t segment_cells, uint64_t fork_cells) {
    REQUIRE(segment_cells <= MAX_SEGMENT_CELLS && fork_cells <= MAX_FORK_CELLS,
            "expected segment_cells of at most 2^30, and fork_cells of at most 2^33");
    return STATUS_OK;
}

// ---- Committing ----

static Status commit(Job *job) {
    TesseraCommit given;
    TRY(take_struct("TesseraCommit", job->given, &given, sizeof given));
    REQUIRE(given.model, "model is NULL; expected the name of a file from `tessera import`");
    REQUIRE(given.budget <= (given.no_hiding ? 0 : MAX_BUDGET),
            "budget is %zu; expected at most %d, and none with no_hiding", given.budget,
            MAX_BUDGET);
    TRY(check_sizes(given.segment_cells, 0));
    REQUIRE(!given.key || !given.public_model ||
                !paths_name_one_file(given.key, given.public_model),
            "%s is both the key and the public model; expected two files", given.key);
    const CommitRequest request = {.model = given.model,
                                   .public_file = given.public_model,
                                   .key = given.key,
                                   .budget = {given.budget, given.no_hiding != 0},
                                   .segment_cells = given.segment_cells,
                                   .renew = given.renew != 0,
                                   .force = given.force != 0};
    CommitResult result;
    TRY(proving_commit(&job->arena, &job->run, &request, &result));
    if (job->result)
        memcpy(job->result, &result.model.editions[result.model.count - 1].id, sizeof(Digest));
    return STATUS_OK;
}

TesseraStatus tessera_commit(TesseraContext *context, const TesseraCommit *given,
                             uint8_t model_id[32]) {
    return run_job("commit",
                   (Job){.context = context, .work = commit, .given = given, .result = model_id});
}

// ---- The resident prover ----

static Status load(Job *job) {
    const char *const *paths = job->given;
    return resident_model_open(&job->prover->arena, &job->run, paths[0], paths[1],
                               &job->prover->resident);
}

TesseraStatus tessera_prover(TesseraContext *context, const char *model, const char *key,
                             TesseraProver **prover) {
    if (prover)
        *prover = NULL;
    if (!context || !model || !prover)
        return (TesseraStatus)FAIL(STATUS_BAD_INPUT,
                                   "expected a context, a model's file and a pointer to fill");
    TesseraProver *made = HOST_ALLOC(TesseraProver, 1);
    *made = (TesseraProver){.context = context, .cluster = cluster_alone(&context->device)};
    const char *const paths[] = {model, key};
    const TesseraStatus status =
        run_job("prove", (Job){.prover = made, .work = load, .given = (const void *)paths});
    if (status == TESSERA_OK)
        *prover = made;
    else
        tessera_prover_free(made);
    return status;
}

void tessera_prover_free(TesseraProver *prover) {
    if (!prover)
        return;
    arena_free(&prover->served);
    context_release(prover->context, &prover->arena);
    explicit_bzero(prover, sizeof *prover); // it has the key's seed
    free(prover);
}

size_t tessera_proofs_left(const TesseraProver *prover) {
    size_t budget = 1;
    const size_t left = prover ? key_proofs_left(&prover->resident.key, &budget) : 0;
    return budget ? left : SIZE_MAX;
}

static Status take_arrays(Job *job, const TesseraProve *given, ProveRequest *request) {
    REQUIRE(given->input_count <= GRAPH_MAX_PORTS, "input_count is %zu; expected at most %d",
            given->input_count, GRAPH_MAX_PORTS);
    Array *arrays = ARENA_ALLOC(&job->arena, Array, given->input_count);
    for (size_t i = 0; i < given->input_count; i++) {
        const TesseraArray *input = &given->inputs[i];
        REQUIRE(input->values && input->rank <= ARRAY_MAX_RANK,
                "input %zu has no values, or over %d axes", i, ARRAY_MAX_RANK);
        TRY(expect_on_host(job->context, "an input", input->values));
        arrays[i] = (Array){.name = input->name ? input->name : "the input",
                            .element = input->is_integer ? ELEMENT_I64 : ELEMENT_F64,
                            .rank = (unsigned)input->rank};
        memcpy(arrays[i].dims, input->shape, input->rank * sizeof(size_t));
        TRY(array_in_memory(&job->arena, input->values, &arrays[i]));
    }
    request->arrays = (Arrays){arrays, given->input_count};
    return STATUS_OK;
}

static Status prove(Job *job) {
    TesseraProve given;
    TRY(take_struct("TesseraProve", job->given, &given, sizeof given));
    REQUIRE(given.output, "output is NULL; expected a file's name");
    REQUIRE(!given.requests != !(given.inputs && given.input_count),
            "expected either inputs or requests");
    REQUIRE(given.requests ? !given.generate && !given.private_input : given.within == 0,
            "within is for requests, and generate and private_input are for inputs");
    REQUIRE(given.generate <= CLAIM_MAX_VALUES, "generate is %zu; expected fewer", given.generate);
    TRY(check_sizes(given.segment_cells, given.fork_cells));
    ProveRequest request = {.resident = &job->prover->resident,
                            .output = given.output,
                            .private_input = given.private_input != 0,
                            .generate = given.generate,
                            .segment_cells = given.segment_cells,
                            .fork_cells = given.fork_cells};
    if (given.requests) {
        request.requests = (RequestSource){.text = given.requests, .bytes = strlen(given.requests)};
        request.within = given.within;
    } else {
        TRY(take_arrays(job, &given, &request));
    }
    ProveResult result;
    return proving_prove(&job->arena, &job->run, &request, &result);
}

static TesseraStatus missing_prover(void) {
    return (TesseraStatus)FAIL(STATUS_BAD_INPUT,
                               "prover is NULL; expected one from tessera_prover");
}

TesseraStatus tessera_prove(TesseraProver *prover, const TesseraProve *given) {
    return prover ? run_job("prove", (Job){.prover = prover, .work = prove, .given = given})
                  : missing_prover();
}

static Status answer(Job *job) {
    REQUIRE(job->given && job->result, "requests or served is NULL; expected both");
    const char *lines = arena_printf(&job->arena, "%s", (const char *)job->given);
    arena_free(&job->prover->served); // which the lines may have been
    Bytes *served = arena_bytes(&job->prover->served);
    TRY(resident_model_answer(&job->arena, &job->run, &job->prover->resident,
                              (RequestSource){.text = lines, .bytes = strlen(lines)}, served));
    LIST_PUSH(*served, 0);
    *(const char **)job->result = (const char *)served->items;
    return STATUS_OK;
}

TesseraStatus tessera_answer(TesseraProver *prover, const char *requests, const char **served) {
    const Job job = {.prover = prover, .work = answer, .given = requests, .result = (void *)served};
    return prover ? run_job("answer", job) : missing_prover();
}
