#include "proving/proof_job.h"

#include <string.h>

#include "base/log.h"
#include "decoder/decoder.h"
#include "files/examples.h"
#include "files/tuning.h"
#include "proving/choose_tuning.h"
#include "proving/inputs.h"
#include "proving/resident.h"
#include "proving/served.h"
#include "proving/write.h"

static Status bind_published_data(ProofJob *job) {
    const char *path = job->request->data;
    Claim *claim = &job->claim;
    DataCommitment data;
    StoreFile file; // the prover's own, so its ranks need not fork
    TRY(store_open(job->arena, path, DATA_FORMAT, DATA_VERSION, &file));
    TRY(published_data_read(&file, &data));
    TRY(key_open(job->arena, job->run, sibling_path(job->arena, path, "key"), &job->data_key));
    REQUIRE(digest_equal(job->data_key.id, data_commitment_id(&data)), "%s is not the key of %s",
            job->data_key.path, path);
    REQUIRE(digest_equal(data.graph, job->model.digest),
            "%s was made for a model with another graph", path);
    REQUIRE(data.prompt || !claim_prompt(claim),
            "%s commits to whole samples; to commit to prompts, add --generate", path);
    REQUIRE(data.prompt == claim_prompt(claim),
            "%s commits to prompts of %zu tokens; give exactly those, to generate from", path,
            data.prompt);
    REQUIRE(data.samples == claim->samples && data.labelled == claim->labelled,
            "%s commits to %zu whole samples %s labels; give exactly those", path, data.samples,
            data.labelled ? "with" : "without");
    REQUIRE(!data.lines == !claim->lines &&
                (!data.lines || memcmp(data.lines, claim->lines, data.samples * sizeof(Line)) == 0),
            "%s does not commit to these lines; to train on them, commit to a .jsonl file", path);
    claim->bindings[ROLE_DATA] = data.binding;
    key_lend(
        &job->data_key, ROLE_DATA,
        arena_printf(job->arena, "these are not the samples and labels that %s commits to", path),
        job->openers);
    return STATUS_OK;
}

static Status open_lines(ProofJob *job) {
    const ProveRequest *request = job->request;
    REQUIRE(!request->labels, "a language model learns its lines' own answers; leave out --labels");
    TRY(examples_read(job->arena, request->input, &job->claim));
    job->claim.bindings[ROLE_DATA] = binding_for_one_proof(job->claim.format);
    return request->data ? bind_published_data(job) : STATUS_OK;
}

static Status open_samples(ProofJob *job, const TrainRequest *training) {
    const ProveRequest *request = job->request;
    Claim *claim = &job->claim;
    if (training && claim->graph->tokens)
        return open_lines(job);
    REQUIRE(!training || request->labels, "--labels is missing (class numbers or target vectors)");
    if (request->requests.path || request->requests.text)
        return served_open(job);
    TRY(request->arrays.count
            ? inputs_take(job->arena, request->arrays, request->generate, &job->samples, claim)
            : inputs_open(job->arena, request->input, request->generate, &job->samples, claim));
    if (!request->data && !request->private_input && !training)
        return inputs_read_public(job->arena, job->run->cluster, &job->samples, claim);
    if (!request->data) {
        if (claim_uses_first_samples(claim))
            claim->samples = claim_samples_used(claim);
        claim->bindings[ROLE_DATA] = binding_for_one_proof(claim->format);
    }
    TRY(inputs_keep_private(job->arena, job->run->cluster, request->labels, &job->samples, claim));
    return request->data ? bind_published_data(job) : STATUS_OK;
}

// A proof that was begun goes on in its format, unless another is asked for.
static const Format *choose_format(const ProofJob *job) {
    StoreFile part;
    if (job->request->format)
        return job->request->format;
    if (!checkpoint_peek(job->arena, job->request->checkpoint, "proof", &part))
        return FORMAT_LATEST;
    size_t version = 1;
    if (store_has_attribute(&part, "/", "proof_format") &&
        size_read(&part, "/", "proof_format", 1, FORMAT_LATEST->version, &version) != STATUS_OK)
        return FORMAT_LATEST; // and the checkpoint is refused as another job's
    return format_of((unsigned)version);
}

