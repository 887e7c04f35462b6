#include <math.h>

#include "cli/proving.h"
#include "cli/tuning.h"
#include "describe/tuning.h"

// NULL unless it is given.
static const double *given_real(const Options *options, const char *name) {
    const double value = option_real(options, name) + 0.0; // which is not -0
    return option_given(options, name) ? arena_copy(options->arena, &value, sizeof value) : NULL;
}

static TuningRequest option_whole_tuning(const Options *options) {
    TuningRequest tuning = option_tuning(options);
    tuning.momentum = given_real(options, "momentum");
    tuning.beta2 = given_real(options, "beta2");
    tuning.epsilon = given_real(options, "epsilon");
    tuning.lg_loss_scale = ilogb(option_real(options, "loss-scale"));
    tuning.shuffled = option_given(options, "shuffle");
    tuning.shuffle_seed = option_number(options, "shuffle");
    tuning.start = option_number(options, "start");
    tuning.restart = option_given(options, "restart");
    return tuning;
}

static Status check(const Options *options) {
    int exponent;
    REQUIRE(frexp(option_real(options, "loss-scale"), &exponent) == 0.5,
            "--loss-scale takes a power of two, such as 0.25 or 1024");
    TRY(check_tuning_options(options));
    return check_budget_options(options);
}

static Status run(Call *call) {
    const Options *options = call->options;
    const TrainRequest request = {.proof = option_proof(options),
                                  .new_model = option_text(options, "new-model"),
                                  .batch = option_number(options, "batch"),
                                  .steps = option_number(options, "steps"),
                                  .learning_rate = option_real(options, "lr"),
                                  .loss = (Loss)option_choice(options, "loss"),
                                  .tuning = option_whole_tuning(options),
                                  .base = (BaseChoice)option_choice(options, "base"),
                                  .loss_is_given = option_given(options, "loss"),
                                  .budget = option_budget(options),
                                  .force = option_given(options, "force")};
    ProveResult result;
    TRY(proving_train(call->arena, call->run, &request, &result));
    summarise_proof(call->summary, &request.proof, &result);
    summary_count(call->summary, "steps", request.steps);
    summarise_tuning(call->summary, &result.claim.tuning);
    summary_begin_list(call->summary, "losses");
    for (size_t step = 0; step < request.steps; step++)
        summary_real(call->summary, NULL, result.losses[step]);
    summary_end(call->summary);
    summary_text(call->summary, "new_model", "%s", request.new_model);
    summary_hex(call->summary, "new_model_id", &result.new_model_id, sizeof(Digest));
    return STATUS_OK;
}

static const Option options[] = {
    MODEL_OPTION,
    INPUT_OPTION,
    {"labels", OPTION_INPUT, "ARRAY", "class numbers or target vectors; a language model has none"},
    {"batch", OPTION_NUMBER, "N", "samples per step, taken in order and wrapping round",
     .required = true, .min = 1, .max = CLAIM_MAX_VALUES},
    {"steps", OPTION_NUMBER, "N", "steps of the optimizer", .required = true, .min = 1,
     .max = CLAIM_MAX_NODE_VISITS},
    {"lr", OPTION_REAL, "RATE", "the learning rate, as in PyTorch", .required = true},
    LOSS_OPTION,
    OPTIMIZER_OPTION,
    WEIGHT_DECAY_OPTION,
    CLIP_OPTION,
    {"momentum", OPTION_REAL, "M",
     "the momentum, or AdamW's first beta (default: the state's, or 0.9)"},
    {"beta2", OPTION_REAL, "B", "AdamW's second beta (default: the state's, or 0.999)"},
    {"epsilon", OPTION_REAL, "E", "AdamW's (default: 1e-8)"},
    {"loss-scale", OPTION_REAL, "S",
     "a power of two: higher keeps smaller gradients, lower takes larger ones", .fallback = "1"},
    {"shuffle", OPTION_NUMBER, "SEED",
     "take each epoch's samples in the order that this public seed gives"},
    {"start", OPTION_NUMBER, "N", "skip so many places in the order of samples",
     .max = MAX_TOTAL_STEPS},
    {"restart", OPTION_FLAG,
     .help = "start the optimizer from zero, and not from the model's state"},
    {"new-model", OPTION_OUTPUT, "FILE", "the trained model; its public file and key go beside it",
     .required = true},
    {"output", OPTION_OUTPUT, "FILE", "the proof", .required = true},
    {"base", OPTION_CHOICE, "auto|copy|refer",
     "whether the trained model copies a frozen base, or names its file", .fallback = "auto"},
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
    .check = check,
};
