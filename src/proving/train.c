#include "base/log.h"
#include "executor/misfit.h"
#include "proving/choose_tuning.h"
#include "proving/losses.h"
#include "proving/proof_job.h"
#include "proving/write_tuned.h"
#include "verifier/verdict.h"

enum { MODEL_FILE = PUBLIC_FILE + 1, PROOF_FILE, FILES };

static Status create_model_files(ProofJob *job, const TrainRequest *request,
                                 const CommitmentKey *key, Output *outputs[FILES]) {
    const KeyFiles files = {.public_path = sibling_path(job->arena, request->new_model, "pub"),
                            .public_format = PUBLIC_MODEL_FORMAT,
                            .replace_key = request->force};
    TRY(key_create_files(job->arena, job->run, key, files, outputs));
    const OutputSpec spec = {.path = request->new_model,
                             .format = MODEL_FORMAT,
                             .version = job->model.file.version,
                             .audience = AUDIENCE_SECRET,
                             .replace_like = request->force};
    return output_create(job->arena, job->run, spec, &outputs[MODEL_FILE]);
}

static void finish_state_key(ProofJob *job, CommitmentKey *key, PublicModel *shown) {
    key->state->binding = job->claim.bindings[ROLE_NEW_STATE];
    key->progress = tuning_progress(&job->claim.tuning, job->claim.steps);
    shown->state = (OptimiserState){key->state->binding, key->progress};
    key->state->id = state_id(&shown->state);
    key_keep_top(job->arena, key->state, job->openers->made[ROLE_NEW_STATE]);
}

// The trained model gets a range proof of its own, so that it stands without the training proof.
// A frozen base has one already.
static Status publish(ProofJob *job, const TrainRequest *request, CommitmentKey *key,
                      PublicModel *shown, Output *outputs[FILES]) {
    if (key->state)
        finish_state_key(job, key, shown);
    Openers *trained = openers_new(job->arena);
    trained->made[ROLE_MODEL] = job->openers->made[ROLE_NEW_MODEL];
    trained->made[ROLE_STATE] = job->openers->made[ROLE_NEW_STATE];
    job->openers->made[ROLE_NEW_MODEL] = job->openers->made[ROLE_NEW_STATE] = NULL;
    openers_free(job->openers);
    key->binding = job->claim.bindings[ROLE_NEW_MODEL];
    const Edition first = {.binding = key->binding,
                           .segment_cells = job->claim.segment_cells,
                           .base_edition = shown->base ? shown->base->count - 1 : 0};
    TRY(edition_prove(job->arena, job->teams, shown, first, (Secrets){0}, trained, &job->fresh));

    cluster_phase(job->run->cluster, "write");
    key->id = shown->editions[0].id;
    key_keep_top(job->arena, key, trained->made[ROLE_MODEL]);
    key_write(outputs[KEY_FILE], key, shown);
    write_public_model(outputs[PUBLIC_FILE], shown);
    write_digest(outputs[PROOF_FILE], "/new_model_id", key->id);
    const TrainedModel model = {
        request->new_model,        &job->model,  &job->claim, trained->made[ROLE_MODEL],
        trained->made[ROLE_STATE], request->base};
    return write_trained_model(outputs[MODEL_FILE], job->run->cluster, job->teams.team, &model);
}

// Also binds its commitments in the claim.
static CommitmentKey plan_key(ProofJob *job, const TrainRequest *request) {
    const size_t budget = budget_chosen(request->budget, job->key.budget);
    CommitmentKey key = {.path = sibling_path(job->arena, request->new_model, "key"),
                         .binding = binding_for_budget(job->claim.format, budget),
                         .graph = job->model.digest,
                         .budget = budget,
                         .seeded = job->run->seeded || job->key.seeded,
                         .base = job->key.base};
    job->claim.bindings[ROLE_NEW_MODEL] = key.binding;
    if (job->claim.tuning.present) {
        key.state = ARENA_ALLOC(job->arena, CommitmentKey, 1);
        key.state->budget = state_budget(budget);
        key.state->binding = binding_for_budget(job->claim.format, key.state->budget);
        job->claim.bindings[ROLE_NEW_STATE] = key.state->binding;
    }
    job->hides[ROLE_NEW_MODEL] = job->hides[ROLE_NEW_STATE] = key_hides(&key);
    hides_after_training(job->hides);
    key.exposed = key_hides(&key) && !job->hides[ROLE_NEW_MODEL];
    if (!key_hides(&key) && !job->run->seeded)
        log_warning("the trained weights will not be hidden, and can give the private samples "
                    "away%s",
                    key.budget ? "" : "; --budget N commits to them in secret");
    return key;
}

