#include "base/log.h"
#include "proving/proof_job.h"
#include "proving/write.h"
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

// The trained model gets a range proof of its own, so that it stands without the training proof.
static Status publish(ProofJob *job, CommitmentKey *key, Output *outputs[FILES]) {
    Cluster *cluster = job->run->cluster;
    const Model *model = &job->model;
    Openers *trained = openers_new(job->arena);
    trained->made[ROLE_MODEL] = job->openers->made[ROLE_NEW_MODEL];
    job->openers->made[ROLE_NEW_MODEL] = NULL;
    openers_free(job->openers);
    key->binding = job->claim.bindings[ROLE_NEW_MODEL];
    Edition first;
    PublicModel shown = {.graph = &model->graph,
                         .digest = model->digest,
                         .editions = &first,
                         .exposed = key->exposed};
    TRY(edition_prove(job->arena, job->teams, &shown,
                      (Edition){.binding = key->binding, .segment_cells = job->claim.segment_cells},
                      (Secrets){0}, trained, &job->fresh));

    cluster_phase(cluster, "write");
    key->id = first.id;
    key_write(outputs[KEY_FILE], key, trained->made[ROLE_MODEL]);
    write_public_model(outputs[PUBLIC_FILE], &shown);
    write_digest(outputs[PROOF_FILE], "/new_model_id", key->id);
    return write_trained_model(outputs[MODEL_FILE], job->teams.team, model, key->binding,
                               trained->made[ROLE_MODEL]);
}

static CommitmentKey plan_key(ProofJob *job, const TrainRequest *request) {
    const size_t budget = budget_chosen(request->budget, job->key.budget);
    CommitmentKey key = {.path = sibling_path(job->arena, request->new_model, "key"),
                         .binding = binding_for_budget(job->claim.format, budget),
                         .graph = job->model.digest,
                         .budget = budget,
                         .seeded = job->run->seeded || job->key.seeded};
    job->hides[ROLE_NEW_MODEL] = key_hides(&key);
    hides_after_training(job->hides);
    key.exposed = key_hides(&key) && !job->hides[ROLE_NEW_MODEL];
    if (!key_hides(&key) && !job->run->seeded)
        log_warning("the trained weights will not be hidden, and can give the private samples "
                    "away%s",
                    key.budget ? "" : "; --budget N commits to them in secret");
    return key;
}

Status proving_train(Arena *arena, const Run *run, const TrainRequest *request,
                     ProveResult *result) {
    ProofJob *job;
    TRY(proof_job_open(arena, run, &request->proof, request, &job));
    CommitmentKey key = plan_key(job, request);
    job->claim.bindings[ROLE_NEW_MODEL] = key.binding;

    Output *outputs[FILES];
    TRY(create_model_files(job, request, &key, outputs));
    TRY(proof_job_begin(job));
    outputs[PROOF_FILE] = job->output;
    if (key.budget)
        key.seed = seed_derive(&job->fresh, "trained model", &job->key.id, sizeof(Digest));
    job->openers->seeds[ROLE_NEW_MODEL] = key.seed;
    TRY(proof_job_run(job));
    TRY(publish(job, &key, outputs));
    if (key_hides(&job->key) && !job->hides[ROLE_MODEL])
        TRY(key_mark_exposed(run->cluster, &job->key));
    TRY(proof_job_finish(job, outputs, FILES, result));
    result->new_model_id = key.id;
    return STATUS_OK;
}
