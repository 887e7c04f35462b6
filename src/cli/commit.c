#include "cli/describe_model.h"
#include "cli/proving.h"

typedef struct {
    Call *call;
    Model model;
    const char *public_path;
    Key key; // the new one
    Seed fresh;
    Openers *openers;
    Output *outputs[2];
} Committing;

static Status create_files(Committing *job, const char *format, size_t budget, bool replace_key) {
    job->key.budget = budget;
    job->key.binding = binding_for_budget(budget);
    job->key.graph = job->model.digest;
    job->key.seeded |= job->call->run->seeded;
    return create_published(job->call, job->public_path, format, &job->key, replace_key,
                            job->outputs);
}

// Bound to what it follows, so that even under --seed a renewal has masks of its own.
static Seed commitment_seed(Committing *job, const char *purpose, Digest after) {
    if (job->key.budget)
        job->key.seed = seed_derive(&job->fresh, purpose, &after, sizeof after);
    return job->key.seed;
}

static void summarise_key(const Committing *job) {
    summary_text(job->call->summary, "public_file", "%s", job->public_path);
    summary_text(job->call->summary, "key_file", "%s", job->key.path);
    summary_flag(job->call->summary, "hiding", key_hides(&job->key));
    if (job->key.budget)
        summary_count(job->call->summary, "budget", job->key.budget);
}

static Status prove_generation(Committing *job, PublicModel *shown) {
    Call *call = job->call;
    const Generation next = {job->key.binding, option_number(call->options, "segment-cells")};
    shown->generations[shown->count] = next;
    const Claim claim = generation_claim(shown, shown->count);
    TRY(claim_check_memory(call->cluster, &claim));
    TRY(generation_prove(call->arena, call->cluster, shown, next, model_weights(&job->model),
                         job->openers, &job->fresh));
    job->key.binding = shown->generations[shown->count - 1].binding;
    job->key.id = shown->generations[shown->count - 1].id;
    return STATUS_OK;
}

static void write_model_files(Committing *job, const PublicModel *shown) {
    cluster_phase(job->call->cluster, "write");
    key_write(job->outputs[KEY_FILE], &job->key);
    write_public_model(job->outputs[PUBLIC_FILE], shown);
    summarise_key(job);
    summarise_public_model(job->call->summary, shown);
}

static Status commit_model(Committing *job) {
    Call *call = job->call;
    TRY(create_files(job, PUBLIC_MODEL_FORMAT, chosen_budget(call, DEFAULT_BUDGET),
                     option_given(call->options, "force")));
    job->openers->seeds[ROLE_MODEL] = commitment_seed(job, "model", job->model.digest);
    Generation first;
    PublicModel shown = {job->public_path, &job->model.graph, job->model.digest, &first, 0};
    TRY(prove_generation(job, &shown));
    write_model_files(job, &shown);
    return output_commit_all(job->outputs, 2);
}

static Status open_renewed(Committing *job, Key *old, PublicModel *shown) {
    TRY(open_model_key(job->call, &job->model, old, job->openers));
    StoreFile file; // the prover's own, so its ranks need not fork
    TRY(store_open(job->call->arena, job->public_path, PUBLIC_MODEL_FORMAT, MODEL_FILES_VERSION,
                   &file));
    TRY(public_model_read(&file, shown));
    const size_t generation = generation_find(shown, old->id);
    if (generation == shown->count)
        return FAIL(STATUS_BAD_INPUT, "%s is not the key of %s", old->path, shown->path);
    if (generation + 1 == MAX_GENERATIONS)
        return FAIL(STATUS_BAD_INPUT, "%s has all the renewals that it can hold", shown->path);
    if (generation + 1 < shown->count)
        log_warning("%s is older than the last renewal in %s, which this one replaces", old->path,
                    shown->path);
    shown->count = generation + 1;
    // The same graph, but with the names that the weights are kept under.
    shown->graph = &job->model.graph;
    return STATUS_OK;
}

