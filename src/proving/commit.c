#include <fnmatch.h>

#include "base/log.h"
#include "files/examples.h"
#include "proving/inputs.h"
#include "proving/key.h"
#include "proving/write.h"

typedef struct {
    Arena *arena;
    const Run *run;
    const CommitRequest *request;
    CommitResult *result;
    Model model;
    CommitmentKey key; // the new one
    Seed fresh;
    Openers *openers;
    Output *outputs[2];
    FileState renewed[2];
} CommitJob;

static Status create_files(CommitJob *job, const char *public_format, size_t default_budget) {
    const Format *format = job->request->format ? job->request->format : FORMAT_LATEST;
    job->key.budget = budget_chosen(job->request->budget, default_budget);
    job->key.binding = binding_for_budget(format, job->key.budget);
    job->key.graph = job->model.digest;
    job->key.seeded |= job->run->seeded;
    const KeyFiles files = {.public_path = job->result->public_file,
                            .public_format = public_format,
                            .replace_key = job->request->force,
                            .renewed = job->request->renew ? job->renewed : NULL};
    return key_create_files(job->arena, job->run, &job->key, files, job->outputs);
}

// Bound to what it follows, so that even under --seed a renewal has masks of its own.
static Seed commitment_seed(const CommitJob *job, CommitmentKey *key, const char *purpose,
                            Digest after) {
    if (key->budget)
        key->seed = seed_derive(&job->fresh, purpose, &after, sizeof after);
    return key->seed;
}

// Completes the key of the new edition. The commitments are freed, since a base may fill the
// device.
static Status prove_edition(CommitJob *job, PublicModel *shown, CommitmentKey *key,
                            Openers *openers) {
    const uint64_t cells = job->request->segment_cells;
    const Edition next = {
        .binding = key->binding,
        .segment_cells =
            cells ? cells : default_range_segment_cells(key->binding.format, shown->graph),
        .base_edition = shown->base ? shown->base->count - 1 : 0};
    shown->editions[shown->count] = next;
    const Claim claim = edition_claim(shown, shown->count);
    Teams teams;
    TRY(claim_form_teams(job->run->cluster, &claim, &teams));
    TRY(edition_prove(job->arena, teams, shown, next, model_weights(&job->model), openers,
                      &job->fresh));
    key->binding = shown->editions[shown->count - 1].binding;
    key->id = shown->editions[shown->count - 1].id;
    key_keep_top(job->arena, key, openers->made[shown->count > 1 ? ROLE_NEW_MODEL : ROLE_MODEL]);
    openers_free(openers);
    return STATUS_OK;
}

// The base's first edition, or with `old` a renewal of it.
static Status commit_base(CommitJob *job, PublicModel *base, const CommitmentKey *old) {
    const size_t budget = old ? budget_chosen(job->request->budget, old->budget) : job->key.budget;
    CommitmentKey *key = job->key.base = ARENA_ALLOC(job->arena, CommitmentKey, 1);
    *key = (CommitmentKey){.path = job->key.path,
                           .binding = binding_for_budget(job->key.binding.format, budget),
                           .budget = budget,
                           .seeded = job->key.seeded};
    Openers *openers = openers_new(job->arena);
    if (old)
        key_lend(old, ROLE_MODEL, job->openers->mismatch[ROLE_BASE], openers);
    openers->seeds[old ? ROLE_NEW_MODEL : ROLE_MODEL] =
        commitment_seed(job, key, "base", old ? old->id : base->digest);
    return prove_edition(job, base, key, openers);
}

static void write_model_files(CommitJob *job, const PublicModel *shown) {
    cluster_phase(job->run->cluster, "write");
    key_write(job->outputs[KEY_FILE], &job->key, shown);
    write_public_model(job->outputs[PUBLIC_FILE], shown);
}

static Status commit_model(CommitJob *job) {
    TRY(create_files(job, PUBLIC_MODEL_FORMAT, DEFAULT_BUDGET));
    job->openers->seeds[ROLE_MODEL] = commitment_seed(job, &job->key, "model", job->model.digest);
    PublicModel *shown = &job->result->model;
    *shown = (PublicModel){.path = job->result->public_file,
                           .graph = &job->model.graph,
                           .digest = job->model.digest,
                           .editions = ARENA_ALLOC(job->arena, Edition, 1)};
    shown->base = public_base_begin(job->arena, shown, 1);
    if (shown->base)
        TRY(commit_base(job, shown->base, NULL));
    TRY(prove_edition(job, shown, &job->key, job->openers));
    write_model_files(job, shown);
    return output_commit_all(job->outputs, 2);
}