static void describe_training(ProofJob *job, const TrainRequest *training) {
    Claim *claim = &job->claim;
    claim->batch = training->batch;
    claim->steps = training->steps;
    claim->learning_rate = training->learning_rate;
    claim->loss = claim->graph->tokens ? LOSS_CROSS_ENTROPY : training->loss;
    choose_tuning(job->arena, &training->tuning, job->key.state ? &job->key.progress : NULL, claim);
    if (!claim->tuning.steps_before)
        return;
    claim->bindings[ROLE_STATE] = job->key.state->binding;
    claim->state = model_state(&job->model);
    job->hides[ROLE_STATE] = key_hides(job->key.state);
}

static Status open_model(ProofJob *job) {
    const ProveRequest *request = job->request;
    if (request->resident) {
        job->model = request->resident->model;
        job->key = request->resident->key;
        return resident_model_lend(job->arena, request->resident, job->openers);
    }
    TRY(model_open(job->arena, request->model, &job->model));
    return key_open_for_model(job->arena, job->run, &job->model, request->key, &job->key,
                              job->openers);
}

static Status open_files(ProofJob *job, const TrainRequest *training) {
    const ProveRequest *request = job->request;
    Claim *claim = &job->claim;
    TRY(open_model(job));
    *claim = claim_about(choose_format(job), training ? CLAIM_TRAINING : CLAIM_INFERENCE,
                         &job->model.graph, job->key.id, job->key.binding);
    claim->weights = model_weights(&job->model);
    choose_sizes(claim, request->segment_cells, request->fork_cells);
    if (job->key.base)
        claim->bindings[ROLE_BASE] = job->key.base->binding;
    REQUIRE(!training || !claim->graph->tokens || !training->loss_is_given ||
                training->loss == LOSS_CROSS_ENTROPY,
            "a language model's loss is cross-entropy");
    if (training)
        describe_training(job, training);
    TRY(open_samples(job, training));
    const bool is_secret = !job->run->seeded;
    job->hides[ROLE_MODEL] = is_secret && key_hides(&job->key);
    job->hides[ROLE_BASE] = is_secret && job->key.base && key_hides(job->key.base);
    job->hides[ROLE_DATA] = is_secret && (!job->request->data || key_hides(&job->data_key));
    return STATUS_OK;
}

Status proof_job_open(Arena *arena, const Run *run, const ProveRequest *request,
                      const TrainRequest *training, ProofJob **job) {
    *job = ARENA_ALLOC(arena, ProofJob, 1);
    **job = (ProofJob){.arena = arena,
                       .run = run,
                       .request = request,
                       .openers = openers_new(arena),
                       .proof = arena_bytes(arena)};
    return cluster_agree(run->cluster, open_files(*job, training));
}

// A resumed proof is the very proof that was begun, so it needs no new slot.
static Status resume_or_start(ProofJob *job) {
    const char *directory = job->request->checkpoint;
    const Digest digest = directory ? claim_digest(&job->claim) : (Digest){{0}};
    StoreFile part;
    bool found;
    TRY(checkpoint_open(job->run, directory, digest, true, &job->checkpoint));
    TRY(checkpoint_find(job->arena, &job->checkpoint, "proof", &part, &found));
    if (found) {
        log_note("resuming from %s", directory);
        TRY(store_read(&part, "/seed", ELEMENT_U8, sizeof(Seed), &job->fresh));
        TRY(store_load(&part, "/proof", ELEMENT_U8, MAX_PROOF_BYTES, (void *)&job->earlier.items,
                       &job->earlier.count));
        // The saved parts are all that ties the seed to these samples.
        REQUIRE(job->earlier.count, "%s is damaged; remove it to start again", part.path);
        return STATUS_OK;
    }
    TRY(run_seed(job->run, &job->fresh));
    TRY(slot_take(job->arena, job->run->cluster, &job->key, &job->slots[0]));
    if (job->key.base)
        TRY(slot_take(job->arena, job->run->cluster, job->key.base, &job->slots[2]));
    if (job->claim.bindings[ROLE_STATE].present &&
        slot_take(job->arena, job->run->cluster, job->key.state, &job->slots[3]) != STATUS_OK)
        return FAIL(STATUS_BAD_INPUT,
                    "the optimizer's state in %s can hide no further proof; give --restart",
                    job->key.path);
    return slot_take(job->arena, job->run->cluster, &job->data_key, &job->slots[1]);
}

static void keep_slots(ProofJob *job) {
    for (size_t i = 0; i < COUNT_OF(job->slots); i++)
        slot_keep(job->slots[i]);
}