static Status renew_model(Committing *job) {
    Call *call = job->call;
    Key old;
    PublicModel shown;
    Slot *slot;
    TRY(cluster_agree(call->cluster, open_renewed(job, &old, &shown)));
    job->key.seeded = old.seeded || shown.seeded;
    job->key.exposed = !job->key.seeded && !public_model_hides(&shown);
    if (!public_model_hides(&shown) && chosen_budget(call, old.budget))
        log_warning("an earlier commitment in %s does not hide the weights, and no renewal can "
                    "make them secret again",
                    shown.path);
    TRY(create_files(job, PUBLIC_MODEL_FORMAT, chosen_budget(call, old.budget), true));
    TRY(slot_take(call->arena, call->cluster, &old, true, &slot));
    job->openers->seeds[ROLE_NEW_MODEL] = commitment_seed(job, "renewal", old.id);
    TRY(prove_generation(job, &shown));
    slot_keep(slot);
    write_model_files(job, &shown);
    // The public file goes first: it still serves the old key, should the job end in between.
    return output_commit_all((Output *[]){job->outputs[PUBLIC_FILE], job->outputs[KEY_FILE]}, 2);
}

static Status open_samples(Call *call, Claim *claim) {
    Samples *samples = ARENA_ALLOC(call->arena, Samples, 1);
    TRY(open_inputs(call, "data", claim, samples));
    return open_private_data(call, samples, claim);
}

static Status commit_data(Committing *job) {
    Call *call = job->call;
    Claim claim = claim_about(CLAIM_DATA, &job->model.graph, job->model.digest, (Binding){0});
    TRY(cluster_agree(call->cluster, open_samples(call, &claim)));
    TRY(create_files(job, DATA_FORMAT, chosen_budget(call, DEFAULT_BUDGET),
                     option_given(call->options, "force")));
    claim.bindings[ROLE_DATA] = job->key.binding;
    job->openers->seeds[ROLE_DATA] = commitment_seed(job, "data set", job->model.digest);
    TRY(claim_commit(call->cluster, &claim, ROLE_DATA, job->openers));

    const DataCommitment data = data_commitment_of(&claim, job->model.digest);
    job->key.binding = data.binding;
    job->key.id = data_commitment_id(&data);
    key_write(job->outputs[KEY_FILE], &job->key);
    write_data_commitment(job->outputs[PUBLIC_FILE], &data);
    summarise_key(job);
    summarise_data_commitment(call->summary, &data);
    return output_commit_all(job->outputs, 2);
}

static Status run(Call *call) {
    const char *path = option_text(call->options, "model");
    const bool is_data = option_given(call->options, "data");
    Committing job = {call, .openers = openers_new(call->arena)};
    job.public_path = path_or_sibling(call, "output", path, "pub");
    job.key.path = path_or_sibling(call, "key", is_data ? job.public_path : path, "key");
    TRY(cluster_agree(call->cluster, model_open(call->arena, path, &job.model)));
    TRY(call_seed(call, &job.fresh));
    if (is_data)
        return commit_data(&job);
    return option_given(call->options, "renew") ? renew_model(&job) : commit_model(&job);
}

static Status check(const Options *options) {
    const bool is_data = option_given(options, "data");
    if (is_data && !option_given(options, "output"))
        return FAIL(STATUS_BAD_INPUT, "--data needs -o, such as -o data.pub.h5");
    if (is_data && (option_given(options, "renew") || option_given(options, "key")))
        return FAIL(STATUS_BAD_INPUT, "--renew and --key are for models, not for --data");
    if (!is_data && option_given(options, "labels"))
        return FAIL(STATUS_BAD_INPUT, "--labels needs --data");
    return check_budget_options(options);
}

static const Option options[] = {
    MODEL_OPTION,
    {"output", OPTION_OUTPUT, "FILE", "the public file (default: MODEL.pub.h5)"},
    {"key", OPTION_OUTPUT, "FILE", "the secret key (default: MODEL.key.h5)"},
    BUDGET_OPTION,
    {"no-hiding", OPTION_FLAG, .help = "for public weights: no secret, and no budget"},
    {"renew", OPTION_FLAG,
     .help = "start a fresh budget, with a proof that the weights are the same"},
    {"force", OPTION_FLAG, .help = "replace an existing key"},
    {"data", OPTION_INPUT, "ARRAY", "commit to these samples, and not to the weights"},
    {"labels", OPTION_INPUT, "ARRAY", "their class numbers or target vectors"},
    RANGE_SEGMENT_OPTION,
    {0},
};

const Command commit_command = {
    .name = "commit",
    .purpose = "Commit to a model's weights, or to private data",
    .details =
        "Publish the public file, and keep the key secret. A key that was copied or restored\n"
        "from a backup has lost count of its proofs: renew it.",
    .options = options,
    .placement = ON_POWER_OF_TWO_RANKS,
    .run = run,
    .check = check,
};