static Status open_renewed(CommitJob *job, CommitmentKey *old, PublicModel *shown) {
    job->renewed[KEY_FILE] = file_state(job->key.path);
    job->renewed[PUBLIC_FILE] = file_state(job->result->public_file);
    TRY(key_open_for_model(job->arena, job->run, &job->model, job->key.path, old, job->openers));
    StoreFile file; // the prover's own, so its ranks need not fork
    TRY(store_open(job->arena, job->result->public_file, PUBLIC_MODEL_FORMAT, PUBLIC_MODEL_VERSION,
                   &file));
    TRY(public_model_read(&file, shown));
    const size_t edition = edition_find(shown, old->id);
    REQUIRE(edition < shown->count, "%s is not the key of %s", old->path, shown->path);
    REQUIRE(edition + 1 < MAX_EDITIONS, "%s has all the renewals that it can hold", shown->path);
    REQUIRE(edition + 1 == shown->count || job->request->force,
            "%s is older than the last renewal in %s, and renewing it would void the proofs made "
            "since; use the newer key. If that is lost, add --force, which keeps a copy of the "
            "public file for those proofs",
            old->path, shown->path);
    // The same graph, but with the names that the weights are kept under.
    shown->graph = &job->model.graph;
    if (shown->base)
        shown->base->graph = job->model.graph.base;
    return STATUS_OK;
}

// Each commitment is tied to the one before, so a public file cannot hold two renewals of one key.
static Status keep_later_editions(CommitJob *job, const PublicModel *shown, Output **copy) {
    const Edition *last = &shown->editions[shown->count - 1];
    const char *kind =
        arena_printf(job->arena, "until-%.8s.pub", digest_text(job->arena, last->id));
    const OutputSpec spec = {.path = sibling_path(job->arena, shown->path, kind),
                             .format = PUBLIC_MODEL_FORMAT,
                             .version = last->binding.format->version,
                             .audience = AUDIENCE_HIDING,
                             .replace_like = true};
    Run marked = *job->run;
    marked.seeded = shown->seeded;
    TRY(output_create(job->arena, &marked, spec, copy));
    write_public_model(*copy, shown);
    log_warning("proofs made with the later keys will verify only against %s", spec.path);
    return STATUS_OK;
}

// A base that hides has spent at least as many proofs as the model, and so is renewed with it. The
// model then counts them for itself. A base that hides nothing has no need.
static Status renew_base(CommitJob *job, const CommitmentKey *old, PublicModel *shown,
                         Output **slot) {
    shown->base->count = shown->editions[shown->count - 1].base_edition + 1;
    job->key.base = old->base;
    TRY(slot_for_renewal(job->arena, job->run, old->base, slot));
    return old->base->budget ? commit_base(job, shown->base, old->base) : STATUS_OK;
}

static Status renew_model(CommitJob *job) {
    CommitmentKey old;
    PublicModel *shown = &job->result->model;
    Output *outputs[5];
    size_t count = 2; // after the public file and the key
    TRY(output_recover(job->run, job->key.path));
    TRY(output_recover(job->run, job->result->public_file));
    TRY(cluster_agree(job->run->cluster, open_renewed(job, &old, shown)));
    const size_t editions = edition_find(shown, old.id) + 1;
    if (editions < shown->count)
        TRY(keep_later_editions(job, shown, &outputs[count++]));
    shown->count = editions;
    job->key.seeded = old.seeded || shown->seeded;
    shown->exposed |= old.exposed;
    job->key.exposed = !job->key.seeded && !public_model_hides(shown);
    TRY(create_files(job, PUBLIC_MODEL_FORMAT, old.budget));
    if (!public_model_hides(shown) && job->key.budget)
        log_warning("the weights of %s have been exposed, and no renewal can "
                    "make them secret again",
                    shown->path);
    TRY(slot_for_renewal(job->arena, job->run, &old, &outputs[count]));
    count += outputs[count] != NULL;
    if (old.base) {
        TRY(renew_base(job, &old, shown, &outputs[count]));
        count += outputs[count] != NULL;
    }
    job->key.state = old.state;
    job->key.progress = old.progress;
    job->openers->seeds[ROLE_NEW_MODEL] = commitment_seed(job, &job->key, "renewal", old.id);
    TRY(prove_edition(job, shown, &job->key, job->openers));
    write_model_files(job, shown);
    // The public file goes before the key, since it still serves the old one.
    outputs[0] = job->outputs[PUBLIC_FILE];
    outputs[1] = job->outputs[KEY_FILE];
    return output_commit_all(outputs, count);
}