static Status save_progress(void *context, const Bytes *proof) {
    ProofJob *job = context;
    keep_slots(job);
    Arena arena = {0};
    Output *part;
    Status status = checkpoint_create(&arena, &job->checkpoint, "proof", &part);
    if (status == STATUS_OK) {
        write_format(part, "/", job->claim.format);
        output_put_vector(part, "/seed", ELEMENT_U8, sizeof(Seed), &job->fresh);
        output_put_vector(part, "/proof", ELEMENT_U8, proof->count, proof->items);
        status = output_commit(part);
    }
    arena_free(&arena);
    return status == STATUS_OK ? checkpoint_pause(&job->checkpoint) : status;
}

Status proof_job_begin(ProofJob *job) {
    Cluster *cluster = job->run->cluster;
    TRY(claim_form_teams(cluster, &job->claim, &job->teams));
    const OutputSpec spec = {.path = job->request->output,
                             .format = PROOF_FORMAT,
                             .version = job->claim.format->version,
                             .audience =
                                 claim_is_masked(&job->claim) ? AUDIENCE_HIDING : AUDIENCE_OTHERS};
    TRY(output_create(job->arena, job->run, spec, &job->output));
    TRY(cluster_agree(cluster, resume_or_start(job)));
    if (!job->request->data)
        job->openers->seeds[ROLE_DATA] = seed_derive(&job->fresh, "data", "", 0);
    return STATUS_OK;
}

static Status continue_prompts(ProofJob *job, const StoredCells *stored) {
    if (!job->claim.graph->tokens)
        return claim_continue(job->arena, job->teams.team, &job->claim, stored);
    Arena own = {0};
    Decoder *decoder = decoder_new(&own, job->teams.team, &job->claim, stored);
    const Status status = decoder_continue(job->arena, job->run->cluster, decoder, &job->claim);
    arena_free(&own);
    return status;
}

Status proof_job_run(ProofJob *job) {
    Cluster *cluster = job->run->cluster;
    // Teams that share out the forks get their own weights with them.
    if (!job->teams.across) {
        cluster_phase(cluster, "model commitment");
        TRY(claim_commit(job->teams.team, &job->claim, ROLE_MODEL, job->openers));
        if (job->key.base)
            TRY(claim_commit(job->teams.team, &job->claim, ROLE_BASE, job->openers));
    }
    if (job->claim.generated) {
        StoredCells stored[ROLES];
        cluster_phase(cluster, "generate");
        openers_cells(job->openers, &job->claim, stored);
        TRY(continue_prompts(job, stored));
    }
    const double start = clock_seconds();
    TRY(served_seal(job->teams.team, &job->claim, job->openers, &job->fresh));
    Timeline timeline = {.arena = job->arena};
    const ProverInputs how = {.mask_seed = job->fresh,
                              .timeline = &timeline,
                              .earlier = job->earlier.items,
                              .earlier_bytes = job->earlier.count,
                              .after_part = job->checkpoint.directory ? save_progress : NULL,
                              .context = job};
    TRY(served_explain(job, claim_prove(job->teams, &job->claim, job->openers, how, job->proof)));
    job->seconds = clock_seconds() - start - timeline.loading;

    cluster_phase(cluster, "write");
    keep_slots(job);
    key_cache_top(job->run, &job->key, job->openers->made[ROLE_MODEL]);
    if (job->claim.format->has_forks && !job->earlier.count &&
        (job->run->profile || !claim_is_masked(&job->claim)))
        timeline_write(job->output, &timeline);
    write_proof(job->output, &job->claim, job->model.digest, job->proof);
    if (job->data_key.seeded && !job->run->seeded)
        output_integer(job->output, "/data", "seeded", 1);
    return STATUS_OK;
}

Status proof_job_finish(const ProofJob *job, Output *const *outputs, size_t count,
                        ProveResult *result) {
    TRY(output_commit_all(outputs, count));
    checkpoint_remove(&job->checkpoint);
    size_t budget;
    const size_t left = key_proofs_left(&job->key, &budget);
    *result = (ProveResult){.claim = job->claim,
                            .proof_bytes = job->proof->count,
                            .seconds = job->seconds,
                            .budget = budget,
                            .proofs_left = left};
    for (int role = 0; role < ROLES; role++)
        result->hides[role] = job->hides[role];
    return STATUS_OK;
}

void proof_job_abandon(ProofJob *job) {
    openers_free(job->openers);
    for (size_t i = 0; i < COUNT_OF(job->slots); i++)
        slot_give_back(job->slots[i]);
    if (job->checkpoint.directory && job->run->cluster->rank == 0)
        checkpoint_remove_directory(job->checkpoint.directory);
}
