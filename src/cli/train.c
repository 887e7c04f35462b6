#include "cli/proving.h"

static Status run(Call *call) {
    const Options *options = call->options;
    const TrainRequest request = {.proof = option_proof(options),
                                  .new_model = option_text(options, "new-model"),
                                  .batch = option_number(options, "batch"),
                                  .steps = option_number(options, "steps"),
                                  .learning_rate = option_real(options, "lr"),
                                  .loss = (Loss)option_choice(options, "loss"),
                                  .budget = option_budget(options),
                                  .force = option_given(options, "force")};
    ProveResult result;
    TRY(proving_train(call->arena, call->run, &request, &result));
    summarise_proof(call->summary, &request.proof, &result);
    summary_count(call->summary, "steps", request.steps);
    summary_text(call->summary, "new_model", "%s", request.new_model);
    summary_hex(call->summary, "new_model_id", &result.new_model_id, sizeof(Digest));
    return STATUS_OK;
}

static const Option options[] = {
    MODEL_OPTION,
    INPUT_OPTION,
    {"labels", OPTION_INPUT, "ARRAY", "class numbers or target vectors", .required = true},
    {"batch", OPTION_NUMBER, "N", "samples per step, taken in order and wrapping round",
     .required = true, .min = 1, .max = CLAIM_MAX_VALUES},
    {"steps", OPTION_NUMBER, "N", "steps of SGD", .required = true, .min = 1,
     .max = CLAIM_MAX_NODE_VISITS},
    {"lr", OPTION_REAL, "RATE", "the learning rate, as in PyTorch", .required = true},
    LOSS_OPTION,
    {"new-model", OPTION_OUTPUT, "FILE", "the trained model; its public file and key go beside it",
     .required = true},
    {"output", OPTION_OUTPUT, "FILE", "the proof", .required = true},
    {"force", OPTION_FLAG, .help = "replace an existing trained model and its key"},
    {"budget", OPTION_NUMBER, "N", "as for `commit`, for the new model (default: as the model was)",
     .min = 1, .max = MAX_BUDGET},
    {"no-hiding", OPTION_FLAG, .help = "publish the trained weights in the clear"},
    DATA_OPTION,
    KEY_OPTION,
    SEGMENT_OPTION,
    FORK_OPTION,
    FORMAT_OPTION,
    CHECKPOINT_OPTION,
    {0},
};

const Command train_command = {
    .name = "train",
    .purpose = "Train a committed model on private data, and prove the steps",
    .options = options,
    .placement = ON_ANY_RANKS,
    .run = run,
    .check = check_budget_options,
};