// Rows that are too short for a language model of one length can only be prompts.
static Status open_rows(CommitJob *job, Samples *samples, Claim *claim) {
    const CommitRequest *request = job->request;
    Claim prompts = *claim;
    const Status status = inputs_open(job->arena, request->data, request->generate, samples, claim);
    if (status != STATUS_BAD_INPUT || request->generate || request->labels)
        return status;
    const char *cause = arena_printf(job->arena, "%s", status_message());
    REQUIRE(inputs_open(job->arena, request->data, 1, samples, &prompts) == STATUS_OK, "%s", cause);
    *claim = prompts;
    return STATUS_OK;
}

static Status open_samples(CommitJob *job, Claim *claim) {
    // An array of tokens is taken for prompts.
    if (claim->graph->tokens && fnmatch("*.jsonl", job->request->data, 0) == 0) {
        REQUIRE(!job->request->labels, "lines have their own answers; leave out --labels");
        return examples_read(job->arena, job->request->data, claim);
    }
    Samples *samples = ARENA_ALLOC(job->arena, Samples, 1);
    TRY(open_rows(job, samples, claim));
    return inputs_keep_private(job->arena, job->run->cluster, job->request->labels, samples, claim);
}

static Status commit_data(CommitJob *job) {
    Cluster *cluster = job->run->cluster;
    TRY(create_files(job, DATA_FORMAT, DEFAULT_BUDGET));
    Claim claim = claim_about(job->key.binding.format, CLAIM_DATA, &job->model.graph,
                              job->model.digest, (Binding){0});
    TRY(cluster_agree(cluster, open_samples(job, &claim)));
    claim.bindings[ROLE_DATA] = job->key.binding;
    job->openers->seeds[ROLE_DATA] = commitment_seed(job, &job->key, "data set", job->model.digest);
    TRY(claim_commit(largest_teams(cluster).team, &claim, ROLE_DATA, job->openers));

    DataCommitment *data = &job->result->data;
    *data = data_commitment_of(&claim, job->model.digest);
    job->key.binding = data->binding;
    job->key.id = data_commitment_id(data);
    key_keep_top(job->arena, &job->key, job->openers->made[ROLE_DATA]);
    key_write(job->outputs[KEY_FILE], &job->key, NULL);
    write_prompt(job->outputs[PUBLIC_FILE], data->prompt);
    write_data_commitment(job->outputs[PUBLIC_FILE], data);
    return output_commit_all(job->outputs, 2);
}

Status proving_commit(Arena *arena, const Run *run, const CommitRequest *request,
                      CommitResult *result) {
    const char *public_file =
        request->public_file ? request->public_file : sibling_path(arena, request->model, "pub");
    *result = (CommitResult){
        .public_file = public_file,
        .key_file = request->key
                        ? request->key
                        : sibling_path(arena, request->data ? public_file : request->model, "key")};
    CommitJob *job = ARENA_ALLOC(arena, CommitJob, 1);
    *job = (CommitJob){.arena = arena,
                       .run = run,
                       .request = request,
                       .result = result,
                       .key.path = result->key_file,
                       .openers = openers_new(arena)};
    TRY(cluster_agree(run->cluster, model_open(arena, request->model, &job->model)));
    TRY(run_seed(run, &job->fresh));
    TRY(request->data ? commit_data(job) : request->renew ? renew_model(job) : commit_model(job));
    result->budget = job->key.budget;
    result->hides = key_hides(&job->key) && (!job->key.base || key_hides(job->key.base));
    return STATUS_OK;
}
