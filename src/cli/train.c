#include "cli/proving.h"

enum { MODEL_FILE = 2, PROOF_FILE, FILES };

static Status create_model_files(Call *call, Key *key, Output *outputs[FILES]) {
    const char *path = option_text(call->options, "new-model");
    key->path = sibling_path(call->arena, path, "key");
    const char *public_path = sibling_path(call->arena, path, "pub");
    const char *proof_path = option_text(call->options, "output");
    if (strcmp(proof_path, public_path) == 0 || strcmp(proof_path, key->path) == 0)
        return FAIL(STATUS_BAD_INPUT,
                    "%s is one of the new model's files; name another for the proof", proof_path);
    TRY(check_replaceable(call->cluster, path, MODEL_FORMAT));
    TRY(create_published(call, public_path, PUBLIC_MODEL_FORMAT, key,
                         option_given(call->options, "force"), outputs));
    const OutputSpec spec = {path, MODEL_FORMAT, MODEL_FILES_VERSION, AUDIENCE_SECRET};
    return output_create(call->arena, call->run, spec, &outputs[MODEL_FILE]);
}

// The trained model gets a range proof of its own, so that it stands without the training proof.
static Status publish(Call *call, Proving *proving, Key *key, Output *outputs[FILES]) {
    const Model *model = &proving->model;
    Openers *trained = openers_new(call->arena);
    trained->made[ROLE_MODEL] = proving->openers->made[ROLE_NEW_MODEL];
    proving->openers->made[ROLE_NEW_MODEL] = NULL;
    openers_free(proving->openers);

    key->binding = proving->claim.bindings[ROLE_NEW_MODEL];
    Generation first;
    PublicModel shown = {NULL, &model->graph, model->digest, &first, 0};
    TRY(generation_prove(call->arena, call->cluster, &shown,
                         (Generation){key->binding, proving->claim.segment_cells}, (Secrets){0},
                         trained, &proving->fresh));
    cluster_phase(call->cluster, "write");
    key->id = first.id;
    key_write(outputs[KEY_FILE], key);
    write_public_model(outputs[PUBLIC_FILE], &shown);
    write_digest(outputs[PROOF_FILE], "/new_model_id", key->id);
    return write_trained_model(outputs[MODEL_FILE], call->cluster, model, key->binding,
                               trained->made[ROLE_MODEL]);
}

static Status run(Call *call) {
    const size_t batch = option_number(call->options, "batch");
    const size_t steps = option_number(call->options, "steps");
    Proving proving;
    Claim *claim = &proving.claim;
    TRY(proving_open(call, CLAIM_TRAINING, true, batch * steps, &proving));
    claim->batch = batch;
    claim->steps = steps;
    claim->learning_rate = option_real(call->options, "lr");

    Key key = {.graph = proving.model.digest,
               .budget = chosen_budget(call, proving.key.budget),
               .seeded = call->run->seeded || proving.key.seeded};
    proving.hides[ROLE_NEW_MODEL] = key_hides(&key);
    if (!proving.hides[ROLE_NEW_MODEL] && !call->run->seeded)
        log_warning("the trained weights will not be hidden, and can give the private samples "
                    "away%s",
                    key.seeded ? "" : "; --budget N commits to them in secret");
    claim->bindings[ROLE_NEW_MODEL] = binding_for_budget(key.budget);

    Output *outputs[FILES];
    TRY(create_model_files(call, &key, outputs));
    TRY(proving_begin(call, &proving));
    outputs[PROOF_FILE] = proving.output;
    if (key.budget)
        key.seed = seed_derive(&proving.fresh, "trained model", &proving.key.id, sizeof(Digest));
    proving.openers->seeds[ROLE_NEW_MODEL] = key.seed;
    TRY(proving_run(call, &proving));
    TRY(publish(call, &proving, &key, outputs));
    TRY(proving_finish(call, &proving, outputs, FILES));
    summary_count(call->summary, "steps", steps);
    summary_text(call->summary, "new_model", "%s", option_text(call->options, "new-model"));
    summary_hex(call->summary, "new_model_id", &key.id, sizeof key.id);
    return STATUS_OK;
}

static const Option options[] = {
    MODEL_OPTION,
    INPUT_OPTION,
    {"labels", OPTION_INPUT, "ARRAY", "class numbers or target vectors", .required = true},
    {"batch", OPTION_NUMBER, "N", "samples a step, taken in order and wrapping round",
     .required = true, .min = 1, .max = CLAIM_MAX_VALUES},
    {"steps", OPTION_NUMBER, "N", "steps of SGD", .required = true, .min = 1,
     .max = CLAIM_MAX_NODE_VISITS},
    {"lr", OPTION_REAL, "RATE", "the learning rate, as in PyTorch", .required = true},
    LOSS_OPTION,
    {"new-model", OPTION_OUTPUT, "FILE", "the trained model; its public file and key go beside it",
     .required = true},
    {"output", OPTION_OUTPUT, "FILE", "the proof", .required = true},
    {"force", OPTION_FLAG, .help = "replace an existing key of the new model"},
    {"budget", OPTION_NUMBER, "N", "as for `commit`, for the new model (default: as the model was)",
     .min = 1, .max = CLAIM_MAX_OPENINGS - RESERVED_OPENINGS},
    {"no-hiding", OPTION_FLAG, .help = "publish the trained weights in the clear"},
    DATA_OPTION,
    KEY_OPTION,
    SEGMENT_OPTION,
    CHECKPOINT_OPTION,
    {0},
};

const Command train_command = {
    .name = "train",
    .purpose = "Train a committed model on private data, and prove the steps",
    .options = options,
    .placement = ON_POWER_OF_TWO_RANKS,
    .run = run,
    .check = check_budget_options,
};