static void derive_seed(ProofJob *job, CommitmentKey *key, Role role, const char *purpose) {
    if (key->budget)
        key->seed = seed_derive(&job->fresh, purpose, &job->key.id, sizeof(Digest));
    job->openers->seeds[role] = key->seed;
}

static Status train(ProofJob *job, const TrainRequest *request, ProveResult *result) {
    Cluster *cluster = job->run->cluster;
    CommitmentKey key = plan_key(job, request);
    Edition first;
    PublicModel shown = {.path = job->key.path,
                         .graph = &job->model.graph,
                         .digest = job->model.digest,
                         .editions = &first,
                         .exposed = key.exposed};
    TRY(cluster_agree(cluster, key_read_base_editions(job->arena, &job->key, &shown)));
    Output *outputs[FILES];
    TRY(create_model_files(job, request, &key, outputs));
    TRY(proof_job_begin(job));
    outputs[PROOF_FILE] = job->output;
    derive_seed(job, &key, ROLE_NEW_MODEL, "trained model");
    if (key.state)
        derive_seed(job, key.state, ROLE_NEW_STATE, "optimiser's state");
    losses_watch(job->arena, &job->claim);
    TRY(proof_job_run(job));
    TRY(publish(job, request, &key, &shown, outputs));
    if (key_hides(&job->key) && !job->hides[ROLE_MODEL])
        TRY(key_mark_exposed(cluster, &job->key));
    TRY(proof_job_finish(job, outputs, FILES, result));
    result->new_model_id = key.id;
    result->losses = losses_read(job->arena, &job->claim);
    return STATUS_OK;
}

// `overflow` gets the step at which a value did not fit, or 0.
static Status attempt(Arena *arena, const Run *run, const TrainRequest *request,
                      ProveResult *result, size_t *overflow) {
    ProofJob *job;
    *overflow = 0;
    TRY(proof_job_open(arena, run, &request->proof, request, &job));
    const Status status = train(job, request, result);
    if (status == STATUS_BAD_INPUT)
        *overflow = misfit_step(status_message());
    if (*overflow)
        proof_job_abandon(job);
    return status;
}

// The files have names of their own, so that no script takes them for those it asked for.
static Status keep_earlier_steps(Arena *arena, const Run *run, const TrainRequest *request,
                                 size_t overflow) {
    const char *problem = arena_printf(arena, "%s", status_message());
    Run *at_once = arena_copy(arena, run, sizeof *run);
    at_once->completion = NULL; // since the command will not end well
    TrainRequest shorter = *request;
    shorter.proof.checkpoint = NULL;
    ProveResult result;
    Status status = STATUS_BAD_INPUT;
    // A later check of an earlier step may fail too.
    while (overflow > 1) {
        shorter.steps = overflow - 1;
        const char *mark = arena_printf(arena, "step%zu", shorter.steps);
        shorter.new_model = sibling_path(arena, request->new_model, mark);
        shorter.proof.output = sibling_path(arena, request->proof.output, mark);
        log_note("step %zu overflows, so the steps before it are proved", overflow);
        status = attempt(arena, at_once, &shorter, &result, &overflow);
        if (overflow)
            problem = arena_printf(arena, "%s", status_message());
    }
    if (status != STATUS_OK)
        return overflow ? FAIL(status, "%s", problem)
                        : FAIL(STATUS_BAD_INPUT, "%s. The steps before it could not be kept: %s",
                               problem, status_message());
    for (size_t step = 0; step < shorter.steps; step++)
        log_note("step %zu: loss %.6g", step + 1, result.losses[step]);
    return FAIL(STATUS_BAD_INPUT,
                "%s. The steps up to %zu are proved in %s, and their model is %s; to go on, train "
                "that with --start %zu",
                problem, shorter.steps, shorter.proof.output, shorter.new_model,
                request->tuning.start + shorter.steps * request->batch);
}

Status proving_train(Arena *arena, const Run *run, const TrainRequest *request,
                     ProveResult *result) {
    size_t overflow;
    const Status status = attempt(arena, run, request, result, &overflow);
    return overflow > 1 ? keep_earlier_steps(arena, run, request, overflow) : status;
}
